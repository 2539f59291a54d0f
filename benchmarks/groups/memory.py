"""Tables larger than the memory that rsql is allowed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.prediction import Prediction
from benchmarks.suite import Check, Ratio, Suite

LIMIT = {"memory_limit": "1GB"}
MAX_BYTES = 1.5e9
MAX_GROWTH = 11


def run(suite: Suite) -> None:
    _tenfold(suite)
    rows = suite.rows(10_000_000)
    path = workloads.noisy(rows)
    job, check = Job("ours.reduct", path, LIMIT), partial(answers.enough, path)
    suite.measure(f"reduct, noisy({rows:,})", job, check, max_bytes=MAX_BYTES)
    _sources(suite)


def _tenfold(suite: Suite) -> None:
    rows, fewer = suite.rows(50_000_000), suite.rows(5_000_000)
    large, small = workloads.mixed(rows), workloads.mixed(fewer)
    prediction = Prediction(small)

    def job_and_check(name: str, path: Path) -> tuple[Job, Check]:
        if name == "predict":
            return prediction.job(path, **LIMIT), partial(prediction.check, path)
        checks = {
            "significance": answers.planted_lead,
            "reduct": answers.planted,
            "fit": answers.uses_planted,
        }
        return Job(f"ours.{name}", path, LIMIT), checks[name]

    for name in ("significance", "reduct", "fit", "predict"):
        jobs, checks = zip(job_and_check(name, large), job_and_check(name, small), strict=True)
        label = f"{name}, mixed({rows:,})"
        agree = partial(each_right, checks)
        suite.compare(Ratio(f"{label}, against {fewer:,} rows", *jobs, agree, MAX_GROWTH))
        suite.report_runs(label, suite.latest(jobs[0]), MAX_BYTES)


def each_right(checks: tuple[Check, ...], *found: Any) -> None:
    for check, answer in zip(checks, found, strict=True):
        check(answer)


def _sources(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.mixed(rows)
    jobs = {
        "CSV": Job("ours.whole_job", workloads.as_text(path), LIMIT),
        "a filtered LazyFrame": Job("ours.whole_job", path, {"through": "query", **LIMIT}),
    }
    for source, job in jobs.items():
        label = f"rank + reduct + fit, mixed({rows:,}) from {source}"
        suite.measure(label, job, answers.whole_job, max_bytes=MAX_BYTES)
