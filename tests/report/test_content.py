"""What goes into the pages, checked without a browser."""

import math
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.io.opening import _name_of
from rsql.report import values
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
        parts = model.explain(row | {"shop": cell.labels[0].text})
        own = parts.filter(pl.col("second_attribute").is_null(), attribute="shop")["contribution"]
        wanted = own[0] if len(own) == 1 else own[effects.told] - own[1 - effects.told]
        assert cell.effects == pytest.approx([wanted])
        shown = float(effects.text(wanted).replace("×", "").replace("−", "-"))
        assert shown == pytest.approx(wanted if target == "number" else math.exp(wanted), rel=0.05)
    for effect in effects.shown:
        assert sum(cell.rows for cell in effect.cells) == pytest.approx(1500)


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
