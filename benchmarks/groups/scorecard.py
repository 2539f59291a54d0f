"""A small scorecard on the real tables of two classes, beside optbinning's."""

from __future__ import annotations

import time
from statistics import fmean

from sklearn.metrics import roc_auc_score

import rsql
from benchmarks import answers, learners, real
from benchmarks.suite import Suite

MOST_ATTRIBUTES, MOST_BINS = 12, 6


def run(suite: Suite) -> None:
    splits = {name: real.split(name) for name in real.real_names()}
    binary = {name: s for name, s in splits.items() if s.train["target"].n_unique() == 2}
    tables, row = [], suite.report.row
    if not suite.quick:  # so that neither side's imports count; ours wait for a large table
        _figures(suite, max(binary.values(), key=lambda split: len(split.train)))
    for name in ["credit_data"] if suite.quick else binary:
        tables.append(figures := _figures(suite, binary[name]))
        text = "  ".join(f"{key} {value:.3g}" for key, value in figures.items())
        row(f"{name:<14}", text, table=name, **figures)
    if "optbinning" in tables[0]:
        keys = ("ours", "optbinning", "ours s", "optbinning s")
        ours, theirs, seconds, their_seconds = (fmean(t[key] for t in tables) for key in keys)
        text = f"{ours:.4f} against {theirs:.4f}; target >= -0.005"
        row("mean held-out AUC", text, met=ours >= theirs - 0.005)
        ratio = their_seconds / seconds
        row("fitting, in total", f"{ratio:.1f}x faster; target >= 5x", met=ratio >= 5)


def _figures(suite: Suite, split: real.Split) -> dict[str, float]:
    good = split.train["target"].max()
    is_good, start = split.test["target"] == good, time.perf_counter()
    table = rsql.table(split.train, "target", order_by=None)
    model = table.fit_additive(interactions=0, max_terms=MOST_ATTRIBUTES, max_bins=MOST_BINS)
    card = model.scorecard(good)
    seconds, bins = time.perf_counter() - start, card.table.drop_nulls("value")["attribute"]
    answers.require(bins.n_unique() <= MOST_ATTRIBUTES, bins)
    answers.require(bins.unique_counts().max() <= MOST_BINS, bins)
    scores = card.score(split.test, output="rsql score")["rsql score"]
    figures = {"ours": roc_auc_score(is_good, scores), "ours s": seconds}
    figures |= {"attributes": len(model.attributes), "of": split.train.width - 1}
    if not suite.quick:
        with suite.skipping("optbinning"):
            chances, seconds = learners.optbinning(split, good)
            figures |= {"optbinning": roc_auc_score(is_good, chances), "optbinning s": seconds}
    return figures
