"""The blocks into which attributes partition the rows: their sizes, and witnesses from them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import AttributeSet, Codes, Floats
from rsql.encoding.target import Classes, class_totals
from rsql.stats.counts import Cells

Matrix = NDArray[np.unsignedinteger]


class EquivalenceClassCounts(NamedTuple):
    """There are `blocks[i]` blocks of `t[i]` rows in which `classes[i]` has `m[i]` rows."""

    classes: Codes
    m: Codes
    t: Codes
    blocks: Codes

    @staticmethod
    def of_cells(cells: Cells) -> EquivalenceClassCounts:
        sizes = block_sizes(cells)
        return EquivalenceClassCounts(cells.classes, cells.counts, sizes, np.ones_like(sizes))

    @property
    def n_blocks(self) -> int:
        return round(float((self.blocks * (self.m / self.t)).sum()))

    def positive_region(self, classes: Classes) -> Codes:
        """POS(B) = the union of the classes' lower approximations (Caballero et al., section 3,
        equation 5), as its rows in each class.

        It subtracts the mixed blocks, because a backend may leave the pure ones uncounted.
        """
        in_mixed_blocks = self.blocks * self.m * (self.m < self.t)
        return classes.counts - class_totals(self.classes, in_mixed_blocks, len(classes))

    def dependency(self, classes: Classes) -> float:
        """k = |POS(B)| / n (Caballero et al., section 3, equation 4)."""
        return int(self.positive_region(classes).sum()) / classes.n_rows

    def approximations(self, classes: Classes) -> tuple[Codes, Codes]:
        """The rows in each class's lower and upper approximation."""
        lower, boundary = self.positive_region(classes), self.blocks * self.t * (self.m < self.t)
        return lower, lower + class_totals(self.classes, boundary, len(classes))

    def leave_one_out_log_loss(self, classes: Classes) -> float:
        """Q: the bits that it takes to tell a row's class from the other rows of its block.

        Q = -(1/n) Σ M · log2((M - 1 + π) / T)
        """
        shares = classes.counts[self.classes] / classes.n_rows
        bits = self.blocks * self.m * np.log2((self.m - 1 + shares) / self.t)
        return float(-bits.sum() / classes.n_rows)


def leave_one_out_log_losses(
    blocks: Codes, labels: Codes, weights: Codes, classes: Classes
) -> Floats:
    """Q of many partitions of the same rows at once. `blocks` has a line of numbers for each."""
    keys, width = blocks * len(classes) + labels, blocks.shape[1]
    if (weights == 1).all():  # Sorting values is several times faster than sorting places.
        keys, reached = np.sort(keys.astype(np.min_scalar_type(max(keys.max(), 2**16)))), None
    else:
        order = np.argsort(keys)
        keys, reached = np.take_along_axis(keys, order, 1), np.cumsum(weights[order])
    is_last = np.ones(keys.shape, bool)
    is_last[:, :-1] = keys[:, 1:] != keys[:, :-1]
    ends = np.flatnonzero(is_last)
    numbers, own = np.divmod(keys.ravel()[ends], len(classes))
    sums, lines = ends + 1 if reached is None else reached[ends], ends // width
    closes = np.append((numbers[1:] != numbers[:-1]) | (lines[1:] != lines[:-1]), True)
    m, t = np.diff(sums, prepend=0), np.diff(sums[closes], prepend=0)
    told = np.bincount(lines, m * np.log2(m - 1 + (classes.counts / classes.n_rows)[own]))
    return (np.bincount(lines[closes], t * np.log2(t)) - told) / classes.n_rows


def block_sizes(cells: Cells) -> Codes:
    """For each cell, the rows that share its value."""
    runs = np.cumsum(np.diff(cells.values, prepend=-1) != 0) - 1
    return np.asarray(np.bincount(runs, cells.counts)[runs], np.int64)


def prior_log_loss(classes: Classes) -> float:
    """Q of no attributes."""
    return EquivalenceClassCounts.of_cells(Cells.of_classes(classes)).leave_one_out_log_loss(
        classes
    )


class WitnessRows(NamedTuple):
    """`codes` is attributes by rows. A row's verdict is its class's code from 1, or 0 if an
    identical row has another class.

    Unless `is_verified`, such a twin may lie elsewhere in the table. If `is_whole`, no other
    rows exist.
    """

    codes: Matrix
    verdicts: Codes
    is_verified: bool = True
    is_whole: bool = False


def code_matrix(attributes: AttributeSet, rows: int) -> Matrix:
    """Room for their codes, in the smallest type that holds them."""
    widest = max((each.size for each in attributes), default=0)
    return np.empty((len(attributes), rows), np.min_scalar_type(widest))


def block_numbers(digits: Iterable[tuple[NDArray[np.integer], int]], rows: int) -> Codes:
    """Numbers that order and equate rows as their digits do. Each digit comes with its base."""
    numbers, reach = np.zeros(rows, np.int64), 1
    for digit, base in digits:
        if reach * base >= 2**52:  # This leaves room for a class number.
            distinct, numbers = np.unique(numbers, return_inverse=True)
            reach = len(distinct)
        numbers, reach = numbers * base + digit, reach * base
    return numbers
