"""A source with the engine that scans it, and the choice of a backend for its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.encoding.attribute import Attribute
from rsql.encoding.classes import NO_CLASS, Classes, Target, class_totals
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.weights import check_row_count, weighed
from rsql.errors import RsqlError, first_line
from rsql.io.scans import SparkScan
from rsql.io.source import Source

if TYPE_CHECKING:
    from rsql.backends.sql.source import SqlSource


@dataclass(eq=False)
class Scanner:
    source: Source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "sql" in self.__dict__:
            self.sql.engine.close()
        self.source.workspace.close()

    @cached_property
    def sql(self) -> SqlSource:
        """For what runs in the engine at any size. It is loaded late, so that a small file is
        answered quickly."""
        from rsql.backends.sql.source import SqlSource

        return SqlSource(self.source)

    def refuse_spark(self, problem: str, remedy: str) -> None:
        if isinstance(self.source.scan, SparkScan):
            raise RsqlError(f"{problem} not offered on Spark. {remedy}")

    def backend(self, columns: Sequence[Column], target: Target) -> Backend:
        """In memory if the first rows are all that there are, and else in the engine."""
        wanted = list(dict.fromkeys([*columns, *target.columns]))
        most = limits.held_rows(len(wanted))
        first = self.first_rows(wanted, most + 1)
        frame, weights = weighed(first, target.weight)
        values = target.labels(frame)
        symbols = values.drop_nulls().unique().sort()
        target.check_measure(len(symbols))  # before the engine groups by every value
        if len(first) > most or isinstance(self.source.scan, SparkScan):
            return self.sql.backend(target, frame, weights)
        target.check_class_count(len(symbols))
        check_row_count(weights.sum(dtype=np.float64))
        labels = Attribute(target.column, symbols=symbols).encode(values) - 1
        known = labels != NO_CLASS
        counts = class_totals(labels[known], weights[known], len(symbols))
        classes = Classes(target.column, symbols, counts, target.bins)
        return InMemoryBackend(frame, classes, labels, weights, np.zeros_like(labels))

    def first_rows(self, columns: Sequence[Column], limit: int) -> pl.DataFrame:
        """Canonical values, under each column's `value_alias`."""
        if self.source.frame is None:
            return self.sql.first_rows(columns, limit)
        stored = self.source.frame.head(limit).to_dict()
        frame = pl.DataFrame({each.value_alias: stored[each.alias] for each in columns})
        unlike = [each for each in columns if each.dtype != each.kind.canonical or each.cleaning]
        try:
            cast = frame.with_columns(each.canonical(pl.col(each.value_alias)) for each in unlike)
            return canonical_frame(cast).rechunk()
        except pl.exceptions.InvalidOperationError as error:
            raise RsqlError(
                f"A column that must be read as numbers holds text: {first_line(error)} "
                "Clean the column, or do not name it in numeric or edges."
            ) from error
