"""`analyze` and its screen: what may void the rest comes first, and every figure is its own."""

import json
import sys

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from rsql.additive.learner import AdditiveLearner
from rsql.papers.roughsets import greedy
from tests.tables import alternating, planted


def loans(rows=450, seed=2, level=0.0):
    random = np.random.default_rng(seed)
    debt, noise = random.normal(size=(2, rows)).round(3)
    rents = random.random(rows) < 0.4
    is_bad = random.logistic(size=rows) < 2 * debt + 2 * rents - 2 + level
    columns = {"noise": noise, "debt": debt, "home": np.where(rents, "rent", "own")}
    return pl.DataFrame({**columns, "y": np.where(is_bad, "bad", "good")})


@pytest.fixture
def screen(run, tmp_path):
    def shown(frame, *flags):
        frame.write_csv(tmp_path / "t.csv")
        folds = () if "--test" in flags else ("--folds", 2)
        done = run("analyze", tmp_path / "t.csv", "-t", "y", *folds, *flags)
        assert done.status == 0, done.err
        assert max(map(len, done.out.splitlines())) <= 80 or "--json" in flags
        return done.out

    return shown


def test_its_parts_are_those_of_the_single_calls():
    table = rsql.table(loans(), "y")
    found, few = table.analyze(folds=2), table.select_attributes()
    assert found.importance.equals(table.importance())
    assert found.directions == {"debt": "higher: more bad", "home": "rent: more bad"}
    assert found.selection.attributes == few.attributes
    own, full = (
        x.evaluate(loans(seed=5)) for x in (found.models["additive"], table.fit_additive())
    )
    assert own.explained == pytest.approx(full.explained, abs=0.005)
    assert list(found.evaluations) == list(found.models) == ["likelihood", "bayes", "additive"]
    wanted = table.cross_validate(folds=2, classifier="additive")
    assert found.evaluations["additive"].explained == pytest.approx(wanted.explained, abs=0.005)
    assert table.dependency(found.reduct.attributes) == table.dependency()
    assert (found.warnings, "Enough: ['debt', 'home']" in repr(found)) == ([], True)


@pytest.mark.full
def test_a_test_table_takes_the_place_of_the_folds():
    table, later = rsql.table(loans(), "y"), loans(300, seed=3)
    found = table.analyze(test=later)
    assert found.folds == 0
    for name, model in found.models.items():
        assert found.evaluations[name].error == model.evaluate(later).error
    wanted = table.fit_additive(attributes=found.selection.attributes).evaluate(later)
    assert found.selection.n_rows == 300
    assert found.selection.explained == pytest.approx(wanted.explained, abs=0.005)
    assert found.selection.error_all == found.evaluations["additive"].error


@pytest.mark.full
def test_a_test_table_in_the_same_connection_or_with_the_same_read_options(tmp_path):
    with duckdb.connect() as connection:
        for name, frame in (("train", loans()), ("later", loans(300, seed=3))):
            connection.register(name, frame)
            frame.write_csv(tmp_path / f"{name}.txt", separator="~")
        named = rsql.table("train", "y", connection=connection).analyze(test="later")
    table = rsql.table(tmp_path / "train.txt", "y", read_options={"delimiter": "~"})
    found = table.analyze(test=tmp_path / "later.txt")
    assert found.selection.explained == pytest.approx(named.selection.explained)


def test_a_bad_test_table_is_refused(refused):
    table = rsql.table(loans(), "y")
    for options, words in (
        ({"test": loans().drop("noise")}, ["test table lacks 'noise'", "exclude"]),
        ({"test": loans().drop("y")}, ["test table lacks 'y'"]),
        ({"test": loans().cast({"debt": pl.String})}, ["'debt'", "Cast"]),
        ({"test": loans(), "folds": 3}, ["test or folds"]),
    ):
        with refused(*words):
            table.analyze(**options)


def test_the_order_stays_an_attribute_and_limits_the_folds():
    found = rsql.table(loans().with_columns(year=pl.int_range(450) % 3), "y").analyze(
        order_by="year"
    )
    assert (found.folds, found.order_by, found.evaluations["additive"].n_rows) == (2, "year", 300)
    assert "year" in found.importance["attribute"]


@pytest.mark.full
def test_the_screen_answers_in_order(screen):
    shown = screen(loans())
    words = [
        "matter",
        "higher: more bad",
        "chance: 1 column",
        "enough",
        "these 2",
        "all 3",
        "predict",
    ]
    places = [shown.index(each) for each in (*words, "additive", "papers'", "guessing")]
    assert places == sorted(places)
    assert not any(each in shown for each in ("noise", "Warning", "top tenth"))
    document = json.loads(screen(loans(), "--json"))
    assert f"{document['selection']['explained_all']:.1%}" in shown
    assert f"{document['models']['additive']['error']:.1%}" in shown
    assert {"attributes", "overlaps", "reduct", "approximate_reduct", "folds"} < set(document)


def test_a_leak_comes_first(screen):
    lines = screen(loans().with_columns(written_off=pl.col("y") == "bad")).splitlines()
    assert lines[2].startswith("Warning: 'written_off': alone, this nearly gives the class away")
    assert lines[-2:][0].startswith("Exact reduct")
    assert lines[-1].split() == ["written_off"]


@pytest.mark.full
def test_a_leak_into_a_number_and_one_by_two_columns():
    a, b, noise = np.random.default_rng(0).random((3, 600))
    frame = pl.DataFrame({"a": a, "b": b, "noise": noise, "y": a + b})
    (warning,) = rsql.table(frame, "y").analyze(folds=2).warnings
    assert "together, these nearly give the target away" in warning
    (warning,) = rsql.table(frame.with_columns(b=2 * pl.col("y")), "y").analyze(folds=2).warnings
    assert warning.startswith("'b': alone")


def test_noise_has_no_findings(screen):
    shown = screen(loans().with_columns(pl.col("y").shuffle(0)))
    assert shown.splitlines()[2].startswith("Warning: No signal")
    assert not any(name in shown for name in ("noise", "debt", "home", "reduct"))


def test_a_rare_class_leads_with_auc_and_the_top_tenth(screen):
    lines = screen(loans(900, level=-3)).splitlines()
    (header,) = (line for line in lines if "AUC" in line)
    assert " ".join(header.split()) == "AUC bad caught in top tenth explained error"
    assert lines[-1].split()[:3] == ["guessing", "0.500", "10.0%"]


def test_long_names_fit_and_stay_apart(screen):
    stem = "what the applicant declared in the form about "
    shown = screen(loans().rename({"debt": f"{stem}debt", "home": f"{stem}home"}))
    assert all(f"{end} " in shown.split("Which few")[0] for end in ("debt", "home"))


@pytest.mark.full
def test_the_flag_for_a_test_table(screen, tmp_path):
    loans(200, seed=3).write_csv(tmp_path / "later.csv")
    assert "test table's 200 rows" in screen(loans(), "--test", tmp_path / "later.csv")


def test_what_is_left_out_is_said(monkeypatch, screen):
    found = rsql.table(two := alternating(2, x=[0, 1]), "class").analyze(test=two)
    assert found.selection is None
    assert any("at least 3 rows" in note for note in found.notes)
    monkeypatch.setattr("rsql.analysis.run.MOST_ADDITIVE_CLASSES", 1)
    assert "additive" not in screen(loans())
    assert any("fit_additive" in note for note in rsql.table(loans(), "y").analyze(folds=2).notes)


@pytest.mark.full
def test_the_commands_importance_and_select(run, tmp_path):
    loans().write_csv(tmp_path / "t.csv")
    on, table = (tmp_path / "t.csv", "-t", "y"), rsql.table(loans(), "y")
    found = json.loads(run("importance", *on, "--top", 2, "--json").out)
    assert found["importance"] == table.importance()[:2].to_dicts()
    assert run("importance", *on).out.split()[:5] == [*table.importance().columns[:4], "debt"]
    flags = ("--top", 2, "--keep", "noise", "--attribute-costs", "debt=100")
    found = json.loads(run("select", *on, *flags, "--json").out)
    assert found["selection"]["attributes"] == ["noise", "home"]
    assert "debt, home" in run("select", *on).out


@pytest.mark.full
def test_a_test_table_of_one_class_is_named_as_the_cause():
    found = rsql.table(loans(200), "y").analyze(test=loans(100, seed=3).filter(y="good"))
    (warning,) = found.warnings
    assert warning.startswith("Every tested row is of the class 'good'.")


def test_a_column_that_may_hold_codes_gets_no_direction():
    frame = loans(300).with_columns(
        debt=pl.when(pl.int_range(300) % 9 > 0).then("debt").otherwise(-99)
    )
    for special, words in (
        (None, "unclear: it may hold codes"),
        ({"debt": -99}, "higher: more bad"),
    ):
        table = rsql.table(frame, "y", include="debt", special_values=special)
        assert table.analyze(folds=2).directions == {"debt": words}


@pytest.mark.parametrize(("most", "found"), [(20, [("twin", "code")]), (19, [])])
def test_a_large_pair_overlaps_unless_its_cells_are_too_many(most, found, monkeypatch):
    monkeypatch.setattr(greedy, "FEW_CELLS", 0)
    monkeypatch.setattr(greedy, "MOST_CELLS", most)
    code = np.arange(400) % 20
    frame = pl.DataFrame({"code": code, "twin": code // 2, "y": code < 10}).cast(pl.String)
    assert greedy.overlaps(rsql.table(frame, "y")._dataset, [0, 1]) == found


@pytest.mark.parametrize("target", ["two", "number"])
def test_there_is_one_figure_for_all_the_columns(target):
    found = rsql.table(planted(1, 600, target), "class", exclude="truth").analyze(folds=3)
    few, judged = found.selection, found.evaluations["additive"]
    assert (few.explained_all, few.error_all) == (judged.explained, judged.error)
    assert few.path["explained"][-1] == few.explained


def test_a_terminal_gets_the_ranking_before_any_model_is_fitted(screen, monkeypatch):
    whole, seen, begun = screen(loans()), [], AdditiveLearner.begun

    def watched(*given):
        seen.append(sys.stdout.getvalue())
        return begun(*given)

    monkeypatch.setattr(AdditiveLearner, "begun", watched)
    monkeypatch.setattr("rsql.cli.selecting.is_on_a_terminal", lambda: True)
    assert screen(loans()) == whole
    assert ("Which columns matter" in seen[0], "enough" in seen[-1]) == (True, False)


def test_a_trend_comes_before_missing_values_and_a_bare_class_is_named():
    random = np.random.default_rng(0)
    income, is_missing = random.normal(size=3000), random.random(3000) < 0.1
    y = (random.logistic(size=3000) < np.where(is_missing, 1.5, -1.5 - 0.7 * income)).astype(int)
    frame = pl.DataFrame({"income": np.where(is_missing, np.nan, income), "default": y})
    said = rsql.table(frame, "default").analyze(folds=2).directions["income"]
    assert said == "higher: fewer with default = 1; missing: more with default = 1"
