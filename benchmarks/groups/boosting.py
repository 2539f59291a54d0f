"""Our times against one fit of LightGBM, loading included."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import polars as pl

from benchmarks import answers, real, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite, Unavailable


def run(suite: Suite) -> None:
    if not find_spec("lightgbm"):
        raise Unavailable("run: pip install lightgbm")
    with suite.skipping("flights_late"):
        _flights(suite)
    _summed(suite)


def _flights(suite: Suite) -> None:
    path, warm_up = real.file("real/flights_late.parquet"), workloads.FOLDER / "flights.parquet"
    workloads.FOLDER.mkdir(parents=True, exist_ok=True)
    pl.read_parquet(path).sample(500, seed=0).write_parquet(warm_up)
    ours, theirs = (
        Job(name, warm_up if suite.quick else path, {"target": "target"}, warm_up)
        for name in ("ours.analyze", "in_lightgbm.fit")
    )

    def agree(analysis: dict[str, Any], by_gain: list[str]) -> None:
        answers.require(bool({*analysis["matter"][:3]} & {*by_gain[:3]}), (analysis, by_gain))

    suite.compare(Ratio("analyze, flights_late, against LightGBM", ours, theirs, agree, 4, 1))


def _summed(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.summed(rows)
    ours = Job("ours.fit", path, {"classifier": "additive"})

    def agree(used: list[str], by_gain: list[str]) -> None:
        answers.require(set(workloads.PLANTED) <= set(used), used)
        answers.planted(by_gain[: len(workloads.PLANTED)])

    label, theirs = (
        f"fit_additive, summed({rows:,}), against LightGBM",
        Job("in_lightgbm.fit", path, slow=True),
    )
    suite.compare(Ratio(label, ours, theirs, agree, 10, 50, faster=True))
