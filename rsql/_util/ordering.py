"""Ranking by score, so that rounding never decides an order."""

import numpy as np
from numpy.typing import ArrayLike

TIE = 1e-12


def best_first(scores: ArrayLike) -> list[int]:
    """Indices from the highest score down. Scores within `TIE` tie, and the earlier one wins."""
    values = np.asarray(scores, np.float64)
    order = np.argsort(-values, kind="stable")
    levels = np.cumsum(np.diff(values[order], prepend=np.inf) < -TIE)
    return order[np.lexsort((order, levels))].tolist()  # type: ignore[no-any-return]
