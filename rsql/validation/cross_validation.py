"""Cross-validation. One count by fold serves every fold, and nothing is learnt from test rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rsql.data.dataset import Dataset
from rsql.data.training import Learner, TrainingSet
from rsql.encoding.attribute import Codes
from rsql.engine.protocols import Backend
from rsql.errors import listing, plural
from rsql.notes import Note, NoteKind, noted
from rsql.stats.folds import FoldRule
from rsql.stats.tally import Tally
from rsql.validation.evaluation import Evaluation, evaluation_of


class CrossValidation:
    """`backend` has the rows in the folds of `rule`. Build learners on this `dataset`, which has
    its counts from those of the folds."""

    def __init__(self, dataset: Dataset, backend: Backend, rule: FoldRule) -> None:
        self.backend, self.rule = backend, rule
        self.dataset, self._tallies = dataset.tallied_by_fold(backend)

    def training_sets(self) -> Iterator[TrainingSet]:
        for held_out in self.rule.holdouts:
            yield TrainingSet(self.backend, self.dataset.resolve(self._tallies, held_out), held_out)

    def evaluate(self, *learners: Learner[Any]) -> list[Evaluation]:
        """Several learners on the same folds and counts."""
        models: list[dict[int, Any]] = [{} for _ in learners]
        for number, training in enumerate(self.training_sets(), 1):
            label = f"Validating fold {number} of {self.rule.count}"
            with self.dataset.progress.step(label), training:
                for learner, by_fold in zip(learners, models, strict=True):
                    by_fold[training.held_out.fold] = learner.fit(training).model
            self._require_room(learners, models, training)
        return list(map(self._evaluation, learners, models))

    def _require_room(
        self, learners: Sequence[Learner[Any]], models: list[dict[int, Any]], latest: TrainingSet
    ) -> None:
        """A later stretch of time may bring all the table's values, and so a larger model."""
        if self.dataset.budget.is_set:
            pairs = zip(learners, models, strict=True)
            sizes = np.sum(
                [[*map(learner.size_of, own.values())] for learner, own in pairs], axis=0
            )
            whole, now = (
                sum(a.size for a in x.attributes) for x in (self.dataset.training_set(), latest)
            )
            self.dataset.room.for_validation(self._tallies, sizes, self.rule.count, whole / now)

    def _evaluation(self, learner: Learner[Any], by_fold: dict[int, Any]) -> Evaluation:
        outcome = learner.test(by_fold, self.backend)
        return evaluation_of(outcome, by_fold, self.dataset.classes, learner.costs, self._notes)

    @cached_property
    def _notes(self) -> list[Note]:
        classes = self.dataset.classes
        small = np.array(classes.labels, object)[classes.counts < self.rule.count]
        notes = []
        if order := self.rule.order:
            notes += notes_on_order(self.dataset, order.name, self._rows_by_fold_and_class())
        if len(small) and not self.dataset.target.is_number:
            notes.append(f"Fewer rows than folds, so some folds lack the classes {listing(small)}.")
        return [*self.dataset.evidence_notes, *noted(NoteKind.CAUTION, notes)]

    def _rows_by_fold_and_class(self) -> Codes:
        tally = next(each for each in self._tallies if isinstance(each, Tally))
        rows = np.zeros((self.rule.size, len(self.dataset.classes) + 1), np.int64)
        np.add.at(rows, (tally.folds, tally.classes), tally.counts)
        return rows[:, :-1]  # The last column has the rows with no class.


def notes_on_order(dataset: Dataset, name: str, rows: Codes) -> list[str]:
    """`rows` is folds by classes. The last fold has the rows with no value of the column `name`."""
    (*stretches, timeless), notes = rows, []
    if timeless.any():
        lacking = plural(int(timeless.sum()), "row")
        notes.append(f"Dropped {lacking} with no {name!r} from the validation.")
    if dataset.target.is_number:
        return notes
    if single := [number for number, each in enumerate(stretches, 1) if (each > 0).sum() == 1]:
        notes.append(
            f"Of the {len(stretches)} stretches of {name!r}, these hold a single class: "
            f"{listing(single)}. They say little about a model. Check that the rows were not "
            "gathered class by class, and that the latest outcomes are known yet."
        )
    is_late = (stretches[0] == 0) & np.any(stretches, axis=0)
    if is_late.any():
        late = listing(np.array(dataset.classes.labels, object)[is_late])
        notes.append(
            f"The first stretch of {name!r} lacks the classes {late}. A model is wrong on a "
            "class until it has seen it, and those rows swamp the log loss."
        )
    return notes
