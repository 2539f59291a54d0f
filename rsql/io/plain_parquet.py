"""Arrow datasets and LazyFrames that are no more than local Parquet files. DuckDB reads those
several times faster than either library can hand it the rows."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from rsql.io import frames, typed_files
from rsql.io.source import Source, stamps_of
from rsql.io.workspace import Workspace

_FOLDER_TYPES = {pa.string(): pl.String, pa.int32(): pl.Int32, pa.int64(): pl.Int64}


def open_lazy_frame(frame: pl.LazyFrame, workspace: Workspace) -> Source:
    as_given = frames.open_polars(frame, workspace)
    # The plan's text only suggests a file. What proves it is that a scan of it has the same plan.
    named = re.match(r"Parquet SCAN \[(.+)\]\n", frame.explain(optimized=False))
    if not (named and os.path.isfile(path := named[1])):
        return as_given
    if frame.serialize() != pl.scan_parquet(path).serialize():
        return as_given
    source = _open([Path(path)], pq.read_schema(path), pl.DataFrame(), workspace)
    is_alike = source.columns == as_given.columns
    return replace(source, from_lazy=as_given.from_lazy) if is_alike else as_given


def open_dataset(dataset: Any, workspace: Workspace) -> Source:
    source = _as_files(dataset, workspace)
    wanted = [(each.name, each.kind, None) for each in frames.arrow_columns(dataset.schema)]
    if source is None or [(c.name, c.kind, c.tick) for c in source.columns] != wanted:
        return frames.open_arrow(dataset, workspace)
    return frames.as_pandas_meant(replace(source, from_lazy=frames.to_reader), [dataset.schema])


def _as_files(dataset: Any, workspace: Workspace) -> Source | None:
    """None if the dataset filters, casts or picks from what its files hold."""
    from pyarrow.dataset import get_partition_keys

    fragments = _whole_files(dataset)
    if not fragments:
        return None
    stored, fields = fragments[0].physical_schema, list(dataset.schema)
    keys = fields[len(stored) :]
    if (
        not pa.schema(fields[: len(stored)]).equals(stored)
        or not all(each.physical_schema.equals(stored) for each in fragments)
        or any(key.type not in _FOLDER_TYPES for key in keys)
    ):
        return None
    partitions = [get_partition_keys(each.partition_expression) for each in fragments]
    if any(name in stored.names for each in partitions for name in each):
        return None
    folders = pl.DataFrame(
        [
            pl.Series(k.name, [each.get(k.name) for each in partitions], _FOLDER_TYPES[k.type])
            for k in keys
        ]
    )
    return _open([Path(each.path) for each in fragments], stored, folders, workspace)


def _open(paths: list[Path], schema: Any, folders: pl.DataFrame, workspace: Workspace) -> Source:
    paths, types = [path.absolute() for path in paths], {f.name: {f.type} for f in schema}
    stamps = stamps_of(paths)
    return replace(typed_files.open_parquet(paths, types, False, folders, workspace), stamps=stamps)


def _whole_files(dataset: Any) -> list[Any]:
    from pyarrow.dataset import ParquetFileFormat

    is_local = isinstance(dataset.filesystem, LocalFileSystem)
    if not (is_local and dataset.format == ParquetFileFormat()):
        return []
    try:
        fragments = list(dataset.get_fragments())
        is_whole = all(each.num_row_groups == each.metadata.num_row_groups for each in fragments)
    except (ValueError, OSError):  # It has a filter, or a file that a scan will complain of.
        return []
    return fragments if is_whole else []
