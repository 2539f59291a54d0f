"""What the engine does for a source of any size: its first rows, and results that are its rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, AttributeSet, Floats
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.target import (
    Classes,
    Target,
    check_row_count,
    check_sample_weights,
    check_weights,
    weight_ranges,
)
from rsql.engine import scorer
from rsql.engine.aggregation import Aggregator
from rsql.engine.in_memory import InMemoryBackend
from rsql.engine.in_sql import SqlBackend
from rsql.engine.queries import blocks, counting, plans, points, scoring, tables
from rsql.engine.queries.labelled import Labelled
from rsql.engine.runner import Engine
from rsql.io.column_file import Frame
from rsql.io.scans import ArrowScan, ParquetScan, RelationScan, SparkScan
from rsql.io.source import Source
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs, ScoreBins
from rsql.stats.counts import Sums
from rsql.stats.folds import NO_HOLDOUT
from rsql.stats.outcome import Outcome

_NO_CLASSES = Classes(Column.of("", 0, pl.Null()), pl.Series(), np.empty(0, np.int64))


def _engine(source: Source) -> Engine:
    if isinstance(source.scan, SparkScan):
        from rsql.engine.spark import SparkEngine

        return SparkEngine(source.scan.frame)
    from rsql.engine.duck import DuckDBEngine

    return DuckDBEngine(source)


class SqlSource:
    def __init__(self, source: Source) -> None:
        self._source, self.engine = source, _engine(source)
        self._is_unchanged: Callable[[], bool] | None = None

    def watch(self, columns: Sequence[Column]) -> None:
        """Note what a relation holds. Sums of doubles may differ in their last digits."""
        if self._is_unchanged is None and isinstance(self._source.scan, RelationScan):
            before = self._summary(columns)

            def is_unchanged() -> bool:
                now = self._summary(columns)
                is_near = np.allclose(before, now, rtol=1e-9, atol=0, equal_nan=True)
                return is_near and bool((before[:2] == now[:2]).all())

            self._is_unchanged = is_unchanged

    def _summary(self, columns: Sequence[Column]) -> Floats:
        return np.array(self.engine.fetch(counting.summary(columns)).row(0), np.float64)

    def _class_counts(self, rows: Labelled) -> pl.DataFrame:
        return self.engine.fetch(counting.class_counts(rows, limits.MAX_CLASSES + 2))

    def _watch_classes(self, rows: Labelled, before: pl.DataFrame) -> None:
        """Each scan of a LazyFrame runs its query, so only its target is read again."""
        scan = self._source.scan
        is_lazy = isinstance(scan, ArrowScan) and not (scan.in_memory or self._source.stamps)
        if self._is_unchanged is None and is_lazy:
            self._is_unchanged = lambda: set(self._class_counts(rows).rows()) == set(before.rows())

    def has_changed(self) -> bool:
        return self._is_unchanged is not None and not self._is_unchanged()

    def first_rows(
        self, columns: Sequence[Column], limit: int, *, numbered: bool = False
    ) -> pl.DataFrame:
        """With `numbered`, they have a `row_key` that `beside` takes."""
        if numbered:
            self.engine.materialize()
        query = counting.first_rows(columns, self.engine.dialect, limit, numbered=numbered)
        return canonical_frame(self.engine.fetch(query)).rechunk()

    def head(self, columns: Sequence[Column], limit: int) -> tuple[Frame, bool]:
        """The first rows, and whether long text has cut them short."""
        query = counting.first_rows(columns, self.engine.dialect, limit, numbered=False)
        room = limits.HELD_TEXT_BYTES + 9 * limit * len(columns)
        rows, is_whole = self.engine.fetch_rows(query, room)
        return rows, not is_whole

    def is_blank(self, column: Column) -> bool:
        return self.engine.fetch(counting.any_value(column, self.engine.dialect)).is_empty()

    def labelled(self, target: Target) -> Labelled:
        """The start of every query. The weights are taken to be sound."""
        return Labelled(self.engine.dialect, target)

    def _check_weights(self, target: Target) -> None:
        if target.weight:
            query = counting.bad_weight(target.weight, self.engine.dialect)
            check_weights(target.weight, self.engine.fetch(query).to_series())

    def backend(
        self, target: Target, first_rows: Callable[[Classes], InMemoryBackend]
    ) -> SqlBackend:
        if isinstance(self._source.scan, ParquetScan):
            self.engine.materialize()
        self._check_weights(target)
        rows = self.labelled(target)
        found = self._class_counts(rows)
        self._watch_classes(rows, found)
        known = canonical_frame(found).drop_nulls("label").sort("label")
        count = len(known)
        if count > limits.MAX_CLASSES:
            count = self.engine.fetch(counting.distinct_count(rows, target.column)).item()
        target.check_class_count(count)
        check_row_count(float(found["n"].sum()))
        counts = known["n"].to_numpy().astype(np.int64)
        classes = Classes(target.column, known["label"], counts, target.bins)
        head, unlabelled = first_rows(classes), int(found["n"].sum()) - classes.n_rows
        rows = replace(rows, may_lack_class=unlabelled > 0)
        return SqlBackend(self.engine, rows, classes, known["stored"].to_numpy(), unlabelled, head)

    def partition(
        self, target: Target, classes: Classes, attributes: AttributeSet, names: Sequence[str]
    ) -> Any:
        query = blocks.partition(self.labelled(target), classes, attributes, names)
        return self._source.table(self.engine, query, names)

    def positive_region(self, target: Target, classes: Classes, attributes: AttributeSet) -> Any:
        build = partial(blocks.positive_rows, self.labelled(target), classes, attributes)
        return self._source.filtered(self.engine, build)

    def predict(self, form: AdditiveForm, wanted: Outputs) -> Any:
        added = dict.fromkeys(wanted.names, pl.Float64()) | {wanted.names[0]: form.dtype}
        engine, options = self.engine, (wanted.probabilities, wanted.contributions)
        plan = scoring.over_source(form, engine.dialect, engine.store, *options).plan(wanted)
        return self._source.extended(engine, partial(plans.extended, plan, engine.dialect), added)

    def score(self, card: Card, names: list[str]) -> Any:
        added: dict[str, pl.DataType] = dict.fromkeys(names, pl.String()) | {names[0]: pl.Int64()}
        engine = self.engine
        plan = points.plan(card, engine.dialect, plans.from_source, names)
        return self._source.extended(engine, partial(plans.extended, plan, engine.dialect), added)

    def beside(self, row_keys: pl.Series, added: pl.Series) -> Any:
        """The source's rows with one more column."""
        stored = self.engine.store(pl.DataFrame({"row_key": row_keys, "added": added}))
        build = partial(tables.beside, stored, added.name)
        return self._source.extended(self.engine, build, {added.name: added.dtype})

    def outcome(self, form: AdditiveForm, target: Target) -> Outcome:
        self._check_weights(target)
        rows = self.labelled(target)
        if factor := target.sample_weight:
            (signs,) = self.counts(rows, [(weight_ranges(factor),)])
            check_sample_weights(factor, signs.values)
        return scorer.outcome(self.engine, rows, {0: form})

    def every_row(self, weight: Column | None) -> Labelled:
        """For counts that need no target."""
        target = Target(_NO_CLASSES.column, weight)
        self._check_weights(target)
        return replace(self.labelled(target), may_lack_class=False)

    def distinct(self, rows: Labelled, column: Column, limit: int) -> pl.Series:
        query = counting.distinct_values(rows, column, limit)
        return canonical_frame(self.engine.fetch(query)).to_series().drop_nulls().unique().sort()

    def counts(self, rows: Labelled, keys: Sequence[AttributeSet]) -> list[Sums]:
        aggregator = Aggregator(self.engine, replace(rows, by_class=False), _NO_CLASSES)
        return aggregator.aggregate(keys, NO_HOLDOUT, by_fold=False)

    def score_counts(self, rows: Labelled, bins: ScoreBins, by: Attribute | None) -> Sums:
        return scorer.score_counts(self.engine, rows, bins, by)
