"""The column that says how often each row occurred, and the one that says how much it matters."""

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import MISSING, Attribute, Codes
from rsql.encoding.columns import Column
from rsql.errors import RsqlError

# Beyond these, a sample weight's square would overflow or vanish.
LIGHTEST, HEAVIEST = 1e-100, 1e100
_NEGATIVE, _USABLE, _TOO_HEAVY = 1, 3, 4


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


def weight_ranges(column: Column) -> Attribute:
    return Attribute(column, (0.0, LIGHTEST, HEAVIEST))


def check_sample_weights(column: Column, codes: Codes) -> None:
    """`codes` are those of `weight_ranges` that labelled rows have."""
    faults = {MISSING: "a missing value", _NEGATIVE: "a negative value", _TOO_HEAVY: "a huge value"}
    found = [fault for code, fault in faults.items() if code in codes]
    if found or (len(codes) and _USABLE not in codes):
        raise RsqlError(
            f"The sample_weight {column.name!r} holds {found[0] if found else 'only zeros'}. Give "
            f"each row a weight from 0 to {HEAVIEST:g}, not all 0, or drop the row."
        )
