"""Validation, analysis, prediction and drift."""

from __future__ import annotations

from typing import Any

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.prediction import Prediction
from benchmarks.suite import Ratio, Suite

TERMS = 30
QUICK_ANALYSIS_ROWS = 1_000  # its additive fits would take most of a quick run


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path, name = workloads.mixed(rows), f"mixed({rows:,})"
    ranking, validate = Job("ours.significance", path), Job("ours.validate", path)
    suite.compare(
        Ratio(f"10 folds, {name}, against significance", validate, ranking, _learns, 4, 2)
    )
    _analysis(suite, "mixed", target=12, goal=5)
    if not suite.quick:
        _analysis(suite, "summed", target=12, goal=5)
    prediction = Prediction(path)
    suite.compare(
        Ratio(
            f"predict, {name}, against a scan of its columns",
            prediction.job(path),
            Job("in_duckdb.scan", path, {"columns": prediction.model.attributes}),
            lambda predicted, _: prediction.check(path, predicted),
            target=4,
            goal=2,
        )
    )
    _additive_scoring(suite)


def _additive_scoring(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path, name = workloads.spread(rows), f"an additive model of {TERMS} terms, spread({rows:,})"
    prediction = Prediction(path, TERMS)
    predict, scan = (
        prediction.job(path),
        Job("in_duckdb.scan", path, {"columns": prediction.model.attributes}),
    )
    suite.compare(
        Ratio(
            f"predict, {name}, against a scan of its columns",
            predict,
            scan,
            lambda predicted, _: prediction.check(path, predicted),
            target=4,
            goal=2,
        ),
        Ratio(
            f"drift, {name}, against predict",
            prediction.job(path, "drift"),
            predict,
            lambda psi, _: answers.require(psi < 1e-9, psi),  # these are its training rows
            target=2,
            goal=1.2,
        ),
    )


def _analysis(suite: Suite, workload: str, target: float, goal: float) -> None:
    rows = QUICK_ANALYSIS_ROWS if suite.quick else 5_000_000
    path = getattr(workloads, workload)(rows)

    def agree(analysis: dict[str, Any], scores: answers.Scores) -> None:
        answers.same_scores(analysis["significance"], scores)
        answers.exact_reduct(path, analysis["reduct"])
        for errors in analysis["errors"]:
            _learns(errors, scores)

    label = f"analyze, {workload}({rows:,}), against significance"
    analyze, ranking = Job("ours.analyze", path), Job("ours.significance", path)
    suite.compare(Ratio(label, analyze, ranking, agree, target, goal))
    columns = len(suite.latest(analyze).answer["reduct"])
    suite.report.row("  its reduct", f"{columns} columns")


def _learns(errors: dict[str, float], scores: answers.Scores) -> None:
    answers.planted_lead(scores)
    answers.require(errors["error"] < errors["baseline"], errors)
