"""Files that declare their own types: Parquet, Arrow IPC and DuckDB databases.

An Arrow dataset or a LazyFrame that is no more than local Parquet files is opened as those, since
DuckDB reads them several times faster than either library can hand it the rows.
"""

import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from rsql import limits
from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError, first_line, listing
from rsql.io import frames
from rsql.io.connection import connect, explain, open_table, relation_columns, run, table_names
from rsql.io.request import ReadOptions
from rsql.io.source import ParquetScan, Source, check_names, enum_orders, stamps_of
from rsql.io.workspace import Workspace, column_runs, gathered
from rsql.memory import Budget

_PLAIN_TYPES = {
    *(pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()),
    *(pa.float32(), pa.float64(), pa.bool_(), pa.string(), pa.large_string()),
}
Partitions = Sequence[Mapping[str, str | None]]
_FOLDER_TYPES = {pa.string(): pl.String, pa.int32(): pl.Int32, pa.int64(): pl.Int64}


def open_typed(
    format_name: str,
    paths: Sequence[Path],
    partitions: Partitions,
    options: ReadOptions,
    workspace: Workspace,
) -> Source:
    if format_name == "duckdb":
        return _open_database(paths, options.table, workspace)
    read_schema = pq.read_schema if format_name == "parquet" else _ipc_schema
    schemas, stamps = [], stamps_of(paths)
    for path in paths:
        try:
            schemas.append(read_schema(path))
        except (pa.ArrowException, OSError) as error:
            raise RsqlError(
                f"{str(path)!r} is cut short, damaged or no {format_name} file: "
                f"{first_line(error)} Copy or export it again."
            ) from error
    kinds, notes = _compare(schemas)
    if format_name != "parquet":
        source = _open_ipc(paths, schemas, partitions, workspace)
    elif len(paths) == 1 and not partitions[0] and _is_wide_and_small(paths[0], schemas[0]):
        workspace.budget.for_columns(len(schemas[0]))
        source = _open_held(paths[0], workspace)
    else:
        differ = not all(schemas[0].equals(schema) for schema in schemas)
        source = open_parquet(paths, kinds, differ, folder_columns(partitions, kinds), workspace)
    source.notes += notes
    source.orders |= _parquet_orders(paths[0], schemas[0]) if format_name == "parquet" else {}
    source.stamps = stamps if format_name == "parquet" else source.stamps
    return frames.as_pandas_meant(source, schemas)


def _parquet_orders(path: Path, schema: Any) -> dict[str, pl.Series]:
    """Polars keeps an Enum's labels in the schema, and pandas a Categorical's beside its cells."""
    if not any(pa.types.is_dictionary(each) for each in schema.types):
        return {}

    def first_rows(names: list[str]) -> Any:
        with pq.ParquetFile(path) as file:
            batches = islice(file.iter_batches(1, columns=names), 1)
            return pa.Table.from_batches(batches, pa.schema(map(schema.field, names)))

    return frames.arrow_orders(schema, first_rows) | enum_orders(pl.Schema(schema))


def _compare(schemas: Sequence[Any]) -> tuple[dict[str, set[Any]], list[str]]:
    """Each column's Arrow types, and notes on how the files differ."""
    distinct: list[Any] = []
    for schema in schemas:
        if not any(schema.equals(other) for other in distinct):
            check_names(schema.names)
            distinct.append(schema)
    types: dict[str, set[Any]] = {}
    for schema in distinct:
        for name, arrow_type in zip(schema.names, schema.types, strict=True):
            types.setdefault(name, set()).add(arrow_type)
    if len(distinct) == 1:
        return types, []
    if len({name.lower() for name in types}) < len(types):
        raise RsqlError(
            "The files have different schemas, and column names that differ only by case. "
            "Give each column one spelling in every file."
        )
    notes = []
    absent = [name for name in types if any(s.get_field_index(name) < 0 for s in distinct)]
    if absent:
        notes.append(f"Some files lack {listing(absent)}; there the values count as missing.")
    for name, found in types.items():
        real = [each for each in found if each != pa.null()]
        kinds = {frames.arrow_columns(pa.schema({name: each}))[0].kind for each in real}
        families = {"number" if k.is_number else "time" if k.is_time else k for k in kinds}
        if len(families) > 1 or {Kind.INSTANT} < kinds:
            raise RsqlError(
                f"The files disagree on the type of {name!r}: {listing(sorted(map(str, real)))}. "
                "Rewrite them with one type, or pass a frame or relation that casts it."
            )
        if len(real) > 1 and kinds != {Kind.TEXT}:
            notes.append(f"The files disagree on the type of {name!r}; the wider one holds.")
    return types, notes


