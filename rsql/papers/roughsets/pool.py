"""Sets of attributes as bit masks, and a bounded pool of rows in which to find pairs that a set
confuses."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import Codes
from rsql.stats.blocks import Matrix, block_numbers

Bits = NDArray[np.bool_]
UNDECIDED = 0
VERDICT_BITS = 10
MASKS_PER_LOOK = 48
COMPARED_CELLS = 200_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def mask_of(indices: Iterable[int]) -> int:
    return sum(1 << index for index in set(indices))


def members(mask: int) -> list[int]:
    found = []
    while mask:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found


def masks_of(rows: Bits) -> list[int]:
    packed = np.packbits(rows, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]


def bits_of(masks: Sequence[int], width: int) -> Bits:
    size = (width + 7) // 8
    packed = np.frombuffer(b"".join(mask.to_bytes(size, "little") for mask in masks), np.uint8)
    bits = np.unpackbits(packed.reshape(-1, size), axis=1, count=width, bitorder="little")
    return bits.view(bool)


def smallest_minimal(rows: Bits, most: int) -> list[int]:
    """Up to `most` of the smallest rows, none of which contains another."""
    kept: list[int] = []
    for mask in masks_of(rows[np.argsort(rows.sum(axis=1), kind="stable")[: 8 * most]]):
        if len(kept) < most and all(other & ~mask for other in kept):
            kept.append(mask)
    return kept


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
