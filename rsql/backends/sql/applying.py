"""Testing models on rows that stay in the engine."""

import math
from collections.abc import Collection, Mapping

import polars as pl

from rsql import limits
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.sql.aggregation import SCAN_KEYS, Aggregator, common_bins, key_codes
from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import counting, scoring
from rsql.backends.sql.queries.labelled import Labelled
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, canonical_frame
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import check_cell_count
from rsql.stats.outcome import Outcome

JOINT_CELLS = 400_000


def outcome(engine: Engine, sql: Labelled, form: AdditiveForm, fold: int | None = None) -> Outcome:
    query = scoring.outcome(sql, form, engine.store, fold)
    frame = canonical_frame(engine.fetch(counting.limited(query, limits.MAX_CELLS + 1)))
    check_cell_count(len(frame))
    concordant = float(frame["concordant"].sum()) if "concordant" in frame.columns else None
    return Outcome(frame.select("label", "chosen", "n"), concordant)


def fold_outcomes(aggregator: Aggregator, forms: Mapping[int, AdditiveForm]) -> list[Outcome]:
    """One joint count serves all the folds when their models read few values; else a scan each."""
    joint = _joint_counts(aggregator, forms.values())
    if joint is not None:
        return joint.outcomes(forms)
    return [outcome(aggregator.engine, aggregator.rows, each, fold) for fold, each in forms.items()]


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
            fine, size = common_bins(column, [a.edges or () for a in attributes])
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
