"""How `memory_limit` is shared out. It decides where things are kept, and never an answer."""

import math
import re
from dataclasses import dataclass

from rsql import limits
from rsql.errors import RsqlError, too_many_cells

MB = 1_000_000
SMALLEST_LIMIT = 100 * MB
# The process may pass the limit by this much, of which Python and the libraries take most.
ALLOWANCE, LIBRARIES = 300 * MB, 230 * MB
ENGINE_SHARE = 0.7
# What a cell of counts takes on its way from the engine.
FETCHED_CELL_BYTES = 160
# For all that is known of a column, and for one of a text file that is spooled.
COLUMN_BYTES, SPOOLED_COLUMN_BYTES = 12_000, 36_000
FEWER_VALUES = "exclude the columns with the most or the longest values"


@dataclass(frozen=True)
class Budget:
    """Every size is in bytes, and infinite if there is no limit."""

    limit: float = math.inf

    @staticmethod
    def of(memory_limit: str | int | None) -> "Budget":
        if memory_limit is None:
            return Budget()
        size = r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*"
        if not (match := re.fullmatch(size, str(memory_limit).lower())):
            raise RsqlError(
                f"memory_limit={memory_limit!r} is not a size. Write it like '500MB' or '4GB'."
            )
        amount, unit, binary = match.groups()
        limit = float(amount) * (1024 if binary else 1000) ** " kmgt".index(unit or " ")
        if limit < SMALLEST_LIMIT:
            raise RsqlError(
                f"memory_limit={memory_limit!r} is too little memory. Give at least '100MB'."
            )
        return Budget(limit)

    @property
    def is_set(self) -> bool:
        return self.limit < math.inf

    @property
    def is_roomy(self) -> bool:
        """Whether there is memory to spare for what only saves time."""
        return self.limit >= 1000 * MB

    @property
    def engine(self) -> float:
        """For what DuckDB counts, and spills to disk. It gives this back after each query."""
        return ENGINE_SHARE * self.limit

    @property
    def pages(self) -> float:
        """For the pages of Parquet that a scan has open, which DuckDB does not count."""
        return 0.45 * self.limit

    @property
    def rows(self) -> float:
        """For one set of rows in Python, such as a sample. A larger one is kept on disk."""
        return self.limit / 24

    @property
    def text(self) -> float:
        """For the cells of a text file that wait for their types. More are spooled."""
        return self.spare / 4

    @property
    def spare(self) -> float:
        """The most that Python may use at once, while DuckDB rests."""
        return self.limit + ALLOWANCE - LIBRARIES

    @property
    def cells(self) -> int:
        """The most cells of counts that one request may fetch."""
        return int(min(limits.MAX_CELLS, self.spare / FETCHED_CELL_BYTES))

    def too_many_cells(self) -> RsqlError:
        if self.cells == limits.MAX_CELLS:
            return too_many_cells(self.cells)
        purpose = f"over {self.cells:,} cells of counts"
        how_far = f", which allows up to {limits.MAX_CELLS:,} cells"
        return self.refusal(purpose, FEWER_VALUES, how_far)

    def require(self, size: float, purpose: str, remedy: str, *, kept: float = 0) -> None:
        """Refuse work that needs `size` for a while, beside what is `kept` even as DuckDB runs."""
        slack = ALLOWANCE - LIBRARIES
        least = max(kept + size - slack, (kept - slack) / (1 - ENGINE_SHARE))
        if least > self.limit:
            enough = 100 * math.ceil(least / (100 * MB))
            raise self.refusal(purpose, remedy, f" to '{enough}MB' or more")

    def require_width(self, columns: int, each: int = COLUMN_BYTES) -> None:
        self.require(columns * each, f"{columns:,} columns", "split them among several tables")

    def refusal(self, purpose: str, remedy: str, how_far: str = "") -> RsqlError:
        return RsqlError(
            f"There is too little memory for {purpose}. Raise memory_limit{how_far}, or {remedy}."
        )
