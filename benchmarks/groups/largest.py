"""Each step of the job, once, on a table many times the size of its memory limit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import answers, workloads
from benchmarks.groups.memory import LIMIT, MAX_BYTES, MAX_GROWTH, each_right
from benchmarks.job import Job
from benchmarks.suite import Check, Ratio, Suite
from benchmarks.workloads import NARROW_PLANTED


def run(suite: Suite) -> None:
    rows = suite.rows(suite.largest)
    large, small = (_steps(workloads.narrow(n), n) for n in (rows, rows // 10))
    size = workloads.narrow(rows).stat().st_size / 1e9
    for name in large:
        jobs, checks = zip(large[name], small[name], strict=True)
        label = f"{name}, narrow({rows:,}), {size:.1f} GB"
        agree = partial(each_right, checks)
        suite.compare(Ratio(f"{label}, against a tenth of the rows", *jobs, agree, MAX_GROWTH))
        suite.report_runs(label, suite.latest(jobs[0]), MAX_BYTES)


def _steps(path: Path, rows: int) -> dict[str, tuple[Job, Check]]:
    def has_planted(used: list[str]) -> None:
        answers.require(set(NARROW_PLANTED) <= set(used), used)

    def has_true_shares(predicted: Mapping[str, int]) -> None:
        # The last class needs every planted column above its lowest: 1/2 · 2/3 · 4/5 · 3/4 · 4/5.
        answers.require(sum(predicted.values()) == rows, predicted)
        answers.require(abs(predicted["c2"] / rows - 0.16) < 2 / rows**0.5, predicted)

    job = Job("", path, LIMIT, workloads.narrow(workloads.WARM_UP_ROWS), slow=True)
    saved = replace(
        job, options={"model": str(path.with_suffix(".model.json").absolute()), **LIMIT}
    )
    checks: dict[str, tuple[Job, Check]] = {
        "importance": (job, partial(answers.planted_lead, leaders=NARROW_PLANTED)),
        "shortest_reduct": (job, partial(answers.planted, deciding=NARROW_PLANTED)),
        "fit_additive": (saved, has_planted),
        "predict": (saved, has_true_shares),
    }
    return {k: (replace(job, function=f"ours.{k}"), check) for k, (job, check) in checks.items()}
