"""A source's columns, and the canonical form in which their values are compared."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cached_property
from hashlib import blake2b
from numbers import Real
from typing import Any, ClassVar

import polars as pl

from rsql._util.display import in_full
from rsql.encoding.kit import POLARS, Kit, Value
from rsql.encoding.spelling import Spelling
from rsql.errors import RsqlError

EPOCH = datetime(1970, 1, 1)
DAY = 86_400_000_000
# Two numbers that are one in 32 bits differ by at most this share.
SINGLE = 2.0**-23
FIRST_TIME, LAST_TIME = (
    (end - EPOCH) // timedelta(microseconds=1) for end in (datetime.min, datetime.max)
)


class Kind(StrEnum):
    """What a column holds. Canonically text is String, floats are Float64, the rest Int64."""

    TEXT = "text"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    FLOAT = "float"
    DATE = "date"
    TIMESTAMP = "timestamp"
    INSTANT = "timestamptz"
    TIME = "time"
    DURATION = "duration"
    UNUSABLE = "unusable"

    @property
    def is_number(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT)

    @property
    def is_amount(self) -> bool:
        """Whether its values can be added up, and so predicted as a number."""
        return self.is_number or self is Kind.DURATION

    @property
    def is_time(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)

    @property
    def is_ordered(self) -> bool:
        return self.is_number or self.is_time or self in (Kind.TIME, Kind.DURATION)

    @property
    def canonical(self) -> pl.DataType:
        if self is Kind.TEXT:
            return pl.String()
        return pl.Float64() if self is Kind.FLOAT else pl.Int64()

    @staticmethod
    def of(dtype: pl.DataType) -> Kind:
        if dtype.is_float() or dtype.is_decimal() or dtype in (pl.UInt64, pl.Int128, pl.UInt128):
            return Kind.FLOAT
        if dtype.is_integer():
            return Kind.INTEGER
        if isinstance(dtype, pl.Datetime):
            return Kind.INSTANT if dtype.time_zone else Kind.TIMESTAMP
        return _KINDS.get(dtype.base_type(), Kind.UNUSABLE)


_KINDS: dict[Any, Kind] = {
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum, pl.Null), Kind.TEXT),
    pl.Boolean: Kind.BOOLEAN,
    pl.Date: Kind.DATE,
    pl.Time: Kind.TIME,
    pl.Duration: Kind.DURATION,
}


def is_missing(value: object) -> bool:
    """pandas' gaps go by their types' names, so that it need not be installed."""
    is_nan = isinstance(value, Real) and value != value
    return is_nan or type(value).__name__ in ("NoneType", "NAType", "NaTType")


def plain_doubles(doubles: pl.Expr) -> pl.Expr:
    return pl.when(doubles == 0).then(doubles.abs()).otherwise(doubles.fill_nan(None))


def _clock(values: pl.Expr) -> pl.Expr:
    """Times of day from text or from themselves. Any other text is an error."""
    text = values.cast(pl.String).str.strip_chars()
    return text.str.replace(r"^(\d\d?:\d\d)$", "${1}:00").str.to_time("%H:%M:%S%.f")


def canonical_frame(fetched: pl.DataFrame) -> pl.DataFrame:
    """An engine's values in the canonical types, whatever widths it chose."""
    return fetched.with_columns(
        plain_doubles(pl.col(pl.Float64)),
        (pl.selectors.integer() - pl.selectors.by_dtype(pl.Int64)).cast(pl.Int64),
    )


@dataclass(frozen=True)
class Reading:
    """A way to derive a column from others of its row. `readings.py` has the kinds.

    If it `is_symbol`, its values have no order. If it `is_picked`, that is with the target in view.
    """

    name: ClassVar[str]
    dtype: ClassVar[pl.DataType] = pl.Int64()
    is_symbol: ClassVar[bool] = False
    is_picked: ClassVar[bool] = False

    def value(self, kit: Kit, column: Column, *inputs: Value) -> Value:
        """Its `column` as it would be stored, from the canonical values of that one's inputs."""
        raise NotImplementedError

    def of(self, *inputs: Column) -> Column:
        return self.named(f"{self.name}({', '.join(each.name for each in inputs)})", *inputs)

    def named(self, name: str, *inputs: Column, dtype: pl.DataType | None = None) -> Column:
        dtype, position = dtype or self.dtype, max(each.position for each in inputs)
        return Column(name, position, dtype, Kind.of(dtype), reading=self, inputs=inputs)

    def given(self, column: Column) -> tuple[Column, ...]:
        """What `of` was given to make the column."""
        return column.inputs

    def label(self, value: Any) -> str | None:
        """A value as text, unless it is written as any other of its kind."""
        return None

    @property
    def phrase(self) -> str:
        """It follows the name of the column that is read."""
        return f"by {self.name.replace('_', ' ')}"

    @property
    def rivals(self) -> int:
        """How many were tried in order to find it, if it is a word."""
        return 0


