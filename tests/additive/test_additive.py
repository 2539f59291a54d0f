"""The additive model finds what was planted, is calibrated, and stays modest."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from rsql import limits
from tests.tables import (
    additive,
    alternating,
    data,
    in_full,
    messy,
    needs_shared,
    planted,
    with_triple,
)


def term_names(model):
    return {frozenset(names) for names in model.terms()["attributes"].to_list()}


def scores(model, frame):
    if not model.classes:
        return model.predict(frame)["prediction"].to_numpy()
    return model.predict(frame, likelihoods=True)[:, -len(model.classes) :].to_numpy()


@pytest.mark.parametrize(
    ("target", "mean", "link"),
    [
        ("two", lambda truth: 1 / (1 + np.exp(-truth)), "additive)"),
        ("three", lambda t: np.exp(t) / (np.exp(-t) + 1 + np.exp(t)), "additive)"),
        ("number", lambda truth: 50 * truth - 100, "identity link"),
        ("count", lambda truth: np.exp(2 + truth / 2), "log link"),
    ],
)
def test_it_recovers_the_true_means(target, mean, link):
    task = "regression" if target == "count" else "auto"
    table = rsql.table(planted(1, 8000, target), "class", exclude="truth", task=task)
    model, later = table.fit_additive(), planted(2, 4000, target)
    predicted = model.predict(later, probabilities=bool(model.classes))[:, -1].to_numpy()
    wanted = mean(later["truth"].to_numpy())
    assert np.mean((predicted - wanted) ** 2) < 0.05 * wanted.var()
    assert np.polyfit(predicted, wanted, 1)[0] == pytest.approx(1, abs=0.06)
    assert frozenset("uv") in term_names(model)
    assert set(model.attributes) >= {"x", "shop", "u", "v"}
    assert len(term_names(model)) <= 6
    assert link in repr(model)


def test_terms_are_centred_and_count_their_rows():
    model = additive("number")
    terms, rows = model.terms(), planted(0, 1500).drop("class", "truth", strict=False)
    assert terms.columns[:6] == ["term", "attributes", "values", "class", "contribution", "rows"]
    assert terms.columns[6:] == ["low", "high", "slope", "standard_error"]
    assert set(terms.group_by("term").agg(pl.col("rows").sum())["rows"]) == {1500}
    means = model.predict(rows, contributions=True).select("^contribution_.*$").mean().row(0)
    assert means == pytest.approx([0] * len(means), abs=1e-4)
    alone = terms.filter(pl.col("attributes") == ["x"])
    assert 3 < len(alone) < 20
    assert alone["values"][0].to_list() == [None]
    assert alone["rows"][0] == planted(0, 1500)["x"].is_nan().sum()


def test_only_a_reduct_finds_a_parity_of_three():
    bits = np.random.default_rng(0).integers(0, 2, (600, 9))
    frame = pl.DataFrame(bits).with_columns(y=bits[:, [1, 4, 7]].sum(axis=1) % 2)
    table = rsql.table(frame[:400], "y")
    model = table.fit_additive()
    assert term_names(model) == {frozenset(["column_1", "column_4", "column_7"])}
    assert model.evaluate(frame[400:]).error == 0
    assert table.fit_additive(interactions=0).attributes == []


@needs_shared
def test_exactly_is_learnt():
    table = rsql.table(data("exactly.csv"), "class")
    assert table.cross_validate(folds=3, classifier="additive").error < 0.02


def test_options_bound_the_terms():
    frame = with_triple(planted(0, 1500))
    table = rsql.table(frame, "class", exclude="truth", edges={"x": [-1, 0.123, 50]})
    for most in (0, 1):
        assert sum(len(t) > 1 for t in term_names(table.fit_additive(interactions=most))) == most
    model = table.fit_additive(attributes=["x", "shop"])
    assert model == table.fit(classifier="additive", attributes=["shop", "x"])
    assert model.attributes == ["x", "shop"]
    cells = model.terms().filter(pl.col("attributes") == ["x"], pl.col("class") == "yes")
    labels = [None, "[-inf, -1)", "[-1, 0.123)", "[0.123, 50)", "[50, inf)"]
    assert cells["values"].list.first().to_list() == labels


@pytest.mark.parametrize("target", ["two", *in_full("three")])
def test_costs_change_the_class_and_nothing_else(target):
    frame = planted(3, 500, target)
    table = rsql.table(frame, "class", exclude="truth")
    first, *_, last = table.classes
    plain, priced = (table.fit_additive(error_costs=c) for c in (None, {(first, last): 6}))
    assert plain.terms().equals(priced.terms())
    before, after = (each.predict(frame, probabilities=True) for each in (plain, priced))
    chances = after[:, -len(plain.classes) :]
    assert chances.equals(before[:, -len(plain.classes) :])
    costs = 1 - np.eye(len(plain.classes))
    costs[0, -1] = 6
    cheapest = np.array(plain.classes)[(chances.to_numpy() @ costs).argmin(axis=1)]
    assert after["prediction"].to_list() == cheapest.tolist() != before["prediction"].to_list()


@pytest.mark.parametrize("target", ["two", "number"])
@pytest.mark.full
def test_a_weight_is_as_many_repeats(target, either_size_in_full):
    frame = planted(4, 400, target).drop("truth").with_columns(w=pl.int_range(400) % 4)
    repeated = frame[np.repeat(np.arange(400), frame["w"])].drop("w")
    weighted = rsql.table(frame, "class", weight="w").fit_additive()
    assert_frame_equal(weighted.terms(), rsql.table(repeated, "class").fit_additive().terms())


@pytest.mark.parametrize("seed", [0, *in_full(1, 2, 3)])
@pytest.mark.full
def test_messy_tables_fit_alike_wherever_they_are(seed, monkeypatch):
    frame = messy(seed).with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.col("count")))
    held = rsql.table(frame, "class").fit_additive()
    monkeypatch.setattr(limits, "HELD_ROWS", 24)
    assert_frame_equal(rsql.table(frame.lazy(), "class").fit_additive().terms(), held.terms())
    assert np.isfinite(scores(held, frame)).all()


def many_shops(seed, rows, kind):
    random = np.random.default_rng(seed)
    shop, x = random.integers(0, 150, rows), random.normal(size=rows)
    truth = np.random.default_rng(0).normal(0, 0.7, 150)[shop] + x
    drawn = {
        "rare": lambda: random.logistic(size=rows) < truth - 3.5,
        "three": lambda: (truth[:, None] * [-1, 0, 1] + random.gumbel(size=(rows, 3))).argmax(1),
        "number": lambda: 300 * (truth + random.normal(size=rows)),
        "count": lambda: random.poisson(np.exp(2 + truth)),
    }[kind]()
    return pl.DataFrame({"shop": shop.astype(str), "x": x, "y": drawn})


@pytest.mark.cases(quick=0, longer=1)
@pytest.mark.parametrize("kind", ["rare", *in_full("three", "number", "count")])
def test_thin_terms_and_the_constant_are_fitted_on_all_rows(kind, monkeypatch):
    frame, later = many_shops(1, 40_000, kind), many_shops(2, 20_000, kind)
    whole = rsql.table(frame, "y").fit_additive(interactions=0)
    monkeypatch.setattr(limits, "ADDITIVE_ROWS", 2500)
    model = rsql.table(frame, "y").fit_additive(interactions=0)
    assert any("sample of" in note and "'shop'" in note for note in model.notes)
    assert whole.notes == []
    assert model.evaluate(later).explained > 0.95 * whole.evaluate(later).explained
    calibration = model.evaluate(frame).calibration
    if kind != "three":
        spread = 300 if kind == "number" else calibration["actual"].mean()
        assert calibration["predicted"].mean() == pytest.approx(
            calibration["actual"].mean(), abs=1e-3 * spread
        )
    shops = model.terms().filter(pl.col("attributes") == ["shop"]).unique("values")
    counted = dict(frame["shop"].value_counts().rows())
    assert dict(zip(shops["values"].list.first(), shops["rows"], strict=True)) == counted


@pytest.mark.full
def test_separable_classes_and_one_odd_row_get_modest_scores():
    x = np.arange(1000.0) / 7
    frame = pl.DataFrame({"x": x, "side": x > 70, "y": x > 70})
    model = rsql.table(frame, "y").fit_additive()
    assert model.evaluate(frame).error == 0
    assert np.abs(scores(model, frame)).max() < 20
    odd = pl.DataFrame({"odd": np.arange(1000) == 0, "x": x % 3, "y": np.arange(1000) % 100 == 0})
    assert np.abs(scores(rsql.table(odd, "y").fit_additive(), odd)).max() < 8


@pytest.mark.cases(longer=1)
@pytest.mark.parametrize("target", ["classes", "number"])
@pytest.mark.parametrize(
    ("rows", "width", "seed"), [(400, 8, 0), *in_full((400, 300, 1), (40, 200, 2))]
)
@pytest.mark.full
def test_noise_gives_the_constant(rows, width, seed, target):
    random = np.random.default_rng(seed)
    y = random.normal(size=2 * rows) if target == "number" else np.arange(2 * rows) % 2
    frame = pl.DataFrame(random.normal(size=(2 * rows, width))).with_columns(y=y)
    task = "regression" if target == "number" else "auto"
    model = rsql.table(frame[:rows], "y", task=task).fit_additive()
    assert model.attributes == []
    assert model.evaluate(frame[rows:]).explained == pytest.approx(0, abs=1e-9)
    assert any("constant" in note for note in model.notes)


@pytest.mark.parametrize("seed", [19, *in_full(23)])
def test_huge_values_of_a_skewed_target_earn_no_term(seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(21_000, 8)))
    frame = frame.with_columns(y=np.exp(2 * random.normal(size=21_000)))[:1000]
    assert rsql.table(frame, "y").fit_additive().attributes == []


def test_an_outlier_in_the_target_is_pointed_at():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    frame = pl.DataFrame({"x": x, "y": x + 0.3 * noise})
    assert rsql.table(frame, "y").fit_additive().notes == []
    frame[0, "y"] = 40
    notes = rsql.table(frame, "y").fit_additive().notes
    assert any("% of the variance of 'y' comes from 1 row in 1,000" in note for note in notes)


def test_long_codes_stay_apart():
    frame = pl.DataFrame({"code": 2**60 + np.arange(200) % 4, "y": np.arange(200) % 2})
    assert rsql.table(frame, "y").fit_additive().evaluate(frame).error == 0


@pytest.mark.full
def test_many_classes_in_grouped_folds_keep_their_scoring_steps_apart(as_if_large, queries):
    """Without the fence DuckDB plans these queries for minutes."""
    frame = planted(0, 1500, "three").drop("truth")
    table = rsql.table(frame, "class")
    found = table.cross_validate(classifier="additive", folds=2, group_by="shop")
    scoring = [sql for sql in queries() if "rsql_total" in sql]
    assert found.explained > 0
    assert scoring
    assert all("AS fence" in sql for sql in scoring)


@pytest.mark.full
def test_more_columns_than_rows_with_a_signal():
    cells = np.random.default_rng(0).normal(size=(260, 70))
    frame = pl.DataFrame(cells).with_columns(y=cells[:, 5] > 0)
    model = rsql.table(frame[:60], "y").fit_additive()
    assert model.attributes == ["column_5"]
    assert np.abs(scores(model, frame)).max() < 21  # Its line overshoots its steps a little.


def test_a_fold_may_lack_a_class():
    frame = alternating(x=["p", "q"] * 20).vstack(pl.DataFrame({"x": "r", "class": "c"}))
    found = rsql.table(frame, "class").cross_validate(folds=4, classifier="additive")
    assert found.error == pytest.approx(1 / 41)
    lone = rsql.table(frame.filter(pl.col("class") != "b"), "class")
    assert lone.cross_validate(folds=3, classifier="additive").error == pytest.approx(1 / 21)


@pytest.mark.full
def test_options_that_do_not_apply(refused):
    table = rsql.table(alternating(x=["p", "q"] * 20), "class")
    for options, words in (
        ({"classifier": "additive", "pairs": True}, ["additive", "'pairs'", "Leave it out"]),
        ({"classifier": "additive", "link": "log"}, ["numeric target", "task='regression'"]),
        ({"classifier": "additive", "interactions": -1}, ["interactions", "from 0 up"]),
        ({"interactions": 3, "top": 1}, ["likelihood", "'interactions'"]),
    ):
        for call in (table.fit, table.cross_validate):
            with refused(*words):
                call(**options)
    with refused("two classes", "explain"):
        additive("three").predict(planted(0, 5), contributions=True)
