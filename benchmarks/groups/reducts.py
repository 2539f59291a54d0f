"""The exact searches, and how those under similarity grow with the rows."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping
from functools import partial

from benchmarks import answers, real, workloads
from benchmarks.job import Job, Runs
from benchmarks.report import spread
from benchmarks.suite import Ratio, Suite

MUSHROOM_REDUCTS = 292
SIMILARITY = 0.95
DOUBLES = [f"d{index}" for index in range(10)]
# Comparing every pair of rows would give 2.
MAX_EXPONENT = 1.5


def run(suite: Suite) -> None:
    _against_significance(suite)
    _summed(suite)
    with suite.skipping("all reducts of mushroom"):
        _mushroom(suite)
    _similarity(suite)


def _against_significance(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.mixed(rows)
    ranking = Job("ours.significance", path)

    def ratio(search: str, *targets: float) -> Ratio:
        def agree(found: list[str], scores: answers.Scores) -> None:
            answers.planted_lead(scores)
            if search == "core":
                # Where the other columns make a key, no planted one is indispensable.
                answers.require(set(found) <= set(workloads.PLANTED), found)
            else:
                answers.planted(found)

        label = f"{search}, mixed({rows:,}), against significance"
        return Ratio(label, Job(f"ours.{search}", path), ranking, agree, *targets)

    suite.compare(ratio("reduct", 2.5, 1.3), ratio("core", 6), ratio("shortest_reduct", 6))


def _summed(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path = workloads.summed(rows)
    search, ranking = Job("ours.reduct", path), Job("ours.significance", path)
    columns = len(search.answer())

    def agree(found: list[str], scores: answers.Scores) -> None:
        answers.planted_lead(scores)
        answers.exact_reduct(path, found)
        answers.require(len(found) == columns, found)

    label = f"reduct of {columns} columns where 5 suffice, summed({rows:,}), against significance"
    suite.compare(Ratio(label, search, ranking, agree, target=6, goal=3))


def _mushroom(suite: Suite) -> None:
    def agree(every: list[list[str]], one: list[str]) -> None:
        found = set(map(frozenset, every))
        answers.require(len(found) == MUSHROOM_REDUCTS, len(found))
        answers.require(frozenset(one) in found, one)

    path = real.file("mushroom.csv")
    every, one = Job("ours.all_reducts", path), Job("ours.reduct", path)
    suite.compare(Ratio("all reducts of mushroom against its RSReduct", every, one, agree, 3))


def _similarity(suite: Suite) -> None:
    sizes = (2_000, 4_000) if suite.quick else (25_000, 50_000, 100_000)
    reducts, dependencies = {}, {}
    for rows in sizes:
        path, options = workloads.mixed(rows), {"similarity": SIMILARITY}
        reducts[rows] = suite.measure(
            f"similarity reduct, mixed({rows:,})",
            Job("ours.reduct", path, options),
            partial(answers.enough, path, **options),
        )
        dependencies[rows] = suite.measure(
            f"similarity dependency of ten doubles, mixed({rows:,})",
            Job("ours.dependency", path, {**options, "include": DOUBLES}),
            # Two rows are alike on ten uniform columns with a chance of about 1e-10.
            lambda share: answers.require(0.999 <= share <= 1, share),
        )
    if not suite.quick:
        _report_growth(suite, "similarity reduct", reducts)
        _report_growth(suite, "similarity dependency", dependencies)


def _report_growth(suite: Suite, label: str, by_rows: Mapping[int, Runs]) -> None:
    small, large = min(by_rows), max(by_rows)
    exponents = [math.log(each, large / small) for each in by_rows[large].ratios(by_rows[small])]
    suite.report.row(
        f"{label}, growth exponent",
        f"{spread(exponents)}; target <= {MAX_EXPONENT}",
        met=statistics.median(exponents) <= MAX_EXPONENT,
        exponents=exponents,
    )
