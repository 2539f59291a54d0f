"""The DuckDB engine. It creates nothing in a connection's catalog, changes no user's setting, and
keeps a scan of wide Parquet within a memory limit."""

from __future__ import annotations

import logging
import math
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rsql import limits
from rsql.encoding.attribute import Floats
from rsql.encoding.columns import canonical_frame
from rsql.engine.queries import tables
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.syntax import Query, columns, pipeline, select
from rsql.engine.queries.tables import Needs
from rsql.errors import closed_table
from rsql.io.connection import T, connect, free_memory, run, thread_count
from rsql.io.source import ArrowScan, ParquetScan, RelationScan, Source
from rsql.io.workspace import Frame, gathered
from rsql.memory import PAGE_BYTES, PAGE_COPIES, Budget, size_of_pages

log = logging.getLogger("rsql.sql")

INPUT = "rsql_input"
BATCH_ROWS = 512  # Batches are small, since a row may hold long text.
# Beside its attributes, a query reads the target, weights, and a group or a time.
OTHER_COLUMNS = 4
STRIP_ROWS = 4096
# Each thread holds a whole row group while it writes.
GROUP_ROWS, GROUP_CELLS = 122_880, 3_000_000


class DuckDBEngine:
    dialect: Dialect = DUCKDB

    def __init__(self, source: Source) -> None:
        self._scan, self._width = source.scan, len(source.columns)
        self._workspace = source.workspace
        self.budget = self._workspace.budget
        self._stored: dict[str, str] = {}
        self._is_closed, self.n_queries = False, 0
        self._names = {column.alias: column.name for column in source.columns}
        self._connection: Any = source.connection
        if self._connection is None and not isinstance(self._scan, RelationScan):
            self._connection = connect(self._workspace)
        self._most_threads = self._threads = (
            thread_count(self._connection) if self.budget.is_set else 0
        )
        self._wide = self._guard()

    def _guard(self) -> WideParquet | None:
        if not (self.budget.is_set and isinstance(self._scan, ParquetScan)):
            return None
        return WideParquet(self._scan.paths[0], self._width, self.budget, self._most_threads)

    @property
    def widest_scan(self) -> int:
        return self._wide.widest if self._wide else limits.MAX_COLUMNS

    @property
    def scans_are_cheap(self) -> bool:
        scan = self._scan
        is_at_hand = (
            scan.in_memory if isinstance(scan, ArrowScan) else isinstance(scan, ParquetScan)
        )
        return is_at_hand and self._width <= limits.NARROW

    def fetch(self, query: Query) -> pl.DataFrame:
        relation, sql = self._bind(query)
        return self._run(lambda: _as_frame(relation().to_arrow_table()), sql)

    def fetch_rows(self, query: Query, most_bytes: int | None = None) -> tuple[Frame, bool]:
        if most_bytes is None and not self.budget.is_set:  # Fetching all at once is quicker.
            return canonical_frame(self.fetch(query)), True
        (relation, sql), size = self._bind(query), 0

        def parts() -> Iterator[pl.DataFrame]:
            nonlocal size
            with relation().to_arrow_reader(BATCH_ROWS) as reader:
                batches, start = [], 0
                for batch in reader:
                    batches.append(batch)
                    if (size := size + batch.nbytes) > (most_bytes or math.inf):
                        break
                    if size - start > self.budget.rows:
                        yield canonical_frame(pl.DataFrame(pa.Table.from_batches(batches)))
                        batches, start = [], size
                yield canonical_frame(pl.DataFrame(pa.Table.from_batches(batches, reader.schema)))

        frame = self._run(lambda: gathered(parts(), self.budget.rows), sql)
        return frame, size <= (most_bytes or math.inf)

    def store(self, rows: Query | pl.DataFrame) -> str:
        if isinstance(rows, pl.DataFrame):
            rows.write_parquet(path := self._workspace.new_path(), compression="uncompressed")
        else:
            path = self._write(rows, row_group_size=_group_rows(rows))
        return self._keep(path)

    def adopt(self, other: DuckDBEngine, name: str) -> str:
        """The file moves, since a lazy result keeps only this engine's folder."""
        os.replace(other._stored[name], path := self._workspace.new_path())
        return self._keep(path)

    def snapshot(self, query: Query) -> ParquetScan:
        return ParquetScan([self._write(query, row_group_size=_group_rows(query))])

    def _keep(self, path: str) -> str:
        name = f"stored_{len(self._stored)}"
        self._stored[name] = path
        return name

    def lazy(self, query: Query, names: Sequence[str]) -> Any:
        relation, sql = self._bind(query)
        result = self._run(relation, sql)
        # A derived relation keeps this one alive, and this one the files that it reads.
        self._workspace.is_lent = True
        weakref.finalize(result, id, self)
        return result

    def materialize(self) -> None:
        scan = self._scan
        is_compact = isinstance(scan, ParquetScan) and not scan.is_scattered
        if is_compact or (isinstance(scan, ArrowScan) and scan.in_memory):
            return
        path = self._write(select(columns(f"c{p}" for p in range(self._width)), "source"))
        if isinstance(scan, RelationScan) and self._connection is None:
            self._connection = connect(self._workspace)
        self._scan = ParquetScan([path])
        self._wide = self._guard()

    def close(self) -> None:
        # Dropped, not closed: a lazy result or the user may still hold it.
        self._connection, self._is_closed = None, True

    def _run(self, work: Callable[[], T], sql: str | None = None) -> T:
        self.n_queries += 1
        result = run(work, self._connection, self._workspace.progress, sql, self._names)
        if self.budget.is_set:
            free_memory(self._connection, self.budget)
        return result

    def _write(self, query: Query, **options: int) -> str:
        path, (relation, sql) = self._workspace.new_path(), self._bind(query)
        self._run(lambda: relation().to_parquet(path, **options), sql)
        return path

    def _parquet_source(self, scan: ParquetScan, needs: tables.Needs) -> Query:
        if scan.fetcher and (path := scan.fetcher.file_with(needs.positions)) != scan.paths[0]:
            self._scan = scan = replace(scan, paths=[path])
            self._wide = self._guard()
        origin = tables.parquet(scan.paths, union=scan.union)
        source = tables.parquet_source(origin, self._width, needs, scan.folders)
        if self._wide:
            if not (threads := self._wide.threads(needs)):
                source = self._wide.copied(needs, self._write)
            if (threads := max(threads, 1)) != self._threads:
                self._connection.execute(f"SET threads = {threads}")
                self._threads = threads
        return source

    def _bind(self, query: Query) -> tuple[Callable[[], Any], str]:
        """A function that makes the query's relation, and the query's SQL."""
        if self._is_closed:
            raise closed_table()
        if self.budget.is_set:
            self.budget.for_query(sum(1 for _ in query.walk()))
        needs, scan, relation = tables.needs(query), self._scan, None
        # Any others are summaries, which a step of the query joins on.
        needs = needs._replace(positions=[each for each in needs.positions if each < self._width])
        definitions = {
            name: tables.everything(tables.parquet([path]))
            for name, path in self._stored.items()
            if name in needs.tables
        }
        # Keys start at 0 as in a file, so that `materialize` changes no sample.
        counter = "ROW_NUMBER() OVER () - 1" if needs.row_key else None
        if "source" not in needs.tables and self._connection is not None:
            pass
        elif isinstance(scan, ParquetScan):
            definitions["source"] = self._parquet_source(scan, needs)
        elif isinstance(scan, RelationScan):
            relation = scan.relation
            definitions["source"] = tables.by_position(INPUT, needs.positions, counter)
        else:
            assert isinstance(scan, ArrowScan)
            data = scan.project(needs.positions or [0], needs.row_key, needs.first_rows)
            relation = self._run(lambda: self._connection.from_arrow(data))
            definitions["source"] = tables.everything(INPUT, None if scan.in_memory else counter)
        sql = self.dialect.render(pipeline(definitions, query))
        log.debug("%s", sql)
        if relation is None:
            return partial(self._connection.sql, sql), sql
        # `query` makes a view and drops it. An interrupt would leave that behind, so none is sent.
        bound = run(
            partial(relation.query, INPUT, sql), None, self._workspace.progress, sql, self._names
        )
        return lambda: bound, sql


@dataclass
class WideParquet:
    """Each thread holds a page or two of every column that it reads, which DuckDB neither counts
    nor spills. So a wide query gets fewer threads or, if one is too many, reads copies with small
    pages. `path` is one of the files, and `width` the number of the source's columns."""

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


def _group_rows(query: Query) -> int:
    return max(min(GROUP_ROWS, GROUP_CELLS // len(query.expressions)), STRIP_ROWS)


def _leaves(arrow_type: Any) -> int:
    stored = getattr(arrow_type, "storage_type", arrow_type)
    return sum(_leaves(stored.field(place).type) for place in range(stored.num_fields)) or 1


def _as_frame(table: Any) -> pl.DataFrame:
    """Polars takes no intervals. The only ones that are fetched are predictions, which have no
    months or days, and so are the second half of each one's 16 bytes."""
    for place, each in enumerate(table.schema):
        if pa.types.is_interval(each.type):
            halves = np.frombuffer(table[place].combine_chunks().buffers()[1] or b"", np.int64)
            durations = pa.array(halves[1::2][: len(table)] // 1000, pa.duration("us"))
            table = table.set_column(place, each.name, durations)
    return pl.DataFrame(table)
