"""The rows that a learner may see: the whole table, or what trains one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.encoding.attribute import AttributeSet
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Column
from rsql.stats.counts import Cells, Counts
from rsql.stats.folds import NO_HOLDOUT, Holdout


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

    def count(self, subsets: Sequence[AttributeSet]) -> list[Cells]:
        return list(map(Cells.of_sums, self.backend.aggregate(subsets, held_out=self.held_out)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """What the learners shared can be many times the size of the counts."""
        self.shared.clear()

    def sample(
        self, seed: int, size: int | None = None, extra: Column | None = None
    ) -> InMemoryBackend:
        if (seed, size, extra) not in self.shared:
            target = [self.classes.column] if self.classes.bins else []
            columns = [*(attribute.column for attribute in self.attributes), *target]
            columns += [extra] if extra else []
            rows = self.backend.sample(columns, seed, size)
            self.shared[seed, size, extra] = rows.take(self.held_out.trains(rows.folds))
        return self.shared[seed, size, extra]  # type: ignore[no-any-return]
