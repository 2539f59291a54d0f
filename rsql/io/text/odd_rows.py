"""Notes on lines that are no rows of data: a total, or the units under the header."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from rsql.encoding.attribute import Floats
from rsql.errors import listing
from rsql.io.text import numbers
from rsql.io.text.guessing import MARKERS

_TOTAL = r"(?i)\b(?:(?:sub|grand)-?)?(?:total[aest]*|sum(?:me|a)?|gesamt\w*|totaal)\b"
FEWEST_ROWS = 5
FEWEST_SUMMED = 3
LOOKED_AT = 2000
MOST_COLUMNS = 200
MOST_TOTALS = 20


def _numbers(text: pl.DataFrame, marks: Mapping[str, str]) -> pl.DataFrame:
    """Of the columns in which nearly every cell that is no gap holds one."""
    columns = []
    for cells in text:
        start = cells.head(20).drop_nulls()
        if 2 * start.str.contains(r"^\W{0,3}\d").sum() > len(start):
            parsed = numbers.parse(cells, marks.get(cells.name, "."), pl.Float64())
            words = (parsed.is_null() & ~cells.is_in(MARKERS)).sum()
            columns += [parsed] * (parsed.count() >= FEWEST_ROWS and words <= 2)
    return pl.DataFrame(columns)


def _shown(text: pl.DataFrame, row: int) -> str:
    return listing(filter(None, text.row(row)), 4)


def units_note(text: pl.DataFrame, marks: Mapping[str, str]) -> list[str]:
    """The first row has words where the others have numbers, and no cell like any of theirs."""
    text = text[:LOOKED_AT, :MOST_COLUMNS]
    found = _numbers(text, marks)
    if not found.width or any(each is not None for each in found.row(0)):
        return []
    has_word = any(text[name][0] not in (None, *MARKERS) for name in found.columns)
    labels = (text[name] for name in text.columns if name not in found.columns)
    if not has_word or any(cells[0] is not None and cells[0] in cells[1:] for cells in labels):
        return []
    return [
        f"The first line under the header ({_shown(text, 0)}) looks like units or a second header, "
        "but is read as a row. If it is none, remove that line."
    ]


def totals_note(text: pl.DataFrame, marks: Mapping[str, str], *, is_whole: bool) -> list[str]:
    """`text` ends with the file's last row. A total is told by its numbers, so that a brand called
    Total is none."""
    is_whole, text = is_whole and len(text) <= LOOKED_AT, text[-LOOKED_AT:, :MOST_COLUMNS]
    if len(text) <= FEWEST_ROWS:
        return []
    is_named = pl.any_horizontal(pl.all().str.contains(_TOTAL).fill_null(False))
    named = text.select(is_named).to_series().arg_true().to_list()
    values, last = _numbers(text, marks).to_numpy(), len(text) - 1
    if 0 < len(named) <= MOST_TOTALS and all(_is_total(text, values, row) for row in named):
        row = named[-1]
    elif is_whole and values.size and _sums_all(values):
        row = last
    else:
        return []
    which = "The last line" if row == last else "A line"
    others = f", like {len(named) - 1:,} more" if len(named) > 1 and row in named else ""
    return [
        f"{which} ({_shown(text, row)}) looks like a total{others}, but is read as a row. If it is "
        "none, remove that line."
    ]


@np.errstate(all="ignore")
def _is_total(text: pl.DataFrame, values: Floats, row: int) -> bool:
    """A number of it sums some rows just above or outweighs them all, or most cells are empty."""
    if 2 * text.row(row).count(None) >= text.width + 1:
        return True
    if not values.size or row < FEWEST_SUMMED:
        return False
    above, own = np.nan_to_num(values[:row][::-1], posinf=0, neginf=0), values[row]
    is_sum = np.isclose(above.cumsum(axis=0)[FEWEST_SUMMED - 1 :], own, rtol=1e-4).any(axis=0)
    is_more = (np.abs(own) > np.abs(above).sum(axis=0)) & (row >= FEWEST_ROWS)
    return bool(
        ((is_sum | is_more) & (np.abs(own) > np.abs(above[:FEWEST_SUMMED]).max(axis=0))).any()
    )


@np.errstate(all="ignore")
def _sums_all(values: Floats) -> bool:
    above, own = np.nan_to_num(values[:-1], posinf=0, neginf=0), values[-1]
    is_sum = np.isclose(above.sum(axis=0), own, rtol=1e-9)
    return bool((is_sum & (np.abs(own) > 3 * np.abs(above).max(axis=0))).any())
