"""A fit that reads a text, against counting that text's words."""

from __future__ import annotations

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows, warm_up = suite.rows(2_000_000), workloads.notes(workloads.WARM_UP_ROWS)
    path = workloads.notes(rows)
    ours, theirs = (Job(name, path, {}, warm_up) for name in ("ours.terms", "in_duckdb.words"))

    def agree(used: list[str], counts: dict[str, int]) -> None:
        found = [word for word in workloads.NOTES_PLANTED if f"has(note, '{word}')" in used]
        answers.require(len(found) >= 25 and all(counts[word] for word in found), used)
        answers.require(any("(at)" in name for name in used), used)

    suite.compare(
        Ratio(f"fit, notes({rows:,}), against a count of words", ours, theirs, agree, 5, 2)
    )
