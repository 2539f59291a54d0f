"""An Arrow dataset that is no more than local Parquet files. DuckDB reads those many times faster
than Arrow can hand it the rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from rsql.io import frames, typed_files
from rsql.io.source import Source, stamps_of
from rsql.io.workspace import Workspace

_FOLDER_TYPES = {pa.string(): pl.String, pa.int32(): pl.Int32, pa.int64(): pl.Int64}


def open_dataset(dataset: Any, workspace: Workspace) -> Source:
    source = _as_files(dataset, workspace)
    wanted = [(each.name, each.kind, None) for each in frames.arrow_columns(dataset.schema)]
    if source is None or [(c.name, c.kind, c.tick) for c in source.columns] != wanted:
        return frames.open_arrow(dataset, workspace)
    return frames.as_pandas_meant(replace(source, from_lazy=frames.to_reader), [dataset.schema])


def _as_files(dataset: Any, workspace: Workspace) -> Source | None:
    """None if the dataset filters, casts or picks from what its files hold."""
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
    partitions = [ds.get_partition_keys(each.partition_expression) for each in fragments]
    if any(name in stored.names for each in partitions for name in each):
        return None
    folders = pl.DataFrame(
        [
            pl.Series(k.name, [each.get(k.name) for each in partitions], _FOLDER_TYPES[k.type])
            for k in keys
        ]
    )
    paths = [Path(each.path).absolute() for each in fragments]
    stamps, types = stamps_of(paths), {field.name: {field.type} for field in stored}
    return replace(typed_files.open_parquet(paths, types, False, folders, workspace), stamps=stamps)


def _whole_files(dataset: Any) -> list[Any]:
    is_local = isinstance(dataset.filesystem, LocalFileSystem)
    if not (is_local and dataset.format == ds.ParquetFileFormat()):
        return []
    try:
        fragments = list(dataset.get_fragments())
        is_whole = all(each.num_row_groups == each.metadata.num_row_groups for each in fragments)
    except (ValueError, OSError):  # it has a filter, or a file that a scan will complain of
        return []
    return fragments if is_whole else []
