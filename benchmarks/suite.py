"""Checks, times and compares jobs."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.job import Job, Runs
from benchmarks.report import Report, spread

QUICK_ROWS = 50_000
Check = Callable[[Any], None]


class Unavailable(Exception):
    """A table or a peer cannot be had here."""


@dataclass(frozen=True)
class Ratio:
    """`ours` may take `target` times as long as `theirs` or, if `faster`, is that much faster.

    `agree` gets both answers, and raises if they differ.
    """

    label: str
    ours: Job
    theirs: Job
    agree: Callable[[Any, Any], None]
    target: float | None = None
    goal: float | None = None
    faster: bool = False


class Suite:
    def __init__(self, report: Report, *, quick: bool, repeats: int, largest: int) -> None:
        self.report, self.quick, self.repeats, self.largest = report, quick, repeats, largest
        self._latest: dict[Job, Runs] = {}

    def rows(self, full: int) -> int:
        return min(full, QUICK_ROWS) if self.quick else full

    @contextmanager
    def skipping(self, label: str) -> Iterator[None]:
        """Report what is unavailable, and go on."""
        try:
            yield
        except Unavailable as reason:
            self.report.row(label, f"skipped: {reason}", skipped=True)

    def compare(self, *ratios: Ratio, repeats: int | None = None) -> None:
        """Time the jobs in turn, each once a round however many ratios share it."""
        jobs = [job for ratio in ratios for job in (ratio.ours, ratio.theirs)]

        def check(runs: dict[Job, Runs]) -> None:
            for ratio in ratios:
                try:
                    ratio.agree(runs[ratio.ours].answer, runs[ratio.theirs].answer)
                except AssertionError as error:
                    error.add_note(f"The answers differ in: {ratio.label}")
                    raise

        runs = self._interleave(jobs, check, repeats or self.repeats)
        for ratio in ratios:
            self._report_ratio(ratio, runs[ratio.ours], runs[ratio.theirs])

    def measure(
        self, label: str, job: Job, check: Check, *, max_bytes: float | None = None
    ) -> Runs:
        """Report the time and memory of a job that stands alone."""
        runs = self._interleave([job], lambda runs: check(runs[job].answer), self.repeats)[job]
        self.report_runs(label, runs, max_bytes)
        return runs

    def report_runs(self, label: str, runs: Runs, max_bytes: float | None) -> None:
        if self.quick:
            self.report.row(label, "checked")
            return
        text = f"{spread(runs.seconds, ' s')}, {runs.peak / 1e6:,.0f} MB"
        if max_bytes:
            text += f"; target <= {max_bytes / 1e6:,.0f} MB"
        met = runs.peak <= max_bytes if max_bytes else None
        self.report.row(label, text, met=met, **runs.figures())

    def latest(self, job: Job) -> Runs:
        """What was last measured of a job."""
        return self._latest[job]

    def _report_ratio(self, ratio: Ratio, ours: Runs, theirs: Runs) -> None:
        if self.quick:
            self.report.row(ratio.label, "checked")
            return
        values = theirs.ratios(ours) if ratio.faster else ours.ratios(theirs)
        median = statistics.median(values)
        unit, sign = ("x faster", ">=") if ratio.faster else ("x the time", "<=")
        text, met = f"{spread(values, unit)}; {ours} against {theirs}", None
        if ratio.target:
            text += f"; target {sign} {ratio.target:g}x"
            met = median >= ratio.target if ratio.faster else median <= ratio.target
        if ratio.goal:
            text += f", goal {ratio.goal:g}x"
        self.report.row(
            ratio.label,
            text,
            met=met,
            ratio=median,
            ratios=values,
            faster=ratio.faster,
            target=ratio.target,
            goal=ratio.goal,
            ours=ours.figures(),
            theirs=theirs.figures(),
        )

    def _interleave(
        self, jobs: Sequence[Job], check: Callable[[dict[Job, Runs]], None], repeats: int
    ) -> dict[Job, Runs]:
        """The first round's answers are checked before any time counts or is repeated."""
        # A job that runs once cannot be interleaved, so earlier times of the other side will do.
        may_reuse = self.quick or any(job.slow for job in jobs)
        runs = {job: self._latest[job] for job in jobs if may_reuse and job in self._latest}
        pending = {job: Runs() for job in jobs if job not in runs}
        for job, measured in pending.items():
            if self.quick:
                measured.answer = job.answer()
            else:
                measured.add(**job.timed())
        runs |= pending
        check(runs)
        for _ in range(0 if self.quick else repeats - 1):
            for job, measured in pending.items():
                if not job.slow:
                    measured.add(**job.timed())
        self._latest |= runs
        return runs
