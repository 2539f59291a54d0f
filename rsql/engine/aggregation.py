"""Counting and summing by many keys in few scans.

Several attributes with few values are grouped together, and their margins summed out afterwards.
Where a scan is dear, several such groups share one through `GROUPING SETS`; where it is cheap,
separate scans are twice as fast.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import (
    Attribute,
    AttributeSet,
    Codes,
    Edges,
    Floats,
    Specials,
    join_codes,
)
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.grid import Grid
from rsql.encoding.readings import Has
from rsql.encoding.target import NO_CLASS, Classes
from rsql.engine.queries import counting
from rsql.engine.queries.dialects import DUCKDB
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.tables import Labelled
from rsql.engine.queries.values import codes_by_key
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.stats.counts import Summand, Sums
from rsql.stats.folds import NO_HOLDOUT, Holdout

# A group's hash table should stay in the processor's cache.
GROUP_CELLS = 12_000
# Leaving the cache still costs less than a second scan.
ONLY_GROUP_CELLS = 50_000
OPEN_GROUPS = 16
# With more classes, it does not pay to pack them into a key or to split a histogram by them.
FEW_CLASSES = 8
# The folds' edges nearly coincide, so a cell between them holds few of a group's combinations.
SLIVER_SHARE = 0.1
# Spark allows 64 columns in GROUPING SETS, and the set's mask must fit a signed 64-bit integer.
SCAN_KEYS = 60
SCAN_CELLS = 200_000
EXACT_DOUBLES = 2**53


class Grouped(NamedTuple):
    """The counts of one group, with each attribute's key: see `key_codes`. A packed group leaves
    out the rows with no class."""

    keys: dict[Attribute, pl.Series]
    classes: Codes
    folds: Codes
    counts: Codes
    totals: Floats


@dataclass
class _Group:
    attributes: list[Attribute]
    subsets: list[int]


@dataclass(frozen=True)
class Aggregator:
    engine: Engine
    rows: Labelled
    classes: Classes
    sums: Sequence[Summand] = ()

    @property
    def packs(self) -> bool:
        """Whether a group of binned attributes is counted by one number."""
        is_suited = self.engine.dialect == DUCKDB and self.engine.scans_are_cheap
        return (
            is_suited and len(self.classes) <= FEW_CLASSES and self.rows.by_class and not self.sums
        )

    def count(
        self, subsets: Sequence[AttributeSet], size_of: Callable[[Attribute], int], limit: int
    ) -> Iterator[tuple[list[int], Grouped | None]]:
        """Each group's counts, with the indices of its subsets. None if a scan passed `limit`."""
        strata = len(self.classes) if self.rows.by_class else 1
        strata *= self.rows.folds.size if self.rows.folds else 1

        def cells(attributes: Collection[Attribute]) -> int:
            return strata * math.prod(map(size_of, attributes))

        most_keys = min(SCAN_KEYS, self.engine.widest_scan)
        is_one_group = cells({a for subset in subsets for a in subset}) <= ONLY_GROUP_CELLS
        room = ONLY_GROUP_CELLS if is_one_group else GROUP_CELLS * (3 if self.rows.folds else 1)

        def fits(attributes: Sequence[Attribute]) -> bool:
            is_small = cells(attributes) <= room or self._slots(attributes) <= counting.ARRAY_SLOTS
            return is_small and len(attributes) <= most_keys

        def turn(index: int) -> tuple[bool, int]:
            return self._slots(subsets[index]) > counting.ARRAY_SLOTS, -cells(subsets[index])

        groups = _groups(subsets, sorted(range(len(subsets)), key=turn), fits)
        # Splitting a text into its words costs more than any grouping.
        has_words = any(isinstance(a.column.reading, Has) for each in subsets for a in each)
        if self.sums or has_words or not self.engine.scans_are_cheap:
            for scan in _scans(groups, cells, most_keys):
                yield from self._scanned(scan, limit)
            return
        for group in groups:
            if self._slots(group.attributes) <= EXACT_DOUBLES:
                yield group.subsets, self._packed(group.attributes, limit)
            else:
                yield from self._scanned([group], limit)

    def _slots(self, attributes: Sequence[Attribute]) -> float:
        """How many numbers these would pack into; infinite if they cannot be packed."""
        if any(attribute.edges is None for attribute in attributes) or not self.packs:
            return math.inf
        return math.prod(counting.packed_bases(self.rows, attributes, self.classes))

    def _packed(self, attributes: Sequence[Attribute], limit: int) -> Grouped | None:
        query = counting.packed(self.rows, attributes, self.classes)
        frame = self.engine.fetch(counting.limited(query, limit + 1))
        if len(frame) > limit:
            return None
        numbers, counts = (column.to_numpy().astype(np.int64) for column in frame.drop_nulls())
        bases = counting.packed_bases(self.rows, attributes, self.classes)
        labels, *digits = np.unravel_index(numbers, bases)
        folds = digits.pop(0) if self.rows.folds else np.zeros_like(labels)
        keys = dict(zip(attributes, map(pl.Series, digits), strict=True))
        return Grouped(keys, labels - 1, folds, counts, np.empty((len(counts), 0)))

    def _scanned(
        self, groups: Sequence[_Group], limit: int
    ) -> Iterator[tuple[list[int], Grouped | None]]:
        keys = list(dict.fromkeys(a for group in groups for a in group.attributes))
        sets = [[keys.index(a) for a in group.attributes] for group in groups]
        query = counting.grouped(self.rows, keys, sets, self.sums, self.engine.store)
        frame = self.engine.fetch(counting.limited(query, limit + 1))
        for group, members in zip(groups, sets, strict=True):
            if len(frame) > limit:
                yield group.subsets, None
                continue
            absent = (1 << len(keys)) - 1 - sum(1 << member for member in members)
            names = [*(f"k{member}" for member in members), *self.rows.strata, "n", "^s\\d+$"]
            own = frame.lazy().filter(absent=absent) if len(groups) > 1 else frame.lazy()
            part = own.select(names).collect()
            yield group.subsets, self._grouped(group, canonical_frame(part))

    def _grouped(self, group: _Group, part: pl.DataFrame) -> Grouped:
        zeros, totals = np.zeros(len(part), np.int64), part.select("^s\\d+$")
        return Grouped(
            dict(zip(group.attributes, part, strict=False)),
            self.classes.encode(part["label"]) if self.rows.by_class else zeros,
            part["fold"].to_numpy() if self.rows.folds else zeros,
            part["n"].to_numpy(),
            np.column_stack([np.empty((len(part), 0)), *totals]),
        )


