"""Edges inside a bin, where the rows show that the target jumps: a tail of fraud, say.

A bin is split where the classes on the two sides differ most, if that is worth the odds against
finding such a place by luck. A number goes by its quantile classes, which no huge value can sway.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.additive.settings import Settings
from rsql.encoding.attribute import Codes, Floats


class Jumps(NamedTuple):
    """Each row's class, and its weight as evidence."""

    labels: Codes
    weights: Floats
    n_classes: int
    settings: Settings

    @staticmethod
    def of(labels: Codes, weights: Floats, settings: Settings) -> Jumps:
        labels = labels % settings.jump_classes
        return Jumps(labels, weights, int(labels.max(initial=0)) + 1, settings)

    def find(self, kept: NDArray[np.bool_], places: Codes, starts: Codes) -> list[int]:
        """The `kept` rows have values with these `places` in sorted order. Bins begin at `starts`,
        which end with the number of values. It gives the place at which each jump begins."""
        labels, weights, size = self.labels[kept], self.weights[kept], self.n_classes
        bar = math.log(max(starts[-1], 1)) + self.settings.jump_margin
        # A first look at a few places in each bin spares most bins a look at them all.
        widths, parts = np.diff(starts), self.settings.jump_parts
        bins = np.repeat(np.arange(len(widths)), widths)
        cells = bins * parts + (np.arange(len(bins)) - starts[bins]) * parts // widths[bins]
        rough = np.bincount(cells[places] * size + labels, weights, len(widths) * parts * size)
        likely = _log_bayes_factors(rough.reshape(-1, parts, size)).max(axis=1) > bar / 2
        if not likely.any():
            return []
        counts = np.bincount(places * size + labels, weights, len(bins) * size).reshape(-1, size)
        found, spans = list[int](), list(zip(starts[:-1][likely], starts[1:][likely], strict=True))
        while spans and len(found) < self.settings.most_jumps:
            # The outer bins come first, since a tail is where a jump costs most.
            start, stop = spans.pop(-(len(found) % 2))
            evidence = _log_bayes_factors(counts[start:stop])
            if evidence.max(initial=0) > bar:
                found.append(cut := int(start + 1 + evidence.round(6).argmax()))
                spans = [(start, cut), *spans, (cut, stop)]
        return sorted(found)


def _log_bayes_factors(counts: Floats | Codes) -> Floats:
    """Schwarz's, for a split after each cell but the last. The last two axes are cells and
    classes."""

    def log_likelihood(rows: Floats) -> Floats:
        totals = rows.sum(axis=-1, keepdims=True)
        return np.asarray((rows * np.log((rows + 1e-9) / (totals + 1e-9))).sum(axis=-1))

    below = counts.cumsum(axis=-2)
    below, whole = below[..., :-1, :], below[..., -1:, :]
    gain = log_likelihood(below) + log_likelihood((whole - below).clip(0)) - log_likelihood(whole)
    free = np.maximum((whole > 0).sum(axis=-1) - 1, 1)
    return np.asarray(gain - free * np.log1p(whole.sum(axis=-1)) / 2)
