"""The folds inside the training rows by which `selection="auto"` chooses attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Codes, Floats, n_codes
from rsql.scoring.form import Term
from rsql.significance.scores import Scores, score_each
from rsql.stats.counts import Cells, Counts

FOLDS = 5


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Folds over a sample. Counts add up, so a fold's training counts are the whole table's
    less its own rows."""

    counts: Counts
    rows: InMemoryBackend

    @staticmethod
    def of(counts: Counts, sample: InMemoryBackend, seed: int) -> InnerFolds:
        """A weighted row is spread over the folds, as its repeats would be."""
        order = np.lexsort((np.random.default_rng(seed).permutation(len(sample)), sample.labels))
        ends = np.cumsum(sample.weights[order])[:, None] + np.arange(FOLDS)
        shares = ends // FOLDS - (ends - sample.weights[order, None]) // FOLDS
        places, folds = np.nonzero(shares)
        rows = sample.gather(order[places])
        return InnerFolds(counts, replace(rows, weights=shares[places, folds], folds=folds))

    @cached_property
    def members(self) -> list[Codes]:
        return [np.flatnonzero(self.rows.folds == fold) for fold in range(FOLDS)]

    @cached_property
    def scored(self) -> list[Scores]:
        classes, rows = self.counts.classes, self.rows
        left = [self._without_each_fold(index) for index in range(len(self.counts.subsets))]
        parts = []
        for fold, members in enumerate(self.members):
            gone = np.bincount(rows.labels[members], rows.weights[members], len(classes))
            remaining = np.maximum(classes.counts - gone.astype(np.int64), 0)
            cells = [each[fold] for each in left]
            part = replace(self.counts, cells=cells, classes=replace(classes, counts=remaining))
            parts.append(part.without_missing() if part.ignores_missing else part)
        return score_each(parts)

    def _without_each_fold(self, index: int) -> list[Cells]:
        subset, whole = self.counts.subsets[index], self.counts.cells[index]
        rows, n_classes = self.rows, len(self.counts.classes)
        codes, size = rows.codes(subset), n_codes(subset) * n_classes
        if size > 4096:
            gone = (Cells(codes[m], rows.labels[m], rows.weights[m]) for m in self.members)
            return [whole.minus(each, n_classes) for each in gone]
        slots = rows.folds * size + codes * n_classes + rows.labels
        by_fold = np.bincount(slots, rows.weights, FOLDS * size).reshape(FOLDS, size)
        left = whole.counts - by_fold[:, whole.values * n_classes + whole.classes].astype(np.int64)
        return [
            Cells(whole.values[kept], whole.classes[kept], counts[kept])
            for counts, kept in zip(left, left > 0, strict=True)
        ]

    def contributions(self, subsets: list[int], learn: Callable[[Scores, int], Term]) -> Floats:
        """What `subsets[fold]` adds to that fold's rows, when learnt from the other rows."""
        adds = np.zeros((len(self.rows), len(self.counts.classes)))
        for scored, members, index in zip(self.scored, self.members, subsets, strict=True):
            term = learn(scored, index)
            adds[members] = term.at(self.rows.codes(term.attributes)[members])
        return adds
