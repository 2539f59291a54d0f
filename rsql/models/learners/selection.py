"""`selection="auto"`: choosing attributes by validation inside the training rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Codes, Floats, n_codes
from rsql.models.learners import terms
from rsql.models.learners.costs import Penalty
from rsql.models.learners.options import FitOptions
from rsql.significance.scores import Scores, score_each
from rsql.stats.counts import Cells, Counts
from rsql.stats.outcome import concordant_pairs

FOLDS = 5
LONGEST_PREFIX = 100
TRIED_WITH_COSTS = frozenset(round(1.35**power) for power in range(16))
NEAR_AUC = 1e-3
LEAST_GAIN = 1e-3
BAYES_CELLS = 20_000_000


class Choice(NamedTuple):
    """`curve` maps a number of leading attributes to their validation error or penalty."""

    subsets: list[int]
    curve: dict[int, float]


@dataclass(frozen=True, eq=False)
class Validation:
    """Inner folds over a sample. Counts add up, so a fold's training counts are the whole table's
    less its own rows."""

    counts: Counts
    rows: InMemoryBackend

    @staticmethod
    def of(counts: Counts, sample: InMemoryBackend, seed: int) -> Validation:
        """A weighted row is spread over the folds, as its repeats would be."""
        order = np.lexsort((np.random.default_rng(seed).permutation(len(sample)), sample.labels))
        ends = np.cumsum(sample.weights[order])[:, None] + np.arange(FOLDS)
        shares = ends // FOLDS - (ends - sample.weights[order, None]) // FOLDS
        places, folds = np.nonzero(shares)
        rows = order[places]
        dealt = sample.labels[rows], shares[places, folds], folds
        return Validation(counts, InMemoryBackend(sample.frame[rows], sample.classes, *dealt))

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
            remaining = replace(
                classes, counts=np.maximum(classes.counts - gone.astype(np.int64), 0)
            )
            parts.append(
                Counts(
                    self.counts.subsets,
                    [each[fold] for each in left],
                    remaining,
                    self.counts.ignores_missing,
                )
            )
        return score_each(
            [part.without_missing() if part.ignores_missing else part for part in parts]
        )

    def _without_each_fold(self, index: int) -> list[Cells]:
        subset, whole = self.counts.subsets[index], self.counts.cells[index]
        rows, n_classes = self.rows, len(self.counts.classes)
        codes, size = rows.codes(subset), n_codes(subset) * n_classes
        if size > 4096:
            gone = (Cells(codes[m], rows.labels[m], rows.weights[m]) for m in self.members)
            return [whole.plus(each, n_classes, sign=-1) for each in gone]
        slots = rows.folds * size + codes * n_classes + rows.labels
        by_fold = np.bincount(slots, rows.weights, FOLDS * size).reshape(FOLDS, size)
        left = whole.counts - by_fold[:, whole.values * n_classes + whole.classes].astype(np.int64)
        return [
            Cells(whole.values[kept], whole.classes[kept], counts[kept])
            for counts, kept in zip(left, left > 0, strict=True)
        ]

    def constants(self, options: FitOptions) -> Floats:
        base = terms.constants(self.counts.classes, options.classifier, options.bias)
        return np.tile(base, (len(self.rows), 1))

    def contributions(self, subsets: list[int], options: FitOptions) -> Floats:
        """What `subsets[fold]` adds to that fold's rows, when learnt from the other rows."""
        adds = np.zeros((len(self.rows), len(self.counts.classes)))
        for scored, members, index in zip(self.scored, self.members, subsets, strict=True):
            term = terms.term(scored, index, options.classifier, options.bias)
            adds[members] = term.at(self.rows.codes(term.attributes)[members])
        return adds


def choose(scored: Scores, validation: Validation, options: FitOptions) -> Choice:
    if options.classifier == "bayes":
        return _lowest_log_loss(scored, validation, options)
    return _best_prefix(scored, validation, options)


