"""Sums by group, and the count table: how often each value occurs with each class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import MISSING, AttributeSet, Codes, Floats, n_codes, split_codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes
from rsql.errors import too_many_cells
from rsql.scoring.families import Family
from rsql.scoring.form import AdditiveForm


class Moment(NamedTuple):
    """(x - `centre`) to a `power`, where x is a row's value of a column. Missing adds nothing."""

    column: Column
    power: int = 1
    centre: float = 0.0
    factor: Column | None = None


class Derivatives(NamedTuple):
    """A model's loss, derived in some `columns` of its scores: first each gradient, and then
    each curvature."""

    form: AdditiveForm
    family: Family
    columns: list[int]
    factor: Column | None = None


# Each is multiplied by its `factor`.
Summand = Moment | Derivatives


class Sums(NamedTuple):
    """A row for each value, class and fold that occurs, in that order: its exact count, and its
    `totals` of each summand. The class or fold is 0 where the sums are not split by it."""

    values: Codes
    classes: Codes
    folds: Codes
    counts: Codes
    totals: Floats

    def merged(self) -> Sums:
        """The same sums, with equal rows added up."""
        n_classes, n_folds = self.classes.max(initial=0) + 1, self.folds.max(initial=0) + 1
        keys = (self.values * n_classes + self.classes) * n_folds + self.folds
        keys, counts, *totals = sum_by(keys, self.counts, *self.totals.T)
        values, strata = np.divmod(keys, n_classes * n_folds)
        sums = np.reshape(totals, (len(totals), len(keys))).T
        return Sums(values, strata // n_folds, strata % n_folds, counts, sums)


def sum_by(keys: Codes, counts: Codes, *amounts: Floats) -> list[Any]:
    """The distinct keys whose counts sum to more than 0, those sums, and each amount's."""
    if keys.max(initial=0) < 4 * len(keys) + 4096:
        distinct, places = np.arange(keys.max(initial=-1) + 1), keys
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    rows = np.bincount(places, counts)
    kept = rows > 0
    sums = (np.bincount(places, each)[kept] for each in amounts)
    return [distinct[kept], rows[kept].astype(np.int64), *sums]


class Cells(NamedTuple):
    """One subset's non-zero counts, sorted by value and class."""

    values: Codes
    classes: Codes
    counts: Codes

    @staticmethod
    def add_up(values: Codes, classes: Codes, counts: Codes, n_classes: int) -> Cells:
        """Sum the counts of equal (value, class). Negative counts subtract."""
        keys, sums = sum_by(values * n_classes + classes, counts)
        return Cells(keys // n_classes, keys % n_classes, sums)

    @staticmethod
    def of_sums(sums: Sums) -> Cells:
        return Cells(sums.values, sums.classes, sums.counts)

    @staticmethod
    def of_classes(classes: Classes) -> Cells:
        """The cells of a subset that has one value."""
        return Cells(np.zeros(len(classes), np.int64), np.arange(len(classes)), classes.counts)

    def minus(self, other: Cells, n_classes: int) -> Cells:
        values, classes, counts = np.hstack([self, other._replace(counts=-other.counts)])
        return Cells.add_up(values, classes, counts, n_classes)


@dataclass(frozen=True, eq=False)
class Counts:
    """Features with their cells. Counts add up, so parts of a table can be counted apart."""

    subsets: Sequence[AttributeSet]
    cells: Sequence[Cells]
    classes: Classes
    ignores_missing: bool = False

    @property
    def n_cells(self) -> int:
        return sum(len(cells.counts) for cells in self.cells)

    def bounded(self) -> Counts:
        check_cell_count(self.n_cells)
        return self

    def to_frame(self) -> pl.DataFrame:
        """Columns `subset` (its index), `value`, `class` and `count`."""
        sizes = [len(cells.counts) for cells in self.cells]
        columns = {"subset": np.repeat(np.arange(len(sizes)), sizes)}
        for part, name in enumerate(("value", "class", "count")):
            columns[name] = np.concatenate([np.empty(0, int), *(c[part] for c in self.cells)])
        return pl.DataFrame(columns)

    def only(self, indices: Sequence[int]) -> Counts:
        subsets = [self.subsets[index] for index in indices]
        return replace(self, subsets=subsets, cells=[self.cells[index] for index in indices])

    def in_batches(self, cells: int) -> list[Counts]:
        """Runs of subsets with about so many cells, or with one subset that has more."""
        batches = np.cumsum([len(each.counts) for each in self.cells]) // cells
        starts = np.unique(batches, return_index=True)[1].tolist() or [0]
        return [self.only(range(*ends)) for ends in pairwise([*starts, len(batches)])]

    def without_missing(self) -> Counts:
        """Each subset over the rows where it is present."""
        kept = []
        for subset, cells in zip(self.subsets, self.cells, strict=True):
            present = np.all(np.array(split_codes(subset, cells.values)) != MISSING, axis=0)
            kept.append(Cells(*(part[present] for part in cells)))
        return Counts(self.subsets, kept, self.classes, ignores_missing=True)

    def describe(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Put names, labels and edges in place of the `subset`, `value` and `class` numbers."""
        return describe_cells(self.subsets, self.classes, rows)


def describe_cells(
    subsets: Sequence[AttributeSet], classes: Classes, rows: pl.DataFrame, *, rounded: bool = False
) -> pl.DataFrame:
    """See `Counts.describe`. For pairs, the second attribute's columns start with `second_`. The
    labels may have `rounded` edges."""
    indices = rows["subset"].to_numpy()
    described = []
    for place, prefix in enumerate(("", "second_")[: max(map(len, subsets), default=1)]):
        attributes = [subset[place] for subset in subsets]
        names = pl.Series([attribute.name for attribute in attributes], dtype=pl.String)
        described.append(names.gather(indices).alias(f"{prefix}attribute"))
        if "value" not in rows.columns:
            continue
        sizes = np.array([attribute.size for attribute in attributes], np.int64)
        strides = np.array([n_codes(f[place + 1 :]) for f in subsets], np.int64)
        codes = rows["value"].to_numpy() // strides[indices] % sizes[indices]
        slots = (np.cumsum(sizes) - sizes)[indices] + codes
        labels = [(a.rounded() if rounded else a).label_series() for a in attributes]
        labels = labels or [pl.Series(dtype=pl.String)]
        described.append(pl.concat(labels, rechunk=True).gather(slots).alias(f"{prefix}value"))
        for side, name in enumerate(("low", "high")):
            ends = np.concatenate([np.empty(0), *(a.bounds[side] for a in attributes)])
            described.append(pl.Series(prefix + name, ends[slots], nan_to_null=True))
    if "class" in rows.columns:
        described.append(classes.values.gather(rows["class"]))
    rest = [column for column in rows if column.name not in ("subset", "value", "class")]
    return pl.DataFrame([*described, *rest])


def check_cell_count(cells: int) -> None:
    if cells > limits.MAX_CELLS:
        raise too_many_cells(limits.MAX_CELLS)
