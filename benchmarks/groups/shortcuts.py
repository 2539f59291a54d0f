"""Each short cut in the engine, against the same job without it."""

from __future__ import annotations

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.mixed(rows)
    ours, plain = Job("ours.significance", path), Job("shortcuts.without_packed_keys", path)
    suite.compare(Ratio(f"mixed({rows:,}) without packed keys", plain, ours, answers.same_scores))
