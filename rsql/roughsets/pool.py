"""A bounded set of distinct rows in memory, searched for pairs that some attributes confuse."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsql.backends.memory.backend import block_numbers
from rsql.encoding.attribute import Codes
from rsql.roughsets.masks import smallest_minimal
from rsql.stats.witness_rows import Matrix

UNDECIDED = 0
VERDICT_BITS = 10
MASKS_PER_LOOK = 48
COMPARED_CELLS = 200_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


class RowPool:
    """`codes` is attributes by rows. A row's verdict is its class's code from 1, or `UNDECIDED`
    if an identical row has another class."""

    def __init__(self, codes: Matrix, verdicts: Codes, preserve: str) -> None:
        self._bases = [most + 1 for most in codes.max(axis=1, initial=0).tolist()]
        self._keeps_pairs = preserve == "pairs"
        self._turn = 0
        numbers = self._numbers(codes, range(len(codes)))
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        self.codes, self.verdicts = codes.take(first, axis=1), verdicts[first]
        self.verdicts[inverse[verdicts != self.verdicts[inverse]]] = UNDECIDED

    def missed(self, chosen: Sequence[int]) -> list[int]:
        """Distinction rows that no chosen attribute meets: none, or some of the smallest."""
        colliding = self._colliding(chosen)
        if not len(colliding):
            return []
        codes, verdicts = self.codes.take(colliding, axis=1), self.verdicts[colliding]
        blocks = self._numbers(codes, chosen)
        # Sorted by the other attributes too, neighbours differ in few, and prove the most.
        others = np.random.default_rng(self._turn).permutation(len(codes))[:24].tolist()
        self._turn += 1
        order = np.lexsort((self._numbers(codes, others), blocks))
        left, right = order[:-1], order[1:]
        required = (blocks[left] == blocks[right]) & self._differ(verdicts[left], verdicts[right])
        pairs = np.flatnonzero(required)
        pairs = pairs[:: 1 + len(pairs) * len(codes) // COMPARED_CELLS]
        return smallest_minimal((codes[:, left[pairs]] != codes[:, right[pairs]]).T, MASKS_PER_LOOK)

    def _colliding(self, chosen: Sequence[int]) -> Codes:
        """The rows whose hash is shared by a required pair. One sort clears most sets of
        attributes."""
        mixed = np.zeros(len(self.verdicts), np.uint64)
        for index in chosen:
            mixed += self.codes[index]
            mixed *= _ODD
        hashes = mixed.view(np.int64) >> VERDICT_BITS
        keys = np.sort(hashes << VERDICT_BITS | self.verdicts)
        blocks, verdicts = keys >> VERDICT_BITS, keys & (1 << VERDICT_BITS) - 1
        clashing = (blocks[:-1] == blocks[1:]) & self._differ(verdicts[:-1], verdicts[1:])
        if not clashing.any():
            return np.empty(0, np.int64)
        found = blocks[1:][clashing]
        return np.flatnonzero(found.take(np.searchsorted(found, hashes), mode="clip") == hashes)

    def _differ(self, first: Codes, second: Codes) -> NDArray[np.bool_]:
        differ: NDArray[np.bool_] = first != second
        return differ | (first == UNDECIDED) if self._keeps_pairs else differ

    def _numbers(self, codes: Matrix, indices: Sequence[int]) -> Codes:
        return block_numbers(((codes[i], self._bases[i]) for i in indices), codes.shape[1])
