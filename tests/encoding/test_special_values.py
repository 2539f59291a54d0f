"""A special value is a value of its own, outside the bins, in every method and export."""

from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.tables import SHARED, in_full, needs_shared

CODES = [-9, 0.0, 999]


def coded(seed, rows=400):
    """One code lies among the real values. Each says "b", as large real values do."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows) if seed % 2 else random.lognormal(0, 2, rows) - 0.1
    is_code = random.random(rows) < 0.3
    x = np.where(is_code, random.choice(CODES, rows), x)
    y = np.where((is_code | (x > 1)) ^ (random.random(rows) < 0.1), "b", "a")
    return pl.DataFrame({"x": np.where(random.random(rows) < 0.05, np.nan, x), "class": y})


def opened(frame, **options):
    return rsql.table(frame, "class", special_values={"x": CODES}, **options)


@pytest.mark.parametrize(("seed", "binning"), [(0, "auto"), (1, "auto"), *in_full((1, "mdl"))])
def test_the_bins_are_those_of_the_other_values(seed, binning, route):
    frame = coded(seed)
    is_code = pl.col("x").is_in([float(code) for code in CODES])
    found = opened(frame, binning=binning).counts()
    wanted = rsql.table(frame.filter(~is_code), "class", binning=binning).counts()
    assert found.filter(pl.col("low").ne_missing(pl.col("high")) | pl.col("low").is_null()).equals(
        wanted
    )
    apart = found.filter(pl.col("low") == pl.col("high")).select("low", "class", "count")
    assert apart.rows() == sorted(frame.filter(is_code).group_by("x", "class").len().rows())
    assert found["value"].unique(maintain_order=True)[-3:].to_list() == ["-9", "0", "999"]


def test_folds_agree_in_memory_and_in_the_engine(request):
    options = {"folds": 3, "classifier": "bayes", "selection": "all"}
    held = opened(coded(0)).cross_validate(**options)
    request.getfixturevalue("as_if_large")
    assert opened(coded(0)).cross_validate(**options).log_loss == pytest.approx(held.log_loss)


def test_they_do_not_count_toward_binning():
    frame = pl.DataFrame({"x": [*range(1, 11), -9] * 4, "class": ["a", "b"] * 22})
    assert opened(frame).columns()["kind"].item() == "symbolic"


def test_rules_directions_blocks_and_distances():
    frame = pl.DataFrame({"x": [*range(-20, 0), 0, 0, *range(1, 21)] * 2})
    frame = frame.with_columns(((pl.col("x") == 0) | (pl.col("x") > 12)).alias("class"))
    table = rsql.table(frame, "class", special_values={"x": 0}, edges={"x": [-10, 13]})
    assert table.significance().rules()["rule"].to_list() == ["x < 13", "(x is 0 or x >= 13)"]
    assert table.dependency() == 1
    assert sorted(table.partition()["x"]) == ["0", "[-10, 13)", "[-inf, -10)", "[13, inf)"]
    # Only 11 and 12 are within a twentieth of the range of 13 or 14.
    assert table.dependency(similarity=0.95) == pytest.approx(38 / 42)
    near = pl.DataFrame({"x": [0.0, 0.01]})
    assert table.fit_neighbors(k=1).predict(near)["prediction"].to_list() == [True, False]


@pytest.mark.parametrize("classifier", ["additive", *in_full("likelihood", "bayes")])
def test_every_export(classifier, tmp_path):
    model = opened(coded(1, 1500)).fit(classifier=classifier)
    rows = pl.DataFrame({"x": [*runners.around(CODES[:2]), 999]})
    wanted = model.predict(rows)["prediction"].to_list()
    assert wanted[3:] == list("abab")
    for run in (runners.in_polars, runners.from_a_file, runners.in_duckdb, runners.in_sqlite):
        assert run(model, rows, tmp_path) == wanted
    assert runners.by_rsql_query(model, rows, tmp_path) == wanted
    assert rsql.Model.from_frame(model.to_frame()) == model
    assert model.explain({"x": -9})["value"][0] == "-9"
    with duckdb.connect() as connection:
        rsql.register(connection)
        connection.register("m", model.to_frame().to_arrow()).register("t", rows.to_arrow())
        assert connection.sql("FROM rsql_predict('t', 'm')").pl()["prediction"].to_list() == wanted


def test_a_date_may_be_special():
    days = [date(2020, 1, day) for day in range(1, 31)] + [date(9999, 12, 31)] * 10
    frame = pl.DataFrame({"x": days, "class": ["a"] * 30 + ["b"] * 10})
    for never in (days[-1], "9999-12-31"):
        counts = rsql.table(frame, "class", special_values={"x": [never]}).counts()
        assert (len(counts), counts["value"][-1]) == (11, "9999-12-31")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ([-9, -8, -7] * 4 + list(range(0, 280, 10)), "-9, -8, -7 in 'x'"),
        ([*range(20, 57), 999, 999, 999], "999 in 'x'"),
        ([*range(1900, 1935), 0, 0, 0, 9999, 9999, 9999], "0, 9999 in 'x'"),
        ([*range(20, 59), 999], None),
        ([12, 24, 36, 120] * 10, None),
        ([*range(-3, 17)] * 4, None),
    ],
)
def test_a_note_names_what_looks_like_a_code(values, named):
    frame = pl.DataFrame({"x": values, "class": np.arange(len(values)) % 2})
    notes = [note for note in rsql.table(frame, "class").notes if "special_values" in note]
    assert [named in note for note in notes] == [True] * bool(named)
    if named:
        codes = named.removesuffix(" in 'x'").split(", ")
        assert "special" not in str(rsql.table(frame, "class", special_values={"x": codes}).notes)


@needs_shared
@pytest.mark.parametrize("name", ["concrete", "protein", "satimage", "bikeshare"])
def test_measurements_get_no_such_note(name):
    frame = pl.read_parquet(SHARED / "data" / "real" / f"{name}.parquet")[:5000]
    assert "special" not in str(rsql.table(frame, "target").notes)


def test_bad_special_values(refused):
    frame = coded(0)
    for given, words in (
        ({"y": [1]}, ("special_values", "no column 'y'")),
        ({"class": ["a"]}, ("the target", "Drop the rows")),
        ({"x": ["none"]}, ("'x'", "finite number")),
        ({"x": range(51)}, ("'x'", "0 to 50")),
        ([-9], ("must be a dict",)),
    ):
        with refused(*words):
            rsql.table(frame, "class", special_values=given)
    notes = rsql.table(frame, "class", special_values={"x": [-9, -99]}).notes
    assert "No row has these special_values: -99 in 'x'." in notes


def test_single_precision(tmp_path):
    frame = coded(1).with_columns(pl.col("x").replace({999: 999.9, -9: 0}))
    narrow = frame.cast({"x": pl.Float32})
    assert any("999.9 in 'x'" in note for note in rsql.table(narrow, "class").notes)
    table = rsql.table(narrow, "class", special_values={"x": 999.9})
    assert table.notes == []
    table.fit(classifier="likelihood", top=1).save(tmp_path / "m.json")
    model = rsql.load(tmp_path / "m.json")
    assert model.predict(frame)["prediction"].equals(model.predict(narrow)["prediction"])
    assert model.drift(frame)["psi"].max() == 0
