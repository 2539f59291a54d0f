"""What a model gives the rows that come after its training.

Left alone, such a row would fall in a clock's last bin, and get the weather of the last few days
for ever. So each term of a clock gets a cell for later rows. Together these carry the level of the
last so many rows, or their trend. The rule is the one that would have foretold the later stretches
of training best from the earlier: a rolling origin (Tashman, 2000).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.evidence import TINY
from rsql.additive.settings import Settings
from rsql.additive.terms import Candidate
from rsql.additive.timeline import Clock, Timeline
from rsql.additive.whole_table import derivatives_by_cell
from rsql.encoding.attribute import Attribute, Floats, join_codes, split_codes
from rsql.encoding.columns import Column
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Lines, Term
from rsql.stats.folds import NO_HOLDOUT


class Rule(NamedTuple):
    """It carries on the level, or the trend, of this last share of the rows."""

    window: float
    is_trend: bool = False


class Series(NamedTuple):
    """For each short stretch: its share of the rows, the mean value `x` of the leading clock, and
    what the clocks would have to add for the model to be right there. That is `sums` over
    `curvatures`, both outputs by stretches."""

    shares: Floats
    x: Floats
    sums: Floats
    curvatures: Floats

    def last(self, window: float, end: int | None = None) -> Floats:
        """Equal weights, adding up to 1, for the last so many of the rows before `end`."""
        reached = np.cumsum(self.shares[:end])
        weights = np.zeros(len(self.shares))
        weights[:end] = reached > (1 - window) * reached[-1] + 1e-9
        return weights / (weights @ self.shares)

    def line(self, weights: Floats, *, is_trend: bool) -> tuple[Floats, Floats]:
        """Each output's intercept and slope, by weighted least squares."""
        total = self.curvatures @ weights + TINY
        level = self.sums @ weights / total
        if not is_trend or np.count_nonzero(weights) < 3:
            return level, 0 * level
        centre = self.curvatures @ (weights * self.x) / total
        apart = self.x - centre[:, None]
        slope = self.sums * apart @ weights / (self.curvatures * apart**2 @ weights + TINY)
        return level - slope * centre, slope

    def misses(self, rule: Rule, settings: Settings) -> Floats:
        """From each origin, how far it would have missed the mean of the rows that followed: twice
        the nats that it would have lost by that."""
        reached, found = np.cumsum(self.shares), []
        ends = np.searchsorted(reached, settings.origins).clip(0, len(reached) - 2) + 1
        for end in ends.tolist():
            ahead = np.searchsorted(reached, reached[end - 1] + settings.tested_share)
            tested = slice(end, max(int(ahead), end + 1))
            intercept, slope = self.line(self.last(rule.window, end), is_trend=rule.is_trend)
            horizon = self.x[end - 1] + settings.horizon_share * (self.x[end - 1] - self.x[0])
            said = intercept[:, None] + slope[:, None] * np.minimum(self.x[tested], horizon)
            sums, curvatures = self.sums[:, tested], self.curvatures[:, tested]
            excess = (said * curvatures - sums).sum(axis=1)
            found.append((excess**2 / (curvatures.sum(axis=1) + TINY)).sum())
        return np.array(found)

    def outlook(self, settings: Settings, *, may_trend: bool) -> tuple[Floats, bool]:
        """The weight of each stretch in what is carried on, and whether that is their trend.

        Which window missed least is largely luck, so all are mixed, by the inverse square of their
        usual misses (Bates and Granger, 1969). A wrong trend costs far more than a wrong level. So
        one is taken only if it would have missed far less, and is seldom clearly worse.
        """
        levels = {x: self.misses(Rule(x), settings) for x in settings.level_windows}
        windows = settings.trend_windows if may_trend else ()
        trends = {x: self.misses(Rule(x, is_trend=True), settings) for x in windows}
        best = min(levels.values(), key=_usual)
        held = {
            window: own
            for window, own in trends.items()
            if _usual(own) < settings.trend_miss * _usual(best)
            and (own > best + settings.clear_miss).sum() <= settings.lost_origins
        }
        if not held and (since := self.since_a_break(settings)) < 1:
            return self._after_a_break(since, settings), False
        # The last origins are tested on few rows just ahead, which flatters a short window.
        is_full = np.array(settings.origins) + settings.tested_share <= 1
        rules = held or {window: own[is_full] for window, own in levels.items()}
        merits = np.array([_usual(each) ** -2 for each in rules.values()])
        return merits / merits.sum() @ np.array(list(map(self.last, rules))), bool(held)

    def _after_a_break(self, since: float, settings: Settings) -> Floats:
        """Across a break the shortest window misses least, which says nothing of the time since. So
        the windows are tried on that alone."""
        weights = self.last(since)
        if (kept := weights > 0).sum() >= len(settings.origins):
            share = self.shares[kept].sum()
            own = self.x[kept], self.sums[:, kept], self.curvatures[:, kept]
            later = Series(self.shares[kept] / share, *own)
            weights[kept] = later.outlook(settings, may_trend=False)[0] / share
        return weights

    def since_a_break(self, settings: Settings) -> float:
        """The share of the rows that follow a lasting step, or 1 if there is none. It is one if
        it makes nearly all the difference between the stretches, beyond their noise."""
        total = self.curvatures.sum(axis=1, keepdims=True) + TINY
        excess = self.sums - self.curvatures * self.sums.sum(axis=1, keepdims=True) / total
        before, later = np.cumsum(self.curvatures, axis=1), 1 - np.cumsum(self.shares)
        gains = (np.cumsum(excess, axis=1) ** 2 / (before * (1 - before / total) + 1e-9)).sum(
            axis=0
        )
        gains *= later >= settings.lasting_share
        spread = (excess**2 / (self.curvatures + 1e-9)).sum() - excess.size
        is_break = gains.max() > max(settings.break_share * spread, settings.least_break)
        return float(later[gains.argmax()]) if is_break else 1.0


