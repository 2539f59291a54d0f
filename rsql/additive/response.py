"""The target as a loss on the sample, and the way back from that loss's scores to a model's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Codes, Floats, as_doubles
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.errors import RsqlError, plural
from rsql.scoring.form import NEVER
from rsql.stats.counts import Moment

# A target's values are extreme if so small a share of the rows holds half of its variance.
OUTLYING_SHARE = 0.002
FEWEST_JUDGED = 30
VANISHING = 1e-12
WIDEST_LOG = 300  # e to this power can still be squared


@dataclass(frozen=True, eq=False)
class Response:
    """A model's score is its `offsets`, plus, in its `columns`, the loss's outputs times `unit`.

    `scale` is what the target was divided by.
    """

    target: Classes | Measure
    link: str
    loss: Loss
    columns: Codes
    offsets: Floats
    scale: float = 1.0

    @property
    def unit(self) -> float:
        return self.scale if self.link == "identity" else 1.0

    def widened(self, values: Floats) -> Floats:
        """Outputs by cells become cells by the model's columns."""
        table = np.zeros((values.shape[1], len(self.offsets)))
        table[:, self.columns] = values.T * self.unit
        return table

    def only(self, trains: NDArray[np.bool_]) -> Response:
        """The other rows keep their scores and a vanishing weight, so they are predicted as the
        fit goes, and nothing is learnt from them."""
        weights = self.loss.weights * np.where(trains, 1, VANISHING)
        return replace(self, loss=replace(self.loss, weights=weights))

    def cautions(self) -> list[str]:
        weights = self.loss.weights
        if isinstance(self.target, Classes) or len(weights) < FEWEST_JUDGED:
            return []
        held = np.cumsum(np.sort(weights * (self.loss.outcomes[0] - self.loss.mean) ** 2)[::-1])
        count = int(np.searchsorted(held, held[-1] / 2)) + 1
        if not held[-1] or count > max(1, OUTLYING_SHARE * len(weights)):
            return []
        return [
            f"{held[count - 1] / held[-1]:.0%} of the variance of {self.target.column.name!r} "
            f"comes from {plural(count, 'row')} in {len(weights):,}, which can hide what tells the "
            "rest. Check its extreme values, or predict its logarithm."
        ]


def of_classes(classes: Classes, rows: Rows, factors: Floats | float) -> Response:
    """Taking more of a rare class moves only the constants of a softmax, by the log of its rate."""
    present = np.flatnonzero(rows.class_counts)
    offsets = np.full(len(classes), NEVER)
    rates = np.log(classes.counts[present] / rows.class_counts[present])
    offsets[present] = rates - rates[0]
    columns = present[1:] if len(present) <= 2 else present
    outcomes = (rows.labels == columns[:, None]).astype(np.float64)
    weights = rows.weights.astype(np.float64) * np.maximum(factors, VANISHING)
    loss = (Logistic if len(present) <= 2 else Softmax)(outcomes, weights)
    return Response(classes, "softmax", loss, columns, offsets)


