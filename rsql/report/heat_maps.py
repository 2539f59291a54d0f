"""An interaction as small heat maps. Each cell is drawn as it is, and none is averaged."""

from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Attribute, Codes, Floats, split_codes
from rsql.report import values
from rsql.report.values import Label
from rsql.scoring.routes import Term

# A phone has room for so many columns. Past so many lines or maps, the weakest are left out.
MOST_COLUMNS, MOST_LINES, MOST_MAPS = 7, 40, 24


class HeatMap(NamedTuple):
    """`where` has the values of any further attributes. A place has the number of its term's cell,
    or -1."""

    where: list[tuple[str, Label]]
    columns: list[Label]
    lines: list[tuple[Label, list[int]]]


class HeatMaps(NamedTuple):
    down: str
    across: str
    maps: list[HeatMap]
    left_out: int


def heat_maps(term: Term, effects: Floats) -> HeatMaps:
    """The attribute with most values runs down, the next across, and the rest from map to map."""
    sides = zip(term.attributes, split_codes(term.attributes, term.values), strict=True)
    ranked = sorted(sides, key=lambda side: -len(np.unique(side[1])))
    attributes = [values.for_reading(attribute) for attribute, _ in ranked]
    codes, sizes = np.array([own for _, own in ranked]), np.abs(effects)
    if term.rows is not None:  # A cell with no rows is only a guess from its neighbours.
        sizes = sizes * (term.rows > 0)
    lines = _in_order(attributes[0], codes[0], sizes, MOST_LINES)
    columns = _in_order(attributes[1], codes[1], sizes, MOST_COLUMNS * MOST_MAPS // 4)
    parts = np.array_split(columns, -(-len(columns) // MOST_COLUMNS))
    others, panels = np.unique(codes[2:].T, axis=0, return_inverse=True)
    panels = panels.ravel()  # NumPy 2.0.0 gives a column.
    strongest = np.argsort(-np.bincount(panels, sizes), stable=True)[: MOST_MAPS // len(parts)]
    maps, drawn = [], 0
    for panel in np.sort(strongest):
        cells = np.flatnonzero(panels == panel)
        place = dict(zip(map(tuple, codes[:2, cells].T.tolist()), cells.tolist(), strict=True))
        where = zip(attributes[2:], others[panel].tolist(), strict=True)
        named = [(each.column.title, values.label(each, code, 3)) for each, code in where]
        for part in parts:
            grid = {line: [place.get((line, x), -1) for x in part.tolist()] for line in lines}
            kept = [
                (values.label(attributes[0], x, 3), own) for x, own in grid.items() if max(own) >= 0
            ]
            drawn += sum(cell >= 0 for _, own in kept for cell in own)
            if kept:
                maps.append(HeatMap(named, [values.label(attributes[1], x, 3) for x in part], kept))
    down, across = (each.column.title for each in attributes[:2])
    return HeatMaps(down, across, maps, len(term.values) - drawn)


def _in_order(attribute: Attribute, codes: Codes, sizes: Floats, most: int) -> list[int]:
    """The codes with the largest effects, in their own order. Missing comes last."""
    largest = np.full(attribute.size, -1.0)
    np.maximum.at(largest, codes, sizes)
    kept = np.argsort(-largest, stable=True)[: min(most, np.count_nonzero(largest >= 0))]
    return sorted(kept.tolist(), key=lambda code: (not code, code))
