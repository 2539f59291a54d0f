"""Dealing rows, or groups of rows, into stratified folds."""

from __future__ import annotations

import numpy as np

from rsql.encoding.attribute import Codes
from rsql.encoding.columns import Column
from rsql.errors import RsqlError


def deal_rows(random_keys: Codes, classes: Codes, folds: int) -> Codes:
    """Each class in turn, in the order of the lots, round the folds."""
    dealt = np.empty(len(random_keys), np.int64)
    dealt[np.lexsort((random_keys, classes))] = np.arange(len(random_keys)) % folds
    return dealt


def deal_groups(random_keys: Codes, classes: Codes, counts: Codes, folds: int, by: Column) -> Codes:
    """Entries with the same lot stay together. Largest first, each joins the fold that most lacks
    its classes."""
    distinct, groups = np.unique(random_keys, return_inverse=True)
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
    dealt = np.empty(len(random_keys), np.int64)
    for group in np.argsort(-np.bincount(groups, shares), kind="stable"):
        entries = members[group]
        fold = np.lexsort((sizes, loads[:, classes[entries]] @ shares[entries]))[0]
        np.add.at(loads[fold], classes[entries], shares[entries])
        sizes[fold] += counts[entries].sum()
        dealt[entries] = fold
    return dealt


def check_fold_count(folds: int, rows: int) -> None:
    if folds > rows:
        raise RsqlError(
            f"folds={folds} is more than the table's {rows} rows, so a fold would be empty. "
            f"Use at most {rows} folds, or more rows."
        )
