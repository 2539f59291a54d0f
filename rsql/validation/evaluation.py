"""The result of `evaluate` and `cross_validate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from rsql._util.display import Shown, amount
from rsql.errors import plural
from rsql.notes import Note, Noted


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Noted, Shown):
    """How well a model predicts. What does not apply is None.

    Attributes
    ----------
    n_rows : int
        The rows tested.
    error : float or None
        The share misclassified.
    baseline_error : float or None
        The error of always naming the class that was most frequent in training.
    balanced_error : float or None
        The mean of the classes' errors.
    auc : float or None
        The area under the ROC curve, for two classes.
    penalty : float or None
        The mean cost of a row. Without costs it equals `error`.
    confusion : polars.DataFrame or None
        `actual, predicted, count`.
    per_class : polars.DataFrame or None
        `class, rows, predicted, recall, precision`.
    per_fold : polars.DataFrame
        `fold, rows, error, penalty, n_attributes`. For a number, `rmse` and `mae` stand in place
        of `error` and `penalty`.
    notes : list of str
        What was dropped or guessed, and what may mislead.
    explained : float or None
        The share of the loss that the model removes, against the training rows' mean or class
        shares: of the squared error, as in R², or of the log loss. It needs probabilities or
        numbers.
    log_loss : float or None
        The mean of -ln P(the actual class), in nats.
    ks : float or None
        For two classes, the largest gap between their cumulative shares by score.
    rmse : float or None
        For a number, the root of the mean squared error.
    mae : float or None
        For a number, the mean absolute error.
    calibration : polars.DataFrame or None
        `rows, predicted, actual`: ten groups of equal size, by rising prediction. That is the
        number, the probability of the second of two classes, or that of the predicted one of many.
    thresholds : polars.DataFrame or None
        `flagged_share, score, precision, recall, lift`, for the rarer of two classes, if the rows
        likeliest to be of it are flagged. `score` is its probability, or its lead in likelihood,
        at the cut. It is null in a validation of likelihoods, whose folds share no scale.
    """

    n_rows: int
    error: float | None = None
    baseline_error: float | None = None
    balanced_error: float | None = None
    auc: float | None = None
    penalty: float | None = None
    confusion: pl.DataFrame | None = None
    per_class: pl.DataFrame | None = None
    per_fold: pl.DataFrame = field(default_factory=pl.DataFrame)
    _notes: Sequence[Note] = ()
    explained: float | None = None
    log_loss: float | None = None
    ks: float | None = None
    rmse: float | None = None
    mae: float | None = None
    calibration: pl.DataFrame | None = None
    thresholds: pl.DataFrame | None = None

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        rows = plural(self.n_rows, "row")
        explained = "" if self.explained is None else f", explained {self.explained:.1%}"
        if self.error is None:
            title = f"RMSE {amount(self.rmse)} and MAE {amount(self.mae)} on {rows}{explained}"
            return title, self.calibration, ".explained, .per_fold"
        title = f"Error {self.error:.1%} on {rows} (baseline {self.baseline_error:.1%}){explained}"
        return title, self.per_class, ".confusion, .auc, .calibration, .thresholds, .per_fold"
