"""The ways in which an engine can reach a source's rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ParquetScan:
    paths: Sequence[str]
    union: bool = False
    hive: Mapping[str, str] = field(default_factory=dict)  # each partition key's SQL type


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
