"""A DuckDB connection: its settings, stopping its work, and its failures in the user's terms."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any, TypeVar

import duckdb
import polars as pl

from rsql._util.progress import Progress
from rsql.errors import RsqlError, disk_full, first_line, is_disk_full, out_of_memory
from rsql.io.workspace import Workspace
from rsql.memory import Budget

T = TypeVar("T")


def connect(workspace: Workspace) -> Any:
    """The user's connection, or a new one that spills into the workspace."""
    if workspace.connection is not None:
        return workspace.connection
    connection = duckdb.connect()
    settings: dict[str, object] = {
        "temp_directory": str(workspace.folder / "spill"),
        "autoinstall_known_extensions": False,
        "parquet_metadata_cache": True,
        "enable_external_file_cache": False,
        "disable_parquet_prefetching": True,  # For local files it is one more copy.
        "perfect_ht_threshold": 17,  # A key of so many bits is counted in an array.
        "enable_progress_bar_print": False,
        "enable_progress_bar": workspace.progress.enabled,
    }
    if workspace.budget.is_set:
        free_memory(connection, workspace.budget)
        affordable = workspace.budget.threads
        settings["threads"] = min(workspace.threads or thread_count(connection), affordable)
    elif workspace.threads:
        settings["threads"] = workspace.threads
    for name, value in settings.items():
        connection.execute(f"SET {name} = {duckdb.ConstantExpression(str(value))}")
    return connection


def free_memory(connection: Any, budget: Budget) -> None:
    """Setting the limit also makes DuckDB hand back what its allocator has kept."""
    connection.execute(f"SET memory_limit = '{int(budget.engine)}B'")


def thread_count(connection: Any) -> int:
    return int(connection.execute("SELECT current_setting('threads')").fetchall()[0][0])


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def run(
    work: Callable[[], T],
    connection: Any,
    progress: Progress,
    sql: str | None = None,
    names: Mapping[str, str] | None = None,
) -> T:
    """Do DuckDB's work in another thread, so that Ctrl-C can interrupt it at once. `names` are the
    user's, by the aliases of the query's columns."""
    # Made before the thread, since Ctrl-C may arrive while the thread is starting.
    future: Future[T] = Future()
    try:
        Thread(target=_fulfil, args=(future, work)).start()
        while wait([future], 0.1).not_done:
            if progress.enabled and connection is not None:
                percent = connection.query_progress()
                progress.fraction = percent / 100 if percent >= 0 else None
    except BaseException:
        future.cancel()
        while not future.done():
            if connection is not None:
                connection.interrupt()
            wait([future], 0.02)
        raise
    finally:
        progress.fraction = None
    try:
        return future.result()
    except (duckdb.Error, OSError, pl.exceptions.PolarsError) as error:
        raise explain(error, sql, names) from error


def execute(connection: Any, sql: str) -> None:
    try:
        connection.execute(sql).fetchall()
    except duckdb.Error as error:
        raise RsqlError(
            f"DuckDB refused to create the macro: {first_line(error)}", sql=sql
        ) from error


def explain(
    error: BaseException, sql: str | None = None, names: Mapping[str, str] | None = None
) -> RsqlError:
    """An engine's failure in the user's terms."""
    if is_disk_full(error) or "max_temp_directory_size" in str(error):
        return disk_full(sql)
    if isinstance(error, duckdb.OutOfMemoryException) or "Out of Memory" in str(error):
        return out_of_memory(sql)
    if isinstance(error, duckdb.ConnectionException):
        return RsqlError("The DuckDB connection is closed. Keep it open while rsql works.", sql=sql)
    remedy = "Check that the source is whole, has not changed, and has the types that you expect."
    cause = first_line(error)
    if found := re.search(r" when casting from source column \S*?[cv](\d+)\W*$", cause):
        name = (names or {}).get(f"c{found[1]}")
        cause = cause[: found.start()] + (f", in the column {name!r}." if name else ".")
    return RsqlError(f"The data could not be read: {cause} {remedy}", sql=sql)
