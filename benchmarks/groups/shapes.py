"""Tables of an awkward shape, each against its ordinary neighbour."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from benchmarks import answers, awkward, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite
from rsql import limits

LIMIT = {"memory_limit": "300MB"}
MAX_BYTES = 600e6
MAX_RATIO = 2


def run(suite: Suite) -> None:
    for case in (_many_values, _many_files, _many_columns, _one_more_row, _long_text):
        case(suite)


def _compare(suite: Suite, label: str, ours: Job, neighbour: Job, agree: Any) -> None:
    suite.compare(Ratio(label, ours, neighbour, agree, MAX_RATIO))
    if "memory_limit" in ours.options:
        suite.report_runs("  under 300 MB", suite.latest(ours), MAX_BYTES)


def _many_values(suite: Suite) -> None:
    rows, values = (2_000, 500) if suite.quick else (200_000, 50_000)
    many, few = awkward.many_values(rows, values), awkward.many_values(rows, 50)
    name = f"{rows:,} rows of {values:,} values a column"
    for classifier in ("likelihood", "bayes", "additive"):
        job = Job("ours.fit", many, {"classifier": classifier, **LIMIT})
        ranking = Job("ours.significance", many, LIMIT)
        label = f"fit {classifier}, {name}, against significance"
        _compare(suite, label, job, ranking, lambda used, all_: answers.among(used, all_))
    job = Job("ours.analyze", many)
    _compare(suite, f"analyze, {name}, against 50", job, replace(job, path=few), _find_nothing)


def _find_nothing(*analyses: dict[str, Any]) -> None:
    answers.require(not any(each["matter"] for each in analyses), analyses)


def _lead_with_the_first(*analyses: dict[str, Any]) -> None:
    answers.require(all(each["matter"][0] == "x0" for each in analyses), analyses)


def _many_files(suite: Suite) -> None:
    rows = 500 if suite.quick else 100_000
    job = Job("ours.analyze", awkward.normal(rows, 10))

    def agree(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        answers.same_scores(ours["significance"], theirs["significance"])

    files = replace(job, path=awkward.in_files(job.path, 50))
    _compare(suite, f"analyze, {rows // 50:,} files of 50 rows, against one", files, job, agree)


def _many_columns(suite: Suite) -> None:
    columns = 300 if suite.quick else 20_000
    job = Job("ours.significance", awkward.digits(200, columns))
    text = Job(
        job.function,
        workloads.as_text(job.path),
        warm_up=workloads.as_text(awkward.digits(200, 20)),
    )
    label = f"significance, {columns:,} columns as CSV, against Parquet"
    _compare(suite, label, text, job, answers.same_scores)


def _one_more_row(suite: Suite) -> None:
    rows, columns = limits.HELD_ROWS, 5 if suite.quick else 500
    held, more = awkward.normal(rows, columns), awkward.normal(rows + 1, columns)
    checks: dict[str, Any] = {
        "significance": lambda *all_: [answers.planted_lead(x, ["x0"]) for x in all_]
    }
    checks |= {} if suite.quick else {"analyze": _lead_with_the_first}
    for name, agree in checks.items():
        label = f"{name}, {rows + 1:,} rows of {columns} columns, against {rows:,}"
        _compare(suite, label, Job(f"ours.{name}", more), Job(f"ours.{name}", held), agree)


def _long_text(suite: Suite) -> None:
    path = awkward.long_text(*((2_000, 10) if suite.quick else (20_000, 4_000)))
    job = Job("ours.significance", path, LIMIT, warm_up=awkward.long_text(100, 1))
    without = replace(job, options={"exclude": "t", **LIMIT})
    label = "significance beside a long identifier, against excluding it"
    _compare(suite, label, job, without, answers.same_scores)
