"""Dates, text, lists, structs and codes tell what they know, and noise in them tells nothing."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rsql
from rsql import limits
from tests.tables import chances, classed, normal, noted


def weekends(seed=0, rows=3000):
    random = np.random.default_rng(seed)
    days = [date(2024, 1, 1) + timedelta(int(x)) for x in random.integers(0, 730, rows)]
    chance = np.array([0.9 if day.weekday() >= 5 else 0.1 for day in days])
    columns = {"ordered_at": days, "x": random.normal(size=rows)}
    return pl.DataFrame({**columns, "y": (random.random(rows) < chance).astype(int)})


def reviews(seed=0, rows=1500, effect=3):
    random = np.random.default_rng(seed)
    vocabulary = ["great", "awful", *(f"w{n}" for n in range(60))]
    texts = [random.choice(vocabulary, 10) for _ in range(rows)]
    lead = [effect * (("great" in each) - ("awful" in each)) for each in texts]
    frame = pl.DataFrame({"review": [", ".join(x).title() for x in texts], "lead": lead})
    return classed(random, frame, pl.col("lead")).drop("lead")


def stores(seed, rows):
    numbers = np.random.default_rng(0).choice(np.arange(10_000, 100_000), 800, replace=False)
    effects, random = np.random.default_rng(1).normal(size=800), np.random.default_rng(seed)
    places, age = random.integers(0, 800, rows), random.integers(18, 100, rows)
    frame = pl.DataFrame({"store": numbers[places], "age": age, "effect": effects[places]})
    return classed(random, frame, pl.col("effect") + (pl.col("age") - 60) / 60).drop("effect")


def features(model, frame):
    return model.predict(frame[:1], features=True).columns[frame.width + 1 :]


def test_a_weekend_effect_is_found_from_the_weekday(either_size_in_full):
    table = rsql.table(weekends(), "y")
    model = table.fit()
    assert model.evaluate(weekends(1)).auc > 0.8
    assert (model.attributes, features(model, weekends())) == (
        ["ordered_at"],
        ["weekday(ordered_at)"],
    )
    assert table.importance()["reading"].to_list() == ["weekday(ordered_at)", None]
    assert table.significance().scores["attribute"].sort().to_list() == ["ordered_at", "x"]


def test_an_analysis_speaks_of_the_weekday(tmp_path):
    found = rsql.table(weekends(rows=800), "y").analyze(folds=2)
    assert found.directions == {"ordered_at": "by weekday, weekends: more with y = 1"}
    assert found.selection.attributes == ["ordered_at"]
    assert found.evaluations["additive"].auc > 0.8


@pytest.mark.parametrize(
    ("opened", "fitted"),
    [({"derive": False}, {}), ({"exclude": "ordered_at"}, {}), ({}, {"attributes": ["x"]})],
)
def test_readings_can_be_left_out(opened, fitted):
    assert rsql.table(weekends(rows=500), "y", **opened).fit(**fitted).attributes == []


def test_no_reading_undoes_a_direction():
    model = rsql.table(weekends(rows=500), "y").fit(monotone={"ordered_at": 1})
    assert features(model, weekends()) == []


@pytest.mark.full
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_store_numbers_are_codes_and_an_age_is_a_quantity(dtype):
    frame, later = stores(2, 30_000).cast({"store": dtype}), stores(3, 30_000)
    frame[0, "store"] = None
    table = rsql.table(frame, "y")
    model, named = table.fit(), rsql.table(frame, "y", categorical="store").fit()
    assert model.evaluate(later).auc == pytest.approx(named.evaluate(later).auc, abs=0.005)
    assert model.evaluate(later).auc > 0.72
    assert features(model, frame) == ["code(store)"]
    assert table.importance()["reading"].to_list() == ["code(store)", None]


def test_a_text_alone_is_enough(either_size_in_full):
    table = rsql.table(reviews(), "y")
    model = table.fit()
    words = set(features(model, reviews()))
    assert {"has(review, 'great')", "has(review, 'awful')"} <= words
    assert len(words) <= 3
    assert str(model).count("review, by its words") == 1
    assert table.importance()["attribute"].to_list() == model.attributes == ["review"]
    with pytest.raises(rsql.RsqlError, match="keep to plain columns"):
        table.significance()


@pytest.mark.full
def test_words_are_analysed_drawn_scored_and_watched(tmp_path, either_size):
    frame = reviews().with_columns(x=normal(0, 1500)[1]["a"])
    table = rsql.table(frame, "y")
    found = table.analyze(folds=3)
    assert found.selection.attributes == ["review"]
    assert found.directions["review"] in (
        "with 'great': more with y = 1",
        "with 'awful': fewer with y = 1",
    )
    assert found.evaluations["additive"].auc > 0.65
    found.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("review, by its words") == 1
    model = table.fit(interactions=0, max_bins=4, monotone="auto")
    rows = pl.DataFrame({"review": ["great", "", "awful"]})
    assert model.scorecard(good=1).score(rows)["score"].arg_sort().to_list() == [2, 1, 0]
    verdicts = dict(model.drift(frame.with_columns(review=pl.lit("Great")))[:, [0, 2]].rows())
    assert verdicts["has(review, 'great')"] == "changed"
    assert set(model.drift(reviews(1))["verdict"]) == {"stable"}


@pytest.mark.cases(quick=2)
@pytest.mark.parametrize("seed", range(12))
def test_noise_in_a_text_or_a_date_is_no_finding(seed):
    frame = reviews(seed, 600, effect=0).with_columns(weekends(seed + 50, 600).drop("y"))
    table = rsql.table(frame, "y")
    assert table.fit().attributes == []
    assert table.importance()["information"].max() < 0.01
    assert "review" not in table.importance()["attribute"]
    assert noted(table, "Left out 'review'", "identifier")


def test_words_are_picked_inside_each_fold():
    """The held-out rows of each group have a word of their own, which gives their class away."""
    frame = reviews(0, 600, effect=0).with_columns(group=pl.int_range(600) % 2)
    frame = frame.with_columns(review=pl.format("{} g{}y{}", "review", "group", "y"))
    table = rsql.table(frame, "y")
    assert table.cross_validate(folds=2, group_by="group").auc < 0.6
    assert table.fit().evaluate(frame).auc > 0.99


def test_a_rare_name_is_not_copied_into_a_model():
    frame = reviews(0, 600).with_row_index("n")
    named = pl.when(pl.col("n") < 9).then(pl.col("review") + " Smith").otherwise("review")
    frame = frame.select(review=named, y=pl.col("y") + 50.0 * (pl.col("n") < 9))
    assert "smith" not in rsql.table(frame, "y", task="regression").fit().to_sql("t")


@pytest.mark.full
def test_the_time_between_two_is_read():
    random, frame = np.random.default_rng(1), weekends(rows=600)
    waits = pl.Series(random.integers(0, 20, 600))
    frame = frame.with_columns(sent=pl.col("ordered_at") + pl.duration(days=waits), y=waits > 9)
    table = rsql.table(frame, "y")
    found = table.fit().predict(frame, features=True)
    assert found["days_between(ordered_at, sent)"].equals(waits)
    assert found["prediction"].equals(frame["y"])
    assert set(table.select_attributes().attributes) == {"ordered_at", "sent"}


def test_the_zone_of_the_training_rows_is_kept():
    times = pl.datetime_range(datetime(2025, 3, 1), datetime(2025, 5, 1), "70m", eager=True)
    local = times.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
    frame = pl.DataFrame({"at": local, "y": local.dt.weekday() == 3})
    model = rsql.table(frame, "y").fit()
    moved = frame.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    assert model.evaluate(moved).error == 0
    assert np.array_equal(chances(model, moved), chances(model, frame))


def test_a_note_says_when_more_words_matter_than_are_tried(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORDS", 1)
    assert noted(rsql.table(reviews(rows=600), "y").fit(), "More words of 'review'")


def test_each_limit_says_what_it_cut_off(monkeypatch, either_size_in_full):
    monkeypatch.setattr(limits, "MAX_FIELDS", 1)
    monkeypatch.setattr(limits, "MAX_TEXTS", 1)
    frame, day = reviews(rows=100), weekends(rows=100)["ordered_at"]
    frame[99, "review"] = "long " * 500_000
    deep = pl.struct(a=pl.struct(b=pl.struct(c=pl.struct(d="y"))), e=day, f=day)
    frame = frame.with_columns(deep=deep, again="review", **{f"t{n}": day for n in range(6)})
    table = rsql.table(frame, "y")
    assert noted(table, "'deep' over 3 deep")
    assert noted(table, "first 1 fields of 'deep'")
    assert noted(table, "no word of 'again'")
    assert noted(table, "first 10,000 characters of 'review'")
    assert noted(table, "'deep.e' join no pair")


@pytest.mark.full
def test_a_text_alone_can_be_analysed(either_size):
    table = rsql.table(reviews(rows=600), "y")
    found = table.analyze(folds=2)
    assert (found.selection.attributes, list(found.evaluations)) == (["review"], ["additive"])
    assert "review" in str(found)
    assert table.analyze(test=reviews(1, 600)).evaluations["additive"].auc > 0.65
    assert table.select_attributes(keep="review", attribute_costs={"review": 2}).explained > 0.05
