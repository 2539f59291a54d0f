"""What the mathematics may ask of a table's rows, wherever they are.

`SqlBackend` answers with SQL. `InMemoryBackend` answers with NumPy, for a small table or a sample.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rsql.backends.memory.backend import InMemoryBackend
    from rsql.backends.sql.queries.labelled import Labelled
    from rsql.encoding.attribute import AttributeSet, Codes
    from rsql.encoding.classes import Classes
    from rsql.encoding.columns import Column
    from rsql.encoding.edges import Binning
    from rsql.scoring.form import AdditiveForm
    from rsql.stats.counts import Cells
    from rsql.stats.equivalence_classes import EquivalenceClassCounts
    from rsql.stats.outcome import Outcome
    from rsql.stats.tally import Tally

NO_FOLD = -1


def views(rows: Labelled) -> list[int]:
    """What may be held out: no fold, or any one."""
    return [NO_FOLD, *range(rows.folds.count if rows.folds else 0)]


class Backend(Protocol):
    @property
    def classes(self) -> Classes: ...

    @property
    def unlabelled(self) -> int:
        """How many rows have no class. They count only toward spotting identifiers."""

    def tally(
        self, columns: Sequence[Column], binning: Binning, possible_ids: Collection[str]
    ) -> list[Tally | str]:
        """Each column's counts or, for an identifier among the `possible_ids`, the reason."""

    def count(self, subsets: Sequence[AttributeSet], held_out: int = NO_FOLD) -> list[Cells]: ...

    def shapes(
        self, sets: Sequence[AttributeSet], *, mixed_only: bool = False
    ) -> list[EquivalenceClassCounts]:
        """The blocks of each set of attributes. With `mixed_only`, pure blocks may be left out."""

    def leading_cells(self, attributes: AttributeSet, limit: int) -> tuple[list[Codes], Cells]:
        """The fullest (block, class) cells: each attribute's codes, and cells whose `values`
        are the sizes of their blocks."""

    def sample(
        self, columns: Sequence[Column], seed: int, size: int | None = None
    ) -> InMemoryBackend:
        """A bounded random sample of labelled rows, in which rare classes get more than their
        share."""

    def in_folds(self, count: int, seed: int, group: Column | None) -> Backend: ...

    def outcomes(self, forms: Sequence[AdditiveForm]) -> list[Outcome]:
        """How each fold's model does on that fold."""
