"""Edges that a person would write: 40,000 and not 41,237."""

import math
from decimal import Decimal
from functools import cache

import numpy as np

from rsql.encoding.attribute import Codes, Edges, Floats
from rsql.encoding.columns import DAY, Kind

# A day, an hour, a minute and a second, in microseconds.
_TIME_STEPS = (DAY, DAY // 24, DAY // 1440, DAY // 86_400)


def round_edges(edges: Edges, distinct: Floats, counts: Codes, kind: Kind) -> Edges:
    """Each edge moves by up to half a bin. One beside a bin of a single value moves no row."""
    starts = np.array([0, *np.searchsorted(distinct, edges), len(distinct)])
    below = np.append(0, np.cumsum(counts))
    middles = np.searchsorted(below, (below[starts[:-1]] + below[starts[1:]]) / 2, "right") - 1
    rounded = []
    for place, edge in enumerate(edges):
        before, start, after = starts[place : place + 3]
        is_free = start - before > 1 and after - start > 1
        low, high = distinct[middles[place : place + 2] if is_free else [start - 1, start]].tolist()
        rounded.append(_roundest(low, high, edge, kind))
    return tuple(rounded)


@cache
def _steps_from(power: int) -> list[Decimal]:
    return [Decimal(f"{m}e{p}") for p in range(power, power - 16, -1) for m in (5, 1)]


def _roundest(low: float, high: float, near: float, kind: Kind) -> float:
    """Above `low`, and up to `high`."""
    if low < 0 <= high:
        return 0.0
    power = math.floor(math.log10(max(abs(low), abs(high))))
    written = Decimal(repr(near))
    for step in _steps_from(power) if kind.is_number else map(Decimal, _TIME_STEPS):
        floor = math.floor(written / step)
        inside = [x for x in (float(floor * step), float((floor + 1) * step)) if low < x <= high]
        if inside:
            return min(inside, key=lambda each: abs(each - near))
    return near


def digits(edge: float) -> float:
    """How many there are to read. A closing 5 counts as half."""
    written = Decimal(repr(edge)).normalize().as_tuple().digits
    return len(written) - 0.5 * (written[-1] == 5)
