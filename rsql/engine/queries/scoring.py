"""A model as a query: code the values, add up each class's score, and pick the best class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, Floats, n_codes, split_codes
from rsql.encoding.columns import Column, Kind
from rsql.encoding.grid import Aid
from rsql.encoding.target import Classes
from rsql.engine.queries import bins
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.plans import Plan, Read, Store, from_source, greatest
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
from rsql.engine.queries.values import code_of, comparable
from rsql.scoring.form import TIE, AdditiveForm, Outputs, Term

# A term with more values is looked up by a join: a CASE of 50,000 branches is a thousand times
# slower.
INLINE_VALUES = 512
MOST_JOINS = 60  # SQLite stops at 64 tables
# Up to here DuckDB indexes a list, which costs less than a join and the sort that it then needs.
LIST_SLOTS = 8192
# A look-up costs more than joining codes, until the list is so long that passing it around does.
MERGED_SLOTS = 128


@dataclass
class Scoring:
    """Builds the stages of a scoring query over the table aliased `data`.

    `is_tuned` gives up plain SQL for speed in DuckDB, and needs the columns' types to be known.
    The last two add stages for each class's probability, and for each column's contribution.
    """

    form: AdditiveForm
    dialect: Dialect
    read: Read
    store: Store
    is_tuned: bool = False
    needs_chances: bool = False
    needs_shares: bool = False

    @cached_property
    def joined(self) -> list[Term]:
        def is_listed(term: Term) -> bool:
            is_quick = all(len(a.symbols) <= INLINE_VALUES for a in term.attributes)
            return self.dialect == DUCKDB and is_quick and n_codes(term.attributes) <= LIST_SLOTS

        large = [t for t in self.form.terms if len(t.values) > INLINE_VALUES and not is_listed(t)]
        return sorted(large, key=lambda term: -len(term.values))[:MOST_JOINS]

    @cached_property
    def slots(self) -> dict[Attribute, int]:
        """The number of each attribute that is coded in line."""
        inline = (a for term in self.form.terms if term not in self.joined for a in term.attributes)
        return {attribute: index for index, attribute in enumerate(dict.fromkeys(inline))}

    @cached_property
    def grids(self) -> list[Aid | None]:
        attributes = list(self.slots)
        return bins.grids(attributes, self.dialect) if self.is_tuned else [None] * len(attributes)

    def names(self, kind: str) -> list[str]:
        """Of the columns that hold each class's "score", "odds" or "merit"."""
        return [f"rsql_{kind}_{t}" for t in range(len(self.form.constants))]

    def joins(self) -> list[Node]:
        joins = []
        for index, term in enumerate(self.joined):
            alias, keys, matches = f"lookup_{index}", {}, []
            for place, (attribute, codes) in enumerate(
                zip(term.attributes, split_codes(term.attributes, term.values), strict=True)
            ):
                value = comparable(attribute, self.dialect, self.read(attribute))
                probes: dict[str, tuple[Node, Any]]
                if not attribute.is_plain:
                    probes = {f"code_{place}": (code_of(attribute, value, self.dialect), codes)}
                else:
                    # Equality alone, since PostgreSQL cannot hash a join on IS NOT DISTINCT FROM.
                    stand_in = self.dialect.literal(attribute.symbols[0])
                    present = case([(is_null(value.copy()), integer(0))], integer(1))
                    symbols = attribute.symbols.gather(np.maximum(codes - 1, 0))
                    probes = {
                        f"value_{place}": (call("COALESCE", value, stand_in), symbols),
                        f"present_{place}": (present, (codes != MISSING).astype(np.int64)),
                    }
                for name, (probe, key) in probes.items():
                    keys[name] = key
                    matches.append(exp.EQ(this=probe, expression=column(name, alias)))
            adds = {f"adds_{t}": each for t, each in enumerate(term.contributions.T)}
            adds |= {"share": self.form.share(term)} if self.needs_shares else {}
            lookup = table(self.store(pl.DataFrame({**keys, **adds})))
            lookup.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
            joins.append(exp.Join(this=lookup, side="LEFT", on=every(matches)))
        return joins

    def stages(self) -> list[tuple[str, list[Node]]]:
        """Each stage's name and new columns. A stage reads the columns of those before it."""
        values = [
            value
            for a, index in self.slots.items()
            for value in bins.values(
                a, self.grids[index], self.dialect, f"rsql_value_{index}", self.read(a)
            )
        ]
        for t in range(len(self.form.constants) if self.joined else 0):
            adds = total([self._looked_up(term, f"adds_{t}") for term in self.joined])
            values.append(named(adds, f"rsql_joined_{t}"))
        for index, term in enumerate(self.joined if self.needs_shares else ()):
            values.append(named(self._looked_up(term, "share"), f"rsql_joined_share_{index}"))
        codes = [named(self._code(a), f"rsql_code_{index}") for a, index in self.slots.items()]
        scores = [named(self._score(t), name) for t, name in enumerate(self.names("score"))]
        for index, each in enumerate(self.form.columns if self.needs_shares else ()):
            scores.append(named(self._share(each), f"rsql_share_{index}"))
        stages = {"valued": values, "coded": codes, "scored": scores}
        if not self.form.is_number:
            stages |= self._class_stages()
        return [(f"rsql_{name}", nodes) for name, nodes in stages.items()]

    def _class_stages(self) -> dict[str, list[Node]]:
        scores, odds, savings = self.names("score"), self.names("odds"), self.form.savings
        stages = {"compared": [named(greatest(columns(scores), self.dialect), "rsql_best")]}
        if self.needs_chances or savings is not None:
            stages["raised"] = list(map(named, map(self._odds, scores), odds))
            stages["summed"] = [named(total(columns(odds)), "rsql_total")]
        if savings is not None:
            merits = self.names("merit")
            pairs_of = zip(savings.T.tolist(), merits, strict=True)
            stages["priced"] = [named(self._expected(each), name) for each, name in pairs_of]
            stages["weighed"] = [named(greatest(columns(merits), self.dialect), "rsql_best_merit")]
        return stages

    def _odds(self, score: str) -> Node:
        """PostgreSQL raises an error where a result would underflow."""
        test = "CASE WHEN $score - rsql_best > -600 THEN EXP($score - rsql_best) ELSE 0e0 END"
        return fill(test, score=column(score))

    def _expected(self, amounts: list[float]) -> Node:
        parts = [
            exp.Mul(this=self.mean(t), expression=double(amount))
            for t, amount in enumerate(amounts)
            if amount
        ]
        return total(parts or [cast(double(0), "DOUBLE")])

    def plan(self, wanted: Outputs) -> Plan:
        outputs = dict(zip(wanted.names, self._outputs(wanted), strict=True))
        return Plan(self.stages(), self.joins(), outputs)

    def steps_to_sum(self, origin: Node, carried: list[Node]) -> Steps:
        """Under an aggregate and over a join, DuckDB would write each stage out in those that read
        it, and plan for minutes. It does not look through an UNNEST."""
        steps = Plan(self.stages(), self.joins(), {}).steps(origin, carried)
        if self.dialect == DUCKDB:
            steps["rsql_fenced"] = fill(f"SELECT *, UNNEST([1]) AS fence FROM {list(steps)[-1]}")
        return steps

    def choice(self, result: Callable[[int], Node]) -> Node:
        """`result` of the winning class."""
        *contenders, last = self.form.classes.precedence
        return case([(self._is_best(t), result(t)) for t in contenders], result(last))

    def _is_best(self, t: int) -> Node:
        is_priced = self.form.costs is not None
        names = self.names("merit" if is_priced else "score")
        bars = ["rsql_best_merit" if is_priced else "rsql_best"]
        if len(names) <= 3:  # a comparison or two cost less than finding the greatest score
            bars = [name for name in names if name != names[t]]
        test = "$own >= $bar - $tie"
        return every(
            [fill(test, own=column(names[t]), bar=column(b), tie=double(TIE)) for b in bars]
        )

    def mean(self, t: int) -> Node:
        """A class's probability, or the predicted number."""
        if self.form.is_number:
            return fill("EXP(rsql_score_0)" if self.form.link == "log" else "rsql_score_0")
        return exp.Div(this=column(f"rsql_odds_{t}"), expression=column("rsql_total"), typed=True)

    def _outputs(self, wanted: Outputs) -> list[Node]:
        form = self.form
        if form.is_number:
            outputs = [self.mean(0)]
        else:
            outputs = [self.choice(lambda t: _class_literal(form.classes, t, self.dialect))]
        if wanted.likelihoods:
            outputs += columns(self.names("score"))
        if wanted.probabilities:
            outputs += map(self.mean, range(len(form.constants)))
        if wanted.contributions:
            outputs += columns(f"rsql_share_{index}" for index in range(len(form.columns)))
        return outputs

    def _code(self, attribute: Attribute) -> Node:
        slot = self.slots[attribute]
        return bins.key(attribute, self.grids[slot], self.dialect, f"rsql_value_{slot}")

    def _joint_code(self, subset: AttributeSet) -> Node:
        codes = columns(f"rsql_code_{self.slots[attribute]}" for attribute in subset)
        return number_of(codes, [a.size for a in subset], in_doubles=self.is_tuned)

    def _score(self, t: int) -> Node:
        constant = cast(double(self.form.constants[t]), "DOUBLE")
        parts = [constant] if self.form.constants[t] or not self.is_tuned else []
        if self.joined:
            parts.append(column(f"rsql_joined_{t}"))
        inline = (term for term in self.form.terms if term not in self.joined)
        tables = ((term, term.contributions[:, t]) for term in inline)
        return total(
            [*parts, *(self._adds(*each) for each in tables if each[1].any())] or [constant]
        )

    def _share(self, of: Column) -> Node:
        parts = [
            column(f"rsql_joined_share_{self.joined.index(term)}")
            if term in self.joined
            else self._adds(term, self.form.share(term))
            for term in self.form.terms_of(of)
        ]
        return cast(total(parts), "DOUBLE")

    def _looked_up(self, term: Term, name: str) -> Node:
        return call("COALESCE", column(name, f"lookup_{self.joined.index(term)}"), double(0))

    def _adds(self, term: Term, adds: Floats) -> Node:
        code = self._joint_code(term.attributes)
        if self.dialect == DUCKDB and n_codes(term.attributes) <= LIST_SLOTS:
            dense = np.zeros(n_codes(term.attributes))
            dense[term.values] = adds
            listed = exp.Array(expressions=[double(each) for each in dense.tolist()])
            place = cast(exp.Add(this=code, expression=integer(1)), "BIGINT")
            return call("LIST_EXTRACT", listed, place)
        cells = zip(term.values.tolist(), adds.tolist(), strict=True)
        return case([(integer(value), double(x)) for value, x in cells if x], double(0), code)


def _class_literal(classes: Classes, t: int, dialect: Dialect) -> Node:
    """A class in the target's own type."""
    kind, dtype, symbol = classes.column.kind, classes.column.dtype, classes.symbols[t]
    if kind is Kind.BOOLEAN:
        return exp.Boolean(this=bool(symbol))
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


def over_source(
    form: AdditiveForm, dialect: Dialect, store: Store, chances: bool, shares: bool = False
) -> Scoring:
    is_tuned = dialect == DUCKDB
    form = form.merged(min(MERGED_SLOTS, INLINE_VALUES)) if is_tuned and not shares else form
    return Scoring(form, dialect, from_source, store, is_tuned, chances, shares)
