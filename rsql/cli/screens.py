"""What the commands print for a person, and the same as JSON."""

from dataclasses import fields
from typing import Any

import polars as pl

from rsql import Evaluation, Reduct, Selection
from rsql._util.display import amount
from rsql.cli import printing
from rsql.cli.printing import say
from rsql.errors import plural

MOST_CLASSES = 12
MODEL_NAMES = {
    "likelihood": "likelihood model",
    "bayes": "Bayes model",
    "additive": "additive model",
}


def some(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "(none)"


def reduct_json(reduct: Reduct) -> dict[str, Any]:
    proven = {} if reduct.optimal is None else {"optimal": reduct.optimal}
    return {"attributes": reduct.attributes, "dependency": reduct.dependency, **proven}


def evaluation(found: Evaluation) -> None:
    if found.per_class is None or found.confusion is None:
        _number_evaluation(found)
        return
    error = f"Error {found.error:.1%} on {plural(found.n_rows, 'row')}"
    say(f"{error}; the baseline errs {found.baseline_error:.1%}.", "bold")
    figures = [f"Balanced error {found.balanced_error:.1%}"]
    figures += [f"AUC {found.auc:.3f}"] if found.auc is not None else []
    if found.explained is not None:
        figures.append(f"log loss {found.log_loss:.3f} ({found.explained:.1%} explained)")
    if abs((found.penalty or 0) - (found.error or 0)) > 1e-12:
        figures.append(f"penalty {found.penalty:.3f} a row")
    say(", ".join(figures) + ".")
    say()
    printing.frame(found.per_class.with_columns(pl.col("class").cast(pl.String)))
    counts = {(str(actual), str(predicted)): n for actual, predicted, n in found.confusion.rows()}
    labels = list(dict.fromkeys([*(pair[0] for pair in counts), *(pair[1] for pair in counts)]))
    if len(labels) <= MOST_CLASSES:
        say()
        rows = [(actual, *(counts.get((actual, each), 0) for each in labels)) for actual in labels]
        printing.table(["actual \\ predicted", *labels], rows)


def _number_evaluation(found: Evaluation) -> None:
    errors = f"RMSE {amount(found.rmse)} and MAE {amount(found.mae)}"
    explained = "" if found.explained is None else f", which explains {found.explained:.1%}"
    say(f"{errors} on {plural(found.n_rows, 'row')}{explained}.", "bold")
    say()
    assert found.calibration is not None
    means = enumerate(found.calibration.select("predicted", "actual").rows(), 1)
    rows = [(tenth, amount(predicted), amount(actual)) for tenth, (predicted, actual) in means]
    printing.table(["tenth", "mean predicted", "mean actual"], rows, right=[1, 2])


def evaluation_json(found: Evaluation) -> dict[str, Any]:
    return {each.name: getattr(found, each.name) for each in fields(found) if each.name != "notes"}


def selection(few: Selection, width: int) -> None:
    """Its columns, and their figures beside those of all the `width` columns."""
    if count := len(few.attributes):
        say(some(few.attributes), "cyan", 2)
    rows = [
        ({0: "none", 1: "this one"}.get(count, f"these {count:,}"), few.explained, few.error),
        (f"all {width:,}", few.explained_all, few.error_all),
    ]
    header = ["", "explained", "" if few.error is None else "error"]
    printing.table(header, [(name, *map(percent, shares)) for name, *shares in rows], right=[1, 2])


def selection_json(few: Selection) -> dict[str, Any]:
    return {each.name: getattr(few, each.name) for each in fields(few) if each.name != "notes"}


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:z.1%}"
