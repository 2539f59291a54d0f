"""Which way a column moves the target, in a few words."""

import numpy as np

from rsql.encoding.attribute import MISSING, Attribute, Codes, Floats
from rsql.encoding.columns import DAY, Column, Kind
from rsql.encoding.readings import Code, Has, OfClock, Weekday
from rsql.encoding.target import Classes
from rsql.stats.blocks import block_sizes
from rsql.stats.counts import Cells, Sums, sum_by

# With more ordered values, ranges are tried at every few of them.
MOST_ENDS = 256
# An inner range must part the target this much better than any that reaches an end.
INNER_MARGIN = 1.25
# Beside missing values, a trend is worth a word if it stands out by so many standard errors.
TREND_ERRORS = 4


def class_direction(attribute: Attribute, cells: Cells, classes: Classes) -> str:
    """Of more than two classes, it speaks of the one that the column tells most about."""
    shares = classes.counts / classes.n_rows
    told = classes.told
    if len(classes) > 2:
        lifts = cells.counts / block_sizes(cells) / shares[cells.classes]
        told = int(np.bincount(cells.classes, cells.counts * np.log(lifts)).round(6).argmax())
    excess = cells.counts * ((cells.classes == told) - shares[told])
    label = classes.labels[told]
    more, less = f"more {label}", f"less {label}"
    if classes.column.kind is not Kind.TEXT or not any(map(str.isalpha, label)):
        more, less = (f"{x} with {classes.column.name} = {label}" for x in ("more", "fewer"))
    codes, rows, sums = sum_by(cells.values, cells.counts, excess)
    splits = _splits(attribute, codes, rows, sums, shares[told] * (1 - shares[told]))
    return _said(attribute, splits, more, less)


def number_direction(attribute: Attribute, centred: Sums, target: Column) -> str:
    """`centred` has the sums of the target less its mean and, but for a rate, of their squares."""
    excess, *squares = centred.totals.T
    variance = (squares[0].sum() if squares else (excess**2).sum()) / centred.counts.sum()
    splits = _splits(attribute, centred.values, centred.counts, excess, variance)
    return _said(attribute, splits, f"{target.name} up", f"{target.name} down")


def _said(attribute: Attribute, splits: list[tuple[str, bool]], more: str, less: str) -> str:
    return "; ".join(f"{_read(attribute.column, x)}: {more if up else less}" for x, up in splits)


def _read(column: Column, where: str) -> str:
    """The words for a reading's values follow the name of its column."""
    if column.reading is None:
        return where
    if isinstance(column.reading, Has):
        return column.reading.phrase
    if len(column.inputs) > 1:
        return f"by the time since {column.inputs[0].name}, {where}"
    return f"{column.reading.phrase}, {'weekends' if where == 'Saturday to Sunday' else where}"


def _splits(
    attribute: Attribute, codes: Codes, rows: Codes, excess: Floats, variance: float
) -> list[tuple[str, bool]]:
    """Some values in words, and whether they are above the average. `excess` sums to 0. A trend
    comes first, even where missing values stand out more."""
    trend = []
    total, is_present = rows.sum(), attribute.is_ordinary[codes]
    alone = _parting(rows, excess, total)
    best = int(np.lexsort((excess, alone))[-1])
    if len(codes) == 2 and attribute.column.kind is not Kind.TEXT:
        # A flag is described by its being set.
        best = 1 if is_present.all() else int(is_present[0])
    is_ordered = attribute.edges is not None or (
        attribute.column.kind.is_ordered
        and is_present.sum() > 2
        and not isinstance(attribute.column.reading, Code)
    )
    if is_ordered and is_present.sum() > 1:
        parting, words = _range(attribute, codes[is_present], rows[is_present], excess[is_present])
        best = int(np.where(is_present, -1, alone).argmax())
        if is_present.all() or parting >= alone[best]:
            return [words]
        trend = [words] if parting >= TREND_ERRORS**2 * variance else []
    label = "missing" if codes[best] == MISSING else attribute.labels[codes[best]]
    return [*trend, (label or "empty", bool(excess[best] > 0))]


def _range(
    attribute: Attribute, codes: Codes, rows: Codes, excess: Floats
) -> tuple[float, tuple[str, bool]]:
    ends = np.unique(np.linspace(0, len(codes), MOST_ENDS).astype(np.int64))
    below, sums = (
        np.append(0, np.cumsum(each))[ends]
        for each in (rows, excess - rows * excess.sum() / rows.sum())
    )
    inside = sums - sums[:, None]
    parting = np.triu(_parting(below - below[:, None], inside, rows.sum()))
    start, stop = np.unravel_index(np.argmax(parting), parting.shape)
    upper = int(np.argmax(parting[:, -1]))
    kind, reading = attribute.column.kind, attribute.column.reading
    reaches_an_end = parting[start, stop] <= INNER_MARGIN * parting[upper, -1]
    if reaches_an_end and isinstance(reading, Weekday):
        start, stop = np.intp(upper), np.intp(len(ends) - 1)
    elif reaches_an_end:
        is_time = kind.is_time or kind is Kind.TIME or isinstance(reading, OfClock)
        words = "later" if is_time else "higher"
        return float(parting[upper, -1]), (words, bool(inside[upper, -1] > 0))
    first, last = codes[ends[start]], codes[ends[stop] - 1]
    if attribute.edges is None:
        low, high = attribute.labels[first], attribute.labels[last]
    else:
        lows, highs = attribute.rounded().bounds
        edges = float(lows[first]), float(highs[last])
        if attribute.column.kind is Kind.INTEGER:
            edges = float(np.ceil(edges[0])), float(np.ceil(edges[1])) - 1
        low, high = (_short(attribute.column, each, edges[1] - edges[0]) for each in edges)
    words = str(low) if low == high else f"{low} to {high}"
    return float(parting[start, stop]), (words, bool(inside[start, stop] > 0))


def _parting(rows: Codes, excess: Floats, total: int) -> Floats:
    """The variance between some rows and the others, rounded so that equals tie."""
    between = excess**2 / np.maximum(rows * (1 - rows / total), 0.5)
    scale = between.max() or 1
    return np.asarray((between / scale).round(9) * scale)


def _short(column: Column, edge: float, width: float) -> str:
    """Only a time's day, if the range is of several days."""
    label = column.plain_label(edge)
    return label[:10] if column.kind.is_time and width > 2 * DAY else label
