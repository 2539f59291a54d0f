"""Rows that Python works on a column at a time, kept on disk when memory is short."""

import io
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from threading import Lock
from typing import Literal, TypeVar

import polars as pl

from rsql.memory import NUMBER_BYTES

T = TypeVar("T")

# Smaller pieces are joined when they are first read, so that the next reading is quick.
SMALL_PIECE_BYTES = 1_000_000


class ColumnFile:
    """The little of a DataFrame that its readers use. The file has no name, so it goes with this
    object however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._pieces: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._lock = Lock()

    def add(self, columns: Iterable[pl.Series]) -> None:
        """New columns, or further rows of the known ones."""
        for column in columns:
            piece = column.to_frame().serialize()
            self._pieces[column.name].append((self._file.seek(0, io.SEEK_END), len(piece)))
            self._file.write(piece)

    def get_column(self, name: str) -> pl.Series:
        with self._lock:
            pieces = [self._read(*each) for each in self._pieces[name]]
            column = pl.concat(pieces, rechunk=True) if len(pieces) > 1 else pieces[0]
            if len(pieces) > 1 and column.estimated_size() < len(pieces) * SMALL_PIECE_BYTES:
                self._pieces[name].clear()
                self.add([column])
            return column

    def __reduce__(self) -> tuple[object, ...]:
        return pl.DataFrame, ([self.get_column(name) for name in self._pieces],)

    def _read(self, start: int, size: int) -> pl.Series:
        self._file.seek(start)
        return pl.DataFrame.deserialize(io.BytesIO(self._file.read(size))).to_series()


Frame = pl.DataFrame | ColumnFile


def gathered(
    parts: Iterable[pl.DataFrame], room: float, how: Literal["vertical", "horizontal"] = "vertical"
) -> Frame:
    """The parts as one frame, of which there is at least one. It is on disk if it passes `room`."""
    file, held, size = None, [], 0.0
    for part in parts:
        held.append(part)
        if (size := size + part.estimated_size()) > room:
            file = file or ColumnFile()
            file.add(pl.concat(held, how=how))
            held, size = [], 0
    if file is None:
        return (held[0] if len(held) == 1 else pl.concat(held, how=how)).rechunk()
    if held:
        file.add(pl.concat(held, how=how))
    return file


def column_runs(room: float, columns: Sequence[T], rows: int) -> Iterator[Sequence[T]]:
    """The columns in runs, of which so many rows fit the room."""
    step = max(1, int(min(room / NUMBER_BYTES / max(rows, 1), len(columns))))
    return (columns[start : start + step] for start in range(0, len(columns), step))
