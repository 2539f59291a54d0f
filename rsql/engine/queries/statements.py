"""The forms that an exported statement takes: its stages, and its tables of constants.

A dialect names one of each. The SELECT shows the table's columns and the outputs, and no working
column. Each stage is written once, so the SQL grows in step with the model.
"""

import json
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    ascending,
    call,
    column,
    columns,
    fill,
    integer,
    named,
    pipeline,
    select,
    table,
    text,
)

SQLITE_ARGUMENTS = 100

Stages = list[tuple[str, list[Node]]]
# SQLite misjudges the size of a longer VALUES list, and then joins it without an index.
SQLITE_ROWS = 10_000


class Staged(NamedTuple):
    """A plan in SQL. Each stage has a name and new columns, and reads the columns of those before
    it. The first reads `data` and its `joins`."""

    stages: Stages
    joins: list[Node]
    outputs: dict[str, Node]

    def steps(self, origin: Node, carried: list[Node]) -> Steps:
        """The stages as named steps, of which the last has every working column."""
        origin.set("alias", exp.TableAlias(this=exp.to_identifier("data")))
        steps: Steps = {}
        for name, nodes in self.stages:
            step = select([*carried, *nodes], origin)
            if not steps:
                step.set("joins", self.joins)
            steps[name], origin, carried = step, table(name), [exp.Star()]
        return steps

    @property
    def may_reorder(self) -> bool:
        """A join may change the order of the rows, and a subquery is a join too."""
        nodes = (node for _, stage in self.stages for node in stage)
        return bool(self.joins) or any(node.find(exp.Select) for node in nodes)

    def named_outputs(self) -> list[Node]:
        return [named(node, name, quoted=True) for name, node in self.outputs.items()]


def extended(plan: Staged, dialect: Dialect, kept: dict[str, str], *, is_joined: bool) -> Query:
    """The source's `kept` columns under their output names, then the outputs."""
    # Users expect the rows as they came.
    is_reordered = dialect == DUCKDB and (is_joined or plan.may_reorder)
    carried = columns(dict.fromkeys([*kept, *(["row_key"] if is_reordered else [])]), "data")
    steps = plan.steps(table("source"), carried or [named(integer(1), "present")])
    picked = [named(column(alias), name, quoted=True) for alias, name in kept.items()]
    last = select([*picked, *plan.named_outputs()], list(steps)[-1])
    if is_reordered:
        last.order_by(ascending(column("row_key")), copy=False)
    return pipeline(steps, last)


def statement(plan: Staged, origin: Node, dialect: Dialect) -> Query:
    if dialect.staging == "steps":
        return _in_steps(plan, origin)
    plan = plan._replace(stages=[(name, nodes) for name, nodes in plan.stages if nodes])
    if dialect.staging == "subquery":
        outputs, joins = _in_a_subquery(plan)
    elif dialect.staging == "json_tables":
        outputs, joins = _through_json(plan)
    elif dialect.staging == "one_lateral":  # PostgreSQL's joins may have only 1,664 columns.
        whole = _nested(plan.named_outputs(), plan.stages)
        outputs, joins = [_all_of("rsql_outputs")], [_lateral("rsql_outputs", whole, dialect)]
    else:
        joins = [_lateral(name, exp.Select(expressions=x), dialect) for name, x in plan.stages]
        outputs = plan.named_outputs()
    origin.set("alias", _alias("data"))
    query = select([_all_of("data"), *outputs], origin)
    query.set("joins", [*plan.joins, *joins])
    return query


def _all_of(name: str) -> Node:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(name))


def _in_steps(plan: Staged, origin: Node) -> Query:
    steps = plan.steps(origin, [_all_of("data")])
    working = columns(node.alias for step in steps.values() for node in step.expressions[1:])
    last = select([exp.Star(except_=working), *plan.named_outputs()], list(steps)[-1])
    return pipeline(steps, last)


def _lateral(name: str, stage: Query, dialect: Dialect) -> Node:
    if dialect.staging == "applies":
        return exp.Join(
            this=exp.Lateral(this=stage.subquery(copy=False), alias=_alias(name), cross_apply=True)
        )
    return exp.Join(
        this=exp.Lateral(this=stage.subquery(copy=False), alias=_alias(name)), kind="CROSS"
    )


def _through_json(plan: Staged) -> tuple[list[Node], list[Node]]:
    """MariaDB has no LATERAL, but a JSON_TABLE may read the tables before it. Its columns need a
    type, so the first stage, which alone may hold text, is written out where it is read."""
    first = {node.alias: node.this for _, nodes in plan.stages[:1] for node in nodes}

    def written_out(node: Node) -> Node:
        for read in list(node.find_all(exp.Column)):
            if not read.table and read.name in first:
                read.replace(exp.Paren(this=first[read.name].copy()))
        return node

    joins = []
    for name, nodes in plan.stages[1:]:
        types = ", ".join(f"{node.alias} DOUBLE PATH '$[{i}]'" for i, node in enumerate(nodes))
        cells = call("JSON_ARRAY", *(written_out(node).this for node in nodes))
        stage = call("JSON_TABLE", cells, exp.var(f"'$' COLUMNS ({types})"))
        joins.append(exp.Join(this=exp.Table(this=stage, alias=_alias(name)), kind="CROSS"))
    return list(map(written_out, plan.named_outputs())), joins


