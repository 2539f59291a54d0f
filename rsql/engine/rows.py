"""Plain rows in memory: all of a small table, or a bounded sample of a large one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import (
    Attribute,
    AttributeSet,
    Codes,
    Floats,
    as_doubles,
    join_codes,
)
from rsql.encoding.columns import Column, Kind
from rsql.encoding.target import NO_CLASS, NO_CLASSES, Classes, class_totals
from rsql.io.workspace import Frame
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Arrays
from rsql.stats.blocks import (
    block_numbers,
)
from rsql.stats.folds import Holdout


@dataclass(frozen=True, eq=False)
class Rows:
    """`frame` has canonical values under each column's `value_alias`.

    `classes` are those of the whole table, even when these rows are a sample. `places` picks the
    rows out of the frame, which spares a copy for each fold. A reading that the frame lacks is
    computed when it is first needed, and kept in `derived`.
    """

    frame: Frame
    classes: Classes
    labels: Codes
    weights: Codes
    folds: Codes
    places: Codes | None = None
    derived: dict[str, pl.Series] = field(default_factory=dict, repr=False)
    _codes: dict[Attribute, NDArray[np.integer]] = field(
        default_factory=dict, init=False, repr=False
    )
    _equals: dict[tuple[Column, ...], Codes] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def unlabelled(frame: pl.DataFrame) -> Rows:
        zeros = np.zeros(len(frame), np.int64)
        return Rows(frame, NO_CLASSES, zeros + NO_CLASS, zeros + 1, zeros)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labelled(self) -> Rows:
        return self if self._only_labelled is None else self._only_labelled

    @cached_property
    def _only_labelled(self) -> Rows | None:
        """None stands for `self`, since a cycle would keep these rows long after their use."""
        known = self.labels != NO_CLASS
        return None if known.all() else self.take(known)

    @cached_property
    def class_counts(self) -> Codes:
        rows = self.labelled
        return class_totals(rows.labels, rows.weights, len(self.classes))

    @property
    def is_whole(self) -> bool:
        return int(self.class_counts.sum()) == self.classes.n_rows

    @property
    def sampling_rates(self) -> Floats:
        """How many of the table's rows each row stands for. A sample favours rare classes."""
        return np.asarray((self.classes.counts / self.class_counts.clip(1))[self.labels])

    def take(self, kept: NDArray[np.bool_]) -> Rows:
        if kept.all():
            return self
        return self.gather(np.flatnonzero(kept))

    def gather(self, rows: Codes) -> Rows:
        parts = (self.labels[rows], self.weights[rows], self.folds[rows])
        places = rows if self.places is None else self.places[rows]
        return Rows(self.frame, self.classes, *parts, places, self.derived)

    def in_fold(self, fold: int) -> Rows:
        return self.labelled.take(self.labelled.folds == fold)

    def training(self, held_out: Holdout) -> Rows:
        return self.labelled.take(held_out.trains(self.labelled.folds))

    @cached_property
    def _indices(self) -> pl.Series:
        return pl.Series(self.places, dtype=pl.get_index_type())

    def to_frame(self, columns: Sequence[Column]) -> pl.DataFrame:
        frame = pl.DataFrame(list(map(self._whole, columns)))
        return frame if self.places is None else frame[self._indices]

    def _whole(self, column: Column) -> pl.Series:
        name = column.value_alias
        if column.reading is None or name in self.frame:
            return self.frame.get_column(name)
        if name not in self.derived:
            inputs = pl.DataFrame(list(map(self._whole, column.inputs)))
            found = inputs.select(column.derived(lambda x: pl.col(x.value_alias)).alias(name))
            own = found.to_series()
            self.derived[name] = own.shrink_dtype() if column.kind is Kind.INTEGER else own
        return self.derived[name].cast(column.kind.canonical)

    def values(self, column: Column) -> pl.Series:
        values = self._whole(column)
        values = values if self.places is None else values[self._indices]
        return values.cast(pl.Float64).clip(*column.limits) if column.limits else values

    def weighted(self, factor: Column | None) -> Codes | Floats:
        """Each row's weight, times its value in a column."""
        return self.weights * as_doubles(self.values(factor)) if factor else self.weights

    def codes(self, subset: AttributeSet) -> Codes:
        for attribute in subset:
            if attribute not in self._codes:
                found = attribute.encode(self.values(attribute.column))
                self._codes[attribute] = found.astype(np.min_scalar_type(attribute.size))
        codes = [self._codes[attribute].astype(np.int64) for attribute in subset]
        return join_codes(subset, codes or [np.zeros_like(self.labels)])

    def blocks(self, attributes: AttributeSet) -> Codes:
        return block_numbers(((self.codes((a,)), a.size) for a in attributes), len(self))

    def equals(self, columns: tuple[Column, ...]) -> Codes:
        """For each row, a number that it shares with those that have the same values."""
        if columns not in self._equals:
            ranks = (self.ranks(column) for column in columns)
            self._equals[columns] = block_numbers(((x, len(self) + 1) for x in ranks), len(self))
        return self._equals[columns]

    def ranks(self, column: Column) -> Codes:
        """Equal values share a rank, which is 0 for missing."""
        return self.values(column).rank("dense").fill_null(0).cast(pl.Int64).to_numpy()

    def merged(self, columns: tuple[Column, ...]) -> Rows:
        """The first of the rows that agree on these columns and on the class, with the weight of
        them all."""
        keys = self.equals(columns) * len(self.classes) + self.labels
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        return replace(self.gather(firsts), weights=class_totals(places, self.weights, 0))

    def scores(self, form: AdditiveForm) -> Floats:
        return np.asarray(form.scores(Arrays(rows=self)))

    def expected(self, form: AdditiveForm) -> Floats:
        route = Arrays(rows=self)
        return np.asarray(form.expected(form.scores(route), route))

    def exposures(self, column: Column | None) -> Floats:
        return as_doubles(self.values(column)) if column else np.ones(len(self))
