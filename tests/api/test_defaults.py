"""What a call means when it is told nothing: its model, and its task."""

import sqlite3
from contextlib import closing
from datetime import date

import numpy as np
import polars as pl
import pytest

import rsql
from tests.runners import with_macros
from tests.tables import (
    data_path,
    needs_shared,
    noted,
    planted,
)


@needs_shared
@pytest.mark.full
def test_the_default_model_of_a_credit_table_is_the_additive_one(run, tmp_path):
    path = data_path("real/lending_club.parquet")
    table = rsql.table(path, "target")
    assert table.cross_validate(folds=3).auc == pytest.approx(0.75, abs=0.02)
    assert run("fit", path, "-t", "target", "-o", tmp_path / "m.json").status == 0
    saved = rsql.load(tmp_path / "m.json")
    assert (saved.classifier, saved.attributes) == ("additive", table.fit().attributes)
    assert len(saved.attributes) > 2


def test_the_model_that_is_validated_is_the_one_that_is_fitted():
    table = rsql.table(planted(0, 400).drop("truth"), "class")
    assert table.fit() == table.fit_additive() == table.fit(classifier="additive")
    named = table.cross_validate(folds=2, classifier="additive")
    assert table.cross_validate(folds=2).log_loss == named.log_loss


@pytest.mark.parametrize(
    "options",
    [
        {"selection": "all"},
        {"top": 2},
        {"rank_by": "adjusted"},
        {"missing": "ignore"},
        {"pairs": True},
        {"bias": {"yes": 0.1}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_of_the_papers_classifier_asks_for_it(options):
    table = rsql.table(planted(0, 200).drop("truth"), "class")
    model, named = table.fit(**options), table.fit(classifier="likelihood", **options)
    assert model.terms().equals(named.terms())
    assert model.notes[1:] == named.notes
    for result in (model, table.cross_validate(folds=2, **options)):
        assert noted(result, "papers' classifier", repr(next(iter(options))))


def test_a_named_classifier_is_never_replaced(refused):
    table = rsql.table(planted(0, 200, "number").drop("truth"), "class")
    for call in (table.fit, table.cross_validate):
        with refused("'likelihood' predicts classes", "task='classification'"):
            call(classifier="likelihood")
        with refused("'top' predicts classes", "Leave it out"):
            call(top=2)
    with refused("additive model has no option 'top'"):
        table.fit(classifier="additive", top=2)


def targets():
    random = np.random.default_rng(0)
    amounts = random.choice(np.arange(50, 5000, 10), 22, replace=False)
    return {
        "rating with a decimal": (random.integers(20, 50, 2000) / 10, "number"),
        "fifty floats": (random.normal(size=50), "number"),
        "forty prices": (random.integers(100_000, 900_000, 40), "number"),
        "amounts": (
            np.where(random.random(5000) < 0.96, 0, random.choice(amounts, 5000)),
            "number",
        ),
        "counts": (random.poisson(np.exp(random.uniform(0, 3.3, 3000))).clip(0, 40), "number"),
        "counts about a peak": (random.poisson(15, 1000), "number"),
        "half stars": (random.integers(1, 11, 500) / 2, "number"),
        "digits": (random.integers(0, 10, 1000), "classes"),
        "even codes": (random.integers(0, 26, 2600), "classes"),
        "two codes": (random.choice([0.1, 0.7], 100, p=[0.9, 0.1]), "classes"),
        "three codes": (random.integers(0, 3, 150), "classes"),
        "uneven codes": (random.choice(15, 3000, p=np.array([9, 1, 5] * 5) / 75), "doubt"),
        "rating": (random.integers(1, 6, 500), "doubt"),
        "small counts": (random.poisson(0.7, 500).clip(0, 3), "doubt"),
        "level counts": (random.poisson(random.uniform(0, 40, 1000)).clip(0, 40), "number"),
        "ages": (random.integers(18, 65, 2000), "number"),
        "round prices": (random.integers(10, 50, 2000) * 1000, "number"),
        "ten of each": (np.arange(400) % 40, "doubt"),
        "many codes": (random.choice(36, 3000, p=np.array([9, 1, 5] * 12) / 180), "doubt"),
    }


@pytest.mark.parametrize("name", targets())
@pytest.mark.cases(quick=6)
def test_the_task_is_guessed_as_a_person_would(name, either_size_in_full):
    y, meant = targets()[name]
    frame = pl.DataFrame({"x": np.arange(len(y)) % 7, "y": y})
    table = rsql.table(frame, "y")
    assert table.task == ("regression" if meant == "number" else "classification")
    assert noted(table, "task=") == (meant != "classes")
    in_sql = with_macros().register("given", frame).sql("FROM rsql_importance('given', 'y')").pl()
    assert in_sql["information"].to_list() == pytest.approx(
        table.importance()["information"].to_list()
    )
    assert rsql.table(frame, "y", task="classification").task == "classification"


@pytest.mark.parametrize("gap", [float("nan"), np.float32("nan"), None])
@pytest.mark.parametrize(
    "values", [[date(2026, 1, 1), date(2026, 6, 1)], ["a", "b"], [False, True]]
)
def test_explain_takes_nan_for_missing_in_any_column(values, gap):
    model = rsql.table(pl.DataFrame({"x": values * 20, "y": ["p", "q"] * 20}), "y").fit()
    assert model.explain({"x": gap}).filter(attribute="x")["value"].to_list() == [None, None]


@pytest.mark.parametrize("name", ["shop.db", "shop.sqlite"])
def test_a_sqlite_file_is_called_one(name, tmp_path, refused):
    with closing(sqlite3.connect(tmp_path / name)) as connection:
        connection.execute("CREATE TABLE t (x, y)")
    with refused("is a SQLite database", "read_database"):
        rsql.table(tmp_path / name, "y")


def test_a_fractional_weight_points_to_sample_weight(either_size_in_full, refused):
    frame = planted(0, 100).with_columns(w=0.5)
    with refused("holds 0.5", "sample_weight"):
        rsql.table(frame, "class", weight="w").fit()
