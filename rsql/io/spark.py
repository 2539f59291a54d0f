"""Spark DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from rsql.backends.sql.engines.spark import SparkEngine
from rsql.backends.sql.queries.syntax import Query
from rsql.backends.sql.queries.tables import without_names
from rsql.encoding.columns import Column
from rsql.errors import RsqlError
from rsql.io.source import Source
from rsql.io.workspace import Workspace

_DTYPES: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "byte": pl.Int8(),
    "short": pl.Int16(),
    "integer": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us", "UTC"),
    "timestamp_ntz": pl.Datetime("us"),
    "daytimeinterval": pl.Duration("us"),
    "void": pl.Null(),
    **dict.fromkeys(("string", "char", "varchar"), pl.String()),
}


@dataclass(eq=False)
class SparkSource(Source):
    def table(self, query: Query, names: Sequence[str]) -> Any:
        """Names are given apart from the SQL, in which Spark would expand `${name}`."""
        return self.engine.lazy(without_names(query)).toDF(*names)


def open_spark(frame: Any, workspace: Workspace) -> Source:
    workspace.refuse_limits("a Spark DataFrame")
    if workspace.connection is not None or frame.isStreaming:
        raise RsqlError("Give a Spark DataFrame that is not streaming, and no connection.")
    columns = [
        Column.of(field.name, i, _dtype(field.dataType)) for i, field in enumerate(frame.schema)
    ]
    return SparkSource(columns, workspace, partial(SparkEngine, frame), is_distributed=True)


def _dtype(spark_type: Any) -> pl.DataType:
    if spark_type.typeName() == "decimal":
        return pl.Decimal(spark_type.precision, spark_type.scale)
    return _DTYPES.get(spark_type.typeName(), pl.Object())
