"""The target: its classes, or the number that it measures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, Codes, Edges, Floats
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, suggestion

NO_CLASS = -1


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted canonical `symbols` of the target, and how many rows each has.

    Where a number has been cut into classes, the symbols are the codes of its `bins`. Under a
    sample weight, `weights` are the classes' sums of it, scaled to add up to the rows.
    """

    column: Column
    symbols: pl.Series
    counts: Codes
    bins: Attribute | None = None
    weights: Floats | None = None

    def __post_init__(self) -> None:
        self.column.check_exact(self.symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def shares(self) -> Floats:
        return (self.counts if self.weights is None else self.weights) / max(self.n_rows, 1)

    @cached_property
    def values(self) -> pl.Series:
        """The classes in the target's own type."""
        if self.bins:
            return pl.Series("class", self.labels)
        return self.column.restore(self.symbols).alias("class")

    @cached_property
    def labels(self) -> list[str]:
        if self.bins:
            return [str(self.bins.labels[code]) for code in self.symbols]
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
        raise UnknownClass(
            f"{option}: there is no class {value!r}. {suggestion(value, self.labels)}"
        )


@dataclass(frozen=True)
class Measure:
    """A numeric target, with its mean over so many training rows."""

    column: Column
    mean: float
    n_rows: int


class UnknownClass(RsqlError):
    """An option names a class that the target lacks."""


class LooksLikeAMeasure(RsqlError):
    """The target has too many ordered values to be taken for classes unasked."""


@dataclass(frozen=True)
class Target:
    """The column to predict, and any that say how often a row occurred and how much it matters.

    A number has `edges`, which cut it into classes for whatever needs some.
    """

    column: Column
    weight: Column | None = None
    is_categorical: bool = False
    edges: Edges | None = None
    sample_weight: Column | None = None

    def weighted_by(self, column: Column) -> "Target":
        if not column.kind.is_number or column == self.weight:
            raise RsqlError(
                f"The sample_weight {column.name!r} must be a column of numbers, other than the "
                "table's weight. Name another, or cast it."
            )
        return replace(self, sample_weight=column)

    @property
    def is_number(self) -> bool:
        return self.edges is not None

    @cached_property
    def bins(self) -> Attribute | None:
        return None if self.edges is None else Attribute(self.column, self.edges)

    def labels(self, frame: pl.DataFrame) -> pl.Series:
        """Each row's class symbol, or null, from a frame of canonical values."""
        values = frame[self.column.value_alias]
        return pl.Series(self.bins.encode(values)).replace(0, None) if self.bins else values

    def check_measure(self, distinct: int) -> None:
        """The target has at least so many distinct values."""
        may_be_one = self.column.kind.is_ordered and not (self.is_categorical or self.is_number)
        if may_be_one and distinct > limits.MAX_NUMERIC_CLASSES:
            raise LooksLikeAMeasure(
                f"The target {self.column.name!r} has more than {limits.MAX_NUMERIC_CLASSES} "
                "distinct times, so it looks like a measurement. Turn it into a number, cut it "
                "into classes or, if these are classes, name it in categorical."
            )

    @property
    def columns(self) -> list[Column]:
        return [self.column, *filter(None, (self.weight, self.sample_weight))]

    def check_class_count(self, count: int) -> None:
        """Refuse a target with too few classes or too many."""
        name = repr(self.column.name)
        self.check_measure(count)
        if count == 0:
            raise RsqlError(
                f"The target {name} has no values: the table is empty, or every class is missing. "
                "Give a table with labelled rows."
            )
        if count == 1 and not self.is_number:
            raise RsqlError(
                f"The target {name} has only one class, so there is nothing to tell apart. "
                "Choose another target, or add rows of another class."
            )
        if count > limits.MAX_CLASSES:
            raise RsqlError(
                f"The target {name} has {count:,} distinct values, and the limit is "
                f"{limits.MAX_CLASSES:,} classes. Choose another target, or group its values first."
            )


def class_totals(classes: Codes, counts: Codes, n_classes: int) -> Codes:
    return np.bincount(classes, counts, n_classes).astype(np.int64)
