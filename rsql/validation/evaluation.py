"""The result of `evaluate` and `cross_validate`, worked out from how models did on some rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, cast

import numpy as np
import polars as pl

from rsql._util.display import Shown, amount
from rsql.encoding.attribute import Floats
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes, Measure
from rsql.errors import RsqlError, listing, plural
from rsql.notes import Note, Noted, NoteKind
from rsql.scoring.families import Link
from rsql.scoring.routes import TIE
from rsql.stats.outcome import LEAST_CHANCE, Outcome

RARELY_PREDICTED = 0.05
GROUPS = 10
FLAGGED_PERCENTS = np.array([1, 2, 5, *range(10, 101, 10)])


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
        `fold, rows, error, penalty, n_attributes, explained, log_loss, auc`. For a number it is
        `fold, rows, rmse, mae, n_attributes, explained, r2, bias`.
    notes : list of str
        What was dropped or guessed, and what may mislead.
    explained : float or None
        The share of the loss that the model removes, against the training rows' mean or class
        shares: of the squared error, as in R², of the log loss or, with an exposure, of the
        Poisson deviance. It needs probabilities or numbers.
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
        number, the probability of the `positive` or else the second of two classes, or that of the
        predicted one of many.
    thresholds : polars.DataFrame or None
        `flagged_share, score, precision, recall, lift`, for the `positive` or else the rarer of two
        classes, if the rows likeliest to be of it are flagged. `score` is its probability, or its
        lead in likelihood, at the cut. It is null in a validation of likelihoods, whose folds share
        no scale.
    r2 : float or None
        For a number, 1 less the squared error over that of the tested rows' own mean. Over time,
        each stretch has its own mean. On later rows it can be far under `explained`. A rate has
        none.
    bias : float or None
        For a number, the mean prediction less the mean of the actual values.
    baseline_mae : float or None
        For a number, the mean absolute error of always guessing the training rows' mean.
    known_subjects : Evaluation or None
        If the model leans on a column that looks like a subject, the other figures are for new
        subjects, and this is the validation in which most subjects are known.
    per_group : polars.DataFrame or None
        With `by`: that column, `rows`, and the measures of `per_fold`.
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
    r2: float | None = None
    bias: float | None = None
    baseline_mae: float | None = None
    known_subjects: "Evaluation | None" = None
    per_group: pl.DataFrame | None = None
    _classes: tuple[str, str] | None = None  # Those of `calibration` and of `thresholds`.

    @property
    def _miss(self) -> str:
        """A number's quality, in words."""
        r2 = "" if self.r2 is None else f"R² {self.r2:z.3f}, and "
        return (
            f"{r2}{'a' if r2 else 'A'} usual miss of {amount(self.mae)} against "
            f"{amount(self.baseline_mae)} for guessing, on {plural(self.n_rows, 'row')}"
        )

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        rows = plural(self.n_rows, "row")
        explained = "" if self.explained is None else f", explained {self.explained:.1%}"
        if self.error is None:
            title = f"{self._miss}. RMSE {amount(self.rmse)}{explained}"
            return (
                title,
                self.calibration if self.per_group is None else self.per_group,
                ".r2, .bias, .per_fold",
            )
        title = f"Error {self.error:.1%} on {rows} (baseline {self.baseline_error:.1%}){explained}"
        curves = ".calibration, .thresholds"
        curves = (
            ".calibration (of {!r}), .thresholds (of {!r})".format(*self._classes)
            if self._classes
            else curves
        )
        frame = self.per_class if self.per_group is None else self.per_group
        return title, frame, f".confusion, .auc, {curves}, .per_fold"


class Tested(Protocol):
    """What validation needs to know of a model."""

    @property
    def target(self) -> Classes | Measure: ...

    @property
    def link(self) -> Link | None: ...

    @property
    def columns(self) -> list[Column]: ...


