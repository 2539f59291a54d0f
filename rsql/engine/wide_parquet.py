"""Keeping a scan of wide Parquet within a memory limit.

Each thread holds a page or two of every column that it reads, which DuckDB neither counts nor
spills. So a wide query gets fewer threads or, if one is too many, reads copies with small pages.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from rsql.encoding.attribute import Floats
from rsql.engine.queries import tables
from rsql.engine.queries.syntax import Query
from rsql.engine.queries.tables import Needs
from rsql.memory import PAGE_BYTES, PAGE_COPIES, Budget, size_of_pages

# Beside its attributes, a query reads the target, weights, and a group or a time.
OTHER_COLUMNS = 4
STRIP_ROWS = 4096


@dataclass
class WideParquet:
    """`path` is one of the files, and `width` the number of the source's columns."""

    path: str
    width: int
    budget: Budget
    most_threads: int
    _strips: dict[int, str] = field(default_factory=dict)

    @cached_property
    def _bytes(self) -> Floats:
        """What reading each column takes, by the first row group. A nested one has several parts,
        and a folder's none."""
        metadata = pq.read_metadata(self.path)
        if not metadata.num_row_groups:
            return np.zeros(self.width)
        group, types = metadata.row_group(0), metadata.schema.to_arrow_schema().types
        parts = map(group.column, range(group.num_columns))
        sizes = np.array([each.total_uncompressed_size for each in parts])
        pages = size_of_pages(sizes, group.num_rows)
        places = np.repeat(np.arange(len(types)), list(map(_leaves, types)))
        return np.asarray(np.bincount(places, pages, self.width))

    @cached_property
    def widest(self) -> int:
        """How many attributes one thread can read, whichever they are. One of long text, which is
        read alone or with a few, does not narrow the rest."""
        usual = np.sort(np.minimum(self._bytes, PAGE_COPIES * PAGE_BYTES))[::-1]
        fitting = int((usual.cumsum() <= self.budget.pages).sum())
        return fitting if fitting == self.width else max(fitting - OTHER_COLUMNS, 1)

    def threads(self, needs: Needs) -> int:
        """How many can scan the files themselves, or 0 if copies would take less."""
        sizes = self._bytes[needs.positions]
        if sizes.sum() <= self.budget.pages:
            return min(int(self.budget.pages // max(sizes.sum(), 1)), self.most_threads)
        if len(sizes) > self.widest + OTHER_COLUMNS:
            return 0
        self.budget.for_pages(sizes.sum())
        return 1

    def copied(self, needs: Needs, write: Callable[..., str]) -> Query:
        """`source`, from strips of columns. Those of the whole table serve later queries too.
        `write` puts a query's rows in a file."""
        strips = {} if needs.first_rows else self._strips
        lacking = [position for position in needs.positions if position not in strips]
        step = max(1, self.widest // 2)
        for start in range(0, len(lacking), step):
            own = lacking[start : start + step]
            strip = tables.strip(needs._replace(positions=own, row_key=not strips))
            strips |= dict.fromkeys(own, write(strip, row_group_size=STRIP_ROWS))
        keyed = [next(iter(strips.values()))] if needs.row_key else []
        paths = dict.fromkeys([*keyed, *(strips[position] for position in needs.positions)])
        return tables.positional_join(list(paths), needs)


def _leaves(arrow_type: Any) -> int:
    stored = getattr(arrow_type, "storage_type", arrow_type)
    return sum(_leaves(stored.field(place).type) for place in range(stored.num_fields)) or 1
