"""Rows that stay in the engine. Only counts and bounded samples come back."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.sql.aggregation import SCAN_CELLS, SCAN_KEYS, Aggregator, key_codes
from rsql.backends.sql.applying import fold_outcome, score_counts
from rsql.backends.sql.encoder import SqlEncoder
from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import blocks, counting
from rsql.backends.sql.queries.labelled import Labelled
from rsql.backends.sql.queries.syntax import Query
from rsql.backends.sql.queries.values import RANDOM_KEYS
from rsql.backends.sql.searching import BlockSearch
from rsql.encoding.attribute import AttributeSet, Codes, n_codes
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.edges import Binning
from rsql.scoring.bins import ScoreBins
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Cells
from rsql.stats.equivalence_classes import EquivalenceClassCounts
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome
from rsql.stats.sums import Summand, Sums
from rsql.stats.tally import Tally
from rsql.stats.witness_rows import WitnessRows


@dataclass(frozen=True, eq=False)
class SqlBackend:
    """`head` is the first rows, which only guide the plans."""

    engine: Engine
    sql: Labelled
    classes: Classes
    stored: Codes
    unlabelled: int
    head: InMemoryBackend
    _samples: dict[object, InMemoryBackend] = field(default_factory=dict, init=False, repr=False)

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> list[Tally | str]:
        preview, total = self._preview(columns), self.classes.n_rows + self.unlabelled
        encoder = SqlEncoder(
            self.engine, self.sql, self.classes, binning, preview, total, possible_ids
        )
        return encoder.run(columns)

    def _preview(self, columns: Sequence[Column]) -> InMemoryBackend:
        """Rows to plan by. The first ones may all be of one group, and so of one fold."""
        folds = self.sql.folds
        if folds is None:
            return self.head
        if folds.group or folds.order:
            return self.sample(columns, folds.seed)
        return self._held(counting.first_in_folds(self.sql, columns, len(self.head)))

    def _held(self, query: Query) -> InMemoryBackend:
        frame = canonical_frame(self.engine.fetch(query))
        labels = self.classes.encode(frame["label"])
        folds = frame["fold"].to_numpy() if self.sql.folds else np.zeros_like(labels)
        return InMemoryBackend(frame, self.classes, labels, frame["weight"].to_numpy(), folds)

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Summand] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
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
        rows = replace(self.sql, target=replace(self.sql.target, sample_weight=sample_weight))
        return fold_outcome(Aggregator(self.engine, rows, self.classes), forms)

    def score_counts(self, bins: ScoreBins) -> Sums:
        return score_counts(self.engine, self.sql, bins)
