"""A session over a source: its engine, its first rows, and all that runs on it at any size.

The engines and the query builders are imported where they are used. Loading DuckDB and sqlglot
takes longer than answering from a small file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, AttributeSet, Floats
from rsql.encoding.columns import Column, canonical_frame, sources_of
from rsql.encoding.target import (
    NO_CLASS,
    NO_CLASSES,
    Classes,
    Target,
    check_exposure,
    check_row_count,
    check_sample_weights,
    check_weights,
    class_totals,
    weighed,
    weight_ranges,
)
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import RsqlError, changed_source, closed_table, first_line
from rsql.io.source import ArrowScan, ParquetScan, RelationScan, Source, SparkScan, stamps_of
from rsql.io.workspace import Frame, column_runs, gathered, is_forked, refuse_forks
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.scoring.routes import Plan
from rsql.stats.counts import Sums
from rsql.stats.outcome import Outcome

if TYPE_CHECKING:
    from rsql.engine.queries.tables import Labelled
    from rsql.engine.runner import Engine


class Session:
    """A source that is joined from `parts` has its own way to `start` an engine."""

    def __init__(
        self,
        source: Source,
        start: Callable[[], Engine] | None = None,
        parts: Sequence[Session] = (),
    ) -> None:
        self.source, self._parts = source, parts
        self._start = start or partial(start_engine, source)
        self._lock = RLock()
        self._engine: Engine | None = None
        self._is_closed = self._is_changed = self._is_in_use = False
        # Each says whether what it watches is still as it was first read.
        self._watches: dict[object, Callable[[], bool]] = {}

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = self._start()
        return self._engine

    def restart(self) -> None:
        """Forget what the engine has worked out, since the data may have changed."""
        self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not is_forked():
            with self._lock:
                self._is_closed = True
                if self._engine:
                    self._engine.close()
                for part in self._parts:
                    part.close()
                self.source.workspace.close()

    def expect_all(self) -> None:
        """Every column of the main table will be given back."""
        for each in (self, *self._parts[:1]):
            each.source.expect(column.name for column in each.source.own_columns)

    def refuse_spark(self, problem: str, remedy: str) -> None:
        if isinstance(self.source.scan, SparkScan):
            raise RsqlError(f"{problem} not offered on Spark. {remedy}")

    @contextmanager
    def in_use(self, *, needs_source: bool = True) -> Iterator[None]:
        """Guard one of a table's operations: threads take turns, and the source must not change.
        Without `needs_source`, work on rows in memory may outlast the table."""
        refuse_forks()
        with self._lock:
            if self._is_changed or (self._is_closed and needs_source):
                raise changed_source() if self._is_changed else closed_table()
            with nullcontext() if self._is_in_use else self._watching():
                yield

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """A change can also show as any other failure, which would then mislead."""
        before, self._is_in_use = self._n_queries, True
        try:
            yield
        except Exception:
            self._check_unchanged(before)
            raise
        else:
            self._check_unchanged(before)
        finally:
            self._is_in_use = False

    @property
    def _n_queries(self) -> int:
        return self._engine.n_queries if self._engine else 0

    def _check_unchanged(self, earlier_queries: int) -> None:
        """What was counted before must fit what has been read since."""
        if self._n_queries == earlier_queries or self._is_closed:
            return
        stamps, watches = self.source.stamps, self._watches.values() if earlier_queries else ()
        if stamps_of(stamps) != stamps or not all(is_same() for is_same in watches):
            self._is_changed = True
            raise changed_source()

    def _watch_relation(self, columns: Sequence[Column]) -> None:
        """Note what a relation holds in those of the columns that are not watched yet."""
        from rsql.engine.queries import counting

        watched = {each for key in self._watches if isinstance(key, frozenset) for each in key}
        new, engine = [each for each in columns if each not in watched], self.engine

        def summary() -> Floats:
            return np.array(engine.fetch(counting.summary(new)).row(0), np.float64)

        def is_same() -> bool:
            now = summary()  # Its sums of doubles may differ in their last digits.
            is_near = np.allclose(before, now, rtol=1e-9, atol=0, equal_nan=True)
            return is_near and bool((before[:2] == now[:2]).all())

        if new:
            before, self._watches[frozenset(new)] = summary(), is_same

    def backend(self, columns: Sequence[Column], target: Target) -> Backend:
        """It is in memory if the first rows are all that there are, and else in the engine."""
        wanted = list(dict.fromkeys([*columns, *target.columns]))
        most = limits.held_rows(len(wanted))
        first, is_cut = self._head(wanted, most + 1)
        own = pl.DataFrame([first.get_column(c.value_alias) for c in target.columns])
        occurring, weights = weighed(target.mattering(own.with_row_index("place")), target.weight)
        places = None if len(occurring) == len(own) else occurring["place"].to_numpy().astype(int)
        values = target.labels(occurring)
        symbols = values.drop_nulls().unique().sort()
        target.check_measure(len(symbols))  # Refuse before the engine groups by every value.
        if self.source.frame is None and isinstance(self.source.scan, RelationScan):
            self._watch_relation(sources_of(wanted))

        def head(classes: Classes) -> Rows:
            labels = classes.encode(values)
            return Rows(first, classes, labels, weights, np.zeros_like(labels), places)

        if is_cut or len(own) > most or isinstance(self.source.scan, SparkScan):
            return self._sql_backend(target, head)
        target.check_class_count(len(symbols))
        check_row_count(weights.sum(dtype=np.float64))
        labels = Attribute(target.column, symbols=symbols).encode(values) - 1
        known = labels != NO_CLASS
        counts = class_totals(labels[known], weights[known], len(symbols))
        return MemoryBackend(head(target.classes(symbols, counts)))

    def _head(self, columns: Sequence[Column], limit: int) -> tuple[Frame, bool]:
        """The first rows, and whether long text has cut them short."""
        if (held := self.source.frame) is not None:
            room, rows = self.source.workspace.budget.rows, len(held.get_column(columns[0].alias))
            runs = column_runs(room, columns, min(rows, limit))
            return gathered((_canonical(held, x, limit) for x in runs), room, "horizontal"), False

        from rsql.engine.queries import counting

        query = counting.first_rows(columns, self.engine.dialect, limit, numbered=False)
        room = limits.HELD_TEXT_BYTES + 9 * limit * len(columns)
        first, is_whole = self.engine.fetch_rows(query, room)
        return first, not is_whole

    def _sql_backend(self, target: Target, head: Callable[[Classes], Rows]) -> Backend:
        from rsql.engine.in_sql import SqlBackend
        from rsql.engine.queries import counting

        engine, scan = self.engine, self.source.scan
        if isinstance(scan, ParquetScan):
            engine.materialize()
        rows = self._checked(target)

        def class_counts() -> pl.DataFrame:
            return engine.fetch(counting.class_counts(rows, limits.MAX_CLASSES + 2))

        found = class_counts()
        if isinstance(scan, ArrowScan) and not (scan.in_memory or self.source.stamps):
            # Each scan of a LazyFrame runs its query, so only its target is read again.
            self._watches.setdefault(target, lambda: {*class_counts().rows()} == {*found.rows()})
        known = canonical_frame(found).drop_nulls("label").sort("label")
        count = len(known)
        if count > limits.MAX_CLASSES:
            count = engine.fetch(counting.distinct_count(rows, target.column)).item()
        target.check_class_count(count)
        check_row_count(float(found["n"].sum()))
        counts = known["n"].to_numpy().astype(np.int64)
        classes = target.classes(known["label"], counts)
        unlabelled = int(found["n"].sum()) - classes.n_rows
        labelled, stored = replace(rows, may_lack_class=unlabelled > 0), known["stored"].to_numpy()
        return SqlBackend(engine, labelled, classes, stored, unlabelled, head(classes))

    def labelled(self, target: Target) -> Labelled:
        """The start of every query. The weights are taken to be sound."""
        from rsql.engine.queries.tables import Labelled

        return Labelled(self.engine.dialect, target)

    def _checked(self, target: Target) -> Labelled:
        from rsql.engine.queries import counting

        if target.weight:
            query = counting.bad_weight(target.weight, self.engine.dialect)
            check_weights(target.weight, self.engine.fetch(query).to_series())
        return self.labelled(target)

    def _every_row(self, weight: Column | None) -> Labelled:
        return replace(self._checked(Target(NO_CLASSES.column, weight)), may_lack_class=False)

    def first_rows(
        self, columns: Sequence[Column], limit: int, *, numbered: bool = False
    ) -> pl.DataFrame:
        """Canonical values, under each column's `value_alias`. If they are `numbered`, they have
        the `row_key` that `beside` takes."""
        if self.source.frame is not None and not numbered:
            return _canonical(self.source.frame, columns, limit).rechunk()

        from rsql.engine.queries import counting

        if numbered:
            self.engine.materialize()
        query = counting.first_rows(columns, self.engine.dialect, limit, numbered=numbered)
        return canonical_frame(self.engine.fetch(query)).rechunk()

    def check_exposure(self, column: Column) -> None:
        ranges = weight_ranges(column)
        if self.source.frame is None:
            codes = self.counts([(ranges,)], None)[0].values
        else:
            codes = np.unique(ranges.encode(self.first_rows([column], limits.MAX_ROWS).to_series()))
        check_exposure(column, codes)

    def is_blank(self, column: Column) -> bool:
        from rsql.engine.queries import counting

        return self.engine.fetch(counting.any_value(column, self.engine.dialect)).is_empty()

    def has_repeats(self, keys: Sequence[Column]) -> bool:
        from rsql.engine.queries import joining

        return not self.engine.fetch(joining.repeated_key(keys, self.engine.dialect)).is_empty()

    def distinct(self, column: Column, limit: int) -> pl.Series:
        from rsql.engine.queries import counting

        query = counting.distinct_values(self._every_row(None), column, limit)
        return canonical_frame(self.engine.fetch(query)).to_series().drop_nulls().unique().sort()

    def counts(self, keys: Sequence[AttributeSet], weight: Column | None) -> list[Sums]:
        """Count every row, with or without a target."""
        from rsql.engine.aggregation import aggregate

        return aggregate(self.engine, self._every_row(weight), NO_CLASSES, keys, ())

    def score_counts(self, bins: ScoreBins, weight: Column | None, by: Attribute | None) -> Sums:
        from rsql.engine import in_sql

        return in_sql.score_counts(self.engine, self._every_row(weight), bins, by)

    def outcome(self, form: AdditiveForm, target: Target, by: Attribute | None = None) -> Outcome:
        """The codes of `by` stand in the place of the folds."""
        from rsql.engine import in_sql
        from rsql.engine.aggregation import aggregate

        rows = self._checked(target)
        if factor := target.sample_weight:
            every = replace(rows, target=replace(target, sample_weight=None))
            (signs,) = aggregate(self.engine, every, NO_CLASSES, [(weight_ranges(factor),)], ())
            check_sample_weights(factor, signs.values)
        if exposure := form.exposure:
            (signs,) = aggregate(self.engine, rows, NO_CLASSES, [(weight_ranges(exposure),)], ())
            check_exposure(exposure, signs.values)
        return in_sql.outcome(self.engine, rows, {0: form}, by)

    def partition(
        self, target: Target, classes: Classes, attributes: AttributeSet, names: Sequence[str]
    ) -> Any:
        from rsql.engine.queries import blocks

        query = blocks.partition(self.labelled(target), classes, attributes, names)
        return self.source.table(self.engine, query, names)

    def positive_region(self, target: Target, classes: Classes, attributes: AttributeSet) -> Any:
        from rsql.engine.queries import blocks

        build = partial(blocks.positive_rows, self.labelled(target), classes, attributes)
        return self.source.filtered(self.engine, build)

    def extended(self, plan: Plan, types: Sequence[pl.DataType]) -> Any:
        """The source's rows, with the plan's outputs in these types."""
        from rsql.engine.queries import scoring, statements

        engine, added = self.engine, dict(zip(plan.outputs, types, strict=True))
        staged = scoring.over_source(plan, engine.dialect, engine.store).staged()
        build = partial(statements.extended, staged, engine.dialect, is_joined=bool(self._parts))
        return self.source.extended(engine, build, added)

    def beside(self, row_keys: pl.Series, added: pl.Series) -> Any:
        """The source's rows with one more column."""
        from rsql.engine.queries import tables

        stored = self.engine.store(pl.DataFrame({"row_key": row_keys, "added": added}))
        build = partial(tables.beside, stored, added.name)
        return self.source.extended(self.engine, build, {added.name: added.dtype})


