"""What a column tells of a rate: the share of the Poisson deviance that it removes alone.

A deviance with each row left out cannot be had from sums. So each fold is predicted from the
others, and the folds keep a subject's rows, or a stretch of time, together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.analysis.information import SHRINKAGES, share_removed
from rsql.data.dataset import Dataset
from rsql.data.folds import folded
from rsql.encoding.attribute import AttributeSet
from rsql.encoding.target import Measure
from rsql.scoring.families import LOG
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Moment, Sums, sum_by

FOLDS = 10


@dataclass(frozen=True, eq=False)
class Rates:
    dataset: Dataset
    keys: Sequence[AttributeSet]

    @cached_property
    def _amounts(self) -> list[Moment]:
        return list(map(Moment, self.dataset.target.amounts))

    @cached_property
    def _totals(self) -> list[float]:
        """The sums of the target, of the exposure, and of the target times its rate."""
        target = self.dataset.target
        summands = [*self._amounts, Moment(target.rate, factor=target.column)]
        return [*self.dataset.backend.aggregate([()], (), summands)[0].totals[0].tolist()]

    @property
    def mean(self) -> float:
        return self._totals[0] / self._totals[1]

    @cached_property
    def _deviance(self) -> float:
        """That of the mean rate."""
        target = self.dataset.target
        measure = Measure(target.column, self.mean, 0, target.exposure)
        constant = AdditiveForm(measure, np.log([self.mean]), [], LOG)
        return float(self.dataset.backend.scorer.outcome({0: constant}).cells["baseline"].sum())

    @cached_property
    def _dispersion(self) -> float:
        """Pearson's estimate, which is 1 for counts that are Poisson about the mean rate."""
        total, _, squares = self._totals
        return max(squares / self.mean - total, 1e-12 * total) / self.dataset.classes.n_rows

    @property
    def nats(self) -> float:
        """Those that all the deviance is worth."""
        repeats = self.dataset.copies.repeats if self.dataset.copies else 1
        return self._deviance / 2 / self._dispersion / repeats

    @cached_property
    def _by_fold(self) -> list[Sums]:
        backend, _ = folded(self.dataset, FOLDS, 0, fewest=2)
        return backend.aggregate(self.keys, ["fold"], self._amounts)

    def information(self, place: int) -> float:
        """Each value's rate is shrunk as if it also had a few events at the mean rate."""
        sums = self._by_fold[place]
        cells, (found, exposed) = np.unique(sums.values, return_inverse=True)[1], sums.totals.T
        expected, prior = exposed * self.mean, SHRINKAGES * self._dispersion
        others = ((np.bincount(cells, x)[cells] - x).clip(0) + prior for x in (found, expected))
        lifts = np.divide(*others)
        gains = 2 * (np.log(lifts) @ found - (lifts - 1) @ expected)
        return share_removed(self._deviance - gains, self._deviance)

    def excess(self, place: int) -> Sums:
        """Each value's exposure, in rows of the mean exposure, and its target beyond the mean
        rate."""
        sums = self._by_fold[place]
        values, _, found, exposed = sum_by(sums.values, sums.counts, *sums.totals.T)
        rows = exposed / exposed.sum() * sums.counts.sum()
        return Sums(values, 0 * values, 0 * values, rows, (found - self.mean * exposed)[:, None])
