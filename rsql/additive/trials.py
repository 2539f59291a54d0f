"""Additive models of some of the attributes, on the rows that a model of all was fitted to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql.additive.backfitting import Backfit, Estimate
from rsql.additive.evidence import TINY
from rsql.additive.forecast import forecast
from rsql.additive.solver import Solver
from rsql.encoding.attribute import Floats
from rsql.scoring.form import AdditiveForm
from rsql.stats.outcome import losses

Indices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """`loss` is the mean over the judged rows."""

    indices: Indices
    fit: Estimate
    loss: float


class Trials:
    """Attributes go by their places among the dataset's `described`, and bring their readings. For
    each axis, `needs` has those that it reads.

    A model is judged on its own rows, with Akaike's allowance for what it has fitted to them. No
    such allowance foretells later rows, so over time the latest may be held out instead.
    """

    def __init__(
        self,
        solver: Solver,
        whole: Backfit,
        needs: Sequence[frozenset[int]],
        *,
        by_later_rows: bool,
    ) -> None:
        self.settings, self._needs = solver.settings, needs
        design = replace(solver.design, is_sample=False)
        latest = design.held_out(self.settings.judging_share, solver.seed)
        self._is_held_out = bool(by_later_rows and design.timeline and latest.any())
        self._judged = latest if self._is_held_out else design.teaches
        weights = whole.loss.weights[self._judged]
        self._weights = weights / weights.sum()
        if self._is_held_out:
            design = design.only(~latest)
            whole = replace(whole.estimate(), response=whole.response.only(~latest)).resumed()
            whole.choose(whole.terms, 1, reshape=False)  # It must forget the judged rows.
            whole.step_constant()
            whole.converge(whole.terms)
            self._rows = design.rows.take(latest)
        self._solver = replace(solver, design=design)
        self.everything = self._trial(tuple(sorted(frozenset().union(*needs))), whole)
        self.nothing = self._trial((), Backfit(whole.response, self.settings))

    @cached_property
    def evidence(self) -> dict[Indices, float]:
        """That of the terms of the model of all the attributes, by the attributes they read."""
        found: Counter[Indices] = Counter()
        for term in self.everything.fit.terms:
            read = {index for place in self._solver.places_of(term) for index in self._needs[place]}
            found.update({tuple(sorted(read)): term.evidence})
        return dict(found)

    @cached_property
    def _kept(self) -> list[int]:
        """The axes, less the words and codes that the model of all has no use for."""
        solver = self._solver
        used = {place for term in self.everything.fit.terms for place in solver.places_of(term)}
        return [i for i, axis in enumerate(solver.design.axes) if i in used or not axis.is_picked]

    def axes(self, indices: Iterable[int]) -> list[int]:
        given = set(indices)
        return [place for place in self._kept if self._needs[place] <= given]

    def with_more(self, trial: Trial, added: Indices) -> Trial:
        indices = (*trial.indices, *added)
        new = [x for x in self.axes(indices) if not self._needs[x].isdisjoint(added)]
        return self._trial(indices, self._solver.add(trial.fit, new, self.everything.fit))

    def without(self, trial: Trial, dropped: int) -> Trial:
        kept = tuple(index for index in trial.indices if index != dropped)
        gone = {place for place, needs in enumerate(self._needs) if dropped in needs}
        return self._trial(kept, self._solver.drop(trial.fit, gone))

    def screening_scores(self, trial: Trial, indices: Sequence[int]) -> dict[int, float]:
        """That of each attribute's best reading."""
        best, present = dict.fromkeys(indices, -1e9), set(trial.indices)
        lacking = {place: tuple(self._needs[place] - present) for place in self._kept}
        places = [place for place, own in lacking.items() if len(own) == 1 and own[0] in best]
        scores = self._solver.screening_scores(trial.fit, places).round(5)
        for place, score in zip(places, scores.tolist(), strict=True):
            (index,) = lacking[place]
            best[index] = max(best[index], score)
        return best

    def form(self, fit: Estimate) -> AdditiveForm:
        """Each term is centred, so that an unknown value counts as an average one."""
        centred = fit.resumed()
        for term in centred.terms:
            assert term.values is not None
            mean = np.vecdot(term.values, term.precision) / (term.precision.sum(axis=1) + TINY)
            term.values, centred.constant = term.values - mean[:, None], centred.constant + mean
        return forecast(centred.form(), centred, self._solver.design).form

    def _trial(self, indices: Indices, fit: Backfit) -> Trial:
        loss, form = fit.loss, fit.response.form(fit.constant)
        outcomes, scores = loss.outcomes[:, self._judged], self._scores(fit)
        dof = sum(x.last.effective_dof * fit.discount(x) for x in fit.terms if x.last)
        fitted = 0 if self._is_held_out else dof / loss.weights.sum()
        if form.is_number:  # This is generalized cross-validation (Craven and Wahba, 1979).
            by_row = losses(form, outcomes[0], loss.family.means(scores)[0])
            by_row = by_row / max(1 - fitted, self.settings.min_residual_share) ** 2
        else:
            # Takeuchi's (1976) correction: where classes all but separate, little noise is fitted.
            noise = loss.dispersion(fit.gradients, fit.curvatures + TINY, 1)
            by_row = loss.family.loss(outcomes, scores) + fitted * min(noise, 1)
        return Trial(indices, fit.estimate(), float(self._weights @ by_row))

    def _scores(self, fit: Backfit) -> Floats:
        """Later rows get what the model would give them, and not what the fit has in its bins."""
        response, clocks = fit.response, self._solver.design.clocks
        columns = (attribute.column for term in fit.terms for attribute in term.attributes)
        if not (self._is_held_out and any(column in clocks for column in columns)):
            return fit.scores[:, self._judged]
        scores = replace(self._rows).scores(self.form(fit)) - response.offsets
        return np.asarray(scores[:, response.columns].T / response.unit)
