"""`frame.rsql`, on Polars DataFrames and LazyFrames."""

from typing import Any

import polars as pl

from rsql.api.model import Model
from rsql.api.neighbor_model import NeighborModel
from rsql.api.table import DecisionTable, table
from rsql.errors import RsqlError


@pl.api.register_dataframe_namespace("rsql")
@pl.api.register_lazyframe_namespace("rsql")
class Namespace:
    """`frame.rsql`, which `import rsql` adds to Polars DataFrames and LazyFrames.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> frame = pl.LazyFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
    >>> frame.rsql.predict(frame.rsql.table("y").fit()).head(1).collect().row(0)
    ('red', 'a', 'a')
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def table(self, target: str, **options: Any) -> DecisionTable:
        """Open this frame as a labelled table.

        Parameters
        ----------
        target : str
            The column that holds the class.
        **options
            The options of `rsql.table`.

        Returns
        -------
        DecisionTable
        """
        return table(self._frame, target, **options)

    def predict(self, model: Model | NeighborModel, **options: Any) -> Any:
        """Add a model's prediction to this frame.

        Parameters
        ----------
        model : Model or NeighborModel
            A fitted model.
        **options
            The options of the model's `predict`.

        Returns
        -------
        polars.DataFrame or polars.LazyFrame
            The same kind as this frame. With a `Model`, a LazyFrame is not computed yet.
        """
        if not isinstance(model, Model | NeighborModel):
            raise RsqlError(f"predict needs a model, not {model!r}. Get one from fit or rsql.load.")
        return model.predict(self._frame, **options)
