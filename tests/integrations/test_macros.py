"""One suite for the macros and for Python, so that they cannot drift apart."""

import re
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests import runners
from tests.tables import (
    COUNTERS_WITH_GAPS,
    NO_COUNTERS,
    ROOT,
    alternating,
    data,
    data_files,
    in_full,
    messy,
    tiny,
)

full = pytest.mark.full
AWKWARD = [
    "source",
    "target",
    "bins",
    "position",
    'it\'s "x"',
    "select",
    "number",
    "class_text",
    "cell",
    "a b",
    "名前",
]


@pytest.fixture(scope="module")
def connection():
    with runners.unusual_connection() as opened:
        opened.execute("SET threads = 1")
        rsql.register(opened)
        yield opened


def spelt(value):
    if isinstance(value, dict):
        return f"MAP({spelt(list(value))}, {spelt(list(value.values()))})"
    if isinstance(value, list):
        return f"[{', '.join(map(spelt, value))}]"
    return (
        "NULL"
        if value is None
        else "'" + value.replace("'", "''") + "'"
        if isinstance(value, str)
        else str(value)
    )


def macro(connection, name, *arguments, **options):
    given = [
        *map(spelt, arguments),
        *(f"{key} := {spelt(value)}" for key, value in options.items()),
    ]
    return connection.sql(f"FROM rsql_{name}({', '.join(given)})").pl()


def same(found, wanted):
    texts = wanted.cast({"class": pl.String}) if "class" in wanted.columns else wanted
    assert_frame_equal(found, texts, check_dtypes=False, abs_tol=1e-9, rel_tol=0)


