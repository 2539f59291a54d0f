"""The least and greatest values of a large table's columns."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import counting
from rsql.backends.sql.queries.labelled import Labelled
from rsql.encoding.attribute import Codes, Floats, Specials
from rsql.encoding.columns import Column
from rsql.stats.folds import NO_HOLDOUT, Holdout

COLUMNS_PER_QUERY = 500
Ends = tuple[float, float]


class Extremes(NamedTuple):
    """The finite extremes with each fold held out; a view with no finite value is absent."""

    ends: dict[Holdout, Ends]
    has_infinity: bool = False


def stored_ends(engine: Engine, columns: Sequence[Column]) -> dict[Column, Ends]:
    """Of all rows, labelled or not, where both ends are finite. Parquet needs no scan for these."""
    found = {}
    for batch in _batches(engine, columns):
        row = engine.fetch(counting.stored_extremes(batch)).row(0)
        for column, low, high in zip(batch, row[::2], row[1::2], strict=True):
            if low is not None and math.isfinite(low) and math.isfinite(high):
                found[column] = low + 0.0, high + 0.0
    return found


def extremes(
    engine: Engine, rows: Labelled, columns: Sequence[Column], special: Mapping[str, Specials]
) -> dict[Column, Extremes]:
    """Of the labelled rows' ordinary values, by the cheapest query that is exact for each."""
    found: dict[Column, Extremes] = {}
    if rows.uses_every_row and not rows.folds:
        plain = [c for c in columns if c.dtype.is_numeric() and not special.get(c.name)]
        stored = stored_ends(engine, plain)
        found = {column: Extremes({NO_HOLDOUT: ends}) for column, ends in stored.items()}
    for finite in (False, True):
        for batch in _batches(engine, [column for column in columns if column not in found]):
            by_fold = engine.fetch(counting.extremes(rows, batch, special, finite=finite))
            folds, figures = by_fold["fold"].to_numpy(), by_fold.drop("fold").to_numpy()
            for column, own in zip(batch, np.hsplit(figures, len(batch)), strict=True):
                present = by_fold[f"low{column.position}"].is_not_null().to_numpy()
                if finite or np.isfinite(own[present, :2]).all():
                    found[column] = _by_view(rows.holdouts, folds, *own.T)
    return found


def _by_view(
    held_out: Sequence[Holdout], folds: Codes, lows: Floats, highs: Floats, reaches: Floats
) -> Extremes:
    ends = {}
    for view in held_out:
        kept = view.trains(folds) & ~np.isnan(lows)
        if kept.any():
            ends[view] = float(lows[kept].min()) + 0.0, float(highs[kept].max()) + 0.0
    return Extremes(ends, bool(np.isinf(reaches).any()))


def _batches(engine: Engine, columns: Sequence[Column]) -> list[Sequence[Column]]:
    step = min(COLUMNS_PER_QUERY, engine.widest_scan)
    return [columns[start : start + step] for start in range(0, len(columns), step)]
