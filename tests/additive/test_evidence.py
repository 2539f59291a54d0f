"""Evidence counts independent rows: copies, weights, outliers, and tables of few rows."""

import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import (
    chances,
    classed,
    in_full,
    normal,
    noted,
    planted,
)

A, B = map(pl.col, "ab")


def coin_tosses(seed, rows, width=8):
    return classed(*normal(seed, rows, [f"x{j}" for j in range(width)]), 0)


def repeated(frame, times):
    return frame[np.repeat(np.arange(len(frame)), times)].sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.full
def test_noise_that_a_join_has_repeated_is_still_noise():
    found = rsql.table(repeated(coin_tosses(0, 1000), 3), "y").analyze()
    assert all(abs(each.auc - 0.5) < 0.06 for each in found.evaluations.values())
    assert (found.selection.attributes, found.directions) == ([], {})
    assert found.models["additive"].attributes == []
    assert [note for note in found.notes if "copies" in note] == [
        "2,000 of the 3,000 rows are copies of others, as a join, oversampling or a weight makes "
        "them. Copies stay in one fold, and count once as evidence."
    ]


@pytest.mark.parametrize("is_number", [False, True])
def test_customers_that_repeat_unevenly_and_have_an_id_tell_nothing(is_number, either_size_in_full):
    random, frame = normal(1, 400, "abc")
    y = random.normal(size=400) if is_number else random.integers(0, 2, 400)
    frame = frame.with_columns(customer=pl.format("c{}", pl.int_range(400)), y=y)
    rows = repeated(frame, random.integers(1, 9, 400)).with_row_index("line")
    table = rsql.table(rows, "y")
    assert table.fit().attributes == []
    assert table.importance()["information"].max() < 0.02
    assert table.cross_validate(folds=3).explained < 0.01
    assert noted(table, f"{len(rows) - 400:,} of the {len(rows):,} rows are copies")


def test_a_table_three_times_over_gives_the_model_and_importance_of_the_table(either_size_in_full):
    frame = planted(0, 500).drop("truth")
    once, thrice = (rsql.table(repeated(frame, times), "class") for times in (1, 3))
    assert chances(thrice.fit(interactions=0), frame) == pytest.approx(
        chances(once.fit(interactions=0), frame), abs=0.03
    )
    assert thrice.importance()["information"].to_list() == pytest.approx(
        once.importance()["information"].to_list()
    )
    assert thrice.counts()["count"].sum() == 3 * once.counts()["count"].sum()


@pytest.mark.full
def test_oversampling_a_rare_class_flatters_no_figure():
    rows = classed(*normal(2, 20_600, "abc"), A - 3.4)
    frame, fresh = rows[:600], rows[600:]
    drawn = frame.filter(y=1).sample(570, with_replacement=True, seed=0)
    table = rsql.table(pl.concat([frame.filter(y=0), drawn]), "y")
    model = table.fit()
    assert model.attributes == ["a"]
    assert table.cross_validate().auc == pytest.approx(model.evaluate(fresh).auc, abs=0.1)


def test_a_weight_that_undoes_downsampling_keeps_the_true_rate():
    rows = classed(*normal(3, 60_000), A - 4)
    kept = pl.concat([rows.filter(y=1), rows.filter(y=0)[::50]])
    table = rsql.table(kept.with_columns(n=50 - 49 * pl.col("y")), "y", weight="n")
    model = table.fit()
    assert model.attributes == ["a"]
    assert chances(model, rows).mean() == pytest.approx(rows["y"].mean(), rel=0.1)


@pytest.mark.parametrize("rule", ["noisy", "exact", "linked"])
@pytest.mark.full
def test_equal_rows_of_a_few_symbols_are_no_copies(rule):
    random = np.random.default_rng(4)
    cells = random.integers(0, 3, (3000, 6))
    if rule == "linked":  # Twelve columns follow two.
        cells = np.hstack([cells[:, :2]] * 6)
    y = (cells[:, :3].sum(axis=1) + (rule == "noisy") * (random.random(3000) < 0.1)) % 2
    table = rsql.table(pl.DataFrame(cells).with_columns(y=y), "y")
    assert not noted(table, "copies")
    assert table.cross_validate(folds=3).error < 0.13


def test_one_row_that_is_often_there_is_no_copy():
    rows = classed(*normal(5, 1000, "abc"), A)
    idle = pl.DataFrame({"a": 0.0, "b": 0.0, "c": 0.0, "y": [0] * 400})
    table = rsql.table(pl.concat([rows, idle]), "y")
    assert not noted(table, "copies")
    assert chances(table.fit(), idle).max() < 0.05


