"""Support sets and significance (Ahmad and Dey, section 3), and our adjustment for chance.

For one subset: n rows, N in a class, T with a value, and M with both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsql._util.ordering import TIE, best_first
from rsql.significance.chance import mean_deviation
from rsql.stats.counts import Counts

RANKINGS = ("significance", "adjusted")
MISSING_RULES = ("value", "ignore")

M, T, N, n = (pl.col(name).cast(pl.Float64) for name in ("count", "T", "N", "n"))


@dataclass(frozen=True, eq=False)
class Scores:
    """`table` has a row for each subset of `counts`, in order; `support` one for each support
    cell."""

    counts: Counts
    table: pl.DataFrame
    support: pl.DataFrame

    def order(self, rank_by: str) -> list[int]:
        return best_first(self.table[rank_by])

    def selected(self, rank_by: str) -> list[int]:
        """The paper's rule: above 0.6 of the best score, or 0.8 when that is 0.8 or more."""
        top = self.order(rank_by)[0]
        best = self.table[rank_by][top]
        bar = (0.8 if best >= 0.8 - TIE else 0.6) * best + TIE
        tested = (
            ["adjusted"] if rank_by == "adjusted" else ["attribute_to_class", "class_to_attribute"]
        )
        passing = np.flatnonzero((self.table.select(tested).to_numpy() > bar).all(axis=1))
        return sorted({top, *passing.tolist()})

    @cached_property
    def _support_starts(self) -> list[int]:
        subsets = self.support["subset"].to_numpy()
        return np.searchsorted(subsets, np.arange(len(self.table) + 1)).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _support_columns(self) -> list[Any]:
        return [column.to_numpy() for column in self.support.drop("subset")]

    def support_arrays(self, subset: int) -> list[Any]:
        """One subset's support cells: value, class, probability and discriminating power."""
        start, stop = self._support_starts[subset : subset + 2]
        return [column[start:stop] for column in self._support_columns]

    def support_of(self, subset: int) -> pl.DataFrame:
        start, stop = self._support_starts[subset : subset + 2]
        return self.support.slice(start, stop - start)


def score(counts: Counts) -> Scores:
    """σ = (AE + CE) / 2, and `adjusted` = (σ - E) / (1 - E), with E its mean over all shuffles."""
    cells = with_margins(counts.frame)
    exact = [pl.col(name).cast(pl.Int128) for name in ("count", "n", "T", "N")]
    excess = pl.col("excess").cast(pl.Float64)
    support = (
        cells.with_columns(excess=exact[0] * exact[1] - exact[2] * exact[3])
        .filter(pl.col("excess") > 0)  # P(t|v) > P(t|¬v)
        .with_columns(power=excess / (T * (n - T)), separation=excess / (N * (n - N)))
    )
    values, classes = _margins(cells, "value", "T"), _margins(cells, "class", "N")
    subsets = len(counts.subsets)

    def total(frame: pl.DataFrame, name: str) -> pl.Series:
        return pl.Series(np.bincount(frame["subset"].to_numpy(), frame[name].to_numpy(), subsets))

    chance = _chance(values, classes)
    sums = pl.DataFrame(
        {
            "values": total(values, "alike").clip(1),
            "classes": total(classes, "alike").clip(1),
            **{name: total(support, name) for name in ("power", "separation")},
            **{f"chance_{name}": total(chance, name) for name in ("power", "separation")},
        }
    )
    to_class, to_attribute = (
        pl.col("power") / pl.col("values"),
        pl.col("separation") / pl.col("classes"),
    )
    significance = (to_class + to_attribute) / 2
    mean = (
        pl.col("chance_power") / pl.col("values") + pl.col("chance_separation") / pl.col("classes")
    ) / 2
    table = sums.select(
        significance=significance,
        attribute_to_class=to_class,
        class_to_attribute=to_attribute,
        adjusted=pl.when(1 - mean < 1e-9).then(0.0).otherwise((significance - mean) / (1 - mean)),
    )
    theta = 1 + pl.col("power").sum().over("subset", "value")
    return Scores(
        counts,
        table,
        support.select("subset", "value", "class", probability=M / T, discriminating_power=theta),
    )


def score_each(parts: Sequence[Counts]) -> list[Scores]:
    """Score several count tables in one go, which is far cheaper than one by one."""
    subsets = [subset for part in parts for subset in part.subsets]
    whole = score(Counts(subsets, [c for part in parts for c in part.cells], parts[0].classes))
    scored, start = [], 0
    for part in parts:
        size = len(part.subsets)
        support = whole.support.with_columns(pl.col("subset") - start)
        inside = support.filter(pl.col("subset").is_between(0, size - 1))
        scored.append(Scores(part, whole.table.slice(start, size), inside))
        start += size
    return scored


def with_margins(cells: pl.DataFrame) -> pl.DataFrame:
    rows = pl.col("count").sum()
    return cells.with_columns(
        T=rows.over("subset", "value"), N=rows.over("subset", "class"), n=rows.over("subset")
    )


def _margins(cells: pl.DataFrame, of: str, size: str) -> pl.DataFrame:
    """How many values, or classes, of each subset are `alike` in size."""
    alike = pl.col(of).n_unique().alias("alike")
    return cells.group_by("subset", "n", size, maintain_order=True).agg(alike)


def _chance(values: pl.DataFrame, classes: pl.DataFrame) -> pl.DataFrame:
    """What each pair of margins adds to the two associations, on average over all shuffles."""
    pairs = values.filter(n > T).join(
        classes.filter(n > N), on=["subset", "n"], maintain_order="left_right"
    )
    product, rows = (
        pl.col("T").cast(pl.Int128) * pl.col("N").cast(pl.Int128),
        pl.col("n").cast(pl.Int128),
    )
    parts = pairs.select(
        n,
        T,
        N,
        m=(product // rows + 1).cast(pl.Float64),
        excess=(rows - product % rows).cast(pl.Float64) / n,
    )
    deviation = pl.lit(pl.Series(mean_deviation(*(part.to_numpy() for part in parts))))
    share = pl.col("alike").cast(pl.Float64) * pl.col("alike_right") * deviation * n / 2
    return pairs.select("subset", power=share / (T * (n - T)), separation=share / (N * (n - N)))
