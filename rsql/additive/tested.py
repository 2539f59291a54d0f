"""The rows of some folds, on which those folds' models are compared row by row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.additive.weighting import Weighting
from rsql.data.dataset import Dataset
from rsql.data.dependence import STRETCHES, Dependence
from rsql.encoding.attribute import Codes, Floats, as_doubles
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.notes import Note, NoteKind
from rsql.scoring.form import AdditiveForm
from rsql.stats.outcome import LEAST_CHANCE, losses


@dataclass(frozen=True, eq=False)
class Tested:
    """`rows` are in the order of their `folds`. A large table's are from a sample."""

    dataset: Dataset
    rows: Rows
    folds: Sequence[int]
    weighting: Weighting
    rates: Floats
    notes: list[Note]

    @staticmethod
    def of(dataset: Dataset, backend: Backend, folds: Sequence[int], seed: int) -> Tested:
        training, offers = dataset.training_set(), dataset.offers
        columns = [each.column for each in offers.counted(training).attributes]
        columns += [dataset.target.column] if dataset.target.is_number else []
        columns += [*dataset.weighing_columns, *offers.texts]
        sample = backend.sample(list(dict.fromkeys(columns)), seed)
        places = np.concatenate([np.flatnonzero(sample.folds == fold) for fold in folds])
        text = f"The columns were chosen and measured on a sample of {len(sample):,} rows."
        notes = [] if sample.is_whole else [Note(NoteKind.SAMPLED, text)]
        weighting, rates = Weighting.of(dataset, training, sample), sample.sampling_rates[places]
        return Tested(dataset, sample.gather(places), folds, weighting, rates, notes)

    @property
    def n_rows(self) -> int:
        return int(self.rows.weights.sum())

    @cached_property
    def _by_fold(self) -> list[Rows]:
        return list(map(self.rows.in_fold, self.folds))

    def results(self, forms: Mapping[int, AdditiveForm]) -> Floats:
        """Each row's loss, and whether its class was missed."""
        pairs = zip(self.folds, self._by_fold, strict=True)
        return np.hstack([self._results(forms[fold], rows) for fold, rows in pairs])

    def _results(self, form: AdditiveForm, rows: Rows) -> Floats:
        if form.is_number:
            actual = as_doubles(rows.values(self.dataset.target.column))
            return np.array([losses(form, actual, rows.expected(form)[:, 0]), 0 * actual])
        scores, labels = rows.scores(form), rows.labels
        chances = form.means(scores)[np.arange(len(labels)), labels].clip(LEAST_CHANCE)
        return np.array([-np.log(chances), form.choose(scores) != labels])

    @cached_property
    def _weights(self) -> Floats:
        """They sum to 1, and undo the sample's leaning to rare classes."""
        weights = self.rows.weights * self.rates * self.weighting.given(self.rows)
        return np.asarray(weights / (weights.sum() or 1))

    def mean(self, by_row: Floats) -> float:
        return float(self._weights @ by_row)

    def standard_error(self, by_row: Floats) -> float:
        """That of the mean. The rows of a subject, or of a short time, stand or fall together."""
        rows, parts = self.rows, self._weights * (by_row - self.mean(by_row))
        repeats = (
            rows.weights * self.weighting.given(rows) / self.weighting.clumps(rows).clip(1e-300)
        )
        alone = float(np.sqrt((parts**2 / repeats.clip(1e-300)).sum()))
        return max([alone, *(float(np.linalg.norm(np.bincount(x, parts))) for x in self._clusters)])

    @cached_property
    def _clusters(self) -> list[Codes]:
        dependence = Dependence.of(self.dataset, self.rows)
        return [each.codes for each in dependence.clusters(self._weights, STRETCHES[:1])]

    def explained(self, by_row: Floats, guessing: Floats) -> tuple[float, float]:
        """The share of the loss that is removed, and its standard error by the delta method."""
        if not (baseline := self.mean(guessing)):
            return 0.0, 0.0
        left = self.mean(by_row) / baseline
        return 1 - left, self.standard_error(by_row - left * guessing) / baseline

    def own_spread(self) -> float:
        """A number's variance in these rows or, over time, within their stretches. It is 0 for a
        target that has no R²."""
        if not (target := self.dataset.target).is_number or target.exposure:
            return 0
        values = as_doubles(self.rows.values(target.column))
        folds = (self.rows.folds * bool(self.dataset.order)).astype(int)
        sums, sizes = (np.bincount(folds, self._weights * x) for x in (values, 1))
        return self.mean((values - (sums / (sizes + 1e-300))[folds]) ** 2)
