"""`selection="auto"` against the plain reference."""

import numpy as np
import polars as pl
import pytest

import rsql
from tests.papers.selection_reference import bayes_selection, likelihood_selection
from tests.reference import Table
from tests.tables import messy, tiny

REFERENCES = {"likelihood": likelihood_selection, "bayes": bayes_selection}


def fading(seed, classes=2, strength=0.5, rows=120):
    """Each column tells less than the one before, so that where to stop is a close call."""
    random = np.random.default_rng(seed)
    labels = np.where(random.random(rows) < 0.3, 0, random.integers(0, classes, rows))
    columns = {
        f"a{j}": np.where(
            random.random(rows) < strength * 0.75**j, labels, random.integers(0, 3 + j % 3, rows)
        )
        for j in range(8)
    }
    return pl.DataFrame({**columns, "class": labels})


def three_classes(seed):
    return fading(seed, classes=3)


@pytest.mark.cases(quick=6)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [messy, tiny, fading, three_classes])
def test_the_selected_attributes(make, seed):
    frame = make(seed)
    table, plain = rsql.table(frame, "class"), Table(frame)
    for classifier, select in REFERENCES.items():
        expected, _ = select(plain, seed)
        assert table.fit(classifier=classifier, seed=seed).attributes == expected, classifier


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("make", [messy, fading])
def test_the_errors_behind_the_choice(make):
    frame = make(11)
    curve = rsql.table(frame, "class").analyze(folds=2, seed=3).curve
    for classifier, select in REFERENCES.items():
        found = dict(curve.filter(classifier=classifier).select("n_attributes", "error").rows())
        assert found == pytest.approx(select(Table(frame), 3)[1]), classifier


def test_noise_selects_nothing():
    frame = fading(0, strength=0)
    assert likelihood_selection(Table(frame), 0)[0] == []
    assert rsql.table(frame, "class").fit(classifier="likelihood").attributes == []


def test_a_prefix_that_errs_barely_more_than_the_majority_is_kept():
    frame = fading(22, strength=0)
    expected, curve = likelihood_selection(Table(frame), 0)
    assert min(curve, key=curve.get) == 0
    assert rsql.table(frame, "class").fit(classifier="likelihood").attributes == expected != []


@pytest.mark.parametrize("seed", range(4))
def test_costs_judge_the_prefixes_and_leave_bayes_alone(seed):
    frame, costs = fading(seed, rows=70), {(1, 0): 4}
    table, plain = rsql.table(frame, "class"), Table(frame)
    model = table.fit(classifier="likelihood", error_costs=costs, seed=seed)
    assert model.attributes == likelihood_selection(plain, seed, costs)[0]
    model = table.fit(classifier="bayes", error_costs=costs, seed=seed)
    assert model.attributes == bayes_selection(plain, seed)[0]
