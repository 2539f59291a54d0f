"""The macros that call Python, drift by period, and the dbt example."""

import gc
import os
import shutil
import subprocess
import weakref
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from rsql.api.integrations import script
from tests.model.test_review import loans


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as own:
        rsql.register(own)
        own.register("given", loans(0, 500)).execute("CREATE TABLE loans AS FROM given")
        yield own


@pytest.mark.parametrize(("target", "other"), [("status", "y"), ("y", "status")])
@pytest.mark.full
def test_they_give_what_python_gives(connection, target, other):
    table, given = (
        rsql.table(loans(0, 500), target, exclude=other),
        f"'loans', '{target}', exclude := '{other}'",
    )
    options = "monotone := {'x': 'auto'}, max_terms := 4"
    connection.execute(f"CREATE OR REPLACE TABLE m AS FROM rsql_fit_additive({given}, {options})")
    model = table.fit(monotone={"x": "auto"}, max_terms=4)
    assert_frame_equal(
        connection.table("m").pl(),
        model.to_frame().with_columns(details=connection.table("m").pl()["details"]),
    )
    assert rsql.Model.from_frame(connection.table("m")) == model
    again = connection.sql(f"FROM rsql_fit_additive({given}, like_model := 'm')")
    assert rsql.Model.from_frame(again).terms()["values"].equals(model.terms()["values"])
    few = connection.sql(f"FROM rsql_select({given}, top := 1)").pl()
    assert_frame_equal(few[:, :3], table.select_attributes(top=1).path)
    (found,) = connection.sql(f"FROM rsql_cross_validate({given}, folds := 2)").pl().to_dicts()
    wanted = table.cross_validate(folds=2)
    for name in ("n_rows", "explained", "auc", "r2"):
        assert found[name] == pytest.approx(getattr(wanted, name))


def test_costs_and_bad_options(connection):
    query = "FROM rsql_fit_additive('loans', 'status', include := ['x'], {})"
    model = rsql.Model.from_frame(
        connection.sql(query.format("error_costs := {'bad': {'good': 9}}"))
    )
    assert model.record["options"]["error_costs"] == {"bad:good": 9}
    with pytest.raises(duckdb.Error, match="max_bins must be a whole number"):
        connection.sql(query.format("max_bins := 0")).fetchall()


@pytest.mark.parametrize(
    ("before", "name"),
    [
        ("SELECT 1", "given"),
        ("CREATE TEMP TABLE loans AS FROM given LIMIT 300", "loans"),
        ("UPDATE loans SET x = -x", "loans"),
    ],
)
def test_rows_that_python_cannot_see_are_an_error(connection, before, name):
    connection.execute(f"BEGIN; {before}")
    with pytest.raises(duckdb.Error, match=r"cannot see .* temporary table.* commit"):
        connection.execute(f"FROM rsql_select('{name}', 'y')").fetchall()
    connection.execute("ROLLBACK")


def test_python_looks_in_the_schema_in_use_and_keeps_no_connection_alive():
    own = duckdb.connect()
    rsql.register(own)
    rsql.register(own)
    own.execute(
        "CREATE SCHEMA s; USE s; CREATE TABLE t AS SELECT i % 2 AS x, x AS y FROM range(40) r(i)"
    )
    assert own.sql("SELECT error FROM rsql_cross_validate('t', 'y', folds := 2)").fetchall() == [
        (0,)
    ]
    alive = weakref.ref(own)
    del own
    gc.collect()
    assert alive() is None


def test_without_python_they_say_what_to_run():
    with duckdb.connect() as bare:
        bare.execute(script()).execute("CREATE TABLE t AS SELECT 1 AS x, 2 AS y")
        for macro, command in (
            ("fit_additive", "fit .* -o model.parquet"),
            ("select", "select"),
            ("cross_validate", "evaluate"),
        ):
            with pytest.raises(duckdb.Error, match=f"rsql.register.* `rsql {command}"):
                bare.execute(f"FROM rsql_{macro}('t', 'y')").fetchall()


@pytest.mark.full
def test_case_124_a_shortlist_as_an_option(connection):
    listed = (
        "(SELECT list(attribute) FROM rsql_shortlist('loans', 'status', top := 2, exclude := 'y'))"
    )
    model = rsql.Model.from_frame(
        connection.sql(f"FROM rsql_fit('loans', 'status', attributes := {listed})")
    )
    ranked = connection.sql(f"FROM rsql_significance('loans', 'status', include := {listed})").pl()
    assert model.attributes == sorted(ranked["attribute"]) == ["home", "x"]


@pytest.mark.parametrize("by", ["month", "home"])
@pytest.mark.full
def test_drift_by_period_is_pythons(connection, by):
    model = rsql.table(loans(0, 500).drop("y"), "status").fit(max_terms=2)
    later = loans(1, 600).with_columns(month=pl.Series([3, None, 1] * 200))
    later = later.with_columns(pl.col("x") + pl.col("month").fill_null(0) // 3)
    connection.register("later", later).register("stored", model.to_frame())
    found, wanted = (
        connection.sql(f"FROM rsql_drift('later', 'stored', by := '{by}')").pl(),
        model.drift(later, by=by),
    )
    assert_frame_equal(found, wanted, check_row_order=False)
    assert found["verdict"].equals(wanted["verdict"])
    with pytest.raises(duckdb.Error, match="no plain column 'week'"):
        connection.sql("FROM rsql_drift('later', 'stored', by := 'week')").fetchall()


@pytest.mark.full
def test_the_dbt_example(tmp_path):
    if not (dbt := os.environ.get("RSQL_DBT")):
        assert not os.environ.get("CI"), "CI must install dbt"
        pytest.skip("set RSQL_DBT to the dbt of an environment that has dbt-duckdb and rsql")
    folder = shutil.copytree(Path(__file__).parents[2] / "examples" / "dbt", tmp_path / "dbt")
    done = subprocess.run(
        [dbt, "build"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "WARN=1 ERROR=0" in done.stdout) == (0, True), done.stdout
    with duckdb.connect(folder / "churn.duckdb") as built:
        moved = built.sql(
            "SELECT month FROM drift WHERE verdict = 'changed' AND attribute = 'support_calls'"
        )
        assert sorted(moved.fetchall()) == [(11,), (12,)]
        assert built.sql("SELECT corr(risk, support_calls) FROM scored").fetchall()[0][0] > 0.5
