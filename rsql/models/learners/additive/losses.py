"""What the additive model minimises. Scores, gradients and curvatures are outputs by rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.encoding.attribute import Floats

WIDEST_LOG = 300  # e to this power can still be squared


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
