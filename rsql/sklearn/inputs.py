"""scikit-learn's `X` and `y` as the frames that rsql reads, and its errors as scikit-learn's."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.utils.validation import check_array, column_or_1d

from rsql.encoding.columns import is_pandas_missing
from rsql.errors import RsqlError


class InputError(RsqlError, ValueError):
    """An `RsqlError` that scikit-learn knows for bad input."""


@contextmanager
def input_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RsqlError as error:
        raise InputError(str(error), sql=error.sql) from error


def is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def checked(X: Any) -> Any:
    """A frame as it is, and anything else as a dense array of two dimensions."""
    if isinstance(X, pl.DataFrame) or is_pandas(X):
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        # NumPy would turn the numbers beside the text into text.
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False)


def take(X: Any, places: Sequence[int], names: Sequence[str]) -> Any:
    """These columns of a checked `X` under these names: pandas for pandas, and else Polars."""
    if is_pandas(X):
        return X.iloc[:, list(places)].set_axis(list(names), axis=1)
    columns = [X.to_series(p) if isinstance(X, pl.DataFrame) else series(X[:, p]) for p in places]
    if not columns:
        return pl.DataFrame(height=len(X))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def with_column(frame: Any, name: str, values: pl.Series) -> Any:
    """The frame with one more column, matched by position and not by index."""
    if is_pandas(frame):
        # Backed by Arrow, whole numbers stay whole beside a missing value.
        added = values.to_pandas(use_pyarrow_extension_array=True)
        return frame.assign(**{name: added.array})
    return frame.hstack([values.alias(name)]) if frame.width else values.to_frame(name)


def series(values: Any) -> pl.Series:
    """A column in the type that its values share, or else as text."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values = values.astype(object)
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        return pl.Series([None if _is_missing(v) else str(v) for v in values], dtype=pl.String)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or is_pandas_missing(value)


def labels(y: Any, n_rows: int, *, is_number: bool) -> pl.Series:
    """The class or number of each row, null where it is missing."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Give the target.")
    if not isinstance(y, pl.Series) and not (hasattr(y, "iloc") and y.ndim == 1):
        y = column_or_1d(np.array(y, dtype=object) if isinstance(y, list | tuple) else y, warn=True)
    found = y if isinstance(y, pl.Series) else series(y)
    if len(found) != n_rows:
        raise InputError(f"X has {n_rows:,} rows and y has {len(found):,}. Give each row a target.")
    if not is_number and has_fractions(found):
        raise InputError("Unknown label type: y is continuous. Use AdditiveRegressor.")
    return found.fill_nan(None) if found.dtype.is_float() else found


def has_fractions(values: pl.Series) -> bool:
    if not values.dtype.is_float():
        return False
    values = values.fill_nan(None)
    return (values.is_infinite() | (values != values.floor())).any()
