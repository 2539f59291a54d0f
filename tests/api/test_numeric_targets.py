"""A number as the target, in every call."""

import json
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests import reference
from tests.tables import additive, planted

FRAME = planted(0, 400, "number").drop("truth")


@pytest.mark.parametrize(
    ("values", "options", "task"),
    [
        (50, {}, "classification"),
        (51, {}, "regression"),
        (51, {"categorical": "y"}, "classification"),
        (51, {"task": "classification"}, "classification"),
        (2, {"task": "regression"}, "regression"),
    ],
)
def test_the_task(values, options, task, either_size_in_full):
    frame = pl.DataFrame({"x": [1, 2] * 102, "y": sorted(i % values for i in range(204))})
    assert rsql.table(frame, "y", **options).task == task


@pytest.mark.full
def test_rankings_and_reducts_use_five_quantile_classes(route):
    frame = FRAME.with_columns(pl.when(pl.col("u") < 2).then("class").alias("class"))
    edges = reference.quantile_edges(frame["class"].drop_nulls().to_list(), 5)
    cut = frame.with_columns(pl.Series("class", reference.encode(frame["class"], edges)))
    table, classed = rsql.table(frame, "class"), rsql.table(cut, "class")
    assert_frame_equal(table.significance().scores, classed.significance().scores)
    assert table.reduct() == classed.reduct()
    assert (
        table.positive_region(["shop", "x"])
        .drop("class")
        .equals(classed.positive_region(["shop", "x"]).drop("class"))
    )
    assert table.classes[0] == f"[-inf, {edges[0]})"
    assert len(table.classes) == 5
    assert any("5 quantile classes" in note for note in table.notes)
    assert any("no target value" in note for note in table.notes)


@pytest.mark.cases(quick=0, longer=1)
def test_fit_validate_and_analyze_mean_the_additive_model(either_size_in_full):
    table = rsql.table(FRAME, "class")
    model, found = table.fit(), table.analyze(folds=2)
    assert (model.classifier, model.classes) == ("additive", [])
    assert_frame_equal(found.models["additive"].terms(), model.terms())
    assert model.predict(FRAME).schema["prediction"] == pl.Float64
    validated = table.cross_validate(folds=2)
    assert validated.explained == pytest.approx(found.evaluations["additive"].explained)
    assert 0.2 < validated.explained < model.evaluate(FRAME).explained
    assert (validated.error, validated.confusion, validated.log_loss) == (None, None, None)
    assert f"all explain {found.selection.explained_all:.1%}" in repr(found)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ([*range(99), math.inf], ["infinite", "Drop those rows"]),
        ([-1e200, *range(99)], ["infinite", "Drop those rows"]),
        ([3.5] * 100, ["constant", "another target"]),
        (pl.Series([None] * 100, dtype=pl.Float64), ["no values"]),
        (["a", "b"] * 50, ["target of numbers", "leave task out"]),
    ],
)
def test_bad_targets(target, words, either_size_in_full, refused):
    frame = pl.DataFrame({"x": [1, 2] * 50, "y": target}, strict=False)
    with refused(*words):
        rsql.table(frame, "y", task="regression").fit()


def test_what_is_for_classes_only(refused):
    table, model = rsql.table(FRAME, "class"), additive("number")
    for call, words in (
        (lambda: table.fit(classifier="bayes"), ["predicts classes", "task='classification'"]),
        (table.fit_neighbors, ["predicts classes", "additive"]),
        (lambda: table.fit(bias={1: 1}), ["'bias'", "Leave it out"]),
        (lambda: table.cross_validate(pairs=True), ["'pairs'", "Leave it out"]),
        (lambda: table.fit_additive(error_costs="balanced"), ["for classes", "Leave them out"]),
        (lambda: table.fit_additive(link="log"), ["negative", "link='identity'"]),
        (lambda: model.predict(FRAME, probabilities=True), ["a number", "Leave them out"]),
        (lambda: model.to_sql("t", likelihoods=True), ["a number", "Leave them out"]),
        (
            lambda: model.evaluate(FRAME.with_columns(pl.col("class") / 0)),
            ["infinite", "finite number"],
        ),
    ):
        with refused(*words):
            call()


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e40)])
@pytest.mark.full
def test_the_targets_units_do_not_matter(shift, scale):
    moved = FRAME.with_columns(pl.col("class") * scale + shift)
    plain, found = (
        rsql.table(each, "class").fit_additive(link="identity").predict(FRAME)["prediction"]
        for each in (FRAME, moved)
    )
    np.testing.assert_allclose((found - shift) / scale, plain, atol=1e-3)


@pytest.mark.full
def test_the_commands(run, tmp_path):
    data, model, report = (tmp_path / name for name in ("rows.csv", "model.json", "report.html"))
    FRAME.write_csv(data)
    shown = run("analyze", data, "-t", "class", "--folds", 2, "--html", report)
    assert "additive model" in shown.out
    assert "explained" in shown.out
    assert "A prediction is off by" in report.read_text()
    assert "quantile classes" in run("rank", data, "-t", "class").err
    assert run("fit", data, "-t", "class", "-o", model, "--interactions", 0).status == 0
    header = run("predict", model, data, "--contributions").out.splitlines()[0]
    assert "prediction,contribution_x" in header
    found = json.loads(run("evaluate", model, data, "--json").out)
    assert found["rmse"] == pytest.approx(rsql.load(model).evaluate(FRAME).rmse)
    assert "mean predicted" in run("evaluate", model, data).out
