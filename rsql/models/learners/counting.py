"""From training counts to a form. Everything that is learnt, is learnt here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet, Floats
from rsql.models.learners import terms
from rsql.models.learners.costs import Penalty, balanced_costs
from rsql.models.learners.options import FitOptions
from rsql.models.learners.selection import Choice, Validation, choose
from rsql.scoring.form import AdditiveForm
from rsql.significance.pairs import count_pairs
from rsql.significance.scores import Scores, score
from rsql.stats.counts import Cells, Counts

NO_ATTRIBUTES = (
    "No attributes did better than always naming the most frequent class, so the model does that. "
    "If a rare class matters, use error_costs='balanced'."
)


class Trained(NamedTuple):
    form: AdditiveForm
    scored: Scores
    choice: Choice
    notes: list[str]


@dataclass(eq=False)
class Training:
    """Some training rows: their counts, and ways to get a sample of them and to count pairs."""

    counts: Counts
    sample: Callable[[], InMemoryBackend]
    count: Callable[[Sequence[AttributeSet]], list[Cells]]
    _validations: dict[object, Validation] = field(default_factory=dict)

    @staticmethod
    def of(dataset: Dataset, seed: int) -> Training:
        columns = [attribute.column for attribute in dataset.attributes]
        return Training(
            dataset.counts, lambda: dataset.rows.sample(columns, seed), dataset.rows.count
        )

    def select(self, options: FitOptions, notes: list[str]) -> tuple[Scores, Choice]:
        counts = self.counts if options.attributes is None else self.counts.only(options.attributes)
        if options.pairs:
            counts = count_pairs(counts, self.count, notes)
        if options.missing == "ignore":
            counts = counts.without_missing()
        scored = score(counts)
        if options.top is not None:
            return scored, Choice(scored.order(options.rank_by)[: options.top], {})
        if options.attributes is not None or options.selection == "all":
            return scored, Choice(list(range(len(counts.subsets))), {})
        if options.selection == "paper":
            return scored, Choice(scored.selected(options.rank_by), {})
        key = (options.pairs, options.missing, options.seed)
        if key not in self._validations:
            self._validations[key] = Validation.of(counts, self.sample(), options.seed)
        choice = choose(scored, self._validations[key], options)
        self._note_sample("The attributes were chosen by validation", notes)
        return scored, choice

    def train(self, options: FitOptions) -> Trained:
        notes: list[str] = []
        if options.is_balanced:
            options = replace(options, costs=balanced_costs(self.counts.classes))
        scored, choice = self.select(options, notes)
        form = terms.form(scored, choice.subsets, options.classifier, options.bias)
        if options.costs is not None:
            form = self._tuned(form, scored, choice.subsets, options, options.costs)
            self._note_sample("The model was tuned to the costs", notes)
        elif not choice.subsets and options.attributes is None:
            notes.append(NO_ATTRIBUTES)
        return Trained(form, scored, choice, notes)

    def _tuned(
        self,
        plain: AdditiveForm,
        scored: Scores,
        chosen: list[int],
        options: FitOptions,
        costs: Floats,
    ) -> AdditiveForm:
        """Shift each class once or, where that does clearly better, give it the paper's Δ."""
        rows = self.sample()
        penalty, scores = Penalty.of(rows, plain.classes, costs), rows.scores(plain)
        shifts = penalty.tune(scores, np.ones_like(scores))
        if options.classifier == "likelihood":
            raised = terms.form(scored, chosen, "likelihood", np.ones(len(plain.classes)))
            supports = np.round(rows.scores(raised) - scores)
            deltas, shifted = penalty.tune(scores, supports), penalty.losses(scores + shifts)
            saving = shifted - penalty.losses(scores + deltas * supports)
            if penalty.weights @ saving > penalty.noise(saving):
                return terms.form(scored, chosen, "likelihood", deltas)
        return replace(plain, constants=plain.constants + shifts)

    def _note_sample(self, what: str, notes: list[str]) -> None:
        rows = self.sample()
        if rows.class_counts.sum() < self.counts.classes.n_rows:
            notes.append(f"{what} on a sample of {len(rows):,} rows. Its counts are of all rows.")
