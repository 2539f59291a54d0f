"""A plan as SQL: read the values, find their codes, look up the terms, and work out each stage."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, n_codes, split_codes
from rsql.encoding.columns import Column, Kind
from rsql.encoding.grid import Binner
from rsql.encoding.target import Classes
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.statements import Staged
from rsql.engine.queries.syntax import (
    Node,
    Steps,
    call,
    case,
    cast,
    column,
    columns,
    double,
    every,
    fill,
    integer,
    is_null,
    named,
    number_of,
    table,
    text,
    total,
)
from rsql.engine.queries.values import (
    Read,
    bin_key,
    binners,
    canonical,
    code_of,
    comparable,
    is_among,
    key_inputs,
    stored_value,
)
from rsql.scoring.routes import Formula, Lookup, Plan, Term

# A term with more values is looked up by a join: a CASE of 50,000 branches is a thousand times
# slower.
INLINE_VALUES = 512
MOST_JOINS = 60  # SQLite stops at 64 tables.
# Up to here DuckDB indexes a list, which costs less than a join and the sort that it then needs.
LIST_SLOTS = 8192
# A look-up costs more than joining codes, until the list is so long that passing it around does.
MERGED_SLOTS = 128


_OPERATORS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "%": exp.Mod, "<": exp.LT, ">=": exp.GTE}

# A store keeps a lookup table, and gives its name.
Store = Callable[[pl.DataFrame], str]


@dataclass
class Scoring:
    """Translates a plan, over the table aliased `data`.

    If it `is_tuned`, it gives up plain SQL for speed in DuckDB, and needs the columns' types.
    """

    plan: Plan
    dialect: Dialect
    read: Read
    store: Store
    is_tuned: bool = False

    def staged(self) -> Staged:
        values = [
            value
            for a, index in self._slots.items()
            for value in key_inputs(
                a, self._binners[index], self.dialect, f"rsql_value_{index}", self._stored(a.column)
            )
        ]
        for index, (constants, terms) in enumerate(self.plan.lookups):
            aliases = [self._joined[t.attributes] for t in terms if t.attributes in self._joined]
            for t in range(len(constants) if aliases else 0):
                adds = (column(f"adds_{index}_{t}", alias) for alias in aliases)
                found = total([call("COALESCE", each, double(0)) for each in adds])
                values.append(named(found, f"rsql_joined_{index}_{t}"))
        features = enumerate(self.plan.features)
        values += (named(self._stored(x), f"rsql_feature_{index}") for index, x in features)
        if exposure := self.plan.exposure:
            own = cast(canonical(exposure, self.dialect, self._stored(exposure)), "DOUBLE")
            values.append(named(own, "rsql_exposure"))
        coded = () if self.plan.pointed else self._slots.items()
        stages = {"code": [named(self._code(a), f"rsql_code_{index}") for a, index in coded]}
        for name, formulas in self.plan.stages.items():
            stages[name] = [named(self.sql(x), f"rsql_{own}") for own, x in formulas.items()]
        later = [(f"rsql_{name}", nodes) for name, nodes in stages.items() if nodes]
        outputs = {name: self.sql(formula) for name, formula in self.plan.outputs.items()}
        return Staged([("rsql_value", values), *later], self._joins(), outputs)

    def steps_to_sum(self, origin: Node, carried: list[Node]) -> Steps:
        """Under an aggregate and over a join, DuckDB would write each stage out in those that read
        it, and plan for minutes. It does not look through an UNNEST."""
        steps = self.staged().steps(origin, carried)
        if self.dialect == DUCKDB:
            steps["rsql_fenced"] = fill(f"SELECT *, UNNEST([1]) AS fence FROM {list(steps)[-1]}")
        return steps

    def sql(self, formula: Formula | float | None) -> Node:
        """It may read the columns of every stage."""
        if not isinstance(formula, Formula):
            return self.dialect.literal(formula)
        sql, dialect = self.sql, self.dialect
        match formula.parts:
            case "given", node:
                return node.copy()
            case "read", name:
                return column(f"rsql_{name}")
            case "lookup", index, output:
                return self._looked_up(index, output)
            case "points", attribute, points:
                return _points(attribute, points.tolist(), self._value(attribute), dialect)
            case "step", x, edges, values:
                below = (exp.LT(this=sql(x), expression=double(edge)) for edge in edges)
                return case(zip(below, map(double, values), strict=False), double(values[-1]))
            case "exp", x:  # PostgreSQL raises an error where a result would underflow.
                return fill("CASE WHEN $x > -600 THEN EXP($x) ELSE 0e0 END", x=sql(x))
            case "duration", x:
                return dialect.duration(cast(call("ROUND", sql(x)), "BIGINT"))
            case "whole", x:
                return cast(sql(x), "BIGINT")
            case "sum", *parts:
                return total([*map(sql, parts)] or [cast(double(0), "DOUBLE")])
            case "greatest", *parts:
                return _greatest([*map(sql, parts)], dialect)
            case "all", *tests:
                return every([*map(sql, tests)])
            case "if", test, then, otherwise:
                return case([(sql(test), sql(then))], sql(otherwise))
            case "first", tests, order:
                return self._first(tests, [*map(integer, order)])
            case "class", Formula(parts=("first", tests, order)), classes:
                return self._first(tests, [_class_literal(classes, t, dialect) for t in order])
            case "text", x, texts:
                branches = [(integer(key), dialect.text(each)) for key, each in texts.items()]
                return case(branches, exp.Null(), sql(x))
            case ("no_text",):
                return cast(exp.Null(), "TEXT")
        sign, *operands = formula.parts
        left, right = (
            exp.Paren(this=x) if isinstance(x, exp.Binary) else x for x in map(sql, operands)
        )
        if sign == "/":  # Both sides are doubles, so no dialect needs a cast.
            return exp.Div(this=left, expression=right, typed=True)
        return _OPERATORS[sign](this=left, expression=right)

    def _stored(self, source: Column) -> Node:
        return stored_value(source, self.dialect, self.read)

    def _value(self, attribute: Attribute) -> str:
        return f"rsql_value_{self._slots[attribute]}"

    def _first(self, tests: Sequence[Formula], results: Sequence[Node]) -> Node:
        return case(zip(map(self.sql, tests), results[:-1], strict=True), results[-1])

    @cached_property
    def _terms(self) -> dict[AttributeSet, Term]:
        return {term.attributes: term for each in self.plan.lookups for term in each.terms}

    @cached_property
    def _joined(self) -> dict[AttributeSet, str]:
        """The terms that are looked up by a join, each with the alias of its table."""

        def is_listed(term: Term) -> bool:
            is_quick = all(len(a.symbols) <= INLINE_VALUES for a in term.attributes)
            return self._has_lists(term) and is_quick and n_codes(term.attributes) <= LIST_SLOTS

        terms = (term for term in self._terms.values() if term.lines is None)
        large = [term for term in terms if len(term.values) > INLINE_VALUES and not is_listed(term)]
        largest = sorted(large, key=lambda term: -len(term.values))[:MOST_JOINS]
        return {term.attributes: f"lookup_{index}" for index, term in enumerate(largest)}

    def _has_lists(self, term: Term) -> bool:
        """Whether its cells can be found with no join, however many they are."""
        return self.dialect == DUCKDB

    @cached_property
    def _slots(self) -> dict[Attribute, int]:
        """The number of each attribute that is read in line."""
        inline = [a for subset in self._terms if subset not in self._joined for a in subset]
        return {a: index for index, a in enumerate(dict.fromkeys([*inline, *self.plan.pointed]))}

    @cached_property
    def _binners(self) -> list[Binner | None]:
        attributes = list(self._slots)
        return binners(attributes, self.dialect) if self.is_tuned else [None] * len(attributes)

    def _code(self, attribute: Attribute) -> Node:
        slot = self._slots[attribute]
        return bin_key(attribute, self._binners[slot], self.dialect, f"rsql_value_{slot}")

    def _joins(self) -> list[Node]:
        tables: dict[AttributeSet, dict[str, Any]] = {subset: {} for subset in self._joined}
        for index, lookup in enumerate(self.plan.lookups):
            for term in (each for each in lookup.terms if each.attributes in tables):
                adds = enumerate(term.contributions.T)
                tables[term.attributes] |= {f"adds_{index}_{t}": each for t, each in adds}
        joins = []
        for subset, alias in self._joined.items():
            probes = self._probes(self._terms[subset])
            keys = {name: key for name, (_, key) in probes.items()}
            stored = table(self.store(pl.DataFrame(keys | tables[subset])))
            stored.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
            matches = [exp.EQ(this=x, expression=column(k, alias)) for k, (x, _) in probes.items()]
            joins.append(exp.Join(this=stored, side="LEFT", on=every(matches)))
        return joins

    def _probes(self, term: Term) -> dict[str, tuple[Node, Any]]:
        """For each key of a term's table, what a row is matched by, and the cells' values."""
        probes: dict[str, tuple[Node, Any]] = {}
        for place, codes in enumerate(split_codes(term.attributes, term.values)):
            attribute = term.attributes[place]
            value = comparable(attribute, self.dialect, self._stored(attribute.column))
            if not attribute.is_plain:
                probes[f"code_{place}"] = code_of(attribute, value, self.dialect), codes
                continue
            # It joins on equality alone, since PostgreSQL cannot hash IS NOT DISTINCT FROM.
            filled = call("COALESCE", value.copy(), self.dialect.literal(attribute.symbols[0]))
            present = case([(is_null(value), integer(0))], integer(1))
            probes[f"value_{place}"] = filled, attribute.symbols.gather(np.maximum(codes - 1, 0))
            probes[f"present_{place}"] = present, (codes != MISSING).astype(np.int64)
        return probes

    def _looked_up(self, index: int, t: int) -> Node:
        constants, terms = self.plan.lookups[index]
        constant = cast(double(constants[t]), "DOUBLE")
        parts = [constant] if constants[t] or not self.is_tuned else []
        inline = [term for term in terms if term.attributes not in self._joined]
        if len(inline) < len(terms):
            parts.append(column(f"rsql_joined_{index}_{t}"))
        return total([*parts, *self._inline(inline, t)] or [constant])

    def _inline(self, terms: Sequence[Term], t: int) -> list[Node]:
        adds = (self._adds(term, t) for term in terms if term.contributions[:, t].any())
        return [*adds, *(self._rise(x, t) for x in terms if x.lines and x.lines.slopes[:, t].any())]

    def _rise(self, term: Term, t: int) -> Node:
        """What the lines add, beyond the starts of their cells."""
        assert term.lines
        slot, (slopes, lows) = self._slots[term.attributes[0]], term.lines
        x = cast(column(f"rsql_value_{slot}"), "DOUBLE")
        line = "$slope * ($x - $low)"
        branches = [
            (integer(term.values[i]), fill(line, slope=slopes[i, t], x=x.copy(), low=lows[i]))
            for i in np.flatnonzero(slopes[:, t])
        ]
        return case(branches, double(0), column(f"rsql_code_{slot}"))

    def _adds(self, term: Term, t: int) -> Node:
        subset, adds = term.attributes, term.contributions[:, t]
        codes = columns(f"rsql_code_{self._slots[attribute]}" for attribute in subset)
        code = number_of(codes, [a.size for a in subset], in_doubles=self.is_tuned)
        if self.dialect == DUCKDB and n_codes(subset) <= LIST_SLOTS:
            dense = np.zeros(n_codes(subset))
            dense[term.values] = adds
            listed = exp.Array(expressions=[double(each) for each in dense.tolist()])
            place = cast(exp.Add(this=code, expression=integer(1)), "BIGINT")
            return call("LIST_EXTRACT", listed, place)
        cells = zip(term.values.tolist(), adds.tolist(), strict=True)
        return case([(integer(value), double(x)) for value, x in cells if x], double(0), code)


def over_source(plan: Plan, dialect: Dialect, store: Store) -> Scoring:
    """Score the engine's own `source`, whose types are known."""
    is_tuned = dialect == DUCKDB and not plan.pointed
    if is_tuned and len(plan.lookups) == 1:
        ((constants, terms),) = plan.lookups
        plan = replace(plan, lookups=[Lookup(constants, _merged(terms))])
    return Scoring(plan, dialect, lambda x: column(x.alias, "data"), store, is_tuned)