@pytest.mark.parametrize("classifier", ["auto", "bayes"])
@pytest.mark.full
def test_merged_rows_validate_as_they_do_unmerged(classifier, either_size_in_full):
    random, frame = normal(6, 20_000)
    rows = classed(random, frame.with_columns(pl.all().round()), A + B / 2 - 3)
    merged = rsql.table(rows.group_by("a", "b", "y").len().sort(pl.all()), "y", weight="len")
    found = merged.cross_validate(folds=4, classifier=classifier)
    wanted = rsql.table(rows, "y").cross_validate(folds=4, classifier=classifier)
    assert found.n_rows == 20_000
    assert (found.auc, found.explained) == pytest.approx((wanted.auc, wanted.explained), abs=0.01)
    assert found.auc > 0.75
    assert merged.select_attributes().attributes == ["a", "b"]


def test_merged_noise_of_very_many_rows_is_not_flattered():
    random = np.random.default_rng(7)
    cells = pl.DataFrame({"shop": np.repeat(np.arange(300), 2).astype(str), "y": [0, 1] * 300})
    table = rsql.table(cells.with_columns(n=random.poisson(5000, 600)), "y", weight="n")
    found = table.cross_validate(classifier="bayes", selection="all")
    assert found.explained < 0
    assert found.auc == pytest.approx(0.5, abs=0.002)


def on_a_plane(seed, rows):
    random, frame = normal(seed, rows + 2000, "abcdef")
    frame = frame.with_columns(y=0.6 * A + 0.4 * B + 0.1 * random.normal(size=len(frame)))
    train = frame[:rows]
    inside = (pl.col(x).is_between(train[x].min(), train[x].max()) for x in "ab")
    return train, frame[rows:].filter(*inside)


@pytest.mark.parametrize("rows", [20, *in_full(30, 40, 50)])
@pytest.mark.full
def test_a_few_rows_show_a_strong_signal(rows):
    found = []
    for seed in range(20):
        train, test = on_a_plane(seed, rows)
        model = rsql.table(train, "y").fit()
        assert "a" in model.attributes
        found.append(1 - model.evaluate(test).rmse ** 2 / test["y"].var())
    assert np.median(found) > 0.9


@pytest.mark.parametrize("x", [list(range(10, 110, 10)), [0.3, 1, 2.2, 2.5, 4, 7, 7.7, 8, 9.5, 12]])
def test_ten_rows_on_a_line_are_enough(x):
    frame = pl.DataFrame({"x": x}, strict=False).with_columns(y=3 * pl.col("x") - 5)
    assert rsql.table(frame, "y").fit().evaluate(frame).explained > 0.99


@pytest.mark.full
@pytest.mark.parametrize("draw", ["normal", "lognormal", "classes"])
def test_a_few_rows_of_noise_give_a_constant(draw):
    constants = 0
    for seed in range(30):
        random, frame = normal(seed, 12 + seed, "abcdef")
        y = (
            np.arange(len(frame)) % 2
            if draw == "classes"
            else getattr(random, draw)(size=len(frame))
        )
        constants += not rsql.table(frame.with_columns(y=y), "y").fit().attributes
    assert constants >= 28


@pytest.mark.full
@pytest.mark.parametrize("log_odds", [2 * A + 1.5 * B, 2.5 * A], ids=["two", "one"])
def test_the_selection_finds_the_columns_of_a_small_table(log_odds):
    tables = (classed(*normal(seed, 40 + 2 * seed, "abcdef"), log_odds) for seed in range(11))
    chosen = [rsql.table(each, "y").select_attributes().attributes for each in tables]
    assert sum("a" in each for each in chosen) >= 9
    assert sum(not set(each) <= set(log_odds.meta.root_names()) for each in chosen) <= 3


@pytest.mark.full
def test_the_selection_of_a_small_table_is_measured_on_other_rows():
    few = [rsql.table(coin_tosses(seed, 50), "y").select_attributes(top=3) for seed in range(4)]
    assert {each.n_rows for each in few} == {50}
    assert max(each.explained for each in few) < 0.02
    assert rsql.table(coin_tosses(0, 50), "y").select_attributes().attributes == []


@pytest.mark.parametrize(("heavy", "weight"), [(1, 1000), (3, 1e9), (6, 1000)])
def test_a_heavy_weight_does_not_silence_the_rest(heavy, weight, either_size_in_full):
    frame = normal(8, 1000)[1].with_columns(y=A > 0, w=pl.lit(1.0))
    frame[list(range(heavy)), "w"] = weight
    model = rsql.table(frame, "y").fit(sample_weight="w")
    assert model.evaluate(frame).error < 0.02
    assert noted(model, "sample_weight 'w'", f"{weight:.9g}")


def test_weights_that_lift_a_rare_class_are_kept():
    frame = normal(9, 4000)[1].with_columns(y=pl.int_range(4000) < 16)
    frame = frame.with_columns(w=pl.when("y").then(249.0).otherwise(1.0))
    model = rsql.table(frame, "y").fit(sample_weight="w")
    assert chances(model, frame).mean() == pytest.approx(0.5, abs=0.05)
    assert not noted(model, "sample_weight")


