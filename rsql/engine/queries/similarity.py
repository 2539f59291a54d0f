"""Queries on rows that are alike within a tolerance.

Rows meet in a hash join on their symbols and on grid cells of a few numbers, each cell as wide as
the tolerance, so a row looks only at its own cell and the ones beside it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rsql.encoding.attribute import Attribute
from rsql.encoding.target import Classes
from rsql.engine.queries.dialects import DUCKDB
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    case,
    column,
    columns,
    double,
    every,
    fill,
    named,
    pipeline,
)
from rsql.engine.queries.tables import Labelled
from rsql.engine.queries.values import comparable, fingerprint, symbol_code

# Cells are a little wider, or narrower, than the tolerance, so that rounding cannot matter.
MARGIN = 1e-3


class Tolerance(NamedTuple):
    low: float
    reach: float


def distinct_rows(
    rows: Labelled,
    classes: Classes,
    attributes: Sequence[Attribute],
    moved: Mapping[int, Mapping[float, float]],
) -> Query:
    """Values `v0`, `v1`, …, of which some are `moved`, `class_code`, the rows `n`, and an `id`."""
    values = columns(f"v{index}" for index in range(len(attributes)))
    last = fill(
        "SELECT $values, $class_code AS class_code, $rows AS n, ROW_NUMBER() OVER () AS id"
        " FROM valued GROUP BY $values, label",
        values=values,
        class_code=symbol_code(column("label"), classes.symbols, rows.dialect),
        rows=rows.rows,
    )
    values = []
    for index, attribute in enumerate(attributes):
        value = comparable(attribute, rows.dialect)
        swaps = [(double(old), double(new)) for old, new in moved.get(index, {}).items()]
        values.append(named(case(swaps, value, value.copy()), f"v{index}"))
    return pipeline(rows.valued(values), last)


def some_rows(stored: str, width: int, limit: int) -> Query:
    values = columns(f"v{index}" for index in range(width))
    query = f"SELECT * FROM {stored} ORDER BY $shuffled, class_code LIMIT {limit}"
    return fill(query, shuffled=fingerprint(values, DUCKDB))


def size(stored: str) -> Query:
    return fill(f"SELECT COUNT(*) FROM {stored}")


def stored_pure_rows(stored: str) -> Query:
    return fill(f"SELECT CAST(COALESCE(SUM(n), 0) AS BIGINT) FROM {stored} WHERE is_pure")


@dataclass(frozen=True)
class Alikeness:
    """It compares the `stored` distinct rows on the `chosen` attributes. `grid` are those joined
    on."""

    stored: str
    tolerances: Mapping[int, Tolerance]
    chosen: Sequence[int]
    grid: Sequence[int]

    def marked_rows(self) -> Query:
        """Each row with `is_pure`: whether every row alike it has its class."""
        return pipeline(self._marked(), fill("SELECT * FROM marked"))

    def pure_rows(self) -> Query:
        return pipeline(self._marked(), stored_pure_rows("marked"))

    def missed_pairs(self, width: int, preserve: str, limit: int) -> Query:
        """For required pairs that the chosen attributes confuse, which attributes tell them
        apart."""
        is_pairs = preserve == "pairs"
        steps = self._neighbours(f"SELECT * FROM {self.stored} WHERE is_pure OR {is_pairs}")
        order = [f"apart{index}" for index in range(width)]
        apart = [fill(f"NOT ($a) AS {name}", a=self._alike(i)) for i, name in enumerate(order)]
        differ = fill("NOT ($alike)", alike=every([self._alike(i) for i in range(width)]))
        steps["missed"] = fill(
            "SELECT DISTINCT $apart FROM probes AS a JOIN placed AS b ON $matching",
            apart=apart,
            matching=every([*self._matching(), *([differ] if is_pairs else [])]),
        )
        last = fill(f"SELECT * FROM missed ORDER BY $order LIMIT {limit}", order=columns(order))
        return pipeline(steps, last)

    def _marked(self) -> Steps:
        """Rows that share a narrow cell are all alike, so a mixed cell needs no join."""
        narrow = [
            self._cell(i, 1 - MARGIN, exact=True) if i in self.tolerances else column(f"v{i}")
            for i in self.chosen
        ]
        is_alone = "MIN(class_code) OVER (PARTITION BY $c) = MAX(class_code) OVER (PARTITION BY $c)"
        steps = {
            "sifted": fill(f"SELECT *, {is_alone} AS may_be_pure FROM {self.stored}", c=narrow)
        }
        steps |= self._neighbours("SELECT * FROM sifted WHERE may_be_pure")
        steps["opposed"] = fill(
            "SELECT DISTINCT a.id FROM probes AS a JOIN placed AS b ON $matching",
            matching=every(self._matching()),
        )
        steps["marked"] = fill(
            "SELECT *, may_be_pure AND id NOT IN (SELECT id FROM opposed) AS is_pure FROM sifted"
        )
        return steps

    def _neighbours(self, asking: str) -> Steps:
        """`placed` has each row under its `cell`; `probes` has each asking row under every cell
        near it."""
        symbols = [f"v{index}" for index in self.chosen if index not in self.tolerances]
        own = [self._cell(index, 1 + MARGIN) for index in self.grid]
        near = [
            fill("$cell + (shift // $place % 3 - 1)", cell=cell.copy(), place=3**place)
            for place, cell in enumerate(own)
        ]
        asked, placed = (fingerprint([*columns(symbols), *each], DUCKDB) for each in (near, own))
        return {
            "asking": fill(asking),
            "shifted": fill(f"SELECT *, UNNEST(RANGE({3 ** len(self.grid)})) AS shift FROM asking"),
            "probes": fill("SELECT *, $cell AS cell FROM shifted", cell=asked),
            "placed": fill(f"SELECT *, $cell AS cell FROM {self.stored}", cell=placed),
        }

    def _matching(self) -> list[Node]:
        opposed = fill("a.cell = b.cell AND a.class_code <> b.class_code")
        return [opposed, *map(self._alike, self.chosen)]

    def _alike(self, index: int) -> Node:
        equal = f"a.v{index} IS NOT DISTINCT FROM b.v{index}"
        if index not in self.tolerances:
            return fill(f"({equal})")
        near = f"COALESCE(ABS(a.v{index} - b.v{index}) <= $reach, FALSE)"
        return fill(f"({equal} OR {near})", reach=self.tolerances[index].reach)

    def _cell(self, index: int, scale: float, *, exact: bool = False) -> Node:
        """A narrow cell keeps missing and infinite values apart; a wide one may lump them."""
        low, reach = self.tolerances[index]
        cell = f"FLOOR((v{index} / 2 - $low) / $width)"
        if not exact:
            cell = f"CASE WHEN ISFINITE(v{index}) THEN CAST({cell} AS BIGINT) ELSE -9 END"
        return fill(cell, low=low / 2, width=min(reach / 2 * scale, 1e308) or 1.0)