def _merged(terms: Sequence[Term]) -> list[Term]:
    """The same scores from fewer look-ups, since small terms are joined."""
    merged: list[Term] = []
    most = min(MERGED_SLOTS, INLINE_VALUES)
    for term in sorted((x for x in terms if not x.lines), key=lambda x: n_codes(x.attributes)):
        if merged and n_codes(merged[-1].attributes + term.attributes) <= most:
            merged[-1] = merged[-1].joined(term)
        else:
            merged.append(term)
    return [*merged, *(term for term in terms if term.lines)]


def _greatest(nodes: list[Node], dialect: Dialect) -> Node:
    if len(nodes) > 100:  # SQLite allows few more arguments.
        half = len(nodes) // 2
        nodes = [_greatest(nodes[half:], dialect), _greatest(nodes[:half], dialect)]
    return call(dialect.greatest, *nodes)


def _points(attribute: Attribute, table: list[int], name: str, dialect: Dialect) -> Node:
    """A reader can find each line of the printed scorecard in this CASE."""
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
            if (twin := attribute.twin_of.get(edge)) is not None:
                below = every([below, exp.NEQ(this=column(name), expression=double(twin))])
            branches.append((below, table[code]))
        rest = table[len(attribute.edges) + 1]
    return case([(test, integer(points)) for test, points in branches], integer(rest))


def _class_literal(classes: Classes, t: int, dialect: Dialect) -> Node:
    """A class in the target's own type."""
    kind, dtype, symbol = classes.column.kind, classes.column.dtype, classes.symbols[t]
    if kind is Kind.BOOLEAN:
        return dialect.boolean(bool(symbol))
    if kind is Kind.DURATION:
        return cast(text(f"{symbol / 1e6} seconds"), "INTERVAL")
    if kind.is_time or kind is Kind.TIME:
        spelt = text(classes.labels[t])
        type_name = dialect.timestamp_type if kind is Kind.TIMESTAMP else kind.upper()
        return cast(spelt, type_name) if dialect.casts_times else spelt
    if isinstance(dtype, pl.Decimal):
        return cast(dialect.literal(symbol), f"DECIMAL({dtype.precision or 38}, {dtype.scale})")
    fallback = {Kind.INTEGER: "BIGINT", Kind.FLOAT: "DOUBLE"}.get(kind)
    number = dialect.class_types.get(dtype.base_type(), fallback)
    return cast(dialect.literal(symbol), number) if number else dialect.literal(symbol)
