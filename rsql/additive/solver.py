"""Fitting terms in turn, each to what the others leave, on rows in memory."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from rsql.additive.evidence import VARIANCES, Posterior, best_posterior
from rsql.additive.monotone import Trend
from rsql.additive.response import Loss
from rsql.encoding.attribute import AttributeSet, Codes, Floats

# The evidence, in nats, that keeps a term, beyond the odds against it. The first must show that
# there is any signal at all. After it a weak term, being shrunk, costs little if it is false.
FIRST_BAR = 3.0
SINGLE_BAR = 0.3
INTERACTION_MARGIN = 2.0
# The least for a term of several attributes, which is harder to read.
INTERACTION_BAR = 5.0
MOST_SWEEPS = 6
SETTLED_GAIN = 0.1  # in nats


@dataclass(eq=False)
class Candidate:
    """A possible term. `codes` are its cells' joint codes, sorted, and `cells` gives each row's.

    While it is in the model it has `values`, outputs by cells. `precision` is their curvatures
    when it was last weighed. If it `needs_table`, a sample cannot settle it.
    """

    attributes: AttributeSet
    codes: Codes
    cells: Codes
    bases: Sequence[Floats]
    variances: Floats = field(default_factory=lambda: VARIANCES)
    trend: Trend | None = None
    needs_table: bool = False
    values: Floats | None = None
    precision: Floats = field(default_factory=lambda: np.empty(0))
    last: Posterior | None = None

    @property
    def evidence(self) -> float:
        return self.last.evidence if self.last else -math.inf

    @property
    def basis(self) -> Floats:
        """The one that it last chose."""
        assert self.last
        return self.bases[self.last.shape]

    def weigh(self, gradients: Floats, curvatures: Floats, *, reshape: bool = True) -> Posterior:
        """From its cells' sums. Without `reshape`, it keeps the basis that it last chose."""
        weighted = gradients if self.values is None else gradients + self.values * curvatures
        if self.last and not reshape:
            free = best_posterior([self.basis], weighted, curvatures, self.variances)
            free = free._replace(shape=self.last.shape)
        else:
            free = best_posterior(self.bases, weighted, curvatures, self.variances)
        self.last = self.trend.imposed(free, weighted, curvatures) if self.trend else free
        self.precision = curvatures
        return self.last


def prior_odds_bar(offered: int, kept: int) -> float:
    """The log odds against one more candidate, when so many of those offered have been kept.

    The best of many useless columns shows some evidence by luck, and this allows for it.
    """
    return math.log(max(offered - kept, 1) / (kept + 1))


@dataclass(eq=False)
class Estimate:
    """What a fit has found. It lacks the fit's arrays of rows by outputs, so many can be kept."""

    loss: Loss
    constant: Floats
    singles: list[Candidate]
    interactions: list[Candidate]

    @property
    def terms(self) -> list[Candidate]:
        return [each for each in (*self.singles, *self.interactions) if each.values is not None]

    def resumed(self) -> "Backfit":
        """A fit that goes on from here, and leaves this as it is."""
        interactions = [copy(each) for each in self.interactions if each.values is not None]
        return Backfit(self.loss, list(map(copy, self.singles)), interactions, self.constant)


