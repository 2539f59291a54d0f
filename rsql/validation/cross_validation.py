"""Cross-validation. One count by fold serves every fold, and nothing is learnt from test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rsql._util import checks
from rsql.data.choices import check_usable
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, listing
from rsql.validation.evaluation import Evaluation
from rsql.validation.learner import Learner
from rsql.validation.metrics import evaluation_of
from rsql.validation.splitters import assign_folds


class CrossValidation:
    def __init__(self, dataset: Dataset, count: int, seed: int, group_by: object) -> None:
        group = _group(dataset, group_by)
        backend = dataset.backend_with(group)
        self.dataset, self.rule = dataset, assign_folds(backend, count, seed, group)
        self.backend = backend.with_folds(self.rule)
        self._tallies = dataset.tally(self.backend)

    def training_sets(self) -> Iterator[TrainingSet]:
        for held_out in self.rule.holdouts:
            yield TrainingSet(self.backend, self.dataset.resolve(self._tallies, held_out), held_out)

    def evaluate(self, *learners: Learner[Any]) -> list[Evaluation]:
        """Several learners on the same folds and counts."""
        models: list[dict[int, Any]] = [{} for _ in learners]
        for number, training in enumerate(self.training_sets(), 1):
            with self.dataset.progress.step(f"Validating fold {number} of {self.rule.count}"):
                for learner, by_fold in zip(learners, models, strict=True):
                    by_fold[training.held_out.fold] = learner.fit(training).model
        return list(map(self._evaluation, learners, models))

    def _evaluation(self, learner: Learner[Any], by_fold: dict[int, Any]) -> Evaluation:
        outcome = learner.test(by_fold, self.backend)
        return evaluation_of(outcome, by_fold, self.dataset.classes, learner.costs, self._notes())

    def _notes(self) -> list[str]:
        classes = self.dataset.classes
        small = np.array(classes.labels, object)[classes.counts < self.rule.count]
        notes = []
        if len(small) and not self.dataset.target.is_number:
            notes.append(f"Fewer rows than folds, so some folds lack the classes {listing(small)}.")
        if classes.n_rows >= 2 * self.dataset.stored_rows:
            notes.append(
                "Each weighted row stays whole, in one fold. If the rows were merged because they "
                "are alike, the validated error is too high: validate on the unmerged rows."
            )
        return notes


def _group(dataset: Dataset, name: object) -> Column | None:
    if name is None:
        return None
    group = dataset.source.by_name[checks.name("group_by", name, dataset.source.by_name)]
    if group == dataset.choices.target.column:
        raise RsqlError(
            "group_by cannot be the target: no class would be seen in training. Name another "
            "column."
        )
    check_usable(group)
    return next((each for each in dataset.choices.candidates if each.name == group.name), group)
