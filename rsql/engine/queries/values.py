"""A column's canonical value and its code, in each dialect.

A bin is found by a search of the edges or, in half the time, by arithmetic or a list.
"""

import json
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute, Specials
from rsql.encoding.columns import SINGLE, Column, Kind
from rsql.encoding.grid import Binner, CellLookup, Grid, IntegerLookup
from rsql.encoding.readings import Items, Words
from rsql.encoding.spelling import Spelling
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.kit import SqlKit
from rsql.engine.queries.syntax import (
    Node,
    call,
    case,
    cast,
    column,
    double,
    every,
    fill,
    integer,
    is_null,
    named,
    text,
)

RANDOM_KEYS = 2**53
SHORT_LIST = 100
# With more attributes in one query, planning the arithmetic costs more than it saves.
MOST_GRIDS = 100
# A reader gives one of the table's own columns.
Read = Callable[[Column], Node]


def stored_value(source: Column, dialect: Dialect, read: Read = lambda x: column(x.alias)) -> Node:
    """The SQL twin of `Column.stored`. A refusal names the reading that is wanted."""
    kit = SqlKit(dialect, source)

    def of(each: Column) -> Node:
        if each.reading is None:
            return read(each)
        # What one reading hands to the next is canonical already, and may be long.
        return each.computed(
            kit, lambda x: of(x) if _is_a_step(x) else canonical(x, dialect, of(x))
        )

    return of(source)


def _is_a_step(source: Column) -> bool:
    return source.kind is Kind.UNUSABLE or isinstance(source.reading, Words | Items)


def canonical(source: Column, dialect: Dialect, node: Node = None) -> Node:
    """The SQL twin of `Column.canonical`, over the column's alias unless `node` is given."""
    node = node or stored_value(source, dialect)
    if source.dtype == pl.Null:
        return cast(exp.Null(), "TEXT" if source.kind is Kind.TEXT else "BIGINT")
    if source.kind is Kind.TEXT:
        return _cleaned(source, node, dialect)
    value = _typed(source, _cleaned(source, node, dialect) if source.cleans_text else node, dialect)
    value, test = ordinary(value, tuple(source.gaps)), "ABS($x - $mark) <= $reach"
    near = (fill(test, x=value.copy(), mark=x, reach=SINGLE * abs(x)) for x in source.snapped)
    return case(zip(near, map(double, source.snapped), strict=True), value)


def _typed(source: Column, node: Node, dialect: Dialect) -> Node:
    if source.is_in_seconds:
        micros = _typed(replace(source, kind=Kind.DURATION), node, dialect)
        return fill("(CAST($x AS DOUBLE) / 1e6)", x=micros)
    if source.kind is Kind.FLOAT:
        return fill(dialect.plain_double, x=cast(node, "DOUBLE"))
    if source.kind is Kind.BOOLEAN:
        return cast(node, "INT")
    if source.kind is Kind.INTEGER:
        return cast(node, "BIGINT") if source.cleans_text else node
    if source.tick:
        return fill("CAST(TRUNC($x * $tick) AS BIGINT)", x=node, tick=source.tick)
    return dialect.microseconds(node, source)


def _cleaned(source: Column, node: Node, dialect: Dialect) -> Node:
    """The text, trimmed and respelt."""
    spelling = source.cleaning or Spelling()
    if source.dtype == pl.Time and dialect == DUCKDB:  # The cast drops any zone.
        node = cast(node, "TIME")
    bare = dialect.trimmed(dialect.as_text(node), spelling.padding)
    value = dialect.exact(bare)
    pairs = [(dialect.text(a), dialect.literal(b)) for a, b in spelling.replacements.items()]
    rest = value if source.kind is Kind.TEXT else dialect.with_all_digits(node, bare)
    return case(pairs, rest.copy(), value)


def rough(source: Column, dialect: Dialect, node: Node = None) -> Node:
    """The canonical value, but a number as it is stored: NaN and -0.0 cost time to mend."""
    is_cleaned = source.cleans_text or source.gaps or source.snapped or source.is_in_seconds
    is_stored = source.kind.is_number and source.dtype != pl.Null and not is_cleaned
    return (
        (node or stored_value(source, dialect)) if is_stored else canonical(source, dialect, node)
    )


def comparable(attribute: Attribute, dialect: Dialect, node: Node = None) -> Node:
    """The canonical value, as a double where it meets edges."""
    value = canonical(attribute.column, dialect, node)
    is_double = attribute.edges is None or attribute.column.kind is Kind.FLOAT
    return value if is_double else cast(value, "DOUBLE")


def search(
    value: Node, edges: Sequence[float], leaf: Callable[[int], Node], dialect: Dialect
) -> Node:
    """`leaf(i)`, where i edges are at or below the value, by binary search. Missing is null."""

    def below(index: int) -> Node:
        return exp.LT(this=_again(value), expression=dialect.double(edges[index]))

    def between(first: int, last: int) -> Node:
        if last - first <= dialect.flat_branches:
            return case(((below(x), leaf(x)) for x in range(first, last)), leaf(last))
        middle = (first + last) // 2
        return case([(below(middle), between(first, middle))], between(middle + 1, last))

    return between(0, len(edges))


