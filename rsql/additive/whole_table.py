"""Passes over a table that is larger than its sample, for what the sample cannot settle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsql._util.progress import Progress
from rsql.additive.evidence import INDEPENDENT
from rsql.additive.response import Response, Weighting
from rsql.additive.solver import Backfit, Candidate, strongest_first
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Codes, Floats
from rsql.scoring.form import AdditiveForm, Term
from rsql.stats.counts import Derivatives, Moment, Sums

# A cell with fewer rows in the sample is thin: its log-odds are no surer than about ±0.2.
THIN_ROWS = 100
# An interaction always has thin corners. It needs the table only if so many rows lie in them,
# and the sample is under half of the table.
THIN_SHARE = 0.05
ROUNDS = 5
# A step that gains less than this, in nats a row, ends a term's passes.
LEAST_GAIN = 1e-4


@dataclass(frozen=True)
class WholeTable:
    training: TrainingSet
    fit: Backfit
    response: Response
    weighting: Weighting
    progress: Progress

    def refine(self, offered: Sequence[Candidate]) -> list[Candidate]:
        """Judge and step the thin ones on all the rows, and return those that are kept."""
        fit = self.fit
        thin = [each for each in dict.fromkeys(offered) if self._is_thin(each)]
        with self.progress.step("Judging terms on all rows"):
            for candidate, sums in zip(thin, self._derivatives(thin), strict=True):
                candidate.weigh(*sums)
        moving = [each for each in strongest_first(thin) if each.evidence >= fit.bar(each)]
        for candidate in thin:
            if candidate not in moving:
                fit.drop(candidate)
        for number in range(1, ROUNDS + 1 if moving else 0):
            with self.progress.step(f"Fitting on all rows, round {number}"):
                moving = [each for each in moving if self._step(each) > LEAST_GAIN]
            fit.converge([each for each in fit.terms if each not in thin])
            if not moving:
                break
        fit.sweep([each for each in fit.terms if each not in thin], 1, choose=True)
        return [each for each in thin if each.values is not None]

    def _is_thin(self, candidate: Candidate) -> bool:
        rows = np.bincount(candidate.cells, minlength=len(candidate.codes))
        if len(candidate.attributes) == 1:
            return candidate.needs_table or bool((rows < THIN_ROWS).any())
        would_learn_more = self.training.backend.stored.sum() > 2 * len(candidate.cells)
        return bool(would_learn_more and rows[rows < THIN_ROWS].sum() > THIN_SHARE * rows.sum())

    def _step(self, candidate: Candidate) -> float:
        ((gradients, curvatures),) = self._derivatives([candidate])
        posterior = candidate.weigh(gradients, curvatures)
        change = posterior.values - (0 if candidate.values is None else candidate.values)
        if posterior.evidence >= self.fit.bar(candidate):
            self.fit.step(candidate, posterior, 1)
        else:
            self.fit.drop(candidate)
        return float((curvatures * change**2).sum() / 2 / self.training.classes.n_rows)

    def step_constant(self) -> None:
        """Until each class's predicted rows, or the predicted total, match the table's."""
        everything = Candidate((), np.zeros(1, np.int64), np.empty(0, np.int64), [])
        for _ in range(ROUNDS):
            with self.progress.step("Fitting the constant on all rows"):
                ((gradients, curvatures),) = self._derivatives([everything])
            change = (gradients / (curvatures + 1e-300))[:, 0].clip(-2, 2)
            self.fit.constant = self.fit.constant + change
            if np.abs(change).max() < 0.01:
                return

    def _derivatives(self, candidates: Sequence[Candidate]) -> list[tuple[Floats, Floats]]:
        """Each one's G and H by cell, in the units of the sample's loss."""
        response = self.response
        form, factor = raw_form(self.fit, response), self.weighting.column
        summand = Derivatives(form, response.columns.tolist(), factor)
        keys, held_out = [each.attributes for each in candidates], self.training.held_out
        found = self.training.backend.scorer.derivatives(keys, summand, held_out)
        outputs = len(response.columns)
        stiffness = outputs / (outputs - 1) if outputs > 1 else response.unit
        tables = (
            _by_cell(each, sums, sums.totals).T
            for each, sums in zip(candidates, found, strict=True)
        )
        divisor = self.fit.dispersion * response.scale / self.weighting.scale
        return [(each[:outputs] / divisor, each[outputs:] * stiffness / divisor) for each in tables]


def cell_counts(
    training: TrainingSet, terms: Sequence[Candidate], weighting: Weighting
) -> list[tuple[Codes, Floats | None]]:
    """The training rows in each cell of each term and, of two classes, each one's weight there."""
    is_binary = len(training.classes) == 2 and not training.classes.bins
    keys, moments = [t.attributes for t in terms], [Moment(c) for c in [weighting.column] if c]
    found = training.aggregate(keys, ["class"] if is_binary else [], moments)
    counted = []
    for term, sums in zip(terms, found, strict=True):
        weights = sums.totals[:, 0] / weighting.mean if moments else sums.counts + 0.0
        by_class = _by_cell(term, sums, weights[:, None] * (sums.classes[:, None] == [0, 1]))
        counted.append((_by_cell(term, sums, sums.counts), by_class if is_binary else None))
    return counted


def _by_cell(candidate: Candidate, sums: Sums, amounts: Any) -> Any:
    table = np.zeros((len(candidate.codes), *amounts.shape[1:]), amounts.dtype)
    np.add.at(table, np.searchsorted(candidate.codes, sums.values), amounts)
    return table


def raw_form(fit: Backfit, response: Response) -> AdditiveForm:
    terms = [
        Term(term.attributes, term.codes, response.widened(term.values))
        for term in fit.terms
        if term.values is not None
    ]
    constants = response.offsets + response.widened(fit.constant[:, None])[0]
    return AdditiveForm(response.target, constants, terms, response.link)


def centred_form(
    fit: Backfit, response: Response, counted: Sequence[tuple[Codes, Floats | None]]
) -> AdditiveForm:
    """Each term averages 0 over its cells' training rows, and those that move the score most
    come first. A cell with no rows is kept only if its neighbours tell its value."""
    form = raw_form(fit, response)
    constants, terms = form.constants.copy(), []
    for term, candidate, (counts, by_class) in zip(form.terms, fit.terms, counted, strict=True):
        mean = counts @ term.contributions / counts.sum()
        constants += mean
        is_smooth = bool(candidate.last and candidate.basis is not INDEPENDENT)
        is_bin = term.attributes[0].is_ordinary[term.values] if len(term.attributes) == 1 else True
        kept = (counts > 0) | (is_smooth & is_bin)
        split = None if by_class is None else by_class[kept]
        adds = (term.contributions - mean)[kept]
        terms.append(Term(term.attributes, term.values[kept], adds, counts[kept], split))

    def movement(term: Term) -> float:
        mean = np.average(np.abs(term.contributions), 0, term.rows).sum()
        return round(float(mean / response.unit), 6)

    terms.sort(key=lambda term: (len(term.attributes) > 1, -movement(term)))
    return AdditiveForm(form.target, constants, terms, form.link)
