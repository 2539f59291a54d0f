"""From a fit to a model whose terms are centred, so that a value which adds 0 is an average one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rsql.additive.backfitting import Backfit
from rsql.additive.curves import Curve
from rsql.additive.design import Design
from rsql.additive.evidence import INDEPENDENT, TINY
from rsql.additive.settings import Settings
from rsql.additive.standard_errors import standard_errors
from rsql.additive.terms import Candidate
from rsql.additive.whole_table import cell_counts
from rsql.encoding.attribute import Codes, Floats, Mask
from rsql.encoding.edges import coarser
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Lines, Term


def centred(
    fit: Backfit,
    design: Design,
    curves: Mapping[Candidate, Curve],
    *,
    is_final: bool,
    cells: Sequence[Codes] | None = None,
) -> AdditiveForm:
    """The terms that move the score most come first. A cell with no rows is kept only if its
    neighbours tell its value. If each term's `cells` are given, it has just those, and keeps its
    place. A model that only serves a fold needs no standard errors, and no steps for its lines."""
    form, response, rows = fit.form(), fit.response, design.rows
    weights = rows.weights * rows.sampling_rates
    pairs = zip(form.terms, fit.terms, strict=True)
    terms = [curves[own].term(response) if own in curves else term for term, own in pairs]
    if is_final:
        found = standard_errors(fit, curves, weights)
        errors = (_to_digits(response.as_contributions(each), 4) for each in found)
        terms = [replace(term, errors=own) for term, own in zip(terms, errors, strict=True)]
    steps = {
        i: _steps(curves[x], fit.settings)
        for i, x in enumerate(fit.terms)
        if is_final and terms[i].lines
    }
    every = [*terms, *steps.values()]
    counted = cell_counts(design.table, [(x.attributes, x.values) for x in every], design.weighting)
    every = [
        replace(x, rows=n, by_class=split) for x, (n, split) in zip(every, counted, strict=True)
    ]
    steps = dict(zip(steps, every[len(terms) :], strict=True))
    constants, movements = form.constants.copy(), []
    for place, (term, candidate) in enumerate(zip(every, fit.terms, strict=False)):
        assert term.rows is not None
        is_smooth = candidate in curves or bool(
            candidate.last and candidate.basis is not INDEPENDENT
        )
        is_bin = term.attributes[0].is_ordinary[term.values] if len(term.attributes) == 1 else True
        kept = (term.rows > 0) | (is_smooth & is_bin)
        term = _only(term, kept if cells is None else np.isin(term.values, cells[place]))
        adds, shares = (term.of(rows), weights) if term.lines else (term.contributions, term.rows)
        assert shares is not None
        shares = shares / (shares.sum() or 1)
        constants += (mean := shares @ adds)
        movements.append(round(float(shares @ np.abs(adds - mean).sum(axis=1)) / response.unit, 6))
        terms[place] = replace(
            term, contributions=term.contributions - mean, steps=steps.get(place)
        )
    order = sorted(range(len(terms)), key=lambda x: (len(terms[x].attributes) > 1, -movements[x]))
    form = AdditiveForm(
        form.target, constants, terms if cells else [terms[x] for x in order], form.link
    )
    if form.link is not None and form.link.multiplies and terms:
        form = _keeping_the_mean(form, design, fit.settings)
    places = fit.settings.digits - math.floor(math.log10(response.unit))
    held = {each.attributes[0].column for each in fit.terms if each.trend}
    terms = [
        x if x.attributes[0].column in held else _rounded(x, places, fit.settings)
        for x in form.terms
    ]
    return replace(form, terms=[_with_its_steps(each, design, weights) for each in terms])


def _rounded(term: Term, places: int, settings: Settings) -> Term:
    """A monotone term is spared this, since its pieces must meet exactly."""
    lines = term.lines and term.lines._replace(
        slopes=_to_digits(term.lines.slopes, settings.digits + 1)
    )
    return replace(term, contributions=term.contributions.round(places) + 0, lines=lines)


def _to_digits(numbers: Floats, digits: int) -> Floats:
    return np.reshape([float(f"{x:.{digits}g}") for x in numbers.ravel().tolist()], numbers.shape)


def _only(term: Term, kept: Mask) -> Term:
    def cut(table: Any) -> Any:
        return None if table is None else table[kept]

    lines = term.lines and Lines(term.lines.slopes[kept], term.lines.lows[kept])
    parts = term.values[kept], term.contributions[kept], cut(term.rows), cut(term.by_class)
    return Term(term.attributes, *parts, lines, cut(term.errors))


def _steps(curve: Curve, settings: Settings) -> Term:
    """Bins of about equal rows, which no knot lies inside."""
    axis = curve.span.axis
    even = coarser(
        axis.attribute, axis.rows[axis.ordinary].astype(np.int64), settings.counted_steps
    )
    edges = tuple(sorted({*(even.edges or ()), *curve.pieces.ends[1:-1].tolist()}))
    attribute = replace(even, edges=edges)
    return Term((attribute,), np.arange(axis.codes[0], attribute.unseen), np.empty(0))


def _with_its_steps(term: Term, design: Design, weights: Floats) -> Term:
    """A step adds what the line does to its rows on average, or else at its start."""
    if (steps := term.steps) is None:
        return term
    (attribute,), rows = steps.attributes, design.rows
    codes, size = rows.codes(steps.attributes), attribute.size
    sums = np.array([np.bincount(codes, weights * each, size) for each in term.of(rows).T]).T
    totals = np.bincount(codes, weights, size)[:, None]
    starts = term.at(attribute.codes_in(term.attributes[0]))
    adds = np.where(totals > 0, sums / (totals + TINY), starts)[steps.values]
    assert steps.rows is not None
    return replace(term, steps=_only(replace(steps, contributions=adds), steps.rows > 0))


def _keeping_the_mean(form: AdditiveForm, design: Design, settings: Settings) -> AdditiveForm:
    """Through a link, the average score gives less than the average prediction: far less, of an
    amount or a rare class. So each term is shifted until the mean prediction stays the same when
    its attribute is unknown. The constant takes up the shift, and no known row's score changes."""
    rows = design.rows
    rates = rows.weights * rows.sampling_rates * design.weighting.given(rows)
    picked = np.arange(
        0, len(rows), -(-len(rows) * len(form.constants) // settings.centring_scores)
    )
    rows, rates = rows.gather(picked), rates[picked]
    scores, terms, constants = rows.scores(form), list(form.terms), form.constants.copy()
    mean = rates @ form.means(scores) + TINY
    # Interactions come first, since an unknown attribute blanks them along with its own term.
    for place, term in reversed(list(enumerate(terms))):
        together = form.terms_of(term.attributes[0].column) if len(term.attributes) == 1 else [term]
        blanked = (terms[form.terms.index(each)] for each in together)
        without = scores - sum(each.of(rows) for each in blanked)
        shift = np.zeros_like(constants)
        for _ in range(settings.most_centring_steps):
            step = np.log(mean / (rates @ form.means(without + shift) + TINY))
            shift += step if form.is_number else step - step[0]
            if np.abs(step).max() < 1e-3:
                break
        reached = np.vstack([term.contributions, term.ends])
        shift = shift.clip(reached.min(axis=0), reached.max(axis=0))
        terms[place] = replace(term, contributions=term.contributions - shift)
        constants += shift
    return replace(form, constants=constants, terms=terms)
