"""The estimators among scikit-learn's other tools: weights, dropped columns, and costs."""

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import rsql
from rsql.sklearn import (
    AdditiveClassifier,
    AdditiveRegressor,
    AdditiveSelector,
    SignificanceClassifier,
)
from tests.tables import (
    chances,
    classed,
    normal,
)

A, B = map(pl.col, "ab")


def two_worlds():
    """The first half of the rows follow `a`, and the rest `b`."""
    random, frame = normal(0, 1200)
    is_first = np.arange(1200) < 600
    frame = classed(random, frame, 3 * pl.when(pl.Series(is_first)).then(A).otherwise(B))
    return frame.drop("y"), frame["y"].to_numpy(), is_first


@pytest.mark.parametrize(
    "kind", [AdditiveClassifier, AdditiveRegressor, AdditiveSelector, SignificanceClassifier]
)
@pytest.mark.full
def test_a_sample_weight_decides_which_rows_matter(kind):
    X, y, is_first = two_worlds()
    for rows, weights in ((X, 1.0 * is_first), (X.to_pandas(), ~is_first)):
        weighted = kind().fit(rows, y, sample_weight=weights)
        alone = kind().fit(X.filter(weights > 0), y[weights > 0])
        assert weighted.get_support().tolist() == alone.get_support().tolist()
        if kind is not AdditiveSelector:
            assert weighted.predict(rows) == pytest.approx(alone.predict(X))
    assert kind is not AdditiveSelector or weighted.get_support().tolist() == [False, True]


def test_a_weighted_fit_is_that_of_the_table():
    X, y, is_first = two_worlds()
    weights = 0.3 + is_first
    model = rsql.table(X.with_columns(y=y, w=weights), "y").fit(sample_weight="w")
    found = AdditiveClassifier().fit(X, y, sample_weight=weights).predict_proba(X)
    assert found[:, 1] == pytest.approx(chances(model, X))


def test_an_option_may_name_a_column_that_a_selector_has_dropped():
    frame = classed(*normal(1, 600), 2 * A)
    last = AdditiveClassifier(monotone={"a": 1, "b": -1}, special_values={"b": -9}, categorical="b")
    pipeline = make_pipeline(AdditiveSelector(), last).fit(frame.drop("y"), frame["y"])
    assert last.model_.attributes == ["a"]
    assert (np.diff(pipeline.predict_proba(frame.drop("y").sort("a"))[:, 1]) >= 0).all()
    assert sum("names 'b', which X lacks" in note for note in last.notes_) == 3


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("form", [pl.DataFrame.to_numpy, pl.DataFrame.to_pandas, pl.DataFrame])
@pytest.mark.parametrize("kind", [AdditiveClassifier, AdditiveRegressor, SignificanceClassifier])
@pytest.mark.cases(quick=3)
def test_a_selector_that_keeps_nothing_gives_a_constant_model(kind, form):
    X, y = form(normal(2, 100)[1]), np.arange(100) % 4 == 0
    pipeline = make_pipeline(AdditiveSelector(), kind()).fit(X, y * 1)
    assert pipeline.predict(X) == pytest.approx([0.25 if kind is AdditiveRegressor else 0] * 100)


@pytest.mark.parametrize("costs", ["balanced", {(1, 0): 5}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_decision_function_agrees_with_predict_under_costs(n_classes, costs):
    frame = classed(*normal(3, 800), A - 1.5)
    X, y = frame.drop("y"), (frame["y"] + (n_classes - 2) * (frame["b"] > 1).cast(int)).to_numpy()
    fitted = AdditiveClassifier(error_costs=costs).fit(X, y)
    scores = fitted.decision_function(X)
    assert (
        (scores > 0) * 1 if n_classes == 2 else scores.argmax(axis=1)
    ).tolist() == fitted.predict(X).tolist()
    assert (fitted.predict(X) != fitted.predict_proba(X).argmax(axis=1)).any()
