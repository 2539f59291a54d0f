"""A model's effects, laid out as charts."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import vl_convert

from rsql._util.display import amount, brief
from rsql.encoding.attribute import Attribute, Codes, Floats, split_codes
from rsql.encoding.readings import Has
from rsql.errors import plural
from rsql.report import values
from rsql.report.values import Label, Slots
from rsql.scoring.form import AdditiveForm, title_of
from rsql.scoring.routes import Term

BLUE, GREY = "#2b6cb0", "#a0aec0"
PALETTE = [BLUE, "#dd6b20", "#38a169", "#805ad5", "#d69e2e", "#d53f8c", "#319795", GREY]
WIDTH, HEIGHT = 290, 170
Ticks = Mapping[float, str]
MOST_VALUES, MOST_STEPS, MOST_COLUMNS, MOST_CLASSES = 12, 80, 6, 3
# An axis or heat map spans at least this share of the page's largest effect, so that a slight
# effect looks slight.
LEAST_AXIS = 0.2
_MULTIPLIERS = (1.001, 1.002, 1.005, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 100, 1e4, 1e8)


def _svg(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(
        labelFontSize=11, titleFontSize=12, titleFontWeight="normal", gridColor="#edf2f7"
    )
    return str(vl_convert.vegalite_to_svg(styled.to_dict(), allowed_base_urls=[]))


def _chart(**columns: Any) -> Any:
    rows = zip(*(np.asarray(each, float).tolist() for each in columns.values()), strict=True)
    return alt.Chart({"values": [dict(zip(columns, row, strict=True)) for row in rows]})


def _axis(ticks: Ticks, **options: Any) -> Any:
    places, texts = json.dumps(list(ticks)), json.dumps(list(ticks.values()))
    text = f"{texts}[indexof({places}, datum.value)]"
    return alt.Axis(values=list(ticks), labelExpr=text, tickCount=2 * len(ticks), **options)


def _guide(x: Sequence[float], y: Sequence[float]) -> Any:
    return _chart(x=x, y=y).mark_line(color=GREY, strokeDash=[4, 4]).encode(x="x:Q", y="y:Q")


def _curve(x: Any, y: Any, across: Any, up: Any, guides: Sequence[Any]) -> str:
    line = _chart(x=x, y=y).mark_line(color=BLUE, point=alt.OverlayMarkDef(color=BLUE))
    return _svg(alt.layer(line.encode(across, up), *guides).properties(width=WIDTH, height=HEIGHT))


def gain_curve(explained: Sequence[float], of_all: float | None) -> str:
    """What the first 0, 1, 2, … columns explain, under a line for all of them."""
    count = len(explained)
    whole = alt.Axis(values=list(range(0, count + 1, count // 12 + 1)), format="d")
    across = alt.X("x:Q", title="Columns used", axis=whole, scale=alt.Scale(nice=False))
    # A format with no precision takes as many digits as tell the ticks apart.
    up = alt.Y("y:Q", title="Explained", axis=alt.Axis(format="%", tickCount=5))
    guides = [] if of_all is None else [_guide([0, count], [of_all, of_all])]
    return _curve(range(count + 1), [0, *explained], across, up, guides)


def against_diagonal(x: Any, y: Any, titles: tuple[str, str], *, are_shares: bool) -> str:
    ends = [float(np.min([x, y])), float(np.max([x, y]))]
    style = "%" if are_shares else ",f" if 1e-4 < max(map(abs, ends)) < 1e12 else "e"
    axis = alt.Axis(format=style, tickCount=5, labelOverlap="greedy", labelSeparation=4)
    scale = alt.Scale(zero=False)
    across = alt.X("x:Q", title=titles[0], axis=axis, scale=scale)
    up = alt.Y("y:Q", title=titles[1], axis=axis, scale=scale)
    return _curve(x, y, across, up, [_guide(ends, ends)])


def steps(
    effects: Floats, colours: Sequence[str], rows: Floats | None, across: Ticks, up: Ticks
) -> str:
    """`effects` is ranges by lines. Each range is one wide, and has its rows beneath it."""
    count, lines = len(effects), []
    scale, labelled = (
        alt.Scale(domain=[0, count], nice=False),
        _axis(across, grid=False, labelOverlap="greedy", labelSeparation=6),
    )
    x = alt.X("x:Q", title=None, scale=scale, axis=labelled if rows is None else None)
    y = alt.Y(
        "y:Q",
        title=None,
        axis=_axis(up, labelOverlap=False),
        scale=alt.Scale(domain=[min(up), max(up)]),
    )
    for colour, line in zip(colours or [BLUE], effects.T, strict=True):
        drawn = _chart(x=range(count + 1), y=[*line, line[-1]])
        lines.append(drawn.mark_line(color=colour, interpolate="step-after").encode(x, y))
    chart = alt.layer(*lines, _guide([0, count], [0, 0])).properties(width=WIDTH, height=120)
    if rows is None:
        return _svg(chart)
    places = np.arange(count)
    bars = _chart(x=places + 0.05, end=places + 0.95, y=rows).mark_rect(color=GREY)
    bars = bars.encode(
        x=alt.X("x:Q", title=None, scale=scale, axis=labelled),
        x2="end:Q",
        y=alt.Y("y:Q", title="Rows", axis=_axis({rows.max(): f"{rows.max():,.0f}"}, grid=False)),
        y2=alt.datum(0),
    )
    return _svg(alt.vconcat(chart, bars.properties(width=WIDTH, height=32), spacing=12))


class Cell(NamedTuple):
    """`effects` has one for each class that is drawn."""

    labels: list[Label]
    effects: list[float]
    rows: float | None


class Effect(NamedTuple):
    """A term. A curve has `starts` for its first cells. A heat map has `columns`, and its cells
    run line by line."""

    names: list[str]
    classes: list[str]
    colours: list[str]
    cells: list[Cell]
    starts: Sequence[str]
    columns: Sequence[Label]
    is_averaged: bool


class Effects:
    """The strongest terms, first. Their bars share one scale, up to `limit`."""

    def __init__(self, form: AdditiveForm, most: int) -> None:
        form = replace(form, terms=[term.stepped for term in form.terms])
        self.form, self.multiplies = form, bool(form.link and form.link.multiplies)
        strengths = [sum(self._strengths(x).max() for x in each) for each in form.tables]
        ranked = [form.tables[place] for place in np.argsort(np.negative(strengths), stable=True)]
        self.shown = [self._table(each) for each in ranked[:most] if len(each[0].values)]
        self.hidden = len(ranked) - len(self.shown)
        sizes = (abs(x) for e in self.shown for cell in e.cells for x in cell.effects)
        self.limit = max(sizes, default=0) or 1

    @property
    def told(self) -> int | None:
        """The class of two that effects speak of."""
        return self.form.classes.told if len(self.form.constants) == 2 else None

    @property
    def start(self) -> float:
        """The number, or that class's odds or lead, before any term counts."""
        (score,) = self._scores(self.form.constants[None])[0]
        return math.exp(np.clip(score, -700, 700)) if self.multiplies else float(score)

    def text(self, effect: float) -> str:
        if self.multiplies:
            return "×" + _times(math.exp(min(effect, 700)))
        return ("+" if effect > 0 else "") + amount(float(f"{effect:.3g}") + 0).replace("-", "−")

    def heat(self, effect: Effect) -> list[tuple[Cell, str, float]]:
        """Each cell, with its effect in few digits, and as a share of the darkest colour's."""
        sizes = [cell.effects[0] for cell in effect.cells]
        top = max(*map(abs, sizes), LEAST_AXIS * self.limit)
        if self.multiplies:
            texts = ["×" + brief(math.exp(min(size, 700))) for size in sizes]
        else:
            rounded = (round(size, 1 - math.floor(math.log10(top))) + 0 for size in sizes)
            texts = [("+" if x > 0 else "−" if x < 0 else "") + brief(abs(x)) for x in rounded]
        return list(zip(effect.cells, texts, (size / top for size in sizes), strict=True))

    def partners(self, effect: Effect) -> list[str]:
        """The attributes with which a lone one shares some other term."""
        terms = ([each.column.title for each in term.attributes] for term in self.form.terms)
        joint = (name for names in terms if effect.names[0] in names for name in names)
        return [] if effect.names[1:] else [x for x in dict.fromkeys(joint) if x != effect.names[0]]

    def curve(self, effect: Effect) -> str:
        cells = effect.cells[: len(effect.starts)]
        heights = np.array([cell.effects for cell in cells])
        rows = None if cells[0].rows is None else np.array([cell.rows for cell in cells], float)
        return steps(heights, effect.colours, rows, _across(effect.starts), self._up(heights))

    def _scores(self, adds: Floats) -> Floats:
        if (told := self.told) is not None:
            return adds[:, [told]] - adds[:, [1 - told]]
        # Only the differences between classes count, so each is set against their mean.
        is_relative = self.form.link and not self.form.is_number
        return adds - (adds @ self.form.classes.shares)[:, None] if is_relative else adds

    def _strengths(self, term: Term) -> Floats:
        weights = _weights(term)
        return weights @ np.abs(self._scores(term.contributions)) / (weights.sum() or 1)

    def _table(self, terms: Sequence[Term]) -> Effect:
        """A text's words are one table, of what having each adds."""
        column = terms[0].attributes[0].column
        if not isinstance(column.reading, Has):
            return self._effect(terms[0])
        drawn = np.argsort(-sum(map(self._strengths, terms)), kind="stable")[:MOST_CLASSES]
        classes, colours = self._keyed(drawn) if len(self.form.constants) > 2 else ([], [])
        cells = []
        for term in terms:
            word, (lacks, has) = term.attributes[0].column.reading, self._scores(term.contributions)
            assert isinstance(word, Has)
            rows = None if term.rows is None else float(term.rows[-1])
            cells.append(Cell([Label(word.text)], (has - lacks)[drawn].tolist(), rows))
        cells.sort(key=lambda cell: -cell.effects[0])
        return Effect([title_of(terms)], classes, colours, cells, (), (), False)

    def _effect(self, term: Term) -> Effect:
        layout, weights = _layout(term), _weights(term)
        most = 1 if layout.columns else MOST_CLASSES
        drawn = np.argsort(-self._strengths(term), kind="stable")[:most]
        classes, colours = self._keyed(drawn) if len(self.form.constants) > 2 else ([], [])
        totals = np.bincount(layout.places, weights, len(layout.labels))
        sums = np.zeros((len(totals), len(drawn)))
        np.add.at(
            sums, layout.places, self._scores(term.contributions)[:, drawn] * weights[:, None]
        )
        cells = [
            Cell(labels, (added / (total or 1)).tolist(), None if term.rows is None else total)
            for labels, added, total in zip(layout.labels, sums, totals, strict=True)
        ]
        is_averaged = bool(np.count_nonzero(totals) < len(term.values))
        return Effect(
            layout.names, classes, colours, cells, layout.starts, layout.columns, is_averaged
        )

    def _keyed(self, drawn: Codes) -> tuple[list[str], list[str]]:
        """A class keeps its colour through the page, if there are colours enough."""
        classes = self.form.classes
        is_few = len(classes) < len(PALETTE)
        places = [classes.precedence.index(t) for t in drawn] if is_few else range(len(drawn))
        return [classes.labels[t] for t in drawn], [PALETTE[place] for place in places]

    def _up(self, heights: Floats) -> dict[float, str]:
        """Round ticks that enclose the effects and 0."""
        low, high = min(heights.min(), 0), max(heights.max(), 0)
        spare = max(LEAST_AXIS * self.limit - (high - low), 0) / 2
        low, high = low - spare, high + spare
        least = (high - low) / 4
        if self.multiplies:
            step = next((math.log(m) for m in _MULTIPLIERS if math.log(m) >= least), least)
        else:
            power = 10.0 ** math.floor(math.log10(least))
            step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)
        ticks = range(math.floor(low / step), math.ceil(high / step) + 1)
        return {k * step: self.text(k * step) for k in ticks}


