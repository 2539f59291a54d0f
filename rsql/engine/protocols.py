"""All that the mathematics may ask of a table's rows, wherever they are.

`in_memory.py` answers from rows in NumPy. `in_sql.py` answers from rows in DuckDB or Spark. No
caller knows which it has.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, Self

import polars as pl

from rsql.encoding.attribute import AttributeSet, Codes, Specials
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.encoding.target import Classes
from rsql.engine.rows import Rows
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.stats.blocks import EquivalenceClassCounts, WitnessRows
from rsql.stats.counts import Cells, Derivatives, Moment, Sums
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout
from rsql.stats.outcome import Outcome
from rsql.stats.tally import Tallies


class Partitioner(Protocol):
    """Groups the rows that agree on some attributes, for rough sets."""

    def equivalence_classes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        """The blocks of each set of attributes. With `mixed_only`, pure blocks may be left out."""

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        """The fullest (block, class) cells: each attribute's codes, and cells whose `values`
        are the sizes of their blocks."""

    def witness_rows(self, attributes: AttributeSet, *, verified: bool) -> WitnessRows:
        """Rows from which to start a search. Insisting that they are `verified` may cost a scan."""

    def conflicts(
        self, attributes: AttributeSet, chosen: Sequence[int], preserve: str
    ) -> WitnessRows | None:
        """Rows that prove the `chosen` attributes too few, or None if `witness_rows` has left out
        no such proof."""


class Scorer(Protocol):
    """Runs models on the rows."""

    def outcome(
        self, forms: Mapping[int, AdditiveForm], sample_weight: Column | None = None
    ) -> Outcome:
        """How each fold's model does on that fold."""

    def score_counts(self, bins: ScoreBins) -> Sums:
        """The labelled rows in each bin of a model's score, in ascending order."""

    def derivatives(
        self, keys: Sequence[AttributeSet], of: Derivatives, held_out: Holdout = NO_HOLDOUT
    ) -> list[Sums]:
        """For each key, a model's gradients and curvatures over the training rows."""


class Backend(Protocol):
    """Counts the labelled rows: by summing them all, or by drawing a sample."""

    @property
    def classes(self) -> Classes: ...

    @property
    def stored(self) -> Codes:
        """Each class's rows, counted once whatever their weights."""

    @property
    def unlabelled(self) -> int:
        """How many rows have no class. They count only toward spotting identifiers."""

    @property
    def head(self) -> Rows:
        """The first rows, which cost no scan."""

    @property
    def partitioner(self) -> Partitioner: ...

    @property
    def scorer(self) -> Scorer: ...

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> Tallies:
        """Each column's values or bins, counted by class and fold."""

    def aggregate(
        self,
        keys: Sequence[AttributeSet],
        by: Collection[str] = ("class",),
        sums: Sequence[Moment] = (),
        held_out: Holdout = NO_HOLDOUT,
    ) -> list[Sums]:
        """For each key, the labelled training rows and their weighted `sums`, by the key's codes
        and `by` any of "class" and "fold"."""

    def sample(self, columns: Sequence[Column], seed: int, size: int | None = None) -> Rows:
        """A bounded random sample of labelled rows, in which rare classes get more than their
        share. Long text makes it smaller, unless `size` is the number of all the rows."""

    def ranges(
        self, columns: Sequence[Column], special: Mapping[str, Specials]
    ) -> dict[Column, tuple[float, float]]:
        """The least and greatest ordinary value of each column, if both are finite."""

    def merged_rows(self, columns: tuple[Column, ...]) -> Rows:
        """`Rows.merged` of a bounded sample, which holds all the equals of each of its rows."""

    def without_copies(self, columns: tuple[Column, ...]) -> Self:
        """Rows that agree on these columns and on the class count once."""

    def fold_units(self, rule: FoldRule, classes: Codes | None, limit: int) -> pl.DataFrame:
        """Up to `limit` rows or groups of some classes, or of all: `key` (see `FoldRule`), `unit`
        (the value of a group of one column, or else the first row's place), `class` and the count
        `n`. Of weighted rows, they are the heaviest."""

    def with_folds(self, rule: FoldRule) -> Self: ...
