"""A scorecard's arithmetic. It is all in whole numbers, so every engine agrees exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import halfway
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Formula, Formulas, Plan, Planner, Term

# A line is cut into at most so many steps.
MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class Card:
    """A row scores `base`, plus each attribute's `points` for its code. `means` are the
    attributes' mean points in training."""

    base: int
    attributes: Sequence[Attribute]
    points: Sequence[Codes]
    means: Sequence[Fraction]

    @staticmethod
    def of(form: AdditiveForm, good: int, points: float, odds: float, pdo: float) -> Card:
        """score = points + pdo / ln 2 · (ln(P(good) / P(bad)) - ln odds), rounded cell by cell."""
        factor, tables, means = pdo / math.log(2), [], []
        for term in form.terms:
            assert term.rows is not None
            whole = np.rint(
                factor * (term.contributions[:, good] - term.contributions[:, 1 - good])
            )
            tables.append(np.zeros(term.attributes[0].size, np.int64))
            tables[-1][term.values] = whole
            total = np.dot(tables[-1][term.values].astype(object), term.rows.astype(object))
            means.append(Fraction(total, int(term.rows.sum())))
        log_odds = form.constants[good] - form.constants[1 - good]
        base = round(points + factor * (log_odds - math.log(odds)))
        return Card(base, [term.attributes[0] for term in form.terms], tables, means)

    @property
    def columns(self) -> list[Column]:
        return [attribute.column for attribute in self.attributes]

    @property
    def stride(self) -> int:
        return max(len(self.attributes), 1)

    @cached_property
    def offsets(self) -> list[int]:
        """An attribute's *claim* to be a reason is its offset less `stride` times its points.

        The whole part of the shortfall is the claim's quotient by `stride`, and its remainder
        ranks the fraction, then the attribute's place. So claims order as the shortfalls do, never
        tie, name their attribute, and reach `stride` only if there is a shortfall.
        """
        ceilings = [math.ceil(mean) for mean in self.means]
        places = range(len(ceilings))
        ranked = sorted(places, key=lambda place: (self.means[place] - ceilings[place], -place))
        ranks = {place: rank for rank, place in enumerate(ranked)}
        return [ceilings[place] * self.stride + ranks[place] for place in places]

    def plan(self, names: Sequence[str]) -> Plan:
        """`names` are those of the score and of each reason. The first reason is the greatest
        claim, and each next one the greatest below the last."""
        route, pairs = Planner(), zip(self.attributes, self.points, strict=True)
        points = route.let("points", Formulas([Formula("points", *pair) for pair in pairs]))
        outputs = [Formula("whole", Formula("sum", self.base, *points.each))]
        owners = {
            o % self.stride: a.name for o, a in zip(self.offsets, self.attributes, strict=True)
        }
        if n_reasons := min(len(names) - 1, len(self.attributes)):
            scaled = zip(self.offsets, (points * self.stride).each, strict=True)
            left = claims = route.let("claim", Formulas([Formula("-", *x) for x in scaled])).each
        for rank in range(1, n_reasons + 1):
            (claim,) = route.let(f"reason_{rank}", Formulas([Formula("greatest", 0, *left)])).each
            left = [Formula("if", Formula("<", each, claim), each, 0) for each in claims]
            owner = Formula("text", Formula("%", claim, self.stride), owners)
            outputs.append(Formula("if", Formula(">=", claim, self.stride), owner, None))
        outputs += [Formula("no_text")] * (len(names) - len(outputs))
        return Plan(
            [], [*self.attributes], route.plan.stages, dict(zip(names, outputs, strict=True))
        )


def in_steps(form: AdditiveForm, pdo: float) -> AdditiveForm:
    """A card has only whole points, so each line is cut into steps. A trend has no rows to place
    those by, and gets about one for each point."""
    terms = [term.stepped for term in form.terms]
    terms = [_stepped(term, pdo / math.log(2)) if term.lines else term for term in terms]
    return replace(form, terms=terms)


def _stepped(term: Term, points: float) -> Term:
    """A step has its line's value at its middle, and an equal share of its rows."""
    assert term.lines
    (old,), rises = term.attributes, term.ends - term.contributions
    counts = np.ceil(points * np.ptp(rises, axis=1)).clip(1, MOST_STEPS).astype(np.int64)
    edges = set(old.edges or ())
    for cell in term.lines.sloped:
        low, high = (float(each[term.values[cell]]) for each in old.bounds)
        marks = np.linspace(low, high, 2 * counts[cell] + 1).tolist()
        edges |= {halfway(*pair, old.column.kind) for pair in pairwise(marks[1::2])}
    new = replace(old, edges=tuple(sorted(edges)), grid=None)
    sources = new.codes_in(old)
    codes = np.flatnonzero(np.isin(sources, term.values))
    cells = np.searchsorted(term.values, sources[codes])
    is_sloped, middles = term.lines.slopes[cells].any(axis=1), np.zeros(len(codes))
    middles[is_sloped] = np.array(new.bounds)[:, codes[is_sloped]].mean(axis=0)
    runs = (middles - term.lines.lows[cells])[:, None]
    assert term.rows is not None
    assert term.by_class is not None
    sizes, places = np.bincount(cells)[cells], np.arange(len(cells)) - np.searchsorted(cells, cells)
    rows = (term.rows[cells] + places) // sizes
    adds = term.contributions[cells] + term.lines.slopes[cells] * runs
    return Term((new,), codes, adds, rows, term.by_class[cells] / sizes[:, None])
