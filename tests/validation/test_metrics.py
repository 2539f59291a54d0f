"""Evaluation's measures, against scikit-learn's, SciPy's and plain sorting."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp
from sklearn import metrics

import rsql
from rsql import limits
from tests.tables import additive, in_full, planted, with_triple
from tests.validation.test_validation import folds_of


def tenths(predicted, actual):
    """Rows of equal prediction share their outcomes, so that their order does not matter."""
    frame = pl.DataFrame({"predicted": predicted, "actual": actual}).sort("predicted")
    shared = frame.with_columns(pl.col("actual").mean().over(pl.col("predicted").round(9)))
    return shared.to_numpy().reshape(10, -1, 2).mean(axis=1)


@pytest.mark.parametrize("rare", ["no", "yes"])
@pytest.mark.parametrize("attributes", [("x", "u", "v", "shop"), ("shop",)], ids=["fine", "tied"])
def test_two_classes(attributes, rare):
    def rows(seed, size):
        frame = planted(seed, 2 * size)
        return frame.filter((pl.col("class") != rare) | pl.col("flag"))[:size]

    frame, later = rows(0, 1000), rows(1, 1000)
    model = rsql.table(frame, "class").fit_additive(attributes=attributes, interactions=0)
    found, is_yes = model.evaluate(later), (later["class"] == "yes").to_numpy()
    chance = model.predict(later, probabilities=True)["probability_yes"].to_numpy()
    guess = np.full(1000, (frame["class"] == "yes").mean())
    assert found.log_loss == pytest.approx(metrics.log_loss(is_yes, chance))
    assert found.explained == pytest.approx(1 - found.log_loss / metrics.log_loss(is_yes, guess))
    assert found.auc == pytest.approx(metrics.roc_auc_score(is_yes, chance))
    assert found.ks == pytest.approx(
        ks_2samp(chance[is_yes], chance[~is_yes], method="asymp").statistic
    )
    assert found.calibration[:, 1:].to_numpy() == pytest.approx(tenths(chance, is_yes))
    assert found.calibration["rows"].to_list() == [100] * 10
    assert (found.rmse, found.mae) == (None, None)

    risk, is_rare = (chance, is_yes) if rare == "yes" else (1 - chance, ~is_yes)
    ordered = pl.DataFrame({"risk": risk, "hit": is_rare}).sort("risk", descending=True)
    hits = ordered.select(pl.col("hit").mean().over(pl.col("risk").round(9)).cum_sum())["hit"]
    assert found.thresholds["flagged_share"].to_list()[:5] == [0.01, 0.02, 0.05, 0.1, 0.2]
    for share, *figures in found.thresholds.rows():
        flagged = round(share * 1000)
        caught = hits[flagged - 1]
        wanted = ordered["risk"][flagged - 1], caught / flagged, caught / is_rare.sum()
        assert figures == pytest.approx([*wanted, wanted[1] / is_rare.mean()])


def test_many_classes():
    model, later = additive("three"), planted(1, 1000, "three")
    found, scored = model.evaluate(later), model.predict(later, probabilities=True)
    chances = scored[:, -3:].to_numpy()
    assert found.log_loss == pytest.approx(metrics.log_loss(later["class"], chances))
    wanted = tenths(chances.max(axis=1), scored["prediction"] == later["class"])
    assert found.calibration[:, 1:].to_numpy() == pytest.approx(wanted)
    assert (found.ks, found.thresholds) == (None, None)


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("target", ["number", "count"])
def test_a_number(target):
    model, later = additive(target), planted(1, 1000, target)
    found, actual, predicted = (
        model.evaluate(later),
        later["class"],
        model.predict(later)["prediction"],
    )
    guess = [planted(0, 1500, target)["class"].mean()] * 1000
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(actual, predicted))
    assert found.mae == pytest.approx(metrics.mean_absolute_error(actual, predicted))
    assert found.explained == pytest.approx(
        1 - found.rmse**2 / metrics.mean_squared_error(actual, guess)
    )
    assert found.calibration[:, 1:].to_numpy() == pytest.approx(tenths(predicted, actual))
    trained = planted(0, 1500, target)
    fitted = model.predict(trained)["prediction"]
    assert model.evaluate(trained).explained == pytest.approx(
        metrics.r2_score(trained["class"], fitted)
    )


def test_likelihoods_have_no_log_loss_and_strangers_no_probability():
    frame = with_triple(planted(0, 300))
    found = rsql.table(frame, "class").fit(classifier="likelihood", top=2).evaluate(frame)
    assert (found.explained, found.log_loss, found.calibration) == (None, None, None)
    assert found.ks > 0.2
    assert found.thresholds["recall"][-1] == pytest.approx(1)
    strange = frame.vstack(frame[:9].with_columns(pl.lit("maybe").alias("class")))
    assert additive("two").evaluate(strange).log_loss == pytest.approx(
        additive("two").evaluate(frame).log_loss
    )


@pytest.mark.parametrize("target", ["two", *in_full("three", "number")])
def test_folds_pool_their_losses_in_memory_and_in_the_engine(target, monkeypatch):
    frame = planted(5, 450, target).with_row_index("id").with_columns(w=pl.int_range(450) % 3 + 1)
    options = {"include": ["id", "x", "shop"], "weight": "w"}
    fitting = {"classifier": "additive", "attributes": ["x", "shop"], "interactions": 0}
    table = rsql.table(frame, "class", **options)
    found, fold = (
        table.cross_validate(folds=3, **fitting),
        pl.col("id").replace_strict(folds_of(table, 3)),
    )
    loss = baseline = 0
    for number in range(3):
        model = rsql.table(frame.filter(fold != number), "class", **options).fit(**fitting)
        tested = model.evaluate(frame.filter(fold == number))
        own = tested.n_rows * (tested.log_loss or tested.rmse**2)
        loss, baseline = loss + own, baseline + own / (1 - tested.explained)
    assert found.explained == pytest.approx(1 - loss / baseline)
    monkeypatch.setattr(limits, "HELD_ROWS", 24)
    large = rsql.table(frame.lazy(), "class", **options).cross_validate(folds=3, **fitting)
    for name, value in vars(found).items():
        if isinstance(value, pl.DataFrame):
            assert_frame_equal(getattr(large, name), value)
        else:
            assert getattr(large, name) == pytest.approx(value), name


@pytest.mark.cases(quick=1)
def test_likelihoods_are_pooled_by_their_ranks_in_each_fold(either_size, monkeypatch):
    frame = planted(5, 600, "two").with_row_index("id")
    table, options = rsql.table(frame, "class", include=["id", "x", "u", "shop"]), {"top": 3}
    fold, parts = pl.col("id").replace_strict(folds_of(table, 3)), []
    for number in range(3):
        training = rsql.table(frame.filter(fold != number), "class", include=table.attributes)
        scored = training.fit(**options).predict(frame.filter(fold == number), likelihoods=True)
        lead = (pl.col("likelihood_yes") - pl.col("likelihood_no")).round(8)
        parts.append(scored.select("class", rank=((lead.rank() - 0.5) / pl.len()).round(9)))
    no, yes = (pl.concat(parts).filter(pl.col("class") == c)["rank"] for c in ("no", "yes"))
    for cells in (10**6, 0):  # from one joint count, and from a scan for each fold
        monkeypatch.setattr("rsql.engine.in_sql.JOINT_CELLS", cells)
        found = table.cross_validate(folds=3, **options)
        assert found.ks == pytest.approx(ks_2samp(no, yes, method="asymp").statistic)
        assert found.thresholds["score"].is_null().all()
