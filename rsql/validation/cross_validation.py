"""Cross-validation. One count by fold serves every fold, and nothing is learnt from test rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsql._util.workers import Workers, done
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, Learner, Parallel, TrainingSet
from rsql.encoding.attribute import Codes
from rsql.engine.protocols import Backend
from rsql.errors import listing, plural
from rsql.notes import Note, NoteKind, noted
from rsql.stats.folds import FoldRule, Holdout
from rsql.stats.tally import Tally
from rsql.validation.evaluation import Evaluation, evaluation_of

# For each fold, a call that waits for its fit.
Begun = dict[int, Callable[[], Any]]


class CrossValidation:
    """`backend` has the rows in the folds of `rule`. Build learners on this `dataset`, which has
    its counts from those of the folds."""

    def __init__(self, dataset: Dataset, backend: Backend, rule: FoldRule) -> None:
        self.backend, self.rule = backend, rule
        self.dataset, self._tallies = dataset.tallied_by_fold(backend)

    def training_sets(self, holdouts: Sequence[Holdout] = ()) -> Iterator[TrainingSet]:
        for held_out in holdouts or self.rule.holdouts:
            yield TrainingSet(self.backend, self.dataset.resolve(self._tallies, held_out), held_out)

    def fitted(self, *learners: Learner[Any]) -> list[dict[int, Any]]:
        """Each learner's model for each fold."""
        with self.dataset.source.workspace.workers() as workers:
            return list(map(self.models, self.begun(workers, learners)))

    def begun(
        self, workers: Workers, learners: Sequence[Learner[Any]], holdouts: Sequence[Holdout] = ()
    ) -> list[Begun]:
        """The learners share the folds' counts."""
        begun: list[Begun] = [{} for _ in learners]
        for number, training in enumerate(self.training_sets(holdouts), 1):
            label = f"Validating fold {number} of {len(holdouts) or self.n_folds}"
            with self.dataset.progress.step(label), training:
                for learner, by_fold in zip(learners, begun, strict=True):
                    by_fold[training.held_out.fold] = (
                        learner.begun(training, workers)
                        if isinstance(learner, Parallel)
                        else done(Fit(learner.fit(training).model))
                    )
            self._require_room(learners, begun, training)
        return begun

    def models(self, begun: Begun) -> dict[int, Any]:
        models = {}
        for number, (fold, result) in enumerate(begun.items(), 1):
            with self.dataset.progress.step(f"Validating fold {number} of {len(begun)}"):
                models[fold] = result().model
        return models

    @property
    def n_folds(self) -> int:
        return len(self.rule.holdouts)

    def _require_room(
        self, learners: Sequence[Learner[Any]], begun: list[Begun], latest: TrainingSet
    ) -> None:
        """A later stretch of time may bring all the table's values, and so a larger model."""
        if self.dataset.budget.is_set:
            pairs = zip(learners, map(self.models, begun), strict=True)
            sizes = np.sum(
                [[*map(learner.size_of, own.values())] for learner, own in pairs], axis=0
            )
            whole, now = (
                sum(a.size for a in x.attributes) for x in (self.dataset.training_set(), latest)
            )
            self.dataset.room.for_validation(self._tallies, sizes, self.n_folds, whole / now)

    def evaluation(self, learner: Learner[Any], by_fold: dict[int, Any]) -> Evaluation:
        outcome, rule = learner.test(by_fold, self.backend), self.rule
        found = evaluation_of(
            outcome, by_fold, self.dataset.classes, learner.costs, self.notes, bool(rule.order)
        )
        stretches = found.per_fold.with_columns(pl.col("fold") // rule.parts)
        return replace(found, per_fold=stretches) if rule.order else found

    @cached_property
    def notes(self) -> list[Note]:
        classes = self.dataset.classes
        small = np.array(classes.labels, object)[classes.counts < self.rule.count]
        notes = []
        if self.rule.order:
            notes += notes_on_order(self.dataset, self.rule, self._rows_by_fold_and_class())
        elif self.dataset.order:
            notes.append(
                "The subjects are too few to test later rows of new ones, so the folds mix times."
            )
        if len(small) and not self.dataset.target.is_number:
            notes.append(f"Fewer rows than folds, so some folds lack the classes {listing(small)}.")
        own = [*self.dataset.timing.notes, *self.dataset.evidence_notes]
        return [*own, *noted(NoteKind.CAUTION, notes)]

    def _rows_by_fold_and_class(self) -> Codes:
        tally = next(each for each in self._tallies if isinstance(each, Tally))
        rows = np.zeros((self.rule.size, len(self.dataset.classes) + 1), np.int64)
        np.add.at(rows, (tally.folds, tally.classes), tally.counts)
        return rows[:, :-1]  # The last column has the rows with no class.


def notes_on_order(dataset: Dataset, rule: FoldRule, rows: Codes) -> list[str]:
    """`rows` is folds by classes."""
    assert rule.order
    *stretches, timeless = rows.reshape(rule.stretches, rule.parts, -1).sum(axis=1)
    name, notes = rule.order.name, []
    if rule.skipped:
        notes.append(
            f"{len(rule.skipped)} of the {rule.count} later stretches of {name!r} were not tested, "
            "since the rows before them lack a class or a subject to learn from."
        )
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
    if is_late.any() and not rule.skipped:
        late = listing(np.array(dataset.classes.labels, object)[is_late])
        notes.append(
            f"The first stretch of {name!r} lacks the classes {late}. A model is wrong on a "
            "class until it has seen it, and those rows swamp the log loss."
        )
    return notes


def unlike_the_fit(validated: Dataset, table: Dataset) -> list[Note]:
    """A call's own time or subject shapes the models that it validates, and not that of `fit`."""
    pairs = {"order_by": (validated.order, table.order), "group_by": (validated.group, table.group)}
    given = [
        f"{option}={own.name!r}" for option, (own, usual) in pairs.items() if own and own != usual
    ]
    text = (
        f"For fit to give the model that was validated, open the table with {' and '.join(given)}."
    )
    return [Note(NoteKind.CAUTION, text)] if given else []
