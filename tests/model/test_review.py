"""What a reviewer asks for: the same cells next month, their own groups and class, segments, and a
record of the fit."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from rsql import limits
from tests.runners import ROUTES

HOMES = {"owner": -1, "rent": -1, "other": 1, "parents": 1, "boat": 0}
CELLS = ["term", "attributes", "values", "class"]


def loans(seed, rows=2000, slope=1.0):
    random = np.random.default_rng(seed)
    home, (x, u, v) = random.choice(list(HOMES), rows), random.normal(size=(3, rows))
    score = np.array([HOMES[each] for each in home]) + slope * x + 2 * (u > 0) * (v > 0)
    status = np.where(score + random.logistic(size=rows) > 1, "bad", "good")
    columns = {"home": home, "x": x, "u": u, "v": v}
    return pl.DataFrame(columns | {"status": status, "y": score + random.normal(size=rows)})


def of_status(frame, **options):
    return rsql.table(frame.drop("y"), "status", **options)


def of_y(frame, **options):
    return rsql.table(frame.drop("status"), "y", **options)


@pytest.mark.parametrize("options", [{}, {"max_bins": 4}, {"monotone": {"x": 1}}])
@pytest.mark.parametrize("table", [of_y, of_status])
@pytest.mark.cases(quick=3, longer=2)
@pytest.mark.full
def test_a_refit_keeps_the_cells_and_follows_the_rows(
    table, options, either_size_in_full, monkeypatch
):
    monkeypatch.setattr(limits, "ADDITIVE_ROWS", 1500)
    old, now, later = table(loans(0)).fit(**options), loans(1, slope=3), loans(2, slope=3)
    new = table(now).fit_additive(like=rsql.Model.from_frame(old.to_frame()))
    assert new.terms()[CELLS].equals(old.terms()[CELLS])
    ours, fresh = (x.evaluate(later).explained for x in (new, table(now).fit(**options)))
    assert ours > max(fresh - 0.03, old.evaluate(later).explained + 0.03)


def test_a_refit_on_the_same_rows_changes_little():
    rows = loans(0)
    old = of_y(rows).fit()
    one, other = (x.predict(rows)["prediction"] for x in (old, of_y(rows).fit(like=old)))
    assert (one - other).std() < 0.1
    assert of_y(rows).cross_validate(like=old, folds=2).explained > 0.6


def test_a_refit_keeps_a_direction_that_the_new_rows_go_against():
    old = of_y(loans(0)).fit(monotone={"x": 1})
    new = of_y(loans(1, slope=-1)).fit(like=old)
    assert new.terms().filter(pl.col("attributes") == ["x"])["slope"].min() >= 0


def test_a_refit_counts_the_new_values():
    old, now = of_y(loans(0, 600)).fit(), loans(1, 600)
    now = now.with_columns(home=pl.Series(["tent", "tent", "van", None, "van", *now["home"][5:]]))
    now[0, "x"] = None
    notes = " ".join(of_y(now).fit(like=old).notes)
    assert "'home' has 3 new values with no cell, in 5 rows: 'missing', 'tent', 'van'." in notes
    assert "'x' has 1 new value with no cell, in 1 row" in notes


def test_a_refit_keeps_readings_and_the_cells_of_a_time():
    def days(count):
        random, day = np.random.default_rng(0), np.arange(count)
        when, note = (
            [date(2024, 1, 1) + timedelta(int(x)) for x in day],
            random.choice(["a b", "c"], count),
        )
        y = day / 20 + 5 * (day % 7 == 5) + random.normal(size=count)
        return pl.DataFrame(
            {"day": when, "tags": [x.split() for x in note], "y": y + 3 * (note == "c")}
        )

    old = rsql.table(days(400), "y").fit()
    new = rsql.table(days(500), "y").fit(like=old)
    assert new.terms()[CELLS].equals(old.terms()[CELLS])
    assert new.evaluate(days(560)[500:]).mae < 1.3


def test_a_model_that_does_not_fit_the_table_is_refused(refused):
    rows = loans(0, 400)
    old = of_y(rows).fit()
    for table, options, words in (
        (of_status(rows), {}, ["'y' (a number)", "'status'", "without like"]),
        (of_y(rows.drop("x")), {}, ["'x'", "lacks"]),
        (of_y(rows, exclude="x"), {}, ["'x'", "excluded"]),
        (of_y(rows.with_columns(x=pl.lit("a"))), {}, ["'x'", "Cast"]),
        (of_y(rows), {"max_bins": 3}, ["Leave out 'max_bins'"]),
        (of_y(rows), {"like": "m.json"}, ["rsql.load"]),
        (of_status(rows), {"like": of_status(rows).fit(classifier="bayes")}, ["additive"]),
    ):
        with refused(*words):
            table.fit(**{"like": old} | options)


@pytest.mark.full
def test_groups_are_one_value_for_every_method(either_size, tmp_path):
    rows = loans(0, 600).with_columns(kids=pl.int_range(600) % 4)
    groups = {"home": [["owner", "rent", "mortgage"], ["other", "parents"]], "kids": [[2, 3]]}
    joined = rows.with_columns(
        pl.col("home").replace({"rent": "owner", "parents": "other"}), pl.col("kids").clip(0, 2)
    )
    ours, theirs = of_status(rows, value_groups=groups), of_status(joined, categorical="kids")
    assert_frame_equal(ours.significance().scores, theirs.significance().scores)
    assert ours.dependency(["home", "kids", "x"]) == theirs.dependency(["home", "kids", "x"])
    assert ours.reduct().attributes == theirs.reduct().attributes
    assert set(ours.partition("home")["home"]) == {
        "boat",
        "mortgage, owner, rent",
        "other, parents",
    }
    assert len(pl.DataFrame(ours.positive_region(["home", "x"]))) == len(
        theirs.positive_region(["home", "x"])
    )
    for options in ({"classifier": "bayes"}, {}, {"max_bins": 2}):
        model = ours.fit(**options)
        assert ["mortgage, owner, rent"] in model.terms()["values"].to_list()
        assert rsql.Model.from_frame(model.to_frame()) == model
    one, other = (x.cross_validate(folds=2, classifier="bayes").error for x in (ours, theirs))
    assert one == other
    model, asked = ours.fit(), rows[:20].with_columns(pl.col("home").replace("rent", "mortgage"))
    wanted = theirs.fit().predict(joined[:20])["prediction"].to_list()
    for route in ROUTES:
        assert route(model, asked, tmp_path) == wanted, route
    assert model.drift(rows)["psi"].max() < 1e-9


def test_groups_that_overlap_are_refused(refused):
    rows = loans(0, 50)
    with refused("overlap", "'rent'", "one group"):
        of_y(rows, value_groups={"home": [["owner", "rent"], ["rent", "other"]]})
    with refused("list of lists"):
        of_y(rows, value_groups={"home": ["owner", "rent"]})
    with refused("'x'", "value_groups"):
        of_y(rows, value_groups={"x": [[1, 2]]}, edges={"x": [0]})


@pytest.mark.parametrize(("positive", "sign"), [("bad", 1), ("good", -1)])
def test_all_speak_of_the_positive_class(positive, sign):
    rows = loans(0, 800)
    table = of_status(rows, positive=positive)
    model = rsql.Model.from_frame(table.fit(monotone={"x": sign}).to_frame())
    scored = model.predict(rows, probabilities=True, contributions=True)
    for name in (f"probability_{positive}", "contribution_x"):
        assert sign * scored.select(pl.corr("x", name)).item() > 0.3
    found, share = model.evaluate(rows), (rows["status"] == positive).mean()
    assert found.calibration["actual"].mean() == pytest.approx(share)
    assert found.calibration["predicted"].is_sorted()
    assert found.thresholds["precision"][-1] == pytest.approx(share)
    assert f".calibration (of {positive!r})" in repr(found)
    assert (
        table._importance.directions([1])["x"]
        == f"higher: {'more' if sign > 0 else 'less'} {positive}"
    )


def test_a_positive_that_is_no_class_of_two_is_refused(refused):
    rows = loans(0, 50)
    with refused("no class 'Bad'", "'bad'"):
        of_status(rows, positive="Bad").fit()
    with refused("two classes", "has 5"):
        rsql.table(rows, "home", positive="rent").fit()


@pytest.mark.parametrize(
    ("table", "measures"),
    [
        (of_y, ["rmse", "mae", "explained", "r2", "bias"]),
        (of_status, ["error", "explained", "log_loss", "auc"]),
    ],
)
@pytest.mark.full
def test_each_group_has_the_measures_of_its_rows_alone(table, measures):
    model, later = table(loans(0, 400)).fit(), loans(1, 300)
    later = later.with_columns(rows=pl.Series([date(2024, 1, 1), None, date(2024, 2, 1)] * 100))
    found = model.evaluate(later, by="rows")
    assert found.per_group.columns[:2] == ["rows", "rows_"]
    assert found.per_group["rows"].to_list() == [date(2024, 1, 1), date(2024, 2, 1), None]
    assert found.explained == pytest.approx(model.evaluate(later).explained)
    for line in found.per_group.to_dicts():
        alone = model.evaluate(later.filter(pl.col("rows").eq_missing(line["rows"])))
        assert [line[x] for x in measures] == pytest.approx([getattr(alone, x) for x in measures])
        assert alone.per_fold[measures].row(0) == pytest.approx([line[x] for x in measures])


def test_a_model_records_how_it_was_fitted(tmp_path):
    rows = loans(0, 300).with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(300)))
    table = of_status(rows, exclude=("u",), edges={"x": np.array([0.5])})
    model = table.fit(max_terms=2, error_costs={("bad", "good"): 5})
    assert model.record == {
        "training_auc": pytest.approx(model.evaluate(rows).auc, abs=0.01),
        "release": rsql.__version__,
        "rows": 300,
        "time": {"column": "day", "from": "2024-01-01", "to": "2024-10-26"},
        "options": {
            "exclude": ["u"],
            "edges": {"x": [0.5]},
            "max_terms": 2,
            "error_costs": {"bad:good": 5},
        },
    }
    for name in ("m.json", "m.parquet"):
        model.save(tmp_path / name)
        assert rsql.load(tmp_path / name).record == model.record


def test_the_commands(tmp_path, run):
    path, first, second = tmp_path / "l.csv", tmp_path / "a.json", tmp_path / "b.json"
    loans(0, 500).drop("y").write_csv(path)
    facts = ["-t", "status", "--positive", "bad", "--value-groups", "home=owner,rent"]
    assert run("fit", path, *facts, "-o", first).status == 0
    assert run("fit", path, *facts, "--like", first, "-o", second).status == 0
    assert ["owner, rent"] in rsql.load(second).terms()["values"].to_list()
    assert rsql.load(second).record["options"]["like"] is True
    lines = run("evaluate", second, path, "--by", "home").out.splitlines()
    assert [line.split()[0] for line in lines[-6:]] == ["home", *sorted(HOMES)]


def test_the_record_has_the_auc_of_the_training_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    model = rsql.table(frame := pl.DataFrame({"x": x, "y": x > noise}), "y").fit()
    assert model.record["training_auc"] == pytest.approx(model.evaluate(frame).auc, abs=1e-4)


def test_missing_joins_no_group(refused):
    frame = pl.DataFrame({"g": ["a", "b", None] * 4, "y": [0, 1] * 6})
    with refused("Missing is always a value of its own", "value_groups"):
        rsql.table(frame, "y", value_groups={"g": [["a", None]]})
