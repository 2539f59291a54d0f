"""Fayyad and Irani's cuts, by recursion over lists of rows. It shares no code with rsql."""

import math
from collections import Counter

from tests.reference import is_missing, quantile_edges


def entropy(labels):
    return -sum(m / len(labels) * math.log2(m / len(labels)) for m in Counter(labels).values())


def entropy_after(left, right):
    return (len(left) * entropy(left) + len(right) * entropy(right)) / (len(left) + len(right))


def is_worth_its_description(left, right):
    """Gain > (log2(n - 1) + Δ) / n, with Δ = log2(3^k - 2) - (k·Ent - k1·Ent1 - k2·Ent2)."""
    whole = left + right
    k, k1, k2 = (len(set(labels)) for labels in (whole, left, right))
    delta = math.log2(3**k - 2) - (k * entropy(whole) - k1 * entropy(left) - k2 * entropy(right))
    gain = entropy(whole) - entropy_after(left, right)
    return gain > (math.log2(len(whole) - 1) + delta) / len(whole)


def cuts(rows, candidates):
    """`rows` are (value, class). Of equally good cuts, the lowest is taken."""
    sides = {
        edge: ([t for value, t in rows if value < edge], [t for value, t in rows if value >= edge])
        for edge in candidates
    }
    left_over = {edge: entropy_after(*parts) for edge, parts in sides.items() if all(parts)}
    if not left_over:
        return []
    least = min(left_over.values())
    best = min(edge for edge, bits in left_over.items() if bits <= least + 1e-12)
    if not is_worth_its_description(*sides[best]):
        return []
    below = cuts([row for row in rows if row[0] < best], [e for e in candidates if e < best])
    above = cuts([row for row in rows if row[0] >= best], [e for e in candidates if e > best])
    return [*below, best, *above]


def mdl_edges(values, labels):
    """Infinities give no candidate, but count in the outer bins. Missing cells play no part."""
    rows = [row for row in zip(values, labels, strict=True) if not any(map(is_missing, row))]
    return cuts(rows, quantile_edges([value for value, _ in rows if math.isfinite(value)], 256))
