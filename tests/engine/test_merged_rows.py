"""A model's passes give the same whether they run in SQL or on merged rows."""

import numpy as np
import polars as pl
import pytest

import rsql
from rsql import limits
from rsql.engine import in_sql

ROUTES = {"sql": 0, "merged": 10**6}

# A line differs from row to row, so only steps let rows merge.
STEPS = {"x": [-1, 0, 0.5, 1], "level": [1, 2, 3]}


def rows(seed, task):
    random = np.random.default_rng(seed)
    x, level = random.normal(size=900), random.integers(0, 4, 900)
    word = random.choice(["a", "A", "b"], 900)
    score = x + level * (word == "a") + random.logistic(size=900)
    x[::17], x[5::11] = np.nan, -9
    target = score if task == "number" else np.digitize(score, [0.5, 2][: task - 1])
    frame = pl.DataFrame({"x": x, "level": level, "word": word, "y": target, "w": level % 3 + 1})
    return frame.with_columns(y=pl.when(pl.int_range(900) % 50 > 0).then("y"))


@pytest.mark.cases(quick=1, longer=3)
@pytest.mark.parametrize("task", [2, 3, "number"])
@pytest.mark.full
def test_every_route_gives_the_same_model_and_figures(task, monkeypatch, as_if_large, queries):
    monkeypatch.setattr(limits, "ADDITIVE_ROWS", 500)
    frame, found, scans = rows(len(str(task)), task), {}, {}
    for route, joint in ROUTES.items():
        monkeypatch.setattr(in_sql, "JOINT_CELLS", joint)
        table = rsql.table(frame, "y", weight="w", special_values={"x": [-9]}, edges=STEPS)
        before = len(queries())
        model, judged = table.fit_additive(), table.cross_validate(classifier="additive", folds=2)
        scans[route] = sum("rsql_score_0" in query for query in queries()[before:])
        scores = model.predict(frame, probabilities=task != "number").drop(frame.columns)
        shifted = model.drift(frame[:300])["psi"]
        found[route] = [*scores.to_numpy().ravel(), *shifted, judged.explained, judged.n_rows]
    assert scans["sql"] > 0
    assert scans["merged"] == (scans["sql"] if task == "number" else 0)
    assert found["merged"] == pytest.approx(found["sql"], abs=1e-7)
