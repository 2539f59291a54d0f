"""scikit-learn's naive Bayes on all attributes, as the mark for accuracy."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB

from benchmarks.workloads import TARGET

BINS = 10


def error(path: Path, numeric: Collection[str], folds: int) -> float:
    """With equal-width bins learnt inside each fold. Missing is a value of its own."""
    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    classes, wrong = pd.factorize(frame.pop(TARGET))[0], 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(StratifiedKFold(folds, shuffle=True, random_state=0).split(frame, classes))
    for train, test in splits:
        codes = np.column_stack(
            [
                _bins(column, train) if name in numeric else pd.factorize(column)[0] + 1
                for name, column in frame.items()
            ]
        )
        # A category is counted only if some row has it, so that smoothing adds none.
        codes = np.apply_along_axis(lambda each: pd.factorize(each)[0], 0, codes)
        model = CategoricalNB(min_categories=codes.max(axis=0) + 1)
        model.fit(codes[train], classes[train])
        wrong += int(np.sum(model.predict(codes[test]) != classes[test]))
    return wrong / len(classes)


def _bins(column: pd.Series, train: np.ndarray) -> np.ndarray:
    values = column.to_numpy(float)
    edges = np.linspace(np.nanmin(values[train]), np.nanmax(values[train]), BINS + 1)[1:-1]
    return np.where(np.isnan(values), BINS, np.digitize(values, edges))