@dataclass(frozen=True)
class Summary:
    """What a related `table` says of a row: a `kind` of aggregate, maybe `of` one of its columns.

    It may keep to the last so many `days`, or to the rows `where` a column has one value. Values
    are rounded to so many `decimals` before they are added, so that no order of adding them changes
    a sum. `summaries.py` has the kinds.
    """

    table: str
    kind: str
    of: Column | None = None
    days: int | None = None
    where: tuple[Column, str | int] | None = None
    decimals: int | None = None

    @property
    def reads(self) -> list[Column]:
        """The related table's columns."""
        return [*filter(None, (self.of, self.where and self.where[0]))]

    def over(self, change: Callable[[Column], Column]) -> Summary:
        where = self.where and (change(self.where[0]), self.where[1])
        return replace(self, of=self.of and change(self.of), where=where)


@dataclass(frozen=True)
class Column:
    """`kind` is how the column is read; it follows `dtype` unless an option or model says so.

    `spelling` is that of the text file which it came from. `cleaning` is a model's, and is still
    to be applied. Where it is summed, a value beyond its `limits` counts as the nearer of them.
    A model reads floats of any width if it knows their `width` in training. It then takes a value
    close to one of `snapped` for that. A derived column is a `reading` of its `inputs`. A
    `summary` of a related table is one of the source's own columns, once the two are joined.
    """

    name: str
    position: int
    dtype: pl.DataType
    kind: Kind
    spelling: Spelling | None = None
    tick: float | None = None  # A duration stored as a number has so many microseconds a unit.
    cleaning: Spelling | None = None
    limits: tuple[float, float] | None = None
    width: int | None = None
    snapped: tuple[float, ...] = field(default=(), hash=False)
    reading: Reading | None = None
    inputs: tuple[Column, ...] = ()
    summary: Summary | None = field(default=None, hash=False)

    @staticmethod
    def of(name: str, position: int, dtype: pl.DataType) -> Column:
        return Column(name, position, dtype, Kind.of(dtype))

    @property
    def alias(self) -> str:
        """Its name inside queries, which keeps `x` and `X` apart and users' text out of them."""
        return f"c{self.position}"

    @cached_property
    def value_alias(self) -> str:
        """The name of its canonical values."""
        if self.reading is None:
            return f"v{self.position}"
        return f"d{blake2b(f'{self.position} {self.name}'.encode(), digest_size=8).hexdigest()}"

    @property
    def sources(self) -> tuple[Column, ...]:
        """The table's own columns that it reads."""
        return tuple(x for each in self.inputs for x in each.sources) or (self,)

    @property
    def is_aggregate(self) -> bool:
        """Whether it sums up many related rows. A lookup's column is as any other."""
        return self.summary is not None and self.summary.kind != "lookup"

    @property
    def title(self) -> str:
        """Its name as a person would say it."""
        if self.reading is None or len(self.inputs) > 1 or self.inputs[0].kind is Kind.UNUSABLE:
            return self.name
        return f"{self.reading.given(self)[0].name}, {self.reading.phrase}"

    def computed(self, kit: Kit, read: Callable[[Column], Value]) -> Value:
        """A derived column as it would be stored. `read` gives an input's canonical values."""
        assert self.reading
        inputs, first = list(map(read, self.inputs)), self.inputs[0]
        if first.kind is Kind.UNUSABLE and first.dtype == pl.Null:
            return kit.blank(inputs[0], self.dtype)
        return self.reading.value(kit, self, *inputs)

    def derived(self, read: Callable[[Column], pl.Expr]) -> pl.Expr:
        return self.computed(POLARS, read)  # type: ignore[no-any-return]

    def stored(self, read: Callable[[Column], pl.Expr]) -> pl.Expr:
        """Its values in its own type. `read` gives those of the table's own columns."""
        return self.derived(lambda x: x.canonical(x.stored(read))) if self.reading else read(self)

    @property
    def is_in_seconds(self) -> bool:
        """A duration that a model predicts is read as a number of seconds."""
        return self.kind is Kind.FLOAT and self.dtype == pl.Duration

    @property
    def cleans_text(self) -> bool:
        """Whether the `cleaning` changes its cells as text, before any are read as numbers."""
        is_text = self.kind is Kind.TEXT or self.dtype == pl.String
        return bool(
            is_text and self.cleaning and (self.cleaning.padding or self.cleaning.replacements)
        )

    @property
    def gaps(self) -> list[float]:
        """The canonical numbers or times that the `cleaning` makes missing."""
        if self.cleaning is None or not self.kind.is_time:
            return self.cleaning.missing_numbers if self.cleaning and self.kind.is_number else []
        times = []
        for text in self.cleaning.missing:
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                times.append(moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta()))
        return [(each - EPOCH) // timedelta(microseconds=1) for each in times]

    def canonical(self, values: pl.Expr) -> pl.Expr:
        """NaN becomes null, -0.0 becomes 0.0, and times become UTC microseconds."""
        if self.kind is Kind.UNUSABLE:
            return values
        if self.dtype == pl.Time and self.kind is Kind.TEXT:  # The model read it as text.
            values = values.dt.to_string("%T%.6f").str.replace(r"\.?0{1,6}$", "")
        if self.cleaning and self.cleans_text:
            values = values.cast(pl.String).str.strip_chars(self.cleaning.padding)
            if replacements := self.cleaning.replacements:
                labels = pl.Series(list(replacements.values()), dtype=pl.String)
                values = values.replace(list(replacements), labels)
        values = self._typed(values)
        if gaps := self.gaps:
            values = pl.when(~values.cast(pl.Float64).is_in(list(map(float, gaps)))).then(values)
        near = (pl.when((values - x).abs() <= SINGLE * abs(x)).then(x) for x in self.snapped)
        return pl.coalesce(*near, values) if self.snapped else values

    def _typed(self, values: pl.Expr) -> pl.Expr:
        if self.dtype == pl.Null:
            return values.cast(self.kind.canonical)
        if self.is_in_seconds:
            return values.dt.total_microseconds() / 1e6
        if self.kind is Kind.FLOAT:
            return plain_doubles(values.cast(pl.Float64))
        if self.kind.is_time:
            return values.dt.epoch("us")
        if self.kind is Kind.DURATION:
            return values.dt.total_microseconds()
        if self.kind is Kind.TIME:
            return (_clock(values) if self.dtype == pl.String else values).cast(pl.Int64) // 1000
        return values.cast(self.kind.canonical)

    def check_exact(self, symbols: pl.Series) -> None:
        """Wide integers and decimals are compared as doubles, which could merge huge labels."""
        is_widened = self.kind is Kind.FLOAT and (
            self.dtype.is_integer() or self.dtype.is_decimal()
        )
        if is_widened and len(symbols) and (symbols.abs() >= 2**53).any():
            raise RsqlError(
                f"The column {self.name!r} holds numbers past 2^53, too large to tell apart "
                "exactly in its type. Cast it to text, or exclude it."
            )

    def restore(self, values: pl.Series) -> pl.Series:
        """Canonical values back in the column's own type."""
        if self.kind.is_time:
            values = values.cast(pl.Datetime("us", "UTC" if self.kind is Kind.INSTANT else None))
        elif self.kind is Kind.DURATION:
            values = values.cast(pl.Duration("us"))
        elif self.kind is Kind.TIME:
            return (values * 1000).cast(pl.Time)
        elif self.dtype == pl.Time:
            return values.str.to_time("%T%.f")
        return values.cast(self.dtype)

    def label(self, value: Any) -> str:
        """A canonical value or an edge as text. 1 and 1.0 get the same label."""
        if self.reading and (own := self.reading.label(value)):
            return own
        if self.kind is Kind.TEXT:
            return str(value)
        if self.kind is Kind.BOOLEAN:
            return "true" if value else "false"
        if self.kind is Kind.DURATION and abs(value) < 1e18:
            return str(timedelta(microseconds=value))
        if self.kind is Kind.TIME and 0 <= value < DAY:
            return re.sub(
                r"(\.\d*?)0+$", r"\1", str((EPOCH + timedelta(microseconds=value)).time())
            )
        if self.kind.is_time and FIRST_TIME <= value <= LAST_TIME:
            moment = EPOCH + timedelta(microseconds=value)
            if self.kind is Kind.DATE and value % DAY == 0:
                return str(moment.date())
            return str(moment.replace(tzinfo=UTC) if self.kind is Kind.INSTANT else moment)
        return repr(value).removesuffix(".0")

    def plain_label(self, value: Any) -> str:
        """The same, for a person to read: a large number has commas."""
        is_bare = self.kind.is_number and not (self.reading and self.reading.label(value))
        return in_full(value) if is_bare else self.label(value)


def sources_of(columns: Iterable[Column]) -> list[Column]:
    """The table's own columns that these read, each once."""
    return list({x.name: x for each in columns for x in each.sources}.values())
