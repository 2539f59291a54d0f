"""The order in which a fit on rows in memory gains its terms."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from rsql import limits
from rsql.models.learners.additive.axes import Axis
from rsql.models.learners.additive.backfitting import Backfit, Candidate, strongest_first
from rsql.models.learners.additive.interactions import add_best, pairs, triples
from rsql.models.learners.additive.response import Response

MOST_INTERACTIONS = 30
ROUNDS = (pairs, pairs, triples, pairs)
# Half steps at first let correlated attributes share what they tell.
FIRST_RATES = (0.5, 0.5, 0.9)

# Gives the terms of blocks that are worth trying among the attributes with these numbers.
Blocks = Callable[[list[int]], Iterable[Candidate]]


def single_of(axis: Axis) -> Candidate:
    return Candidate((axis.attribute,), axis.codes, axis.cells, axis.shapes)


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
            fit.sweep(fit.singles, rate, choose=True)
    return fit


def _risk(fit: Backfit, of: Response) -> float:
    """The log of the squared error, with each row's own pull on its prediction taken out."""
    variances = sum(t.last.uncertainty()[0, t.cells] for t in fit.terms if t.last)
    weights = fit.loss.weights
    leverage = np.minimum(variances * fit.curvatures[0] / weights / fit.dispersion, 0.9)
    residuals = fit.gradients[0] / weights / (1 - leverage) * of.scale
    return round(math.log(weights @ residuals**2 + 1e-300), 6)


def complete(fit: Backfit, axes: Sequence[Axis], blocks: Blocks, room: int) -> None:
    """Add up to `room` interactions to the single terms, and settle them all."""
    if room and len(axes) > 1:
        fit.converge(fit.terms)  # or an interaction would take up what its attributes have left
        leading = set(strongest_first(fit.singles)[: limits.PAIRED_ATTRIBUTES])
        searched = [index for index, single in enumerate(fit.singles) if single in leading]
        for candidate in blocks(searched):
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
