"""Every way of running an additive model agrees to 1e-9 with its printed tables."""

import math
import pickle
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests import runners
from tests.tables import additive, in_full, planted, with_triple

KINDS = {
    "two": ("two", {}),
    "priced": ("three", {"error_costs": "balanced"}),
    "number": ("number", {}),
    "count": ("count", {}),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def model_and_rows(kind):
    """With unseen symbols, gaps that training lacked, and infinities."""
    target, options = KINDS[kind]
    rows = planted(9, 60, target)
    rows = with_triple(rows) if target == "two" else rows
    rows[0, "shop"], rows[1, "shop"], rows[2, "u"] = "new", None, None
    rows[3, "v"], rows[4, "x"] = math.inf, -math.inf
    return additive(target, **options), rows.with_columns(pl.col("noise").sort())


def wanted_outputs(model):
    return {"probabilities": bool(model.classes), "contributions": len(model.classes) <= 2}


def holds(label, value):
    if label is None or value is None or value != value:
        return label is None and (value is None or value != value)
    if not label.startswith("["):
        return label == str(value).lower()
    low, high = map(float, label[1:-1].split(", "))
    return low <= value < high or value == high == math.inf


@each_kind
@pytest.mark.full
def test_terms_explain_contributions_and_predictions_agree(kind):
    model, rows = model_and_rows(kind)
    terms = model.terms().to_dicts()
    assert max(len(cell["attributes"]) for cell in terms) >= (3 if kind == "two" else 2)
    scored = model.predict(rows[:8], likelihoods=bool(model.classes), **wanted_outputs(model))
    for row in scored.to_dicts():
        explained = model.explain(row)
        own = [c for c in terms if all(map(holds, c["values"], map(row.get, c["attributes"])))]
        for cell in (c for c in own if c["slope"]):
            rise = cell["slope"] * (row[cell["attributes"][0]] - cell["low"])
            own[own.index(cell)] = cell | {"contribution": cell["contribution"] + rise}
        for label in model.classes or [None]:
            parts = explained.filter(pl.col("class").eq_missing(label))
            constant = parts["contribution"][-1]
            score = constant + sum(c["contribution"] for c in own if c["class"] == label)
            assert parts["contribution"].sum() == pytest.approx(score, abs=1e-9)
            found = row["prediction"] if label is None else row[f"likelihood_{label}"]
            assert found == pytest.approx(math.exp(score) if kind == "count" else score, abs=1e-9)
        for name in model.attributes if len(model.classes) <= 2 else ():
            shared = (
                c["contribution"] / len(c["attributes"]) for c in own if name in c["attributes"]
            )
            assert row[f"contribution_{name}"] == pytest.approx(sum(shared), abs=1e-9)


@pytest.mark.cases(quick=5)
@each_kind
@pytest.mark.parametrize("inline_values", [512, 2])
@pytest.mark.parametrize(
    "dialect",
    ["duckdb", "sqlite", *in_full("postgres", "mysql", "clickhouse", "trino", "bigquery")],
)
def test_exported_sql(dialect, inline_values, kind, monkeypatch):
    monkeypatch.setattr("rsql.engine.queries.scoring.INLINE_VALUES", inline_values)
    model, rows = model_and_rows(kind)
    wanted = model.predict(rows, **wanted_outputs(model))[:, rows.width :]
    query = model.to_sql(runners.QUALIFIED, dialect=dialect, **wanted_outputs(model))
    found = getattr(runners, f"{dialect}_rows")(query, rows)
    for got, row in zip(found, wanted.rows(), strict=True):
        assert got[rows.width + 1 :] == pytest.approx(row, abs=1e-9)


@pytest.mark.cases(quick=1)
@each_kind
@pytest.mark.full
def test_files_polars_and_macros(kind, tmp_path):
    model, rows = model_and_rows(kind)
    wanted = model.predict(rows, **wanted_outputs(model))
    rows.write_parquet(tmp_path / "rows.parquet")
    found = model.predict(tmp_path / "rows.parquet", **wanted_outputs(model)).pl()
    assert_frame_equal(found, wanted, rel_tol=0, abs_tol=1e-9)
    predicted = pytest.approx(wanted["prediction"].to_list(), abs=1e-9)
    assert runners.in_polars(model, rows, None) == predicted
    chances = {"probabilities": bool(model.classes)}
    found = runners.query_rows(model, rows, f", probabilities := {chances['probabilities']}")
    assert_frame_equal(found, model.predict(rows, **chances), rel_tol=0, abs_tol=1e-9)
    with duckdb.connect() as connection:
        rsql.register(connection)
        connection.from_arrow(model.to_frame().to_arrow()).create("m")
        connection.from_arrow(rows.to_arrow()).create("t")
        model.register(connection, "scored")
        assert (
            connection.sql("FROM scored('t') ORDER BY noise").pl()["prediction"].to_list()
            == predicted
        )
        texts = connection.sql("FROM rsql_predict('t', 'm')").pl()["prediction"]
        assert texts.cast(wanted.schema["prediction"]).to_list() == predicted
        (measures,) = (
            connection.sql("FROM rsql_evaluate('t', 'm')").pl().drop("confusion").to_dicts()
        )
        assert rsql.Model.from_frame(connection.table("m")) == model
    evaluation = model.evaluate(rows)
    assert measures == pytest.approx(
        {name: getattr(evaluation, name) for name in measures}, abs=1e-9
    )


@each_kind
@pytest.mark.full
def test_it_survives_a_file_a_table_and_a_pickle(kind, tmp_path):
    model, rows = model_and_rows(kind)
    model.save(tmp_path / "model.json")
    shuffled = model.to_frame().sample(fraction=1, shuffle=True, seed=0)
    for copy in (
        rsql.load(tmp_path / "model.json"),
        rsql.Model.from_frame(shuffled),
        pickle.loads(pickle.dumps(model)),
    ):
        assert copy == model
        assert copy.terms().equals(model.terms())
        assert copy.predict(rows).equals(model.predict(rows))


@pytest.mark.parametrize(
    "dialect",
    ["duckdb", "sqlite", *in_full("postgres", "mysql", "clickhouse", "trino", "bigquery")],
)
def test_a_constant_model(dialect):
    frame = pl.DataFrame({"x": [1, 2] * 40, "y": np.repeat(np.arange(40.0), 2)})
    model = rsql.table(frame, "y", task="regression").fit_additive(link="identity")
    assert model.terms().is_empty()
    assert model.explain({"x": 1}).rows() == [(None, None, None, 19.5)]
    assert model.predict(frame, contributions=True).row(0) == (1, 0, 19.5)
    query = model.to_sql(runners.QUALIFIED, dialect=dialect)
    assert getattr(runners, f"{dialect}_rows")(query, frame)[0] == (0, 1, 0, 19.5)
    if dialect == "duckdb":
        assert runners.query_rows(model, frame).row(0) == (1, 0, 19.5)
