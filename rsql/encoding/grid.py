"""Edges that an engine can apply by arithmetic, which costs far less than a search of them."""

from __future__ import annotations

import math
from bisect import bisect, bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

# With fewer edges a search is as quick; with a wider margin too many values need one anyway.
FEWEST_EDGES = 3
WIDEST_MARGIN = 0.02
# A lookup of cells pays from so many edges, and up to so many cells.
FEWEST_LOOKUP_EDGES, MOST_CELLS = 8, 1024
# With more whole numbers for each edge, few lie on one, and a grid does as well in far less SQL.
MOST_INTEGERS_PER_EDGE = 32


class Grid(NamedTuple):
    """So many `cells` of width `step`, from `low`. Every edge is within `margin` steps of a line
    between cells. If it `is_filled`, the column's finite values reach over it and never beyond."""

    low: float
    step: float
    cells: int
    margin: float
    is_filled: bool = False

    @staticmethod
    def under(edges: Sequence[float], others: Sequence[float] = ()) -> Grid | None:
        """A line at each of the edges, if they are even and the `others` lie near lines too."""
        if len(edges) < FEWEST_EDGES:
            return None
        step, reach = (edges[-1] - edges[0]) / (len(edges) - 1), max(map(abs, [*edges, *others]))
        if not (step > 1e-290 and reach < min(1e290, 1e13 * step)):
            return None
        strays = [(edge - edges[0]) / step - line for line, edge in enumerate(edges)]
        strays += [math.remainder((other - edges[0]) / step, 1) for other in others]
        rounding = 1e-9 + 1e-14 * reach / step
        margin = max(map(abs, strays)) + rounding
        grid = Grid(edges[0] - step, step, len(edges) + 1, margin)
        return grid if margin < WIDEST_MARGIN else None

    @staticmethod
    def of_integers(greatest: int) -> Grid:
        """A grid for a column of whole numbers from 0, which needs no margin."""
        return Grid(0, 1, greatest + 1, 0, is_filled=True)

    @property
    def is_of_integers(self) -> bool:
        return not self.margin

    def over(self, least: float, greatest: float) -> Grid:
        """The same grid, for a column with these extremes."""
        gaps = (least - self.low) / self.step, (greatest - self.low) / self.step - self.cells
        return self._replace(is_filled=max(map(abs, gaps)) < self.margin / 2)


class CellLookup(NamedTuple):
    """Cells so narrow that none holds two edges. A value is in cell floor(x · scale + shift), kept
    between 1 and the last. That never falls as x rises, however it rounds, so an edge in any other
    cell is on a known side of x. For each cell, `below` counts the edges in those before it, and
    `next_edges` has the one to compare with."""

    scale: float
    shift: float
    below: list[int]
    next_edges: list[float]

    @staticmethod
    def along(edges: Sequence[float], twins: Sequence[float] = ()) -> CellLookup | None:
        """Each of the `twins` must share the cell of its edge."""
        if len(edges) < FEWEST_LOOKUP_EDGES:
            return None
        scale = 1.01 / min(high - low for low, high in pairwise(edges))
        shift = 1.5 - edges[0] * scale
        if not (math.isfinite(shift) and (edges[-1] - edges[0]) * scale < MOST_CELLS):
            return None
        cells = [math.floor(edge * scale + shift) for edge in edges]
        if cells[0] < 1 or cells[-1] > 2 * MOST_CELLS or len(set(cells)) < len(cells):
            return None
        if not {math.floor(twin * scale + shift) for twin in twins} <= set(cells):
            return None
        below = [bisect_left(cells, cell) for cell in range(1, cells[-1] + 1)]
        return CellLookup(scale, shift, below, [edges[count] for count in below])


class IntegerLookup(NamedTuple):
    """Whole numbers often lie on the edges, where a grid must search, so they index a list. For
    each number from `low` to `high`, `below` counts the edges at or below it. Any other number
    is in the bin of the nearer of those two."""

    low: int
    high: int
    below: list[int]

    @staticmethod
    def along(edges: Sequence[float]) -> IntegerLookup | None:
        most = min(MOST_INTEGERS_PER_EDGE * len(edges), MOST_CELLS)
        # Further out a number meets the edges rounded to a double.
        is_exact = max(map(abs, edges)) < 2**52
        if len(edges) < FEWEST_EDGES or not is_exact or edges[-1] - edges[0] > most:
            return None
        low, high = math.ceil(edges[0]) - 1, math.ceil(edges[-1])
        return IntegerLookup(low, high, [bisect(edges, number) for number in range(low, high + 1)])


Binner = Grid | CellLookup | IntegerLookup
