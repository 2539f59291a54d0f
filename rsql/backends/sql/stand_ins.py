"""Weighted rows in memory that a model scores as it would the table's. One scan brings them, and
then every pass over that model's columns is free."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.sql.aggregation import SCAN_KEYS, Aggregator, common_bins, key_codes
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column

JOINT_CELLS = 400_000


@dataclass(frozen=True)
class MergedRows:
    """A row for each combination of the `keys`, with a class and fold. A bin's value is its lower
    edge."""

    keys: dict[Column, Attribute]
    rows: InMemoryBackend

    @staticmethod
    def of(aggregator: Aggregator, attributes: Collection[Attribute]) -> "MergedRows | None":
        """None if there would be too many."""
        versions: dict[Column, list[Attribute]] = {}
        for attribute in attributes:
            versions.setdefault(attribute.column, []).append(attribute)
        sizes, folds = dict(map(_finest, versions.values())), aggregator.rows.folds
        cells = math.prod(sizes.values()) * len(aggregator.classes) * (folds.size if folds else 1)
        if not 0 < len(sizes) <= SCAN_KEYS or cells > JOINT_CELLS:
            return None
        ((_, group),) = aggregator.count([tuple(sizes)], sizes.__getitem__, 4 * JOINT_CELLS)
        if group is None:
            return None
        values = {
            key.column.value_alias: keys
            if key.edges is None
            else pl.Series([None, -math.inf, *key.edges]).gather(key_codes(key, keys))
            for key, keys in group.keys.items()
        }
        rows = InMemoryBackend(
            pl.DataFrame(values), aggregator.classes, group.classes, group.counts, group.folds
        )
        return MergedRows({key.column: key for key in sizes}, rows)

    def covers(self, attribute: Attribute) -> bool:
        key = self.keys.get(attribute.column)
        if key is None or key.edges is None:
            return key is not None
        return attribute.edges is not None and set(_finest([attribute])[0].edges or ()) <= set(
            key.edges
        )


def _finest(versions: list[Attribute]) -> tuple[Attribute, int]:
    """A key that settles every version of a column, and about how many values it has."""
    column = versions[0].column
    if symbolic := [each for each in versions if each.edges is None]:
        return Attribute(column), max(len(each.symbols) for each in symbolic)
    specials = tuple(sorted({special for each in versions for special in each.specials}))
    return common_bins(column, [each.edges or () for each in versions], specials)
