"""Rows in memory: all of a small table, or a bounded sample of a large one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.counts import Cells
from rsql.encoding.attribute import Attribute, Codes, Feature, Floats, join_codes
from rsql.encoding.classes import NO_CLASS, Classes, class_totals
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.rows import NO_FOLD
from rsql.rows.dealing import check_fold_count, deal_groups, deal_rows
from rsql.rows.outcome import Outcome, concordant_pairs
from rsql.rows.shapes import Shapes, block_sizes
from rsql.rows.tally import Tally
from rsql.scorecard import Scorecard, winners


@dataclass(frozen=True, eq=False)
class HeldRows:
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
    def labelled(self) -> HeldRows:
        return self.take(self.labels != NO_CLASS)

    @cached_property
    def class_counts(self) -> Codes:
        rows = self.labelled
        return class_totals(rows.labels, rows.weights, len(self.classes))

    @property
    def is_whole(self) -> bool:
        return int(self.class_counts.sum()) == self.classes.n_rows

    def take(self, kept: NDArray[np.bool_]) -> HeldRows:
        if kept.all():
            return self
        parts = (self.labels[kept], self.weights[kept], self.folds[kept])
        return HeldRows(self.frame.filter(kept), self.classes, *parts)

    def values(self, column: Column) -> pl.Series:
        return self.frame.get_column(column.value_alias)

    def codes(self, feature: Feature) -> Codes:
        for attribute in feature:
            if attribute not in self._codes:
                self._codes[attribute] = attribute.encode(self.values(attribute.column))
        return join_codes(feature, [self._codes[attribute] for attribute in feature])

    def matrix(self, attributes: Sequence[Attribute]) -> NDArray[np.int32]:
        """Attributes by rows."""
        codes = np.empty((len(attributes), len(self)), np.int32)
        for row, attribute in zip(codes, attributes, strict=True):
            row[:] = attribute.encode(self.values(attribute.column))
        return codes

    def blocks(self, attributes: Feature) -> Codes:
        return block_numbers(((self.codes((a,)), a.size) for a in attributes), len(self))

    def scores(self, scorecard: Scorecard) -> Floats:
        return scorecard.scores(self.codes, len(self))

    def tally(
        self, columns: Sequence[Column], binning: Binning, suspects: Collection[str]
    ) -> list[Tally | str]:
        found: list[Tally | str] = []
        for column in columns:
            values = self.values(column)
            tally = Tally.of_values(column, values, self.labels, self.folds, self.weights)
            found.append((column.name in suspects and tally.identifier_reason()) or tally)
        return found

    def count(self, features: Sequence[Feature], held_out: int = NO_FOLD) -> list[Cells]:
        rows = self.labelled.take(self.labelled.folds != held_out)
        return [rows._cells(rows.codes(feature)) for feature in features]

    def shapes(self, sets: Sequence[Feature], *, mixed_only: bool = False) -> list[Shapes]:
        rows = self.labelled
        return [Shapes.of_cells(rows._cells(rows.blocks(attributes))) for attributes in sets]

    def leading_cells(self, attributes: Feature, limit: int) -> tuple[list[Codes], Cells]:
        rows = self.labelled
        _, examples, blocks = np.unique(
            rows.blocks(attributes), return_index=True, return_inverse=True
        )
        cells = rows._cells(blocks)
        sizes = block_sizes(cells)
        best = np.lexsort((sizes, -cells.counts))[:limit]
        codes = [rows.codes((a,))[examples[cells.values[best]]] for a in attributes]
        return codes, Cells(sizes[best], cells.classes[best], cells.counts[best])

    def sample(self, columns: Sequence[Column], seed: int, size: int | None = None) -> HeldRows:
        return self.labelled

    def in_folds(self, count: int, seed: int, group: Column | None) -> HeldRows:
        rows, random = self.labelled, np.random.default_rng(seed)
        check_fold_count(count, len(rows))
        if group is None:
            folds = deal_rows(random.permutation(len(rows)), rows.labels, count)
        else:
            groups = rows.values(group).rank("dense").fill_null(0).to_numpy()
            lots = random.permutation(int(groups.max()) + 1)[groups]
            folds = deal_groups(lots, rows.labels, rows.weights, count, group)
        return replace(rows, folds=folds)

    def outcomes(self, scorecards: Sequence[Scorecard]) -> list[Outcome]:
        found = []
        for fold, scorecard in enumerate(scorecards):
            rows = self.labelled.take(self.labelled.folds == fold)
            scores = rows.scores(scorecard)
            found.append(rows.judge(scores, winners(scores, scorecard.classes)))
        return found

    def judge(self, scores: Floats, chosen: Codes) -> Outcome:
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
