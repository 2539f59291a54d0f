"""Support sets and significance (Ahmad and Dey, section 3), and our adjustment for chance.

For one subset: n rows, N in a class t, T with a value v, and M with both. So

    P(t|v) = M / T        P(t|¬v) = (N - M) / (n - T)
    P(v|t) = M / N        P(v|¬t) = (T - M) / (n - N)

The difference of either pair has the numerator M·n - T·N, the `excess`, which is exact in integers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql._util.ordering import TIE, best_first
from rsql.encoding.attribute import AttributeSet, Floats
from rsql.errors import RsqlError
from rsql.notes import Note, NoteKind
from rsql.stats.counts import Cells, Counts

RANKINGS = ("significance", "adjusted")
MISSING_RULES = ("value", "ignore")
ASSOCIATIONS = ["attribute_to_class", "class_to_attribute"]
BATCH_CELLS = 100_000

_COUNTS = [pl.col(name) for name in ("count", "T", "N", "n")]
M, T, N, n = (each.cast(pl.Float64) for each in _COUNTS)
EXACT_M, EXACT_T, EXACT_N, EXACT_ROWS = (each.cast(pl.Int128) for each in _COUNTS)
EXCESS = pl.col("excess").cast(pl.Float64)
_SMALL = 64
_SMALL_REMAINDERS = np.array([math.lgamma(k + 1) - k * math.log(k or 1) + k for k in range(_SMALL)])


class OnePlusSum(NamedTuple):
    """1 + Σ `terms`, over the support cells of each value or each class, as `per` says."""

    terms: pl.Expr
    per: str

    def each(self) -> pl.Expr:
        return 1 + self.terms.sum().over("subset", self.per)

    def mean_less_one(self, cells: pl.DataFrame, distinct: dict[str, Floats]) -> Floats:
        """Each subset's mean. The 1 is never added, since it would cost a small score its
        digits."""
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
        return self.support["subset"].search_sorted(np.arange(len(self.table) + 1)).to_list()

    @cached_property
    def _support_columns(self) -> list[pl.Series]:
        return self.support.drop("subset").get_columns()

    def support_arrays(self, subset: int) -> list[Any]:
        """One subset's support cells: value, class, probability and discriminating power."""
        start, stop = self._support_starts[subset : subset + 2]
        return [column.slice(start, stop - start).to_numpy() for column in self._support_columns]

    def support_of(self, subset: int) -> pl.DataFrame:
        start, stop = self._support_starts[subset : subset + 2]
        return self.support.slice(start, stop - start)


def score(counts: Counts) -> Scores:
    """A few subsets at a time, since the work takes twenty times the memory of their cells."""
    return joined([_score(part) for part in counts.in_batches(BATCH_CELLS)])


def joined(parts: Sequence[Scores]) -> Scores:
    """The scores of all their subsets, in that order."""
    if len(parts) == 1:
        return parts[0]
    subsets, cells, supports = list[AttributeSet](), list[Cells](), []
    for part in parts:
        supports.append(part.support.with_columns(pl.col("subset") + len(subsets)))
        subsets += part.counts.subsets
        cells += part.counts.cells
    counts = replace(parts[0].counts, subsets=subsets, cells=cells)
    return Scores(counts, pl.concat(part.table for part in parts), pl.concat(supports))


def score_table(counts: Counts) -> pl.DataFrame:
    """`Scores.table`, for less than the whole."""
    parts = counts.in_batches(BATCH_CELLS)
    return pl.concat(_table(*_cells_and_support(part), len(part.subsets)) for part in parts)


def _score(counts: Counts) -> Scores:
    cells, support = _cells_and_support(counts)
    theta = discriminating_power(EXCESS).each()
    kept = support.select("subset", "value", "class", probability=M / T, discriminating_power=theta)
    return Scores(counts, _table(cells, support, len(counts.subsets)), kept)


def _cells_and_support(counts: Counts) -> tuple[pl.DataFrame, pl.DataFrame]:
    cells = _with_margins(counts)
    support = cells.with_columns(excess=EXACT_M * EXACT_ROWS - EXACT_T * EXACT_N)
    return cells, support.filter(pl.col("excess") > 0)  # P(t|v) > P(t|¬v)


