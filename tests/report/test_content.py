"""What goes into the pages, checked without a browser."""

import math
import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.encoding.columns import Column, Summary
from rsql.encoding.readings import TimeOfDay
from rsql.encoding.summaries import summary_column
from rsql.io.opening import _name_of
from rsql.report import profiles, values
from rsql.report.charts import HEIGHT, WIDTH
from rsql.report.effects import Effects
from tests.tables import CHURN, additive

DAYS = [date(2026, 1, 1) + timedelta(n) for n in range(40)]


@pytest.mark.parametrize(
    ("column", "edges", "words"),
    [
        (np.arange(40.0), [-2.5, 7], ["under -2.5", "-2.5 to under 7", "7 or more"]),
        (np.arange(40.0), [9.99, 39.99], ["under 9.99", "9.99 to under 39.99", "39.99 or more"]),
        (np.arange(40.0), [-9.991, 39.999], ["under -10", "-10 to under 39.9", "39.9 or more"]),
        (np.arange(40) * 2, [2.5, 4, 9], ["under 3", "3", "4 to 8", "9 or more"]),
        (
            [datetime(2026, 1, 1) + timedelta(n / 2) for n in range(40)],
            [datetime(2026, 1, 3, 1, 2, 3), datetime(2026, 1, 11, 23, 59)],
            ["before 2026-01-03", "2026-01-03 to 2026-01-10", "2026-01-11 or later"],
        ),
        (
            DAYS,
            [date(2026, 1, 9), date(2026, 2, 1)],
            ["before 2026-01-09", "2026-01-09 to 2026-01-31", "2026-02-01 or later"],
        ),
    ],
)
def test_ranges_are_in_words(column, edges, words):
    table = rsql.table(pl.DataFrame({"x": column, "y": [0, 1] * 20}), "y", edges={"x": edges})
    attribute = values.for_reading(table._dataset.attributes[0])
    assert [values.label(attribute, code).text for code in range(1, attribute.unseen)] == words


def test_numeric_codes_are_not_pooled_with_their_neighbours():
    frame = pl.DataFrame({"shop": [*range(30), 7] * 2, "y": [0, 1] * 31})
    (shop,) = rsql.table(frame, "y", categorical="shop")._dataset.attributes
    slots = values.slots(shop, np.bincount(shop.encode(frame["shop"]), minlength=shop.size), 3)
    assert [each.text for each in slots.labels] == ["7", "0", "other (28 values)"]


@pytest.mark.parametrize("target", ["two", "number", "count"])
def test_the_drawn_effects_are_the_models(target):
    model = additive(target)
    effects, row = Effects(model._fitted.form, 99), dict.fromkeys(model.attributes)
    (shop,) = (effect for effect in effects.shown if effect.names == ["shop"])
    for cell in shop.cells:
        parts = model.explain(row | {"shop": cell.label.text})
        own = parts.filter(pl.col("second_attribute").is_null(), attribute="shop")["contribution"]
        wanted = own[0] if len(own) == 1 else own[effects.units.told] - own[1 - effects.units.told]
        assert cell.effects == pytest.approx([wanted])
        shown = float(effects.units.text(wanted).replace("×", "").replace("−", "-"))
        said = {
            "number": wanted,
            "two": math.exp(wanted),
            "count": effects.units.start * math.expm1(wanted),
        }
        assert shown == pytest.approx(said[target], rel=0.05)
    for effect in effects.shown:
        assert sum(cell.rows for cell in (*effect.cells, *effect.folded)) == 1500


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/home/ann/loans.csv", "loans.csv"),
        ("/data/loans/2026-*/*.parquet", "loans/2026-*/*.parquet"),
        (["a/x.csv", "a/y.csv"], "x.csv and 1 more"),
        ("shop.customers", "shop.customers"),
        (pl.LazyFrame(), "a LazyFrame"),
    ],
)
def test_a_page_names_its_source_and_no_folder_above(source, name):
    assert _name_of(source) == name


def test_a_page_does_not_replace_an_input(run, tmp_path):
    additive("two").save(model := tmp_path / "model.json")
    (rows := tmp_path / "rows.csv").write_bytes(CHURN.read_bytes())
    assert "also an input" in run("analyze", rows, "-t", "churned", "--html", rows).err
    assert "also an input" in run("drift", model, CHURN, "--html", model).err


