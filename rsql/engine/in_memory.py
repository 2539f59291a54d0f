"""The backend, the partitioner and the scorer for rows in memory, in NumPy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rsql._util.lazy import LazyList
from rsql.encoding.attribute import MISSING, AttributeSet, Codes, Floats, Specials, as_doubles
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.encoding.target import NO_CLASS, Classes, Measure
from rsql.engine.rows import Rows
from rsql.io.workspace import ColumnFile
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows, block_sizes, code_matrix
from rsql.stats.counts import Cells, Derivatives, Moment, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome, class_results, differ_in_scale, number_results
from rsql.stats.tally import Tallies, Tally


@dataclass(frozen=True, eq=False)
class MemoryBackend:
    head: Rows

    @property
    def classes(self) -> Classes:
        return self.head.classes

    @property
    def stored(self) -> Codes:
        return np.bincount(self.head.labelled.labels, minlength=len(self.classes))

    @property
    def unlabelled(self) -> int:
        return int(self.head.weights[self.head.labels == NO_CLASS].sum())

    @property
    def partitioner(self) -> MemoryPartitioner:
        return MemoryPartitioner(self.head.labelled)

    @property
    def scorer(self) -> MemoryScorer:
        return MemoryScorer(self.head.labelled)

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> Tallies:
        rows = self.head

        def of(column: Column) -> Tally | str:
            values = rows.values(column)
            tally = Tally.of_values(column, values, rows.labels, rows.folds, rows.weights)
            return (column.name in possible_ids and tally.identifier_reason()) or tally

        # The tallies take twice the memory of the rows, which may not have fitted.
        return LazyList(of, columns) if isinstance(rows.frame, ColumnFile) else [*map(of, columns)]

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Moment] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
        rows = self.head.training(held_out)
        totals = np.empty((len(rows), len(sums)))
        for total, moment in zip(totals.T, sums, strict=True):
            values = as_doubles(rows.values(moment.column))
            powers = np.where(np.isnan(values), 0, (values - moment.centre) ** moment.power)
            total[:] = powers * rows.weighted(moment.factor)
        return _summed(rows, keys, by, totals)

    def sample(self, columns: Sequence[Column], seed: int, size: int | None = None) -> Rows:
        return self.head.labelled

    def ranges(
        self, columns: Sequence[Column], special: Mapping[str, Specials]
    ) -> dict[Column, tuple[float, float]]:
        found = {}
        for column in columns:
            values = as_doubles(self.head.labelled.values(column))
            values = values[~np.isnan(values) & ~np.isin(values, special.get(column.name, ()))]
            if len(values) and np.isfinite(values).all():
                found[column] = float(values.min()), float(values.max())
        return found

    def merged_rows(self, columns: tuple[Column, ...]) -> Rows:
        return self.head.labelled.merged(columns)

    def without_copies(self, columns: tuple[Column, ...]) -> MemoryBackend:
        rows = self.merged_rows(columns)
        counts = np.bincount(rows.labels, minlength=len(self.classes))
        classes = replace(self.classes, counts=counts)
        return MemoryBackend(replace(rows, classes=classes, weights=np.ones_like(rows.weights)))

    def fold_units(self, rule: FoldRule, classes: Codes | None, limit: int) -> pl.DataFrame:
        rows, keys = self.head, self._fold_keys(rule)
        unit = keys if len(rule.group) == 1 else np.arange(len(rows))
        units = pl.DataFrame({"key": keys, "unit": unit, "class": rows.labels, "n": rows.weights})
        wanted = np.arange(len(self.classes)) if classes is None else classes
        units = units.filter(np.isin(rows.labels, wanted))
        return units.top_k(limit, by="n") if len(units) > limit else units

    def with_folds(self, rule: FoldRule) -> MemoryBackend:
        rows = self._in_parts(rule) if rule.parts > 1 else self.head
        if rule.order:
            codes = rows.codes((rule.order,))
            stretches = np.where(codes == MISSING, rule.stretches, codes) - 1
            rows = replace(rows, folds=stretches * rule.parts + rows.folds % rule.parts)
        return MemoryBackend(rows)

    def _in_parts(self, rule: FoldRule) -> Rows:
        rows = self.head
        assert rule.assigned is not None  # So few rows are always assigned one by one.
        own = pl.DataFrame({"key": self._fold_keys(rule), "weight": rows.weights}).with_row_index()
        dealt = own.join(rule.assigned, "key", how="left", maintain_order="left_right")
        if rule.shares_rows:
            weights = dealt["share"].fill_null(dealt["weight"]).to_numpy()
            rows = replace(rows.gather(dealt["index"].to_numpy().astype(int)), weights=weights)
        unlisted = dealt["key"] % rule.parts
        return replace(rows, folds=dealt["fold"].fill_null(unlisted).to_numpy())

    def _fold_keys(self, rule: FoldRule) -> Codes:
        if len(rule.group) == 1:
            return self.head.ranks(*rule.group)
        return self.head.equals(rule.group) if rule.group else np.arange(len(self.head))


@dataclass(frozen=True, eq=False)
class MemoryPartitioner:
    """Every row has a class."""

    rows: Rows

    def equivalence_classes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        return [EquivalenceClassCounts.of_cells(self._cells(self.rows.blocks(x))) for x in sets]

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        _, examples, blocks = np.unique(
            self.rows.blocks(attributes), return_index=True, return_inverse=True
        )
        cells = self._cells(blocks)
        sizes = block_sizes(cells)
        best = np.lexsort((sizes, -cells.counts))[:limit]
        codes = [self.rows.codes((a,))[examples[cells.values[best]]] for a in attributes]
        return codes, Cells(sizes[best], cells.classes[best], cells.counts[best])

    def witness_rows(self, attributes: AttributeSet, *, verified: bool) -> WitnessRows:
        rows = self.rows
        codes = code_matrix(attributes, len(rows))
        for row, attribute in zip(codes, attributes, strict=True):
            row[:] = attribute.encode(rows.values(attribute.column))
        return WitnessRows(codes, rows.labels + 1, rows.is_whole, rows.is_whole)

    def conflicts(self, attributes: AttributeSet, chosen: Sequence[int], preserve: str) -> None:
        """`witness_rows` leaves out none of these rows."""

    def _cells(self, blocks: Codes) -> Cells:
        return Cells.add_up(blocks, self.rows.labels, self.rows.weights, len(self.rows.classes))


@dataclass(frozen=True, eq=False)
class MemoryScorer:
    rows: Rows

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        parts = []
        for fold, form in forms.items():
            rows = self.rows.in_fold(fold)
            results = _results(rows, fold, form, rows.weighted(sample_weight))
            parts.append(results.with_columns(rows=rows.weights))
        return Outcome.of(parts, by_rank=differ_in_scale(forms.values()))

    def score_counts(self, bins: ScoreBins) -> Sums:
        rows = self.rows.labelled
        codes, zeros = bins.encode(rows.scores(bins.form)), np.zeros_like(rows.labels)
        return Sums(codes, zeros, zeros, rows.weights, np.empty((len(rows), 0))).merged()

    def derivatives(
        self, keys: Sequence[AttributeSet], of: Derivatives, held_out: Holdout = NO_HOLDOUT
    ) -> list[Sums]:
        rows, form = self.rows.training(held_out), of.form
        means = rows.expected(form)[:, of.columns]
        if form.is_number:
            outcomes = as_doubles(rows.values(form.target.column))[:, None]
        else:
            outcomes = rows.labels[:, None] == of.columns
        amounts = np.hstack(of.family.derivatives(outcomes, means))
        return _summed(rows, keys, (), amounts * rows.weighted(of.factor)[:, None])


def _summed(
    rows: Rows, keys: Sequence[AttributeSet], by: Collection[str], totals: Floats
) -> list[Sums]:
    strata = rows.labels * ("class" in by), rows.folds * ("fold" in by)
    return [Sums(rows.codes(key), *strata, rows.weights, totals).merged() for key in keys]


def _results(rows: Rows, fold: int, form: AdditiveForm, weights: Codes | Floats) -> pl.DataFrame:
    if isinstance(form.target, Measure):
        actual, predicted = as_doubles(rows.values(form.target.column)), rows.expected(form)[:, 0]
        guessed = form.target.mean * rows.exposures(form.exposure)
        return number_results(fold, form, actual, weights, predicted, guessed)
    scores = rows.scores(form)
    labels = rows.classes.symbols.gather(rows.labels)
    chances = form.means(scores) if form.link else None
    return class_results(fold, labels, rows.labels, weights, scores, form.choose(scores), chances)
