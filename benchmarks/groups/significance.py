"""Ranking, against hand-written queries and other libraries."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path

import rsql
from benchmarks import answers, workloads
from benchmarks.answers import Scores, same_scores
from benchmarks.job import Job
from benchmarks.jobs import formulas
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.mixed(rows)
    ours, given = Job("ours.significance", path), {"edges": answers.edges_of(path)}
    duckdb, polars = (Job(f"in_{name}.per_column", path, given) for name in ("duckdb", "polars"))
    scan, skewed = Job("in_duckdb.scan", path), Job("ours.significance", workloads.skewed(rows))
    polars_ds = Job("in_polars.information", path, given)
    pandas = Job("in_pandas.information", path, given, slow=True)
    label, same_counts = f"mixed({rows:,}) against", _same_counts(path)
    suite.compare(
        Ratio(f"{label} DuckDB per column", ours, duckdb, same_scores, 0.75),
        Ratio(f"{label} Polars streaming", ours, polars, same_scores, 1),
        Ratio(f"{label} one scan", ours, scan, _planted_lead, 2.2, 1.5),
        Ratio(f"{label} polars-ds", ours, polars_ds, same_counts, 3, faster=True),
        Ratio(f"skewed({rows:,}) against mixed", skewed, ours, _planted_lead, 3, 1.5),
    )
    suite.compare(
        Ratio(f"{label} pandas + scikit-learn", ours, pandas, same_counts, 25, faster=True)
    )

    path = workloads.summed(rows)
    label, scan = f"summed({rows:,}) against one scan", Job("in_duckdb.scan", path)
    suite.compare(
        *(
            Ratio(f"{name}, {label}", Job(f"ours.{name}", path), scan, _planted_lead, 2, 1.3)
            for name in ("significance", "importance")
        )
    )

    path = workloads.wide(300, 300) if suite.quick else workloads.wide()
    ours = Job("ours.significance", path, warm_up=workloads.wide(20, 300))
    given = {"edges": answers.edges_of(path)}
    theirs = Job("in_pandas.information", path, given, warm_up=ours.warm_up)
    suite.compare(
        Ratio("wide against scikit-learn", ours, theirs, _same_counts(path), 1.5, 10, faster=True)
    )


def _planted_lead(ours: Scores, _: object) -> None:
    answers.planted_lead(ours)


def _same_counts(path: Path) -> Callable[[Scores, Scores], None]:
    """Our significance and a peer's mutual information must follow from the same counts."""

    @cache
    def cells() -> dict[str, formulas.Cells]:
        with rsql.table(path, workloads.TARGET) as table:
            counts = table.counts().select("attribute", "value", "class", "count")
        return counts.rows_by_key("attribute")

    def agree(ours: Scores, theirs: Scores) -> None:
        same_scores(ours, {name: formulas.significance(c) for name, c in cells().items()})
        same_scores(theirs, {name: formulas.mutual_information(c) for name, c in cells().items()})

    return agree
