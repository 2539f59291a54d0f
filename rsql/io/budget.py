"""How `memory_limit` is shared out. It decides where things are kept, and never an answer."""

import math
import re
from dataclasses import dataclass

from rsql.errors import RsqlError

MB = 1_000_000
SMALLEST_LIMIT = 100 * MB
# The process may pass the limit by this much, of which Python and the libraries take most.
ALLOWANCE, LIBRARIES = 300 * MB, 230 * MB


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
        return 0.7 * self.limit

    @property
    def pages(self) -> float:
        """For the pages of Parquet that a scan has open, which DuckDB does not count."""
        return 0.45 * self.limit

    @property
    def rows(self) -> float:
        """For one set of rows in Python, such as a sample. A larger one is kept on disk."""
        return self.limit / 24

    @property
    def spare(self) -> float:
        """The most that Python may use at once, while DuckDB rests."""
        return self.limit + ALLOWANCE - LIBRARIES

    def require(self, size: float, purpose: str, remedy: str) -> None:
        """Refuse work that needs so much at once, unless it is spare."""
        if size > self.spare:
            least = 100 * math.ceil((size + LIBRARIES - ALLOWANCE) / (100 * MB))
            raise self.refusal(purpose, remedy, f" to '{least}MB' or more")

    def refusal(self, purpose: str, remedy: str, how_far: str = "") -> RsqlError:
        return RsqlError(
            f"There is too little memory for {purpose}. Raise memory_limit{how_far}, or {remedy}."
        )
