"""The additive form of every model: a constant for each class, or for a number, plus terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Edges, Floats, n_codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes, Measure
from rsql.errors import RsqlError

TIE = 1e-9
# The log of a share of 0, for a class that a training fold lacks.
NEVER = -1e6
GRID_CELLS = 2**16
# Scores are often round, and must not lie on a line, where engines could round them apart.
GRID_SHIFT = 0.381966011250105


class Outputs(NamedTuple):
    """The new columns: the prediction, then as asked each class's likelihood and probability, and
    each column's contribution."""

    names: list[str]
    likelihoods: bool = False
    probabilities: bool = False
    contributions: bool = False


@dataclass(frozen=True, eq=False)
class Term:
    """What one subset adds: `contributions[i, t]` to class t where its code is `values[i]`.

    `values` is sorted, and any other code adds nothing. `rows` are the cells' training rows, where
    they are known. For a scorecard, `by_class` splits those between two classes, as weighted.
    """

    attributes: AttributeSet
    values: Codes
    contributions: Floats
    rows: Codes | None = None
    by_class: Floats | None = None

    def at(self, codes: Codes) -> Floats:
        """The contributions of each row: rows by classes."""
        padded: Floats = np.vstack([self.contributions, np.zeros(self.contributions.shape[1])])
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


@dataclass(frozen=True, eq=False)
class AdditiveForm:
    """There is a score for each class, or one for a number.

    `link` says what the scores are: "softmax" inputs, the number by "identity" or its "log", or
    None for likelihoods. With `costs`, the class of least expected cost is predicted.
    """

    target: Classes | Measure
    constants: Floats
    terms: Sequence[Term]
    link: str | None = None
    costs: Floats | None = None

    @property
    def is_number(self) -> bool:
        return isinstance(self.target, Measure)

    @property
    def classes(self) -> Classes:
        assert isinstance(self.target, Classes)
        return self.target

    @property
    def dtype(self) -> pl.DataType:
        """Of the prediction."""
        return pl.Float64() if self.is_number else self.target.column.dtype

    @property
    def n_bytes(self) -> int:
        """About: each cell has its code, its rows, and what points at its symbol."""
        return sum(term.contributions.nbytes + 24 * len(term.values) for term in self.terms)

    @cached_property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys(attribute.column for attribute in self.attributes))

    @cached_property
    def attributes(self) -> list[Attribute]:
        """Those that the terms use, in column order. A column may be binned in several ways."""
        used = dict.fromkeys(attribute for term in self.terms for attribute in term.attributes)
        return sorted(used, key=lambda attribute: attribute.column.position)

    def over(self, change: Callable[[Attribute], Attribute]) -> AdditiveForm:
        """The same contributions, with each attribute changed."""
        changed = {attribute: change(attribute) for attribute in self.attributes}
        terms = [replace(t, attributes=tuple(changed[a] for a in t.attributes)) for t in self.terms]
        return replace(self, terms=terms)

    def relative(self) -> AdditiveForm:
        """Each score less the first class's: the same winners and probabilities, with one sum
        fewer."""
        if self.is_number:
            return self
        terms = [
            replace(term, contributions=term.contributions - term.contributions[:, :1])
            for term in self.terms
        ]
        return replace(self, constants=self.constants - self.constants[0], terms=terms)

    def merged(self, codes: int) -> AdditiveForm:
        """The same scores from fewer terms: small ones are joined, up to so many codes each."""
        terms: list[Term] = []
        for term in sorted(self.terms, key=lambda term: n_codes(term.attributes)):
            if terms and n_codes(terms[-1].attributes + term.attributes) <= codes:
                terms[-1] = terms[-1].joined(term)
            else:
                terms.append(term)
        return replace(self, terms=terms)

    def scores(self, codes_of: Callable[[AttributeSet], Codes], rows: int) -> Floats:
        """Rows by classes."""
        scores = np.tile(self.constants, (rows, 1))
        for term in self.terms:
            scores += term.at(codes_of(term.attributes))
        return scores

    def means(self, scores: Floats) -> Floats:
        """Each class's probability, or the predicted number."""
        if self.is_number:
            return np.exp(scores) if self.link == "log" else scores
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @cached_property
    def savings(self) -> Floats | None:
        """Actual by predicted class: how much less than the worst a prediction costs, up to 1.
        Unlike the costs, most of these are 0."""
        if self.costs is None:
            return None
        savings = self.costs.max(axis=1, keepdims=True) - self.costs
        return np.asarray(savings / (savings.max() or 1))

    def choose(self, scores: Floats) -> Codes:
        merits = scores if self.savings is None else self.means(scores) @ self.savings
        return winners(merits, self.classes)

    def share(self, term: Term) -> Floats:
        """What each of its attributes adds to the number's score, or to the second class's over
        the first's. An interaction is shared equally."""
        adds = term.contributions
        return (adds[:, 0] if self.is_number else adds[:, 1] - adds[:, 0]) / len(term.attributes)

    def terms_of(self, column: Column) -> list[Term]:
        return [term for term in self.terms if any(a.column == column for a in term.attributes)]


def winners(scores: Floats, classes: Classes) -> Codes:
    """The best class of each row. Scores within `TIE` tie, and precedence settles it."""
    by_class = np.ascontiguousarray(scores.T)
    enough = by_class.max(axis=0) - TIE
    chosen = np.zeros(len(scores), np.int64)
    for index in reversed(classes.precedence):
        chosen[by_class[index] >= enough] = index
    return chosen


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """The score is a number's, or the second of two classes' over the first's. It is cut at
    `edges` or, with none, on a fine grid. Of more classes, each predicted class is a bin."""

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
        adds = [term.contributions[:, -1] for term in self.form.terms]
        low = self.form.constants[-1] + sum(each.min(initial=0) for each in adds)
        span = sum(each.max(initial=0) - each.min(initial=0) for each in adds)
        step = max(span / GRID_CELLS, abs(low) * 1e-9) or 1.0
        return float(low - GRID_SHIFT * step), float(step)

    def encode(self, scores: Floats) -> Codes:
        """From 0, for rows by the form's scores."""
        if self.are_classes:
            return self.form.choose(scores)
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
