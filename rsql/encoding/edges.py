"""Where to cut a numeric column: by equal width, by quantiles or by the classes, and at numbers
that a person would write."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, Codes, Edges, Floats, Specials
from rsql.encoding.columns import DAY, Column, Kind

METHODS = ("auto", "width", "quantile", "mdl")
MDL_CANDIDATE_BINS = 256
SETTLED: Codes = np.empty(0, np.int64)
# A day, an hour, a minute and a second, in microseconds.
_TIME_STEPS = (DAY, DAY // 24, DAY // 1440, DAY // 86_400)


class Histogram(NamedTuple):
    """A column's finite values in sorted cells. A cell with `low == high` is one exact value."""

    low: Floats
    high: Floats
    counts: Codes


class Proposal(NamedTuple):
    """Edges, which are exact once no cell of the histogram is left to split."""

    edges: Edges
    cells_to_split: Codes = SETTLED


@dataclass(frozen=True)
class Binning:
    """The user's options on which columns to bin, and how. `orders` has the canonical labels of
    the columns whose types declare an order, and `groups` those that the user has joined."""

    bins: int | None = 10
    method: str = "auto"
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    given: Mapping[str, Edges] = field(default_factory=dict)
    special: Mapping[str, Specials] = field(default_factory=dict)
    orders: Mapping[str, pl.Series] = field(default_factory=dict)
    groups: Mapping[str, Sequence[pl.Series]] = field(default_factory=dict)

    def specials(self, column: Column) -> Specials:
        return self.special.get(column.name, ())

    def may_cut(self, column: Column) -> bool:
        is_symbol = column.name in self.categorical or (column.reading and column.reading.is_symbol)
        return column.kind.is_ordered and not is_symbol

    def cuts(self, column: Column, distinct: float) -> bool:
        """Whether a column with this many distinct values, but for special ones, is binned."""
        if column.name in self.given:
            return True
        if self.bins is None or not self.may_cut(column):
            return False
        return distinct > self.bins or column.name in self.numeric

    @property
    def quantile_bins(self) -> int:
        return MDL_CANDIDATE_BINS if self.method == "mdl" else self.bins or 1

    def is_supervised(self, column: Column) -> bool:
        return self.method == "mdl" and column.name not in self.given

    def propose(self, column: Column, histogram: Histogram) -> Proposal:
        """The column's edges or, for "mdl", the candidates among which the classes will choose."""
        if column.name in self.given:
            return Proposal(self.given[column.name])
        if self.bins is None or not len(histogram.counts):
            return Proposal(())
        if self.method in ("quantile", "mdl"):
            return quantile_edges(histogram, self.quantile_bins)
        edges = width_edges(float(histogram.low[0]), float(histogram.high[-1]), self.bins)
        if self.method == "width":
            return Proposal(edges)
        return _width_unless_crowded(histogram, edges, self.bins)


def width_edges(low: float, high: float, bins: int) -> Edges:
    """`low + j(high - low)/bins`, rounded to 14 digits so that 0.6 is not 0.6000000000000001."""
    span = high - low
    if math.isfinite(span * bins):
        edges = [low + j * span / bins for j in range(1, bins)]
    else:
        edges = [low / bins * (bins - j) + high / bins * j for j in range(1, bins)]
    digits = 13 - math.floor(math.log10(max(abs(low), abs(high)) or 1))
    if digits <= 308 and span / bins >= 100 / (scale := 10.0**digits):
        edges = [math.floor(edge * scale + 0.5) / scale for edge in edges]
    return tuple(sorted(set(edges)))


