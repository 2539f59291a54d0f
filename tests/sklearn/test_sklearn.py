"""The scikit-learn estimators keep its conventions, and agree with `rsql.table`."""

import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rsql
from rsql.sklearn import (
    AdditiveClassifier,
    AdditiveRegressor,
    AdditiveSelector,
    ReductSelector,
    SignificanceClassifier,
    SignificanceSelector,
)
from tests.tables import ROOT

CHURN = pl.read_csv(ROOT / "examples/churn.csv").head(600)
X, Y = CHURN.drop("churned"), CHURN["churned"]
SMALL = pl.DataFrame(
    {"flat": [1] * 8, "color": ["red", None] * 4, "size": [1.5, 1.5, None, None] * 2}
)
LABELS = ["a", "b", "c", "d"] * 2
KINDS = {
    "polars": lambda frame: frame,
    "pandas": lambda frame: frame.to_pandas().set_axis(range(len(frame), 0, -1)),
    "numpy": lambda frame: frame.to_pandas().to_numpy(),
    "lists": lambda frame: frame.rows(),
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@pytest.mark.cases(quick=45)
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [
        SignificanceSelector(),
        ReductSelector(),
        SignificanceClassifier(),
        SignificanceClassifier(classifier="bayes"),
    ]
)
def test_the_conventions_hold(estimator, check):
    check(estimator)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([AdditiveClassifier(), AdditiveRegressor(), AdditiveSelector()])
def test_the_additive_estimators_keep_the_conventions(estimator, check):
    check(estimator)


def test_the_additive_estimators_agree_with_the_table():
    wanted = rsql.table(CHURN, "churned").fit_additive().predict(CHURN, probabilities=True)
    assert AdditiveClassifier().fit(X, Y).predict_proba(X) == pytest.approx(
        wanted[:, -2:].to_numpy()
    )
    others, fee = CHURN.drop("monthly_fee"), CHURN["monthly_fee"]
    wanted = rsql.table(CHURN, "monthly_fee").fit_additive().predict(CHURN)["prediction"]
    assert AdditiveRegressor().fit(others, fee).predict(others) == pytest.approx(wanted.to_numpy())


@each_kind
def test_text_and_missing_values_need_no_encoding(kind):
    assert ReductSelector().fit(kind(SMALL), LABELS).get_support().tolist() == [False, True, True]
    fitted = SignificanceClassifier(selection="all").fit(kind(SMALL), LABELS)
    assert fitted.predict(kind(SMALL)).tolist() == LABELS
    assert fitted.predict(kind(SMALL[3])).tolist() == ["d"]


@pytest.mark.parametrize("method", ["significance", "adjusted"])
def test_significance_agrees_with_the_table(method):
    expected = rsql.table(CHURN, "churned").significance(rank_by=method)
    selector = SignificanceSelector(method=method).fit(X, Y)
    assert selector.get_feature_names_out().tolist() == expected.selected
    assert any("customer_id" in note for note in selector.notes_)
    best = selector.set_params(top=3).fit(X, Y).get_feature_names_out()
    assert set(best) == set(expected.scores["attribute"][:3])


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize(
    ("selector", "ask"),
    [
        (
            AdditiveSelector(top=2, keep=1, attribute_costs={"support_calls": 50}),
            lambda t: (
                t.select_attributes(
                    top=2, keep=X.columns[1], attribute_costs={"support_calls": 50}
                ).attributes
            ),
        ),
        (SignificanceSelector(method="shortlist", top=3), lambda t: t.shortlist(top=3)[:, 0]),
        (ReductSelector(heuristic=2), lambda t: t.reduct(heuristic=2).attributes),
        (ReductSelector(method="shortest"), lambda t: t.shortest_reduct().attributes),
        (ReductSelector(method="approximate"), lambda t: t.approximate_reduct().attributes),
    ],
)
@pytest.mark.full
def test_other_methods_agree_with_the_table(selector, ask):
    expected = set(ask(rsql.table(CHURN, "churned")))
    assert expected
    assert set(selector.fit(X, Y).get_feature_names_out()) == expected


def test_options_take_names_or_positions():
    twins, y = np.array([[0, 0], [1, 1]] * 3), [0, 1] * 3
    for costs, cheapest in [({0: 9, 1: 1}, "x1"), ({"x0": 1, "x1": 9}, "x0")]:
        selector = ReductSelector(method="shortest", attribute_costs=costs).fit(twins, y)
        assert selector.get_feature_names_out().tolist() == [cheapest]
    codes = np.arange(80).reshape(-1, 1) % 40
    assert ReductSelector(categorical=[0]).fit(codes, codes[:, 0] % 2).dependency_ == 1
    assert ReductSelector().fit(codes, codes[:, 0] % 2).dependency_ == 0


@each_kind
def test_the_classifier_agrees_with_the_table(kind):
    model = rsql.table(CHURN, "churned").fit(classifier="bayes", top=4)
    expected = model.predict(X, likelihoods=True, probabilities=True)
    fitted = SignificanceClassifier(classifier="bayes", top=4).fit(kind(X), Y.to_pandas())
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.classes_.tolist() == ["no", "yes"]
    assert fitted.get_feature_names_out(X.columns).tolist() == model.attributes
    assert fitted.predict(kind(X)).tolist() == expected["prediction"].to_list()
    margin = expected["likelihood_yes"] - expected["likelihood_no"]
    np.testing.assert_allclose(fitted.decision_function(kind(X)), margin, atol=1e-9)
    np.testing.assert_allclose(fitted.predict_proba(kind(X))[:, 1], expected["probability_yes"])


