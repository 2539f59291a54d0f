"""Rows in memory: all of a small table, or a bounded sample of a large one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql._util.lazy import LazyList
from rsql.encoding.attribute import (
    MISSING,
    Attribute,
    AttributeSet,
    Codes,
    Floats,
    as_doubles,
    join_codes,
)
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.encoding.target import NO_CLASS, Classes, Measure, class_totals
from rsql.io.column_file import ColumnFile, Frame
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows, block_sizes, code_matrix
from rsql.stats.counts import Cells, Moment, Summand, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome, class_results, differ_in_scale, number_results
from rsql.stats.tally import Tallies, Tally


@dataclass(frozen=True, eq=False)
class InMemoryBackend:
    """`frame` has canonical values under each column's `value_alias`.

    `classes` are those of the whole table, even when these rows are a sample. With `places`, the
    rows are those of the frame's, which spares a copy for each fold.
    """

    frame: Frame
    classes: Classes
    labels: Codes
    weights: Codes
    folds: Codes
    places: Codes | None = None
    _codes: dict[Attribute, NDArray[np.integer]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def unlabelled(self) -> int:
        return int(self.weights[self.labels == NO_CLASS].sum())

    @property
    def head(self) -> InMemoryBackend:
        return self

    @property
    def labelled(self) -> InMemoryBackend:
        return self if self._fewer is None else self._fewer

    @cached_property
    def _fewer(self) -> InMemoryBackend | None:
        """Never `self`, since a cycle would keep these rows long after their use."""
        known = self.labels != NO_CLASS
        return None if known.all() else self.take(known)

    @cached_property
    def class_counts(self) -> Codes:
        rows = self.labelled
        return class_totals(rows.labels, rows.weights, len(self.classes))

    @property
    def stored(self) -> Codes:
        return np.bincount(self.labelled.labels, minlength=len(self.classes))

    @property
    def is_whole(self) -> bool:
        return int(self.class_counts.sum()) == self.classes.n_rows

    def take(self, kept: NDArray[np.bool_]) -> InMemoryBackend:
        if kept.all():
            return self
        return self.gather(np.flatnonzero(kept))

    def gather(self, rows: Codes) -> InMemoryBackend:
        parts = (self.labels[rows], self.weights[rows], self.folds[rows])
        places = rows if self.places is None else self.places[rows]
        return InMemoryBackend(self.frame, self.classes, *parts, places)

    @cached_property
    def _indices(self) -> pl.Series:
        return pl.Series(self.places, dtype=pl.get_index_type())

    def to_frame(self, columns: Sequence[Column]) -> pl.DataFrame:
        frame = pl.DataFrame([self.frame.get_column(each.value_alias) for each in columns])
        return frame if self.places is None else frame[self._indices]

    def values(self, column: Column) -> pl.Series:
        values = self.frame.get_column(column.value_alias)
        return values if self.places is None else values[self._indices]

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

    def scores(self, form: AdditiveForm) -> Floats:
        return form.scores(self.codes, len(self))

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> Tallies:
        def of(column: Column) -> Tally | str:
            values = self.values(column)
            tally = Tally.of_values(column, values, self.labels, self.folds, self.weights)
            return (column.name in possible_ids and tally.identifier_reason()) or tally

        # The tallies take twice the memory of the rows, which may not have fitted.
        return LazyList(of, columns) if isinstance(self.frame, ColumnFile) else [*map(of, columns)]

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Summand] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
        rows = self.labelled.take(held_out.trains(self.labelled.folds))
        strata = rows.labels * ("class" in by), rows.folds * ("fold" in by)
        amounts = (rows._amounts(each) * rows.weighted(each.factor)[:, None] for each in sums)
        totals = np.hstack([np.empty((len(rows), 0)), *amounts])
        return [Sums(rows.codes(key), *strata, rows.weights, totals).merged() for key in keys]

    def _amounts(self, summand: Summand) -> Floats:
        """Rows by the summand's columns."""
        if isinstance(summand, Moment):
            values = as_doubles(self.values(summand.column))[:, None]
            return np.where(np.isnan(values), 0, (values - summand.centre) ** summand.power)
        form = summand.form
        means = form.means(self.scores(form))[:, summand.columns]
        if not form.is_number:
            return np.hstack(
                [(self.labels[:, None] == summand.columns) - means, means * (1 - means)]
            )
        gradients = as_doubles(self.values(form.target.column))[:, None] - means
        return np.hstack([gradients, means if form.link == "log" else np.ones_like(means)])

    def equivalence_classes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        rows = self.labelled
        return [EquivalenceClassCounts.of_cells(rows._cells(rows.blocks(each))) for each in sets]

    def witness_rows(self, attributes: AttributeSet, *, verified: bool) -> WitnessRows:
        rows = self.labelled
        codes = code_matrix(attributes, len(rows))
        for row, attribute in zip(codes, attributes, strict=True):
            row[:] = attribute.encode(rows.values(attribute.column))
        return WitnessRows(codes, rows.labels + 1, self.is_whole, self.is_whole)

    def conflicts(self, attributes: AttributeSet, chosen: Sequence[int], preserve: str) -> None:
        """`witness_rows` leaves out none of these rows."""

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        rows = self.labelled
        _, examples, blocks = np.unique(
            rows.blocks(attributes), return_index=True, return_inverse=True
        )
        cells = rows._cells(blocks)
        sizes = block_sizes(cells)
        best = np.lexsort((sizes, -cells.counts))[:limit]
        codes = [rows.codes((a,))[examples[cells.values[best]]] for a in attributes]
        return codes, Cells(sizes[best], cells.classes[best], cells.counts[best])

    def sample(
        self, columns: Sequence[Column], seed: int, size: int | None = None
    ) -> InMemoryBackend:
        return self.labelled

    def fold_units(self, rule: FoldRule, classes: Codes | None, limit: int) -> pl.DataFrame:
        keys = self._fold_keys(rule)
        units = pl.DataFrame({"key": keys, "unit": keys, "class": self.labels, "n": self.weights})
        wanted = np.arange(len(self.classes)) if classes is None else classes
        return units.filter(np.isin(self.labels, wanted)).head(limit)

    def with_folds(self, rule: FoldRule) -> InMemoryBackend:
        if rule.order:
            codes = self.codes((rule.order,))
            return replace(self, folds=np.where(codes == MISSING, rule.size, codes) - 1)
        assert rule.assigned is not None  # as it always is for so few rows
        folds = self._fold_keys(rule).replace_strict(*rule.assigned, default=0)
        return replace(self, folds=folds.to_numpy())

    def _fold_keys(self, rule: FoldRule) -> pl.Series:
        if rule.group is None:
            return pl.int_range(len(self), eager=True)
        return self.values(rule.group).rank("dense").fill_null(0).cast(pl.Int64)

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        parts = []
        for fold, form in forms.items():
            rows = self.in_fold(fold)
            results = rows._results(fold, form, rows.weighted(sample_weight))
            parts.append(results.with_columns(rows=rows.weights))
        return Outcome.of(parts, by_rank=differ_in_scale(forms.values()))

    def score_counts(self, bins: ScoreBins) -> Sums:
        rows = self.labelled
        codes, zeros = bins.encode(rows.scores(bins.form)), np.zeros_like(rows.labels)
        return Sums(codes, zeros, zeros, rows.weights, np.empty((len(rows), 0))).merged()

    def in_fold(self, fold: int) -> InMemoryBackend:
        return self.labelled.take(self.labelled.folds == fold)

    def _results(self, fold: int, form: AdditiveForm, weights: Codes | Floats) -> pl.DataFrame:
        scores = self.scores(form)
        if isinstance(form.target, Measure):
            actual, predicted = as_doubles(self.values(form.target.column)), form.means(scores)
            return number_results(fold, actual, weights, predicted[:, 0], form.target.mean)
        labels, chances = (
            self.classes.symbols.gather(self.labels),
            form.means(scores) if form.link else None,
        )
        return class_results(
            fold, labels, self.labels, weights, scores, form.choose(scores), chances
        )

    def _cells(self, codes: Codes) -> Cells:
        return Cells.add_up(codes, self.labels, self.weights, len(self.classes))


def block_numbers(digits: Iterable[tuple[NDArray[np.integer], int]], rows: int) -> Codes:
    """Numbers that order and equate rows as their digits do. Each digit comes with its base."""
    numbers, reach = np.zeros(rows, np.int64), 1
    for digit, base in digits:
        if reach * base >= 2**52:  # leaves room for a class number
            distinct, numbers = np.unique(numbers, return_inverse=True)
            reach = len(distinct)
        numbers, reach = numbers * base + digit, reach * base
    return numbers
