"""`Model` as a scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from rsql.api.decision_table import DecisionTable
from rsql.sklearn import inputs
from rsql.sklearn.base import TABLE_OPTIONS, Columns, TableEstimator


class SignificanceClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """`DecisionTable.fit` as a scikit-learn classifier.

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

    def __init__(
        self,
        *,
        classifier: str = "likelihood",
        selection: str = "auto",
        top: int | None = None,
        rank_by: str = "significance",
        missing: str = "value",
        pairs: bool = False,
        error_costs: str | Mapping[tuple[Any, Any], float] | None = None,
        bias: Mapping[Any, float] | None = None,
        seed: int = 0,
        categorical: Columns = (),
        bins: int | None = 10,
        binning: str = "auto",
    ) -> None:
        self.classifier = classifier
        self.selection = selection
        self.top = top
        self.rank_by = rank_by
        self.missing = missing
        self.pairs = pairs
        self.error_costs = error_costs
        self.bias = bias
        self.seed = seed
        self.categorical = categorical
        self.bins = bins
        self.binning = binning

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        names = signature(SignificanceClassifier).parameters.keys() - TABLE_OPTIONS
        self.model_ = opened.fit(**{name: getattr(self, name) for name in names})
        classes = np.array(self.model_.classes)
        self._order = np.argsort(classes)
        self.classes_ = classes[self._order]
        return self.model_.attributes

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
            The likelihood of each of `classes_` or, with two, the second's less the first's.
        """
        winners, scores = self._apply(X, likelihoods=True)
        # rsql gives a tie to the more frequent class, and scikit-learn would give it to the first.
        tied = np.flatnonzero(scores.argmax(axis=1) != winners)
        scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(lambda self: self.classifier == "bayes")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate each class's probability. Only `classifier="bayes"` has this method.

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
        X = self._checked(X)
        frame, output = self._chosen(X), self._unused_name("prediction")
        if not self.support_.any():
            frame = pl.DataFrame({"row": np.arange(len(X))})
        with inputs.input_errors():
            result = self.model_.predict(frame, output=output, **wanted)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        winners = np.array([places[label] for label in result[output].to_list()], dtype=np.intp)
        if not wanted:
            return winners, np.empty((len(X), 0))
        names = list(result.columns[-len(places) :])
        return winners, np.column_stack([result[names[t]].to_numpy() for t in self._order])
