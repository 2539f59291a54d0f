"""An attribute: a column whose values have become small whole numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.columns import Column, Kind
from rsql.encoding.grid import Grid

Codes = NDArray[np.int64]
Floats = NDArray[np.float64]
Edges = tuple[float, ...]

MISSING = 0


@dataclass(frozen=True, eq=False)
class Attribute:
    """Binned by `edges`, or symbolic with sorted canonical `symbols`.

    Code 0 is missing, the bins or symbols follow from 1, and the last code is any other value.
    An engine may bin by a `grid`. If none is given, it looks for one under the edges.
    """

    column: Column
    edges: Edges | None = None
    symbols: pl.Series = field(default_factory=pl.Series)
    grid: Grid | None = None

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def size(self) -> int:
        """The number of codes."""
        return 2 + (len(self.symbols) if self.edges is None else len(self.edges) + 1)

    @property
    def unseen(self) -> int:
        return self.size - 1

    def encode(self, values: pl.Series) -> Codes:
        """The code of each canonical value. A value on an edge belongs to the upper bin."""
        if self.edges is not None:
            codes = np.searchsorted(self.edges, as_doubles(values), side="right") + 1
        elif self.symbols.is_empty() or values.null_count() == len(values):
            codes = np.full(len(values), self.unseen)
        elif values.dtype == pl.String:
            places = np.arange(1, self.unseen)
            coded = values.replace_strict(self.symbols, places, default=self.unseen)
            codes = coded.to_numpy(writable=True)
        else:
            symbols, numbers = self.symbols, values.fill_null(0)
            if symbols.dtype != numbers.dtype:
                symbols, numbers = symbols.cast(pl.Float64), numbers.cast(pl.Float64)
            known, given = symbols.to_numpy(), numbers.to_numpy()
            nearest = np.searchsorted(known, given)
            codes = np.where(known.take(nearest, mode="clip") == given, nearest + 1, self.unseen)
        if values.has_nulls():
            codes[values.is_null().to_numpy()] = MISSING
        return codes.astype(np.int64, copy=False)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The low and high edge of each code, NaN where it is no bin."""
        if self.edges is None:
            nothing = np.full(self.size, np.nan)
            return nothing, nothing
        low = np.array([np.nan, -np.inf, *self.edges, np.nan])
        return low, np.array([np.nan, *self.edges, np.inf, np.nan])

    def rounded(self) -> Attribute:
        """For reading only: with edges rounded to about a thousandth of the narrowest bin."""
        narrowest = min((high - low for low, high in pairwise(self.edges or ())), default=math.inf)
        if not self.edges or not self.column.kind.is_number or narrowest == math.inf:
            return self
        digits = max(0, 2 - math.floor(math.log10(narrowest)))
        return replace(self, edges=tuple(round(edge, digits) for edge in self.edges))

    @cached_property
    def labels(self) -> list[str | None]:
        """The text of each code, None for missing and for unseen."""
        if self.edges is None:
            symbols = self.symbols.to_list()
            is_text = self.column.kind is Kind.TEXT
            return [None, *(symbols if is_text else map(self.column.label, symbols)), None]
        ends = [self.column.label(edge) for edge in (-math.inf, *self.edges, math.inf)]
        texts = [f"[{low}, {high})" for low, high in pairwise(ends)]
        return [None, *texts, None]


def as_doubles(values: pl.Series) -> Floats:
    """Canonical numbers as doubles, with NaN for missing."""
    return values.to_numpy().astype(np.float64, copy=False)


# One attribute, or several that are counted as one.
AttributeSet = tuple[Attribute, ...]


def n_codes(subset: AttributeSet) -> int:
    return math.prod(attribute.size for attribute in subset)


def join_codes(subset: AttributeSet, codes: list[Codes]) -> Codes:
    """A subset's codes from those of its attributes, as digits of one number."""
    joined = codes[0]
    for attribute, digit in zip(subset[1:], codes[1:], strict=True):
        joined = joined * attribute.size + digit
    return joined


def split_codes(subset: AttributeSet, codes: Codes) -> list[Codes]:
    digits = np.unravel_index(codes, [attribute.size for attribute in subset])
    return [digit.astype(np.int64, copy=False) for digit in digits]
