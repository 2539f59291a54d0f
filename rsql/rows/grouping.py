"""Counting many features in few scans.

Several attributes with few values are grouped together, and their margins summed out afterwards.
Where a scan is dear, several such groups share one through `GROUPING SETS`; where it is cheap,
separate scans are twice as fast.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, Codes, Feature
from rsql.encoding.classes import Classes
from rsql.encoding.columns import canonical_frame
from rsql.engines import Engine
from rsql.queries import counting
from rsql.queries.labelled import Labelled
from rsql.queries.values import NEAR_A_LINE

# A group's hash table should stay in the processor's cache.
GROUP_CELLS = 12_000
OPEN_GROUPS = 16
# Spark allows 64 columns in GROUPING SETS, and the set's mask must fit a signed 64-bit integer.
SCAN_KEYS = 60
SCAN_CELLS = 200_000


class Grouped(NamedTuple):
    """The counts of one group, with each attribute's key: a bin's code, or a symbol."""

    keys: dict[Attribute, pl.Series]
    classes: Codes
    folds: Codes
    counts: Codes


@dataclass
class _Group:
    attributes: list[Attribute]
    features: list[int]


@dataclass(frozen=True)
class Grouper:
    engine: Engine
    rows: Labelled
    classes: Classes

    def count(
        self, features: Sequence[Feature], size_of: Callable[[Attribute], int], limit: int
    ) -> Iterator[tuple[list[int], Grouped | None]]:
        """Each group's counts, with the indices of its features. None if a scan passed `limit`."""
        strata = len(self.classes) * (self.rows.folds.count if self.rows.folds else 1)

        def cells(attributes: Sequence[Attribute]) -> int:
            return strata * math.prod(map(size_of, attributes))

        groups = _groups(features, cells, GROUP_CELLS * (3 if self.rows.folds else 1))
        for scan in ([g] for g in groups) if self.engine.scans_are_cheap else _scans(groups, cells):
            keys = list(dict.fromkeys(a for group in scan for a in group.attributes))
            sets = [[keys.index(a) for a in group.attributes] for group in scan]
            query = counting.limited(counting.grouped(self.rows, keys, sets), limit + 1)
            frame = self.engine.fetch(query)
            for group, members in zip(scan, sets, strict=True):
                if len(frame) > limit:
                    yield group.features, None
                    continue
                absent = (1 << len(keys)) - 1 - sum(1 << member for member in members)
                names = [*(f"k{member}" for member in members), *self.rows.strata, "n"]
                part = frame.lazy().filter(pl.col("absent") == absent).select(names).collect()
                yield group.features, self._grouped(group, canonical_frame(part))

    def _grouped(self, group: _Group, part: pl.DataFrame) -> Grouped:
        folds = part["fold"].to_numpy() if self.rows.folds else np.zeros(len(part), np.int64)
        keys = dict(zip(group.attributes, part, strict=False))
        return Grouped(keys, self.classes.encode(part["label"]), folds, part["n"].to_numpy())


def key_codes(attribute: Attribute, keys: pl.Series) -> Codes:
    if attribute.grid:
        lines, (low, step, _) = keys.to_numpy(), attribute.grid
        between = attribute.encode(pl.Series(low + (lines + 0.5) * step, nan_to_null=True))
        return np.where(lines <= NEAR_A_LINE, NEAR_A_LINE - lines, between).astype(np.int64)
    return attribute.encode(keys) if attribute.edges is None else keys.to_numpy()


def _groups(
    features: Sequence[Feature], cells: Callable[[Sequence[Attribute]], int], room: int
) -> list[_Group]:
    """First fit, largest first, among the latest groups."""
    groups: list[_Group] = []
    for index in sorted(range(len(features)), key=lambda index: -cells(features[index])):
        for group in groups[-OPEN_GROUPS:]:
            joined = list(dict.fromkeys([*group.attributes, *features[index]]))
            if cells(joined) <= room and len(joined) <= SCAN_KEYS:
                group.attributes = joined
                group.features.append(index)
                break
        else:
            groups.append(_Group(list(features[index]), [index]))
    distinct: dict[frozenset[Attribute], _Group] = {}
    for group in groups:  # a set named twice in one scan would be counted twice
        same = distinct.setdefault(frozenset(group.attributes), _Group(group.attributes, []))
        same.features += group.features
    return list(distinct.values())


def _scans(
    groups: Sequence[_Group], cells: Callable[[Sequence[Attribute]], int]
) -> Iterator[list[_Group]]:
    scan: list[_Group] = []
    keys: set[Attribute] = set()
    size = 0
    for group in groups:
        size += cells(group.attributes)
        keys |= set(group.attributes)
        if scan and (len(keys) > SCAN_KEYS or size > min(SCAN_CELLS, limits.MAX_CELLS)):
            yield scan
            scan, keys, size = [], set(group.attributes), cells(group.attributes)
        scan.append(group)
    if scan:
        yield scan
