"""The training rows in order of time, and the clocks: the attributes that move with it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.settings import Settings
from rsql.data.dependence import Dependence
from rsql.data.timing import stretches_of, times_of
from rsql.encoding.attribute import Attribute, Codes, Floats, Mask
from rsql.encoding.columns import DAY, Column, Kind
from rsql.encoding.edges import roundest


class Clock(NamedTuple):
    """It rises or falls with the time, by its `direction`. Training runs from `start` to `end`.
    Later rows lie beyond the `edge`, and the model is meant for those up to the `horizon`."""

    direction: int
    start: float
    end: float
    edge: float
    horizon: float


@dataclass(frozen=True, eq=False)
class Timeline:
    """`directions` are those of the clocks. `weights` are 0 for the rows that do not train."""

    dependence: Dependence
    directions: Mapping[Column, int]
    weights: Codes
    settings: Settings

    @staticmethod
    def of(dependence: Dependence, axes: Sequence[Axis], settings: Settings) -> Timeline:
        found = {}
        for axis in (each for each in axes if each.is_ordered):
            is_bin = axis.attribute.is_ordinary[axis.codes][axis.cells]
            is_time = axis.attribute.column == dependence.order
            if direction := int(is_time) or dependence.direction(axis.cells, is_bin):
                found[axis.attribute.column] = direction
        return Timeline(dependence, found, dependence.rows.weights, settings)

    @property
    def time(self) -> Column:
        assert self.dependence.order
        return self.dependence.order

    def only(self, trains: Mask) -> Timeline:
        return replace(self, weights=self.weights * trains)

    @cached_property
    def trains(self) -> Mask:
        """The rows that train, and have a time."""
        return np.asarray((self.weights > 0) & ~np.isnan(self.dependence.times))

    @cached_property
    def cut(self) -> Attribute:
        """The short stretches in which the past is summed."""
        times, weights = self.dependence.times[self.trains], self.weights[self.trains]
        return stretches_of(self.time, times, weights, self.settings.forecast_stretches)

    @cached_property
    def stretches(self) -> Codes:
        """That of each row that `trains`."""
        return np.searchsorted(self.cut.edges or (), self.dependence.times[self.trains], "right")

    @cached_property
    def shares(self) -> Floats:
        """Each stretch's share of the rows."""
        rows = np.bincount(self.stretches, self.weights[self.trains])
        return np.asarray(rows / max(rows.sum(), 1))

    def values(self, column: Column) -> Floats:
        """A clock's value in each row that `trains`."""
        return times_of(self.dependence.rows, column, self.dependence.binning)[self.trains]

    @cached_property
    def clocks(self) -> dict[Column, Clock]:
        found = {x: self.clock(x, np.unique(self.values(x))) for x in self.directions}
        return {column: clock for column, clock in found.items() if clock}

    def clock(self, column: Column, distinct: Floats) -> Clock | None:
        """From its sorted values. A few stray ones far ahead do not move the end of training."""
        sign, settings = self.directions[column], self.settings
        values = (sign * distinct[~np.isnan(distinct)])[::sign]
        if len(values) < 2:
            return None
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        values = values[values <= high + settings.stray_reach * (high - low)]
        start, end = (sign * values[[0, -1]]).tolist()
        step = float(np.median(np.diff(values)))
        reach = max(settings.horizon_share * abs(end - start), 2 * step)
        far = end + sign * reach
        if not math.isfinite(2 * far):
            return None
        if sign < 0:
            return Clock(sign, start, end, end, far)
        unit = {Kind.INTEGER: 1, Kind.DATE: DAY}.get(column.kind)
        edge = end + unit if unit else roundest(end, end + step, end, column.kind)
        horizon = roundest(far, far + reach / 10, far, column.kind)
        horizon = math.ceil(horizon / unit) * unit if unit else horizon
        is_sound = end < edge < horizon  # Huge numbers leave no room between.
        return Clock(sign, *map(float, (start, end, edge, horizon))) if is_sound else None
