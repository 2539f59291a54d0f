"""The column that says how often each row occurred."""

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Codes
from rsql.encoding.columns import Column
from rsql.errors import RsqlError


def weighed(frame: pl.DataFrame, weight: Column | None) -> tuple[pl.DataFrame, Codes]:
    """The rows that occurred at all, and how often."""
    if weight is None:
        return frame, np.ones(len(frame), np.int64)
    weights = frame[weight.value_alias].cast(pl.Float64)
    is_whole = (weights.is_between(0, 9e15) & (weights == weights.floor())).fill_null(False)
    check_weights(weight, weights.filter(~is_whole))
    return frame.filter(weights > 0), weights.filter(weights > 0).to_numpy().astype(np.int64)


def check_weights(weight: Column, bad: pl.Series) -> None:
    if len(bad):
        found = "a missing value" if bad[0] is None else f"{bad[0]:g}"
        raise RsqlError(
            f"The weight {weight.name!r} holds {found}. A weight says how often a row occurred, "
            "so it must be a whole number from 0 up: round or fill it first."
        )


def check_row_count(rows: float) -> None:
    if rows > limits.MAX_ROWS:
        raise RsqlError(f"The weights add up to more than {limits.MAX_ROWS:,}. Scale them down.")
