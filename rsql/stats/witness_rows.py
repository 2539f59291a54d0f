"""Distinct rows that a reduct must tell apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import AttributeSet, Codes

Matrix = NDArray[np.unsignedinteger]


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
