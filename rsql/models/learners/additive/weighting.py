"""A sample weight, as the additive model uses it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Floats, as_doubles
from rsql.encoding.classes import Classes, Measure
from rsql.encoding.columns import Column
from rsql.errors import RsqlError
from rsql.stats.sums import Moment


@dataclass(frozen=True)
class Weighting:
    """`classes` have their weights. Times `scale`, which is Σw/Σw², the weights count as many rows
    as they are worth, so that the evidence does not grow with their unit."""

    column: Column | None
    classes: Classes
    scale: float = 1.0
    mean: float = 1.0

    @staticmethod
    def of(column: Column | None, training: TrainingSet) -> Weighting:
        classes = training.classes
        if column is None:
            return Weighting(None, classes)
        moments = [Moment(column), Moment(column, 2)]
        (sums,) = training.backend.aggregate([()], sums=moments, held_out=training.held_out)
        total, squares = sums.totals.sum(axis=0).tolist()
        by_class = np.bincount(sums.classes, sums.totals[:, 0], len(classes))
        if not squares or not (classes.bins or by_class[classes.counts > 0].all()):
            lacking = f" of the class {classes.labels[by_class.argmin()]!r}" if squares else ""
            raise RsqlError(
                f"Every training row{lacking} has a {column.name!r} of 0, so nothing can be learnt "
                "from them. Give some of them a sample_weight above 0, or drop them."
            )
        mean = total / classes.n_rows
        return Weighting(column, replace(classes, weights=by_class / mean), total / squares, mean)

    def factors(self, rows: InMemoryBackend) -> Floats | float:
        return as_doubles(rows.values(self.column)) * self.scale if self.column else 1.0

    def measure(self, target: Column, training: TrainingSet) -> Measure:
        summand, n_rows = Moment(target, factor=self.column), self.classes.n_rows
        (sums,) = training.backend.aggregate([()], (), [summand], training.held_out)
        return Measure(target, sums.totals.item() / self.mean / n_rows, n_rows)
