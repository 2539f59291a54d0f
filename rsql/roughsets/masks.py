"""Sets of attributes as the bits of an integer."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.bool_]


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
