"""The few attributes that are enough: planted ones are found, and the figures are honest."""

import sys

import numpy as np
import polars as pl
import pytest

import rsql
from rsql import limits
from rsql._util.workers import Workers
from rsql.additive.selection import Selector, goal_of
from rsql.additive.settings import FIRST_LOOK
from rsql.additive.stepwise import Goal
from rsql.data.folds import folded
from rsql.validation.cross_validation import CrossValidation
from tests.tables import data_path, in_full, needs_shared, planted


def three_of_six(rows=900, seed=0):
    """`a` tells most, then `b`, then `c`. `twin` nearly repeats `a`."""
    random = np.random.default_rng(seed)
    a, b, c, noise, blur, other = random.normal(size=(6, rows))
    y = 3 * a + 2 * b + 1.3 * c + random.normal(size=rows)
    columns = {"noise": noise, "c": c, "twin": a + 0.2 * blur, "b": b, "a": a, "other": other}
    return pl.DataFrame({**columns, "y": y})


@pytest.mark.cases(longer=1)
@pytest.mark.parametrize("target", ["two", *in_full("three", "number")])
def test_planted_columns_are_chosen_and_the_figures_hold_on_new_rows(target):
    table, later = (
        rsql.table(planted(1, 4500, target), "class", exclude="truth"),
        planted(2, 10_000, target),
    )
    few = table.select_attributes()
    assert sorted(few.attributes) == ["shop", "u", "v", "x"]
    for names, explained, error in (
        (few.attributes, few.explained, few.error),
        (None, few.explained_all, few.error_all),
    ):
        wanted = table.fit_additive(attributes=names).evaluate(later)
        assert (explained, error) == pytest.approx((wanted.explained, wanted.error), abs=0.04)
    assert few.path["attribute"].to_list() == few.attributes
    assert few.path["explained"][-1] == few.explained
    assert few.path["standard_error"].is_between(0.002, 0.03).all()
    assert (few.n_rows in (900, 1800), "Selection of 4" in repr(few)) == (True, True)


@pytest.mark.full
def test_options():
    table = rsql.table(three_of_six(), "y")

    def chosen(**options):
        return table.select_attributes(**options).attributes

    assert chosen() == ["a", "b", "c"]
    assert chosen(tolerance=0.2) == chosen(top=2) == ["a", "b"]
    assert len(chosen(top=5)) == 5
    assert chosen(keep="noise") == ["noise", "a", "b", "c"]
    assert chosen(keep=["other", "noise"], top=1) == ["other", "noise"]
    assert chosen(attribute_costs={"a": 50}, tolerance=0.1) == ["twin", "b", "c"]


@pytest.mark.full
def test_the_rows_that_measure_take_no_part_in_a_folds_choice():
    """In order of time the last sixth is tested, and there another column decides."""
    frame = three_of_six(600).with_row_index("day")
    late = frame.with_columns(
        y=pl.when(pl.col("day") < 500).then("y").otherwise(9 * pl.col("other"))
    )

    def choices(rows):
        dataset = rsql.table(rows, "y", order_by="day", exclude="day")._dataset
        selector = Selector(CrossValidation(dataset, *folded(dataset, 5, 0)), 0, goal_of(dataset))
        fits = selector.fitted(selector.goal, Workers())
        return {fold: fit.choice.indices for fold, fit in fits.items()}

    steady, changed = choices(frame), choices(late)
    assert steady.pop(-1) != changed.pop(-1)
    assert (steady == changed, len(steady)) == (True, 2)


@pytest.mark.full
@needs_shared
def test_where_all_the_columns_leave_little_the_few_must_too():
    few = rsql.table(data_path("soybean.csv"), "class").select_attributes()
    assert few.error < 1.6 * few.error_all
    assert not any("short" in note for note in few.notes)


