"""Related tables: how each is tied to the main one, and the kinds of summary of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from rsql.encoding.columns import Column, Kind, Summary

COUNT, SINCE_FIRST, SINCE_LAST, LOOKUP = "count", "since_first", "since_last", "lookup"
SUM, MEAN, MIN, MAX, LATEST = OF_NUMBERS = "sum", "mean", "min", "max", "latest"
KINDS = (COUNT, SINCE_FIRST, SINCE_LAST, *OF_NUMBERS, LOOKUP)
NEED_A_TIME = (SINCE_FIRST, SINCE_LAST, LATEST)
# With no rows these are 0, and the others are missing.
TOTALS = (COUNT, SUM)


@dataclass(frozen=True)
class Relationship:
    """The related table's `their_keys` equal the main one's `keys`.

    In training, the share `found` of the keys had related rows. The table is stale if it ends more
    than `patience` before an `as_of`.
    """

    name: str
    keys: tuple[Column, ...]
    their_keys: tuple[Column, ...]
    time: Column | None
    found: float = 0.0
    patience: float | None = None


class FixedTime(NamedTuple):
    """One `as_of` for every row, as a canonical value."""

    name: str
    kind: Kind
    value: float


AsOf = Column | FixedTime | None


@dataclass(frozen=True)
class Relations:
    """A fixed `as_of` is not kept, since each call gives its own."""

    tables: tuple[Relationship, ...]
    as_of: Column | None

    def used_by(self, columns: Iterable[Column]) -> "Relations":
        """Only what the summaries among these columns need."""
        names = {each.summary.table for each in columns if each.summary}
        tables = tuple(each for each in self.tables if each.name in names)
        return Relations(tables, self.as_of if any(each.time for each in tables) else None)

    @property
    def columns(self) -> list[Column]:
        """Those of the main table."""
        keys = (key for each in self.tables for key in each.keys)
        return list(dict.fromkeys([*keys, *filter(None, [self.as_of])]))


def summary_column(summary: Summary, time: Column | None, position: int) -> Column:
    """Its name explains it, as in `sum(orders.amount, 30 days)`."""
    what = summary.table if summary.of is None else f"{summary.table}.{summary.of.name}"
    if summary.kind == LOOKUP:
        assert summary.of
        return replace(summary.of, name=what, position=position, summary=summary)
    arguments, kind = [what], summary.kind
    if summary.where:
        column, value = summary.where
        label = repr(value) if column.kind is Kind.TEXT else column.label(value)
        arguments.append(f"{column.name} = {label}")
    if summary.days:
        arguments.append(f"{summary.days} days")
    if kind in (SINCE_FIRST, SINCE_LAST):
        kind = f"{'days' if time and time.kind.is_time else 'time'}_{kind}"
    dtype = pl.Int64() if kind == COUNT else pl.Float64()
    return replace(Column.of(f"{kind}({', '.join(arguments)})", position, dtype), summary=summary)
