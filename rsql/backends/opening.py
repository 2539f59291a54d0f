"""A first look at a source: its classes, and whether it is small enough to hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.classes import NO_CLASS, Classes, check_class_count, class_totals
from rsql.encoding.columns import Column, canonical_frame
from rsql.errors import RsqlError, first_line
from rsql.io.source import Source

if TYPE_CHECKING:
    from rsql.backends.sql.backend import SqlBackend
    from rsql.backends.sql.queries.labelled import Labelled


@dataclass(frozen=True)
class Opening:
    """SQL is imported only when it is needed, so that a small file is answered quickly."""

    source: Source
    columns: Sequence[Column]
    target: Column
    weight: Column | None
    is_declared: bool

    @cached_property
    def rows(self) -> InMemoryBackend | SqlBackend:
        frame, is_whole = self._first_rows
        if not is_whole:
            return self.in_engine
        frame, weights = weighed(frame, self.weight)
        symbols = frame[self.target.value_alias].drop_nulls().unique().sort()
        check_class_count(self.target, len(symbols), declared=self.is_declared)
        labels = Attribute(self.target, symbols=symbols).encode(frame[self.target.value_alias]) - 1
        known = labels != NO_CLASS
        check_row_count(weights.sum(dtype=np.float64))
        counts = class_totals(labels[known], weights[known], len(symbols))
        classes = Classes(self.target, symbols, counts)
        return InMemoryBackend(frame, classes, labels, weights, np.zeros_like(labels))

    @cached_property
    def in_engine(self) -> SqlBackend:
        from rsql.backends.sql.backend import SqlBackend
        from rsql.backends.sql.queries import counting

        engine = self.source.engine
        sql = labelled(self.source, self.target, self.weight)
        found = engine.fetch(counting.class_counts(sql, limits.MAX_CLASSES + 2))
        known = canonical_frame(found).drop_nulls("label").sort("label")
        count = len(known)
        if count > limits.MAX_CLASSES:
            count = engine.fetch(counting.distinct_count(sql, self.target)).item()
        check_class_count(self.target, count, declared=self.is_declared)
        check_row_count(float(found["n"].sum()))
        classes = Classes(self.target, known["label"], known["n"].to_numpy().astype(np.int64))
        frame, weights = weighed(self._first_rows[0], self.weight)
        labels = classes.encode(frame[self.target.value_alias])
        head = InMemoryBackend(frame, classes, labels, weights, np.zeros_like(labels))
        unlabelled = int(found["n"].sum()) - classes.n_rows
        sql = replace(sql, may_lack_class=unlabelled > 0)
        return SqlBackend(engine, sql, classes, known["stored"].to_numpy(), unlabelled, head)

    @cached_property
    def _first_rows(self) -> tuple[pl.DataFrame, bool]:
        wanted = [*self.columns, self.target, *([self.weight] if self.weight else [])]
        most = limits.held_rows(len(wanted))
        frame = first_rows(self.source, wanted, most + 1)
        return frame, len(frame) <= most and not self.source.is_distributed


def weighed(frame: pl.DataFrame, weight: Column | None) -> tuple[pl.DataFrame, Codes]:
    """The rows that occurred at all, and how often."""
    if weight is None:
        return frame, np.ones(len(frame), np.int64)
    weights = frame[weight.value_alias].cast(pl.Float64)
    is_whole = (weights.is_between(0, 9e15) & (weights == weights.floor())).fill_null(False)
    _check_weights(weight, weights.filter(~is_whole))
    return frame.filter(weights > 0), weights.filter(weights > 0).to_numpy().astype(np.int64)


def first_rows(
    source: Source, columns: Sequence[Column], limit: int, *, numbered: bool = False
) -> pl.DataFrame:
    """Canonical values, under each column's `value_alias`."""
    if source.frame is None or numbered:
        from rsql.backends.sql.queries import counting

        query = counting.first_rows(columns, source.engine.dialect, limit, numbered=numbered)
        return canonical_frame(source.engine.fetch(query)).rechunk()
    stored = source.frame.head(limit).to_dict()
    frame = pl.DataFrame({each.value_alias: stored[each.alias] for each in columns})
    unlike = [each for each in columns if each.dtype != each.kind.canonical]
    try:
        cast = frame.with_columns(each.canonical(pl.col(each.value_alias)) for each in unlike)
        return canonical_frame(cast).rechunk()
    except pl.exceptions.InvalidOperationError as error:
        raise RsqlError(
            f"A column named in numeric or edges holds text: {first_line(error)} "
            "Clean the column, or do not name it there."
        ) from error


def labelled(source: Source, target: Column, weight: Column | None) -> Labelled:
    """The start of every query, once the weights are known to be sound."""
    from rsql.backends.sql.queries import counting
    from rsql.backends.sql.queries.labelled import Labelled

    if weight:
        query = counting.bad_weight(weight, source.engine.dialect)
        _check_weights(weight, source.engine.fetch(query).to_series())
    return Labelled(source.engine.dialect, target, weight)


def _check_weights(weight: Column, bad: pl.Series) -> None:
    if len(bad):
        found = "a missing value" if bad[0] is None else f"{bad[0]:g}"
        raise RsqlError(
            f"The weight {weight.name!r} holds {found}. A weight says how often a row occurred, "
            "so it must be a whole number from 0 up: round or fill it first."
        )


def check_row_count(rows: float) -> None:
    if rows > limits.MAX_ROWS:
        raise RsqlError(f"The weights add up to more than {limits.MAX_ROWS:,}. Scale them down.")
