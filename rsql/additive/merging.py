"""`max_bins`: joining an attribute's cells into a few, with the least loss."""

import math
from dataclasses import replace

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.settings import Settings
from rsql.additive.terms import Candidate
from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.edges import digits


def merged(axis: Axis, single: Candidate, counts: Codes, settings: Settings) -> Axis:
    """`counts` are the table's rows in each cell. The fitted effects, which are smooth already,
    say what a join loses. An attribute with no term is cut into about equal parts."""
    cells, attribute = axis.ordinary, axis.attribute
    if axis.is_fixed or attribute.groups is not None or len(cells) < 2:
        return axis
    if attribute.edges is None and not (axis.direction and axis.order is not None):
        cells = cells[np.argsort(_line_up(single, counts)[cells].round(9), kind="stable")]
    rows = counts[cells]
    if single.values is None:
        effects, precision = (np.cumsum(rows) - rows / 2)[None], rows[None].astype(float)
    else:
        effects, precision = single.values[:, cells], single.precision[:, cells]
    is_read = attribute.edges is not None and attribute.column.kind.is_number
    lengths = list(map(digits, attribute.edges or ())) if is_read else [0.0] * (len(cells) - 1)
    least = -(-settings.least_cell_percent * int(counts.sum()) // 100)
    # The gains are squares, and so twice the nats.
    price = math.inf if single.values is None else 2 * settings.small_cell_evidence
    starts = _best_starts(
        effects, precision, rows, np.array([0, *lengths, 0]), least, price, settings
    )
    if len(starts) == len(cells) - 1:
        return axis
    if attribute.edges is not None:
        edges = tuple(attribute.edges[start - 1] for start in starts)
        return axis.recoded(replace(attribute, edges=edges))
    labels = -1 - np.arange(len(attribute.symbols))  # A special value stays alone.
    labels[axis.codes[cells] - 1] = np.searchsorted(starts, np.arange(len(cells)), side="right")
    grouped = axis.recoded(attribute.grouped(labels))
    if (
        single.values is None
        or single.last is None
        or rows.mean() >= settings.thin_rows
        or axis.direction
    ):
        return grouped
    # Each symbol's own noise chose its group, and a free fit of the groups would learn that noise.
    return replace(grouped, shrinkage=single.last.variance)


def _line_up(single: Candidate, counts: Codes) -> Floats:
    """Each symbol's effect along the line on which the effects differ most, or else its rarity."""
    if single.values is None:
        return -counts.astype(np.float64)
    centred = single.values - np.average(single.values, 1, counts, keepdims=True)
    line = np.linalg.eigh(centred * counts @ centred.T)[1][:, -1]
    return np.asarray(line * np.sign(line[np.abs(line).argmax()]) @ centred)


def _best_starts(
    effects: Floats,
    precision: Floats,
    rows: Codes,
    lengths: Floats,
    least: int,
    price: float,
    settings: Settings,
) -> list[int]:
    """Where each run but the first starts, by dynamic programming. There are at most `max_bins`
    runs. One of under `least` rows costs that `price`. `lengths` are the digits of the edge before
    each cell."""
    most, most_ends = settings.max_bins or len(rows), settings.most_group_ends
    below = np.append(0, np.cumsum(rows))
    ends = np.arange(len(below))
    if len(rows) > most_ends:
        ends = np.union1d(np.searchsorted(below, np.linspace(0, below[-1], most_ends)), len(rows))
    gains = np.zeros((len(ends), len(ends)))
    for own, weights in zip(effects, precision + 1e-12, strict=True):
        centred = own - np.average(own, weights=weights)
        held, sums = (np.append(0, np.cumsum(x))[ends] for x in (weights, weights * centred))
        gains += (sums - sums[:, None]) ** 2 / np.maximum(held - held[:, None], 1e-12)
    sizes = below[ends] - below[ends, None]
    whole = np.trace(gains, 1) or 1
    net = gains / whole - settings.cell_cost - settings.digit_cost * lengths[ends]
    worth = np.where(sizes > 0, np.where(sizes < least, net - price / whole, net), -np.inf)
    best, steps, totals = worth[0], [], [worth[0, -1]]
    for _ in range(min(most, len(ends) - 1, 100 // settings.least_cell_percent) - 1):
        extended = (best[:, None] + worth).round(9)
        best = extended.max(axis=0)
        steps.append(extended.argmax(axis=0))
        totals.append(best[-1])
    starts = [len(ends) - 1]
    for step in reversed(steps[: int(np.argmax(totals))]):
        starts.append(int(step[starts[-1]]))
    return [int(ends[start]) for start in starts[:0:-1]]
