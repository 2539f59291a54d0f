"""Fayyad and Irani's supervised cuts, by minimum description length."""

import math

import numpy as np

from rsql.encoding.attribute import Edges, Floats


def supervised_edges(candidates: Edges, class_counts: Floats) -> Edges:
    """The candidate edges worth their cost. `class_counts` has a row for each candidate bin."""
    below = np.vstack([np.zeros(class_counts.shape[1]), class_counts.cumsum(axis=0)])
    cuts = []
    spans = [(0, len(class_counts))]
    while spans:
        start, stop = spans.pop()
        cut = _accepted_cut(below[start + 1 : stop] - below[start], below[stop] - below[start])
        if cut is not None:
            cuts.append(start + cut)
            spans += [(start, start + cut + 1), (start + cut + 1, stop)]
    return tuple(candidates[cut] for cut in sorted(cuts))


def _accepted_cut(left: Floats, whole: Floats) -> int | None:
    rows = whole.sum()
    if not len(left) or rows < 2:
        return None
    right = whole - left
    remaining = (left.sum(axis=1) * _entropy(left) + right.sum(axis=1) * _entropy(right)) / rows
    cut = int(np.argmax(remaining <= remaining.min() + 1e-12))
    parts = np.array([whole, left[cut], right[cut]])
    classes, entropies = (parts > 0).sum(axis=1), _entropy(parts)
    cost = math.log2(3 ** int(classes[0]) - 2) - (classes * entropies) @ [1, -1, -1]
    return cut if entropies[0] - remaining[cut] > (math.log2(rows - 1) + cost) / rows else None


def _entropy(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.asarray(-(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1))
