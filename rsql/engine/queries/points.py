"""A scorecard as a query, in which a reader can find each line of the printed table."""

from collections import defaultdict

from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute
from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.plans import Plan, Read, greatest
from rsql.engine.queries.syntax import (
    Node,
    case,
    cast,
    column,
    columns,
    fill,
    integer,
    is_null,
    named,
    total,
)
from rsql.engine.queries.values import comparable, is_among
from rsql.scoring.card import Card


def plan(card: Card, dialect: Dialect, read: Read, names: list[str]) -> Plan:
    """`names` are those of the score and of each reason."""
    values, points = [], []
    for index, (attribute, table) in enumerate(zip(card.attributes, card.points, strict=True)):
        value = f"rsql_value_{index}"
        values.append(named(comparable(attribute, dialect, read(attribute)), value))
        looked_up = _points(attribute, table.tolist(), value, dialect)
        points.append(named(looked_up, f"rsql_points_{index}"))
    stages = [("rsql_valued", values), ("rsql_pointed", points)]
    score = total([integer(card.base), *columns(each.alias for each in points)])
    outputs = {names[0]: cast(score, "BIGINT")}
    if reasons := min(len(names) - 1, len(points)):
        stages += _reason_stages(card, reasons, dialect)
    for rank, name in enumerate(names[1:], 1):
        outputs[name] = (
            _reason(card, rank, dialect) if rank <= reasons else cast(exp.Null(), "TEXT")
        )
    return Plan(stages, [], outputs)


def _points(attribute: Attribute, table: list[int], name: str, dialect: Dialect) -> Node:
    branches, rest = [(is_null(column(name)), table[MISSING])], 0
    if attribute.edges is None:
        alike: dict[int, list[str | float]] = defaultdict(list)
        for symbols, points in zip(attribute.members, table[1:-1], strict=True):
            alike[points] += symbols
        branches += [(is_among(column(name), alike[p], dialect), p) for p in sorted(alike) if p]
    else:
        for special, code in attribute.special_codes.items():
            branches.append((is_among(column(name), [special], dialect), table[code]))
        for code, edge in enumerate(attribute.edges, 1):
            below = exp.LT(this=column(name), expression=dialect.double(edge))
            branches.append((below, table[code]))
        rest = table[len(attribute.edges) + 1]
    return case([(test, integer(points)) for test, points in branches], integer(rest))


def _reason_stages(card: Card, reasons: int, dialect: Dialect) -> list[tuple[str, list[Node]]]:
    """The greatest claim, then each time the greatest below the last: see `Card.offsets`."""
    claims = [
        fill(f"$offset - $stride * rsql_points_{i} AS rsql_claim_{i}", offset=o, stride=card.stride)
        for i, o in enumerate(card.offsets)
    ]
    stages, left = [("rsql_claimed", claims)], columns(each.alias for each in claims)
    for rank in range(1, reasons + 1):
        name = f"rsql_reason_{rank}"
        stages.append(
            (f"rsql_ranked_{rank}", [named(greatest([integer(0), *left], dialect), name)])
        )
        left = [fill(f"CASE WHEN {c.alias} < {name} THEN {c.alias} ELSE 0 END") for c in claims]
    return stages


def _reason(card: Card, rank: int, dialect: Dialect) -> Node:
    claim = f"rsql_reason_{rank}"
    branches = [(integer(r), dialect.text(name)) for r, name in card.names_by_remainder.items()]
    name = case(branches, exp.Null(), fill(f"{claim} % {card.stride}"))
    return fill(f"CASE WHEN {claim} >= {card.stride} THEN $name END", name=name)
