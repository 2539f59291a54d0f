"""rsql on a local Spark cluster: against Spark ML, and the jobs and shuffles of each operation."""

from __future__ import annotations

import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import rsql
from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.report import spread
from benchmarks.suite import Ratio, Suite, Unavailable
from benchmarks.workloads import PLANTED, TARGET

TARGET_RATIO = 0.5
MODEL_ROWS, TESTED_ROWS = 1_000_000, 100_000


def run(suite: Suite) -> None:
    if not shutil.which("java"):
        raise Unavailable("Spark needs Java")
    from examples.spark_cluster import local_cluster

    with local_cluster() as spark:
        _against_spark_ml(suite, spark)
        if not suite.quick:
            _traffic(suite, spark, 500_000)
    if not suite.quick:  # tests run these on small tables
        _noisy_searches(suite)
        _models(suite)


def _noisy_searches(suite: Suite) -> None:
    path = workloads.summed(200_000, noise=0.05)
    ranking = Job("on_spark.significance", path)

    def ratio(method: str, *targets: float) -> Ratio:
        def agree(found: list[str], _: object) -> None:
            with rsql.table(path, TARGET) as table:
                on_duckdb = getattr(table, method)()
            if method == "shortest_reduct":  # it meets its time limit
                answers.enough(path, found)
            else:
                answers.planted(found, on_duckdb if method == "core" else on_duckdb.attributes)

        label = f"{method}, summed(200,000) with 5% noise, on local[2], against significance"
        return Ratio(
            label, Job("on_spark.search", path, {"method": method}), ranking, agree, *targets
        )

    suite.compare(ratio("reduct", 6, 2))
    suite.compare(*map(ratio, ("core", "shortest_reduct", "approximate_reduct")), repeats=1)


def _models(suite: Suite) -> None:
    """Each is fitted, and then judged on rows that it has not seen."""
    test = {"test": str(workloads.spread(TESTED_ROWS, seed=1))}
    warm_up, jobs = workloads.spread(workloads.WARM_UP_ROWS), []
    for name, function, options, rows in (
        ("additive", "additive", {}, MODEL_ROWS),
        ("additive", "additive", {}, 5 * MODEL_ROWS),
        ("logistic regression", "spark_ml", {"learner": "LogisticRegression"}, MODEL_ROWS),
        ("boosted trees", "spark_ml", {"learner": "GBTClassifier"}, MODEL_ROWS),
    ):
        job = Job(
            f"on_spark.{function}", workloads.spread(rows), test | options, warm_up, slow=True
        )
        label = f"{name}, spread({rows:,}), on local[2]"
        found = suite.measure(label, job, lambda x: answers.require(x["explained"] > 0.1, x)).answer
        text = f"explains {found['explained']:.4f}, in {found['jobs']} jobs"
        jobs.append(found["jobs"])
        suite.report.row("  its fit", text, met=jobs[1] <= jobs[0] if len(jobs) == 2 else None)


def _against_spark_ml(suite: Suite, spark: Any) -> None:
    rows = suite.rows(5_000_000)
    label = f"significance, mixed({rows:,}), against Spark ML"
    seconds: dict[Callable[[Any], list[str]], list[float]] = {_ours: [], _spark_ml: []}
    # The first round warms both up.
    for size in [suite.rows(50_000), *[rows] * (0 if suite.quick else suite.repeats)]:
        for select, times in seconds.items():
            start = time.perf_counter()
            answers.planted(select(spark.read.parquet(str(workloads.mixed(size)))))
            times.append(time.perf_counter() - start)
    if suite.quick:
        suite.report.row(label, "checked")
        return
    ours, theirs = (times[1:] for times in seconds.values())
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    text = f"{spread(ratios, 'x the time')}; {spread(ours, ' s')} against {spread(theirs, ' s')}"
    met = statistics.median(ratios) <= TARGET_RATIO
    suite.report.row(label, f"{text}; target <= {TARGET_RATIO}x", met=met, ratios=ratios)


def _ours(frame: Any) -> list[str]:
    scores = rsql.table(frame, TARGET).significance().scores
    return scores["attribute"][: len(PLANTED)].to_list()


def _spark_ml(frame: Any) -> list[str]:
    from pyspark.ml import Pipeline, feature

    names = [name for name in frame.columns if name != TARGET]
    texts = [name for name, kind in frame.dtypes if kind == "string"]
    doubles = [name for name, kind in frame.dtypes if kind == "double"]
    coded = {name: f"{name}_code" for name in (*texts, *doubles)}
    selector = feature.UnivariateFeatureSelector(outputCol="best", labelCol=coded[TARGET])
    selector.setFeatureType("categorical").setLabelType("categorical")
    stages = [
        feature.QuantileDiscretizer(
            numBuckets=10, inputCols=doubles, outputCols=[coded[n] for n in doubles]
        ),
        feature.StringIndexer(inputCols=texts, outputCols=[coded[name] for name in texts]),
        feature.VectorAssembler(inputCols=[coded.get(n, n) for n in names], outputCol="features"),
        selector.setSelectionThreshold(len(PLANTED)),
    ]
    return [
        names[index] for index in Pipeline(stages=stages).fit(frame).stages[-1].selectedFeatures
    ]


def _traffic(suite: Suite, spark: Any, rows: int) -> None:
    """Each operation after the first reuses the table's counts."""
    frame = spark.read.parquet(str(workloads.mixed(rows)))
    table, context = rsql.table(frame, TARGET), spark.sparkContext
    operations = {
        "significance": table.significance,
        "reduct": table.reduct,
        "core": table.core,
        "fit": lambda: table.fit(classifier="likelihood"),
        "cross_validate": partial(table.cross_validate, selection="paper"),
        "evaluate": lambda: table.fit(top=5).evaluate(frame),
    }

    def shuffled() -> int:
        context._jsc.sc().listenerBus().waitUntilEmpty()
        executors = context._jsc.sc().statusStore().executorList(False)
        return sum(executors.apply(i).totalShuffleWrite() for i in range(executors.size()))

    for name, operation in operations.items():
        context.setJobGroup(name, name)
        before = shuffled()
        operation()
        size, jobs = shuffled() - before, len(context.statusTracker().getJobIdsForGroup(name))
        text = f"{jobs} jobs, {size / 1e3:,.0f} kB shuffled"
        suite.report.row(f"{name}, mixed({rows:,})", text, jobs=jobs, shuffled_bytes=size)
