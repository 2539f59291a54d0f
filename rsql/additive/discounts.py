"""By how much a term's rows are worth less than independent ones. See `stats/clusters.py`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rsql.additive.axes import Axis
from rsql.encoding.attribute import AttributeSet, Floats
from rsql.encoding.columns import Column
from rsql.stats.clusters import Clusters


@dataclass(frozen=True, eq=False)
class Discounts:
    """The `clocks` are meant to take up what rows of one time share, so that does not count
    against them."""

    clusters: Sequence[Clusters] = ()
    axes: Mapping[Column, Axis] = field(default_factory=dict)
    clocks: Collection[Column] = ()
    _companions: dict[Column, Floats] = field(default_factory=dict, init=False)

    def weighted(self, weights: Floats) -> Discounts:
        return replace(self, clusters=[replace(each, weights=weights) for each in self.clusters])

    def correlations(self, gradients: Floats) -> Floats:
        return np.array([each.correlation(gradients) for each in self.clusters])

    def of(self, attributes: AttributeSet, correlations: Floats) -> float:
        """An interaction can stand in for any of its attributes alone, so the worst decides."""
        if not correlations.any():
            return 1.0
        excess = (self._of(each.column) * correlations for each in attributes)
        return 1 + max((float(each.max()) for each in excess), default=0)

    def _of(self, column: Column) -> Floats:
        if column not in self._companions:
            axis, is_clock = self.axes[column], column in self.clocks
            self._companions[column] = np.array(
                [
                    0
                    if each.are_times and is_clock
                    else each.companions(axis.cells, is_ordered=axis.is_ordered)
                    for each in self.clusters
                ]
            )
        return self._companions[column]
