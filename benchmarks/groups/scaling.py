"""Time and memory as the rows and the columns grow."""

from __future__ import annotations

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Suite


def run(suite: Suite) -> None:
    for rows in sorted({suite.rows(full) for full in (500_000, 5_000_000, 50_000_000)}):
        job = Job("ours.whole_job", workloads.mixed(rows))
        suite.measure(f"significance + reduct + fit, mixed({rows:,})", job, answers.whole_job)
    rows, widths = (300, (50, 300)) if suite.quick else (2_000, (50, 500, 5_000))
    for columns in widths:
        job = Job("ours.significance", workloads.wide(columns, rows))
        suite.measure(f"significance, {columns:,} columns, {rows:,} rows", job, answers.wide_lead)
