"""What is read from lists and structs. It follows from their types alone."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from rsql import limits
from rsql.encoding.columns import Column, Kind
from rsql.encoding.readings import Field, Items, Length


class Nested(NamedTuple):
    """Fields, and each list's length and items. The notes say what a limit has cut off."""

    readings: list[Column]
    notes: list[str]


def item_kind(dtype: pl.DataType) -> Kind | None:
    """That of a list's items, if every engine writes them alike."""
    kind = Kind.of(dtype.inner) if isinstance(dtype, pl.List) else None  # type: ignore[arg-type]
    return kind if kind in (Kind.TEXT, Kind.INTEGER) else None


def nested_readings(column: Column) -> Nested:
    if isinstance(column.dtype, pl.List):
        return Nested(_of_list(column), [])
    paths, notes, readings = list(_paths(column.dtype)), [], []
    near = [path for path in paths if len(path) <= limits.MAX_DEPTH]
    if len(near) < len(paths):
        notes.append(f"Fields of {column.name!r} over {limits.MAX_DEPTH} deep are not read.")
    if len(near) > limits.MAX_FIELDS:
        notes.append(f"Only the first {limits.MAX_FIELDS} fields of {column.name!r} are read.")
    for field in (Field(path).of(column) for path in near[: limits.MAX_FIELDS]):
        if item_kind(field.dtype):
            readings += _of_list(field)
        elif field.kind is not Kind.UNUSABLE and field.dtype != pl.Null:
            readings.append(field)
    return Nested(readings, notes)


def _of_list(column: Column) -> list[Column]:
    return [Length().of(column), *([Items().of(column)] if item_kind(column.dtype) else [])]


def _paths(dtype: object) -> Iterator[tuple[str, ...]]:
    for name, inner in dtype if isinstance(dtype, pl.Struct) else ():
        if isinstance(inner, pl.Struct):
            yield from ((name, *path) for path in _paths(inner))
        elif name and name != "*" and not name.startswith("^"):  # Polars takes those for patterns.
            yield (name,)
