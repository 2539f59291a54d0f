"""An attribute's cells in the additive model, and the shapes that its effect may take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Attribute, Codes, Edges, Floats, as_doubles
from rsql.encoding.edges import coarser
from rsql.models.learners.additive.evidence import INDEPENDENT

# A line follows the values between these quantiles, so that a stray one cannot tilt it.
CLIPPED_SHARE = 0.005

# Gives the edges for sorted distinct values with these counts.
Cut = Callable[[Floats, Codes], Edges]


@dataclass(frozen=True, eq=False)
class Axis:
    """`codes` are the attribute's codes that have a cell, and `cells` gives each row's.

    For bins, `rows` and `sums` are each cell's weight and weighted sum of clipped values.
    With a `direction` of 1 or -1, the effect only rises or only falls. The user's own edges are
    `is_fixed`. Where symbols of few rows were grouped by their effects, `shrinkage` is the prior
    variance that each of them had.
    """

    attribute: Attribute
    codes: Codes
    cells: Codes
    rows: Floats = field(default_factory=lambda: np.empty(0))
    sums: Floats = field(default_factory=lambda: np.empty(0))
    direction: int = 0
    is_fixed: bool = False
    shrinkage: float | None = None
    _coarse: dict[int, Axis] = field(default_factory=dict, init=False)

    @staticmethod
    def of_symbols(attribute: Attribute, codes: Codes, rows: InMemoryBackend) -> Axis:
        cells = attribute.encode(rows.values(attribute.column)) - codes[0]
        return Axis(attribute, codes, cells)

    @staticmethod
    def of_bins(
        attribute: Attribute, has_missing: bool, rows: InMemoryBackend, cut: Cut | None
    ) -> Axis:
        """In bins of its own or, for None, in the attribute's."""
        series = rows.values(attribute.column)
        values = as_doubles(series)
        is_finite = np.isfinite(values) & ~np.isin(values, attribute.specials) & (rows.weights > 0)
        distinct, places = np.unique(values[is_finite], return_inverse=True)
        counts = np.bincount(places, rows.weights[is_finite]).astype(np.int64)
        if cut:
            edges = cut(distinct, counts)
            attribute = Attribute(attribute.column, edges, specials=attribute.specials)
        codes = np.arange(int(not has_missing), attribute.unseen)
        cells = np.empty(len(values), np.int64)  # each distinct value is searched for only once
        cells[is_finite] = attribute.encode(pl.Series(distinct))[places] - codes[0]
        cells[~is_finite] = attribute.encode(series.filter(~is_finite)) - codes[0]
        clipped = np.zeros(len(values))
        if len(distinct):
            shares = np.array([CLIPPED_SHARE, 1 - CLIPPED_SHARE]) * counts.sum()
            low, high = distinct[np.searchsorted(np.cumsum(counts), shares)] / 2
            clipped = (np.nan_to_num(values / 2).clip(low, high) - low) / (high - low or 1)
        sums = np.array([np.bincount(cells, rows.weights * x, len(codes)) for x in (1, clipped)])
        return Axis(attribute, codes, cells, sums[0], sums[1], is_fixed=cut is None)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_ordered(self) -> bool:
        return bool(self.attribute.edges)

    @property
    def interacts(self) -> bool:
        """An interaction could turn a monotone effect, or undo the shrinking of groups."""
        return len(self) > 1 and not self.direction and self.shrinkage is None

    @cached_property
    def ordinary(self) -> Codes:
        """The cells that are neither missing nor special, in order."""
        return np.flatnonzero(self.attribute.is_ordinary[self.codes])

    def coarse(self, bins: int) -> Axis:
        """With neighbouring bins joined, into at most so many."""
        if self.is_fixed or len(self.attribute.edges or ()) < bins:
            return self
        if bins not in self._coarse:
            counts = self.rows[self.ordinary].astype(np.int64)
            self._coarse[bins] = self.recoded(coarser(self.attribute, counts, bins))
        return self._coarse[bins]

    def recoded(self, attribute: Attribute) -> Axis:
        """In the cells of an attribute that joins some of these."""
        codes, joined = np.unique(
            self.attribute.codes_in(attribute)[self.codes], return_inverse=True
        )
        rows, sums = (
            np.bincount(joined, each).astype(np.float64) if len(each) else each
            for each in (self.rows, self.sums)
        )
        return Axis(attribute, codes, joined[self.cells], rows, sums, self.direction)

    @cached_property
    def shapes(self) -> list[Floats]:
        """The bases among which a term of this attribute alone chooses, simplest first."""
        if self.shrinkage is not None:  # a group has the precision of all its symbols' priors
            sizes = np.array([1, *map(len, self.attribute.members)])[self.codes]
            return [np.diag(sizes**-0.5)]
        if not self.is_ordered:
            return [INDEPENDENT]
        value, rank, walk, curve = self._parts
        rough_walk = np.linalg.cholesky(walk @ walk.T + 0.25 * np.eye(len(walk)))
        mixtures = (
            [value],
            [rank],
            [value, rank, curve],
            [value, rank, 0.4 * walk],
            [walk],
            [rough_walk],
        )
        return [self._basis(*each) for each in mixtures]

    @cached_property
    def side(self) -> Floats:
        """The basis of its side of a pair, with the broadest movements first."""
        value, rank, walk, _ = self._parts
        basis = self._basis(0.3 * value, 0.3 * rank, walk)
        spectrum, axes = np.linalg.eigh(basis @ basis.T + 0.55**2)
        kept = np.flatnonzero(spectrum > 1e-9 * spectrum[-1])[::-1]
        return np.asarray(axes[:, kept] * np.sqrt(spectrum[kept]))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Over the bins, each with a mean square of about 1: a line in the value, a line in the
        rank, a random walk, and a smooth curve, which is a walk's running sum."""
        rows, sums = self.rows[self.ordinary], self.sums[self.ordinary]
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

    def _basis(self, *parts: Floats) -> Floats:
        """The parts over the bins, and a column for each other cell, which is free of them."""
        bins = np.zeros((len(self), sum(part.shape[1] for part in parts)))
        bins[self.ordinary] = np.hstack(parts)
        return np.hstack([bins, np.delete(np.eye(len(self)), self.ordinary, axis=1)])
