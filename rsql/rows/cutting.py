"""Exact bin edges for columns too large to bring into Python.

Equal width needs only the extremes. For quantiles the engine counts a histogram, then splits the
few cells that hold an edge, until each of those is a single value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from rsql.encoding.attribute import Edges
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.edges import Binning, Histogram
from rsql.engines import Engine
from rsql.queries import counting
from rsql.queries.counting import Span
from rsql.queries.labelled import Labelled
from rsql.rows import NO_FOLD

ROUND_CELLS = 2**17
COLUMNS_PER_QUERY = 500
# So many parts that a span's values all but surely fall into cells of their own.
ATOMS = 2**32


class Extremes(NamedTuple):
    """The finite extremes with each fold held out; a view with no finite value is absent."""

    ends: dict[int, tuple[float, float]]
    has_infinity: bool = False


@dataclass(frozen=True)
class Cutter:
    engine: Engine
    rows: Labelled
    binning: Binning
    uses_every_row: bool

    @property
    def views(self) -> list[int]:
        return [NO_FOLD, *range(self.rows.folds.count if self.rows.folds else 0)]

    def extremes(self, columns: Sequence[Column]) -> dict[Column, Extremes]:
        found: dict[Column, Extremes] = {}
        if self.uses_every_row and not self.rows.folds:
            for batch in _batches([column for column in columns if column.dtype.is_numeric()]):
                row = self.engine.fetch(counting.stored_extremes(batch)).row(0)
                for column, low, high in zip(batch, row[::2], row[1::2], strict=True):
                    if low is not None and math.isfinite(low) and math.isfinite(high):
                        found[column] = Extremes({NO_FOLD: (low + 0.0, high + 0.0)})
        for batch in _batches([column for column in columns if column not in found]):
            by_fold = self.engine.fetch(counting.extremes(self.rows, batch)).rows()
            for index, column in enumerate(batch):
                found[column] = self._extremes(
                    [(*r[3 * index : 3 * index + 3], r[-1]) for r in by_fold]
                )
        return found

    def _extremes(self, by_fold: list[tuple[float, ...]]) -> Extremes:
        ends = {}
        for view in self.views:
            kept = [row for row in by_fold if row[3] != view and row[0] is not None]
            if kept:
                ends[view] = min(row[0] for row in kept), max(row[1] for row in kept)
        return Extremes(ends, any(row[2] == math.inf for row in by_fold))

    def exact_edges(self, column: Column, extremes: Extremes) -> dict[int, Edges]:
        """The column's edges with each fold held out."""
        if not extremes.ends:
            return dict.fromkeys(self.views, ())
        budget = ROUND_CELLS // math.isqrt(len(self.views))
        cells = self._histogram(column, [Span(*extremes.ends[NO_FOLD], budget // 2)])
        while True:
            edges = {}
            coarse: set[float] = set()
            for view in self.views:
                merged = _merge(cells.filter(pl.col("fold") != view))
                histogram = Histogram(*(merged[name].to_numpy() for name in ("low", "high", "n")))
                edges[view], to_split = self.binning.propose(column, histogram)
                coarse.update(merged["cell"].gather(to_split))
            if not coarse:
                return edges
            is_coarse = pl.col("cell").is_in(list(coarse))
            share = max(16, ROUND_CELLS // len(coarse))
            spans = [
                Span(low, high, ATOMS if n <= share else share)
                for _, low, high, n in _merge(cells.filter(is_coarse)).rows()
            ]
            cells = pl.concat([cells.filter(~is_coarse), self._histogram(column, spans)])

    def _histogram(self, column: Column, spans: Sequence[Span]) -> pl.DataFrame:
        """A cell is named by its least value in any fold."""
        fetched = self.engine.fetch(counting.histogram(self.rows, column, spans))
        cells = canonical_frame(fetched).drop_nulls("cell")
        return cells.with_columns(
            pl.col("low").min().over("cell").alias("cell"), pl.col("fold").cast(pl.Int64)
        )


def _merge(cells: pl.DataFrame) -> pl.DataFrame:
    ends = pl.col("low").min(), pl.col("high").max(), pl.col("n").sum()
    return cells.group_by("cell").agg(*ends).sort("cell")


def _batches(columns: Sequence[Column]) -> list[Sequence[Column]]:
    starts = range(0, len(columns), COLUMNS_PER_QUERY)
    return [columns[start : start + COLUMNS_PER_QUERY] for start in starts]
