"""The one splitter: random folds, folds that keep groups together, and folds in order of time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import MISSING, Attribute, Codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.engine.protocols import Backend
from rsql.errors import RsqlError
from rsql.stats.folds import FoldRule
from rsql.stats.tally import Tally

# Folds are balanced exactly for this many rows or groups, the rarest classes first.
BALANCED_UNITS = 200_000

# The weights of the heaviest rows are shared among the folds, in up to so many parts.
MOST_SHARES = 1_000_000


class Splitting(NamedTuple):
    """What the folds must respect: a `group`'s rows stay together, or rows come in `order`."""

    group: Column | None = None
    order: Column | None = None

    @staticmethod
    def of(dataset: Dataset, group_by: object, order_by: object) -> "Splitting":
        if group_by is not None and order_by is not None:
            raise RsqlError("group_by and order_by both decide the folds. Give only one of them.")
        if order_by is None:
            return Splitting(None if group_by is None else dataset.column("group_by", group_by))
        order = dataset.column("order_by", order_by)
        if not order.kind.is_ordered:
            raise RsqlError(
                f"order_by needs times or numbers, but {order.name!r} holds {order.kind}. Cast it "
                "or, for a text file, give its date_format."
            )
        return Splitting(order=order)

    def narrowed(self, dataset: Dataset) -> Dataset:
        return dataset.without(self.order, "the order of the folds")

    def folded(
        self, dataset: Dataset, count: int, seed: int, *, fewest: int | None = None
    ) -> tuple[Backend, FoldRule]:
        """The rows in `count` folds or, if rows, groups or times are too few, down to `fewest`."""
        backend = dataset.backend_with(self.group or self.order)
        try:
            group = (self.group,) if self.group else () if self.order else dataset.copied_columns
            rule = assign_folds(backend, count, seed, group, self.order)
        except TooFewUnits as error:
            if fewest is None or count <= fewest:
                raise
            return self.folded(dataset, max(error.most_folds, fewest), seed, fewest=fewest)
        return backend.with_folds(rule), rule


class TooFewUnits(RsqlError):
    """There are too few rows, groups or times for the folds."""

    def __init__(self, message: str, most_folds: int = 0) -> None:
        super().__init__(message)
        self.most_folds = most_folds


def assign_folds(
    backend: Backend,
    count: int,
    seed: int,
    group: tuple[Column, ...] = (),
    order: Column | None = None,
) -> FoldRule:
    """Stratified folds or, with an `order`, `count` + 1 stretches of about equal size."""
    stored, rows = backend.stored, backend.classes.n_rows
    if count > rows:
        raise TooFewUnits(
            f"folds={count} is more than the table's {rows} rows, so a fold would be empty. "
            f"Use at most {rows} folds, or more rows.",
            rows,
        )
    if order:
        return FoldRule(count, seed, order=_stretches(backend, order, count + 1))
    rule, rarest = FoldRule(count, seed, group), np.argsort(stored, kind="stable")
    if not group and rows > stored.sum():
        units = backend.fold_units(rule, None, min(BALANCED_UNITS, MOST_SHARES // count))
        return replace(rule, assigned=_shares(units.sort("unit"), count, seed))
    rarest = rarest[np.cumsum(stored[rarest]) <= BALANCED_UNITS]
    if not group and not len(rarest):
        return rule
    units = backend.fold_units(rule, None if group else rarest, BALANCED_UNITS + 1)
    if len(units) > BALANCED_UNITS:
        return rule
    units = units.with_columns(pl.col("unit").min().over("key"))
    units = units.group_by("key", "unit", "class").agg(pl.col("n").sum()).sort("unit", "class")
    turns, classes = units["key"].to_numpy(), units["class"].to_numpy()
    if stored.sum() <= limits.SHUFFLED_ROWS:  # Each engine has a hash of its own; NumPy has none.
        places = units["unit"].rle_id().to_numpy()
        turns = np.random.default_rng(seed).permutation(int(places[-1]) + 1)[places]
    if group:
        folds = _balance_groups(turns, classes, units["n"].to_numpy(), count, group)
    else:
        folds = _dealt(turns, classes, count)
    return replace(rule, assigned=units.select("key", fold=folds).unique("key"))


def _dealt(turns: Codes, classes: Codes, count: int) -> Codes:
    return np.argsort(np.lexsort((turns, classes))) % count


def _shares(units: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """Each weighted row's repeats go to the folds as so many rows would. Kept whole, a row would be
    tested on a model that has seen its values with every class but its own."""
    weights, random = units["n"].to_numpy(), np.random.default_rng(seed)
    if weights.sum() <= MOST_SHARES:
        owners = np.repeat(np.arange(len(units)), weights)
        folds = _dealt(random.permutation(len(owners)), units["class"].to_numpy()[owners], count)
        shares = np.bincount(owners * count + folds, minlength=len(units) * count).reshape(
            -1, count
        )
    else:
        shares = random.multinomial(weights, np.full(count, 1 / count))
    owners, folds = np.nonzero(shares)
    return units[owners].select("key", "class", fold=folds, share=shares[owners, folds])


def _stretches(backend: Backend, order: Column, count: int) -> Attribute:
    """Bins of the time, joined from its fine quantiles so that equal times are never split."""
    binning = Binning(max(limits.MAX_BINS, 4 * count), "quantile", numeric=frozenset([order.name]))
    (tally,) = backend.tally([order], binning, ())
    assert isinstance(tally, Tally)
    fine, cells = tally.resolve(binning, len(backend.classes))
    edges = fine.edges or ()
    if len(edges) + 1 < count:
        remedy = f"Use at most {len(edges)} folds, or order" if len(edges) > 1 else "Order"
        raise TooFewUnits(
            f"{order.name!r} has too few distinct times to cut into {count} stretches, which "
            f"folds={count - 1} needs. {remedy} by a finer column.",
            len(edges),
        )
    below = np.cumsum(np.bincount(cells.values, cells.counts * (cells.values != MISSING)))[1:]
    cuts = [-1]
    for j in range(1, count):
        nearest = int(np.argmin(np.abs(below - below[-1] * j / count)))
        cuts.append(min(max(nearest, cuts[-1] + 1), len(edges) - count + j))
    return Attribute(order, tuple(edges[cut] for cut in cuts[1:]))


def _balance_groups(
    turns: Codes, classes: Codes, counts: Codes, folds: int, by: Sequence[Column]
) -> Codes:
    """Entries with the same turn stay together. Largest first, each joins the fold that most lacks
    its classes."""
    distinct, groups = np.unique(turns, return_inverse=True)
    if len(distinct) < folds:
        units = "rows that are no copies" if by[1:] else f"groups of {by[0].name!r}"
        remedy = "" if by[1:] else ", or group by another column"
        raise TooFewUnits(
            f"folds={folds} is more than the {len(distinct)} {units}. Use fewer folds{remedy}.",
            len(distinct),
        )
    shares = counts / np.bincount(classes, counts)[classes]
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    loads = np.zeros((folds, classes.max() + 1))
    sizes = np.zeros(folds)
    assigned = np.empty(len(turns), np.int64)
    for group in np.argsort(-np.bincount(groups, shares), kind="stable"):
        entries = members[group]
        fold = np.lexsort((sizes, loads[:, classes[entries]] @ shares[entries]))[0]
        np.add.at(loads[fold], classes[entries], shares[entries])
        sizes[fold] += counts[entries].sum()
        assigned[entries] = fold
    return assigned
