"""How the rows of a sample hang together: by their subjects, and by their times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.data.dataset import Dataset
from rsql.data.timing import clock_direction, stretches_of, times_of
from rsql.encoding.attribute import Codes, Floats, Mask
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.engine.rows import Rows
from rsql.stats.clusters import Clusters

# A shock may last an hour or a month, so time is cut into stretches of several lengths.
STRETCHES = (32, 128, 512)


@dataclass(frozen=True, eq=False)
class Dependence:
    rows: Rows
    order: Column | None
    group: Column | None
    binning: Binning

    @staticmethod
    def of(dataset: Dataset, rows: Rows) -> Dependence:
        return Dependence(rows, dataset.order, dataset.group, dataset.choices.binning)

    @cached_property
    def times(self) -> Floats:
        assert self.order
        return times_of(self.rows, self.order, self.binning)

    def stretches(self, count: int) -> Codes:
        """A row with no time is a stretch of its own."""
        assert self.order
        cut = stretches_of(self.order, self.times, self.rows.weights, count)
        return _with_loners(np.searchsorted(cut.edges or (), self.times, "right"), self._is_timed)

    @cached_property
    def _is_timed(self) -> Mask:
        return np.asarray(~np.isnan(self.times))

    @cached_property
    def finest(self) -> Codes:
        return self.stretches(STRETCHES[-1])

    @cached_property
    def subjects(self) -> Codes | None:
        """A row with no subject is one of its own."""
        if self.group is None:
            return None
        ranks = self.rows.ranks(self.group)
        return _with_loners(ranks, ranks > 0)

    def clusters(self, weights: Floats, stretches: Sequence[int] = STRETCHES) -> list[Clusters]:
        by_subject = [] if self.subjects is None else [Clusters(self.subjects, weights)]
        counts = stretches if self.order else ()
        return [*by_subject, *(Clusters(self.stretches(x), weights, True) for x in counts)]

    def direction(self, cells: Codes, is_known: Mask) -> int:
        """That in which a column moves with the time, by the rows where it `is_known`, or 0."""
        both = is_known & self._is_timed
        return clock_direction(cells[both], self.finest[both])


def _with_loners(codes: Codes, is_known: Mask) -> Codes:
    return np.where(is_known, codes, codes.max(initial=0) + np.cumsum(~is_known))
