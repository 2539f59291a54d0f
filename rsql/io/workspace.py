"""The machine's resources that one table may use: a private folder, memory and threads."""

import itertools
import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

from rsql._util import checks
from rsql._util.progress import Progress
from rsql.errors import RsqlError
from rsql.memory import Budget

_workers: set[int] = set()


class Workspace:
    """The folder goes when the workspace is closed, collected, or the process ends."""

    def __init__(
        self,
        *,
        connection: Any = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        refuse_forks()
        self.connection = connection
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
        other = Workspace(connection=self.connection, threads=self.threads)
        other.budget, other.progress = self.budget, self.progress
        return other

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
    return bool(_workers) and os.getpid() not in _workers


def refuse_forks() -> None:
    if is_forked():
        raise RsqlError(
            "rsql cannot work in a forked process, which lacks the threads of Polars and DuckDB. "
            "Use multiprocessing.get_context('spawn'), and open the table in the new process."
        )
    _workers.add(os.getpid())


def _remove(folder: str) -> None:
    if not is_forked():  # A forked child must leave its parent's files alone.
        shutil.rmtree(folder, ignore_errors=True)


def check_connection(connection: object) -> None:
    if not hasattr(connection, "query_progress"):
        raise RsqlError("connection must be a DuckDB connection, from duckdb.connect().")
