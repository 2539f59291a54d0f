"""Choosing on two thirds of the rows, and measuring on the rest."""

import math

import numpy as np
import polars as pl

from rsql._util import blas, checks
from rsql.backends.memory.backend import InMemoryBackend
from rsql.data.dataset import Dataset
from rsql.models.learners.additive.design import require_room
from rsql.models.selection.result import Selection
from rsql.models.selection.search import Search
from rsql.models.selection.trials import Bench, Indices, Trial
from rsql.roughsets.measures import costs_of
from rsql.stats.folds import FoldRule, Holdout
from rsql.validation.cross_validation import notes_on_order
from rsql.validation.splitters import Splitting, TooFewUnits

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


def _rows(
    dataset: Dataset, splitting: Splitting, seed: int
) -> tuple[InMemoryBackend, FoldRule, list[str]]:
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


def _enough(holdouts: list[Holdout], rows: InMemoryBackend) -> list[Holdout]:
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
