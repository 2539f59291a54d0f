"""Histograms of one column, which close in on its exact quantiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from rsql.encoding.attribute import Specials
from rsql.encoding.columns import Column
from rsql.engine.queries.labelled import Labelled
from rsql.engine.queries.syntax import (
    Node,
    Query,
    cast,
    column,
    columns,
    double,
    fill,
    named,
    pipeline,
    where,
)
from rsql.engine.queries.values import ordinary, rough, search


class Span(NamedTuple):
    """A closed range of values, to be split into at most `parts + 1` cells of equal width."""

    low: float
    high: float
    parts: int


@dataclass(frozen=True)
class Histograms:
    """Each gives the `low` and `high` value and the count `n` of each `cell`, by any `fold`,
    and by any `label`. `whole` spans the finite values. The `specials` count as missing."""

    rows: Labelled
    of: Column
    whole: Span
    specials: Specials

    def first(self) -> Query:
        """Count every labelled row. A value that is not finite is its own cell."""
        return self._counted(_cell(self.whole, 0, otherwise="v"))

    def finer(self, spans: Sequence[Span], within: Sequence[float]) -> Query:
        """Split the sorted `spans`, which lie `within` these cells of the first histogram.

        Arithmetic discards most rows, in a third of the time that a search would take.
        """
        offsets = list(accumulate((span.parts + 1 for span in spans), initial=0))
        edges, dialect = [span.low for span in spans[1:]], self.rows.dialect
        cell = search(column("v"), edges, lambda i: _cell(spans[i], offsets[i]), dialect)
        wanted = fill("$own IN ($cells)", own=_cell(self.whole, 0), cells=list(map(double, within)))
        return self._counted(cell, wanted)

    def _counted(self, cell: Node, wanted: Node = None) -> Query:
        rows = self.rows
        value = ordinary(cast(rough(self.of, rows.dialect), "DOUBLE"), self.specials)
        steps = rows.valued([named(value, "v")])
        steps["placed"] = fill("SELECT *, $cell AS cell FROM valued", cell=cell)
        if wanted:
            where(steps["placed"], wanted)
        last = fill(
            "SELECT $keys, MIN(v) AS low, MAX(v) AS high, $rows AS n FROM placed GROUP BY $keys",
            keys=columns(["cell", *rows.strata]),
            rows=rows.rows,
        )
        return pipeline(steps, last)


def _cell(span: Span, offset: int, otherwise: str = "NULL") -> Node:
    """NaN falls in no span or, where the engine trusts a file's statistics, in a cell NaN."""
    low, high, parts = span
    shrink = 1.0 if math.isfinite(high - low) else 0.5
    place = f"FLOOR(({'v' if shrink == 1 else 'v * 0.5e0'} - $start) / $width * $parts)"
    place += " + $offset" if offset else ""
    test = f"CASE WHEN v >= $low AND v <= $high THEN {place} ELSE {otherwise} END"
    scale = {"start": low * shrink, "width": high * shrink - low * shrink or 1.0}
    return fill(test, low=low, high=high, parts=float(parts), offset=float(offset), **scale)
