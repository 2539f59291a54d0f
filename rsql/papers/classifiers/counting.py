"""What the learners that need only counts share: their options, and choosing the attributes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np

from rsql import memory
from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import Floats
from rsql.encoding.target import Classes, cost_matrix
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import RsqlError
from rsql.notes import Note, NoteKind
from rsql.papers.classifiers import inner_folds
from rsql.papers.classifiers.costs import Penalty
from rsql.papers.classifiers.inner_folds import InnerFolds
from rsql.papers.significance.cautions import selection_cautions
from rsql.papers.significance.scores import MISSING_RULES, RANKINGS, Scores, count_pairs, score
from rsql.scoring.families import Link
from rsql.scoring.form import AdditiveForm, check_model_size
from rsql.scoring.routes import Term
from rsql.stats.counts import sum_by
from rsql.stats.outcome import Outcome

SELECTIONS = ("auto", "paper", "all")
NO_ATTRIBUTES = (
    "No attributes did better than always naming the most frequent class, so the model does that. "
    "If a rare class matters, use error_costs='balanced'."
)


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
        self.dataset.room.for_inner_folds(
            counts, len(rows), inner_folds.FOLDS, inner_folds.FEW_CELLS
        )
        key = (InnerFolds, self.pairs, self.missing, self.seed)
        if key not in training.shared:
            training.shared[key] = InnerFolds.of(counts, rows, self.seed)
        return scored, self.choose(scored, training.shared[key], costs)

    def _sample(self, training: TrainingSet, purpose: str, notes: list[Note]) -> Rows:
        rows = training.sample(self.seed)
        if rows.class_counts.sum() < training.classes.n_rows:
            text = f"{purpose} on a sample of {len(rows):,} rows. Its counts are of all rows."
            notes.append(Note(NoteKind.SAMPLED, text))
        return rows


def empty_table(values: int, classes: Classes) -> Floats:
    check_model_size(values * len(classes))
    return np.zeros((values, len(classes)))
