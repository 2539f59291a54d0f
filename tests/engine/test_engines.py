"""One suite for both engines, and for a DuckDB connection with unusual settings. Each must give
what the same frame gives in memory."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from benchmarks import workloads
from rsql import limits
from rsql.data.folds import assign_folds
from rsql.engine import encoder, in_sql
from rsql.scoring.families import FOR_NUMBERS, Multinomial
from rsql.stats.counts import Derivatives, Moment
from rsql.stats.folds import Holdout
from tests import runners
from tests.model import test_scorecard
from tests.model.test_additive_deployment import KINDS, model_and_rows, wanted_outputs
from tests.readings import test_reading_routes as readings
from tests.related import tables as related
from tests.tables import (
    LATE,
    alternating,
    data,
    data_files,
    in_full,
    loan_table,
    messy,
    planted,
    tiny,
)
from tests.validation.test_time import series

# One cluster serves all of them, so they must not be spread over test processes.
on_spark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def spark():
    from examples.spark_cluster import local_cluster

    with local_cluster() as session:
        session.conf.set("spark.sql.session.timeZone", "America/New_York")
        yield session


def to_spark(spark, frame):
    arrow = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    from pyspark.sql.pandas.types import from_arrow_schema

    plain = arrow.rename_columns([f"_{i}" for i in range(frame.width)])
    return spark.createDataFrame(
        plain, from_arrow_schema(plain.schema, prefer_timestamp_ntz=True)
    ).toDF(*frame.columns)


class OnEngine:
    """Hands frames to an engine, and takes its rows back."""

    def __init__(self, spark, connection, monkeypatch):
        self.spark, self.connection, self._monkeypatch = spark, connection, monkeypatch

    def source(self, frame):
        if self.connection:
            return self.connection.from_arrow(frame.to_arrow())
        return to_spark(self.spark, frame) if self.spark else frame.lazy()

    def rows(self, result):
        if self.connection:  # Polars cannot import an interval
            kept = zip(result.columns, result.types, strict=True)
            spans = ", ".join(f'"{n}"::VARCHAR AS "{n}"' for n, kind in kept if kind == "INTERVAL")
            return (result.select(f"* REPLACE ({spans})") if spans else result).pl()
        return pl.DataFrame(result.toArrow()) if self.spark else result.collect()

    def tables(self, frame, **options):
        """The table on the engine, treated as a large one, and the same table in memory."""
        held = rsql.table(frame, "class", **options)
        held.counts()
        self._monkeypatch.setattr(limits, "HELD_ROWS", 24)
        self._monkeypatch.setattr(limits, "SAMPLE_ROWS", 20)
        self._monkeypatch.setattr(in_sql, "JOINT_CELLS", 0)
        self._monkeypatch.setattr(encoder, "FEW_VALUES", 10)
        return rsql.table(self.source(frame), "class", **options), held


@pytest.fixture(params=["duckdb", *in_full("unusual"), pytest.param("spark", marks=on_spark)])
def engine(request, monkeypatch):
    spark = request.getfixturevalue("spark") if request.param == "spark" else None
    with runners.unusual_connection() if request.param == "unusual" else nullcontext() as opened:
        yield OnEngine(spark, opened, monkeypatch)
    if spark:
        assert spark.catalog.listTables() == []
        assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()


@pytest.mark.cases(quick=2, longer=2, spark=1)
@pytest.mark.parametrize("binning", ["auto", "quantile", "mdl"])
def test_edges_counts_and_scores(binning, engine):
    frame = messy(1, 150).with_columns(id=pl.int_range(150), w=pl.int_range(150) % 3)
    table, held = engine.tables(
        frame, binning=binning, weight="w" if binning == "quantile" else None
    )
    assert table.columns().equals(held.columns())
    assert table.counts().equals(held.counts())
    assert_frame_equal(table.significance().scores, held.significance().scores)
    assert table.notes == held.notes


@pytest.mark.cases(quick=2, longer=2, spark=1)
@pytest.mark.parametrize("by", [("class", "fold"), (), ("class",)])
def test_aggregate_sums_doubles_as_a_polars_group_by_does(by, engine):
    frame = messy(6, 150).with_columns(w=pl.int_range(150) % 3, id=pl.int_range(150))
    for table in engine.tables(frame, weight="w", numeric="id"):
        dataset = table._dataset
        keys = [dataset.subset(["word"]), dataset.subset(["count", "flag"])]
        level, place = (dataset.source.by_name[name] for name in ("level", "id"))
        backend = dataset.backend.with_folds(assign_folds(dataset.backend, 3, 0))
        rows = backend.sample([a.column for a in dataset.attributes], 0, 10**6)
        x = frame["level"].fill_nan(None).gather(rows.values(place))
        found = backend.aggregate(keys, by, [Moment(level), Moment(level, 2, -1.5)], Holdout(1))
        for key, sums in zip(keys, found, strict=True):
            strata = {"class": rows.labels * ("class" in by), "fold": rows.folds * ("fold" in by)}
            parts = {"n": rows.weights, "x": x * rows.weights, "xx": (x + 1.5) ** 2 * rows.weights}
            wanted = pl.DataFrame({"value": rows.codes(key), **strata, **parts})
            wanted = wanted.filter(rows.folds != 1).group_by("value", *strata).sum()
            np.testing.assert_allclose(
                np.column_stack(sums), wanted.sort("value", *strata), atol=1e-9
            )


def test_a_small_table_has_the_same_folds_on_every_engine(engine):
    table, held = engine.tables(messy(5, 200), include=["word", "grade", "level"])
    for options in ({}, {"group_by": "grade"}):
        here, there = (each.cross_validate(folds=2, top=2, **options) for each in (table, held))
        assert here.per_fold.equals(there.per_fold)


@pytest.mark.full
def test_measures_regions_pairs_and_shortlists(engine):
    table, held = engine.tables(messy(2))
    assert_frame_equal(table.measures(), held.measures())
    assert_frame_equal(table.shortlist(top=3), held.shortlist(top=3))
    assert_frame_equal(table.significance(pairs=True).scores, held.significance(pairs=True).scores)
    assert table.approximations().equals(held.approximations())
    for names in ([], ["word", "level", "flag"]):
        assert table.dependency(names) == held.dependency(names)
        for call in ("partition", "positive_region"):
            assert_frame_equal(
                engine.rows(getattr(table, call)(names)),
                getattr(held, call)(names),
                check_row_order=False,
                check_dtypes=False,
            )
    assert table.approximate_reduct() == held.approximate_reduct()


@pytest.mark.cases(quick=1, longer=2, spark=1)
@pytest.mark.parametrize(("seed", "preserve"), [(2, "positive_region"), (3, "pairs")])
def test_every_search(seed, preserve, engine):
    table, held = engine.tables(tiny(seed))
    assert held.dependency() < 1
    for search in ("core", "reduct", "shortest_reduct", "all_reducts"):
        assert getattr(table, search)(preserve=preserve) == getattr(held, search)(preserve=preserve)
    evolved = table.evolve_reducts(preserve=preserve, population=10, elite=2, evaluations=20)
    assert evolved[0] in list(held.all_reducts(preserve=preserve))
    assert table.reduct().rules().equals(held.reduct().rules())


def test_times_decimals_and_awkward_names(engine):
    hours = [
        datetime(2024, 3, 10) + timedelta(minutes=20 * i) for i in range(40)
    ]  # New York's clocks jump
    texts = ["it's", "${x}", "{0}", "back\\slash", "a`b"] * 8
    frame = alternating(
        **{
            "naive time": hours,
            "zoned.time": [each.replace(tzinfo=UTC) for each in hours],
            "`day`": [date(1960, 1, 1) + timedelta(days=400 * i) for i in range(40)],
            "${env:HOME}": [Decimal(i) / 4 for i in range(40)],
            "{x}": pl.Series([0.1, -0.0, 0.0, math.nan] * 10, dtype=pl.Float32),
            "x": texts,
            "X": [timedelta(seconds=i % 3 / 2) for i in range(40)],
        }
    ).with_columns(pl.col("class").replace("a", "${a}'"))
    if engine.connection:  # DuckDB renames the second of x and X before rsql sees it
        frame = frame.rename({"X": "span"})
    table, held = engine.tables(frame)
    assert table.counts().equals(held.counts())
    model = table.fit(classifier="likelihood", selection="all")
    predicted = engine.rows(model.predict(engine.source(frame), likelihoods=True))
    wanted = held.fit(classifier="likelihood", selection="all").predict(frame, likelihoods=True)
    assert_frame_equal(predicted[:, frame.width :], wanted[:, frame.width :])


@pytest.mark.full
def test_200_columns(engine):
    cells = np.random.default_rng(0).integers(0, 30, (120, 200)) % np.arange(2, 202)
    table, held = engine.tables(pl.DataFrame(cells).with_columns((pl.first() > 0).alias("class")))
    assert table.counts().equals(held.counts())
    assert table.reduct() == held.reduct()


@pytest.mark.full
def test_models_cross_between_engines(engine):
    frame = messy(5, 200).with_columns(pl.col("class") == "c0")
    table, held = engine.tables(frame)
    for options in ({"top": 4}, {"classifier": "bayes", "selection": "all"}):
        here, there = table.fit(**options), held.fit(**options)
        wanted = there.predict(frame)["prediction"]
        assert here.predict(frame)["prediction"].equals(wanted)
        assert engine.rows(there.predict(engine.source(frame)))["prediction"].equals(wanted)
        assert there.evaluate(engine.source(frame)).auc == there.evaluate(frame).auc


@pytest.mark.parametrize("target", ["two", "three", "count"])
def test_aggregate_sums_a_models_derivatives(target, engine):
    frame, task = planted(1, 600, target), "regression" if target == "count" else "auto"
    held = rsql.table(frame, "class", task=task, exclude="truth")
    form = held.fit_additive(interactions=0)._fitted.form
    columns, family = (
        list(range(len(form.constants))),
        FOR_NUMBERS.get(form.link.name, Multinomial()),
    )
    found = [
        table._dataset.backend.scorer.derivatives(
            [form.terms[0].attributes, ()], Derivatives(form, family, columns)
        )
        for table in engine.tables(frame, task=task, exclude="truth")
    ]
    for here, there in zip(*found, strict=True):
        np.testing.assert_allclose(np.column_stack(here), np.column_stack(there), atol=1e-9)
    gradients, curvatures = found[0][1].totals.reshape(2, -1)
    assert (np.abs(gradients) < 1e-3 * curvatures).all()


@pytest.mark.full
def test_an_additive_model_of_a_table_larger_than_its_sample(engine, monkeypatch):
    frame = planted(1, 3000, "number").select("x", "shop", "class")
    table, held = engine.tables(frame)
    whole = held.fit_additive(interactions=0)
    monkeypatch.setattr(limits, "ADDITIVE_ROWS", 600)
    model = table.fit_additive(interactions=0)
    assert "'shop'" in model.notes[0]
    found, wanted = (model.evaluate(each) for each in (engine.source(frame), frame))
    assert (found.rmse, found.mae) == pytest.approx((wanted.rmse, wanted.mae), abs=1e-9)
    assert_frame_equal(found.calibration, wanted.calibration)
    assert found.explained == pytest.approx(whole.evaluate(frame).explained, abs=0.02)


@pytest.mark.full
def test_importance_of_a_number_and_validation_in_order(engine):
    frame = planted(0, 300, "number").drop("truth").with_columns(day=pl.int_range(300) % 30)
    table, held = engine.tables(frame)
    assert_frame_equal(table.importance(), held.importance())
    options = {"folds": 2, "order_by": "day", "interactions": 0}
    found, wanted = table.cross_validate(**options), held.cross_validate(**options)
    assert_frame_equal(found.per_fold, wanted.per_fold)


@pytest.mark.full
def test_a_weighted_scorecard_and_its_drift(engine):
    old, new = (f.rename({"defaulted": "class"}) for f in loan_table())
    old = old.with_columns(w=pl.col("age") / 40)
    names = ["months_since_late", "income", "purpose"]
    tables = engine.tables(old, include=names, special_values=LATE)
    here, there = (t.fit_additive(interactions=0, max_bins=3, sample_weight="w") for t in tables)
    assert_frame_equal(here.scorecard("no").table, there.scorecard("no").table)
    assert_frame_equal(here.drift(engine.source(new), by="issued"), there.drift(new, by="issued"))
    found, wanted = (here.evaluate(f, sample_weight="w") for f in (engine.source(old), old))
    assert found.auc == pytest.approx(wanted.auc)


@pytest.mark.full
def test_validation_and_analysis_repeat(engine, monkeypatch):
    table, held = engine.tables(messy(5, 200), include=["word", "grade", "level", "count"])
    monkeypatch.setattr(
        "rsql.papers.roughsets.searches.BRIEF_SECONDS", 600
    )  # so that only steps count
    found = table.analyze(folds=3)
    assert found.reduct == held.shortest_reduct()
    assert_frame_equal(found.importance, held.importance())
    assert_frame_equal(found.selection.path, held.analyze(folds=3).selection.path)
    evaluation = found.evaluations["bayes"]
    assert evaluation.error < evaluation.baseline_error - 0.2
    assert evaluation.per_fold["rows"].max() - evaluation.per_fold["rows"].min() <= 1
    assert table.cross_validate(folds=3, classifier="bayes").error == evaluation.error
    assert (
        table.cross_validate(classifier="likelihood", folds=2, top=1, group_by="count").n_rows
        == held.n_rows
    )


def test_text_keeps_its_case_and_scores_their_order(engine):
    frame = messy(3, 200).with_columns(word=pl.col("word").replace({"w0": "W1", "w2": "w1 "}))
    table, held = engine.tables(frame, include=["word", "flag"])
    assert table.counts().equals(held.counts())
    assert table.dependency() == held.dependency()
    model = held.fit(classifier="bayes", selection="all")
    found = engine.rows(model.predict(engine.source(frame), probabilities=True))
    assert_frame_equal(
        found[:, frame.width :], model.predict(frame, probabilities=True)[:, frame.width :]
    )


class TestSparkAlone:
    pytestmark = on_spark

    def exported(self, spark, model, frame):
        to_spark(spark, runners.numbered(frame)).createOrReplaceTempView("today")
        try:
            found = spark.sql(model.to_sql("today", dialect="spark")).toDF(
                *["row", *map(str, range(frame.width)), "prediction"]
            )
            assert [
                row[1] for row in sorted(found.select("row", "prediction").collect())
            ] == model.predict(frame)["prediction"].to_list()
        finally:
            spark.catalog.dropTempView("today")

    @pytest.mark.cases(spark=4)
    @pytest.mark.parametrize("file", data_files("heart.csv", "iris.csv", "soybean.csv", "vote.csv"))
    def test_exported_sql_on_every_shared_table(self, file, spark):
        classifier = ("likelihood", "bayes")[len(file) % 2]
        self.exported(
            spark, rsql.table(data(file), "class").fit(top=8, classifier=classifier), data(file)
        )

    def test_exported_sql_on_strange_values_and_names(self, spark):
        table = rsql.table(messy(5, 200), "class")
        strange = pl.Series(
            [
                math.nan,
                math.inf,
                -math.inf,
                None,
                1e300,
                -0.0,
                *runners.around(table.edges["level"]),
            ]
        )
        rows = messy(7, len(strange)).with_columns(
            level=strange, grade=strange.reverse(), word=pl.col("word").replace("w1", "new")
        )
        self.exported(spark, table.fit(classifier="likelihood", selection="all"), rows)
        self.exported(spark, table.fit(classifier="likelihood", pairs=True, top=3), rows)
        texts = ["it's", 'say "hi"', "select", "Ωμέγα", "back\\slash", "${x}", "`", "new\nline"]
        frame = pl.DataFrame(
            {
                name: texts[i:] + texts[:i]
                for i, name in enumerate(["it's", "a.b", "`", "{x}", "名前", "order"])
            }
        )
        self.exported(
            spark, rsql.table(frame, "order").fit(classifier="likelihood", selection="all"), frame
        )

    @pytest.mark.parametrize("kind", KINDS)
    def test_additive_models_exported_and_predicted(self, kind, spark):
        model, rows = model_and_rows(kind)
        rows, outputs = runners.numbered(rows), wanted_outputs(model)
        to_spark(spark, rows).createOrReplaceTempView("today")
        try:
            query = model.to_sql("today", dialect="spark", **outputs)
            for result in (spark.sql(query), model.predict(spark.table("today"), **outputs)):
                found = pl.DataFrame(result.toArrow()).sort("row number")
                assert_frame_equal(found, model.predict(rows, **outputs), rel_tol=0, abs_tol=1e-9)
        finally:
            spark.catalog.dropTempView("today")

    @pytest.mark.parametrize("kind", test_scorecard.KINDS)
    def test_scorecards_exported_and_scored(self, kind, spark):
        card, rows = test_scorecard.card_and_rows(kind)
        rows = runners.numbered(rows)
        to_spark(spark, rows).createOrReplaceTempView("today")
        try:
            query = card.to_sql("today", dialect="spark", reasons=4)
            for result in (spark.sql(query), card.score(spark.table("today"), reasons=4)):
                found = pl.DataFrame(result.toArrow()).sort("row number")
                assert_frame_equal(found, card.score(rows, reasons=4))
        finally:
            spark.catalog.dropTempView("today")

    @pytest.mark.cases(spark=0)
    def test_exported_sql_of_large_models(self, spark):
        random = np.random.default_rng(0)
        frame = pl.DataFrame(random.integers(0, 2, (40, 1500))).with_columns(
            label=random.integers(0, 2, 40)
        )
        self.exported(
            spark, rsql.table(frame, "label").fit(classifier="likelihood", selection="all"), frame
        )
        codes = np.arange(100_000) % 50_000
        frame = pl.DataFrame({"code": [f"k{code}" for code in codes], "label": codes * 7 % 11 % 2})
        self.exported(
            spark,
            rsql.table(frame, "label").fit(classifier="likelihood", selection="all"),
            frame[:60_000],
        )

    def test_case_65_intervals_of_any_unit(self, spark):
        frame = pl.DataFrame({"x": [timedelta(i) for i in range(40)], "y": [0] * 20 + [1] * 20})
        query = rsql.table(frame, "y").fit(classifier="likelihood").to_sql("today", dialect="spark")
        for unit in ("DAY", "HOUR", "DAY TO SECOND"):
            days = f"CAST(make_dt_interval(CAST(id AS INT)) AS INTERVAL {unit}) AS x"
            spark.range(40).selectExpr("id", days).createOrReplaceTempView("today")
            found = spark.sql(query).sort("id").select("prediction").collect()
            spark.catalog.dropTempView("today")
            assert [row[0] for row in found] == frame["y"].to_list()

    def test_exported_sql_cleans_cells_as_the_reader_did(self, spark, tmp_path):
        (tmp_path / "t.csv").write_text("x,n,y\n" + " red\t, 1,a\n blue, ?,b\n" * 20)
        model = rsql.table(tmp_path / "t.csv", "y").fit(classifier="likelihood", selection="all")
        self.exported(spark, model, pl.read_csv(tmp_path / "t.csv", infer_schema=False))

    def test_a_reduct_that_is_nearly_a_key_leaves_the_driver_its_heap(self, spark):
        path = workloads.summed(200_000, noise=0.05)
        table, wanted = (
            rsql.table(spark.read.parquet(str(path)), "class"),
            rsql.table(path, "class"),
        )
        assert table.reduct() == wanted.reduct()
        names = wanted.reduct().attributes
        assert table.positive_region(names).filter("i2 >= 0").count() == 200_000

    def test_what_is_not_offered_says_so(self, spark, refused):
        table = rsql.table(to_spark(spark, messy(0)), "class")
        for call in (table.fit_neighbors, lambda: table.reduct(similarity=0.9)):
            with refused("not offered on Spark"):
                call()
        with refused("Spark DataFrame", "Set them there"):
            rsql.table(to_spark(spark, messy(0)), "class", threads=1)

    def test_losing_an_executor_during_a_count_changes_nothing(self, spark):
        import psutil

        columns = [
            "id % 7 AS a",
            "CAST(id % 1000 AS DOUBLE) AS b",
            "sha2(CAST(id AS STRING), 512) < '5' AS c",
            "id % 7 % 2 AS class",
        ]
        # Each task pauses, so that one is surely seen running.
        pause = "id % 10000 > 0 OR reflect('java.lang.Thread', 'sleep', 150L) IS NOT NULL"
        frame = spark.range(0, 120_000, 1, 12).where(pause).selectExpr(*columns)
        wanted, tracker, ended = (
            rsql.table(frame, "class").counts(),
            spark.sparkContext.statusTracker(),
            [],
        )

        executor = next(
            p
            for p in psutil.Process().children(recursive=True)
            if p.status() != psutil.STATUS_ZOMBIE and "CoarseGrainedExecutor" in str(p.cmdline())
        )

        def end_one_of_our_executors():
            while not ended:
                stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
                if any(
                    stage.numTasks == 12 and 1 <= stage.numCompletedTasks < 9 for stage in stages
                ):
                    ended.append(executor)
                    ended[0].send_signal(signal.SIGKILL)
                time.sleep(0.01)

        table = rsql.table(frame, "class")
        assert table.n_rows == 120_000
        threading.Thread(target=end_one_of_our_executors, daemon=True).start()
        assert table.counts().equals(wanted)
        assert len(ended) == 1
        assert not ended[0].is_running() or ended[0].status() == psutil.STATUS_ZOMBIE

    def test_spark_connect(self):
        """In a process of its own, since one process cannot hold both kinds of session."""
        program = """if True:
            import contextlib, polars as pl, rsql
            from pyspark.sql import SparkSession
            builder = SparkSession.builder.remote("local[2]").config("spark.ui.enabled", "false")
            builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
            spark = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
            with contextlib.ExitStack() as stack:
                stack.callback(spark.stop)
                columns = "id % 7 a", "id / 3 b", "concat('{', id % 2) c", "id % 14 < 5 AS y"
                frame = spark.range(300).selectExpr(*columns)
                table = rsql.table(frame, "y")
                held = rsql.table(pl.DataFrame(frame.toArrow()), "y")
                assert table.counts().equals(held.counts()) and table.reduct() == held.reduct()
                assert table.cross_validate(folds=2, pairs=True, top=1).error == 0
                wrong = table.fit(pairs=True, top=1).predict(frame).filter("y != prediction")
                print(type(wrong).__module__, wrong.count(), spark.catalog.listTables())
        """
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYSPARK_GATEWAY")}
        variables["SPARK_LOCAL_IP"] = "127.0.0.1"
        done = subprocess.run(
            [sys.executable, "-c", program], env=variables, capture_output=True, text=True
        )
        assert "pyspark.sql.connect.dataframe 0 []" in done.stdout, done.stderr[-3000:]


@pytest.mark.parametrize("kind", ["messy", "nested"])
@pytest.mark.cases(quick=0, longer=2, spark=2)
def test_readings_are_computed_in_the_engine(kind, engine):
    if kind == "messy":
        frame, model = readings.messy(4, 200, "Europe/London"), readings.model_of("Europe/London")
    else:
        frame, model = readings.orders(4, 200).drop("y"), readings.nested_model()
    wanted = model.predict(frame, features=True)[:, frame.width :]
    found = engine.rows(model.predict(engine.source(frame), features=True))[:, frame.width :]
    assert_frame_equal(found.sort("prediction"), wanted.sort("prediction"), check_dtypes=False)
    if engine.spark:
        engine.source(frame).createOrReplaceTempView("given")
        exported = engine.rows(engine.spark.sql(model.to_sql("given", dialect="spark")))[
            "prediction"
        ]
        engine.spark.catalog.dropTempView("given")
        assert exported.sort().to_list() == pytest.approx(wanted["prediction"].sort().to_list())
    label = "has(say, 'café')" if kind == "messy" else "length(tags)"
    labelled = frame.with_columns((wanted[label] > 0).alias("class"), n=pl.int_range(200) % 2)
    table, held = engine.tables(labelled)
    assert_frame_equal(table.importance()[:1], held.importance()[:1])
    assert table.fit(interactions=0).evaluate(labelled).error == 0


@pytest.mark.full
def test_later_rows_of_new_subjects_and_a_trend(engine, monkeypatch):
    past, future = series(0, rows=1536)
    past = past.with_columns(shop=pl.int_range(len(past)) % 40).rename({"y": "class"})
    table, held = engine.tables(past, group_by="shop")
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 5000)
    model, found = table.fit(), table.cross_validate(folds=2)
    assert model.terms()["slope"].max() > 0
    scored = engine.rows(model.predict(engine.source(future)))["prediction"].sort()
    assert scored.to_list() == pytest.approx(held.fit().predict(future)["prediction"].to_list())
    assert (found.explained > 0.95, 200 < found.n_rows < 450) == (True, True)


@pytest.mark.spark
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("most_paired", [32, 1])
def test_related_tables_on_spark(spark, most_paired, monkeypatch, refused):
    monkeypatch.setattr("rsql.engine.queries.joining.MOST_PAIRED", most_paired)
    main, tables = related.customers(1, 30)
    there, beside = to_spark(spark, main), {k: to_spark(spark, x) for k, x in tables.items()}
    with refused("'orders'", "must be in Spark"):
        related.opened(there, tables)
    table = related.opened(there, beside)
    assert_frame_equal(related.summaries(table), related.summaries(related.opened(main, tables)))
    for checkpoint in spark.sparkContext._jsc.getPersistentRDDs().values():
        checkpoint.unpersist()
    wanted = related.model().predict(main, related=tables)["prediction"].sort().to_list()
    frames = {"main": there, **beside}
    query = related.model().to_sql("m", dialect="spark", related={x: x[0] for x in tables})
    for name, frame in frames.items():
        frame.createTempView(name[0])
    for found in (related.model().predict(there, related=beside), spark.sql(query)):
        assert pl.DataFrame(found.toArrow())["prediction"].sort().to_list() == pytest.approx(wanted)
    for name in frames:
        spark.catalog.dropTempView(name[0])


@pytest.mark.spark
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("escaped", ["true", "false"])
def test_case_120_collations_and_backslashes(spark, escaped):
    labels = ["red", "RED", "a\\b", "it's", "${x}", "two\nlines"]
    frame = pl.DataFrame({"x": labels * 5, "y": list("abcdef") * 5})
    query = rsql.table(frame, "y").fit().to_sql("labels", dialect="spark")
    to_spark(spark, frame).createOrReplaceTempView("labels")
    spark.conf.set("spark.sql.parser.escapedStringLiterals", escaped)
    try:
        spark.sql(f"CREATE OR REPLACE TEMP VIEW scored DEFAULT COLLATION UTF8_LCASE AS {query}")
        rows = spark.table("scored").collect()
    finally:
        spark.conf.unset("spark.sql.parser.escapedStringLiterals")
    assert [row.prediction for row in rows] == [row.y for row in rows]


@pytest.mark.spark
@pytest.mark.filterwarnings("ignore")
def test_a_views_collation_changes_no_word_item_or_padding(spark):
    random = np.random.default_rng(0)
    word, item, label = random.integers(0, 2, (3, 400))
    frame = pl.DataFrame(
        {
            "note": [f"Order {i} came {('LATE', 'soon')[x]} again" for i, x in enumerate(word)],
            "tags": [[("red", "RED")[x], "new"] for x in item],
            "x": [("a", "A")[x] for x in label],
            "y": word + 2 * item + 4 * label + random.normal(0, 0.1, 400),
        }
    )
    model = rsql.table(frame, "y").fit()
    assert set(model.attributes) == {"note", "tags", "x"}
    padded = frame.with_columns(pl.col("x") + "\t")
    to_spark(spark, padded).createOrReplaceTempView("labels")
    query = model.to_sql("labels", dialect="spark")
    spark.sql(f"CREATE OR REPLACE TEMP VIEW scored DEFAULT COLLATION UTF8_LCASE AS {query}")
    found = sorted(row.prediction for row in spark.table("scored").collect())
    assert found == pytest.approx(sorted(model.predict(padded)["prediction"]))