def _in_a_subquery(plan: Staged) -> tuple[list[Node], list[Node]]:
    """SQLite has no LATERAL, and a subquery gives one value. Several go through a JSON array."""
    names, nodes = list(plan.outputs), list(plan.outputs.values())
    if len(nodes) == 1:
        return [
            named(
                _nested(nodes, plan.stages, needs_limit=True).subquery(copy=False),
                names[0],
                quoted=True,
            )
        ], []
    last = [named(node, f"rsql_output_{index}") for index, node in enumerate(nodes)]
    # QUOTE keeps all the digits of a double.
    whole = "IIF(TYPEOF($x) = 'real', $digits, $x)"
    cells = [
        fill(whole, x=column(each.alias), digits=call("JSON", call("QUOTE", column(each.alias))))
        for each in last
    ]
    starts = range(0, len(cells), SQLITE_ARGUMENTS)
    array = call(
        "JSON_ARRAY", *(call("JSON_ARRAY", *cells[i : i + SQLITE_ARGUMENTS]) for i in starts)
    )
    packed = _nested([array], [*plan.stages, ("rsql_outputs", last)], needs_limit=True).subquery(
        copy=False
    )
    row = exp.Table(this=call("JSON_EACH", call("JSON_ARRAY", packed)), alias=_alias("rsql_row"))
    paths = ("$[{}][{}]".format(*divmod(index, SQLITE_ARGUMENTS)) for index in range(len(names)))
    outputs = [
        named(call("JSON_EXTRACT", column("value", "rsql_row"), text(path)), name, quoted=True)
        for name, path in zip(names, paths, strict=True)
    ]
    return outputs, [exp.Join(this=row, kind="CROSS")]


def _nested(nodes: list[Node], stages: Stages, needs_limit: bool = False) -> Query:
    """A SELECT of the nodes, over only those columns of the stages that they need."""
    query = exp.Select(expressions=nodes)
    needed = dict.fromkeys(c.name for n in nodes for c in n.find_all(exp.Column) if not c.table)
    for index in reversed(range(len(stages))):
        stage, defined = stages[index]
        if own := {node.alias: node for node in defined if node.alias in needed}:
            inner = _nested(
                [own.get(name) or column(name) for name in needed], stages[:index], needs_limit
            )
            # OFFSET keeps the engine from copying a stage into each use of it.
            inner.set("offset", exp.Offset(expression=integer(0)))
            if needs_limit:  # SQLite has no OFFSET without a LIMIT.
                inner.set("limit", exp.Limit(expression=integer(-1)))
            query.set("from_", exp.From(this=exp.Subquery(this=inner, alias=_alias(stage))))
            break
    return query


def lookup(name: str, frame: pl.DataFrame, dialect: Dialect) -> list[Node]:
    """Named steps, of which the last holds the frame's rows."""
    if dialect.listing == "json_table":
        return [_step(name, _from_json(frame))]
    if dialect.listing == "arrays":
        return [_step(name, _from_arrays(frame, dialect))]
    if dialect.listing == "from_values":
        # In a FROM clause, sqlglot gives each dialect its own form of a list of rows.
        rows = _values(frame, dialect)
        rows.set("alias", _alias("listed", frame.columns))
        return [_step(name, select([exp.Star()], rows))]
    if dialect.listing == "values" or len(frame) <= SQLITE_ROWS:
        return [_step(name, _values(frame, dialect), frame.columns)]
    slices = enumerate(frame.iter_slices(SQLITE_ROWS))
    parts = [_step(f"{name}_{i}", _values(part, dialect), frame.columns) for i, part in slices]
    whole = exp.union(*(select([exp.Star()], part.alias) for part in parts), distinct=False)
    return [*parts, _step(name, whole, frame.columns)]


def _alias(name: str, names: list[str] | None = None) -> Node:
    listed = [exp.to_identifier(each) for each in names or ()]
    return exp.TableAlias(this=exp.to_identifier(name), columns=listed)


def _step(name: str, body: Node, names: list[str] | None = None) -> Node:
    return exp.CTE(this=body, alias=_alias(name, names))


def _values(frame: pl.DataFrame, dialect: Dialect) -> Node:
    rows = ([dialect.literal(cell) for cell in row] for row in frame.iter_rows())
    return exp.Values(expressions=[exp.Tuple(expressions=row) for row in rows])


def _from_arrays(frame: pl.DataFrame, dialect: Dialect) -> Query:
    """ClickHouse bounds the nodes of a statement, and an array of constants is one."""
    arrays = (exp.Array(expressions=[dialect.literal(x) for x in each]) for each in frame)
    zipped = named(call("arrayJoin", call("arrayZip", *arrays)), "cells")
    picked = [
        named(call("tupleElement", column("cells"), integer(place)), name)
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
    return select(picked, exp.Table(this=listed, alias=_alias("listed"))).distinct(copy=False)
