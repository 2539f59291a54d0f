"""Exported SQL that a warehouse takes, and that a person can review."""

import re
from datetime import UTC, datetime, timedelta

import duckdb
import jinja2
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import rsql
from rsql.engine.queries import dialects
from tests import runners
from tests.model.test_dialects import exported, model_of
from tests.model.test_review import loans


def numbers(count, rows, classes=None):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, count))
    y = (
        np.sin(2 * x).sum(axis=1)
        + x[:, 0] * x[:, 1]
        + x[:, 2] * x[:, 3]
        + random.normal(size=rows) / 3
    )
    return pl.DataFrame(x).with_columns(
        y=np.digitize(y, np.linspace(-2, 2, classes - 1)) if classes else y
    )


def agrees(model, rows, dialect, **options):
    query = model.to_sql(runners.QUALIFIED, dialect=dialect, **options)
    found, wanted = getattr(runners, f"{dialect}_rows")(query, rows), model.predict(rows, **options)
    added = wanted.width - rows.width
    return np.allclose([row[-added:] for row in found], wanted[:, -added:].to_numpy(), atol=1e-9)


@pytest.mark.full
@pytest.mark.parametrize("has_lines", [False, True])
def test_case_117_thirty_numbers_on_trino(has_lines):
    frame = numbers(30, 4000)
    edges = None if has_lines else dict.fromkeys(frame.columns[:-1], np.linspace(-2, 2, 63))
    model = rsql.table(frame, "y", edges=edges).fit(interactions=0)
    assert (len(model.attributes), agrees(model, frame[:20], "trino")) == (30, True)


@pytest.mark.full
@pytest.mark.parametrize("dialect", ["trino", "bigquery"])
def test_case_118_five_classes_fit_the_limits(dialect):
    frame = numbers(6, 20_000, classes=5)
    assert agrees(rsql.table(frame, "y").fit(), frame[:10], dialect, probabilities=True)


@pytest.mark.full
def test_case_118_past_the_limit_there_is_a_remedy(refused, monkeypatch):
    x = np.arange(20_000)
    wide = pl.DataFrame({"x": (x // 2).astype(str), "y": x // 2 % 2})
    model = rsql.table(wide, "y", categorical="x").fit(classifier="bayes", selection="all")
    with refused("athena takes 262,144", "max_terms", "predict"):
        model.to_sql("t", dialect="athena")
    size = len(model_of(["é", "e"] * 20).to_sql("t", dialect="trino").encode())
    monkeypatch.setitem(dialects._MOST_BYTES, "trino", size - 1)
    with refused(f"{size:,} bytes"):
        model_of(["é", "e"] * 20).to_sql("t", dialect="trino")


@pytest.mark.full
@pytest.mark.parametrize(
    "start", [datetime(2024, 3, 10, 2), datetime(1969, 12, 31, 23, 59, 59, 999_980)]
)
@pytest.mark.parametrize(
    ("dialect", "trained", "stored"),
    [("trino", None, None), ("trino", UTC, UTC), ("bigquery", None, None), ("bigquery", None, UTC)],
)
def test_cases_119_and_122_timestamps_are_exact(start, dialect, trained, stored):
    def moments(zone):
        return [start.replace(tzinfo=zone) + timedelta(microseconds=i) for i in range(40)]

    model, run = model_of(moments(trained)), getattr(runners, f"in_{dialect}")
    wanted = runners.by_predict(model, pl.DataFrame({"x": [*moments(trained), None]}), None)
    assert run(model, pl.DataFrame({"x": [*moments(stored), None]}), None) == wanted
    assert wanted[19:21] == ["a", "b"]


def depth(node):
    inner = max(map(depth, node.iter_expressions()), default=0)
    return inner + isinstance(node, exp.Case)


@pytest.mark.full
def test_case_121_sql_server():
    frame = pl.DataFrame({"x": np.arange(1200.0), "y": np.arange(1200) // 2 % 2 == 0})
    model = rsql.table(frame, "y", bins=600).fit(classifier="likelihood", selection="all")
    query = exported(model, "tsql")
    assert (
        "THEN CAST(1 AS BIT)" in query or "ELSE CAST(1 AS BIT)" in query,
        "(1 = 1)" in query,
    ) == (True, False)
    assert depth(sqlglot.parse_one(query, read="tsql")) <= 6
    assert runners.in_sqlite(model, frame, None) == frame["y"].to_list()


def test_case_122_names_that_bigquery_takes():
    model = rsql.table(
        pl.DataFrame({"x": [1, 2, 3] * 9, "y": [">50K.", "N/A", "N.A"] * 9}), "y"
    ).fit()
    query = sqlglot.parse_one(
        model.to_sql("t", dialect="bigquery", probabilities=True), read="bigquery"
    )
    assert query.named_selects[-3:] == ["probability_>50K_", "probability_N_A", "probability_N_A_"]


def test_case_123_snowflake_gets_doubles():
    frame = pl.DataFrame({"x": [f"k{i // 2}" for i in range(1200)], "y": [0] * 600 + [1] * 600})
    query = exported(rsql.table(frame, "y").fit(classifier="bayes", selection="all"), "snowflake")
    assert ("VALUES" in query, query.count("::DOUBLE") > 1200) == (True, True)
    assert not re.search(r"\de-?\d+(?!\d|\)::DOUBLE)", query)


def test_case_124_a_reference_of_dbt_goes_through_and_labels_stay_text(run, tmp_path):
    labels = ["{{ 1/0 }}", "{% if", "{{{#", "a\nb"] * 10
    model_of(labels, list("abcd") * 10).save(tmp_path / "m.json")
    query = run("sql", tmp_path / "m.json", "--table", "{{ ref('t') }}").out
    assert "FROM {{ ref('t') }} AS data" in query
    with duckdb.connect() as connection:
        connection.register("given", pl.DataFrame({"x": labels}))
        found = connection.sql(jinja2.Template(query).render(ref=lambda _: "given")).pl()
    assert found["prediction"].to_list() == list("abcd") * 10


def test_a_query_names_its_parts_after_the_columns_and_has_each_table_once():
    model = rsql.table(loans(0).drop("y").rename({"x": "Net income"}), "status").fit()
    query = model.to_sql("loans", probabilities=True, contributions=False)
    for name in ("rsql_net_income_effect", "rsql_home_effect", "rsql_u_cell", "rsql_score_good"):
        assert f"AS {name}" in query
    assert not re.search(r"rsql_(value|code|effect)_\d", query)
    boat = model.terms().filter(pl.col("values") == ["boat"])["contribution"][1]
    assert query.count(repr(boat)) == 1


def test_columns_named_like_its_own_parts_do_not_clash(tmp_path):
    names = ["score", "a", "A ", "a cell", "a effect", "inputs", "best score 0", "数", "値"]
    x = np.random.default_rng(0).integers(0, 3, (600, len(names)))
    frame = pl.DataFrame(x, names).with_columns(y=x.sum(axis=1) + 3 * (x[:, 1] == x[:, 0]))
    model = rsql.table(frame, "y", task="regression").fit()
    for dialect in ("duckdb", "sqlite"):
        assert agrees(model, frame[:30], dialect, contributions=True)