def _table(cells: pl.DataFrame, support: pl.DataFrame, subsets: int) -> pl.DataFrame:
    """σ, and `adjusted` = (σ - E) / (1 - E), with E the mean of σ over all shuffles (ours)."""
    margins = {"value": _margins(cells, "value", "T"), "class": _margins(cells, "class", "N")}
    distinct = {of: _by_subset(margins[of], pl.col("alike"), subsets) for of in margins}
    sigma, ae, ce = significance(support, distinct)
    mean, _, _ = significance(_shuffled(margins["value"], margins["class"]), distinct)
    adjusted = np.divide(sigma - mean, 1 - mean, np.zeros(len(mean)), where=1 - mean >= 1e-9)
    names = ["significance", *ASSOCIATIONS, "adjusted"]
    return pl.DataFrame([sigma, ae, ce, adjusted], names, orient="col")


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


def _with_margins(counts: Counts) -> pl.DataFrame:
    """Each cell with T, N and n, and whether it is the first of its value and of its class."""
    frame = counts.to_frame()
    subsets, values, classes, rows = (column.to_numpy() for column in frame)
    starts_value = (np.diff(subsets, prepend=-1) != 0) | (np.diff(values, prepend=-1) != 0)
    groups = {
        "T": starts_value.cumsum(),
        "N": subsets * len(counts.classes) + classes,
        "n": subsets,
    }
    sums = {name: np.bincount(of, rows).astype(np.int64)[of] for name, of in groups.items()}
    return frame.with_columns(
        **sums, starts_value=starts_value, starts_class=pl.Series(groups["N"]).is_first_distinct()
    )


def _by_subset(rows: pl.DataFrame, terms: pl.Expr, subsets: int) -> Floats:
    amounts = rows.select(terms).to_series().to_numpy()
    return np.asarray(np.bincount(rows["subset"].to_numpy(), amounts, subsets), float)


def _margins(cells: pl.DataFrame, of: str, size: str) -> pl.DataFrame:
    """How many values, or classes, of each subset are `alike` in size."""
    each_once = cells.select("subset", "n", size).filter(cells[f"starts_{of}"])
    return each_once.group_by(pl.all(), maintain_order=True).len("alike")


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


def mean_deviation(n: Floats, t: Floats, c: Floats, m: Floats, excess: Floats) -> Floats:
    """The mean of |M - t·c/n| for a hypergeometric M: `2m(n - c - t + m)/n · P(M = m)`.

    Here m = floor(t·c/n) + 1 and `excess` = m - t·c/n. P is built from Stirling's remainders and
    each cell's small deviation, because differences of `lgamma` lose six digits at a billion rows.
    """
    log_p = _remainder(t) + _remainder(n - t) + _remainder(c) + _remainder(n - c) - _remainder(n)
    for cell, expected, sign in (
        (m, t * c / n, 1),
        (t - m, t * (n - c) / n, -1),
        (c - m, (n - t) * c / n, -1),
        (n - t - c + m, (n - t) * (n - c) / n, 1),
    ):
        ratio = np.where(cell > 0, sign * excess / expected, 0)
        log_p -= _remainder(cell) + cell * np.log1p(ratio)
    return np.asarray(2 * m * (n - c - t + m) / n * np.exp(log_p))


def _remainder(k: Floats) -> Floats:
    """ln k! - (k ln k - k)."""
    large = np.maximum(k, _SMALL)
    square = large * large
    correction = (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / large
    series = np.log(2 * np.pi * large) / 2 + correction
    small = _SMALL_REMAINDERS[np.minimum(k, _SMALL - 1).astype(int)]
    return np.asarray(np.where(k < _SMALL, small, series))


def count_pairs(
    singles: Counts, count: Callable[[Sequence[AttributeSet]], list[Cells]], notes: list[Note]
) -> Counts:
    attributes = [attribute for (attribute,) in singles.subsets]
    if len(attributes) < 2:
        raise RsqlError("pairs=True needs at least two attributes. Leave it out, or add columns.")
    if len(attributes) > limits.PAIRED_ATTRIBUTES:
        leading = sorted(score(singles).order("adjusted")[: limits.PAIRED_ATTRIBUTES])
        paired = f"Only the {len(leading)} leading attributes of {len(attributes):,} were paired"
        notes.append(Note(NoteKind.LEFT_UNDONE, f"{paired}, by adjusted significance."))
        attributes = [attributes[index] for index in leading]
    pairs = list(combinations(attributes, 2))
    return Counts(pairs, count(pairs), singles.classes).bounded()
