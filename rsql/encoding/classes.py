"""The target's classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, suggestion

NO_CLASS = -1


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted canonical `symbols` of the target, and how many rows each has."""

    column: Column
    symbols: pl.Series
    counts: Codes

    def __post_init__(self) -> None:
        self.column.check_exact(self.symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def values(self) -> pl.Series:
        """The classes in the target's own type."""
        return self.column.restore(self.symbols).alias("class")

    @cached_property
    def labels(self) -> list[str]:
        return [self.column.label(symbol) for symbol in self.symbols]

    @cached_property
    def precedence(self) -> list[int]:
        """Who wins a tie: the more frequent class, then the first label by code point."""
        return sorted(range(len(self)), key=lambda t: (-self.counts[t], self.labels[t]))

    def encode(self, values: pl.Series) -> Codes:
        """Class numbers from 0; `NO_CLASS` for missing, and `len(self)` for an unknown class."""
        return Attribute(self.column, symbols=self.symbols).encode(values) - 1

    def index(self, option: str, value: Any) -> int:
        """The number of the class that an option names, by value or by label."""
        for known in (self.values.to_list(), self.labels):
            if value in known:
                return known.index(value)
        raise RsqlError(f"{option}: there is no class {value!r}. {suggestion(value, self.labels)}")


@dataclass(frozen=True)
class Target:
    """The column to predict, and any that says how often each row occurred."""

    column: Column
    weight: Column | None = None
    is_categorical: bool = False

    @property
    def columns(self) -> list[Column]:
        return [self.column, *([self.weight] if self.weight else [])]

    def check_class_count(self, count: int) -> None:
        """Refuse a target with too few classes or too many."""
        name = repr(self.column.name)
        if count == 0:
            raise RsqlError(
                f"The target {name} has no values: the table is empty, or every class is missing. "
                "Give a table with labelled rows."
            )
        if count == 1:
            raise RsqlError(
                f"The target {name} has only one class, so there is nothing to tell apart. "
                "Choose another target, or add rows of another class."
            )
        if count > limits.MAX_CLASSES:
            raise RsqlError(
                f"The target {name} has {count:,} distinct values, and the limit is "
                f"{limits.MAX_CLASSES:,} classes. Choose another target, or group its values first."
            )
        is_number = self.column.kind.is_ordered and not self.is_categorical
        if count > limits.MAX_NUMERIC_CLASSES and is_number:
            raise RsqlError(
                f"The target {name} has {count:,} distinct numbers, so it looks like a "
                "measurement. Cut it into classes first or, if these are class codes, name it in "
                "categorical."
            )


def class_totals(classes: Codes, counts: Codes, n_classes: int) -> Codes:
    return np.bincount(classes, counts, n_classes).astype(np.int64)
