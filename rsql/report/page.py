"""Filling the report's template."""

from typing import Any

import jinja2
import polars as pl

from rsql._util.display import amount, printable
from rsql.report import charts

RANKED = 20
PROFILED = 6
MOST_CLASSES = 12
NAMES = {"likelihood": "Likelihood model", "bayes": "Bayes model", "additive": "Additive model"}


def render(found: Any) -> str:
    """`found` is an `Analysis`, whose members the template reads by name."""
    values = found.classes["class"]

    def label(name: str) -> pl.Expr:
        return pl.col(name).replace_strict(values, [str(value) for value in values])

    scores = found.importance.with_columns(
        matters=pl.col("attribute").is_in(list(found.directions))
    )
    classes = found.classes.with_columns(label("class")).sort(
        "rows", descending=True, maintain_order=True
    )
    coloured = classes["class"][: len(charts.PALETTE) - 1].to_list()
    others = ["other classes"] if len(classes) > len(coloured) else []
    counts = found.counts.with_columns(label("class"))
    best = min(found.evaluations, key=lambda name: found.evaluations[name].error)
    confusion = found.evaluations[best].confusion
    is_known = confusion is not None and confusion["actual"].dtype == values.dtype != pl.String
    named = [label("actual"), label("predicted")] if is_known else []
    cells = [] if confusion is None else confusion.with_columns(named).rows()
    rules = dict(found.significance.rules().select(label("class"), "conditions").rows())
    shown = classes.head(MOST_CLASSES)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsql.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:z.1%}".format, "grouped": "{:,}".format, "amount": amount}
    return environment.get_template("page.html").render(
        found=found,
        names=NAMES,
        best=best,
        is_number=confusion is None,
        n_attributes=len(scores),
        n_ranked=min(RANKED, len(scores)),
        leading=list(found.directions)[:3],
        ranking=charts.ranking(scores.head(RANKED)),
        legend=list(zip([*coloured, *others], charts.PALETTE, strict=False)),
        shares={
            name: charts.class_shares(counts.filter(attribute=name), coloured)
            for name in scores["attribute"][:PROFILED]
        },
        curve=charts.error_curve(found.curve.with_columns(pl.col("classifier").replace(NAMES))),
        classes=shown.rows(),
        n_classes=len(classes),
        rules=rules,
        confusion={(actual, predicted): count for actual, predicted, count in cells},
    )


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value
