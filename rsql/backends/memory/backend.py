"""Rows in memory: all of a small table, or a bounded sample of a large one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.backends.protocol import NO_FOLD
from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Floats, join_codes
from rsql.encoding.classes import NO_CLASS, Classes, class_totals
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.scoring.form import AdditiveForm, winners
from rsql.stats.counts import Cells
from rsql.stats.equivalence_classes import EquivalenceClassCounts, block_sizes
from rsql.stats.outcome import Outcome, concordant_pairs
from rsql.stats.tally import Tally
from rsql.validation.splitters import check_fold_count, deal_groups, deal_rows


@dataclass(frozen=True, eq=False)
class InMemoryBackend:
    """`frame` has canonical values under each column's `value_alias`.

    `classes` are those of the whole table, even when these rows are a sample.
    """

    frame: pl.DataFrame
    classes: Classes
    labels: Codes
    weights: Codes
    folds: Codes
    _codes: dict[Attribute, Codes] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def unlabelled(self) -> int:
        return int(self.weights[self.labels == NO_CLASS].sum())

    @cached_property
    def labelled(self) -> InMemoryBackend:
        return self.take(self.labels != NO_CLASS)

    @cached_property
    def class_counts(self) -> Codes:
        rows = self.labelled
        return class_totals(rows.labels, rows.weights, len(self.classes))

    @property
    def is_whole(self) -> bool:
        return int(self.class_counts.sum()) == self.classes.n_rows

    def take(self, kept: NDArray[np.bool_]) -> InMemoryBackend:
        if kept.all():
            return self
        parts = (self.labels[kept], self.weights[kept], self.folds[kept])
        return InMemoryBackend(self.frame.filter(kept), self.classes, *parts)

    def values(self, column: Column) -> pl.Series:
        return self.frame.get_column(column.value_alias)

    def codes(self, subset: AttributeSet) -> Codes:
        for attribute in subset:
            if attribute not in self._codes:
                self._codes[attribute] = attribute.encode(self.values(attribute.column))
        return join_codes(subset, [self._codes[attribute] for attribute in subset])

    def matrix(self, attributes: Sequence[Attribute]) -> NDArray[np.int32]:
        """Attributes by rows."""
        codes = np.empty((len(attributes), len(self)), np.int32)
        for row, attribute in zip(codes, attributes, strict=True):
            row[:] = attribute.encode(self.values(attribute.column))
        return codes

    def blocks(self, attributes: AttributeSet) -> Codes:
        return block_numbers(((self.codes((a,)), a.size) for a in attributes), len(self))

    def scores(self, form: AdditiveForm) -> Floats:
        return form.scores(self.codes, len(self))

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> list[Tally | str]:
        found: list[Tally | str] = []
        for column in columns:
            values = self.values(column)
            tally = Tally.of_values(column, values, self.labels, self.folds, self.weights)
            found.append((column.name in possible_ids and tally.identifier_reason()) or tally)
        return found

    def count(self, subsets: Sequence[AttributeSet], held_out: int = NO_FOLD) -> list[Cells]:
        rows = self.labelled.take(self.labelled.folds != held_out)
        return [rows._cells(rows.codes(subset)) for subset in subsets]

    def shapes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        rows = self.labelled
        return [
            EquivalenceClassCounts.of_cells(rows._cells(rows.blocks(attributes)))
            for attributes in sets
        ]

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

    def in_folds(self, count: int, seed: int, group: Column | None) -> InMemoryBackend:
        rows, random = self.labelled, np.random.default_rng(seed)
        check_fold_count(count, len(rows))
        if group is None:
            folds = deal_rows(random.permutation(len(rows)), rows.labels, count)
        else:
            groups = rows.values(group).rank("dense").fill_null(0).to_numpy()
            random_keys = random.permutation(int(groups.max()) + 1)[groups]
            folds = deal_groups(random_keys, rows.labels, rows.weights, count, group)
        return replace(rows, folds=folds)

    def outcomes(self, forms: Sequence[AdditiveForm]) -> list[Outcome]:
        found = []
        for fold, form in enumerate(forms):
            rows = self.labelled.take(self.labelled.folds == fold)
            scores = rows.scores(form)
            found.append(rows.outcome(scores, winners(scores, form.classes)))
        return found

    def outcome(self, scores: Floats, chosen: Codes) -> Outcome:
        cells = self._cells(chosen)
        labels = self.classes.symbols.gather(cells.classes)
        frame = pl.DataFrame({"label": labels, "chosen": cells.values, "n": cells.counts})
        if len(self.classes) != 2:
            return Outcome(frame)
        return Outcome(frame, concordant_pairs(scores, self.labels, self.weights))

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
