"""How far a cell strays from its expected count when the classes are shuffled."""

import math

import numpy as np

from rsql.encoding.attribute import Floats

_SMALL = 64
_SMALL_REMAINDERS = np.array([math.lgamma(k + 1) - k * math.log(k or 1) + k for k in range(_SMALL)])


def mean_deviation(n: Floats, t: Floats, c: Floats, m: Floats, excess: Floats) -> Floats:
    """The mean of |M - t·c/n| for a hypergeometric M: `2m(n - c - t + m)/n · P(M = m)`.

    Here m = floor(t·c/n) + 1 and `excess` = m - t·c/n. P is built from Stirling's remainders and
    each cell's small deviation, because differences of `lgamma` lose six digits at a billion rows.
    """
    log_p = _remainder(t) + _remainder(n - t) + _remainder(c) + _remainder(n - c) - _remainder(n)
    for cell, expected, sign in (
        (m, t * c / n, 1),
        (t - m, t * (n - c) / n, -1),
        (c - m, (n - t) * c / n, -1),
        (n - t - c + m, (n - t) * (n - c) / n, 1),
    ):
        ratio = np.where(cell > 0, sign * excess / expected, 0)
        log_p -= _remainder(cell) + cell * np.log1p(ratio)
    return np.asarray(2 * m * (n - c - t + m) / n * np.exp(log_p))


def _remainder(k: Floats) -> Floats:
    """ln k! - (k ln k - k)."""
    large = np.maximum(k, _SMALL)
    square = large * large
    correction = (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / large
    series = np.log(2 * np.pi * large) / 2 + correction
    small = _SMALL_REMAINDERS[np.minimum(k, _SMALL - 1).astype(int)]
    return np.asarray(np.where(k < _SMALL, small, series))
