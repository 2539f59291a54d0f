"""The operations from which every score is made, and the two routes that carry them out.

A model's arithmetic is written once, against `Route`. `Arrays` does it at once in NumPy. `Planner`
writes it down as a `Plan`, which `in_polars.py` and `engine/queries/scoring.py` translate.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Floats, as_doubles, n_codes
from rsql.encoding.columns import Column

# Scores that are this close tie.
TIE = 1e-9

# For each row, a number for each output or one that stands for them all. It takes + - * and /.
Value: TypeAlias = Any


class Coded(Protocol):
    """Rows in memory."""

    def __len__(self) -> int: ...

    def codes(self, subset: AttributeSet) -> Codes: ...

    def values(self, column: Column) -> pl.Series: ...


class Lines(NamedTuple):
    """Cell i adds `slopes[i, t]` · (x - `lows[i]`) more. A sloped cell has finite ends."""

    slopes: Floats
    lows: Floats

    @property
    def sloped(self) -> Codes:
        return np.flatnonzero(self.slopes.any(axis=1))


@dataclass(frozen=True, eq=False)
class Term:
    """What one subset adds: `contributions[i, t]` to class t where its code is `values[i]`.

    `values` is sorted, and any other code adds nothing. `rows` are the cells' training rows, where
    they are known. For a scorecard, `by_class` splits those between two classes, as weighted.
    `errors` are the contributions' standard errors. A term of one number may have `lines`, and
    then `steps` is the same effect in bins of about equal rows.
    """

    attributes: AttributeSet
    values: Codes
    contributions: Floats
    rows: Codes | None = None
    by_class: Floats | None = None
    lines: Lines | None = None
    errors: Floats | None = None
    steps: Term | None = None

    def mapped(self, change: Callable[[Floats], Floats]) -> Term:
        """The same cells, after a linear change of what they add."""
        lines = self.lines and self.lines._replace(slopes=change(self.lines.slopes))
        return Term(
            self.attributes, self.values, change(self.contributions), self.rows, lines=lines
        )

    @property
    def stepped(self) -> Term:
        """Its `steps`, if it has any, over its own column."""
        if self.steps is None:
            return self
        attribute = replace(self.steps.attributes[0], column=self.attributes[0].column)
        return replace(self.steps, attributes=(attribute,))

    @property
    def ends(self) -> Floats:
        """What each cell adds at its upper edge."""
        if self.lines is None:
            return self.contributions
        widths, sloped = np.zeros(len(self.values)), self.lines.sloped
        widths[sloped] = self.attributes[0].bounds[1][self.values[sloped]] - self.lines.lows[sloped]
        return np.asarray(self.contributions + self.lines.slopes * widths[:, None])

    def of(self, rows: Coded) -> Floats:
        """What it adds to each row: rows by classes."""
        codes = rows.codes(self.attributes)
        adds = self.at(codes)
        if self.lines:
            values = as_doubles(rows.values(self.attributes[0].column))
            slopes, lows = (
                self._at(self.lines.slopes, codes),
                self._at(self.lines.lows[:, None], codes),
            )
            adds += slopes * np.where(slopes != 0, values[:, None] - lows, 0)
        return adds

    def at(self, codes: Codes) -> Floats:
        """What it adds at the start of each code's cell."""
        return self._at(self.contributions, codes)

    def _at(self, table: Floats, codes: Codes) -> Floats:
        padded: Floats = np.vstack([table, np.zeros(table.shape[1])])
        if n_codes(self.attributes) <= len(codes):
            slots = np.full(n_codes(self.attributes), len(self.values))
            slots[self.values] = np.arange(len(self.values))
            return padded.take(slots, axis=0).take(codes, axis=0)
        slots = np.searchsorted(self.values, codes)
        known = np.append(self.values, -1)[slots] == codes
        return padded.take(np.where(known, slots, len(self.values)), axis=0)

    def joined(self, other: Term) -> Term:
        """What both add, for every combination of their codes."""
        subset = self.attributes + other.attributes
        values = np.arange(n_codes(subset))
        first, second = np.divmod(values, n_codes(other.attributes))
        return Term(subset, values, self.at(first) + other.at(second))


class Route(Protocol):
    def lookup(self, constants: Floats, terms: Sequence[Term]) -> Value:
        """The constants, plus what each term adds in the row's cell."""

    def exposure(self, column: Column) -> Value:
        """Each row's value, which is missing unless it is above 0."""

    def let(self, name: str, value: Value) -> Value:
        """The same value, computed once however often it is used."""

    def exp(self, value: Value) -> Value: ...

    def at_least(self, value: Value, floor: float) -> Value: ...

    def greatest(self, value: Value) -> Value:
        """It is taken over the outputs."""

    def total(self, value: Value) -> Value:
        """It is taken over the outputs."""

    def dot(self, value: Value, matrix: Floats) -> Value: ...

    def first_best(self, merits: Value, order: Sequence[int]) -> Value:
        """The first output in this order whose merit is within `TIE` of the greatest."""


