"""What fitting and validation ask of a learner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from rsql.backends.protocol import Backend
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Floats
from rsql.stats.outcome import Outcome

M = TypeVar("M")


@dataclass(frozen=True)
class Fit(Generic[M]):
    """`model` is `metrics.Tested`. `curve` maps a number of attributes to its error in the
    validation that chose them. `cautions` are further notes, which a fold need not work out."""

    model: M
    notes: Sequence[str] = ()
    curve: Mapping[int, float] = field(default_factory=dict)
    cautions: Callable[[], list[str]] = list
    every_row: Backend | None = None  # in memory, if the fit had them all there


class Learner(Protocol[M]):
    @property
    def costs(self) -> Floats | None:
        """Of each error: actual by predicted class."""

    def fit(self, training: TrainingSet) -> Fit[M]: ...

    def test(self, models: Mapping[int, M], backend: Backend) -> Outcome:
        """How each fold's model does on that fold."""
