"""Validation in order of time: each stretch is tested on what came before it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import alternating


def over_time(rows=400, days=40):
    """In no order. `x` goes with the class until the last quarter, and then against it."""
    random = np.random.default_rng(0)
    day, x = random.permutation(rows) % days, random.integers(0, 2, rows)
    is_bad = (x == 1) ^ (day >= days * 3 // 4) ^ (random.random(rows) < 0.1)
    issued = [date(2024, 1, 1) + timedelta(int(each)) for each in day]
    columns = {"issued": issued, "x": x, "z": random.normal(size=rows).round(2)}
    return pl.DataFrame({**columns, "class": np.where(is_bad, "bad", "good")})


@pytest.mark.cases(quick=2, longer=2)
@pytest.mark.parametrize("classifier", ["likelihood", "bayes", "additive", "neighbors"])
def test_each_stretch_is_tested_on_a_fit_to_those_before(classifier, either_size_in_full):
    frame = over_time()
    options = {"selection": "all"} if classifier in ("likelihood", "bayes") else {}
    table = rsql.table(frame, "class")
    found = table.cross_validate(folds=3, order_by="issued", classifier=classifier, **options)
    stretch = (pl.col("issued") - date(2024, 1, 1)).dt.total_days() // 10
    wanted = []
    for number in (1, 2, 3):
        before = rsql.table(frame.filter(stretch < number), "class", order_by="issued")
        model = (
            before.fit_neighbors()
            if classifier == "neighbors"
            else before.fit(classifier=classifier, **options)
        )
        wanted.append(model.evaluate(frame.filter(stretch == number)).error)
    assert found.per_fold["error"].to_list() == pytest.approx(wanted)
    assert (found.n_rows, wanted[-1] > 0.7) == (300, True)
    assert "issued" in table.attributes


def test_equal_times_are_never_split():
    frame = alternating(100, day=[0] * 50 + [1] * 30 + [2] * 20, x=["p", "q"] * 50)
    found = rsql.table(frame, "class").cross_validate(
        classifier="likelihood", folds=2, order_by="day"
    )
    assert found.per_fold["rows"].to_list() == [30, 20]


def test_rows_with_no_time_are_dropped_with_a_note(either_size):
    frame = over_time().with_columns(issued=pl.when(pl.col("z") < 1).then("issued"))
    lacking = frame["issued"].null_count()
    found, wanted = (
        rsql.table(each, "class").cross_validate(
            classifier="likelihood", folds=2, order_by="issued", selection="all"
        )
        for each in (frame, frame.drop_nulls("issued"))
    )
    assert (found.n_rows, found.error) == (wanted.n_rows, wanted.error)
    assert f"Dropped {lacking} rows with no 'issued' from the validation." in found.notes


@pytest.mark.parametrize("classifier", ["likelihood", "bayes", "additive", "neighbors"])
def test_a_stretch_with_a_single_class_gets_a_note(classifier):
    frame = pl.DataFrame({"id": range(90), "x": [0, 1] * 45, "y": ["a"] * 30 + ["a", "b"] * 30})
    found = rsql.table(frame, "y").cross_validate(folds=2, order_by="id", classifier=classifier)
    assert found.per_fold["error"][0] == 0.5
    assert any("hold a single class: 1." in note for note in found.notes)
    assert any("lacks the classes 'b'" in note for note in found.notes)


def test_the_choice_of_columns_notes_a_single_class_too(either_size):
    frame = pl.DataFrame({"id": range(120), "x": [0, 1] * 60, "y": ["a", "b"] * 45 + ["a"] * 30})
    few = rsql.table(frame, "y").select_attributes(order_by="id")
    assert any("hold a single class: 6." in note for note in few.notes)


def test_what_cannot_be_an_order(refused):
    table = rsql.table(over_time().with_columns(word=pl.lit("a")), "class")
    for options, words in (
        ({"order_by": "x"}, ["'x'", "too few distinct times", "finer column"]),
        ({"order_by": "issued", "folds": 50}, ["too few distinct times", "at most 39 folds"]),
        ({"order_by": "word"}, ["times or numbers", "date_format"]),
        ({"order_by": "class"}, ["order_by", "target"]),
        ({"order_by": "isued"}, ["order_by", "'issued'"]),
    ):
        with refused(*words):
            table.cross_validate(**options)
