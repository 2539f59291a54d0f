"""Additive models of some attributes, fitted in each of several folds of a sample in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsql.additive.design import axes_of, responses_of
from rsql.additive.response import Response
from rsql.additive.solver import Backfit, Candidate, Estimate
from rsql.additive.terms import add_best, blocks_of, reduct_sets
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet, Floats, as_doubles
from rsql.encoding.target import Measure
from rsql.engine.queries.values import search
from rsql.engine.rows import Rows
from rsql.scoring.form import AdditiveForm
from rsql.stats.folds import Holdout
from rsql.stats.outcome import LEAST_CHANCE

Indices = tuple[int, ...]
Mask = NDArray[np.bool_]

# When an attribute joins, the pairs that may join with it.
NEW_PAIRS = 3


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit for each fold, with each tested row's loss and whether its class was missed."""

    indices: Indices
    fits: Sequence[Estimate]
    responses: Sequence[Response]
    losses: Floats
    mistakes: Floats


class Bench:
    """Tests each of `holdouts` in `rows`. Attributes go by their places in the dataset."""

    def __init__(
        self, dataset: Dataset, rows: Rows, holdouts: Sequence[Holdout], seed: int
    ) -> None:
        self._dataset, self._rows, self._seed = dataset, rows, seed
        self._trains = [each.trains(rows.folds) for each in holdouts]
        self._tests = [rows.folds == each.fold for each in holdouts]
        self._axes = axes_of(dataset.training_set(), rows, dataset.choices.binning)
        self._places = {a.column: index for index, a in enumerate(dataset.attributes)}
        measure = Measure(dataset.target.column, 0, 0) if dataset.target.is_number else None
        link = "identity" if dataset.target_has_negatives else "auto"
        self._offered = responses_of(dataset.classes, measure, rows, link)

    @cached_property
    def _weights(self) -> Floats:
        """Of the tested rows. They sum to 1, and undo the sample's leaning to rare classes."""
        rows = self._rows
        weights = rows.weights * rows.sampling_rates
        tested = np.concatenate([weights[each] for each in self._tests])
        return np.asarray(tested / tested.sum())

    @property
    def tested_rows(self) -> int:
        return len(self._weights)

    def mean(self, by_row: Floats) -> float:
        return float(self._weights @ by_row)

    def standard_error(self, by_row: Floats) -> float:
        """Of the mean. A weighted row is tested whole, but stands for as many as its weight."""
        repeats = np.concatenate([self._rows.weights[each] for each in self._tests])
        return float(np.sqrt((self._weights**2 / repeats) @ (by_row - self.mean(by_row)) ** 2))

    @cached_property
    def everything(self) -> Trial:
        return self.fitted(tuple(range(len(self._axes))))

    @cached_property
    def nothing(self) -> Trial:
        responses = self.everything.responses
        return self._trial((), lambda fold: (Backfit(responses[fold].loss, []), responses[fold]))

    def explained(self, trial: Trial) -> float:
        baseline = self.mean(self.nothing.losses)
        return 1 - self.mean(trial.losses) / baseline if baseline else 0.0

    def fitted(self, indices: Indices) -> Trial:
        """As `fit_additive` would."""
        dataset, indices = self._dataset, tuple(sorted(indices))
        axes = [self._axes[index] for index in indices]

        def fitting(fold: int) -> tuple[Backfit, Response]:
            trains = self._trains[fold]

            def blocks(places: list[int]) -> Iterator[Candidate]:
                searched = tuple(dataset.attributes[indices[place]] for place in places)
                for subset in reduct_sets(searched, self._rows.take(trains), self._seed):
                    yield blocks_of(subset, self._rows)

            fit, response = search.fit_singles(axes, [each.only(trains) for each in self._offered])
            if len(response.columns):
                search.complete(fit, axes, blocks, search.MOST_INTERACTIONS)
            return fit, response

        return self._trial(indices, fitting)

    def indices_of(self, attributes: AttributeSet) -> Indices:
        return tuple(sorted(self._places[each.column] for each in attributes))

    def with_more(self, trial: Trial, added: Indices) -> Trial:
        """Far quicker than a new fit: only terms of the added attributes are sought."""
        indices = (*trial.indices, *added)
        pairs = [
            (self._axes[other], self._axes[new])
            for place, new in enumerate(added, len(trial.indices))
            for other in indices[:place]
        ]

        def fitting(fold: int) -> tuple[Backfit, Response]:
            fit = trial.fits[fold].resumed()
            singles = [search.single_of(self._axes[index]) for index in added]
            fit.singles += singles
            fit.sweep(singles, 0.9, choose=True)
            fit.sweep(fit.terms, 0.9, choose=False)
            for term in self.everything.fits[fold].interactions:
                own = set(self.indices_of(term.attributes))
                if len(own) > 2 and own <= set(indices) and not own.isdisjoint(added):
                    fresh = Candidate(term.attributes, term.codes, term.cells, term.bases)
                    search.offer_blocks(fit, fresh, len(indices))
            add_best(fit, pairs, NEW_PAIRS)
            fit.sweep(singles, 1, choose=True)
            fit.sweep(fit.terms, 1, choose=False)
            return fit, trial.responses[fold]

        return self._trial(indices, fitting)

    def without(self, trial: Trial, dropped: int) -> Trial:
        def fitting(fold: int) -> tuple[Backfit, Response]:
            fit = trial.fits[fold].resumed()
            terms = [*fit.singles, *fit.interactions]
            gone = [each for each in terms if dropped in self.indices_of(each.attributes)]
            for term in gone:
                fit.drop(term)
            fit.singles = [each for each in fit.singles if each not in gone]
            fit.sweep(fit.singles, 0.9, choose=True)
            fit.sweep(fit.terms, 1, choose=False)
            return fit, trial.responses[fold]

        return self._trial(tuple(index for index in trial.indices if index != dropped), fitting)

    def promise(self, trial: Trial, indices: Collection[int]) -> Floats:
        """Each attribute's evidence on what the trial leaves, in its last fold."""
        singles = (self.everything.fits[-1].singles[index] for index in indices)
        fresh = (Candidate(s.attributes, s.codes, s.cells, s.bases[-1:]) for s in singles)
        fit = trial.fits[-1].resumed()
        return np.array([fit.weigh(each).evidence for each in fresh])

    def _trial(self, indices: Indices, fitting: Callable[[int], tuple[Backfit, Response]]) -> Trial:
        """A fold at a time, since with many classes one fit takes much memory."""

        def tested(fold: int) -> tuple[Estimate, Response, Floats]:
            fit, response = fitting(fold)
            return fit.estimate(), response, self._results(fit, response, self._tests[fold])

        fits, responses, results = zip(*map(tested, range(len(self._tests))), strict=True)
        return Trial(indices, fits, responses, *np.hstack(results))

    def _results(self, fit: Backfit, response: Response, tested: Mask) -> Floats:
        form = AdditiveForm(response.target, response.offsets, [], response.link)
        scores = response.offsets + response.widened(fit.scores[:, tested])
        if form.is_number:
            actual = as_doubles(self._rows.values(form.target.column))[tested]
            return np.array([(actual - form.means(scores)[:, 0]) ** 2, 0 * actual])
        labels = self._rows.labels[tested]
        chances = form.means(scores)[np.arange(len(labels)), labels]
        return np.array([-np.log(chances.clip(LEAST_CHANCE)), form.choose(scores) != labels])
