"""Scores from counts, written from their definitions and independently of rsql."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Cells = Sequence[tuple[Any, Any, int]]


def significance(cells: Cells) -> float:
    """Ahmad and Dey's σ of one attribute, from its (value, class, count) rows."""
    counts = _matrix(cells)
    return float(_association(counts) + _association(counts.T)) / 2


def mutual_information(cells: Cells) -> float:
    """In nats."""
    counts = _matrix(cells)
    joint = counts / counts.sum()
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return float(np.sum(joint[seen] * np.log(joint[seen] / independent[seen])))


def _association(counts: np.ndarray) -> float:
    totals = counts.sum(axis=1, keepdims=True)
    elsewhere = (counts.sum(axis=0) - counts) / (counts.sum() - totals)
    return np.maximum(counts / totals, elsewhere).sum(axis=1).mean() - 1


def _matrix(cells: Cells) -> np.ndarray:
    values, classes, sizes = zip(*cells, strict=True)
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (values, classes))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    counts[rows, columns] = sizes
    return counts
