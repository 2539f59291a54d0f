"""A model's terms, laid out as lists, curves and heat maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.columns import Column
from rsql.encoding.readings import Has
from rsql.report import values
from rsql.report.charts import BLUE, PALETTE, Chart
from rsql.report.heat_maps import HeatMaps, heat_maps
from rsql.report.units import Units
from rsql.report.values import Label
from rsql.scoring.form import AdditiveForm, title_of
from rsql.scoring.routes import Term

MOST_VALUES, MOST_CLASSES = 12, 3
# A fold holds so many values or terms. A page with more would be slow to open.
MOST_FOLDED = 300
# An axis or heat map spans at least this share of the page's largest effect, so that a slight
# effect looks slight.
LEAST_AXIS = 0.2
# A curve is drawn past the bulk of its rows by this share of their span.
BEYOND = 0.25


class Cell(NamedTuple):
    """`effects` has one for each class that is drawn. Along a line they run on to `ends`."""

    label: Label
    effects: list[float]
    rows: float | None
    ends: list[float] | None = None


class Effect(NamedTuple):
    """A term, or a text's words. The `folded` cells are shown on request, and so many more are
    `left_out`. A heat map's places point into `cells`."""

    names: list[str]
    columns: list[Column]
    classes: list[str]
    colours: list[str]
    cells: list[Cell]
    folded: Sequence[Cell] = ()
    left_out: int = 0
    curve: Chart | None = None
    heat: HeatMaps | None = None


