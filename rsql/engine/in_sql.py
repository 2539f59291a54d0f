"""Rows that stay in the engine. Only counts and bounded samples come back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import AttributeSet, Codes
from rsql.encoding.columns import Column, Kind, canonical_frame
from rsql.encoding.edges import Binning
from rsql.encoding.target import Classes
from rsql.engine.aggregation import (
    aggregate,
    fetch_rows,
)
from rsql.engine.encoder import SqlEncoder
from rsql.engine.partitioner import SqlPartitioner
from rsql.engine.queries import counting
from rsql.engine.queries.labelled import Labelled
from rsql.engine.queries.values import RANDOM_KEYS
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.engine.scorer import SqlScorer
from rsql.stats.counts import Moment, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.tally import Tallies


@dataclass(frozen=True, eq=False)
class SqlBackend:
    """`head` is the first rows, which only guide the plans."""

    engine: Engine
    sql: Labelled
    classes: Classes
    stored: Codes
    unlabelled: int
    head: Rows
    _samples: dict[object, Rows] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def partitioner(self) -> SqlPartitioner:
        return SqlPartitioner(
            self.engine, self.sql, self.classes, int(self.stored.sum()), self.head
        )

    @cached_property
    def scorer(self) -> SqlScorer:
        return SqlScorer(self.engine, self.sql, self.classes)

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> Tallies:
        preview, total = self._preview(columns), self.classes.n_rows + self.unlabelled
        encoder = SqlEncoder(
            self.engine, self.sql, self.classes, binning, preview, total, possible_ids
        )
        return encoder.run(columns)

    def _preview(self, columns: Sequence[Column]) -> Rows:
        """Some rows to plan by. The first ones may all be of one group, and so of one fold."""
        folds = self.sql.folds
        if folds is None:
            return self.head
        if folds.group or folds.order:
            return self.sample(columns, folds.seed)
        query = counting.limited(counting.every_row(self.sql, columns), len(self.head))
        return fetch_rows(self.engine, query, self.sql, self.classes)

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Moment] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
        return aggregate(self.engine, self.sql, self.classes, keys, by, sums, held_out)

    def sample(self, columns: Sequence[Column], seed: int, size: int | None = None) -> Rows:
        if size is None:
            width = max(len(columns), len(self.classes))
            size = min(
                limits.VALIDATION_ROWS,
                max(limits.SAMPLE_CELLS // width, limits.FEWEST_SAMPLED_ROWS),
            )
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
            self._samples[key] = fetch_rows(self.engine, query, self.sql, self.classes)
        return self._samples[key]

    def _most_rows(self, columns: Sequence[Column]) -> int:
        """How many rows may be fetched before long text fills the memory."""
        texts = (self.head.values(each) for each in set(columns) if each.kind is Kind.TEXT)
        size = sum(each.str.len_bytes().cast(pl.Int64).sum() for each in texts)
        size /= max(len(self.head), 1)
        return max(int(limits.HELD_TEXT_BYTES / max(size, 1e-9)), limits.FEWEST_SAMPLED_ROWS)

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
