"""The folds inside the training rows by which `selection="auto"` chooses attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql.encoding.attribute import AttributeSet, Codes, Floats, n_codes
from rsql.engine.rows import Rows
from rsql.papers.significance.scores import BATCH_CELLS, Scores, joined, score_each, score_table
from rsql.scoring.routes import Term
from rsql.stats.counts import Cells, Counts

FOLDS = 5
FEW_CELLS = 4096


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Folds over a sample. Counts add up, so a fold's training counts are the whole table's
    less its own rows."""

    counts: Counts
    rows: Rows

    @staticmethod
    def of(counts: Counts, sample: Rows, seed: int) -> InnerFolds:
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
        """Each fold's, learnt from the other rows."""
        batches = map(self._scored, self.counts.in_batches(BATCH_CELLS // FOLDS))
        return list(map(joined, zip(*batches, strict=True)))

    def _scored(self, counts: Counts) -> list[Scores]:
        classes, rows = counts.classes, self.rows
        left = list(map(self._without_each_fold, counts.subsets, counts.cells))
        parts = []
        for fold, members in enumerate(self.members):
            gone = np.bincount(rows.labels[members], rows.weights[members], len(classes))
            remaining = np.maximum(classes.counts - gone.astype(np.int64), 0)
            cells = [each[fold] for each in left]
            part = replace(counts, cells=cells, classes=replace(classes, counts=remaining))
            parts.append(part.without_missing() if part.ignores_missing else part)
        if max(map(n_codes, counts.subsets), default=0) <= FEW_CELLS:
            return score_each(parts)
        looked_up = score_each(list(map(self._looked_up, parts, self.members)))
        pairs = zip(looked_up, parts, strict=True)
        return [replace(few, table=score_table(whole)) for few, whole in pairs]

    def _looked_up(self, counts: Counts, members: Codes) -> Counts:
        """Join the values that these rows lack into one. Every margin stays as it is."""
        kept = []
        for subset, (values, classes, rows) in zip(counts.subsets, counts.cells, strict=True):
            is_met = np.isin(values, self.rows.codes(subset)[members])
            values = np.where(is_met, values, n_codes(subset) - 1)
            kept.append(Cells.add_up(values, classes, rows, len(counts.classes)))
        return replace(counts, cells=kept)

    def _without_each_fold(self, subset: AttributeSet, whole: Cells) -> list[Cells]:
        rows, n_classes = self.rows, len(self.counts.classes)
        codes, size = rows.codes(subset), n_codes(subset) * n_classes
        if size > FEW_CELLS:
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
