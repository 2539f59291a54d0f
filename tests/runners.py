"""Ways to run a model on a frame. Each returns the predictions as a list, in the rows' order."""

import atexit
import math
import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import date, time
from functools import cache

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import rsql
from tests import warehouses

TABLE = 'to day "x"'
QUALIFIED = '"to day ""x"""'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_order(rows):
    return sorted(rows, key=lambda row: row[0])


def numbered(frame):
    return frame.with_row_index("row number").cast({"row number": pl.Int64})


def loaded(frame, beside):
    """Each table by its name: the numbered rows, and any related tables."""
    return {TABLE: numbered(frame), **(beside or {})}.items()


def unusual_connection():
    """With every setting changed that could reach an answer."""
    return duckdb.connect().execute(
        "SET default_collation = 'nocase.noaccent'; SET default_order = 'DESC';"
        "SET default_null_order = 'NULLS_FIRST'; SET TimeZone = 'Asia/Tokyo'"
    )


@cache
def with_macros():
    connection = unusual_connection().execute("SET threads = 1")
    rsql.register(connection)
    atexit.register(connection.close)
    return connection


def query_rows(model, frame, options=""):
    """By the query that the macro `rsql_query` writes."""
    connection = with_macros().register("stored", model.to_frame().to_arrow())
    connection.register(TABLE, frame.to_arrow())
    ((query,),) = connection.execute(
        f"FROM rsql_query('stored', ?{options})", [QUALIFIED]
    ).fetchall()
    return connection.sql(query).pl()


def by_rsql_query(model, frame, _):
    return query_rows(model, frame)["prediction"].to_list()


def in_polars(model, frame, _):
    return frame.lazy().select(model.to_polars()).collect()["prediction"].to_list()


def from_a_file(model, frame, folder):
    model.save(folder / "model.json")
    pq.write_table(frame.to_arrow(), folder / "rows.parquet")
    return pl.DataFrame(rsql.load(folder / "model.json").predict(folder / "rows.parquet"))[
        "prediction"
    ].to_list()


def in_duckdb(model, frame, folder):
    pq.write_table(numbered(frame).to_arrow(), folder / "rows.parquet")
    with unusual_connection() as connection:
        query = model.to_sql(str(folder / "rows.parquet"))
        return connection.sql(query).pl().sort("row number")["prediction"].to_list()


def duckdb_rows(query, frame, beside=None):
    with duckdb.connect() as connection:
        for name, rows in loaded(frame, beside):
            connection.from_arrow(rows.to_arrow()).create_view("given")
            connection.execute(f"CREATE TABLE {quoted(name)} AS FROM given")
        return in_order(connection.sql(query).fetchall())


def in_sqlite(model, frame, _):
    return [row[-1] for row in sqlite_rows(model.to_sql(QUALIFIED, dialect="sqlite"), frame)]


def sqlite_rows(query, frame, beside=None):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, rows in loaded(frame, beside):
            table, marks = quoted(name), ", ".join("?" * rows.width)
            connection.execute(f"CREATE TABLE {table} ({', '.join(map(quoted, rows.columns))})")
            cells = (
                [str(cell) if isinstance(cell, date | time) else cell for cell in row]
                for row in rows.iter_rows()
            )
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", cells)
        return in_order(connection.execute(query).fetchall())


POSTGRES_TYPES = {
    pl.String: "text",
    pl.Int64: "bigint",
    pl.Int32: "int",
    pl.Int16: "smallint",
    pl.Int8: "smallint",
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "UTC"): "timestamptz",
}


def in_postgres(model, frame, _):
    return [row[-1] for row in postgres_rows(model.to_sql(QUALIFIED, dialect="postgres"), frame)]


def postgres_rows(query, frame, beside=None):
    address = os.environ.get("RSQL_POSTGRES")
    if not address:
        assert not os.environ.get("CI"), "CI must start PostgreSQL"
        pytest.skip("set RSQL_POSTGRES to a connection string")
    import psycopg

    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute("SET TIME ZONE 'Asia/Tokyo'")
        for table, rows in loaded(frame, beside):
            described = ", ".join(
                f"{quoted(name)} {next(s for t, s in POSTGRES_TYPES.items() if dtype == t)}"
                for name, dtype in rows.schema.items()
            )
            cursor.execute(f"CREATE TEMP TABLE {quoted(table)} ({described})")
            with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in rows.iter_rows():
                    copy.write_row(row)
        return in_order(cursor.execute(query).fetchall())


MYSQL_TYPES = POSTGRES_TYPES | {
    pl.Float64: "double",
    pl.Float32: "float",
    pl.Datetime("us"): "datetime(6)",
    pl.Datetime("us", "UTC"): "timestamp(6) null",
}


