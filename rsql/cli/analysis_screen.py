"""What `rsql analyze` prints, in the order in which a reader needs it, and the same as JSON."""

import sys
from typing import Any

import polars as pl

from rsql import Analysis, Evaluation
from rsql._util.display import amount, share
from rsql.additive.selection import FALLS_SHORT
from rsql.cli import printing, screens
from rsql.cli.printing import heading, say, shortened
from rsql.cli.screens import percent, some
from rsql.errors import plural

WIDTH = 80
SHOWN = 8
OVERLAPS = 2
BAR = 10
NAME_WIDTH = 24
MODELS = {"additive": "additive model", "likelihood": "papers' classifier", "bayes": "naive Bayes"}


def show(found: Analysis) -> None:
    with printing.at_most(WIDTH):
        _title(found)
        for warning in found.warnings:
            say()
            say(f"Warning: {warning}", "bold red")
        _columns_that_matter(found)
        _few_that_are_enough(found)
        _predictions(found)
        _exact_reduct(found)
        printing.notes(found._main_notes)


def _is_number(found: Analysis) -> bool:
    return any(each.error is None for each in found.evaluations.values())


def _title(found: Analysis) -> None:
    largest = found.classes.sort("rows", descending=True, maintain_order=True)
    shares = [f"{label} {share(rows / found.n_rows)}" for label, rows in largest.rows()]
    size = f"{plural(found.n_rows, 'row')}, {plural(len(found.importance), 'column')}"
    say(f"{size}. Target: {found.target} ({'a number' if _is_number(found) else some(shares, 4)})")


def _columns_that_matter(found: Analysis) -> None:
    count, width = len(found.directions), len(found.importance)
    if not count:
        heading("Which columns matter")
        say("Alone, none does better than chance.", indent=2)
        return
    heading("Which columns matter", "the share of the uncertainty that each removes alone")
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    leading = found.importance.head(min(count, SHOWN)).select("attribute", "information").rows()
    names = [shortened(name, NAME_WIDTH) for name, _ in leading]
    room = WIDTH - max(map(printing.width_of, names)) - BAR - len("    100.0%    ")
    rows = [
        (
            shown,
            percent(removed),
            block * round(BAR * removed / leading[0][1]),
            shortened(found.directions[name], room),
        )
        for shown, (name, removed) in zip(names, leading, strict=True)
    ]
    printing.table(None, rows, right=[1])
    rest = [f"{count - SHOWN:,} more: see `rsql importance`."] if count > SHOWN else []
    rest += [f"No better than chance: {plural(width - count, 'column')}."] if count < width else []
    _overlaps(found, {name for name, _ in leading})
    if rest:
        say(" ".join(rest), "dim", 2)


def _overlaps(found: Analysis, listed: set[str]) -> None:
    repeats: dict[str, list[str]] = {}
    for name, better in found.overlaps:
        if name in listed:
            repeats.setdefault(better, []).append(name)
    for better, names in list(repeats.items())[:OVERLAPS]:
        say(f"{some(names, 3)} overlap{'s' * (len(names) == 1)} with {better}", "dim", 2)


def _few_that_are_enough(found: Analysis) -> None:
    if few := found.selection:
        rows = plural(few.n_rows, "row")
        where = f"on {rows} that took no part in the choice" if found.folds else "on the test table"
        heading("Which few are enough", where)
        screens.selection(few, len(found.importance))
        if FALLS_SHORT in few.notes:
            say(
                "Not enough: these fall clearly short. For more, use `rsql select --top`.", indent=2
            )


def _predictions(found: Analysis) -> None:
    judged = {name: found.evaluations[key] for key, name in MODELS.items() if key in found.models}
    first = next(iter(judged.values()))
    method = f"{found.folds}-fold cross-validation"
    if found.order_by is not None:
        method = f"{found.folds} folds in order of {found.order_by}"
    elif not found.folds:
        method = f"on the test table's {plural(first.n_rows, 'row')}"
    heading("How well all the columns predict", method)
    columns = _number_figures(first) if _is_number(found) else _class_figures(found, judged)
    rows = zip([*judged, "guessing"], *columns.values(), strict=True)
    printing.table(["", *columns], rows, right=range(1, len(columns) + 1))


def _number_figures(judged: Evaluation) -> dict[str, list[str]]:
    left = 1 - (judged.explained or 0)
    guessing = amount((judged.rmse or 0) / left**0.5) if left > 1e-6 and judged.explained else ""
    return {
        "explained": [percent(judged.explained), percent(0)],
        "RMSE": [amount(judged.rmse), guessing],
        "MAE": [amount(judged.mae), ""],
    }


def _class_figures(found: Analysis, judged: dict[str, Evaluation]) -> dict[str, list[str]]:
    """Each column's figures for the models, and then for always naming the commonest class."""
    every = list(judged.values())
    rarest = found.classes.sort("rows", maintain_order=True)["class"][0]
    columns = {
        "explained": [*(percent(each.explained) for each in every), percent(0)],
        "error": [*(percent(each.error) for each in every), percent(every[0].baseline_error)],
    }
    if len(found.classes) > 2:
        per_class = every[0].per_class
        assert per_class is not None
        guessing = 1 - 1 / len(per_class.filter(pl.col("rows") > 0))
        means = [*(percent(each.balanced_error) for each in every), percent(guessing)]
        return columns | {"mean error of a class": means}
    if every[0].auc is None:
        return columns
    auc = {"AUC": [*(f"{each.auc:.3f}" for each in every), "0.500"]}
    if not found._has_rare_class:
        return columns | auc
    caught = f"{shortened(str(rarest), 12)} caught in top tenth"
    return auc | {caught: [*map(_caught, every), percent(0.1)]} | columns


def _caught(judged: Evaluation) -> str:
    flagged = judged.thresholds
    return "" if flagged is None else percent(flagged.filter(flagged_share=0.1)["recall"].item())


def _exact_reduct(found: Analysis) -> None:
    if found._has_telling_reduct:
        exact = found.reduct
        settled = f"settles the class of {exact.dependency:.1%} of these rows, as all columns do"
        heading("Exact reduct", settled)
        say(some(exact.attributes), "cyan", 2)


def as_json(found: Analysis) -> dict[str, Any]:
    return {
        "target": found.target,
        "n_rows": found.n_rows,
        "classes": found.classes,
        "warnings": found.warnings,
        "importance": found.importance,
        "directions": found.directions,
        "selection": found.selection and screens.selection_json(found.selection),
        "attributes": found.significance.scores,
        "overlaps": [{"attribute": name, "overlaps_with": other} for name, other in found.overlaps],
        "reduct": screens.reduct_json(found.reduct),
        "approximate_reduct": found.approximate and screens.reduct_json(found.approximate),
        "why_approximate": found.why_approximate,
        "folds": found.folds,
        "order_by": found.order_by,
        "models": {
            name: {
                "attributes": model.attributes,
                **screens.evaluation_json(found.evaluations[name]),
            }
            for name, model in found.models.items()
        },
        "notes": found.notes,
    }
