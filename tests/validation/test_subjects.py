"""Tables that repeat their subjects."""

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.data.folds import folded
from tests.tables import classed, noted
from tests.validation.test_time import days


def twice_each(customers=4000):
    random = np.random.default_rng(0)
    x = random.normal(size=customers)
    y, owner = random.logistic(size=customers) < 0.7 * x, np.repeat(np.arange(customers), 2)
    noisy = x[owner] + random.normal(size=len(owner)) / 10
    return pl.DataFrame({"customer_id": [f"c{k}" for k in owner], "x": noisy, "y": y[owner]})


def test_case_112_the_figure_for_new_customers_leads(run, tmp_path):
    twice_each().write_parquet(tmp_path / "rows.parquet")
    found = rsql.table(tmp_path / "rows.parquet", "y").analyze(folds=5)
    new = found.evaluations["additive"]
    assert (new.auc, found.group_by) == (pytest.approx(0.67, abs=0.025), "customer_id")
    assert new.known_subjects.auc > 0.9
    assert found.selection.attributes == ["x"]
    assert all(words in found.warnings[0] for words in ("'customer_id'", "new", "group_by"))


def test_cross_validate_leads_with_new_subjects_too():
    found = rsql.table(twice_each(1000), "y").cross_validate(folds=4)
    assert found.auc < 0.72 < found.known_subjects.auc
    assert noted(found, "group_by")


def test_a_few_shops_are_no_subjects():
    random = np.random.default_rng(0)
    shop = random.integers(0, 30, 1500)
    frame = pl.DataFrame({"shop": shop.astype(str), "y": np.sin(shop) + random.normal(size=1500)})
    assert rsql.table(frame, "y").cross_validate(folds=3).known_subjects is None


def customers(seed, count=300, rows=20):
    random, owner = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    own = {f"noise{k}": random.normal(size=count)[owner] for k in range(5)}
    frame = pl.DataFrame({"customer": owner, **own, "z": random.normal(size=len(owner))})
    return classed(random, frame, pl.col("z") + pl.Series(random.normal(0, 1.5, count)[owner]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.cases(quick=1)
def test_case_113_evidence_counts_customers(seed):
    table, new = rsql.table(customers(seed), "y", group_by="customer"), customers(9, 2000, 5)
    found = table.analyze(folds=3)
    assert (list(found.directions), found.selection.attributes) == (["z"], ["z"])
    assert "customer" not in table.attributes
    alone = table.fit(attributes="z").evaluate(new).explained
    assert table.fit().evaluate(new).explained == pytest.approx(alone, abs=0.01)
    assert alone > 0.06


@pytest.mark.full
def test_both_at_once_tests_later_rows_of_new_subjects(either_size):
    random, frame = np.random.default_rng(0), customers(0, 60, 10)
    frame = frame.with_columns(at=days(random.integers(0, 200, len(frame))))
    table = rsql.table(frame, "y", group_by="customer")
    dataset = table._dataset
    backend, rule = folded(dataset, 3, 0)
    rows = backend.sample([dataset.order, dataset.group], 0, 10**6)
    times, owners = (rows.values(x).to_numpy() for x in (dataset.order, dataset.group))
    assert len(rule.holdouts) == 3
    for held_out in rule.holdouts:
        trains, tested = held_out.trains(rows.folds), rows.folds == held_out.fold
        assert times[trains].max() < times[tested].min()
        assert not set(owners[trains]) & set(owners[tested])
    found = table.cross_validate(folds=3, classifier="bayes")
    assert found.per_fold["rows"].to_list() == [(rows.folds == x.fold).sum() for x in rule.holdouts]