def _prefixes(validation: Validation, options: FitOptions) -> Iterator[tuple[int, Floats]]:
    """Each length with its out-of-fold scores. Each fold has its own order, so noise gains
    nothing."""
    orders = [scored.order("adjusted")[:LONGEST_PREFIX] for scored in validation.scored]
    scores = validation.constants(options)
    for length, subsets in enumerate(zip(*orders, strict=True), 1):
        scores += validation.contributions(list(subsets), options)
        if options.costs is None or length in TRIED_WITH_COSTS or length == len(orders[0]):
            yield length, scores


def _best_prefix(scored: Scores, validation: Validation, options: FitOptions) -> Choice:
    penalty = Penalty.of(validation.rows, scored.counts.classes, options.costs)
    curve, noise, auc = {}, {}, {}
    for length, scores in _prefixes(validation, options):
        shifts = 0 if options.costs is None else penalty.tune(scores, np.ones_like(scores))
        losses = penalty.losses(scores + shifts)
        curve[length], noise[length] = float(penalty.weights @ losses), penalty.noise(losses)
        if curve[length] <= min(curve.values()) + noise[length]:
            auc[length] = _auc(scores, penalty)
    best = min(curve, key=curve.__getitem__)
    near = [length for length in auc if curve[length] <= curve[best] + noise[best] / 2]
    length = next(k for k in near if auc[k] >= max(auc[each] for each in near) - NEAR_AUC)
    if options.costs is None:
        curve = {0: penalty.mean(validation.constants(options)), **curve}
        if curve[best] > curve[0] + noise[best] / 2:
            length = 0
    return Choice(scored.order("adjusted")[:length], curve)


def _auc(scores: Floats, penalty: Penalty) -> float:
    """Of each class against the best of the rest, averaged over the commonest classes."""
    areas, by_class = [], np.ascontiguousarray(scores.T)
    for t in penalty.classes.precedence[: 1 if len(penalty.classes) == 2 else 10]:
        inside = (penalty.labels == t).astype(np.int64)
        pairs = (penalty.weights @ inside) * (penalty.weights @ (1 - inside))
        rest = np.delete(by_class, t, axis=0).max(axis=0)
        if pairs > 0:
            areas.append(
                concordant_pairs(np.column_stack([rest, scores[:, t]]), inside, penalty.weights)
                / pairs
            )
    return float(np.mean(areas)) if areas else 0.5


def _lowest_log_loss(scored: Scores, validation: Validation, options: FitOptions) -> Choice:
    """Add the subset that lowers the log loss most, until the gain is slight."""
    penalty = Penalty.of(validation.rows, scored.counts.classes, None)
    current = validation.constants(options).T.copy()
    candidates = scored.order("adjusted")[
        : max(1, min(2 * LONGEST_PREFIX, BAYES_CELLS // current.size))
    ]
    rows = np.arange(len(penalty.labels))
    adds = np.empty((len(candidates), *current.shape), np.float32)
    for place, index in enumerate(candidates):
        adds[place] = validation.contributions([index] * FOLDS, options).T
    adds -= adds.max(axis=1, keepdims=True)
    factors, own = np.exp(adds), adds[:, penalty.labels, rows] @ penalty.weights
    chosen: list[int] = []
    curve, least = {}, None
    while True:
        current -= current.max(axis=0)
        current -= np.log(np.exp(current).sum(axis=0))
        curve[len(chosen)] = penalty.mean(current.T)
        least = least or LEAST_GAIN * -float(current[penalty.labels, rows] @ penalty.weights)
        totals = np.einsum("fcr,cr->fr", factors, np.exp(current).astype(np.float32))
        gains = own - np.log(np.maximum(totals, 1e-30)) @ penalty.weights
        gains[chosen] = -np.inf
        best = int(np.argmax(gains))
        if gains[best] <= max(least, 1e-6):
            return Choice([candidates[place] for place in chosen], curve)
        chosen.append(best)
        current += adds[best]
