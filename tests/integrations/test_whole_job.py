"""The macros from importance to drift, against Python, on a connection and in the bare shell."""

import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from rsql.api.integrations import script
from tests import runners
from tests.integrations.test_macros import macro, same
from tests.tables import (
    additive,
    alternating,
    data,
    data_files,
    loan_model,
    loan_table,
    messy,
    planted,
    with_triple,
)

JOB = """
COPY (FROM rsql_importance('rows.parquet', 'class')) TO 'importance.parquet';
COPY (FROM rsql_shortlist('rows.parquet', 'class', top := 5)) TO 'shortlist.parquet';
COPY (FROM rsql_drift('later.parquet', 'model.parquet')) TO 'drift.parquet';
COPY (FROM rsql_predict('later.parquet', 'model.parquet', probabilities := true)) TO 'slow.parquet';
SET VARIABLE scoring = (FROM rsql_query('model.parquet', 'later.parquet', probabilities := true));
COPY (FROM query(getvariable('scoring'))) TO 'fast.parquet';
"""


def given(**frames):
    connection = runners.with_macros()
    for name, frame in frames.items():
        connection.register(name, frame.to_arrow())
    return connection


@pytest.mark.cases(quick=0, longer=2)
@pytest.mark.parametrize("file", data_files("heart.csv", "iris.csv"))
def test_every_shared_table_in_the_shell(file, tmp_path):
    frame, table = data(file), rsql.table(data(file), "class", derive=False)
    model, later = table.fit(classifier="bayes", top=6), frame[: min(len(frame) // 2, 2000)]
    for name, rows in (("rows", frame), ("later", later), ("model", model.to_frame())):
        rows.write_parquet(tmp_path / f"{name}.parquet")
    shell = [Path(sys.executable).with_name("duckdb"), "-bail"]
    subprocess.run(shell, input=(script() + JOB).encode(), cwd=tmp_path, check=True)
    found = {path.stem: pl.read_parquet(path) for path in tmp_path.glob("*.parquet")}
    same(found["importance"], table.importance())
    same(found["shortlist"], table.shortlist(top=5))
    same(found["drift"], model.drift(later))
    wanted = model.predict(later, probabilities=True)
    assert_frame_equal(found["fast"], wanted, check_dtypes=False, rel_tol=0, abs_tol=1e-9)
    for place, label in enumerate(model.classes):
        own = found["slow"]["probabilities"].list.get(place).struct.unnest()
        assert set(own["class"]) == {str(label)}
        assert own["probability"].to_list() == pytest.approx(
            wanted[f"probability_{label}"].to_list()
        )


@pytest.mark.cases(quick=1, longer=2)
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {}),
        ("two", {"bins": 4, "exclude": ["truth"]}),
        ("count", {"task": "regression", "binning": "quantile"}),
        ("count", {}),
        ("three", {}),
    ],
)
def test_importance(target, options):
    frame = planted(3, 400, target)
    found = macro(given(t=frame), "importance", "t", "class", **options)
    same(found, rsql.table(frame, "class", **options).importance())


@pytest.mark.cases(quick=1, longer=2)
@pytest.mark.parametrize(
    "options", [{}, {"top": 2, "keep": ["level", "same", "word"]}, {"top": 3, "keep": "flag"}]
)
def test_shortlist(options):
    frame = messy(2, 300).with_columns(again=pl.col("word") + "!")
    found = macro(given(t=frame), "shortlist", "t", "class", **options)
    same(found, rsql.table(frame, "class").shortlist(**options))


@pytest.mark.cases(quick=1, longer=4)
@pytest.mark.parametrize("kind", ["loans", "weighted", "count", "three", "two"])
def test_drift(kind):
    if kind == "loans":
        model, later = (
            loan_model(),
            loan_table()[1].with_columns(pl.col("purpose").replace("car", "Car")),
        )
    elif kind == "weighted":
        old, later = (messy(seed, 200).with_columns(w=pl.int_range(200) % 3) for seed in (0, 1))
        model = rsql.table(old, "class", weight="w").fit(classifier="likelihood", selection="all")
    else:
        model, later = additive(kind), planted(4, 200, kind).with_columns(pl.col("x").abs())
        later = with_triple(later) if kind == "two" else later
    same(macro(given(t=later, m=model.to_frame()), "drift", "t", "m"), model.drift(later))


