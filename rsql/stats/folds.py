"""Which fold each row is in, and which folds a model may learn from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.columns import Column


class Holdout(NamedTuple):
    """The fold to test. The others train or, if the folds are in order, those before it."""

    fold: int
    is_ordered: bool = False

    def trains(self, folds: Codes) -> NDArray[np.bool_]:
        return folds < self.fold if self.is_ordered else np.not_equal(folds, self.fold)


NO_HOLDOUT = Holdout(-1)


@dataclass(frozen=True, eq=False)
class FoldRule:
    """A row's fold is the remainder of its random key, unless `assigned` (a frame of `key` and
    `fold`) lists that key. Rows that agree on the columns of `group` have one key. A weighted row
    may be listed in several folds, each with its `share` of the weight.

    With an `order`, the folds are that attribute's bins. The first only trains, and rows with no
    value come in one more fold, which neither trains nor is tested.
    """

    count: int
    seed: int
    group: tuple[Column, ...] = ()
    order: Attribute | None = None
    assigned: pl.DataFrame | None = None

    @property
    def size(self) -> int:
        """The number of folds, tested or not."""
        return self.count + 2 if self.order else self.count

    @property
    def shares_rows(self) -> bool:
        return self.assigned is not None and "share" in self.assigned.columns

    @property
    def holdouts(self) -> list[Holdout]:
        is_ordered = self.order is not None
        return [Holdout(fold + is_ordered, is_ordered) for fold in range(self.count)]
