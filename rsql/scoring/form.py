"""The additive form of every model: a constant for each class, or for a number, plus terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, Codes, Edges, Floats
from rsql.encoding.columns import Column, sources_of
from rsql.encoding.readings import Has
from rsql.encoding.target import Classes, Measure
from rsql.errors import RsqlError
from rsql.scoring.families import Link
from rsql.scoring.ranges import Ranges
from rsql.scoring.routes import NUMPY, Formula, Formulas, Plan, Planner, Route, Term, Value

# The log of a share of 0, for a class that a training fold lacks.
NEVER = -1e6
GRID_CELLS = 2**16
# Scores are often round, and must not lie on a line, where engines could round them apart.
GRID_SHIFT = 0.381966011250105


class Outputs(NamedTuple):
    """The new columns: the prediction, then as asked the ends of its `interval`, each class's
    likelihood and probability, each column's contribution, and the derived columns."""

    names: list[str]
    likelihoods: bool = False
    probabilities: bool = False
    contributions: bool = False
    features: bool = False
    interval: float | None = None


@dataclass(frozen=True, eq=False)
class AdditiveForm:
    """There is a score for each class, or one for a number.

    `link` turns the scores into means. The papers' likelihoods have none. With `costs`, the class
    of least expected cost is predicted. No number is predicted under the `floor`.
    """

    target: Classes | Measure
    constants: Floats
    terms: Sequence[Term]
    link: Link | None = None
    costs: Floats | None = None
    floor: float | None = None
    ranges: Ranges | None = None

    @property
    def is_number(self) -> bool:
        return isinstance(self.target, Measure)

    @property
    def classes(self) -> Classes:
        assert isinstance(self.target, Classes)
        return self.target

    @property
    def dtype(self) -> pl.DataType:
        """The prediction's type."""
        if self.target.column.is_in_seconds:
            return pl.Duration("us")
        return pl.Float64() if self.is_number else self.target.column.dtype

    @cached_property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys(attribute.column for attribute in self.attributes))

    @cached_property
    def sources(self) -> list[Column]:
        """The table's own columns that it reads."""
        return sources_of(self.columns)

    @property
    def exposure(self) -> Column | None:
        return self.target.exposure if isinstance(self.target, Measure) else None

    def exposed(self, change: Callable[[Column], Column]) -> AdditiveForm:
        """The same form, with any exposure changed."""
        if not (isinstance(self.target, Measure) and self.exposure):
            return self
        form = replace(self, target=replace(self.target, exposure=change(self.exposure)))
        vars(form)["attributes"] = self.attributes
        return form

    @property
    def inputs(self) -> list[Column]:
        """All that a prediction needs."""
        return [*self.sources, *filter(None, [self.exposure])]

    @property
    def has_lines(self) -> bool:
        return any(term.lines for term in self.terms)

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.reading or column.summary]

    @cached_property
    def attributes(self) -> list[Attribute]:
        """Those that the terms use, in column order. A column may be binned in several ways."""
        used = dict.fromkeys(attribute for term in self.terms for attribute in term.attributes)
        return sorted(used, key=lambda attribute: attribute.column.position)

    @cached_property
    def tables(self) -> list[list[Term]]:
        """The terms as they are shown: each alone, but a text's words together."""
        tables: dict[object, list[Term]] = {}
        for place, term in enumerate(self.terms):
            column = term.attributes[0].column
            key = column.inputs[0].name if isinstance(column.reading, Has) else place
            tables.setdefault(key, []).append(term)
        return list(tables.values())

    def over(self, change: Callable[[Attribute], Attribute]) -> AdditiveForm:
        """The same contributions, with each attribute changed and in its place."""
        changed = {attribute: change(attribute) for attribute in self.attributes}
        terms = [replace(t, attributes=tuple(changed[a] for a in t.attributes)) for t in self.terms]
        form = replace(self, terms=terms)
        vars(form)["attributes"] = list(changed.values())  # Outputs are named in this order.
        return form

    def relative(self) -> AdditiveForm:
        """Each score less the first class's: the same winners and probabilities, with one sum
        fewer."""
        if self.is_number:
            return self
        terms = [term.mapped(lambda adds: adds - adds[:, :1]) for term in self.terms]
        return replace(self, constants=self.constants - self.constants[0], terms=terms)

    def scores(self, route: Route) -> Value:
        return route.let("score", route.lookup(self.constants, self.terms))

    def means(self, scores: Value, route: Route = NUMPY) -> Value:
        """Each class's probability, or the predicted number."""
        assert self.link
        means = self.link.mean(scores, route)
        return means if self.floor is None else route.at_least(means, self.floor)

    def expected(self, scores: Value, route: Route) -> Value:
        """The same, where the mean of a rate is multiplied by the row's exposure."""
        means = self.means(scores, route)
        return means * route.exposure(self.exposure) if self.exposure else means

    @cached_property
    def savings(self) -> Floats | None:
        """Actual by predicted class: how much less than the worst a prediction costs, up to 1.
        Unlike the costs, most of these are 0."""
        if self.costs is None:
            return None
        savings = self.costs.max(axis=1, keepdims=True) - self.costs
        return np.asarray(savings / (savings.max() or 1))

    def choose(self, scores: Value, route: Route = NUMPY) -> Value:
        """The number of each row's class. Precedence settles a tie."""
        if self.savings is not None:
            scores = route.let("merit", route.dot(self.means(scores, route), self.savings))
        return route.first_best(scores, self.classes.precedence)

    def plan(self, wanted: Outputs) -> Plan:
        route = Planner()
        scores = self.scores(route)
        if self.is_number:
            outputs = self._numbers(scores, route, wanted.interval)
        else:
            outputs = [Formula("class", self.choose(scores, route), self.classes)]
        if wanted.likelihoods:
            outputs += scores.each
        if wanted.probabilities:
            outputs += self.means(scores, route).each
        if wanted.contributions:
            owns = map(self._shares_of, self.sources)
            shares = Formulas([route.lookup(np.zeros(1), own).each[0] for own in owns])
            outputs += route.let("share", shares).each
        if wanted.features:
            route.plan.features = self.features
            outputs += [Formula("read", f"feature_{index}") for index in range(len(self.features))]
        route.plan.outputs = dict(zip(wanted.names, outputs, strict=True))
        return route.plan

    def _numbers(self, scores: Formulas, route: Planner, interval: float | None) -> list[Formula]:
        numbers = self.expected(scores, route)
        if interval is not None and self.ranges:
            numbers = route.let("number", numbers)
            ends = self.ranges.around(numbers, interval)
            ends = ends if self.floor is None else route.at_least(ends, self.floor)
            numbers = Formulas([*numbers.each, *ends.each])
        if self.target.column.is_in_seconds:
            return [Formula("duration", each) for each in (numbers * 1e6).each]
        return [*numbers.each]

    def _shares_of(self, source: Column) -> list[Term]:
        """What a column adds to the number's score, or to the rising class's over the other's. A
        term is shared equally among the columns that it reads."""
        shares = []
        lead = np.ones((1, 1)) if self.is_number else 2 * np.eye(2)[:, [self.classes.rising]] - 1
        for term in self.terms:
            names = [each.name for each in sources_of(a.column for a in term.attributes)]
            if source.name in names:
                shares.append(term.mapped(partial(np.dot, b=lead / len(names))))
        return shares

    def terms_of(self, column: Column) -> list[Term]:
        return [term for term in self.terms if any(a.column == column for a in term.attributes)]


