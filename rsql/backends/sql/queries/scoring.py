"""A model as a query: code the values, add up each class's score, and pick the best class."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from rsql.backends.sql.queries import bins
from rsql.backends.sql.queries.labelled import Labelled
from rsql.backends.sql.queries.syntax import (
    Node,
    Query,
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
    literal,
    named,
    number_of,
    pipeline,
    select,
    table,
    text,
    total,
    where,
)
from rsql.backends.sql.queries.values import bin_code, comparable, symbol_code
from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, n_codes, split_codes
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Kind
from rsql.encoding.grid import Grid
from rsql.scoring.form import TIE, AdditiveForm, Outputs, Term

# A term with more values is looked up by a join: a CASE of 50,000 branches is a thousand times
# slower.
INLINE_VALUES = 512
MOST_JOINS = 60  # SQLite stops at 64 tables
LIST_SLOTS = 4096
# A look-up costs more than joining codes, until the list is so long that passing it around does.
MERGED_SLOTS = 128

Store = Callable[[pl.DataFrame], str]


@dataclass
class Scoring:
    """Builds the stages of a scoring query over the table aliased `data`.

    `read` gives an attribute's column, and `store` turns a lookup table into a table's name.
    `is_tuned` gives up plain SQL for speed in DuckDB, and needs the columns' types to be known.
    """

    form: AdditiveForm
    dialect: str
    read: Callable[[Attribute], Node]
    store: Store
    is_tuned: bool = False
    helpers: list[str] = field(default_factory=list)

    @cached_property
    def joined(self) -> list[Term]:
        large = [term for term in self.form.terms if len(term.values) > INLINE_VALUES]
        return sorted(large, key=lambda term: -len(term.values))[:MOST_JOINS]

    @cached_property
    def slots(self) -> dict[Attribute, int]:
        """The number of each attribute that is coded in line."""
        inline = (a for term in self.form.terms if term not in self.joined for a in term.attributes)
        return {attribute: index for index, attribute in enumerate(dict.fromkeys(inline))}

    @cached_property
    def grids(self) -> list[Grid | None]:
        attributes = list(self.slots)
        return bins.grids(attributes, self.dialect) if self.is_tuned else [None] * len(attributes)

    @property
    def score_names(self) -> list[str]:
        return [f"rsql_score_{t}" for t in range(len(self.form.classes))]

    def joins(self) -> list[Node]:
        joins = []
        for index, term in enumerate(self.joined):
            alias, keys, matches = f"lookup_{index}", {}, []
            for place, (attribute, codes) in enumerate(
                zip(term.attributes, split_codes(term.attributes, term.values), strict=True)
            ):
                value = comparable(attribute, self.dialect, self.read(attribute))
                probes: dict[str, tuple[Node, Any]]
                if attribute.edges is not None:
                    probes = {
                        f"code_{place}": (bin_code(value, attribute.edges, self.dialect), codes)
                    }
                else:
                    # Equality alone, since PostgreSQL cannot hash a join on IS NOT DISTINCT FROM.
                    stand_in = literal(attribute.symbols[0], self.dialect)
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
        for t in range(len(self.form.classes) if self.joined else 0):
            found = [column(f"adds_{t}", f"lookup_{i}") for i in range(len(self.joined))]
            adds = total([call("COALESCE", each, double(0)) for each in found])
            values.append(named(adds, f"rsql_joined_{t}"))
        codes = [named(self._code(a), f"rsql_code_{index}") for a, index in self.slots.items()]
        scores = [named(self._score(t), name) for t, name in enumerate(self.score_names)]
        best = named(self._greatest(columns(self.score_names)), "rsql_best")
        stages = [("valued", values), ("coded", codes), ("scored", scores), ("judged", [best])]
        self.helpers = [node.alias for _, nodes in stages for node in nodes]
        return [(f"rsql_{name}", nodes) for name, nodes in stages]

    def steps(self, origin: Node, carried: list[Node]) -> Steps:
        """The stages as named steps, of which the last is `rsql_judged`."""
        origin.set("alias", exp.TableAlias(this=exp.to_identifier("data")))
        steps: Steps = {}
        for name, nodes in self.stages():
            step = select([*carried, *nodes], origin)
            if not steps:
                step.set("joins", self.joins())
            steps[name], origin, carried = step, table(name), [exp.Star()]
        return steps

    def choice(self, result: Callable[[int], Node]) -> Node:
        """`result` of the winning class."""
        *contenders, last = self.form.classes.precedence
        return case([(self._is_best(t), result(t)) for t in contenders], result(last))

    def _is_best(self, t: int) -> Node:
        rivals = [name for name in self.score_names if name != self.score_names[t]]
        # A comparison or two cost less than finding the greatest score.
        bars = rivals if len(rivals) <= 2 else ["rsql_best"]
        test = "$score >= $bar - $tie"
        score = column(self.score_names[t])
        return every([fill(test, score=score.copy(), bar=column(b), tie=double(TIE)) for b in bars])

    def outputs(self, wanted: Outputs) -> list[Node]:
        classes = self.form.classes
        outputs = [self.choice(lambda t: _class_literal(classes, t, self.dialect))]
        if wanted.likelihoods:
            outputs += columns(self.score_names)
        if wanted.probabilities:
            # PostgreSQL raises an error where exp() would underflow.
            odds = "CASE WHEN $score - rsql_best > -700 THEN EXP($score - rsql_best) ELSE 0e0 END"
            each = [fill(odds, score=column(name)) for name in self.score_names]
            whole = exp.Paren(this=total([node.copy() for node in each]))
            outputs += [exp.Div(this=node, expression=whole.copy(), typed=True) for node in each]
        return outputs

    def _code(self, attribute: Attribute) -> Node:
        slot = self.slots[attribute]
        value = column(f"rsql_value_{slot}")
        if attribute.edges is not None:
            return bins.key(attribute, self.grids[slot], self.dialect, value.name)
        return symbol_code(value, attribute.symbols, self.dialect)

    def _joint_code(self, subset: AttributeSet) -> Node:
        codes = columns(f"rsql_code_{self.slots[attribute]}" for attribute in subset)
        return number_of(codes, [a.size for a in subset], in_doubles=self.is_tuned)

    def _score(self, t: int) -> Node:
        constant = cast(double(self.form.constants[t]), "DOUBLE")
        parts = [constant] if self.form.constants[t] or not self.is_tuned else []
        if self.joined:
            parts.append(column(f"rsql_joined_{t}"))
        for term in self.form.terms:
            adds = term.contributions[:, t]
            if term in self.joined or not adds.any():
                continue
            code = self._joint_code(term.attributes)
            if self.dialect == "duckdb" and n_codes(term.attributes) <= LIST_SLOTS:
                dense = np.zeros(n_codes(term.attributes))
                dense[term.values] = adds
                listed = exp.Array(expressions=[double(each) for each in dense.tolist()])
                place = cast(exp.Add(this=code, expression=integer(1)), "BIGINT")
                parts.append(call("LIST_EXTRACT", listed, place))
            else:
                cells = zip(term.values.tolist(), adds.tolist(), strict=True)
                branches = [(integer(value), double(each)) for value, each in cells if each]
                parts.append(case(branches, double(0), code))
        return total(parts or [constant])

    def _greatest(self, nodes: list[Node]) -> Node:
        if len(nodes) > 100:  # SQLite's limit on arguments
            nodes = [
                self._greatest(nodes[len(nodes) // 2 :]),
                self._greatest(nodes[: len(nodes) // 2]),
            ]
        return call("MAX" if self.dialect == "sqlite" else "GREATEST", *nodes)


_SQL_TYPES = {
    pl.Int8: "TINYINT",
    pl.Int16: "SMALLINT",
    pl.Int32: "INT",
    pl.Float32: "FLOAT",
    pl.Time: "TIME",
}
_DUCKDB_TYPES = {
    pl.UInt8: "UTINYINT",
    pl.UInt16: "USMALLINT",
    pl.UInt32: "UINTEGER",
    pl.UInt64: "UBIGINT",
    pl.Int128: "HUGEINT",
}


def _class_literal(classes: Classes, t: int, dialect: str) -> Node:
    """A class in the target's own type."""
    kind, dtype, symbol = classes.column.kind, classes.column.dtype, classes.symbols[t]
    if kind is Kind.BOOLEAN:
        return exp.Boolean(this=bool(symbol))
    if kind is Kind.DURATION:
        return cast(text(f"{symbol / 1e6} seconds"), "INTERVAL")
    if kind.is_time:
        spelt = text(classes.labels[t])
        plain = "TIMESTAMPNTZ" if kind is Kind.TIMESTAMP and dialect == "spark" else kind.upper()
        return spelt if dialect == "sqlite" else cast(spelt, plain)
    if isinstance(dtype, pl.Decimal):
        return cast(literal(symbol, dialect), f"DECIMAL({dtype.precision or 38}, {dtype.scale})")
    types = _SQL_TYPES | _DUCKDB_TYPES if dialect == "duckdb" else _SQL_TYPES
    fallback = {Kind.INTEGER: "BIGINT", Kind.FLOAT: "DOUBLE"}.get(kind)
    type_name = types.get(dtype.base_type(), fallback)
    return cast(literal(symbol, dialect), type_name) if type_name else literal(symbol, dialect)


