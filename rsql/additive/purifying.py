"""Moving an interaction's means along each of its attributes into that attribute's own term
(Lengerich et al., 2020). Each effect can then be read alone."""

from bisect import bisect
from dataclasses import replace

import numpy as np

from rsql.additive import terms
from rsql.additive.axes import Axis
from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.terms import Candidate
from rsql.encoding.attribute import Attribute, Codes, Floats, split_codes


def purify(fit: Backfit, design: Design, *, may_add: bool) -> None:
    """Unless it `may_add` terms and cells, an attribute that has none keeps its share in there."""
    rows = design.rows
    weights = rows.weights * rows.sampling_rates * design.teaches
    had_a_term: dict[Candidate, bool] = {}
    for term in [each for each in fit.interactions if each.values is not None]:
        owns = [_own_term(fit, design, each, may_add=may_add) for each in term.attributes]
        sides = zip(owns, split_codes(term.attributes, term.codes), strict=True)
        sides_of = {own: codes for own, codes in sides if own}
        counts = np.bincount(term.cells, weights, len(term.codes)).astype(np.float64)
        assert term.values is not None
        term.values, means = _without_means(term.values, counts, list(sides_of.values()), fit)
        for (own, codes), mean in zip(sides_of.items(), means, strict=True):
            attribute = term.attributes[owns.index(own)]
            adds = mean.take(_codes_in(own, attribute, codes[term.cells]), axis=1, mode="clip")
            had_a_term.setdefault(own, own.values is not None)
            own.values = adds + (0 if own.values is None else own.values)
    for own in (x for x in fit.singles if x in had_a_term and not x.is_fitted_on_table):
        fit.weigh(own)
        if not had_a_term.get(own) and fit.worth(own) < fit.settings.min_log_bayes_factor:
            fit.drop(own)


def _without_means(
    values: Floats, counts: Floats, sides: list[Codes], fit: Backfit
) -> tuple[Floats, list[Floats]]:
    """The cells' values, once each side's means are taken out in turn until none is left."""
    totals = [np.bincount(codes, counts) + 1e-100 for codes in sides]
    means = [np.zeros((len(values), len(total))) for total in totals]
    for _ in range(fit.settings.most_purifying_rounds):
        largest = 0.0
        for codes, total, mean in zip(sides, totals, means, strict=True):
            step = np.array([np.bincount(codes, counts * each) for each in values]) / total
            mean += step
            values, largest = values - step[:, codes], max(largest, np.abs(step).max())
        if largest < 1e-7:
            break
    return values, means


def _codes_in(own: Candidate, attribute: Attribute, by_row: Codes) -> Codes:
    """For each of a single term's cells, the code that an interaction gives it."""
    (fine,) = own.attributes
    if fine is attribute or (fine.edges is not None and attribute.edges is not None):
        return own.codes if fine is attribute else fine.codes_in(attribute)[own.codes]
    codes = np.full(len(own.codes), attribute.unseen)
    codes[own.cells] = by_row
    return codes


def _own_term(fit: Backfit, design: Design, side: Attribute, *, may_add: bool) -> Candidate | None:
    """It has an edge wherever the interaction does. Only a reduct's may have others."""
    place = next(
        (i for i, x in enumerate(fit.singles) if x.attributes[0].column == side.column), None
    )
    if place is None:
        return None
    own = fit.singles[place]
    (fine,) = own.attributes
    lacking = set(side.edges or ()) - set(fine.edges or ()) if fine.edges is not None else set()
    if not may_add and (lacking or own.values is None):
        return None
    if lacking:
        axis = next(each for each in fit.axes if each.attribute is fine)
        finer = _with_edges(axis, lacking, design)
        fit.axes.append(finer)
        new, sources = (
            terms.single(finer),
            finer.attribute.codes_in(fine)[finer.codes] - own.codes[0],
        )
        new.values = None if own.values is None else own.values[:, sources]
        new.last, new.precision = own.last, own.precision[:, sources]
        fit.singles[place] = own = new
    return own


def _with_edges(axis: Axis, added: set[float], design: Design) -> Axis:
    old = axis.attribute.edges or ()
    edges = tuple(sorted({*old, *added}))
    attribute = replace(axis.attribute, edges=edges, grid=None)
    finer = Axis.of_bins(attribute, not axis.codes[0], design.rows, None, axis.settings)
    jumps = [*added, *(old[jump - 1] for jump in axis.jumps)]
    return replace(finer, is_fixed=False, jumps=tuple(sorted(bisect(edges, x) for x in jumps)))
