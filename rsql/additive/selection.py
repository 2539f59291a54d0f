"""The result of `DecisionTable.select_attributes`."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsql._util import blas, checks
from rsql._util.display import Shown
from rsql._util.ordering import best_first
from rsql._util.progress import Progress
from rsql.additive.design import require_room
from rsql.additive.trials import Bench, Indices, Trial
from rsql.data.dataset import Dataset
from rsql.data.folds import Splitting, TooFewUnits
from rsql.encoding.attribute import Floats
from rsql.engine.rows import Rows
from rsql.errors import listing, plural
from rsql.papers.roughsets.measures import costs_of
from rsql.stats.folds import FoldRule, Holdout
from rsql.validation.cross_validation import notes_on_order

FOLDS = 6
# The choice is tested on no more folds than it takes to hold so many rows.
ENOUGH_TESTED_ROWS = 6_000
# At once, over the trials and their folds.
KEPT_FITS = 10
NO_COLUMNS = "No column, alone or with others, clearly predicts held-out rows."
FALLS_SHORT = (
    "The chosen columns fall clearly short of all the columns. For more, use "
    "select_attributes(top=) or rsql select --top."
)
_PATH = {"attribute": pl.String, "explained": pl.Float64, "standard_error": pl.Float64}
# At each step, so many attributes are fitted for what they promise beside the chosen ones; and so
# many attributes or groups for what they give in the model of all the attributes.
PROMISING = 3
PROVEN = 2
MOST_CANDIDATES = 200
# The search gives up after so many steps in a row that gain nothing.
PATIENCE = 2


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Shown):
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
    notes: list[str]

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
    require_room(dataset, len(rows), dataset.attributes, KEPT_FITS)
    holdouts = [each for each in rule.holdouts if (rows.folds == each.fold).any()]
    cut = len(holdouts) - max(1, len(holdouts) // 3)
    choosing = rows.take(rows.folds < holdouts[cut].fold)
    with blas.one_thread(), dataset.progress.step("Fitting all the columns"):
        bench = Bench(dataset, choosing, _enough(holdouts[:cut], choosing), seed)
        chosen = Search(bench, kept, costs, allowed, most, dataset.progress).run()
    del bench, choosing  # the next takes as much memory
    with blas.one_thread(), dataset.progress.step("Measuring the choice"):
        return _measured(
            dataset,
            Bench(dataset, rows, holdouts[cut:], seed),
            chosen,
            math.inf if most else allowed,
            notes,
        )


def _rows(dataset: Dataset, splitting: Splitting, seed: int) -> tuple[Rows, FoldRule, list[str]]:
    """A bounded sample in folds."""
    try:
        backend, rule = splitting.folded(dataset, FOLDS, seed, fewest=2 if splitting.order else 3)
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
        notes.append(f"The columns were chosen and measured on a sample of {len(rows):,} rows.")
    if rule.order:
        (found,) = backend.aggregate([()], ("class", "fold"))
        counts = np.zeros((rule.size, len(dataset.classes)), np.int64)
        counts[found.folds, found.classes] = found.counts
        notes += notes_on_order(dataset, rule.order.name, counts)
        rows = rows.take(rows.folds < rule.size - 1)
    return rows, rule, notes


def _enough(holdouts: list[Holdout], rows: Rows) -> list[Holdout]:
    """Stretches of time differ by more than chance, so all of those are needed."""
    sizes = np.cumsum(np.bincount(rows.folds)[[each.fold for each in holdouts]])
    count = 1 + int(np.searchsorted(sizes, ENOUGH_TESTED_ROWS))
    return holdouts if holdouts[0].is_ordered else holdouts[:count]


def _measured(
    dataset: Dataset, bench: Bench, chosen: Indices, tolerance: float, notes: list[str]
) -> Selection:
    whole, trials = bench.everything, [bench.nothing]
    for index in chosen[:-1]:
        trials.append(bench.with_more(trials[-1], (index,)))
    if chosen:
        trials.append(whole if len(chosen) == len(whole.indices) else bench.fitted(chosen))
    names, few = [dataset.attributes[index].name for index in chosen], trials[-1]
    path = [
        (n, bench.explained(t), _doubt(bench, t)) for n, t in zip(names, trials[1:], strict=True)
    ]
    errors = [None if dataset.target.is_number else bench.mean(t.mistakes) for t in (few, whole)]
    return Selection(
        attributes=names,
        explained=bench.explained(few),
        error=errors[0],
        explained_all=bench.explained(whole),
        error_all=errors[1],
        path=pl.DataFrame(path, _PATH, orient="row"),
        n_rows=bench.tested_rows,
        notes=[*notes, *_cautions(bench, few, tolerance)],
    )


def _cautions(bench: Bench, few: Trial, tolerance: float) -> list[str]:
    whole = bench.everything.losses
    lost, allowed = few.losses - whole, tolerance * abs(bench.mean(bench.nothing.losses - whole))
    if bench.mean(lost) > allowed + 1.65 * bench.standard_error(lost) + 1e-12:
        return [FALLS_SHORT]
    return [] if few.indices else [NO_COLUMNS]


def _doubt(bench: Bench, trial: Trial) -> float:
    """The standard error of a ratio of two means."""
    baseline = bench.nothing.losses
    deviations = trial.losses - (1 - bench.explained(trial)) * baseline
    return bench.standard_error(deviations) / (bench.mean(baseline) or 1)


@dataclass(frozen=True)
class Search:
    bench: Bench
    keep: Indices
    costs: Floats
    tolerance: float
    top: int | None
    progress: Progress

    def run(self) -> Indices:
        """In the order chosen."""
        bench = self.bench
        best = trial = bench.with_more(bench.nothing, self.keep) if self.keep else bench.nothing
        failures = 0
        while len(trial.indices) < min(self.top or len(self.costs), len(self.costs)):
            if self.top is None and (failures == PATIENCE or self._is_enough(trial)):
                break
            with self.progress.step(f"Choosing column {len(trial.indices) + 1}"):
                trial = self._extended(trial)
            failures += 1
            if bench.mean(trial.losses) < bench.mean(best.losses):
                best, failures = trial, 0
        return trial.indices if self.top else self._pruned(best).indices

    def _is_enough(self, trial: Trial) -> bool:
        return self._shortfall(trial) <= 0

    def _shortfall(self, trial: Trial) -> float:
        """How much more it loses than the tolerance, or one standard error, allows."""
        bench, whole = self.bench, self.bench.everything.losses
        allowed = self.tolerance * bench.mean(bench.nothing.losses - whole)
        lost = trial.losses - whole
        return bench.mean(lost) - max(allowed, bench.standard_error(lost)) * (1 + 1e-9)

    @cached_property
    def _evidence(self) -> dict[Indices, float]:
        """Of the terms of the models of all the attributes, by their attributes."""
        found: Counter[Indices] = Counter()
        for fit in self.bench.everything.fits:
            for term in fit.terms:
                found.update({self.bench.indices_of(term.attributes): term.evidence})
        return dict(found)

    @cached_property
    def _candidates(self) -> list[int]:
        everyone = range(len(self.costs))
        alone = best_first(self.bench.promise(self.bench.nothing, everyone).round(5))
        leading = alone[: max(MOST_CANDIDATES, self.top or 0)]
        return sorted({*leading, *(index for each in self._evidence for index in each)})

    def _extended(self, trial: Trial) -> Trial:
        bench, offers = self.bench, self._offers(trial)
        trials = [bench.with_more(trial, each) for each in offers]
        scale = bench.mean(bench.nothing.losses) or 1
        gains = [round(bench.mean(trial.losses - each.losses) / scale, 9) for each in trials]
        return trials[self._best_value(gains, offers)[0]]

    def _offers(self, trial: Trial) -> list[Indices]:
        """Fitting every attribute at every step would take too long, so evidence nominates a few.
        A group comes from a pair or a reduct, whose members may tell nothing apart."""
        others = [index for index in self._candidates if index not in trial.indices]
        singles: list[Indices] = [(index,) for index in others]
        promises = self.bench.promise(trial, others).round(5).tolist()
        lacking: Counter[Indices] = Counter()
        for term, evidence in self._evidence.items():
            group = tuple(index for index in term if index not in trial.indices)
            if 0 < len(group) <= (self.top or len(self.costs)) - len(trial.indices):
                lacking.update({group: round(evidence, 5)})
        groups = sorted(lacking)
        promising = [singles[place] for place in self._best_value(promises, singles)]
        proven = [groups[place] for place in self._best_value([lacking[g] for g in groups], groups)]
        return sorted({*promising[:PROMISING], *proven[:PROVEN]})

    def _best_value(self, gains: list[float], offers: list[Indices]) -> list[int]:
        """Places by gain for the cost, best first. A loss is not excused by a high cost."""
        least = 1e-6 * self.costs.max() or 1
        costs = np.array([max(self.costs[list(each)].sum(), least) for each in offers])
        return best_first(np.where(np.array(gains) > 0, gains / costs * least * 1e6, gains))

    def _pruned(self, trial: Trial) -> Trial:
        """The dearest and earliest go first, if the rest are enough or lose nothing."""
        for index in sorted(trial.indices, key=lambda index: -self.costs[index]):
            if index not in self.keep:
                fewer = self.bench.without(trial, index)
                if self._is_enough(fewer) or self.bench.mean(fewer.losses - trial.losses) <= 0:
                    trial = fewer
        return trial
