"""Counting many features in few scans.

Several attributes with few values are grouped together, and their margins summed out afterwards.
Several such groups share one scan through `GROUPING SETS`.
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

# A group's hash table should stay in the processor's cache.
GROUP_CELLS = 12_000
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

        for scan in _scans(_groups(features, cells), cells):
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
    return attribute.encode(keys) if attribute.edges is None else keys.to_numpy()


def _groups(
    features: Sequence[Feature], cells: Callable[[Sequence[Attribute]], int]
) -> list[_Group]:
    groups: dict[frozenset[Attribute], _Group] = {}
    filling: list[_Group] = []
    for index, feature in enumerate(features):
        joined = list(dict.fromkeys([*filling[-1].attributes, *feature])) if filling else []
        if filling and cells(joined) <= GROUP_CELLS:
            filling[-1] = _Group(joined, [*filling[-1].features, index])
        else:
            filling.append(_Group(list(feature), [index]))
    for group in filling:  # a set named twice would be counted twice
        same = groups.setdefault(frozenset(group.attributes), _Group(group.attributes, []))
        same.features += group.features
    return list(groups.values())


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
