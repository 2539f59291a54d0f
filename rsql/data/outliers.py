"""A few targets or sample weights so far beyond the rest that they would silence it (ours).

Distances from the middle are counted in octaves, each twice as far as the last. A tail that is only
heavy fills them all, while a code or a slip of the finger leaves several empty.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Attribute, AttributeSet, Codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Target, class_totals
from rsql.engine.protocols import Backend
from rsql.errors import plural
from rsql.notes import Note, NoteKind
from rsql.stats.counts import Moment

OCTAVES, EMPTY_OCTAVES = 40, 3
# They are at most one row, or this share of the rows.
MOST_SHARE = 0.005
# A column tells of them if so many of them have one value, where luck would so seldom put them.
MOSTLY, BY_LUCK = 0.8, 0.01


class Limited(NamedTuple):
    """The column has `limits` if it has outliers, and then the notes say so."""

    column: Column
    notes: Sequence[Note] = ()


def limited_target(backend: Backend, target: Target, attributes: AttributeSet) -> Limited:
    """Values that some column foretells are signal, and stay as they are."""
    assert target.edges
    column, centre = target.column, target.edges[(len(target.edges) - 1) // 2]
    unit = min((abs(edge - centre) for edge in (*target.edges, 0) if edge != centre), default=1)
    if not (found := _outliers(backend, column, centre, unit)):
        return Limited(column)
    limits, by_class, described = found
    if _are_foretold(backend, Attribute(column, limits), attributes):
        return Limited(column)
    text = (
        f"{column.name!r} is far beyond all its other values in {plural(by_class.sum(), 'row')} "
        f"({described}), which would hide what tells the rest. Models and rankings take such a "
        "value for one at the end of the others, while the errors count it in full. If it is a "
        "code, make it missing."
    )
    return Limited(replace(column, limits=limits), [Note(NoteKind.READING, text)])


def limited_weight(backend: Backend, column: Column) -> Limited:
    """Weights that lift a whole rare class are meant so, and stay as they are."""
    (sums,) = backend.aggregate([()], (), [Moment(column)])
    unit = sums.totals.item() / backend.classes.n_rows / 2 ** (OCTAVES // 2)
    if not (found := _outliers(backend, column, 0, unit)):
        return Limited(column)
    limits, by_class, described = found
    if not backend.classes.bins and (2 * by_class > backend.classes.counts).any():
        return Limited(column)
    text = (
        f"The sample_weight {column.name!r} is far above all the others in "
        f"{plural(by_class.sum(), 'row')} ({described}), which would silence the rest. The fit "
        f"counts such a weight as {limits[1]:.3g}."
    )
    return Limited(replace(column, limits=limits), [Note(NoteKind.READING, text)])


def _outliers(
    backend: Backend, column: Column, centre: float, unit: float
) -> tuple[tuple[float, float], Codes, str] | None:
    """The limits within which the rest lie, each class's rows beyond them, and their values."""
    reaches = unit * 2.0 ** np.arange(OCTAVES)
    edges = np.concatenate([centre - reaches[::-1], centre + reaches])
    if not (np.diff(edges) > 0).all():
        return None
    moments = [Moment(column), Moment(column, 2, centre)]
    (sums,) = backend.aggregate([(Attribute(column, tuple(edges.tolist())),)], ["class"], moments)
    octaves = np.abs(sums.values - 1 - OCTAVES)
    most = max(1, MOST_SHARE * backend.classes.n_rows)
    for last, following in pairwise(np.unique(octaves)):
        is_far = octaves > last
        is_apart = following - last > EMPTY_OCTAVES and sums.counts[is_far].sum() <= most
        if is_apart and 2 * sums.totals[is_far, 1].sum() > sums.totals[:, 1].sum():
            farthest = int(octaves.argmax())
            value = sums.totals[farthest, 0] / sums.counts[farthest]
            by_class = class_totals(sums.classes[is_far], sums.counts[is_far], len(backend.classes))
            about = "about " if sums.counts[farthest] > 1 else ""
            reach = float(reaches[last])
            return (centre - reach, centre + reach), by_class, f"{about}{value:.9g}"
    return None


def _are_foretold(backend: Backend, limits: Attribute, attributes: AttributeSet) -> bool:
    for sums in backend.aggregate([(each, limits) for each in attributes], ()):
        cells, sides = np.divmod(sums.values, limits.size)
        rows, far = np.bincount(cells, sums.counts), np.bincount(cells, sums.counts * (sides != 2))
        luck = (rows[far.argmax()] / rows.sum()) ** (far.max() - 1) * len(attributes)
        if far.max() >= MOSTLY * far.sum() and luck < BY_LUCK:
            return True
    return False