@pytest.mark.full
def test_a_choice_that_falls_short_is_made_again_and_else_says_so(monkeypatch):
    table = rsql.table(three_of_six(), "y")
    allowance = Goal.allowance

    def chosen_loosely(goal, *given):
        is_choosing = sys._getframe(1).f_code.co_name == "_is_enough"
        return allowance(goal, *given) * (20 if is_choosing and goal.tolerance > least else 1)

    monkeypatch.setattr(Goal, "allowance", chosen_loosely)
    least = 0.04
    assert (table.select_attributes().attributes[:3], table.select_attributes().notes) == (
        ["a", "b", "c"],
        [],
    )
    least = 0
    monkeypatch.setitem(vars(FIRST_LOOK), "stricter_tolerance", 1)
    assert "fall clearly short" in table.select_attributes().notes[0]


@pytest.mark.full
def test_a_column_that_later_ones_make_needless_is_dropped():
    a, b, blur, noise = np.random.default_rng(0).normal(size=(4, 900))
    frame = pl.DataFrame({"rough": a + b + 0.8 * blur, "a": a, "b": b, "y": a + b + 0.1 * noise})
    table = rsql.table(frame, "y")
    assert table.select_attributes(top=1).attributes == ["rough"]
    assert sorted(table.select_attributes().attributes) == ["a", "b"]


def test_columns_that_matter_only_together():
    bits = np.random.default_rng(0).integers(0, 2, (600, 8))
    frame = pl.DataFrame(bits).with_columns(y=bits[:, [1, 4, 7]].sum(axis=1) % 2)
    few = rsql.table(frame, "y").select_attributes()
    assert (few.attributes, few.error) == (["column_1", "column_4", "column_7"], 0)


def test_groups_stay_together():
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 10)
    frame = pl.DataFrame({"patient": patient.astype(str), "y": random.integers(0, 2, 60)[patient]})
    table = rsql.table(frame, "y")
    assert table.select_attributes().explained > 0.5
    few = table.select_attributes(group_by="patient")
    assert (few.attributes, few.explained) == ([], 0)


@pytest.mark.cases(quick=0, longer=1)
@pytest.mark.parametrize(("width", "seed"), [(20, 0), *in_full((300, 1))])
def test_noise(width, seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(400, width))).with_columns(
        y=random.integers(0, 2, 400)
    )
    few = rsql.table(frame, "y").select_attributes()
    assert (few.attributes, few.explained, len(few.path)) == ([], 0, 0)
    assert any("No column" in note for note in few.notes)


@pytest.mark.full
def test_a_sample_with_a_rare_class_is_weighted_back(as_if_large, monkeypatch):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 60_000))
    frame = pl.DataFrame({"noise": noise, "x": x, "y": random.logistic(size=60_000) < 1.5 * x - 5})
    table = rsql.table(frame, "y")
    wanted = table.fit_additive(attributes="x").evaluate(frame)
    monkeypatch.setattr(limits, "VALIDATION_ROWS", 6000)
    few = table.select_attributes()
    assert few.attributes == ["x"]
    assert few.explained == pytest.approx(wanted.explained, abs=0.04)
    assert few.error == pytest.approx(wanted.error, abs=0.003)
    assert any("sample of" in note for note in few.notes)


@pytest.mark.full
def test_the_choice_is_the_same_in_the_engine(monkeypatch):
    held = rsql.table(three_of_six(300), "y").select_attributes()
    monkeypatch.setattr(limits, "HELD_ROWS", 24)
    found = rsql.table(three_of_six(300), "y").select_attributes()
    assert (found.attributes, found.explained) == (held.attributes, pytest.approx(held.explained))


def test_bad_options(refused):
    table = rsql.table(three_of_six(90).with_columns(half=pl.int_range(90) // 45), "y")
    for options, words in (
        ({"top": 0}, ["top", "from 1 up"]),
        ({"tolerance": 5}, ["tolerance", "from 0 to 1"]),
        ({"keep": "nope"}, ["keep", "'nope'"]),
        ({"attribute_costs": {"a": -1}}, ["cost of 'a'"]),
        ({"order_by": "half"}, ["at least 3 distinct values of 'half'", "finer"]),
        ({"group_by": "half"}, ["at least 3 distinct values of 'half'", "finer"]),
    ):
        with refused(*words):
            table.select_attributes(**options)
