"""`Model` as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from rsql.api.decision_table import DecisionTable
from rsql.sklearn import inputs
from rsql.sklearn.base import Columns, TableEstimator


class SignificanceClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """`DecisionTable.fit` as an estimator. `model_` is the `rsql.Model`, and `get_support` marks
    the columns that it reads."""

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
        self.model_ = opened.fit(
            classifier=self.classifier,
            selection=self.selection,
            top=self.top,
            rank_by=self.rank_by,
            missing=self.missing,
            pairs=self.pairs,
            error_costs=self.error_costs,
            bias=self.bias,
            seed=self.seed,
        )
        classes = np.array(self.model_.classes)
        self._order = np.argsort(classes)
        self.classes_ = classes[self._order]
        return self.model_.attributes

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class."""
        winners, _ = self._apply(X)
        return self.classes_[winners]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The likelihood of each of `classes_` or, with two, the second's less the first's."""
        winners, scores = self._apply(X, likelihoods=True)
        # rsql gives a tie to the more frequent class, and scikit-learn would give it to the first.
        tied = np.flatnonzero(scores.argmax(axis=1) != winners)
        scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(lambda self: self.classifier == "bayes")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`. Only `classifier="bayes"` has it."""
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
