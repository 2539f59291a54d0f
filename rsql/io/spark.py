"""Spark DataFrames."""

from typing import Any

import polars as pl

from rsql.encoding.columns import Column
from rsql.errors import RsqlError
from rsql.io.scans import SparkScan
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


def open_spark(frame: Any, workspace: Workspace) -> Source:
    workspace.refuse_limits("a Spark DataFrame")
    if workspace.connection is not None or frame.isStreaming:
        raise RsqlError("Give a Spark DataFrame that is not streaming, and no connection.")
    columns = [
        Column.of(field.name, i, _dtype(field.dataType)) for i, field in enumerate(frame.schema)
    ]
    return Source(columns, workspace, SparkScan(frame))


def _dtype(spark_type: Any) -> pl.DataType:
    if spark_type.typeName() == "decimal":
        return pl.Decimal(spark_type.precision, spark_type.scale)
    return _DTYPES.get(spark_type.typeName(), pl.Object())
