"""`Model` as a scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from typing import Any

from rsql.api.table import DecisionTable
from rsql.sklearn.base import Columns
from rsql.sklearn.predictors import ModelClassifier


class SignificanceClassifier(ModelClassifier):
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
        return self._fit_model(opened.fit, SignificanceClassifier)

    def _has_probabilities(self) -> bool:
        return self.classifier != "likelihood"
