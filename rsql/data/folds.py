"""The one splitter: random folds, folds that keep groups together, and folds in order of time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rsql import limits
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import MISSING, Attribute, Codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.engine.protocols import Backend
from rsql.errors import RsqlError
from rsql.stats.folds import PARTS_OVER_TIME, FoldRule
from rsql.stats.tally import Tally

# Folds are balanced exactly for this many rows or groups, the rarest classes first.
BALANCED_UNITS = 200_000

# The weights of the heaviest rows are shared among the folds, in up to so many parts.
MOST_SHARES = 1_000_000


def folded(
    dataset: Dataset, count: int, seed: int, *, fewest: int | None = None, by: Column | None = None
) -> tuple[Backend, FoldRule]:
    """The rows in `count` folds or, if rows, groups or times are too few, down to `fewest`. A
    column to group them `by` stays an attribute."""
    backend, subject, order = dataset.backend, by or dataset.group, dataset.order
    group = (subject,) if subject else () if order else dataset.copied_columns
    fewest = fewest or (2 if dataset.timing.is_guessed else count)
    if order and subject and backend.sample([subject], 0).ranks(subject).max() < PARTS_OVER_TIME:
        if not dataset.timing.is_guessed:
            raise TooFewUnits(
                f"Testing later rows of new subjects needs {PARTS_OVER_TIME} values of "
                f"{subject.name!r}. Give only one of order_by and group_by."
            )
        order = None
    try:
        rule = assign_folds(backend, count, seed, group, order)
    except TooFewUnits as error:
        if count <= fewest:
            raise
        return folded(
            dataset, max(min(error.most_folds, count - 1), fewest), seed, fewest=fewest, by=by
        )
    if order and (group or (dataset.timing.is_guessed and not dataset.target.is_number)):
        rule = _without_idle_folds(backend.with_folds(rule), rule, dataset.timing.is_guessed)
    return backend.with_folds(rule), rule


def rows_by_fold(backend: Backend, rule: FoldRule) -> Codes:
    """Folds by classes."""
    (found,) = backend.aggregate([()], ("class", "fold"))
    rows = np.zeros((rule.size, len(backend.classes)), np.int64)
    rows[found.folds, found.classes] = found.counts
    return rows


def _without_idle_folds(backend: Backend, rule: FoldRule, is_guessed: bool) -> FoldRule:
    """A fold needs rows on both sides. If nobody asked for an order, it is also not tested on a
    class that it has never seen, since those rows would swamp every other."""
    rows = rows_by_fold(backend, rule)
    sides = {x: (rows[x.trains(np.arange(rule.size))].sum(0), rows[x.fold]) for x in rule.holdouts}
    kept = [each for each, (trained, tested) in sides.items() if trained.any() and tested.any()]
    fair = [each for each in kept if sides[each][0][sides[each][1] > 0].all()]
    if not kept:
        assert rule.order
        raise TooFewUnits(
            f"No stretch of {rule.order.name!r} has both new values of {rule.group[0].name!r} and "
            "others before it. Give only one of order_by and group_by."
        )
    is_enough = is_guessed and len(fair) > 1 and not backend.classes.bins
    return replace(rule, skipped=frozenset(sides).difference(fair if is_enough else kept))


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
    rule = FoldRule(count, seed, group, _stretches(backend, order, count + 1) if order else None)
    if rule.parts == 1:
        return rule
    rarest = np.argsort(stored, kind="stable")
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
        folds = _balance_groups(turns, classes, units["n"].to_numpy(), rule.parts, group)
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
