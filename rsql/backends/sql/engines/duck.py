"""The DuckDB engine. It creates nothing in a connection's catalog, and changes no user's
setting."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from typing import Any, TypeVar

import duckdb
import polars as pl

from rsql.backends.sql.queries import tables
from rsql.backends.sql.queries.syntax import Query, pipeline, render
from rsql.errors import RsqlError, closed_table, disk_full, first_line, is_disk_full, out_of_memory
from rsql.io.scans import ArrowScan, ParquetScan, RelationScan, Scan
from rsql.io.workspace import Workspace

T = TypeVar("T")
log = logging.getLogger("rsql.sql")

INPUT = "rsql_input"
NARROW = 200  # columns; every query plans over all of them
# The rest of memory_limit is for Python, the libraries, and what DuckDB does not account for.
ENGINE_SHARE = 0.7


def connect(workspace: Workspace) -> duckdb.DuckDBPyConnection:
    """The user's connection, or a new one that spills into the workspace."""
    if workspace.connection is not None:
        return workspace.connection  # type: ignore[no-any-return]
    connection = duckdb.connect()
    settings: dict[str, object] = {
        "temp_directory": str(workspace.folder / "spill"),
        "autoinstall_known_extensions": False,
        "parquet_metadata_cache": True,
        "enable_external_file_cache": False,
        "disable_parquet_prefetching": True,  # for local files it is one more copy
        "perfect_ht_threshold": 17,  # bits: counts a packed key in an array
        "enable_progress_bar_print": False,
        "enable_progress_bar": workspace.progress.enabled,
    }
    if workspace.memory_limit:
        settings["memory_limit"] = f"{int(workspace.memory_limit * ENGINE_SHARE)}B"
    if workspace.threads:
        settings["threads"] = workspace.threads
    for name, value in settings.items():
        connection.execute(tables.setting(name, value))
    return connection


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


class DuckDBEngine:
    dialect = "duckdb"

    def __init__(
        self, scan: Scan, width: int, workspace: Workspace, connection: Any = None
    ) -> None:
        self._scan = scan
        self._width = width
        self._workspace = workspace
        self._stored: dict[str, str] = {}
        self._is_closed = False
        self._connection: Any
        if isinstance(scan, RelationScan):
            # Only for interrupting: a relation has no public way to its connection.
            self._connection = connection or getattr(scan.relation, "_con", None)
        else:
            self._connection = connection or connect(workspace)

    @property
    def scans_are_cheap(self) -> bool:
        scan = self._scan
        is_at_hand = (
            scan.in_memory if isinstance(scan, ArrowScan) else isinstance(scan, ParquetScan)
        )
        return is_at_hand and self._width <= NARROW

    def fetch(self, query: Query) -> pl.DataFrame:
        relation, sql = self._bind(query)
        return self.run(lambda: pl.DataFrame(relation().to_arrow_table()), sql)

    def store(self, rows: Query | pl.DataFrame) -> str:
        name, path = f"stored_{len(self._stored)}", self._workspace.new_path()
        if isinstance(rows, pl.DataFrame):
            rows.write_parquet(path, compression="uncompressed")
        else:
            self._write(rows, path)
        self._stored[name] = path
        return name

    def lazy(self, query: Query) -> Any:
        relation, sql = self._bind(query)
        result = self.run(relation, sql)
        # A derived relation keeps this one alive, and this one the files that it reads.
        self._workspace.is_lent = True
        weakref.finalize(result, id, self)
        return result

    def materialize(self) -> None:
        scan = self._scan
        if isinstance(scan, ParquetScan) or (isinstance(scan, ArrowScan) and scan.in_memory):
            return
        path = self._workspace.new_path()
        self._write(tables.all_columns(range(self._width)), path)
        if isinstance(scan, RelationScan) and self._connection is None:
            self._connection = connect(self._workspace)
        self._scan = ParquetScan([path])

    def close(self) -> None:
        # Dropped, not closed: a lazy result or the user may still hold it.
        self._connection, self._is_closed = None, True

    def run(self, work: Callable[[], T], sql: str | None = None) -> T:
        """Do DuckDB's work in another thread, so that Ctrl-C can interrupt it at once."""
        progress = self._workspace.progress
        # Made before the thread, since Ctrl-C may arrive while the thread is starting.
        future: Future[T] = Future()
        try:
            Thread(target=_fulfil, args=(future, work)).start()
            while wait([future], 0.1).not_done:
                if progress.enabled and self._connection is not None:
                    percent = self._connection.query_progress()
                    progress.fraction = percent / 100 if percent >= 0 else None
        except BaseException:
            future.cancel()
            while not future.done():
                if self._connection is not None:
                    self._connection.interrupt()
                wait([future], 0.02)
            raise
        finally:
            progress.fraction = None
        try:
            return future.result()
        except (duckdb.Error, OSError, pl.exceptions.PolarsError) as error:
            raise explain(error, sql) from error

    def _write(self, query: Query, path: str) -> None:
        relation, sql = self._bind(query)
        self.run(lambda: relation().to_parquet(path), sql)

    def _bind(self, query: Query) -> tuple[Callable[[], Any], str]:
        """A function that makes the query's relation, and the query's SQL."""
        if self._is_closed:
            raise closed_table()
        needs, scan, relation = tables.needs(query), self._scan, None
        definitions = {
            name: tables.everything(tables.parquet([path]))
            for name, path in self._stored.items()
            if name in needs.tables
        }
        counter = "ROW_NUMBER() OVER ()" if needs.row_key else None
        if "source" not in needs.tables and self._connection is not None:
            pass
        elif isinstance(scan, ParquetScan):
            origin = tables.parquet(scan.paths, union=scan.union, hive=scan.hive)
            definitions["source"] = tables.parquet_source(origin, self._width, needs)
        elif isinstance(scan, RelationScan):
            relation = scan.relation
            definitions["source"] = tables.by_position(INPUT, needs.positions, counter)
        else:
            data = scan.project(needs.positions or [0], needs.row_key, needs.first_rows)
            relation = self.run(lambda: self._connection.from_arrow(data))
            definitions["source"] = tables.everything(INPUT, None if scan.in_memory else counter)
        sql = render(pipeline(definitions, query), self.dialect)
        log.debug("%s", sql)
        if relation is None:
            return partial(self._connection.sql, sql), sql
        return partial(relation.query, INPUT, sql), sql


def execute(connection: Any, sql: str) -> None:
    try:
        connection.execute(sql).fetchall()
    except duckdb.Error as error:
        raise RsqlError(
            f"DuckDB refused to create the macro: {first_line(error)}", sql=sql
        ) from error


def explain(error: BaseException, sql: str | None = None) -> RsqlError:
    """An engine's failure in the user's terms."""
    if is_disk_full(error) or "max_temp_directory_size" in str(error):
        return disk_full(sql)
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError) or "Out of Memory" in str(
        error
    ):
        return out_of_memory(sql)
    if isinstance(error, duckdb.ConnectionException):
        return RsqlError("The DuckDB connection is closed. Keep it open while rsql works.", sql=sql)
    remedy = "Check that the source is whole, has not changed, and has the types that you expect."
    return RsqlError(f"The data could not be read: {first_line(error)} {remedy}", sql=sql)
