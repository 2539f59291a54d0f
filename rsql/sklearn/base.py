"""What the estimators share: opening `X` and `y` as a table, and naming the chosen columns."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from rsql._util import checks
from rsql.api.table import DecisionTable, table
from rsql.sklearn import inputs

Columns = str | int | Iterable[str | int]
TABLE_OPTIONS = {"categorical", "bins", "binning", "special_values"}


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that learns from a `DecisionTable`, and chooses some of its attributes."""

    categorical: Columns

    @property
    def _task(self) -> str:
        return "classification"

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        """Set the fitted attributes, and give the names of the chosen columns."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            A NumPy array, or a pandas or Polars frame, with text and missing values as they are. An
            array's columns are named `x0`, `x1` and so on.
        y : array-like of shape (n_rows,)
            The classes, or the numbers to predict. Rows with none are dropped.

        Returns
        -------
        self
        """
        self.__dict__.pop("support_", None)
        X = inputs.checked(X)
        classes = inputs.labels(y, len(X), is_number=self._task != "classification")
        task = (
            "regression" if self._task == "auto" and inputs.has_fractions(classes) else self._task
        )
        validate_data(self, X, skip_check_array=True)
        names = self._names()
        target = self._unused_name("y")
        frame = inputs.with_column(inputs.take(X, range(len(names)), names), target, classes)
        with inputs.input_errors():
            given = [self._name("categorical", each) for each in checks.several(self.categorical)]
            options = {name: getattr(self, name) for name in TABLE_OPTIONS if hasattr(self, name)}
            options["categorical"] = given
            with table(frame, target, task=task, **options) as opened:
                chosen = set(self._learn(opened))
                self.notes_ = opened.notes
        self.support_ = np.array([name in chosen for name in names])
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
        return validate_data(self, inputs.checked(X), skip_check_array=True, reset=False)

    def _chosen(self, X: Any) -> Any:
        """A frame of the chosen columns of a checked `X`."""
        places = self.get_support(indices=True).tolist()
        return inputs.take(X, places, self.get_feature_names_out().tolist())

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