@dataclass(frozen=True)
class Arrays:
    """A value is an array whose outputs lie along `axis`. A lookup needs the `rows`."""

    axis: int = 1
    rows: Coded | None = None

    def lookup(self, constants: Floats, terms: Sequence[Term]) -> Floats:
        assert self.rows is not None
        scores = np.tile(constants, (len(self.rows), 1))
        for term in terms:
            scores += term.of(self.rows)
        return scores

    def exposure(self, column: Column) -> Floats:
        assert self.rows is not None
        return as_doubles(self.rows.values(column))[:, None]

    def let(self, name: str, value: Floats) -> Floats:
        return value

    def exp(self, value: Floats) -> Floats:
        return np.exp(value)

    def at_least(self, value: Floats, floor: float) -> Floats:
        return np.maximum(value, floor)

    def greatest(self, value: Floats) -> Value:
        return value.max(axis=self.axis, keepdims=True)

    def total(self, value: Floats) -> Value:
        return value.sum(axis=self.axis, keepdims=True)

    def dot(self, value: Floats, matrix: Floats) -> Floats:
        return value @ matrix

    def first_best(self, merits: Floats, order: Sequence[int]) -> Codes:
        by_output = np.ascontiguousarray(merits.T)
        enough = by_output.max(axis=0) - TIE
        chosen = np.zeros(len(merits), np.int64)
        for index in reversed(order):
            chosen[by_output[index] >= enough] = index
        return chosen


NUMPY = Arrays()


class Formula:
    """One value for each row: an operation, and its operands. A bare number is a constant."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts


@dataclass(frozen=True)
class Formulas:
    """One for each output, or one that stands for them all. `name` is that of their stage."""

    each: Sequence[Formula]
    name: str = ""

    def _paired(self, operator: str, other: Formulas | float) -> Formulas:
        others = other.each if isinstance(other, Formulas) else [other]
        size = max(len(self.each), len(others))
        pairs = zip(*([*x] * (size // len(x)) for x in (self.each, others)), strict=True)
        return Formulas([Formula(operator, *pair) for pair in pairs])

    def __add__(self, other: Formulas | float) -> Formulas:
        return self._paired("+", other)

    def __sub__(self, other: Formulas | float) -> Formulas:
        return self._paired("-", other)

    def __mul__(self, other: Formulas | float) -> Formulas:
        return self._paired("*", other)

    def __truediv__(self, other: Formulas | float) -> Formulas:
        return self._paired("/", other)

    def __rsub__(self, other: float) -> Formulas:
        return Formulas([Formula("-", other, each) for each in self.each])

    def __getitem__(self, outputs: Sequence[int]) -> Formulas:
        return Formulas([self.each[output] for output in outputs])


class Lookup(NamedTuple):
    constants: Floats
    terms: Sequence[Term]


@dataclass
class Plan:
    """New columns for a table's rows. Each stage names some formulas, which later ones may read.
    `pointed` are the attributes whose points a scorecard looks up. The derived columns in
    `features` may be read as `feature_0` and so on, and the `exposure` by that name."""

    lookups: list[Lookup] = field(default_factory=list)
    pointed: list[Attribute] = field(default_factory=list)
    stages: dict[str, dict[str, Formula]] = field(default_factory=dict)
    outputs: dict[str, Formula] = field(default_factory=dict)
    features: list[Column] = field(default_factory=list)
    exposure: Column | None = None


class Planner:
    def __init__(self) -> None:
        self.plan = Plan()

    def lookup(self, constants: Floats, terms: Sequence[Term]) -> Formulas:
        lookups = self.plan.lookups
        lookups.append(Lookup(constants, terms))
        return Formulas([Formula("lookup", len(lookups) - 1, t) for t in range(len(constants))])

    def exposure(self, column: Column) -> Formulas:
        self.plan.exposure = column
        own = Formula("read", "exposure")
        return Formulas([Formula("if", Formula("<", 0.0, own), own, None)])

    def let(self, name: str, value: Formulas) -> Formulas:
        named = {f"{name}_{index}": each for index, each in enumerate(value.each)}
        stage = self.plan.stages.setdefault(name, named)
        return Formulas([Formula("read", each) for each in stage], name)

    def exp(self, value: Formulas) -> Formulas:
        return Formulas([Formula("exp", each) for each in value.each])

    def at_least(self, value: Formulas, floor: float) -> Formulas:
        return Formulas([Formula("greatest", each, floor) for each in value.each])

    def greatest(self, value: Formulas) -> Formulas:
        return self.let(f"best_{value.name}", Formulas([Formula("greatest", *value.each)]))

    def total(self, value: Formulas) -> Formulas:
        return self.let(f"total_{value.name}", Formulas([Formula("sum", *value.each)]))

    def dot(self, value: Formulas, matrix: Floats) -> Formulas:
        """Most entries of a matrix of savings are 0, and those are left out."""
        columns = (zip(value.each, column, strict=True) for column in matrix.T.tolist())
        products = ([Formula("*", x, entry) for x, entry in each if entry] for each in columns)
        return Formulas([Formula("sum", *each) for each in products])

    def first_best(self, merits: Formulas, order: Sequence[int]) -> Formula:
        def is_best(own: Formula) -> Formula:
            # Among few outputs, a comparison or two cost less than finding the greatest.
            rivals = merits.each if len(order) <= 3 else self.greatest(merits).each
            bars = (Formula("-", rival, TIE) for rival in rivals if rival is not own)
            return Formula("all", *(Formula(">=", own, bar) for bar in bars))

        return Formula("first", [is_best(merits.each[t]) for t in order[:-1]], order)