def test_a_column_named_probabilities_passes_unless_they_are_asked_for():
    frame = alternating(x=["p", "q"] * 20, probabilities=[1] * 40)
    connection = given(t=frame, m=rsql.table(frame, "class").fit(classifier="bayes").to_frame())
    found = macro(connection, "predict", "t", "m")
    assert found.columns == [*frame.columns, "prediction", "likelihoods"]
    with pytest.raises(duckdb.InvalidInputException, match="already a column 'probabilities'"):
        macro(connection, "predict", "t", "m", probabilities=True)


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("far", [date(9999, 12, 31), date(2263, 1, 1), date(1600, 1, 1)])
def test_case_52_far_dates(far):
    connection = given(t=alternating(x=[date(2024, 1, 1), far] * 20))
    assert macro(connection, "significance", "t", "class")["significance"].to_list() == [1]


@pytest.mark.full
@pytest.mark.parametrize("label", [True, 2.5, date(2024, 1, 1), timedelta(1), "it's"], ids=repr)
def test_the_query_gives_classes_in_their_type(label):
    other = (
        (not label)
        if label is True
        else label + timedelta(1)
        if isinstance(label, date)
        else label * 2
    )
    frame = pl.DataFrame({"x": ["p", "q"] * 20, "y": [label, other] * 20})
    connection = given(t=frame, m=rsql.table(frame, "y").fit(classifier="likelihood").to_frame())
    query = macro(connection, "query", "m", "t").item()
    assert [row[-1] for row in connection.sql(query).fetchall()] == frame["y"].to_list()


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("suffix", ["parquet", "duckdb"])
def test_the_commands_take_a_model_table(suffix, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = planted(0, 300)
    model = rsql.table(frame, "class", include=["x", "shop"]).fit_additive(interactions=0)
    model.save("m.json")
    frame.write_parquet("rows.parquet")
    model.to_frame().write_parquet("m.parquet")
    with duckdb.connect("m.duckdb") as connection:
        connection.execute("CREATE TABLE t AS FROM frame; CREATE TABLE \"a.b\" AS FROM 'm.parquet'")
    for command, *rest in (
        ["sql"],
        ["scorecard", "--good", "no"],
        *([each, "rows.parquet"] for each in ("predict", "evaluate", "drift")),
    ):
        found = run(command, f"m.{suffix}", *rest)
        assert (found.status, found.out) == (0, run(command, "m.json", *rest).out)


def test_which_model_table(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = alternating(x=["p", "q"] * 20)
    frame.write_parquet("rows.parquet")
    rsql.table(frame, "class").fit(classifier="likelihood").to_frame().write_parquet("m.parquet")
    with duckdb.connect("all.duckdb") as connection:
        connection.execute("CREATE SCHEMA s; CREATE TABLE s.new AS FROM 'm.parquet'")
        connection.execute("CREATE TABLE old AS FROM s.new; CREATE TABLE t AS FROM frame")
    duckdb.connect("none.duckdb").close()
    done = run("predict", "all.duckdb", "all.duckdb", "--model-table", "s.new", "--table", "t")
    assert done.out.splitlines()[:2] == ["x,class,prediction", "p,a,a"]
    for arguments, words in (
        (["all.duckdb"], "the models 'old', 's.new'. Name one in --model-table"),
        (["all.duckdb", "--model-table", "olf"], "Did you mean 'old'"),
        (["none.duckdb"], "no model table"),
        (["rows.parquet"], "not an rsql model"),
        (["m.parquet", "--model-table", "old"], "is for a DuckDB file"),
    ):
        assert words in run("sql", *arguments).err
