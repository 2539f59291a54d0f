"""Testing models on rows that stay in the engine."""

from collections.abc import Mapping

import numpy as np

from rsql.backends.sql.engines.protocol import Engine
from rsql.backends.sql.queries import counting, outcomes
from rsql.backends.sql.queries.labelled import Labelled
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import canonical_frame
from rsql.scoring.bins import ScoreBins
from rsql.scoring.form import AdditiveForm
from rsql.stats.outcome import Outcome, differ_in_scale
from rsql.stats.sums import Sums


def outcome(engine: Engine, rows: Labelled, forms: Mapping[int, AdditiveForm]) -> Outcome:
    """One scan for each fold. Only sums come back."""
    stored = [
        engine.store(outcomes.results(rows, f, engine.store, fold)) for fold, f in forms.items()
    ]
    is_binary = len(next(iter(forms.values())).constants) == 2
    query = outcomes.cells(stored, is_binary=is_binary, is_weighted=bool(rows.target.sample_weight))
    cells = canonical_frame(engine.fetch(counting.limited(query, engine.budget.cells + 1)))
    if len(cells) > engine.budget.cells:
        raise engine.budget.too_many_cells()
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
