"""Distinct rows that a reduct must tell apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import Codes


class WitnessRows(NamedTuple):
    """`codes` is attributes by rows. A row's verdict is its class's code from 1, or 0 if an
    identical row has another class.

    Unless `is_verified`, such a twin may lie elsewhere in the table. If `is_whole`, no other
    rows exist.
    """

    codes: NDArray[np.int32]
    verdicts: Codes
    is_verified: bool = True
    is_whole: bool = False