def test_a_missing_extra_gives_the_command(run, monkeypatch, refused):
    monkeypatch.delitem(sys.modules, "rsql.report")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    monkeypatch.delitem(sys.modules, "rsql.report.pages", raising=False)
    command = "pip install '.[report]'"
    assert command in run("analyze", CHURN, "-t", "churned", "--html", "r.html").err
    with refused(command):
        additive("two").to_html("model.html")


def test_large_numbers_are_rounded_and_have_commas():
    frame = pl.DataFrame({"x": np.arange(40) * 9_001, "y": [0, 1] * 20})
    table = rsql.table(frame, "y", edges={"x": [146_500, 178_740]})
    attribute = values.for_reading(table._dataset.attributes[0])
    assert values.label(attribute, 2).text == "146,000 to under 178,000"


def test_a_line_is_drawn_straight_inside_its_band():
    x, noise = np.random.default_rng(0).normal(size=(2, 800))
    model = rsql.table(pl.DataFrame({"x": x, "y": 3 * x + noise}), "y").fit()
    chart = Effects(model._fitted.form, 9).shown[0].curve

    def values_at(points):
        left, down = np.array([each.split(",") for each in points.split()], float).T
        (low, high), (floor, top) = chart.across[:2], chart.up[:2]
        return low + (high - low) * left / WIDTH, top - (top - floor) * down / HEIGHT

    (across, line), (_, band) = values_at(chart.lines[0][0]), values_at(chart.bands[0][0])
    middles, heights = (each.reshape(-1, 2).mean(axis=1) for each in (across, line))
    wanted = model.predict(pl.DataFrame({"x": middles}))["prediction"].to_numpy()
    assert heights + model._fitted.form.constants[0] == pytest.approx(wanted, abs=0.05)
    assert (band[: len(line)] > line).all()
    assert (band[len(line) :][::-1] < line).all()


def test_each_cell_of_three_columns_is_in_a_heat_map():
    random = np.random.default_rng(0)
    day, hour, shop = (random.integers(0, n, 6000) for n in (7, 9, 3))
    y = random.integers(0, 2, (7, 9, 3))[day, hour, shop]
    frame = pl.DataFrame(
        {"day": day.astype(str), "hour": hour.astype(str), "shop": shop.astype(str), "y": y}
    )
    model = rsql.table(frame, "y").fit()
    (effect,) = (x for x in Effects(model._fitted.form, 99).shown if len(x.names) == 3)
    assert (effect.heat.down, effect.heat.across, len(effect.heat.maps)) == ("hour", "day", 3)
    drawn = {
        (column.text, line.text, each.where[0][1].text): effect.cells[place].rows
        for each in effect.heat.maps
        for line, places in each.lines
        for column, place in zip(each.columns, places, strict=True)
    }
    assert drawn == {row[:3]: row[3] for row in frame.group_by("day", "hour", "shop").len().rows()}


def test_a_rule_has_its_rows_and_none_rests_on_a_handful():
    kinds = ["plain"] * 200 + ["risky"] * 50 + ["freak"] * 2
    y = [0, 0, 0, 1] * 50 + [1] * 40 + [0] * 10 + [1, 1]
    scored = rsql.table(pl.DataFrame({"kind": kinds, "y": y}), "y").significance()._scored
    assert profiles.rules(scored, [0])[1] == {"kind": ([values.Label("risky")], 50, 0.8)}


def test_a_summary_is_put_in_words():
    amount, channel = Column.of("amount", 0, pl.Float64()), Column.of("channel", 1, pl.String())
    summaries = (
        Summary("orders", "sum", amount, 30),
        Summary("orders", "count", where=(channel, "web")),
    )
    assert [values.meaning(summary_column(each, None, 2)) for each in summaries] == [
        "The total amount of its rows in orders, over the last 30 days.",
        "The number of its rows in orders whose channel is web.",
    ]


def test_hours_are_ticked_by_name():
    hours = TimeOfDay().of(Column.of("at", 0, pl.Datetime("us")))
    assert list(values.scale_of(hours, 30, 1400).ticks.values()) == ["06:00", "12:00", "18:00"]


@pytest.mark.full
def test_a_page_is_written_under_a_limit_on_address_space(tmp_path):
    additive("two").save(model := tmp_path / "model.json")
    job = f"import rsql; rsql.load({str(model)!r}).to_html({str(tmp_path / 'm.html')!r})"
    limited = ["bash", "-c", 'ulimit -v 4000000 && exec "$@"', "-", sys.executable, "-c", job]
    subprocess.run(limited, check=True)
    assert "<svg" in (tmp_path / "m.html").read_text()
