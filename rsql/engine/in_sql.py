"""The backend, the partitioner and the scorer for rows that stay in the engine. Only sums and
bounded samples come back."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import Attribute, AttributeSet, Codes, Specials, n_codes
from rsql.encoding.columns import Column, Kind, canonical_frame
from rsql.encoding.edges import Binning
from rsql.encoding.target import Classes, class_totals
from rsql.engine.aggregation import (
    SCAN_CELLS,
    SCAN_KEYS,
    Aggregator,
    aggregate,
    common_bins,
    fetch_rows,
    key_codes,
)
from rsql.engine.encoder import SqlEncoder
from rsql.engine.in_memory import MemoryPartitioner, MemoryScorer
from rsql.engine.quantiles import extremes
from rsql.engine.queries import blocks, counting, outcomes
from rsql.engine.queries.blocks import Words
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.tables import Labelled
from rsql.engine.queries.values import RANDOM_KEYS
from rsql.engine.rows import Rows
from rsql.engine.runner import Engine
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows
from rsql.stats.counts import Cells, Derivatives, Moment, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome, differ_in_scale
from rsql.stats.tally import Tallies

SEARCHED_ROWS = 200_000
# A set with this many codes tells apart most of the first rows, whatever their classes.
NEARLY_A_KEY = 10**8
JOINT_CELLS = 400_000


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


@dataclass(eq=False)
class SqlScorer:
    engine: Engine
    rows: Labelled
    classes: Classes
    n_stored: int
    _merged: MergedRows | None = None
    _fetched: tuple[set[Column], Rows] | None = None

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        if held := self._in_memory(forms.values(), (), sample_weight):
            return held.outcome(forms, sample_weight)
        target = replace(self.rows.target, sample_weight=sample_weight)
        return outcome(self.engine, replace(self.rows, target=target), forms)

    def score_counts(self, bins: ScoreBins) -> Sums:
        if held := self._in_memory([bins.form]):
            return held.score_counts(bins)
        return score_counts(self.engine, self.rows, bins)

    def derivatives(
        self, keys: Sequence[AttributeSet], of: Derivatives, held_out: Holdout = NO_HOLDOUT
    ) -> list[Sums]:
        if held := self._in_memory([of.form], keys, of.factor):
            return held.derivatives(keys, of, held_out)
        return aggregate(self.engine, self.rows, self.classes, keys, (), [of], held_out)

    def _in_memory(
        self,
        forms: Collection[AdditiveForm],
        keys: Sequence[AttributeSet] = (),
        factor: Column | None = None,
    ) -> MemoryScorer | None:
        """A table that is no larger than a sample is fetched, since an engine takes longer to plan
        a model's query than to run it on so few rows.

        Otherwise, if the attributes' codes have few combinations, one scan merges the rows that
        agree, and each pass is then free. A number, a sample weight or a line differs by row.
        """
        attributes, target = [*chain(*(form.attributes for form in forms), *keys)], self.rows.target
        columns = {*(each.column for each in attributes), *target.amounts, *filter(None, [factor])}
        if self.n_stored <= min(limits.FETCHED_ROWS, limits.SAMPLE_CELLS // (len(columns) + 1)):
            if not (self._fetched and columns <= self._fetched[0]):
                own = {replace(each, limits=None) for each in columns}
                query = counting.every_row(self.rows, sorted(own, key=lambda x: x.value_alias))
                self._fetched = columns, fetch_rows(self.engine, query, self.rows, self.classes)
            return MemoryScorer(self._fetched[1].labelled)
        if factor or target.is_number or any(form.has_lines for form in forms):
            return None
        if not (self._merged and all(map(self._merged.covers, attributes))):
            merged = MergedRows.of(Aggregator(self.engine, self.rows, self.classes), attributes)
            if merged is None:
                return None
            self._merged = merged
        return MemoryScorer(self._merged.rows)


def outcome(
    engine: Engine, rows: Labelled, forms: Mapping[int, AdditiveForm], by: Attribute | None = None
) -> Outcome:
    """One scan for each fold. Only sums come back."""
    stored = [
        engine.store(outcomes.results(rows, f, engine.store, fold, by)) for fold, f in forms.items()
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


@dataclass(frozen=True, eq=False)
class SqlBackend:
    """`head` is the first rows, which only guide the plans."""

    engine: Engine
    sql: Labelled
    classes: Classes
    stored: Codes
    unlabelled: int
    head: Rows
    _samples: dict[tuple[tuple[Column, ...], int, int], Rows] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def partitioner(self) -> SqlPartitioner:
        return SqlPartitioner(
            self.engine, self.sql, self.classes, int(self.stored.sum()), self.head
        )

    @cached_property
    def scorer(self) -> SqlScorer:
        return SqlScorer(self.engine, self.sql, self.classes, int(self.stored.sum()))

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
        wider = (x for x in self._samples if x[1:] == (seed, size) and set(columns) <= set(x[0]))
        if (key := next(wider, (tuple(columns), seed, size))) not in self._samples:
            chances = counting.class_chances(self.classes, self.stored, size)
            query = counting.sample(self.sql, columns, seed, chances)
            self._samples.clear()
            self._samples[key] = fetch_rows(self.engine, query, self.sql, self.classes)
        return self._samples[key]

    def _most_rows(self, columns: Sequence[Column]) -> int:
        """How many rows may be fetched before long text fills the memory."""
        texts = (self.head.values(each) for each in set(columns) if each.kind is Kind.TEXT)
        size = sum(each.str.len_bytes().cast(pl.Int64).sum() for each in texts)
        size /= max(len(self.head), 1)
        return max(int(limits.HELD_TEXT_BYTES / max(size, 1e-9)), limits.FEWEST_SAMPLED_ROWS)

    def ranges(
        self, columns: Sequence[Column], special: Mapping[str, Specials]
    ) -> dict[Column, tuple[float, float]]:
        found = extremes(self.engine, self.sql, columns, special)
        return {c: x.ends[NO_HOLDOUT] for c, x in found.items() if x.ends and not x.has_infinity}

    def merged_rows(self, columns: tuple[Column, ...]) -> Rows:
        size = min(
            limits.MERGED_ROWS, limits.SAMPLE_CELLS // len(columns), self._most_rows(columns)
        )
        chance = int(min(size / self.stored.sum(), 1) * RANDOM_KEYS)
        query = counting.merged_rows(self.sql, columns, chance)
        return fetch_rows(self.engine, query, self.sql, self.classes)

    def without_copies(self, columns: tuple[Column, ...]) -> SqlBackend:
        self.engine.materialize()
        once = replace(self, sql=replace(self.sql, once=columns))
        (found,) = once.aggregate([()])
        counts = class_totals(found.classes, found.counts, len(self.classes))
        return replace(once, classes=replace(self.classes, counts=counts), stored=counts)

    def fold_units(self, rule: FoldRule, classes: Codes | None, limit: int) -> pl.DataFrame:
        self.engine.materialize()
        labels = None if classes is None else self.classes.symbols.gather(classes).to_list()
        query = counting.limited(counting.fold_units(self.sql, rule, labels), limit)
        units = canonical_frame(self.engine.fetch(query))
        return units.with_columns(pl.Series("class", self.classes.encode(units["label"])))

    def with_folds(self, rule: FoldRule) -> SqlBackend:
        self.engine.materialize()
        if rule.assigned is None:
            return replace(self, sql=replace(self.sql, folds=rule, assigned=None))
        stored = self.stored
        if rule.shares_rows:
            parts = rule.assigned.filter(~pl.col("key").is_first_distinct())["class"]
            stored = stored + np.bincount(parts, minlength=len(stored))
        sql = replace(self.sql, folds=rule, assigned=self.engine.store(rule.assigned))
        return replace(self, sql=sql, stored=stored)
