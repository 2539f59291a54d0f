"""The passes of a search for reducts: a set's blocks, and rows that prove it too small."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import AttributeSet, Codes, n_codes
from rsql.encoding.columns import canonical_frame
from rsql.encoding.target import Classes
from rsql.engine.aggregation import SCAN_CELLS, SCAN_KEYS, aggregate, key_codes
from rsql.engine.in_memory import MemoryPartitioner
from rsql.engine.queries import blocks
from rsql.engine.queries.labelled import Labelled
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.words import Words
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows
from rsql.stats.counts import Cells

SEARCHED_ROWS = 200_000
# A set with this many codes tells apart most of the first rows, whatever their classes.
NEARLY_A_KEY = 10**8


@dataclass(eq=False)
class SqlPartitioner:
    """`n_stored` counts the labelled rows whatever their weights, and `head` has the first."""

    engine: Engine
    rows: Labelled
    classes: Classes
    n_stored: int
    head: Rows
    _stored: Words | None = None
    # These hashes are of the words that `_words` gives now.
    _mixed: dict[AttributeSet, pl.DataFrame] = field(default_factory=dict)

    def equivalence_classes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        small = [
            each
            for each in sets
            if 0 < len(each) < SCAN_KEYS
            and n_codes(each) * len(self.classes) <= SCAN_CELLS
            and not (mixed_only and each in self._mixed)
        ]
        sums = aggregate(self.engine, self.rows, self.classes, small)
        cells = [Cells.of_classes(self.classes), *map(Cells.of_sums, sums)]
        found = dict(zip([(), *small], map(EquivalenceClassCounts.of_cells, cells), strict=True))
        return [found.get(each) or self._many_blocks(each, mixed_only) for each in sets]

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        query = blocks.leading_cells(self.rows, attributes, limit)
        *keys, label, m, t = canonical_frame(self.engine.fetch(query))
        codes = [key_codes(*pair) for pair in zip(attributes, keys, strict=True)]
        return codes, Cells(t.to_numpy(), self.classes.encode(label), m.to_numpy())

    def _words(self, subset: AttributeSet) -> Words:
        if self._stored and set(subset) <= set(self._stored.attributes):
            return self._stored
        return Words(self.rows, self.classes, subset)

    def _store(self, attributes: AttributeSet) -> Words:
        if self._stored is None or self._stored.attributes != attributes:
            words = Words(self.rows, self.classes, attributes)
            self._stored = replace(words, stored=self.engine.store(words.query()))
            self._mixed.clear()
        return self._stored

    def _many_blocks(self, subset: AttributeSet, mixed_only: bool) -> EquivalenceClassCounts:
        if mixed_only and self._smallest_mixed(subset).is_empty():
            return EquivalenceClassCounts(*[np.empty(0, np.int64)] * 4)
        within = self._store_mixed(subset) if mixed_only else None
        frame = self.engine.fetch(blocks.sizes(self._words(subset), subset, within))
        codes, m, t, count = (column.to_numpy() for column in canonical_frame(frame))
        return EquivalenceClassCounts(codes - 1, m, t, count)

    def _smallest_mixed(self, subset: AttributeSet) -> pl.DataFrame:
        """The hashes and sizes of the smallest blocks that may hold two classes."""
        if subset not in self._mixed:
            query = blocks.mixed_blocks(self._words(subset), subset, limits.WITNESS_ROWS)
            self._mixed[subset] = self.engine.fetch(query)
        return self._mixed[subset]

    def _store_mixed(self, subset: AttributeSet) -> str:
        smallest = self._smallest_mixed(subset)
        if len(smallest) < limits.WITNESS_ROWS:
            return self.engine.store(smallest)
        return self.engine.store(blocks.mixed_blocks(self._words(subset), subset))

    def conflicts(
        self, attributes: AttributeSet, chosen: Sequence[int], preserve: str
    ) -> WitnessRows | None:
        subset = tuple(attributes[index] for index in chosen)
        # Storing pays only in a long search: one that has failed, or that starts from a near-key.
        starts_long = not self._mixed and n_codes(subset) > NEARLY_A_KEY
        if not starts_long and self._smallest_mixed(subset).is_empty():
            return None
        words = self._store(attributes)
        smallest = self._smallest_mixed(subset)
        if smallest.is_empty():
            return None
        # A few small blocks usually hold a witness. Only "there is none" needs them all.
        few = smallest.filter(pl.col("size").cum_sum() - pl.col("size") < SEARCHED_ROWS)
        is_all = len(few) == len(smallest) < limits.WITNESS_ROWS
        limit = min(limits.WITNESS_ROWS, limits.SAMPLE_CELLS // len(attributes))
        limit += 2 * len(self.classes) + 2
        for everywhere in (False,) if is_all else (False, True):
            within = self._store_mixed(subset) if everywhere else self.engine.store(few)
            found = self._fetch(words, blocks.conflicts(words, subset, preserve, within, limit))
            if len(found.verdicts):
                return found
        return None

    def witness_rows(self, attributes: AttributeSet, *, verified: bool) -> WitnessRows:
        most = max(min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // len(attributes)), 1)
        step = -(-self.n_stored // most)
        if not verified and step > 1 and self.head.class_counts.all():
            return MemoryPartitioner(self.head.labelled).witness_rows(attributes, verified=False)
        words = self._words(attributes)
        if words.attributes != attributes:
            words = Words(self.rows, self.classes, attributes)
        return self._fetch(words, blocks.verdicts(words, step))._replace(is_whole=step == 1)

    def _fetch(self, words: Words, query: Query) -> WitnessRows:
        rows = canonical_frame(self.engine.fetch(query))
        return WitnessRows(words.codes(rows), rows["verdict"].to_numpy())
