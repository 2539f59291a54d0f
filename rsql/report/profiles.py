"""What single columns say of the target: how each value's rows divide, and the papers' rules."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Attribute, Codes, Floats
from rsql.papers.significance.scores import Scores
from rsql.report import values
from rsql.report.charts import PALETTE
from rsql.report.effects import MOST_FOLDED, MOST_VALUES
from rsql.report.values import Label
from rsql.stats.counts import Cells

# These run from a number's lowest fifth to its highest.
SHADES = ["#cfe1f2", "#93c3df", "#4b97c9", "#1864aa", "#08306b"]
# A rule rests on at least so many rows, and a share stands out only as far as so many would show.
FEWEST_ROWS = 20


class Colour(NamedTuple):
    label: Label
    code: str
    classes: list[int]


class Bar(NamedTuple):
    """A value, with the colours' shares of its rows."""

    label: Label
    shares: list[float]
    rows: float


class Profile(NamedTuple):
    shown: list[Bar]
    folded: list[Bar]
    left_out: int


class Condition(NamedTuple):
    """Of its `rows`, this `share` have the outcome."""

    values: list[Label]
    rows: int
    share: float


def colours_of(scored: Scores, labels: list[str]) -> list[Colour]:
    classes = scored.counts.classes
    if classes.bins:
        shades = np.linspace(0, len(SHADES) - 1, len(labels)).round().astype(int)
        return [Colour(Label(x), SHADES[shades[t]], [t]) for t, x in enumerate(labels)]
    order = [1 - classes.told, classes.told] if len(classes) == 2 else classes.precedence
    *palette, grey = PALETTE
    colours = [Colour(Label(labels[t]), code, [t]) for t, code in zip(order, palette, strict=False)]
    rest = order[len(palette) :]
    return [*colours, Colour(Label("other classes", is_ours=True), grey, rest)] if rest else colours


def profile(attribute: Attribute, cells: Cells, colours: list[Colour]) -> Profile:
    """Of many labels it shows those that differ most from the whole, to both sides."""
    parts = (cells.counts * np.isin(cells.classes, colour.classes) for colour in colours)
    table = np.column_stack([np.bincount(cells.values, part, attribute.size) for part in parts])
    rows = table.sum(axis=1)
    if values.is_in_order(attribute, MOST_VALUES):
        slots = values.slots(attribute, rows, MOST_VALUES)
        sums = (table[slots.of_code == place].sum(axis=0) for place in range(len(slots.labels)))
        return Profile(list(map(_bar, slots.labels, sums)), [], 0)
    usual = table.sum(axis=0) / rows.sum()
    apart = (table - rows[:, None] * usual) / (rows[:, None] + FEWEST_ROWS)
    leaning, codes = apart @ np.arange(len(colours)), np.flatnonzero(rows)
    ranked = codes[np.argsort(-np.abs(apart[codes]).sum(axis=1), stable=True)]
    if len(colours) <= 2 or colours[0].code in SHADES:  # The colours have an order.
        by_leaning = codes[np.argsort(-leaning[codes], stable=True)]
        ranked = np.array([*dict.fromkeys(np.column_stack([by_leaning, by_leaning[::-1]]).ravel())])

    def bars(own: Codes) -> list[Bar]:
        own = own[np.argsort(-table[own] @ np.arange(len(colours)) / rows[own], stable=True)]
        return [_bar(values.label(attribute, x, values.LISTED_MEMBERS), table[x]) for x in own]

    shown, folded = ranked[:MOST_VALUES], ranked[MOST_VALUES:MOST_FOLDED]
    return Profile(bars(shown), bars(folded), len(ranked[MOST_FOLDED:]))


def _bar(label: Label, rows: Floats) -> Bar:
    return Bar(label, (rows / rows.sum()).tolist(), rows.sum())


def rules(scored: Scores, subsets: list[int]) -> list[dict[str, Condition]]:
    """The support sets: for each class, by attribute, the values that make it likelier."""
    found: list[dict[str, Condition]] = [{} for _ in scored.counts.classes.labels]
    for subset in subsets:
        attribute, cells = (
            values.for_reading(scored.counts.subsets[subset][0]),
            scored.counts.cells[subset],
        )
        rows = np.bincount(cells.values, cells.counts, attribute.size)
        for t, codes in scored.support_of(subset).group_by("class").agg("value").rows():
            if runs := [
                x for x in _runs(attribute, set(codes), rows) if rows[x].sum() >= FEWEST_ROWS
            ]:
                is_met = np.isin(cells.values, np.concatenate(runs))
                met, own = (cells.counts[is_met & x].sum() for x in (True, cells.classes == t))
                found[t][attribute.name] = Condition(_listed(attribute, runs), met, own / met)
    return found


def _runs(attribute: Attribute, codes: set[int], rows: Codes | Floats) -> list[list[int]]:
    """Neighbours in order go together, and each other value alone, the commonest first."""
    occurring = np.flatnonzero(rows)
    in_order = attribute.is_ordinary[occurring] & values.is_in_order(attribute, MOST_VALUES)
    runs = [list(run) for kept, run in groupby(occurring[in_order], codes.__contains__) if kept]
    apart = codes.intersection(occurring[~in_order].tolist())
    return runs + [[code] for code in sorted(apart, key=lambda x: (not x, -rows[x], x))]


def _listed(attribute: Attribute, runs: list[list[int]]) -> list[Label]:
    listed = [
        Label(values.span(attribute, run[0], run[-1])) if run[1:] else values.label(attribute, *run)
        for run in runs[:MOST_VALUES]
    ]
    more = len(runs) - MOST_VALUES
    return [*listed, Label(f"{more:,} other values", is_ours=True)] if more > 0 else listed
