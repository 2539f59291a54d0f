"""How a model stores a derived column: as data from a closed vocabulary, and never as SQL."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import polars as pl

from rsql.encoding.columns import Column, Kind
from rsql.encoding.kit import POLARS
from rsql.encoding.readings import STORED, Code, Field, HasItem, HasWord, Length, OfClock
from rsql.errors import RsqlError


def recipe_of(column: Column) -> dict[str, Any]:
    reading = column.reading
    assert reading
    own = {each.name: getattr(reading, each.name) for each in fields(reading) if each.compare}
    arguments = {name: list(x) if isinstance(x, tuple) else x for name, x in own.items()}
    return {"kind": reading.name, "columns": [x.name for x in reading.given(column)], **arguments}


def inputs_only(columns: Sequence[Column]) -> list[Column]:
    """The columns that the recipes of these name, but for these themselves."""
    found, waiting = {each.name: each for each in columns}, list(columns)
    while waiting:
        column = waiting.pop(0)
        given = column.reading.given(column) if column.reading else ()
        waiting += (found.setdefault(x.name, x) for x in given if x.name not in found)
    return list(found.values())[len(columns) :]


def following(recipe: dict[str, Any], column: Column, named: Callable[[str], Column]) -> Column:
    """The column, as the reading that a file describes. A ValueError says that it is damaged."""
    arguments = dict(recipe)
    kind, inputs = arguments.pop("kind"), list(map(named, arguments.pop("columns")))
    if kind not in STORED:
        raise RsqlError(f"The model reads a column by {kind!r}, which is new. Upgrade rsql.")
    reading = STORED[kind](**{k: tuple(x) if k == "path" else x for k, x in arguments.items()})
    made = reading.of(*inputs)
    if not _fits(reading, inputs) or not (isinstance(reading, Field) or made.kind is column.kind):
        raise ValueError("a recipe does not fit its columns")
    return replace(column, reading=reading, inputs=made.inputs)


def _fits(reading: Any, inputs: list[Column]) -> bool:
    first, is_alone = inputs[0], len(inputs) == 1
    match reading:
        case Field(path):
            are_names = bool(path) and all(isinstance(name, str) for name in path)
            return is_alone and are_names and first.dtype == pl.Struct({}) and not first.reading
        case HasWord(word):  # It enters patterns, so it must hold nothing but a word's letters.
            is_word = pl.select(POLARS.words(pl.lit(word))).item().split(" ") == ["", word, ""]
            return is_alone and first.kind is Kind.TEXT and bool(word) and is_word
        case HasItem(item):
            return is_alone and isinstance(item, str) and isinstance(first.dtype, pl.List)
        case Length():
            return is_alone and (first.kind is Kind.TEXT or isinstance(first.dtype, pl.List))
        case Code():
            return is_alone and first.kind.is_number
        case OfClock(zone):
            pl.Series([0]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone or "UTC")
            return is_alone and first.kind.is_time
    return len(inputs) == 2 and all(each.kind.is_time for each in inputs)
