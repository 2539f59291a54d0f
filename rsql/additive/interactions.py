"""The search for interactions: pairs, triples that extend a pair, and the blocks of reducts."""

import math
from collections.abc import Sequence
from itertools import combinations

from rsql import limits
from rsql.additive import terms
from rsql.additive.axes import Axis
from rsql.additive.backfitting import Backfit, log_prior_odds
from rsql.additive.design import Design
from rsql.additive.terms import Candidate, Sides, strongest_first


def add_interactions(fit: Backfit, axes: Sequence[Axis], design: Design, seed: int) -> None:
    """`axes` are those of the fit's single terms."""
    settings, room = fit.settings, fit.settings.max_interactions
    if len(leading := _leading(fit, axes, limits.PAIRED_ATTRIBUTES)) > 1:
        # A reduct is sought in the table's own bins, unless there are to be fewer.
        own = {a.column: a for a in design.table.attributes} if settings.max_bins is None else {}
        searched = tuple(own.get(axis.attribute.column, axis.attribute) for axis in leading)
        for candidate in terms.reduct_blocks(searched, design, settings, seed):
            if len(fit.interactions) < room:
                offer(fit, candidate, len(searched))
    exhausted = set()  # These kinds have failed on the residuals as they now are.
    for kind in (_pairs, _pairs, _triples, _pairs):
        fit.interactions = [each for each in fit.interactions if each.values is not None]
        left = room - len(fit.interactions)
        if not left or kind in exhausted or not add_best(fit, kind(fit, axes), left):
            exhausted.add(kind)
            continue
        exhausted.clear()
        fit.choose([*fit.singles, *fit.interactions], settings.choosing_rate)
        fit.sweep(fit.terms)


def offer(fit: Backfit, candidate: Candidate, width: int) -> None:
    """Add an interaction that was found among so many attributes, if it beats the odds of that."""
    fit.weigh(candidate)
    odds = math.log(math.comb(width, len(candidate.attributes)))
    if fit.robust_evidence(candidate) >= fit.entry_threshold(odds):
        fit.interactions.append(candidate)
        for _ in range(2):  # Its first step may be cut short.
            fit.sweep([candidate], fit.settings.choosing_rate)


def _pairs(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    return list(combinations(_leading(fit, axes, fit.settings.paired_attributes), 2))


def _triples(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    """The strongest pairs, each with one more attribute."""
    found = [term for term in strongest_first(fit.terms) if len(term.attributes) == 2]
    columns = [{attribute.column for attribute in term.attributes} for term in found]
    extended = (
        tuple(axis for axis in axes if axis is third or axis.attribute.column in pair)
        for pair in columns[: fit.settings.extended_pairs]
        for third in _leading(fit, axes, fit.settings.extending_attributes)
    )
    return [sides for sides in dict.fromkeys(extended) if len(sides) == 3]


def _leading(fit: Backfit, axes: Sequence[Axis], count: int) -> list[Axis]:
    free = {single: axis for single, axis in zip(fit.singles, axes, strict=True) if axis.interacts}
    leading = set(strongest_first(list(free))[:count])
    return [axis for single, axis in free.items() if single in leading]


def add_best(fit: Backfit, offered: Sequence[Sides], room: int) -> int:
    """Add the best few products that the model lacks, and say how many."""
    settings = fit.settings
    taken = [{attribute.column for attribute in term.attributes} for term in fit.interactions]

    def screened(sides: Sides) -> float:
        grid = settings.grids[len(sides)][0]
        is_taken = {side.attribute.column for side in sides} in taken
        if is_taken or terms.n_product_cells(sides, grid) > settings.most_interaction_cells:
            return -math.inf
        candidate = terms.product(sides, grid, settings)
        candidate.variances = settings.screening_variances
        return round(fit.weigh(candidate).evidence, 5)

    evidence, added = {sides: screened(sides) for sides in offered}, 0
    for sides in sorted(offered, key=lambda each: -evidence[each])[: settings.tried_in_a_round]:
        threshold = fit.entry_threshold(log_prior_odds(len(offered), len(taken) + added))
        least = threshold - settings.screening_slack
        if added >= min(room, settings.added_in_a_round) or evidence[sides] < least:
            break
        if added and screened(sides) < max(least, evidence[sides] * settings.least_kept_evidence):
            continue  # Those added since have told most of it.
        best = _on_best_grid(fit, sides)
        if best.last and fit.robust_evidence(best) >= threshold:
            fit.interactions.append(best)
            fit.step(best, best.last, settings.entry_rate)
            added += 1
    return added


def _on_best_grid(fit: Backfit, sides: Sides) -> Candidate:
    settings = fit.settings
    _, coarsest, *finer = settings.grids[len(sides)]
    best = terms.product(sides, coarsest, settings)
    fit.weigh(best)
    for grid in finer:
        if len(best.codes) < terms.n_product_cells(sides, grid) <= settings.most_interaction_cells:
            other = terms.product(sides, grid, settings)
            if fit.weigh(other).evidence > best.evidence + settings.finer_grid_margin:
                best = other
    return best
