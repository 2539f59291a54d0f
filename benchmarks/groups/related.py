"""What summaries of related tables add on real tables, and what they cost on a large one."""

from __future__ import annotations

from datetime import date

import rsql
from benchmarks import answers, real, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite

# Each has its time of prediction, and the least that it should explain.
TABLES = {"household_spend": (date(2017, 10, 1), 0.77), "patient_death": (1, 0.28)}
MOST_TERMS, LIMIT, MOST_BYTES = 20, "2GB", 2.3e9


def run(suite: Suite) -> None:
    with suite.skipping("real tables"):
        for name in ["patient_death"] if suite.quick else TABLES:
            _real_table(suite, name)
    _events(suite)


def _real_table(suite: Suite, name: str) -> None:
    (as_of, least), split, related = TABLES[name], real.rich_split(name), real.related_tables(name)
    beside = {"related": related, "as_of": as_of}
    model = rsql.table(split.train, "target", order_by=None, **beside).fit()
    keys = [each.on for each in related.values()]
    alone = rsql.table(split.train, "target", order_by=None, exclude=keys).fit()
    ours, terms = model.evaluate(split.test, **beside).explained, model.terms()["term"].n_unique()
    text = (
        f"{ours:.3f} with {terms} terms, against {alone.evaluate(split.test).explained:.3f} from "
        f"the main table; target >= {least} and <= {MOST_TERMS}"
    )
    suite.report.row(name, text, met=ours >= least and terms <= MOST_TERMS)


def _events(suite: Suite) -> None:
    rows, warm_up = suite.rows(1_000_000), workloads.events(workloads.WARM_UP_ROWS)
    path, saved = workloads.events(rows), str(workloads.FOLDER / "events-model.json")
    options = {"model": saved, "memory_limit": LIMIT}
    fit, by_hand = (
        Job("related.fit", path, options, warm_up),
        Job("related.by_hand", path, {}, warm_up),
    )

    def has_the_planted(used: list[str], _: object) -> None:
        answers.require(set(workloads.EVENTS_PLANTED) <= set(used), used)

    label = f"events({rows:,})"
    suite.compare(
        Ratio(f"fit, {label}, against a query by hand", fit, by_hand, has_the_planted, 6, 2)
    )
    suite.report_runs(f"  it read {suite.latest(fit).answer}", suite.latest(fit), MOST_BYTES)
    predict = Job("related.predict", path, {"model": saved}, warm_up)

    def has_every_row(predicted: int, _: object) -> None:
        answers.require(predicted == rows, predicted)

    suite.compare(Ratio(f"predict, {label}, against it", predict, by_hand, has_every_row, 2, 1.2))
    if not suite.quick:
        smaller = Job("related.fit", workloads.events(rows // 10), options, warm_up)
        suite.compare(Ratio(f"fit, {label}, against a tenth", fit, smaller, has_the_planted, 11))