def _usual(misses: Floats) -> float:
    """The geometric mean, so that no one origin decides. Chance alone makes a miss of about 1."""
    return float(np.exp(np.log1p(misses).mean()))


class Forecast(NamedTuple):
    """`form` has the cells for later rows. The `leader` is the clock that carries any trend."""

    form: AdditiveForm
    clocks: dict[Column, Clock]
    leader: Column | None = None
    is_trend: bool = False

    @property
    def notes(self) -> list[str]:
        if self.leader is None:
            return []
        clock, label = self.clocks[self.leader], self.leader.label
        carried, then = ("trend", ", where the trend stops") if self.is_trend else ("level", "")
        return [
            f"Past {label(clock.end)} in {self.leader.name!r}, the model carries on the {carried} "
            f"that has held. Fit it again by its horizon, {label(clock.horizon)}{then}."
        ]


def forecast(form: AdditiveForm, fit: Backfit, design: Design) -> Forecast:
    """`form` is that of the fit."""
    timeline = design.timeline
    if timeline is None or len(timeline.shares) < 2:
        return Forecast(form, {})
    clocks = {x: own for x, own in _clocks(design, timeline).items() if x in form.columns}
    timed = [t for t in fit.terms if any(a.column in clocks for a in t.attributes)]
    if not timed:
        return Forecast(form, {})
    singles = {t.attributes[0].column: t for t in timed if len(t.attributes) == 1}
    leader = min(clocks, key=lambda x: (x not in singles, x != timeline.time, x.position))
    clock, settings = clocks[leader], fit.settings
    series, fitted = _series(fit, design, timeline, timed, _scaled(timeline.values(leader), clock))
    sign = {each.attribute.column: each.direction for each in design.axes}
    may_trend = leader in singles and clock.direction > 0 and settings.max_bins is None
    weights, is_trend = series.outlook(settings, may_trend=may_trend)

    # A trend starts where its line has got to, and not at the mean of the clocks' terms. Of a large
    # table, the series knows the recent level better than the sample's terms do.
    convert = fit.response.as_contributions
    intercept, slope = series.line(weights, is_trend=is_trend)
    mean, _ = fitted.line(weights, is_trend=False)
    lacking = intercept + slope * _scaled(clock.edge, clock) - mean
    lacking = lacking if is_trend else lacking.clip(-settings.longest_step, settings.longest_step)
    recent = weights[timeline.stretches] * fit.curvatures.sum(axis=0)[timeline.trains]
    terms = []
    for term in form.terms:
        for side, attribute in enumerate(term.attributes):
            if own := clocks.get(attribute.column):
                codes = design.rows.codes((attribute,))[timeline.trains]
                rows, is_held = (
                    np.bincount(codes, recent, attribute.size),
                    sign[attribute.column] != 0,
                )
                term = _with_later_cell(term, side, own, rows, is_held=is_held)
        if (is_trend or design.is_sample) and [each.column for each in term.attributes] == [leader]:
            step, rise = convert(np.column_stack([lacking, slope / (clock.end - clock.start)]))
            term = _leading(term, clock, step, rise, sign[leader])
        terms.append(term)
    form = replace(form, terms=terms)
    return Forecast(
        form, clocks, leader, any(t.lines and t.attributes[0].column == leader for t in terms)
    )


def _clocks(design: Design, timeline: Timeline) -> dict[Column, Clock]:
    """The user's own edges stay as they are. A sample may lack the table's very last values."""
    fixed = {axis.attribute.column for axis in design.axes if axis.is_fixed}
    clocks = {column: own for column, own in timeline.clocks.items() if column not in fixed}
    if design.is_sample and design.table.held_out == NO_HOLDOUT and clocks:
        special = timeline.dependence.binning.special
        for column, ends in design.table.backend.ranges(list(clocks), special).items():
            values = np.union1d(timeline.values(column), ends)
            clocks[column] = timeline.clock(column, values) or clocks[column]
    return clocks


