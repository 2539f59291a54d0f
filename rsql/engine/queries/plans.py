"""New columns for a table's rows, worked out in stages: what a model and a scorecard share."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import Attribute
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    ascending,
    call,
    column,
    columns,
    integer,
    named,
    pipeline,
    select,
    table,
)

# Turns a lookup table into a table's name.
Store = Callable[[pl.DataFrame], str]
# Gives an attribute's column in the table aliased `data`.
Read = Callable[[Attribute], Node]


class Plan(NamedTuple):
    """Each stage has a name and new columns, and reads the columns of those before it. The first
    reads `data` and its `joins`."""

    stages: list[tuple[str, list[Node]]]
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
        """A subquery is a join too."""
        nodes = (node for _, stage in self.stages for node in stage)
        return bool(self.joins) or any(node.find(exp.Select) for node in nodes)

    def named_outputs(self) -> list[Node]:
        return [named(node, name, quoted=True) for name, node in self.outputs.items()]


def from_source(attribute: Attribute) -> Node:
    return column(attribute.column.alias, "data")


def extended(plan: Plan, dialect: Dialect, kept: dict[str, str]) -> Query:
    """The source's `kept` columns under their output names, then the outputs."""
    # Users expect the rows as they came.
    is_reordered = dialect == DUCKDB and plan.may_reorder
    carried = columns(dict.fromkeys([*kept, *(["row_key"] if is_reordered else [])]), "data")
    steps = plan.steps(table("source"), carried or [named(integer(1), "present")])
    picked = [named(column(alias), name, quoted=True) for alias, name in kept.items()]
    last = select([*picked, *plan.named_outputs()], list(steps)[-1])
    if is_reordered:
        last.order_by(ascending(column("row_key")), copy=False)
    return pipeline(steps, last)


def greatest(nodes: list[Node], dialect: Dialect) -> Node:
    if len(nodes) > 100:  # SQLite's limit on arguments
        half = len(nodes) // 2
        nodes = [greatest(nodes[half:], dialect), greatest(nodes[:half], dialect)]
    return call(dialect.greatest, *nodes)
