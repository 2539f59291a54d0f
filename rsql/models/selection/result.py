"""The result of `DecisionTable.select_attributes`."""

from dataclasses import dataclass

import polars as pl

from rsql._util.display import Shown
from rsql.errors import listing, plural


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Shown):
    """The few attributes that are enough, and what the additive model loses by using only those.

    Every figure is from rows that took no part in the choice.

    Attributes
    ----------
    attributes : list of str
        Their names, in the order chosen.
    explained : float
        The share of the loss that a model of those attributes removes, as in `Evaluation`.
    error : float or None
        The share of rows that it misclassifies. None for a number.
    explained_all : float
        The same as `explained`, for a model of all the attributes.
    error_all : float or None
        The same as `error`, for that model.
    path : polars.DataFrame
        `attribute, explained, standard_error`: what each explains together with those before it.
    n_rows : int
        The rows on which the figures were measured.
    notes : list of str
        What was dropped or sampled, and what may mislead.
    """

    attributes: list[str]
    explained: float
    error: float | None
    explained_all: float
    error_all: float | None
    path: pl.DataFrame
    n_rows: int
    notes: list[str]

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = (
            f"Selection of {plural(len(self.attributes), 'attribute')}: "
            f"[{listing(self.attributes, 20)}]. Explained: {self.explained:z.1%}, against "
            f"{self.explained_all:z.1%} with all"
        )
        path = self.path if self.attributes else None
        return title, path, ".attributes, table.fit_additive(attributes=...)"