def quantile_edges(histogram: Histogram, bins: int) -> Proposal:
    """A bin for each value that holds 1/bins of the rows, and equal shares for the others."""
    low, high, counts = histogram
    large = counts * bins >= counts.sum()
    heavy = np.flatnonzero(large & (low == high))
    light = counts.copy()
    light[heavy] = 0
    reached = np.cumsum(light)
    rest, shares = int(reached[-1]), max(2, bins - len(heavy))
    ranks = [j * rest // shares for j in range(1, shares)] if rest else []
    holding = np.searchsorted(reached, ranks, side="right")
    starts = np.unique(np.concatenate([heavy, heavy + 1, holding]))
    edges = np.unique(low[starts[(starts > 0) & (starts < len(low))]])
    needed = np.union1d(np.flatnonzero(large), holding)
    return Proposal(tuple(edges.tolist()), needed[low[needed] < high[needed]])


def even_edges(distinct: Floats, counts: Codes, bins: int) -> Edges:
    """A bin for each of the sorted values if there is room, and else at most so many quantiles."""
    if len(distinct) <= bins:
        return tuple(distinct[1:].tolist())
    if not counts.any():  # Each value would count as heavy, however few bins were asked for.
        return ()
    asked = bins
    while len(edges := quantile_edges(Histogram(distinct, distinct, counts), asked).edges) >= bins:
        asked -= 1
    return edges


def coarser(attribute: Attribute, counts: Codes, bins: int) -> Attribute:
    """Join its bins, which hold these `counts`, into at most so many of about equal size."""
    edges, starts = (
        attribute.edges or (),
        even_edges(np.arange(len(counts), dtype=float), counts, bins),
    )
    return replace(attribute, edges=tuple(edges[int(start) - 1] for start in starts), grid=None)


def is_crowded(bin_counts: Codes | Floats, total: float) -> bool:
    """Whether equal width has failed: one bin holds more than half of the finite values."""
    return bool(2 * bin_counts.max(initial=0) > total)


def _width_unless_crowded(histogram: Histogram, edges: Edges, bins: int) -> Proposal:
    low, high, counts = histogram
    first = np.searchsorted(edges, low, side="right")
    astride = first != (first if high is low else np.searchsorted(edges, high, side="right"))
    certain = np.bincount(first, counts * ~astride)
    if is_crowded(certain, counts.sum()):
        return quantile_edges(histogram, bins)
    if is_crowded(certain + counts[astride].sum(), counts.sum()):
        return Proposal(edges, np.flatnonzero(astride))
    return Proposal(edges)


def supervised_edges(candidates: Edges, class_counts: Floats) -> Edges:
    """The candidate edges worth their cost. `class_counts` has a row for each candidate bin."""
    below = np.vstack([np.zeros(class_counts.shape[1]), class_counts.cumsum(axis=0)])
    cuts = []
    spans = [(0, len(class_counts))]
    while spans:
        start, stop = spans.pop()
        cut = _accepted_cut(below[start + 1 : stop] - below[start], below[stop] - below[start])
        if cut is not None:
            cuts.append(start + cut)
            spans += [(start, start + cut + 1), (start + cut + 1, stop)]
    return tuple(candidates[cut] for cut in sorted(cuts))


def _accepted_cut(left: Floats, whole: Floats) -> int | None:
    rows = whole.sum()
    if not len(left) or rows < 2:
        return None
    right = whole - left
    remaining = (left.sum(axis=1) * _entropy(left) + right.sum(axis=1) * _entropy(right)) / rows
    cut = int(np.argmax(remaining <= remaining.min() + 1e-12))
    parts = np.array([whole, left[cut], right[cut]])
    classes, entropies = (parts > 0).sum(axis=1), _entropy(parts)
    cost = math.log2(3 ** int(classes[0]) - 2) - (classes * entropies) @ [1, -1, -1]
    return cut if entropies[0] - remaining[cut] > (math.log2(rows - 1) + cost) / rows else None


def _entropy(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.asarray(-(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1))


def round_edges(edges: Edges, distinct: Floats, counts: Codes, kind: Kind) -> Edges:
    """Each edge moves by up to half a bin. One beside a bin of a single value moves no row."""
    starts = np.array([0, *np.searchsorted(distinct, edges), len(distinct)])
    below = np.append(0, np.cumsum(counts))
    middles = np.searchsorted(below, (below[starts[:-1]] + below[starts[1:]]) / 2, "right") - 1
    rounded = []
    for place, edge in enumerate(edges):
        before, start, after = starts[place : place + 3]
        is_free = start - before > 1 and after - start > 1
        low, high = distinct[middles[place : place + 2] if is_free else [start - 1, start]].tolist()
        rounded.append(roundest(low, high, edge, kind))
    return tuple(rounded)


def halfway(low: float, high: float, kind: Kind) -> float:
    """A round edge near the middle of two neighbouring values. Between whole numbers it is one."""
    middle, room = low / 2 + high / 2, high / 10 - low / 10
    if kind is not Kind.FLOAT:
        step = DAY if kind is Kind.DATE else 1
        edge = float(math.ceil(middle / step) * step)
    else:
        edge = roundest(middle - room, middle + room, middle, kind) if room else high
    return edge if low < edge <= high else high


@cache
def _steps_from(power: int) -> list[Decimal]:
    return [Decimal(f"{m}e{p}") for p in range(power, power - 16, -1) for m in (5, 1)]


def roundest(low: float, high: float, near: float, kind: Kind) -> float:
    """The roundest number above `low`, and up to `high`."""
    if low < 0 <= high:
        return 0.0
    power = math.floor(math.log10(max(abs(low), abs(high))))
    written = Decimal(repr(near))
    for step in _steps_from(power) if kind.is_number else map(Decimal, _TIME_STEPS):
        floor = math.floor(written / step)
        inside = [x for x in (float(floor * step), float((floor + 1) * step)) if low < x <= high]
        if inside:
            return min(inside, key=lambda each: abs(each - near))
    return near


def digits(edge: float) -> float:
    """How many there are to read. A closing 5 counts as half."""
    written = Decimal(repr(edge)).normalize().as_tuple().digits
    return len(written) - 0.5 * (written[-1] == 5)
