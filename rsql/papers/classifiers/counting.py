"""What the learners that need only counts share: their options, and choosing the attributes by
folds inside the training rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np

from rsql import memory
from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import AttributeSet, Codes, Floats, n_codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes, cost_matrix
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import RsqlError
from rsql.notes import Note, NoteKind
from rsql.papers.classifiers.costs import Penalty
from rsql.papers.significance.result import selection_cautions
from rsql.papers.significance.scores import (
    BATCH_CELLS,
    MISSING_RULES,
    RANKINGS,
    Scores,
    count_pairs,
    joined,
    score,
    score_each,
    score_table,
)
from rsql.scoring.families import Link
from rsql.scoring.form import AdditiveForm, check_model_size
from rsql.scoring.routes import Term
from rsql.stats.counts import Cells, Counts, sum_by
from rsql.stats.outcome import Outcome

FOLDS = 5
FEW_CELLS = 4096
SELECTIONS = ("auto", "paper", "all")
NO_ATTRIBUTES = (
    "No attributes did better than always naming the most frequent class, so the model does that. "
    "If a rare class matters, use error_costs='balanced'."
)


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Folds over a sample. Counts add up, so a fold's training counts are the whole table's
    less its own rows."""

    counts: Counts
    rows: Rows

    @staticmethod
    def of(counts: Counts, sample: Rows, seed: int, copied: tuple[Column, ...]) -> InnerFolds:
        """Rows that agree on the `copied` columns stay together. With none, a weighted row is
        spread over the folds, as its repeats would be."""
        if copied:
            turns = np.random.default_rng(seed).permutation(len(sample))
            blocks = np.unique(sample.equals(copied), return_inverse=True)[1]
            return InnerFolds(counts, replace(sample, folds=turns[blocks] % FOLDS))
        order = np.lexsort((np.random.default_rng(seed).permutation(len(sample)), sample.labels))
        ends = np.cumsum(sample.weights[order])[:, None] + np.arange(FOLDS)
        shares = ends // FOLDS - (ends - sample.weights[order, None]) // FOLDS
        places, folds = np.nonzero(shares)
        rows = sample.gather(order[places])
        return InnerFolds(counts, replace(rows, weights=shares[places, folds], folds=folds))

    @cached_property
    def members(self) -> list[Codes]:
        return [np.flatnonzero(self.rows.folds == fold) for fold in range(FOLDS)]

    @cached_property
    def scored(self) -> list[Scores]:
        """Each fold's, learnt from the other rows."""
        batches = map(self._scored, self.counts.in_batches(BATCH_CELLS // FOLDS))
        return list(map(joined, zip(*batches, strict=True)))

    def _scored(self, counts: Counts) -> list[Scores]:
        classes, rows = counts.classes, self.rows
        left = list(map(self._without_each_fold, counts.subsets, counts.cells))
        parts = []
        for fold, members in enumerate(self.members):
            gone = np.bincount(rows.labels[members], rows.weights[members], len(classes))
            remaining = np.maximum(classes.counts - gone.astype(np.int64), 0)
            cells = [each[fold] for each in left]
            part = replace(counts, cells=cells, classes=replace(classes, counts=remaining))
            parts.append(part.without_missing() if part.ignores_missing else part)
        if max(map(n_codes, counts.subsets), default=0) <= FEW_CELLS:
            return score_each(parts)
        looked_up = score_each(list(map(self._looked_up, parts, self.members)))
        pairs = zip(looked_up, parts, strict=True)
        return [replace(few, table=score_table(whole)) for few, whole in pairs]

    def _looked_up(self, counts: Counts, members: Codes) -> Counts:
        """Join the values that these rows lack into one. Every margin stays as it is."""
        kept = []
        for subset, (values, classes, rows) in zip(counts.subsets, counts.cells, strict=True):
            is_met = np.isin(values, self.rows.codes(subset)[members])
            values = np.where(is_met, values, n_codes(subset) - 1)
            kept.append(Cells.add_up(values, classes, rows, len(counts.classes)))
        return replace(counts, cells=kept)

    def _without_each_fold(self, subset: AttributeSet, whole: Cells) -> list[Cells]:
        rows, n_classes = self.rows, len(self.counts.classes)
        codes, size = rows.codes(subset), n_codes(subset) * n_classes
        if size > FEW_CELLS:
            gone = (Cells(codes[m], rows.labels[m], rows.weights[m]) for m in self.members)
            return [whole.minus(each, n_classes) for each in gone]
        slots = rows.folds * size + codes * n_classes + rows.labels
        by_fold = np.bincount(slots, rows.weights, FOLDS * size).reshape(FOLDS, size)
        left = whole.counts - by_fold[:, whole.values * n_classes + whole.classes].astype(np.int64)
        return [
            Cells(whole.values[kept], whole.classes[kept], counts[kept])
            for counts, kept in zip(left, left > 0, strict=True)
        ]

    def contributions(self, subsets: list[int], learn: Callable[[Scores, int], Term]) -> Floats:
        """What `subsets[fold]` adds to that fold's rows, when learnt from the other rows."""
        adds = np.zeros((len(self.rows), len(self.counts.classes)))
        for scored, members, index in zip(self.scored, self.members, subsets, strict=True):
            term = learn(scored, index)
            adds[members] = term.at(self.rows.codes(term.attributes)[members])
        return adds


class Choice(NamedTuple):
    """`curve` maps a number of leading attributes to their validation error or penalty."""

    subsets: list[int]
    curve: dict[int, float]


@dataclass(frozen=True, eq=False)
class CountingLearner(ABC):
    """The fields are the options of `DecisionTable.fit`."""

    dataset: Dataset
    selection: str = "auto"
    top: int | None = None
    attributes: object = None
    rank_by: str = "significance"
    missing: str = "value"
    pairs: bool = False
    error_costs: object = None
    bias: object = None
    seed: int = 0
    link: ClassVar[Link | None] = None

    def __post_init__(self) -> None:
        if self.top is not None and self.attributes is not None:
            raise RsqlError("top and attributes both choose the attributes. Give only one of them.")
        if self.bias is not None and self.error_costs is not None:
            raise RsqlError(
                "error_costs tunes the bias itself. Give bias or error_costs, not both."
            )
        checks.choice("selection", self.selection, SELECTIONS)
        checks.whole("top", 1 if self.top is None else self.top, 1)
        checks.choice("rank_by", self.rank_by, RANKINGS)
        checks.choice("missing", self.missing, MISSING_RULES)
        checks.flag("pairs", self.pairs)
        checks.seed(self.seed)
        _ = self.deltas, self.costs, self._named  # This refuses a bad one before the work.

    @cached_property
    def costs(self) -> Floats | None:
        return cost_matrix(self.error_costs, self.dataset.classes)

    @cached_property
    def deltas(self) -> Floats:
        deltas = np.zeros(len(self.dataset.classes))
        for label, delta in checks.mapping("bias", self.bias, "{'fraud': 0.3}").items():
            place = self.dataset.classes.index("bias", label)
            deltas[place] = checks.number(f"The bias of {label!r}", delta, -1e6, 1e6)
        return deltas

    @cached_property
    def _named(self) -> list[int]:
        return sorted(self.dataset.indices("attributes", self.attributes))

    @abstractmethod
    def term(self, scored: Scores, subset: int) -> Term: ...

    @abstractmethod
    def constants(self, classes: Classes) -> Floats: ...

    @abstractmethod
    def choose(self, scored: Scores, inner: InnerFolds, costs: Floats | None) -> Choice:
        """`selection="auto"`."""

    def tuned(self, form: AdditiveForm, rows: Rows, penalty: Penalty) -> AdditiveForm:
        """Shift each class once, so as to lower the penalty."""
        scores = rows.scores(form)
        return replace(form, constants=form.constants + penalty.tune(scores, np.ones_like(scores)))

    def fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        notes: list[Note] = []
        costs = cost_matrix(self.error_costs, training.classes)
        scored, (chosen, curve) = self.select(training, costs, notes)
        terms, size = [], 0
        for subset in sorted(chosen):
            term, cells = self.term(scored, subset), scored.counts.cells[subset]
            values, rows = sum_by(cells.values, cells.counts)
            terms.append(replace(term, rows=rows[np.searchsorted(values, term.values)]))
            size += terms[-1].contributions.size
            check_model_size(size)
            self.dataset.room.for_counted_model(size)
        form = AdditiveForm(training.classes, self.constants(training.classes), terms, self.link)
        if costs is not None:
            rows = self._sample(training, "The model was tuned to the costs", notes)
            self.dataset.room.for_tuning(len(rows), len(form.constants))
            form = self.tuned(form, rows, Penalty.of(rows, form.classes, costs))
        elif not chosen and self.attributes is None:
            notes.append(Note(NoteKind.CAUTION, NO_ATTRIBUTES))
        return Fit(form, notes, curve, partial(selection_cautions, scored, sorted(chosen)))

    def test(self, models: Mapping[int, AdditiveForm], backend: Backend) -> Outcome:
        return backend.scorer.outcome(models)

    def size_of(self, model: AdditiveForm) -> float:
        return memory.size_of_form(model)

    def select(
        self, training: TrainingSet, costs: Floats | None, notes: list[Note]
    ) -> tuple[Scores, Choice]:
        counts = training.counts if self.attributes is None else training.counts.only(self._named)
        if self.pairs:
            counts = count_pairs(counts, training.count, notes)
        if self.missing == "ignore":
            counts = counts.without_missing()
        scored = score(counts)
        if self.top is not None:
            return scored, Choice(scored.order(self.rank_by)[: self.top], {})
        if self.attributes is not None or self.selection == "all":
            return scored, Choice(list(range(len(counts.subsets))), {})
        if self.selection == "paper":
            return scored, Choice(scored.selected(self.rank_by), {})
        rows = self._sample(training, "The attributes were chosen by validation", notes)
        self.dataset.room.for_inner_folds(counts, len(rows), FOLDS, FEW_CELLS)
        key = (InnerFolds, self.pairs, self.missing, self.seed)
        if key not in training.shared:
            training.shared[key] = InnerFolds.of(counts, rows, self.seed, self._together)
        return scored, self.choose(scored, training.shared[key], costs)

    @property
    def _together(self) -> tuple[Column, ...]:
        """Rows that agree on these stay in one inner fold."""
        return (self.dataset.group,) if self.dataset.group else self.dataset.copied_columns

    def _sample(self, training: TrainingSet, purpose: str, notes: list[Note]) -> Rows:
        rows = training.sample(self.seed, extra=self._together)
        if rows.class_counts.sum() < training.classes.n_rows:
            text = f"{purpose} on a sample of {len(rows):,} rows. Its counts are of all rows."
            notes.append(Note(NoteKind.SAMPLED, text))
        return rows


def empty_table(values: int, classes: Classes) -> Floats:
    check_model_size(values * len(classes))
    return np.zeros((values, len(classes)))
