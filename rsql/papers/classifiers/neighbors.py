"""Significance-weighted k-nearest neighbours (Ahmad and Dey, section 5.1)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits, memory
from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import Attribute, Codes, Floats, as_doubles
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import RsqlError
from rsql.papers.classifiers.likelihood import LikelihoodLearner
from rsql.scoring.form import winners
from rsql.scoring.routes import TIE
from rsql.stats.outcome import Outcome, class_results

BLOCK_CELLS = 250_000
FARTHEST = 1e6  # An infinity stands so many training ranges away.


class Points(NamedTuple):
    """A symbol, a missing cell or a special value has a mark above 0, and lies 1 from any value
    with another. The rest have `places`."""

    places: Floats
    marks: Codes


@dataclass(frozen=True, eq=False)
class Space:
    """Training rows under the distance sqrt(Σ (σ · (x - y))²). A number is scaled by its range."""

    attributes: Sequence[Attribute]
    are_numbers: Sequence[bool]
    weights: Floats
    rows: Rows
    classes: Classes
    k: int
    link = None

    @property
    def target(self) -> Classes:
        return self.classes

    @property
    def columns(self) -> list[Column]:
        return [attribute.column for attribute in self.attributes]

    @cached_property
    def _points(self) -> list[Points]:
        return self._place([self.rows.values(a.column) for a in self.attributes])

    def _place(self, values: Sequence[pl.Series]) -> list[Points]:
        placed = []
        for attribute, is_number, series in zip(
            self.attributes, self.are_numbers, values, strict=True
        ):
            if not is_number:
                placed.append(Points(np.zeros(len(series)), attribute.encode(series) + 1))
                continue
            known = as_doubles(self.rows.values(attribute.column))
            finite = known[np.isfinite(known) & ~np.isin(known, attribute.specials)] / 2
            low, span = (finite.min(), np.ptp(finite)) if len(finite) else (0, 0)
            numbers = as_doubles(series)
            marks = np.isnan(numbers).astype(np.int64)
            for mark, special in enumerate(attribute.specials, 2):
                marks[numbers == special] = mark
            scaled = np.clip((numbers / 2 - low) / (span or 0.5), -FARTHEST, FARTHEST)
            placed.append(Points(scaled, marks))
        return placed

    def votes(self, values: Sequence[pl.Series], count: int) -> Floats:
        """Rows by classes: each class's share of the vote. All rows at the k-th distance vote."""
        if count * len(self.rows) * len(self.attributes) > limits.MAX_NEIGHBOR_COMPARISONS:
            raise RsqlError(
                f"Comparing {count:,} rows with {len(self.rows):,} on {len(self.attributes):,} "
                f"attributes is past the limit of {limits.MAX_NEIGHBOR_COMPARISONS:,} "
                "comparisons. Use fewer rows or attributes, or use fit."
            )
        votes = np.zeros((count, len(self.classes)))
        k = min(self.k, len(self.rows))
        for start, squares in self._distances(self._place(values), count):
            nearest = np.argpartition(squares, k - 1, axis=1)[:, :k]
            block = np.arange(len(squares))
            nearest = nearest[block[:, None], squares[block[:, None], nearest].argsort(axis=1)]
            last = (self.rows.weights[nearest].cumsum(axis=1) < self.k).sum(axis=1).clip(0, k - 1)
            reach = (np.sqrt(squares[block, nearest[block, last]]) + TIE) ** 2
            asking, voters = np.nonzero(squares <= reach[:, None])
            np.add.at(votes, (start + asking, self.rows.labels[voters]), self.rows.weights[voters])
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def _distances(self, asked: list[Points], count: int) -> Iterator[tuple[int, Floats]]:
        step = max(1, BLOCK_CELLS // len(self.rows))
        for start in range(0, count, step):
            squares = np.zeros((min(step, count - start), len(self.rows)))
            for is_number, weight, new, known in zip(
                self.are_numbers, self.weights, asked, self._points, strict=True
            ):
                block = slice(start, start + step)
                places, marks = new.places[block, None], new.marks[block, None]
                apart = (places - known.places) ** 2 if is_number else marks != known.marks
                if is_number and (marks.any() or known.marks.any()):
                    apart = np.where(marks | known.marks, marks != known.marks, apart)
                squares += weight**2 * apart
            yield start, squares

    def results(
        self, fold: int, values: Sequence[pl.Series], labels: pl.Series, weights: Codes
    ) -> pl.DataFrame:
        votes, own = self.votes(values, len(labels)), self.classes.encode(labels)
        return class_results(fold, labels, own, weights, votes, winners(votes, self.classes))


@dataclass(frozen=True, eq=False)
class NeighborLearner:
    """The fields are the options of `DecisionTable.fit_neighbors`."""

    dataset: Dataset
    k: int = 5
    weighted: bool = True
    selection: str = "all"
    top: int | None = None
    attributes: object = None
    rank_by: str = "significance"
    missing: str = "value"
    costs = None

    def __post_init__(self) -> None:
        checks.choice("selection", self.selection, ("all", "paper"))
        _ = checks.whole("k", self.k, 1), checks.flag("weighted", self.weighted), self._selector
        remedy = "Use fit, or collect a sample to Polars."
        self.dataset.session.refuse_spark("Nearest neighbours are", remedy)
        rows, width = self.dataset.stored_rows, len(self.dataset.attributes)
        if rows > limits.MAX_NEIGHBOR_ROWS or rows * width > limits.MAX_NEIGHBOR_CELLS:
            raise RsqlError(
                f"Nearest neighbours keep every row, up to {limits.MAX_NEIGHBOR_ROWS:,} rows and "
                f"{limits.MAX_NEIGHBOR_CELLS:,} cells; this table has {rows:,} rows of "
                f"{width:,} attributes. Use fit, or give a sample."
            )
        self.dataset.room.for_neighbors(rows, width, len(self.dataset.classes))

    @cached_property
    def _selector(self) -> LikelihoodLearner:
        options = self.selection, self.top, self.attributes, self.rank_by, self.missing
        return LikelihoodLearner(self.dataset, *options)

    def fit(self, training: TrainingSet) -> Fit[Space]:
        scored, choice = self._selector.select(training, None, [])
        chosen, binning = sorted(choice.subsets), self.dataset.choices.binning
        attributes = [scored.counts.subsets[index][0] for index in chosen]
        weights = scored.table["significance"].to_numpy()[chosen] ** bool(self.weighted)
        # With no bins at all, numbers are still numbers here.
        are_numbers = [
            a.edges is not None or (binning.bins is None and binning.may_cut(a.column))
            for a in attributes
        ]
        rows = training.sample(0, self.dataset.stored_rows)
        return Fit(Space(attributes, are_numbers, weights, rows, training.classes, int(self.k)))

    def size_of(self, model: Space) -> float:
        return memory.POINT_BYTES * len(model.rows) * len(model.attributes)

    def test(self, models: Mapping[int, Space], backend: Backend) -> Outcome:
        columns = [attribute.column for attribute in self.dataset.attributes]
        rows = backend.sample(columns, 0, self.dataset.stored_rows)
        parts = []
        for fold, space in models.items():
            tested = rows.in_fold(fold)
            values, labels = (
                map(tested.values, space.columns),
                rows.classes.symbols.gather(tested.labels),
            )
            parts.append(space.results(fold, list(values), labels, tested.weights))
        return Outcome.of(parts)
