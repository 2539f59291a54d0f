"""Tables that run over time: what a model explains of later rows, and what `analyze` stated."""

from __future__ import annotations

from statistics import fmean

import polars as pl

import rsql
from benchmarks import learners, real
from benchmarks.suite import Suite

TABLES = (
    "flights_late",
    "email_spam",
    "bikeshare",
    "chicago_riders",
    "elec_demand",
    "grocery_sales",
)
# Its years are too few for the means, but it has a time too.
OTHERS = ("ames",)
LEAST_MEAN, LEAST, MOST_OVERSTATED = 0.60, -0.01, 0.05


def run(suite: Suite) -> None:
    row, tables = suite.report.row, {}
    for name in ("email_spam",) if suite.quick else (*TABLES, *OTHERS):
        tables[name] = figures = _figures(suite, *real.later_split(name))
        row(f"{name:<15}", "  ".join(f"{k} {x:.3f}" for k, x in figures.items()), **figures)
    if suite.quick:
        return
    six = [tables[name] for name in TABLES]
    means = {key: fmean(each[key] for each in six) for key in six[0]}
    text = "  ".join(f"{key} {mean:.3f}" for key, mean in means.items())
    row("mean explained", f"{text}; target >= {LEAST_MEAN}", met=means["ours"] >= LEAST_MEAN)
    worst, excess = min(each["ours"] for each in six), means["stated"] - means["ours"]
    row("least explained", f"{worst:.3f}; target >= {LEAST}", met=worst >= LEAST)
    text = f"{excess:+.3f}; target <= {MOST_OVERSTATED}"
    row("stated, less what later rows show", text, met=excess <= MOST_OVERSTATED)


def _figures(suite: Suite, split: real.Split, time: str) -> dict[str, float]:
    """A time that is a plain number has to be named."""
    order = "auto" if split.train[time].dtype.is_temporal() else time
    table = rsql.table(split.train, "target", task=split.task, order_by=order)
    figures = {"ours": table.fit().evaluate(split.test).explained}
    figures["stated"] = table.analyze().evaluations["additive"].explained
    shuffled = rsql.table(split.train, "target", task=split.task, order_by=None)
    figures["as if shuffled"] = shuffled.fit().evaluate(split.test).explained
    if not suite.quick:
        with suite.skipping("lightgbm"):
            parted = real.Split(*map(_with_parts, split[:2]), split.task)
            figures["lightgbm"] = learners.explained(split, learners.lightgbm(parted))
    return figures


def _with_parts(frame: pl.DataFrame) -> pl.DataFrame:
    """The parts of dates that rsql reads."""
    dates, clocks = pl.selectors.date() | pl.selectors.datetime(), pl.selectors.datetime()
    parts = dates.dt.weekday(), dates.dt.day(), dates.dt.ordinal_day(), clocks.dt.hour()
    return frame.with_columns(each.name.suffix(f" {k}") for k, each in enumerate(parts))