def _searched(attribute: Attribute, value: Node, keys: Sequence[int], dialect: Dialect) -> Node:
    """The key of a value's bin, from those of the bins in order."""
    edges = attribute.edges or ()

    def leaf(index: int) -> Node:
        twin = attribute.twin_of.get(edges[index]) if index < len(edges) else None
        if twin is None:
            return integer(keys[index])
        is_twin = _is_listed(value, [twin], dialect)
        return case([(is_twin, integer(keys[index + 1]))], integer(keys[index]))

    return search(value, edges, leaf, dialect)


def _again(value: Node) -> Node:
    is_plain = isinstance(value, exp.Column) and not value.table
    return column(value.name) if is_plain else value.copy()


def ordinary(value: Node, specials: Specials) -> Node:
    """A double, or null if it is special."""
    return case([(_is_listed(value, specials, DUCKDB), exp.Null())], value) if specials else value


def is_among(value: Node, known: Sequence[str | float], dialect: Dialect) -> Node:
    """Inside a CASE, DuckDB would try a list's items one by one. A subquery's it hashes."""
    if dialect != DUCKDB or len(known) <= SHORT_LIST:
        return _is_listed(value, known, dialect)
    kind = {str: "TEXT", int: "HUGEINT", float: "DOUBLE"}[type(known[0])]
    items = text(json.dumps(list(map(str, known)), ensure_ascii=False))
    test = f"$x IN (SELECT CAST(UNNEST(CAST(CAST($items AS JSON) AS TEXT[])) AS {kind}))"
    return fill(test, x=_again(value), items=items)


def _is_listed(value: Node, known: Sequence[str | float], dialect: Dialect) -> Node:
    listed = [dialect.literal(each) for each in known]
    if len(listed) == 1:
        return exp.EQ(this=_again(value), expression=listed[0])
    return exp.In(this=_again(value), expressions=listed)


def code_of(attribute: Attribute, value: Node, dialect: Dialect) -> Node:
    """The code of a `comparable` value."""
    if attribute.is_plain:
        return symbol_code(value, attribute.symbols, dialect)
    if attribute.edges is None:
        apart, rest = list(enumerate(attribute.members, 1)), integer(attribute.unseen)
    else:
        apart = [(code, [special]) for special, code in attribute.special_codes.items()]
        rest = _searched(attribute, value, range(1, attribute.size), dialect)
    branches = [(is_among(value, known, dialect), integer(code)) for code, known in apart]
    return case([(is_null(_again(value)), integer(MISSING)), *branches], rest)


def position(value: Node, symbols: pl.Series) -> Node:
    """In DuckDB, a value's place among the symbols from 1, or null. Far faster than a CASE."""
    listed = exp.Array(expressions=[DUCKDB.literal(symbol) for symbol in symbols])
    return call("LIST_POSITION", listed, value)


def symbol_code(value: Node, symbols: pl.Series, dialect: Dialect) -> Node:
    """The code of a canonical value: see `Attribute`."""
    missing = (is_null(_again(value)), integer(MISSING))
    unseen = integer(len(symbols) + 1)
    if dialect == DUCKDB and len(symbols):
        return call("COALESCE", position(value, symbols), case([missing], unseen))
    codes = [(dialect.literal(each), integer(code)) for code, each in enumerate(symbols, 1)]
    return case([missing], case(codes, unseen, _again(value)))


def fingerprint(nodes: Sequence[Node], dialect: Dialect) -> Node:
    """A 64-bit hash. Equal values agree; a collision can only invent a match."""
    return call("HASH" if dialect == DUCKDB else "XXHASH64", *(nodes or [integer(0)]))


def random_key(nodes: Sequence[Node], seed: int, dialect: Dialect) -> Node:
    """A seeded, evenly spread whole number below `RANDOM_KEYS`."""
    mixed = fingerprint([fingerprint([*nodes, integer(seed)], dialect)], dialect)
    if dialect == DUCKDB:
        return fill("CAST($mixed & $bits AS BIGINT)", mixed=mixed, bits=RANDOM_KEYS - 1)
    return call("PMOD", mixed, integer(RANDOM_KEYS))


def codes_by_key(attribute: Attribute) -> list[int]:
    """The code of each key of an attribute with bins or groups.

    The two are the same unless a grid is given. Then the keys from 1 are the grid's cells, and
    after them come the other bins. On a grid of integers, a value is its own key.
    """
    codes = range(attribute.size if attribute.edges is None else attribute.unseen)
    if attribute.grid is None:
        return list(codes)
    if attribute.grid.is_of_integers:
        return [*codes[1:], MISSING]
    low, step, cells, *_ = attribute.grid
    middles = (low + (cell + 0.5) * step for cell in range(cells))
    clear = [MISSING, *(bisect(attribute.edges or (), middle) + 1 for middle in middles)]
    return clear + sorted(set(codes).difference(clear))


