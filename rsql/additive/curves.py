"""Turning each number's steps into straight pieces, on the rows that were fitted."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design, Response
from rsql.additive.evidence import TINY
from rsql.additive.pieces import Pieces, Profile, best_pieces
from rsql.additive.terms import Candidate, strongest_first
from rsql.encoding.attribute import Attribute, Codes, Floats, Mask, as_doubles
from rsql.encoding.columns import Column
from rsql.scoring.families import Family
from rsql.scoring.routes import Lines, Term


@dataclass(frozen=True, eq=False)
class Span:
    """An axis's bins with finite `ends`, and each row's `offset` from the start of its own. A row
    that is in no bin has none."""

    axis: Axis
    ends: Floats
    offsets: Floats

    @staticmethod
    def of(axis: Axis, design: Design, family: Family) -> Span | None:
        """A stray value lies too far beyond the others, and counts as the last that does not."""
        if not (edges := axis.attribute.edges):
            return None
        values = as_doubles(design.rows.values(axis.attribute.column))
        is_bin = axis.attribute.is_ordinary[axis.codes][axis.cells]
        if not len(known := values[is_bin & np.isfinite(values)]):
            return None
        settings = axis.settings
        share, reach = settings.clipped_share, settings.stray_reaches[family.link.name]
        share = share if reach else min(max(share, settings.rows_beyond_a_line / len(known)), 0.5)
        low, high = np.quantile(known, [share, 1 - share], method="nearest").tolist()
        below = known[known < edges[0]]  # The first bin needs a width, to be told from the second.
        low = min(low, float(np.median(below)) if len(below) else edges[0])
        high = max(high, edges[-1])
        near = known[(known >= low - reach * (high - low)) & (known <= high + reach * (high - low))]
        low = min(float(near.min(initial=low)), math.nextafter(edges[0], -math.inf))
        ends = np.array([low, *edges, near.max(initial=high)])
        if not 1e-100 < float(ends[-1]) - low < 1e100:
            return None
        starts = np.zeros(len(axis))
        starts[axis.ordinary] = ends[:-1]
        return Span(
            axis, ends, np.where(is_bin, values.clip(*ends[[0, -1]]) - starts[axis.cells], 0)
        )

    def summed(self, amounts: Floats) -> Floats:
        """Outputs by rows become outputs by cells."""
        return np.array([np.bincount(self.axis.cells, x, len(self.axis)) for x in amounts])


@dataclass(frozen=True, eq=False)
class Curve:
    """`coefficients` are those of the `pieces`. Missing and special values keep their `values`."""

    span: Span
    profile: Profile
    pieces: Pieces
    coefficients: Floats
    values: Floats

    @cached_property
    def adds(self) -> Floats:
        """What it adds to each row."""
        axis, lows = self.span.axis, self.span.ends[:-1]
        starts, slopes = self.values.copy(), np.zeros_like(self.values)
        starts[:, axis.ordinary] = self.coefficients @ self.pieces.values(lows).T
        slopes[:, axis.ordinary] = self.coefficients @ self.pieces.slopes(lows).T
        return np.asarray(
            starts.take(axis.cells, 1) + slopes.take(axis.cells, 1) * self.span.offsets
        )

    @cached_property
    def attribute(self) -> Attribute:
        return replace(self.span.axis.attribute, edges=tuple(self.pieces.edges.tolist()), grid=None)

    @cached_property
    def codes(self) -> Codes:
        return np.arange(self.span.axis.codes[0], self.attribute.unseen)

    @property
    def is_bin(self) -> Mask:
        return self.attribute.is_ordinary[self.codes]

    @property
    def lows(self) -> Floats:
        return np.append(-np.inf, self.pieces.edges)

    def term(self, response: Response) -> Term:
        adds, slopes = np.zeros((2, len(self.values), len(self.codes)))
        adds[:, ~self.is_bin] = np.delete(self.values, self.span.axis.ordinary, axis=1)
        adds[:, self.is_bin] = self.coefficients @ self.pieces.values(self.lows).T
        slopes[:, self.is_bin] = self.coefficients @ self.pieces.slopes(self.lows).T
        lows = np.where(slopes.any(axis=0), self.attribute.bounds[0][self.codes], 0)
        lines = Lines(response.as_contributions(slopes), lows) if slopes.any() else None
        return Term((self.attribute,), self.codes, response.as_contributions(adds), lines=lines)


def straightened(
    fit: Backfit, design: Design, given: Mapping[Column, Pieces] | None = None
) -> dict[Candidate, Curve]:
    """The curve of each term that gains by one, or of those whose pieces are `given`. The fit's
    scores follow. A clock keeps its steps, since later rows get a mean of the last few."""
    settings, axes = fit.settings, {axis.attribute: axis for axis in fit.axes}
    spans, curves = {}, dict[Candidate, Curve]()
    for term in strongest_first([x for x in fit.singles if x.values is not None]):
        axis, column = axes[term.attributes[0]], term.attributes[0].column
        is_free = not (axis.is_fixed or settings.max_bins or column in design.clocks)
        if (is_free if given is None else column in given) and (
            span := Span.of(axis, design, fit.loss.family)
        ):
            spans[term] = span
    for _ in range(settings.most_sweeps if spans else 0):
        noise, reshape = fit.dispersion, bool(curves)
        for term, span in spans.items():
            assert term.values is not None
            old = curves[term].adds if term in curves else term.values.take(term.cells, axis=1)
            pieces = given and given[term.attributes[0].column]
            curve = _curve(fit, term, span, old, pieces or None, reshape=reshape)
            is_shorter = len(curve.codes) < len(term.codes)
            if pieces or (is_shorter and _is_foreseen(fit, curve.adds - old)):
                curves[term] = curve
                fit.move(curve.adds - old)
        # Where lines have taken much of the noise away, all else can be fitted more closely.
        if fit.dispersion > settings.settled_noise * noise:
            break
        fit.sweep(
            [
                x
                for x in fit.singles
                if x.values is not None and x not in curves and not x.is_fitted_on_table
            ]
        )
    if curves:
        fit.step_constant()
    return curves


def _curve(
    fit: Backfit, term: Candidate, span: Span, old: Floats, pieces: Pieces | None, *, reshape: bool
) -> Curve:
    """`old` is what the term adds to each row so far."""
    noise, settings, bins = fit.dispersion * fit.discount(term), fit.settings, span.axis.ordinary
    curvatures, weighted = fit.curvatures / noise, (fit.gradients + fit.curvatures * old) / noise
    precision, sums = span.summed(curvatures) + TINY, span.summed(weighted)
    values = term.values
    if reshape and not term.is_fitted_on_table:
        values = replace(term, values=None).weigh(sums, precision).values
    assert values is not None
    pooled, total = curvatures.sum(axis=0, keepdims=True), precision.sum(axis=0)
    means = span.summed(pooled * span.offsets)[0] / total
    apart = span.offsets - means[span.axis.cells]
    spreads = np.sqrt(span.summed(pooled * apart**2)[0] / total)
    along = span.summed(weighted * apart) - sums / precision * span.summed(curvatures * apart)
    # Where the classes are all but certain, the pieces must still follow the fitted values.
    between = term.precision if term.is_fitted_on_table else precision
    usual = between.sum(axis=1, keepdims=True) * span.axis.rows / span.axis.rows.sum()
    least, sure = settings.least_curvature * usual, np.maximum(precision, usual)
    is_spread = spreads > 1e-9 * np.abs(means)
    rises = along * is_spread / sure / np.where(is_spread, spreads, 1)
    # A few rows can tilt a bin steeply, so it rises no more than the steps to its neighbours do.
    gaps = np.abs(np.diff(values[:, bins]))
    most = np.maximum(gaps[:, 1:], gaps[:, :-1]) * settings.steepest_bin
    rises[:, bins[1:-1]] = rises[:, bins[1:-1]].clip(-most, most)
    # A bin's own slope counts as far as it stands out from the noise. Where an outer bin's does
    # not, flat is safer than a line that runs far.
    inner = (precision + least)[:, bins]
    shown = (sure * rises**2)[:, bins].mean(axis=0)
    trusted = (1 - settings.inner_noise / (shown + 1e-100)).clip(0)
    inner[:, 1:-1] *= trusted[1:-1]
    rises[:, bins[[0, -1]]] *= trusted[[0, -1]]
    starts, highest = span.ends[:-1], np.nextafter(span.ends[1:], -np.inf)
    profile = Profile(
        span.ends,
        np.maximum(np.minimum(starts + means[bins], highest), starts),
        (spreads * is_spread)[bins],
        np.hstack([values[:, bins], rises[:, bins]]),
        np.hstack([(between + least)[:, bins], inner]),
    )
    pieces = pieces or best_pieces(profile, settings)
    return Curve(span, profile, pieces, pieces.fitted(profile, span.axis.direction), values)


def _is_foreseen(fit: Backfit, moves: Floats) -> bool:
    """Pieces are fitted to a quadratic loss. Far along a line, the true loss can be far worse."""
    if fit.loss.family.is_quadratic:
        return True
    rise = fit.loss.total(fit.scores + moves) - fit.loss.total(fit.scores)
    foreseen = np.vdot(moves**2, fit.curvatures) / 2 - np.vdot(moves, fit.gradients)
    return bool(rise <= max(foreseen, 0) + fit.settings.unforeseen_loss * fit.dispersion)
