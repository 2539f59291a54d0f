"""Rows that stay in the engine. Only counts and bounded samples come back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import NO_FOLD
from rsql.backends.sql.aggregation import SCAN_CELLS, SCAN_KEYS, Grouper, key_codes
from rsql.backends.sql.applying import fold_outcomes
from rsql.backends.sql.encoder import SqlEncoder
from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import blocks, counting
from rsql.backends.sql.queries.labelled import FoldRule, Labelled
from rsql.backends.sql.queries.syntax import Query
from rsql.backends.sql.queries.values import RANDOM_KEYS
from rsql.encoding.attribute import AttributeSet, Codes, join_codes, n_codes
from rsql.encoding.classes import NO_CLASS, Classes
from rsql.encoding.columns import Column, canonical_frame
from rsql.encoding.edges import Binning
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Cells, too_many_cells
from rsql.stats.equivalence_classes import EquivalenceClassCounts
from rsql.stats.outcome import Outcome
from rsql.stats.tally import Tally
from rsql.validation.splitters import check_fold_count, deal_groups, deal_rows

# Folds are dealt exactly for this many rows or groups, the rarest classes first; the rest by lot.
DEALT_UNITS = 200_000
SEARCHED_ROWS = 200_000


class WitnessRows(NamedTuple):
    """Witness rows: `codes` is attributes by rows, and `verdicts` as in `blocks.conflicts`."""

    codes: NDArray[np.int32]
    verdicts: Codes


@dataclass(frozen=True, eq=False)
class SqlBackend:
    """`stored` counts each class's rows without their weights. `head` is the first rows."""

    engine: Engine
    sql: Labelled
    classes: Classes
    stored: Codes
    unlabelled: int
    head: InMemoryBackend
    _mixed: dict[AttributeSet, pl.DataFrame] = field(default_factory=dict, init=False, repr=False)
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
        if folds.group:
            return self.sample(columns, folds.seed)
        return self._held(counting.first_in_folds(self.sql, columns, len(self.head)))

    def _held(self, query: Query) -> InMemoryBackend:
        frame = canonical_frame(self.engine.fetch(query))
        labels = self.classes.encode(frame["label"])
        folds = frame["fold"].to_numpy() if self.sql.folds else np.zeros_like(labels)
        return InMemoryBackend(frame, self.classes, labels, frame["weight"].to_numpy(), folds)

    def count(self, subsets: Sequence[AttributeSet], held_out: int = NO_FOLD) -> list[Cells]:
        found: dict[int, Cells] = {}
        grouper, total = Grouper(self.engine, self.sql, self.classes), 0
        for indices, group in grouper.count(subsets, lambda a: a.size - 2, limits.MAX_CELLS):
            if group is None or total > limits.MAX_CELLS:
                raise too_many_cells()
            kept = (group.classes != NO_CLASS) & (group.folds != held_out)
            codes = {a: key_codes(a, keys)[kept] for a, keys in group.keys.items()}
            for index in indices:
                values = join_codes(subsets[index], [codes[a] for a in subsets[index]])
                found[index] = Cells.add_up(
                    values, group.classes[kept], group.counts[kept], len(self.classes)
                )
                total += len(found[index].counts)
        return [found[index] for index in range(len(subsets))]

    def shapes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        found: dict[AttributeSet, EquivalenceClassCounts] = {
            (): EquivalenceClassCounts.of_cells(Cells.of_classes(self.classes))
        }
        small = [
            each
            for each in sets
            if 0 < len(each) < SCAN_KEYS
            and n_codes(each) * len(self.classes) <= SCAN_CELLS
            and not (mixed_only and each in self._mixed)
        ]
        found |= zip(small, map(EquivalenceClassCounts.of_cells, self.count(small)), strict=True)
        return [found.get(each) or self._large_shapes(each, mixed_only) for each in sets]

    def _large_shapes(self, attributes: AttributeSet, mixed_only: bool) -> EquivalenceClassCounts:
        if mixed_only and self.smallest_mixed(attributes).is_empty():
            return EquivalenceClassCounts(*[np.empty(0, np.int64)] * 4)
        within = self._store_mixed(attributes) if mixed_only else None
        frame = self.engine.fetch(blocks.shapes(self.sql, self.classes, attributes, within))
        codes, m, t, count = (column.to_numpy() for column in canonical_frame(frame))
        return EquivalenceClassCounts(codes - 1, m, t, count)

    def smallest_mixed(self, attributes: AttributeSet) -> pl.DataFrame:
        """The hashes and sizes of the smallest blocks that may hold two classes."""
        if attributes not in self._mixed:
            query = blocks.mixed_blocks(self.sql, self.classes, attributes, limits.WITNESS_ROWS)
            self._mixed[attributes] = self.engine.fetch(query)
        return self._mixed[attributes]

    def _store_mixed(self, attributes: AttributeSet) -> str:
        smallest = self.smallest_mixed(attributes)
        if len(smallest) < limits.WITNESS_ROWS:
            return self.engine.store(smallest)
        return self.engine.store(blocks.mixed_blocks(self.sql, self.classes, attributes))

    def conflicts(
        self, attributes: AttributeSet, chosen: Sequence[int], preserve: str
    ) -> WitnessRows | None:
        """Rows that prove the `chosen` attributes too few, or None if they are enough."""
        subset = tuple(attributes[index] for index in chosen)
        smallest = self.smallest_mixed(subset)
        if smallest.is_empty():
            return None
        # A few small blocks usually hold a witness. Only "there is none" needs them all.
        few = smallest.filter(pl.col("size").cum_sum() - pl.col("size") < SEARCHED_ROWS)
        is_all = len(few) == len(smallest) < limits.WITNESS_ROWS
        limit = (
            min(limits.WITNESS_ROWS, limits.SAMPLE_CELLS // len(attributes))
            + 2 * len(self.classes)
            + 2
        )
        for everywhere in (False,) if is_all else (False, True):
            within = self._store_mixed(subset) if everywhere else self.engine.store(few)
            query = blocks.conflicts(
                self.sql,
                self.classes,
                attributes,
                chosen,
                preserve=preserve,
                within=within,
                limit=limit,
            )
            found = self._witness_rows(query, attributes)
            if len(found.verdicts):
                return found
        return None

    def verdicts(self, attributes: AttributeSet, step: int) -> WitnessRows:
        """About one in `step` of the distinct rows."""
        return self._witness_rows(
            blocks.verdicts(self.sql, self.classes, attributes, step), attributes
        )

    def _witness_rows(self, query: Query, attributes: AttributeSet) -> WitnessRows:
        *keys, verdicts = canonical_frame(self.engine.fetch(query))
        codes = [key_codes(*pair) for pair in zip(attributes, keys, strict=True)]
        return WitnessRows(np.array(codes, np.int32), verdicts.to_numpy())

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

    def in_folds(self, count: int, seed: int, group: Column | None) -> SqlBackend:
        check_fold_count(count, int(self.stored.sum()))
        self.engine.materialize()
        rarest = np.argsort(self.stored, kind="stable")
        rarest = rarest[np.cumsum(self.stored[rarest]) <= DEALT_UNITS]
        rule = FoldRule(count, seed, group)
        if group or len(rarest):
            labels = None if group else self.classes.symbols.gather(rarest).to_list()
            query = counting.fold_units(self.sql, seed, group, labels)
            units = canonical_frame(self.engine.fetch(counting.limited(query, DEALT_UNITS + 1)))
            if len(units) <= DEALT_UNITS:
                random_keys, classes = units["lot"].to_numpy(), self.classes.encode(units["label"])
                if group:
                    folds = deal_groups(random_keys, classes, units["n"].to_numpy(), count, group)
                else:
                    folds = deal_rows(random_keys, classes, count)
                dealt = pl.DataFrame({"lot": random_keys, "fold": folds}).unique(
                    "lot", keep="first"
                )
                rule = replace(rule, dealt=self.engine.store(dealt))
        return replace(self, sql=replace(self.sql, folds=rule))

    def outcomes(self, forms: Sequence[AdditiveForm]) -> list[Outcome]:
        return fold_outcomes(Grouper(self.engine, self.sql, self.classes), forms)
