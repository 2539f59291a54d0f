"""The machine's resources that one table may use: a private folder, memory and threads. Rows that
Python works on a column at a time are kept on disk when memory is short."""

import io
import itertools
import os
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, Literal, TypeVar

import polars as pl

from rsql._util import checks
from rsql._util.progress import Progress
from rsql._util.workers import Workers
from rsql.errors import RsqlError
from rsql.memory import NUMBER_BYTES, Budget

_processes: set[int] = set()
T = TypeVar("T")

# Smaller pieces are joined when they are first read, so that the next reading is quick.
SMALL_PIECE_BYTES = 1_000_000
# A job has about so many fits that can be made at once.
MOST_PROCESSES = 6


class Workspace:
    """The folder goes when the workspace is closed, collected, or the process ends."""

    def __init__(
        self,
        *,
        connection: Any = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        storage_options: object = None,
    ) -> None:
        refuse_forks()
        if not isinstance(
            storage_options, Mapping | None
        ):  # It is not shown, as it may be a secret.
            raise RsqlError("storage_options must be a dict, such as {'aws_region': 'eu-west-1'}.")
        self.connection = connection
        self.storage_options = dict(storage_options) if storage_options else None
        self.budget = Budget.of(memory_limit)
        self.threads = None if threads is None else checks.whole("threads", threads, 1, 4096)
        self.progress = Progress(None if progress is None else checks.flag("progress", progress))
        self.is_lent = False
        self._numbers = itertools.count()
        self._remove: weakref.finalize[Any, Any] | None = None
        if connection is not None:
            check_connection(connection)
            self.refuse_limits("a connection of your own")

    def sibling(self) -> "Workspace":
        """The same resources, with a folder of its own."""
        other = Workspace(
            connection=self.connection, threads=self.threads, storage_options=self.storage_options
        )
        other.budget, other.progress = self.budget, self.progress
        return other

    def workers(self) -> Workers:
        """A `memory_limit` is for this process, so with one there are no others."""
        threads = min(self.threads or pl.thread_pool_size(), pl.thread_pool_size(), MOST_PROCESSES)
        return Workers(0 if self.budget.is_set else threads - 1)

    def refuse_limits(self, owner: str) -> None:
        if self.budget.is_set or self.threads is not None:
            raise RsqlError(
                f"memory_limit and threads cannot be used with {owner}, because rsql leaves its "
                "settings alone. Set them there instead."
            )

    @cached_property
    def folder(self) -> Path:
        try:
            folder = tempfile.mkdtemp(prefix="rsql-")
        except OSError as error:
            raise RsqlError(
                f"No temporary folder can be made: {error.strerror}. Point TMPDIR at a writable "
                "disk with free space."
            ) from error
        self._remove = weakref.finalize(self, _remove, folder)
        return Path(folder)

    def new_path(self, suffix: str = ".parquet") -> str:
        return str(self.folder / f"{next(self._numbers)}{suffix}")

    def close(self) -> None:
        """Once a lazy result has borrowed the folder, it stays for as long as that result."""
        if self._remove and not self.is_lent:
            self._remove()


def is_forked() -> bool:
    """Whether this process is a fork of one in which rsql had already worked."""
    return bool(_processes) and os.getpid() not in _processes


def refuse_forks() -> None:
    if is_forked():
        raise RsqlError(
            "rsql cannot work in a forked process, which lacks the threads of Polars and DuckDB. "
            "Use multiprocessing.get_context('spawn'), and open the table in the new process."
        )
    _processes.add(os.getpid())


def _remove(folder: str) -> None:
    if not is_forked():  # A forked child must leave its parent's files alone.
        shutil.rmtree(folder, ignore_errors=True)


def check_connection(connection: object) -> None:
    if not hasattr(connection, "query_progress"):
        raise RsqlError("connection must be a DuckDB connection, from duckdb.connect().")


class ColumnFile:
    """The little of a DataFrame that its readers use. The file has no name, so it goes with this
    object however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._pieces: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._lock = Lock()

    def add(self, columns: Iterable[pl.Series]) -> None:
        """New columns, or further rows of the known ones."""
        for column in columns:
            piece = column.to_frame().serialize()
            self._pieces[column.name].append((self._file.seek(0, io.SEEK_END), len(piece)))
            self._file.write(piece)

    def __contains__(self, name: str) -> bool:
        return name in self._pieces

    def get_column(self, name: str) -> pl.Series:
        with self._lock:
            pieces = [self._read(*each) for each in self._pieces[name]]
            column = pl.concat(pieces, rechunk=True) if len(pieces) > 1 else pieces[0]
            if len(pieces) > 1 and column.estimated_size() < len(pieces) * SMALL_PIECE_BYTES:
                self._pieces[name].clear()
                self.add([column])
            return column

    def __reduce__(self) -> tuple[object, ...]:
        return pl.DataFrame, ([self.get_column(name) for name in self._pieces],)

    def _read(self, start: int, size: int) -> pl.Series:
        self._file.seek(start)
        return pl.DataFrame.deserialize(io.BytesIO(self._file.read(size))).to_series()


Frame = pl.DataFrame | ColumnFile


def gathered(
    parts: Iterable[pl.DataFrame], room: float, how: Literal["vertical", "horizontal"] = "vertical"
) -> Frame:
    """The parts as one frame, of which there is at least one. It is on disk if it passes `room`."""
    file, held, size = None, [], 0.0
    for part in parts:
        held.append(part)
        if (size := size + part.estimated_size()) > room:
            file = file or ColumnFile()
            file.add(pl.concat(held, how=how))
            held, size = [], 0
    if file is None:
        return (held[0] if len(held) == 1 else pl.concat(held, how=how)).rechunk()
    if held:
        file.add(pl.concat(held, how=how))
    return file


def column_runs(room: float, columns: Sequence[T], rows: int) -> Iterator[Sequence[T]]:
    """The columns in runs, of which so many rows fit the room."""
    step = max(1, int(min(room / NUMBER_BYTES / max(rows, 1), len(columns))))
    return (columns[start : start + step] for start in range(0, len(columns), step))
