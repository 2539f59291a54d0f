"""The boundary to whatever runs SQL. An engine knows no mathematics."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl

from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.syntax import Query
from rsql.io.source import Scan
from rsql.io.workspace import Frame
from rsql.memory import Budget


class Engine(Protocol):
    """Runs queries that read `source` (see `queries`) and the tables that it has stored."""

    dialect: Dialect
    budget: Budget
    n_queries: int  # After each query that it counts, a change of the source could go unseen.

    @property
    def scans_are_cheap(self) -> bool:
        """Whether a scan costs little beyond the columns that it reads."""

    @property
    def widest_scan(self) -> int:
        """How many of the source's columns a query should read at most, beside the target's."""

    def fetch(self, query: Query) -> pl.DataFrame:
        """Run a query whose result is small."""

    def fetch_rows(self, query: Query, most_bytes: int | None = None) -> tuple[Frame, bool]:
        """The result's first rows as canonical values, up to about that size, and whether they
        are all of it."""

    def store(self, rows: Query | pl.DataFrame) -> str:
        """Keep rows in the engine until it closes, and return the name of their table."""

    def adopt(self, other: Any, name: str) -> str:
        """Take over a table that another engine of this kind has stored, under a new name."""

    def snapshot(self, query: Query) -> Scan:
        """The query's rows, computed once and in their order, as those of a new source."""

    def lazy(self, query: Query, names: Sequence[str]) -> Any:
        """The engine's own lazy result, with these column names. It outlives `close`."""

    def materialize(self) -> None:
        """Prepare for many passes: make them cheap, and `row_key` the same in each."""

    def close(self) -> None: ...
