"""The Spark engine. It uses the frame's own session, classic or Connect, and makes no view."""

import logging
import re
import secrets
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import polars as pl
from pyspark.errors import PySparkException
from pyspark.sql import functions

from rsql import limits
from rsql.encoding.columns import canonical_frame
from rsql.engine.queries import tables
from rsql.engine.queries.dialects import SPARK, Dialect
from rsql.engine.queries.syntax import Query, pipeline
from rsql.errors import RsqlError, closed_table, first_line
from rsql.io.source import SparkScan
from rsql.io.workspace import Frame
from rsql.memory import Budget

T = TypeVar("T")
log = logging.getLogger("rsql.sql")

_TYPES: dict[Any, str] = {pl.String: "string", pl.Float64: "double", pl.Int64: "bigint"}


class SparkEngine:
    dialect: Dialect = SPARK
    budget = Budget()
    widest_scan = limits.MAX_COLUMNS
    n_queries = 0  # A recount costs a job, and Spark itself fails when its files are replaced.

    def __init__(self, frame: Any) -> None:
        self._session = frame.sparkSession
        aliased = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
        # The same in every pass, and after a lost executor, if the frame is deterministic.
        self._tables = {
            "source": aliased.withColumn("row_key", functions.monotonically_increasing_id())
        }

    @cached_property
    def scans_are_cheap(self) -> bool:
        """Columnar files can be counted a few columns at a time. Anything else is read once."""
        source = self._tables["source"]
        files = _guarded(source.inputFiles) if len(source.columns) <= limits.NARROW else []
        return bool(files) and all(name.endswith((".parquet", ".orc")) for name in files)

    def fetch(self, query: Query) -> pl.DataFrame:
        return _guarded(lambda: pl.DataFrame(self._frame(query).toArrow()))

    def fetch_rows(self, query: Query, most_bytes: int | None = None) -> tuple[Frame, bool]:
        """Spark has a bound of its own, `maxResultSize`."""
        return canonical_frame(self.fetch(query)).rechunk(), True

    def store(self, rows: Query | pl.DataFrame) -> str:
        """A query is kept as a plan and computed where it is used, so that nothing is cached."""
        if isinstance(rows, pl.DataFrame):
            schema = ", ".join(
                f"{name} {_TYPES[dtype.base_type()]}" for name, dtype in rows.schema.items()
            )
            frame = self._session.createDataFrame(
                rows.to_arrow(compat_level=pl.CompatLevel.oldest()), schema
            )
        else:
            frame = self._frame(rows)
        return self._keep(frame)

    def adopt(self, other: "SparkEngine", name: str) -> str:
        return self._keep(other._tables[name])

    def snapshot(self, query: Query) -> SparkScan:
        """Without a checkpoint, each pass would repeat the joins, and shuffle the rows anew."""
        return SparkScan(_guarded(self._frame(query).localCheckpoint))

    def _keep(self, frame: Any) -> str:
        name = f"stored_{len(self._tables)}"
        self._tables[name] = frame
        return name

    def lazy(self, query: Query, names: Sequence[str]) -> Any:
        """Names are given apart from the SQL, in which Spark would expand `${name}`."""
        return self._frame(tables.without_names(query)).toDF(*names)

    def _frame(self, query: Query) -> Any:
        if not self._tables:
            raise closed_table()
        needs = tables.needs(query)
        frames = {name: frame for name, frame in self._tables.items() if name in needs.tables}
        # It would keep filters from being pushed down.
        if "source" in frames and not needs.row_key:
            frames["source"] = frames["source"].drop("row_key")
        # Spark puts each frame at its {name}, so every other brace must be doubled.
        marker = f"frame_{secrets.token_hex(8)}_"
        steps = {name: tables.everything(marker + name) for name in frames}
        sql = self.dialect.render(pipeline(steps, query))
        log.debug("%s", sql)
        template = re.sub(rf"{marker}(\w+)", r"{\1}", sql.replace("{", "{{").replace("}", "}}"))
        return _guarded(lambda: self._session.sql(template, **frames), sql)

    def materialize(self) -> None:
        """Caching is the user's choice."""

    def close(self) -> None:
        self._tables = {}


def _guarded(work: Callable[[], T], sql: str | None = None) -> T:
    try:
        return work()
    except Exception as error:
        if not isinstance(error, PySparkException) and "py4j" not in type(error).__module__:
            raise
        raise RsqlError(
            f"Spark failed: {first_line(error)} Check that the session is running, and that the "
            "frame can be computed.",
            sql=sql,
        ) from error
