"""Small inputs of the kinds that trip other libraries."""

import math

import duckdb
import pandas as pd
import polars as pl
import pytest

import rsql
from tests.tables import alternating


def scores(table):
    return dict(table.significance().scores[:, :2].rows())


def predictions(model, **columns):
    return model.predict(pl.DataFrame(columns))["prediction"].to_list()


def csv(path, frame):
    frame.write_csv(path)
    return path


def test_constant_empty_and_perfect_columns(route):
    table = rsql.table(alternating(x=[7] * 40, z=[math.nan] * 40, w=["a", "b"] * 20), "class")
    assert scores(table) == {"w": 1, "x": 0, "z": 0}
    assert set(table.significance().support_sets["attribute"]) == {"w"}
    assert table.reduct().attributes == ["w"]


@pytest.mark.parametrize("binning", ["auto", "width", "quantile", "mdl"])
@pytest.mark.parametrize("kind", [int, float])
def test_two_values_are_not_binned(kind, binning, either_size):
    frame = pl.DataFrame({"x": [kind(0)] * 36 + [kind(4)] * 4, "class": ["a"] * 36 + ["b"] * 4})
    table = rsql.table(frame, "class", binning=binning)
    assert (table.edges, scores(table)) == ({}, {"x": 1})


def test_nan_and_null_are_one_missing_value(route):
    x = [each for i in range(20) for each in (i + 1.5, math.nan if i % 2 else None)]
    table = rsql.table(alternating(x=x), "class")
    assert table.counts().filter(pl.col("value").is_null()).rows() == [
        ("x", None, None, None, "b", 20)
    ]
    assert predictions(table.fit(classifier="likelihood"), x=[math.nan, None, 1.5]) == [
        "b",
        "b",
        "a",
    ]


def test_the_outer_bins_are_open():
    model = rsql.table(
        pl.DataFrame({"x": range(10, 50), "class": ["low"] * 20 + ["high"] * 20}), "class"
    ).fit(classifier="likelihood")
    assert (
        predictions(model, x=[-500.0, 10, -math.inf, 49, 500, math.inf])
        == ["low"] * 3 + ["high"] * 3
    )


def test_a_narrow_range_keeps_its_bins_and_labels(route):
    x = [5 + i * 1e-9 for i in range(40)]
    counts = rsql.table(alternating(x=x), "class").counts()
    bins = counts.group_by("value", maintain_order=True).agg(pl.col("count").sum())
    assert bins["count"].to_list() == [4] * 10
    for index, label in enumerate(bins["value"]):
        low, high = map(float, label[1:-1].split(", "))
        assert all(low <= value < high for value in x[4 * index : 4 * index + 4])


def test_columns_match_by_name(refused):
    frame = alternating(p=[1, 2] * 20, q=[1, 1, 2, 3] * 10)
    model = rsql.table(frame, "class").fit(classifier="likelihood", selection="all")
    found = model.predict(frame.select("q", pl.lit(0).alias("extra"), "p"))
    assert found.columns == ["q", "extra", "p", "prediction"]
    assert found["prediction"].equals(model.predict(frame)["prediction"])
    with refused("'p'"):
        model.predict(frame.drop("p"))


def test_nothing_turns_into_a_boolean(tmp_path, either_size):
    path = csv(
        tmp_path / "t.csv", pl.DataFrame({"x": ["t", "f"] * 20, "class": ["yes", "no"] * 20})
    )
    table = rsql.table(path, "class")
    assert (table.classes, table.counts()["value"].to_list()) == (["no", "yes"], ["f", "t"])
    assert table.fit(classifier="likelihood").predict(path).limit(2).fetchall() == [
        ("t", "yes", "yes"),
        ("f", "no", "no"),
    ]


def test_text_on_the_last_of_50000_rows(tmp_path):
    table = rsql.table(
        csv(tmp_path / "t.csv", alternating(50_000, x=["1", "2"] * 24_999 + ["1", "2b"])), "class"
    )
    assert (table.n_rows, table.counts()["value"].to_list()) == (50_000, ["1", "2", "2b"])
    assert any("'2b'" in note for note in table.notes)


def test_a_leading_zero_is_text_tomorrow_too(tmp_path):
    table = rsql.table(csv(tmp_path / "t.csv", alternating(x=["07", "7"] * 20)), "class")
    assert scores(table) == {"x": 1}
    assert table.fit(classifier="likelihood").predict(
        csv(tmp_path / "u.csv", pl.DataFrame({"x": [7]}))
    ).fetchall() == [("7", "b")]


def test_pandas_names_are_text():
    numbered = pd.DataFrame([[i % 2, i % 3, "ab"[i % 2]] for i in range(40)])
    tables = [rsql.table(frame, "2") for frame in (numbered, numbered.rename(columns=str))]
    assert scores(tables[0]) == scores(tables[1])
    assert [
        t.fit(classifier="likelihood").predict(numbered)["prediction"].tolist() for t in tables
    ] == [["a", "b"] * 20] * 2


def test_more_folds_than_rows(refused, route):
    with refused("folds=10", "at most 6"):
        rsql.table(alternating(6, x=[1, 2] * 3), "class").cross_validate(
            classifier="likelihood", folds=10
        )


def test_one_attribute_gives_rules_likelihoods_and_sql():
    table = rsql.table(alternating(x=["red", "blue"] * 20), "class")
    assert table.reduct().attributes == ["x"]
    assert sorted(table.reduct().rules().rows()) == [("blue", "b", 20, 1), ("red", "a", 20, 1)]
    model, rows = table.fit(classifier="likelihood"), pl.DataFrame({"x": ["red", "blue"]})
    assert model.predict(rows, likelihoods=True).rows() == [("red", "a", 1, 0), ("blue", "b", 0, 1)]
    assert duckdb.connect().sql(model.to_sql("rows")).fetchall() == [("red", "a"), ("blue", "b")]
