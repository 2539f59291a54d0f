"""Which few attributes are enough (ours), by the additive model's loss on held-out rows.

It is forward selection and then backward elimination, on two thirds of the rows. The rest measure
the choice. A small table chooses on all its rows, by the evidence, and is measured by making the
choice again without each fold.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsql._util import blas, checks
from rsql._util.display import Shown
from rsql._util.ordering import best_first
from rsql._util.progress import Progress
from rsql.additive.design import outputs_of
from rsql.additive.settings import DEFAULT
from rsql.additive.trials import Indices, Trial, Trials
from rsql.additive.weighting import Weighting
from rsql.data.dataset import Dataset
from rsql.data.folds import TooFewUnits, folded, rows_by_fold
from rsql.encoding.attribute import Floats
from rsql.engine.rows import Rows
from rsql.errors import listing, plural
from rsql.notes import Note, Noted, NoteKind, noted
from rsql.papers.roughsets.measures import costs_of
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.validation.cross_validation import notes_on_order
from rsql.validation.subjects import likely_subjects

NO_COLUMNS = "No column, alone or with others, clearly predicts held-out rows."
FALLS_SHORT = (
    "The chosen columns fall clearly short of all the columns. For more, use "
    "select_attributes(top=) or rsql select --top."
)
_PATH = {"attribute": pl.String, "explained": pl.Float64, "standard_error": pl.Float64}


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Noted, Shown):
    """The few attributes that are enough, and what the additive model loses by using only those.

    Every figure is from rows that took no part in the choice.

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
        The rows on which the figures were measured.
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