def aggregate(
    engine: Engine,
    rows: Labelled,
    classes: Classes,
    keys: Sequence[AttributeSet],
    by: Collection[str] = ("class",),
    sums: Sequence[Summand] = (),
    held_out: Holdout = NO_HOLDOUT,
) -> list[Sums]:
    """See `Backend.aggregate`."""
    folds = rows.folds if "fold" in by or held_out != NO_HOLDOUT else None
    rows = replace(rows, folds=folds, by_class="class" in by)
    aggregator, budget = Aggregator(engine, rows, classes, sums), engine.budget
    found: dict[int, Sums] = {}
    size = 0
    for indices, group in aggregator.count(keys, lambda a: a.size - 2, budget.cells):
        if group is None:
            raise budget.too_many_cells()
        margins = _margins(group, [keys[i] for i in indices], held_out, by_fold="fold" in by)
        found |= zip(indices, margins, strict=True)
        size += sum(len(each.counts) for each in margins)
        if size > budget.cells:
            raise budget.too_many_cells()
        del group  # Free it before the next is fetched.
    return [found[index] for index in range(len(keys))]


def fetch_rows(engine: Engine, query: Query, rows: Labelled, classes: Classes) -> Rows:
    """Bring a bounded query over the labelled rows into memory."""
    frame, _ = engine.fetch_rows(query)
    labels = classes.encode(frame.get_column("label"))
    folds = frame.get_column("fold").to_numpy() if rows.folds else np.zeros_like(labels)
    return Rows(frame, classes, labels, frame.get_column("weight").to_numpy(), folds)


def _margins(
    group: Grouped, subsets: Sequence[AttributeSet], held_out: Holdout, *, by_fold: bool
) -> list[Sums]:
    kept = (group.classes != NO_CLASS) & held_out.trains(group.folds)
    codes = {a: key_codes(a, values)[kept] for a, values in group.keys.items()}
    classes, folds, counts, totals = (part[kept] for part in group[1:])
    joined = (join_codes(subset, [codes[a] for a in subset] or [0 * counts]) for subset in subsets)
    return [Sums(values, classes, folds * by_fold, counts, totals).merged() for values in joined]


def key_codes(attribute: Attribute, keys: pl.Series) -> Codes:
    """The codes of what an engine groups by: a symbol as it is, or a bin's or group's key."""
    if attribute.is_plain:
        return attribute.encode(keys)
    return np.array(codes_by_key(attribute)).take(keys.to_numpy().astype(np.int64, copy=False))


def common_bins(
    column: Column, edges_by_fold: Sequence[Edges], specials: Specials = ()
) -> tuple[Attribute, int]:
    """Bins by every fold's edges together, so that one count serves them all, and about how many
    of them will hold rows. A special value gets a bin in which no other fits."""
    around = [*specials, *(math.nextafter(each, math.inf) for each in specials)]
    cuts = tuple(sorted({edge for edges in (*edges_by_fold, around) for edge in edges}))
    bins = max(map(len, edges_by_fold)) + 1 + len(around)
    size = bins + int(SLIVER_SHARE * (len(cuts) + 1 - bins))
    grid = None if specials else Grid.under(edges_by_fold[0], cuts)
    return Attribute(column, cuts, grid=grid), size


def _groups(
    subsets: Sequence[AttributeSet],
    order: Sequence[int],
    fits: Callable[[Sequence[Attribute]], bool],
) -> list[_Group]:
    """Each subset joins the latest group that it fits."""
    groups: list[_Group] = []
    for index in order:
        for group in reversed(groups[-OPEN_GROUPS:]):
            joined = list(dict.fromkeys([*group.attributes, *subsets[index]]))
            if fits(joined):
                group.attributes = joined
                group.subsets.append(index)
                break
        else:
            groups.append(_Group(list(subsets[index]), [index]))
    distinct: dict[frozenset[Attribute], _Group] = {}
    for group in groups:  # A set named twice in one scan would be counted twice.
        same = distinct.setdefault(frozenset(group.attributes), _Group(group.attributes, []))
        same.subsets += group.subsets
    return list(distinct.values())


def _scans(
    groups: Sequence[_Group], cells: Callable[[Sequence[Attribute]], int], most_keys: int
) -> Iterator[list[_Group]]:
    scan: list[_Group] = []
    keys: set[Attribute] = set()
    size = 0
    for group in groups:
        size += cells(group.attributes)
        keys |= set(group.attributes)
        if scan and (len(keys) > most_keys or size > min(SCAN_CELLS, limits.MAX_CELLS)):
            yield scan
            scan, keys, size = [], set(group.attributes), cells(group.attributes)
        scan.append(group)
    if scan:
        yield scan
