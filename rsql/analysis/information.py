"""The share of the uncertainty that a column removes, when each row is predicted from the others
that have its value."""

from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.target import Classes
from rsql.stats.blocks import block_sizes
from rsql.stats.counts import Cells, Sums

# α is how many average rows are added to each value.
SHRINKAGES = 4.0 ** np.arange(6)[:, None]
MOST_CLASSES = 10


def class_information(cells: Cells, classes: Classes) -> float:
    """max(0, 1 - loss(α) / loss(∞)) for the best α, with
    loss(α) = -Σ M · log((M - 1 + α·π) / (T - 1 + α))."""
    shares = classes.counts[cells.classes] / classes.n_rows
    chances = (cells.counts - 1 + SHRINKAGES * shares) / (block_sizes(cells) - 1 + SHRINKAGES)
    return share_removed(-np.log(chances) @ cells.counts, float(-np.log(shares) @ cells.counts))


def number_information(sums: Sums) -> float:
    """The same for the squared error of (S - y) / (T - 1 + α), where y is centred, and `sums` has
    each value's S = Σ y and Σ y²."""
    rows, (firsts, squares) = sums.counts, sums.totals.T
    others = rows - 1 + SHRINKAGES
    errors = (others + 1) ** 2 * squares - (2 * (others + 1) - rows) * firsts**2
    return share_removed((errors / others**2).sum(axis=1), squares.sum())


def share_removed(losses: Floats, baseline: float) -> float:
    share = float(1 - losses.min() / baseline) if baseline > 0 else 0.0
    return share if share > 1e-12 else 0.0


def information_value(cells: Cells) -> float:
    """Σ (p - q) · ln(p/q) over a value's shares of two classes, with 0.5 added to every cell."""
    values, places = np.unique(cells.values, return_inverse=True)
    counts = np.full((2, len(values)), 0.5)
    counts[cells.classes, places] += cells.counts
    p, q = counts / counts.sum(axis=1, keepdims=True)
    return float((p - q) @ np.log(p / q))


class Sample(NamedTuple):
    """Rows in memory. A number's `values` are centred."""

    labels: Codes
    weights: Codes
    values: Floats | None

    def information(self, cells: Codes, clusters: Codes | None = None) -> float:
        """With `clusters`, a row is predicted from the rows outside its own."""
        weights, is_number = self.weights, self.values is not None
        outcomes = np.ones(len(cells)) if self.values is None else self.values

        def outside(keys: Codes, amounts: Floats) -> Floats:
            whole = np.bincount(keys, weights * amounts)[keys]
            if clusters is None:
                return np.asarray(whole - amounts)
            places = np.unique(keys * (clusters.max() + 1) + clusters, return_inverse=True)[1]
            return np.asarray(whole - np.bincount(places, weights * amounts)[places])

        others = outside(cells, np.ones(len(cells))) + SHRINKAGES
        if is_number:
            errors = (outcomes - outside(cells, outcomes) / others) ** 2
            return share_removed(errors @ weights, float(outcomes**2 @ weights))
        shares = (np.bincount(self.labels, weights) / weights.sum())[self.labels]
        alike = outside(cells * (self.labels.max() + 1) + self.labels, outcomes)
        chances = (alike + SHRINKAGES * shares) / others
        return share_removed(-np.log(chances) @ weights, float(-np.log(shares) @ weights))

    @property
    def outcomes(self) -> Floats:
        """They are centred, weighted, and outputs by rows. Classes past the commonest few are left
        out, for speed."""
        if self.values is not None:
            return np.asarray(self.values * self.weights)[None]
        shares = np.bincount(self.labels, self.weights) / self.weights.sum()
        told = np.argsort(-shares, kind="stable")[:MOST_CLASSES, None]
        return np.asarray(((self.labels == told) - shares[told]) * self.weights)