def evaluation_of(
    outcome: Outcome,
    models: Mapping[int, Tested],
    target: Classes | Measure,
    costs: Floats | None,
    notes: Sequence[Note],
    is_over_time: bool = False,
) -> Evaluation:
    """`models` are by fold, and `target` is that of all the training rows."""
    notes, cells = list(notes), outcome.cells.sort("fold", "label", "chosen")
    is_number = isinstance(next(iter(models.values())).target, Measure)
    if unlabelled := int(cells["rows"].filter(cells["label"].is_null()).sum()):
        lacking = "target value" if is_number else "class"
        text = f"Dropped {plural(unlabelled, 'row')} with no {lacking}."
        notes.append(Note(NoteKind.READING, text))
    outcome = outcome._replace(cells=cells.drop_nulls("label"))
    if len(outcome.cells) and not outcome.cells["n"].sum():
        raise RsqlError("Every tested row has a sample_weight of 0. Give some of them more.")
    outcome = outcome._replace(cells=outcome.cells.filter(pl.col("n").sum().over("fold") > 0))
    if is_number or isinstance(target, Measure):
        return _of_numbers(outcome, models, target.column, notes, is_over_time)
    return _of_classes(outcome, models, target, costs, notes)


def _of_numbers(
    outcome: Outcome,
    models: Mapping[int, Tested],
    target: Column,
    notes: list[Note],
    is_over_time: bool,
) -> Evaluation:
    cells = outcome.cells
    n_rows, total = int(cells["rows"].sum()), float(cells["n"].sum())
    loss, absolute, baseline, squared = (
        cells.select("loss", "absolute", "baseline", "squared").to_numpy().sum(axis=0).tolist()
    )
    if not n_rows or not math.isfinite(loss):
        fault = "holds an infinite value" if n_rows else "has no values"
        raise RsqlError(f"The target {target.name!r} {fault}. Give rows with a finite number.")
    has_r2 = not any(cast(Measure, model.target).exposure for model in models.values())
    spread = _own_spread(cells, models, by_fold=is_over_time) * has_r2
    trained = {fold: cast(Measure, model.target).mean for fold, model in models.items()}
    rows, lost, guessed, actual = (pl.col(x).sum() for x in ("n", "loss", "baseline", "actual"))
    own = guessed - rows * (actual / rows - pl.col("mean").first()) ** 2
    means = {
        "rmse": (pl.col("squared").sum() / rows).sqrt(),
        "mae": pl.col("absolute").sum() / rows,
        "explained": pl.when(guessed > 0).then(1 - lost / guessed),
        "r2": pl.when((own > 1e-12 * guessed) & has_r2).then(1 - lost / own),
        "bias": (pl.col("predicted").sum() - actual) / rows,
    }
    cells = cells.with_columns(mean=pl.col("fold").replace_strict(trained))
    return Evaluation(
        n_rows=n_rows,
        per_fold=_per_fold(cells, models, means),
        _notes=notes,
        explained=1 - loss / baseline if baseline else None,
        rmse=math.sqrt(squared / total),
        mae=absolute / total,
        calibration=calibration(outcome.curve),
        r2=1 - loss / spread if spread > 1e-12 * baseline else None,
        bias=float((cells["predicted"] - cells["actual"]).sum()) / total,
        baseline_mae=float(cells["guessing"].sum()) / total,
    )


def _own_spread(cells: pl.DataFrame, models: Mapping[int, Tested], *, by_fold: bool) -> float:
    """The tested rows' sum of squares about their own mean, from that about each training mean."""
    folds = cells.group_by("fold").agg(pl.col("n", "actual", "baseline").sum()).sort("fold")
    trained = np.array([cast(Measure, models[fold].target).mean for fold in folds["fold"]])
    rows, means = folds["n"].to_numpy(), (folds["actual"] / folds["n"]).to_numpy()
    within = float(folds["baseline"].sum()) - rows @ (means - trained) ** 2
    return float(within + (0 if by_fold else rows @ (means - rows @ means / rows.sum()) ** 2))


