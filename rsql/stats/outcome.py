"""How a classifier did on some rows."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rsql.encoding.attribute import Codes, Floats
from rsql.scoring.form import TIE


class Outcome(NamedTuple):
    """`cells` has `label` (the canonical actual class), `chosen` (a class number) and `n`.

    For two classes, `concordant` counts the pairs of rows, one of each class, that the scores put
    in the right order; a tie counts half.
    """

    cells: pl.DataFrame
    concordant: float | None = None


def concordant_pairs(scores: Floats, is_second: Codes, weights: Codes | Floats) -> float:
    margins = np.floor((scores[:, 1] - scores[:, 0]) / TIE + 0.5)
    distinct, ranks = np.unique(margins, return_inverse=True)
    second = np.bincount(ranks, weights * is_second, len(distinct))
    first = np.bincount(ranks, weights * (1 - is_second), len(distinct))
    return float(second @ (np.cumsum(first) - first / 2))