def of_numbers(
    measure: Measure, link: str, classes: Classes, rows: Rows, factors: Floats | float
) -> Response:
    """Rows are weighted back to the table's `classes`, then scaled so that the evidence counts the
    sample's rows and not the table's."""
    rates = (classes.counts / rows.class_counts.clip(1))[rows.labels]
    weights = rows.weights * rates * (rows.weights @ rates) / (rows.weights @ rates**2)
    weights *= np.maximum(factors, VANISHING)
    values = as_doubles(rows.values(measure.column))
    mean = float(np.average(values, weights=weights))
    first = np.zeros(1, np.int64)
    if link == "log":
        loss: Loss = Poisson(values[None] / mean, weights)
        return Response(measure, link, loss, first, np.log([mean]), mean)
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) or 1.0
    loss = Squared((values[None] - mean) / spread, weights)
    return Response(measure, link, loss, first, np.array([mean]), spread)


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
        (sums,) = training.aggregate([()], ["class"], moments)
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

    def factors(self, rows: Rows) -> Floats | float:
        return as_doubles(rows.values(self.column)) * self.scale if self.column else 1.0

    def measure(self, target: Column, training: TrainingSet) -> Measure:
        summand, n_rows = Moment(target, factor=self.column), self.classes.n_rows
        (sums,) = training.aggregate([()], (), [summand])
        return Measure(target, sums.totals.item() / self.mean / n_rows, n_rows)


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """`outcomes` is outputs by rows: 1 or 0 for a class, or a number of about unit size."""

    outcomes: Floats
    weights: Floats
    # A Newton step from far away can overshoot without bound.
    longest_step = 2.0

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.outcomes @ self.weights / self.weights.sum())

    @abstractmethod
    def start(self) -> Floats:
        """The best constant."""

    @abstractmethod
    def moments(self, scores: Floats) -> tuple[Floats, Floats]:
        """The mean of each outcome, and, as a new array, its variance but for the dispersion."""

    @abstractmethod
    def cumulant(self, scores: Floats) -> Floats:
        """Each row's loss, plus its outcome times its score. The mean is its derivative."""

    def total(self, scores: Floats) -> float:
        return float((self.cumulant(scores) - (self.outcomes * scores).sum(axis=0)) @ self.weights)

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's gradient, downhill, and its curvature."""
        means, variances = self.moments(scores)
        gradients = self.outcomes - means
        if not self._is_unweighted:
            gradients *= self.weights
            variances *= self.weights
        return gradients, variances

    @cached_property
    def _is_unweighted(self) -> bool:
        return bool((self.weights == 1).all())

    def dispersion(self, gradients: Floats, curvatures: Floats, freedom: float) -> float:
        """What divides the derivatives, once so many parameters have been fitted."""
        return 1.0

    def dispersion_along(self, moves: Floats, gradients: Floats, curvatures: Floats) -> float:
        """The same, with each row counted by the square of its move: a sandwich estimate."""
        return 1.0


class Logistic(Loss):
    """Two classes. The one output is the log-odds of the second."""

    def start(self) -> Floats:
        return np.log(self.mean / (1 - self.mean))

    def cumulant(self, scores: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, scores[0]))

    def moments(self, scores: Floats) -> tuple[Floats, Floats]:
        # In place, since on many rows new arrays cost more than the arithmetic.
        shares = scores.clip(-WIDEST_LOG, WIDEST_LOG)
        np.exp(np.negative(shares, out=shares), out=shares)
        shares += 1
        variances = 1 - np.reciprocal(shares, out=shares)
        variances *= shares
        return shares, variances


class Softmax(Loss):
    """An output for each of many classes."""

    def cumulant(self, scores: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(scores))

    def start(self) -> Floats:
        return np.log(self.mean)

    def moments(self, scores: Floats) -> tuple[Floats, Floats]:
        shares = scores - scores.max(axis=0)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        variances = 1 - shares
        variances *= shares
        return shares, variances

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """K outputs step at once with K - 1 degrees of freedom, so each is that much stiffer."""
        gradients, curvatures = super().derivatives(scores)
        curvatures *= len(scores) / (len(scores) - 1)
        return gradients, curvatures


class Squared(Loss):
    """A number, by the identity link."""

    longest_step = np.inf

    def start(self) -> Floats:
        return self.mean

    def cumulant(self, scores: Floats) -> Floats:
        return np.asarray(scores[0] ** 2 / 2)

    def moments(self, scores: Floats) -> tuple[Floats, Floats]:
        return scores, np.ones_like(scores)

    def dispersion(self, gradients: Floats, curvatures: Floats, freedom: float) -> float:
        left = max(1 - (freedom + 1) / self.weights.sum(), 0.1)
        return max(float((gradients**2 / self.weights).sum() / curvatures.sum() / left), 1e-8)

    def dispersion_along(self, moves: Floats, gradients: Floats, curvatures: Floats) -> float:
        squares = np.vdot(moves**2, gradients**2 / self.weights)
        return float(squares / (np.vdot(moves**2, curvatures) + 1e-300))


class Poisson(Squared):
    """A number from 0 up, by the log link. Predictions stay means."""

    longest_step = 2.0

    def start(self) -> Floats:
        return np.log(self.mean)

    def moments(self, scores: Floats) -> tuple[Floats, Floats]:
        means = np.exp(scores.clip(-WIDEST_LOG, WIDEST_LOG))
        return means, means

    def cumulant(self, scores: Floats) -> Floats:
        return np.asarray(self.moments(scores)[0][0])
