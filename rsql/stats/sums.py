"""What `aggregate` sums, and what it returns."""

from typing import Any, NamedTuple

import numpy as np

from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.columns import Column
from rsql.scoring.form import AdditiveForm


class Moment(NamedTuple):
    """(x - `centre`) to a `power`, where x is a row's value of a column. Missing adds nothing."""

    column: Column
    power: int = 1
    centre: float = 0.0
    factor: Column | None = None


class Derivatives(NamedTuple):
    """Of a model's loss in its scores, for some of their `columns`: first each gradient, which is
    the outcome less its mean, and then each curvature."""

    form: AdditiveForm
    columns: list[int]
    factor: Column | None = None


# Each is multiplied by its `factor`.
Summand = Moment | Derivatives


class Sums(NamedTuple):
    """A row for each value, class and fold that occurs, in that order: its exact count, and its
    `totals` of each summand. The class or fold is 0 where the sums are not split by it."""

    values: Codes
    classes: Codes
    folds: Codes
    counts: Codes
    totals: Floats

    def merged(self) -> "Sums":
        """The same sums, with equal rows added up."""
        n_classes, n_folds = self.classes.max(initial=0) + 1, self.folds.max(initial=0) + 1
        keys = (self.values * n_classes + self.classes) * n_folds + self.folds
        keys, counts, *totals = sum_by(keys, self.counts, *self.totals.T)
        values, strata = np.divmod(keys, n_classes * n_folds)
        sums = np.reshape(totals, (len(totals), len(keys))).T
        return Sums(values, strata // n_folds, strata % n_folds, counts, sums)


def sum_by(keys: Codes, counts: Codes, *amounts: Floats) -> list[Any]:
    """The distinct keys whose counts sum to more than 0, those sums, and each amount's."""
    if keys.max(initial=0) < 4 * len(keys) + 4096:
        distinct, places = np.arange(keys.max(initial=-1) + 1), keys
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    rows = np.bincount(places, counts)
    kept = rows > 0
    sums = (np.bincount(places, each)[kept] for each in amounts)
    return [distinct[kept], rows[kept].astype(np.int64), *sums]
