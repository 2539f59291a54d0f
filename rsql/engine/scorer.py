"""Running models on rows that stay in the engine."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, AttributeSet
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.target import Classes
from rsql.engine.aggregation import (
    SCAN_KEYS,
    Aggregator,
    aggregate,
    common_bins,
    key_codes,
)
from rsql.engine.in_memory import MemoryScorer
from rsql.engine.queries import counting, outcomes
from rsql.engine.queries.labelled import Labelled
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.counts import Derivatives, Sums
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.outcome import Outcome, differ_in_scale

JOINT_CELLS = 400_000


@dataclass(eq=False)
class SqlScorer:
    engine: Engine
    rows: Labelled
    classes: Classes
    _merged: MergedRows | None = None

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        read = [attribute for form in forms.values() for attribute in form.attributes]
        if held := self._in_memory(read, sample_weight):
            return held.outcome(forms, sample_weight)
        target = replace(self.rows.target, sample_weight=sample_weight)
        return outcome(self.engine, replace(self.rows, target=target), forms)

    def score_counts(self, bins: ScoreBins) -> Sums:
        if held := self._in_memory(bins.form.attributes):
            return held.score_counts(bins)
        return score_counts(self.engine, self.rows, bins)

    def derivatives(
        self, keys: Sequence[AttributeSet], of: Derivatives, held_out: Holdout = NO_HOLDOUT
    ) -> list[Sums]:
        read = [*of.form.attributes, *(attribute for key in keys for attribute in key)]
        if held := self._in_memory(read, of.factor):
            return held.derivatives(keys, of, held_out)
        return aggregate(self.engine, self.rows, self.classes, keys, (), [of], held_out)

    def _in_memory(
        self, attributes: Sequence[Attribute], factor: Column | None = None
    ) -> MemoryScorer | None:
        """If the attributes' codes have few combinations, one scan merges the rows that agree, and
        then each pass is free. A number or a sample weight differs from row to row."""
        if factor or self.rows.target.is_number:
            return None
        if not (self._merged and all(map(self._merged.covers, attributes))):
            merged = MergedRows.of(Aggregator(self.engine, self.rows, self.classes), attributes)
            if merged is None:
                return None
            self._merged = merged
        return MemoryScorer(self._merged.rows)


def outcome(engine: Engine, rows: Labelled, forms: Mapping[int, AdditiveForm]) -> Outcome:
    """One scan for each fold. Only sums come back."""
    stored = [
        engine.store(outcomes.results(rows, f, engine.store, fold)) for fold, f in forms.items()
    ]
    is_binary = len(next(iter(forms.values())).constants) == 2
    query = outcomes.cells(stored, is_binary=is_binary, is_weighted=bool(rows.target.sample_weight))
    cells = canonical_frame(engine.fetch(counting.limited(query, engine.budget.cells + 1)))
    if len(cells) > engine.budget.cells:
        raise engine.budget.too_many_cells()
    by_rank = differ_in_scale(forms.values())
    curve = canonical_frame(engine.fetch(outcomes.curve(stored, by_rank=by_rank)))
    return Outcome(cells, curve.sort("score"), by_rank)


def score_counts(
    engine: Engine, rows: Labelled, bins: ScoreBins, by: Attribute | None = None
) -> Sums:
    """The codes of `by` stand in the place of the folds."""
    query = outcomes.score_counts(rows, bins, engine.store, by.column if by else None)
    periods, codes, counts = canonical_frame(engine.fetch(query))
    zeros = np.zeros(len(codes), np.int64)
    folds = by.encode(periods) if by else zeros
    no_totals = np.empty((len(codes), 0))
    return Sums(codes.to_numpy(), zeros, folds, counts.to_numpy(), no_totals).merged()


@dataclass(frozen=True)
class MergedRows:
    """A row for each combination of the `keys`, with a class and fold. A bin's value is its lower
    edge."""

    keys: dict[Column, Attribute]
    rows: Rows

    @staticmethod
    def of(aggregator: Aggregator, attributes: Collection[Attribute]) -> MergedRows | None:
        """None if there would be too many."""
        versions: dict[Column, list[Attribute]] = {}
        for attribute in attributes:
            versions.setdefault(attribute.column, []).append(attribute)
        sizes, folds = dict(map(_finest, versions.values())), aggregator.rows.folds
        cells = math.prod(sizes.values()) * len(aggregator.classes) * (folds.size if folds else 1)
        if not 0 < len(sizes) <= SCAN_KEYS or cells > JOINT_CELLS:
            return None
        ((_, group),) = aggregator.count([tuple(sizes)], sizes.__getitem__, 4 * JOINT_CELLS)
        if group is None:
            return None
        values = {
            key.column.value_alias: keys
            if key.edges is None
            else pl.Series([None, -math.inf, *key.edges]).gather(key_codes(key, keys))
            for key, keys in group.keys.items()
        }
        rows = Rows(
            pl.DataFrame(values), aggregator.classes, group.classes, group.counts, group.folds
        )
        return MergedRows({key.column: key for key in sizes}, rows)

    def covers(self, attribute: Attribute) -> bool:
        key = self.keys.get(attribute.column)
        if key is None or key.edges is None:
            return key is not None
        return attribute.edges is not None and set(_finest([attribute])[0].edges or ()) <= set(
            key.edges
        )


def _finest(versions: list[Attribute]) -> tuple[Attribute, int]:
    """A key that settles every version of a column, and about how many values it has."""
    column = versions[0].column
    if symbolic := [each for each in versions if each.edges is None]:
        return Attribute(column), max(len(each.symbols) for each in symbolic)
    specials = tuple(sorted({special for each in versions for special in each.specials}))
    return common_bins(column, [each.edges or () for each in versions], specials)
