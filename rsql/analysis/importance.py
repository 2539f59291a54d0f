"""Importance (ours): the share of the uncertainty about the target that a column removes alone.

σ weighs a value seen once as much as one seen a million times. Here each row is predicted from the
other rows that have its value, shrunk toward the average, so a rare value earns nothing. Rows of
the same subject, or of the same stretch of time, do not count among the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql._util.ordering import best_first
from rsql.analysis.directions import class_direction, number_direction
from rsql.analysis.information import (
    Sample,
    class_information,
    information_value,
    number_information,
)
from rsql.analysis.rates import Rates
from rsql.data.choices import NESTED
from rsql.data.dataset import Dataset
from rsql.data.dependence import STRETCHES, Dependence
from rsql.data.timing import names_periods
from rsql.encoding.attribute import MISSING, Attribute, Floats, as_doubles
from rsql.encoding.columns import Kind
from rsql.encoding.readings import Has
from rsql.engine.protocols import Backend
from rsql.notes import Note, NoteKind
from rsql.papers.significance.result import giveaways, leak_notes
from rsql.stats.clusters import Clusters
from rsql.stats.counts import Cells, Counts, Moment, Sums

# The chance that any of a table's columns seems to matter, if none does.
FALSE_ALARMS = 0.025

# A leak tells this share of the variance. Ten bins of a copy of the target tell about 0.95.
GIVES_NUMBER_AWAY = 0.9
# So many of a text's words, the best in a sample, are counted on all the rows.
COUNTED_WORDS = 8
ONLY_A_CLOCK = "only moves with time"


@dataclass(frozen=True, eq=False)
class Importance:
    """Each public list and array is in the order of the dataset's `described`, and is of each
    column's best reading. Copies count once, since a row must not be predicted from its own."""

    dataset: Dataset

    @cached_property
    def _counts(self) -> Counts:
        """The attributes, and then the readings. A sample nominates words and codes."""
        dataset, offers = self.dataset, self.dataset.offers
        table = offers.counted(dataset.training_set())
        rows = offers.rows_to_pick_from(dataset.backend, dataset.copied_columns)
        picked = dataset.picked(offers, rows, COUNTED_WORDS).columns
        return offers.with_picked(table, picked, table).counts

    @property
    def _backend(self) -> Backend:
        return self.dataset.copies.backend if self.dataset.copies else self.dataset.backend

    @cached_property
    def _cells(self) -> Sequence[Cells]:
        if not self.dataset.copies:
            return self._counts.cells
        return list(map(Cells.of_sums, self._backend.aggregate(self._counts.subsets)))

    @cached_property
    def _rates(self) -> Rates | None:
        return Rates(self.dataset, self._counts.subsets) if self.dataset.target.exposure else None

    @cached_property
    def _moments(self) -> list[Sums]:
        """Sums about the target's mean. The engine centres on a quantile, so that nothing
        cancels."""
        target, keys = self.dataset.target, self._counts.subsets
        assert target.edges
        centre = target.edges[len(target.edges) // 2]
        powers = [Moment(self.dataset.limited_target.column, power, centre) for power in (1, 2)]
        return [_about_the_mean(each) for each in self._backend.aggregate(keys, (), powers)]

    @cached_property
    def _nats(self) -> float:
        """Those that all the uncertainty is worth, or about so for a number."""
        if self._rates:
            return self._rates.nats
        counts, n_rows = self._backend.classes.counts, self._backend.classes.n_rows
        entropy = -float(counts @ np.log(counts / n_rows))
        return n_rows / 2 if self.dataset.target.is_number else entropy

    @cached_property
    def _members(self) -> list[list[int]]:
        """Each column's places in the counts. The time between two belongs to the second."""
        members: dict[str, list[int]] = {name: [] for name in self.dataset.described}
        for place, (attribute,) in enumerate(self._counts.subsets):
            members[attribute.column.sources[-1].name].append(place)
        return list(members.values())

    @cached_property
    def _dependence(self) -> Dependence | None:
        dataset = self.dataset
        if not (apart := [*filter(None, (dataset.order, dataset.group))]):
            return None
        target = dataset.target.amounts
        own = (attribute.column for (attribute,) in self._counts.subsets)
        columns = [x.inputs[0] if isinstance(x.reading, Has) else x for x in own]
        return Dependence.of(
            dataset, self._backend.sample([*dict.fromkeys([*columns, *target, *apart])], 0)
        )

    @cached_property
    def _sample(self) -> Sample:
        assert self._dependence
        rows, values = self._dependence.rows, None
        if self.dataset.target.is_number:
            values = as_doubles(rows.values(self.dataset.limited_target.column))
            exposures = rows.exposures(self.dataset.target.exposure)
            values = values - exposures * (rows.weights @ values) / (rows.weights @ exposures)
        return Sample(rows.labels, rows.weights, values)

    @cached_property
    def _clusters(self) -> list[Clusters]:
        """Of time, the longest stretches are the hardest test."""
        known = self._dependence
        return known.clusters(known.rows.weights.astype(np.float64), STRETCHES[:1]) if known else []

    @property
    def notes(self) -> list[Note]:
        if self._rates or self._dependence is None or self._dependence.rows.is_whole:
            return []
        text = (
            "The importance is of all the rows, less what rows of one subject or time tell about "
            f"each other. That was measured on a sample of {len(self._dependence.rows):,} rows."
        )
        return [Note(NoteKind.SAMPLED, text)]

    def _optimism(self, place: int) -> float:
        """What a row gains from its own cluster. A sample that thins the clusters thins the cells
        alike, so it shows as much as the table would."""
        assert self._dependence
        cells = self._dependence.rows.codes(self._counts.subsets[place])
        apart = min(self._sample.information(cells, each.codes) for each in self._clusters)
        return self._sample.information(cells) - apart

    def _discount(self, place: int | None) -> float:
        """So many rows are worth one independent row, for what this attribute tells."""
        if self._dependence is None or place is None:
            return 1
        rows, (attribute,) = self._dependence.rows, self._counts.subsets[place]
        cells, outcomes = rows.codes((attribute,)), self._sample.outcomes
        sizes = np.bincount(cells, rows.weights).clip(1)
        explained = np.array([(np.bincount(cells, each) / sizes)[cells] for each in outcomes])
        # Labels with few clusters each would explain away what those share.
        is_ordered = attribute.edges is not None
        left = outcomes - explained * rows.weights if is_ordered else outcomes
        thinning = rows.classes.n_rows / rows.weights.sum()
        excess = (
            each.correlation(left) * each.companions(cells, is_ordered=is_ordered)
            for each in self._clusters
        )
        return float(1 + thinning * max(excess))

    @cached_property
    def _best(self) -> list[tuple[float, int | None]]:
        """Each column's information, and its place in the counts. The best of many readings gains
        about the log of their number by luck, and that is taken off."""
        if self._rates:
            found = list(map(self._rates.information, range(len(self._counts.subsets))))
        elif self.dataset.target.is_number:
            found = [number_information(each) for each in self._moments]
        else:
            found = [class_information(each, self._backend.classes) for each in self._cells]
        if self._dependence and not self._rates:
            found = [x and max(x - self._optimism(place), 0) for place, x in enumerate(found)]
        best: list[tuple[float, int | None]] = []
        for places in self._members:
            readings = {x: self._counts.subsets[x][0].column.reading for x in places}
            tried = len(places) + max((x.rivals for x in readings.values() if x), default=0)
            luck = (1 + math.log(tried or 1)) / self._nats
            net = [(max(found[x] - luck * bool(own), 0), x) for x, own in readings.items()]
            best.append(max(net, key=lambda pair: pair[0], default=(0, None)))
        return best

    @cached_property
    def information(self) -> Floats:
        return np.array([information for information, _ in self._best], np.float64)

    def counted(self, index: int) -> tuple[Attribute, Cells]:
        """A column's best reading, with its counts."""
        place = self._best[index][1]
        assert place is not None
        return self._counts.subsets[place][0], self._counts.cells[place]

    @cached_property
    def order(self) -> list[int]:
        """An identifier whose words tell nothing is left out."""
        dataset = self.dataset

        def is_listed(index: int) -> bool:
            name = dataset.described[index]
            is_nested = dataset.left_out.get(name) == NESTED and self._members[index]
            return bool(name in dataset.positions or is_nested or self._beats_luck[index])

        return list(filter(is_listed, best_first(self.information)))

    @cached_property
    def _beats_luck(self) -> NDArray[np.bool_]:
        """By luck a column gains about z² nats at most, for a normal deviate z, however many values
        it has."""
        shares = -np.log1p(-self.information) if self.dataset.target.is_number else self.information
        luck = NormalDist().inv_cdf(FALSE_ALARMS / len(shares)) ** 2
        discounts = [self._discount(place) if x else 1 for x, place in self._best]
        return np.asarray(shares * self._nats / discounts > luck)

    @cached_property
    def beyond_chance(self) -> list[int]:
        """Those that beat luck, best first."""
        return [index for index in self.order if self._beats_luck[index]]

    @property
    def plain_order(self) -> list[int]:
        """The `order` of the attributes that tell most as they are."""
        return [index for index in self.order if not self.counted(index)[0].column.reading]

    def frame(self) -> pl.DataFrame:
        dataset, counted = self.dataset, list(map(self.counted, self.order))
        is_binary = len(dataset.classes) == 2 and not dataset.target.is_number
        values = [information_value(each) if is_binary else math.nan for _, each in counted]
        firsts = (self._counts.cells[self._members[index][0]] for index in self.order)
        missing = np.array([each.counts[each.values == MISSING].sum() for each in firsts], float)
        columns = {
            "attribute": pl.Series([dataset.described[x] for x in self.order], dtype=pl.String),
            "information": self.information[self.order],
            "information_value": np.array(values),
            "missing_share": missing / dataset.classes.n_rows,
            "reading": pl.Series(
                [a.column.reading and a.name for a, _ in counted], dtype=pl.String
            ),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def directions(self, indices: Sequence[int]) -> dict[str, str]:
        return {
            self.dataset.described[index]: f"{ONLY_A_CLOCK}; {self._direction(index)}"
            if index in self.clocks
            else self._direction(index)
            for index in indices
        }

    @cached_property
    def clocks(self) -> set[int]:
        """Of those that beat luck, the ones that only move with the time."""
        return {index for index in self.beyond_chance if self._is_clock(self.counted(index)[0])}

    def _is_clock(self, attribute: Attribute) -> bool:
        if self._dependence is None or self.dataset.order is None:
            return False
        known, column = self._dependence, attribute.column
        ranks = known.rows.ranks(column)
        if column.kind is Kind.TEXT:
            return names_periods(ranks, known.finest)
        return column == self.dataset.order or bool(known.direction(ranks, ranks > 0))

    def _direction(self, index: int) -> str:
        attribute, place = self.counted(index)[0], self._best[index][1] or 0
        if attribute in self.dataset.suspected_codes:  # Codes can reverse a direction.
            return "unclear: it may hold codes"
        if self.dataset.target.is_number:
            sums = self._rates.excess(place) if self._rates else self._moments[place]
            return number_direction(attribute, sums, self.dataset.target.column)
        return class_direction(attribute, self._cells[place], self._backend.classes)


def _about_the_mean(sums: Sums) -> Sums:
    firsts, squares = sums.totals.T
    mean = firsts.sum() / sums.counts.sum()
    centred = firsts - mean * sums.counts
    return sums._replace(totals=np.column_stack([centred, squares - mean * (firsts + centred)]))


def leak_cautions(importance: Importance) -> list[str]:
    """A number's quantile classes and a copy's even bins can miss each other."""
    dataset, names = importance.dataset, giveaways(importance.dataset.counts)
    if dataset.target.is_number:
        telling = np.flatnonzero(importance.information >= GIVES_NUMBER_AWAY)
        names += [dataset.described[index] for index in telling]
    # A table's own time is known before the outcome, and so is whatever only moves with it.
    timely = {dataset.described[index] for index in importance.clocks}
    return leak_notes([name for name in dict.fromkeys(names) if name not in timely], dataset.counts)
