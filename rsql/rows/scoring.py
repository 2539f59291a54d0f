"""Judging models on rows that stay in the engine."""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from rsql import limits
from rsql.counts import check_cell_count
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, canonical_frame
from rsql.engines import Engine
from rsql.queries import counting, scoring
from rsql.queries.labelled import Labelled
from rsql.rows.grouping import SCAN_KEYS, Grouper, common_bins, key_codes
from rsql.rows.held import HeldRows
from rsql.rows.outcome import Outcome
from rsql.scorecard import Scorecard

JOINT_CELLS = 400_000


def outcome(
    engine: Engine, sql: Labelled, scorecard: Scorecard, fold: int | None = None
) -> Outcome:
    query = scoring.outcome(sql, scorecard, engine.store, fold)
    frame = canonical_frame(engine.fetch(counting.limited(query, limits.MAX_CELLS + 1)))
    check_cell_count(len(frame))
    concordant = float(frame["concordant"].sum()) if "concordant" in frame.columns else None
    return Outcome(frame.select("label", "chosen", "n"), concordant)


def fold_outcomes(grouper: Grouper, scorecards: Sequence[Scorecard]) -> list[Outcome]:
    """One joint count serves all the folds when their models read few values; else a scan each."""
    joint = _joint_counts(grouper, scorecards)
    if joint is not None:
        return joint.outcomes(scorecards)
    return [
        outcome(grouper.engine, grouper.rows, each, fold) for fold, each in enumerate(scorecards)
    ]


def _joint_counts(grouper: Grouper, scorecards: Sequence[Scorecard]) -> HeldRows | None:
    """Weighted rows that every model scores as it would the rows that they stand for."""
    versions: dict[Column, list[Attribute]] = {}
    for attribute in (a for scorecard in scorecards for a in scorecard.attributes):
        versions.setdefault(attribute.column, []).append(attribute)
    sizes = {}
    for column, attributes in versions.items():
        if len({a.edges is None for a in attributes}) > 1:
            return None
        if attributes[0].edges is None:
            sizes[Attribute(column)] = max(len(a.symbols) for a in attributes)
        else:
            fine, size = common_bins(column, [a.edges or () for a in attributes])
            sizes[fine] = size
    cells = math.prod(sizes.values()) * len(grouper.classes) * len(scorecards)
    if not 0 < len(sizes) <= SCAN_KEYS or cells > JOINT_CELLS:
        return None
    ((_, group),) = grouper.count([tuple(sizes)], sizes.__getitem__, 4 * JOINT_CELLS)
    if group is None:
        return None
    values = {
        key.column.value_alias: keys
        if key.edges is None
        else pl.Series([None, -math.inf, *key.edges]).gather(key_codes(key, keys))
        for key, keys in group.keys.items()
    }
    return HeldRows(pl.DataFrame(values), grouper.classes, group.classes, group.counts, group.folds)
