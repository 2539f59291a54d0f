"""Stepping terms in turn, each toward what the others leave, on rows in memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.design import Response
from rsql.additive.evidence import TINY, Posterior, posterior_variances
from rsql.additive.settings import Settings
from rsql.additive.terms import Candidate, Sides, strongest_first
from rsql.encoding.attribute import Codes, Floats
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Term


def log_prior_odds(offered: int, kept: int) -> float:
    """The log odds against one more candidate, when so many of those offered have been kept.

    The best of many useless columns shows some evidence by luck, and this allows for it.
    """
    return math.log(max(offered - kept, 1) / (kept + 1))


@dataclass(eq=False)
class Estimate:
    """What a fit has found. It lacks the fit's arrays of rows by outputs, so many can be kept."""

    response: Response
    settings: Settings
    constant: Floats
    singles: list[Candidate]
    interactions: list[Candidate]

    @property
    def terms(self) -> list[Candidate]:
        return [each for each in (*self.singles, *self.interactions) if each.values is not None]

    def resumed(self) -> Backfit:
        """A fit that goes on from here, and leaves this as it is."""
        singles = list(map(copy, self.singles))
        interactions = [copy(each) for each in self.interactions if each.values is not None]
        return Backfit(self.response, self.settings, singles, interactions, self.constant)

    def form(self) -> AdditiveForm:
        convert = self.response.as_contributions
        kept = ((t.attributes, t.codes, t.values) for t in self.terms if t.values is not None)
        return self.response.form(self.constant, [Term(a, c, convert(v)) for a, c, v in kept])


