"""A column's canonical value and its code, in each dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute
from rsql.encoding.columns import Column, Kind
from rsql.queries.syntax import (
    Node,
    call,
    case,
    cast,
    column,
    double,
    fill,
    integer,
    is_null,
    literal,
)

LOTS = 2**53
NEAR_A_LINE = -10

_FLOATS = {
    # Trusting Parquet statistics, which leave NaN out, DuckDB folds isnan() and comparisons away.
    "duckdb": "CASE WHEN isfinite($x) OR isinf($x) THEN $x + 0e0 END",
    **dict.fromkeys(("sqlite", "mysql", "tsql"), "($x)"),
    **dict.fromkeys(
        ("bigquery", "trino", "presto", "athena", "clickhouse"),
        "CASE WHEN NOT isnan($x) THEN $x END",
    ),
}


def canonical(source: Column, dialect: str, node: Node = None) -> Node:
    """The SQL twin of `Column.canonical`, over the column's alias unless `node` is given."""
    node = node or column(source.alias)
    if source.dtype == pl.Null:
        return cast(exp.Null(), "TEXT" if source.kind is Kind.TEXT else "BIGINT")
    if source.kind is Kind.FLOAT:
        template = _FLOATS.get(dialect, "NULLIF($x + 0e0, CAST('NaN' AS DOUBLE))")
        return fill(template, x=cast(node, "DOUBLE"))
    if source.kind is Kind.TEXT:
        return cast(node, "TEXT")
    if source.kind is Kind.BOOLEAN:
        return cast(node, "INT")
    if source.kind is Kind.INTEGER:
        return node
    if source.tick:
        return fill("CAST(TRUNC($x * $tick) AS BIGINT)", x=node, tick=double(source.tick))
    return _microseconds(node, source.kind, dialect)


def _microseconds(node: Node, kind: Kind, dialect: str) -> Node:
    if dialect == "duckdb":
        return call("EPOCH_US", node)
    if dialect == "postgres":
        seconds = exp.Extract(this=exp.var("EPOCH"), expression=node)
        return fill("CAST($seconds * 1000000 AS BIGINT)", seconds=seconds)
    if dialect == "sqlite":
        # SQLite rounds times to milliseconds, so the fraction is read apart from the rest.
        whole = fill("SUBSTRING($x, 1, 19) || LTRIM(SUBSTRING($x, 20), '.0123456789')", x=node)
        return fill(
            "(CAST($seconds AS BIGINT) * 1000000"
            " + ROUND(CAST('0' || SUBSTRING($x, 20) AS DOUBLE) * 1000000))",
            seconds=call("STRFTIME", literal("%s", dialect), whole),
            x=node.copy(),
        )
    if dialect in ("spark", "databricks"):
        if kind is Kind.INSTANT:
            return call("UNIX_MICROS", node)
        if kind is not Kind.DURATION:
            # TIMESTAMPDIFF would move a time that the session's zone skips in spring.
            ends = [call("TO_TIMESTAMP_NTZ", end) for end in (node, literal("1970-01-01", dialect))]
            node = exp.Sub(this=ends[0], expression=ends[1])
        return fill("CAST(CAST($x AS DECIMAL(24, 6)) * 1000000 AS BIGINT)", x=node)
    return fill("DATE_DIFF('microsecond', TIMESTAMP '1970-01-01', CAST($x AS TIMESTAMP))", x=node)


def comparable(attribute: Attribute, dialect: str, node: Node = None) -> Node:
    """The canonical value, as a double where it meets edges."""
    if attribute.grid:  # NaN gets a key of its own
        return cast(column(attribute.column.alias), "DOUBLE")
    value = canonical(attribute.column, dialect, node)
    is_double = attribute.edges is None or attribute.column.kind is Kind.FLOAT
    return value if is_double else cast(value, "DOUBLE")


def search(value: Node, edges: Sequence[float], leaf: Callable[[int], Node], dialect: str) -> Node:
    """`leaf(i)`, where i edges are at or below the value, by binary search. Missing is null."""

    def between(first: int, last: int) -> Node:
        if first == last:
            return leaf(first)
        middle = (first + last) // 2
        below = exp.LT(this=_again(value), expression=double(edges[middle], dialect))
        return case([(below, between(first, middle))], between(middle + 1, last))

    return between(0, len(edges))


def _again(value: Node) -> Node:
    is_plain = isinstance(value, exp.Column) and not value.table
    return column(value.name) if is_plain else value.copy()


def bin_code(value: Node, edges: Sequence[float], dialect: str) -> Node:
    code = search(value, edges, lambda index: integer(index + 1), dialect)
    return case([(is_null(_again(value)), integer(MISSING))], code)


def grid_key(value: Node, attribute: Attribute, dialect: str) -> Node:
    """For a raw double clearly between two lines of the grid, the lower line's number. For any
    other, `NEAR_A_LINE` less its code. This counts 40% faster than comparing every value."""
    assert attribute.grid is not None
    low, step, margin = attribute.grid
    exact = search(value, attribute.edges or (), lambda i: integer(NEAR_A_LINE - i - 1), dialect)
    return fill(
        "CASE WHEN FLOOR($x * $scale + $under) = FLOOR($x * $scale + $over)"
        " THEN FLOOR($x * $scale + $under) WHEN $x IS NULL THEN $missing ELSE $exact END",
        x=value,
        scale=double(1 / step),
        under=double(-low / step - margin),
        over=double(-low / step + margin),
        missing=integer(NEAR_A_LINE - MISSING),
        exact=exact,
    )


def symbol_code(value: Node, symbols: pl.Series, dialect: str) -> Node:
    """The code of a canonical value: see `Attribute`."""
    known = [literal(symbol, dialect) for symbol in symbols]
    missing = (is_null(_again(value)), integer(MISSING))
    unseen = integer(len(known) + 1)
    if dialect == "duckdb" and known:  # several times faster than the CASE
        position = call("LIST_POSITION", exp.Array(expressions=known), value)
        return call("COALESCE", position, case([missing], unseen))
    tests = [exp.EQ(this=_again(value), expression=symbol) for symbol in known]
    return case([missing, *((test, integer(i + 1)) for i, test in enumerate(tests))], unseen)


def fingerprint(nodes: Sequence[Node], dialect: str) -> Node:
    """A 64-bit hash. Equal values agree; a collision can only invent a match."""
    return call("HASH" if dialect == "duckdb" else "XXHASH64", *(nodes or [integer(0)]))


def lot(node: Node, seed: int, dialect: str) -> Node:
    """A seeded, evenly spread whole number below `LOTS`."""
    mixed = fingerprint([fingerprint([node, integer(seed)], dialect)], dialect)
    if dialect == "duckdb":
        return fill("CAST($mixed % $lots AS BIGINT)", mixed=mixed, lots=integer(LOTS))
    return call("PMOD", mixed, integer(LOTS))
