"""The additive model as a scikit-learn classifier and regressor."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from rsql.api.table import DecisionTable
from rsql.sklearn.base import Columns
from rsql.sklearn.predictors import ModelClassifier, ModelEstimator


class AdditiveClassifier(ModelClassifier):
    """`DecisionTable.fit_additive` for classes.

    Parameters
    ----------
    interactions : int or "auto", default "auto"
        The most terms of two or more attributes. "auto" allows 30.
    max_terms : int, optional
        The most terms. By default, all that the evidence supports.
    max_bins : int, optional
        The most cells of an attribute, but for missing and special values. By default a number has
        up to 64 bins, and each symbol a cell.
    monotone : dict or "auto", optional
        `{name: 1 or -1}`, for effects that only rise or only fall. By default all are free.
    error_costs : dict or "balanced", optional
        `{(actual, predicted): cost}`, where other errors cost 1. `predict` then gives the class of
        least expected cost, and the probabilities stay as they are.
    seed : int, default 0
        Fixes the samples that are taken of a large table.
    categorical : str, int or list of them, default ()
        Columns, by name or position, that are neither binned nor left out as identifiers.
    special_values : dict, optional
        `{name: [codes]}`, for values that stay outside the bins. By default there are none.

    Attributes
    ----------
    model_ : rsql.Model
        The fitted model, which can be read, saved or exported.
    classes_ : ndarray
        The classes, sorted.
    support_ : ndarray of bool
        Which columns were chosen.
    notes_ : list of str
        What was dropped, left out or guessed.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    Examples
    --------
    >>> X, y = [[1, "red"], [1, "blue"]] * 20, ["a", "b"] * 20
    >>> AdditiveClassifier().fit(X, y).predict([[1, "blue"]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        interactions: int | str = "auto",
        max_terms: int | None = None,
        max_bins: int | None = None,
        monotone: str | Mapping[str, int | str] | None = None,
        error_costs: str | Mapping[tuple[Any, Any], float] | None = None,
        seed: int = 0,
        categorical: Columns = (),
        special_values: Mapping[str, Any] | None = None,
    ) -> None:
        self.interactions = interactions
        self.max_terms = max_terms
        self.max_bins = max_bins
        self.monotone = monotone
        self.error_costs = error_costs
        self.seed = seed
        self.categorical = categorical
        self.special_values = special_values

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        return self._fit_model(opened.fit_additive, AdditiveClassifier)


class AdditiveRegressor(RegressorMixin, ModelEstimator):  # type: ignore[misc]
    """`DecisionTable.fit_additive` for a number.

    Parameters
    ----------
    interactions : int or "auto", default "auto"
        The most terms of two or more attributes. "auto" allows 30.
    max_terms : int, optional
        The most terms. By default, all that the evidence supports.
    max_bins : int, optional
        The most cells of an attribute, but for missing and special values. By default a number has
        up to 64 bins, and each symbol a cell.
    monotone : dict or "auto", optional
        `{name: 1 or -1}`, for effects that only rise or only fall. By default all are free.
    link : {"auto", "identity", "log"}, default "auto"
        Whether the terms add up to the number, or to its logarithm. "auto" takes the log if no
        value is negative and it explains more.
    seed : int, default 0
        Fixes the samples that are taken of a large table.
    categorical : str, int or list of them, default ()
        Columns, by name or position, that are neither binned nor left out as identifiers.
    special_values : dict, optional
        `{name: [codes]}`, for values that stay outside the bins. By default there are none.

    Attributes
    ----------
    model_ : rsql.Model
        The fitted model, which can be read, saved or exported.
    support_ : ndarray of bool
        Which columns were chosen.
    notes_ : list of str
        What was dropped, left out or guessed.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    Examples
    --------
    >>> X, y = [["small"], ["large"]] * 20, [10.0, 30.0] * 20
    >>> AdditiveRegressor().fit(X, y).predict([["large"]]).round().tolist()
    [30.0]
    """

    def __init__(
        self,
        *,
        interactions: int | str = "auto",
        max_terms: int | None = None,
        max_bins: int | None = None,
        monotone: str | Mapping[str, int | str] | None = None,
        link: str = "auto",
        seed: int = 0,
        categorical: Columns = (),
        special_values: Mapping[str, Any] | None = None,
    ) -> None:
        self.interactions = interactions
        self.max_terms = max_terms
        self.max_bins = max_bins
        self.monotone = monotone
        self.link = link
        self.seed = seed
        self.categorical = categorical
        self.special_values = special_values

    @property
    def _task(self) -> str:
        return "regression"

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        return self._fit_model(opened.fit_additive, AdditiveRegressor)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict each row's number.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.array(self._predicted(X)[0], np.float64)
