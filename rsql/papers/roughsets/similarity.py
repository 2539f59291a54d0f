"""The paper's Condition I on continuous values: numbers are alike within a tolerance.

Two numbers are alike when |x - y| ≤ (1 - ε + 1e-9) · (high - low). Alikeness is not transitive,
so there are no blocks, and the check is a join.
"""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql import limits
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import as_doubles
from rsql.engine.neighbourhoods import Neighbourhoods
from rsql.papers.roughsets.pool import MASKS_PER_LOOK, bits_of, members, smallest_minimal
from rsql.papers.roughsets.witnesses import Witnesses

SEED_COMPARISONS = 100_000_000
SEED_ROWS = 1_500


def neighbourhoods(dataset: Dataset, similarity: float) -> Neighbourhoods:
    session, target = dataset.session, dataset.target
    session.refuse_spark("similarity is", "Leave it out, so that numbers are compared by bin.")
    return Neighbourhoods(session, target, dataset.classes, dataset.attributes, similarity)


class SimilarityWitnesses(Witnesses):
    """The distinction rows of a sample are kept as bits."""

    def __init__(self, dataset: Dataset, preserve: str, similarity: float) -> None:
        super().__init__(dataset, preserve)
        self._near = neighbourhoods(dataset, similarity)
        self._pure_rows = self._near.mark_pure_rows()
        most = min(SEED_ROWS, limits.SAMPLE_ROWS, math.isqrt(SEED_COMPARISONS // self.width))
        sample = self._near.some_rows(most + 1)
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
                numbers, reach = as_doubles(values), self._near.tolerances[index].reach
                with np.errstate(invalid="ignore", over="ignore"):
                    apart &= ~(np.abs(numbers[left] - numbers[right]) <= reach)
            words[index // 64] |= apart.astype(np.uint64) << np.uint64(index % 64)
        words = words[:, words.any(axis=0)]
        return np.unique(words)[None] if len(words) == 1 else words

    def _missed(self, chosen: int) -> list[int]:
        wanted = np.frombuffer(chosen.to_bytes(8 * len(self._words), "little"), "<u8")
        missed = self._words[:, ~(self._words & wanted[:, None]).any(axis=0)]
        smallest = np.argsort(np.bitwise_count(missed).sum(axis=0), kind="stable")
        missed = missed[:, smallest[: 8 * MASKS_PER_LOOK]]
        masks = [int.from_bytes(pair.astype("<u8").tobytes(), "little") for pair in missed.T]
        return smallest_minimal(bits_of(masks, self.width), MASKS_PER_LOOK)

    def _holds_everywhere(self, chosen: int) -> bool:
        if self._is_whole:
            return True
        limit = min(limits.WITNESS_ROWS, limits.SAMPLE_CELLS // self.width)
        missed = self._near.missed_pairs(members(chosen), self.preserve, limit)
        apart = missed.to_numpy().astype(bool)
        padded = np.pad(apart, ((0, 0), (0, -self.width % 64)))
        fetched = np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")
        self._words = np.hstack([self._words, fetched.T])
        return not len(apart)

    def dependency(self, reduct: int) -> float:
        return self._pure_rows / self.dataset.classes.n_rows
