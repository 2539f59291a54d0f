"""Interactions too weak to beat the odds against them, of which held-out rows say how many help.

Some tables gain much from a hundred such terms, and others only learn noise from them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.terms import Candidate
from rsql.encoding.attribute import Mask


def add_weak_interactions(
    fit: Backfit, design: Design, seed: int, add_some: Callable[[Backfit, int], int]
) -> None:
    """`add_some` makes a numbered round of the search in a fit, and says how many terms it has
    added. A table with no strong interaction seldom has weak ones, and is spared the search."""
    settings = fit.settings
    fit.interactions = [each for each in fit.interactions if each.values is not None]
    if not 0 < (strong := len(fit.interactions)) < settings.max_with_weak_interactions:
        return
    if _is_settled(fit):
        return
    tested = design.held_out(settings.vouching_share, seed)
    lenient = replace(
        settings,
        is_lenient=True,
        finer_grid_margin=0,
        added_in_a_round=settings.weak_in_a_round,
        tried_in_a_round=2 * settings.weak_in_a_round,
    )
    trial = replace(fit.estimate(), response=fit.response.only(~tested), settings=lenient).resumed()
    for _ in range(2):  # The terms so far must forget the tested rows.
        trial.sweep(trial.terms)
    losses, counts = [_loss(fit, trial, tested)], [strong]
    while len(losses) - 1 - np.argmin(losses) < settings.weak_patience:
        if add_some(trial, len(losses) - 1):
            trial.sweep(trial.terms, settings.choosing_rate)
        losses.append(_loss(fit, trial, tested))
        counts.append(len(trial.interactions))
    if losses[0] - min(losses) > settings.weak_gain * fit.dispersion:
        _enter(fit, trial.interactions[strong : counts[int(np.argmin(losses))]])


def _is_settled(fit: Backfit) -> bool:
    loss = fit.loss
    left, spread = np.abs(fit.gradients).sum(), np.abs(loss.outcomes.T - loss.mean).T @ loss.weights
    return bool(left < fit.settings.least_loss_left * spread.sum())


def _loss(fit: Backfit, trial: Backfit, tested: Mask) -> float:
    loss = fit.loss
    by_row = loss.family.loss(loss.outcomes[:, tested], trial.scores[:, tested])
    return round(float(by_row @ loss.weights[tested]), 6)


def _enter(fit: Backfit, found: Sequence[Candidate]) -> None:
    for term in found:
        own = replace(term, values=None, is_vouched_for=True)
        fit.interactions.append(own)
        fit.step(own, fit.weigh(own, reshape=False), fit.settings.entry_rate)
    fit.converge(fit.terms)
