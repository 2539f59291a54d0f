"""pandas with scikit-learn or scikit-rough."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.feature_selection import mutual_info_classif

from benchmarks.jobs import TARGET, Edges


def information(path: str, edges: Edges) -> dict[str, float]:
    names, values, classes = _coded(path, edges)
    gains = mutual_info_classif(values, classes, discrete_features=True)
    return dict(zip(names, gains.tolist(), strict=True))


def greedy_reduct(path: str, edges: Edges) -> list[str]:
    from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic
    from skrough.disorder_measures import entropy

    names, values, classes = _coded(path, edges)
    (found,) = get_approx_reduct_greedy_heuristic(
        values, classes, disorder_fun=entropy, epsilon=0.0, seed=0
    )
    return [names[index] for index in found.attrs]


def _coded(path: str, edges: Edges) -> tuple[list[str], np.ndarray, np.ndarray]:
    frame = pd.read_parquet(path)
    classes = pd.factorize(frame.pop(TARGET))[0]
    codes = [
        np.digitize(column, edges[name]) if name in edges else pd.factorize(column)[0]
        for name, column in frame.items()
    ]
    return list(frame.columns), np.array(codes).T, classes
