"""What the mathematics may ask of a table's rows, wherever they are.

`EngineRows` answers with SQL. `HeldRows` answers with NumPy, for a small table or a sample.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rsql.counts import Cells
    from rsql.encoding.attribute import Codes, Feature
    from rsql.encoding.classes import Classes
    from rsql.encoding.columns import Column
    from rsql.encoding.edges import Binning
    from rsql.queries.labelled import Labelled
    from rsql.rows.held import HeldRows
    from rsql.rows.outcome import Outcome
    from rsql.rows.shapes import Shapes
    from rsql.rows.tally import Tally
    from rsql.scorecard import Scorecard

NO_FOLD = -1


def views(rows: Labelled) -> list[int]:
    """What may be held out: no fold, or any one."""
    return [NO_FOLD, *range(rows.folds.count if rows.folds else 0)]


class Rows(Protocol):
    @property
    def classes(self) -> Classes: ...

    @property
    def unlabelled(self) -> int:
        """How many rows have no class. They count only toward spotting identifiers."""

    def tally(
        self, columns: Sequence[Column], binning: Binning, suspects: Collection[str]
    ) -> list[Tally | str]:
        """Each column's counts or, for an identifier among the `suspects`, the reason."""

    def count(self, features: Sequence[Feature], held_out: int = NO_FOLD) -> list[Cells]: ...

    def shapes(self, sets: Sequence[Feature], *, mixed_only: bool = False) -> list[Shapes]:
        """The blocks of each set of attributes. With `mixed_only`, pure blocks may be left out."""

    def leading_cells(self, attributes: Feature, limit: int) -> tuple[list[Codes], Cells]:
        """The fullest (block, class) cells: each attribute's codes, and cells whose `values`
        are the sizes of their blocks."""

    def sample(self, columns: Sequence[Column], seed: int, size: int | None = None) -> HeldRows:
        """A bounded random sample of labelled rows, in which rare classes get more than their
        share."""

    def in_folds(self, count: int, seed: int, group: Column | None) -> Rows: ...

    def outcomes(self, scorecards: Sequence[Scorecard]) -> list[Outcome]:
        """How each fold's model does on that fold."""
