"""What the estimators share: opening scikit-learn's `X` and `y` as a table, and naming the chosen
columns."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    _check_feature_names_in,
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from rsql._util import checks
from rsql.api.table import DecisionTable, table
from rsql.encoding.columns import is_missing
from rsql.errors import RsqlError

Columns = str | int | Iterable[str | int]
ARRANGING = ("order_by", "group_by")
TABLE_OPTIONS = {"categorical", "bins", "binning", "special_values", "derive", *ARRANGING}

STAND_IN = "constant"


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


class NoColumns(np.ndarray):
    """What a selector gives if it keeps nothing. Any other empty array is refused, as scikit-learn
    expects."""


def is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def checked(X: Any) -> Any:
    """A frame as it is, and anything else as a dense array of two dimensions."""
    if isinstance(X, pl.DataFrame) or is_pandas(X):
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        # NumPy would turn the numbers beside the text into text.
        X = np.array(X, dtype=object)
    fewest = 0 if isinstance(X, NoColumns) else 1
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_features=fewest)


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
        return pl.Series([None if is_missing(v) else str(v) for v in values], dtype=pl.String)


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


def weights(given: Any, n_rows: int) -> pl.Series:
    found = np.asarray(given, np.float64)
    if found.shape not in ((), (n_rows,)):
        raise InputError(
            f"X has {n_rows:,} rows, and sample_weight has the shape {found.shape}. Give each row "
            "one weight."
        )
    if not found.any():
        raise InputError("Every sample_weight is zero. Give some rows a weight above zero.")
    return pl.Series(np.broadcast_to(found, n_rows).copy())


def has_fractions(values: pl.Series) -> bool:
    if not values.dtype.is_float():
        return False
    values = values.fill_nan(None)
    return (values.is_infinite() | (values != values.floor())).any()


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that learns from a `DecisionTable`, and chooses some of its attributes."""

    categorical: Columns

    @property
    def _task(self) -> str:
        return "classification"

    @property
    def _counts_rows(self) -> bool:
        """Whether a sample weight is how often a row occurred."""
        return True

    def _parameters(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _own_notes(self) -> list[str]:
        return []

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        """Set the fitted attributes, and give the names of the chosen columns. `weight` names the
        column of sample weights."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            A NumPy array, or a pandas or Polars frame, with text and missing values as they are. An
            array's columns are named `x0`, `x1` and so on.
        y : array-like of shape (n_rows,)
            The classes, or the numbers to predict. Rows with none are dropped.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row matters. The papers' methods count rows, so for them it is a whole
            number: how often the row occurred. By default all matter alike.

        Returns
        -------
        self
        """
        self.__dict__.pop("support_", None)
        X = checked(X)
        classes = labels(y, len(X), is_number=self._task != "classification")
        task = "regression" if self._task == "auto" and has_fractions(classes) else self._task
        validate_data(self, X, skip_check_array=True)
        names, target = self._names(), self._unused_name("y")
        frame = with_column(take(X, range(len(names)), names), target, classes)
        if not names:  # An earlier step has kept no column, and a table needs one.
            frame = with_column(frame, STAND_IN, pl.zeros(len(X), eager=True))
        weight = None if sample_weight is None else self._unused_name("sample_weight")
        if weight:
            frame = with_column(frame, weight, weights(sample_weight, len(X)))
        with input_errors():
            options = self._parameters(TABLE_OPTIONS & self.get_params().keys())
            given = checks.several(options["categorical"])
            options["categorical"] = [self._name("categorical", each) for each in given]
            for option in ARRANGING:  # Rows come from a splitter, so no time is guessed.
                named = options.get(option)
                options[option] = None if named is None else self._name(option, named)
            options["weight"] = weight if self._counts_rows else None
            with table(frame, target, task=task, **options) as opened:
                chosen = set(self._learn(opened, weight))
                self.notes_ = [*opened.notes, *self._own_notes()]
        self.support_ = np.array([name in chosen for name in names], bool)
        return self

    def get_support(self, indices: bool = False) -> NDArray[Any]:
        """Tell which columns were chosen.

        Parameters
        ----------
        indices : bool, default False
            Whether to give their positions in place of a mask.

        Returns
        -------
        ndarray
            A boolean for each column of `X`, or the positions.
        """
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the chosen columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of all the columns. By default those that `fit` saw.

        Returns
        -------
        ndarray of str
            The names, in their order in `X`.
        """
        support = self.get_support()
        return np.asarray(_check_feature_names_in(self, input_features)[support], dtype=object)

    def _names(self) -> list[str]:
        return list(_check_feature_names_in(self))

    def _name(self, option: str, column: object) -> str:
        """The column that an option gives by name or by position."""
        names = self._names()
        if isinstance(column, Integral):
            return names[checks.whole(f"A position in {option}", column, 0, len(names) - 1)]
        return checks.name(option, column, names)

    def _checked(self, X: Any) -> Any:
        """New data, which must have the columns that `fit` saw."""
        check_is_fitted(self)
        return validate_data(self, checked(X), skip_check_array=True, reset=False)

    def _chosen(self, X: Any) -> Any:
        """A frame of the chosen columns of a checked `X`."""
        places = self.get_support(indices=True).tolist()
        return take(X, places, self.get_feature_names_out().tolist())

    def _unused_name(self, wanted: str) -> str:
        taken = {name.lower() for name in self._names()}
        while wanted in taken:
            wanted += "_"
        return wanted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags
