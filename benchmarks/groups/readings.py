"""What readings add on tables with dates and text, and what they cost on the others."""

from __future__ import annotations

import time
from statistics import fmean

import rsql
from benchmarks import learners, real
from benchmarks.suite import Suite

TABLES = ("chicago_riders", "elec_demand", "grocery_sales", "college_earnings", "film_ratings")
QUICK_TABLES = ("college_earnings",)
TARGET, MOST_LOST = 0.66, 0.01


def run(suite: Suite) -> None:
    with suite.skipping("tables with dates and text"):
        _rich_tables(suite)
    with suite.skipping("other tables"):
        _other_tables(suite)


def _fitted(split: real.Split, **options: object) -> tuple[float, float]:
    """What it explains of the test rows, and the seconds that it takes to fit."""
    start = time.perf_counter()
    model = rsql.table(split.train, "target", task=split.task, **options).fit()
    seconds = time.perf_counter() - start
    return model.evaluate(split.test).explained, seconds


def _rich_tables(suite: Suite) -> None:
    tables = []
    for name in QUICK_TABLES if suite.quick else TABLES:
        split = real.rich_split(name)
        figures = {"ours": _fitted(split, derive=True)[0], "plain": _fitted(split, derive=False)[0]}
        if not suite.quick:
            with suite.skipping("skrub"):
                figures["skrub"] = learners.explained(split, learners.skrub(split))
        tables.append(figures)
        suite.report.row(name, "  ".join(f"{k} {x:.3f}" for k, x in figures.items()), **figures)
    means = {key: fmean(each[key] for each in tables) for key in tables[-1]}
    text = "  ".join(f"{key} {mean:.3f}" for key, mean in means.items()) + f"; target >= {TARGET}"
    suite.report.row("mean explained", text, met=None if suite.quick else means["ours"] >= TARGET)


def _other_tables(suite: Suite) -> None:
    for name in ("concrete",) if suite.quick else real.real_names():
        split = real.split(name)
        runs = [
            [_fitted(split, derive=x, order_by=None) for x in (True, False)]
            for _ in range(suite.repeats)
        ]
        gain = runs[0][0][0] - runs[0][1][0]
        ratio = min(run[0][1] for run in runs) / min(run[1][1] for run in runs)
        text = f"{gain:+.4f} explained, target >= -{MOST_LOST}; in {ratio:.2f}x the time"
        suite.report.row(name, text, met=gain >= -MOST_LOST, gain=gain, ratio=ratio)
