"""Passes over a table that is larger than its sample, for what the sample cannot settle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsql._util.progress import Progress
from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.evidence import TINY
from rsql.additive.terms import Candidate, strongest_first
from rsql.additive.weighting import Weighting
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import AttributeSet, Codes, Floats
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Derivatives, Moment, Sums


@dataclass(frozen=True)
class WholeTable:
    design: Design
    fit: Backfit
    progress: Progress

    def refine(self, offered: Sequence[Candidate]) -> list[Candidate]:
        """Judge and step the thin ones on all the rows, and return those that are kept."""
        fit = self.fit
        thin = [each for each in dict.fromkeys(offered) if self._is_thin(each)]
        with self.progress.step("Judging terms on all rows"):
            for candidate, sums in zip(thin, self._derivatives(thin), strict=True):
                candidate.weigh(*sums)
        moving = [each for each in strongest_first(thin) if each.evidence >= fit.threshold(each)]
        for candidate in thin:
            if candidate not in moving:
                fit.drop(candidate)
        for number in range(1, fit.settings.most_passes + 1 if moving else 0):
            with self.progress.step(f"Fitting on all rows, round {number}"):
                least = fit.settings.least_gain_of_a_pass
                moving = [each for each in moving if self._step(each) > least]
            fit.sweep([each for each in fit.terms if each not in thin])
            if not moving:
                break
        fit.choose([each for each in fit.terms if each not in thin], 1)
        for term in fit.terms:
            term.is_fitted_on_table = term in thin
        return [each for each in thin if each.values is not None]

    def _is_thin(self, candidate: Candidate) -> bool:
        rows = np.bincount(candidate.cells, minlength=len(candidate.codes))
        settings, stored = self.fit.settings, self.design.table.backend.stored.sum()
        is_thin = rows < settings.thin_rows
        if candidate.rivals and candidate.values is None:  # Each word costs a search of every row.
            return candidate.evidence >= self.fit.threshold(candidate) - settings.word_slack
        if len(candidate.attributes) == 1:
            return candidate.needs_table or bool(is_thin.any())
        would_learn_more = stored > settings.table_to_sample * len(candidate.cells)
        return bool(would_learn_more and rows[is_thin].sum() > settings.thin_share * rows.sum())

    def _step(self, candidate: Candidate) -> float:
        ((gradients, curvatures),) = self._derivatives([candidate])
        posterior = candidate.weigh(gradients, curvatures)
        change = posterior.values - (0 if candidate.values is None else candidate.values)
        if posterior.evidence >= self.fit.threshold(candidate):
            self.fit.step(candidate, posterior)
        else:
            self.fit.drop(candidate)
        return float((curvatures * change**2).sum() / 2 / self.design.table.classes.n_rows)

    def with_its_constant(self, form: AdditiveForm) -> AdditiveForm:
        """Step the finished model's constant, and the fit's, until each class's predicted rows or
        the predicted total match the table's."""
        fit, settings = self.fit, self.fit.settings
        everything = Candidate((), np.zeros(1, int), np.empty(0, int), [], settings.variances)
        for _ in range(settings.most_passes if self.design.is_sample and len(fit.constant) else 0):
            with self.progress.step("Fitting the constant on all rows"):
                ((gradients, curvatures),) = derivatives_by_cell(
                    self.design, fit, [everything], form
                )
            change = (gradients / (curvatures + TINY)).clip(
                -settings.longest_step, settings.longest_step
            )
            fit.constant = fit.constant + change[:, 0]
            form = replace(
                form, constants=form.constants + fit.response.as_contributions(change)[0]
            )
            if np.abs(change).max() < settings.least_move_of_the_constant:
                break
        return form

    def _derivatives(self, candidates: Sequence[Candidate]) -> list[tuple[Floats, Floats]]:
        thinning = self.design.table.classes.n_rows / self.design.rows.class_counts.sum()
        discounts = (self.fit.discount(each, thinning) for each in candidates)
        found = zip(derivatives_by_cell(self.design, self.fit, candidates), discounts, strict=True)
        return [(gradients / x, curvatures / x) for (gradients, curvatures), x in found]


def derivatives_by_cell(
    design: Design, fit: Backfit, candidates: Sequence[Candidate], form: AdditiveForm | None = None
) -> list[tuple[Floats, Floats]]:
    """Each one's G and H on the whole table, in the units of the sample's loss."""
    response, family = fit.response, fit.loss.family
    summand = Derivatives(
        form or fit.form(), family, response.columns.tolist(), design.weighting.column
    )
    keys = [each.attributes for each in candidates]
    found = design.table.backend.scorer.derivatives(keys, summand, design.table.held_out)
    outputs = len(response.columns)
    stiffness = family.stiffness(outputs) * response.unit
    tables = (
        _by_cell(x.codes, sums, sums.totals).T for x, sums in zip(candidates, found, strict=True)
    )
    divisor = fit.dispersion * response.scale / design.weighting.scale
    return [(each[:outputs] / divisor, each[outputs:] * stiffness / divisor) for each in tables]


def cell_counts(
    training: TrainingSet, terms: Sequence[tuple[AttributeSet, Codes]], weighting: Weighting
) -> list[tuple[Codes, Floats | None]]:
    """The training rows in each cell of each term and, of two classes, each one's weight there."""
    is_binary = len(training.classes) == 2 and not training.classes.bins
    keys, moments = [key for key, _ in terms], [Moment(c) for c in [weighting.column] if c]
    found = training.aggregate(keys, ["class"] if is_binary else [], moments)
    counted = []
    for (_, codes), sums in zip(terms, found, strict=True):
        weights = sums.totals[:, 0] / weighting.mean if moments else sums.counts + 0.0
        by_class = _by_cell(codes, sums, weights[:, None] * (sums.classes[:, None] == [0, 1]))
        counted.append((_by_cell(codes, sums, sums.counts), by_class if is_binary else None))
    return counted


def _by_cell(codes: Codes, sums: Sums, amounts: Any) -> Any:
    """Rows whose code is no cell are left out."""
    table, is_known = (
        np.zeros((len(codes), *amounts.shape[1:]), amounts.dtype),
        np.isin(sums.values, codes),
    )
    np.add.at(table, np.searchsorted(codes, sums.values[is_known]), amounts[is_known])
    return table
