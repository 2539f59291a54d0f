"""Spotting numbers that look like codes, such as -9 for "not asked" or 999 for "never"."""

import re

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import Codes, Floats

MOST_CODES = 4
# A code is frequent: it has this many rows, and this share of them.
FEWEST_ROWS, LEAST_SHARE = 3, 0.002
# With fewer other values, such as a loan's 12, 24 and 120 months, any gap is plausible.
FEWEST_OTHERS = 10
_NINES = re.compile(r"-9|-?9+[5-9]")


def suspected_codes(values: Floats, weights: Codes) -> list[float]:
    """Frequent values at either end that lie far outside the rest."""
    is_counted = np.isfinite(values) & (weights > 0)
    distinct, places = np.unique(values[is_counted], return_inverse=True)
    counts = np.bincount(places, weights[is_counted]).astype(np.int64)
    is_frequent = counts >= max(FEWEST_ROWS, LEAST_SHARE * counts.sum())
    low = _leading(distinct, is_frequent) or _negatives(distinct, counts, is_frequent)
    high = len(distinct) - _leading(distinct[low:][::-1], is_frequent[low:][::-1])
    low = low or _leading(distinct[:high], is_frequent)  # the highest may have hidden the gap
    return [*distinct[:low].tolist(), *distinct[high:].tolist()]


def _leading(distinct: Floats, is_frequent: NDArray[np.bool_]) -> int:
    """How many of the first values are farther from the rest than the rest is wide."""
    for count in range(min(MOST_CODES, len(distinct) - 3), 0, -1):
        first, rest = distinct[:count], distinct[count:] / 2
        gap, span = abs(rest[0] - first[-1] / 2), abs(rest[-1] - rest[0])
        are_nines = all(_NINES.fullmatch(f"{each:.15g}") for each in first)
        is_far = gap > span / 2 if are_nines else gap / 2 > span and len(rest) >= FEWEST_OTHERS
        if is_far and is_frequent[:count].all():
            return count
    return 0


def _negatives(distinct: Floats, counts: Codes, is_frequent: NDArray[np.bool_]) -> int:
    """How many values are below 0, if they are a few whole numbers that do not go on as the rest
    do: they stand apart from them, or are far more frequent."""
    count = int(np.searchsorted(distinct, 0))
    if not 0 < count <= min(MOST_CODES, len(distinct) - FEWEST_OTHERS):
        return 0
    near = slice(count, count + FEWEST_OTHERS)
    is_apart = distinct[count] - distinct[count - 1] > 3 * np.median(np.diff(distinct[near]))
    stands_out = counts[:count].min() >= 3 * np.median(counts[near])
    are_codes = is_frequent[:count].all() and (distinct[:count] % 1 == 0).all()
    return count if are_codes and (is_apart or stands_out) else 0
