"""Importance (ours): the share of the uncertainty about the target that a column removes alone.

σ weighs a value seen once as much as one seen a million times. Here each row is predicted from the
other rows that have its value, shrunk toward the average, so a rare value earns nothing.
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
from rsql.data.choices import NESTED
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import MISSING, Attribute, Codes, Floats
from rsql.encoding.columns import DAY, Column, Kind
from rsql.encoding.readings import Code, Has, OfClock, Weekday
from rsql.encoding.target import Classes
from rsql.engine.protocols import Backend
from rsql.papers.significance.result import giveaways, leak_notes
from rsql.stats.blocks import block_sizes
from rsql.stats.counts import Cells, Counts, Moment, Sums, sum_by

# α is how many average rows are added to each value.
SHRINKAGES = 4.0 ** np.arange(6)[:, None]
# The chance that any of a table's columns seems to matter, if none does.
FALSE_ALARMS = 0.025

# A leak tells this share of the variance. Ten bins of a copy of the target tell about 0.95.
GIVES_NUMBER_AWAY = 0.9
# With more ordered values, ranges are tried at every few of them.
MOST_ENDS = 256
# An inner range must part the target this much better than any that reaches an end.
INNER_MARGIN = 1.25
# So many of a text's words, the best in a sample, are counted on all the rows.
COUNTED_WORDS = 8


def class_information(cells: Cells, classes: Classes) -> float:
    """max(0, 1 - loss(α) / loss(∞)) for the best α, with
    loss(α) = -Σ M · log((M - 1 + α·π) / (T - 1 + α))."""
    shares = classes.counts[cells.classes] / classes.n_rows
    chances = (cells.counts - 1 + SHRINKAGES * shares) / (block_sizes(cells) - 1 + SHRINKAGES)
    return _share_removed(-np.log(chances) @ cells.counts, float(-np.log(shares) @ cells.counts))


def number_information(sums: Sums) -> float:
    """The same for the squared error of (S - y) / (T - 1 + α), where y is centred, and `sums` has
    each value's S = Σ y and Σ y²."""
    rows, (firsts, squares) = sums.counts, sums.totals.T
    others = rows - 1 + SHRINKAGES
    errors = (others + 1) ** 2 * squares - (2 * (others + 1) - rows) * firsts**2
    return _share_removed((errors / others**2).sum(axis=1), squares.sum())


def _share_removed(losses: Floats, baseline: float) -> float:
    share = float(1 - losses.min() / baseline) if baseline > 0 else 0.0
    return share if share > 1e-12 else 0.0


def information_value(cells: Cells) -> float:
    """Σ (p - q) · ln(p/q) over a value's shares of two classes, with 0.5 added to every cell."""
    values, places = np.unique(cells.values, return_inverse=True)
    counts = np.full((2, len(values)), 0.5)
    counts[cells.classes, places] += cells.counts
    p, q = counts / counts.sum(axis=1, keepdims=True)
    return float((p - q) @ np.log(p / q))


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
    def _best(self) -> list[tuple[float, int | None]]:
        """Each column's information, and its place in the counts. The best of many readings gains
        about the log of their number by luck, and that is taken off."""
        if self.dataset.target.is_number:
            found = [number_information(each) for each in self._moments]
        else:
            found = [class_information(each, self._backend.classes) for each in self._cells]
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
        return np.asarray(shares * self._nats > luck)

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
        return {self.dataset.described[index]: self._direction(index) for index in indices}

    def _direction(self, index: int) -> str:
        attribute, place = self.counted(index)[0], self._best[index][1] or 0
        if attribute in self.dataset.suspected_codes:  # Codes can reverse a direction.
            return "unclear: it may hold codes"
        if self.dataset.target.is_number:
            return number_direction(attribute, self._moments[place], self.dataset.target.column)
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
    return leak_notes(list(dict.fromkeys(names)), dataset.counts)


def class_direction(attribute: Attribute, cells: Cells, classes: Classes) -> str:
    """It speaks of the rarer of two classes or, of more, the one that the column tells most
    about."""
    shares = classes.counts / classes.n_rows
    told = classes.precedence[1]
    if len(classes) > 2:
        lifts = cells.counts / block_sizes(cells) / shares[cells.classes]
        told = int(np.bincount(cells.classes, cells.counts * np.log(lifts)).round(6).argmax())
    excess = cells.counts * ((cells.classes == told) - shares[told])
    where, is_more = _split(attribute, *sum_by(cells.values, cells.counts, excess))
    return (
        f"{_read(attribute.column, where)}: {'more' if is_more else 'less'} {classes.labels[told]}"
    )