def _scaled(values: Floats | float, clock: Clock) -> Floats:
    """Training runs from 0 to 1, so that sums of squares keep their digits."""
    return np.asarray((values - clock.start) / (clock.end - clock.start))


def _series(
    fit: Backfit, design: Design, timeline: Timeline, timed: list[Candidate], values: Floats
) -> tuple[Series, Series]:
    """`values` are the leader's. Of a large table every row counts, so the most recent are as well
    known as they can be. Second is what the clocks' terms do add to the rows in memory."""
    trains, count = timeline.trains, len(timeline.shares)

    def summed(values: Floats) -> Floats:
        return np.array([np.bincount(timeline.stretches, each[trains], count) for each in values])

    adds = sum(t.values.take(t.cells, axis=1) for t in timed if t.values is not None)
    gradients, curvatures = summed(fit.gradients), summed(fit.curvatures)
    own = summed(adds * fit.curvatures), curvatures
    fitted = own[0] / (curvatures + TINY)
    gradients, curvatures = gradients / fit.dispersion, curvatures / fit.dispersion
    if design.is_sample:
        whole = Candidate(
            (timeline.cut,), np.arange(timeline.cut.size), timeline.stretches, [], np.empty(0)
        )
        ((gradients, curvatures),) = derivatives_by_cell(design, fit, [whole])
        gradients, curvatures = gradients[:, 1 : count + 1], curvatures[:, 1 : count + 1]
    values, is_known = values.clip(0, 1), ~np.isnan(values)
    rows, sums = (
        np.bincount(timeline.stretches, x, count) for x in (is_known, np.nan_to_num(values))
    )
    x = np.interp(range(count), np.flatnonzero(rows), (sums / rows.clip(1))[rows > 0])
    series = Series(timeline.shares, x, fitted * curvatures + gradients, curvatures)
    return series, Series(timeline.shares, x, *own)


def _with_later_cell(term: Term, side: int, clock: Clock, recent: Any, *, is_held: bool) -> Term:
    """Along one side, the new cell is the mean of the bins by their `recent` rows. A monotone
    effect must not turn back, and so stays at its last bin."""
    old = term.attributes[side]
    kept = [x for x in old.edges or () if (x - clock.edge) * clock.direction < 0]
    new = replace(old, edges=tuple(sorted([*kept, clock.edge])), grid=None)
    later, last = (len(kept) + 2, len(kept) + 1) if clock.direction > 0 else (1, 2)
    sources = new.codes_in(old)
    recent = recent * old.is_ordinary
    if is_held or not recent.any():
        recent = np.eye(old.size)[sources[last]]
    mixing = np.eye(old.size)[sources]
    mixing[later] = recent / recent.sum()
    return _recut(term, side, new, mixing, [later])


def _leading(term: Term, clock: Clock, step: Floats, slope: Floats, held_to: int) -> Term:
    """The cell for later rows starts a `step` higher. With a `slope` it runs on to the horizon,
    past which one more cell stays where it ends."""
    (old,) = term.attributes
    later = len(old.edges or ()) + 1 if clock.direction > 0 else 1
    if slope[-1] * held_to < 0:
        return term
    step = step * (step[-1] * held_to * clock.direction >= 0)
    term = replace(term, contributions=term.contributions + np.outer(term.values == later, step))
    if not slope.any():
        return term
    new = replace(old, edges=(*(old.edges or ()), clock.horizon))
    term = _recut(term, 0, new, np.eye(old.size)[new.codes_in(old)], [later, later + 1])
    rise = np.outer(term.values == later + 1, slope * (clock.horizon - clock.edge))
    lines = Lines(np.outer(term.values == later, slope), clock.edge * (term.values == later))
    return replace(term, contributions=term.contributions + rise, lines=lines)


def _recut(term: Term, side: int, new: Attribute, mixing: Floats, empty: list[int]) -> Term:
    """`mixing` gives each of the new attribute's codes as a mean of the old ones. The `empty` ones
    have no training rows."""
    subset = (*term.attributes[:side], new, *term.attributes[side + 1 :])
    digits = split_codes(term.attributes, term.values)
    owners, cells = np.nonzero(mixing[:, digits[side]])
    weights = mixing[owners, digits[side][cells]]
    digits = [owners if place == side else each[cells] for place, each in enumerate(digits)]
    values, places = np.unique(join_codes(subset, digits), return_inverse=True)

    def gathered(amounts: Any, factors: Any) -> Any:
        table = np.zeros((len(values), *amounts.shape[1:]), amounts.dtype)
        np.add.at(table, places, (amounts[cells].T * factors).T)
        return table

    is_trained = ~np.isin(owners, empty)
    rows, by_class = (
        x if x is None else gathered(x, is_trained) for x in (term.rows, term.by_class)
    )
    errors = None if term.errors is None else gathered(term.errors, weights)
    return Term(subset, values, gathered(term.contributions, weights), rows, by_class, None, errors)
