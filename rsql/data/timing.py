"""The time over which a table runs: guessing it, and telling which columns move with it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Attribute, Codes, Floats, as_doubles
from rsql.encoding.columns import DAY, Column
from rsql.encoding.edges import Binning, even_edges
from rsql.encoding.readings import DayOfMonth
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.notes import Note, NoteKind

YEAR = 365.25 * DAY
# Validation needs stretches to fit, to choose and to test on, each with some of the rows.
FEWEST_TIMES, FEWEST_ROWS, LEAST_SHARE = 4, 20, 0.05
# An outcome's date has more gaps than this, in all the rows or in those of one class.
MOST_GAPS, MOST_GAPS_OF_A_CLASS = 0.05, 0.5
# Open cases are often given the day of the extract, which then dwarfs every other date.
CUT_OFF_SHARE, CUT_OFF_RATIO = 0.05, 20
# A date outside these years, such as 9999-12-31, stands for none.
FIRST_YEAR, LAST_YEAR = 1600, 2200
# Adults' birthdays span a generation, and the latest is long past.
GENERATION, CHILDHOOD = 25 * YEAR, 15 * YEAR
_BIRTH = re.compile(
    r"birth|(?<![a-z])(?:dob|born|bday|bdate)(?![a-z])|geburt|naissance|nacimiento|nascimento"
)
_DUE = re.compile(r"expir|deadline|maturity|(?<![a-z])(?:due|until)(?![a-z])")
# A clock has at least this rank correlation with the time.
CLOCK_CORRELATION = 0.95


class Timing(NamedTuple):
    """The notes say what was guessed."""

    column: Column | None = None
    notes: Sequence[Note] = ()
    is_guessed: bool = False


def guess_timing(backend: Backend, dates: Sequence[Column], binning: Binning) -> Timing:
    """Of the dates that can be a row's own time, it takes the one with the latest values."""
    if not dates:
        return Timing()
    rows = backend.sample(dates, 0)
    times = {each: times_of(rows, each, binning) for each in dates}
    faults = {each: _fault(each, times[each], rows, backend.head) for each in dates}
    if usable := [each for each in dates if faults[each] is None]:
        latest = max(usable, key=lambda each: _claim(each, times[each]))
        text = (
            f"The rows run over {latest.name!r}, so models are for later rows. To shuffle them, "
            "give order_by=None (--order-by none)."
        )
        return Timing(latest, [Note(NoteKind.TIME, text)], is_guessed=True)
    text = (
        f"The rows are not taken to run over {dates[0].name!r}, since it {faults[dates[0]]}. They "
        "are shuffled, unless order_by (--order-by) names their time."
    )
    return Timing(None, [Note(NoteKind.TIME, text)])


def _claim(column: Column, times: Floats) -> tuple[bool, float, float]:
    """A date that is still to come, such as an expiry, is taken only if there is no other."""
    end = float(np.nanquantile(times, 0.99))
    is_ahead = end > datetime.now(UTC).timestamp() * 1e6 + DAY or _DUE.search(column.name.lower())
    return not is_ahead, end, float(np.nanmean(times))


def times_of(rows: Rows, column: Column, binning: Binning) -> Floats:
    """NaN stands for a gap, a special value, or a date that cannot be meant."""
    values = as_doubles(rows.values(column))
    is_real = np.isfinite(values) & ~np.isin(values, binning.specials(column))
    if column.kind.is_time:
        is_real &= (values > (FIRST_YEAR - 1970) * YEAR) & (values < (LAST_YEAR - 1970) * YEAR)
    return np.where(is_real, values, np.nan)


def _fault(column: Column, times: Floats, rows: Rows, head: Rows) -> str | None:
    weights, is_gap = rows.weights * rows.sampling_rates, np.isnan(times)
    distinct, places = np.unique(times[~is_gap], return_inverse=True)
    shares = np.bincount(places, weights[~is_gap]) / weights.sum()
    gaps = np.bincount(rows.labels, rows.weights * is_gap, len(rows.classes))
    is_a_class = (gaps > np.maximum(MOST_GAPS_OF_A_CLASS * rows.class_counts, 2)).any()
    if 1 - shares.sum() > MOST_GAPS or is_a_class:
        return "has many gaps, as the date of an outcome has"
    if shares[-1] > max(CUT_OFF_SHARE, CUT_OFF_RATIO * np.quantile(shares[:-1].tolist() or 1, 0.9)):
        return "ends in one date for many rows, as the date of an outcome does"
    if _BIRTH.search(column.name.lower()) or _are_birthdays(column, distinct, head):
        return "looks like a date of birth"
    if np.sort(shares)[: 1 - FEWEST_TIMES].sum() < LEAST_SHARE or len(rows) < FEWEST_ROWS:
        return "has too few distinct values to validate on"
    return None


def _are_birthdays(column: Column, distinct: Floats, head: Rows) -> bool:
    """An old series is in order, or keeps to a calendar."""
    now = datetime.now(UTC).timestamp() * 1e6
    is_old = distinct[-1] - distinct[0] >= GENERATION and now - distinct[-1] >= CHILDHOOD
    if not is_old or not column.kind.is_time or (distinct % DAY).any():
        return False
    steps = np.diff(as_doubles(head.values(column)))
    is_in_order = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9
    keeps_to_days = head.values(DayOfMonth().of(column)).n_unique() <= 5
    return not (is_in_order or keeps_to_days or len(np.unique(np.diff(distinct))) == 1)


def stretches_of(time: Column, times: Floats, weights: Codes, count: int) -> Attribute:
    """Up to so many of about equal rows. Equal times are never split."""
    is_known = ~np.isnan(times)
    distinct, places = np.unique(times[is_known], return_inverse=True)
    counts = np.bincount(places, weights[is_known]).astype(np.int64)
    return Attribute(time, even_edges(distinct, counts, count))


def clock_direction(cells: Codes, stretches: Codes) -> int:
    """1 or -1 if a column rises or falls with the time, and else 0. Each row has a cell of each,
    in order."""
    if len(cells) < FEWEST_TIMES:
        return 0
    own, time = map(_centred_ranks, (cells, stretches))
    correlation = own @ time / (np.sqrt((own @ own) * (time @ time)) or 1)
    return int(np.sign(correlation)) if abs(correlation) > CLOCK_CORRELATION else 0


def names_periods(symbols: Codes, stretches: Codes) -> bool:
    """Whether each label belongs to one period, as "2024-03" does. It is the correlation ratio,
    less what so many labels would give by chance."""
    time, counts = _centred_ranks(stretches), np.bincount(symbols)
    within = time @ time - (np.bincount(symbols, time) ** 2 / counts.clip(1)).sum()
    free = len(time) - np.count_nonzero(counts)
    return bool(2 * free > len(time) and within / free < (1 - CLOCK_CORRELATION**2) * time.var())


def _centred_ranks(cells: Codes) -> Floats:
    counts = np.bincount(cells)
    return np.asarray((np.cumsum(counts) - counts / 2 - len(cells) / 2)[cells])
