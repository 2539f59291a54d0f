"""A large text file's rows as temporary Parquet.

Each batch is typed as the cells so far suggest. When a later cell changes a column's type, the
parts before it are stale, and only those are read again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from rsql.errors import RsqlError
from rsql.io.text.guessing import Reading
from rsql.io.workspace import Workspace

# How to read each of a batch's columns, in the order of the typed table.
Readings = Mapping[str, Reading]


def typed(text: pl.DataFrame, readings: Readings) -> pl.DataFrame:
    found = text.to_dict()
    nothing = pl.repeat(None, len(text), dtype=pl.String, eager=True)
    columns = (each.convert(found.get(key, nothing)) for key, each in readings.items())
    return pl.DataFrame({f"c{position}": values for position, values in enumerate(columns)})


@dataclass
class Spool:
    workspace: Workspace
    paths: list[str] = field(default_factory=list)
    _lengths: list[int] = field(default_factory=list)
    _types: list[object] = field(default_factory=list)

    def add(self, text: pl.DataFrame, readings: Readings) -> None:
        self.paths.append(self.workspace.new_path())
        self._lengths.append(len(text))
        types = _types(readings)
        # Shared where equal, since a wide table has many parts and many columns.
        self._types.append(self._types[-1] if self._types[-1:] == [types] else types)
        self._write(-1, text, readings)

    def finish(self, readings: Readings, again: Iterator[pl.DataFrame]) -> None:
        """Give every part these types. `again` yields the same batches from the start."""
        final = _types(readings)
        stale = {index for index, types in enumerate(self._types) if types != final}
        for index in range(max(stale, default=-1) + 1):
            text = next(again, None)
            if text is None or len(text) != self._lengths[index]:
                raise RsqlError("A file changed while it was being read. Try again, or use a copy.")
            if index in stale:
                self._write(index, text, readings)

    def parts(self) -> Iterator[pl.DataFrame]:
        return (pl.read_parquet(path, glob=False, hive_partitioning=False) for path in self.paths)

    def _write(self, index: int, text: pl.DataFrame, readings: Readings) -> None:
        typed(text, readings).write_parquet(self.paths[index], compression="lz4")


def _types(readings: Readings) -> object:
    return [(key, each.kind, each.spelling) for key, each in readings.items()]
