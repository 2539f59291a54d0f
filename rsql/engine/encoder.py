"""A large table's encoder. It tallies a column by value if it has few, and else by bin.

The first rows only guide the plan. Every count, edge and verdict is of the whole table.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding import identifiers
from rsql.encoding.attribute import MISSING, Attribute, Edges, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import Binning, is_crowded, width_edges
from rsql.encoding.grid import Grid
from rsql.encoding.target import Classes
from rsql.engine.aggregation import Aggregator, Grouped, common_bins, fetch_rows, key_codes
from rsql.engine.quantiles import Extremes, QuantileSearch, extremes, stored_ends
from rsql.engine.queries import counting
from rsql.engine.queries.tables import Labelled
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.io.workspace import column_runs
from rsql.memory import NUMBER_BYTES
from rsql.stats.counts import check_cell_count
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.tally import Tally, check_value_count

# Up to this many values, counting each one is as cheap as binning and settles any edges at once.
FEW_VALUES = 256
MANY_VALUES = 5_000
SHORT_RANGE = 64
TRIAL_ROWS = 1_000_000
QUICK_LOOK_ROWS = 1_000_000
# Up to here, sorting a column costs less than planning its part of a wide query.
SORTED_ROWS = 60_000


@dataclass
class SqlEncoder:
    engine: Engine
    rows: Labelled
    classes: Classes
    binning: Binning
    preview: Rows
    total_rows: int
    possible_ids: Collection[str]
    found: dict[Column, Tally | str] = field(default_factory=dict)
    extremes: dict[Column, Extremes] = field(default_factory=dict)
    cells: int = 0

    def __post_init__(self) -> None:
        self._room = self.engine.budget

    @property
    def aggregator(self) -> Aggregator:
        return Aggregator(self.engine, self.rows, self.classes)

    @property
    def _unfolded(self) -> Labelled:
        """Use this where folds do not matter, since the join that assigns them copies long text."""
        return replace(self.rows, folds=None, assigned=None)

    def run(self, columns: Sequence[Column]) -> list[Tally | str]:
        distinct = dict(zip(columns, self._distinct(columns), strict=True))
        self._find_row_counters([c for c in columns if c.name in self.possible_ids])
        self._find_unique_text([c for c in columns if c.name in self.possible_ids])
        by_value: list[Column] = []
        by_bin: list[Column] = []
        doubtful: list[Column] = []
        for column in columns:
            if column in self.found:
                continue
            ordinary = distinct[column] - len(self.binning.specials(column))
            if distinct[column] > FEW_VALUES and self.binning.cuts(column, ordinary):
                by_bin.append(column)
            else:
                (doubtful if distinct[column] > MANY_VALUES else by_value).append(column)
        if len(by_bin) > limits.NARROW and self.total_rows <= SORTED_ROWS:
            self._cut_in_memory(by_bin)
            by_bin = []
        self.extremes = extremes(self.engine, self.rows, by_bin, self.binning.special)
        guessed = {c: edges for c in by_bin if (edges := self._width(c))}
        cuts = guessed | self._cut([column for column in by_bin if column not in guessed])
        doubtful += self._count({c: distinct[c] + 1 for c in by_value}, cuts, TRIAL_ROWS)
        again = [c for c in by_bin if c in doubtful or (c in guessed and self._is_crowded(c))]
        for column in doubtful:
            if column not in by_bin and self._count_carefully(column):
                again.append(column)
                self.extremes |= extremes(self.engine, self.rows, [column], self.binning.special)
        if self._count({}, self._cut(again), self.engine.budget.cells):
            raise self.engine.budget.too_many_cells()
        return [self.found[column] for column in columns]

    def _distinct(self, columns: Sequence[Column]) -> list[int]:
        """How many distinct values each column surely has, whichever fold is held out."""
        rows = self.preview.labelled
        parts = [rows.in_fold(0), rows.in_fold(1)] if self.rows.folds else [rows]
        found: list[int] = []
        for run in column_runs(self.engine.budget.rows, columns, len(rows)):
            counts = (part.to_frame(run).select(pl.all().drop_nulls().n_unique()) for part in parts)
            found += pl.concat(counts).min().row(0)
        return found

    def _find_row_counters(self, columns: Sequence[Column]) -> None:
        engine, rows, total = self.engine, self._unfolded, self.total_rows
        for column in columns:
            if not column.kind.is_number:
                continue
            seen = as_doubles(self.preview.values(column).drop_nulls())
            if not ((seen >= 0) & (seen < 2 * total) & (np.floor(seen) == seen)).all():
                continue
            if len(np.unique(seen)) < len(seen):
                continue
            low, high, present, fractions = engine.fetch(counting.span(rows, column)).row(0)
            if (
                present
                and not fractions
                and identifiers.may_count(column.kind, present < total)
                and identifiers.counts_the_rows(low, high, present, total)
                and engine.fetch(counting.distinct_count(rows, column)).item() == present
            ):
                self.found[column] = identifiers.ROW_COUNTER

    def _find_unique_text(self, columns: Sequence[Column]) -> None:
        """Count hashes, so that long values are never grouped. A collision only hides a value, and
        then the column is counted as any other."""
        step = -(-self.total_rows // QUICK_LOOK_ROWS)
        for column in (each for each in columns if each.kind is Kind.TEXT):
            seen = self.preview.values(column).drop_nulls()
            if identifiers.text_reason(seen.n_unique(), len(seen)):
                query = counting.distinct_hashes(self._unfolded, column, step)
                distinct, present = self.engine.fetch(query).row(0)
                reason = identifiers.text_reason(distinct, present or 0)
                if reason and (step == 1 or reason == identifiers.ENDLESS_TEXT):
                    self.found[column] = reason

    def _cut_in_memory(self, columns: Sequence[Column]) -> None:
        """A sample's worth of cells at a time."""
        room = min(limits.SAMPLE_CELLS // 2 * NUMBER_BYTES, self.engine.budget.rows / 2)
        for batch in column_runs(room, columns, self.total_rows):
            query = counting.every_row(self.rows, batch)
            rows = fetch_rows(self.engine, query, self.rows, self.classes)
            strata = rows.labels, rows.folds, rows.weights
            for column in batch:
                whole = Tally.of_values(column, rows.values(column), *strata)
                edges = {
                    each: whole.edges_without(self.binning, each) for each in self.rows.holdouts
                }
                fine, _ = common_bins(column, list(edges.values()), self.binning.specials(column))
                codes = np.append(MISSING, fine.encode(whole.values))[whole.codes]
                self._keep(Tally.of_cuts(fine, edges, codes, *strata))

    def _width(self, column: Column) -> dict[Holdout, Edges] | None:
        """Edges that need no histogram, if they are given or equal width looks likely to do."""
        binning, held_out = self.binning, self.rows.holdouts
        ends, has_infinity = self.extremes[column]
        if column.name in binning.given:
            return dict.fromkeys(held_out, binning.given[column.name])
        if binning.bins is None or len(ends) < len(held_out):
            return None
        edges = {view: width_edges(*ends[view], binning.bins) for view in held_out}
        if binning.method == "auto" and not has_infinity:
            seen = as_doubles(self.preview.values(column).drop_nulls())
            ranks = np.searchsorted(np.sort(seen), edges[NO_HOLDOUT])
            return None if is_crowded(np.diff([0, *ranks, len(seen)]), len(seen)) else edges
        return edges if binning.method == "width" else None

    def _cut(self, columns: Sequence[Column]) -> dict[Column, dict[Holdout, Edges]]:
        """Find exact edges, and return those of the columns that are still to be counted."""
        search, uncounted = QuantileSearch(self.engine, self.rows, self.classes, self.binning), {}
        for column in columns:
            edges, tally = search.cut(column, self.extremes[column], self.preview.values(column))
            if tally:
                self._keep(tally)
            else:
                uncounted[column] = edges
        return uncounted

    def _over_extremes(self, attribute: Attribute) -> Attribute:
        ends = self.extremes[attribute.column].ends
        if attribute.grid and ends and self.rows.uses_every_row:
            return replace(attribute, grid=attribute.grid.over(*ends[NO_HOLDOUT]))
        return attribute

    def _is_crowded(self, column: Column) -> bool:
        binning, tally = self.binning, self.found[column]
        if binning.method != "auto" or column.name in binning.given or isinstance(tally, str):
            return False
        specials, by_view = binning.specials(column), (tally.edges or {}).items()
        counts = [tally.bin_counts(edges, specials, view) for view, edges in by_view]
        return any(is_crowded(bins, bins.sum()) for bins in counts)

    def _whole_numbers(self, sizes: dict[Column, int]) -> dict[Column, Attribute]:
        """A bin for each of the integers in a short range from 0, so that they can be packed."""
        if not self.aggregator.packs:
            return {}
        short = [c for c, size in sizes.items() if size <= SHORT_RANGE and c.dtype.is_integer()]
        found = {}
        for column, (low, high) in stored_ends(self.engine, short).items():
            if low >= 0 and high < 2 * sizes[column]:
                edges = tuple(np.arange(1, high + 1).tolist())
                found[column] = Attribute(column, edges, grid=Grid.of_integers(int(high)))
        return found

    def _count(
        self, by_value: dict[Column, int], by_bin: dict[Column, dict[Holdout, Edges]], limit: int
    ) -> list[Column]:
        """Tally columns, and return those of any scan that gave more than `limit` rows."""
        for column, distinct in by_value.items():
            self._require_room_for_text(column, distinct)
        whole = self._whole_numbers(by_value)
        sizes = {whole.get(column) or Attribute(column): n for column, n in by_value.items()}
        for column, edges in by_bin.items():
            fine, size = common_bins(column, list(edges.values()), self.binning.specials(column))
            sizes[self._over_extremes(fine)] = size
        keys, overflowed = list(sizes), []
        for indices, group in self.aggregator.count([(k,) for k in keys], sizes.__getitem__, limit):
            for key in (keys[index] for index in indices):
                column = key.column
                if group is None:
                    overflowed.append(column)
                elif key.edges is None:
                    self._keep(Tally.of_values(column, group.keys[key], *group[1:4]))
                elif column in by_bin:
                    codes = key_codes(key, group.keys[key])
                    self._keep(Tally.of_cuts(key, by_bin[column], codes, *group[1:4]))
                else:
                    self._keep(_of_whole_numbers(key, group))
            del group  # Free it before the next is fetched.
        return overflowed

    def _require_room_for_text(self, column: Column, distinct: int) -> None:
        """A value is fetched once for each class and fold."""
        if column.kind is Kind.TEXT and self.engine.budget.is_set:
            length = self.preview.values(column).estimated_size() / max(len(self.preview), 1)
            strata = len(self.classes) * (self.rows.folds.size if self.rows.folds else 1)
            self._room.for_labels(column.name, length * min(distinct * strata, self.total_rows))

    def _keep(self, tally: Tally) -> None:
        tally = tally.compacted()
        # Integers have been judged by `_find_row_counters`, on every row.
        may_identify = tally.column.kind is Kind.TEXT and tally.column.name in self.possible_ids
        reason = may_identify and tally.identifier_reason()
        self.found[tally.column] = reason or tally
        if not reason:
            self.cells += len(tally.counts) // len(self.rows.holdouts)
            check_cell_count(self.cells)
            self._room = self._room.beside_tally(tally)

    def _count_carefully(self, column: Column) -> bool:
        """Tally a column that may have very many values, or say that it must be binned first."""
        engine, rows = self.engine, self._unfolded
        may_identify = column.kind is Kind.TEXT and column.name in self.possible_ids
        for within in (QUICK_LOOK_ROWS + limits.MAX_VALUES * (not may_identify), None):
            query = counting.distinct_count(rows, column, unlabelled=may_identify, within=within)
            distinct = engine.fetch(query).item()
            if may_identify and distinct > identifiers.MOST_TEXT_VALUES:
                self.found[column] = identifiers.ENDLESS_TEXT
                return False
            if distinct > MANY_VALUES and self.binning.cuts(column, distinct):
                return True
            check_value_count(column, distinct)
            if within and self.total_rows <= within:
                break
        if self._count({column: distinct}, {}, engine.budget.cells):
            raise engine.budget.too_many_cells()
        return False


def _of_whole_numbers(key: Attribute, group: Grouped) -> Tally:
    codes = key_codes(key, group.keys[key])
    occurs = np.bincount(codes, minlength=1)[1:] > 0
    values = pl.Series(np.flatnonzero(occurs))
    return Tally(key.column, values, np.append(MISSING, np.cumsum(occurs))[codes], *group[1:4])
