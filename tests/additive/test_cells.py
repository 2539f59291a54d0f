"""Cells and terms follow the evidence, and a prediction is one that the target could have."""

from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import rsql
from tests.runners import ROUTES, with_macros
from tests.tables import (
    chances,
    classed,
    data_path,
    in_full,
    needs_shared,
    normal,
    noted,
)

A, B, C = map(pl.col, "abc")

CARD = {"interactions": 0, "max_bins": 6}


@pytest.mark.parametrize("options", [{}, CARD], ids=["model", "card"])
@pytest.mark.parametrize(
    ("side", "share"), [(1, 0.004), (-1, 0.004), *in_full((1, 0.02), (-1, 0.003))]
)
def test_a_tail_that_differs_gets_a_cell(side, share, options):
    random, frame = normal(0, 10_000)
    frame = frame.with_columns(amount=A.exp(), place=(side * A).rank(descending=True) / 10_000)
    fraud = random.random(10_000) < np.where(frame["place"] <= share, 0.95, 0.01)
    frame = frame.with_columns(y=fraud)
    model = rsql.table(frame, "y", include=["amount", "b"]).fit(**options)
    assert chances(model, frame.filter(pl.col("place") <= share)).mean() > 0.8
    beside = frame.filter(pl.col("place").is_between(share, share + 0.01, closed="right"))
    assert chances(model, beside).mean() < 0.1


def test_a_tail_of_a_number_gets_a_cell_too():
    random, frame = normal(1, 10_000)
    frame = frame.with_columns(y=8 * (A > 2.7) + random.normal(size=10_000))
    predicted = rsql.table(frame, "y").fit().predict(frame)
    assert predicted.filter(A > 2.7)["prediction"].mean() == pytest.approx(8, abs=0.7)
    assert predicted.filter(A.is_between(2.2, 2.7))["prediction"].mean() < 0.5


@pytest.mark.parametrize(("options", "least"), [({"max_bins": 64}, 200), (CARD, 200)])
def test_a_smooth_effect_gets_no_small_cell(options, least):
    model = rsql.table(classed(*normal(2, 10_000), A - 2), "y").fit(**options)
    assert model.terms()["rows"].min() >= least


@pytest.mark.parametrize("risk", ["flag", "mostly missing", "mostly zero", "label"])
def test_a_card_keeps_a_rare_risk(risk):
    random, frame = normal(3, 50_000)
    draw = random.random(50_000)
    values, is_risky = {
        "flag": (draw < 0.015, draw < 0.015),
        "mostly missing": (np.where(draw < 0.03, draw, np.nan), draw < 0.015),
        "mostly zero": (np.where(draw < 0.01, 1000 * draw, 0), draw < 0.01),
        "label": (np.where(draw < 0.005, "jailed", np.where(draw < 0.5, "a", "b")), draw < 0.005),
    }[risk]
    frame = classed(random, frame.with_columns(risk=values), A / 2 - 3.2 + pl.Series(3 * is_risky))
    model = rsql.table(frame, "y").fit(**CARD)
    risky = frame.filter(is_risky)
    assert chances(model, risky).mean() == pytest.approx(risky["y"].mean(), abs=0.03)
    assert model.scorecard(good=0).score(risky, reasons=1)["reason_1"].mode().item() == "risk"


@pytest.mark.parametrize("route", ROUTES)
def test_no_prediction_is_negative_if_no_target_is(route, tmp_path):
    frame = normal(4, 1000, "abc")[1].with_columns(y=(10 * (A + B + C) + 15).clip(0))
    model = rsql.table(frame, "y").fit(link="identity", interactions=0)
    found = route(model, frame[:200], tmp_path)
    assert min(found) == 0
    assert found == pytest.approx(model.predict(frame[:200])["prediction"].to_list(), abs=1e-9)


@pytest.mark.full
def test_the_floor_is_in_the_figures_and_only_where_no_target_is_negative(either_size_in_full):
    frame = normal(4, 1000, "abc")[1].with_columns(y=(10 * (A + B + C) + 15).clip(0))
    model = rsql.table(frame, "y").fit()
    predicted = model.predict(frame)["prediction"]
    assert predicted.min() >= 0
    assert model.evaluate(frame).mae == pytest.approx((predicted - frame["y"]).abs().mean())
    shifted = frame.with_columns(pl.col("y") - 1)
    assert rsql.table(shifted, "y").fit().predict(frame)["prediction"].min() < 0


