"""`analyze` on the real tables, against what a user would do in its place."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import polars as pl

from benchmarks import answers, real, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite, Unavailable

TOTAL, WORST, GOALS = 2, 8, (0.5, 2)


def run(suite: Suite) -> None:
    if not find_spec("lightgbm"):
        raise Unavailable("run: pip install lightgbm")
    seconds = [_table(suite, name) for name in (["concrete"] if suite.quick else real.real_names())]
    if suite.quick:
        return
    ours, theirs = map(sum, zip(*seconds, strict=True))
    ratio, worst = ours / theirs, max(own / other for own, other in seconds)
    text = f"{ratio:.2f}x the time; {ours:.1f} s against {theirs:.1f} s; target <= {TOTAL}x"
    suite.report.row("in total", f"{text}, goal {GOALS[0]}x", met=ratio <= TOTAL, ratio=ratio)
    text = f"{worst:.2f}x the time; target <= {WORST}x, goal {GOALS[1]}x"
    suite.report.row("the worst", text, met=worst <= WORST, ratio=worst)


def _table(suite: Suite, name: str) -> tuple[float, float]:
    path, task = real.path_and_task(name)
    workloads.FOLDER.mkdir(parents=True, exist_ok=True)
    warm_up = workloads.FOLDER / "warm-up.parquet"
    rows = pl.read_parquet(path).sample(200, seed=0)
    rows.select(*rows.columns[:2], "target").write_parquet(warm_up)
    ours, theirs = (
        Job(function, path, {"target": "target", "task": task}, warm_up)
        for function in ("ours.analyze", "in_lightgbm.validate_and_fit")
    )

    def agree(analysis: dict[str, Any], by_gain: list[str]) -> None:
        answers.require(bool({*analysis["matter"][:3]} & {*by_gain[:5]}), (analysis, by_gain))

    suite.compare(Ratio(f"{name}, against LightGBM's job", ours, theirs, agree))
    return (0, 0) if suite.quick else (suite.latest(ours).median, suite.latest(theirs).median)