def _of_classes(
    outcome: Outcome,
    models: Mapping[int, Tested],
    classes: Classes,
    costs: Floats | None,
    notes: list[Note],
) -> Evaluation:
    cells, curve, size = outcome.cells, outcome.curve, len(classes)
    actual = classes.encode(cells["label"])
    if not cells["n"].filter(actual < size).sum():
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
        text = f"The model does not know the classes {listing(strangers)}; they count as errors."
        notes.append(Note(NoteKind.CAUTION, text))
    by_label = cells.group_by("label").agg(pl.col("wrong").sum() / pl.col("n").sum()).sort("label")
    per_class, total = _per_class(cells, classes), float(cells["n"].sum())
    commonest = _commonest(classes, models)
    if (per_class["rows"] > 0).sum() == 1 and not len(strangers):
        only = classes.labels[int(per_class["rows"].to_numpy().argmax())]
        text = (
            f"Every tested row is of the class {only!r}. Such rows cannot show how well a model "
            "tells classes apart: test on rows of each."
        )
        notes.append(Note(NoteKind.SINGLE_CLASS, text))
    rare = per_class["predicted"] < RARELY_PREDICTED * per_class["rows"]
    if rare.any():
        names = listing(np.array(classes.labels, object)[rare.to_numpy()])
        remedy = "If that class matters, use error_costs='balanced'."
        notes.append(Note(NoteKind.NEVER_PREDICTED, f"Almost never predicted: {names}. {remedy}"))
    cells = _with_baseline(cells, models)
    known, is_binary = cells.filter(pl.col("actual") < size), size == 2
    has_chances = all(model.link for model in models.values())
    loss, baseline = float(known["loss"].sum()), float(known["baseline"].sum())
    rows, lost, guessed = (pl.col(name).sum() for name in ("n", "loss", "baseline"))
    firsts, seconds = (
        pl.col("n").filter(pl.col("actual") == t).sum().cast(pl.Float64) for t in (0, 1)
    )
    means = {
        "error": pl.col("wrong").sum() / rows,
        "penalty": pl.col("cost").sum() / rows,
        "explained": pl.when((guessed > 0) & has_chances).then(1 - lost / guessed),
        "log_loss": pl.when((guessed > 0) & has_chances).then(
            lost / pl.col("n").filter(pl.col("actual") < size).sum()
        ),
        "auc": pl.when((firsts * seconds > 0) & is_binary).then(
            pl.col("concordant").sum() / (firsts * seconds)
        ),
    }
    told = commonest[1] if classes.positive is None else classes.positive
    return Evaluation(
        n_rows=int(cells["rows"].sum()),
        error=float(cells["wrong"].sum()) / total,
        baseline_error=1 - per_class["rows"][commonest[0]] / total,
        balanced_error=float(by_label["wrong"].drop_nans().to_numpy().mean()),
        auc=_auc(cells) if is_binary else None,
        penalty=float(cells["cost"].sum()) / total,
        confusion=_confusion(cells, classes, is_known=not len(strangers)),
        per_class=per_class,
        per_fold=_per_fold(cells, models, means),
        _notes=notes,
        explained=1 - loss / baseline if has_chances and baseline else None,
        log_loss=loss / float(known["n"].sum()) if has_chances else None,
        ks=curve["ks"][0] if is_binary else None,
        calibration=calibration(curve, of_first=not classes.rising) if has_chances else None,
        thresholds=thresholds(outcome, told, as_chance=has_chances) if is_binary else None,
        _classes=(classes.labels[classes.rising], classes.labels[told]) if is_binary else None,
    )


def _commonest(classes: Classes, models: Mapping[int, Tested]) -> list[int]:
    """The classes by their training rows or, if the models had one, their sample weight."""
    trained = (model.target for model in models.values())
    weights = [t.weights for t in trained if isinstance(t, Classes) and t.weights is not None]
    return np.argsort(-sum(weights)).tolist() if weights else classes.precedence


