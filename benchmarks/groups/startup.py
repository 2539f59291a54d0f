"""The command line on a small table, against importing its engines."""

from __future__ import annotations

from benchmarks import answers, real
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    path = real.file("heart.csv")
    rank, imports = (
        Job(f"commands.{name}", path, warm_up=path) for name in ("rank", "import_engines")
    )

    def lists_attributes(printed: str, _: str) -> None:
        attributes = Job("ours.significance", path).answer()
        answers.require(all(name in printed for name in attributes), printed)

    label = "rsql rank on heart against importing DuckDB and Polars"
    suite.compare(Ratio(label, rank, imports, lists_attributes, 2), repeats=10)
