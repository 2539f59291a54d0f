"""What a learner may see of a table, and what fitting and validation ask of a learner."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar, runtime_checkable

from rsql._util.workers import Workers
from rsql.encoding.attribute import AttributeSet, Floats
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.notes import Note
from rsql.stats.counts import Cells, Counts, Moment, Sums
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.outcome import Outcome

M = TypeVar("M")


@dataclass(eq=False)
class TrainingSet:
    """`counts` has each attribute, with edges learnt from these rows alone. Learners keep in
    `shared` what the next one may use again."""

    backend: Backend
    counts: Counts
    held_out: Holdout = NO_HOLDOUT
    shared: dict[object, Any] = field(default_factory=dict)

    @property
    def classes(self) -> Classes:
        return self.counts.classes

    @cached_property
    def attributes(self) -> AttributeSet:
        return tuple(attribute for (attribute,) in self.counts.subsets)

    def aggregate(
        self, keys: Sequence[AttributeSet], by: Collection[str], sums: Sequence[Moment] = ()
    ) -> list[Sums]:
        return self.backend.aggregate(keys, by, sums, self.held_out)

    def count(self, subsets: Sequence[AttributeSet]) -> list[Cells]:
        return list(map(Cells.of_sums, self.aggregate(subsets, ["class"])))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """What the learners shared can be many times the size of the counts."""
        self.shared.clear()

    def sample(self, seed: int, size: int | None = None, extra: Sequence[Column] = ()) -> Rows:
        target = [self.classes.column] if self.classes.bins else []
        columns = dict.fromkeys([*(each.column for each in self.attributes), *target, *extra])
        if (key := (seed, size, *columns)) not in self.shared:
            rows = self.backend.sample(list(columns), seed, size)
            self.shared[key] = rows.take(self.held_out.trains(rows.folds))
        return self.shared[key]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Fit(Generic[M]):
    """`model` is `metrics.Tested`. `curve` maps a number of attributes to its error in the
    validation that chose them. `cautions` are further notes, which a fold need not work out.
    `every_row` is the whole table, if the fit had it in memory. `spans` has each clock's first
    value in training, and its horizon."""

    model: M
    notes: Sequence[Note] = ()
    curve: Mapping[int, float] = field(default_factory=dict)
    cautions: Callable[[], list[str]] = list
    every_row: Rows | None = None
    spans: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    training_auc: float | None = None


class Learner(Protocol[M]):
    @property
    def costs(self) -> Floats | None:
        """The cost of each error: actual by predicted class."""

    def fit(self, training: TrainingSet) -> Fit[M]: ...

    def size_of(self, model: M) -> float:
        """An estimate of the bytes that a model takes."""

    def test(self, models: Mapping[int, M], backend: Backend) -> Outcome:
        """How each fold's model does on that fold."""


@runtime_checkable
class Parallel(Protocol):
    """A learner whose fits other processes can take."""

    def begun(self, training: TrainingSet, workers: Workers) -> Callable[[], Fit[Any]]: ...
