"""Python, Polars and each SQL engine give the same prediction on every row."""

import math
from datetime import UTC, date, datetime, timedelta
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot

import rsql
from tests import runners
from tests.tables import data, data_files, in_full, messy

full = pytest.mark.full
RUNNERS = [
    runners.in_sqlite,
    pytest.param(runners.in_postgres, marks=full),
    runners.in_polars,
    runners.in_duckdb,
    runners.from_a_file,
    *in_full(runners.in_mysql, runners.in_clickhouse, runners.by_rsql_query),
]
# These limit the size of a query, and the tests send their rows as text.
WAREHOUSES = (runners.in_trino, runners.in_bigquery)
of_any_size = pytest.mark.parametrize("agrees", RUNNERS, indirect=True)
QUICK_FILES = ("heart.csv", "vote.csv")


@pytest.fixture(params=[*RUNNERS, *in_full(*WAREHOUSES)])
def agrees(request, tmp_path):
    def check(model, frame):
        if request.param in WAREHOUSES:
            frame = frame[: 3_000 // frame.width]
        wanted = model.predict(frame)["prediction"].to_list()
        assert None not in wanted
        assert request.param(model, frame, tmp_path) == wanted
        return wanted

    return check


@pytest.mark.cases(longer=18)
@pytest.mark.parametrize(
    "file", [f if f in QUICK_FILES else pytest.param(f, marks=full) for f in data_files()]
)
def test_every_shared_table(file, agrees):
    table = rsql.table(data(file), "class")
    agrees(table.fit(classifier="likelihood", selection="all"), data(file))
    agrees(table.fit(classifier="bayes", top=8), data(file))


@pytest.mark.cases(quick=10, longer=30)
@pytest.mark.parametrize(
    "options",
    [
        {"selection": "all"},
        {"classifier": "bayes", "selection": "all"},
        {"pairs": True, "top": 5},
        {"top": 3, "error_costs": "balanced"},
        {"attributes": []},
    ],
    ids=str,
)
@pytest.mark.parametrize("inline_values", [512, 2])
def test_unseen_missing_and_infinite_values(options, inline_values, agrees, monkeypatch):
    monkeypatch.setattr("rsql.engine.queries.scoring.INLINE_VALUES", inline_values)
    strange = pl.Series([math.nan, math.inf, -math.inf, None, -1e300, 1e300, 2.0, 2.5, -0.0] * 10)
    rows = messy(7, 90).with_columns(
        level=strange, grade=strange.shuffle(1), word=pl.col("word").replace("w1", "new")
    )
    agrees(rsql.table(messy(5, 200), "class").fit(**options), rows)


@pytest.mark.cases(quick=4)
@pytest.mark.parametrize("scale", [1, 1e-7, 1e22, 1e-200])
def test_values_on_and_beside_every_edge(scale, agrees):
    values = np.sort(np.random.default_rng(0).normal(size=600)) * scale
    table = rsql.table(
        pl.DataFrame({"x": values, "class": np.arange(600) // 2 % 2}),
        "class",
        bins=300,
        binning="quantile",
    )
    predicted = agrees(
        table.fit(classifier="likelihood", selection="all"),
        pl.DataFrame({"x": runners.around(table.edges["x"])}),
    )
    assert all(
        below != on == above for below, on, above in zip(*[iter(predicted)] * 3, strict=True)
    )


def test_names_and_labels_stay_text(agrees):
    texts = [
        "it's",
        'say "hi"',
        "select",
        "a b",
        "Ωμέγα 名前",
        "back\\slash",
        "--",
        "%s ?",
        "${x}",
        "`",
        "new\nline",
        "",
        "A B",
        "a b ",
    ]
    names = ["it's", 'say "hi"', "select", "a b", "Ωμέγα", "a.b", "%", "`", "{x}", "data"]
    frame = pl.DataFrame({name: texts[i:] + texts[:i] for i, name in enumerate([*names, "order"])})
    assert (
        agrees(rsql.table(frame, "order").fit(classifier="likelihood", selection="all"), frame)
        == frame["order"].to_list()
    )


@pytest.mark.cases(quick=24)
@pytest.mark.parametrize("bins", [10, None])
@pytest.mark.parametrize(
    "moments",
    [
        [date(1965, 1, 1) + timedelta(days=400 * i) for i in range(21)],
        [
            datetime(2024, 3, 10, 23, 59, 59, 999_600) + timedelta(microseconds=20 * i)
            for i in range(21)
        ],
        [datetime(2024, 3, 10, tzinfo=UTC) + timedelta(hours=i) for i in range(21)],
        [2**60 + 1024 * i + 1 for i in range(21)],
        pl.Series([i / 10 for i in range(21)], dtype=pl.Float32),
    ],
    ids=["date", "timestamp", "instant", "large", "float32"],
)
def test_times_and_other_numbers(moments, bins, agrees):
    frame = pl.DataFrame(
        {"x": moments, "flag": [True, None, False] * 7, "class": np.arange(21) // 2 % 3}
    )
    assert (
        len(
            set(
                agrees(
                    rsql.table(frame, "class", bins=bins).fit(
                        classifier="likelihood", selection="all"
                    ),
                    frame,
                )
            )
        )
        == 3
    )


@cache
def wide_model():
    random = np.random.default_rng(0)
    numbers = pl.DataFrame(random.random((80, 1500), np.float32))
    frame = numbers.with_columns(
        pl.nth(range(750)).mul(3).cast(pl.Int8), label=random.integers(0, 3, 80)
    )
    return rsql.table(frame, "label").fit(classifier="likelihood", selection="all"), frame


@pytest.mark.cases(quick=0, longer=2)
@of_any_size
def test_a_model_of_1500_attributes(agrees):
    model, frame = wide_model()
    assert len(model.attributes) == 1500
    agrees(model, frame)


@pytest.mark.cases(longer=3)
@full
@of_any_size
def test_a_column_of_50000_values(agrees):
    codes = np.arange(100_000) % 50_000
    frame = pl.DataFrame({"code": [f"k{code}" for code in codes], "label": codes * 7 % 11 % 3})
    model = rsql.table(frame, "label").fit(classifier="likelihood", selection="all")
    assert (
        agrees(
            model, frame[:60_000].extend(pl.DataFrame({"code": ["new", None], "label": [0, 0]}))
        )[:-2]
        == frame["label"][:60_000].to_list()
    )


def test_probabilities_in_sql_and_a_registered_macro():
    frame = messy(0)
    model = rsql.table(frame, "class").fit(classifier="bayes", top=3)
    wanted = model.predict(frame, likelihoods=True, probabilities=True)
    connection = duckdb.connect()
    connection.execute("CREATE SCHEMA s; CREATE TABLE s.t AS FROM frame")
    found = connection.sql(model.to_sql("s.t", likelihoods=True, probabilities=True)).pl()
    assert found.columns == wanted.columns
    assert found[:, frame.width + 1 :].to_numpy() == pytest.approx(
        wanted[:, frame.width + 1 :].to_numpy()
    )
    for _ in range(2):
        model.register(connection, "my model")
    assert (
        connection.sql("FROM \"my model\"('s.t')").pl()["prediction"].equals(wanted["prediction"])
    )


@pytest.mark.parametrize("dialect", ["snowflake", "redshift", "tsql", "athena"])
def test_other_dialects_are_marked_untested(dialect, refused):
    model = rsql.table(messy(0), "class").fit(classifier="likelihood", selection="all")
    query = model.to_sql("t", dialect=dialect)
    assert query.startswith("-- Untested")
    assert sqlglot.parse_one(query, read=dialect).named_selects[-1] == "prediction"
    with refused("dialect='excel'", "'postgres'"):
        model.to_sql("t", dialect="excel")