class Effects:
    """The strongest terms, first. Their bars share one scale, up to `limit`."""

    def __init__(self, form: AdditiveForm, most: int) -> None:
        self.form, self.units = form, Units(form)
        tables = [each for each in form.tables if len(each[0].values)]
        tables.sort(key=lambda table: -sum(self._strengths(term).max() for term in table))
        largest = (np.abs(self.units.effects(x.stepped.contributions)) for x in form.terms)
        self.limit = float(max((each.max(initial=0) for each in largest), default=0)) or 1.0
        every = list(map(self._table, tables[:MOST_FOLDED]))
        self.shown, self.folded, self.left_out = (
            every[:most],
            every[most:],
            len(tables) - len(every),
        )

    def darkest(self, effect: Effect) -> float:
        return max(*(abs(cell.effects[0]) for cell in effect.cells), LEAST_AXIS * self.limit)

    def partners(self, effect: Effect) -> list[str]:
        """The attributes with which a lone one shares some other term."""
        terms = ([each.column.title for each in term.attributes] for term in self.form.terms)
        joint = (name for names in terms if effect.names[0] in names for name in names)
        return [] if effect.names[1:] else [x for x in dict.fromkeys(joint) if x != effect.names[0]]

    def _strengths(self, term: Term) -> Floats:
        term = term.stepped
        weights = np.ones(len(term.values)) if term.rows is None else term.rows
        return weights @ np.abs(self.units.effects(term.contributions)) / (weights.sum() or 1)

    def _table(self, terms: Sequence[Term]) -> Effect:
        term, columns = terms[0], [each.column for each in terms[0].attributes]
        most = 1 if columns[1:] else MOST_CLASSES
        drawn = np.argsort(-sum(map(self._strengths, terms)), stable=True)[:most]
        key = self._keyed(drawn) if len(self.form.constants) > 2 else ([], [])
        if isinstance(columns[0].reading, Has):
            words = [self._word(each, drawn) for each in terms]
            return Effect([title_of(terms)], [], *key, *_strongest(words))
        names, effects = (
            [x.title for x in columns],
            self.units.effects(term.contributions)[:, drawn],
        )
        rows = [None] * len(effects) if term.rows is None else term.rows.tolist()
        if columns[1:]:
            cells = [Cell(Label(""), *own) for own in zip(effects.tolist(), rows, strict=True)]
            return Effect(names, columns, *key, cells, heat=heat_maps(term, effects[:, 0]))
        attribute, ends = (
            values.for_reading(term.attributes[0]),
            self.units.effects(term.ends)[:, drawn],
        )
        is_bin = attribute.is_ordinary[term.values]

        def cell(place: int | np.intp) -> Cell:
            label = values.label(attribute, term.values[place], values.LISTED_MEMBERS)
            end = ends[place].tolist() if (ends[place] != effects[place]).any() else None
            return Cell(label, effects[place].tolist(), rows[place], end)

        ordinary, apart = np.flatnonzero(is_bin), list(map(cell, np.flatnonzero(~is_bin)[::-1]))
        if attribute.edges and (term.lines or len(ordinary) > MOST_VALUES):
            curve = self._curve(term, ordinary, drawn, key[1] or [BLUE])
            return Effect(names, columns, *key, apart, list(map(cell, ordinary)), curve=curve)
        if values.is_in_order(attribute, 2 * MOST_VALUES):
            return Effect(names, columns, *key, [*map(cell, ordinary), *apart])
        ranked = ordinary[np.argsort(-np.abs(effects[ordinary]).max(axis=1), stable=True)]
        shown, folded = _strongest(list(map(cell, ranked[:MOST_FOLDED])))
        return Effect(names, columns, *key, shown + apart, folded, len(ranked[MOST_FOLDED:]))

    def _word(self, term: Term, drawn: Codes) -> Cell:
        """What having it adds."""
        word, (lacks, has) = (
            term.attributes[0].column.reading,
            self.units.effects(term.contributions),
        )
        assert isinstance(word, Has)
        rows = None if term.rows is None else float(term.rows[-1])
        return Cell(Label(word.text), (has - lacks)[drawn].tolist(), rows)

    def _curve(self, term: Term, bins: Codes, drawn: Codes, colours: list[str]) -> Chart:
        """It is drawn to scale, so that a line is straight."""
        (attribute,), steps = term.attributes, term.stepped
        bulk, edges = steps.attributes[0].edges or (), attribute.edges or ()
        span = max(bulk[-1] - bulk[0], 0) or edges[-1] - edges[0] or abs(edges[0]) or 1
        # A trend for later rows lies wholly beyond the bulk, and is among the steps' own edges.
        low = max(bulk[0] - BEYOND * span, edges[0] - (0.02 if term.lines else 0.05) * span)
        high = min(bulk[-1] + BEYOND * span, edges[-1] + (0.02 if term.lines else 0.05) * span)
        x = np.array(attribute.bounds)[:, term.values[bins]].T.clip(low, high)
        bins, x = bins[x[:, 0] < x[:, 1]], x[x[:, 0] < x[:, 1]].ravel()
        cells = bins.repeat(2)
        adds = term.contributions[cells]
        if term.lines:
            adds = adds + term.lines.slopes[cells] * (x - term.lines.lows[cells])[:, None]
        heights = self.units.effects(adds)[:, drawn]
        margins = (
            0 * heights
            if term.errors is None
            else 2 * self.units.errors(term.errors)[cells][:, drawn]
        )
        shown = np.minimum(
            margins, max(np.ptp(heights), LEAST_AXIS * self.limit) / 2
        )  # A band may run off.
        up = self.units.scale([heights - shown, heights + shown], LEAST_AXIS * self.limit)
        chart = Chart(values.scale_of(attribute.column, low, high), up)
        chart.guides.append(chart.points([low, high], [0, 0]))
        for colour, line, margin in zip(colours, heights.T, margins.T, strict=True):
            chart.lines.append((chart.points(x, line), colour))
            if margin.any():
                around = np.append(line + margin, (line - margin)[::-1])
                chart.bands.append((chart.points(np.append(x, x[::-1]), around), colour))
        chart.bars = _histogram(chart, steps)
        return chart

    def _keyed(self, drawn: Codes) -> tuple[list[str], list[str]]:
        """A class keeps its colour through the page, if there are colours enough."""
        classes = self.form.classes
        is_few = len(classes) < len(PALETTE)
        places = [classes.precedence.index(t) for t in drawn] if is_few else range(len(drawn))
        return [classes.labels[t] for t in drawn], [PALETTE[place] for place in places]


def _strongest(cells: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    """The few with the largest effects, and the rest. Each runs from the highest down."""
    ranked = sorted(cells, key=lambda cell: -max(map(abs, cell.effects)))
    shown, rest = (
        sorted(own, key=lambda cell: -cell.effects[0])
        for own in (ranked[:MOST_VALUES], ranked[MOST_VALUES:])
    )
    return shown, rest


def _histogram(chart: Chart, steps: Term) -> list[tuple[float, float, float]]:
    """A bar's area follows its rows. The outer bins have no width of their own, and get none."""
    if steps.rows is None:
        return []
    lows, highs = (each[steps.values] for each in steps.attributes[0].bounds)
    is_inner = np.isfinite(lows) & np.isfinite(highs) & (lows < highs)
    lows, highs = lows[is_inner], highs[is_inner]
    heights = steps.rows[is_inner] / np.maximum(
        highs - lows, (chart.across.high - chart.across.low) / 60
    )
    shares = (heights / (heights.max(initial=0) or 1)).round(3).tolist()
    parts = zip(chart.x(lows), chart.x(highs), shares, strict=True)
    return [(left, round(right - left, 1), share) for left, right, share in parts]
