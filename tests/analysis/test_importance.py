"""Importance equals a row-by-row reference, and chance earns nothing."""

import math
from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests import reference
from tests.tables import SHARED, messy, needs_shared, one_odd_row

ALPHAS = (1, 4, 16, 64, 256, 1024)


def left_out_means(values, outcomes, alpha):
    """Each row's outcomes as the other rows of its value predict them."""
    is_other = np.equal.outer(*[np.array(list(map(str, values)), object)] * 2).astype(float)
    np.fill_diagonal(is_other, 0)
    return (is_other @ outcomes + alpha * outcomes.mean(0)) / (is_other.sum(1)[:, None] + alpha)


@pytest.mark.cases(longer=1)
@pytest.mark.parametrize("seed", range(4))
def test_classes(seed, route):
    wanted, found = reference.Table(messy(seed)), rsql.table(messy(seed), "class").importance()
    outcomes = np.equal.outer(wanted.labels, sorted(set(wanted.labels))).astype(float)
    baseline = -(outcomes * np.log(outcomes.mean(0))).sum()
    assert found.drop_in_place("reading").is_null().all()
    assert found.columns == ["attribute", "information", "information_value", "missing_share"]
    assert found["information"].is_sorted(descending=True)
    assert sorted(found["attribute"]) == sorted(wanted.names)
    for name, information, value, missing in found.rows():
        values = wanted.columns[name]
        loss = min(-(outcomes * np.log(left_out_means(values, outcomes, a))).sum() for a in ALPHAS)
        assert information == pytest.approx(max(0, 1 - loss / baseline), abs=1e-11)
        assert missing == pytest.approx(values.count(None) / len(values))
        assert (value is None) == (outcomes.shape[1] > 2)


def test_information_value():
    frame = messy(0).with_columns(pl.col("class") == "c0")
    wanted, found = reference.Table(frame), rsql.table(frame, "class").importance()
    for name, value in found.select("attribute", "information_value").rows():
        both = Counter(zip(wanted.columns[name], wanted.labels, strict=True))
        cells = [(both[v, False] + 0.5, both[v, True] + 0.5) for v in set(wanted.columns[name])]
        firsts, seconds = map(sum, zip(*cells, strict=True))
        shares = [(a / firsts, b / seconds) for a, b in cells]
        assert value == pytest.approx(sum((p - q) * math.log(p / q) for p, q in shares))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_numbers_with_weights(offset, either_size):
    """The columns are few and coarse, so that a row's repeats are no copies."""
    frame, random = (
        messy(2).select("word", "grade", "class").drop_nulls("class"),
        np.random.default_rng(0),
    )
    y = frame["class"].rank("dense").to_numpy() + random.normal(size=len(frame)).round(3)
    frame = frame.with_columns(w=random.integers(0, 3, len(frame)), y=y)
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    wanted, outcomes = reference.Table(repeated.drop("w", "y")), repeated["y"].to_numpy()[:, None]
    shifted = frame.drop("class").with_columns(pl.col("y") + offset)
    found = rsql.table(shifted, "y", weight="w", task="regression").importance()
    assert found["information_value"].null_count() == len(found)
    assert found["information"][0] > 0.1
    for name, information in found.select("attribute", "information").rows():
        means = (left_out_means(wanted.columns[name], outcomes, a) for a in ALPHAS)
        loss = min(np.mean((outcomes - each) ** 2) for each in means)
        assert information == pytest.approx(max(0, 1 - loss / outcomes.var()), abs=1e-6)


def test_one_odd_row_does_not_come_first():
    assert rsql.table(one_odd_row(), "class").importance()["attribute"][0] == "useful"


@needs_shared
def test_email_spam():
    path = SHARED / "data/real/email_spam.parquet"
    found = rsql.table(path, "target", order_by=None).importance()
    wanted = {"line_breaks": 0.135598, "num_char": 0.130343, "from": 0.004134, "viagra": 0}
    shown = found.filter(pl.col("attribute").is_in(list(wanted))).select("attribute", "information")
    assert_frame_equal(
        shown, pl.DataFrame(list(wanted.items()), shown.schema, orient="row"), abs_tol=1e-6
    )


@pytest.mark.parametrize("target", ["two", "five", "number", "skewed"])
def test_noise_is_no_better_than_chance(target):
    alarms = 0
    for seed in range(5):
        random = np.random.default_rng(seed)
        y = {
            "two": random.integers(0, 2, 400),
            "five": random.integers(0, 5, 400),
            "number": random.normal(size=400),
            "skewed": random.lognormal(size=400),
        }[target]
        cells = np.hstack([random.normal(size=(400, 40)), random.integers(0, 2, (400, 20))])
        importance = rsql.table(pl.DataFrame(cells).with_columns(y=y), "y")._importance
        assert importance.information.max() > 0
        alarms += len(importance.beyond_chance)
    assert alarms == 0


def direction(x, y, **options):
    importance = rsql.table(pl.DataFrame({"x": x, "y": y}), "y", **options)._importance
    return importance.directions([0])["x"]


def test_directions():
    x = np.arange(1000) % 100
    days = [date(2024, 1, 1) + timedelta(int(each)) for each in x]

    def bad(where):
        return np.where(where, "bad", "good")

    assert direction(x, bad(x >= 70)) == "higher: more bad"
    assert direction(x, bad(x < 30)) == "higher: less bad"
    assert direction(x, bad((x >= 40) & (x < 60))) == "40 to 59: more bad"
    assert direction(x, bad((x < 20) | (x >= 80))) == "20 to 79: less bad"
    assert direction(x // 20, bad(x // 20 == 2)) == "2: more bad"
    assert direction(days, bad(x >= 70)) == "only moves with time; later: more bad"
    assert direction(np.where(x < 10, np.nan, x), bad(x < 10)) == "missing: more bad"
    assert direction(x >= 30, bad(x < 30)) == "true: less bad"
    assert direction(np.where(x < 30, "rent", "own"), bad(x < 30)) == "rent: more bad"
    assert direction((x // 20).astype(str), bad(x // 20 == 3)) == "3: more bad"
    assert direction(x, np.where(x >= 80, "c", np.repeat(["a", "b"], 500))) == "higher: more c"
    assert direction(x, 500 - 3.0 * x) == "higher: y down"
    assert direction(np.where(x < 30, "", "own"), bad(x < 30)) == "empty: more bad"
