"""The paper's Condition I on continuous values: numbers are alike within a tolerance.

Two numbers are alike when |x - y| ≤ (1 - ε + 1e-9) · (high - low). Alikeness is not transitive,
so there are no blocks, and the check is a join.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql import limits
from rsql.backends.protocol import NO_FOLD
from rsql.backends.sql.extremes import extremes
from rsql.backends.sql.queries import similarity as queries
from rsql.backends.sql.queries.similarity import Alikeness, Tolerance
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import as_doubles
from rsql.errors import RsqlError
from rsql.roughsets.masks import bits_of, members, smallest_minimal
from rsql.roughsets.pool import MASKS_PER_LOOK
from rsql.roughsets.witnesses import Witnesses

SEED_COMPARISONS = 100_000_000
SEED_ROWS = 1_500
GRID_NUMBERS = 6


class Neighbourhoods:
    """A table's distinct rows, stored in the engine, with each number's tolerance."""

    def __init__(self, dataset: Dataset, similarity: float) -> None:
        if dataset.source.is_distributed:
            raise RsqlError(
                "similarity is not offered on Spark. Leave it out, so that numbers are "
                "compared by bin."
            )
        self._dataset, rows = dataset, dataset.in_engine
        self.engine = rows.engine
        binned = {
            index: a.column for index, a in enumerate(dataset.attributes) if a.edges is not None
        }
        found = extremes(rows.engine, rows.sql, list(binned.values()))
        self.tolerances = {}
        for index, column in binned.items():
            low, high = found[column].ends.get(NO_FOLD, (0.0, 0.0))
            share = 1 - similarity + 1e-9
            reach = (
                share * (high - low) if math.isfinite(high - low) else share * high - share * low
            )
            self.tolerances[index] = Tolerance(low, min(reach, np.finfo(float).max))
        self.stored = self.engine.store(
            queries.distinct_rows(rows.sql, rows.classes, dataset.attributes)
        )

    def dependency(self, chosen: Sequence[int]) -> float:
        pure = self.engine.fetch(self.on(chosen).pure_rows()).item()
        return int(pure) / self._dataset.classes.n_rows

    def on(self, chosen: Sequence[int]) -> Alikeness:
        """Each grid number triples the probes, so one is added only while it saves more pairs."""
        shares = self._shares_met
        partners = float(self._dataset.stored_rows)
        partners *= math.prod(shares[index] for index in chosen if index not in self.tolerances)
        grid: list[int] = []
        for index in sorted(self.tolerances.keys() & chosen, key=lambda i: (shares[i], i))[
            :GRID_NUMBERS
        ]:
            if partners * (1 - shares[index]) > 4 * 3 ** len(grid):
                grid.append(index)
                partners *= shares[index]
        return Alikeness(self.stored, self.tolerances, chosen, grid)

    @cached_property
    def _shares_met(self) -> list[float]:
        """For each attribute, the share of pairs of rows that a join on it alone would compare."""
        shares, head = [], self._dataset.in_engine.head
        for index, attribute in enumerate(self._dataset.attributes):
            if index in self.tolerances:
                values = np.sort(as_doubles(head.values(attribute.column)))
                with np.errstate(over="ignore"):
                    span = 1.5 * self.tolerances[index].reach
                    near = np.searchsorted(values, values + span, "right") - np.searchsorted(
                        values, values - span
                    )
                shares.append(float(near.sum()) / max(len(head), 1) ** 2)
            else:
                shares.append(
                    float(((np.bincount(head.codes((attribute,))) / max(len(head), 1)) ** 2).sum())
                )
        return shares


class SimilarityWitnesses(Witnesses):
    """The distinction rows of a sample are kept as bits."""

    def __init__(self, dataset: Dataset, preserve: str, similarity: float) -> None:
        super().__init__(dataset, preserve)
        self._near = near = Neighbourhoods(dataset, similarity)
        near.stored = near.engine.store(near.on(range(self.width)).judged_rows())
        most = min(SEED_ROWS, limits.SAMPLE_ROWS, math.isqrt(SEED_COMPARISONS // self.width))
        sample = near.engine.fetch(queries.some_rows(near.stored, self.width, most + 1))
        self._is_whole = len(sample) <= most
        self._words = self._distinction_rows(sample)

    def _distinction_rows(self, sample: pl.DataFrame) -> NDArray[np.uint64]:
        """Words by pairs."""
        labels, is_pure = sample["class_code"].to_numpy(), sample["is_pure"].to_numpy()
        required = np.triu(labels[:, None] != labels)
        if self.preserve != "pairs":
            required &= is_pure[:, None] | is_pure
        left, right = np.nonzero(required)
        words = np.zeros((-(-self.width // 64), len(left)), np.uint64)
        for index in range(self.width):
            values = sample[f"v{index}"]
            ranks = values.rank("dense").fill_null(0).to_numpy()
            apart = ranks[left] != ranks[right]
            if index in self._near.tolerances:
                numbers = as_doubles(values)
                with np.errstate(invalid="ignore", over="ignore"):
                    apart &= ~(
                        np.abs(numbers[left] - numbers[right]) <= self._near.tolerances[index].reach
                    )
            words[index // 64] |= apart.astype(np.uint64) << np.uint64(index % 64)
        words = words[:, words.any(axis=0)]
        return np.unique(words)[None] if len(words) == 1 else words

    def _missed(self, chosen: int) -> list[int]:
        wanted = np.frombuffer(chosen.to_bytes(8 * len(self._words), "little"), "<u8")
        missed = self._words[:, ~(self._words & wanted[:, None]).any(axis=0)]
        missed = missed[
            :, np.argsort(np.bitwise_count(missed).sum(axis=0), kind="stable")[: 8 * MASKS_PER_LOOK]
        ]
        masks = [int.from_bytes(pair.astype("<u8").tobytes(), "little") for pair in missed.T]
        return smallest_minimal(bits_of(masks, self.width), MASKS_PER_LOOK)

    def _holds_in_engine(self, chosen: int) -> bool:
        if self._is_whole:
            return True
        limit = min(limits.WITNESS_ROWS, limits.SAMPLE_CELLS // self.width)
        query = self._near.on(members(chosen)).missed_pairs(self.width, self.preserve, limit)
        apart = self._near.engine.fetch(query).to_numpy().astype(bool)
        padded = np.pad(apart, ((0, 0), (0, -self.width % 64)))
        fetched = np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")
        self._words = np.hstack([self._words, fetched.T])
        return not len(apart)

    def dependency(self, reduct: int) -> float:
        pure = self._near.engine.fetch(queries.stored_pure_rows(self._near.stored)).item()
        return int(pure) / self.dataset.classes.n_rows