def number_direction(attribute: Attribute, centred: Sums, target: Column) -> str:
    where, is_more = _split(attribute, centred.values, centred.counts, centred.totals[:, 0])
    return f"{_read(attribute.column, where)}: {target.name} {'up' if is_more else 'down'}"


def _read(column: Column, where: str) -> str:
    """The words for a reading's values follow the name of its column."""
    if column.reading is None:
        return where
    if isinstance(column.reading, Has):
        return column.reading.phrase
    if len(column.inputs) > 1:
        return f"by the time since {column.inputs[0].name}, {where}"
    return f"{column.reading.phrase}, {'weekends' if where == 'Saturday to Sunday' else where}"


def _split(attribute: Attribute, codes: Codes, rows: Codes, excess: Floats) -> tuple[str, bool]:
    """Some values in words, and whether they are above the average. `excess` sums to 0."""
    total, is_present = rows.sum(), attribute.is_ordinary[codes]
    alone = _parting(rows, excess, total)
    best = int(np.lexsort((excess, alone))[-1])
    if len(codes) == 2 and attribute.column.kind is not Kind.TEXT:
        # A flag is described by its being set.
        best = 1 if is_present.all() else int(is_present[0])
    is_ordered = attribute.edges is not None or (
        attribute.column.kind.is_ordered
        and is_present.sum() > 2
        and not isinstance(attribute.column.reading, Code)
    )
    if is_ordered and is_present.sum() > 1:
        parting, words = _range(attribute, codes[is_present], rows[is_present], excess[is_present])
        best = int(np.where(is_present, -1, alone).argmax())
        if is_present.all() or parting >= alone[best]:
            return words
    label = "missing" if codes[best] == MISSING else attribute.labels[codes[best]]
    return label or "empty", bool(excess[best] > 0)


def _range(
    attribute: Attribute, codes: Codes, rows: Codes, excess: Floats
) -> tuple[float, tuple[str, bool]]:
    ends = np.unique(np.linspace(0, len(codes), MOST_ENDS).astype(np.int64))
    below, sums = (
        np.append(0, np.cumsum(each))[ends]
        for each in (rows, excess - rows * excess.sum() / rows.sum())
    )
    inside = sums - sums[:, None]
    parting = np.triu(_parting(below - below[:, None], inside, rows.sum()))
    start, stop = np.unravel_index(np.argmax(parting), parting.shape)
    upper = int(np.argmax(parting[:, -1]))
    kind, reading = attribute.column.kind, attribute.column.reading
    reaches_an_end = parting[start, stop] <= INNER_MARGIN * parting[upper, -1]
    if reaches_an_end and isinstance(reading, Weekday):
        start, stop = np.intp(upper), np.intp(len(ends) - 1)
    elif reaches_an_end:
        is_time = kind.is_time or kind is Kind.TIME or isinstance(reading, OfClock)
        words = "later" if is_time else "higher"
        return float(parting[upper, -1]), (words, bool(inside[upper, -1] > 0))
    first, last = codes[ends[start]], codes[ends[stop] - 1]
    if attribute.edges is None:
        low, high = attribute.labels[first], attribute.labels[last]
    else:
        lows, highs = attribute.rounded().bounds
        edges = float(lows[first]), float(highs[last])
        if attribute.column.kind is Kind.INTEGER:
            edges = float(np.ceil(edges[0])), float(np.ceil(edges[1])) - 1
        low, high = (_short(attribute.column, each, edges[1] - edges[0]) for each in edges)
    words = str(low) if low == high else f"{low} to {high}"
    return float(parting[start, stop]), (words, bool(inside[start, stop] > 0))


def _parting(rows: Codes, excess: Floats, total: int) -> Floats:
    """The variance between some rows and the others, rounded so that equals tie."""
    between = excess**2 / np.maximum(rows * (1 - rows / total), 0.5)
    scale = between.max() or 1
    return np.asarray((between / scale).round(9) * scale)


def _short(column: Column, edge: float, width: float) -> str:
    """Only a time's day, if the range is of several days."""
    label = column.label(edge)
    return label[:10] if column.kind.is_time and width > 2 * DAY else label
