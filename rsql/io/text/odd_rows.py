"""Leaving out the lines of a sheet that are no rows of data: its units, and its totals.

A total is told by its numbers as well as by its name, so that a brand called Total stays.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import Floats
from rsql.errors import listing
from rsql.io.text import numbers
from rsql.io.text.guessing import MARKERS
from rsql.io.text.sheet import Batch

_TOTAL = r"(?i)\b(?:(?:sub|grand)-?)?(?:total[aest]*|sum(?:me|a)?|gesamt\w*|totaal)\b"
# With fewer rows, nothing shows what a usual row is.
FEWEST_ROWS = 5
# A sum of fewer numbers is too often equal to the next by chance.
FEWEST_SUMMED = 3

# A total of rows that are not all in sight must outweigh at least so many that are.
FEWEST_ROWS_IN_SIGHT = 100
LOOKED_AT = 2000
MOST_COLUMNS = 200
MOST_UNIT_LINES = 2


def without_odd_rows(batches: Iterable[Batch], notes: list[str]) -> Iterator[Batch]:
    """Each batch is held until the next comes, since the last may end in a total. Subtotals are
    sought in the others only if the first has some."""
    above, totals, has_subtotals = pl.DataFrame(), list[str](), False
    filled = (each for place, each in enumerate(batches) if not place or each.n_rows)
    for place, (batch, following) in enumerate(pairwise(chain(filled, [None]))):
        assert batch is not None
        text = pl.DataFrame({str(i): x for i, x in enumerate(islice(batch.values(), MOST_COLUMNS))})
        units = [] if place else unit_lines(text, notes)
        rest = text[len(units) :]
        has_subtotals |= not place and len(_totals(rest[:LOOKED_AT], 0, is_last=False)) > 0
        found = []
        if has_subtotals or following is None:
            seen = pl.concat([above, rest], how="diagonal")
            found = _totals(seen, len(above), is_last=following is None)
            totals += (_shown(seen, row) for row in found)
        odd = [*units, *(row - len(above) + len(units) for row in found)]
        above = pl.concat([above, rest[-LOOKED_AT:]], how="diagonal")[-LOOKED_AT:]
        yield batch.without(odd) if odd else batch
    notes += _on_totals(totals)


def odd_lines(text: pl.DataFrame, notes: list[str]) -> list[int]:
    """The same, for a sheet that is at hand whole."""
    text = text[:, :MOST_COLUMNS]
    units = unit_lines(text, notes)
    totals = [len(units) + row for row in _totals(text[len(units) :], 0, is_last=True)]
    notes += _on_totals([_shown(text, row) for row in totals])
    return [*units, *totals]


def _on_totals(shown: list[str]) -> list[str]:
    if len(shown) > 1:
        return [f"Left out {len(shown):,} lines that hold totals, such as ({shown[-1]})."]
    return [f"Left out the line ({each}), which holds a total." for each in shown]


def _shown(text: pl.DataFrame, row: int) -> str:
    return listing(filter(None, text.row(row)), 4)


def _numbers(text: pl.DataFrame) -> dict[str, list[pl.Series]]:
    """The columns in which nearly every cell that is no gap holds a number, as each decimal mark
    reads them, if it can."""
    found = {}
    for cells in text:
        start = cells.head(20).drop_nulls()
        if 2 * start.str.contains(r"^\W{0,3}\d").sum() > len(start):
            filled = len(cells) - int(cells.is_in(MARKERS).fill_null(True).sum())
            enough = max(FEWEST_ROWS, filled - MOST_UNIT_LINES)
            read = (numbers.parse(cells, mark, pl.Float64()) for mark in numbers.MARKS)
            found[cells.name] = [each for each in read if each.count() >= enough]
    return {name: readings for name, readings in found.items() if readings}


def unit_lines(text: pl.DataFrame, notes: list[str]) -> list[int]:
    """A first row has words where the others have numbers, and no cell like any of theirs."""
    text = text[:LOOKED_AT]
    found, lines = _numbers(text), list[int]()
    for row in range(MOST_UNIT_LINES if found else 0):
        has_number = any(each[row] is not None for own in found.values() for each in own)
        has_word = any(text[name][row] not in (None, *MARKERS) for name in found)
        labels = (cells for cells in text if cells.name not in found)
        is_usual = any(x[row] is not None and x[row] in x[MOST_UNIT_LINES:] for x in labels)
        if has_number or is_usual or not has_word:
            break
        lines.append(row)
        notes.append(
            f"Left out the line ({_shown(text, row)}) under the header, which holds units or more "
            "of the header."
        )
    return lines


def _totals(text: pl.DataFrame, start: int, *, is_last: bool) -> list[int]:
    """The rows before `start` are the end of those that came earlier."""
    gaps = text.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
    filled = np.flatnonzero(gaps < text.width)
    if len(filled) <= FEWEST_ROWS:
        return []
    is_named = text.select(pl.any_horizontal(pl.all().str.contains(_TOTAL).fill_null(False)))
    named, last = is_named.to_series().arg_true().to_list(), int(filled[-1])
    if not (named or is_last):
        return []
    found = _numbers(text)
    columns = [each.to_numpy() for own in found.values() for each in own]
    values = np.nan_to_num(np.column_stack([np.zeros(len(text)), *columns]), posinf=0, neginf=0)
    usual_gaps = gaps[np.setdiff1d(filled, [*named, last])].max(initial=0)

    def is_bare(row: int) -> bool:
        return bool(2 * gaps[row] > text.width and gaps[row] > usual_gaps)

    # A subtotal sums the rows since the last. Most rows of its name must, or else that is chance.
    spans = [(values[first + 1 : row], row) for first, row in pairwise([-1, *named])]
    sure = [row for part, row in spans if is_bare(row) or _is_sum(part, values[row], start > 0)]
    totals = []
    if 2 * len(sure) >= len(named):
        totals = [row for part, row in spans if row in sure or _adds_up(part, values[row]).any()]
    if is_last and last not in totals:
        parts = np.delete(values[:last], totals, axis=0)
        labels = (cells for cells in text if cells.name not in found)
        if last in named:
            is_total = is_bare(last) or _is_sum(parts, values[last], start > 0)
        elif start:
            is_total = gaps[last] > usual_gaps and _is_sum(parts, values[last], True, FEWEST_SUMMED)
        else:
            is_unlike = any(x[last] is None or x[last] not in x[:last] for x in labels)
            is_total = is_unlike and _is_sum(parts, values[last], False, FEWEST_SUMMED)
        totals += [last] if is_total else []
    return [row for row in totals if row >= start]


@np.errstate(all="ignore")
def _adds_up(above: Floats, own: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.isclose(above.sum(axis=0), own, rtol=1e-4) & (own != 0))


@np.errstate(all="ignore")
def _is_sum(above: Floats, own: Floats, are_some_unseen: bool, least: float = 1) -> bool:
    """Whether a number is the sum of those above it or, if some are out of sight, outweighs them.
    It must pass their largest at `least` so many times."""
    if len(above) < FEWEST_SUMMED:
        return False
    is_more = (np.abs(own) > np.abs(above).sum(axis=0)) & (
        are_some_unseen and len(above) >= FEWEST_ROWS_IN_SIGHT
    )
    is_large = np.abs(own) > least * np.abs(above).max(axis=0)
    return bool(((_adds_up(above, own) | is_more) & is_large).any())
