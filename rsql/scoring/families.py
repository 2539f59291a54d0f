"""Links and families, in the sense of generalised linear models (McCullagh and Nelder, 1989).

A link turns scores into means. A family says how outcomes vary about their mean, and so gives the
loss that a fit lowers. Whatever takes a `Route` serves NumPy, Polars and SQL alike.
"""

from abc import ABC, abstractmethod

import numpy as np

from rsql.encoding.attribute import Floats
from rsql.scoring.routes import Arrays, Route, Value

# The exponential of this can still be squared.
WIDEST_LOG = 300


class Link(ABC):
    """A model file holds its `name`. If it `multiplies`, each term is a factor of the mean or of
    the odds."""

    name: str
    is_for_numbers = True
    multiplies = True

    def __reduce__(self) -> str:
        """There is one of each, in any process."""
        return self.name.upper()

    @abstractmethod
    def mean(self, scores: Value, route: Route) -> Value: ...

    @abstractmethod
    def score(self, mean: Floats) -> Floats: ...


class Identity(Link):
    """mean = score."""

    name, multiplies = "identity", False

    def mean(self, scores: Value, route: Route) -> Value:
        return scores

    def score(self, mean: Floats) -> Floats:
        return mean


class Log(Link):
    """mean = exp(score)."""

    name = "log"

    def mean(self, scores: Value, route: Route) -> Value:
        return route.exp(scores)

    def score(self, mean: Floats) -> Floats:
        return np.log(mean)


class Softmax(Link):
    """A class's mean is exp(score) / Σ exp(score). The greatest score is taken off each first, so
    that none overflows."""

    name, is_for_numbers = "softmax", False

    def mean(self, scores: Value, route: Route) -> Value:
        odds = route.let("odds", route.exp(scores - route.greatest(scores)))
        odds /= route.total(odds)
        return odds

    def score(self, mean: Floats) -> Floats:
        return np.log(mean)


IDENTITY, LOG, SOFTMAX = Identity(), Log(), Softmax()
LINKS: dict[str, Link] = {link.name: link for link in (IDENTITY, LOG, SOFTMAX)}
_BY_OUTPUT = Arrays(axis=0)


class Family(ABC):
    """The methods with no `Route` serve the solver, whose arrays are outputs by rows."""

    link: Link
    # Whether the outcomes' variance has a factor that must be estimated.
    has_dispersion = False
    # Whether the loss is quadratic in the scores, so that no Newton step overshoots.
    is_quadratic = False

    @abstractmethod
    def variance(self, means: Value) -> Value:
        """An outcome's variance, but for the dispersion."""

    @abstractmethod
    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        """Each row's negative log likelihood, but for a constant."""

    def derivatives(self, outcomes: Value, means: Value) -> tuple[Value, Value]:
        """The loss's gradient in each score, downhill, and its curvature. This is their form under
        the family's canonical link."""
        return outcomes - means, self.variance(means)

    def means(self, scores: Floats) -> Floats:
        return np.asarray(self.link.mean(scores, _BY_OUTPUT))

    def start(self, mean: Floats) -> Floats:
        """The scores of the best constant."""
        return self.link.score(mean)

    def stiffness(self, outputs: int) -> float:
        """What multiplies the curvatures when all the outputs step at once."""
        return 1.0


class Multinomial(Family):
    """Many classes, with a score for each: loss = ln Σ exp(score) - the own class's score."""

    link = SOFTMAX

    def variance(self, means: Value) -> Value:
        spread = 1 - means
        spread *= means
        return spread

    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(scores) - (outcomes * scores).sum(axis=0))

    def means(self, scores: Floats) -> Floats:
        # It works in place, since on many rows new arrays cost more than the arithmetic.
        shares: Floats = scores - scores.max(axis=0)
        np.exp(np.maximum(shares, -WIDEST_LOG, out=shares), out=shares)
        shares /= shares.sum(axis=0)
        return shares

    def stiffness(self, outputs: int) -> float:
        """K scores have only K - 1 degrees of freedom."""
        return outputs / (outputs - 1) if outputs > 1 else 1.0


class Binomial(Multinomial):
    """Two classes. The first's score is 0, so the solver keeps only the second's log-odds."""

    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, scores[0]) - (outcomes * scores).sum(axis=0))

    def means(self, scores: Floats) -> Floats:
        shares = scores.clip(-WIDEST_LOG, WIDEST_LOG)
        np.exp(np.negative(shares, out=shares), out=shares)
        shares += 1
        np.reciprocal(shares, out=shares)
        return shares

    def start(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))


class Gaussian(Family):
    """Any number: loss = (outcome - score)² / 2."""

    link, has_dispersion, is_quadratic = IDENTITY, True, True

    def variance(self, means: Value) -> Value:
        return means * 0.0 + 1.0

    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        return np.asarray((outcomes[0] - scores[0]) ** 2 / 2)


class Poisson(Family):
    """A number from 0 up: loss = exp(score) - outcome · score. With a dispersion this is
    Wedderburn's quasi-likelihood, so the outcomes need not be counts."""

    link, has_dispersion = LOG, True

    def variance(self, means: Value) -> Value:
        return means

    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        return np.asarray(self.means(scores)[0] - outcomes[0] * scores[0])

    def means(self, scores: Floats) -> Floats:
        return super().means(scores.clip(-WIDEST_LOG, WIDEST_LOG))


# A number's family follows from the option `link`. "auto" tries each, in this order.
FOR_NUMBERS: dict[str, Family] = {"identity": Gaussian(), "log": Poisson()}
