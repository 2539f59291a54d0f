"""Additive models of some attributes, fitted in each of several folds of a sample in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.additive.backfitting import Backfit, Estimate
from rsql.additive.design import Mask, design_of
from rsql.additive.response import Weighting
from rsql.additive.settings import Settings
from rsql.additive.solver import Solver
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Floats, as_doubles
from rsql.encoding.target import Measure
from rsql.engine.rows import Rows
from rsql.stats.folds import Holdout
from rsql.stats.outcome import LEAST_CHANCE

Indices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit for each fold, with each tested row's loss and whether its class was missed."""

    indices: Indices
    fits: Sequence[Estimate]
    losses: Floats
    mistakes: Floats


class Trials:
    """Tests each of `holdouts` in `rows`. Attributes go by their places in the dataset."""

    def __init__(
        self,
        dataset: Dataset,
        rows: Rows,
        holdouts: Sequence[Holdout],
        settings: Settings,
        seed: int,
    ) -> None:
        self.settings, self._rows = settings, rows
        self._tests = [rows.folds == each.fold for each in holdouts]
        measure = Measure(dataset.target.column, 0, 0) if dataset.target.is_number else None
        weighting = Weighting(None, dataset.classes)
        design = design_of(dataset, dataset.training_set(), rows, weighting, measure, settings)
        designs = (design.only(each.trains(rows.folds)) for each in holdouts)
        self._solvers = [Solver(each, settings, seed) for each in designs]

    @cached_property
    def _weights(self) -> Floats:
        """The tested rows' weights sum to 1, and undo the sample's leaning to rare classes."""
        weights = self._rows.weights * self._rows.sampling_rates
        tested = np.concatenate([weights[each] for each in self._tests])
        return np.asarray(tested / tested.sum())

    @property
    def tested_rows(self) -> int:
        return len(self._weights)

    def mean(self, by_row: Floats) -> float:
        return float(self._weights @ by_row)

    def standard_error(self, by_row: Floats) -> float:
        """That of the mean. A weighted row is tested whole, but counts as all of its rows."""
        repeats = np.concatenate([self._rows.weights[each] for each in self._tests])
        return float(np.sqrt((self._weights**2 / repeats) @ (by_row - self.mean(by_row)) ** 2))

    def explained(self, trial: Trial) -> float:
        baseline = self.mean(self.nothing.losses)
        return 1 - self.mean(trial.losses) / baseline if baseline else 0.0

    def standard_error_of_explained(self, trial: Trial) -> float:
        """It is a ratio of two means, so this is by the delta method."""
        baseline = self.nothing.losses
        deviations = trial.losses - (1 - self.explained(trial)) * baseline
        return self.standard_error(deviations) / (self.mean(baseline) or 1)

    @cached_property
    def everything(self) -> Trial:
        return self.fitted(range(len(self._solvers[0].design.axes)))

    @cached_property
    def nothing(self) -> Trial:
        return self._tested((), (Backfit(x.response, x.settings) for x in self.everything.fits))

    @cached_property
    def evidence(self) -> dict[Indices, float]:
        """That of each term of the models of all the attributes, summed over the folds."""
        found: Counter[Indices] = Counter()
        for solver, fit in zip(self._solvers, self.everything.fits, strict=True):
            for term in fit.terms:
                found.update({solver.places_of(term): term.evidence})
        return dict(found)

    def fitted(self, indices: Iterable[int]) -> Trial:
        ordered = tuple(sorted(indices))
        return self._tested(ordered, (solver.fit(ordered) for solver in self._solvers))

    def with_more(self, trial: Trial, added: Indices) -> Trial:
        folds = zip(self._solvers, trial.fits, self.everything.fits, strict=True)
        fits = (solver.add(fit, added, fuller) for solver, fit, fuller in folds)
        return self._tested((*trial.indices, *added), fits)

    def without(self, trial: Trial, dropped: int) -> Trial:
        folds = zip(self._solvers, trial.fits, strict=True)
        kept = tuple(index for index in trial.indices if index != dropped)
        return self._tested(kept, (solver.drop(fit, dropped) for solver, fit in folds))

    def screening_scores(self, trial: Trial, indices: Iterable[int]) -> Floats:
        """The last fold alone is enough to nominate attributes."""
        return self._solvers[-1].screening_scores(trial.fits[-1], indices).round(5)

    def _tested(self, indices: Indices, fits: Iterable[Backfit]) -> Trial:
        """It holds one fold's fit at a time, since with many classes one takes much memory."""
        estimates, results = zip(*map(self._results, fits, self._tests), strict=True)
        return Trial(indices, estimates, *np.hstack(results))

    def _results(self, fit: Backfit, tested: Mask) -> tuple[Estimate, Floats]:
        response = fit.response
        form = response.form(fit.constant)
        scores = response.offsets + response.as_contributions(fit.scores[:, tested])
        if form.is_number:
            actual = as_doubles(self._rows.values(form.target.column))[tested]
            return fit.estimate(), np.array([(actual - form.means(scores)[:, 0]) ** 2, 0 * actual])
        labels = self._rows.labels[tested]
        chances = form.means(scores)[np.arange(len(labels)), labels].clip(LEAST_CHANCE)
        return fit.estimate(), np.array([-np.log(chances), form.choose(scores) != labels])
