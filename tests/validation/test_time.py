"""Tables that run over time: the guess of the time, and what a model gives later rows."""

from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.tables import SHARED, classed, in_full, needs_shared, normal, noted

SERVERS = in_full(
    runners.in_postgres,
    runners.in_mysql,
    runners.in_clickhouse,
    runners.in_trino,
    runners.in_bigquery,
)


def days(offsets, start=date(2022, 1, 1)):
    return pl.Series([start + timedelta(int(each)) for each in offsets])


def dated(seed=0, rows=600, span=300):
    random, frame = normal(seed, rows, "x")
    frame = frame.with_columns(at=days(random.integers(0, span, rows)))
    return random, classed(random, frame, 2 * pl.col("x"))


def time_of(frame, **options):
    column = rsql.table(frame, "y", **options)._dataset.order
    return column and column.name


def test_a_date_is_the_time_and_every_result_says_so():
    table = rsql.table(dated()[1], "y")
    found = table.analyze(folds=2)
    results = table, table.fit(), table.cross_validate(folds=2), table.select_attributes(), found
    assert all(noted(each, "run over 'at'", "order_by=None") for each in results)
    assert found.order_by == "at"
    assert table.cross_validate(folds=2, order_by=None).n_rows == 600
    assert not noted(rsql.table(dated()[1], "y", order_by=None).fit(), "run over")


def test_the_latest_of_the_dates_in_use_is_taken():
    frame = dated()[1].with_columns(joined=pl.col("at") - timedelta(400))[:, ::-1]
    assert (time_of(frame), time_of(frame, exclude="at")) == ("at", "joined")
    assert time_of(frame, exclude="at", order_by="at") == "at"


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("date_of_birth", pl.col("at"), "birth"),
        ("d", days(np.random.default_rng(0).integers(0, 18_000, 600), date(1940, 1, 1)), "birth"),
        ("closed", pl.when(y=1).then("at"), "outcome"),
        ("closed", pl.when(y=1).then("at").otherwise(date(9999, 12, 31)), "outcome"),
        ("closed", pl.when(y=1).then("at").otherwise(date(2023, 1, 1)), "outcome"),
        ("batch", pl.col("at").dt.truncate("6mo"), "too few"),
        ("loaded", pl.lit(datetime(2024, 1, 1)), "not taken"),
    ],
)
def test_a_date_that_is_no_time_of_the_row_is_passed_over(name, values, reason):
    frame = dated()[1].select("x", "y", values.alias(name))
    found = rsql.table(frame, "y").cross_validate(folds=2, classifier="bayes")
    assert (found.n_rows, noted(found, repr(name), reason, "order_by")) == (600, True)


def test_a_guess_never_fails_for_want_of_times():
    frame = dated()[1].with_columns(pl.col("at").dt.truncate("2mo"))
    assert len(rsql.table(frame, "y").cross_validate(classifier="bayes").per_fold) == 4


