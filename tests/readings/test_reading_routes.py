"""Every route derives the same attributes from the raw columns."""

import json
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.runners import ROUTES
from tests.tables import in_full

WORDS = ["café", "naïve", "straße", "οδοσ", "привет", "東京", "istanbul", "हिन्दी", "x1", "100"]
GAPS = [" ", "%", "_", "'", '"', "\\", "|", "\t", "\n", " — ", "😀", "\u00a0", "[", "*", "."]
SERVERS = in_full(
    runners.in_postgres,
    runners.in_mysql,
    runners.in_clickhouse,
    runners.in_trino,
    runners.in_bigquery,
)


def words_of(text):
    """By Python's own tables of Unicode."""
    spaced = "".join(x if unicodedata.category(x)[0] in "LMN" else " " for x in text or "")
    return spaced.replace("İ", "i").lower().replace("ς", "σ").split()


def messy_text(random):
    spelt = (str, str.title, lambda x: x.replace("ß", "ẞ").replace("i", "İ", 1).upper())
    words = [spelt[random.integers(3)](str(x)) for x in random.choice([*WORDS, "cafés", "cafe"], 4)]
    text = "".join(word + random.choice(GAPS) for word in words)[: -random.integers(2) or None]
    return random.choice([text, "", None], p=[0.9, 0.05, 0.05])


def messy(seed, rows, zone=None):
    """Half of the times lie about midnights and changes of clock. Many are before 1970."""
    random = np.random.default_rng(seed)
    starts = [datetime(1969, 12, 31), datetime(1965, 4, 25), datetime(2024, 10, 27)]
    times = [
        starts[random.integers(3)]
        + timedelta(hours=int(random.integers(30)), microseconds=-int(random.integers(2)))
        + timedelta(minutes=int(random.integers(2) * random.integers(10**6)))
        for _ in range(rows)
    ]
    at = pl.Series([None, *times[1:]], dtype=pl.Datetime("us"))
    waits = pl.Series(random.integers(-9, 9, rows))
    frame = pl.DataFrame({"at": at, "say": [messy_text(random) for _ in range(rows)]})
    frame = frame.with_columns(due=(pl.col("at") + pl.duration(days=waits)).dt.date())
    if zone:
        frame = frame.with_columns(
            at.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).alias("at")
        )
    return frame


def expected(frame, zone=None):
    """Each reading, by the standard library."""
    rows = []
    for at, say, due in frame.iter_rows():
        row = {f"has(say, {word!r})": int(word in words_of(say)) for word in WORDS}
        row["length(say)"] = None if say is None else len(say)
        if at:
            utc, at = (at.astimezone(UTC), at.astimezone(ZoneInfo(zone))) if zone else (at, at)
            row["weekday(at)"], row["day_of_month(at)"] = at.isoweekday(), at.day
            row["time_of_day(at)"] = 60 * at.hour + at.minute
            row["day_of_year(at)"] = at.timetuple().tm_yday
            row["days_between(at, due)"] = (due - utc.date()).days
        rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


@cache
def model_of(zone):
    frame = messy(0, 1200, zone)
    readings = expected(frame, zone).select((pl.all() - pl.all().mean()) / pl.all().std())
    y = readings.fill_null(0).sum_horizontal() + np.random.default_rng(0).normal(size=1200) / 10
    return rsql.table(frame.with_columns(y=y), "y").fit(interactions=0)


@pytest.mark.parametrize("zone", [None, "Europe/London", "Asia/Kathmandu"])
@pytest.mark.cases(quick=2)
@pytest.mark.full
def test_features_are_what_the_standard_library_finds(zone):
    frame, model = messy(1, 300, zone), model_of(zone)
    wanted = expected(frame, zone)
    relation = duckdb.connect().from_arrow(frame.to_arrow())
    exported = duckdb.connect().register("t", frame).sql(model.to_sql("t", features=True))
    for found in (
        model.predict(frame, features=True),
        model.predict(relation, features=True),
        exported,
    ):
        assert pl.DataFrame(found).select(wanted.columns).equals(wanted)


@pytest.mark.parametrize("route", [*ROUTES, *SERVERS])
@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.cases(quick=7)
def test_every_route_agrees_on_messy_dates_and_text(route, zone, seed, tmp_path):
    frame, model = messy(seed, 150, zone and "UTC"), model_of(zone)
    if zone and route in (runners.in_sqlite, runners.in_mysql, runners.in_clickhouse):
        with pytest.raises(rsql.RsqlError, match=r"\(at\).*no exact way.*derive=False"):
            route(model, frame, tmp_path)
        return
    wanted = model.predict(frame)["prediction"].to_list()
    assert list(map(float, route(model, frame, tmp_path))) == pytest.approx(wanted, abs=1e-9)


