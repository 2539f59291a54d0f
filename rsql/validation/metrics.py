"""The result of `evaluate` and `cross_validate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rsql._util.display import Shown
from rsql.encoding.attribute import Floats
from rsql.encoding.classes import NO_CLASS, Classes
from rsql.errors import RsqlError, listing, plural
from rsql.stats.outcome import Outcome

RARELY_PREDICTED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    """How well a classifier predicts. The errors and `auc` run from 0 to 1.

    Attributes
    ----------
    n_rows : int
        The rows tested.
    error : float
        The share misclassified.
    baseline_error : float
        The error of always naming the class that was most frequent in training.
    balanced_error : float
        The mean of the classes' errors.
    auc : float or None
        The area under the ROC curve; None unless there are two classes.
    penalty : float
        The mean cost of a row. Without costs it equals `error`.
    confusion : polars.DataFrame
        `actual, predicted, count`.
    per_class : polars.DataFrame
        `class, rows, predicted, recall, precision`.
    per_fold : polars.DataFrame
        `fold, rows, error, penalty, n_attributes`.
    notes : list of str
        What was dropped or guessed, and what may mislead.
    """

    n_rows: int
    error: float
    baseline_error: float
    balanced_error: float
    auc: float | None
    penalty: float
    confusion: pl.DataFrame
    per_class: pl.DataFrame
    per_fold: pl.DataFrame
    notes: list[str]

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = (
            f"Error {self.error:.1%} on {plural(self.n_rows, 'row')} (baseline "
            f"{self.baseline_error:.1%})"
        )
        return title, self.per_class, ".confusion, .balanced_error, .auc, .per_fold"


def evaluation_of(
    folds: Sequence[tuple[Outcome, int]],
    classes: Classes,
    costs: Floats | None,
    notes: Sequence[str],
) -> Evaluation:
    """From each fold's outcome and number of attributes."""
    notes, size = list(notes), len(classes)
    cells = pl.concat(
        outcome.cells.with_columns(fold=fold) for fold, (outcome, _) in enumerate(folds)
    )
    actual = classes.encode(cells["label"])
    if (actual == NO_CLASS).any():
        unlabelled = int(cells["n"].filter(actual == NO_CLASS).sum())
        notes.append(f"Dropped {plural(unlabelled, 'row')} with no class.")
        cells, actual = cells.filter(actual != NO_CLASS), actual[actual != NO_CLASS]
    if not (actual < size).any():
        found = listing(cells["label"].unique().sort()) or "no labelled rows"
        raise RsqlError(
            f"The target {classes.column.name!r} has none of the model's classes "
            f"({listing(classes.labels)}), but {found}. Give rows labelled as in training."
        )
    priced = np.vstack([1 - np.eye(size) if costs is None else costs, np.ones(size)])
    chosen = cells["chosen"].to_numpy()
    cells = cells.with_columns(
        actual=actual,
        wrong=pl.col("n") * pl.Series(actual != chosen),
        cost=pl.col("n") * pl.Series(priced[actual, chosen]),
    )
    strangers = cells.filter(pl.col("actual") == size)["label"].unique().sort()
    if len(strangers):
        notes.append(
            f"The model does not know the classes {listing(strangers)}; they count as errors."
        )
    by_label = cells.group_by("label").agg(pl.col("wrong").sum() / pl.col("n").sum()).sort("label")
    per_class, n_rows = _per_class(cells, classes), int(cells["n"].sum())
    rare = per_class["predicted"] < RARELY_PREDICTED * per_class["rows"]
    if rare.any():
        notes.append(
            "Almost never predicted: "
            f"{listing(np.array(classes.labels, object)[rare.to_numpy()])}. "
            "If that class matters, use error_costs='balanced'."
        )
    return Evaluation(
        n_rows=n_rows,
        error=int(cells["wrong"].sum()) / n_rows,
        baseline_error=1 - per_class["rows"][classes.precedence[0]] / n_rows,
        balanced_error=float(by_label["wrong"].to_numpy().mean()),
        auc=_auc([outcome for outcome, _ in folds], cells) if size == 2 else None,
        penalty=float(cells["cost"].sum()) / n_rows,
        confusion=_confusion(cells, classes, is_known=not len(strangers)),
        per_class=per_class,
        per_fold=_per_fold(cells, [attributes for _, attributes in folds]),
        notes=notes,
    )


def _per_class(cells: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    def by(name: str, amounts: pl.Series) -> Floats:
        return np.bincount(cells[name], amounts, len(classes) + 1)[:-1].astype(np.int64)

    right = pl.lit(pl.Series(by("actual", cells["n"] - cells["wrong"])))
    counts = {"rows": by("actual", cells["n"]), "predicted": by("chosen", cells["n"])}
    return pl.DataFrame({"class": classes.values, **counts}).with_columns(
        recall=(right / pl.col("rows")).fill_nan(None),
        precision=(right / pl.col("predicted")).fill_nan(None),
    )


def _confusion(cells: pl.DataFrame, classes: Classes, *, is_known: bool) -> pl.DataFrame:
    """In the target's type, unless a class that the model does not know makes that impossible."""
    summed = (
        cells.group_by("label", "actual", "chosen")
        .agg(count=pl.col("n").sum())
        .sort("label", "chosen")
    )
    if is_known:
        actual, predicted = (classes.values.gather(summed[name]) for name in ("actual", "chosen"))
    else:
        actual = pl.Series([classes.column.label(label) for label in summed["label"]])
        predicted = pl.Series(classes.labels).gather(summed["chosen"])
    return pl.DataFrame({"actual": actual, "predicted": predicted, "count": summed["count"]})


def _per_fold(cells: pl.DataFrame, attributes: list[int]) -> pl.DataFrame:
    rows = pl.col("n").sum()
    summed = cells.group_by("fold").agg(
        rows=rows, error=pl.col("wrong").sum() / rows, penalty=pl.col("cost").sum() / rows
    )
    return summed.sort("fold").with_columns(
        n_attributes=pl.lit(pl.Series(attributes)).gather("fold")
    )


def _auc(outcomes: Sequence[Outcome], cells: pl.DataFrame) -> float | None:
    """Over the pairs of rows within each fold: the folds' models score on different scales."""
    sizes = [pl.col("n").filter(pl.col("actual") == t).sum().cast(pl.Float64) for t in (0, 1)]
    pairs = float(cells.group_by("fold").agg(pairs=sizes[0] * sizes[1])["pairs"].sum())
    return sum(outcome.concordant or 0 for outcome in outcomes) / pairs if pairs else None
