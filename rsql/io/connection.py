"""Engines that hold a user's tables. It opens those tables, sets up and stops DuckDB's work, and
puts its failures in the user's terms."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any, TypeVar

import duckdb
import polars as pl

from rsql._util.progress import Progress
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, disk_full, first_line, is_disk_full, out_of_memory, suggestion
from rsql.io.source import RelationScan, Source, SparkScan
from rsql.io.workspace import Workspace
from rsql.memory import Budget

T = TypeVar("T")
_DTYPES: dict[str, Any] = {
    "boolean": pl.Boolean(),
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "hugeint": pl.Int128(),
    "utinyint": pl.UInt8(),
    "usmallint": pl.UInt16(),
    "uinteger": pl.UInt32(),
    "ubigint": pl.UInt64(),
    "uhugeint": pl.UInt128(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "bignum": pl.Float64(),
    "date": pl.Date(),
    # Older pyarrow marks every time of day in Parquet as UTC.
    **dict.fromkeys(("time", "time_ns", "time with time zone"), pl.Time()),
    "timestamptz_ns": pl.Datetime("ns", "UTC"),
    "interval": pl.Duration("us"),
    "timestamp with time zone": pl.Datetime("us", "UTC"),
    "null": pl.Null(),
    '"null"': pl.Null(),
    **dict.fromkeys(("varchar", "enum", "uuid"), pl.String()),
    **dict.fromkeys(
        ("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), pl.Datetime("us")
    ),
}
_SPARK_DTYPES: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "byte": pl.Int8(),
    "short": pl.Int16(),
    "integer": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us", "UTC"),
    "timestamp_ntz": pl.Datetime("us"),
    "daytimeinterval": pl.Duration("us"),
    "void": pl.Null(),
    **dict.fromkeys(("string", "char", "varchar"), pl.String()),
}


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


def relation_columns(names: Sequence[str], types: Sequence[Any]) -> list[Column]:
    return [
        Column.of(name, i, _dtype(t)) for i, (name, t) in enumerate(zip(names, types, strict=True))
    ]


def _dtype(duckdb_type: Any) -> pl.DataType:
    if duckdb_type.id == "decimal":
        return pl.Decimal(*(size for _, size in duckdb_type.children))
    if duckdb_type.id == "list":
        return pl.List(_dtype(duckdb_type.child))
    if duckdb_type.id == "struct":
        return pl.Struct({name: _dtype(inner) for name, inner in duckdb_type.children})
    return _DTYPES.get(duckdb_type.id, pl.Object())  # type: ignore[no-any-return]


def open_relation(relation: Any, workspace: Workspace, connection: Any = None) -> Source:
    try:
        columns = relation_columns(relation.columns, relation.types)
    except duckdb.Error as error:
        raise explain(error) from error
    # Only for interrupting: a relation has no public way to its connection.
    connection = connection or getattr(relation, "_con", None)
    typed = zip(relation.columns, relation.types, strict=True)
    orders = {name: pl.Series(each.children[0][1]) for name, each in typed if each.id == "enum"}
    return Source(columns, workspace, RelationScan(relation), orders=orders, connection=connection)


def table_names(connection: Any) -> list[str]:
    listed = connection.execute(
        "SELECT CASE table_schema WHEN 'main' THEN '' ELSE table_schema || '.' END || table_name"
        " FROM information_schema.tables ORDER BY 1"
    )
    return [name for (name,) in listed.fetchall()]


def open_table(name: str, connection: Any, workspace: Workspace) -> Source:
    """The name as one identifier or, failing that, as `schema.table`."""
    try:
        known = table_names(connection)
        is_plain = "." not in name or connection.execute(
            "SELECT count(*) FROM information_schema.tables WHERE table_name = ?", [name]
        ).fetchall() != [(0,)]
        is_quoted = name.startswith('"') and name not in known
        spelt = '"' + name.replace('"', '""') + '"' if is_plain and not is_quoted else name
        try:
            relation = connection.table(spelt)
        except (duckdb.CatalogException, duckdb.ParserException, duckdb.BinderException) as error:
            raise RsqlError(
                f"There is no table, view or file {name!r}. {suggestion(name, known)}"
            ) from error
    except duckdb.Error as error:
        raise explain(error) from error
    return open_relation(relation, workspace, connection)


def open_spark(frame: Any, workspace: Workspace) -> Source:
    workspace.refuse_limits("a Spark DataFrame")
    if workspace.connection is not None or frame.isStreaming:
        raise RsqlError("Give a Spark DataFrame that is not streaming, and no connection.")
    columns = [
        Column.of(field.name, i, _spark_dtype(field.dataType))
        for i, field in enumerate(frame.schema)
    ]
    return Source(columns, workspace, SparkScan(frame))


def _spark_dtype(spark_type: Any) -> pl.DataType:
    if spark_type.typeName() == "decimal":
        return pl.Decimal(spark_type.precision, spark_type.scale)
    if spark_type.typeName() == "array":
        return pl.List(_spark_dtype(spark_type.elementType))
    if spark_type.typeName() == "struct":
        return pl.Struct({each.name: _spark_dtype(each.dataType) for each in spark_type.fields})
    return _SPARK_DTYPES.get(spark_type.typeName(), pl.Object())
