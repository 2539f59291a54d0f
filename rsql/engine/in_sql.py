"""Rows that stay in the engine. Only counts and bounded samples come back."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, AttributeSet, Codes, n_codes
from rsql.encoding.columns import Column, Kind, canonical_frame
from rsql.encoding.edges import Binning
from rsql.encoding.target import Classes
from rsql.engine import scorer
from rsql.engine.aggregation import SCAN_CELLS, SCAN_KEYS, Aggregator, key_codes
from rsql.engine.encoder import SqlEncoder
from rsql.engine.in_memory import InMemoryBackend
from rsql.engine.partitioner import BlockSearch
from rsql.engine.queries import blocks, counting
from rsql.engine.queries.labelled import Labelled
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.values import RANDOM_KEYS
from rsql.engine.runner import Engine
from rsql.engine.scorer import MergedRows
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows
from rsql.stats.counts import Cells, Derivatives, Summand, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome
from rsql.stats.tally import Tallies


@dataclass(frozen=True, eq=False)
class SqlBackend:
    """`head` is the first rows, which only guide the plans."""

    engine: Engine
    sql: Labelled
    classes: Classes
    stored: Codes
    unlabelled: int
    head: InMemoryBackend
    _copies: list[tuple[set[Column], InMemoryBackend]] = field(
        default_factory=list, init=False, repr=False
    )
    _merged: list[MergedRows] = field(default_factory=list, init=False, repr=False)
    _samples: dict[object, InMemoryBackend] = field(default_factory=dict, init=False, repr=False)

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> Tallies:
        preview, total = self._preview(columns), self.classes.n_rows + self.unlabelled
        encoder = SqlEncoder(
            self.engine,
            self.sql,
            self.classes,
            binning,
            preview,
            total,
            possible_ids,
            self._every_row,
        )
        return encoder.run(columns)

    def _preview(self, columns: Sequence[Column]) -> InMemoryBackend:
        """Rows to plan by. The first ones may all be of one group, and so of one fold."""
        folds = self.sql.folds
        if folds is None:
            return self.head
        if folds.group or folds.order:
            return self.sample(columns, folds.seed)
        return self._held(counting.limited(counting.every_row(self.sql, columns), len(self.head)))

    def _held(self, query: Query) -> InMemoryBackend:
        frame, _ = self.engine.fetch_rows(query)
        labels = self.classes.encode(frame.get_column("label"))
        weights = frame.get_column("weight").to_numpy()
        folds = frame.get_column("fold").to_numpy() if self.sql.folds else np.zeros_like(labels)
        return InMemoryBackend(frame, self.classes, labels, weights, folds)

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Summand] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
        if len(sums) == 1 and isinstance(sums[0], Derivatives):
            read = [*sums[0].form.attributes, *(attribute for key in keys for attribute in key)]
            if (held := self._stand_in(read, [sums[0].factor])) is not None:
                return held.aggregate(keys, by, sums, held_out)
        folds = self.sql.folds if "fold" in by or held_out != NO_HOLDOUT else None
        rows = replace(self.sql, folds=folds, by_class="class" in by)
        aggregator = Aggregator(self.engine, rows, self.classes, sums)
        return aggregator.aggregate(keys, held_out, by_fold="fold" in by)

    def equivalence_classes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        small = [
            each
            for each in sets
            if 0 < len(each) < SCAN_KEYS
            and n_codes(each) * len(self.classes) <= SCAN_CELLS
            and not (mixed_only and self._search.has_hashed(each))
        ]
        cells = [Cells.of_classes(self.classes), *map(Cells.of_sums, self.aggregate(small))]
        found = dict(zip([(), *small], map(EquivalenceClassCounts.of_cells, cells), strict=True))
        return [
            found.get(each) or self._search.equivalence_classes(each, mixed_only) for each in sets
        ]

    @cached_property
    def _search(self) -> BlockSearch:
        return BlockSearch(self.engine, self.sql, self.classes)

    def conflicts(
        self, attributes: AttributeSet, chosen: Sequence[int], preserve: str
    ) -> WitnessRows | None:
        return self._search.conflicts(attributes, tuple(attributes[i] for i in chosen), preserve)

    def witness_rows(self, attributes: AttributeSet, *, verified: bool) -> WitnessRows:
        most = max(min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // len(attributes)), 1)
        step = -(-int(self.stored.sum()) // most)
        if not verified and step > 1 and self.head.class_counts.all():
            return self.head.witness_rows(attributes, verified=False)
        return self._search.distinct_rows(attributes, step)

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        query = blocks.leading_cells(self.sql, attributes, limit)
        *keys, label, m, t = canonical_frame(self.engine.fetch(query))
        codes = [key_codes(*pair) for pair in zip(attributes, keys, strict=True)]
        return codes, Cells(t.to_numpy(), self.classes.encode(label), m.to_numpy())

    def sample(
        self, columns: Sequence[Column], seed: int, size: int | None = None
    ) -> InMemoryBackend:
        if size is None:
            width = max(len(columns), len(self.classes))
            size = min(limits.VALIDATION_ROWS, max(limits.SAMPLE_CELLS // width, 200))
        if size != self.stored.sum():
            size = min(size, self._most_rows(columns))
        key = (tuple(columns), seed, size)
        if key not in self._samples:
            fair = size * self.stored / self.stored.sum()
            chances = np.maximum(fair, size / 4 / len(self.classes)) / self.stored
            random_keys = (np.minimum(chances, 1).round(12) * RANDOM_KEYS).astype(np.int64).tolist()
            query = counting.sample(
                self.sql, columns, seed, dict(zip(self.classes.symbols, random_keys, strict=True))
            )
            self._samples.clear()
            self._samples[key] = self._held(query)
        return self._samples[key]

    def _most_rows(self, columns: Sequence[Column]) -> int:
        """So that long text does not fill the memory."""
        texts = (self.head.values(each) for each in set(columns) if each.kind is Kind.TEXT)
        size = sum(each.str.len_bytes().cast(pl.Int64).sum() for each in texts)
        size /= max(len(self.head), 1)
        return max(int(limits.HELD_TEXT_BYTES / max(size, 1e-9)), 200)

    def _every_row(self, columns: Sequence[Column]) -> InMemoryBackend:
        return self._held(counting.every_row(self.sql, columns))

    def _copy(self, columns: Sequence[Column]) -> InMemoryBackend:
        if not (self._copies and set(columns) <= self._copies[0][0]):
            self._copies[:] = [(set(columns), self._every_row(columns))]
        return self._copies[0][1]

    def fold_units(self, rule: FoldRule, classes: Codes | None, limit: int) -> pl.DataFrame:
        self.engine.materialize()
        labels = None if classes is None else self.classes.symbols.gather(classes).to_list()
        query = counting.limited(counting.fold_units(self.sql, rule, labels), limit)
        units = canonical_frame(self.engine.fetch(query))
        return units.with_columns(pl.Series("class", self.classes.encode(units["label"])))

    def with_folds(self, rule: FoldRule) -> SqlBackend:
        self.engine.materialize()
        assigned = None if rule.assigned is None else self.engine.store(rule.assigned)
        return replace(self, sql=replace(self.sql, folds=rule, assigned=assigned))

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        read = [attribute for form in forms.values() for attribute in form.attributes]
        if (rows := self._stand_in(read, [sample_weight])) is not None:
            return rows.outcome(forms, sample_weight)
        target = replace(self.sql.target, sample_weight=sample_weight)
        return scorer.outcome(self.engine, replace(self.sql, target=target), forms)

    def score_counts(self, bins: ScoreBins) -> Sums:
        if (rows := self._stand_in(bins.form.attributes)) is not None:
            return rows.score_counts(bins)
        return scorer.score_counts(self.engine, self.sql, bins)

    def _stand_in(
        self, attributes: Sequence[Attribute], numbers: Sequence[Column | None] = ()
    ) -> InMemoryBackend | None:
        """Rows in memory with the table's own sums over these attributes and `numbers`: all its
        rows, if they are no more than a sample, or else those that agree merged into one."""
        target = self.sql.target
        exact = [*filter(None, numbers), *([target.column] if target.is_number else [])]
        columns = list(dict.fromkeys([*(each.column for each in attributes), *exact]))
        stored = int(self.stored.sum())
        is_few = stored * (len(columns) + len(self.classes)) <= limits.COPIED_CELLS
        if is_few and stored <= self._most_rows(columns) and self.engine.may_copy:
            return self._copy(columns)
        if exact:
            return None
        if not (self._merged and all(map(self._merged[0].covers, attributes))):
            merged = MergedRows.of(Aggregator(self.engine, self.sql, self.classes), attributes)
            if merged is None:
                return None
            self._merged[:] = [merged]
        return self._merged[0].rows
