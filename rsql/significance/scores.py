"""Support sets and significance (Ahmad and Dey, section 3), and our adjustment for chance.

For one subset: n rows, N in a class t, T with a value v, and M with both. So

    P(t|v) = M / T        P(t|¬v) = (N - M) / (n - T)
    P(v|t) = M / N        P(v|¬t) = (T - M) / (n - N)

The difference of either pair has the numerator M·n - T·N, the `excess`, which is exact in integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql._util.ordering import TIE, best_first
from rsql.encoding.attribute import Floats
from rsql.significance.chance import mean_deviation
from rsql.stats.counts import Counts

RANKINGS = ("significance", "adjusted")
MISSING_RULES = ("value", "ignore")
ASSOCIATIONS = ["attribute_to_class", "class_to_attribute"]
BATCH_CELLS = 100_000

_COUNTS = [pl.col(name) for name in ("count", "T", "N", "n")]
M, T, N, n = (each.cast(pl.Float64) for each in _COUNTS)
EXACT_M, EXACT_T, EXACT_N, EXACT_ROWS = (each.cast(pl.Int128) for each in _COUNTS)
EXCESS = pl.col("excess").cast(pl.Float64)


class OnePlusSum(NamedTuple):
    """1 + Σ `terms`, over the support cells of each value or each class, as `per` says."""

    terms: pl.Expr
    per: str

    def each(self) -> pl.Expr:
        return 1 + self.terms.sum().over("subset", self.per)

    def mean_less_one(self, cells: pl.DataFrame, distinct: dict[str, Floats]) -> Floats:
        """For each subset. The 1 is never added, since it would cost a small score its digits."""
        count = distinct[self.per]
        return _by_subset(cells, self.terms, len(count)) / np.maximum(count, 1)


def discriminating_power(excess: pl.Expr) -> OnePlusSum:
    """θ(v) = Σ_t max(P(t|v), P(t|¬v)) (section 3.1, definition 3.1.2).

    The P(t|¬v) sum to 1, so θ(v) = 1 + Σ [P(t|v) - P(t|¬v)] over the support set of v.
    """
    difference = excess / (T * (n - T))  # P(t|v) - P(t|¬v)
    return OnePlusSum(difference, per="value")


def separability(excess: pl.Expr) -> OnePlusSum:
    """Λ(t) = Σ_v max(P(v|t), P(v|¬t)) (section 3.2, definition 3.2.1).

    The P(v|¬t) sum to 1, so Λ(t) = 1 + Σ [P(v|t) - P(v|¬t)] over the support set of t.
    """
    difference = excess / (N * (n - N))  # P(v|t) - P(v|¬t)
    return OnePlusSum(difference, per="class")


def significance(cells: pl.DataFrame, distinct: dict[str, Floats]) -> tuple[Floats, Floats, Floats]:
    """σ = (AE + CE) / 2 (section 3.2, definition 3.2.2).

    AE is the mean of θ(v), less 1, and CE the mean of Λ(t), less 1. It gives σ, AE and CE for each
    subset. `distinct` has the subsets' numbers of values and of classes.
    """
    ae = discriminating_power(EXCESS).mean_less_one(cells, distinct)
    ce = separability(EXCESS).mean_less_one(cells, distinct)
    return (ae + ce) / 2, ae, ce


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
        tested = ["adjusted"] if rank_by == "adjusted" else ASSOCIATIONS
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
    """A few subsets at a time, since the work takes twenty times the memory of their cells."""
    batches = np.cumsum([len(cells.counts) for cells in counts.cells]) // BATCH_CELLS
    starts = np.unique(batches, return_index=True)[1].tolist()
    if len(starts) < 2:
        return _score(counts)
    tables, supports = [], []
    for start, stop in pairwise([*starts, len(batches)]):
        part = _score(counts.only(range(start, stop)))
        tables.append(part.table)
        supports.append(part.support.with_columns(pl.col("subset") + start))
    return Scores(counts, pl.concat(tables), pl.concat(supports))


def _score(counts: Counts) -> Scores:
    """σ, and `adjusted` = (σ - E) / (1 - E), with E the mean of σ over all shuffles (ours)."""
    rows = pl.col("count").sum()
    cells = counts.frame.with_columns(
        T=rows.over("subset", "value"), N=rows.over("subset", "class"), n=rows.over("subset")
    )
    support = cells.with_columns(excess=EXACT_M * EXACT_ROWS - EXACT_T * EXACT_N)
    support = support.filter(pl.col("excess") > 0)  # P(t|v) > P(t|¬v)
    margins = {"value": _margins(cells, "value", "T"), "class": _margins(cells, "class", "N")}
    distinct = {of: _by_subset(margins[of], pl.col("alike"), len(counts.subsets)) for of in margins}
    sigma, ae, ce = significance(support, distinct)
    mean, _, _ = significance(_shuffled(margins["value"], margins["class"]), distinct)
    adjusted = np.divide(sigma - mean, 1 - mean, np.zeros(len(mean)), where=1 - mean >= 1e-9)
    names = ["significance", *ASSOCIATIONS, "adjusted"]
    table = pl.DataFrame([sigma, ae, ce, adjusted], names, orient="col")
    theta = discriminating_power(EXCESS).each()
    kept = support.select("subset", "value", "class", probability=M / T, discriminating_power=theta)
    return Scores(counts, table, kept)


def score_each(parts: Sequence[Counts]) -> list[Scores]:
    """Small count tables are scored in one go, which is far cheaper than one by one."""
    if sum(len(cells.counts) for part in parts for cells in part.cells) > BATCH_CELLS:
        return list(map(score, parts))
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


def _by_subset(rows: pl.DataFrame, terms: pl.Expr, subsets: int) -> Floats:
    amounts = rows.select(terms).to_series().to_numpy()
    return np.asarray(np.bincount(rows["subset"].to_numpy(), amounts, subsets), float)


def _margins(cells: pl.DataFrame, of: str, size: str) -> pl.DataFrame:
    """How many values, or classes, of each subset are `alike` in size."""
    alike = pl.col(of).n_unique().alias("alike")
    return cells.group_by("subset", "n", size, maintain_order=True).agg(alike)


def _shuffled(values: pl.DataFrame, classes: pl.DataFrame) -> pl.DataFrame:
    """For each pair of margins, the `excess` of its support cells, averaged over all shuffles."""
    values, classes = values.filter(n > T), classes.filter(n > N)
    pairs = values.join(classes, on=["subset", "n"], maintain_order="left_right")
    product = EXACT_T * EXACT_N
    m = (product // EXACT_ROWS + 1).cast(pl.Float64)
    above = (EXACT_ROWS - product % EXACT_ROWS).cast(pl.Float64) / n
    parts = pairs.select(n, T, N, m=m, above=above)
    deviation = pl.lit(pl.Series(mean_deviation(*(part.to_numpy() for part in parts))))
    alike = pl.col("alike").cast(pl.Float64) * pl.col("alike_right")
    return pairs.with_columns(excess=alike * deviation * n / 2)
