"""The additive model's accuracy on real tables, on the papers' tables, and at scale."""

from __future__ import annotations

import math
import time
from statistics import fmean, median

import numpy as np
import polars as pl

import rsql
from benchmarks import answers, learners, real, workloads
from benchmarks.job import Job
from benchmarks.suite import Suite
from benchmarks.workloads import TARGET

QUICK_TABLES = ("credit_data", "concrete")
# EBM takes minutes on more rows.
EBM_ROWS = 10_000
EBM_RATIO = 20
# With steps alone, those terms have four times as many cells.
LEAST_MEAN, MOST_CELLS = 0.478, 1952
KHIOPS_TABLES = (
    "adult",
    "german_credit",
    "pima",
    "australian",
    "heart",
    "ionosphere",
    "vehicle",
    "segment",
    "yeast",
    "wine",
)
Figures = dict[str, float]


def run(suite: Suite) -> None:
    with suite.skipping("real tables"):
        _real_tables(suite)
    with suite.skipping("the papers' tables"):
        _papers_tables(suite)
    _shops(suite)


def _real_tables(suite: Suite) -> None:
    tables = {}
    for name in QUICK_TABLES if suite.quick else real.ordinary_names():
        tables[name] = figures = _figures(suite, real.split(name))
        text = "  ".join(f"{key} {value:.3g}" for key, value in figures.items())
        suite.report.row(f"{name:<14}", text, table=name, **figures)
    row, every = suite.report.row, list(tables.values())
    gap, name = min((each["ours"] - each["linear"], name) for name, each in tables.items())
    row("worst against linear", f"{gap:+.3f} on {name}; target >= -0.02", met=gap >= -0.02)
    terms = median(each["terms"] for each in every)
    row("median terms", f"{terms:g}; target <= 30", met=terms <= 30)
    if not suite.quick:
        mean, cells = fmean(x["ours"] for x in every), sum(x["cells"] for x in every)
        row("mean explained", f"{mean:.4f}; target >= {LEAST_MEAN}", met=mean >= LEAST_MEAN)
        text = f"{cells:,}; target <= {MOST_CELLS:,}"
        row("cells in the terms of single numbers", text, met=cells <= MOST_CELLS)
    for peer in ("linear", "lightgbm", "catboost", "ebm"):
        if both := [each for each in every if peer in each]:
            ours, theirs, seconds, their_seconds = (
                fmean(each[key] for each in both) for key in ("ours", peer, "ours s", f"{peer} s")
            )
            text = f"{ours:.4f} against {theirs:.4f}, in {seconds / their_seconds:.2f}x the time"
            met = ours >= theirs - 0.005 if peer == "lightgbm" else None
            row(f"mean explained on {len(both)} tables, against {peer}", text, met=met)
            if peer == "ebm":
                text = f"{their_seconds / seconds:.0f}x faster; target >= {EBM_RATIO}x, goal 100x"
                row("  their fits in all", text, met=their_seconds >= EBM_RATIO * seconds)


def _figures(suite: Suite, split: real.Split) -> Figures:
    start = time.perf_counter()
    model = rsql.table(split.train, "target", task=split.task, order_by=None).fit_additive()
    figures = {"ours s": time.perf_counter() - start, "terms": model.terms()["term"].n_unique()}
    binned = model.terms().filter(pl.col("low").is_not_null().any().over("term"))
    figures["cells"] = len(binned) // max(len(model.classes), 1)
    if split.task == "regression":
        predicted = model.predict(split.test)["prediction"].to_numpy()
    else:
        scored = model.predict(split.test, probabilities=True)
        predicted = scored[:, -len(model.classes) :].to_numpy()
    figures["ours"] = learners.explained(split, predicted)
    stated = model.evaluate(split.test).explained
    answers.require(math.isclose(stated, figures["ours"], abs_tol=1e-9), stated)
    is_small = len(split.train) + len(split.test) <= EBM_ROWS
    for peer in (
        ["linear"] if suite.quick else ["linear", "lightgbm", "catboost", *["ebm"] * is_small]
    ):
        with suite.skipping(peer):
            start = time.perf_counter()
            figures[peer] = learners.explained(split, getattr(learners, peer)(split))
            figures[f"{peer} s"] = time.perf_counter() - start
    return figures


def _papers_tables(suite: Suite) -> None:
    catalogue, errors = real.catalogue(), {}
    for name in ("exactly", *(() if suite.quick else KHIOPS_TABLES)):
        with rsql.table(real.file(catalogue[name]["file"]), TARGET) as table:
            errors[name] = table.cross_validate(folds=5, classifier="additive").error
    exactly = errors.pop("exactly")
    suite.report.row("5-fold error on exactly", f"{exactly:.1%}; target < 2%", met=exactly < 0.02)
    if errors:
        mean, each = fmean(errors.values()), ", ".join(f"{n} {e:.1%}" for n, e in errors.items())
        text = f"{mean:.2%}; target < 17.6% ({each})"
        suite.report.row("mean 5-fold error on ten tables", text, met=mean < 0.176, **errors)


def _shops(suite: Suite) -> None:
    """The model learns from the first 12 million rows, and is judged on a million more."""
    rows, tested = suite.rows(12_000_000), suite.rows(1_000_000)
    path, saved = workloads.shops(rows), workloads.FOLDER / "shops-model.json"
    options = {"model": str(saved), "exclude": "log_odds"}
    job = Job(
        "ours.fit_additive",
        path,
        options,
        warm_up=workloads.shops(workloads.WARM_UP_ROWS),
        slow=True,
    )
    suite.measure(
        f"fit_additive, shops({rows:,})",
        job,
        lambda used: answers.require({"x0", "x1", "x2"} <= set(used), used),
        max_bytes=1.5e9,
    )
    later = pl.scan_parquet(workloads.shops(rows + tested)).tail(tested).collect()
    found = rsql.load(saved).evaluate(later)
    signs = np.where(later[TARGET].to_numpy() == "c1", 1, -1)
    true_loss = np.logaddexp(0, -signs * later["log_odds"].to_numpy()).mean()
    share = found.explained / (1 - true_loss * (1 - found.explained) / found.log_loss)
    text = f"{share:.1%} of what the true probabilities explain; target >= 97%"
    suite.report.row(f"shops({rows:,})", text, met=None if suite.quick else share >= 0.97)
