"""A model or a scorecard as one self-contained statement, for any SQL dialect."""

import math
import re
from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from rsql.encoding.columns import Column, Kind, sources_of
from rsql.engine.queries.dialects import DUCKDB, TESTED, Dialect, dialect_named
from rsql.engine.queries.scoring import Scoring
from rsql.engine.queries.statements import lookup, statement
from rsql.engine.queries.syntax import (
    Node,
    Query,
    call,
    column,
    fill,
    integer,
    named,
    select,
    where,
)
from rsql.errors import RsqlError, listing
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs


def select_statement(rule: AdditiveForm | Card, table: str, database: str, wanted: Outputs) -> str:
    dialect = dialect_named(database)
    sql = dialect.render(_query(rule, _table(table), dialect, wanted), pretty=True)
    tested = ", ".join(TESTED)
    warning = f"-- Untested: rsql runs its tests on {tested}, but not on {dialect.name}.\n"
    return sql if dialect.is_tested else warning + sql


def macro(form: AdditiveForm, name: str, wanted: Outputs) -> str:
    origin = exp.Table(this=call("query_table", column("rsql_source")))
    query = DUCKDB.render(_query(form, origin, DUCKDB, wanted))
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


def _query(rule: AdditiveForm | Card, origin: Node, dialect: Dialect, wanted: Outputs) -> Query:
    _check(rule, dialect)
    lookups: list[Node] = []

    def store(frame: pl.DataFrame) -> str:
        name = f"rsql_lookup_{len(lookups)}"
        lookups.extend(lookup(name, frame, dialect))
        return name

    def read(source: Column) -> Node:
        return column(source.name, "data", quoted=True)

    plan = rule.plan(wanted.names) if isinstance(rule, Card) else rule.plan(wanted)
    guard = _names_are_free(origin.copy(), wanted.names)
    query = statement(Scoring(plan, dialect, read, store).staged(), origin, dialect)
    where(query, guard)
    if lookups:
        query.set("with_", exp.With(expressions=[*lookups, *query.ctes]))
    return query


def _names_are_free(origin: Node, names: Sequence[str]) -> Node:
    """It is always true, but a name that the table has too is ambiguous in it. So the query stops,
    where it would have put the new values under another name, behind the old."""
    origin.set("alias", exp.TableAlias(this=exp.to_identifier("your_table")))
    new = exp.Select(expressions=[named(integer(1), each, quoted=True) for each in names])
    both = select([column(each, quoted=True) for each in names], origin)
    both.set("joins", [exp.Join(this=new.subquery("must_be_new", copy=False), kind="CROSS")])
    return exp.Not(this=exp.Exists(this=where(both, fill("1 = 0"))))


def _check(rule: AdditiveForm | Card, dialect: Dialect) -> None:
    """Refuse what the database would get wrong."""
    names = [each.name for each in sources_of(rule.columns)]
    folded = [name.lower() for name in names]
    if dialect.ignores_case and len(set(folded)) < len(folded):
        twins = [name for name in names if folded.count(name.lower()) > 1]
        raise RsqlError(
            f"{dialect.name} cannot tell {listing(twins)} apart, since it ignores case. Rename "
            "one and fit again."
        )
    for attribute in rule.attributes if dialect.ignores_padding else ():
        if attribute.column.kind is Kind.TEXT and attribute.symbols.str.ends_with(" ").any():
            raise RsqlError(
                f"A label of {attribute.name!r} ends in a space, which {dialect.name} ignores "
                "when it compares text. Trim the column, and fit again."
            )
    classes = [] if isinstance(rule, Card) or rule.is_number else rule.classes.symbols.to_list()
    if not dialect.has_infinity and {math.inf, -math.inf} & set(classes):
        raise RsqlError(
            f"{dialect.name} has no infinity, which is a class. Cast the target to text."
        )
