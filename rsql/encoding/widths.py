"""Letting a model read floats of 32 and of 64 bits alike. The macros do the same.

0.7 in 32 bits is a little under 0.7 in 64, and would miss its bin or its symbol. So a model that
was trained on 32 bits bins a value as it would be rounded to them. One that was trained on 64 takes
the 32-bit form of an edge for that edge. Either takes a value that is that close to a symbol for
the symbol.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql.encoding.attribute import Attribute, Floats
from rsql.encoding.columns import SINGLE, Column

# Each is a branch of a CASE.
MOST_SNAPPED = 250


def _is_rounded(values: Floats) -> NDArray[np.bool_]:
    """Whole numbers, halves, quarters and so on are taken to be the same in both widths."""
    with np.errstate(all="ignore"):
        return np.asarray((values * 256 % 1 > 0) & (np.abs(values) > 1e-30))


def _twins(edges: Floats) -> Floats:
    """The edges' 32-bit forms, where those fall short of them."""
    edges = edges[_is_rounded(edges)]
    singles = edges.astype(np.float32).astype(np.float64)
    return singles[singles < edges]


def of_any_width(column: Column, uses: Sequence[Attribute], seen: Floats) -> Column:
    """A column stays exact if 32 bits could not tell its edges, symbols or `seen` values apart."""
    edges = np.unique([edge for each in uses for edge in each.edges or ()])
    symbols = np.unique([float(x) for each in uses for x in (*each.symbols, *each.specials)])
    snapped, width = symbols[_is_rounded(symbols)], 32 if column.dtype == pl.Float32 else 64
    finite = (each[np.isfinite(each)] / 2 for each in (edges, symbols))
    are_close = any((np.diff(each) <= SINGLE * np.abs(each[1:])).any() for each in finite)
    has_twin = width == 64 and np.isin(seen, _twins(edges)).any()
    if are_close or has_twin or len(snapped) > MOST_SNAPPED:
        return column
    return replace(column, width=width, snapped=tuple(snapped.tolist()))


def for_any_width(attribute: Attribute) -> Attribute:
    """The attribute as it is applied to new rows."""
    if not (attribute.column.width and attribute.edges):
        return attribute
    edges = np.array(attribute.edges)
    if attribute.column.width == 64:
        return replace(attribute, twins=tuple(_twins(edges).tolist()))
    # A bin starts halfway to the first 32-bit value in it, from the last one under it.
    moved = _is_rounded(edges)
    singles = edges[moved].astype(np.float32)
    firsts = np.where(singles < edges[moved], np.nextafter(singles, np.inf), singles)
    edges[moved] = (firsts.astype(np.float64) + np.nextafter(firsts, -np.inf)) / 2
    return replace(attribute, edges=tuple(edges.tolist()), grid=None)
