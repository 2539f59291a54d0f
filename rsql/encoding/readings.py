"""The kinds of reading: attributes that are derived from a row's own cells.

A model stores a reading as its `name` in `STORED` and its fields. `sql/10_readings.sql` has the
macros' twin of each.
"""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar

import polars as pl

from rsql.encoding.columns import Column, Kind, Reading
from rsql.encoding.kit import DAYS_TO_1970, SECONDS_A_DAY, SECONDS_TO_1970, Kit, Value

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _seconds(kit: Kit, microseconds: Value) -> Value:
    """They count from the start of the year 1."""
    return kit.quotient(microseconds + SECONDS_TO_1970 * 10**6, 10**6)


@dataclass(frozen=True)
class OfClock(Reading):
    """It reads the clocks of a `zone`, or else those of UTC."""

    zone: str | None = None

    def seconds(self, kit: Kit, time: Value) -> Value:
        if self.zone is None:
            return _seconds(kit, time)
        return kit.on_the_clock(_seconds(kit, time) - SECONDS_TO_1970, self.zone) + SECONDS_TO_1970

    def days(self, kit: Kit, time: Value) -> Value:
        return kit.quotient(self.seconds(kit, time), SECONDS_A_DAY)


class Weekday(OfClock):
    name, is_symbol = "weekday", True

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return self.days(kit, *inputs) % 7 + 1

    def label(self, value: Any) -> str | None:
        return WEEKDAYS[int(value) - 1] if 1 <= value <= 7 else None


class DayOfMonth(OfClock):
    name = "day_of_month"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.day_of("month", self.days(kit, *inputs) - DAYS_TO_1970)


class DayOfYear(OfClock):
    name = "day_of_year"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.day_of("year", self.days(kit, *inputs) - DAYS_TO_1970)


class TimeOfDay(OfClock):
    """It counts minutes."""

    name = "time_of_day"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.quotient(self.seconds(kit, *inputs) % SECONDS_A_DAY, 60)

    def label(self, value: Any) -> str | None:
        is_a_time = 0 <= value <= 24 * 60
        return "{:02}:{:02}".format(*divmod(math.ceil(value), 60)) if is_a_time else None


class SecondsBetween(Reading):
    name = "seconds_between"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return _seconds(kit, inputs[1]) - _seconds(kit, inputs[0])

    def label(self, value: Any) -> str | None:
        is_span = abs(value) < 1e12
        return "-" * (value < 0) + str(timedelta(seconds=round(abs(value)))) if is_span else None


class DaysBetween(Reading):
    name = "days_between"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return OfClock().days(kit, inputs[1]) - OfClock().days(kit, inputs[0])


class Length(Reading):
    """A text's characters, or a list's items."""

    name = "length"

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.length(*inputs) if column.inputs[0].kind is Kind.TEXT else kit.size(*inputs)


class Code(Reading):
    """A whole number, as a label."""

    name, is_symbol, is_picked, dtype = "code", True, True, pl.Float64()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.double(*inputs)

    @property
    def phrase(self) -> str:
        return "as a code"


class Rate(Reading):
    """A target over its exposure. No model stores it."""

    name, dtype = "rate", pl.Float64()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.double(inputs[0]) / kit.double(inputs[1])


class Words(Reading):
    """It is no attribute, but what each `HasWord` of a text reads."""

    name, dtype = "words", pl.String()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.words(*inputs)


class Items(Reading):
    """The same, for each `HasItem` of a list."""

    name, dtype = "items", pl.String()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.joined(*inputs)


@dataclass(frozen=True)
class Has(Reading):
    """It is 1 or 0. A fit knows `among` how many it was picked."""

    is_symbol = is_picked = True
    parts: ClassVar[Reading]

    text: str
    among: int = field(default=0, compare=False)

    @property
    def rivals(self) -> int:
        return self.among

    @property
    def phrase(self) -> str:
        return f"with {self.text!r}"

    def of(self, *inputs: Column) -> Column:
        (whole,) = inputs
        return self.named(f"has({whole.name}, {self.text!r})", self.parts.of(whole))

    def given(self, column: Column) -> tuple[Column, ...]:
        return column.inputs[0].inputs

    def label(self, value: Any) -> str:
        return "yes" if value else "no"


class HasWord(Has):
    name, parts = "has_word", Words()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.has_word(inputs[0], self.text)


class HasItem(Has):
    name, parts = "has_item", Items()

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        return kit.has_item(inputs[0], self.text)


@dataclass(frozen=True)
class Field(Reading):
    """A struct's field, in its own type. A saved model knows no struct's fields."""

    name = "field"

    path: tuple[str, ...]

    def of(self, *inputs: Column) -> Column:
        name = ".".join([inputs[0].name, *self.path])
        return self.named(name, *inputs, dtype=self.type_in(inputs[0].dtype) or pl.Null())

    def type_in(self, struct: Any) -> pl.DataType | None:
        for name in self.path:
            struct = dict(struct).get(name) if isinstance(struct, pl.Struct) else None
        return struct  # type: ignore[no-any-return]

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        struct = column.inputs[0].dtype
        if struct == pl.Struct({}):
            plain = column.kind in (Kind.TEXT, Kind.INTEGER, Kind.FLOAT)
            return kit.field(inputs[0], self.path, column.kind.canonical if plain else column.dtype)
        if self.type_in(struct) in (None, pl.Null):
            return kit.blank(inputs[0], column.dtype)
        return kit.field(inputs[0], self.path, None)

    @property
    def phrase(self) -> str:
        return f"by {'.'.join(self.path)}"


_OF_TIMES = (Weekday, DayOfMonth, DayOfYear, TimeOfDay, SecondsBetween, DaysBetween)
STORED: dict[str, Any] = {x.name: x for x in (*_OF_TIMES, Length, Code, HasWord, HasItem, Field)}