def select(
    dataset: Dataset,
    seed: int,
    top: object = None,
    tolerance: object = 0.05,
    keep: object = (),
    attribute_costs: object = None,
) -> Selection:
    most = None if top is None else checks.whole("top", top, 1)
    allowed = checks.number("tolerance", tolerance, 0, 1)
    kept, costs = (
        tuple(dataset.places("keep", keep)),
        costs_of(dataset, attribute_costs, dataset.described),
    )
    rows, rule, notes = _rows(dataset, seed)
    dataset.room.for_selection(len(rows), outputs_of(dataset.classes), dataset.attributes)
    holdouts = [
        each
        for each in rule.holdouts
        if (rows.folds == each.fold).any() and each.trains(rows.folds).any()
    ]
    weighting = Weighting.of(dataset, dataset.training_set(), rows)

    def choice(choosing: Rows, tested: list[Holdout]) -> Indices:
        with dataset.progress.step("Fitting all the columns"):
            trials = Trials(dataset, choosing, weighting, tested, seed)
            return Search(trials, kept, costs, allowed, most, dataset.progress).run()

    with blas.one_thread():
        if is_small := _is_small(dataset) or len(holdouts) < 2:
            chosen = choice(rows, [NO_HOLDOUT])
            by_fold = [choice(rows.training(each), [NO_HOLDOUT]) for each in holdouts if chosen]
        else:
            cut = len(holdouts) - max(1, len(holdouts) // 3)
            choosing = rows.take(rows.folds < holdouts[cut].fold)
            chosen, holdouts = choice(choosing, _enough(holdouts[:cut], choosing)), holdouts[cut:]
        with dataset.progress.step("Measuring the choice"):
            trials = Trials(dataset, rows, weighting, holdouts, seed, is_final=True)
            steps = _steps_apart(trials, chosen, by_fold) if is_small else _steps(trials, chosen)
            return _measured(dataset, trials, chosen, steps, math.inf if most else allowed, notes)


def _is_small(dataset: Dataset) -> bool:
    counts = (dataset.copies.backend if dataset.copies else dataset.backend).classes.counts
    return bool(counts.sum() - counts.max() < DEFAULT.fewest_rows_to_hold_out)


def _rows(dataset: Dataset, seed: int) -> tuple[Rows, FoldRule, list[Note]]:
    """A bounded sample in folds."""
    try:
        fewest = 2 if dataset.order else 3
        backend, rule = folded(dataset, DEFAULT.selection_folds, seed, fewest=fewest)
    except TooFewUnits as error:
        if dataset.order and dataset.group:
            raise
        by = dataset.order or dataset.group
        units = f"distinct values of {by.name!r}" if by else "rows"
        raise TooFewUnits(
            f"Choosing columns needs at least 3 {units}: to fit, to choose, and to test the "
            f"choice. {'Name a finer column' if by else 'Add rows'}."
        ) from error
    target = [dataset.target.column] if dataset.target.is_number else []
    attributes = dataset.offers.counted(dataset.training_set()).attributes
    columns = [*(each.column for each in attributes), *target, *dataset.weighing_columns]
    columns += dataset.offers.texts
    rows, notes = backend.sample(list(dict.fromkeys(columns)), seed), [*dataset.timing.notes]
    notes += dataset.evidence_notes
    if not rows.is_whole:
        text = f"The columns were chosen and measured on a sample of {len(rows):,} rows."
        notes.append(Note(NoteKind.SAMPLED, text))
    if rule.order:
        notes += noted(NoteKind.CAUTION, notes_on_order(dataset, rule, rows_by_fold(backend, rule)))
        rows = rows.take(rows.folds < rule.size - rule.parts)
    return rows, rule, notes


def _enough(holdouts: list[Holdout], rows: Rows) -> list[Holdout]:
    """Stretches of time differ by more than chance, so all of those are needed."""
    sizes = np.cumsum(np.bincount(rows.folds)[[each.fold for each in holdouts]])
    count = 1 + int(np.searchsorted(sizes, DEFAULT.enough_tested_rows))
    return holdouts if holdouts[0].is_ordered else holdouts[:count]


def _steps(trials: Trials, chosen: Indices) -> list[Trial]:
    """The models of none of the chosen attributes, of the first, and so on up to all."""
    whole, steps = trials.everything, [trials.nothing]
    for index in chosen[:-1]:
        steps.append(trials.with_more(steps[-1], (index,)))
    if chosen:
        steps.append(whole if len(chosen) == len(whole.indices) else trials.fitted(chosen))
    return steps


def _steps_apart(trials: Trials, chosen: Indices, by_fold: Sequence[Indices]) -> list[Trial]:
    """The same, where each fold is tested on the choice that was made without it."""
    counts = [*range(1, len(chosen)), None] if chosen else []
    steps = (trials.fitted_apart(chosen[:k], [own[:k] for own in by_fold]) for k in counts)
    return [trials.nothing, *steps]


def _measured(
    dataset: Dataset,
    trials: Trials,
    chosen: Indices,
    steps: list[Trial],
    tolerance: float,
    notes: list[Note],
) -> Selection:
    whole = trials.everything
    names, few = [dataset.described[index] for index in chosen], steps[-1]
    path = [
        (name, trials.explained(step), trials.standard_error_of_explained(step))
        for name, step in zip(names, steps[1:], strict=True)
    ]
    notes = [*notes, *_on_subjects(dataset, names)]
    spread = trials.own_spread() if dataset.target.is_number and not dataset.target.exposure else 0
    errors = [None if dataset.target.is_number else trials.mean(t.mistakes) for t in (few, whole)]
    return Selection(
        attributes=names,
        explained=trials.explained(few),
        error=errors[0],
        explained_all=trials.explained(whole),
        error_all=errors[1],
        path=pl.DataFrame(path, _PATH, orient="row"),
        n_rows=trials.tested_rows,
        _notes=[*notes, *_cautions(trials, few, tolerance)],
        _r2=(1 - trials.mean(few.losses) / spread, 1 - trials.mean(whole.losses) / spread)
        if spread
        else None,
    )


def _on_subjects(dataset: Dataset, names: list[str]) -> list[Note]:
    if not (found := [each.name for each in likely_subjects(dataset) if each.name in names]):
        return []
    text = (
        f"{listing(found)} may name the subject of several rows, and these figures are for known "
        "subjects. If new ones will come, name it in group_by (--group-by)."
    )
    return [Note(NoteKind.CAUTION, text)]


def _cautions(trials: Trials, few: Trial, tolerance: float) -> list[Note]:
    whole = trials.everything.losses
    lost, allowed = few.losses - whole, tolerance * abs(trials.mean(trials.nothing.losses - whole))
    margin = trials.settings.clearly_short * trials.standard_error(lost)
    if trials.mean(lost) > allowed + margin + 1e-12:
        return [Note(NoteKind.FALLS_SHORT, FALLS_SHORT)]
    return [] if few.indices else [Note(NoteKind.NO_SIGNAL, NO_COLUMNS)]


@dataclass(frozen=True)
class Search:
    trials: Trials
    keep: Indices
    costs: Floats
    tolerance: float
    top: int | None
    progress: Progress

    def run(self) -> Indices:
        """The attributes, in the order chosen."""
        trials = self.trials
        best = trial = trials.with_more(trials.nothing, self.keep) if self.keep else trials.nothing
        failures = 0
        while len(trial.indices) < min(self.top or len(self.costs), len(self.costs)):
            if self.top is None and (
                failures == trials.settings.patience or self._is_enough(trial)
            ):
                break
            with self.progress.step(f"Choosing column {len(trial.indices) + 1}"):
                trial = self._extended(trial)
            failures += 1
            if trials.mean(trial.losses) < trials.mean(best.losses):
                best, failures = trial, 0
        return trial.indices if self.top else self._pruned(best).indices

    def _is_enough(self, trial: Trial) -> bool:
        return self._shortfall(trial) <= 0

    def _shortfall(self, trial: Trial) -> float:
        """How much more it loses than the tolerance, or one standard error, allows."""
        trials, whole = self.trials, self.trials.everything.losses
        allowed = self.tolerance * trials.mean(trials.nothing.losses - whole)
        lost = trial.losses - whole
        by_chance = trials.standard_error(lost) if trials.is_held_out else 0
        return trials.mean(lost) - max(allowed, by_chance) * (1 + 1e-9)

    @cached_property
    def _candidates(self) -> list[int]:
        everyone = range(len(self.costs))
        alone = best_first(self.trials.screening_scores(self.trials.nothing, everyone))
        leading = alone[: max(self.trials.settings.most_screened_attributes, self.top or 0)]
        return sorted({*leading, *(index for each in self.trials.evidence for index in each)})

    def _extended(self, trial: Trial) -> Trial:
        trials, offers = self.trials, self._offers(trial)
        tried = [trials.with_more(trial, each) for each in offers]
        scale = trials.mean(trials.nothing.losses) or 1
        gains = [round(trials.mean(trial.losses - each.losses) / scale, 9) for each in tried]
        return tried[self._best_value(gains, offers)[0]]

    def _offers(self, trial: Trial) -> list[Indices]:
        """The few attributes or groups that are worth fitting next.

        A group comes from a pair or a reduct, whose members may tell nothing apart.
        """
        others = [index for index in self._candidates if index not in trial.indices]
        singles: list[Indices] = [(index,) for index in others]
        scores = self.trials.screening_scores(trial, others).tolist()
        lacking: Counter[Indices] = Counter()
        for term, evidence in self.trials.evidence.items():
            group = tuple(index for index in term if index not in trial.indices)
            if 0 < len(group) <= (self.top or len(self.costs)) - len(trial.indices):
                lacking.update({group: round(evidence, 5)})
        groups = sorted(lacking)
        screened = [singles[place] for place in self._best_value(scores, singles)]
        proven = [groups[place] for place in self._best_value([lacking[g] for g in groups], groups)]
        settings = self.trials.settings
        return sorted({*screened[: settings.screened_offers], *proven[: settings.proven_offers]})

    def _best_value(self, gains: list[float], offers: list[Indices]) -> list[int]:
        """Places by gain for the cost, best first. A loss is not excused by a high cost."""
        least = 1e-6 * self.costs.max() or 1
        costs = np.array([max(self.costs[list(each)].sum(), least) for each in offers])
        return best_first(np.where(np.array(gains) > 0, gains / costs * least * 1e6, gains))

    def _pruned(self, trial: Trial) -> Trial:
        """The dearest and earliest go first, if the rest are enough or lose nothing."""
        for index in sorted(trial.indices, key=lambda index: -self.costs[index]):
            if index not in self.keep:
                fewer = self.trials.without(trial, index)
                if self._is_enough(fewer) or self.trials.mean(fewer.losses - trial.losses) <= 0:
                    trial = fewer
        return trial