def test_likelihoods_are_not_offered_as_probabilities():
    assert not hasattr(SignificanceClassifier(), "predict_proba")


def test_a_tie_goes_the_same_way_in_the_decision_function():
    fitted = SignificanceClassifier(selection="all").fit([["p"], ["q"], ["q"]], [2, 10, 10])
    assert fitted.predict([["unseen"]]).tolist() == [10]
    assert 0 < fitted.decision_function([["unseen"]])[0] < 1e-9


@pytest.mark.parametrize("kind", ["polars", "pandas"])
def test_features_may_be_named_like_the_target_or_the_prediction(kind):
    frame = KINDS[kind](SMALL.rename({"flat": "y_", "color": "Y", "size": "prediction"}))
    fitted = SignificanceClassifier(selection="all").fit(frame, LABELS)
    assert fitted.predict(frame).tolist() == LABELS


def test_rows_with_no_class_are_dropped():
    fitted = SignificanceClassifier().fit(SMALL, [*LABELS[:-1], np.nan])
    assert fitted.classes_.tolist() == ["a", "b", "c", "d"]
    assert "Dropped 1 row with no class." in fitted.notes_


@pytest.mark.parametrize("dtype", ["Int64", "category"])
def test_whole_classes_stay_whole_beside_a_missing_one(dtype):
    y = pd.Series([5, 2, 5, 2, 5, 2, 5, None], dtype="Int64").astype(dtype)
    classes = SignificanceClassifier().fit(KINDS["pandas"](SMALL), y).classes_
    assert (classes.tolist(), classes.dtype.kind) == ([2, 5], "i")


def test_categories_of_text_are_classes():
    frame, y = KINDS["pandas"](SMALL), pd.Series(LABELS, dtype="category")
    assert SignificanceClassifier(selection="all").fit(frame, y).predict(frame).tolist() == LABELS


@each_kind
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output_keeps_the_types(kind, output):
    result = ReductSelector().set_output(transform=output).fit_transform(kind(SMALL), LABELS)
    assert isinstance(result, pd.DataFrame if output == "pandas" else pl.DataFrame)
    result = pl.DataFrame(result)
    assert result.dtypes == [pl.String, pl.Float64]
    assert result.rows() == SMALL.drop("flat").rows()


def test_a_frame_comes_back_as_it_came():
    frame = KINDS["pandas"](SMALL).astype({"color": "category"})
    pd.testing.assert_frame_equal(ReductSelector().fit_transform(frame, LABELS), frame.iloc[:, 1:])


@each_kind
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_an_empty_selection_warns_and_keeps_the_rows(kind, output):
    flat = kind(SMALL.select("flat"))
    with pytest.warns(UserWarning, match="No features were selected"):
        result = ReductSelector().set_output(transform=output).fit_transform(flat, LABELS)
    assert result.shape == (8, 0)


@pytest.mark.parametrize("kind", ["polars", "pandas"])
@pytest.mark.full
def test_a_grid_search_finds_that_both_columns_are_needed(kind):
    steps = [("select", SignificanceSelector()), ("model", SignificanceClassifier(selection="all"))]
    search = GridSearchCV(Pipeline(steps), {"select__top": [1, 2]}, cv=2, error_score="raise")
    search.fit(KINDS[kind](SMALL), LABELS)
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, 1.0]
    assert search.best_estimator_[-1].model_.attributes == ["color", "size"]


@pytest.mark.parametrize(
    ("estimator", "y", "words"),
    [
        (SignificanceSelector(method="best"), LABELS, "method='best'"),
        (SignificanceSelector(top=0), LABELS, "top must be"),
        (SignificanceSelector(method="shortlist", missing="ignore"), LABELS, "cannot apply"),
        (ReductSelector(categorical=["colour"]), LABELS, "Did you mean 'color'"),
        (ReductSelector(categorical=[3]), LABELS, "from 0 to 2"),
        (SignificanceClassifier(), ["a"] * 8, "only one class"),
        (SignificanceClassifier(), LABELS[:3], "8 rows and y has 3"),
        (SignificanceClassifier(), np.linspace(0, 1, 8), "continuous"),
    ],
)
def test_bad_input_is_an_rsql_error_and_a_value_error(estimator, y, words, refused):
    with refused(words) as caught:
        estimator.fit(SMALL, y)
    assert isinstance(caught.value, ValueError)
    with pytest.raises(NotFittedError):
        estimator.get_support()


def test_without_scikit_learn_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "rsql.sklearn")
    with pytest.raises(ImportError, match=r"rsql's folder, run: pip install '\.\[sklearn\]'"):
        importlib.import_module("rsql.sklearn")


def test_the_additive_selector_takes_a_number_and_an_order():
    cells = np.random.default_rng(0).normal(size=(200, 3))
    selector = AdditiveSelector(order_by=0).fit(cells, (cells[:, 2] > 0) + 0.5)
    assert (selector.get_support(indices=True).tolist(), selector.selection_.error) == ([2], None)


def test_case_54_tools_that_renumber_the_classes():
    X, y = np.repeat([0, 1], 20)[:, None], np.repeat([1, 2], 20)
    costly = SignificanceClassifier(classifier="bayes", selection="all", error_costs={(2, 1): 10})
    with pytest.raises(ValueError, match=r"no class 2.*renumber the classes from 0"):
        cross_val_predict(costly, X, y, method="predict_proba")
    assert "renumber" in (ROOT / "docs" / "sklearn.md").read_text()
