"""`frame.rsql`, on Polars DataFrames and LazyFrames."""

from __future__ import annotations

from typing import Any

import polars as pl

from rsql.api.decision_table import DecisionTable, table
from rsql.errors import RsqlError
from rsql.models.model import Model
from rsql.models.neighbor_model import NeighborModel


@pl.api.register_dataframe_namespace("rsql")
@pl.api.register_lazyframe_namespace("rsql")
class Namespace:
    """
    >>> import polars as pl, rsql
    >>> frame = pl.LazyFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
    >>> frame.rsql.predict(frame.rsql.table("y").fit()).head(1).collect().row(0)
    ('red', 'a', 'a')
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def table(self, target: str, **options: Any) -> DecisionTable:
        """`rsql.table` of this frame."""
        return table(self._frame, target, **options)

    def predict(self, model: Model | NeighborModel, **options: Any) -> Any:
        """This frame with the model's prediction added. A LazyFrame stays lazy."""
        if not isinstance(model, Model | NeighborModel):
            raise RsqlError(f"predict needs a model, not {model!r}. Get one from fit or rsql.load.")
        return model.predict(self._frame, **options)