def _over_source(form: AdditiveForm, dialect: str, store: Store) -> Scoring:
    is_tuned = dialect == "duckdb"
    form = form.merged(min(MERGED_SLOTS, INLINE_VALUES)) if is_tuned else form
    return Scoring(form, dialect, lambda a: column(a.column.alias, "data"), store, is_tuned)


def prediction(
    form: AdditiveForm, dialect: str, store: Store, wanted: Outputs, kept: dict[str, str]
) -> Query:
    """The source's `kept` columns under their output names, then the outputs."""
    scoring = _over_source(form, dialect, store)
    # A join may reorder the rows, and users expect them as they came.
    is_reordered = bool(scoring.joined) and dialect == "duckdb"
    carried = columns(dict.fromkeys([*kept, *(["row_key"] if is_reordered else [])]), "data")
    steps = scoring.steps(table("source"), carried or [named(integer(1), "present")])
    picked = zip(
        [*columns(kept), *scoring.outputs(wanted)], [*kept.values(), *wanted.names], strict=True
    )
    last = select([named(node, name, quoted=True) for node, name in picked], "rsql_judged")
    return pipeline(steps, last.order_by("row_key", copy=False) if is_reordered else last)


def outcome(rows: Labelled, form: AdditiveForm, store: Store, fold: int | None) -> Query:
    """Rows by actual `label` and `chosen` class; for two classes, the `concordant` pairs too."""
    rows = replace(rows, folds=None) if fold is None else rows
    steps = rows.valued(columns(a.column.alias for a in form.attributes), unlabelled=True)
    steps["tested"] = fill("SELECT * FROM valued")
    if fold is not None:
        where(steps["tested"], fill("fold = $fold", fold=integer(fold)))
    scoring = _over_source(form, rows.dialect, store)
    steps |= scoring.steps(table("tested"), columns(["label", "weight"], "data"))
    is_binary = len(form.classes) == 2
    margin = "FLOOR((rsql_score_1 - rsql_score_0) / 1e-9 + 0.5e0)" if is_binary else "0"
    steps["chosen"] = fill(
        f"SELECT label, weight, $chosen AS chosen, {margin} AS margin FROM rsql_judged",
        chosen=scoring.choice(integer),
    )
    steps["cells"] = fill(
        "SELECT label, chosen, margin, $rows AS n FROM chosen GROUP BY label, chosen, margin",
        rows=rows.rows,
    )
    if not is_binary:
        return pipeline(steps, fill("SELECT label, chosen, n FROM cells"))
    first, second = (literal(symbol, rows.dialect) for symbol in form.classes.symbols)
    steps["ranked"] = fill(
        "SELECT *, SUM($firsts) OVER (ORDER BY margin)"
        " - 0.5e0 * SUM($firsts) OVER (PARTITION BY margin) AS outranked FROM cells",
        firsts=fill("CASE WHEN label = $first THEN n ELSE 0 END", first=first),
    )
    last = fill(
        "SELECT label, chosen, CAST(SUM(n) AS BIGINT) AS n,"
        " SUM(CASE WHEN label = $second THEN n * outranked ELSE 0e0 END) AS concordant"
        " FROM ranked GROUP BY label, chosen",
        second=second,
    )
    return pipeline(steps, last)