def compare(connection, frame, path, seed, **options):
    pq.write_table(frame.to_arrow(), path)
    table = rsql.table(path, "class", derive=False, **options)

    def sql(name, **more):
        return macro(connection, name, str(path), "class", **more, **options)

    missing, rank_by = ("value", "ignore")[seed % 2], ("significance", "adjusted")[seed // 2 % 2]
    preserve, some = ("positive_region", "pairs")[seed % 2], table.attributes[: seed % 3 + 1]
    costs = {"attribute_costs": {some[0]: 5}} if seed % 3 == 2 else {}
    same(sql("columns"), table.columns())
    same(sql("counts"), table.counts())
    same(
        sql("significance", missing=missing, rank_by=rank_by),
        table.significance(missing=missing, rank_by=rank_by).scores,
    )
    same(sql("support_sets", missing=missing), table.significance(missing=missing).support_sets)
    same(sql("measures", **costs), table.measures(**costs))
    assert sql("core", preserve=preserve)["attribute"].to_list() == table.core(preserve=preserve)
    search = {"heuristic": seed % 3 + 1, "preserve": preserve, **costs}
    assert sql("reduct", **search)["attribute"].to_list() == table.reduct(**search).attributes
    assert sql("dependency", attributes=some).item() == pytest.approx(table.dependency(some))
    region = sql("positive_region", attributes=some)
    assert (region.columns, len(region)) == (
        frame.columns,
        round(table.dependency(some) * table.n_rows),
    )

    choice = ({"selection": "paper"}, {"top": 3}, {"attributes": some}, {"selection": "all"})[
        seed % 4
    ]
    fitting = {
        **choice,
        "missing": missing,
        "rank_by": rank_by,
        "classifier": "bayes" if seed % 3 == 1 else "likelihood",
    }
    from_sql, model = sql("fit", **fitting), table.fit(**fitting)
    loaded = rsql.Model.from_frame(from_sql)
    assert (loaded.attributes, loaded.classes) == (model.attributes, model.classes)
    assert_frame_equal(
        loaded.predict(frame, likelihoods=True), model.predict(frame, likelihoods=True)
    )
    assert_frame_equal(drift_of_attributes(loaded, frame), drift_of_attributes(model, frame))
    compare_scoring(connection, model, from_sql if seed % 2 else model.to_frame(), frame, path)


def drift_of_attributes(model, frame):
    return model.drift(frame[:15]).drop_nulls("attribute").sort("attribute")


def test_many_bins_are_joined_into_ten_shares(connection, tmp_path, run):
    frame = pl.DataFrame({"x": np.arange(1000.0) / 2, "class": np.arange(1000) // 500})
    frame.write_parquet(tmp_path / "t.parquet")
    model = macro(connection, "fit", str(tmp_path / "t.parquet"), "class", top=1, bins=50)
    assert model.filter(role="share")["n_rows"].to_list() == [0, *[100] * 10]
    rsql.Model.from_frame(model).save(tmp_path / "m.json")
    assert rsql.load(tmp_path / "m.json").drift(frame)["psi"].to_list() == [0]
    done = run("drift", tmp_path / "m.json", tmp_path / "t.parquet")
    assert "no row for the score" in " ".join(done.out.split()) + done.err


@pytest.mark.cases(quick=1, longer=2)
@pytest.mark.parametrize("binning", ["quantile", "width"])
@pytest.mark.parametrize("seed", range(4))
def test_heavy_and_empty_bins_are_joined_as_in_python(seed, binning, connection, tmp_path):
    random = np.random.default_rng(seed)
    columns = {
        f"x{i}": random.choice(60, 400, p=random.dirichlet(np.full(60, evenness))) / 2
        for i, evenness in enumerate([0.1, 0.2, 0.3, 0.5, 1, 5] * 2)
    }
    frame = pl.DataFrame({**columns, "class": np.arange(400) % 2})
    frame.write_parquet(path := str(tmp_path / "t.parquet"))
    options = {"bins": 25, "binning": binning, "numeric": list(columns)}
    from_sql = macro(connection, "fit", path, "class", selection="all", **options)
    wanted = (
        rsql.table(path, "class", **options)
        .fit(classifier="likelihood", selection="all")
        .to_frame()
    )

    def shares(model):
        own = model.filter(role="share").drop_nulls("attribute")
        return own.select("attribute", "low", "high", "n_rows").sort("attribute", "low").rows()

    assert wanted.filter(role="attribute")["edges"].list.len().max() > 10
    assert shares(from_sql) == shares(wanted)


def test_row_counters_with_gaps(connection, tmp_path):
    path = tmp_path / "t.parquet"
    alternating(**COUNTERS_WITH_GAPS, **NO_COUNTERS).write_parquet(path)
    found = macro(connection, "columns", str(path), "class")
    same(found, rsql.table(path, "class").columns())
    assert found.filter(kind="left_out")["attribute"].to_list() == list(COUNTERS_WITH_GAPS)


def compare_scoring(connection, model, model_table, frame, path):
    connection.register("model", model_table)
    found, wanted = (
        macro(connection, "predict", str(path), "model"),
        model.predict(frame, likelihoods=True),
    )
    assert found.columns == [*frame.columns, "prediction", "likelihoods"]
    assert found["prediction"].to_list() == wanted["prediction"].cast(pl.String).to_list()
    for each in found["likelihoods"][0]:
        assert each["likelihood"] == pytest.approx(wanted[f"likelihood_{each['class']}"][0])
    figures, evaluation = (
        macro(connection, "evaluate", str(path), "model").row(0, named=True),
        model.evaluate(frame),
    )
    assert sorted(tuple(each.values()) for each in figures.pop("confusion")) == sorted(
        evaluation.confusion.cast({"actual": pl.String, "predicted": pl.String}).rows()
    )
    assert figures == pytest.approx({name: getattr(evaluation, name) for name in figures})


@pytest.mark.cases(quick=0, longer=2)
@pytest.mark.parametrize("file", data_files("heart.csv", "iris.csv", "vote.csv"))
def test_every_shared_table(file, connection, tmp_path):
    compare(connection, data(file), tmp_path / "rows.parquet", data_files().index(file))


@pytest.mark.cases(quick=0, longer=3)
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=full) for seed in range(2, 12))])
def test_messy_tables(seed, connection, tmp_path):
    frame = messy(seed, 400)
    days = np.random.default_rng(seed).integers(0, 900, 400).tolist()
    frame = frame.select(
        pl.exclude("class"),
        day=pl.Series([date(2020, 1, 1) + timedelta(days=each) for each in days]),
        moment=pl.Series(
            [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=each % 5) for each in days]
        ),
        large=pl.Series([2**60 + each % 3 for each in days]),
    )
    frame.columns = AWKWARD
    frame = frame.with_columns(
        pl.int_range(400).alias("id"),
        pl.int_range(400).cast(pl.String).alias("name"),
        pl.concat_list("target").alias("nested"),
        messy(seed, 400)["class"],
    )
    options = [
        {},
        {"binning": "quantile", "bins": 7, "exclude": ["target"]},
        {"binning": "width", "categorical": "bins", "numeric": ["target", "id"]},
        {"bins": None, "include": ["source", "position", "名前", "name"]},
    ]
    compare(connection, frame, tmp_path / "rows.parquet", seed, **options[seed % 4])


@pytest.mark.cases(longer=1)
@full
@pytest.mark.parametrize("seed", range(6))
def test_inconsistent_tables(seed, connection, tmp_path):
    compare(connection, tiny(seed), tmp_path / "rows.parquet", seed)


def test_pairs_and_costs_from_python_score_in_sql(connection, tmp_path):
    model = rsql.table(messy(5, 200), "class").fit(
        classifier="likelihood", pairs=True, top=4, error_costs={("c0", "c1"): 4}
    )
    messy(7).write_parquet(tmp_path / "rows.parquet")
    compare_scoring(connection, model, model.to_frame(), messy(7), tmp_path / "rows.parquet")