class Backfit(Estimate):
    def __init__(
        self,
        response: Response,
        settings: Settings,
        singles: Sequence[Candidate] = (),
        interactions: Sequence[Candidate] = (),
        constant: Floats | None = None,
    ) -> None:
        self.loss = loss = response.loss
        constant = loss.family.start(loss.mean) if constant is None else constant
        super().__init__(response, settings, constant, [*singles], [*interactions])
        # These are for the notes: each attribute's twins, and those that go against their trends.
        self.twins: dict[str, list[str]] = {}
        self.contradicted: list[str] = []
        self.axes: list[Axis] = []  # Those of its singles, once a solver has finished.
        self.screened: dict[Sides, float] = {}  # Each product's evidence when it was last screened.
        self._plain = 0, 0  # Of so many singles, so many are no words.
        self._longest_step = math.inf if loss.family.is_quadratic else settings.longest_step
        self.scores = np.repeat(constant[:, None], len(loss.weights), axis=1)
        for term in self.terms:
            assert term.values is not None
            self._add(term.values, term.cells)
        self._update()
        self._correlations = response.discounts.correlations(self.gradients)

    def estimate(self) -> Estimate:
        parts = self.constant, self.singles, self.interactions
        return Estimate(self.response, self.settings, *parts)

    def _add(self, values: Floats, cells: Codes) -> None:
        self.scores += values.take(cells, axis=1, mode="clip")  # That mode skips a check.

    def _update(self) -> None:
        self._weighed: dict[Candidate, Posterior] = {}
        # This counts the kept singles by whether they are words.
        self._n_kept = Counter(bool(x.rivals) for x in self.singles if x.values is not None)
        self.gradients = self.curvatures = np.empty(0)  # Free these before the next are made.
        self.gradients, self.curvatures = self.loss.derivatives(self.scores)
        self.dispersion = 1.0
        if self.loss.family.has_dispersion:
            left = self._residual_share
            self.dispersion = self.loss.dispersion(self.gradients, self.curvatures, left)

    @property
    def _residual_share(self) -> float:
        """The share of the degrees of freedom that the fit has left."""
        fitted = 1 + sum(term.last.effective_dof for term in self.terms if term.last)
        return float(max(1 - fitted / self.loss.weights.sum(), self.settings.min_residual_share))

    def discount(self, candidate: Candidate, thinning: float = 1) -> float:
        """So many of its rows are worth one independent row. The table has `thinning` times as
        many rows in each cluster as the sample."""
        return self.response.discounts.of(candidate.attributes, self._correlations * thinning)

    def weigh(self, candidate: Candidate, *, reshape: bool = True) -> Posterior:
        cells, size = candidate.cells.astype(np.intp, copy=False), len(candidate.codes)
        noise = self.dispersion * self.discount(candidate)
        gradients, curvatures = (
            np.array([np.bincount(cells, output, size) for output in each]) / noise
            for each in (self.gradients, self.curvatures)
        )
        return candidate.weigh(gradients, curvatures, reshape=reshape)

    def robust_evidence(self, candidate: Candidate) -> float:
        """A newcomer's evidence, judged by the noise that it would leave. It is discounted if the
        rows that it would move are noisier than the rest, or else a few huge values of a skewed
        target would each earn a term."""
        is_new = candidate.values is None and candidate.evidence > 0
        if not (is_new and (found := candidate.last) and self.loss.family.has_dispersion):
            return candidate.evidence
        moves, _ = self._departures(found.values, candidate.cells)
        free = self._residual_share * self.loss.weights.sum()
        fit = np.clip(np.vdot(moves, self.gradients) / self.dispersion, 0, 0.999 * free)
        # With the dispersion unknown, the likelihood is Student's and no longer Gauss's.
        gain = -max(free - found.effective_dof, 0) * math.log1p(-fit / free) - fit
        gain /= self.discount(candidate)
        left = self.gradients - self.curvatures * found.values.take(candidate.cells, axis=1)
        left /= self._unpulled([candidate])
        noise = self.loss.dispersion_along(moves, left, self.curvatures)
        usual = self.loss.dispersion(left, self.curvatures, 1)
        return float((candidate.evidence + max(gain, 0) / 2) / max(noise / usual, 1))

    def threshold(self, candidate: Candidate) -> float:
        """The evidence that keeps it in the model."""
        settings = self.settings
        if candidate.is_required:
            return -math.inf
        if len(candidate.attributes) > 1:
            is_weak = candidate.is_vouched_for
            return 0 if is_weak else settings.min_interaction_log_bayes_factor
        # Words compete among themselves, so that a text raises no other column's bar.
        own = candidate.values is not None
        is_first = self._n_kept.total() <= own
        margin = settings.min_first_log_bayes_factor if is_first else settings.min_log_bayes_factor
        if any(not each.are_times for each in self.response.discounts.clusters):
            margin += settings.subject_margin * (1 - 1 / self.discount(candidate))
        offered = candidate.rivals or self._n_plain
        return max(0, log_prior_odds(offered, self._n_kept[bool(candidate.rivals)] - own)) + margin

    @property
    def _n_plain(self) -> int:
        if self._plain[0] != len(self.singles):
            self._plain = len(self.singles), sum(not each.rivals for each in self.singles)
        return self._plain[1]

    def entry_threshold(self, odds: float) -> float:
        """The evidence that admits a new interaction, with these log odds against it."""
        settings = self.settings
        if settings.is_lenient:
            return settings.weak_log_bayes_factor
        as_first = 0 if self.terms else settings.min_first_log_bayes_factor
        least = settings.min_interaction_log_bayes_factor
        return max(least, odds + (settings.interaction_margin + as_first))

    def step(self, candidate: Candidate, posterior: Posterior, rate: float = 1) -> float:
        """Move a share of the way to the posterior mean, and say about how many nats it gains."""
        before = 0 * posterior.values if candidate.values is None else candidate.values
        change = np.minimum(rate * (posterior.values - before), self._longest_step)
        np.maximum(change, -self._longest_step, out=change)
        candidate.values = before + change
        if candidate.trend:
            candidate.values = candidate.trend.kept(candidate.values)
            change = candidate.values - before
        self._add(change, candidate.cells)
        self._update()
        return float(np.vdot(change**2, candidate.precision)) / 2

    def move(self, moves: Floats) -> None:
        """Add something to each row that is no step."""
        self.scores += moves
        self._update()

    def worth(self, candidate: Candidate) -> float:
        """The nats by which the loss would rise without it, if nothing else moved."""
        assert candidate.values is not None
        moves, _ = self._departures(candidate.values, candidate.cells)
        rise = self.loss.total(self.scores - moves) - self.loss.total(self.scores)
        return rise / self.dispersion / self.discount(candidate)

    def _departures(self, values: Floats, cells: Codes) -> tuple[Floats, Floats]:
        """What a term adds to each row beyond its mean, and that mean."""
        adds = values.take(cells, axis=1)
        mean = np.vecdot(adds, self.curvatures) / (self.curvatures.sum(axis=1) + TINY)
        return adds - mean[:, None], mean

    def drop(self, candidate: Candidate) -> None:
        """Its mean moves to the constant."""
        if candidate.values is not None:
            departures, mean = self._departures(candidate.values, candidate.cells)
            candidate.values, self.constant = None, self.constant + mean
            self.scores -= departures
            self._update()

    def _separation_correction(self, candidate: Candidate) -> float:
        """The evidence that the quadratic approximation misses. Where a term all but separates the
        classes, its curvatures vanish, and it would seem to be worth nothing."""
        if candidate.values is None:
            return 0
        moves, _ = self._departures(candidate.values, candidate.cells)
        quadratic = np.vdot(moves, self.gradients) + np.vdot(moves**2, self.curvatures) / 2
        return self.worth(candidate) - float(quadratic) / self.dispersion / self.discount(candidate)

    def sweep(self, candidates: Sequence[Candidate], rate: float = 1) -> float:
        """Step each in the shape that it has, strongest first, and say how many nats that gains."""
        ordered = strongest_first(candidates)
        return sum(self.step(each, self.weigh(each, reshape=False), rate) for each in ordered)

    def choose(self, candidates: Sequence[Candidate], rate: float, *, reshape: bool = True) -> None:
        """A sweep that first asks whether each belongs in the model, and in which shape."""
        if self.response.discounts.clusters:
            self._correlations = self.response.discounts.correlations(self.gradients)
            self._weighed.clear()
        for candidate in strongest_first(candidates):
            posterior = self._weighed.get(candidate) or self.weigh(candidate, reshape=reshape)
            shortfall = self.threshold(candidate) - self.robust_evidence(candidate)
            if shortfall <= 0 or shortfall <= self._separation_correction(candidate):
                self.step(candidate, posterior, rate)
            elif candidate.values is None:
                self._weighed[candidate] = posterior  # It holds until the scores next move.
            else:
                self.drop(candidate)

    def enter_together(self) -> None:
        """If no term has entered, let the leading few do so if together they beat their bars."""
        leading = strongest_first(self.singles)[: self.settings.joint_candidates]
        surplus = 0.0
        for _ in range(0 if self.terms else min(self.settings.joint_entrants, len(leading))):
            for candidate in leading:
                self.weigh(candidate)
            best = max(leading, key=lambda each: round(self.robust_evidence(each), 5))
            if best.evidence <= 0:
                break
            surplus += self.robust_evidence(best) - self.threshold(best)
            leading.remove(best)
            earlier = self.terms
            self.step(best, self.weigh(best, reshape=False))
            before = self.dispersion * self._residual_share
            self.converge([*earlier, best])
            if earlier:  # They had to make do without it, and explain more beside it.
                free = self._residual_share * self.loss.weights.sum()
                after = self.dispersion * self._residual_share
                surplus += free / 2 * math.log(before / after) * self.loss.family.has_dispersion
            if surplus >= 0:
                return
        for term in self.terms if surplus < 0 else ():
            self.drop(term)
            self.step_constant()

    def converge(self, candidates: Sequence[Candidate]) -> None:
        for _ in range(self.settings.most_sweeps):
            if self.sweep(candidates) < self.settings.settled_gain:
                return

    def reset_constant(self) -> None:
        self.constant = self.loss.family.start(self.loss.mean)
        self.scores[:] = self.constant[:, None]
        self._update()

    def step_constant(self) -> None:
        change = self.gradients.sum(axis=1) / (self.curvatures.sum(axis=1) + TINY)
        change = change.clip(-self._longest_step, self._longest_step)
        self.constant = self.constant + change
        self.scores += change[:, None]
        self._update()

    def _unpulled(self, terms: Sequence[Candidate]) -> Floats:
        """1 less each row's leverage on these terms of a number."""
        variances = sum(
            posterior_variances(term.basis, term.precision, term.last.variance)[0, term.cells]
            for term in terms
            if term.last
        )
        leverages = variances * self.curvatures[0] / self.loss.weights / self.dispersion
        return np.asarray(1 - np.minimum(leverages, self.settings.max_leverage))

    def leave_one_out_error(self) -> float:
        """A number's squared error, with each row's own pull on its prediction taken out."""
        weights = self.loss.weights
        errors = self.gradients[0] / weights / self._unpulled(self.terms)
        return float(weights @ (errors * self.response.scale) ** 2)

    def prune(self, most: int, unmoved: Collection[Candidate] = ()) -> bool:
        """Drop the weakest terms down to so many, and say whether any went. The others take up
        what they can of each, but for those `unmoved`."""

        def strength(term: Candidate) -> float:
            """The evidence for each unit of curvature, since some were weighed on more rows."""
            return round(term.evidence / float(term.precision.sum()), 10)

        has_too_many = len(self.terms) > most
        while (excess := len(self.terms) - most) > 0:
            batch = 1 + excess // self.settings.pruned_fraction
            for term in sorted(self.terms, key=strength)[:batch]:
                self.drop(term)
            self.sweep([each for each in self.terms if each not in unmoved])
        return has_too_many
