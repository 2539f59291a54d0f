"""A local copy of the columns in use. A job scans its table many times, and the network only
once."""

import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rsql.errors import RsqlError, changed_source
from rsql.io import frames, typed_files
from rsql.io.remote.faults import guarded
from rsql.io.source import ParquetScan, Source, check_names, enum_orders
from rsql.io.workspace import Workspace

BATCH_ROWS, BATCH_CELLS, FEWEST_BATCH_ROWS = 122_880, 3_000_000, 4096


@dataclass(eq=False)
class Copy:
    """The file has every column, and nulls in those not fetched. It is always written in one pass,
    so its rows cannot be of two versions of the table. `n_rows` need only be near the truth."""

    name: str
    rows: pl.LazyFrame
    n_rows: Callable[[], int]
    workspace: Workspace
    _expected: set[int] = field(default_factory=set)
    _held: set[int] = field(default_factory=set)
    _path: str = ""

    @cached_property
    def schema(self) -> Any:
        return _as_arrow(self.rows.collect_schema().to_frame()).schema

    def expect(self, positions: Iterable[int]) -> None:
        self._expected.update(positions)

    def empty_file(self) -> str:
        pq.write_table(self.schema.empty_table(), path := self.workspace.new_path())
        return path

    def file_with(self, positions: Iterable[int]) -> str:
        if not (self._path and self._held.issuperset(positions := set(positions))):
            wanted = {*positions, *self._held, *(self._expected or range(len(self.schema)))}
            path = self.workspace.new_path()
            with self.workspace.progress.step("Fetching"):
                guarded(self.name, lambda: self._write(path, sorted(wanted)))
            if self._path and self._digest(path) != self._digest(self._path):
                raise changed_source()
            self._path, self._held = path, wanted
        return self._path

    def _digest(self, path: str) -> object:
        held = pl.scan_parquet(path, glob=False).select(pl.nth(sorted(self._held)))
        return held.select(pl.struct(pl.all()).hash().bitwise_xor(), pl.len()).collect().row(0)

    def _write(self, path: str, positions: list[int]) -> None:
        progress, total, done = self.workspace.progress, max(self.n_rows(), 1), 0
        size = max(min(BATCH_ROWS, BATCH_CELLS // len(positions)), FEWEST_BATCH_ROWS)
        free = shutil.disk_usage(self.workspace.folder).free
        try:
            with pq.ParquetWriter(path, self.schema) as writer:
                for batch in self.rows.select(pl.nth(positions)).collect_batches(chunk_size=size):
                    writer.write_table(self._widened(_as_arrow(batch)))
                    done += len(batch)
                    progress.fraction = min(done / total, 1)
                    self._require_room(os.path.getsize(path) * total / max(done, size), free)
        except BaseException:
            Path(path).unlink(missing_ok=True)
            raise
        finally:
            progress.fraction = None

    def _widened(self, own: Any) -> Any:
        blanks = {each: pa.nulls(len(own), each) for each in set(self.schema.types)}
        given = dict(zip(own.column_names, own.columns, strict=True))
        return pa.table(
            [given.get(x.name, blanks[x.type]) for x in self.schema], schema=self.schema
        )

    def _require_room(self, needed: float, free: int) -> None:
        if needed > free:
            raise RsqlError(
                f"A copy of the columns in use of {self.name!r} needs about {needed / 1e6:,.0f} MB "
                f"of disk, and {free / 1e6:,.0f} MB is free. Point TMPDIR at a larger disk, or "
                "name fewer columns in include."
            )


def _as_arrow(frame: pl.DataFrame) -> Any:
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def open_copy(copy: Copy, metadata: dict[str, str] | None = None) -> Source:
    """Its columns are those that the same file would have, if it were local."""
    schema = guarded(copy.name, copy.rows.collect_schema)
    check_names(schema.names())
    path, types = copy.empty_file(), {each.name: {each.type} for each in copy.schema}
    source = typed_files.open_parquet([Path(path)], types, False, pl.DataFrame(), copy.workspace)
    source = replace(source, scan=ParquetScan([path], fetcher=copy), orders=enum_orders(schema))
    return frames.as_pandas_meant(source, [pa.schema([], metadata)])
