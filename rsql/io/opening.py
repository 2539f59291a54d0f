"""Telling what kind of source an object is, without importing a library that it does not use."""

import glob
import os
from pathlib import Path
from typing import Any

import polars as pl

from rsql.errors import RsqlError
from rsql.io import files
from rsql.io.request import ReadOptions, Request
from rsql.io.source import Source
from rsql.io.workspace import Workspace


def open_source(data: Any, request: Request, workspace: Workspace) -> Source:
    try:
        with workspace.progress.step("Reading"):
            source = _open(data, request, workspace)
        workspace.budget.for_columns(len(source.columns))
    except BaseException:
        workspace.close()
        raise
    source.name = _name_of(data)
    return source


def _name_of(data: Any) -> str:
    """A page is handed on, so it names no folder above a file, or above a wildcard's own."""
    if not is_file_source(data):
        return f"a {type(data).__name__}"
    first, *others = data if isinstance(data, list | tuple) else [data]
    parts = Path(first).parts or (".",)
    wild = next((place for place, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    name = "/".join(parts[max(wild - 1, 0) :])
    return f"{name} and {len(others):,} more" if others else name


def is_file_source(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _open(data: Any, request: Request, workspace: Workspace) -> Source:
    if isinstance(data, str) and workspace.connection is not None and not files.is_path(data):
        from rsql.io import relations

        return relations.open_table(data, workspace.connection, workspace)
    if is_file_source(data):
        return files.open_files(
            data if isinstance(data, list | tuple) else [data], request, workspace
        )
    if request.options != ReadOptions():
        raise RsqlError("read_options are for files, and this source is none. Leave them out.")
    libraries = {base.__module__.partition(".")[0].lstrip("_") for base in type(data).__mro__}
    if "duckdb" in libraries and hasattr(data, "sql_query"):
        from rsql.io import relations

        workspace.refuse_limits("a DuckDB relation")
        return relations.open_relation(data, workspace)
    if "pyspark" in libraries and hasattr(type(data), "sparkSession"):
        from rsql.io import spark

        return spark.open_spark(data, workspace)
    from rsql.io import frames

    if isinstance(data, pl.LazyFrame):
        from rsql.io import plain_parquet

        return plain_parquet.open_lazy_frame(data, workspace)
    if isinstance(data, pl.DataFrame):
        return frames.open_polars(data, workspace)
    if "pandas" in libraries and hasattr(data, "columns"):
        return frames.open_pandas(data, request, workspace)
    if "pyarrow" in libraries and hasattr(data, "files"):
        from rsql.io import plain_parquet

        return plain_parquet.open_dataset(data, workspace)
    if hasattr(data, "__arrow_c_stream__") or ("pyarrow" in libraries and hasattr(data, "scanner")):
        return frames.open_arrow(data, workspace)
    raise RsqlError(
        f"rsql cannot read a {type(data).__name__}. Give a path, glob, folder or list of files; a "
        "Polars, pandas, Arrow or Spark table; a DuckDB relation; or a table name with connection=."
    )
