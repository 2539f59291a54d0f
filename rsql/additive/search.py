"""The order in which a fit on rows in memory gains its terms."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rsql import limits
from rsql.additive.axes import Axis
from rsql.additive.evidence import uncertainty
from rsql.additive.monotone import Trend, own_direction
from rsql.additive.response import Response
from rsql.additive.solver import Backfit, Candidate, strongest_first
from rsql.additive.terms import add_best, pairs, triples

MOST_INTERACTIONS = 30


ROUNDS = (pairs, pairs, triples, pairs)


# Half steps at first let correlated attributes share what they tell. Trying every shape is most
# of a step's cost, so that waits for the last.
FIRST_RATES = (0.5, 0.5, 0.9)


# Gives the terms of blocks that are worth trying among the attributes with these numbers.
Blocks = Callable[[list[int]], Iterable[Candidate]]


def single_of(axis: Axis) -> Candidate:
    trend = Trend(axis.direction, axis.ordinary) if axis.direction else None
    single = Candidate((axis.attribute,), axis.codes, axis.cells, axis.shapes, trend=trend)
    if axis.shrinkage is not None:
        single.variances, single.needs_table = np.array([axis.shrinkage]), True
    return single


def fit_singles(axes: Sequence[Axis], responses: Sequence[Response]) -> tuple[Backfit, Response]:
    """Under the response that predicts best."""
    fits = [(_singles(axes, each), each) for each in responses]
    return fits[0] if len(fits) == 1 else min(fits, key=lambda each: _risk(*each))


def _singles(axes: Sequence[Axis], of: Response) -> Backfit:
    fit = Backfit(of.loss, list(map(single_of, axes)))
    if len(of.columns):  # a fold may hold one class only
        for single in fit.singles:
            fit.weigh(single)
        for rate in FIRST_RATES:
            fit.sweep(fit.singles, rate, choose=True, reshape=rate == FIRST_RATES[-1])
    return fit


def _risk(fit: Backfit, of: Response) -> float:
    """The log of the squared error, with each row's own pull on its prediction taken out."""
    variances = sum(
        uncertainty(t.basis, t.precision, t.last.variance)[0, t.cells] for t in fit.terms if t.last
    )
    weights = fit.loss.weights
    leverage = np.minimum(variances * fit.curvatures[0] / weights / fit.dispersion, 0.9)
    residuals = fit.gradients[0] / weights / (1 - leverage) * of.scale
    return round(math.log(weights @ residuals**2 + 1e-300), 6)


def follow_trends(fit: Backfit, axes: Sequence[Axis], names: Collection[str]) -> list[Axis]:
    """Hold the named attributes to the directions that their effects show."""
    fit.converge(fit.terms)
    directed = list(axes)
    for index, (axis, single) in enumerate(zip(axes, fit.singles, strict=True)):
        if axis.attribute.name in names:
            free = fit.weigh(single).values
            if direction := own_direction(axis.ordinary, free, single.precision):
                directed[index] = replace(axis, direction=direction)
                single.trend = Trend(direction, axis.ordinary)
                if single.values is not None:
                    fit.step(single, fit.weigh(single), 1)
    fit.step_constant()
    fit.sweep(fit.singles, 0.9, choose=True)
    return directed


def prune(fit: Backfit, most: int, unmoved: Collection[Candidate] = ()) -> bool:
    """Drop the weakest terms down to so many, and say whether any went. After each, the others
    take up what they can of it, but for those `unmoved`."""

    def strength(term: Candidate) -> float:
        """For each unit of curvature, since some were weighed on more rows."""
        return round(term.evidence / float(term.precision.sum()), 10)

    has_too_many = len(fit.terms) > most
    while (excess := len(fit.terms) - most) > 0:
        for term in sorted(fit.terms, key=strength)[: 1 + excess // 8]:
            fit.drop(term)
        fit.sweep([each for each in fit.terms if each not in unmoved], 1, choose=False)
    return has_too_many


def complete(fit: Backfit, axes: Sequence[Axis], blocks: Blocks, room: int) -> None:
    """Add up to `room` interactions to the single terms, and settle them all."""
    if room and len(axes) > 1:
        fit.converge(fit.terms)  # or an interaction would take up what its attributes have left
        free = [single for single, axis in zip(fit.singles, axes, strict=True) if axis.interacts]
        leading = set(strongest_first(free)[: limits.PAIRED_ATTRIBUTES])
        searched = [index for index, single in enumerate(fit.singles) if single in leading]
        for candidate in blocks(searched) if len(searched) > 1 else ():
            if len(fit.interactions) < room:
                offer_blocks(fit, candidate, len(searched))
        _add_products(fit, axes, room)
    fit.sweep([*fit.singles, *fit.interactions], 0.9, choose=True)
    fit.converge(fit.terms)
    fit.step_constant()


def offer_blocks(fit: Backfit, candidate: Candidate, width: int) -> None:
    """It was found among so many attributes."""
    fit.weigh(candidate)
    odds = math.log(math.comb(width, len(candidate.attributes)))
    if fit.support(candidate) >= fit.entry_bar(odds):
        fit.interactions.append(candidate)
        for _ in range(2):
            fit.sweep([candidate], 0.9, choose=False)


def _add_products(fit: Backfit, axes: Sequence[Axis], room: int) -> None:
    exhausted = set()  # offers that have failed on the residuals as they are
    for offered in ROUNDS:
        fit.interactions = [each for each in fit.interactions if each.values is not None]
        left = room - len(fit.interactions)
        if not left or offered in exhausted or not add_best(fit, offered(fit, axes), left):
            exhausted.add(offered)
            continue
        exhausted.clear()
        fit.sweep([*fit.singles, *fit.interactions], 0.9, choose=True)
        fit.sweep(fit.terms, 1, choose=False)
