"""Which few attributes are enough (ours), by the additive model's loss on held-out rows.

It is forward selection and then backward elimination, on two thirds of the rows. The rest measure
the choice.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsql._util import blas, checks
from rsql._util.display import Shown
from rsql._util.ordering import best_first
from rsql._util.progress import Progress
from rsql.additive.backfitting import Backfit, Estimate
from rsql.additive.design import Mask, Weighting, design_of, outputs_of
from rsql.additive.settings import DEFAULT, Settings
from rsql.additive.solver import Solver
from rsql.data.dataset import Dataset
from rsql.data.folds import Splitting, TooFewUnits
from rsql.encoding.attribute import Floats, as_doubles
from rsql.encoding.target import Measure
from rsql.engine.rows import Rows
from rsql.errors import listing, plural
from rsql.notes import Note, Noted, NoteKind, noted
from rsql.papers.roughsets.measures import costs_of
from rsql.stats.folds import FoldRule, Holdout
from rsql.stats.outcome import LEAST_CHANCE
from rsql.validation.cross_validation import notes_on_order

Indices = tuple[int, ...]
NO_COLUMNS = "No column, alone or with others, clearly predicts held-out rows."
FALLS_SHORT = (
    "The chosen columns fall clearly short of all the columns. For more, use "
    "select_attributes(top=) or rsql select --top."
)
_PATH = {"attribute": pl.String, "explained": pl.Float64, "standard_error": pl.Float64}


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit for each fold, with each tested row's loss and whether its class was missed."""

    indices: Indices
    fits: Sequence[Estimate]
    losses: Floats
    mistakes: Floats


class Trials:
    """Tests each of `holdouts` in `rows`. Attributes go by their places in the dataset."""

    def __init__(
        self,
        dataset: Dataset,
        rows: Rows,
        holdouts: Sequence[Holdout],
        settings: Settings,
        seed: int,
    ) -> None:
        self.settings, self._rows = settings, rows
        self._tests = [rows.folds == each.fold for each in holdouts]
        measure = Measure(dataset.target.column, 0, 0) if dataset.target.is_number else None
        weighting = Weighting(None, dataset.classes)
        design = design_of(dataset, dataset.training_set(), rows, weighting, measure, settings)
        designs = (design.only(each.trains(rows.folds)) for each in holdouts)
        self._solvers = [Solver(each, settings, seed) for each in designs]

    @cached_property
    def _weights(self) -> Floats:
        """The tested rows' weights sum to 1, and undo the sample's leaning to rare classes."""
        weights = self._rows.weights * self._rows.sampling_rates
        tested = np.concatenate([weights[each] for each in self._tests])
        return np.asarray(tested / tested.sum())

    @property
    def tested_rows(self) -> int:
        return len(self._weights)

    def mean(self, by_row: Floats) -> float:
        return float(self._weights @ by_row)

    def standard_error(self, by_row: Floats) -> float:
        """That of the mean. A weighted row is tested whole, but counts as all of its rows."""
        repeats = np.concatenate([self._rows.weights[each] for each in self._tests])
        return float(np.sqrt((self._weights**2 / repeats) @ (by_row - self.mean(by_row)) ** 2))

    def explained(self, trial: Trial) -> float:
        baseline = self.mean(self.nothing.losses)
        return 1 - self.mean(trial.losses) / baseline if baseline else 0.0

    def standard_error_of_explained(self, trial: Trial) -> float:
        """It is a ratio of two means, so this is by the delta method."""
        baseline = self.nothing.losses
        deviations = trial.losses - (1 - self.explained(trial)) * baseline
        return self.standard_error(deviations) / (self.mean(baseline) or 1)

    @cached_property
    def everything(self) -> Trial:
        return self.fitted(range(len(self._solvers[0].design.axes)))

    @cached_property
    def nothing(self) -> Trial:
        return self._tested((), (Backfit(x.response, x.settings) for x in self.everything.fits))

    @cached_property
    def evidence(self) -> dict[Indices, float]:
        """That of each term of the models of all the attributes, summed over the folds."""
        found: Counter[Indices] = Counter()
        for solver, fit in zip(self._solvers, self.everything.fits, strict=True):
            for term in fit.terms:
                found.update({solver.places_of(term): term.evidence})
        return dict(found)

    def fitted(self, indices: Iterable[int]) -> Trial:
        ordered = tuple(sorted(indices))
        return self._tested(ordered, (solver.fit(ordered) for solver in self._solvers))

    def with_more(self, trial: Trial, added: Indices) -> Trial:
        folds = zip(self._solvers, trial.fits, self.everything.fits, strict=True)
        fits = (solver.add(fit, added, fuller) for solver, fit, fuller in folds)
        return self._tested((*trial.indices, *added), fits)

    def without(self, trial: Trial, dropped: int) -> Trial:
        folds = zip(self._solvers, trial.fits, strict=True)
        kept = tuple(index for index in trial.indices if index != dropped)
        return self._tested(kept, (solver.drop(fit, dropped) for solver, fit in folds))

    def screening_scores(self, trial: Trial, indices: Iterable[int]) -> Floats:
        """The last fold alone is enough to nominate attributes."""
        return self._solvers[-1].screening_scores(trial.fits[-1], indices).round(5)

    def _tested(self, indices: Indices, fits: Iterable[Backfit]) -> Trial:
        """It holds one fold's fit at a time, since with many classes one takes much memory."""
        estimates, results = zip(*map(self._results, fits, self._tests), strict=True)
        return Trial(indices, estimates, *np.hstack(results))

    def _results(self, fit: Backfit, tested: Mask) -> tuple[Estimate, Floats]:
        response = fit.response
        form = response.form(fit.constant)
        scores = response.offsets + response.as_contributions(fit.scores[:, tested])
        if form.is_number:
            actual = as_doubles(self._rows.values(form.target.column))[tested]
            return fit.estimate(), np.array([(actual - form.means(scores)[:, 0]) ** 2, 0 * actual])
        labels = self._rows.labels[tested]
        chances = form.means(scores)[np.arange(len(labels)), labels].clip(LEAST_CHANCE)
        return fit.estimate(), np.array([-np.log(chances), form.choose(scores) != labels])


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

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = (
            f"Selection of {plural(len(self.attributes), 'attribute')}: "
            f"[{listing(self.attributes, 20)}]. Explained: {self.explained:z.1%}, against "
            f"{self.explained_all:z.1%} with all"
        )
        path = self.path if self.attributes else None
        return title, path, ".attributes, table.fit_additive(attributes=...)"


