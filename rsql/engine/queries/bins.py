"""A bin's key in SQL: by a search of the edges or, in half the time, by arithmetic or a list."""

from bisect import bisect
from collections.abc import Sequence

from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute
from rsql.encoding.columns import Kind
from rsql.encoding.grid import Binner, CellLookup, Grid, IntegerLookup
from rsql.engine.queries.dialects import DUCKDB, Dialect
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
)
from rsql.engine.queries.values import canonical, code_of, comparable, rough, search

# With more attributes in one query, planning the arithmetic costs more than it saves.
MOST_GRIDS = 100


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
        return lookup or Grid.under(a.edges) or CellLookup.along(a.edges)

    return [attribute.grid or found(attribute) for attribute in attributes]


def values(
    attribute: Attribute, binner: Binner | None, dialect: Dialect, name: str, node: Node = None
) -> list[Node]:
    """The columns from which `key` is found."""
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


def key(attribute: Attribute, binner: Binner | None, dialect: Dialect, name: str) -> Node:
    """An attribute's key, over its `values`. With a grid it is a double, and only a value
    near a line or off the grid meets the edges; so does NaN, since it is never the lesser."""
    value, edges = column(name), attribute.edges or ()
    if binner is None:
        return code_of(attribute, value, dialect)
    if isinstance(binner, IntegerLookup):
        return _by_integer(value, binner)
    if isinstance(binner, CellLookup):
        return _by_cell(value, binner, column(f"{name}_cell"))
    if binner.is_of_integers:
        return call("COALESCE", value, double(binner.cells))
    keys = {code: key for key, code in enumerate(codes_by_key(attribute))}
    searched = search(value, edges, lambda index: integer(keys[index + 1]), dialect)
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


def _by_cell(value: Node, lookup: CellLookup, cell: Node) -> Node:
    code = exp.Array(expressions=[integer(count + 1) for count in lookup.below])
    edge = exp.Array(expressions=list(map(double, lookup.next_edges)))
    return fill(
        "COALESCE($code + CAST($x >= $edge AS INT), $missing)",
        code=call("LIST_EXTRACT", code, cell),
        x=value,
        edge=call("LIST_EXTRACT", edge, cell.copy()),
        missing=MISSING,
    )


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