def _weights(term: Term) -> Floats:
    """A cell that had no rows still has an effect to show."""
    return np.ones(len(term.values)) if term.rows is None else np.maximum(term.rows, 1e-9)


class _Layout(NamedTuple):
    """`places` says in which of the drawn cells each of a term's cells falls."""

    names: list[str]
    labels: list[list[Label]]
    places: Codes
    starts: Sequence[str] = ()
    columns: Sequence[Label] = ()


def _layout(term: Term) -> _Layout:
    codes = split_codes(term.attributes, term.values)
    parts = list(zip(term.attributes, codes, strict=True))

    def slots(attribute: Attribute, own: Codes, most: int) -> tuple[Slots, Codes]:
        found = values.slots(attribute, np.bincount(own, _weights(term), attribute.size), most)
        return found, found.of_code[own]

    if len(parts) > 2:
        return _listed(term, codes)
    if len(parts) == 1:
        most = MOST_VALUES if term.attributes[0].edges is None else MOST_STEPS
        axis, places = slots(*parts[0], most)
        starts = axis.starts if len(axis.starts) > MOST_VALUES else []
        return _Layout([parts[0][0].column.title], [[each] for each in axis.labels], places, starts)
    parts.sort(key=lambda part: -len(np.unique(part[1])))  # A phone has more room downwards.
    (down, lines), (across, columns) = slots(*parts[0], MOST_VALUES), slots(*parts[1], MOST_COLUMNS)
    labels = list(map(list, product(down.labels, across.labels)))
    names = [attribute.column.title for attribute, _ in parts]
    return _Layout(names, labels, lines * len(across.labels) + columns, columns=across.labels)


