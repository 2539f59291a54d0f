"""Drift sees what a person would, and does not cry at chance."""

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.stats.stability import Stability
from tests.runners import with_macros
from tests.tables import (
    normal,
)

A = pl.col("a")


def shops(seed, rows, among):
    random, frame = normal(seed, rows, "a")
    numbers = random.choice(among, rows)
    frame = frame.with_columns(shop=pl.format("s{}", pl.Series(numbers)))
    return frame.with_columns(y=A + 2 * np.sin(numbers) + random.normal(size=rows))


def line(model, frame, attribute):
    """It is the same by the macro."""
    connection = with_macros().register("stored", model.to_frame()).register("given", frame)
    in_sql, found = connection.sql("FROM rsql_drift('given', 'stored')").pl(), model.drift(frame)
    assert in_sql.columns == found.columns
    for own, other in zip(found.rows(), in_sql.rows(), strict=True):
        assert own == pytest.approx(other)
    return found.filter(attribute=attribute).row(0, named=True)


@pytest.mark.parametrize(
    ("count", "later", "rows"),
    [(200, range(10), 2000), (200, range(0, 200, 2), 2000), (500, [7], 300), (200, range(10), 30)],
)
@pytest.mark.full
def test_a_shift_among_small_labels_is_seen(count, later, rows):
    model = rsql.table(shops(0, 6000, count), "y").fit(interactions=0)
    assert line(model, shops(1, rows, list(later)), "shop")["verdict"] == "changed"
    same = line(model, shops(2, rows, count), "shop")
    assert (same["verdict"], same["rows"]) == ("stable", rows)
    assert same["psi"] < 0.15


def test_unseen_labels_are_expected_where_many_were_seen_once():
    labels = np.random.default_rng(0).zipf(1.3, 50_000)
    model = rsql.table(shops(0, 4000, labels), "y").fit(interactions=0)
    found = line(model, shops(1, 4000, labels), "shop")
    assert found["unseen_share"] > 0.05
    assert found["verdict"] == "stable"


@pytest.mark.parametrize("far", [1_000_000, -40, float("inf")])
@pytest.mark.full
def test_values_outside_the_training_range_are_seen(far, either_size_in_full):
    model = rsql.table(shops(0, 2000, 3), "y").fit(interactions=0)
    later = shops(1, 2000, 3).with_columns(A.clip(-2.5, 2.5))
    found = line(
        model, later.with_columns(a=pl.when(pl.int_range(2000) < 200).then(far).otherwise(A)), "a"
    )
    assert (found["verdict"], found["outside_share"]) == ("changed", 0.1)
    assert line(model, later, "a")["outside_share"] == 0
    assert line(model, later, "shop")["outside_share"] is None


@pytest.mark.parametrize(("rows", "count"), [(30, 4), (8, 4), (100, 150)])
@pytest.mark.full
def test_small_periods_raise_few_false_alarms_and_show_a_real_shift(rows, count, run, tmp_path):
    model = rsql.table(shops(0, 3000, count), "y").fit(interactions=0)
    days = shops(1, 200 * rows, count).with_columns(day=pl.int_range(200 * rows) // rows)
    assert (model.drift(days, by="day")["verdict"] != "stable").mean() < 0.03
    shifted = model.drift(days.with_columns(A + 2), by="day").filter(attribute="a")
    assert (shifted["verdict"] == "changed").mean() > (0.95 if rows > 8 else 0.5)
    assert line(model, days[:rows], "a")["verdict"] == "stable"
    model.save(tmp_path / "m.json")
    days[:rows].write_parquet(tmp_path / "day.parquet")
    assert (
        run("drift", tmp_path / "m.json", tmp_path / "day.parquet", "--fail-above", 0.01).status
        == 0
    )


@pytest.mark.parametrize(("rows", "groups"), [(30, 10), (50, 200), (5000, 10)])
def test_the_level_of_chance_is_that_of_a_simulation(rows, groups):
    random, shares = np.random.default_rng(0), np.full(groups, 1 / groups)
    draws = ([random.multinomial(n, shares) for n in (4000, rows)] for _ in range(400))
    psi, chance, spread = np.array([Stability.of(*each) for each in draws]).T
    assert chance.mean() == pytest.approx(psi.mean(), rel=0.15)
    assert psi.std() <= spread.mean() * 1.1
