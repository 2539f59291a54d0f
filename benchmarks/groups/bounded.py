"""Jobs under a tight `memory_limit`, each against itself with none. The answers must be equal."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import answers, awkward, workloads
from benchmarks.groups.shapes import LIMIT, MAX_BYTES
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite

MAX_UNLIMITED_BYTES = 2e9


def run(suite: Suite) -> None:
    for label, path, jobs in _cases(suite):
        for name in jobs[:1] if suite.quick else jobs:
            free = Job("ours.fit", path, {"classifier": name})
            if name not in ("bayes", "additive"):
                free = Job(f"ours.{name}", path)
            limited = replace(free, options={**free.options, **LIMIT})
            suite.compare(Ratio(f"{name}, {label}, against no limit", limited, free, _same))
            suite.report_runs("  under 300 MB", suite.latest(limited), MAX_BYTES)
            suite.report_runs("  with no limit", suite.latest(free), MAX_UNLIMITED_BYTES)


def _cases(suite: Suite) -> Iterator[tuple[str, Path, list[str]]]:
    def size(full: int) -> int:
        return max(full // 100, 10) if suite.quick else full

    summed = workloads.summed(size(5_000_000))
    yield "summed(5M) as CSV", workloads.as_text(summed), ["significance"]
    yield "summed(5M)", summed, ["reduct", "additive", "analyze"]
    values = awkward.many_values(size(200_000), size(50_000))
    yield "five columns of 50,000 values", values, ["validate", "analyze"]
    yield "20,001 rows of 500 columns", awkward.normal(size(20_001), size(500)), ["fit", "analyze"]
    yield "19,000 rows of 1,000 columns", awkward.normal(size(19_000), size(1_000)), ["fit"]
    digits = workloads.as_text(awkward.digits(200, size(20_000)))
    yield "20,000 columns as CSV", digits, ["significance"]
    yield "an identifier of 20 kB", awkward.long_text(size(20_000), size(4_000)), ["fit", "analyze"]
    yield "labels of 10 kB", awkward.long_labels(6_000, 300, size(2_000)), ["fit"]
    classes = awkward.many_classes(size(200_000), size(100))
    yield "100 classes", classes, ["bayes", "additive", "analyze"]


def _same(limited: Any, free: Any) -> None:
    """Sums of doubles may differ in their last digits, with the order of the threads."""
    if isinstance(limited, dict):
        answers.require(limited.keys() == free.keys(), (limited, free))
        limited, free = list(limited.values()), [free[key] for key in limited]
    if isinstance(limited, list):
        answers.require(len(limited) == len(free), (limited, free))
        for pair in zip(limited, free, strict=True):
            _same(*pair)
    elif limited != free:
        answers.require(isinstance(free, float) and abs(limited - free) < 1e-9, (limited, free))
