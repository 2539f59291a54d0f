"""What the commands print for a person, and the same as JSON."""

import sys
from dataclasses import fields
from typing import Any

import polars as pl

from rsql import Analysis, Evaluation, Reduct
from rsql._util.display import amount
from rsql.cli import printing
from rsql.cli.printing import heading, say
from rsql.errors import plural

SHOWN = 10
BAR = 20
MOST_CLASSES = 12
MODEL_NAMES = {
    "likelihood": "likelihood model",
    "bayes": "Bayes model",
    "additive": "additive model",
}


def some(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "(none)"


def analysis(found: Analysis) -> None:
    scores = found.significance.scores
    largest = found.classes.sort("rows", descending=True, maintain_order=True)
    shares = some([f"{label} {rows / found.n_rows:.0%}" for label, rows in largest.rows()], 5)
    size = f"{plural(found.n_rows, 'row')}, {plural(len(scores), 'column')}"
    is_number = any(each.error is None for each in found.evaluations.values())
    say(f"{size}. Target: {found.target} ({'a number' if is_number else shares})")

    heading("Which columns matter")
    repeats = {name: f"overlaps with {other}" for name, other in found.overlaps}
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    leading = scores.head(SHOWN).select("attribute", "adjusted", "significance")
    ranking = [
        (name, adjusted, block * round(BAR * max(adjusted, 0)), raw, repeats.get(name))
        for name, adjusted, raw in leading.rows()
    ]
    printing.table(["column", "score", "", "raw", ""], ranking)
    legend = "0 is no better than chance, 1 tells the class. Raw is before allowing for chance."
    more = f" {len(scores) - SHOWN:,} more: see `rsql rank`." if len(scores) > SHOWN else ""
    say(legend + more, "dim", 2)

    heading("Which few are enough")
    exact = found.reduct
    if found.approximate is None:
        say(some(exact.attributes), "cyan", 2)
        settled = f"settle the class of {exact.dependency:.1%} of the rows"
        say(f"These {len(exact.attributes)} {settled}, as all the columns do.", indent=2)
    else:
        say(f"{some(found.approximate.attributes)}   (allowing for noise)", "cyan", 2)
        say(str(found.why_approximate), "dim", 2)
        if exact.attributes:
            say(f"It takes {len(exact.attributes)}: {some(exact.attributes, 8)}.", "dim", 2)

    heading(f"How well they predict ({found.folds}-fold cross-validation)")
    if is_number:
        judged, used = found.evaluations["additive"], some(found.models["additive"].attributes, 3)
        figures = f"{judged.explained:.1%}", amount(judged.rmse), amount(judged.mae)
        header = ["", "explained", "RMSE", "MAE", "columns used"]
        printing.table(header, [("additive model", *figures, used)], right=[1, 2, 3])
        return
    rows = [
        (MODEL_NAMES[name], f"{each.error:.1%}", each.auc, some(found.models[name].attributes, 3))
        for name, each in found.evaluations.items()
    ]
    baseline = f"{found.evaluations['likelihood'].baseline_error:.1%}"
    rows.append(("baseline", baseline, None, f"always says {largest['class'][0]}"))
    header = ["", "error", "" if rows[0][2] is None else "AUC", "columns used"]
    printing.table(header, rows, right=[1])


def analysis_json(found: Analysis) -> dict[str, Any]:
    return {
        "target": found.target,
        "n_rows": found.n_rows,
        "classes": found.classes,
        "attributes": found.significance.scores,
        "overlaps": [{"attribute": name, "overlaps_with": other} for name, other in found.overlaps],
        "reduct": reduct_json(found.reduct),
        "approximate_reduct": found.approximate and reduct_json(found.approximate),
        "why_approximate": found.why_approximate,
        "folds": found.folds,
        "models": {
            name: {"attributes": model.attributes, **evaluation_json(found.evaluations[name])}
            for name, model in found.models.items()
        },
        "notes": found.notes,
    }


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
