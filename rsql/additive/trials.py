"""Additive models of some attributes, fitted in each of several folds of a sample in memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from rsql.additive.backfitting import Backfit, Estimate
from rsql.additive.design import design_of, floor_of
from rsql.additive.forecast import forecast
from rsql.additive.settings import BRISK
from rsql.additive.solver import Solver
from rsql.additive.weighting import Weighting
from rsql.data.dataset import Dataset
from rsql.data.dependence import Dependence
from rsql.encoding.attribute import Codes, Floats, as_doubles
from rsql.encoding.target import Measure
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.rows import Rows
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.outcome import LEAST_CHANCE, losses

Indices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit for each fold, with each tested row's loss and whether its class was missed."""

    indices: Indices
    fits: Sequence[Estimate]
    losses: Floats
    mistakes: Floats


class Trials:
    """Tests each of `holdouts` in `rows`. With `NO_HOLDOUT`, all the rows both train and test.
    Attributes go by their places among the dataset's `described`, and bring their readings."""

    def __init__(
        self,
        dataset: Dataset,
        rows: Rows,
        weighting: Weighting,
        holdouts: Sequence[Holdout],
        seed: int,
        *,
        is_final: bool = False,
    ) -> None:
        """Unless it `is_final`, it only guides a choice, and tested rows may place edges."""
        self.settings, self._dataset, self._rows, self._weighting = (
            BRISK,
            dataset,
            rows,
            weighting,
        )
        self.is_held_out = NO_HOLDOUT not in holdouts
        self._tests = [(rows.folds == each.fold) | (each == NO_HOLDOUT) for each in holdouts]
        number = Measure(dataset.limited_target.column, 0, 0, dataset.target.exposure)
        measure = number if dataset.target.is_number else None
        tested = np.logical_or.reduce(self._tests) if is_final else None
        offers = dataset.offers
        self._picks = [dataset.picked(offers, rows.training(each)).columns for each in holdouts]
        table, picked = (
            offers.counted(dataset.training_set()),
            [*dict.fromkeys(chain(*self._picks))],
        )
        table = offers.with_picked(table, picked, replace(table, backend=MemoryBackend(rows)))
        design = design_of(dataset, table, rows, weighting, measure, BRISK, tested=tested)
        designs = (design.only(each.trains(rows.folds)) for each in holdouts)
        self._solvers = [Solver(each, BRISK, seed) for each in designs]

    @cached_property
    def _needs(self) -> list[frozenset[int]]:
        """For each axis, the attributes that it reads."""
        places = {name: place for place, name in enumerate(self._dataset.described)}
        columns = (axis.attribute.column for axis in self._solvers[0].design.axes)
        return [frozenset(places[each.name] for each in column.sources) for column in columns]

    @cached_property
    def _offered(self) -> list[list[int]]:
        """Each fold has the words and codes that its own training rows picked."""
        axes = list(enumerate(self._solvers[0].design.axes))
        owns = map(set, self._picks)
        return [
            [i for i, x in axes if not x.is_picked or x.attribute.column in own] for own in owns
        ]

    @cached_property
    def _kept(self) -> list[list[int]]:
        """The same, less the picks that the model of all the attributes has no use for."""
        found = []
        for solver, fit, own in zip(
            self._solvers, self.everything.fits, self._offered, strict=True
        ):
            used = {place for term in fit.terms for place in solver.places_of(term)}
            found.append([x for x in own if x in used or not solver.design.axes[x].is_picked])
        return found

    def _axes(self, fold: int, indices: Iterable[int]) -> list[int]:
        given = set(indices)
        return [place for place in self._kept[fold] if self._needs[place] <= given]

    def _of_tested(self, by_row: Any) -> Floats:
        return np.concatenate([by_row[each] for each in self._tests])

    @cached_property
    def _weights(self) -> Floats:
        """The tested rows' weights sum to 1, and undo the sample's leaning to rare classes."""
        rows = self._rows
        tested = self._of_tested(rows.weights * rows.sampling_rates * self._weighting.given(rows))
        return np.asarray(tested / tested.sum())

    @cached_property
    def _repeats(self) -> Floats:
        """How many independent rows each tested one stands for. A copy is a part of one."""
        rows, weighting = self._rows, self._weighting
        return self._of_tested(rows.weights * weighting.given(rows) / weighting.clumps(rows))

    @property
    def tested_rows(self) -> int:
        return int(self._of_tested(self._rows.weights).sum())

    def mean(self, by_row: Floats) -> float:
        return float(self._weights @ by_row)

    def standard_error(self, by_row: Floats) -> float:
        """That of the mean. A subject's rows stand or fall together."""
        parts = self._weights * (by_row - self.mean(by_row))
        if self._subjects is not None:
            return float(np.linalg.norm(np.bincount(self._subjects, parts)))
        return float(np.sqrt((parts**2 / self._repeats).sum()))

    @cached_property
    def _subjects(self) -> Codes | None:
        subjects = Dependence(self._dataset, self._rows).subjects
        return None if subjects is None else self._of_tested(subjects).astype(np.int64)

    def own_spread(self) -> float:
        """A number's variance in the tested rows or, over time, within their stretches."""
        values = self._of_tested(as_doubles(self._rows.values(self._dataset.limited_target.column)))
        folds = self._of_tested(self._rows.folds) * bool(self._dataset.order)
        sums, sizes = (np.bincount(folds.astype(int), self._weights * x) for x in (values, 1))
        return self.mean((values - (sums / (sizes + 1e-300))[folds.astype(int)]) ** 2)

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
        fits = (solver.fit(own) for solver, own in zip(self._solvers, self._offered, strict=True))
        return self._tested(tuple(range(len(self._dataset.described))), fits)

    @cached_property
    def nothing(self) -> Trial:
        return self._tested((), (Backfit(x.response, x.settings) for x in self.everything.fits))

    @cached_property
    def evidence(self) -> dict[Indices, float]:
        """That of each term of the models of all the attributes, summed over the folds."""
        found: Counter[Indices] = Counter()
        for solver, fit in zip(self._solvers, self.everything.fits, strict=True):
            for term in fit.terms:
                read = {index for place in solver.places_of(term) for index in self._needs[place]}
                found.update({tuple(sorted(read)): term.evidence})
        return dict(found)

    def fitted(self, indices: Iterable[int]) -> Trial:
        ordered = tuple(sorted(indices))
        return self.fitted_apart(ordered, [ordered] * len(self._solvers))

    def fitted_apart(self, indices: Indices, by_fold: Sequence[Indices]) -> Trial:
        """Each fold has attributes of its own, which stand in for these."""
        folds = enumerate(zip(self._solvers, by_fold, strict=True))
        return self._tested(indices, (x.fit(self._axes(fold, own)) for fold, (x, own) in folds))

    def with_more(self, trial: Trial, added: Indices) -> Trial:
        indices = (*trial.indices, *added)

        def fit(fold: int) -> Backfit:
            new = [x for x in self._axes(fold, indices) if not self._needs[x].isdisjoint(added)]
            return self._solvers[fold].add(trial.fits[fold], new, self.everything.fits[fold])

        return self._tested(indices, map(fit, range(len(self._solvers))))

    def without(self, trial: Trial, dropped: int) -> Trial:
        folds = zip(self._solvers, trial.fits, strict=True)
        kept = tuple(index for index in trial.indices if index != dropped)
        gone = {place for place, needs in enumerate(self._needs) if dropped in needs}
        return self._tested(kept, (solver.drop(fit, gone) for solver, fit in folds))

    def screening_scores(self, trial: Trial, indices: Sequence[int]) -> Floats:
        """That of each attribute's best reading. The last fold alone is enough to nominate."""
        best, present = dict.fromkeys(indices, -1e9), set(trial.indices)
        lacking = {place: tuple(self._needs[place] - present) for place in self._kept[-1]}
        places = [place for place, own in lacking.items() if len(own) == 1 and own[0] in best]
        scores = self._solvers[-1].screening_scores(trial.fits[-1], places).round(5)
        for place, score in zip(places, scores.tolist(), strict=True):
            (index,) = lacking[place]
            best[index] = max(best[index], score)
        return np.array(list(best.values()))

    def _tested(self, indices: Indices, fits: Iterable[Backfit]) -> Trial:
        """It holds one fold's fit at a time, since with many classes one takes much memory."""
        estimates, results = zip(*map(self._results, fits, range(len(self._tests))), strict=True)
        return Trial(indices, estimates, *np.hstack(results))

    @cached_property
    def _tested_rows(self) -> list[Rows]:
        return list(map(self._rows.take, self._tests))

    def _scores(self, fit: Backfit, fold: int) -> Floats:
        """Later rows get what the model would give them, and not what the fit has in its bins."""
        design, response = self._solvers[fold].design, fit.response
        columns = (attribute.column for term in fit.terms for attribute in term.attributes)
        if self.is_held_out and any(column in design.clocks for column in columns):
            later = forecast(fit.form(), fit, design).form
            return replace(self._tested_rows[fold]).scores(later)
        return response.offsets + response.as_contributions(fit.scores[:, self._tests[fold]])

    def _results(self, fit: Backfit, fold: int) -> tuple[Estimate, Floats]:
        response, tested, scores = fit.response, self._tests[fold], self._scores(fit, fold)
        form = response.form(fit.constant)
        form = replace(form, floor=floor_of(self._dataset, form))
        if form.is_number:
            actual = as_doubles(self._rows.values(form.target.column))[tested]
            predicted = form.means(scores)[:, 0] * self._rows.exposures(form.exposure)[tested]
            return fit.estimate(), np.array([losses(form, actual, predicted), 0 * actual])
        labels = self._rows.labels[tested]
        chances = form.means(scores)[np.arange(len(labels)), labels].clip(LEAST_CHANCE)
        return fit.estimate(), np.array([-np.log(chances), form.choose(scores) != labels])
