"""Polars, pandas and Arrow data, scanned where it lies and given back in kind."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError, first_line, is_disk_full
from rsql.io.request import Request
from rsql.io.source import (
    PANDAS_INDEX,
    ArrowScan,
    Builder,
    ParquetScan,
    Restream,
    Runner,
    Source,
    check_names,
    stamps_of,
)
from rsql.io.workspace import Workspace

BATCH_CELLS = 500_000
# Types that DuckDB cannot take from Polars.
_WIDENED: dict[Any, Any] = {pl.Float16: pl.Float32, pl.Int128: pl.Float64, pl.UInt128: pl.Float64}


@dataclass(eq=False, kw_only=True)
class MemorySource(Source):
    """A frame in memory. The engine finds rows and new columns; the frame itself supplies the
    rest, so that its types and index survive."""

    convert: Callable[[pl.DataFrame], Any] = pl.DataFrame
    take: Callable[[Any], Any]
    attach: Callable[[pl.DataFrame], Any]

    def table(self, runner: Runner, query: Any, names: Sequence[str]) -> Any:
        result = runner.fetch(query)
        result.columns = list(names)
        return self.convert(result)

    def filtered(self, runner: Runner, build: Builder) -> Any:
        rows = runner.fetch(build({"row_key": "row_key"}))
        return self.take(rows["row_key"].sort().to_numpy())

    def extended(self, runner: Runner, build: Builder, added: Mapping[str, pl.DataType]) -> Any:
        key, *new = runner.fetch(build({"row_key": "row_key"}))
        typed = {name: each.cast(added[name]) for name, each in zip(added, new, strict=True)}
        return self.attach(pl.DataFrame(typed)[key.arg_sort()])


def polars_columns(schema: pl.Schema) -> list[Column]:
    return [Column.of(name, index, dtype) for index, (name, dtype) in enumerate(schema.items())]


def polars_scan(frame: pl.DataFrame | pl.LazyFrame, columns: Sequence[Column]) -> ArrowScan:
    def project(positions: Sequence[int], numbered: bool, limit: int | None) -> Any:
        picked = [_portable(columns[position]) for position in positions]
        if isinstance(frame, pl.LazyFrame):
            # DuckDB would collect a LazyFrame whole on every scan.
            needed = frame.select(picked).slice(0, limit)
            return Restream(
                partial(needed.collect_batches, lazy=True, chunk_size=_batch_rows(positions))
            )
        key = [pl.int_range(pl.len(), dtype=pl.Int64).alias("row_key")] if numbered else []
        return Restream(frame.select(*picked, *key).lazy().collect)

    return ArrowScan(project, in_memory=isinstance(frame, pl.DataFrame))


def _batch_rows(positions: Sequence[int]) -> int:
    """DuckDB reads several batches ahead, outside its memory limit."""
    return max(2048, BATCH_CELLS // len(positions))


def _portable(column: Column) -> pl.Expr:
    values = pl.nth(column.position)
    if column.dtype == pl.Object:
        values = pl.repeat(None, pl.len(), dtype=pl.String)
    elif column.dtype.base_type() in _WIDENED:
        values = values.cast(_WIDENED[column.dtype.base_type()])
    return values.alias(column.alias)


def open_polars(frame: pl.DataFrame | pl.LazyFrame, workspace: Workspace) -> Source:
    try:
        columns = polars_columns(frame.collect_schema())
    except (pl.exceptions.PolarsError, OSError) as error:
        raise RsqlError(f"The LazyFrame fails: {first_line(error)} Mend its query.") from error
    scan = polars_scan(frame, columns)
    if isinstance(frame, pl.LazyFrame):
        return Source(columns, workspace, scan, from_lazy=_to_lazy_frame)
    aliased = frame.clone()
    aliased.columns = [column.alias for column in columns]
    take, attach = frame.__getitem__, frame.hstack
    return MemorySource(columns, workspace, scan, aliased, take=take, attach=attach)


def _to_lazy_frame(relation: Any, names: Sequence[str]) -> pl.LazyFrame:
    lazy: pl.LazyFrame = relation.pl(lazy=True)
    return lazy.select(pl.nth(index).alias(name) for index, name in enumerate(names))


def open_pandas(frame: Any, request: Request, workspace: Workspace) -> Source:
    import pyarrow as pa

    names, arrays, notes = [str(name) for name in frame.columns], [], []
    check_names(names)
    frame = frame.copy(deep=False)  # The user's later changes must copy what Arrow shares.
    were_text = {n for n, known in request.among(names).known.items() if known.kind is Kind.TEXT}
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if str(series.dtype).startswith("period[") and name not in were_text:
            series = series.dt.start_time
        try:
            array = pa.array(series, from_pandas=True)
            # Intervals, as from `pandas.cut`, are labels.
            arrays.append(_as_text(series) if "extension<pandas." in str(array.type) else array)
        except (pa.ArrowException, TypeError, OverflowError):
            arrays.append(_as_text(series))
            notes.append(f"{name!r} holds values of several types, so they are read as text.")

    def attach(added: pl.DataFrame) -> Any:
        import pandas as pd

        return pd.concat([frame, added.to_pandas().set_axis(frame.index)], axis=1)

    source = _open_arrow_table(pa.table(arrays, names=names), workspace)
    convert = pl.DataFrame.to_pandas
    source.nominal = {n for n, t in zip(names, frame.dtypes, strict=True) if str(t) == "category"}
    for name, dtype in zip(names, frame.dtypes, strict=True):
        if getattr(dtype, "ordered", False) and name not in source.orders:  # It was read as text.
            source.orders[name] = pl.Series(list(map(str, dtype.categories)), dtype=pl.String)
    return replace(source, notes=notes, convert=convert, take=frame.take, attach=attach)


def _as_text(series: Any) -> Any:
    import pyarrow as pa

    return pa.array([str(value) for value in series], pa.string(), mask=series.isna().to_numpy())


def open_arrow(data: Any, workspace: Workspace) -> Source:
    import pyarrow as pa

    if isinstance(data, pa.Table | pa.RecordBatch):
        return as_pandas_meant(_open_arrow_table(pa.table(data), workspace), [data.schema])
    if not hasattr(data, "scanner"):
        columns, spooled = _spool(data, workspace)
        return Source(columns, workspace, spooled, from_lazy=to_reader)
    columns, stamps = arrow_columns(data.schema), stamps_of(map(Path, getattr(data, "files", ())))
    scan = dataset_scan(data, columns)
    orders = arrow_orders(data.schema, lambda names: data.head(1, columns=names))
    source = Source(columns, workspace, scan, orders=orders, stamps=stamps, from_lazy=to_reader)
    return as_pandas_meant(source, [data.schema])


def as_pandas_meant(source: Source, schemas: Sequence[Any]) -> Source:
    """Where pandas wrote a table, it says which columns are its index, and which hold labels."""
    for described in {(schema.metadata or {}).get(b"pandas", b"") for schema in schemas}:
        with suppress(ValueError, LookupError, TypeError):
            written = json.loads(described)
            index = (name for name in written["index_columns"] if isinstance(name, str))
            source.ignored |= dict.fromkeys(index, PANDAS_INDEX)
            columns = written["columns"]
            for name in (c["field_name"] for c in columns if "period[" in c["numpy_type"]):
                source.column_notes[name] = (
                    f"{name!r} holds pandas periods, which are read as their numbers. To have "
                    "dates, convert it with to_timestamp."
                )
            source.nominal |= {
                c["field_name"] for c in columns if c["pandas_type"] == "categorical"
            }
    return source


def arrow_orders(schema: Any, first_rows: Callable[[list[str]], Any]) -> dict[str, pl.Series]:
    """The labels of each ordered dictionary. `first_rows` reads a few rows of some columns."""
    ordered = [each for each in schema if getattr(each.type, "ordered", False)]
    names = [each.name for each in ordered if not hasattr(each.type.value_type, "storage_type")]
    head = first_rows(names).unify_dictionaries() if names else None
    return {name: pl.Series(head[name].chunk(0).dictionary) for name in names if head}


def arrow_columns(schema: Any) -> list[Column]:
    dtypes = {arrow_type: _dtype_of(arrow_type) for arrow_type in set(schema.types)}
    return [Column.of(field.name, i, dtypes[field.type]) for i, field in enumerate(schema)]


def _dtype_of(arrow_type: Any) -> pl.DataType:
    import pyarrow as pa

    plain = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    if pa.types.is_list(plain) or pa.types.is_large_list(plain):
        return pl.List(_dtype_of(plain.value_type))
    if pa.types.is_struct(plain):
        return pl.Struct({each.name: _dtype_of(each.type) for each in plain})
    try:
        is_usable = not pa.types.is_nested(plain) and not pa.types.is_interval(plain)
        return pl.Series(pa.array([], plain)).dtype if is_usable else pl.Object()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException):
        return pl.Object()


def _open_arrow_table(table: Any, workspace: Workspace) -> MemorySource:
    import pyarrow as pa

    columns = arrow_columns(table.schema)

    def project(positions: Sequence[int], numbered: bool, limit: int | None) -> Any:
        arrays = {columns[p].alias: table.column(p) for p in positions}
        arrays = {k: v.cast("float32") if v.type == pa.float16() else v for k, v in arrays.items()}
        return pa.table({**arrays, **({"row_key": np.arange(len(table))} if numbered else {})})

    def attach(added: pl.DataFrame) -> Any:
        new = added.to_arrow()
        return pa.table([*table.columns, *new.columns], names=table.column_names + added.columns)

    scan = ArrowScan(project, in_memory=True)
    orders, convert = arrow_orders(table.schema, table.select), pl.DataFrame.to_arrow
    return MemorySource(
        columns, workspace, scan, orders=orders, convert=convert, take=table.take, attach=attach
    )


def dataset_scan(dataset: Any, columns: Sequence[Column]) -> ArrowScan:
    import pyarrow.dataset as ds

    def project(positions: Sequence[int], numbered: bool, limit: int | None) -> Any:
        picked = {}
        for column in (columns[position] for position in positions):
            field = ds.field(column.name)
            picked[column.alias] = field.cast("float32") if column.dtype == pl.Float16 else field
        # By default Arrow reads whole files ahead of the engine.
        options = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": False}
        if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
            options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(pre_buffer=False)
        scanner = partial(
            dataset.scanner, columns=picked, batch_size=_batch_rows(positions), **options
        )
        return scanner().head(limit) if limit else Restream(lambda: scanner().to_reader())

    return ArrowScan(project, in_memory=False)


def _spool(stream: Any, workspace: Workspace) -> tuple[list[Column], ParquetScan]:
    """A stream can be read only once, so it is written to disk as it comes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = workspace.new_path()
    try:
        reader = pa.RecordBatchReader.from_stream(stream)
        columns = arrow_columns(reader.schema)
        schema = pa.schema(
            field.with_name(c.alias) for field, c in zip(reader.schema, columns, strict=True)
        )
        with pq.ParquetWriter(path, schema) as writer:
            for batch in reader:
                writer.write_batch(batch.rename_columns(schema.names))
    except (pa.ArrowException, OSError) as error:
        if is_disk_full(error):
            raise
        raise RsqlError(
            f"The Arrow stream failed: {first_line(error)} Give a table's stream."
        ) from error
    stored = [
        stored_duration(column, field.type.unit) if pa.types.is_duration(field.type) else column
        for column, field in zip(columns, schema, strict=True)
    ]
    return stored, ParquetScan([path])


def stored_duration(column: Column, unit: str) -> Column:
    """Parquet has no durations: the engine sees a whole number of `unit`."""
    tick = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}[unit]
    return replace(column, dtype=pl.Duration("us"), kind=Kind.DURATION, tick=tick)


def to_reader(relation: Any, names: Sequence[str]) -> Any:
    import pyarrow as pa

    def batches() -> Any:
        yield from (batch.rename_columns(names) for batch in relation.to_arrow_reader())

    fields = relation.limit(0).to_arrow_table().schema
    schema = pa.schema(field.with_name(name) for field, name in zip(fields, names, strict=True))
    return pa.RecordBatchReader.from_batches(schema, batches())
