"""Cross-validation. One count by fold serves every fold, and nothing is learnt from test rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from rsql import limits
from rsql._util import checks
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.data.choices import check_usable
from rsql.data.dataset import Dataset
from rsql.encoding.classes import NO_CLASS, class_totals
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, listing
from rsql.models.learners import neighbors
from rsql.models.learners.counting import Training
from rsql.models.learners.options import CLASSIFIERS, FitOptions, fit_options
from rsql.scoring.form import AdditiveForm
from rsql.stats.tally import Tally
from rsql.validation.metrics import Evaluation, evaluation_of


@dataclass(frozen=True, eq=False)
class Folds:
    dataset: Dataset
    rows: Backend
    count: int
    seed: int
    tallies: list[Tally]

    @cached_property
    def columns(self) -> list[Column]:
        return [attribute.column for attribute in self.dataset.attributes]

    def trainings(self) -> Iterator[Training]:
        """For each fold, the other rows, with edges of their own."""
        first, whole = self.tallies[0], self.dataset.classes
        for fold in range(self.count):
            kept = (first.folds != fold) & (first.classes != NO_CLASS)
            classes = replace(
                whole, counts=class_totals(first.classes[kept], first.counts[kept], len(whole))
            )
            counts = self.dataset.resolve(self.tallies, classes, fold)
            sample = cache(partial(self._sample_without, fold))
            yield Training(counts, sample, partial(self.rows.count, held_out=fold))

    def _sample_without(self, fold: int) -> InMemoryBackend:
        sample = self.rows.sample(self.columns, self.seed)
        return sample.take(sample.folds != fold)

    def evaluate(self, *candidates: FitOptions) -> list[Evaluation]:
        """Several classifiers on the same folds and counts."""
        models: list[list[AdditiveForm]] = [[] for _ in candidates]
        for fold, training in enumerate(self.trainings()):
            with self.dataset.progress.step(f"Validating fold {fold + 1} of {self.count}"):
                for options, by_fold in zip(candidates, models, strict=True):
                    by_fold.append(training.train(options).form)
        evaluations = []
        for options, by_fold in zip(candidates, models, strict=True):
            sizes = [len(form.attributes) for form in by_fold]
            results = list(zip(self.rows.outcomes(by_fold), sizes, strict=True))
            evaluations.append(
                evaluation_of(results, self.dataset.classes, options.costs, self.notes)
            )
        return evaluations

    @property
    def notes(self) -> list[str]:
        classes = self.dataset.classes
        small = np.array(classes.labels, object)[classes.counts < self.count]
        notes = []
        if len(small):
            notes.append(f"Fewer rows than folds, so some folds lack the classes {listing(small)}.")
        if classes.n_rows >= 2 * self.dataset.stored_rows:
            notes.append(
                "Each weighted row stays whole, in one fold. If the rows were merged because they "
                "are alike, the validated error is too high: validate on the unmerged rows."
            )
        return notes


def deal(dataset: Dataset, count: int, seed: int, group_by: object) -> Folds:
    group = _group(dataset, group_by)
    rows = dataset.rows_with(group).in_folds(count, seed, group)
    return Folds(dataset, rows, count, seed, dataset.tally(rows))


def cross_validate(
    dataset: Dataset, folds: object, seed: object, group_by: object, given: dict[str, Any]
) -> Evaluation:
    count, seed = checks.whole("folds", folds, 2, limits.MAX_FOLDS), checks.seed(seed)
    classifier = given.get("classifier", "likelihood")
    is_neighbors = (
        checks.choice("classifier", classifier, (*CLASSIFIERS, "neighbors")) == "neighbors"
    )
    if not is_neighbors:
        checks.keywords(
            "cross_validate", given, [*(fit_options.__kwdefaults__ or {}), "folds", "group_by"]
        )
        options = fit_options(dataset, seed=seed, **given)
        return deal(dataset, count, seed, group_by).evaluate(options)[0]
    given = {name: value for name, value in given.items() if name != "classifier"}
    checks.keywords("cross_validate", given, neighbors.neighbor_options.__kwdefaults__ or {})
    settings = neighbors.neighbor_options(dataset, **given)
    group = _group(dataset, group_by)
    held = neighbors.all_rows(dataset, dataset.rows_with(group), group).in_folds(count, seed, group)
    dealt, results = Folds(dataset, held, count, seed, dataset.tally(held)), []
    for fold, training in enumerate(dealt.trainings()):
        space = neighbors.space_of(training, settings, dataset.choices.binning)
        results.append((space.outcome(held.take(held.folds == fold)), len(space.attributes)))
    return evaluation_of(results, dataset.classes, None, dealt.notes)


def _group(dataset: Dataset, name: object) -> Column | None:
    if name is None:
        return None
    group = dataset.source.by_name[checks.name("group_by", name, dataset.source.by_name)]
    if group == dataset.choices.target:
        raise RsqlError(
            "group_by cannot be the target: no class would be seen in training. Name another "
            "column."
        )
    check_usable(group)
    return next((each for each in dataset.choices.candidates if each.name == group.name), group)
