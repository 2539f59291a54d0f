"""Testing models on rows that stay in the engine."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.sql.aggregation import SCAN_KEYS, Aggregator, common_bins, key_codes
from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import counting, outcomes
from rsql.backends.sql.queries.labelled import Labelled
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, canonical_frame
from rsql.scoring.bins import ScoreBins
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import check_cell_count
from rsql.stats.outcome import Outcome, differ_in_scale
from rsql.stats.sums import Sums

JOINT_CELLS = 400_000


def outcome(engine: Engine, rows: Labelled, forms: Mapping[int, AdditiveForm]) -> Outcome:
    """One scan for each fold. Only sums come back."""
    stored = [
        engine.store(outcomes.results(rows, f, engine.store, fold)) for fold, f in forms.items()
    ]
    is_binary = len(next(iter(forms.values())).constants) == 2
    query = outcomes.cells(stored, is_binary=is_binary, is_weighted=bool(rows.target.sample_weight))
    cells = canonical_frame(engine.fetch(counting.limited(query, limits.MAX_CELLS + 1)))
    check_cell_count(len(cells))
    by_rank = differ_in_scale(forms.values())
    curve = canonical_frame(engine.fetch(outcomes.curve(stored, by_rank=by_rank)))
    return Outcome(cells, curve.sort("score"), by_rank)


def score_counts(
    engine: Engine, rows: Labelled, bins: ScoreBins, by: Attribute | None = None
) -> Sums:
    """The codes of `by` stand in the place of the folds."""
    query = outcomes.score_counts(rows, bins, engine.store, by.column if by else None)
    periods, codes, counts = canonical_frame(engine.fetch(query))
    zeros = np.zeros(len(codes), np.int64)
    folds = by.encode(periods) if by else zeros
    no_totals = np.empty((len(codes), 0))
    return Sums(codes.to_numpy(), zeros, folds, counts.to_numpy(), no_totals).merged()


def fold_outcome(aggregator: Aggregator, forms: Mapping[int, AdditiveForm]) -> Outcome:
    """One joint count serves all the folds when their classifiers read few values."""
    target = aggregator.rows.target
    is_counted = not (target.is_number or target.sample_weight)
    joint = _joint_counts(aggregator, forms.values()) if is_counted else None
    if joint is None:
        return outcome(aggregator.engine, aggregator.rows, forms)
    return joint.outcome(forms)


def _joint_counts(
    aggregator: Aggregator, forms: Collection[AdditiveForm]
) -> InMemoryBackend | None:
    """Weighted rows that every model scores as it would the rows that they stand for."""
    versions: dict[Column, list[Attribute]] = {}
    for attribute in (a for form in forms for a in form.attributes):
        versions.setdefault(attribute.column, []).append(attribute)
    sizes = {}
    for column, attributes in versions.items():
        if len({a.edges is None for a in attributes}) > 1:
            return None
        if attributes[0].edges is None:
            sizes[Attribute(column)] = max(len(a.symbols) for a in attributes)
        else:
            edges = [a.edges or () for a in attributes]
            fine, size = common_bins(column, edges, attributes[0].specials)
            sizes[fine] = size
    cells = math.prod(sizes.values()) * len(aggregator.classes) * len(forms)
    if not 0 < len(sizes) <= SCAN_KEYS or cells > JOINT_CELLS:
        return None
    ((_, group),) = aggregator.count([tuple(sizes)], sizes.__getitem__, 4 * JOINT_CELLS)
    if group is None:
        return None
    values = {
        key.column.value_alias: keys
        if key.edges is None
        else pl.Series([None, -math.inf, *key.edges]).gather(key_codes(key, keys))
        for key, keys in group.keys.items()
    }
    return InMemoryBackend(
        pl.DataFrame(values), aggregator.classes, group.classes, group.counts, group.folds
    )
