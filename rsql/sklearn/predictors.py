"""The estimators that hold a `Model`, and predict with it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rsql._util import checks
from rsql.api.model import Model
from rsql.api.table import DecisionTable
from rsql.encoding.target import UnknownClass
from rsql.errors import RsqlError, listing
from rsql.scoring.routes import TIE
from rsql.sklearn import base
from rsql.sklearn.base import STAND_IN, TABLE_OPTIONS, Columns, TableEstimator

RENUMBERED = (
    "Some scikit-learn tools, such as VotingClassifier and cross_val_predict, renumber the classes "
    "from 0 before they fit. Inside them, name the classes by those numbers."
)

BY_COLUMN = ("monotone", "special_values", "categorical")


class ModelEstimator(TableEstimator):
    model_: Model

    @property
    def _counts_rows(self) -> bool:
        return False

    def _dropped(self, option: str) -> list[str]:
        """The columns that an option names, and that an earlier step of a pipeline has not kept."""
        given = getattr(self, option, None)
        is_listing = option == "categorical" or isinstance(given, Mapping)
        named = [x for x in checks.several(given) if isinstance(x, str)] if is_listing else []
        found = checks.matches(named, self._names())
        return [name for name in named if name not in found]

    def _parameters(self, names: Iterable[str]) -> dict[str, Any]:
        parameters = super()._parameters(names)
        for option in parameters.keys() & BY_COLUMN:
            if dropped := self._dropped(option):
                given = parameters[option]
                kept = [each for each in checks.several(given) if each not in dropped]
                parameters[option] = (
                    {k: given[k] for k in kept} if isinstance(given, Mapping) else kept
                )
        return parameters

    def _own_notes(self) -> list[str]:
        return [
            f"{option} names {listing(dropped)}, which X lacks. If no earlier step has dropped it, "
            "check the spelling."
            for option in BY_COLUMN
            if (dropped := self._dropped(option))
        ]

    def _fit_model(self, fit: Callable[..., Model], named_by: type) -> list[str]:
        """Pass on the parameters of a class, less the table's."""
        self.model_ = fit(**self._parameters(signature(named_by).parameters.keys() - TABLE_OPTIONS))
        return self.model_.attributes

    def _predicted(self, X: Any, **wanted: Any) -> tuple[Any, Any]:
        """The predictions, and a frame that ends with the wanted columns."""
        X = self._checked(X)
        frame, output = self._chosen(X), self._unused_name("prediction")
        if not self.support_.any():
            frame = pl.DataFrame({STAND_IN: np.zeros(len(X))})
        with base.input_errors():
            result = self.model_.predict(frame, output=output, **wanted)
        return result[output], result


class ModelClassifier(ClassifierMixin, ModelEstimator):  # type: ignore[misc]
    def _fit_model(self, fit: Callable[..., Model], named_by: type) -> list[str]:
        try:
            chosen = super()._fit_model(fit, named_by)
        except UnknownClass as error:
            raise RsqlError(f"{error} {RENUMBERED}") from error
        classes = np.array(self.model_.classes)
        self._order = np.argsort(classes)
        self.classes_ = classes[self._order]
        return chosen

    def _has_probabilities(self) -> bool:
        return True

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        winners, _ = self._apply(X)
        return self.classes_[winners]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Score each row for each class. The scores are not probabilities.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows,)
            The likelihood of each of `classes_` or, with two, the second's less the first's. For
            an additive model with `error_costs`, it is what predicting each is expected to save.
        """
        check_is_fitted(self)
        if (savings := self.model_._fitted.form.savings) is None:
            winners, scores = self._apply(X, likelihoods=True)
        else:
            winners, chances = self._apply(X, probabilities=True)
            scores = chances @ savings[np.ix_(self._order, self._order)]
        # rsql gives a tie to the more frequent class, and scikit-learn would give it to the first.
        is_tied = scores[np.arange(len(scores)), winners] >= scores.max(axis=1) - TIE
        tied = np.flatnonzero(is_tied & (scores.argmax(axis=1) != winners))
        scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(lambda self: self._has_probabilities())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate each class's probability. The likelihood classifier lacks this method.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._apply(X, probabilities=True)[1]

    def _apply(self, X: Any, **wanted: Any) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each row's place in `classes_`, and the wanted scores in the order of `classes_`."""
        predicted, result = self._predicted(X, **wanted)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        winners = np.array([places[label] for label in predicted.to_list()], dtype=np.intp)
        if not wanted:
            return winners, np.empty((len(winners), 0))
        names = list(result.columns[-len(places) :])
        return winners, np.column_stack([result[names[t]].to_numpy() for t in self._order])


