"""Kinds, identifiers, edges and notes."""

import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rsql
from tests import reference
from tests.tables import COUNTERS_WITH_GAPS, NO_COUNTERS, alternating


@pytest.mark.full
def test_identifiers_are_left_out_with_a_note_unless_named(route):
    order = np.random.default_rng(0).permutation(40)
    frame = alternating(
        name=[f"n{i}" for i in range(40)],
        from_zero=order,
        from_one=order + 1,
        from_two=order + 2,
        with_a_repeat=[0, 0, *range(2, 40)],
        nearly=[f"n{min(i, 37)}" for i in range(40)],
        sparse=[f"n{i}" if i < 29 else None for i in range(40)],
    ).with_columns(pl.when(pl.col("from_zero") > 11).then("class").alias("class"))
    table = rsql.table(frame, "class")
    assert table.attributes == ["from_two", "with_a_repeat", "nearly", "sparse"]
    assert "Dropped 12 rows with no class." in table.notes
    assert table.columns().filter(kind="left_out")["attribute"].to_list() == [
        "name",
        "from_zero",
        "from_one",
    ]
    assert any("'name'" in note and "identifier" in note for note in table.notes)
    named = rsql.table(
        frame, "class", categorical=["name"], numeric=["from_one"], exclude=["nearly"]
    )
    assert named.attributes == ["name", "from_one", "from_two", "with_a_repeat", "sparse"]
    assert rsql.table(frame, "class", include=["from_zero"]).attributes == ["from_zero"]


@pytest.mark.parametrize(
    ("numbers", "is_counter"),
    [
        *((numbers, True) for numbers in COUNTERS_WITH_GAPS.values()),
        *((numbers, False) for numbers in NO_COUNTERS.values()),
    ],
)
def test_a_row_counter_may_have_a_few_gaps(numbers, is_counter, either_size):
    table = rsql.table(alternating(id=numbers, x=["p", "q"] * 20), "class")
    assert ("id" not in table.attributes) == is_counter


def test_text_with_very_many_values_is_an_identifier_wherever_they_lie():
    codes = np.concatenate([np.zeros(200_000, int), np.arange(100_002)])
    frame = alternating(len(codes), code=pl.Series(codes).cast(pl.String), x=codes % 3)
    assert rsql.table(frame, "class").attributes == ["x"]


def test_options_overrule_the_kind(route):
    frame = alternating(
        many=[i % 20 for i in range(40)], few=[0, 10] * 20, text=[f"{i % 11}.5" for i in range(40)]
    )
    table = rsql.table(
        frame, "class", categorical="many", numeric=["few", "text"], bins=2, binning="width"
    )
    assert table.edges == {"few": [5.0], "text": [5.5]}
    assert rsql.table(frame, "class", bins=None).edges == {}
    assert rsql.table(frame, "class", edges={"many": [7, 3, 3]}).edges == {"many": [3.0, 7.0]}


def test_one_and_one_point_zero_act_alike(route):
    whole = alternating(x=[1, 2, 0, 0] * 10)
    floats = alternating(x=[1.0, 2.0, 0.0, -0.0] * 10)
    assert rsql.table(whole, "class").counts().equals(rsql.table(floats, "class").counts())


