"""What a reviewer checks: lines, standard errors, ranges, and the model of a rate."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import polars as pl

import rsql
from benchmarks import learners, real
from benchmarks.groups import later
from benchmarks.suite import Suite

LEVEL = 0.9


def run(suite: Suite) -> None:
    _linear_truth(suite)
    for task in ("number", "classes"):
        seeds = range(100, 103 if suite.quick else 160)
        share = fmean(each for seed in seeds for each in cells_covered(seed, task))
        text, met = f"{share:.1%}; target 90% to 99%", None if suite.quick else 0.9 <= share <= 0.99
        suite.report.row(f"cells within two standard errors, {task}", text, met=met)
    with suite.skipping("real tables"):
        _ranges(suite)
        _rate(suite)


def _linear_truth(suite: Suite) -> None:
    x = np.random.default_rng(0).lognormal(size=(20_000, 6))
    frame, cut = pl.DataFrame(x).with_columns(y=x @ [3, -2, 1, 0.5, 4, 0]), 15_000
    is_within = ((x[cut:] >= x[:cut].min(axis=0)) & (x[cut:] <= x[:cut].max(axis=0))).all(axis=1)
    found = rsql.table(frame[:cut], "y").fit().evaluate(frame[cut:].filter(is_within)).explained
    text = f"{found:.4f}; target > 0.995"
    suite.report.row("explained of a linear truth", text, met=found > 0.995)


def cells_covered(seed: int, task: str, rows: int = 2000) -> Iterator[bool]:
    """Whether each cell's true effect is within two standard errors. Of three numbers, two are
    correlated. A line's truth is taken at its start, and a step's over its rows."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    frame = pl.DataFrame({"line": a, "bend": 0.6 * a + 0.8 * b, "wave": c})
    truths = {"line": lambda x: 0.8 * x, "bend": np.abs, "wave": lambda x: np.sin(1.5 * x)}
    for name, count in (("few", 5), ("many", 25)):
        frame = frame.with_columns(pl.Series(name, random.integers(0, count, rows)))
        truths[name] = random.normal(0, 0.6, count).take
    score = sum(truth(frame[name].to_numpy()) for name, truth in truths.items())
    y = (
        score + random.normal(size=rows)
        if task == "number"
        else score > random.logistic(1, size=rows)
    )
    table = rsql.table(frame.with_columns(y=y), "y", categorical=["few", "many"], derive=False)
    model = table.fit(interactions=0)
    means = model.predict(frame, contributions=True).select("^contribution_.*$").mean()
    for cell in (
        model.terms()
        .filter(pl.col("class").ne_missing(False) if model.classes else True, pl.col("rows") > 0)
        .to_dicts()
    ):
        (name,), (label,) = cell["attributes"], cell["values"]
        x, truth = frame[name].to_numpy(), truths[name]
        if cell["low"] is None:
            own = truth(int(label))
        else:
            inside = x[(x >= cell["low"]) & (x < cell["high"])]
            own = truth(cell["low"]) if cell["slope"] else truth(inside).mean()
        found = cell["contribution"] - means[f"contribution_{name}"].item()
        yield abs(found - (own - truth(x).mean())) <= 2 * cell["standard_error"]


def _ranges(suite: Suite) -> None:
    row, ratios = suite.report.row, []
    for name in ("concrete",) if suite.quick else real.ordinary_names():
        if (split := real.split(name)).task != "regression":
            continue
        y, ends = split.test["target"].to_numpy(), _ours(split, None)
        text = f"cover {_cover(y, *ends):.1%}; target 87% to 93%"
        if not suite.quick:
            with suite.skipping("lightgbm"):
                theirs = learners.lightgbm_range(split, LEVEL)
                ratios.append(_interval_score(y, *ends) / _interval_score(y, *theirs))
                text += f". LightGBM's {_cover(y, *theirs):.1%}; score {ratios[-1]:.2f} of theirs"
        row(f"{name:<15}", text, met=0.87 <= _cover(y, *ends) <= 0.93)
    if ratios:
        text = f"{fmean(ratios):.2f} of LightGBM's; target <= 1"
        row("mean interval score", text, met=fmean(ratios) <= 1)
    for name in () if suite.quick else later.TABLES:
        split, time = real.later_split(name)
        if split.task == "regression":
            cover = _cover(split.test["target"].to_numpy(), *_ours(split, time))
            row(f"{name:<15}", f"cover on later rows {cover:.1%}")


def _ours(split: real.Split, time: str | None) -> np.ndarray:
    model = rsql.table(split.train, "target", task="regression", order_by=time).fit(intervals=True)
    return model.predict(split.test, interval=LEVEL)[:, -2:].to_numpy().T


def _cover(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    return float(((low <= y) & (y <= high)).mean())


def _interval_score(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """Gneiting and Raftery's: the width, and a price for each miss."""
    return float((high - low + 2 / (1 - LEVEL) * ((low - y).clip(0) + (y - high).clip(0))).mean())


def _rate(suite: Suite) -> None:
    train, test, _ = real.split("county_murders")
    model = rsql.table(train, "target", exposure="popul", order_by=None).fit()
    found = model.evaluate(test).explained
    text = f"{found:.3f}; target >= 0.76"
    suite.report.row("deviance removed on county_murders", text, met=found >= 0.76)
