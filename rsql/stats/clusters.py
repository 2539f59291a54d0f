"""Rows that are not independent: those of one subject, or of one short stretch of time.

A sum over such rows varies more than their number suggests, by Moulton's (1986) factor
1 + ρ(k - 1). ρ is the correlation of two outcomes within a cluster. k is the number of rows that
move together with a row's value of the attribute: a subject's rows for its sex, and 1 for a value
that is drawn anew for each row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.encoding.attribute import Codes, Floats

# Symbols have no one contrast, so k is averaged over a few random ones.
CONTRASTS = 3


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, from 0, and its weight."""

    codes: Codes
    weights: Floats
    are_times: bool = False

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.weights) + 1e-9)

    def _products(self, values: Floats) -> Floats:
        """For each cluster, the sum of the products of two different rows' values."""
        return np.asarray(np.bincount(self.codes, values) ** 2 - np.bincount(self.codes, values**2))

    @cached_property
    def _pairs(self) -> float:
        return float(self._products(self.weights) @ (1 / self._sizes))

    def correlation(self, residuals: Floats) -> float:
        """ρ. The `residuals` are outputs by rows, times the weights. Each cluster counts by its
        rows, and not by its pairs, so that a huge one does not decide."""
        variance = np.vdot(residuals, residuals) / (self.weights @ self.weights)
        if self._pairs < 1 or not variance:
            return 0.0
        products = sum(map(self._products, residuals)) @ (1 / self._sizes)
        return float(np.clip(products / self._pairs / variance, 0, 1))

    def companions(self, cells: Codes, *, is_ordered: bool) -> float:
        """k - 1, for an attribute of which the rows have these cells."""
        rows = np.bincount(cells, self.weights)
        if is_ordered or len(rows) <= 2:
            contrasts = (np.cumsum(rows) - rows / 2)[None] / rows.sum()
        else:
            contrasts = np.random.default_rng(0).normal(size=(CONTRASTS, len(rows)))
        contrasts -= (contrasts @ rows / rows.sum())[:, None]
        if (spread := float((contrasts**2 @ rows).sum())) < 1e-9:
            return 0.0
        moves = contrasts[:, cells] * self.weights
        squares = sum(float(np.square(np.bincount(self.codes, each)).sum()) for each in moves)
        # Rows that weigh less than 1, as copies do, have been discounted already.
        return max((squares - max(float(np.vdot(moves, moves)), spread)) / spread, 0)
