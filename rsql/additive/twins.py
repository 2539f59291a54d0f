"""Columns that say the same, as a copy or a change of unit does. Left alone, they would split one
effect among them, and each would look weak."""

from collections.abc import Sequence

import numpy as np

from rsql._util.ordering import best_first
from rsql.additive.axes import Axis
from rsql.additive.settings import Settings
from rsql.encoding.attribute import Codes, Floats

# Most pairs are told apart by so many rows.
FIRST_ROWS = 200


def twins_among(axes: Sequence[Axis], evidence: Floats, settings: Settings) -> dict[int, int]:
    """For each axis that repeats another, the place of the one that is to carry their effect.
    That is the first, unless the user has shaped a later one."""
    order = [place for place in best_first(evidence) if evidence[place] > 0]
    families: dict[int, list[int]] = {}
    for rank, place in enumerate(order):
        for other in reversed(order[max(rank - settings.twin_neighbours, 0) : rank]):
            is_near = (
                evidence[other] - evidence[place] <= settings.twin_tolerance * evidence[other] + 1
            )
            if is_near and _are_twins(axes[place], axes[other], settings):
                families[place] = families.setdefault(other, [other])
                families[place].append(place)
                break

    def claim(place: int) -> tuple[bool, int]:
        return not (axes[place].direction or axes[place].is_fixed), place

    carriers = {place: min(family, key=claim) for place, family in sorted(families.items())}
    return {place: carrier for place, carrier in carriers.items() if place != carrier}


def _are_twins(first: Axis, second: Axis, settings: Settings) -> bool:
    are_ordered = first.is_ordered and second.is_ordered
    are_fine = are_ordered and min(len(first), len(second)) >= settings.fine_bins
    # Where most rows have a cell of their own, any two columns would match one to one.
    if not are_ordered and len(first) * settings.fewest_rows_in_a_block > len(first.cells):
        return False
    for rows in (slice(FIRST_ROWS), slice(None)):
        joint = first.cells[rows].astype(np.int64) * len(second) + second.cells[rows]
        own, other = np.divmod(np.unique(joint), len(second))
        if not are_fine and not len(own) == len(set(own)) == len(set(other)):
            return False
        if are_ordered and not _keep_their_order(first, second, own, other):
            return False
    return True


def _keep_their_order(first: Axis, second: Axis, own: Codes, other: Codes) -> bool:
    """`own` and `other` are the pairs of cells that rows have."""
    is_bin = first.attribute.is_ordinary[first.codes[own]]
    if (is_bin != second.attribute.is_ordinary[second.codes[other]]).any():
        return False
    own, other = own[is_bin], other[is_bin]
    return any((np.diff(x[np.lexsort((x, own))]) >= 0).all() for x in (other, -other))
