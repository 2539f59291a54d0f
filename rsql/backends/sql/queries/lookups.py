"""A table of constants inside an exported statement."""

import json

import polars as pl
from sqlglot import exp

from rsql.backends.sql.queries.syntax import (
    Node,
    Query,
    call,
    column,
    columns,
    literal,
    named,
    select,
    text,
)

# SQLite misjudges the size of a longer VALUES list, and then joins it without an index.
SQLITE_ROWS = 10_000


def lookup(name: str, frame: pl.DataFrame, dialect: str) -> list[Node]:
    """Named steps, of which the last holds the frame's rows."""
    if dialect == "mysql":
        return [_step(name, _from_json(frame))]
    if dialect == "clickhouse":
        return [_step(name, _from_arrays(frame))]
    if dialect not in ("duckdb", "spark", "postgres", "sqlite"):
        # In a FROM clause, sqlglot gives each dialect its own form of a list of rows.
        rows = _values(frame, dialect)
        rows.set("alias", _alias("listed", frame.columns))
        return [_step(name, select([exp.Star()], rows))]
    if dialect != "sqlite" or len(frame) <= SQLITE_ROWS:
        return [_step(name, _values(frame, dialect), frame.columns)]
    slices = enumerate(frame.iter_slices(SQLITE_ROWS))
    parts = [_step(f"{name}_{i}", _values(part, dialect), frame.columns) for i, part in slices]
    whole = exp.union(*(select([exp.Star()], part.alias) for part in parts), distinct=False)
    return [*parts, _step(name, whole, frame.columns)]


def _alias(name: str, names: list[str] | None) -> Node:
    listed = [exp.to_identifier(each) for each in names or ()]
    return exp.TableAlias(this=exp.to_identifier(name), columns=listed)


def _step(name: str, body: Node, names: list[str] | None = None) -> Node:
    return exp.CTE(this=body, alias=_alias(name, names))


def _values(frame: pl.DataFrame, dialect: str) -> Node:
    rows = ([literal(cell, dialect) for cell in row] for row in frame.iter_rows())
    return exp.Values(expressions=[exp.Tuple(expressions=row) for row in rows])


def _from_arrays(frame: pl.DataFrame) -> Query:
    """ClickHouse bounds the nodes of a statement, and an array of constants is one."""
    arrays = (exp.Array(expressions=[literal(x, "clickhouse") for x in each]) for each in frame)
    zipped = named(call("arrayJoin", call("arrayZip", *arrays)), "cells")
    picked = [
        named(call("tupleElement", column("cells"), literal(place, "clickhouse")), name)
        for place, name in enumerate(frame.columns, 1)
    ]
    return select(picked, exp.Subquery(this=exp.Select(expressions=[zipped])))


def _from_json(frame: pl.DataFrame) -> Query:
    """MySQL and MariaDB spell VALUES differently. Text goes as the hex of its bytes, which needs no
    escapes; DISTINCT makes the engine store and index the rows."""
    types, picked = [], columns(frame.columns)
    for place, cells in enumerate(frame):
        kind = "DOUBLE" if cells.dtype.is_float() else "BIGINT"
        if cells.dtype == pl.String:
            kind = f"VARCHAR({2 * max(1, *cells.str.len_bytes())}) CHARACTER SET ascii"
            picked[place] = named(call("UNHEX", picked[place]), cells.name)
        types.append(f"{cells.name} {kind} PATH '$[{place}]'")
    frame = frame.filter(~pl.any_horizontal(pl.col(pl.Float64).is_infinite()))
    rows = json.dumps(frame.with_columns(pl.col(pl.String).str.encode("hex")).rows())
    listed = call("JSON_TABLE", text(rows), exp.var(f"'$[*]' COLUMNS ({', '.join(types)})"))
    return select(picked, exp.Table(this=listed, alias=_alias("listed", None))).distinct(copy=False)
