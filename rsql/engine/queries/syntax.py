"""Small pieces of SQL, and templates to put them in."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, TypeAlias

import sqlglot
from sqlglot import exp

Node: TypeAlias = Any  # sqlglot renames its base classes between minor releases.
Query: TypeAlias = Any  # A query is a SELECT.
Steps: TypeAlias = dict[str, Query]
# PostgreSQL cuts a name at 63 bytes, and ours may gain a prefix and a number.
LONGEST_SLUG = 44


@cache
def _parsed(template: str) -> Node:
    tree = sqlglot.parse_one(template, read="duckdb")
    for key in tree.find_all(exp.Ordered):  # No default of the user's connection may decide.
        key.set("desc", bool(key.args.get("desc")))
        key.set("nulls_first", True)
    return tree


def fill(template: str, **parts: Node | list[Node] | float) -> Node:
    """Parse our own SQL, and put a node, a list of nodes or a number at each `$name`.

    Users' names and values enter only as nodes, so they are never parsed.
    """
    tree = _parsed(template).copy()
    seen = set()
    for slot in list(tree.find_all(exp.Placeholder)):
        part = parts[slot.name]
        if isinstance(part, int | float):
            part = double(part) if isinstance(part, float) else integer(part)
        elif slot.name in seen:
            part = [node.copy() for node in part] if isinstance(part, list) else part.copy()
        seen.add(slot.name)
        if isinstance(part, list) and isinstance(slot.parent, exp.Ordered):
            part = list(map(ascending, part))
        slot.replace(list(part) if isinstance(part, list) else part)
    return tree


def written(form: str, **parts: Node) -> Node:
    """Our own words go as they are, so that sqlglot does not translate them. A node stands at each
    `$x` and `$y`."""
    nodes = (
        parts[each[1]].copy() if each in ("$x", "$y") else exp.Var(this=each.strip())
        for each in re.split(r"(\$[xy])", form)
        if each.strip()
    )
    return reduce(lambda left, right: exp.Introducer(this=left, expression=right), nodes)


def ascending(node: Node) -> Node:
    return exp.Ordered(this=node, desc=False, nulls_first=True)


def pipeline(steps: Mapping[str, Query], last: Query) -> Query:
    """`WITH` the named steps."""
    ctes = [
        exp.CTE(this=step, alias=exp.TableAlias(this=exp.to_identifier(name)))
        for name, step in steps.items()
    ]
    earlier = last.args.get("with_")
    last.set("with_", exp.With(expressions=[*ctes, *(earlier.expressions if earlier else [])]))
    return last


def select(expressions: Sequence[Node], origin: str | Node) -> Query:
    origin = table(origin) if isinstance(origin, str) else origin
    return exp.Select(expressions=list(expressions), from_=exp.From(this=origin))


def where(query: Query, condition: Node) -> Query:
    return query.where(condition, copy=False)


def table(name: str) -> Node:
    return exp.Table(this=exp.Identifier(this=name, quoted=False))


def aliased(origin: Node, alias: str) -> Node:
    origin.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
    return origin


def slug(name: str, taken: Collection[str]) -> str:
    """A name like the user's that every database can hold, and that is not taken."""
    plain = "_".join(re.findall("[a-z0-9]+", name.lower()))[:LONGEST_SLUG] or "x"
    plain = f"x_{plain}" if plain[0].isdigit() else plain
    numbered = (f"{plain}_{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([plain], numbered) if each not in taken)


def column(name: str, owner: str | None = None, *, quoted: bool = False) -> Node:
    table = owner and exp.Identifier(this=owner, quoted=False)
    return exp.Column(this=exp.Identifier(this=name, quoted=quoted), table=table)


def columns(names: Iterable[str], owner: str | None = None) -> list[Node]:
    return [column(name, owner) for name in names]


def named(node: Node, name: str, *, quoted: bool = False) -> Node:
    return exp.Alias(this=node, alias=exp.Identifier(this=name, quoted=quoted))


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function, expressions=list(arguments))


def integer(value: int) -> Node:
    return exp.Literal(this=str(value), is_string=False)


def double(value: float) -> Node:
    """It has an exponent, since engines take a bare 0.94 for a decimal."""
    if math.isfinite(value):
        digits = repr(float(value)).removesuffix(".0")
        return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
    return cast(exp.Literal.string("-Infinity" if value < 0 else "Infinity"), "DOUBLE")


def text(value: str) -> Node:
    if "\0" not in value:
        return exp.Literal(this=value, is_string=True)
    head, _, tail = value.partition("\0")
    nul = exp.Chr(expressions=[integer(0)])
    return exp.DPipe(this=exp.DPipe(this=text(head), expression=nul), expression=text(tail))


def cast(node: Node, type_name: str) -> Node:
    return exp.Cast(this=node, to=_data_type(type_name).copy())


@cache
def _data_type(name: str) -> Node:
    return exp.DataType.build(name, dialect="duckdb")


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node, subject: Node = None) -> Node:
    tests = [exp.If(this=test, true=result) for test, result in branches]
    return exp.Case(this=subject, ifs=tests, default=otherwise) if tests else otherwise


def is_null(node: Node) -> Node:
    return exp.Is(this=node, expression=exp.Null())


def balanced(operator: type[Node], nodes: Sequence[Node]) -> Node:
    """Join nodes in a shallow tree: engines refuse expressions deeper than 1,000."""
    if len(nodes) <= 8:
        joined = nodes[0]
        for node in nodes[1:]:
            joined = operator(this=joined, expression=node)
        return joined
    halves = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
    return balanced(operator, [exp.Paren(this=balanced(operator, half)) for half in halves])


def total(nodes: Sequence[Node]) -> Node:
    return balanced(exp.Add, nodes)


def number_of(digits: Sequence[Node], bases: Sequence[int], *, in_doubles: bool) -> Node:
    """The digits as one number. Doubles cost DuckDB half, since it checks integers for overflow."""
    constant = double if in_doubles else integer
    *leading, units = digits
    shifted = [
        exp.Mul(this=digit, expression=constant(math.prod(bases[place + 1 :])))
        for place, digit in enumerate(leading)
    ]
    return total([*shifted, units])


def every(conditions: Sequence[Node]) -> Node:
    return balanced(exp.And, conditions) if conditions else exp.true()
