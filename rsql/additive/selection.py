"""Which few attributes are enough (ours), and what they lose on held-out rows.

The choice is made on all the rows, and again in each of a few folds, from the models of all the
attributes that a validation fits anyway. Each fold's choice is then tested on that fold.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql._util.workers import Workers
from rsql.additive.design import floor_of
from rsql.additive.learner import AdditiveFit, AdditiveLearner, Choosing
from rsql.additive.settings import FIRST_LOOK
from rsql.additive.stepwise import Goal
from rsql.additive.tested import Tested
from rsql.data.dataset import Dataset
from rsql.data.folds import TooFewUnits, folded
from rsql.encoding.attribute import Floats
from rsql.errors import listing, plural
from rsql.notes import Note, Noted, NoteKind
from rsql.papers.roughsets.measures import costs_of
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.validation.cross_validation import CrossValidation
from rsql.validation.evaluation import Evaluation
from rsql.validation.subjects import likely_subjects

TOLERANCE = 0.05
NO_COLUMNS = "No column, alone or with others, clearly predicts held-out rows."
FALLS_SHORT = (
    "The chosen columns fall clearly short of all the columns. For more, use "
    "select_attributes(top=) or rsql select --top."
)
_PATH = {"attribute": pl.String, "explained": pl.Float64, "standard_error": pl.Float64}


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Noted, Shown):
    """The few attributes that are enough, and what the additive model loses by using only those.

    They are chosen on all the rows. The figures come from making the choice again without a fold,
    and testing it on that fold.

    Attributes
    ----------
    attributes : list of str
        Their names, in the order chosen.
    explained : float
        The share of the loss that a model of those attributes removes, as in `Evaluation`.
    error : float or None
        The share of rows that it misclassifies. None for a number.
    explained_all : float
        The same as `explained`, for a model of all the attributes.
    error_all : float or None
        The same as `error`, for that model.
    path : polars.DataFrame
        `attribute, explained, standard_error`: what each explains together with those before it.
    n_rows : int
        The rows on which the few were compared with all.
    notes : list of str
        What was dropped or sampled, and what may mislead.
    """

    attributes: list[str]
    explained: float
    error: float | None
    explained_all: float
    error_all: float | None
    path: pl.DataFrame
    n_rows: int
    _notes: Sequence[Note]
    _r2: tuple[float, float] | None = None  # For a number: that of these attributes, and of all.

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        r2 = "R²: {:z.3f}, against {:z.3f} with all. ".format(*self._r2) if self._r2 else ""
        title = (
            f"Selection of {plural(len(self.attributes), 'attribute')}: "
            f"[{listing(self.attributes, 20)}]. {r2}Explained: {self.explained:z.1%}, against "
            f"{self.explained_all:z.1%} with all"
        )
        path = self.path if self.attributes else None
        return title, path, ".attributes, table.fit_additive(attributes=...)"


def goal_of(
    dataset: Dataset,
    top: object = None,
    tolerance: object = TOLERANCE,
    keep: object = (),
    attribute_costs: object = None,
) -> Goal:
    most = None if top is None else checks.whole("top", top, 1)
    allowed, kept = checks.number("tolerance", tolerance, 0, 1), dataset.places("keep", keep)
    return Goal(costs_of(dataset, attribute_costs, dataset.described), allowed, most, tuple(kept))


def select(dataset: Dataset, seed: int, *options: object) -> Selection:
    """The `options` are those of `goal_of`."""
    try:
        folds = folded(dataset, FIRST_LOOK.selection_folds, seed, fewest=2 if dataset.order else 3)
    except TooFewUnits as error:
        if dataset.order and dataset.group:
            raise
        by = dataset.order or dataset.group
        units = f"distinct values of {by.name!r}" if by else "rows"
        raise TooFewUnits(
            f"Choosing columns needs at least 3 {units}: to fit, to choose, and to test the "
            f"choice. {'Name a finer column' if by else 'Add rows'}."
        ) from error
    validation = CrossValidation(dataset, *folds)
    selector = Selector(validation, seed, goal_of(validation.dataset, *options))
    with dataset.source.workspace.workers() as workers:
        return selector.selection(selector.fitted(selector.goal, workers), workers)


@dataclass(frozen=True, eq=False)
class Selector:
    validation: CrossValidation
    seed: int
    goal: Goal

    @cached_property
    def _holdouts(self) -> list[Holdout]:
        """A few of the folds: over time, the last. More would not change what the few are seen to
        lose."""
        every, dataset = self.validation.rule.holdouts, self.validation.dataset
        if self.validation.rule.order:
            return every[-FIRST_LOOK.compared_stretches :]
        counts = (dataset.copies.backend if dataset.copies else dataset.backend).classes.counts
        in_a_fold = (counts.sum() - counts.max()) / len(every)
        return every[: int(np.ceil(FIRST_LOOK.compared_rows / max(in_a_fold, 1)))]

    def learner(self, goal: Goal) -> AdditiveLearner:
        choosing = Choosing(goal, frozenset([NO_HOLDOUT, *self._holdouts]))
        dataset = self.validation.dataset
        return AdditiveLearner(dataset, seed=self.seed, defaults=FIRST_LOOK, choosing=choosing)

    def fitted(self, goal: Goal, workers: Workers) -> dict[int, AdditiveFit]:
        """The fits that `selection` takes, by their folds."""
        learner, dataset = self.learner(goal), self.validation.dataset
        (begun,) = self.validation.begun(workers, [learner], self._holdouts)
        begun[NO_HOLDOUT.fold] = learner.begun(dataset.training_set(), workers)
        with dataset.progress.step("Choosing columns"):
            return {fold: result() for fold, result in begun.items()}

    def selection(self, fits: Mapping[int, AdditiveFit], workers: Workers) -> Selection:
        """If the few fall clearly short, they are chosen again: with less tolerance or, over time,
        by all the rows, since the latest alone may not show what weak attributes add up to."""
        best, is_short = self._measured(fits)
        if is_short:
            goal = replace(self.goal, tolerance=FIRST_LOOK.stricter_tolerance * self.goal.tolerance)
            if self.validation.dataset.order:
                goal = replace(self.goal, judges_by_later_rows=False)
            other, is_short = self._measured(self.fitted(goal, workers))
            best = other if not is_short or other.explained > best.explained else best
        if is_short:
            return replace(best, _notes=[*best._notes, Note(NoteKind.FALLS_SHORT, FALLS_SHORT)])
        return best

    @cached_property
    def _tested(self) -> Tested:
        folds = [each.fold for each in self._holdouts]
        return Tested.of(self.validation.dataset, self.validation.backend, folds, self.seed)

    def _results(self, fits: Mapping[int, AdditiveFit], count: int | None) -> Floats:
        """The tested rows' losses and mistakes, by the first so many of each fold's own choice."""
        forms = {}
        for fold in self._tested.folds:
            choice = fits[fold].choice
            assert choice
            form = choice.forms[-1 if count is None else min(count, len(choice.indices))]
            forms[fold] = replace(form, floor=floor_of(self.validation.dataset, form))
        return self._tested.results(forms)

    def _measured(self, fits: Mapping[int, AdditiveFit]) -> tuple[Selection, bool]:
        """Second is whether the few fall clearly short."""
        dataset, tested = self.validation.dataset, self._tested
        choice = fits[NO_HOLDOUT.fold].choice
        assert choice
        names = [dataset.described[index] for index in choice.indices]
        whole = tested.results({fold: fits[fold].model for fold in tested.folds})
        counts = [*range(len(names)), None] if names else [0]
        steps = [self._results(fits, count) for count in counts]
        guessing, few = steps[0][0], steps[-1]
        path = [
            (name, *tested.explained(step[0], guessing))
            for name, step in zip(names, steps[1:], strict=True)
        ]
        is_number, spread = dataset.target.is_number, tested.own_spread()
        left = [tested.mean(each[0]) for each in (few, whole)]
        notes = [*self.validation.notes, *tested.notes, *_on_subjects(dataset, names)]
        found = Selection(
            attributes=names,
            explained=tested.explained(few[0], guessing)[0],
            error=None if is_number else tested.mean(few[1]),
            explained_all=tested.explained(whole[0], guessing)[0],
            error_all=None if is_number else tested.mean(whole[1]),
            path=pl.DataFrame(path, _PATH, orient="row"),
            n_rows=tested.n_rows,
            _notes=notes
            if names or self.goal.tolerance == 1
            else [*notes, Note(NoteKind.NO_SIGNAL, NO_COLUMNS)],
            _r2=(1 - left[0] / spread, 1 - left[1] / spread) if spread else None,
        )
        return found, not self.goal.top and self._falls_short(few, whole, steps[0])

    def _falls_short(self, few: Floats, whole: Floats, guessing: Floats) -> bool:
        """Clearly, by the loss or by the mistakes. With a rare class, guessing makes as few of
        those as a model does, so they are held only to what all the attributes leave."""
        tested, (loss, errors) = self._tested, map(self._tested.mean, whole)
        pairs = (tested.mean(guessing[0]), loss), (1.0, errors)
        return any(
            tested.mean(lost) - FIRST_LOOK.clearly_short * tested.standard_error(lost)
            > self.goal.allowance(*pair, FIRST_LOOK) + 1e-12
            for lost, pair in zip(few - whole, pairs, strict=True)
        )


def restated(few: Selection, whole: Evaluation) -> Selection:
    """There is one figure for all the attributes: that of the `whole` validation. The few lose
    against it what they lost on the rows where both were compared."""
    explained = whole.explained or 0.0

    def shifted(own: float) -> float:
        """Guessing explains nothing on any rows, so a weaker model moves less."""
        part = min(max(own / few.explained_all, 0), 1) if few.explained_all > 0 else 1
        return min(own + part * (explained - few.explained_all), 1) if few.attributes else 0.0

    error = whole.baseline_error
    if few.attributes and few.error is not None:
        error = max((whole.error or 0) + few.error - (few.error_all or 0), 0)
    r2 = None
    if few._r2 and whole.r2 is not None:  # Both are shares of one squared error.
        ratio = (1 - shifted(few.explained)) / max(1 - explained, 1e-12)
        r2 = 1 - ratio * (1 - whole.r2), whole.r2
    path = pl.Series(list(map(shifted, few.path["explained"])), dtype=pl.Float64)
    return replace(
        few,
        explained=shifted(few.explained),
        error=error,
        explained_all=explained,
        error_all=whole.error,
        path=few.path.with_columns(explained=path),
        _r2=r2,
    )


def _on_subjects(dataset: Dataset, names: list[str]) -> list[Note]:
    if not (found := [each.name for each in likely_subjects(dataset) if each.name in names]):
        return []
    text = (
        f"{listing(found)} may name the subject of several rows, and these figures are for known "
        "subjects. If new ones will come, name it in group_by (--group-by)."
    )
    return [Note(NoteKind.CAUTION, text)]