def binners(attributes: Sequence[Attribute], dialect: Dialect) -> list[Binner | None]:
    """The quickest way to bin each, or None for a search. Only DuckDB's FLOOR takes NaN and
    infinity."""
    if dialect != DUCKDB:
        return [None] * len(attributes)

    def found(a: Attribute) -> Binner | None:
        if not a.edges or a.specials or len(attributes) > MOST_GRIDS:
            return None
        is_whole = a.column.kind is Kind.INTEGER and a.column.dtype.is_integer()
        lookup = IntegerLookup.along(a.edges) if is_whole else None
        return lookup or Grid.under(a.edges, a.twins) or CellLookup.along(a.edges, a.twins)

    return [attribute.grid or found(attribute) for attribute in attributes]


def key_inputs(
    attribute: Attribute, binner: Binner | None, dialect: Dialect, name: str, node: Node = None
) -> list[Node]:
    """The columns from which `bin_key` is found."""
    if binner is None:
        return [named(comparable(attribute, dialect, node), name)]
    if isinstance(binner, IntegerLookup):
        return [named(canonical(attribute.column, dialect, node), name)]
    if isinstance(binner, CellLookup):
        value = comparable(attribute, dialect, node)
        place = "CAST(FLOOR(LEAST(GREATEST($x * $scale + $shift, 1e0), $last)) AS BIGINT)"
        ends = {"scale": binner.scale, "shift": binner.shift, "last": float(len(binner.next_edges))}
        return [named(value, name), named(fill(place, x=value.copy(), **ends), f"{name}_cell")]
    value = cast(rough(attribute.column, dialect, node), "DOUBLE")
    return [named(value, name), *([] if binner.is_of_integers else _placed(value, binner, name))]


def bin_key(attribute: Attribute, binner: Binner | None, dialect: Dialect, name: str) -> Node:
    """An attribute's key, over its `key_inputs`. With a grid it is a double, and only a value
    near a line or off the grid meets the edges; so does NaN, since it is never the lesser."""
    value, edges = column(name), attribute.edges or ()
    if binner is None:
        return code_of(attribute, value, dialect)
    if isinstance(binner, IntegerLookup):
        return _by_integer(value, binner)
    if isinstance(binner, CellLookup):
        return _by_cell(value, binner, attribute.twin_of, column(f"{name}_cell"))
    if binner.is_of_integers:
        return call("COALESCE", value, double(binner.cells))
    keys = {code: key for key, code in enumerate(codes_by_key(attribute))}
    searched = _searched(
        attribute, value, [keys[code] for code in range(1, len(edges) + 2)], dialect
    )
    cell = column(f"{name}_cell")
    tests = [exp.LT(this=column(f"{name}_behind"), expression=double(-2 * binner.margin))]
    if not binner.is_filled:
        # Where a file's statistics put all values in one cell, DuckDB would assume the same of NaN.
        on_grid = "isfinite($cell) AND $cell BETWEEN 1 AND $cells"
        tests.append(fill(on_grid, cell=cell.copy(), cells=binner.cells))
    is_number = fill("isfinite($x) OR isinf($x)", x=value)
    return case([(every(tests), cell), (is_number, searched)], integer(MISSING))


def _by_integer(value: Node, lookup: IntegerLookup) -> Node:
    clamped = "CAST(LEAST(GREATEST($x, $low), $high) AS BIGINT) + $shift"
    place = fill(clamped, x=value, low=lookup.low, high=lookup.high, shift=1 - lookup.low)
    codes = exp.Array(expressions=[integer(count + 1) for count in lookup.below])
    return case([(is_null(value.copy()), integer(MISSING))], call("LIST_EXTRACT", codes, place))


def _by_cell(value: Node, lookup: CellLookup, twins: Mapping[float, float], cell: Node) -> Node:
    def picked(items: Iterable[Node]) -> Node:
        return call("LIST_EXTRACT", exp.Array(expressions=list(items)), cell.copy())

    is_past = fill("$x >= $edge", x=value, edge=picked(map(double, lookup.next_edges)))
    if twins:
        twin = picked(double(twins.get(edge, edge)) for edge in lookup.next_edges)
        is_past = fill("$is_past OR $x = $twin", is_past=is_past, x=value.copy(), twin=twin)
    code = picked(integer(count + 1) for count in lookup.below)
    template = "COALESCE($code + CAST($is_past AS INT), $missing)"
    return fill(template, code=code, is_past=is_past, missing=MISSING)


def _placed(value: Node, grid: Grid, name: str) -> list[Node]:
    """A double's cell, and how far it lies from the cell's start, negated.

    The cells start a margin early, so that every edge is just inside one. These are columns of
    their own, since inside a CASE the engine would repeat the arithmetic.
    """
    shift = 1 + grid.margin - grid.low / grid.step
    steps = fill("$x * $scale + $shift", x=value.copy(), scale=1 / grid.step, shift=shift)
    return [
        named(call("FLOOR", steps.copy()), f"{name}_cell"),
        named(fill("FLOOR($steps) - ($steps)", steps=steps), f"{name}_behind"),
    ]
