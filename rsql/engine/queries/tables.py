"""How an engine defines the tables that a query reads."""

import glob
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from rsql.engine.queries.dialects import DUCKDB
from rsql.engine.queries.syntax import (
    Node,
    Query,
    call,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    select,
    text,
)

# Under this key, a query's `meta` says that it needs only so many of the first rows.
FIRST_ROWS = "first_rows"
_LISTS: dict[object, str] = {pl.String: "TEXT[]", pl.Int32: "INT[]", pl.Int64: "BIGINT[]"}


class Needs(NamedTuple):
    tables: set[str]
    positions: list[int]
    row_key: bool
    first_rows: int | None

    @property
    def names(self) -> list[str]:
        names = [f"c{position}" for position in self.positions]
        return [*names, "row_key"] if self.row_key else names


def needs(query: Query) -> Needs:
    """The tables, and the columns of `source`, that a query reads."""
    tables, names = set(), set()
    for node in query.walk():
        if isinstance(node, exp.Table):
            tables.add(node.name)
        elif isinstance(node, exp.Column):
            names.add(node.name)
    positions = sorted(int(name[1:]) for name in names if name[:1] == "c" and name[1:].isdigit())
    return Needs(tables, positions, "row_key" in names, query.meta.get(FIRST_ROWS))


def everything(origin: str | Node, row_key: str | None = None) -> Query:
    return select([exp.Star(), *([named(fill(row_key), "row_key")] if row_key else [])], origin)


def parquet(paths: Sequence[str], *, union: bool = False) -> Node:
    """DuckDB's own partitioning would read the folders above the given path too."""
    files = exp.Array(expressions=[text(glob.escape(path)) for path in paths])
    options = [fill(f"union_by_name = {union}"), fill("hive_partitioning = false")]
    return exp.Table(this=call("read_parquet", files, *options))


def parquet_source(
    table: Node, width: int, needed: Needs, folders: Mapping[int, pl.Series]
) -> Query:
    """`source`, over a table of Parquet files, with the columns that their `folders` name."""
    if needed.row_key or needed.first_rows or folders:
        table = _renamed(table, width - len(folders))
    key = "CAST(file_index AS BIGINT) * 1099511627776 + file_row_number"
    stored = [position for position in needed.positions if position not in folders]
    query = by_position(table, stored, key if needed.row_key else None)
    for position in folders.keys() & needed.positions:
        listed = exp.Array(expressions=[DUCKDB.literal(each) for each in folders[position]])
        values = cast(listed, _LISTS[folders[position].dtype.base_type()])
        own = call("LIST_EXTRACT", values, fill("CAST(file_index AS BIGINT) + 1"))
        query.append("expressions", named(own, f"c{position}"))
    # With a LIMIT alone, every thread would start on a row group.
    return query.where(f"file_row_number < {needed.first_rows}") if needed.first_rows else query


def strip(needed: Needs) -> Query:
    """Just these columns and rows of `source`."""
    query = select(columns(needed.names), "source")
    query.meta[FIRST_ROWS] = needed.first_rows
    return query.limit(integer(needed.first_rows), copy=False) if needed.first_rows else query


def positional_join(strips: Sequence[str], needed: Needs) -> Query:
    """`source`, over Parquet files that each have some of its columns for the same rows."""
    first, *others = (parquet([path]) for path in strips)
    query = select(columns(needed.names), first)
    query.set("joins", [exp.Join(this=each, method="POSITIONAL") for each in others])
    return query


def _renamed(table: Node, width: int) -> Node:
    """The table without the user's column names, which could hide the engine's own."""
    names = [exp.to_identifier(f"p{position}") for position in range(width)]
    table.set("alias", exp.TableAlias(this=exp.to_identifier("stored"), columns=names))
    return table


def by_position(origin: str | Node, positions: Sequence[int], row_key: str | None) -> Query:
    """`source`, over a table with the user's own column names. `row_key` is our own SQL."""
    picked = [named(exp.PositionalColumn(this=integer(p + 1)), f"c{p}") for p in positions]
    if row_key:
        picked.append(named(fill(row_key), "row_key"))
    return select(picked or [integer(1)], origin)


def beside(stored: str, name: str, kept: Mapping[str, str]) -> Query:
    """The `kept` columns of `source` in their order, with the stored table's `added` column."""
    picked = [named(column(alias, "source"), shown, quoted=True) for alias, shown in kept.items()]
    return fill(
        f"SELECT $picked FROM source JOIN {stored} AS stored ON source.row_key = stored.row_key"
        " ORDER BY source.row_key",
        picked=[*picked, named(column("added"), name, quoted=True)],
    )


def without_names(query: Query) -> Query:
    """The same query, with its outputs named by position."""
    outputs = [named(each.unalias(), f"output_{i}") for i, each in enumerate(query.expressions)]
    query.set("expressions", outputs)
    return query
