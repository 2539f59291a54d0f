"""Leaving out the lines of a sheet that are no rows of data: its units, and its totals.

A total is told by its numbers as well as by its name, so that a brand called Total stays.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, takewhile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import Codes, Floats
from rsql.errors import listing
from rsql.io.text import numbers
from rsql.io.text.guessing import MARKERS
from rsql.io.text.sheet import Batch

_WORD = r"(?:(?:sub|grand)[- ]?)?(?:total[aest]*|sum(?:me|a)?|gesamt\w*|totaal)"
_TOTAL, _ONLY_TOTAL = rf"(?i)\b{_WORD}\b", rf"(?i)^\W*{_WORD}\W*$"
_STATISTIC = r"(?i)^\W*(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count)\W*$"
# With fewer rows, nothing shows what a usual row is.
FEWEST_ROWS = 5
# A sum of fewer numbers is too often equal to the next by chance.
FEWEST_SUMMED = 3
# A line that looks like any other must sum so many rows, or pass their largest so many times.
MANY_SUMMED, FAR_MORE = 10, 5

# A total of rows that are not all in sight must outweigh at least so many that are.
FEWEST_ROWS_IN_SIGHT = 100
LOOKED_AT = 2000
MOST_COLUMNS = 200
MOST_UNIT_LINES, MOST_FOOTERS = 2, 5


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
        return [f"Left out {len(shown):,} lines of totals or footers, such as ({shown[0]})."]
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
        words = {text[name][row] for name in found} - {None, *MARKERS}
        labels = [cells for cells in text if cells.name not in found]
        if has_number or not words or _has_usual_label(labels, row, range(MOST_UNIT_LINES)):
            break
        # Beside names or free text, which are all new, one plain word is likelier a gap.
        is_new = all(x[row] is not None and 2 * x.n_unique() > len(x) for x in labels)
        if labels and is_new and len(words) == 1 and words.pop().replace(" ", "").isalpha():
            break
        lines.append(row)
        notes.append(
            f"Left out the line ({_shown(text, row)}) under the header, which holds units or more "
            "of the header."
        )
    return lines


def _has_usual_label(labels: list[pl.Series], row: int, apart: Iterable[int]) -> bool:
    """Whether it shares a label with some row but those that are set `apart`."""
    own = {row, *apart}
    return any(
        x[row] is not None and not own.issuperset((x == x[row]).arg_true().head(len(own) + 1))
        for x in labels
    )


def _rows_like(text: pl.DataFrame, pattern: str) -> list[int]:
    is_like = text.select(pl.any_horizontal(pl.all().str.contains(pattern).fill_null(False)))
    return is_like.to_series().arg_true().to_list()


def _totals(text: pl.DataFrame, start: int, *, is_last: bool) -> list[int]:
    """The rows before `start` are the end of those that came earlier."""
    gaps = text.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
    filled = np.flatnonzero(gaps < text.width)
    if len(filled) <= FEWEST_ROWS or not ((named := _rows_like(text, _TOTAL)) or is_last):
        return []
    lines = _Lines(text, gaps, filled.tolist(), named, is_whole=not start)
    totals = lines.subtotals()
    if not start and lines.is_total_on_top(is_last):
        totals = sorted({lines.filled[0], *totals})
    if is_last and (lines.last in totals or lines.ends_in_total(totals)):
        totals = sorted({*totals, lines.last, *lines.footers})
    return [row for row in totals if row >= start]


class _Lines:
    """Lines of a sheet, of which the `named` speak of a total. The `footers`, such as a source or
    an average, follow the `last` that may be a row or a total."""

    def __init__(
        self, text: pl.DataFrame, gaps: Codes, filled: list[int], named: list[int], is_whole: bool
    ) -> None:
        self.text, self.gaps, self.filled, self.named = text, gaps, filled, named
        self.is_whole, found = is_whole, _numbers(text)
        self.labels = [cells for cells in text if cells.name not in found]
        columns = [each.to_numpy() for own in found.values() for each in own]
        values = np.column_stack([np.full(len(text), np.nan), *columns])
        self.values = np.nan_to_num(values, posinf=0, neginf=0)
        ends = filled[-MOST_FOOTERS:]

        def is_footer(row: int) -> bool:
            is_remark = np.isnan(values[row]).all() and row not in named
            is_aside = is_remark or _rows_like(text[row], _STATISTIC)
            return bool(is_aside) and not _has_usual_label(self.labels, row, ends)

        self.footers = list(takewhile(is_footer, reversed(ends)))
        self.last = filled[-1 - len(self.footers)]
        self.usual_gaps = gaps[np.setdiff1d(filled, [*named, self.last, *self.footers])].max(
            initial=0
        )

    def subtotals(self) -> list[int]:
        """Each sums the rows since the last. Most rows of its name must, or else that is chance."""
        values, pairs = self.values, pairwise([-1, *self.named])
        spans = {row: values[first + 1 : row] for first, row in pairs}
        sums = [row for row, part in spans.items() if _is_sum(part, values[row], not self.is_whole)]
        if len(sums) == 1 and len(spans[sums[0]]) < MANY_SUMMED and self._is_usual(sums[0]):
            sums = []
        sure = {*sums, *filter(self._is_bare, spans)}
        if 2 * len(sure) < len(spans):
            return []
        return [row for row in spans if row in sure or _adds_up(spans[row], values[row]).any()]

    def is_total_on_top(self, is_last: bool) -> bool:
        first = self.filled[0]
        below = self.values[first + 1 : self.last + 1]
        return first in self.named and _is_sum(below, self.values[first], not is_last)

    def ends_in_total(self, subtotals: list[int]) -> bool:
        last, is_part = self.last, not self.is_whole
        parts, own = np.delete(self.values[:last], subtotals, axis=0), self.values[last]
        if last in self.named:
            return self._is_bare(last) or _is_sum(parts, own, is_part)
        if _has_usual_label(self.labels, last, self.footers):
            return False
        if self._has_gaps(last):
            return _is_sum(parts, own, is_part, FEWEST_SUMMED)
        return self.is_whole and bool(self.labels) and _is_sum(parts, own, False, FAR_MORE)

    def _has_gaps(self, row: int) -> bool:
        return bool(self.gaps[row] > self.usual_gaps)

    def _is_usual(self, row: int) -> bool:
        return not self._has_gaps(row) and _has_usual_label(self.labels, row, ())

    def _is_bare(self, row: int) -> bool:
        """A workbook may hold a total's formulas, and not their results."""
        if 2 * self.gaps[row] <= self.text.width or not self._has_gaps(row):
            return False
        is_named = bool(_rows_like(self.text[row], _ONLY_TOTAL))
        return is_named and not _has_usual_label(self.labels, row, self.named)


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
