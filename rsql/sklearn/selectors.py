"""The transformers that keep some of the columns."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._set_output import _get_output_config

from rsql._util import checks
from rsql.api.decision_table import DecisionTable
from rsql.sklearn import inputs
from rsql.sklearn.base import Columns, TableEstimator


class _Selector(SelectorMixin, TableEstimator):  # type: ignore[misc]
    def _get_support_mask(self) -> Any:
        return TableEstimator.get_support(self)

    def transform(self, X: Any) -> Any:
        """The chosen columns with their types, as the kind that came in or `set_output` names."""
        X = self._checked(X)
        if not self.support_.any():
            warnings.warn("No features were selected. See notes_.", UserWarning, stacklevel=3)
        wanted = _get_output_config("transform", self)["dense"]
        if isinstance(X, np.ndarray) and (wanted == "default" or X.dtype != object):
            return X[:, self.support_]
        # scikit-learn would convert by way of an array, which has one type for all columns.
        chosen = self._chosen(X)
        if wanted == "pandas" and isinstance(chosen, pl.DataFrame):
            return chosen.to_pandas()
        if wanted == "polars" and inputs.is_pandas(chosen):
            columns = {name: inputs.series(values) for name, values in chosen.items()}
            return pl.DataFrame(columns or None, height=len(chosen))
        return chosen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SignificanceSelector(_Selector):
    """Keep the `top` columns by `"significance"`, `"adjusted"` significance or the `"shortlist"`.

    `top=None` means the paper's rule, or 10 for the shortlist. `ranking_` is the table of scores.
    """

    def __init__(
        self,
        *,
        method: str = "significance",
        top: int | None = None,
        missing: str = "value",
        categorical: Columns = (),
        bins: int | None = 10,
        binning: str = "auto",
    ) -> None:
        self.method = method
        self.top = top
        self.missing = missing
        self.categorical = categorical
        self.bins = bins
        self.binning = binning

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        method = checks.choice("method", self.method, ("significance", "adjusted", "shortlist"))
        top = None if self.top is None else checks.whole("top", self.top, 1)
        if method == "shortlist":
            if self.missing != "value":
                raise inputs.InputError(
                    f"The shortlist counts missing as a value, so missing={self.missing!r} cannot "
                    "apply. Leave it out, or choose another method."
                )
            self.ranking_ = opened.shortlist(top=top or 10)
            return self.ranking_["attribute"].to_list()
        result = opened.significance(missing=self.missing, rank_by=method)
        self.ranking_ = result.scores
        return result.selected if top is None else result.scores["attribute"].head(top).to_list()


class ReductSelector(_Selector):
    """Keep the columns of a reduct: `"rsreduct"`, the `"shortest"`, or an `"approximate"` one.

    An option that the method does not take is ignored. `dependency_` is the share of rows whose
    class the columns settle, and `optimal_` whether the shortest was proven so.
    """

    def __init__(
        self,
        *,
        method: str = "rsreduct",
        heuristic: int = 1,
        preserve: str = "positive_region",
        similarity: float | None = None,
        attribute_costs: Mapping[Any, float] | None = None,
        min_gain: float = 0.01,
        time_limit: float | None = 60,
        categorical: Columns = (),
        bins: int | None = 10,
        binning: str = "auto",
    ) -> None:
        self.method = method
        self.heuristic = heuristic
        self.preserve = preserve
        self.similarity = similarity
        self.attribute_costs = attribute_costs
        self.min_gain = min_gain
        self.time_limit = time_limit
        self.categorical = categorical
        self.bins = bins
        self.binning = binning

    def _learn(self, opened: DecisionTable) -> Iterable[str]:
        method = checks.choice("method", self.method, ("rsreduct", "shortest", "approximate"))
        exact: dict[str, Any] = {"preserve": self.preserve, "similarity": self.similarity}
        if self.attribute_costs is not None:
            costs = checks.mapping("attribute_costs", self.attribute_costs, "{'scan': 40}")
            exact["attribute_costs"] = {
                self._name("attribute_costs", column): cost for column, cost in costs.items()
            }
        if method == "rsreduct":
            found = opened.reduct(heuristic=self.heuristic, **exact)
        elif method == "shortest":
            found = opened.shortest_reduct(time_limit=self.time_limit, **exact)
        else:
            found = opened.approximate_reduct(min_gain=self.min_gain)
        self.dependency_, self.optimal_ = found.dependency, found.optimal
        return found.attributes
