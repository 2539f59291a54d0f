"""Ranges for a number cover what they say, on every route."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners

ENDS = ["prediction_low", "prediction_high"]


def spreading(seed, rows=3000):
    """The noise grows with the mean."""
    random = np.random.default_rng(seed)
    x = random.uniform(1, 10, rows)
    return pl.DataFrame({"x": x, "y": 5 * x + x * random.normal(size=rows)})


def cover(model, rows, level):
    found = model.predict(rows, interval=level)
    return found.select(pl.col("y").is_between(*ENDS).mean()).item()


@pytest.fixture(scope="module")
def model():
    return rsql.table(spreading(0), "y").fit(intervals=True, link="identity")


@pytest.mark.parametrize("level", [0.5, 0.8, 0.9, 0.95])
def test_a_range_covers_its_share_of_small_and_of_large_numbers(model, level):
    later = spreading(1, 8000)
    for part in (later.filter(pl.col("x") < 4), later.filter(pl.col("x") > 7)):
        assert cover(model, part, level) == pytest.approx(level, abs=0.04)


def test_counts_with_many_zeros_are_covered_as_asked(either_size):
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 9000)
    frame = pl.DataFrame({"x": x, "y": random.negative_binomial(1, 1 / (2 + 5 * x))})
    counts = rsql.table(frame[:3000], "y", task="regression").fit(intervals=True, link="log")
    assert cover(counts, frame[3000:], 0.9) == pytest.approx(0.9, abs=0.025)


def test_a_small_tables_ranges_are_not_those_of_a_much_smaller_one():
    covers = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        shop = random.integers(0, 80, 5400)
        y = random.normal(0, 5, 80)[shop] + random.normal(size=5400)
        frame = pl.DataFrame({"shop": [f"s{x}" for x in shop], "y": y})
        covers.append(cover(rsql.table(frame[:400], "y").fit(intervals=True), frame[400:], 0.9))
    assert np.mean(covers) == pytest.approx(0.9, abs=0.02)


def test_no_end_is_under_the_floor():
    frame = spreading(0, 900).with_columns(y=(pl.col("y") - 20).clip(0))
    floored = rsql.table(frame, "y").fit(intervals=True, link="identity")
    assert floored.predict(frame, interval=0.95)[ENDS[0]].min() == 0


def test_over_time_the_misses_are_those_of_later_rows():
    random = np.random.default_rng(0)
    walk = np.cumsum(random.normal(size=1200))
    frame = pl.DataFrame({"day": np.arange(1200) // 2, "y": walk + random.normal(size=1200)})
    ranged = (rsql.table(frame, "y", order_by=x).fit(intervals=True) for x in ("day", None))
    later, shuffled = (np.diff(x.predict(frame, interval=0.9)[ENDS]).mean() for x in ranged)
    assert later > 2 * shuffled


@pytest.mark.parametrize(
    "dialect",
    [
        "duckdb",
        "sqlite",
        *(
            pytest.param(x, marks=pytest.mark.full)
            for x in ("postgres", "mysql", "clickhouse", "trino", "bigquery")
        ),
    ],
)
def test_a_query_gives_the_same_ends(model, dialect):
    rows = spreading(2, 60).drop("y")
    query = model.to_sql(runners.QUALIFIED, dialect=dialect, interval=0.8)
    found = np.array([row[-3:] for row in getattr(runners, f"{dialect}_rows")(query, rows)], float)
    assert found == pytest.approx(model.predict(rows, interval=0.8).drop("x").to_numpy())


def test_ranges_are_stored_and_the_command_gives_them(model, tmp_path, run):
    rows, saved = spreading(0), tmp_path / "m.parquet"
    rows.write_parquet(tmp_path / "rows.parquet")
    run(
        "fit",
        tmp_path / "rows.parquet",
        "-t",
        "y",
        "-o",
        saved,
        "--intervals",
        "--link",
        "identity",
    )
    assert rsql.load(saved) == model
    out = run("predict", saved, tmp_path / "rows.parquet", "--interval", 0.9, "--column", "p").out
    wanted = model.predict(rows, interval=0.9, output="p")
    assert wanted.columns[2:] == ["p", "p_low", "p_high"]
    assert pl.read_csv(out.encode()).to_numpy() == pytest.approx(wanted.to_numpy())


def test_a_durations_ends_are_durations():
    frame = spreading(0, 300).with_columns(y=pl.duration(seconds=pl.col("y").round()))
    found = rsql.table(frame, "y").fit(intervals=True).predict(frame, interval=0.5)
    assert (found[ENDS[1]] - found[ENDS[0]]).min() > timedelta(seconds=1)


def test_what_cannot_have_a_range_is_refused(model, refused):
    rows = spreading(0, 100)
    with refused("stored no ranges", "intervals=True"):
        rsql.table(rows, "y").fit().to_sql("t", interval=0.9)
    with refused("0.85", "0.9"):
        model.predict(rows, interval=0.85)
    with refused("40 held-out rows", "more rows"):
        rsql.table(rows[:30], "y").fit(intervals=True)
    classes = rsql.table(rows.with_columns(y=pl.col("y") > 20), "y")
    with refused("for a number", "task='regression'"):
        classes.fit(intervals=True)
    with refused("for a number", "probabilities"):
        classes.fit().predict(rows, interval=0.9)
