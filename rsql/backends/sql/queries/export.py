"""A model or a scorecard as one self-contained statement, for any SQL dialect."""

import re

import polars as pl
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from rsql._util import checks
from rsql.backends.sql.queries import points
from rsql.backends.sql.queries.plans import Plan
from rsql.backends.sql.queries.scoring import Scoring
from rsql.backends.sql.queries.syntax import (
    Node,
    Query,
    call,
    column,
    columns,
    integer,
    literal,
    named,
    pipeline,
    render,
    select,
)
from rsql.encoding.attribute import Attribute
from rsql.errors import RsqlError, listing
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs

TESTED = ("duckdb", "spark", "postgres", "sqlite")
_CAN_DROP_COLUMNS = ("duckdb", "spark", "databricks", "bigquery", "snowflake", "clickhouse")
# SQLite misjudges the size of a longer VALUES list, and then joins it without an index.
SQLITE_ROWS = 10_000
_IGNORE_CASE = ("duckdb", "spark", "sqlite")


def select_statement(rule: AdditiveForm | Card, table: str, dialect: str, wanted: Outputs) -> str:
    known = [each.value for each in Dialects if each.value]
    dialect = checks.choice("dialect", {"postgresql": "postgres"}.get(dialect, dialect), known)
    sql = render(_query(rule, _table(table), dialect, wanted), dialect, pretty=True)
    warning = f"-- Untested: rsql runs its tests on {', '.join(TESTED)}, but not on {dialect}.\n"
    return sql if dialect in TESTED else warning + sql


def macro(form: AdditiveForm, name: str, wanted: Outputs) -> str:
    origin = exp.Table(this=call("query_table", column("rsql_source")))
    query = render(_query(form, origin, "duckdb", wanted), "duckdb")
    quoted = exp.to_identifier(name, quoted=True).sql("duckdb")
    return f"CREATE OR REPLACE TEMP MACRO {quoted}(rsql_source) AS TABLE {query}"


def _table(name: str) -> Node:
    """Dots separate schema and table, except inside double quotes or in a path."""
    part = r'"(?:[^"]|"")+"|[^."]+'
    if not name:
        raise RsqlError("The table's name is empty. Give the name of the table to predict on.")
    is_path, parts = "/" in name and '"' not in name, [name]
    if not is_path and re.fullmatch(rf"(?:{part})(?:\.(?:{part})){{0,2}}", name):
        parts = re.findall(part, name)
        parts = [each[1:-1].replace('""', '"') if each.startswith('"') else each for each in parts]
    names = (exp.to_identifier(each, quoted=True) for each in reversed(parts))
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))


def _query(rule: AdditiveForm | Card, origin: Node, dialect: str, wanted: Outputs) -> Query:
    names = [each.name for each in rule.columns]
    folded = [name.lower() for name in names]
    if dialect in _IGNORE_CASE and len(set(folded)) < len(folded):
        twins = [name for name in names if folded.count(name.lower()) > 1]
        raise RsqlError(
            f"{dialect} cannot tell {listing(twins)} apart, since it ignores case. Rename one "
            "and fit again."
        )
    lookups: list[Node] = []

    def store(frame: pl.DataFrame) -> str:
        name = f"rsql_lookup_{len(lookups)}"
        lookups.extend(_lookup(name, frame, dialect))
        return name

    def read(attribute: Attribute) -> Node:
        return column(attribute.name, "data", quoted=True)

    if isinstance(rule, Card):
        plan = points.plan(rule, dialect, read, wanted.names)
    else:
        options = wanted.probabilities, wanted.contributions
        plan = Scoring(rule, dialect, read, store, False, *options).plan(wanted)
    is_staged = dialect in _CAN_DROP_COLUMNS
    query = _staged(plan, origin) if is_staged else _nested(plan, origin, dialect)
    if lookups:
        query.set("with_", exp.With(expressions=[*lookups, *query.ctes]))
    return query


def _lookup(name: str, frame: pl.DataFrame, dialect: str) -> list[Node]:
    """Named steps, of which the last holds the frame's rows."""

    def step(title: str, body: Node) -> Node:
        names = [exp.to_identifier(each) for each in frame.columns]
        return exp.CTE(
            this=body, alias=exp.TableAlias(this=exp.to_identifier(title), columns=names)
        )

    def values(part: pl.DataFrame) -> Node:
        rows = ([literal(cell, dialect) for cell in row] for row in part.iter_rows())
        return exp.Values(expressions=[exp.Tuple(expressions=row) for row in rows])

    if dialect != "sqlite" or len(frame) <= SQLITE_ROWS:
        return [step(name, values(frame))]
    parts = [step(f"{name}_{i}", values(p)) for i, p in enumerate(frame.iter_slices(SQLITE_ROWS))]
    whole = exp.union(*(select([exp.Star()], part.alias) for part in parts), distinct=False)
    return [*parts, step(name, whole)]


def _staged(plan: Plan, origin: Node) -> Query:
    steps = plan.steps(origin, [exp.Column(this=exp.Star(), table=exp.to_identifier("data"))])
    outputs = plan.named_outputs()
    working = columns(node.alias for step in steps.values() for node in step.expressions[1:])
    return pipeline(steps, select([exp.Star(except_=working), *outputs], list(steps)[-1]))


def _nested(plan: Plan, origin: Node, dialect: str) -> Query:
    """A subquery for each output, so that the working columns neither show nor count toward the
    engine's limit on columns."""
    picked: list[Node] = [exp.Column(this=exp.Star(), table=exp.to_identifier("data"))]
    for name, output in plan.outputs.items():
        inner = _stages_for([output], plan.stages, dialect)
        picked.append(named(exp.Subquery(this=inner), name, quoted=True))
    origin.set("alias", exp.TableAlias(this=exp.to_identifier("data")))
    query = select(picked, origin)
    query.set("joins", plan.joins)
    return query


def _stages_for(nodes: list[Node], stages: list[tuple[str, list[Node]]], dialect: str) -> Query:
    """A SELECT of the nodes, over only those columns of the stages that they need."""
    query = exp.Select(expressions=nodes)
    needed = dict.fromkeys(c.name for n in nodes for c in n.find_all(exp.Column) if not c.table)
    for index in reversed(range(len(stages))):
        stage, defined = stages[index]
        if own := {node.alias: node for node in defined if node.alias in needed}:
            picked = [own[name].copy() if name in own else column(name) for name in needed]
            inner = _stages_for(picked, stages[:index], dialect)
            if (
                dialect in TESTED
            ):  # OFFSET keeps the engine from copying a stage into each use of it
                inner.set("offset", exp.Offset(expression=integer(0)))
            if dialect == "sqlite":  # which has no OFFSET without a LIMIT
                inner.set("limit", exp.Limit(expression=integer(-1)))
            alias = exp.TableAlias(this=exp.to_identifier(stage))
            query.set("from_", exp.From(this=exp.Subquery(this=inner, alias=alias)))
            break
    return query
