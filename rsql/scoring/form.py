"""The additive form of every model: a constant for each class, plus contributions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Floats, n_codes
from rsql.encoding.classes import Classes

TIE = 1e-9


class Outputs(NamedTuple):
    """The new columns: the prediction, then each class's likelihood and probability as asked."""

    names: list[str]
    likelihoods: bool
    probabilities: bool


@dataclass(frozen=True, eq=False)
class Term:
    """What one subset adds: `contributions[i, t]` to class t where its code is `values[i]`.

    `values` is sorted, and any other code adds nothing.
    """

    attributes: AttributeSet
    values: Codes
    contributions: Floats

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
    classes: Classes
    constants: Floats
    terms: Sequence[Term]

    @cached_property
    def attributes(self) -> list[Attribute]:
        """Those that the terms use, in column order."""
        used = {attribute for term in self.terms for attribute in term.attributes}
        return sorted(used, key=lambda attribute: attribute.column.position)

    def over(self, change: Callable[[Attribute], Attribute]) -> AdditiveForm:
        """The same contributions, with each attribute changed."""
        changed = {attribute: change(attribute) for attribute in self.attributes}
        terms = [replace(t, attributes=tuple(changed[a] for a in t.attributes)) for t in self.terms]
        return replace(self, terms=terms)

    def relative(self) -> AdditiveForm:
        """Each score less the first class's: the same winners and probabilities, with one sum
        fewer."""
        terms = [
            replace(term, contributions=term.contributions - term.contributions[:, :1])
            for term in self.terms
        ]
        return AdditiveForm(self.classes, self.constants - self.constants[0], terms)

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


def winners(scores: Floats, classes: Classes) -> Codes:
    """The best class of each row. Scores within `TIE` tie, and precedence settles it."""
    by_class = np.ascontiguousarray(scores.T)
    enough = by_class.max(axis=0) - TIE
    chosen = np.zeros(len(scores), np.int64)
    for index in reversed(classes.precedence):
        chosen[by_class[index] >= enough] = index
    return chosen
