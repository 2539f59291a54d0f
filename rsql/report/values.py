"""An attribute's values in plain words, and few enough of them to draw."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import MISSING, Attribute, Codes, Floats
from rsql.encoding.columns import DAY, Column, Kind
from rsql.encoding.readings import SecondsBetween, TimeOfDay
from rsql.encoding.summaries import (
    COUNT,
    LATEST,
    LOOKUP,
    MAX,
    MEAN,
    MIN,
    SINCE_FIRST,
    SINCE_LAST,
    SUM,
)
from rsql.encoding.target import Classes
from rsql.errors import plural
from rsql.report.charts import Scale

LISTED_MEMBERS = 8
ROUNDED_FROM = 1_000
_SECONDS = (1, 10, 60, 600, 1_800, 3_600, 3 * 3_600, 6 * 3_600, 86_400)
_SUMMARIES = {
    COUNT: "The number of {rows}",
    SINCE_FIRST: "The time since the first of {rows}",
    SINCE_LAST: "The time since the last of {rows}",
    SUM: "The total {of} of {rows}",
    MEAN: "The average {of} of {rows}",
    MIN: "The lowest {of} of {rows}",
    MAX: "The highest {of} of {rows}",
    LATEST: "The {of} of the last of {rows}",
}
_STEPS = {Kind.INTEGER: 1, Kind.DATE: DAY}


class Label(NamedTuple):
    """Our own words are set apart, since a user's value may be the same words."""

    text: str
    is_ours: bool = False


class Slots(NamedTuple):
    """The places in which values are drawn. `of_code` is -1 for a code that has none."""

    of_code: Codes
    labels: list[Label]


def is_in_order(attribute: Attribute, most: int) -> bool:
    """Numbers that are many and yet not binned are codes, whose neighbours mean nothing."""
    is_few = attribute.groups is None and len(attribute.symbols) <= most
    return attribute.edges is not None or (attribute.column.kind.is_ordered and is_few)