@pytest.mark.parametrize(("count", "code"), [(1, 999_999), (6, -9999), (30, 999_999)])
def test_a_code_among_the_targets_does_not_silence_the_rest(count, code, either_size_in_full):
    random, frame = normal(10, 5000)
    clean = frame.with_columns(y=10 + 2 * A + random.normal(size=5000) / 2)
    spoilt = clean.with_columns(y=pl.when(pl.int_range(5000) < count).then(code).otherwise("y"))
    table = rsql.table(spoilt, "y")
    model = table.fit()
    assert model.evaluate(clean).rmse < 0.6
    assert noted(model, "'y' is far beyond", str(code))
    assert table.importance()["information"][0] > 0.6
    assert table.select_attributes().attributes == ["a"]


def test_large_claims_keep_their_mean_and_their_risk_factor():
    random, frame = normal(12, 20_000)
    is_large = random.random(20_000) < 0.008 / (1 + np.exp(-4 * frame["a"].to_numpy()))
    y = np.where(is_large, random.uniform(5e4, 1e5, 20_000), random.gamma(2, 50, 20_000))
    model = rsql.table(frame.with_columns(y=y), "y").fit()
    predicted = model.predict(frame)["prediction"]
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.05)
    assert predicted.filter(frame["a"] > 0).mean() > 2 * predicted.filter(frame["a"] < 0).mean()


def test_the_weights_of_a_whole_stratum_are_kept():
    frame = normal(13, 20_000)[1].with_columns(w=1 + 999.0 * (pl.int_range(20_000) < 80))
    assert not noted(rsql.table(frame.with_columns(y=A > 0), "y").fit(sample_weight="w"), "far ab")


def test_a_column_that_the_join_brought_does_not_hide_the_copies(either_size_in_full):
    rows = repeated(coin_tosses(0, 600), 3)
    items = np.random.default_rng(0).choice(list("pqrs"), len(rows))
    table = rsql.table(rows.with_columns(item=items), "y")
    assert table.fit().attributes == []
    assert table.importance()["information"].max() < 0.02
    assert noted(table, "1,200 of the 1,800 rows are copies of others but for some of 'item'")


def test_a_shops_days_are_no_copies():
    random, shops = normal(14, 60, "abc")
    days = repeated(shops.with_columns(level=random.normal(size=60)), 40)
    days = days.with_columns(is_sale=random.random(len(days)) < 0.3)
    y = 10 * pl.col("level") + pl.col("is_sale") + random.normal(size=len(days)) / 4
    table = rsql.table(days.with_columns(y=y).drop("level"), "y")
    assert not noted(table, "copies")
    assert "is_sale" in table.fit().attributes


def test_two_columns_that_hide_each_other_are_found_in_twenty_rows():
    random = np.random.default_rng(17)
    frame = pl.DataFrame(random.normal(size=(20, 6)), schema=list("abcdef"))
    frame = frame.with_columns(y=0.6 * A + 0.4 * B + random.normal(size=20) / 10)
    assert {"a", "b"} <= set(rsql.table(frame, "y").fit().attributes)


def test_a_few_rows_of_noise_repeated_often_are_still_noise():
    table = rsql.table(repeated(coin_tosses(0, 100), 40), "y")
    assert table.cross_validate(folds=3).explained < 0.01
    assert noted(table, "3,900 of the 4,000 rows are copies")


def test_huge_targets_that_a_column_foretells_are_kept():
    random, frame = normal(11, 5000)
    frame = frame.with_columns(is_fleet=pl.int_range(5000) < 5)
    frame = frame.with_columns(y=50_000 * pl.col("is_fleet") + random.normal(100, 10, 5000))
    model = rsql.table(frame, "y").fit()
    assert model.predict(frame[:1])["prediction"][0] == pytest.approx(50_100, rel=0.1)
    assert not noted(model, "far beyond")


@pytest.mark.parametrize("target", ["two", "number"])
@pytest.mark.full
def test_a_row_of_weight_0_is_no_row(target, either_size_in_full):
    frame = planted(12, 800, target).drop("truth").with_columns(w=1.0 + pl.int_range(800) % 3)
    extra = frame[:300].with_columns(pl.col("x", "u") + 5, shop=pl.lit("new"), w=pl.lit(0.0))
    extra = extra.with_columns(pl.lit("maybe" if target == "two" else 1e6).alias("class"))
    tables = [rsql.table(rows, "class") for rows in (frame, pl.concat([frame, extra]))]
    first, second = (each.fit(sample_weight="w", interactions=0, max_bins=4) for each in tables)
    assert first.terms().drop("contribution").equals(second.terms().drop("contribution"))
    assert first.terms()["contribution"].to_list() == pytest.approx(
        second.terms()["contribution"].to_list()
    )
    assert first.drift(extra).equals(second.drift(extra))
    if target == "two":
        cards = (each.scorecard(good="no").score(extra, reasons=2) for each in (first, second))
        assert next(cards).equals(next(cards))
    found = [each.cross_validate(folds=2, sample_weight="w", interactions=0) for each in tables]
    assert found[0].explained == pytest.approx(found[1].explained)
