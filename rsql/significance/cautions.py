"""Notes on what may mislead in a table's scores."""

from collections.abc import Sequence

import numpy as np

from rsql.encoding.attribute import MISSING, AttributeSet
from rsql.errors import listing
from rsql.significance.scores import Scores, score
from rsql.stats.counts import Counts
from rsql.stats.equivalence_classes import EquivalenceClassCounts, prior_log_loss

NEAR_CHANCE = 0.1
CROWDED_BIN = 0.9
GIVES_AWAY = 0.8


def name_of(subset: AttributeSet) -> str:
    return " + ".join(attribute.name for attribute in subset)


def _note(names: Sequence[str], text: str) -> list[str]:
    return [f"{listing(names, 5)}: {text}"] if names else []


def table_cautions(counts: Counts) -> list[str]:
    classes = counts.classes
    baseline = prior_log_loss(classes)
    crowded, telling = [], []
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        blocks = EquivalenceClassCounts.of_cells(cells)
        fullest = blocks.t[cells.values != MISSING].max(initial=0) if attribute.edges else 0
        if fullest > CROWDED_BIN * classes.n_rows:
            crowded.append(attribute.name)
        if 1 - blocks.leave_one_out_log_loss(classes) / baseline >= GIVES_AWAY:
            telling.append(attribute.name)
    return [
        *_note(crowded, "one bin holds over 90% of the rows, so the bins say little."),
        *_note(telling, "alone, this nearly gives the class away. Is it known before the outcome?"),
    ]


def selection_cautions(scores: Scores, selected: Sequence[int]) -> list[str]:
    if not selected:
        return []
    counts = scores.counts.only(selected)
    names = np.array([name_of(subset) for subset in counts.subsets], object)
    table = scores.table[list(selected)]
    significance = table["significance"].to_numpy()
    is_lucky = table["adjusted"].to_numpy() < NEAR_CHANCE * significance + 1e-12
    present = counts.without_missing()
    rows, n_rows = np.array([cells.counts.sum() for cells in present.cells]), counts.classes.n_rows
    notes = _note(names[is_lucky].tolist(), "selected, but scores little above chance.")
    notes += _note(names[2 * rows < n_rows].tolist(), "selected, but mostly missing.")
    if (rows < n_rows).any():
        owed = 2 * score(present).table["significance"].to_numpy() < significance
        notes += _note(names[owed].tolist(), "the score comes mostly from which rows are missing.")
    return notes
