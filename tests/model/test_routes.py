"""Every route agrees, whatever the floats' width, the padding, or the columns already there."""

import sqlite3

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.runners import ROUTES, with_macros
from tests.tables import (
    in_full,
    planted,
)


@pytest.fixture(scope="module")
def model():
    return rsql.table(planted(0, 400).drop("truth"), "class").fit(interactions=0)


@pytest.mark.parametrize("taken", ["prediction", "PREDICTION", "probability_yes"])
@pytest.mark.full
def test_a_query_stops_where_an_outputs_name_is_taken(model, taken):
    frame = planted(1, 5).with_columns(pl.lit("stale").alias(taken))
    query = model.to_sql(runners.QUALIFIED, probabilities=True)
    with pytest.raises(duckdb.BinderException, match="must_be_new"):
        runners.duckdb_rows(query, frame)
    with pytest.raises(duckdb.BinderException, match="must_be_new"):
        runners.query_rows(model, frame, ", probabilities := true")
    with pytest.raises(sqlite3.OperationalError, match="ambiguous"):
        runners.sqlite_rows(
            model.to_sql(runners.QUALIFIED, dialect="sqlite", probabilities=True), frame
        )


def test_a_registered_model_and_a_card_stop_too(model):
    frame = planted(1, 5).with_columns(prediction=0, reason_1=0)
    with duckdb.connect() as connection:
        model.register(connection.register("given", frame), "scored")
        for query in ("FROM scored('given')", model.scorecard("no").to_sql("given", reasons=1)):
            with pytest.raises(duckdb.BinderException, match="must_be_new"):
                connection.sql(query)


@pytest.mark.full
@pytest.mark.parametrize("dialect", ["postgres", "mysql", "clickhouse", "trino", "bigquery"])
def test_no_database_keeps_an_old_prediction(model, dialect):
    frame = planted(1, 5).fill_nan(None).with_columns(prediction=pl.lit("stale"))
    try:
        found = getattr(runners, f"in_{dialect}")(model, frame, None)
    except Exception as error:
        found = str(error).lower()
    assert "ambiguous" in found or found == model.predict(frame.drop("prediction"))[:, -1].to_list()


@pytest.mark.parametrize("written", ["{} ", "\t{}", "\u00a0{}\u3000", "decomposed"])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.cases(quick=7)
def test_tomorrows_padding_is_trimmed_on_every_route(route, written, tmp_path):
    labels = ["café", "tea", None] * 20
    pl.DataFrame({"x": labels, "y": ["a", "b", "c"] * 20}).write_csv(tmp_path / "clean.csv")
    model = rsql.table(tmp_path / "clean.csv", "y").fit()
    cells = (
        ["cafe\u0301", "tea", " "]
        if written == "decomposed"
        else [written.format(x or "") for x in labels[:3]]
    )
    (tmp_path / "later.csv").write_text(
        "n,x\n" + "".join(f"1,{x}\n" for x in cells), encoding="utf-8"
    )
    assert model.predict(tmp_path / "later.csv").pl()["prediction"].to_list() == ["a", "b", "c"]
    loaded = duckdb.read_csv(str(tmp_path / "later.csv")).pl()
    assert route(model, loaded, tmp_path) == ["a", "b", "c"]


def floats(kind):
    random = np.random.default_rng(0)
    x = {
        "two values": random.choice([0.1, 0.7], 600),
        "tenths": random.integers(-30, 30, 600) / 10,
        "computed tenths": random.integers(0, 30, 600) * 0.1,
        "special": np.where(random.random(600) < 0.2, -999.9, random.normal(size=600)),
        "measured": random.normal(size=600),
    }[kind]
    return pl.DataFrame({"x": x, "y": np.sin(3 * x) + random.normal(size=600) / 10})


@pytest.mark.parametrize("trained", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(
    "kind", ["two values", "tenths", *in_full("computed tenths", "measured"), "special"]
)
@pytest.mark.full
def test_a_float_gets_the_same_prediction_in_either_width(kind, trained, tmp_path):
    frame = floats(kind)
    special = {"x": -999.9} if kind == "special" else None
    model = rsql.table(frame.cast({"x": trained}), "y", special_values=special).fit()
    wanted = model.predict(frame.cast({"x": trained}))["prediction"].to_list()
    other = frame.cast({"x": pl.Float32 if trained == pl.Float64 else pl.Float64})
    for route in ROUTES:
        # A line passes the rounding on, but no value changes its cell.
        assert route(model, other, tmp_path) == pytest.approx(wanted, abs=2e-6), route
    assert model.drift(other)["psi"].max() < 1e-9
    assert model.explain(other[:1])[:, :2].equals(
        model.explain(frame.cast({"x": trained})[:1])[:, :2]
    )


def test_the_papers_classifier_and_a_card_read_either_width(tmp_path):
    frame = floats("tenths").with_columns(y=pl.col("x") >= 0.7)
    single = frame.cast({"x": pl.Float32})
    table = rsql.table(frame, "y", edges={"x": [-0.3, 0.7]})
    assert table.fit(selection="all").evaluate(single).error == 0
    card = table.fit().scorecard(good=True)
    assert card.score(single)["score"].equals(card.score(frame)["score"])
    assert card.table["low"].to_list()[1:] == [-0.3, 0.7]


def test_values_that_single_precision_would_merge_stay_apart(tmp_path):
    x = 51.5 + np.arange(1, 41) * 1e-7
    frame = pl.DataFrame({"x": np.tile(x, 10), "y": np.tile(np.arange(40) >= 17, 10)})
    model = rsql.table(frame, "y").fit()
    assert runners.in_duckdb(model, frame, tmp_path) == frame["y"].to_list()


@pytest.mark.parametrize("target", ["two", "three", "number"])
@pytest.mark.full
def test_the_macro_evaluates_by_the_tables_weight(target):
    frame = (
        planted(2, 300, target)
        .drop("truth")
        .with_columns(n=pl.int_range(300) % 7 * (1 + (pl.col("u") > 0)))
    )
    model = rsql.table(frame, "class", weight="n").fit(interactions=0)
    connection = with_macros().register("stored", model.to_frame()).register("given", frame)
    found = connection.sql("FROM rsql_evaluate('given', 'stored')").pl().row(0, named=True)
    wanted, confusion = model.evaluate(frame), found.pop("confusion")
    assert found == pytest.approx({name: getattr(wanted, name) for name in found})
    if confusion:
        assert [each["count"] for each in confusion] == wanted.confusion["count"].to_list()


def test_a_model_saved_as_parquet_is_a_table_that_the_macros_read(model, run, tmp_path):
    path, rows = tmp_path / "m.parquet", planted(0, 400).drop("truth")
    rows.write_parquet(tmp_path / "rows.parquet")
    fitted = run("fit", tmp_path / "rows.parquet", "-t", "class", "--interactions", 0, "-o", path)
    assert fitted.status == 0
    connection = with_macros().register("given", rows)
    found = connection.sql(f"FROM rsql_predict('given', '{path}')").pl()
    assert found["prediction"].equals(model.predict(rows)["prediction"])
    model.save(path)
    assert rsql.load(path) == rsql.Model.from_frame(pl.read_parquet(path)) == model


@pytest.mark.parametrize("name", ["m.csv", "m.duckdb"])
def test_a_model_is_not_saved_under_a_name_that_misleads(model, name, tmp_path, refused):
    with refused("cannot be saved as", ".json", ".parquet"):
        model.save(tmp_path / name)
    assert not list(tmp_path.iterdir())
