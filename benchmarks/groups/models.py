"""Validation, analysis and prediction."""

from __future__ import annotations

from typing import Any

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.prediction import Prediction
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path, name = workloads.mixed(rows), f"mixed({rows:,})"
    ranking, validate, analyze = (
        Job(f"ours.{each}", path) for each in ("significance", "validate", "analyze")
    )
    suite.compare(
        Ratio(f"10 folds, {name}, against significance", validate, ranking, _learns, 4, 2),
        Ratio(f"analyze, {name}, against significance", analyze, ranking, _analyzes, 12, 5),
    )
    _summed(suite, rows)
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


def _summed(suite: Suite, rows: int) -> None:
    path = workloads.summed(rows)
    analyze, ranking = Job("ours.analyze", path), Job("ours.significance", path)
    columns = len(analyze.answer()["reduct"])

    def agree(analysis: dict[str, Any], scores: answers.Scores) -> None:
        _analyzes(analysis, scores)
        answers.exact_reduct(path, analysis["reduct"])
        answers.require(len(analysis["reduct"]) == columns, analysis["reduct"])

    label = f"analyze with a reduct of {columns} columns, summed({rows:,}), against significance"
    suite.compare(Ratio(label, analyze, ranking, agree, target=25, goal=10))


def _analyzes(analysis: dict[str, Any], scores: answers.Scores) -> None:
    answers.same_scores(analysis["significance"], scores)
    for errors in analysis["errors"]:
        _learns(errors, scores)


def _learns(errors: dict[str, float], scores: answers.Scores) -> None:
    answers.planted_lead(scores)
    answers.require(errors["error"] < errors["baseline"], errors)
