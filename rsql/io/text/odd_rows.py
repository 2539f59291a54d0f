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
    """The numbers of the columns in which nearly every cell that is no gap holds one."""
    columns = []
    for cells in text:
        start = cells.head(20).drop_nulls()
        if 2 * start.str.contains(r"^\W{0,3}\d").sum() > len(start):
            parsed = numbers.parse(cells, marks.get(cells.name, "."), pl.Float64())
            if cells.name not in marks and parsed.count() < cells.count():
                # A word has made the column text before it could show its mark.
                parsed = max(parsed, numbers.parse(cells, ",", pl.Float64()), key=pl.Series.count)
            words = (parsed.is_null() & ~cells.is_in(MARKERS)).sum()
            if parsed.count() >= FEWEST_ROWS and words <= 2:
                columns.append(parsed)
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
    found, last = _numbers(text, marks), len(text) - 1
    values = np.nan_to_num(found.to_numpy().astype(float), posinf=0, neginf=0)
    gaps = text.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
    usual_gaps = np.delete(gaps, named).max(initial=0)

    def is_total(row: int, start: int) -> bool:
        is_bare = 2 * gaps[row] > text.width and gaps[row] > usual_gaps
        parts = (values[start:row], np.delete(values[:row], named[: named.index(row)], axis=0))
        is_sum = values.size and any(_sums(part, values[row], is_whole=is_whole) for part in parts)
        return bool(is_bare or is_sum)

    starts = [0, *(row + 1 for row in named)]
    labels = (text[name] for name in text.columns if name not in found.columns)
    is_unlike = any(cells[last] is None or cells[last] not in cells[:last] for cells in labels)
    if 0 < len(named) <= MOST_TOTALS and all(map(is_total, named, starts)):
        row = named[-1]
    elif is_whole and is_unlike and values.size and _sums(values[:last], values[last], least=3):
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
def _sums(above: Floats, own: Floats, *, is_whole: bool = True, least: float = 1) -> bool:
    """Whether a number is the sum of those above it or, if some are out of sight, outweighs them.
    It must pass their largest at `least` so many times."""
    if len(above) < FEWEST_SUMMED:
        return False
    is_sum = np.isclose(above.sum(axis=0), own, rtol=1e-4)
    is_more = (np.abs(own) > np.abs(above).sum(axis=0)) & (not is_whole)
    return bool(((is_sum | is_more) & (np.abs(own) > least * np.abs(above).max(axis=0))).any())
