"""A source with the engine that scans it, and the choice of a backend for its rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.target import NO_CLASS, Classes, Target, check_row_count, class_totals, weighed
from rsql.engine.in_memory import InMemoryBackend
from rsql.engine.protocols import Backend
from rsql.errors import RsqlError, changed_source, closed_table, first_line
from rsql.io.column_file import Frame, column_runs, gathered
from rsql.io.scans import SparkScan
from rsql.io.source import Source, stamps_of
from rsql.io.workspace import is_forked, refuse_forks

if TYPE_CHECKING:
    from rsql.engine.sql_source import SqlSource


@dataclass(eq=False)
class Scanner:
    source: Source
    _lock: RLock = field(default_factory=RLock, init=False)
    _is_closed: bool = field(default=False, init=False)
    _is_changed: bool = field(default=False, init=False)
    _is_in_use: bool = field(default=False, init=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not is_forked():
            with self._lock:
                self._is_closed = True
                if "sql" in self.__dict__:
                    self.sql.engine.close()
                self.source.workspace.close()

    @contextmanager
    def in_use(self, *, needs_source: bool = True) -> Iterator[None]:
        """For one of a table's operations: threads take turns, and the source must not change.
        Without `needs_source`, work on rows in memory may outlast the table."""
        refuse_forks()
        with self._lock:
            if self._is_changed or (self._is_closed and needs_source):
                raise changed_source() if self._is_changed else closed_table()
            with nullcontext() if self._is_in_use else self._watching():
                yield

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """A change can also show as any other failure, which would then mislead."""
        before, self._is_in_use = self._n_queries, True
        try:
            yield
        except Exception:
            self._check_unchanged(before)
            raise
        else:
            self._check_unchanged(before)
        finally:
            self._is_in_use = False

    @property
    def _n_queries(self) -> int:
        return self.sql.engine.n_queries if "sql" in self.__dict__ else 0

    def _check_unchanged(self, earlier_queries: int) -> None:
        """What was counted before must fit what has been read since."""
        stamps = self.source.stamps
        if self._n_queries == earlier_queries or self._is_closed:
            return
        if stamps_of(stamps) != stamps or (earlier_queries and self.sql.has_changed()):
            self._is_changed = True
            raise changed_source()

    @cached_property
    def sql(self) -> SqlSource:
        """For what runs in the engine at any size. It is loaded late, so that a small file is
        answered quickly."""
        from rsql.engine.sql_source import SqlSource

        return SqlSource(self.source)

    def refuse_spark(self, problem: str, remedy: str) -> None:
        if isinstance(self.source.scan, SparkScan):
            raise RsqlError(f"{problem} not offered on Spark. {remedy}")

    def backend(self, columns: Sequence[Column], target: Target) -> Backend:
        """In memory if the first rows are all that there are, and else in the engine."""
        wanted = list(dict.fromkeys([*columns, *target.columns]))
        most = limits.held_rows(len(wanted))
        if self.source.frame is None:
            first, is_cut = self.sql.head(wanted, most + 1)
        else:
            first, is_cut = self._first_held(self.source.frame, wanted, most + 1), False
        own = pl.DataFrame([first.get_column(c.value_alias) for c in dict.fromkeys(target.columns)])
        occurring, weights = weighed(own.with_row_index("place"), target.weight)
        places = None if len(occurring) == len(own) else occurring["place"].to_numpy().astype(int)
        values = target.labels(occurring)
        symbols = values.drop_nulls().unique().sort()
        target.check_measure(len(symbols))  # before the engine groups by every value
        is_large = is_cut or len(own) > most or isinstance(self.source.scan, SparkScan)
        if self.source.frame is None:
            self.sql.watch(wanted)

        def head(classes: Classes) -> InMemoryBackend:
            labels = classes.encode(values)
            return InMemoryBackend(first, classes, labels, weights, np.zeros_like(labels), places)

        if is_large:
            return self.sql.backend(target, head)
        target.check_class_count(len(symbols))
        check_row_count(weights.sum(dtype=np.float64))
        labels = Attribute(target.column, symbols=symbols).encode(values) - 1
        known = labels != NO_CLASS
        counts = class_totals(labels[known], weights[known], len(symbols))
        return head(Classes(target.column, symbols, counts, target.bins))

    def first_rows(self, columns: Sequence[Column], limit: int) -> pl.DataFrame:
        """Canonical values, under each column's `value_alias`."""
        if self.source.frame is None:
            return self.sql.first_rows(columns, limit)
        return _canonical(self.source.frame, columns, limit).rechunk()

    def _first_held(self, stored: Frame, columns: Sequence[Column], limit: int) -> Frame:
        room, rows = self.source.workspace.budget.rows, len(stored.get_column(columns[0].alias))
        runs = column_runs(room, columns, min(rows, limit))
        return gathered((_canonical(stored, run, limit) for run in runs), room, "horizontal")


def _canonical(stored: Frame, columns: Sequence[Column], limit: int) -> pl.DataFrame:
    frame = pl.DataFrame({c.value_alias: stored.get_column(c.alias) for c in columns}).head(limit)
    unlike = [each for each in columns if each.dtype != each.kind.canonical or each.cleaning]
    try:
        cast = frame.with_columns(each.canonical(pl.col(each.value_alias)) for each in unlike)
        return canonical_frame(cast)
    except pl.exceptions.InvalidOperationError as error:
        names = {repr(each.value_alias): repr(each.name) for each in unlike}
        cause = re.sub(r"(?<=column )'v\d+'", lambda x: names.get(x[0], x[0]), first_line(error))
        raise RsqlError(
            f"A column that must be read as numbers holds text: {cause} "
            "Clean the column, or do not name it in numeric or edges."
        ) from error