def test_sources_and_no_shadowing(connection, tmp_path):
    frame = tiny(3)
    frame[:9].write_parquet(tmp_path / "a.parquet")
    frame[9:].write_parquet(tmp_path / "b.parquet")
    connection.execute(
        "CREATE SCHEMA s; CREATE TABLE s.cells AS FROM frame; CREATE VIEW source AS FROM s.cells"
    )
    for source in ("s.cells", "source", f"{tmp_path}/*.parquet"):
        assert (
            macro(connection, "dependency", source, "class").item()
            == rsql.table(frame, "class").dependency()
        )
    script = "\n".join(path.read_text() for path in (ROOT / "sql").glob("*.sql"))
    steps = re.findall(
        r"(\w+)(?:\([\w, ]+\))? AS (?:MATERIALIZED )?\( *(?:--.*)?$", script, re.MULTILINE
    )
    assert len(steps) > 50
    assert [name for name in steps if not name.startswith("__rsql_")] == []


@pytest.mark.cases(quick=4)
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("significance('t', 'clas')", "no column 'clas'. Did you mean 'class'"),
        ("columns('t', 'same')", "only one class"),
        ("reduct('t', 'same')", "only one class"),
        ("positive_region('t', 'nope')", "no column 'nope'"),
        *in_full(
            *(
                (f"{name}('t', 'nope')", "no column 'nope'")
                for name in (
                    "dependency",
                    "core",
                    "reduct",
                    "measures",
                    "shortlist",
                    "importance",
                    "columns",
                )
            )
        ),
        ("counts('none', 'class')", "the table is empty"),
        ("core('t', 'level')", "looks like a measurement"),
        ("support_sets('t', 'class', binning := 'mdl')", "auto, width, quantile"),
        ("dependency('t', 'class', ['wrod'])", "Did you mean 'word'"),
        ("measures('t', 'class', attribute_costs := MAP {'word': -1})", "from 0 up"),
        ("fit('t', 'class')", "exactly one of"),
        ("predict('t', 't')", "'t' is not an rsql model"),
        ("evaluate('t', 't')", "'t' is not an rsql model"),
        ("predict('t', 'newer')", "version 4"),
        ("predict('t', 'm', probabilities := true)", "not probabilities"),
        ("query('m', 't', probabilities := true)", "not probabilities"),
        ("query('t', 't')", "'t' is not an rsql model"),
        ("drift('none', 'm')", "no rows"),
        ("drift('t', 'older')", "version 1"),
        ("importance('t', 'word', task := 'regression')", "target of numbers"),
        ("importance('t', 'same', task := 'regression')", "only one class"),
        ("shortlist('t', 'class', top := 0)", "top must be"),
        ("predict('m', 'm')", "needs the column 'word'"),
    ],
)
def test_errors_name_the_cause(call, words, connection):
    model = rsql.table(messy(0), "class").fit(classifier="likelihood", attributes="word").to_frame()
    tables = {
        "t": messy(0),
        "none": messy(0).clear(),
        "m": model,
        "older": model.with_columns(version=1),
        "newer": model.with_columns(version=4),
    }
    for name, frame in tables.items():
        connection.register(name, frame)
    with pytest.raises(duckdb.InvalidInputException, match=words):
        connection.sql(f"FROM rsql_{call}").fetchall()


@pytest.mark.full
def test_registering_twice_read_only_and_for_good(tmp_path, refused):
    path, query = tmp_path / "data.duckdb", "FROM rsql_dependency('t', 'y')"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t AS SELECT range AS x, range % 2 AS y FROM range(6)")
    with duckdb.connect(path, read_only=True) as connection:
        rsql.register(connection)
        rsql.register(connection)
        assert connection.sql(query).fetchall() == [(1,)]
        with refused("read-only"):
            rsql.register(connection, permanent=True)
    with duckdb.connect(path) as connection:
        rsql.register(connection, permanent=True)
    with duckdb.connect(path, read_only=True) as connection:
        assert connection.sql(query).fetchall() == [(1,)]


@full
def test_the_example_runs_in_the_real_shell(run, tmp_path):
    (tmp_path / "rsql.sql").write_text(run("sql", "--macros").out, encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shell = [
        Path(sys.executable).with_name("duckdb"),
        "-bail",
        "-csv",
        "-f",
        "examples/session.sql",
    ]
    done = subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True, check=True)
    table = rsql.table(ROOT / "examples/churn.csv", "churned")
    for best in (table.significance().scores.row(0), table.importance().row(0)):
        assert f"{best[0]},{round(best[1], 3)}" in done.stdout
    assert all(word in done.stdout for word in ("baseline_error", "probability_yes", "stable"))


def test_no_name_is_compared_for_each_row(connection):
    connection.execute(
        "CREATE OR REPLACE TEMP TABLE named AS SELECT i AS x, nullif(i, 2) AS y FROM range(9) t(i)"
    )
    query = "EXPLAIN (FORMAT json) FROM _rsql_ranges('named', 'Y')"
    ((_, plan),) = connection.sql(query).fetchall()
    assert "FILTER" in plan or "Filters" in plan
    assert "alias(" not in plan
