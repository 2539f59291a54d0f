"""A model or a scorecard as one self-contained statement, for any SQL dialect."""

import math
import re

import polars as pl
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from rsql._util import checks
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Kind
from rsql.engine.queries import points
from rsql.engine.queries.dialects import PADDING, TESTED
from rsql.engine.queries.scoring import Scoring
from rsql.engine.queries.statements import lookup, statement
from rsql.engine.queries.syntax import NO_INFINITY, Node, Query, call, column, render
from rsql.errors import RsqlError, listing
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs

_IGNORE_CASE = ("duckdb", "spark", "sqlite", "mysql", "bigquery", "redshift", "trino", "tsql")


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
    _check(rule, dialect)
    lookups: list[Node] = []

    def store(frame: pl.DataFrame) -> str:
        name = f"rsql_lookup_{len(lookups)}"
        lookups.extend(lookup(name, frame, dialect))
        return name

    def read(attribute: Attribute) -> Node:
        return column(attribute.name, "data", quoted=True)

    if isinstance(rule, Card):
        plan = points.plan(rule, dialect, read, wanted.names)
    else:
        options = wanted.probabilities, wanted.contributions
        plan = Scoring(rule, dialect, read, store, False, *options).plan(wanted)
    query = statement(plan, origin, dialect)
    if lookups:
        query.set("with_", exp.With(expressions=[*lookups, *query.ctes]))
    return query


def _check(rule: AdditiveForm | Card, dialect: str) -> None:
    """Refuse what the database would get wrong."""
    names = [each.name for each in rule.columns]
    folded = [name.lower() for name in names]
    if dialect in _IGNORE_CASE and len(set(folded)) < len(folded):
        twins = [name for name in names if folded.count(name.lower()) > 1]
        raise RsqlError(
            f"{dialect} cannot tell {listing(twins)} apart, since it ignores case. Rename one "
            "and fit again."
        )
    for attribute in rule.attributes if dialect in PADDING else ():
        if attribute.column.kind is Kind.TEXT and attribute.symbols.str.ends_with(" ").any():
            raise RsqlError(
                f"A label of {attribute.name!r} ends in a space, which {dialect} ignores when it "
                "compares text. Trim the column, and fit again."
            )
    classes = [] if isinstance(rule, Card) or rule.is_number else rule.classes.symbols.to_list()
    if dialect in NO_INFINITY and {math.inf, -math.inf} & set(classes):
        raise RsqlError(f"{dialect} has no infinity, which is a class. Cast the target to text.")
