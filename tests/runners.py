"""Ways to run a model on a frame. Each returns the predictions as a list, in the rows' order."""

import math
import os
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import rsql

TABLE = 'to day "x"'
QUALIFIED = '"to day ""x"""'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_order(rows):
    return sorted(rows, key=lambda row: row[0])


def numbered(frame):
    return frame.with_row_index("row number").cast({"row number": pl.Int64})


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
    with duckdb.connect() as connection:
        query = model.to_sql(str(folder / "rows.parquet"))
        return connection.sql(query).pl().sort("row number")["prediction"].to_list()


def duckdb_rows(query, frame):
    with duckdb.connect() as connection:
        connection.from_arrow(numbered(frame).to_arrow()).create_view("given")
        connection.execute(f"CREATE TABLE {QUALIFIED} AS FROM given")
        return in_order(connection.sql(query).fetchall())


def in_sqlite(model, frame, _):
    return [row[-1] for row in sqlite_rows(model.to_sql(QUALIFIED, dialect="sqlite"), frame)]


def sqlite_rows(query, frame):
    rows = numbered(frame)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {QUALIFIED} ({', '.join(map(quoted, rows.columns))})")
        cells = (
            [str(cell) if isinstance(cell, date) else cell for cell in row]
            for row in rows.iter_rows()
        )
        connection.executemany(
            f"INSERT INTO {QUALIFIED} VALUES ({', '.join('?' * rows.width)})", cells
        )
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
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "UTC"): "timestamptz",
}


def in_postgres(model, frame, _):
    return [row[-1] for row in postgres_rows(model.to_sql(QUALIFIED, dialect="postgres"), frame)]


def postgres_rows(query, frame):
    address = os.environ.get("RSQL_POSTGRES")
    if not address:
        assert not os.environ.get("CI"), "CI must start PostgreSQL"
        pytest.skip("set RSQL_POSTGRES to a connection string")
    import psycopg

    rows = numbered(frame)
    types = {
        name: next(sql for each, sql in POSTGRES_TYPES.items() if dtype == each)
        for name, dtype in rows.schema.items()
    }
    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute("SET TIME ZONE 'Asia/Tokyo'")
        cursor.execute(
            f"CREATE TEMP TABLE {QUALIFIED} "
            f"({', '.join(f'{quoted(n)} {t}' for n, t in types.items())})"
        )
        with cursor.copy(f"COPY {QUALIFIED} FROM STDIN") as copy:
            for row in rows.iter_rows():
                copy.write_row(row)
        return in_order(cursor.execute(query).fetchall())


def around(edges):
    """Each edge, and the doubles on either side of it."""
    return [
        near
        for edge in edges
        for near in (math.nextafter(edge, -math.inf), edge, math.nextafter(edge, math.inf))
    ]