def _listed(term: Term, codes: list[Codes]) -> _Layout:
    """The commonest combinations of three or more attributes."""
    attributes, order = list(map(values.for_reading, term.attributes)), np.argsort(-_weights(term))
    kept = len(order) if len(order) <= MOST_VALUES else MOST_VALUES - 1
    labels = [
        [values.label(a, c[cell], 3) for a, c in zip(attributes, codes, strict=True)]
        for cell in order[:kept]
    ]
    if rest := len(order) - kept:
        labels.append([Label(f"other ({plural(rest, 'combination')})", is_ours=True)])
    return _Layout([x.column.title for x in attributes], labels, np.minimum(order.argsort(), kept))


def _times(factor: float) -> str:
    """Write it with enough digits to tell it from 1."""
    if not 0.95 < factor < 1.05:
        return amount(float(f"{factor:.3g}" if factor > 1 else f"{factor:.2g}"))
    return f"{round(factor, 3):g}"


def _across(starts: Sequence[str]) -> dict[float, str]:
    """As many ticks as there is room for, and of times only the days, if those tell them apart."""
    days = [start.partition(" ")[0] for start in starts]
    texts = days if len(set(days)) > len(days) / 2 else starts
    room = min(max(40 // (2 + max(map(len, texts[1:]))), 1), 7)
    places = np.linspace(0, len(texts), room + 2)[1:-1].round().astype(int).tolist()
    return {place: text for text, place in {texts[place]: place for place in places}.items()}