@dataclass(kw_only=True, eq=False, repr=False)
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
        about 64 bins, and each symbol a cell.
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
    derive : bool, default True
        Whether columns get readings, such as a date's weekday or a text's words.
    group_by : str or int, optional
        The subject of which there are several rows. It is never used as an attribute.
    order_by : str or int, optional
        The time or number over which the rows run. By default they are shuffled.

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

    interactions: int | str = "auto"
    max_terms: int | None = None
    max_bins: int | None = None
    monotone: str | Mapping[str, int | str] | None = None
    error_costs: str | Mapping[tuple[Any, Any], float] | None = None
    seed: int = 0
    categorical: Columns = ()
    special_values: Mapping[str, Any] | None = None
    derive: bool = True
    group_by: str | int | None = None
    order_by: str | int | None = None

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        return self._fit_model(
            partial(opened.fit_additive, sample_weight=weight), AdditiveClassifier
        )


@dataclass(kw_only=True, eq=False, repr=False)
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
        about 64 bins, and each symbol a cell.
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
    derive : bool, default True
        Whether columns get readings, such as a date's weekday or a text's words.
    group_by : str or int, optional
        The subject of which there are several rows. It is never used as an attribute.
    order_by : str or int, optional
        The time or number over which the rows run. By default they are shuffled.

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

    interactions: int | str = "auto"
    max_terms: int | None = None
    max_bins: int | None = None
    monotone: str | Mapping[str, int | str] | None = None
    link: str = "auto"
    seed: int = 0
    categorical: Columns = ()
    special_values: Mapping[str, Any] | None = None
    derive: bool = True
    group_by: str | int | None = None
    order_by: str | int | None = None

    @property
    def _task(self) -> str:
        return "regression"

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        return self._fit_model(
            partial(opened.fit_additive, sample_weight=weight), AdditiveRegressor
        )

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


@dataclass(kw_only=True, eq=False, repr=False)
class SignificanceClassifier(ModelClassifier):
    """The classifiers of counts, from `DecisionTable.fit`.

    Parameters
    ----------
    classifier : {"likelihood", "bayes"}, default "likelihood"
        Ahmad and Dey's classifier, or naive Bayes, which also gives probabilities.
    selection : {"auto", "paper", "all"}, default "auto"
        Choose the attributes by validation inside the training rows, by the paper's bar, or keep
        them all.
    top : int, optional
        Use this many of the best attributes. By default `selection` decides.
    rank_by : {"significance", "adjusted"}, default "significance"
        The score by which `top` and `selection="paper"` choose.
    missing : {"value", "ignore"}, default "value"
        Whether missing is a value like any other, or each attribute is counted only where it is
        present.
    pairs : bool, default False
        Whether the terms are pairs of attributes. `top` then counts pairs.
    error_costs : dict or "balanced", optional
        `{(actual, predicted): cost}`, where other errors cost 1; "balanced" gives each class the
        same total weight. The scores are tuned to lower the mean cost. By default nothing is tuned.
    bias : dict, optional
        `{class: Δ}`, which favours a class; 0 by default. Not allowed with `error_costs`.
    seed : int, default 0
        Fixes the inner folds and any sample.
    categorical : str, int or list of them, default ()
        Columns, by name or position, that are neither binned nor left out as identifiers.
    bins : int or None, default 10
        A column of numbers or times with more distinct values is cut into bins. From 2 to 1,000;
        None turns this off.
    binning : {"auto", "width", "quantile", "mdl"}, default "auto"
        Where the edges go. "auto" is equal width, or quantiles if one bin would hold over half of
        the values. "mdl" is Fayyad and Irani's cuts, which see the class.

    Attributes
    ----------
    model_ : rsql.Model
        The fitted model, which can be saved or exported.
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
    >>> X, y = [[1, "red"], [1, "blue"]] * 3, ["a", "b"] * 3
    >>> SignificanceClassifier().fit(X, y).predict([[1, "blue"]]).tolist()
    ['b']
    """

    classifier: str = "likelihood"
    selection: str = "auto"
    top: int | None = None
    rank_by: str = "significance"
    missing: str = "value"
    pairs: bool = False
    error_costs: str | Mapping[tuple[Any, Any], float] | None = None
    bias: Mapping[Any, float] | None = None
    seed: int = 0
    categorical: Columns = ()
    bins: int | None = 10
    binning: str = "auto"

    @property
    def _counts_rows(self) -> bool:
        return True

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        return self._fit_model(opened.fit, SignificanceClassifier)

    def _has_probabilities(self) -> bool:
        return self.classifier != "likelihood"
