"""Validation, analysis and prediction."""

from __future__ import annotations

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
        Ratio(
            f"analyze, {name}, against significance", analyze, ranking, answers.same_scores, 12, 5
        ),
    )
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


def _learns(errors: dict[str, float], scores: answers.Scores) -> None:
    answers.planted_lead(scores)
    answers.require(errors["error"] < errors["baseline"], errors)
