"""Each short cut in the engine, against the same job without it."""

from __future__ import annotations

from dataclasses import replace

from benchmarks import answers, workloads
from benchmarks.groups.models import TERMS
from benchmarks.job import Job
from benchmarks.prediction import Prediction
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.mixed(rows)
    ours, plain = Job("ours.significance", path), Job("shortcuts.without_packed_keys", path)
    suite.compare(Ratio(f"mixed({rows:,}) without packed keys", plain, ours, answers.same_scores))
    path = workloads.spread(rows)
    ours = Prediction(path, TERMS).job(path)
    plain = replace(ours, function="shortcuts.predict_without_integer_lookups")
    label = f"predict, spread({rows:,}), without integer lookups"
    suite.compare(Ratio(label, plain, ours, lambda a, b: answers.require(a == b, (a, b))))
