"""One column's counts, fine enough to give its attribute on the whole table or without any fold."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding import identifiers
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats, Specials, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import Binning, Histogram, supervised_edges
from rsql.encoding.target import NO_CLASS
from rsql.errors import RsqlError
from rsql.stats.counts import Cells, Sums
from rsql.stats.folds import NO_HOLDOUT, Holdout


@dataclass(frozen=True, eq=False)
class Tally:
    """`counts[i]` rows have the value `values[codes[i] - 1]`, `classes[i]` and `folds[i]`.

    Where the engine did the cutting, `values` are the lower ends of its cells, and `edges` holds
    what it found with each fold held out.
    """

    column: Column
    values: pl.Series
    codes: Codes
    classes: Codes
    folds: Codes
    counts: Codes
    edges: Mapping[Holdout, Edges] | None = None

    @staticmethod
    def of_values(
        column: Column, values: pl.Series, classes: Codes, folds: Codes, counts: Codes
    ) -> Tally:
        if values.dtype == pl.String or values.has_nulls():
            distinct = values.drop_nulls().unique().sort()
            codes = Attribute(column, symbols=distinct).encode(values)
        else:
            numbers, codes = np.unique(values.to_numpy(), return_inverse=True)
            distinct, codes = pl.Series(numbers), codes + 1
        return Tally(column, distinct, codes, classes, folds, counts)

    @staticmethod
    def of_cuts(fine: Attribute, edges: Mapping[Holdout, Edges], *rows: Codes) -> Tally:
        """`rows` are the codes of `fine`, which has all the edges together, then the classes,
        folds and counts."""
        starts = pl.Series([-math.inf, *(fine.edges or ())])
        return Tally(fine.column, starts, rows[0], rows[1], rows[2], rows[3], edges)

    def compacted(self) -> Tally:
        """The same counts, with one entry for each (value, class, fold), in narrow types."""
        nothing = np.empty((len(self.codes), 0))
        sums = Sums(self.codes, self.classes + 1, self.folds, self.counts, nothing)
        codes, classes, folds, counts, _ = sums.merged()
        codes, classes, folds, counts = map(_narrowed, (codes, classes - 1, folds, counts))
        return replace(self, codes=codes, classes=classes, folds=folds, counts=counts)

    @cached_property
    def points(self) -> Floats:
        return as_doubles(self.values)

    def identifier_reason(self) -> str | None:
        present, rows = int(self.counts[self.codes != MISSING].sum()), int(self.counts.sum())
        if self.column.kind is Kind.TEXT:
            return identifiers.text_reason(len(self.values), present)
        is_counter = (
            identifiers.may_count(self.column.kind, present < rows)
            and len(self.values) == present > 0
            and identifiers.counts_the_rows(self.points[0], self.points[-1], present, rows)
            and (self.points % 1 == 0).all()
        )
        return identifiers.ROW_COUNTER if is_counter else None

    def resolve(
        self, binning: Binning, n_classes: int, held_out: Holdout = NO_HOLDOUT
    ) -> tuple[Attribute, Cells]:
        """The attribute and its cells, learnt from the labelled rows outside one fold."""
        codes, classes, counts = self.codes, self.classes, self.counts
        kept = (classes != NO_CLASS) & held_out.trains(self.folds)
        if not kept.all():
            codes, classes, counts = codes[kept], classes[kept], counts[kept]
        per_value = np.bincount(codes, counts, len(self.values) + 1)[1:].astype(np.int64)
        present, specials = per_value > 0, binning.specials(self.column)
        ordinary = present
        if specials and binning.may_cut(self.column):
            ordinary = present & ~np.isin(self.points, specials)
        if self.edges is None and not binning.cuts(self.column, int(ordinary.sum())):
            symbols = self.values if present.all() else self.values.filter(present)
            attribute = Attribute(self.column, symbols=symbols, specials=specials)
            self.column.check_exact(attribute.symbols)
            recoded = np.append(MISSING, np.cumsum(present))[codes]
            if groups := binning.groups.get(self.column.name):
                plain, attribute = attribute, attribute.with_groups(groups)
                recoded = plain.codes_in(attribute)[recoded]
            return attribute, Cells.add_up(recoded, classes, counts, n_classes)
        edges = self._proposed(binning, per_value) if self.edges is None else self.edges[held_out]
        if binning.is_supervised(self.column):
            slots = self._bins(edges, specials)[codes] * n_classes + classes
            table = np.bincount(slots, counts, (len(edges) + 2 + len(specials)) * n_classes)
            in_bins = table.reshape(-1, n_classes)[1 : len(edges) + 2]
            edges = supervised_edges(edges, in_bins.astype(np.float64))
        cells = Cells.add_up(self._bins(edges, specials)[codes], classes, counts, n_classes)
        return Attribute(self.column, edges, specials=specials), cells

    def edges_without(self, binning: Binning, held_out: Holdout) -> Edges:
        """The edges with a fold held out. The tally must be by value."""
        counts = self.counts * ((self.classes != NO_CLASS) & held_out.trains(self.folds))
        per_value = np.bincount(self.codes, counts, len(self.values) + 1)[1:]
        return self._proposed(binning, per_value.astype(np.int64))

    def _proposed(self, binning: Binning, per_value: Codes) -> Edges:
        usable = (per_value > 0) & np.isfinite(self.points)
        if specials := binning.specials(self.column):
            usable &= ~np.isin(self.points, specials)
        points = self.points[usable]
        return binning.propose(self.column, Histogram(points, points, per_value[usable])).edges

    def bin_counts(self, edges: Edges, specials: Specials, held_out: Holdout) -> Floats:
        kept = (self.classes != NO_CLASS) & held_out.trains(self.folds)
        counts = np.bincount(self._bins(edges, specials)[self.codes], self.counts * kept)
        return counts[1 : len(edges) + 2].astype(np.float64)

    def _bins(self, edges: Edges, specials: Specials) -> Codes:
        """For each of the tally's own codes, that of an attribute with these."""
        starts = np.searchsorted(self.points, edges, side="left")
        sizes = np.diff([-1, 0, *starts, len(self.points)])
        bins = np.repeat(np.arange(len(sizes)), sizes)
        for code, special in enumerate(specials, len(sizes)):
            bins[1:][self.points == special] = code
        return bins


def _narrowed(numbers: Codes) -> Codes:
    """Use 16 bits or more, which hold any number of classes or folds that they may meet."""
    return numbers.astype(np.min_scalar_type(-int(numbers.max(initial=1000)) - 1))


# For each of some columns: its tally or, for an identifier, the reason.
Tallies = Sequence[Tally | str]


def check_value_count(column: Column, count: int) -> None:
    if count > limits.MAX_VALUES:
        remedy = "bin it" if column.kind.is_ordered else "group its values"
        raise RsqlError(
            f"The column {column.name!r} has more than {limits.MAX_VALUES:,} distinct values, "
            f"which is the limit. Exclude it, or {remedy}."
        )