def for_reading(attribute: Attribute) -> Attribute:
    """Round the edges down: large numbers to a tenth of the narrowest bin, and times to the day,
    minute or second, if each bin spans five."""
    column, edges = attribute.column, attribute.edges or ()
    narrowest = min((high - low for low, high in pairwise(edges)), default=0)
    if column.kind.is_number and narrowest >= ROUNDED_FROM and not column.reading:
        step = 10 ** math.floor(math.log10(narrowest) - 1)
        rounded = tuple(float(edge // step * step) for edge in edges)
        return replace(attribute, column=replace(column, kind=Kind.FLOAT), edges=rounded)
    if column.kind in _STEPS:
        return attribute
    unit = next((unit for unit in (DAY, 60_000_000, 1_000_000) if 5 * unit <= narrowest), None)
    if column.kind.is_number or unit is None:
        return attribute.rounded()
    if unit == DAY and column.kind.is_time:
        column = replace(column, kind=Kind.DATE)
    return replace(attribute, column=column, edges=tuple(x // unit * unit for x in edges))


def slots(attribute: Attribute, rows: Codes | Floats, most: int) -> Slots:
    """Place the codes that have rows. Past `most`, neighbours join, or the rarest become
    "other"."""
    attribute, ordinary = for_reading(attribute), attribute.is_ordinary
    codes = np.flatnonzero(ordinary & (rows > 0))
    if is_in_order(attribute, most) and len(codes):
        runs = np.array_split(codes, min(most, len(codes)))
        labels = [Label(span(attribute, run[0], run[-1])) for run in runs]
    else:
        codes = codes[np.argsort(-rows[codes], kind="stable")]
        kept = len(codes) if len(codes) <= most else most - 1
        runs = [codes[place : place + 1] for place in range(kept)]
        labels = [label(attribute, code, LISTED_MEMBERS) for code in codes[:kept]]
        if len(rest := codes[kept:]):
            count = sum(len(attribute.members[code - 1]) for code in rest)
            runs.append(rest)
            labels.append(Label(f"other ({plural(count, 'value')})", is_ours=True))
    for code in np.roll(np.flatnonzero(~ordinary), -1):  # Missing comes last.
        if rows[code] > 0:
            runs.append(np.array([code]))
            labels.append(label(attribute, int(code)))
    of_code = np.full(attribute.size, -1)
    for place, run in enumerate(runs):
        of_code[run] = place
    return Slots(of_code, labels)


def label(attribute: Attribute, code: int, most_members: float = math.inf) -> Label:
    if code in (MISSING, attribute.unseen):
        return Label("missing" if code == MISSING else "not seen in training", is_ours=True)
    if not attribute.is_ordinary[code]:
        return Label(f"the code {attribute.labels[code]}", is_ours=True)
    if attribute.edges is not None:
        return Label(span(attribute, code, code))
    members = attribute.members[code - 1] if attribute.groups is not None else []
    if len(members) > most_members:
        listed = ", ".join(map(attribute.column.label, members[: int(most_members) - 1]))
        return Label(f"{listed} and {len(members) - int(most_members) + 1:,} more")
    text = str(attribute.labels[code])
    return Label(text) if text.strip() else Label("blank" if text else "empty", is_ours=True)


def span(attribute: Attribute, first: int, last: int) -> str:
    """The values from one code to another."""
    if attribute.edges is None:
        return " to ".join(dict.fromkeys(str(attribute.labels[code]) for code in (first, last)))
    kind, name = attribute.column.kind, attribute.column.plain_label
    low, high = _edge(attribute, 0, first), _edge(attribute, 1, last)
    is_time = kind.is_time or kind is Kind.TIME or isinstance(attribute.column.reading, TimeOfDay)
    under, more = ("before", "later") if is_time else ("under", "more")
    if low == -math.inf:
        return "any value" if high == math.inf else f"{under} {name(high)}"
    if high == math.inf:
        return f"{name(low)} or {more}"
    if kind in _STEPS and low < high:
        return " to ".join(dict.fromkeys([name(low), name(high - _STEPS[kind])]))
    return f"{name(low)} to {under} {name(high)}"


def _edge(attribute: Attribute, side: int, code: int) -> float:
    """For whole numbers and days, the first that is not under the edge."""
    edge, step = float(attribute.bounds[side][code]), _STEPS.get(attribute.column.kind)
    return math.ceil(edge / step) * step if step and math.isfinite(edge) else edge


def scale_of(column: Column, low: float, high: float) -> Scale:
    """Its ticks are round numbers, or whole hours, days or the like."""
    reading, kind = column.reading, column.kind
    if kind.is_number and not isinstance(reading, TimeOfDay | SecondsBetween):
        scale = Scale.of([low, high], "")
        is_kept = float.is_integer if kind is Kind.INTEGER else math.isfinite
        return scale._replace(ticks={x: text for x, text in scale.ticks.items() if is_kept(x)})
    second = 1 / 60 if isinstance(reading, TimeOfDay) else 1 if reading else 1e6
    least = max((high - low) / second / 5, 86_400 if kind is Kind.DATE else 1e-6)
    seconds = next((x for x in _SECONDS if x >= least), math.ceil(least / 86_400) * 86_400)
    step = seconds * second
    places = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    texts = [column.label(round(each)) for each in places]
    if kind.is_time:  # Only the day or the time of day tells them apart.
        texts = [
            text[:10] if seconds >= 86_400 else text[5:19].removesuffix(":00") for text in texts
        ]
    return Scale(low, high, dict(zip(places, texts, strict=True)))


def meaning(column: Column) -> str | None:
    """A summary of a related table, in words."""
    if (summary := column.summary) is None:
        return None
    table, of = summary.table, summary.of and summary.of.name
    if summary.kind == LOOKUP:
        return f"The {of} of its row in {table}."
    rows = f"its rows in {table}"
    if summary.where:
        rows += f" whose {summary.where[0].name} is {summary.where[0].label(summary.where[1])}"
    said = _SUMMARIES[summary.kind].format(of=of, rows=rows)
    return f"{said}, over the last {plural(summary.days, 'day')}." if summary.days else f"{said}."


def class_labels(classes: Classes) -> list[str]:
    if classes.bins is None:
        return classes.labels
    bins = for_reading(classes.bins)
    return [span(bins, code, code) for code in classes.symbols]
