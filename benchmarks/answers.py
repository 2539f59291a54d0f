"""What the right answers are. Each check raises AssertionError."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rsql
from benchmarks.workloads import PLANTED, TARGET

Scores = Mapping[str, float]


def require(holds: bool, found: Any) -> None:
    if not holds:
        raise AssertionError(f"Wrong answer: {found}")


def same_scores(ours: Scores, theirs: Scores) -> None:
    require(ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys())
    np.testing.assert_allclose([theirs[name] for name in ours], list(ours.values()), atol=1e-9)


def planted(attributes: Sequence[str], deciding: Sequence[str] = PLANTED) -> None:
    require(sorted(attributes) == sorted(deciding), attributes)


def planted_lead(scores: Scores, leaders: Sequence[str] = PLANTED) -> None:
    best = sorted(scores, key=scores.__getitem__, reverse=True)[: len(leaders)]
    require(set(best) == set(leaders), best)


def among(attributes: Sequence[str], scores: Scores) -> None:
    require(set(attributes) <= scores.keys(), attributes)


def wide_lead(scores: Scores) -> None:
    planted_lead(scores, ["x0", "x1", "x2"])


def uses_planted(attributes: Sequence[str]) -> None:
    require(bool(set(attributes) & set(PLANTED)), attributes)


def whole_job(answer: Mapping[str, Any]) -> None:
    planted_lead(answer["significance"])
    planted(answer["reduct"])
    uses_planted(answer["fit"])


def enough(path: Path, *reducts: Sequence[str], **options: Any) -> None:
    """Each set of attributes settles as many rows as all of them do."""
    with rsql.table(path, TARGET) as table:
        full = table.dependency(**options)
        for attributes in reducts:
            require(table.dependency(attributes, **options) == full, attributes)


def exact_reduct(path: Path, attributes: Sequence[str]) -> None:
    """The attributes settle every row, and none can be dropped. Only the bins are rsql's."""
    edges = edges_of(path)
    rows = pl.read_parquet(path, columns=[*attributes, TARGET])
    rows = rows.with_columns(
        pl.Series(name, np.digitize(rows[name], edges[name])) for name in edges if name in rows
    )
    rows = rows.select(pl.all().rank("dense"))

    def settle(names: Sequence[str]) -> bool:
        return rows.n_unique(names) == rows.n_unique([*names, TARGET])

    require(settle(attributes), attributes)
    for dropped in attributes:
        require(not settle([name for name in attributes if name != dropped]), (dropped, attributes))


def edges_of(path: Path) -> dict[str, list[float]]:
    with rsql.table(path, TARGET) as table:
        return table.edges
