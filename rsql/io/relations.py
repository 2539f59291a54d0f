"""DuckDB relations, tables and views."""

from collections.abc import Sequence
from typing import Any

import duckdb
import polars as pl

from rsql.encoding.columns import Column
from rsql.errors import RsqlError, suggestion
from rsql.io.connection import explain
from rsql.io.scans import RelationScan
from rsql.io.source import Source
from rsql.io.workspace import Workspace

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


def relation_columns(names: Sequence[str], types: Sequence[Any]) -> list[Column]:
    return [
        Column.of(name, i, _dtype(t)) for i, (name, t) in enumerate(zip(names, types, strict=True))
    ]


def _dtype(duckdb_type: Any) -> pl.DataType:
    if duckdb_type.id == "decimal":
        return pl.Decimal(*(size for _, size in duckdb_type.children))
    return _DTYPES.get(duckdb_type.id, pl.Object())  # type: ignore[no-any-return]


def open_relation(relation: Any, workspace: Workspace, connection: Any = None) -> Source:
    try:
        columns = relation_columns(relation.columns, relation.types)
    except duckdb.Error as error:
        raise explain(error) from error
    # Only for interrupting: a relation has no public way to its connection.
    connection = connection or getattr(relation, "_con", None)
    return Source(columns, workspace, RelationScan(relation), connection=connection)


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
