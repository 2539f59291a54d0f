"""What the estimators that hold a `Model` share."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from rsql.api.model import Model
from rsql.encoding.target import UnknownClass
from rsql.errors import RsqlError
from rsql.scoring.routes import TIE
from rsql.sklearn import inputs
from rsql.sklearn.base import TABLE_OPTIONS, TableEstimator

RENUMBERED = (
    "Some scikit-learn tools, such as VotingClassifier and cross_val_predict, renumber the classes "
    "from 0 before they fit. Inside them, name the classes by those numbers."
)


class ModelEstimator(TableEstimator):
    model_: Model

    def _fit_model(self, fit: Callable[..., Model], named_by: type) -> list[str]:
        """Pass on the parameters of a class, less the table's."""
        names = signature(named_by).parameters.keys() - TABLE_OPTIONS
        self.model_ = fit(**{name: getattr(self, name) for name in names})
        return self.model_.attributes

    def _predicted(self, X: Any, **wanted: Any) -> tuple[Any, Any]:
        """The predictions, and a frame that ends with the wanted columns."""
        X = self._checked(X)
        frame, output = self._chosen(X), self._unused_name("prediction")
        if not self.support_.any():
            frame = pl.DataFrame({"row": np.arange(len(X))})
        with inputs.input_errors():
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
            The likelihood of each of `classes_` or, with two, the second's less the first's.
        """
        winners, scores = self._apply(X, likelihoods=True)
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
