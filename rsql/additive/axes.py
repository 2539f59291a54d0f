"""An attribute's cells in the additive model, and the shapes that its effect may take."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql._util.lazy import LazyList
from rsql.additive.evidence import INDEPENDENT
from rsql.additive.jumps import Jumps
from rsql.additive.settings import Settings
from rsql.encoding.attribute import Attribute, Codes, Edges, Floats, as_doubles
from rsql.encoding.edges import coarser, roundest
from rsql.engine.rows import Rows

# A cut gives the edges for sorted distinct values with these counts.
Cut = Callable[[Floats, Codes], Edges]


@dataclass(frozen=True, eq=False)
class Axis:
    """`codes` are the attribute's codes that have a cell, and `cells` gives each row's.

    For bins, `rows` and `sums` are each cell's weight and weighted sum of clipped values.
    With a `direction` of 1 or -1, the effect only rises or only falls. The user's own edges are
    `is_fixed`. Where symbols of few rows were grouped by their effects, `shrinkage` is the prior
    variance that each of them had. `jumps` are the bins at whose start the rows show one. Symbols
    with a declared order have their cells in that `order`. Unless it `keeps_shapes`, each is built
    anew when it is needed.
    """

    attribute: Attribute
    codes: Codes
    cells: Codes
    settings: Settings
    rows: Floats = field(default_factory=lambda: np.empty(0))
    sums: Floats = field(default_factory=lambda: np.empty(0))
    direction: int = 0
    is_fixed: bool = False
    shrinkage: float | None = None
    keeps_shapes: bool = True
    jumps: tuple[int, ...] = ()
    order: Codes | None = None
    _coarse: dict[int, Axis] = field(default_factory=dict, init=False)

    @staticmethod
    def of_symbols(attribute: Attribute, codes: Codes, rows: Rows, settings: Settings) -> Axis:
        cells = attribute.encode(rows.values(attribute.column)) - codes[0]
        return Axis(attribute, codes, _small(cells, codes), settings)

    @staticmethod
    def of_grades(
        attribute: Attribute, order: pl.Series, has_missing: bool, rows: Rows, settings: Settings
    ) -> Axis:
        """A grade that no row has gets a cell too, since its neighbours may tell its effect."""
        if attribute.is_plain:
            symbols = pl.concat([attribute.symbols, order]).unique().sort()
            attribute = replace(attribute, symbols=symbols)
        codes = np.arange(int(not has_missing), attribute.unseen)
        return Axis.of_symbols(attribute, codes, rows, settings).graded(order, rows)

    def graded(self, order: pl.Series, rows: Rows) -> Axis:
        """The same axis of symbols, in this order."""
        ordered, size = self.attribute.encode(order), len(self)
        known = dict.fromkeys(ordered[self.attribute.is_ordinary[ordered]].tolist())
        cells = np.array([*known], np.int64) - self.codes[0]
        counts, places = np.bincount(self.cells, rows.weights, size), np.zeros(size)
        places[cells] = np.arange(len(cells))
        return replace(self, rows=counts.astype(np.float64), sums=counts * places, order=cells)

    @staticmethod
    def of_bins(
        attribute: Attribute,
        has_missing: bool,
        rows: Rows,
        cutting: tuple[Cut, Jumps] | None,
        settings: Settings,
    ) -> Axis:
        """Without a way of `cutting` bins of its own, it keeps the attribute's."""
        series = rows.values(attribute.column)
        values = as_doubles(series)
        is_finite = np.isfinite(values) & ~np.isin(values, attribute.specials)
        distinct, places = np.unique(values[is_finite], return_inverse=True)
        counts = np.bincount(places, rows.weights[is_finite]).astype(np.int64)
        added: list[float] = []
        if cutting:
            cut, jumps = cutting
            edges, kind = cut(distinct, counts), attribute.column.kind
            starts = np.array([0, *np.searchsorted(distinct, edges), len(distinct)])
            gaps = (distinct[x - 1 : x + 1].tolist() for x in jumps.find(is_finite, places, starts))
            added = [roundest(low, high, high, kind) for low, high in gaps]
            if kind.is_time:  # All later rows would take the effect of a few last hours.
                added = [edge for edge in added if edges and edge < edges[-1]]
            edges = tuple(sorted([*edges, *added]))
            attribute = Attribute(attribute.column, edges, specials=attribute.specials)
        codes = np.arange(int(not has_missing), attribute.unseen)
        cells = np.empty(len(values), np.int64)  # Each distinct value is searched for once.
        cells[is_finite] = attribute.encode(pl.Series(distinct))[places] - codes[0]
        cells[~is_finite] = attribute.encode(series.filter(~is_finite)) - codes[0]
        clipped = np.zeros(len(values))
        if len(distinct):
            shares = np.array([settings.clipped_share, 1 - settings.clipped_share]) * counts.sum()
            low, high = distinct[np.searchsorted(np.cumsum(counts), shares)] / 2
            clipped = (np.nan_to_num(values / 2).clip(low, high) - low) / (high - low or 1)
        sums = np.array([np.bincount(cells, rows.weights * x, len(codes)) for x in (1, clipped)])
        cells = _small(cells, codes)
        steps = tuple(bisect(attribute.edges or (), edge) for edge in added)
        return Axis(
            attribute, codes, cells, settings, sums[0], sums[1], is_fixed=not cutting, jumps=steps
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_ordered(self) -> bool:
        return bool(self.attribute.edges)

    @property
    def interacts(self) -> bool:
        """An interaction could turn a monotone effect, or undo the shrinking of groups."""
        return len(self) > 1 and not (self.direction or self.is_picked) and self.shrinkage is None

    @property
    def is_picked(self) -> bool:
        """Words are too many to pair, and a code has too many cells."""
        return bool((reading := self.attribute.column.reading) and reading.is_picked)

    @cached_property
    def ordinary(self) -> Codes:
        """The cells that are neither missing nor special, in order."""
        is_ordinary = self.attribute.is_ordinary[self.codes]
        return np.flatnonzero(is_ordinary) if self.order is None else self.order

    def coarse(self, bins: int) -> Axis:
        """Join neighbouring bins, into at most so many."""
        if self.is_fixed or len(self.attribute.edges or ()) < bins:
            return self
        if bins not in self._coarse:
            counts = self.rows[self.ordinary].astype(np.int64)
            self._coarse[bins] = self.recoded(coarser(self.attribute, counts, bins))
        return self._coarse[bins]

    def recoded(self, attribute: Attribute) -> Axis:
        """The same axis, in the cells of an attribute that joins some of these."""
        codes, joined = np.unique(
            self.attribute.codes_in(attribute)[self.codes], return_inverse=True
        )
        rows, sums = (
            np.bincount(joined, each).astype(np.float64) if len(each) else each
            for each in (self.rows, self.sums)
        )
        cells = _small(joined, codes)[self.cells]
        axis = Axis(attribute, codes, cells, self.settings, rows, sums, self.direction)
        if self.order is None or not self.direction:
            return axis
        return replace(axis, order=np.array([*dict.fromkeys(joined[self.order])]))

    @cached_property
    def shapes(self) -> Sequence[Floats]:
        """The bases among which a term of this attribute alone chooses, simplest first."""
        if self.shrinkage is not None:  # A group has the precision of all its symbols' priors.
            sizes = np.array([1, *map(len, self.attribute.members)])[self.codes]
            return [np.diag(sizes**-0.5)]
        if not self.is_ordered and (self.order is None or len(self.order) < 2):
            return [INDEPENDENT]
        shapes = LazyList(self._shape, self.settings.shapes)
        if not (self.is_ordered or self.direction):
            return [*shapes, INDEPENDENT]
        return list(shapes) if self.keeps_shapes else shapes

    def _shape(self, mixture: dict[str, float]) -> Floats:
        """A jump is a part of its own, so that the rest of the effect can stay smooth."""
        steps = np.zeros((len(self), len(self.jumps)))
        steps[self.ordinary] = np.arange(len(self.ordinary))[:, None] >= self.jumps
        steps[self.ordinary] -= self.rows @ steps / max(self.rows[self.ordinary].sum(), 1)
        return np.hstack([self._bins.basis(mixture), self.settings.jump_size * steps])

    @cached_property
    def side(self) -> Floats:
        """Its basis as a side of an interaction, with the broadest movements first."""
        basis = self._bins.basis(self.settings.side_shape)
        spectrum, axes = np.linalg.eigh(basis @ basis.T + self.settings.side_level**2)
        kept = np.flatnonzero(spectrum > 1e-9 * spectrum[-1])[::-1]
        return np.asarray(axes[:, kept] * np.sqrt(spectrum[kept]))

    @property
    def _bins(self) -> OrderedBins:
        return OrderedBins.of(self.rows, self.sums, self.ordinary)


def _small(cells: Codes, codes: Codes) -> Codes:
    """Use the narrowest type, since a wide table has millions."""
    return cells.astype(np.min_scalar_type(len(codes)))


class OrderedBins(NamedTuple):
    """Of `size` cells, the `ordinary` ones are the bins, with so many `rows`. `line` is the part
    that follows their values. Every part has a mean square of about 1."""

    size: int
    ordinary: Codes
    rows: tuple[float, ...]
    line: Floats

    @staticmethod
    def of(rows: Floats, sums: Floats, ordinary: Codes) -> OrderedBins:
        """`rows` and `sums` are each cell's weight, and its weighted sum of values."""
        size, rows, sums = len(rows), rows[ordinary], sums[ordinary]
        places, means = np.arange(len(rows)), np.zeros(len(rows))
        if rows.any():
            means = np.interp(places, places[rows > 0], (sums / rows.clip(1))[rows > 0])
        line = _standard(means[:, None], _shares(rows))
        return OrderedBins(size, ordinary, tuple(rows.tolist()), line)

    def basis(self, mixture: dict[str, float]) -> Floats:
        """The parts over the bins, and a column for each other cell, which is free of them."""
        parts = {"value": self.line, **_parts(self.rows)}
        bins = np.hstack([factor * parts[name] for name, factor in mixture.items()])
        if np.array_equal(self.ordinary, range(self.size)):
            return bins
        cells = np.zeros((self.size, bins.shape[1]))
        cells[self.ordinary] = bins
        return np.hstack([cells, np.delete(np.eye(self.size), self.ordinary, axis=1)])


@lru_cache(maxsize=2)
def _parts(rows: tuple[float, ...]) -> dict[str, Floats]:
    """A line in the rank; a random walk; a rough walk, which adds independent cells of half its
    size; and a smooth curve, which is a walk's running sum, cut to its eight broadest waves.

    They are cached, since most columns of a wide table have the same rows in their bins.
    """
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