def test_an_unknown_number_gives_the_mean_amount():
    random, frame = normal(5, 5000)
    frame = frame.with_columns(y=(1.5 * A + B / 2).exp() * random.gamma(10, 0.1, 5000))
    model = rsql.table(frame, "y").fit(link="log")
    blank = model.predict(frame.with_columns(a=None))["prediction"]
    assert blank.mean() == pytest.approx(frame["y"].mean(), rel=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_unseen_label_gives_the_mean_chance(n_classes):
    random, frame = normal(6, 8000)
    frame = classed(
        random, frame.with_columns(shop=A.round().cast(pl.String)), 2 * A.round() + B - 5
    )
    frame = frame.with_columns(
        y=pl.when(y=1).then(2).otherwise(pl.int_range(8000) % (n_classes - 1))
    )
    model = rsql.table(frame, "y", exclude="a").fit()
    unseen = chances(model, frame.with_columns(shop=pl.lit("new")))
    assert unseen.mean() == pytest.approx((frame["y"] == 2).mean(), rel=0.05)


@pytest.mark.parametrize("options", [{}, CARD], ids=["model", "card"])
def test_one_of_several_twins_carries_the_effect(options):
    frame = classed(*normal(7, 3000), 1.5 * A + B)
    twins = frame.with_columns(same=A, cents=100 * A, flipped=(32 - 1.8 * A).cast(pl.Float32))
    model = rsql.table(twins, "y").fit(**options)
    assert model.terms()["attributes"].unique(maintain_order=True).to_list() == [["a"], ["b"]]
    assert model.notes == [
        "'a' carries the effect of 'same', 'cents', 'flipped' too, which say the same."
    ]


def test_a_label_and_its_code_are_twins_and_close_columns_are_not():
    random, frame = normal(8, 3000)
    frame = frame.with_columns(
        code=A.round().clip(-2, 2).cast(int), near=B + random.normal(size=3000) / 5
    )
    frame = frame.with_columns(name=pl.format("grade {}", "code"))
    model = rsql.table(classed(random, frame, pl.col("code") + B), "y", exclude="a").fit()
    assert model.notes == ["'code' carries the effect of 'name' too, which says the same."]


@needs_shared
def test_a_direction_that_real_rows_contradict_gets_a_note():
    table = rsql.table(data_path("real/credit_data.parquet"), "target")
    assert noted(table.fit(monotone={"income": -1}, **CARD), "'income'", "check its sign")
    assert not noted(table.fit(monotone={"income": 1}, **CARD), "check its sign")


def test_a_special_value_does_not_hide_a_contradicted_direction():
    random, frame = normal(9, 3000)
    frame = classed(random, frame, A - 2 * (B > 1)).with_columns(
        a=pl.when(B > 1).then(-99).otherwise(A)
    )
    model = rsql.table(frame, "y", include="a", special_values={"a": -99}).fit(monotone={"a": -1})
    assert model.attributes == ["a"]
    assert noted(model, "'a'", "check its sign")


GRADES = ["top", "good", "fair", "weak", "poor", "bad", "worst"]


def graded(seed, rows):
    """The chance of the second class rises with the grade. No row has the grade "weak"."""
    random = np.random.default_rng(seed)
    places = random.choice(7, rows, p=[0.3, 0.3, 0.2, 0, 0.1, 0.08, 0.02])
    frame = pl.DataFrame({"grade": pl.Series(np.array(GRADES)[places], dtype=pl.Enum(GRADES))})
    return classed(random, frame, pl.Series(places) * 0.4 - 1.5)


def in_pandas(frame, _):
    return frame.to_pandas().astype({"grade": pd.CategoricalDtype(GRADES, ordered=True)})


def saved(write):
    def saving(frame, folder):
        write(frame, folder / "rows.parquet")
        return folder / "rows.parquet"

    return saving


ORDERED = {
    "Enum": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "pandas": in_pandas,
    "DuckDB": lambda frame, _: duckdb.sql(
        f"SELECT grade::ENUM{tuple(GRADES)} AS grade, y FROM frame"
    ),
    "Polars' file": saved(pl.DataFrame.write_parquet),
    "pandas' file": saved(lambda frame, path: in_pandas(frame, path).to_parquet(path)),
}


@pytest.mark.parametrize("options", [{}, {"max_bins": 3}], ids=["model", "merged"])
@pytest.mark.parametrize("source", ORDERED)
def test_monotone_follows_a_declared_order(source, options, tmp_path):
    table = rsql.table(ORDERED[source](graded(0, 400), tmp_path), "y")
    found = chances(table.fit(monotone={"grade": 1}, **options), pl.DataFrame({"grade": GRADES}))
    assert (np.diff(found) >= 0).all()
    assert found[-1] > found[0] + 0.2


def test_a_declared_order_is_one_more_shape():
    def ranks_well(frame):
        found = chances(rsql.table(frame, "y").fit(), pl.DataFrame({"grade": GRADES}))
        return found[6] > found[4] > found[2]

    frames = [graded(seed, 400) for seed in range(12)]
    assert sum(map(ranks_well, frames)) >= 11
    assert sum(ranks_well(each.cast({"grade": pl.String})) for each in frames) <= 8
    zigzag = frames[0].with_columns(y=pl.col("grade").to_physical() % 2)
    assert rsql.table(zigzag, "y").fit().evaluate(zigzag).error == 0


def waits(rows=300):
    random, frame = normal(10, rows)
    seconds = 3600 + 600 * A + 60 * random.normal(size=rows)
    return frame.with_columns(y=(seconds * 1000).cast(pl.Int64).cast(pl.Duration("ms")))


def test_a_duration_is_predicted_as_a_duration(either_size_in_full, tmp_path):
    frame = waits()
    frame.write_parquet(tmp_path / "rows.parquet")
    table = rsql.table(tmp_path / "rows.parquet", "y")
    model = rsql.Model.from_frame(table.fit().to_frame())
    predicted = model.predict(frame)["prediction"]
    assert (predicted - frame["y"]).abs().mean() < timedelta(seconds=70)
    assert (table.task, noted(table, "number of seconds")) == ("regression", True)
    assert model.evaluate(frame).mae == pytest.approx(
        (predicted - frame["y"]).abs().mean().total_seconds(), abs=1e-3
    )
    assert model.predict(frame.to_pandas())["prediction"].tolist() == predicted.to_list()
    assert table.analyze(folds=2).selection.attributes == ["a"]


@pytest.mark.full
def test_a_duration_is_predicted_alike_on_every_route(tmp_path, refused):
    frame = waits()
    model = rsql.table(frame, "y").fit()
    wanted = model.predict(frame)["prediction"].to_list()
    connection = with_macros().register("stored", model.to_frame()).register("given", frame)
    ((query,),) = connection.sql("FROM rsql_query('stored', 'given')").fetchall()
    for sql in (model.to_sql("given"), query, "FROM rsql_predict('given', 'stored')"):
        found = connection.sql(f"SELECT prediction::INTERVAL FROM ({sql})").fetchall()
        assert [each for (each,) in found] == wanted
    rmse = connection.sql("SELECT rmse FROM rsql_evaluate('given', 'stored')").pl().item()
    assert rmse == pytest.approx(model.evaluate(frame).rmse)
    with refused("predicts a duration", "number of seconds"):
        model.to_sql("given", dialect="sqlite")


def test_the_last_hours_of_a_table_do_not_decide_all_later_rows():
    random, hours = np.random.default_rng(0), pl.int_range(6000, eager=True)
    y = 10.0 * (hours < 5970) + random.normal(size=6000)
    frame = pl.DataFrame({"at": pl.from_epoch(hours * 3600, "s"), "y": y})
    model = rsql.table(frame, "y", derive=False).fit()
    assert model.predict(frame[-1:].with_columns(pl.col("at").dt.offset_by("9d")))[0, -1] > 5
