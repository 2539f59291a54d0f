"""Other ways to choose columns. Each gives a split's columns, best first."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from benchmarks import learners
from benchmarks.real import Split


def mutual_information(split: Split) -> list[str]:
    """scikit-learn's, with symbols as discrete and gaps filled by the median."""
    train, y, _ = learners.tables(split)
    is_symbol = [isinstance(dtype, pd.CategoricalDtype) for dtype in train.dtypes]
    coded = train.apply(lambda c: c.cat.codes if c.dtype == "category" else c.fillna(c.median()))
    measure = mutual_info_regression if split.task == "regression" else mutual_info_classif
    return _best_first(train, measure(coded, y, discrete_features=is_symbol, random_state=0))


def mrmr(split: Split) -> list[str]:
    """Peng, Long and Ding's: mutual information with the target, less its mean with those chosen,
    on ten quantile bins."""
    train, y, _ = learners.tables(split)
    coded = {name: _codes(train[name]) for name in train}
    target = _codes(pd.Series(y))
    relevance = {name: mutual_info_score(target, codes) for name, codes in coded.items()}
    redundancy, chosen = dict.fromkeys(coded, 0.0), []
    while redundancy:
        chosen.append(
            max(redundancy, key=lambda n: relevance[n] - redundancy[n] / (len(chosen) or 1))
        )
        del redundancy[chosen[-1]]
        for name in redundancy:
            redundancy[name] += mutual_info_score(coded[name], coded[chosen[-1]])
    return chosen


def lightgbm_gain(split: Split) -> list[str]:
    gains = learners.fitted_lightgbm(split).booster_.feature_importance("gain")
    return _best_first(split.train.drop("target"), gains)


def _codes(values: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 10:
        values = pd.qcut(values, 10, duplicates="drop")
    return pd.factorize(values)[0]


def _best_first(table: pd.DataFrame, scores: np.ndarray) -> list[str]:
    return [table.columns[place] for place in np.argsort(-scores, kind="stable")]
