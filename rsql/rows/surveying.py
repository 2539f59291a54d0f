"""Tallying a large table's columns: by value where they have few, and by bin where they have many.

The first rows only guide the plan. Every count, edge and verdict is of the whole table.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rsql import limits
from rsql.counts import check_cell_count, too_many_cells
from rsql.encoding import identifiers
from rsql.encoding.attribute import Attribute, Edges, Grid, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import is_crowded, width_edges
from rsql.queries import counting
from rsql.rows import NO_FOLD
from rsql.rows.cutting import Cutter, Extremes
from rsql.rows.grouping import Grouper, key_codes
from rsql.rows.held import HeldRows
from rsql.rows.tally import Tally, check_value_count

# Up to this many values, counting each one is as cheap as binning and settles any edges at once.
FEW_VALUES = 256
MANY_VALUES = 5_000
SURPRISE_ROWS = 1_000_000
QUICK_LOOK_ROWS = 1_000_000


@dataclass
class Survey:
    grouper: Grouper
    cutter: Cutter
    glimpse: HeldRows
    total_rows: int
    suspects: Collection[str]
    found: dict[Column, Tally | str] = field(default_factory=dict)
    extremes: dict[Column, Extremes] = field(default_factory=dict)
    cells: int = 0

    def run(self, columns: Sequence[Column]) -> list[Tally | str]:
        binning = self.cutter.binning
        distinct = dict(zip(columns, self._distinct(columns), strict=True))
        self._find_row_counters([c for c in columns if c.name in self.suspects])
        by_value: list[Column] = []
        by_bin: list[Column] = []
        doubtful: list[Column] = []
        for column in columns:
            if column in self.found:
                continue
            if distinct[column] > FEW_VALUES and binning.cuts(column, distinct[column]):
                by_bin.append(column)
            else:
                (doubtful if distinct[column] > MANY_VALUES else by_value).append(column)
        self.extremes = self.cutter.extremes(by_bin)
        guessed = {column: self._width(column, self.extremes[column]) for column in by_bin}
        cuts = {
            column: edges or self.cutter.exact_edges(column, self.extremes[column])
            for column, edges in guessed.items()
        }
        doubtful += self._count({c: distinct[c] + 1 for c in by_value}, cuts, SURPRISE_ROWS)
        again = [c for c in by_bin if c in doubtful or (guessed[c] and self._is_crowded(c))]
        for column in doubtful:
            if column not in cuts and self._count_carefully(column):
                again.append(column)
                self.extremes |= self.cutter.extremes([column])
        cuts = {column: self.cutter.exact_edges(column, self.extremes[column]) for column in again}
        if self._count({}, cuts, limits.MAX_CELLS):
            raise too_many_cells()
        return [self.found[column] for column in columns]

    def _distinct(self, columns: Sequence[Column]) -> list[int]:
        """How many distinct values each column surely has, whichever fold is held out."""
        rows = self.glimpse.labelled
        counts = pl.col([column.value_alias for column in columns]).drop_nulls().n_unique()
        if not columns or not self.grouper.rows.folds:
            return list(rows.frame.select(counts).row(0)) if columns else []
        halves = [rows.frame.filter(rows.folds == fold).select(counts).row(0) for fold in (0, 1)]
        return [min(both) for both in zip(*halves, strict=True)]

    def _find_row_counters(self, columns: Sequence[Column]) -> None:
        engine, rows = self.grouper.engine, self.grouper.rows
        for column in columns:
            seen = self.glimpse.values(column)
            if column.kind is not Kind.INTEGER or seen.has_nulls() or seen.n_unique() < len(seen):
                continue
            if not seen.is_between(0, self.total_rows).all():
                continue
            low, high = engine.fetch(counting.stored_extremes([column], rows.weight)).row(0)
            if (
                identifiers.spans_the_rows(low, high, self.total_rows)
                and engine.fetch(counting.distinct_count(rows, column)).item() == self.total_rows
            ):
                self.found[column] = identifiers.ROW_COUNTER

    def _width(self, column: Column, extremes: Extremes) -> dict[int, Edges] | None:
        """Edges that need no histogram, if they are given or equal width looks likely to do."""
        binning, views = self.cutter.binning, self.cutter.views
        if column.name in binning.given:
            return dict.fromkeys(views, binning.given[column.name])
        if binning.bins is None or len(extremes.ends) < len(views):
            return None
        edges = {view: width_edges(*extremes.ends[view], binning.bins) for view in views}
        if binning.method == "auto" and not extremes.has_infinity:
            seen = as_doubles(self.glimpse.values(column).drop_nulls())
            crowded = is_crowded(np.bincount(np.searchsorted(edges[NO_FOLD], seen)), len(seen))
            return None if crowded else edges
        return edges if binning.method == "width" else None

    def _grid(self, column: Column, cuts: Edges) -> Grid | None:
        """The lines of equal width, if every cut is close to one and no row lies far outside."""
        ends, bins = self.extremes[column].ends.get(NO_FOLD), self.cutter.binning.bins
        is_plain = self.cutter.uses_every_row and column.dtype.is_numeric()
        if not (ends and bins and is_plain and self.grouper.rows.has_grid_keys):
            return None
        low, step = ends[0], (ends[1] - ends[0]) / bins
        if not 1e-300 < step < 1e300 or self.extremes[column].has_infinity:
            return None
        strays = [
            abs(math.remainder((cut - low) / step, 1)) for cut in cuts if abs(cut - low) < 1e300
        ]
        margin = max(strays, default=1) + 1e-9 + 1e-14 * max(map(abs, ends)) / step
        return Grid(low, step, margin) if margin < 0.02 else None

    def _is_crowded(self, column: Column) -> bool:
        binning, tally = self.cutter.binning, self.found[column]
        if binning.method != "auto" or column.name in binning.given or isinstance(tally, str):
            return False
        counts = [tally.bin_counts(edges, view) for view, edges in (tally.edges or {}).items()]
        return any(is_crowded(bins, bins.sum()) for bins in counts)

    def _count(
        self, by_value: dict[Column, int], by_bin: dict[Column, dict[int, Edges]], limit: int
    ) -> list[Column]:
        """Tally columns, and return those of any scan that gave more than `limit` rows."""
        sizes = {Attribute(column): size for column, size in by_value.items()}
        for column, views in by_bin.items():
            # One count over every fold's edges serves all the folds.
            cuts = tuple(sorted({edge for edges in views.values() for edge in edges}))
            key = Attribute(column, cuts, grid=self._grid(column, cuts))
            sizes[key] = len(views[NO_FOLD]) + 1 + len(cuts) // 10
        keys, overflowed = list(sizes), []
        for indices, group in self.grouper.count(
            [(key,) for key in keys], sizes.__getitem__, limit
        ):
            for key in (keys[index] for index in indices):
                column = key.column
                if group is None:
                    overflowed.append(column)
                elif key.edges is None:
                    self._keep(Tally.of_values(column, group.keys[key], *group[1:]))
                else:
                    starts, codes = (
                        pl.Series([-math.inf, *key.edges]),
                        key_codes(key, group.keys[key]),
                    )
                    self._keep(Tally(column, starts, codes, *group[1:], by_bin[column]))
        return overflowed

    def _keep(self, tally: Tally) -> None:
        tally = tally.compacted()
        is_suspect = tally.edges is None and tally.column.name in self.suspects
        reason = is_suspect and tally.identifier_reason()
        self.found[tally.column] = reason or tally
        if not reason:
            self.cells += len(tally.counts) // len(self.cutter.views)
            check_cell_count(self.cells)

    def _count_carefully(self, column: Column) -> bool:
        """Tally a column that may have very many values, or say that it must be binned first."""
        engine, rows = self.grouper.engine, self.grouper.rows
        is_suspect = column.kind is Kind.TEXT and column.name in self.suspects
        for within in (QUICK_LOOK_ROWS + limits.MAX_VALUES * (not is_suspect), None):
            query = counting.distinct_count(rows, column, unlabelled=is_suspect, within=within)
            distinct = engine.fetch(query).item()
            if is_suspect and distinct > identifiers.MOST_TEXT_VALUES:
                self.found[column] = identifiers.ENDLESS_TEXT
                return False
            if distinct > MANY_VALUES and self.cutter.binning.cuts(column, distinct):
                return True
            check_value_count(column, distinct)
            if within and self.total_rows <= within:
                break
        if self._count({column: distinct}, {}, limits.MAX_CELLS):
            raise too_many_cells()
        return False
