"""How a model did on some rows. It is summed from *results*: a frame with a row's `fold`, its
canonical `label`, its `chosen` class, a `score` that orders the rows, its count `rows`, its
weight `n`, and `SUMMED`. The weight is the count, unless a sample weight has made it a double.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql.encoding.attribute import Codes, Floats
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import TIE

# Each times the row's weight, and 0 unless its label is `known` to the model. `actual` is the
# number, or whether the class is the second of two, or the chosen one of many; `predicted` is its
# mean. `loss` is the log loss, the squared error or, with an exposure, the Poisson deviance, and
# `baseline` that of the training mean. `absolute` is the size of a number's miss, `squared` its
# square, and `guessing` the size of the training mean's.
SUMMED = ("known", "predicted", "actual", "loss", "absolute", "baseline", "guessing", "squared")
# As in scikit-learn, so that one impossible row leaves the log loss finite.
LEAST_CHANCE = float(np.finfo(float).eps)
LEAST_MEAN = 1e-150


class Outcome(NamedTuple):
    """`cells` sums the results by fold, label and chosen class. For two classes, its `concordant`
    counts the pairs of rows in a fold, one of each class, that the scores put in the right order;
    a tie counts half.

    `curve` sums them by score, lowest first, with running sums named `…_so_far` and the widest
    gap `ks` between two classes' shares. Of its rows, those that pass no whole percent of all the
    rows may be left out. With `by_rank`, a row's score there is its middle rank in its fold, as a
    share.
    """

    cells: pl.DataFrame
    curve: pl.DataFrame
    by_rank: bool = False

    @staticmethod
    def of(parts: Sequence[pl.DataFrame], *, by_rank: bool = False) -> "Outcome":
        results, known, actual = pl.concat(parts), pl.col("known"), pl.col("actual")
        firsts = results.group_by("fold", "score").agg(firsts=(known - actual).sum()).sort("score")
        outranked = pl.col("firsts").cum_sum().over("fold") - pl.col("firsts") / 2
        cells = (
            results.join(
                firsts.with_columns(outranked=outranked),
                on=["fold", "score"],
                maintain_order="left",
            )
            .with_columns(concordant=actual * pl.col("outranked"))
            .group_by("fold", "label", "chosen")
            .agg(pl.col("rows", "n", *SUMMED[1:], "concordant").sum())
        )
        sums = pl.col("known", "actual", "predicted")
        points = results.filter(known > 0)
        if by_rank:
            rank = ((known.cum_sum() - known / 2) / known.sum()).over("fold")
            points = points.group_by("fold", "score").agg(sums.sum()).sort("score")
            points = points.with_columns(score=(rank / TIE + 0.5).floor())
        points = points.group_by("score").agg(sums.sum()).sort("score")
        gaps = actual.cum_sum() / actual.sum() - (known - actual).cum_sum() / (known - actual).sum()
        running = sums.cum_sum().name.suffix("_so_far")
        curve = points.with_columns(running, ks=gaps.abs().max().fill_nan(None))
        return Outcome(cells, curve, by_rank)


def differ_in_scale(forms: Collection[AdditiveForm]) -> bool:
    """Likelihoods grow with the number of attributes, so those of two folds do not compare."""
    return len(forms) > 1 and not all(form.link for form in forms)


def class_results(
    fold: int,
    labels: pl.Series,
    own: Codes,
    weights: Codes | Floats,
    scores: Floats,
    chosen: Codes,
    chances: Floats | None = None,
) -> pl.DataFrame:
    """`own` is each label's class number, which is out of range if the model does not know it."""
    rows, count = np.arange(len(own)), scores.shape[1]
    ranked = np.ones_like(chosen) if count == 2 else chosen
    parts: dict[str, Any] = {"known": np.ones(len(own)), "actual": own == ranked}
    margins = scores[:, 1] - scores[:, 0] if count == 2 else np.zeros(len(own))
    if chances is not None:
        parts["predicted"] = chances[rows, ranked]
        parts["loss"] = -np.log(chances[rows, own.clip(0, count - 1)].clip(LEAST_CHANCE))
        margins = margins if count == 2 else parts["predicted"]
    known = weights * ((own >= 0) & (own < count))
    return _results(fold, labels, chosen, np.floor(margins / TIE + 0.5), weights, known, parts)


def losses(form: AdditiveForm, actual: Floats, predicted: Floats) -> Floats:
    """Each row's squared error or, with an exposure, its Poisson deviance."""
    if form.exposure is None:
        return (actual - predicted) ** 2
    ratios = np.where(actual > 0, actual / np.maximum(predicted, LEAST_MEAN), 1)
    return np.asarray(2 * (actual * np.log(ratios) - actual + predicted))


def number_results(
    fold: int,
    form: AdditiveForm,
    actual: Floats,
    weights: Codes | Floats,
    predicted: Floats,
    guessed: Floats,
) -> pl.DataFrame:
    """Every row has a number."""
    parts = {
        "known": np.ones(len(actual)),
        "predicted": predicted,
        "actual": actual,
        "loss": losses(form, actual, predicted),
        "absolute": np.abs(actual - predicted),
        "baseline": losses(form, actual, guessed),
        "guessing": np.abs(actual - guessed),
        "squared": (actual - predicted) ** 2,
    }
    zeros = np.zeros(len(weights), np.int64)
    return _results(fold, pl.Series(zeros), zeros, predicted, weights, weights, parts)


def _results(
    fold: int,
    labels: pl.Series,
    chosen: Codes,
    score: Floats,
    n: Codes | Floats,
    known: Codes | Floats,
    parts: dict[str, Any],
) -> pl.DataFrame:
    sums = {name: (known * parts.get(name, 0)).astype(np.float64) for name in SUMMED}
    keys = {"fold": np.full(len(n), fold), "label": labels, "chosen": chosen, "score": score}
    return pl.DataFrame({**keys, "rows": n, "n": n, **sums})


def concordant_pairs(scores: Floats, is_second: Codes, weights: Codes | Floats) -> float:
    margins = np.floor((scores[:, 1] - scores[:, 0]) / TIE + 0.5)
    distinct, ranks = np.unique(margins, return_inverse=True)
    second = np.bincount(ranks, weights * is_second, len(distinct))
    first = np.bincount(ranks, weights * (1 - is_second), len(distinct))
    return float(second @ (np.cumsum(first) - first / 2))