def _per_class(cells: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    def by(name: str, amounts: pl.Series) -> Floats:
        return np.bincount(cells[name], amounts, len(classes) + 1)[:-1].astype(
            amounts.to_numpy().dtype
        )

    right = pl.lit(pl.Series(by("actual", cells["n"] - cells["wrong"])))
    counts = {"rows": by("actual", cells["n"]), "predicted": by("chosen", cells["n"])}
    return pl.DataFrame({"class": classes.values, **counts}).with_columns(
        recall=(right / pl.col("rows")).fill_nan(None),
        precision=(right / pl.col("predicted")).fill_nan(None),
    )


def _confusion(cells: pl.DataFrame, classes: Classes, *, is_known: bool) -> pl.DataFrame:
    """It is in the target's type, unless a class that the model does not know makes that
    impossible."""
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


def _per_fold(
    cells: pl.DataFrame, models: Mapping[int, Tested], means: dict[str, pl.Expr]
) -> pl.DataFrame:
    sizes = {fold: len(model.columns) for fold, model in models.items()}
    summed = cells.group_by("fold").agg(rows=pl.col("rows").sum(), **means).sort("fold")
    sized = summed.with_columns(n_attributes=pl.col("fold").replace_strict(sizes))
    return sized.select(
        pl.col("fold").cast(pl.Int32), "rows", *[*means][:2], "n_attributes", *[*means][2:]
    )


def _with_baseline(cells: pl.DataFrame, models: Mapping[int, Tested]) -> pl.DataFrame:
    """It is the log loss of each fold's training shares, and 0 for an unknown class."""
    shares = {fold: np.append(cast(Classes, x.target).shares, 1) for fold, x in models.items()}
    chances = np.array([shares[fold][own] for fold, own in cells.select("fold", "actual").rows()])
    return cells.with_columns(baseline=pl.col("n") * pl.Series(-np.log(chances.clip(LEAST_CHANCE))))


def _auc(cells: pl.DataFrame) -> float | None:
    """Only pairs within a fold count, since the folds' models score on different scales."""
    sizes = [pl.col("n").filter(pl.col("actual") == t).sum().cast(pl.Float64) for t in (0, 1)]
    pairs = float(cells.group_by("fold").agg(pairs=sizes[0] * sizes[1])["pairs"].sum())
    return float(cells["concordant"].sum()) / pairs if pairs else None


def _sums_below(curve: pl.DataFrame, name: str, rows: Floats) -> Floats:
    """A column's sum over so many of the lowest-scoring rows.

    Where a cut falls among rows of equal score, each side takes its share of them. So no figure
    depends on the order of the rows.
    """

    def ends(of: str) -> Floats:
        return np.column_stack([curve[f"{of}_so_far"] - curve[of], curve[f"{of}_so_far"]]).ravel()

    return np.asarray(np.interp(rows, ends("known"), ends(name)))


def calibration(curve: pl.DataFrame, *, of_first: bool = False) -> pl.DataFrame:
    total = curve["known_so_far"][-1]
    cuts, size = np.arange(GROUPS + 1) * total / GROUPS, total / GROUPS
    means = {
        name: np.diff(_sums_below(curve, name, cuts)) / size for name in ("predicted", "actual")
    }
    means = {name: 1 - each[::-1] if of_first else each for name, each in means.items()}
    return pl.DataFrame({"rows": np.full(GROUPS, size), **means})


def thresholds(outcome: Outcome, flagged_class: int, *, as_chance: bool) -> pl.DataFrame | None:
    curve = outcome.curve
    total, seconds = curve["known_so_far"][-1], curve["actual_so_far"][-1]
    flagged = FLAGGED_PERCENTS * total / 100
    if flagged_class:
        cuts = (100 - FLAGGED_PERCENTS) * total / 100
        members, hits = seconds, seconds - _sums_below(curve, "actual", cuts)
        last = np.searchsorted(curve["known_so_far"].to_numpy(), cuts, side="right")
    else:
        members, hits = total - seconds, flagged - _sums_below(curve, "actual", flagged)
        last = np.searchsorted(curve["known_so_far"].to_numpy(), flagged)
    if not members:
        return None
    leads = curve["score"].to_numpy().take(last, mode="clip") * (TIE if flagged_class else -TIE)
    scores = np.exp(-np.logaddexp(0, -leads)) if as_chance else leads
    return pl.DataFrame(
        {
            "flagged_share": FLAGGED_PERCENTS / 100,
            "score": np.full(len(scores), np.nan) if outcome.by_rank else scores,
            "precision": hits / flagged,
            "recall": hits / members,
            "lift": hits / flagged / (members / total),
        },
        nan_to_null=True,
    )
