"""The operations from which readings are made, and how Polars does them.

A reading is one formula over a kit, so that every route computes the same thing.
`engine/queries/kit.py` is the kit of each SQL dialect.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Protocol

import polars as pl

from rsql.limits import MAX_CHARACTERS

Value = Any  # A value is a Polars expression or a SQL node. Both have +, -, / and %.

# Clocks count from the Monday that began the year 1, so that no division meets a negative number.
DAYS_TO_1970, SECONDS_A_DAY = 719_162, 86_400
SECONDS_TO_1970 = DAYS_TO_1970 * SECONDS_A_DAY
# Engines know different releases of Unicode, or none. So letters and digits are these fixed ranges.
LETTERS = (
    *((0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x5FF)),
    *((0x620, 0x6D3), (0x6D5, 0x963), (0x966, 0x1FFF), (0x3041, 0x30FA), (0x30FC, 0xD7A3)),
    (0x20000, 0x323AF),
)
# Engines put these in lower case in different ways, so they are replaced first.
UNLIKE_CASES, THEIR_LOWER_CASES = "İΣς", "iσσ"
ITEM_MARK = "\x1f"


def letters(escape: str = r"\x{{{:X}}}") -> str:
    """The inside of a pattern's character class. `escape` writes a code point."""
    return "".join(
        "-".join(chr(end) if end < 0x80 else escape.format(end) for end in ends) for ends in LETTERS
    )


class Kit(Protocol):
    """Numbers are whole. A missing value gives a missing result, unless an operation says not."""

    def quotient(self, number: Value, divisor: int) -> Value:
        """Of a number from 0 up, rounded down."""

    def on_the_clock(self, seconds: Value, zone: str) -> Value:
        """Seconds since 1970 in UTC become those that the zone's clocks show."""

    def day_of(self, period: str, days: Value) -> Value:
        """The day of the "month" or "year", from the days since 1970."""

    def length(self, text: Value) -> Value: ...

    def words(self, text: Value) -> Value:
        """The words, in lower case, with a space on each side of each."""

    def has_word(self, words: Value, word: str) -> Value:
        """1 or 0, and never missing."""

    def size(self, items: Value) -> Value: ...

    def joined(self, items: Value) -> Value:
        """A list as text, with an `ITEM_MARK` on each side of each item."""

    def has_item(self, joined: Value, item: str) -> Value:
        """1 or 0, and never missing."""

    def field(self, struct: Value, path: Sequence[str], or_blank: pl.DataType | None) -> Value:
        """With `or_blank`, the field is read in that type, and the struct may lack it."""

    def blank(self, beside: Value, dtype: pl.DataType) -> Value: ...

    def double(self, number: Value) -> Value: ...


class PolarsKit:
    def quotient(self, number: pl.Expr, divisor: int) -> pl.Expr:
        return number // divisor

    def on_the_clock(self, seconds: pl.Expr, zone: str) -> pl.Expr:
        local = (seconds * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
        return local.dt.replace_time_zone(None).dt.epoch("s")

    def day_of(self, period: str, days: pl.Expr) -> pl.Expr:
        date = days.cast(pl.Int32).cast(pl.Date)
        return (date.dt.day() if period == "month" else date.dt.ordinal_day()).cast(pl.Int64)

    def length(self, text: pl.Expr) -> pl.Expr:
        return text.str.len_chars().cast(pl.Int64)

    def words(self, text: pl.Expr) -> pl.Expr:
        spaced = text.str.head(MAX_CHARACTERS).str.replace_all(f"[^ {letters()}]+", " ")
        alike = spaced.str.replace_many(list(UNLIKE_CASES), list(THEIR_LOWER_CASES))
        return " " + alike.str.to_lowercase() + " "

    def has_word(self, words: pl.Expr, word: str) -> pl.Expr:
        return _has(words, f" {word} ")

    def size(self, items: pl.Expr) -> pl.Expr:
        return items.list.len().cast(pl.Int64)

    def joined(self, items: pl.Expr) -> pl.Expr:
        text = items.cast(pl.List(pl.String)).list.join(ITEM_MARK)
        return (ITEM_MARK + text + ITEM_MARK).str.head(MAX_CHARACTERS)

    def has_item(self, joined: pl.Expr, item: str) -> pl.Expr:
        return _has(joined, ITEM_MARK + item + ITEM_MARK)

    def field(self, struct: pl.Expr, path: Sequence[str], or_blank: pl.DataType | None) -> pl.Expr:
        if or_blank is not None:  # A cast fills a lacking field with null.
            wanted = reduce(lambda inner, name: pl.Struct({name: inner}), path[::-1], or_blank)
            struct = struct.cast(wanted, strict=False)
        return reduce(lambda outer, name: outer.struct.field(name), path, struct)

    def blank(self, beside: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return pl.when(beside.is_null()).then(pl.lit(None, dtype))

    def double(self, number: pl.Expr) -> pl.Expr:
        return number.cast(pl.Float64)


def _has(text: pl.Expr, part: str) -> pl.Expr:
    return text.str.contains(part, literal=True).fill_null(False).cast(pl.Int64)


POLARS = PolarsKit()
