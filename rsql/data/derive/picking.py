"""Readings that are picked with the target in view, and so from training rows alone."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.columns import Column
from rsql.encoding.kit import ITEM_MARK
from rsql.encoding.readings import HasItem, HasWord, Words
from rsql.engine.rows import Rows

# A word must be in so many rows, so that one person's name is not copied into a model.
FEWEST_ROWS, LONGEST_WORD = 10, 100
# A rare word is judged as if it had so many more rows, of the average target.
AVERAGE_ROWS = 5
MOST_CLASSES = 10
# Up to so many values, the additive model gives each a bin of its own in any case.
FEWEST_CODES, QUANTITY_BINS = 64, (16, 64)
# A code must beat the quantity by so many nats, and by this share.
CODE_NATS, CODE_SHARE = 10, 0.1
_SHRINKAGES = 4.0 ** np.arange(5)[:, None]


class Picked(NamedTuple):
    """It `is_cut` if a word that seems to matter was left for want of room."""

    flags: list[Column]
    is_cut: bool = False


def residuals(rows: Rows) -> Floats:
    """Outputs by rows, centred and of unit size. A number goes by its quantile class, so that no
    extreme value decides."""
    commonest = np.argsort(-rows.class_counts, kind="stable")[:MOST_CLASSES]
    told = commonest[: 1 if len(commonest) == 2 else None, None]
    outputs = rows.labels[None] + 0.0 if rows.classes.bins else (rows.labels == told) + 0.0
    shares = rows.weights / max(rows.weights.sum(), 1)
    outputs -= (outputs @ shares)[:, None]
    return np.asarray(outputs / np.sqrt(outputs**2 @ shares).clip(1e-9)[:, None])


def parts_of(column: Column, texts: pl.Series) -> pl.DataFrame:
    """Each different `part` of each `row` of a text's words or a list's items."""
    split = pl.first().str.split(" " if isinstance(column.reading, Words) else ITEM_MARK)
    # What follows the last mark is empty, or was cut short.
    whole = split.list.head(split.list.len().cast(pl.Int64) - 1).list.unique()
    parts = texts.to_frame().select(part=whole).with_row_index("row").explode("part")
    return parts.filter(pl.col("part").str.len_chars().is_between(1, LONGEST_WORD))


def telling_parts(column: Column, rows: Rows, outputs: Floats, most: int) -> Picked:
    parts = parts_of(column, rows.values(column))
    usual = parts.filter(pl.len().over("part").is_between(FEWEST_ROWS, len(rows) - FEWEST_ROWS))
    names = usual["part"].unique().sort()
    if names.is_empty():
        return Picked([])
    places, own = usual["part"].rank("dense").to_numpy() - 1, usual["row"].to_numpy()
    counts = np.bincount(places, rows.weights[own])
    sums = np.array([np.bincount(places, (each * rows.weights)[own]) for each in outputs])
    scores = ((sums**2).max(axis=0) / (counts + AVERAGE_ROWS)).round(6)
    order = np.argsort(-scores, kind="stable")
    kind = HasWord if isinstance(column.reading, Words) else HasItem
    flags = [kind(name, len(names)).of(*column.inputs) for name in names.gather(order[:most])]
    by_luck = 2 * math.log(20 * len(names) * len(outputs))
    return Picked(
        flags, len(order) > limits.MAX_WORDS and scores[order[limits.MAX_WORDS]] > by_luck
    )


def is_code(column: Column, rows: Rows, outputs: Floats) -> bool:
    """Whether a whole number tells clearly more as a label than as a quantity."""
    codes = rows.ranks(column)
    counts = np.bincount(codes, rows.weights)
    if len(counts) <= FEWEST_CODES or 2 * len(counts) > counts.sum():
        return False
    sums = np.array([np.bincount(codes, each * rows.weights) for each in outputs])
    squares = np.bincount(codes, (outputs**2).sum(axis=0) * rows.weights)

    def nats(cells: Codes) -> float:
        """Each row is predicted from the others of its cell."""
        n, own = np.bincount(cells, counts), np.bincount(cells, squares)
        firsts = sum(np.bincount(cells, each) ** 2 for each in sums)
        others = (n - 1).clip(0) + _SHRINKAGES
        errors = (((others + 1) ** 2 * own - (2 * (others + 1) - n) * firsts) / others**2).sum(1)
        left = max(errors.min() / max(squares.sum(), 1e-9), 1e-9)
        return max(-counts.sum() * len(outputs) / 2 * math.log(left), 0) * bool(squares.any())

    below = (np.cumsum(counts) - counts / 2) / counts.sum()
    is_present = np.arange(len(counts)) > 0
    quantity = max(nats(is_present * (1 + below * x).astype(np.int64)) for x in QUANTITY_BINS)
    return nats(np.arange(len(counts))) > (1 + CODE_SHARE) * quantity + CODE_NATS
