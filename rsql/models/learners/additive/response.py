"""The target as a loss on the sample, and the way back from that loss's scores to a model's."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Codes, Floats, as_doubles
from rsql.encoding.classes import Classes, Measure
from rsql.errors import plural
from rsql.models.learners.additive.losses import Logistic, Loss, Poisson, Softmax, Squared
from rsql.scoring.form import NEVER

# A target's values are extreme if so small a share of the rows holds half of its variance.
OUTLYING_SHARE = 0.002
FEWEST_JUDGED = 30
VANISHING = 1e-12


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

    def only(self, trains: NDArray[np.bool_]) -> "Response":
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


def of_classes(classes: Classes, rows: InMemoryBackend, factors: Floats | float) -> Response:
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
    measure: Measure, link: str, classes: Classes, rows: InMemoryBackend, factors: Floats | float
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
