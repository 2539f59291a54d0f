"""Exported SQL: its size, the user's settings, and the dialects that no test can run."""

import re
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import rsql
from tests import runners
from tests.integrations.test_macros import macro
from tests.tables import alternating, in_full, messy

SORTED = ["a"] * 20 + ["b"] * 20
DAYS = [date(2024, 1, 1) + timedelta(i) for i in range(40)]
MOMENTS = [datetime(2024, 1, 1) + timedelta(hours=i) for i in range(40)]


def model_of(values, labels=SORTED):
    return rsql.table(pl.DataFrame({"x": values, "class": labels}), "class").fit(
        classifier="likelihood", selection="all"
    )


def exported(model, dialect):
    query = model.to_sql("t", dialect=dialect)
    return " ".join((query.partition("\n")[2] if query.startswith("--") else query).split())


@pytest.mark.parametrize("setting", ["column", "connection"])
def test_case_42_collations(setting, either_size):
    frame = alternating(x=["red", "RED"] * 20)
    with duckdb.connect() as connection:
        kind = "VARCHAR COLLATE NOCASE" if setting == "column" else "VARCHAR"
        connection.execute(f"CREATE TABLE t (x {kind}, class VARCHAR); INSERT INTO t FROM frame")
        if setting == "connection":
            connection.execute("SET default_collation = 'nocase'")
        table = rsql.table("t", "class", connection=connection)
        model = table.fit(classifier="likelihood")
        for rows in (model.predict("t", connection=connection), connection.sql(model.to_sql("t"))):
            assert rows.pl()["prediction"].equals(frame["class"])
        assert len(table.partition().fetchall()) == 2


@pytest.mark.full
@pytest.mark.parametrize("kind", ["VARCHAR COLLATE NOCASE", "VARCHAR"])
def test_case_42_in_the_macros(kind):
    frame, connection = alternating(x=["red", "RED"] * 20), runners.with_macros()
    connection.execute(f"CREATE OR REPLACE TABLE cased (x {kind}, class {kind})")
    frame = frame.with_columns(pl.col("class").replace("b", "A"))
    connection.execute("INSERT INTO cased FROM frame")
    connection.execute(
        "CREATE OR REPLACE TABLE fitted AS FROM rsql_fit('cased', 'class', top := 1)"
    )
    assert macro(connection, "dependency", "cased", "class").item() == 1
    assert macro(connection, "importance", "cased", "class")["information"].item() > 0.9
    assert macro(connection, "evaluate", "cased", "fitted").select("error", "auc").row(0) == (0, 1)
    assert macro(connection, "drift", "cased", "fitted")["psi"].to_list() == [0]
    query = macro(connection, "query", "fitted", "cased").item()
    for rows in (macro(connection, "predict", "cased", "fitted"), connection.sql(query).pl()):
        assert rows["prediction"].equals(frame["class"])


def test_case_47_the_default_order():
    frame, connection = alternating(x=["p", "q"] * 20), runners.with_macros()
    model = rsql.table("t", "class", connection=connection.register("t", frame)).fit(
        classifier="likelihood"
    )
    assert model.evaluate("t", connection=connection).auc == 1
    assert macro(connection.register("m", model.to_frame()), "evaluate", "t", "m")["auc"][0] == 1
    assert (
        connection.sql("SELECT current_setting('default_order')")
        .fetchall()[0][0]
        .startswith("DESC")
    )


def test_case_53_durations(tmp_path):
    frame = pl.DataFrame({"x": [timedelta(hours=i) for i in range(40)], "class": SORTED})
    for unit in ("ms", "ns"):
        frame.cast({"x": pl.Duration(unit)}).write_parquet(tmp_path / f"{unit}.parquet")
    model = rsql.table(tmp_path / "ms.parquet", "class").fit(classifier="likelihood")
    model.save(tmp_path / "m.json")
    assert model.to_sql("t") == rsql.load(tmp_path / "m.json").to_sql("t")
    assert [
        row[-1] for row in runners.duckdb_rows(model.to_sql(runners.QUALIFIED), frame)
    ] == SORTED
    for unit in ("ms", "ns"):
        assert model.predict(tmp_path / f"{unit}.parquet").pl()["prediction"].to_list() == SORTED
        with pytest.raises(duckdb.BinderException):
            duckdb.sql(model.to_sql(str(tmp_path / f"{unit}.parquet")))


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("options", [{"selection": "all"}, {"pairs": True, "top": 3}])
def test_equal_models_export_equal_sql(options, either_size):
    model = rsql.table(messy(1, 200).lazy(), "class").fit(**options)
    copy = rsql.Model.from_frame(model.to_frame().reverse())
    assert copy == model
    for dialect in ("duckdb", "postgres", "sqlite"):
        assert copy.to_sql("t", dialect=dialect) == model.to_sql("t", dialect=dialect)


