"""The transformers that keep some of the columns."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._set_output import _get_output_config

from rsql._util import checks
from rsql.api.table import DecisionTable
from rsql.sklearn import base
from rsql.sklearn.base import Columns, NoColumns, TableEstimator


class _Selector(SelectorMixin, TableEstimator):  # type: ignore[misc]
    def _get_support_mask(self) -> Any:
        return TableEstimator.get_support(self)

    def _costs(self, given: object) -> dict[str, float]:
        costs = checks.mapping("attribute_costs", given, "{'scan': 40}")
        return {self._name("attribute_costs", column): cost for column, cost in costs.items()}

    def transform(self, X: Any) -> Any:
        """Keep the chosen columns, with their types.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` saw.

        Returns
        -------
        array or frame
            The kind that came in, or the kind that `set_output` names.
        """
        X = self._checked(X)
        if not self.support_.any():
            warnings.warn("No features were selected. See notes_.", UserWarning, stacklevel=3)
        wanted = _get_output_config("transform", self)["dense"]
        if isinstance(X, np.ndarray) and (wanted == "default" or X.dtype != object):
            return X[:, self.support_] if self.support_.any() else X[:, :0].view(NoColumns)
        # scikit-learn would convert by way of an array, which has one type for all columns.
        chosen = self._chosen(X)
        if wanted == "pandas" and isinstance(chosen, pl.DataFrame):
            return chosen.to_pandas()
        if wanted == "polars" and base.is_pandas(chosen):
            columns = {name: base.series(values) for name, values in chosen.items()}
            return pl.DataFrame(columns or None, height=len(chosen))
        return chosen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class SignificanceSelector(_Selector):
    """Keep the columns that go most strongly with the class.

    Parameters
    ----------
    method : {"significance", "adjusted", "shortlist"}, default "significance"
        Rank by σ, by σ adjusted for chance, or by what a column adds to those before it.
    top : int, optional
        How many to keep. By default those that pass the paper's bar, or 10 for the shortlist.
    missing : {"value", "ignore"}, default "value"
        Whether missing is a value like any other, or each column is counted only where it is
        present. The shortlist takes only "value".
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
    ranking_ : polars.DataFrame
        `Significance.scores`, or the frame of `DecisionTable.shortlist`.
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
    >>> SignificanceSelector(top=1).fit(X, y).get_support().tolist()
    [False, True]
    """

    method: str = "significance"
    top: int | None = None
    missing: str = "value"
    categorical: Columns = ()
    bins: int | None = 10
    binning: str = "auto"

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        method = checks.choice("method", self.method, ("significance", "adjusted", "shortlist"))
        top = None if self.top is None else checks.whole("top", self.top, 1)
        if method == "shortlist":
            if self.missing != "value":
                raise base.InputError(
                    f"The shortlist counts missing as a value, so missing={self.missing!r} cannot "
                    "apply. Leave it out, or choose another method."
                )
            self.ranking_ = opened.shortlist(top=top or 10)
            return self.ranking_["attribute"].to_list()
        result = opened.significance(missing=self.missing, rank_by=method)
        self.ranking_ = result.scores
        return result.selected if top is None else result.scores["attribute"].head(top).to_list()


@dataclass(kw_only=True, eq=False, repr=False)
class ReductSelector(_Selector):
    """Keep the columns of a reduct. An option that the method does not take is ignored.

    Parameters
    ----------
    method : {"rsreduct", "shortest", "approximate"}, default "rsreduct"
        The search: `DecisionTable.reduct`, `shortest_reduct` or `approximate_reduct`.
    heuristic : {1, 2, 3}, default 1
        For "rsreduct", the order of the columns: by R + H, H + G or H + C.
    preserve : {"positive_region", "pairs"}, default "positive_region"
        Which rows of different classes must stay apart: those of which one is in the positive
        region of all the attributes, or all that some attribute separates.
    similarity : float, optional
        From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
        their range. By default their bins are compared.
    attribute_costs : dict, optional
        Costs by name or position, for "shortest" or `heuristic=3`. Other columns cost 1.
    min_gain : float, default 0.01
        For "approximate", the share of the class's uncertainty that a column must remove.
    time_limit : float or None, default 60
        For "shortest", the seconds after which it returns what it has. None sets no limit.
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
    dependency_ : float
        The share of rows whose class the chosen columns settle.
    optimal_ : bool or None
        Whether "shortest" proved its result the best; None for the other methods.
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
    >>> ReductSelector().fit(X, y).get_feature_names_out().tolist()
    ['x1']
    """

    method: str = "rsreduct"
    heuristic: int = 1
    preserve: str = "positive_region"
    similarity: float | None = None
    attribute_costs: Mapping[Any, float] | None = None
    min_gain: float = 0.01
    time_limit: float | None = 60
    categorical: Columns = ()
    bins: int | None = 10
    binning: str = "auto"

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        method = checks.choice("method", self.method, ("rsreduct", "shortest", "approximate"))
        exact: dict[str, Any] = {"preserve": self.preserve, "similarity": self.similarity}
        if self.attribute_costs is not None:
            exact["attribute_costs"] = self._costs(self.attribute_costs)
        if method == "rsreduct":
            found = opened.reduct(heuristic=self.heuristic, **exact)
        elif method == "shortest":
            found = opened.shortest_reduct(time_limit=self.time_limit, **exact)
        else:
            found = opened.approximate_reduct(min_gain=self.min_gain)
        self.dependency_, self.optimal_ = found.dependency, found.optimal
        return found.attributes


@dataclass(kw_only=True, eq=False, repr=False)
class AdditiveSelector(_Selector):
    """Keep the few columns of `DecisionTable.select_attributes`, for classes or a number.

    Parameters
    ----------
    top : int, optional
        Keep this many, however little the last adds. By default `tolerance` decides.
    tolerance : float, default 0.05
        The share of what all the columns explain that may be lost.
    keep : str, int or list of them, default ()
        Columns, by name or position, that are always kept.
    attribute_costs : dict, optional
        Costs by name or position. Each pick is then the best for its cost. Other columns cost 1.
    group_by : str or int, optional
        The subject of which there are several rows. It is never used as an attribute.
    order_by : str or int, optional
        The time or number over which the rows run. By default they are shuffled.
    task : {"auto", "classification", "regression"}, default "auto"
        "auto" takes `y` for a number if it has fractions, or if `rsql.table` would.
    seed : int, default 0
        Fixes the folds and any sample.
    categorical : str, int or list of them, default ()
        Columns, by name or position, that are neither binned nor left out as identifiers.
    derive : bool, default True
        Whether columns get readings, such as a date's weekday or a text's words.

    Attributes
    ----------
    selection_ : rsql.Selection
        The columns in the order chosen, and what they explain.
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
    >>> X, y = [[1, "red"], [1, "blue"]] * 30, ["a", "b"] * 30
    >>> AdditiveSelector().fit(X, y).get_feature_names_out().tolist()
    ['x1']
    """

    top: int | None = None
    tolerance: float = 0.05
    keep: Columns = ()
    attribute_costs: Mapping[Any, float] | None = None
    group_by: str | int | None = None
    order_by: str | int | None = None
    task: str = "auto"
    seed: int = 0
    categorical: Columns = ()
    derive: bool = True

    @property
    def _task(self) -> str:
        return self.task

    @property
    def _counts_rows(self) -> bool:
        return False

    def _learn(self, opened: DecisionTable, weight: str | None) -> Iterable[str]:
        self.selection_ = opened.select_attributes(
            top=self.top,
            tolerance=self.tolerance,
            keep=[self._name("keep", each) for each in checks.several(self.keep)],
            attribute_costs=self._costs(self.attribute_costs),
            sample_weight=weight,
            seed=self.seed,
        )
        return self.selection_.attributes
