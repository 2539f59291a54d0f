"""The ways in which an engine can reach a source's rows."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

MANY_FILES, SMALL_BYTES = 50, 100_000


@dataclass(frozen=True)
class ParquetScan:
    """`folders` has the columns that follow the files' own, by position: a value for each file."""

    paths: Sequence[str]
    union: bool = False
    folders: Mapping[int, pl.Series] = field(default_factory=dict)

    @cached_property
    def is_scattered(self) -> bool:
        """Whether opening the files costs more than reading them."""
        count = len(self.paths)
        return count > MANY_FILES and sum(map(os.path.getsize, self.paths)) < count * SMALL_BYTES


@dataclass(frozen=True)
class RelationScan:
    relation: Any


@dataclass(frozen=True)
class ArrowScan:
    """`project(positions, numbered, limit)` gives Arrow data with the columns `c<position>`.

    Data in memory adds `row_key` when `numbered`. Other data has no fixed order, and cannot.
    Only the first `limit` rows are needed, if it is given.
    """

    project: Callable[[Sequence[int], bool, int | None], Any]
    in_memory: bool


@dataclass(frozen=True)
class SparkScan:
    frame: Any


Scan = ParquetScan | RelationScan | ArrowScan | SparkScan


class Restream:
    """An Arrow stream that starts afresh for each scan; a used one would silently give no rows."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start().__arrow_c_stream__(requested_schema)
