"""Our times against one fit of LightGBM, loading included."""

from __future__ import annotations

from importlib.util import find_spec

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite, Unavailable


def run(suite: Suite) -> None:
    if not find_spec("lightgbm"):
        raise Unavailable("run: pip install lightgbm")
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
    suite.compare(Ratio(label, ours, theirs, agree, 20, 50, faster=True))
