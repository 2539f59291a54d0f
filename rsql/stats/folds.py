"""Which fold each row is in, and which folds a model may learn from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.columns import Column

# Over time, subjects are dealt into so many parts. With more, too few rows would be tested.
PARTS_OVER_TIME = 3


class Holdout(NamedTuple):
    """The fold to test. The others train or, if the folds are in order, those before it. Where
    each stretch of time is in `parts` by subject, only the other parts train."""

    fold: int
    is_ordered: bool = False
    parts: int = 1

    def trains(self, folds: Codes) -> NDArray[np.bool_]:
        if not self.is_ordered:
            return np.not_equal(folds, self.fold)
        is_earlier = folds < self.fold - self.fold % self.parts
        return is_earlier & ((folds - self.fold) % self.parts > 0) if self.parts > 1 else is_earlier


NO_HOLDOUT = Holdout(-1)


@dataclass(frozen=True, eq=False)
class FoldRule:
    """A row's *part* is the remainder of its random key, unless `assigned` (a frame of `key` and
    `fold`) lists that key. Rows that agree on the columns of `group` have one key. A weighted row
    may be listed in several parts, each with its `share` of the weight.

    A row's *stretch* is its bin of the `order`. The first only trains, and rows with no value come
    in one more, which neither trains nor is tested. Each part of each stretch is a fold, and of
    each later stretch one is tested, unless it is `skipped`.
    """

    count: int
    seed: int
    group: tuple[Column, ...] = ()
    order: Attribute | None = None
    assigned: pl.DataFrame | None = None
    skipped: frozenset[Holdout] = frozenset()

    @property
    def parts(self) -> int:
        return self.count if self.order is None else PARTS_OVER_TIME if self.group else 1

    @property
    def stretches(self) -> int:
        return self.count + 2 if self.order else 1

    @property
    def size(self) -> int:
        """The number of folds, tested or not."""
        return self.stretches * self.parts

    @property
    def shares_rows(self) -> bool:
        return self.assigned is not None and "share" in self.assigned.columns

    @property
    def holdouts(self) -> list[Holdout]:
        if self.order is None:
            return list(map(Holdout, range(self.count)))
        parts, later = self.parts, range(1, self.count + 1)
        every = (Holdout(x * parts + (x + 1) % parts, True, parts) for x in later)
        return [each for each in every if each not in self.skipped]
