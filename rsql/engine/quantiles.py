"""Exact extremes and bin edges for columns too large to bring into Python.

For quantiles the engine counts a histogram, then splits the few cells that hold an edge, until each
of those is a single value. With few classes the histogram is by class too, and so gives the counts
without another pass.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql.encoding.attribute import Codes, Edges, Floats, Specials, as_doubles
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.edges import Binning, Histogram
from rsql.encoding.target import Classes
from rsql.engine.aggregation import FEW_CLASSES, common_bins
from rsql.engine.queries import counting
from rsql.engine.queries.counting import Histograms, Span
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.tables import Labelled
from rsql.engine.runner import Engine
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.tally import Tally

COLUMNS_PER_QUERY = 500
Ends = tuple[float, float]
ROUND_CELLS = 2**17
# With this many parts, a span's values all but surely fall into cells of their own.
ATOMS = 2**32


class Extremes(NamedTuple):
    """The finite extremes with each fold held out; a view with no finite value is absent."""

    ends: dict[Holdout, Ends]
    has_infinity: bool = False


def stored_ends(engine: Engine, columns: Sequence[Column]) -> dict[Column, Ends]:
    """The ends over all rows, where both are finite. Parquet needs no scan for these."""
    found = {}
    for batch in _batches(engine, [each for each in columns if each.reading is None]):
        row = engine.fetch(counting.stored_extremes(batch)).row(0)
        for column, low, high in zip(batch, row[::2], row[1::2], strict=True):
            if low is not None and math.isfinite(low) and math.isfinite(high):
                found[column] = low + 0.0, high + 0.0
    return found


def extremes(
    engine: Engine, rows: Labelled, columns: Sequence[Column], special: Mapping[str, Specials]
) -> dict[Column, Extremes]:
    """The ends of the labelled rows' ordinary values, by the cheapest query that is exact."""
    found: dict[Column, Extremes] = {}
    if rows.uses_every_row and not rows.folds:
        plain = [c for c in columns if c.dtype.is_numeric() and not special.get(c.name)]
        stored = stored_ends(engine, plain)
        found = {column: Extremes({NO_HOLDOUT: ends}) for column, ends in stored.items()}
    for finite in (False, True):
        for batch in _batches(engine, [column for column in columns if column not in found]):
            by_fold = engine.fetch(counting.extremes(rows, batch, special, finite=finite))
            folds, figures = by_fold["fold"].to_numpy(), by_fold.drop("fold").to_numpy()
            for column, own in zip(batch, np.hsplit(figures, len(batch)), strict=True):
                present = by_fold[f"low_{column.value_alias}"].is_not_null().to_numpy()
                if finite or np.isfinite(own[present, :2]).all():
                    found[column] = _by_view(rows.holdouts, folds, *own.T)
    return found


def _by_view(
    held_out: Sequence[Holdout], folds: Codes, lows: Floats, highs: Floats, reaches: Floats
) -> Extremes:
    ends = {}
    for view in held_out:
        kept = view.trains(folds) & ~np.isnan(lows)
        if kept.any():
            ends[view] = float(lows[kept].min()) + 0.0, float(highs[kept].max()) + 0.0
    return Extremes(ends, bool(np.isinf(reaches).any()))


def _batches(engine: Engine, columns: Sequence[Column]) -> list[Sequence[Column]]:
    step = min(COLUMNS_PER_QUERY, engine.widest_scan)
    return [columns[start : start + step] for start in range(0, len(columns), step)]


class Cut(NamedTuple):
    """A column's edges with each fold held out, and its tally if finding them has given it."""

    edges: dict[Holdout, Edges]
    tally: Tally | None = None


class _Parts(NamedTuple):
    """A histogram's cells, split by fold and class, and sorted by value.

    The parts of one cell are neighbours, and share a `number`.
    """

    number: Floats
    low: Floats
    high: Floats
    counts: Codes
    classes: Codes
    folds: Codes

    def take(self, kept: Any) -> _Parts:
        return _Parts(*(each[kept] for each in self))

    def plus(self, other: _Parts) -> _Parts:
        joined = _Parts._make(map(np.concatenate, zip(self, other, strict=True)))
        return joined.take(np.argsort(joined.low, kind="stable"))

    def cells(self) -> tuple[Floats, Histogram]:
        """The cells' numbers, and their histogram."""
        starts = np.flatnonzero(np.diff(self.number, prepend=np.nan))
        low, high = self.low[starts], np.maximum.reduceat(self.high, starts)
        return self.number[starts], Histogram(low, high, np.add.reduceat(self.counts, starts))


