"""Costs of errors, and tuning a model to them (Ahmad and Dey, section 5.3).

The paper raises Δ in steps of 0.05, which jumps over a rare class. Here the candidates are the
rows' own margins: every point at which some prediction would change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.target import Classes
from rsql.engine.rows import Rows
from rsql.scoring.form import winners
from rsql.scoring.routes import TIE

ROUNDS = 4


class Penalty(NamedTuple):
    """Labelled rows, weighted so that each class counts as it does in the training table."""

    classes: Classes
    labels: Codes
    weights: Floats
    repeats: Codes
    costs: Floats

    @staticmethod
    def of(rows: Rows, classes: Classes, costs: Floats | None) -> Penalty:
        scale = classes.counts / np.maximum(rows.class_counts, 1)
        weights = rows.weights * scale[rows.labels]
        costs = 1 - np.eye(len(classes)) if costs is None else costs
        return Penalty(classes, rows.labels, weights / weights.sum(), rows.weights, costs)

    def losses(self, scores: Floats) -> Floats:
        return np.asarray(self.costs[self.labels, winners(scores, self.classes)])

    def mean(self, scores: Floats) -> float:
        return float(self.weights @ self.losses(scores))

    def noise(self, losses: Floats) -> float:
        """The standard error of the mean loss."""
        deviations = self.weights * (losses - self.weights @ losses)
        return float(np.sqrt((deviations**2 / self.repeats).sum()))

    def tune(self, scores: Floats, rates: Floats) -> Floats:
        """An amount for each class, so that `scores + amounts * rates` has a low penalty."""
        amounts, lowest = np.zeros(len(self.classes)), self.mean(scores)
        for _ in range(ROUNDS):
            before = lowest
            for t in reversed(self.classes.precedence):
                trial = amounts.copy()
                trial[t] = self._best_amount(scores + amounts * rates, scores[:, t], rates[:, t], t)
                mean = self.mean(scores + trial * rates)
                if mean < lowest - 1e-12:
                    amounts, lowest = trial, mean
            if lowest == before or (len(self.classes) == 2 and (rates == 1).all()):
                break
        return amounts

    def _best_amount(self, current: Floats, own: Floats, rate: Floats, t: int) -> float:
        current[:, t] = -np.inf
        rivals, moved = winners(current, self.classes), rate > 0
        if not moved.any():
            return 0.0
        turning = (current[np.arange(len(own)), rivals] - own)[moved] / rate[moved]
        saving = self.weights * (self.costs[self.labels, rivals] - self.costs[self.labels, t])
        order = np.argsort(turning, kind="stable")
        points = np.concatenate([[turning.min() - 0.02], turning[order], [turning.max() + 0.02]])
        saved = np.append(0, np.cumsum(saving[moved][order]))
        saved[np.diff(points) < 100 * TIE] = -np.inf
        best = int(np.argmax(saved >= saved.max() - 1e-12))
        return float(points[best : best + 2].mean())
