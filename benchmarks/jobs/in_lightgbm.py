"""Boosted trees, as one would fit them from a file."""

from __future__ import annotations

import lightgbm
import pandas as pd

from benchmarks.jobs import TARGET


def fit(path: str, target: str = TARGET) -> list[str]:
    """100 rounds. Returns the columns, by their gain."""
    rows = pd.read_parquet(path)
    labels = rows.pop(target)
    times = rows.select_dtypes(["datetime", "datetimetz"])
    rows = rows.astype(dict.fromkeys(times, "int64"))
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(n_estimators=100, importance_type="gain", verbose=-1)
    return list(rows.columns[model.fit(rows, labels).feature_importances_.argsort()[::-1]])
