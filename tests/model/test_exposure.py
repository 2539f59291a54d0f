"""A count over an exposure, from importance to the exported query."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

import rsql
from rsql import limits
from tests.runners import ROUTES, with_macros

RATES = {"city": 0.6, "town": 0.3, "farm": 0.15}


def policies(seed, rows=3000):
    """A fleet is exposed for longer, and is no riskier for each year."""
    random = np.random.default_rng(seed)
    area, is_fleet = random.choice(list(RATES), rows), random.random(rows) < 0.3
    years = random.uniform(0.1, 2, rows) * np.where(is_fleet, 10, 1)
    claims = random.poisson(years * np.array([RATES[each] for each in area]))
    columns = {"area": area, "fleet": is_fleet, "shop": random.integers(0, 300, rows).astype(str)}
    return pl.DataFrame(columns | {"years": years, "claims": claims})


def opened(frame, **options):
    return rsql.table(frame, "claims", exposure="years", **options)


def removed(rows, predicted, rate):
    ours, guess = (
        mean_poisson_deviance(rows["claims"], x) for x in (predicted, rate * rows["years"])
    )
    return 1 - ours / guess


@pytest.mark.full
def test_the_model_is_of_the_rate_and_its_measure_is_the_deviance(either_size, monkeypatch):
    monkeypatch.setattr(limits, "ADDITIVE_ROWS", 2000)
    past, later = policies(0), policies(1, 800)
    model = opened(past).fit()
    assert model.attributes == ["area", "years"]
    asked = pl.DataFrame({"area": list(RATES), "years": 10})
    assert model.predict(asked)["prediction"].to_list() == pytest.approx([6, 3, 1.5], rel=0.1)
    assert model.predict(past)["prediction"].sum() == pytest.approx(past["claims"].sum(), rel=1e-3)
    found, predicted = model.evaluate(later), model.predict(later)["prediction"]
    rate = past["claims"].sum() / past["years"].sum()
    assert found.explained == pytest.approx(removed(later, predicted, rate))
    assert found.rmse == pytest.approx(((predicted - later["claims"]) ** 2).mean() ** 0.5)
    assert found.r2 is None


@pytest.mark.full
def test_importance_selection_and_validation_agree_with_the_truth(either_size):
    rows = policies(0)
    table, rate = opened(rows), rows["claims"].sum() / rows["years"].sum()
    truth = removed(rows, rows["area"].replace_strict(RATES) * rows["years"], rate)
    found = dict(table.importance().select("attribute", "information").rows())
    assert found == pytest.approx({"area": truth, "fleet": 0, "shop": 0}, abs=0.01)
    assert table.cross_validate(folds=3).explained == pytest.approx(truth, abs=0.01)
    few = table.select_attributes()
    assert (few.attributes, few.explained) == (["area"], pytest.approx(truth, abs=0.05))


def test_the_unit_of_the_exposure_changes_nothing():
    rows = policies(0, 800)
    in_days = rows.with_columns(pl.col("years") * 365)
    one, other = (opened(x).fit().predict(x)["prediction"].to_list() for x in (rows, in_days))
    assert one == pytest.approx(other)


@pytest.mark.full
def test_every_route_multiplies_by_the_exposure(tmp_path):
    model, rows = opened(policies(0, 800)).fit(), policies(1, 40)
    wanted = model.predict(rows)["prediction"].to_list()
    for route in ROUTES:
        assert route(model, rows, tmp_path) == pytest.approx(wanted), route
    connection = with_macros().register("m", model.to_frame()).register("t", rows)
    ours, theirs = model.evaluate(rows), connection.sql("FROM rsql_evaluate('t', 'm')").pl()
    for name in ("explained", "rmse", "baseline_mae", "r2"):
        assert theirs[name].item() == pytest.approx(getattr(ours, name))
    assert rsql.Model.from_frame(model.to_frame()) == model
    assert model.drift(rows)["attribute"].drop_nulls().to_list() == ["area"]
    assert model.explain(rows[:1])["attribute"].to_list() == ["area", None]


def test_the_command_analyzes_a_rate(tmp_path, run):
    policies(0, 600).write_csv(tmp_path / "p.csv")
    said = run("analyze", tmp_path / "p.csv", "-t", "claims", "--exposure", "years", "--folds", 2)
    assert "city: claims up" in said.out
    assert "Poisson deviance" in said.err


@pytest.mark.parametrize(("value", "words"), [(0, "a 0"), (-1, "negative"), (None, "missing")])
@pytest.mark.full
def test_an_exposure_must_be_above_0(value, words, refused, either_size):
    rows = policies(0, 200)
    model, bad = opened(rows).fit(), rows.clone()
    bad[150, "years"] = value
    for call in (
        lambda: opened(bad).importance(),
        lambda: model.predict(bad),
        lambda: model.evaluate(bad),
    ):
        with refused("'years'", words, "Drop those rows"):
            call()
    assert model.predict(bad.lazy()).collect()["prediction"].is_null().arg_true().to_list() == [150]


def test_what_is_no_rate_is_refused(refused):
    rows = policies(0, 100)
    with refused("negative values", "leave exposure out"):
        opened(rows.with_columns(pl.col("claims") - 1)).fit()
    with refused("log link"):
        opened(rows).fit(link="identity")
    with refused("is a number", "task"):
        opened(rows, task="classification")
    with refused("'area'", "Cast it"):
        rsql.table(rows, "claims", exposure="area")
    with refused("'years'", "lacks"):
        opened(rows).fit().predict(rows.drop("years"))
