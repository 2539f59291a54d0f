"""The peers that need an environment of their own."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

from benchmarks import answers, environments, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite, Unavailable

ROWS = 1_000_000


def run(suite: Suite) -> None:
    if suite.quick:
        raise Unavailable("--quick installs nothing")
    with suite.skipping("scikit-rough"):
        _scikit_rough(suite)
    with suite.skipping("Khiops"):
        _khiops(suite)


def _scikit_rough(suite: Suite) -> None:
    python, rows = str(environments.scikit_rough() / "bin" / "python"), suite.rows(ROWS)
    for workload in (workloads.mixed, workloads.noisy):
        path = workload(rows)
        given = {"edges": answers.edges_of(path)}
        ours = Job("ours.reduct", path)
        theirs = Job("in_pandas.greedy_reduct", path, given, slow=True, python=python)
        label = f"RSReduct, {workload.__name__}({rows:,}), against scikit-rough"
        suite.compare(Ratio(label, ours, theirs, partial(answers.enough, path), 6, 20, faster=True))


def _khiops(suite: Suite) -> None:
    def agree(ours: answers.Scores, theirs: answers.Scores) -> None:
        answers.planted_lead(ours)
        answers.planted_lead(theirs)

    prefix, rows = environments.khiops(), suite.rows(ROWS)
    parquet = workloads.mixed(rows)
    path = workloads.as_text(parquet, ".tsv")
    warm_up = workloads.as_text(workloads.mixed(workloads.WARM_UP_ROWS), ".tsv")
    ours = Job(
        "ours.significance", path, {"threads": 1}, warm_up, variables={"POLARS_MAX_THREADS": "1"}
    )
    theirs = Job(
        "in_khiops.levels",
        path,
        {"numeric": list(answers.edges_of(parquet))},
        warm_up,
        slow=True,
        python=str(prefix / "bin" / "python"),
        variables={
            "KHIOPS_PROC_NUMBER": "1",
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        },
    )
    label = f"significance, mixed({rows:,}), one thread, against Khiops on TSV"
    from_parquet = replace(ours, path=parquet, warm_up=None)
    suite.compare(
        Ratio(f"{label}, ours on the same file", ours, theirs, agree, 40, 100, faster=True),
        Ratio(f"{label}, ours on Parquet", from_parquet, theirs, agree, faster=True),
    )
