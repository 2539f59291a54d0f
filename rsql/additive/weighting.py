"""How much each row counts: by its sample weight, and as evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Floats, as_doubles
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.stats.counts import Moment

# A row and its copies together weigh at most so many times what all but the heaviest few do.
HEAVIEST_CLUMP, USUAL_CLUMPS = 8, 0.995


@dataclass(frozen=True)
class Weighting:
    """`column` is the sample weight, and `classes` have their sums of it. Rows that agree on the
    `copied` columns are copies.

    Weights are scaled by Σw/Σw², over the rows that stand or fall apart from each other. They then
    add up to Kish's effective number of rows, so that the evidence grows neither with their unit
    nor with copies. `scale` is that factor for the whole table.
    """

    column: Column | None
    classes: Classes
    scale: float = 1.0
    mean: float = 1.0
    copied: tuple[Column, ...] = ()
    unseen: float = 0.0  # This share of the table is left out of the sample.

    @staticmethod
    def of(dataset: Dataset, training: TrainingSet, sample: Rows) -> Weighting:
        classes, repeats = training.classes, dataset.copies.repeats if dataset.copies else 1
        unseen = max(1 - sample.class_counts.sum() / classes.n_rows, 0)
        plain = Weighting(None, classes, 1 / repeats, 1, dataset.copied_columns, unseen)
        if dataset.limited_weight is None:
            return plain
        column = dataset.limited_weight.column
        (sums,) = training.aggregate([()], ["class"], [Moment(column), Moment(column, 2)])
        total, squares = sums.totals.sum(axis=0).tolist()
        mean = total / classes.n_rows
        by_class = np.bincount(sums.classes, sums.totals[:, 0], len(classes)) / mean
        scale = plain.scale * total / squares
        classes = replace(classes, weights=by_class)
        return replace(plain, column=column, classes=classes, scale=scale, mean=mean)

    def given(self, rows: Rows) -> Floats:
        """Each row's sample weight, with a mean of 1."""
        return (
            as_doubles(rows.values(self.column)) / self.mean if self.column else np.ones(len(rows))
        )

    def clumps(self, rows: Rows) -> Floats:
        """For each row, the weight of all that stands or falls with it. A weighted row's repeats
        are apart from each other, but a sample takes or leaves them together."""
        given = self.given(rows)
        if not self.copied:
            return np.asarray(given * (1 + (rows.weights - 1) * self.unseen))
        blocks = np.unique(rows.equals(self.copied), return_inverse=True)[1]
        return np.asarray(np.bincount(blocks, rows.weights * given)[blocks])

    def factors(self, rows: Rows) -> Floats:
        """What each row's loss is multiplied by."""
        given, clumps = self.given(rows), self.clumps(rows)
        if self.copied:
            given, clumps = _capped(rows, given, clumps)
        weights = rows.weights * given
        return np.asarray(given * weights.sum() / (weights @ clumps))

    def measure(self, dataset: Dataset, training: TrainingSet) -> Measure:
        target, exposure = dataset.limited_target.column, dataset.target.exposure
        summands = [Moment(each, factor=self.column) for each in filter(None, (target, exposure))]
        (sums,), n_rows = training.aggregate([()], (), summands), self.classes.n_rows
        total, *exposed = sums.totals[0].tolist()
        return Measure(target, total / (sum(exposed) or self.mean * n_rows), n_rows, exposure)


def _capped(rows: Rows, given: Floats, clumps: Floats) -> tuple[Floats, Floats]:
    """One row with very many copies must not silence the rest of its class."""
    capped, parts = clumps.copy(), rows.weights * given / clumps
    for label in np.unique(rows.labels):
        own = rows.labels == label
        usual = np.quantile(clumps[own], USUAL_CLUMPS, method="inverted_cdf", weights=parts[own])
        capped[own] = np.minimum(clumps[own], HEAVIEST_CLUMP * usual)
    return given * capped / clumps, capped