def _is_wide_and_small(path: Path, schema: Any) -> bool:
    """A wide file of plain columns that would be held anyway: Polars reads it ten times faster."""
    return (
        len(schema) > limits.NARROW
        and set(schema.types) <= _PLAIN_TYPES
        and path.stat().st_size <= 8 * limits.HELD_CELLS
        and pq.read_metadata(path).num_rows <= limits.held_rows(len(schema))
    )


def _open_held(path: Path, workspace: Workspace) -> Source:
    read, room = (
        partial(pl.read_parquet, path, glob=False, hive_partitioning=False),
        workspace.budget.rows,
    )

    def part(run: Sequence[Column]) -> pl.DataFrame:
        frame = read(columns=[each.position for each in run] if len(run) < len(columns) else None)
        frame.columns = [column.alias for column in run]
        return frame

    try:
        columns = frames.polars_columns(read(n_rows=0).schema)
        runs = column_runs(room, columns, pq.read_metadata(path).num_rows)
        frame = gathered(map(part, runs), room, "horizontal")
    except pl.exceptions.PolarsError as error:
        raise explain(error) from error
    return Source(columns, workspace, ParquetScan([str(path)]), frame)


def open_parquet(
    paths: Sequence[Path],
    types: dict[str, set[Any]],
    differ: bool,
    keys: pl.DataFrame,
    workspace: Workspace,
) -> Source:
    """`keys` has a row for each file, of the columns that its folders name."""
    connection, files = connect(workspace), [str(path) for path in paths]
    sql = "FROM read_parquet(?, union_by_name = ?, hive_partitioning = false) LIMIT 0"
    describe = partial(connection.execute, sql, [list(map(glob.escape, files)), differ])
    described = run(describe, connection, workspace.progress).description
    connection.fetchall()
    columns = relation_columns(list(types), [each[1] for each in described])
    for index, column in enumerate(columns):
        found = types.get(column.name, set())
        if found == {pa.null()}:
            columns[index] = Column.of(column.name, index, pl.Null())
        elif len(found) == 1 and pa.types.is_duration(next(iter(found))):
            columns[index] = frames.stored_duration(column, next(iter(found)).unit)
        elif column.dtype == pl.Float32 and found - {pa.float32(), pa.float16(), pa.null()}:
            raise RsqlError(
                f"The files hold {column.name!r} as 32-bit floats and as exact numbers, which "
                "would be rounded. Rewrite them with one type, such as double."
            )
    folders = dict(enumerate(keys, len(columns)))
    columns += [Column.of(each.name, place, each.dtype) for place, each in folders.items()]
    return Source(columns, workspace, ParquetScan(files, differ, folders), connection=connection)


def folder_columns(partitions: Partitions, stored: Collection[str]) -> pl.DataFrame:
    """A row for each file, of the keys that are no column of the files. They are whole numbers
    where every folder has one; `007` stays text."""
    if any(partition.keys() != partitions[0].keys() for partition in partitions):
        raise RsqlError(
            "The files lie at different depths of key=value folders. Use a glob that picks "
            "one layout."
        )
    keys = (key for key in partitions[0] if key not in stored)
    texts = (pl.Series(key, [each[key] for each in partitions], pl.String) for key in keys)
    whole = r"^(?:0|-?[1-9][0-9]{0,17})$"
    return pl.DataFrame([x.cast(pl.Int64) if x.str.contains(whole).all() else x for x in texts])


def _is_stream(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) != b"ARROW1"


