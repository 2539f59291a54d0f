"""Fitting, choosing attributes, costs and explanations."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import rsql
from tests import reference
from tests.tables import CHURN, alternating, data, messy, needs_shared


def labelled(seed):
    return messy(seed).drop_nulls("class")


@pytest.mark.cases(quick=4)
@pytest.mark.parametrize("seed", range(4))
def test_likelihoods_follow_the_paper(seed, either_size):
    frame = labelled(seed)
    wanted = reference.Table(frame)
    scored = (
        rsql.table(frame, "class")
        .fit(classifier="likelihood", selection="all")
        .predict(frame, likelihoods=True)
    )
    for index, row in enumerate(scored.to_dicts()[:25]):
        totals = reference.likelihoods(wanted, wanted.names, index)
        assert {label: row[f"likelihood_{label}"] for label in totals} == pytest.approx(totals)
        assert totals[row["prediction"]] == pytest.approx(max(totals.values()))


@pytest.mark.parametrize("seed", range(3))
def test_bayes_multiplies_each_values_shrunken_shares(seed):
    frame = labelled(seed)
    is_class = frame["class"].to_dummies().select(pl.all().cast(pl.Float64)).to_numpy()
    wanted = prior = is_class.mean(axis=0)
    for column in reference.Table(frame).columns.values():
        is_alike = np.equal.outer(*[np.array(list(map(str, column)), object)] * 2)
        wanted = wanted * (is_alike @ is_class + 2 * prior) / prior
    model = rsql.table(frame, "class").fit(classifier="bayes", selection="all")
    found = model.predict(frame, probabilities=True).select("^probability_.*$").to_numpy()
    assert found == pytest.approx(wanted / wanted.sum(axis=1, keepdims=True))


def test_one_good_row_is_no_sign_of_risk():
    frame = pl.DataFrame({"x": ["common"] * 1000 + ["rare"], "y": ["bad"] * 30 + ["good"] * 971})
    model = rsql.table(frame, "y").fit(classifier="bayes", selection="all")
    chance = model.predict(frame[-1:], probabilities=True)["probability_bad"].item()
    assert chance == pytest.approx(0.02, abs=0.001)


def test_bayes_says_when_its_probabilities_are_tilted():
    table = rsql.table(labelled(0), "class")
    for options in ({}, {"error_costs": "balanced"}, {"bias": {"c0": 1}}):
        notes = table.fit(classifier="bayes", top=2, **options).notes
        assert any("tilt" in note for note in notes) == bool(options)


@pytest.mark.parametrize(
    "options",
    [
        {"classifier": "likelihood"},
        {"classifier": "bayes"},
        {"pairs": True},
        {"error_costs": "balanced"},
    ],
)
def test_contributions_sum_to_the_likelihoods(options):
    model = rsql.table(messy(1), "class").fit(top=4, **options)
    rows = messy(2)[:6].with_columns(word=pl.Series(["unseen", None, "w1", "w2", "w3", "w4"]))
    for index, row in enumerate(model.predict(rows, likelihoods=True).to_dicts()):
        for given in (row, rows[index]):
            sums = dict(
                model.explain(given).group_by("class").agg(pl.col("contribution").sum()).rows()
            )
            assert sums == pytest.approx(
                {label: row[f"likelihood_{label}"] for label in model.classes}
            )


def test_explain_shows_the_value(refused):
    model = rsql.table(alternating(x=["red", "blue"] * 20), "class").fit(classifier="likelihood")
    assert model.explain({"x": "red"}).rows() == [("x", "red", "a", 1), ("x", "red", "b", 0)]
    assert model.explain({"x": "new"}).rows() == [("x", "new", "a", 0), ("x", "new", "b", 0)]
    with refused("exactly one row"):
        model.explain(pl.DataFrame({"x": ["red", "blue"]}))


def test_ties_go_to_the_more_frequent_class_then_the_first_label():
    unseen = pl.DataFrame({"x": ["new"]})
    for labels, winner in ((["b", "b", "a"], "b"), (["b", "a", "B"], "B"), ([2, 10, 3], 10)):
        model = rsql.table(pl.DataFrame({"x": ["p", "q", "r"], "y": labels}), "y").fit(
            classifier="likelihood", selection="all"
        )
        assert model.predict(unseen)["prediction"][0] == winner


def test_bias_adds_once_for_each_supporting_attribute():
    frame = alternating(x=["p", "q"] * 20, z=["p", "q"] * 20)
    model = rsql.table(frame, "class").fit(
        classifier="likelihood", selection="all", bias={"b": 0.25}
    )
    rows = pl.DataFrame({"x": ["q", "p", "p"], "z": ["q", "q", "p"]})
    assert model.predict(rows, likelihoods=True)["likelihood_b"].to_list() == [2.5, 1.25, 0]


def test_top_attributes_and_ignoring_missing():
    table = rsql.table(CHURN, "churned")
    assert table.fit(classifier="likelihood", top=2).attributes == ["contract", "support_calls"]
    assert table.fit(classifier="likelihood", attributes=["plan", "age"]).attributes == [
        "age",
        "plan",
    ]
    ignoring = table.fit(classifier="likelihood", attributes="survey_score", missing="ignore")
    assert ignoring.explain({"survey_score": None})["contribution"].to_list() == [0, 0]
    assert (
        table.fit(classifier="likelihood", attributes="survey_score")
        .explain({"survey_score": None})["contribution"]
        .sum()
        > 0
    )


def rare_positives(rows=30_000):
    random = np.random.default_rng(0)
    is_positive = random.random(rows) < 0.01
    signal = {f"s{i}": random.normal(size=rows) + 1.5 * is_positive for i in range(3)}
    return pl.DataFrame({**signal, "noise": random.random(rows), "fraud": is_positive})


@pytest.mark.parametrize("classifier", ["likelihood", "bayes"])
@pytest.mark.full
def test_balanced_costs_find_a_class_of_one_percent(classifier):
    table = rsql.table(rare_positives(), "fraud")
    found = table.cross_validate(folds=3, classifier=classifier, error_costs="balanced")
    assert found.balanced_error < 0.16
    assert found.penalty == pytest.approx(found.balanced_error)


def test_the_empty_model_names_the_majority_and_says_so():
    frame = rare_positives(4000).select("noise", "fraud")
    model = rsql.table(frame, "fraud").fit(classifier="likelihood")
    assert (model.attributes, "most frequent" in model.notes[0]) == ([], True)
    assert model.predict(frame)["prediction"].to_list() == [False] * 4000
    assert any("never predicted" in note for note in model.evaluate(frame).notes)
    assert model.explain({})["attribute"].to_list() == [None, None]


def test_costs_lower_the_penalty_among_several_classes():
    frame = messy(5, 900).drop_nulls("class")
    table, costs = rsql.table(frame, "class"), {("c0", "c1"): 20, ("c1", "c2"): 8}

    def penalty(model):
        return np.mean(
            [
                costs.get(pair, pair[0] != pair[1])
                for pair in model.predict(frame).select("class", "prediction").rows()
            ]
        )

    tuned = table.fit(classifier="likelihood", top=2, error_costs=costs)
    assert len(table.classes) > 2
    assert tuned.evaluate(frame).penalty == pytest.approx(penalty(tuned))
    assert penalty(tuned) < 0.8 * penalty(table.fit(classifier="likelihood", top=2))


def test_pairs_learn_what_single_attributes_cannot(either_size):
    bits = np.random.default_rng(0).integers(0, 2, (400, 4))
    table = rsql.table(pl.DataFrame(bits).with_columns(y=bits[:, 0] ^ bits[:, 2]), "y")
    assert table.fit(classifier="likelihood", pairs=True).attributes == ["column_0", "column_2"]
    assert table.cross_validate(classifier="likelihood", folds=2, pairs=True).error == 0


@pytest.mark.full
def test_evaluation_equals_scikit_learn():
    model = rsql.table(CHURN, "churned").fit(classifier="likelihood", top=3)
    found, scored = model.evaluate(CHURN), pl.DataFrame(model.predict(CHURN, likelihoods=True))
    actual, predicted = scored["churned"], scored["prediction"]
    margin = (scored["likelihood_yes"] - scored["likelihood_no"]).round(9)
    assert found.error == pytest.approx(1 - metrics.accuracy_score(actual, predicted))
    assert found.balanced_error == pytest.approx(
        1 - metrics.balanced_accuracy_score(actual, predicted)
    )
    assert found.auc == pytest.approx(metrics.roc_auc_score(actual, margin))
    assert found.baseline_error == pytest.approx((actual == "yes").mean())
    assert (
        found.confusion["count"].to_list()
        == metrics.confusion_matrix(actual, predicted).ravel().tolist()
    )
    assert found.per_class["precision"].to_list() == pytest.approx(
        metrics.precision_score(actual, predicted, average=None)
    )


def test_evaluation_counts_weights_and_unknown_classes(refused):
    frame = alternating(x=["p", "q"] * 20, w=[1] * 40)
    model = rsql.table(frame, "class", weight="w").fit(classifier="likelihood")
    later = pl.DataFrame(
        {"x": ["p", "p", "q", "q"], "class": ["a", "b", "new", None], "w": [6, 1, 3, 2]}
    )
    found = model.evaluate(later)
    assert (found.n_rows, found.error, len(found.notes)) == (10, 0.4, 2)
    with refused("none of the model's classes"):
        model.evaluate(later.with_columns(pl.col("class").str.to_uppercase()))


@pytest.mark.parametrize(
    "convert", [pl.DataFrame, pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas]
)
def test_columns_match_by_name_and_by_plain_meaning(convert, refused):
    model = rsql.table(alternating(n=[1, 2] * 20, word=["7", "8"] * 20), "class").fit(
        classifier="likelihood", selection="all"
    )

    def predict(output="prediction", **columns):
        result = model.predict(convert(pl.DataFrame(columns)), output=output)
        return pl.DataFrame(result.collect() if isinstance(result, pl.LazyFrame) else result)[
            output
        ].to_list()

    assert predict(extra=[0, 0], word=["8", "7"], n=[2.0, 1.0]) == ["b", "a"]
    assert predict(word=[float("nan")], n=[2]) == predict(word=["8"], n=[None]) == ["b"]
    assert predict(output="^.*$", word=["7"], n=[1]) == ["a"]
    with refused("'word'", "held text", "Cast"):
        predict(word=[7], n=[1])
    with refused("'n'", "holds text"):
        predict(word=["7"], n=["1"])
    with refused("needs the column 'word'", "Did you mean 'words'"):
        predict(words=["7"], n=[1])
    with refused("never overwritten", "output"):
        predict(word=["7"], n=[1], Prediction=["mine"])
    with refused("not probabilities", "'bayes'"):
        model.predict(convert(alternating()), probabilities=True)


@pytest.mark.parametrize("classifier", ["likelihood", "bayes"])
def test_automatic_selection_sees_weighted_rows_as_their_repeats(classifier):
    frame = pl.DataFrame({"x": list("aabb"), "w": [900, 100, 100, 900], "y": [0, 1, 0, 1]})
    table = rsql.table(frame, "y", weight="w")
    assert table.fit(classifier=classifier).attributes == ["x"]
    assert table.cross_validate(classifier=classifier, folds=2).error == pytest.approx(0.1)


def test_durations_mean_the_same_in_parquet(tmp_path):
    spans = pl.int_range(40, eager=True).cast(pl.Duration("ms"))
    frame = pl.DataFrame({"span": spans, "y": np.arange(40) // 20})
    frame.write_parquet(tmp_path / "t.parquet")
    assert (
        rsql.table(frame, "y")
        .fit(classifier="likelihood", top=1)
        .evaluate(tmp_path / "t.parquet")
        .error
        == 0
    )


@needs_shared
@pytest.mark.full
def test_pairs_of_the_leading_attributes_reach_the_papers_error_on_dna():
    frame = data("dna.csv").sample(fraction=1, shuffle=True, seed=0)
    table, tested = rsql.table(frame[1000:], "class"), frame[:1000]
    by_the_bar = table.fit(classifier="likelihood", pairs=True, selection="paper")
    assert any(note.startswith("'pos_30': in 59 of") for note in by_the_bar.notes)
    leading = table.significance().scores["attribute"][:18].to_list()
    evenly = table.fit(classifier="likelihood", pairs=True, attributes=leading)
    assert not any("selected pairs" in note for note in evenly.notes)
    assert evenly.evaluate(tested).error < 0.07 < 0.15 < by_the_bar.evaluate(tested).error
