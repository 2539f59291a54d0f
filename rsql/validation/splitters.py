"""The one splitter: random folds, folds that keep groups together, and folds in order of time."""

from dataclasses import replace

import numpy as np
import polars as pl

from rsql import limits
from rsql.backends.protocol import Backend
from rsql.encoding.attribute import MISSING, Attribute, Codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning
from rsql.errors import RsqlError
from rsql.stats.folds import FoldRule
from rsql.stats.tally import Tally

# Folds are balanced exactly for this many rows or groups, the rarest classes first.
BALANCED_UNITS = 200_000


def assign_folds(
    backend: Backend,
    count: int,
    seed: int,
    group: Column | None = None,
    order: Column | None = None,
) -> FoldRule:
    """Stratified folds or, with an `order`, `count` + 1 stretches of about equal size."""
    stored = backend.stored
    if count > (rows := int(stored.sum())):
        raise RsqlError(
            f"folds={count} is more than the table's {rows} rows, so a fold would be empty. "
            f"Use at most {rows} folds, or more rows."
        )
    if order:
        return FoldRule(count, seed, order=_stretches(backend, order, count + 1))
    rule, rarest = FoldRule(count, seed, group), np.argsort(stored, kind="stable")
    rarest = rarest[np.cumsum(stored[rarest]) <= BALANCED_UNITS]
    if not group and not len(rarest):
        return rule
    units = backend.fold_units(rule, None if group else rarest, BALANCED_UNITS + 1)
    if len(units) > BALANCED_UNITS:
        return rule
    units = units.group_by("key", "unit", "class").agg(pl.col("n").sum()).sort("unit", "class")
    turns, classes = units["key"].to_numpy(), units["class"].to_numpy()
    if rows <= limits.SHUFFLED_ROWS:  # each engine has a hash of its own, and NumPy has none
        places = units["unit"].rle_id().to_numpy()
        turns = np.random.default_rng(seed).permutation(int(places[-1]) + 1)[places]
    if group:
        folds = _balance_groups(turns, classes, units["n"].to_numpy(), count, group)
    else:
        folds = np.argsort(np.lexsort((turns, classes))) % count
    return replace(rule, assigned=units.select("key", fold=folds).unique("key"))


def _stretches(backend: Backend, order: Column, count: int) -> Attribute:
    """Bins of the time, joined from its fine quantiles so that equal times are never split."""
    binning = Binning(max(limits.MAX_BINS, 4 * count), "quantile", numeric=frozenset([order.name]))
    (tally,) = backend.tally([order], binning, ())
    assert isinstance(tally, Tally)
    fine, cells = tally.resolve(binning, len(backend.classes))
    edges = fine.edges or ()
    if len(edges) + 1 < count:
        raise RsqlError(
            f"{order.name!r} has too few distinct times to cut into {count} stretches, which "
            f"folds={count - 1} needs. Use fewer folds, or order by a finer column."
        )
    below = np.cumsum(np.bincount(cells.values, cells.counts * (cells.values != MISSING)))[1:]
    cuts = [-1]
    for j in range(1, count):
        nearest = int(np.argmin(np.abs(below - below[-1] * j / count)))
        cuts.append(min(max(nearest, cuts[-1] + 1), len(edges) - count + j))
    return Attribute(order, tuple(edges[cut] for cut in cuts[1:]))


def _balance_groups(turns: Codes, classes: Codes, counts: Codes, folds: int, by: Column) -> Codes:
    """Entries with the same turn stay together. Largest first, each joins the fold that most lacks
    its classes."""
    distinct, groups = np.unique(turns, return_inverse=True)
    if len(distinct) < folds:
        raise RsqlError(
            f"folds={folds} is more than the {len(distinct)} groups of {by.name!r}. "
            "Use fewer folds, or group by another column."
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
