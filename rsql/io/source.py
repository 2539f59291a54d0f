"""A source: its columns, how an engine can reach its rows, and the kind of result that it gets
back."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.encoding.columns import Column
from rsql.encoding.summaries import Relations
from rsql.errors import RsqlError, listing
from rsql.io.workspace import Frame, Workspace

MANY_FILES, SMALL_BYTES = 50, 100_000
# Builds a query that keeps the given columns of the source, under the given names.
Builder = Callable[[dict[str, str]], Any]

PANDAS_INDEX = "pandas' index"


class Fetcher(Protocol):
    """It brings the columns of a table that is elsewhere into a local file."""

    def expect(self, positions: Iterable[int]) -> None:
        """Only these are likely to be read. Until it is told so, it fetches every column."""

    def file_with(self, positions: Iterable[int]) -> str: ...


@dataclass(frozen=True)
class ParquetScan:
    """`folders` has the columns that follow the files' own, by position: a value for each file.
    With a `fetcher`, the path is that of what it has brought so far."""

    paths: Sequence[str]
    union: bool = False
    folders: Mapping[int, pl.Series] = field(default_factory=dict)
    fetcher: Fetcher | None = None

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


class Runner(Protocol):
    """Whatever runs the queries whose results a source gives back."""

    def fetch(self, query: Any) -> pl.DataFrame: ...

    def lazy(self, query: Any, names: Sequence[str]) -> Any: ...


@dataclass(eq=False)
class Source:
    """`frame` is the data under the columns' aliases, when Polars has already read it.
    `connection` is one on which it is already open, and `from_lazy` turns an engine's lazy result
    into the source's kind.

    A file or frame can declare columns `nominal` or `ignored`, and give labels `orders`. `stamps`
    tell whether its files have changed since they were opened, and `risks` how other readers would
    differ.

    `problems` says why a column could not be read with certainty; it is raised only if that column
    is used. `name` is what a page calls it. With `relations`, its last columns are summaries, and
    `alarms` are those of its notes which say that the join may have gone wrong.
    """

    columns: list[Column]
    workspace: Workspace
    scan: Scan
    frame: Frame | None = None
    notes: list[str] = field(default_factory=list)
    column_notes: dict[str, str] = field(default_factory=dict)
    nominal: set[str] = field(default_factory=set)
    orders: dict[str, pl.Series] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    risks: list[str] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)
    relations: Relations | None = None
    stamps: dict[Path, object] = field(default_factory=dict)
    name: str = "a table"
    is_text: bool = False
    is_headerless: bool = False
    connection: Any = None
    from_lazy: Callable[[Any, Sequence[str]], Any] = lambda lazy, _: lazy

    def __post_init__(self) -> None:
        check_names([column.name for column in self.columns])
        unnamed = (name for name in self.by_name if name.startswith("__index_level_"))
        self.orders |= enum_orders({column.name: column.dtype for column in self.columns})
        self.ignored = dict.fromkeys(unnamed, PANDAS_INDEX) | self.ignored

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def own_columns(self) -> list[Column]:
        return [column for column in self.columns if column.summary is None]

    def find(self, name: str) -> Column | None:
        """The column of that name, maybe in another letter case."""
        found = checks.matches([name], self.by_name)
        return self.by_name[found[name]] if found else None

    def expect(self, names: Iterable[object]) -> None:
        """Say which columns are in use, so that no others are fetched."""
        if isinstance(self.scan, ParquetScan) and self.scan.fetcher:
            found = checks.matches([str(each) for each in names if each is not None], self.by_name)
            self.scan.fetcher.expect(self.by_name[each].position for each in found.values())

    def check_readable(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.problems:
                raise RsqlError(self.problems[name])

    def table(self, runner: Runner, query: Any, names: Sequence[str]) -> Any:
        """A query's result, as the kind of frame that came in. `names` are its columns'."""
        return self.from_lazy(runner.lazy(query, names), names)

    def filtered(self, runner: Runner, build: Builder) -> Any:
        """Some of the source's rows."""
        return self.extended(runner, build, {})

    def extended(self, runner: Runner, build: Builder, added: Mapping[str, pl.DataType]) -> Any:
        """The source's rows with new columns, which the query puts after those that it keeps."""
        kept = {column.alias: column.name for column in self.own_columns}
        return self.table(runner, build(kept), [*kept.values(), *added])


def enum_orders(schema: Mapping[str, pl.DataType]) -> dict[str, pl.Series]:
    return {name: each.categories for name, each in schema.items() if isinstance(each, pl.Enum)}


def stamps_of(paths: Iterable[Path]) -> dict[Path, object]:
    found: dict[Path, object] = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            found[path] = status.st_size, status.st_mtime_ns, status.st_ino
    return found


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise RsqlError(
            f"More than one column is named {listing(repeated)}. Rename or drop the repeats."
        )


def check_width(columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise RsqlError(
            f"The table has {columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}. "
            "Split the columns among several tables, each with the target, and rank each."
        )
    if not columns:
        raise RsqlError("The table is empty: it has no columns. Give a table with labelled rows.")
