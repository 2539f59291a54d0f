"""The cross-validated error of each classifier on the public tables."""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import rsql
from benchmarks import answers, naive_bayes, real
from benchmarks.report import Report
from benchmarks.suite import Suite
from benchmarks.workloads import TARGET

FOLDS = 10
MIN_ROWS = 200
QUICK_TABLES = ("heart", "vote")
CLASSIFIERS = {
    "default": {"classifier": "likelihood"},
    "paper": {"selection": "paper"},
    "bayes": {"classifier": "bayes"},
}
Figures = dict[str, float]


def run(suite: Suite) -> None:
    catalogue = real.catalogue()
    large = [name for name, entry in catalogue.items() if entry["rows"] >= MIN_ROWS]
    tables = {}
    for name in QUICK_TABLES if suite.quick else large:
        tables[name] = _figures(catalogue[name])
        _report(suite.report, name, tables[name])
    means = {key: fmean(each[key] for each in tables.values()) for key in tables[name]}
    _report(suite.report, "mean", means)
    if not suite.quick:
        _judge(suite.report, tables, means)


def _figures(entry: Mapping[str, Any]) -> Figures:
    path = real.file(entry["file"])
    with rsql.table(path, TARGET, categorical=entry["categorical_as_numbers"]) as table:
        results = {
            name: table.cross_validate(folds=FOLDS, **options)
            for name, options in CLASSIFIERS.items()
        }
    majority = 1 - max(entry["class_counts"].values()) / entry["rows"]
    for result in results.values():
        answers.require(math.isclose(result.baseline_error, majority), result.baseline_error)
    return {
        **{name: result.error for name, result in results.items()},
        "scikit-learn": naive_bayes.error(path, entry["numeric"], FOLDS),
        "majority": majority,
        "standard_error": math.sqrt(majority * (1 - majority) / entry["rows"]),
        "bayes_attributes": fmean(results["bayes"].per_fold["n_attributes"]),
        "attributes": entry["attributes"],
    }


def _report(report: Report, name: str, figures: Figures) -> None:
    errors = [f"{key} {figures[key]:5.1%}" for key in (*CLASSIFIERS, "scikit-learn", "majority")]
    used = f"bayes uses {figures['bayes_attributes']:.1f} of {figures['attributes']:.3g} attributes"
    report.row(f"{name:<24}", "  ".join([*errors, used]), table=name, **figures)


def _judge(report: Report, tables: Mapping[str, Figures], means: Figures) -> None:
    report.row(
        "default errs less than paper",
        f"{means['default']:.2%} against {means['paper']:.2%}",
        met=means["default"] < means["paper"],
    )
    report.row(
        "bayes errs no more than scikit-learn, with fewer attributes",
        f"{means['bayes']:.2%} against {means['scikit-learn']:.2%}, "
        f"with {means['bayes_attributes']:.1f} against {means['attributes']:.1f}",
        met=means["bayes"] <= means["scikit-learn"]
        and means["bayes_attributes"] < means["attributes"],
    )
    worse = [
        f"{classifier} on {name}"
        for name, figures in tables.items()
        for classifier in ("default", "bayes")
        if figures[classifier] > figures["majority"] + 2 * figures["standard_error"]
    ]
    label = "worse than the majority by over two standard errors"
    report.row(label, ", ".join(worse) or "none", met=not worse)
