"""A few targets or sample weights so far beyond the rest that they would silence it (ours).

Distances from the middle are counted in octaves, each twice as far as the last. A tail that is only
heavy fills them all, while a code or a slip of the finger leaves several empty.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Floats
from rsql.encoding.columns import Column
from rsql.encoding.target import Target, class_totals
from rsql.engine.protocols import Backend
from rsql.errors import plural
from rsql.notes import Note, NoteKind
from rsql.stats.counts import Moment

OCTAVES = 40
# They are at most one row, or this share of the rows.
MOST_SHARE = 0.05
# More targets than these are a real kind of row, such as large claims, unless they are a code.
MOST_SLIPS, _CODE = 5, re.compile(r"-?99+\d(\.9+)?")
# More weights than these are evidence enough. Fewer must cut the effective rows by this factor.
MOST_HEAVY, SILENCING = 30, 10
# A column tells of them if so many of them have one value, where luck would so seldom put them.
MOSTLY, BY_LUCK = 0.8, 0.01


class Limited(NamedTuple):
    """The column has `limits` if it has outliers, and then the notes say so."""

    column: Column
    notes: Sequence[Note] = ()


class _Gap(NamedTuple):
    """Empty octaves, with few rows beyond. The arrays have an entry for each octave and class."""

    limits: tuple[float, float]
    is_far: NDArray[np.bool_]
    classes: Codes
    counts: Codes
    sums: Floats
    squares: Floats

    @property
    def rows(self) -> int:
        return int(self.counts[self.is_far].sum())

    def __str__(self) -> str:
        farthest = int((self.squares / self.counts).argmax())
        about = "about " if self.counts[farthest] > 1 else ""
        value = self.sums[farthest] / self.counts[farthest]
        return f"{plural(self.rows, 'row')} ({about}{value:.9g})"

    def holds_slips(self) -> bool:
        far = self.is_far
        is_code = [bool(_CODE.fullmatch(f"{x:.12g}")) for x in (self.sums / self.counts)[far]]
        slips = self.counts[far] @ np.logical_not(is_code)
        return bool(slips <= MOST_SLIPS and 2 * self.squares[far].sum() > self.squares.sum())

    def silences(self) -> bool:
        rest = ~self.is_far
        effective = self.sums.sum() ** 2 / self.squares.sum()
        without = self.sums[rest].sum() ** 2 / self.squares[rest].sum()
        return bool(self.rows <= MOST_HEAVY and SILENCING * effective < without)


def limited_target(backend: Backend, target: Target, attributes: AttributeSet) -> Limited:
    """Values that some column foretells are signal, and stay as they are."""
    assert target.edges
    column, centre = target.column, target.edges[(len(target.edges) - 1) // 2]
    unit = min((abs(edge - centre) for edge in (*target.edges, 0) if edge != centre), default=1)
    gap = next(filter(_Gap.holds_slips, _gaps(backend, column, centre, unit, empty=3)), None)
    if gap is None or _are_foretold(backend, Attribute(column, gap.limits), attributes):
        return Limited(column)
    text = (
        f"{column.name!r} is far beyond all its other values in {gap}, which would hide what "
        "tells the rest. Models and rankings take such a value for one at the end of the others, "
        "while the errors count it in full. If it is a code, make it missing."
    )
    return Limited(replace(column, limits=gap.limits), [Note(NoteKind.READING, text)])


def limited_weight(backend: Backend, column: Column) -> Limited:
    """Weights that lift a whole rare class are meant so, and stay as they are."""
    classes = backend.classes
    (sums,) = backend.aggregate([()], (), [Moment(column)])
    unit = sums.totals.item() / classes.n_rows / 2 ** (OCTAVES // 2)
    if not (gap := next(filter(_Gap.silences, _gaps(backend, column, 0, unit, empty=2)), None)):
        return Limited(column)
    by_class = class_totals(gap.classes[gap.is_far], gap.counts[gap.is_far], len(classes))
    if not classes.bins and (2 * by_class > classes.counts).any():
        return Limited(column)
    text = (
        f"The sample_weight {column.name!r} is far above all the others in {gap}, which would "
        f"silence the rest. The fit counts such a weight as {gap.limits[1]:.3g}."
    )
    return Limited(replace(column, limits=gap.limits), [Note(NoteKind.READING, text)])


def _gaps(
    backend: Backend, column: Column, centre: float, unit: float, empty: int
) -> Iterator[_Gap]:
    """Each run of at least so many `empty` octaves, from the middle outwards."""
    reaches = unit * 2.0 ** np.arange(OCTAVES)
    edges = np.concatenate([centre - reaches[::-1], centre + reaches])
    if not (np.diff(edges) > 0).all():
        return
    moments = [Moment(column), Moment(column, 2, centre)]
    (sums,) = backend.aggregate([(Attribute(column, tuple(edges.tolist())),)], ["class"], moments)
    octaves = np.abs(sums.values - 1 - OCTAVES)
    most = max(1, MOST_SHARE * backend.classes.n_rows)
    for last, following in pairwise(np.unique(octaves)):
        is_far = octaves > last
        if following - last > empty and sums.counts[is_far].sum() <= most:
            limits = centre - float(reaches[last]), centre + float(reaches[last])
            yield _Gap(limits, is_far, sums.classes, sums.counts, *sums.totals.T)


def _are_foretold(backend: Backend, limits: Attribute, attributes: AttributeSet) -> bool:
    for sums in backend.aggregate([(each, limits) for each in attributes], ()):
        cells, sides = np.divmod(sums.values, limits.size)
        rows, far = np.bincount(cells, sums.counts), np.bincount(cells, sums.counts * (sides != 2))
        luck = (rows[far.argmax()] / rows.sum()) ** (far.max() - 1) * len(attributes)
        if far.max() >= MOSTLY * far.sum() and luck < BY_LUCK:
            return True
    return False
