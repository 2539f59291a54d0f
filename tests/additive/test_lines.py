"""Straight pieces, interactions that hold no own effect, standard errors and weak interactions."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import rsql
from tests.runners import ROUTES

X = pl.col("x")


def fitted(frame, **options):
    return rsql.table(frame, "y", task="regression").fit(**options)


def at(model, **values):
    return model.predict(pl.DataFrame(values))["prediction"].to_numpy()


def test_a_line_is_one_piece_however_skewed_its_values():
    x = np.random.default_rng(0).lognormal(size=3000) * 2
    model = fitted(pl.DataFrame({"x": x, "y": 3 * x}))
    assert at(model, x=[9.0, 20, 40]) == pytest.approx([27, 60, 120], rel=1e-3)
    assert model.terms()["slope"].to_list() == pytest.approx([0, 3, 0], abs=1e-3)


def test_a_linear_truth_of_log_normal_columns_is_all_but_exact():
    x = np.random.default_rng(1).lognormal(size=(6000, 5))
    frame = pl.DataFrame(x).with_columns(y=x @ [3, -2, 1, 0.5, 4])
    within = frame[4000:].filter(
        ((x[4000:] <= x[:4000].max(0)) & (x[4000:] >= x[:4000].min(0))).all(1)
    )
    assert fitted(frame[:4000]).evaluate(within).explained > 0.995


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_far_value_gets_what_the_end_of_training_does(link):
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 800)
    x[:2] = np.inf, 1e12
    model = fitted(pl.DataFrame({"x": x, "y": random.poisson(1 + x.clip(0, 3) * 4)}), link=link)
    assert at(model, x=[3.1, 1e300, np.inf]) == pytest.approx([13] * 3, rel=0.15)
    assert at(model, x=[-1e300, -np.inf]) == pytest.approx(at(model, x=[-1.0, -1.0]))


def bent(seed, rows=1500):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, rows)
    truth = 2 * np.abs(x) + 5 * (x > 1.5)
    return pl.DataFrame({"x": x, "truth": truth, "y": truth + random.normal(size=rows) / 2})


def test_a_bend_and_a_jump_are_found_and_every_route_agrees(tmp_path):
    model, later = fitted(bent(0).drop("truth"), link="identity"), bent(1, 300)
    wanted = model.predict(later)["prediction"]
    assert len(model.terms()) <= 12
    assert (wanted - later["truth"]).abs().median() < 0.06
    assert np.diff(at(model, x=[1.45, 1.55])) == pytest.approx(5.2, abs=0.4)
    edges = model.terms()["low"].to_list()
    odd = pl.DataFrame({"x": [*later["x"][:50], *edges, None, np.nan, np.inf, 1e300]})
    for route in ROUTES:
        assert route(model, odd, tmp_path) == pytest.approx(at(model, x=odd["x"]), abs=1e-9), route


@pytest.mark.parametrize("seed", range(3))
def test_monotone_holds_along_the_lines(seed):
    model = fitted(bent(seed, 500).drop("truth"), monotone={"x": 1})
    assert model.terms()["slope"].max() > 0
    assert np.diff(at(model, x=np.linspace(-4, 4, 2000))).min() > -1e-9


def test_max_bins_and_edges_give_only_steps():
    frame = bent(0, 500).drop("truth")
    own = rsql.table(frame, "y", edges={"x": [-1, 0, 1]}).fit()
    assert set(own.terms()["slope"]) == {0}
    assert set(fitted(frame, max_bins=6).terms()["slope"]) == {0}


def test_an_interaction_holds_none_of_its_attributes_own_effects():
    random = np.random.default_rng(0)
    a, x = random.choice(list("pqr"), 3000, p=[0.6, 0.3, 0.1]), random.uniform(1, 3, 3000)
    frame = pl.DataFrame({"a": a, "x": x, "y": 4 * x * (a == "q") + random.normal(size=3000)})
    terms = fitted(frame, link="identity").terms()
    joint = terms.filter(pl.col("attributes").list.len() == 2)
    for side in (0, 1):
        means = joint.group_by(pl.col("values").list.get(side)).agg(
            pl.col("rows").dot("contribution") / pl.col("rows").sum()
        )
        assert means["rows"].abs().max() < 1e-5
    own = terms.filter(pl.col("attributes") == ["a"])["contribution"]
    assert own[1] - own[0] == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize("task", ["number", pytest.param("classes", marks=pytest.mark.full)])
@pytest.mark.full
def test_two_standard_errors_cover_the_truth(task):
    from benchmarks.groups.review import cells_covered

    assert 0.88 < np.mean([x for seed in range(12) for x in cells_covered(seed, task)]) < 0.995


def faint_pairs(seed, size):
    """One strong pair, and a faint one for each other two columns."""
    random, signs = np.random.default_rng(seed), np.random.default_rng(0).choice([-1, 1], 120)
    x = random.choice([-1, 1], (2000, 16))
    faint = sum(
        s * x[:, i] * x[:, j] for s, (i, j) in zip(signs, combinations(range(16), 2), strict=True)
    )
    y = x.sum(axis=1) / 4 + x[:, 0] * x[:, 1] + size * faint + random.normal(size=2000)
    return pl.DataFrame(x).with_columns(y=y)


@pytest.mark.full
def test_held_out_rows_say_whether_weak_interactions_help():
    few, many = (fitted(faint_pairs(1, 0.055), interactions=x) for x in (30, "auto"))
    assert many.terms()["term"].max() > few.terms()["term"].max() + 15
    later = faint_pairs(2, 0.055)
    assert many.evaluate(later).explained > few.evaluate(later).explained + 0.01
    assert fitted(faint_pairs(1, 0)).terms()["term"].max() == 17


def test_where_classes_are_all_but_certain_an_error_stays_within_the_prior():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    terms = rsql.table(pl.DataFrame({"x": x, "y": 2 * x + noise > 1}), "y").fit().terms()
    assert terms["standard_error"].max() < 9


@pytest.mark.parametrize("seed", range(3))
def test_no_piece_is_one_float_wide(seed):
    random = np.random.default_rng(seed)
    x, years = random.normal(size=300), random.uniform(0.1, 3, 300)
    frame = pl.DataFrame({"x": x, "years": years, "y": random.poisson(years * np.exp(0.8 * x))})
    assert rsql.table(frame, "y", exposure="years").fit().terms()["slope"].abs().max() < 20