@pytest.mark.parametrize(
    ("dialect", "values", "words"),
    [
        ("mysql", DAYS, "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', data.`x`)"),
        ("trino", DAYS, """DATE_DIFF('day', CAST('1970-01-01' AS DATE), data."x") * 86400000000"""),
        ("tsql", DAYS, "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), CAST(data.[x]"),
        ("tsql", [t.replace(tzinfo=UTC) for t in MOMENTS], "SWITCHOFFSET(data.[x], '+00:00')"),
        ("snowflake", DAYS, """DATE_PART(EPOCH_MICROSECOND, TO_TIMESTAMP_NTZ(data."x"))"""),
        ("redshift", DAYS, "DATEDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP), CAST(data."),
    ],
)
def test_cases_59_and_60_times_are_utc_microseconds(dialect, values, words):
    query = " ".join(model_of(values).to_sql("t", dialect=dialect).split())
    assert words in query.replace("( ", "(").replace(" )", ")")


def test_only_the_construct_that_is_in_doubt_is_refused(refused):
    durations, padded = (
        model_of([timedelta(i) for i in range(40)]),
        model_of(sorted(["a", "a "] * 20)),
    )
    for dialect in ("mysql", "clickhouse", "bigquery", "snowflake", "redshift", "trino", "tsql"):
        with refused("duration 'x'", dialect, "into a number"):
            durations.to_sql("t", dialect=dialect)
    with refused("timestamp 'x'", "oracle"):
        model_of(MOMENTS).to_sql("t", dialect="oracle")
    for dialect in ("tsql", "redshift"):
        with refused("'x' ends in a space", "Trim"):
            padded.to_sql("t", dialect=dialect)
    with refused("no infinity"):
        model_of(DAYS, [1.0] * 20 + [np.inf] * 20).to_sql("t", dialect="mysql")


@pytest.mark.parametrize(
    ("dialect", "form"),
    [
        ("redshift", r"SELECT 'k0' AS value_0,.* UNION ALL SELECT"),
        ("tsql", r"FROM \(VALUES \(N'k0',.*\) AS listed\(value_0,"),
        *in_full(("mysql", None), ("clickhouse", None), ("trino", None), ("bigquery", None)),
    ],
)
def test_case_61_look_up_tables(dialect, form):
    frame = pl.DataFrame({"x": [f"k{i // 2}" for i in range(1200)], "y": [0] * 600 + [1] * 600})
    model = rsql.table(frame, "y").fit(classifier="likelihood", selection="all")
    if form:
        assert re.search(form, exported(model, dialect))
    else:
        assert getattr(runners, f"in_{dialect}")(model, frame, None) == frame["y"].to_list()


@pytest.mark.parametrize(
    ("dialect", "words"),
    [
        ("tsql", ["AS NVARCHAR(MAX))", "COLLATE Latin1_General_100_BIN2", "N'réd'", "CROSS APPLY"]),
        ("mysql", ["AS BINARY)", "_utf8mb4 'réd'"]),
        ("redshift", ["'case_sensitive'", "* EXCLUDE ("]),
        ("bigquery", ["COLLATE(CAST(data.`x` AS STRING), '')", "* EXCEPT ("]),
        ("snowflake", ["""COLLATE(CAST(data."x" AS VARCHAR), 'utf8')""", 'FROM "t"']),
    ],
)
def test_cases_62_to_64_text_is_compared_exactly(dialect, words):
    query = exported(model_of(["réd", "blue"] * 20, ["a", "b"] * 20), dialect)
    assert [each for each in words if each not in query] == []
    if dialect == "redshift":  # it refuses a subquery that reads a row from two levels out
        assert not any(
            each.find(exp.Column)
            for each in sqlglot.parse_one(query, read=dialect).find_all(exp.Subquery)
        )


def many_classes(count, values):
    rows = np.arange(4 * count)
    frame = pl.DataFrame({"x": rows % values, "y": rows % count}).cast(pl.String)
    return rsql.table(frame, "y", categorical="x").fit(classifier="bayes", selection="all"), frame


@pytest.mark.cases(quick=3)
@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "sqlite", "mysql", "trino", "tsql"])
@pytest.mark.full
def test_cases_69_and_70_the_sql_grows_in_step_with_the_model(dialect):
    few, many, square = (many_classes(*each)[0] for each in ((30, 10), (90, 10), (25, 25)))

    def size(model, **options):
        return len(" ".join(model.to_sql("t", dialect=dialect, **options).split()))

    assert size(many, probabilities=True) < 3.3 * size(few, probabilities=True)
    assert size(square, probabilities=True) < 1.5 * size(square)


@pytest.mark.full
def test_case_69_900_classes(tmp_path):
    model, frame = many_classes(900, 10)
    frame.write_parquet(tmp_path / "t.parquet")
    found = model.predict(tmp_path / "t.parquet", probabilities=True).pl()
    assert found[:, 3:].to_numpy().sum(axis=1) == pytest.approx(1)
    assert found["probability_3"][3] == pytest.approx(
        model.predict(frame[:4], probabilities=True)["probability_3"][3]
    )


def test_a_number_that_may_be_text_keeps_its_digits_in_sql_server(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1.23456789,a\n?,b\n" * 20)
    query = exported(rsql.table(tmp_path / "t.csv", "y").fit(classifier="likelihood"), "tsql")
    assert "WHEN N'?' THEN NULL ELSE data.[x] END AS FLOAT)" in query