def select(
    dataset: Dataset,
    splitting: Splitting,
    seed: int,
    top: object = None,
    tolerance: object = 0.05,
    keep: object = (),
    attribute_costs: object = None,
) -> Selection:
    most = None if top is None else checks.whole("top", top, 1)
    allowed = checks.number("tolerance", tolerance, 0, 1)
    kept, costs = tuple(dataset.indices("keep", keep)), costs_of(dataset, attribute_costs)
    rows, rule, notes = _rows(dataset, splitting, seed)
    dataset.room.for_selection(len(rows), outputs_of(dataset.classes), dataset.attributes)
    holdouts = [each for each in rule.holdouts if (rows.folds == each.fold).any()]
    cut = len(holdouts) - max(1, len(holdouts) // 3)
    choosing = rows.take(rows.folds < holdouts[cut].fold)
    with blas.one_thread(), dataset.progress.step("Fitting all the columns"):
        trials = Trials(dataset, choosing, _enough(holdouts[:cut], choosing), DEFAULT, seed)
        chosen = Search(trials, kept, costs, allowed, most, dataset.progress).run()
    del trials, choosing  # The next trials take as much memory.
    with blas.one_thread(), dataset.progress.step("Measuring the choice"):
        return _measured(
            dataset,
            Trials(dataset, rows, holdouts[cut:], DEFAULT, seed),
            chosen,
            math.inf if most else allowed,
            notes,
        )


def _rows(dataset: Dataset, splitting: Splitting, seed: int) -> tuple[Rows, FoldRule, list[Note]]:
    """A bounded sample in folds."""
    try:
        fewest = 2 if splitting.order else 3
        backend, rule = splitting.folded(dataset, DEFAULT.selection_folds, seed, fewest=fewest)
    except TooFewUnits as error:
        by = splitting.order or splitting.group
        units = f"distinct values of {by.name!r}" if by else "rows"
        raise TooFewUnits(
            f"Choosing columns needs at least 3 {units}: to fit, to choose, and to test the "
            f"choice. {'Name a finer column' if by else 'Add rows'}."
        ) from error
    target = [dataset.target.column] if dataset.target.is_number else []
    rows, notes = backend.sample([*(a.column for a in dataset.attributes), *target], seed), []
    if not rows.is_whole:
        text = f"The columns were chosen and measured on a sample of {len(rows):,} rows."
        notes.append(Note(NoteKind.SAMPLED, text))
    if rule.order:
        (found,) = backend.aggregate([()], ("class", "fold"))
        counts = np.zeros((rule.size, len(dataset.classes)), np.int64)
        counts[found.folds, found.classes] = found.counts
        notes += noted(NoteKind.CAUTION, notes_on_order(dataset, rule.order.name, counts))
        rows = rows.take(rows.folds < rule.size - 1)
    return rows, rule, notes


def _enough(holdouts: list[Holdout], rows: Rows) -> list[Holdout]:
    """Stretches of time differ by more than chance, so all of those are needed."""
    sizes = np.cumsum(np.bincount(rows.folds)[[each.fold for each in holdouts]])
    count = 1 + int(np.searchsorted(sizes, DEFAULT.enough_tested_rows))
    return holdouts if holdouts[0].is_ordered else holdouts[:count]


def _measured(
    dataset: Dataset, trials: Trials, chosen: Indices, tolerance: float, notes: list[Note]
) -> Selection:
    whole, steps = trials.everything, [trials.nothing]
    for index in chosen[:-1]:
        steps.append(trials.with_more(steps[-1], (index,)))
    if chosen:
        steps.append(whole if len(chosen) == len(whole.indices) else trials.fitted(chosen))
    names, few = [dataset.attributes[index].name for index in chosen], steps[-1]
    path = [
        (name, trials.explained(step), trials.standard_error_of_explained(step))
        for name, step in zip(names, steps[1:], strict=True)
    ]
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
    )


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
        return trials.mean(lost) - max(allowed, trials.standard_error(lost)) * (1 + 1e-9)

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