class Backfit(Estimate):
    def __init__(
        self,
        loss: Loss,
        singles: list[Candidate],
        interactions: Sequence[Candidate] = (),
        constant: Floats | None = None,
    ) -> None:
        super().__init__(
            loss, loss.start() if constant is None else constant, singles, [*interactions]
        )
        self.scores = np.repeat(self.constant[:, None], len(loss.weights), axis=1)
        for term in self.terms:
            self._add(term.values, term.cells)
        self._update()

    @property
    def freedom(self) -> float:
        return sum(term.last.freedom for term in self.terms if term.last)

    def estimate(self) -> Estimate:
        return Estimate(self.loss, self.constant, self.singles, self.interactions)

    def _add(self, values: Floats | None, cells: Codes) -> None:
        assert values is not None
        self.scores += values.take(cells, axis=1, mode="clip")  # which skips a check

    def _update(self) -> None:
        self._weighed: dict[Candidate, Posterior] = {}
        self._n_kept = sum(each.values is not None for each in self.singles)
        self.gradients = self.curvatures = np.empty(0)  # freed before the next are made
        self.gradients, self.curvatures = self.loss.derivatives(self.scores)
        self.dispersion = self.loss.dispersion(self.gradients, self.curvatures, self.freedom)

    def weigh(self, candidate: Candidate, *, reshape: bool = True) -> Posterior:
        cells, size = candidate.cells.astype(np.intp, copy=False), len(candidate.codes)
        gradients, curvatures = (
            np.array([np.bincount(cells, output, size) for output in each]) / self.dispersion
            for each in (self.gradients, self.curvatures)
        )
        return candidate.weigh(gradients, curvatures, reshape=reshape)

    def support(self, candidate: Candidate) -> float:
        """Its last evidence, discounted if the rows that it would move are noisier than the rest.
        Else a few huge values of a skewed target would each earn a term."""
        if candidate.values is not None or candidate.last is None or candidate.evidence <= 0:
            return candidate.evidence
        moves, _ = self._departures(candidate.last.values, candidate.cells)
        noise = self.loss.dispersion_along(moves, self.gradients, self.curvatures)
        return candidate.evidence / max(noise / self.dispersion, 1)

    def bar(self, candidate: Candidate) -> float:
        if len(candidate.attributes) > 1:
            return INTERACTION_BAR
        others = self._n_kept - (candidate.values is not None)
        odds = max(0, prior_odds_bar(len(self.singles), others))
        return odds + (SINGLE_BAR if others else FIRST_BAR)

    def entry_bar(self, odds: float) -> float:
        """For a new interaction, with these log odds against it."""
        margin = INTERACTION_MARGIN + (0 if self.terms else FIRST_BAR)
        return max(INTERACTION_BAR, odds + margin)

    def step(self, candidate: Candidate, posterior: Posterior, rate: float) -> float:
        """Move a share of the way to the posterior mean, and say about how many nats it gains."""
        before = 0 * posterior.values if candidate.values is None else candidate.values
        limit = self.loss.longest_step
        change = (rate * (posterior.values - before)).clip(-limit, limit)
        candidate.values = before + change
        if candidate.trend:
            candidate.values = candidate.trend.kept(candidate.values)
            change = candidate.values - before
        self._add(change, candidate.cells)
        self._update()
        return float(np.vdot(change**2, candidate.precision)) / 2

    def _departures(self, values: Floats, cells: Codes) -> tuple[Floats, Floats]:
        """What a term adds to each row beyond its mean, and that mean."""
        adds = values.take(cells, axis=1)
        mean = np.vecdot(adds, self.curvatures) / (self.curvatures.sum(axis=1) + 1e-300)
        return adds - mean[:, None], mean

    def drop(self, candidate: Candidate) -> None:
        """Its mean moves to the constant."""
        if candidate.values is not None:
            departures, mean = self._departures(candidate.values, candidate.cells)
            candidate.values, self.constant = None, self.constant + mean
            self.scores -= departures
            self._update()

    def _overlooked(self, candidate: Candidate) -> float:
        """The evidence that a quadratic loss misses. Where a term all but separates the classes,
        its curvatures vanish, and it would seem to be worth nothing."""
        if candidate.values is None:
            return 0
        moves, _ = self._departures(candidate.values, candidate.cells)
        rise = self.loss.total(self.scores - moves) - self.loss.total(self.scores)
        quadratic = np.vdot(moves, self.gradients) + np.vdot(moves**2, self.curvatures) / 2
        return float(rise - quadratic) / self.dispersion

    def sweep(
        self, candidates: Sequence[Candidate], rate: float, *, choose: bool, reshape: bool = True
    ) -> None:
        """Step each, strongest first. To `choose` is to reconsider whether it is in the model at
        all and, with `reshape`, its shape."""
        for candidate in strongest_first(candidates):
            posterior = self._weighed.get(candidate) or self.weigh(
                candidate, reshape=choose and reshape
            )
            shortfall = self.bar(candidate) - self.support(candidate)
            if not choose or shortfall <= 0 or shortfall <= self._overlooked(candidate):
                self.step(candidate, posterior, rate)
            elif candidate.values is None:
                self._weighed[candidate] = posterior  # it holds until the scores next move
            else:
                self.drop(candidate)

    def converge(self, candidates: Sequence[Candidate]) -> None:
        """Step them until a sweep gains next to nothing."""
        for _ in range(MOST_SWEEPS):
            gains = [
                self.step(c, self.weigh(c, reshape=False), 1) for c in strongest_first(candidates)
            ]
            if sum(gains) < SETTLED_GAIN:
                return

    def step_constant(self) -> None:
        change = self.gradients.sum(axis=1) / (self.curvatures.sum(axis=1) + 1e-300)
        change = change.clip(-self.loss.longest_step, self.loss.longest_step)
        self.constant = self.constant + change
        self.scores += change[:, None]
        self._update()


def strongest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Rounded, so that the order of summing does not decide between equals."""
    return sorted(candidates, key=lambda each: -round(max(each.evidence, -1e9), 5))
