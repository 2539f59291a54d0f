"""Boosted trees, as one would fit them from a file."""

from __future__ import annotations

import lightgbm
import pandas as pd

from benchmarks.jobs import TARGET


def fit(path: str, target: str = TARGET) -> list[str]:
    """100 rounds. Returns the columns, by their gain."""
    rows, labels = _loaded(path, target)
    model = lightgbm.LGBMClassifier(n_estimators=100, importance_type="gain", verbose=-1)
    return list(rows.columns[model.fit(rows, labels).feature_importances_.argsort()[::-1]])


def validate_and_fit(path: str, task: str, target: str = TARGET) -> list[str]:
    """What a user does in place of `analyze`: five folds of 100 rounds, and one more fit. Returns
    the columns, by their gain."""
    rows, labels = _loaded(path, target)
    options = {"objective": "regression", "verbose": -1}
    if task == "classification":
        labels, classes = pd.factorize(labels)
        many = {"objective": "multiclass", "num_class": len(classes)}
        options |= many if len(classes) > 2 else {"objective": "binary"}
    data = lightgbm.Dataset(rows, labels, free_raw_data=False)
    lightgbm.cv(options, data, 100, nfold=5, stratified=task == "classification")
    gains = lightgbm.train(options, data, 100).feature_importance("gain")
    return list(rows.columns[gains.argsort()[::-1]])


def _loaded(path: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    rows = pd.read_parquet(path)
    labels = rows.pop(target)
    times = rows.select_dtypes(["datetime", "datetimetz"])
    rows = rows.astype(dict.fromkeys(times, "int64"))
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), labels
