"""An attribute: a column whose values have become small whole numbers."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.columns import Column, Kind
from rsql.encoding.grid import Grid

Codes = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Edges = tuple[float, ...]
Specials = tuple[Any, ...]  # They are canonical values, sorted.

MISSING = 0


@dataclass(frozen=True, eq=False)
class Attribute:
    """Binned by `edges`, or symbolic with sorted canonical `symbols`.

    Code 0 is missing, the bins or symbols follow from 1, and the last code is any other value.
    `specials` are values that stand apart from any order; after the bins, each has a code.
    With `groups`, which gives each symbol's code, several symbols share one.
    Each of the `twins` lies just under an edge, and counts as that edge.
    An engine may bin by a `grid`. If none is given, it looks for one under the edges.
    """

    column: Column
    edges: Edges | None = None
    symbols: pl.Series = field(default_factory=pl.Series)
    grid: Grid | None = None
    specials: Specials = ()
    groups: Codes | None = None
    twins: Edges = ()

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def size(self) -> int:
        """The number of codes."""
        if self.edges is not None:
            return 3 + len(self.edges) + len(self.specials)
        return 2 + (len(self.symbols) if self.groups is None else int(self.groups.max(initial=0)))

    @property
    def unseen(self) -> int:
        return self.size - 1

    @property
    def is_plain(self) -> bool:
        """Whether each value is a code of its own."""
        return self.edges is None and self.groups is None

    @cached_property
    def special_codes(self) -> dict[Any, int]:
        """The code of each special value that has one."""
        if self.edges is not None:
            return {value: code for code, value in enumerate(self.specials, len(self.edges) + 2)}
        codes = self.encode(pl.Series(self.specials)).tolist() if self.specials else []
        pairs = zip(self.specials, codes, strict=True)
        return {value: code for value, code in pairs if code != self.unseen}

    @cached_property
    def is_ordinary(self) -> NDArray[np.bool_]:
        """For each code: whether it is neither missing, special nor unseen."""
        mask = np.ones(self.size, bool)
        mask[[MISSING, *self.special_codes.values(), self.unseen]] = False
        return mask

    @cached_property
    def twin_of(self) -> dict[float, float]:
        """The twin of each edge that has one."""
        edges = self.edges or ()
        return {edges[bisect(edges, twin)]: twin for twin in self.twins}

    @cached_property
    def members(self) -> list[list[Any]]:
        """The symbols of each code from 1."""
        members: list[list[Any]] = [[] for _ in range(self.size - 2)]
        codes = range(1, self.unseen) if self.groups is None else self.groups.tolist()
        for symbol, code in zip(self.symbols.to_list(), codes, strict=True):
            members[code - 1].append(symbol)
        return members

    def grouped(self, labels: Codes) -> Attribute:
        """Give one code to the symbols of each label, in the order of their first symbols."""
        _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
        return replace(self, groups=firsts.argsort().argsort()[groups] + 1)

    def with_groups(self, groups: Sequence[pl.Series]) -> Attribute:
        """Any other symbol stays alone. A group's members count even if no row has them, unless
        none has any."""
        met = [each for each in groups if (self.encode(each) != self.unseen).any()]
        if not met:
            return self
        every = replace(self, symbols=pl.concat([self.symbols, *met]).unique().sort())
        labels = np.arange(len(every.symbols))
        for number, members in enumerate(met, 1):
            labels[every.encode(members) - 1] = -number
        return every.grouped(labels)

    def codes_in(self, coarser: Attribute) -> Codes:
        """For each code, that of an attribute which joins some of these bins or symbols."""
        if self.edges is None:
            firsts = None if self.groups is None else np.unique(self.groups, return_index=True)[1]
            inner = coarser.encode(self.symbols if firsts is None else self.symbols.gather(firsts))
        else:
            bins = np.searchsorted(coarser.edges or (), [-math.inf, *self.edges], side="right") + 1
            inner = np.array([*bins, *coarser.special_codes.values()])
        return np.array([MISSING, *inner, coarser.unseen])

    @cached_property
    def ungrouped(self) -> Attribute:
        return replace(self, groups=None)

    def encode(self, values: pl.Series) -> Codes:
        """The code of each canonical value. A value on an edge belongs to the upper bin."""
        if self.groups is not None:
            return np.hstack([MISSING, self.groups, self.unseen])[self.ungrouped.encode(values)]
        if self.edges is not None:
            codes = np.searchsorted(self.edges, as_doubles(values), side="right") + 1
            if self.twins:
                codes += np.isin(as_doubles(values), self.twins)
            for special, code in self.special_codes.items():
                codes[as_doubles(values) == special] = code
        elif self.symbols.is_empty() or values.null_count() == len(values):
            codes = np.full(len(values), self.unseen)
        elif values.dtype == pl.String:
            places = values.cast(pl.Enum(self.symbols), strict=False).to_physical().cast(pl.Int64)
            codes = np.nan_to_num(places.to_numpy() + 1, nan=self.unseen)
        else:
            symbols, numbers = self.symbols, values.fill_null(0) if values.has_nulls() else values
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
        """The low and high edge of each code, NaN where it is no bin. A special value is both."""
        if self.edges is None:
            nothing = np.full(self.size, np.nan)
            return nothing, nothing
        low = np.array([np.nan, -np.inf, *self.edges, *self.specials, np.nan])
        return low, np.array([np.nan, *self.edges, np.inf, *self.specials, np.nan])

    def rounded(self) -> Attribute:
        """Cut the edges to about a thousandth of the narrowest bin, for reading only.

        An edge is often a value of the column, which rounding up would show in the bin below.
        """
        narrowest = min((high - low for low, high in pairwise(self.edges or ())), default=math.inf)
        if not self.edges or not self.column.kind.is_number or narrowest == math.inf:
            return self
        digits = max(0, 2 - math.floor(math.log10(narrowest)))
        return replace(self, edges=tuple(_rounded_down(edge, digits) for edge in self.edges))

    @cached_property
    def labels(self) -> list[str | None]:
        """The text of each code, None for missing and for unseen."""
        if self.groups is not None:
            listed = (list(map(self.column.label, each)) for each in self.members)
            return [None, *map(_joined, listed), None]
        if self.edges is None:
            symbols = self.symbols.to_list()
            is_text = self.column.kind is Kind.TEXT
            return [None, *(symbols if is_text else map(self.column.label, symbols)), None]
        ends = [self.column.label(edge) for edge in (-math.inf, *self.edges, math.inf)]
        texts = [f"[{low}, {high})" for low, high in pairwise(ends)]
        return [None, *texts, *map(self.column.label, self.specials), None]

    def label_series(self) -> pl.Series:
        """The `labels`. Text may have very many, which never become Python's strings."""
        if self.is_plain and self.symbols.dtype == pl.String:
            none = pl.Series([None], dtype=pl.String)
            return pl.concat([none, self.symbols, none])
        return pl.Series(self.labels, dtype=pl.String)


def _rounded_down(edge: float, digits: int) -> float:
    """A price stays as it is."""
    if round(edge, 2) == edge:
        return edge
    nearest = round(edge, digits)
    return nearest if nearest <= edge else round(nearest - 10.0**-digits, digits)


def _joined(labels: list[str]) -> str:
    """Quote them as in CSV, so that a label with a comma in it stays one."""
    is_bare = [label and not {",", '"'} & set(label) for label in labels]
    pairs = zip(labels, is_bare, strict=True)
    return ", ".join(x if bare else '"' + x.replace('"', '""') + '"' for x, bare in pairs)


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
