"""A model or a scorecard as one self-contained statement, for any SQL dialect."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from rsql._util.display import unused_name
from rsql.encoding.columns import Column, Kind, sources_of
from rsql.encoding.summaries import AsOf, Relationship
from rsql.engine.queries.dialects import DUCKDB, TESTED, Dialect, dialect_named
from rsql.engine.queries.layout import laid_out
from rsql.engine.queries.readable import Readable
from rsql.engine.queries.statements import lookup, statement
from rsql.engine.queries.summaries import Summing
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    call,
    column,
    fill,
    integer,
    named,
    pipeline,
    select,
    slug,
    table,
    where,
)
from rsql.engine.queries.values import Read
from rsql.errors import RsqlError, listing
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs

# A table that is named as dbt names it goes into the query as it is.
_REFERENCE = re.compile(r"\{\{.*\}\}")


class RelatedTable(NamedTuple):
    """The database has it under this `name`."""

    relationship: Relationship
    name: str
    as_of: AsOf


def select_statement(
    rule: AdditiveForm | Card,
    name: str,
    database: str,
    wanted: Outputs,
    related: Sequence[RelatedTable],
) -> str:
    dialect = dialect_named(database)
    wanted = wanted._replace(names=_legal(wanted.names, dialect))
    query = _query(rule, _table(name), dialect, wanted, related)
    for number in list(query.find_all(exp.Literal)) if dialect.casts_doubles else ():
        if number.is_number and "e" in number.this:
            number.replace(exp.Var(this=f"({number.this})::DOUBLE"))
    sql = laid_out(query, dialect)
    references = [each for each in (name, *(x.name for x in related)) if _REFERENCE.fullmatch(each)]
    sql = _as_a_template(sql, references) if references else sql
    if not dialect.is_tested:
        tested = ", ".join(TESTED)
        sql = f"-- Untested: rsql runs its tests on {tested}, but not on {dialect.name}.\n{sql}"
    if (size := len(sql.encode())) > dialect.most_bytes:
        raise RsqlError(
            f"The query would have {size:,} bytes, and {dialect.name} takes "
            f"{dialect.most_bytes:,}. Fit a smaller model, with interactions=0 or max_terms, or "
            "score the rows with predict and load the result."
        )
    return sql


def _legal(names: Sequence[str], dialect: Dialect) -> list[str]:
    """A character that the database takes in no name becomes an underscore."""
    if dialect.illegal_in_names is None:
        return list(names)
    legal: list[str] = []
    for name in names:
        legal.append(unused_name(re.sub(dialect.illegal_in_names, "_", name)[:290], set(legal)))
    return legal


def _as_a_template(sql: str, references: Sequence[str]) -> str:
    """Anything else that looks like Jinja is a user's text, and must stay so."""
    sql = re.sub(r"\{(?=[{%#])", "{{ '{' }}", sql)
    for reference in references:
        sql = sql.replace(_stand_in(reference), reference)
    return sql


def _stand_in(reference: str) -> str:
    return f"rsql_reference_{reference.encode().hex()}_"


def macro(form: AdditiveForm, name: str, wanted: Outputs) -> str:
    origin = exp.Table(this=call("query_table", column("rsql_source")))
    query = DUCKDB.render(_query(form, origin, DUCKDB, wanted, ()))
    quoted = exp.to_identifier(name, quoted=True).sql("duckdb")
    return f"CREATE OR REPLACE TEMP MACRO {quoted}(rsql_source) AS TABLE {query}"


def _table(name: str) -> Node:
    """Dots separate schema and table, except inside double quotes or in a path."""
    part = r'"(?:[^"]|"")+"|[^."]+'
    if not name:
        raise RsqlError("The table's name is empty. Give the name of the table to predict on.")
    if _REFERENCE.fullmatch(name):
        return table(_stand_in(name))
    is_path, parts = "/" in name and '"' not in name, [name]
    if not is_path and re.fullmatch(rf"(?:{part})(?:\.(?:{part})){{0,2}}", name):
        parts = re.findall(part, name)
        parts = [each[1:-1].replace('""', '"') if each.startswith('"') else each for each in parts]
    names = (exp.to_identifier(each, quoted=True) for each in reversed(parts))
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))


def _by_name(owner: str) -> Read:
    return lambda source: column(source.name, owner, quoted=True)


def _query(
    rule: AdditiveForm | Card,
    origin: Node,
    dialect: Dialect,
    wanted: Outputs,
    related: Sequence[RelatedTable],
) -> Query:
    _check(rule, dialect)
    steps, joins, summaries = _summed(sources_of(rule.columns), origin, dialect, related)
    lookups: list[Node] = []

    def store(frame: pl.DataFrame) -> str:
        name = f"rsql_lookup_{len(lookups)}"
        lookups.extend(lookup(name, frame, dialect))
        return name

    def read(source: Column) -> Node:
        return summaries[source.name].copy() if source.summary else _by_name("data")(source)

    plan = rule.plan(wanted.names) if isinstance(rule, Card) else rule.plan(wanted)
    guard = _names_are_free(origin.copy(), wanted.names)
    labels = [] if isinstance(rule, Card) or rule.is_number else rule.classes.labels
    staged = Readable(plan, dialect, read, store, labels=labels).staged()
    query = statement(staged._replace(joins=[*joins, *staged.joins]), origin, dialect)
    where(query, guard)
    if lookups:
        query.set("with_", exp.With(expressions=[*lookups, *query.ctes]))
    return pipeline(steps, query) if steps else query


def _summed(
    read: Sequence[Column], origin: Node, dialect: Dialect, related: Sequence[RelatedTable]
) -> tuple[Steps, list[Node], dict[str, Node]]:
    """The steps that sum up the related tables, their joins, and each summary by its name."""
    steps, joins, values = dict[str, Query](), [], dict[str, Node]()
    for relationship, name, as_of in related:
        own = [x for x in read if x.summary and x.summary.table == relationship.name]
        summing = Summing(relationship, own, as_of, dialect)
        step = slug(f"rsql {relationship.name} summaries", steps)
        probes = None
        if relationship.time and isinstance(as_of, Column):
            probes = summing.probes(origin.copy(), _by_name).subquery(copy=False)
        rows = slug(f"rsql {relationship.name} rows", [*steps, step])
        steps[rows] = summing.pairs(probes, _table(name), _by_name("related"))
        steps[step] = summing.grouped(rows)
        joins.append(summing.join(table(step), step, _by_name("data")))
        values |= summing.values(step, _by_name("data"))
    return steps, joins, values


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
    read = sources_of(rule.columns) if isinstance(rule, Card) else rule.inputs
    names = [each.name for each in read if not each.summary]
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