def _ipc_schema(path: Path) -> Any:
    with pa.OSFile(str(path)) as file:
        return (pa.ipc.open_stream if _is_stream(path) else pa.ipc.open_file)(file).schema


def _require_room_for_a_batch(path: Path, budget: Budget) -> None:
    """Its size is an estimate, since a compressed file does not say."""
    import pyarrow.dataset as ds

    data = ds.dataset(str(path), format="ipc")
    bits = sum(each.bit_width if pa.types.is_primitive(each) else 128 for each in data.schema.types)
    size = max(path.stat().st_size, bits / 8 * data.count_rows())
    with pa.OSFile(str(path)) as file:
        batches = max(pa.ipc.open_file(file).num_record_batches, 1)
    budget.for_arrow_batch(path.name, size / batches)


def _ipc_batches(path: Path, schema: Any, folders: Mapping[str, Any]) -> Iterator[Any]:
    """The files' batches, with the columns matched by name."""
    with pa.OSFile(str(path)) as file:
        if _is_stream(path):
            batches = pa.ipc.open_stream(file)
        else:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        for batch in batches:
            own = dict(zip(batch.schema.names, batch.columns, strict=True))
            arrays = [
                own[each.name].cast(each.type)
                if each.name in own
                else pa.repeat(pa.scalar(folders.get(each.name), each.type), len(batch))
                for each in schema
            ]
            yield pa.record_batch(arrays, schema=schema)


def _open_ipc(
    paths: Sequence[Path], schemas: Sequence[Any], partitions: Partitions, workspace: Workspace
) -> Source:
    import pyarrow.dataset as ds

    folders = folder_columns(partitions, {name for each in schemas for name in each.names})
    keys = folders.to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    try:
        schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
        for path in paths if workspace.budget.is_set else ():
            if not _is_stream(path):
                _require_room_for_a_batch(path, workspace.budget)
        # Arrow's scanner unpacks batches far ahead of the engine, whatever it is told.
        if folders.width or workspace.budget.is_set or any(map(_is_stream, paths)):
            pairs = zip(paths, folders.to_dicts() or repeat({}), strict=False)
            batches = (batch for path, own in pairs for batch in _ipc_batches(path, schema, own))
            data = pa.RecordBatchReader.from_batches(schema, batches)
        else:
            data = ds.dataset(list(map(str, paths)), schema, "ipc")
    except pa.ArrowException as error:
        raise RsqlError(
            f"The Arrow files do not fit together: {first_line(error)} Rewrite them alike."
        ) from error
    opened = frames.open_arrow(data, workspace)
    return Source(
        opened.columns, workspace, opened.scan, orders=opened.orders, stamps=opened.stamps
    )


def _open_database(paths: Sequence[Path], table: str | None, workspace: Workspace) -> Source:
    if len(paths) > 1 or workspace.connection is not None:
        raise RsqlError("Give one DuckDB file and no connection, or attach it and name its table.")
    with paths[0].open("rb") as file:
        if file.read(15) == b"SQLite format 3":
            raise RsqlError(
                f"{paths[0].name!r} is a SQLite database, and not a DuckDB one. Read its table "
                "with polars.read_database, or attach it in DuckDB, and pass the result."
            )
    try:
        connection = connect(workspace)
        path = duckdb.ConstantExpression(str(paths[0]))
        connection.execute(f"ATTACH {path} AS file (TYPE duckdb, READ_ONLY); USE file")
    except duckdb.Error as error:
        raise RsqlError(
            f"{str(paths[0])!r} cannot be opened as a DuckDB database: {first_line(error)} If it "
            "is open elsewhere, close it there, or pass that connection and the table's name."
        ) from error
    names = table_names(connection)
    if table is None and len(names) != 1:
        raise RsqlError(
            f"{paths[0].name!r} holds {len(names)} tables{': ' if names else ''}{listing(names)}. "
            "Choose one with the read option table (--table)."
        )
    return open_table(table or names[0], connection, workspace)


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
    source = open_parquet(paths, types, False, folders, workspace)
    return replace(source, stamps=stamps, orders=_parquet_orders(paths[0], schema))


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