def start_engine(source: Source) -> Engine:
    if isinstance(source.scan, SparkScan):
        from rsql.engine.spark import SparkEngine

        return SparkEngine(source.scan.frame)

    from rsql.engine.duck import DuckDBEngine

    return DuckDBEngine(source)


def _canonical(stored: Frame, columns: Sequence[Column], limit: int) -> pl.DataFrame:
    def read(column: Column) -> pl.Series:
        if column.reading is None:
            return stored.get_column(column.alias).head(limit)
        own = pl.DataFrame({x.alias: read(x) for x in column.sources})
        return own.select(column.stored(lambda x: pl.col(x.alias))).to_series()

    frame = pl.DataFrame({each.value_alias: read(each) for each in columns})
    unlike = [
        each
        for each in columns
        if each.dtype != each.kind.canonical or each.cleaning or each.snapped
    ]
    try:
        cast = frame.with_columns(
            x.canonical(pl.col(x.value_alias)).alias(x.value_alias) for x in unlike
        )
        return canonical_frame(cast)
    except pl.exceptions.InvalidOperationError as error:
        names = {repr(each.value_alias): repr(each.name) for each in unlike}
        cause = re.sub(r"(?<=column )'v\d+'", lambda x: names.get(x[0], x[0]), first_line(error))
        raise RsqlError(
            f"A column that must be read as numbers holds text: {cause} "
            "Clean the column, or do not name it in numeric or edges."
        ) from error
