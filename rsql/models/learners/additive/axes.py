"""An attribute's cells in the additive model, and the shapes that its effect may take."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats, as_doubles
from rsql.encoding.edges import Histogram, quantile_edges
from rsql.models.learners.additive.evidence import INDEPENDENT

# A line follows the values between these quantiles, so that a stray one cannot tilt it.
CLIPPED_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Axis:
    """`codes` are the attribute's codes that have a cell, and `cells` gives each row's.

    For bins, `rows` and `sums` are each cell's weight and weighted sum of clipped values.
    """

    attribute: Attribute
    codes: Codes
    cells: Codes
    rows: Floats = field(default_factory=lambda: np.empty(0))
    sums: Floats = field(default_factory=lambda: np.empty(0))
    _coarse: dict[int, Axis] = field(default_factory=dict, init=False)

    @staticmethod
    def of_symbols(attribute: Attribute, codes: Codes, rows: InMemoryBackend) -> Axis:
        cells = attribute.encode(rows.values(attribute.column)) - codes[0]
        return Axis(attribute, codes, cells)

    @staticmethod
    def of_bins(
        attribute: Attribute, has_missing: bool, rows: InMemoryBackend, bins: int | None
    ) -> Axis:
        """In so many quantile bins or, for None, in the attribute's own."""
        series = rows.values(attribute.column)
        values = as_doubles(series)
        is_finite = np.isfinite(values)
        distinct, places = np.unique(values[is_finite], return_inverse=True)
        counts = np.bincount(places, rows.weights[is_finite]).astype(np.int64)
        if bins is not None:
            attribute = Attribute(attribute.column, _edges(distinct, counts, bins))
        codes = np.arange(int(not has_missing), attribute.unseen)
        cells = attribute.encode(series) - codes[0]
        clipped = np.zeros(len(values))
        if len(distinct):
            shares = np.array([CLIPPED_SHARE, 1 - CLIPPED_SHARE]) * counts.sum()
            low, high = distinct[np.searchsorted(np.cumsum(counts), shares)] / 2
            clipped = (np.nan_to_num(values / 2).clip(low, high) - low) / (high - low or 1)
        sums = np.array([np.bincount(cells, rows.weights * x, len(codes)) for x in (1, clipped)])
        return Axis(attribute, codes, cells, *sums)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_ordered(self) -> bool:
        return bool(self.attribute.edges)

    @property
    def _first_bin(self) -> int:
        return int(self.codes[0] == MISSING)

    def coarse(self, bins: int) -> Axis:
        """With neighbouring bins joined, into at most so many."""
        edges, first = self.attribute.edges or (), self._first_bin
        if len(edges) < bins:
            return self
        if bins not in self._coarse:
            starts = _edges(np.arange(len(edges) + 1.0), self.rows[first:].astype(np.int64), bins)
            joined = np.searchsorted(starts, self.codes - 1, side="right") + first
            joined[:first] = 0
            attribute = Attribute(self.attribute.column, tuple(edges[int(s) - 1] for s in starts))
            sums = (np.bincount(joined, each).astype(np.float64) for each in (self.rows, self.sums))
            codes = np.arange(1 - first, attribute.unseen)
            self._coarse[bins] = Axis(attribute, codes, joined[self.cells], *sums)
        return self._coarse[bins]

    @cached_property
    def shapes(self) -> list[Floats]:
        """The bases among which a term of this attribute alone chooses, simplest first."""
        if not self.is_ordered:
            return [INDEPENDENT]
        value, rank, walk, curve = self._parts
        cells = np.eye(len(walk))
        mixtures = (
            [value],
            [rank],
            [value, rank, curve],
            [value, rank, 0.4 * walk],
            [walk],
            [walk, 0.5 * cells],
        )
        return [self._basis(*each) for each in mixtures]

    @cached_property
    def side(self) -> Floats:
        """The basis of its side of a pair, with the broadest movements first."""
        value, rank, walk, _ = self._parts
        return self._basis(0.3 * value, 0.3 * rank, walk, level=0.55)

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Over the bins, each with a mean square of about 1: a line in the value, a line in the
        rank, a random walk, and a smooth curve, which is a walk's running sum."""
        rows, sums = self.rows[self._first_bin :], self.sums[self._first_bin :]
        shares, places = (rows + 1e-9) / (rows + 1e-9).sum(), np.arange(len(rows))
        means = (
            np.interp(places, places[rows > 0], (sums / rows.clip(1))[rows > 0])
            if rows.any()
            else 0 * shares
        )

        def standard(basis: Floats) -> Floats:
            centred = basis - shares @ basis
            return np.asarray(centred / max(np.sqrt(shares @ (centred**2).sum(axis=1)), 1e-9))

        value, rank = standard(means[:, None]), standard((np.cumsum(shares) - shares / 2)[:, None])
        walk = standard(np.tri(len(rows))[:, 1:])
        waves = np.arange(1, min(len(rows), 9))
        curve = np.cos(np.pi * (places[:, None] + 0.5) / len(rows) * waves) / waves**2
        return value, rank, walk, 2 * standard(curve)

    def _basis(self, *parts: Floats, level: float = 0) -> Floats:
        """As few columns as give the parts' summed covariance. Missing is free of the bins."""
        bins = np.hstack(parts)
        covariance = np.eye(len(self))
        covariance[self._first_bin :, self._first_bin :] = bins @ bins.T
        spectrum, axes = np.linalg.eigh(covariance + level**2)
        kept = np.flatnonzero(spectrum > 1e-9 * spectrum[-1])[::-1] if spectrum[-1] else [0]
        return np.asarray(axes[:, kept] * np.sqrt(spectrum[kept]))


def _edges(distinct: Floats, counts: Codes, bins: int) -> Edges:
    """A bin for each value if there is room, and else at most so many quantile bins."""
    if len(distinct) <= bins:
        return tuple(distinct[1:].tolist())
    asked = bins
    while len(edges := quantile_edges(Histogram(distinct, distinct, counts), asked).edges) >= bins:
        asked -= 1
    return edges
