"""Rows that are alike within a tolerance. Alikeness is not transitive, so the check is a join."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from rsql.encoding.attribute import AttributeSet, as_doubles
from rsql.encoding.target import Classes, Target
from rsql.engine.quantiles import extremes
from rsql.engine.queries import similarity as queries
from rsql.engine.queries.similarity import Alikeness, Tolerance
from rsql.engine.session import Session
from rsql.stats.folds import NO_HOLDOUT

GRID_NUMBERS = 6
PLANNING_ROWS = 5_000


class Neighbourhoods:
    """A table's distinct rows, stored in the engine, with each number's tolerance."""

    def __init__(
        self,
        session: Session,
        target: Target,
        classes: Classes,
        attributes: AttributeSet,
        similarity: float,
    ) -> None:
        self._engine, self._width, rows = session.engine, len(attributes), session.labelled(target)
        binned = {index: a.column for index, a in enumerate(attributes) if a.edges is not None}
        special = {a.name: a.specials for a in attributes}
        found = extremes(self._engine, rows, list(binned.values()), special)
        share, moved = 1 - similarity + 1e-9, {}
        self.tolerances = {}
        for index, column in binned.items():
            low, high = found[column].ends.get(NO_HOLDOUT, (0.0, 0.0))
            reach = (
                share * (high - low) if math.isfinite(high - low) else share * high - share * low
            )
            self.tolerances[index] = Tolerance(low, min(reach, np.finfo(float).max))
            # A special value is moved out of reach of every other.
            stride = max(2 * (high - low), abs(high), 1)
            numbered = enumerate(attributes[index].specials, 1)
            moved[index] = {value: high + number * stride for number, value in numbered}
        self._stored = self._engine.store(queries.distinct_rows(rows, classes, attributes, moved))
        self._size = self._engine.fetch(queries.size(self._stored)).item()
        sample = self.some_rows(PLANNING_ROWS)
        self._shares = [self._share_met(index, sample[f"v{index}"]) for index in range(self._width)]

    def mark_pure_rows(self) -> int:
        """Add `is_pure` to the stored rows, by all the attributes, and count those that are."""
        self._stored = self._engine.store(self._on(range(self._width)).marked_rows())
        return int(self._engine.fetch(queries.stored_pure_rows(self._stored)).item())

    def pure_rows(self, chosen: Sequence[int]) -> int:
        return int(self._engine.fetch(self._on(chosen).pure_rows()).item())

    def some_rows(self, limit: int) -> pl.DataFrame:
        return self._engine.fetch(queries.some_rows(self._stored, self._width, limit))

    def missed_pairs(self, chosen: Sequence[int], preserve: str, limit: int) -> pl.DataFrame:
        return self._engine.fetch(self._on(chosen).missed_pairs(self._width, preserve, limit))

    def _on(self, chosen: Sequence[int]) -> Alikeness:
        """Each grid number triples the probes, so one is added only while it saves more pairs."""
        shares, numbers = self._shares, self.tolerances.keys() & chosen
        partners = self._size * math.prod(shares[i] for i in chosen if i not in numbers)
        grid: list[int] = []
        for index in sorted(numbers, key=lambda i: (shares[i], i))[:GRID_NUMBERS]:
            if partners * (1 - shares[index]) > 4 * 3 ** len(grid):
                grid.append(index)
                partners *= shares[index]
        return Alikeness(self._stored, self.tolerances, chosen, grid)

    def _share_met(self, index: int, sample: pl.Series) -> float:
        """The share of pairs of rows that a join on one attribute alone would compare."""
        if index not in self.tolerances:
            return float(((sample.unique_counts() / len(sample)) ** 2).sum())
        values, span = np.sort(as_doubles(sample)), 1.5 * float(self.tolerances[index].reach)
        with np.errstate(over="ignore", invalid="ignore"):
            near = values.searchsorted(values + span, "right") - values.searchsorted(values - span)
        return float(near.sum()) / len(values) ** 2