def title_of(table: Sequence[Term]) -> str:
    column = table[0].attributes[0].column
    if isinstance(column.reading, Has):
        return f"{column.reading.given(column)[0].name}, by its {column.reading.parts.name}"
    return " + ".join(attribute.name for attribute in table[0].attributes)


def winners(scores: Floats, classes: Classes) -> Codes:
    return NUMPY.first_best(scores, classes.precedence)


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """Bins of a model's score, by which its drift is told.

    The score is a number's, or the second of two classes' over the first's. It is cut at `edges`
    or, with none, on a fine grid. Of more classes, each predicted class is a bin.
    """

    form: AdditiveForm
    edges: Edges | None = None

    @staticmethod
    def of(form: AdditiveForm, edges: Edges | None = None) -> ScoreBins:
        return ScoreBins(form.relative(), edges)

    @property
    def are_classes(self) -> bool:
        return len(self.form.constants) > 2

    @cached_property
    def grid(self) -> tuple[float, float]:
        """Where its first cell starts, and a cell's width."""
        adds = [np.append(t.contributions[:, -1], t.ends[:, -1]) for t in self.form.terms]
        low = self.form.constants[-1] + sum(each.min(initial=0) for each in adds)
        span = sum(each.max(initial=0) - each.min(initial=0) for each in adds)
        step = max(span / GRID_CELLS, abs(low) * 1e-9) or 1.0
        return float(low - GRID_SHIFT * step), float(step)

    def encode(self, scores: Floats) -> Codes:
        """Each row's bin, counted from 0."""
        if self.are_classes:
            return np.asarray(self.form.choose(scores))
        if self.edges is not None:
            return np.searchsorted(self.edges, scores[:, -1], side="right")
        low, step = self.grid
        return np.asarray((scores[:, -1] - low) / step).astype(np.int64)


def check_model_size(cells: int) -> None:
    if cells > limits.MAX_MODEL_CELLS:
        raise RsqlError(
            f"The model would have more than {limits.MAX_MODEL_CELLS:,} cells (values times "
            "classes), which is the limit. Exclude the columns with the most values."
        )
