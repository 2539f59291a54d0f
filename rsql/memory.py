"""How `memory_limit` is shared out, and every estimate of what a step needs.

A share decides where things are kept, and never an answer. A step whose arrays grow with the
values, the classes or the columns asks for room first. The bytes here are measured peaks: after
changing such a step, run the benchmark group `bounded`.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rsql import limits
from rsql.encoding.attribute import AttributeSet, Floats
from rsql.errors import RsqlError, too_many_cells
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Counts
from rsql.stats.tally import Tallies, Tally

MB = 1_000_000
SMALLEST_LIMIT = 100 * MB
# The process may pass the limit by this much, of which Python and the libraries take most.
ALLOWANCE, LIBRARIES = 300 * MB, 230 * MB
ENGINE_SHARE = 0.7
# A cell of counts takes this much when it is kept, while its attribute is scored, and on its way
# from the engine.
COUNT_BYTES, SCORED_CELL_BYTES = 24, 340
FETCHED_CELL_BYTES = 160
# All that is known of a column takes this much, and more in a text file that is spooled.
COLUMN_BYTES, SPOOLED_COLUMN_BYTES = 12_000, 36_000
# A number takes 8 bytes. Polars points at each text with 16, which its own estimate leaves out.
NUMBER_BYTES, POINTER_BYTES = 8, 16
# Choosing among models compares several arrays of a sample's rows by the classes.
SCORE_BYTES = 36
# Nearest neighbours keep a place and a mark for each cell.
POINT_BYTES = 16
# Each node of a query takes this much, in a plan and vectors that DuckDB does not count.
NODE_BYTES = 3_500
# With less of its memory for each thread, DuckDB fails where it could have spilled.
THREAD_BYTES = 100 * MB
# Parquet's writers end a page, and a dictionary, at about a megabyte, but look only every so many
# rows. A reader holds it both packed and unpacked.
PAGE_BYTES, PAGE_ROWS, PAGE_COPIES = 2 * MB, 1024, 1.7
# Each byte of a packed workbook, and each character of a JSON document, becomes this many.
WORKBOOK_BYTES, DOCUMENT_BYTES = 30, 12
FEWER_VALUES = "exclude the columns with the most or the longest values"


@dataclass(frozen=True)
class Budget:
    """Every size is in bytes, and infinite if there is no limit. `kept` is what Python already
    holds, even while DuckDB runs. Each method `for_…` refuses a step that would not fit."""

    limit: float = math.inf
    kept: float = 0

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
        """DuckDB counts this share, spills past it, and gives it back after each query."""
        return ENGINE_SHARE * self.limit

    @property
    def pages(self) -> float:
        """This share holds the pages of Parquet that a scan has open. DuckDB counts none."""
        return 0.45 * self.limit

    @property
    def rows(self) -> float:
        """This share holds one set of rows in Python. A larger one is kept on disk."""
        return self.limit / 24

    @property
    def text(self) -> float:
        """This share holds the cells of a text file that wait for their types."""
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
        slack, kept = ALLOWANCE - LIBRARIES, kept + self.kept
        least = max(kept + size - slack, (kept - slack) / (1 - ENGINE_SHARE))
        if least > self.limit:
            enough = 100 * math.ceil(least / (100 * MB))
            raise self.refusal(purpose, remedy, f" to '{enough}MB' or more")

    @property
    def threads(self) -> int:
        return max(1, int(self.engine // THREAD_BYTES))

    @property
    def document_characters(self) -> int | None:
        """The most JSON that may be parsed at once."""
        return int(self.spare / DOCUMENT_BYTES) if self.is_set else None

    def beside(self, counts: Counts) -> "Budget":
        return replace(self, kept=_size_of_counts(counts))

    def for_columns(self, count: int, *, spooled: bool = False) -> None:
        size = count * (SPOOLED_COLUMN_BYTES if spooled else COLUMN_BYTES)
        self.require(size, f"{count:,} columns", "split them among several tables")

    def for_workbook(self, name: str, packed: int) -> None:
        purpose = f"{name!r}, which is read whole"
        self.require(WORKBOOK_BYTES * packed, purpose, "save the sheet as CSV")

    def for_arrow_batch(self, name: str, size: float) -> None:
        """Part of it is held twice while it is unpacked."""
        self.require(1.5 * size, f"a batch of {name!r}", "save it as Parquet")

    def for_query(self, nodes: int) -> None:
        self.require(NODE_BYTES * nodes, "so large a query", "use fewer attributes or classes")

    def for_pages(self, size: float) -> None:
        self.require(size, "reading such long text", "exclude its column")

    def for_labels(self, name: str, size: float) -> None:
        """Fetched text is copied twice on its way."""
        self.require(3 * size, f"the text of {name!r}", "exclude it")

    def beside_tally(self, tally: Tally) -> "Budget":
        """Each tally is counted twice, since its counts are still to be made from it."""
        more = replace(self, kept=self.kept + _size_of_tally(tally))
        more.require(0, "the counts", FEWER_VALUES, kept=more.kept)
        return more

    def for_cells(self, cells: int) -> None:
        self.require(0, "the counts", FEWER_VALUES, kept=COUNT_BYTES * cells)

    def for_counts(self, counts: Counts) -> None:
        largest = max(len(cells.counts) for cells in counts.cells)
        size = COUNT_BYTES * counts.n_cells + SCORED_CELL_BYTES * largest
        self.beside(counts).require(size, "the counts", FEWER_VALUES)

    def for_counted_model(self, contributions: int) -> None:
        size = NUMBER_BYTES * contributions
        self.require(2 * size, "the model", FEWER_VALUES, kept=size)

    def for_tuning(self, rows: int, classes: int) -> None:
        self.require(2 * SCORE_BYTES * rows * classes, "tuning to the costs", "use fewer classes")

    def for_inner_folds(self, counts: Counts, rows: int, folds: int, few_cells: int) -> None:
        """A fold keeps all of an attribute's cells if they are few, and else those of its rows."""
        sizes, scores = [len(cells.counts) for cells in counts.cells], rows * len(counts.classes)
        kept = sum(min(folds * size, max(folds * few_cells, scores)) for size in sizes)
        size = SCORE_BYTES * scores + 55 * kept + 400 * max(sizes, default=0)
        self.require(size, "choosing the attributes", "give top or attributes")

    def for_neighbors(self, rows: int, width: int, classes: int) -> None:
        size = 2 * rows * (POINT_BYTES * width + NUMBER_BYTES * classes)
        self.require(size, "nearest neighbours", "use fit")

    def for_additive_model(
        self, rows: int, outputs: int, attributes: AttributeSet, fits: int = 1
    ) -> None:
        """A fit under way has seven arrays of rows by outputs, and eight of cells by outputs. Each
        of so many `fits` keeps two more of those."""
        cells = sum(attribute.size for attribute in attributes)
        size = NUMBER_BYTES * outputs * (7 * rows + (8 + 2 * fits) * cells)
        self.require(size, "the additive model", f"use fewer classes, or {FEWER_VALUES}")

    def for_selection(self, rows: int, outputs: int, attributes: AttributeSet) -> None:
        """It keeps about ten fits at once."""
        self.for_additive_model(rows, outputs, attributes, fits=10)

    def for_validation(
        self, tallies: Tallies, sizes: Sequence[float], n_folds: int, growth: float
    ) -> None:
        """Every fold's models are kept until all are tested. `sizes` are those of the folds so far.
        The rest are taken to be like the latest, times `growth`."""
        held = [x for x in tallies if isinstance(x, Tally)] if isinstance(tallies, list) else []
        models = sum(sizes) + (n_folds + 1 - len(sizes)) * growth * sizes[-1]
        kept = sum(map(_size_of_tally, held)) + self.kept + models
        self.require(0, "validation", f"use fewer folds, or {FEWER_VALUES}", kept=kept)

    def refusal(self, purpose: str, remedy: str, how_far: str = "") -> RsqlError:
        return RsqlError(
            f"There is too little memory for {purpose}. Raise memory_limit{how_far}, or {remedy}."
        )


def size_of_form(form: AdditiveForm) -> int:
    """Beside its contributions, each cell has its code, its rows, and what points at its symbol."""
    return sum(t.contributions.nbytes + 3 * NUMBER_BYTES * len(t.values) for t in form.terms)


def size_of_text(characters: float, cells: int) -> float:
    return characters + POINTER_BYTES * cells


def size_of_pages(chunks: Floats, rows: int) -> Floats:
    """What reading each column of a Parquet file takes, from its size in a row group."""
    return PAGE_COPIES * np.minimum(chunks, PAGE_BYTES + chunks * PAGE_ROWS / max(rows, 1))


def _size_of_values(values: pl.Series) -> float:
    return size_of_text(values.estimated_size(), len(values) if values.dtype == pl.String else 0)


def _size_of_counts(counts: Counts) -> float:
    attributes = {attribute for subset in counts.subsets for attribute in subset}
    return COUNT_BYTES * counts.n_cells + sum(_size_of_values(x.symbols) for x in attributes)


def _size_of_tally(tally: Tally) -> float:
    arrays = (tally.codes, tally.classes, tally.folds, tally.counts)
    return _size_of_values(tally.values) + sum(each.nbytes for each in arrays)