def in_mysql(model, frame, _):
    return [row[-1] for row in mysql_rows(model.to_sql(QUALIFIED, dialect="mysql"), frame)]


def mysql_rows(query, frame, beside=None):
    """It has no NaN or infinity. Those become null and the largest double, which score alike."""
    socket = os.environ.get("RSQL_MYSQL")
    if not socket:
        assert not os.environ.get("CI"), "CI must start MariaDB"
        pytest.skip("set RSQL_MYSQL to the socket of a MySQL or MariaDB server")
    import pymysql

    with pymysql.connect(unix_socket=socket, user="root") as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE DATABASE IF NOT EXISTS rsql CHARACTER SET utf8mb4")
        cursor.execute("USE rsql")
        cursor.execute("SET time_zone = '+00:00'")
        for table, given in loaded(frame, beside):
            rows = given.with_columns(pl.col(pl.Float64).fill_nan(None).clip(-1e308, 1e308))
            described = ", ".join(
                f"`{name.replace('`', '``')}` {next(s for t, s in MYSQL_TYPES.items() if x == t)}"
                for name, x in rows.schema.items()
            )
            engine = "InnoDB" if rows.width <= 1_017 else "MyISAM"  # InnoDB takes no more columns
            cursor.execute(f"CREATE TEMPORARY TABLE `{table}` ({described}) ENGINE = {engine}")
            marks = ", ".join(["%s"] * rows.width)
            cursor.executemany(f"INSERT INTO `{table}` VALUES ({marks})", rows.rows())
        cursor.execute("SET time_zone = '+09:00', sql_mode = 'NO_BACKSLASH_ESCAPES'")
        cursor.execute(query)
        return in_order(cursor.fetchall())


def in_clickhouse(model, frame, _):
    return [r[-1] for r in clickhouse_rows(model.to_sql(QUALIFIED, dialect="clickhouse"), frame)]


@cache
def clickhouse():
    from chdb.session import Session

    session = Session()
    atexit.register(session.close)
    session.query("SET max_query_size = 100000000, max_ast_elements = 10000000")
    session.query("SET max_expanded_ast_elements = 10000000, session_timezone = 'Asia/Tokyo'")
    return session


def clickhouse_rows(query, frame, beside=None):
    for table, rows in loaded(frame, beside):
        load_in_clickhouse(table, rows)
    found = clickhouse().query(query, "ArrowTable")
    return in_order(zip(*(each.to_pylist() for each in found.columns), strict=True))


def load_in_clickhouse(table, rows):
    """A time with no zone is in a column of the session's zone, as users have them."""
    picked = ", ".join(
        f"toDateTime64(toString(toTimeZone(plain_{i}, 'UTC')), 6) AS "
        * (dtype == pl.Datetime("us"))
        + f"plain_{i} AS " * (dtype != pl.Datetime("us"))
        + "`"
        + name.replace("`", "\\`")
        + "`"
        for i, (name, dtype) in enumerate(rows.schema.items())
    )
    with tempfile.TemporaryDirectory() as folder:
        plain = rows.to_arrow().rename_columns([f"plain_{i}" for i in range(rows.width)])
        pq.write_table(plain, f"{folder}/rows.parquet")
        origin = f"SELECT {picked} FROM file('{folder}/rows.parquet')"
        clickhouse().query(f"CREATE OR REPLACE TABLE `{table}` ENGINE = Memory AS {origin}")


def in_trino(model, frame, _):
    return [row[-1] for row in trino_rows(model.to_sql(QUALIFIED, dialect="trino"), frame)]


def trino_rows(query, frame, beside=None):
    return in_order(warehouses.on_trino(query, loaded(frame, beside)))


def in_bigquery(model, frame, _):
    return [row[-1] for row in bigquery_rows(model.to_sql(QUALIFIED, dialect="bigquery"), frame)]


def bigquery_rows(query, frame, beside=None):
    return in_order(warehouses.on_zetasql(query, loaded(frame, beside)))


def by_macro(model, frame, _):
    connection = with_macros().register("stored", model.to_frame().to_arrow())
    found = connection.register("given", frame.to_arrow()).sql(
        "FROM rsql_predict('given', 'stored')"
    )
    return [text if model.classes else float(text) for text in found.pl()["prediction"]]


def by_predict(model, frame, _):
    return model.predict(frame)["prediction"].to_list()


# Those that need no server.
ROUTES = [by_predict, in_polars, from_a_file, in_duckdb, in_sqlite, by_macro, by_rsql_query]


def around(edges):
    """Each edge, and the doubles on either side of it."""
    return [
        near
        for edge in edges
        for near in (math.nextafter(edge, -math.inf), edge, math.nextafter(edge, math.inf))
    ]
