"""Ranges for a number, from the misses of models on rows that they did not see.

It is conformal prediction within groups (Vovk, 2012), with the groups cut by the prediction.
"""

from collections.abc import Callable

import numpy as np

from rsql.data.dataset import Dataset
from rsql.data.folds import folded
from rsql.data.training import Learner
from rsql.encoding.attribute import Floats, as_doubles
from rsql.encoding.columns import Kind, sources_of
from rsql.encoding.edges import even_edges, halfway
from rsql.errors import RsqlError
from rsql.scoring.form import AdditiveForm
from rsql.scoring.ranges import LEVELS, Ranges
from rsql.validation.cross_validation import CrossValidation

FOLDS = 3
# On so few rows a model of two thirds misses plainly more than that of all, which would widen the
# ranges. Over time, shorter stretches would narrow them instead.
SMALL_ROWS, SMALL_FOLDS = 2_000, 10
# A group of fewer rows could not place the ends of a 95% range.
MOST_GROUPS, GROUP_ROWS = 20, 200
FEWEST_ROWS = 40


def held_out_ranges(
    dataset: Dataset,
    learner: Callable[[Dataset], Learner[AdditiveForm]],
    seed: int,
    *,
    multiply: bool,
) -> Ranges:
    is_small = dataset.classes.n_rows <= SMALL_ROWS and not dataset.order
    folds = folded(dataset, SMALL_FOLDS if is_small else FOLDS, seed, fewest=2)
    validation = CrossValidation(dataset, *folds)
    (forms,) = validation.fitted(learner(validation.dataset))
    target = dataset.target
    read = [*sources_of(x for form in forms.values() for x in form.columns), *target.columns]
    rows = validation.backend.sample(list(dict.fromkeys(read)), seed)
    tested = {form: rows.in_fold(fold) for fold, form in forms.items()}
    predicted = np.hstack([own.expected(form)[:, 0] for form, own in tested.items()])
    actual = np.hstack([as_doubles(own.values(target.column)) for own in tested.values()])
    weights = rows.sampling_rates * rows.weighted(target.sample_weight)
    weights = np.hstack([weights[rows.folds == fold] for fold in forms])
    if len(actual) < FEWEST_ROWS:
        raise RsqlError(
            f"Ranges need {FEWEST_ROWS} held-out rows, and this table gives {len(actual)}. Use "
            "more rows, or leave intervals out."
        )
    misses = actual / np.maximum(predicted, 1e-300) if multiply else actual - predicted
    edges = _edges(predicted)
    groups = np.searchsorted(edges, predicted, side="right")
    ends = [_ends(misses[groups == x], weights[groups == x]) for x in range(len(edges) + 1)]
    return Ranges(edges, np.stack(ends, axis=-1), multiply)


def _edges(predicted: Floats) -> tuple[float, ...]:
    """They lie between the predictions, so that no engine's rounding moves a common one."""
    distinct, counts = np.unique(predicted, return_counts=True)
    count, edges, below = min(MOST_GROUPS, len(predicted) // GROUP_ROWS), [], np.cumsum(counts)
    last = 0
    for place in np.searchsorted(
        distinct, even_edges(distinct, counts, count) if count > 1 else ()
    ):
        if min(below[place - 1] - last, below[-1] - below[place - 1]) >= 0.9 * GROUP_ROWS:
            edges.append(halfway(float(distinct[place - 1]), float(distinct[place]), Kind.FLOAT))
            last = below[place - 1]
    return tuple(edges)


def _ends(misses: Floats, weights: Floats) -> Floats:
    """Levels by two ends. Where many rows tie at the low end, as at a count of 0, fewer than their
    share fall under it, and the high end may leave out the rest."""
    order = np.argsort(misses)
    misses, weights = misses[order], weights[order]
    # A new row is as likely to fall in any of the gaps between these, or beyond either end.
    places = (np.cumsum(weights) - weights / 2 + weights.mean() / 2) / (
        weights.sum() + weights.mean()
    )
    ends = []
    for level in LEVELS:
        low = float(np.interp((1 - level) / 2, places, misses))
        is_tied = (misses == low).sum() > 1
        under = weights[misses < low].sum() / weights.sum() if is_tied else (1 - level) / 2
        ends.append([low, float(np.interp(under + level, places, misses))])
    nested = np.array(ends)
    nested[:, 1] = np.maximum.accumulate(nested[:, 1])
    return np.array([[float(f"{end:.6g}") for end in each] for each in nested])