@dataclass(frozen=True)
class QuantileSearch:
    engine: Engine
    rows: Labelled
    classes: Classes
    binning: Binning

    def cut(self, column: Column, extremes: Extremes, seen: pl.Series) -> Cut:
        """`seen` is some of the column's values, to plan by."""
        if not extremes.ends:
            return Cut(dict.fromkeys(self.rows.holdouts, ()))
        whole = self._whole(*extremes.ends[NO_HOLDOUT], as_doubles(seen))
        rows = replace(self.rows, by_class=len(self.classes) <= FEW_CLASSES)
        specials = self.binning.specials(column)
        histograms = Histograms(rows, column, whole, specials)
        counted = self._fetch(histograms.first())
        is_finite = np.isfinite(counted.low)
        parts = first = counted.take(is_finite)
        while True:
            edges, is_coarse = self._propose(column, parts)
            if not is_coarse.any():
                break
            coarse = parts.take(is_coarse).cells()[1]
            within = first.number[np.searchsorted(first.low, coarse.low, side="right") - 1]
            finer = self._fetch(histograms.finer(_spans(coarse), np.unique(within).tolist()))
            finer = finer.take(~np.isnan(finer.number))
            ranks = np.cumsum(np.diff(finer.number, prepend=-1) != 0)
            parts = parts.take(~is_coarse).plus(finer._replace(number=parts.number.max() + ranks))
        if specials or not rows.by_class or _straddles(parts, edges):
            return Cut(edges)
        parts = parts.plus(counted.take(~is_finite))
        lows = pl.Series(parts.low, nan_to_null=True)
        fine, _ = common_bins(column, list(edges.values()))
        tally = Tally.of_cuts(
            fine, edges, fine.encode(lows), parts.classes, parts.folds, parts.counts
        )
        return Cut(edges, tally)

    def _whole(self, low: float, high: float, seen: Floats) -> Span:
        """Split so finely, if the bound allows, that one more round can list the values of each
        cell that holds an edge."""
        most = ROUND_CELLS // math.isqrt(len(self.rows.holdouts)) // 2
        seen = np.sort(seen[np.isfinite(seen)])
        middle = float(seen[3 * len(seen) // 4]) - float(seen[len(seen) // 4]) if len(seen) else 0
        rows_in_a_cell = ROUND_CELLS / 4 / self.binning.quantile_bins
        parts = (high - low) / middle * self.classes.n_rows / rows_in_a_cell if middle else most
        return Span(low, high, max(16, int(parts)) if parts < most else most)

    def _fetch(self, query: Query) -> _Parts:
        frame = canonical_frame(self.engine.fetch(query))
        zeros = np.zeros(len(frame), np.int64)
        parts = _Parts(
            as_doubles(frame["cell"]),
            as_doubles(frame["low"]),
            as_doubles(frame["high"]),
            frame["n"].to_numpy(),
            self.classes.encode(frame["label"]) if "label" in frame.columns else zeros,
            frame["fold"].to_numpy() if self.rows.folds else zeros,
        )
        return parts.take(np.argsort(parts.low))

    def _propose(self, column: Column, parts: _Parts) -> tuple[dict[Holdout, Edges], Any]:
        """Each view's edges, and which parts are of cells that must be split to make them exact."""
        edges, coarse = {}, []
        for view in self.rows.holdouts:
            kept = parts if view == NO_HOLDOUT else parts.take(view.trains(parts.folds))
            numbers, histogram = kept.cells()
            edges[view], to_split = self.binning.propose(column, histogram)
            coarse.append(numbers[to_split])
        return edges, np.isin(parts.number, np.concatenate(coarse))


def _spans(coarse: Histogram) -> list[Span]:
    share = max(16, ROUND_CELLS // len(coarse.counts))
    all_fit = coarse.counts.sum() <= ROUND_CELLS
    cells = zip(*(each.tolist() for each in coarse), strict=True)
    return [Span(low, high, ATOMS if all_fit or n <= share else share) for low, high, n in cells]


def _straddles(parts: _Parts, edges_by_view: dict[Holdout, Edges]) -> bool:
    """Whether some part has values on both sides of an edge. Only equal width leaves any."""
    wide = parts.take(parts.low < parts.high)
    for view, edges in edges_by_view.items():
        first, last = (np.searchsorted(edges, end, side="right") for end in (wide.low, wide.high))
        if ((first != last) & view.trains(wide.folds)).any():
            return True
    return False
