"""The SQL macro against the Python call."""

from __future__ import annotations

from pathlib import Path

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(1_000_000)
    suite.compare(_ratio(f"mixed({rows:,})", workloads.mixed(rows), 4, 2))
    rows = 300 if suite.quick else 2_000
    for columns in (20, 60, 200):
        suite.compare(_ratio(f"{columns} columns, {rows:,} rows", workloads.wide(columns, rows)))


def _ratio(name: str, path: Path, *targets: float) -> Ratio:
    macro, call = Job("ours.macro", path), Job("ours.significance", path)
    return Ratio(f"{name}, against Python", macro, call, answers.same_scores, *targets)
