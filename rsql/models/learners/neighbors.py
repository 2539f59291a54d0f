"""Significance-weighted k-nearest neighbours (Ahmad and Dey, section 5.1)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Attribute, Floats, as_doubles
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.errors import RsqlError
from rsql.models.learners.counting import Training
from rsql.models.learners.options import FitOptions, fit_options
from rsql.scoring.form import TIE, winners
from rsql.stats.outcome import Outcome

BLOCK_CELLS = 250_000
FARTHEST = 1e6  # in training ranges; where an infinity stands


class NeighborOptions(NamedTuple):
    k: int
    is_weighted: bool
    selecting: FitOptions


def neighbor_options(
    dataset: Dataset,
    *,
    k: int = 5,
    weighted: bool = True,
    selection: str = "all",
    top: int | None = None,
    attributes: object = None,
    rank_by: str = "significance",
    missing: str = "value",
) -> NeighborOptions:
    selection = checks.choice("selection", selection, ("all", "paper"))
    selecting = fit_options(
        dataset,
        selection=selection,
        top=top,
        attributes=attributes,
        rank_by=rank_by,
        missing=missing,
    )
    return NeighborOptions(checks.whole("k", k, 1), checks.flag("weighted", weighted), selecting)


def all_rows(dataset: Dataset, rows: Backend, extra: Column | None = None) -> InMemoryBackend:
    """The whole table, which nearest neighbours must keep."""
    if dataset.source.is_distributed:
        raise RsqlError(
            "Nearest neighbours are not offered on Spark. Use fit, or collect a sample to Polars."
        )
    if isinstance(rows, InMemoryBackend):
        return rows.labelled
    columns = list(
        dict.fromkeys([*(a.column for a in dataset.attributes), *([extra] if extra else [])])
    )
    stored = dataset.stored_rows
    if stored > limits.MAX_NEIGHBOR_ROWS or stored * len(columns) > limits.MAX_NEIGHBOR_CELLS:
        raise RsqlError(
            f"Nearest neighbours keep every row, up to {limits.MAX_NEIGHBOR_ROWS:,} rows and "
            f"{limits.MAX_NEIGHBOR_CELLS:,} cells; this table has {stored:,} rows of "
            f"{len(columns):,} attributes. Use fit, or give a sample."
        )
    return rows.sample(columns, 0, stored)


@dataclass(frozen=True, eq=False)
class Space:
    """Training rows under the distance sqrt(Σ (σ · (x - y))²). A number is scaled by its range."""

    attributes: Sequence[Attribute]
    are_numbers: Sequence[bool]
    weights: Floats
    rows: InMemoryBackend
    classes: Classes
    k: int

    @cached_property
    def _points(self) -> list[Floats]:
        return self._place([self.rows.values(a.column) for a in self.attributes])

    def _place(self, values: Sequence[pl.Series]) -> list[Floats]:
        placed = []
        for attribute, is_number, series in zip(
            self.attributes, self.are_numbers, values, strict=True
        ):
            if not is_number:
                placed.append(attribute.encode(series).astype(np.float64))
                continue
            known = as_doubles(self.rows.values(attribute.column)) / 2
            finite = known[np.isfinite(known)]
            low, span = (finite.min(), np.ptp(finite)) if len(finite) else (0, 0)
            placed.append(
                np.clip((as_doubles(series) / 2 - low) / (span or 0.5), -FARTHEST, FARTHEST)
            )
        return placed

    def votes(self, values: Sequence[pl.Series], count: int) -> Floats:
        """Rows by classes: each class's share of the vote. All rows at the k-th distance vote."""
        if count * len(self.rows) * len(self.attributes) > limits.MAX_NEIGHBOR_COMPARISONS:
            raise RsqlError(
                f"Comparing {count:,} rows with {len(self.rows):,} on {len(self.attributes):,} "
                f"attributes is past the limit of {limits.MAX_NEIGHBOR_COMPARISONS:,} "
                "comparisons. Use fewer rows or attributes, or use fit."
            )
        votes = np.zeros((count, len(self.classes)))
        k = min(self.k, len(self.rows))
        for start, squares in self._distances(self._place(values), count):
            nearest = np.argpartition(squares, k - 1, axis=1)[:, :k]
            nearest = np.take_along_axis(
                nearest, np.take_along_axis(squares, nearest, 1).argsort(1), 1
            )
            last = np.minimum(
                (self.rows.weights[nearest].cumsum(axis=1) < self.k).sum(axis=1), k - 1
            )
            block = np.arange(len(squares))
            reach = (np.sqrt(squares[block, nearest[block, last]]) + TIE) ** 2
            asking, voters = np.nonzero(squares <= reach[:, None])
            np.add.at(votes, (start + asking, self.rows.labels[voters]), self.rows.weights[voters])
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def _distances(self, asked: list[Floats], count: int) -> Iterator[tuple[int, Floats]]:
        step = max(1, BLOCK_CELLS // len(self.rows))
        for start in range(0, count, step):
            squares = np.zeros((min(step, count - start), len(self.rows)))
            for is_number, weight, new, known in zip(
                self.are_numbers, self.weights, asked, self._points, strict=True
            ):
                part = new[start : start + step, None]
                apart = (part - known) ** 2 if is_number else part != known
                if is_number and (np.isnan(part).any() or np.isnan(known).any()):
                    apart = np.where(np.isnan(apart), np.isnan(part) != np.isnan(known), apart)
                squares += weight**2 * apart
            yield start, squares

    def outcome(self, rows: InMemoryBackend) -> Outcome:
        votes = self.votes([rows.values(a.column) for a in self.attributes], len(rows))
        return rows.outcome(votes, winners(votes, self.classes))


def space_of(training: Training, options: NeighborOptions, binning: Binning) -> Space:
    scored, choice = training.select(options.selecting, [])
    chosen = sorted(choice.subsets)
    attributes = [scored.counts.subsets[index][0] for index in chosen]
    weights = (
        scored.table["significance"].to_numpy()[chosen]
        if options.is_weighted
        else np.ones(len(chosen))
    )
    # With no bins at all, numbers are still numbers here.
    are_numbers = [
        a.edges is not None
        or (binning.bins is None and a.column.kind.is_ordered and a.name not in binning.categorical)
        for a in attributes
    ]
    return Space(
        attributes, are_numbers, weights, training.sample(), training.counts.classes, options.k
    )