def series(seed, target="number", rows=384):
    """It rises month by month from 1990."""
    random, months = np.random.default_rng(seed), np.arange(rows) * 384 // rows
    at = pl.Series([date(1990 + each // 12, each % 12 + 1, 1) for each in months.tolist()])
    rise = (months - 250) / 100
    y = {
        "number": lambda: 100 + months - 300 + random.normal(0, 3, rows),
        "two": lambda: random.logistic(size=rows) < rise,
        "three": lambda: (rise[:, None] * [-1, 0, 1] + random.gumbel(size=(rows, 3))).argmax(1),
    }[target]()
    frame = pl.DataFrame({"month": at, "y": y})
    return frame.filter(months < 360), frame.filter(months >= 360)


@cache
def trending(target):
    return rsql.table(series(0, target, 384 if target == "number" else 15_000)[0], "y").fit()


def test_case_114_a_rising_series_goes_on_rising(run, tmp_path):
    (past, future), model = series(0), trending("number")
    predicted, found = model.predict(future)["prediction"], model.evaluate(future)
    assert (predicted.diff().drop_nulls() > 0).all()
    errors = predicted - future["y"]
    assert found.r2 == pytest.approx(1 - (errors**2).mean() / future["y"].var(ddof=0))
    assert (found.bias, found.r2 > 0.6) == (pytest.approx(errors.mean()), True)
    assert found.baseline_mae == pytest.approx((future["y"] - past["y"].mean()).abs().mean())
    assert repr(found).startswith("R² ")
    past.write_parquet(tmp_path / "past.parquet")
    shown = run("analyze", tmp_path / "past.parquet", "-t", "y", "--folds", 3).out
    assert shown.index("R²") < shown.index("explained")
    assert all(words in shown for words in ("usual miss", "only moves with time", "later rows"))


def test_a_trend_stops_at_its_horizon_and_drift_says_so():
    model = trending("number")
    assert noted(model, "trend", "horizon, 2034-11")
    far = pl.DataFrame({"month": [date(2036, 1, 1), date(2100, 1, 1), date(9999, 1, 1)] * 9})
    assert model.predict(far)["prediction"].n_unique() == 1
    near, past = (model.drift(x).filter(attribute="month") for x in (series(0)[1], far))
    assert near.select("verdict", "outside_share").row(0) == ("stable", 0)
    assert past.select("verdict", "outside_share").row(0) == ("changed", 1)


def far_and_near():
    offsets = [*range(9000, 18_000, 150), -9000, 10**5]
    return pl.DataFrame({"month": days(offsets, date(1990, 1, 1)).extend_constant(None, 1)})


@pytest.mark.parametrize("target", ["number", "two", "three"])
@pytest.mark.parametrize("route", [*runners.ROUTES, *SERVERS])
@pytest.mark.cases(quick=7)
def test_every_route_follows_the_printed_line(route, target, tmp_path):
    model, rows = trending(target), far_and_near()
    cells, constants = model.terms(), model.explain(rows[-1]).filter(pl.col("attribute").is_null())
    assert cells["slope"].abs().max() > 0
    wanted = []
    for x in rows["month"].dt.epoch("us"):
        own = cells.filter(pl.col("low") <= x, x < pl.col("high")) if x else cells.clear()
        rise = (pl.col("slope") * ((x or 0) - pl.col("low"))).fill_nan(0)
        adds = own.select(pl.col("contribution") + rise).to_numpy().ravel()
        scores = constants["contribution"].to_numpy() + (adds if len(adds) else 0)
        wanted.append(model.classes[scores.argmax()] if model.classes else scores[0])
    found = route(model, rows, tmp_path)
    if model.classes:  # Some routes give a class as text, or a boolean as a number.
        found = [{"true": 1, "false": 0}.get(each, each) for each in found]
    assert list(map(float, found)) == pytest.approx(list(map(float, wanted)), abs=1e-9)


@pytest.mark.parametrize("target", ["number", "two"])
def test_a_line_is_explained_exported_and_stored(target, tmp_path):
    model, rows = trending(target), far_and_near()
    options = {"contributions": True, "probabilities": bool(model.classes)}
    wanted = model.predict(rows, **options)
    found = runners.duckdb_rows(model.to_sql(runners.QUALIFIED, **options), rows)
    assert [x[-1] for x in found] == pytest.approx(wanted[:, -1].to_list(), abs=1e-9)
    for place in (0, 20, 61):
        own = model.explain(rows[place]).filter(attribute="month")["contribution"][-1]
        assert own == pytest.approx(wanted[place, -1], abs=1e-9)
    model.save(tmp_path / "m.json")
    assert rsql.load(tmp_path / "m.json") == rsql.Model.from_frame(model.to_frame()) == model


def test_a_scorecard_cuts_a_trend_into_steps():
    model, rows = trending("two"), far_and_near()
    chances = model.predict(rows, probabilities=True)[:, -1].to_numpy()
    exact = 600 + 20 * np.log2((1 - chances) / chances / 50)
    assert model.scorecard(False).score(rows)["score"].to_numpy() == pytest.approx(exact, abs=4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.cases(quick=1)
def test_later_rows_get_a_lasting_level_and_not_the_last_weather(seed, either_size_in_full):
    random, day = np.random.default_rng(seed), np.repeat(np.arange(400), 8)
    weather = np.repeat(random.normal(size=100), 32)
    weather[day >= 396] = 3
    later = pl.DataFrame({"at": days([450])})
    for step, wanted in ((0, 0), (8 * (day >= 240), 8)):
        frame = pl.DataFrame({"at": days(day), "y": weather + step + random.normal(size=len(day))})
        model = rsql.table(frame, "y", derive=False).fit()
        assert model.predict(later)["prediction"].item() == pytest.approx(wanted, abs=0.9)
        assert set(model.terms()["slope"]) == {0}


def test_case_111_the_model_that_is_validated_is_the_one_that_is_fitted():
    past = series(1)[0]
    found = rsql.table(past, "y").cross_validate(folds=2, order_by="month")
    for number in (1, 2):
        fitted = rsql.table(past[: 120 * number], "y").fit_additive()
        wanted = fitted.evaluate(past[120 * number : 120 * (number + 1)]).rmse
        assert found.per_fold["rmse"][number - 1] == pytest.approx(wanted)


def test_a_calls_own_order_says_how_to_fit_alike():
    frame = dated()[1].with_columns(pl.col("at").cast(pl.Int64))
    found = rsql.table(frame, "y").cross_validate(folds=2, order_by="at")
    assert noted(found, "open the table with order_by='at'")


@pytest.mark.full
def test_a_large_table_knows_its_last_rows(as_if_large, monkeypatch):
    monkeypatch.setattr(rsql.limits, "ADDITIVE_ROWS", 2000)
    past, future = series(2, rows=9600)
    model = rsql.table(past, "y").fit()
    assert noted(model, "a sample of")
    assert noted(model, f"Past {past['month'].max()}")
    assert abs(model.evaluate(future).bias) < 0.6


@needs_shared
@pytest.mark.full
def test_cases_110_and_111_nine_months_of_flights():
    flights = pl.read_parquet(SHARED / "data/real/flights_late.parquet")
    table, rest = rsql.table(flights.filter(pl.col("month") <= 9), "target"), pl.col("month") > 9
    found = table.analyze()
    assert noted(found, "run over 'time_hour'", "later rows")
    assert "day" not in found.selection.attributes
    assert found.directions.get("month", "only moves with time").startswith("only moves with time")
    for model in (found.models["additive"], table.fit_additive()):
        shown = model.evaluate(flights.filter(rest)).explained
        assert shown >= max(-0.01, found.evaluations["additive"].explained - 0.06)


@pytest.mark.parametrize(("name", "wait"), [("expires", 500), ("t", 40_000)])
def test_a_date_that_is_still_to_come_gives_way(name, wait):
    frame = dated()[1].with_columns((pl.col("at").reverse() + timedelta(wait)).alias(name))
    assert (time_of(frame), time_of(frame, exclude="at")) == ("at", name)


def test_a_guess_never_fails_for_want_of_subjects(refused):
    table = rsql.table(dated()[1].with_columns(g=pl.int_range(600) % 2), "y", group_by="g")
    assert noted(table.cross_validate(folds=2), "too few", "mix times")
    with refused("3 values of 'g'", "only one"):
        table.cross_validate(folds=2, order_by="at")