@pytest.mark.cases(quick=6)
@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([date(2024, 2, 29), date(1950, 1, 1)], "2024-02-29"),
        ([datetime(2024, 1, 1, 6, 0, 0, 5), datetime(2020, 1, 1)], "2024-01-01 06:00:00.000005"),
        (
            [datetime(2024, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)],
            "2024-01-01 00:00:00+00:00",
        ),
        ([time(12, 30, 0, 500000), time(10)], "12:30:00.5"),
        ([timedelta(hours=2), timedelta(0)], "2:00:00"),
        ([Decimal("1.50"), Decimal("0.25")], "1.5"),
        ([True, False], "true"),
        (pl.Series([3, 1], dtype=pl.Int128), "3"),
        (pl.Series([3, 1], dtype=pl.UInt8), "3"),
        (pl.Series([0.5, 0.25], dtype=pl.Float16), "0.5"),
        (pl.Series(["z", "b"], dtype=pl.Enum(["z", "b"])), "z"),
        (pl.Series(["z", "b"], dtype=pl.Categorical), "z"),
    ],
    ids=str,
)
def test_every_type_serves_as_attribute_and_as_target(values, label, either_size):
    column = pl.Series(values).gather([0, 1] * 20)
    frame = alternating(x=column)
    assert rsql.table(frame, "class").counts().filter(pl.col("class") == "a")[
        "value"
    ].to_list() == [label]
    model = rsql.table(frame, "x").fit(classifier="likelihood", selection="all")
    assert model.predict(frame)["prediction"].equals(column, check_dtypes=True)
    assert model.evaluate(frame).error == 0
    assert rsql.Model.from_frame(model.to_frame()) == model


def test_times_are_binned_in_utc_microseconds(route):
    days = pl.Series([datetime(2024, 1, 1) + timedelta(days=i) for i in range(41)][:20] * 2)
    micros = days.dt.epoch("us").to_list()
    zoned = days.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    frame = alternating(day=days.cast(pl.Date), naive=days.cast(pl.Datetime("ns")), zoned=zoned)
    table = rsql.table(frame, "class")
    assert list(table.edges.values()) == [reference.edges_of(micros)] * 3
    assert table.counts()["value"][0] == "[-inf, 2024-01-02 21:36:00)"


@pytest.mark.cases(quick=6)
@pytest.mark.parametrize("binning", ["auto", "width", "quantile", "mdl"])
@pytest.mark.parametrize("scale", [sys.float_info.max, 1e-310, 5e-324 * 20])
def test_extreme_ranges_are_still_cut(scale, binning, route):
    values = [scale * (i / 19.5 - 1) for i in range(40)]
    frame = pl.DataFrame({"x": values, "class": ["low"] * 20 + ["high"] * 20})
    table = rsql.table(frame, "class", binning=binning)
    assert np.isfinite(table.edges["x"]).all()
    assert table.fit(classifier="likelihood", selection="all").evaluate(frame).error <= 0.05


@pytest.mark.parametrize("others", [[1.0] * 20, [float(i) for i in range(20)]])
def test_nan_is_missing_though_parquet_statistics_omit_it(others, tmp_path, route):
    values = [each for other in others for each in (other, float("nan"))]
    pq.write_table(pa.table({"x": values, "class": ["a", "b"] * 20}), tmp_path / "nan.parquet")
    table = rsql.table(tmp_path / "nan.parquet", "class")
    assert table.columns()["n_missing"].to_list() == [20]
    assert table.dependency() == 1
    assert (
        table.fit(classifier="likelihood", selection="all").evaluate(tmp_path / "nan.parquet").error
        == 0
    )


def test_mdl_cuts_where_the_class_changes_and_nowhere_in_noise(route):
    x = np.arange(300) / 2
    frame = pl.DataFrame(
        {"x": x, "noise": np.random.default_rng(0).random(300), "class": (x // 50).astype(int)}
    )
    table = rsql.table(frame, "class", binning="mdl")
    assert table.edges == {"x": pytest.approx([50, 100], abs=0.5), "noise": []}
    assert any("optimistic" in note for note in table.notes)


def test_notes_name_what_may_mislead():
    rows = np.arange(200)
    frame = alternating(
        200,
        leak=rows % 2,
        gappy=[None if i % 2 or i % 10 == 0 else "x" for i in rows],
        stray=np.where(rows == 0, 9999, rows % 21),
    )
    table = rsql.table(frame, "class", binning="width")
    table.fit(classifier="likelihood", selection="all")
    for name, words in (
        ("leak", "gives the class away"),
        ("stray", "over 90%"),
        ("stray", "little above chance"),
        ("gappy", "mostly missing"),
        ("gappy", "which rows are missing"),
    ):
        assert any(name in note and words in note for note in table.notes), words
