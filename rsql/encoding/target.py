"""The target: its classes or the number that it measures, and the weights of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats
from rsql.encoding.columns import Column
from rsql.encoding.readings import Rate
from rsql.errors import RsqlError, listing, suggestion

NO_CLASS = -1
# Beyond these, a sample weight's square would overflow or vanish.
LIGHTEST, HEAVIEST = 1e-100, 1e100
_NEGATIVE, _USABLE, _TOO_HEAVY = 1, 3, 4
_FAULTS = {MISSING: "a missing value", _NEGATIVE: "a negative value", _TOO_HEAVY: "a huge value"}


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted canonical `symbols` of the target, and how many rows each has.

    Where a number has been cut into classes, the symbols are the codes of its `bins`. Under a
    sample weight, `weights` are the classes' sums of it, scaled to add up to the rows. Of two
    classes, the user may have named one as `positive`.
    """

    column: Column
    symbols: pl.Series
    counts: Codes
    bins: Attribute | None = None
    weights: Floats | None = None
    positive: int | None = None

    def __post_init__(self) -> None:
        self.column.check_exact(self.symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def shares(self) -> Floats:
        return (self.counts if self.weights is None else self.weights) / max(self.n_rows, 1)

    @cached_property
    def values(self) -> pl.Series:
        """The classes in the target's own type."""
        if self.bins:
            return pl.Series("class", self.labels)
        return self.column.restore(self.symbols).alias("class")

    @cached_property
    def labels(self) -> list[str]:
        if self.bins:
            return [str(self.bins.labels[code]) for code in self.symbols]
        return [self.column.label(symbol) for symbol in self.symbols]

    @cached_property
    def precedence(self) -> list[int]:
        """Who wins a tie: the more frequent class, then the first label by code point."""
        return sorted(range(len(self)), key=lambda t: (-self.counts[t], self.labels[t]))

    @property
    def told(self) -> int:
        """The class of two that directions, effects and thresholds speak of."""
        return self.precedence[1] if self.positive is None else self.positive

    @property
    def rising(self) -> int:
        """The class of two that `monotone`, calibration and contributions speak of."""
        return 1 if self.positive is None else self.positive

    def encode(self, values: pl.Series) -> Codes:
        """Class numbers from 0; `NO_CLASS` for missing, and `len(self)` for an unknown class."""
        return Attribute(self.column, symbols=self.symbols).encode(values) - 1

    def index(self, option: str, value: Any) -> int:
        """The number of the class that an option names, by value or by label."""
        for known in (self.values.to_list(), self.labels):
            if value in known:
                return known.index(value)
        raise UnknownClass(
            f"{option}: there is no class {value!r}. {suggestion(value, self.labels)}"
        )


NO_CLASSES = Classes(Column.of("", 0, pl.Null()), pl.Series(), np.empty(0, np.int64))


@dataclass(frozen=True)
class Measure:
    """A numeric target, with its mean over so many training rows, or for each unit of their
    `exposure`."""

    column: Column
    mean: float
    n_rows: int
    exposure: Column | None = None


class UnknownClass(RsqlError):
    """An option names a class that the target lacks."""


class LooksLikeAMeasure(RsqlError):
    """The target has too many ordered values to be taken for classes unasked."""


@dataclass(frozen=True)
class Target:
    """The column to predict, and any that say how often a row occurred and how much it matters.

    A number has `edges`, which cut its `rate` into classes for whatever needs some. `positive` is
    the option as it was given.
    """

    column: Column
    weight: Column | None = None
    is_categorical: bool = False
    edges: Edges | None = None
    sample_weight: Column | None = None
    exposure: Column | None = None
    positive: Any = None

    def weighted_by(self, column: Column) -> "Target":
        if not column.kind.is_number or column in (self.weight, self.exposure):
            raise RsqlError(
                f"The sample_weight {column.name!r} must be a column of numbers, other than the "
                "table's weight or exposure. Name another, or cast it."
            )
        return replace(self, sample_weight=column)

    @property
    def is_number(self) -> bool:
        return self.edges is not None

    @cached_property
    def rate(self) -> Column:
        """Without an exposure, it is the column itself."""
        return Rate().of(self.column, self.exposure) if self.exposure else self.column

    @cached_property
    def bins(self) -> Attribute | None:
        return None if self.edges is None else Attribute(self.rate, self.edges)

    @property
    def amounts(self) -> list[Column]:
        """What a sample needs in order to know each row's number."""
        return [self.column, *filter(None, [self.exposure])] if self.is_number else []

    def classes(self, symbols: pl.Series, counts: Codes) -> Classes:
        classes = Classes(self.column, symbols, counts, self.bins)
        if self.positive is None:
            return classes
        if len(classes) != 2:
            raise RsqlError(
                f"positive names one of two classes, and {self.column.name!r} has {len(classes)}. "
                "Leave it out, or join the classes into two."
            )
        return replace(classes, positive=classes.index("positive", self.positive))

    def mattering(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A row whose sample weight is 0 is no row."""
        factor = self.sample_weight
        return frame.filter(pl.col(factor.value_alias).ne_missing(0)) if factor else frame

    def labels(self, frame: pl.DataFrame) -> pl.Series:
        """Each row's class symbol, or null, from a frame of canonical values."""
        values = frame[self.rate.value_alias]
        return pl.Series(self.bins.encode(values)).replace(0, None) if self.bins else values

    def check_measure(self, distinct: int) -> None:
        """The target has at least so many distinct values."""
        may_be_one = self.column.kind.is_ordered and not (self.is_categorical or self.is_number)
        if may_be_one and distinct > limits.MAX_NUMERIC_CLASSES:
            raise LooksLikeAMeasure(
                f"The target {self.column.name!r} has more than {limits.MAX_NUMERIC_CLASSES} "
                "distinct times, so it looks like a measurement. Turn it into a number, cut it "
                "into classes or, if these are classes, name it in categorical."
            )

    @property
    def columns(self) -> list[Column]:
        others = filter(None, (self.weight, self.sample_weight, self.exposure, self.rate))
        return list(dict.fromkeys([self.column, *others]))

    def check_class_count(self, count: int) -> None:
        """Refuse a target with too few classes or too many."""
        name = repr(self.column.name)
        self.check_measure(count)
        if count == 0:
            raise RsqlError(
                f"The target {name} has no values: the table is empty, or every class is missing. "
                "Give a table with labelled rows."
            )
        if count == 1 and not self.is_number:
            raise RsqlError(
                f"The target {name} has only one class, so there is nothing to tell apart. "
                "Choose another target, or add rows of another class."
            )
        if count > limits.MAX_CLASSES:
            raise RsqlError(
                f"The target {name} has {count:,} distinct values, and the limit is "
                f"{limits.MAX_CLASSES:,} classes. Choose another target, or group its values first."
            )


def class_totals(classes: Codes, counts: Codes, n_classes: int) -> Codes:
    return np.bincount(classes, counts, n_classes).astype(np.int64)


def weighed(frame: pl.DataFrame, weight: Column | None) -> tuple[pl.DataFrame, Codes]:
    """The rows that occurred at all, and how often."""
    if weight is None:
        return frame, np.ones(len(frame), np.int64)
    weights = frame[weight.value_alias].cast(pl.Float64)
    is_whole = (weights.is_between(0, 9e15) & (weights == weights.floor())).fill_null(False)
    check_weights(weight, weights.filter(~is_whole))
    return frame.filter(weights > 0), weights.filter(weights > 0).to_numpy().astype(np.int64)


def check_weights(weight: Column, bad: pl.Series) -> None:
    if len(bad):
        found = "a missing value" if bad[0] is None else f"{bad[0]:g}"
        raise RsqlError(
            f"The weight {weight.name!r} holds {found}. A weight says how often a row occurred, "
            "so it must be a whole number from 0 up: round or fill it first. For how much a row "
            "matters, give the column to fit as sample_weight (--sample-weight)."
        )


def check_row_count(rows: float) -> None:
    if rows > limits.MAX_ROWS:
        raise RsqlError(f"The weights add up to more than {limits.MAX_ROWS:,}. Scale them down.")


def weight_ranges(column: Column) -> Attribute:
    return Attribute(column, (0.0, LIGHTEST, HEAVIEST))


def check_sample_weights(column: Column, codes: Codes) -> None:
    """`codes` are those of `weight_ranges` that labelled rows have."""
    found = [fault for code, fault in _FAULTS.items() if code in codes]
    if found or (len(codes) and _USABLE not in codes):
        raise RsqlError(
            f"The sample_weight {column.name!r} holds {found[0] if found else 'only zeros'}. Give "
            f"each row a weight from 0 to {HEAVIEST:g}, not all 0, or drop the row."
        )


def check_exposure(column: Column, codes: Codes) -> None:
    """`codes` are those of `weight_ranges` that the rows have."""
    for code in set(codes.tolist()) - {_USABLE}:
        raise RsqlError(
            f"The exposure {column.name!r} holds {_FAULTS.get(code, 'a 0')}, and a rate needs one "
            "above 0. Drop those rows, or give each the time or size that it was exposed for."
        )


def check_weighted_classes(column: Column, codes: Codes, owners: Codes, classes: Classes) -> None:
    """`owners` are the classes of those codes. One whose rows all weigh nothing is no class."""
    if len(left := np.unique(owners[codes == _USABLE])) < 2:
        lacking = listing(np.delete(np.array(classes.labels, object), left))
        raise RsqlError(
            f"Every row of the class {lacking} has a {column.name!r} of 0, so there is nothing to "
            "tell apart. Give some of them a sample_weight above 0."
        )


def cost_matrix(given: object, classes: Classes) -> Floats | None:
    """Actual by predicted class. An unlisted error costs 1."""
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        per_class = classes.n_rows / (len(classes) * np.maximum(classes.counts, 1))
        return np.asarray((1 - np.eye(len(classes))) * per_class[:, None])
    if not isinstance(given, Mapping) or any(
        not isinstance(k, tuple) or len(k) != 2 for k in given
    ):
        raise RsqlError(
            "error_costs must be 'balanced', or a dict from (actual, predicted) to a cost, such as "
            f"{{('bad', 'good'): 5}}, not {given!r}."
        )
    costs = 1 - np.eye(len(classes))
    for pair, cost in given.items():
        actual, predicted = (classes.index("error_costs", label) for label in pair)
        costs[actual, predicted] = checks.number(f"The cost of {pair!r}", cost, 0)
    return costs
