"""A query's text, with a line for each branch of a CASE and for each part of a sum, and with lists
wrapped. sqlglot's own layout takes two lines for a branch, and one for each item."""

import textwrap
from typing import Any

import sqlglot
from sqlglot import exp

from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.syntax import Node, Query

WIDTH = 96


def laid_out(query: Query, dialect: Dialect) -> str:
    writer = sqlglot.Dialect.get_or_raise(dialect.name).generator()
    for own in [x for each in query.find_all(exp.Select) for x in each.expressions]:
        if isinstance(own, exp.Alias) and not own.find(exp.Select):
            own.set("this", exp.Var(this=_lines(own.this, writer)))
    return dialect.render(query, pretty=True)


def _flat(node: Node, writer: Any) -> str:
    """A line break in a user's text must not be indented, so it is marked as sqlglot marks it."""
    return str(writer.sql(node)).replace("\n", writer.SENTINEL_LINE_BREAK)


def _lines(node: Node, writer: Any) -> str:
    flat = _flat(node, writer)
    if len(flat) <= WIDTH - 30:
        return flat
    if isinstance(node, exp.Case):
        head = f"CASE {_flat(node.this, writer)}" if node.this else "CASE"
        branches = [
            f"WHEN {_flat(each.this, writer)} THEN {_lines(each.args['true'], writer)}"
            if each.args["true"].find(exp.Case)
            else f"WHEN {_flat(each.this, writer)} THEN {_flat(each.args['true'], writer)}"
            for each in node.args["ifs"]
        ]
        if otherwise := node.args.get("default"):
            branches.append(f"ELSE {_lines(otherwise, writer)}")
        return "\n".join([head, *(_indented(each) for each in branches), "END"])
    if isinstance(node, exp.Add):
        return f"{_lines(node.this, writer)}\n+ {_lines(node.expression, writer)}"
    if isinstance(node, exp.Paren) and isinstance(node.this, exp.Add):
        return f"(\n{_indented(_lines(node.this, writer))}\n)"
    return _with_wrapped_lists(node, flat, writer)


def _with_wrapped_lists(node: Node, flat: str, writer: Any) -> str:
    """Only lists of numbers are wrapped, since a text may hold a comma and a space."""
    for own in node.find_all(exp.Array):
        if all(isinstance(each, exp.Literal) and each.is_number for each in own.expressions):
            items = ", ".join(each.this for each in own.expressions)
            if len(items) > WIDTH:
                wrapped = textwrap.fill(items, WIDTH, break_on_hyphens=False)
                flat = flat.replace(items, f"\n{_indented(wrapped)}\n", 1)
    return flat


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