def orders(seed, rows):
    random = np.random.default_rng(seed)
    tags = [
        random.choice(["gift", "it's", "%", "b", "c"], random.integers(4)).tolist()
        for _ in range(rows)
    ]
    days = [datetime(2025, 1, 1) + timedelta(int(x)) for x in random.integers(0, 99, rows)]
    frame = pl.DataFrame({"tags": [None, [None], *tags[2:]], "day": days})
    frame = frame.with_columns(
        size=random.integers(0, 5, rows), plan=pl.Series(random.choice(["a", "b"], rows))
    )
    y = pl.col("tags").list.contains("it's").fill_null(False) + pl.col("tags").list.len().fill_null(
        0
    )
    y += pl.col("size") + (pl.col("plan") == "a") + (pl.col("day").dt.weekday() > 5)
    inner = pl.struct(pl.col("size").alias("a/b"), tags=pl.col("tags").list.reverse().list.head(1))
    y += inner.struct.field("tags").list.contains("gift").fill_null(False)
    return frame.select("tags", order=pl.struct("plan", "day", inner=inner), y=y + 0.5)


@cache
def nested_model():
    return rsql.table(orders(0, 800), "y", task="regression").fit(interactions=0)


@pytest.mark.full
def test_lists_and_structs_are_read(either_size_in_full, tmp_path):
    orders(0, 800).write_parquet(path := tmp_path / "orders.parquet")
    for source in (path, duckdb.read_parquet(str(path)), orders(0, 800).to_arrow()):
        table = rsql.table(source, "y", task="regression")
        assert table.fit(interactions=0).evaluate(orders(1, 200)).explained > 0.99
    assert set(table.importance()["reading"]) == {"order.inner.a/b", "length(tags)"}
    assert nested_model().attributes == ["tags", "order"]


@pytest.mark.parametrize("route", [x for x in ROUTES if x is not runners.in_sqlite])
@pytest.mark.parametrize("lacks_a_field", [False, True])
@pytest.mark.cases(quick=4)
def test_every_route_agrees_on_lists_and_structs(route, lacks_a_field, tmp_path):
    frame = blank = orders(2, 60).drop("y")
    if lacks_a_field:
        blank = frame.with_columns(pl.col("order").struct.with_fields(plan=pl.lit(None, pl.String)))
        frame = frame.with_columns(order=pl.struct(pl.col("order").struct.field("day", "inner")))
    wanted = nested_model().predict(blank)["prediction"].to_list()
    found = route(nested_model(), frame, tmp_path)
    assert list(map(float, found)) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("route", in_full(runners.in_trino, runners.in_bigquery))
def test_warehouses_agree_on_lists_and_structs(route):
    frame = orders(2, 60).drop("y")
    wanted = nested_model().predict(frame)["prediction"].to_list()
    assert route(nested_model(), frame, None) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("tags", pl.lit("gift").alias("tags")),
        ("tags", pl.lit([1.5]).alias("tags")),
        ("order", pl.lit([1]).alias("order")),
        ("order.day", pl.col("order").struct.with_fields(day=pl.lit("Monday"))),
    ],
)
def test_another_type_is_an_error_that_names_the_column(name, changed):
    with pytest.raises(rsql.RsqlError, match=f"The column '{re.escape(name)}' held"):
        nested_model().predict(orders(0, 9).with_columns(changed))


def test_a_row_of_gaps_and_a_text_of_megabytes_are_scored():
    gaps = nested_model().explain({"tags": None, "order": None})
    assert np.isfinite(gaps["contribution"].sum())
    rows = messy(1, 2).with_columns(say=pl.Series(["café " + "a " * 10**6 + "x1"] * 2))
    found = model_of(None).predict(rows, features=True)
    assert found.select("has(say, 'café')", "has(say, 'x1')").row(1) == (1, 0)


def test_a_dialect_without_lists_refuses_them():
    with pytest.raises(rsql.RsqlError, match=r"reads order.*in sqlite.*derive=False"):
        nested_model().to_sql("t", dialect="sqlite")


def test_a_model_with_readings_survives_its_file_and_its_table(tmp_path):
    for model in (nested_model(), model_of("Europe/London")):
        model.save(tmp_path / "model.json")
        assert (
            rsql.load(tmp_path / "model.json") == model == rsql.Model.from_frame(model.to_frame())
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": "x]|.*"}, "damaged"),
        ({"columns": ["at"]}, "damaged"),
        ({"kind": "sql"}, "Upgrade"),
    ],
)
def test_a_recipe_is_never_trusted(change, message, tmp_path):
    model_of(None).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text(encoding="utf-8"))
    next(x for x in document["attributes"] if x["name"].startswith("has"))["recipe"] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(rsql.RsqlError, match=message):
        rsql.load(path)


def test_contributions_are_of_the_tables_own_columns_in_any_order():
    frame, model = messy(1, 20), model_of(None)
    names = [f"contribution_{name}" for name in model.attributes]
    found, turned = (model.predict(x, contributions=True) for x in (frame, frame[:, ::-1]))
    assert turned.select(names).equals(found.select(names))
    assert np.ptp((found["prediction"] - found.select(names).sum_horizontal()).to_numpy()) < 1e-9
