"""The shapes that an effect may take along ordered bins, as bases with a row for each cell."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rsql._util.lazy import LazyList
from rsql.encoding.attribute import Codes, Floats

# Each is a mixture of parts with these factors, simplest first.
MIXTURES = (
    {"value": 1.0},
    {"rank": 1.0},
    {"value": 1.0, "rank": 1.0, "curve": 1.0},
    {"value": 1.0, "rank": 1.0, "walk": 0.4},
    {"walk": 1.0},
    {"rough_walk": 1.0},
)
SIDE = {"value": 0.3, "rank": 0.3, "walk": 1.0}


class OrderedBins(NamedTuple):
    """Of `size` cells, the `ordinary` ones are the bins, with so many `rows`. `line` is the part
    that follows their values. Every part has a mean square of about 1."""

    size: int
    ordinary: Codes
    rows: tuple[float, ...]
    line: Floats

    @staticmethod
    def of(rows: Floats, sums: Floats, ordinary: Codes) -> OrderedBins:
        """From each cell's weight, and its weighted sum of values."""
        size, rows, sums = len(rows), rows[ordinary], sums[ordinary]
        places, means = np.arange(len(rows)), np.zeros(len(rows))
        if rows.any():
            means = np.interp(places, places[rows > 0], (sums / rows.clip(1))[rows > 0])
        line = _standard(means[:, None], _shares(rows))
        return OrderedBins(size, ordinary, tuple(rows.tolist()), line)

    def shapes(self) -> Sequence[Floats]:
        return LazyList(self._basis, MIXTURES)

    def side(self) -> Floats:
        """The basis of a side of a pair, with the broadest movements first."""
        basis = self._basis(SIDE)
        spectrum, axes = np.linalg.eigh(basis @ basis.T + 0.55**2)
        kept = np.flatnonzero(spectrum > 1e-9 * spectrum[-1])[::-1]
        return np.asarray(axes[:, kept] * np.sqrt(spectrum[kept]))

    def _basis(self, mixture: dict[str, float]) -> Floats:
        """The parts over the bins, and a column for each other cell, which is free of them."""
        parts = {"value": self.line, **_parts(self.rows)}
        bins = np.hstack([factor * parts[name] for name, factor in mixture.items()])
        if self.size == len(self.ordinary):
            return bins
        cells = np.zeros((self.size, bins.shape[1]))
        cells[self.ordinary] = bins
        return np.hstack([cells, np.delete(np.eye(self.size), self.ordinary, axis=1)])


@lru_cache(maxsize=2)
def _parts(rows: tuple[float, ...]) -> dict[str, Floats]:
    """A line in the rank, a random walk, and a smooth curve, which is a walk's running sum. Most
    columns of a wide table have the same rows in their bins."""
    shares, count = _shares(np.array(rows)), len(rows)
    walk = _standard(np.tri(count)[:, 1:], shares)
    waves = np.arange(1, min(count, 9))
    curve = np.cos(np.pi * (np.arange(count)[:, None] + 0.5) / count * waves) / waves**2
    return {
        "rank": _standard((np.cumsum(shares) - shares / 2)[:, None], shares),
        "walk": walk,
        "rough_walk": np.asarray(np.linalg.cholesky(walk @ walk.T + 0.25 * np.eye(count))),
        "curve": 2 * _standard(curve, shares),
    }


def _shares(rows: Floats) -> Floats:
    return np.asarray((rows + 1e-9) / (rows + 1e-9).sum())


def _standard(basis: Floats, shares: Floats) -> Floats:
    centred = basis - shares @ basis
    return np.asarray(centred / max(np.sqrt(shares @ (centred**2).sum(axis=1)), 1e-9))
