"""Notes on what may mislead in a table's scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rsql.encoding.attribute import MISSING, AttributeSet, Floats
from rsql.errors import listing, plural
from rsql.papers.significance.scores import Scores, score
from rsql.stats.blocks import EquivalenceClassCounts, block_sizes, prior_log_loss
from rsql.stats.counts import Cells, Counts

NEAR_CHANCE = 0.1
CROWDED_BIN = 0.9
GIVES_AWAY = 0.8
# A value is rare with up to so many rows. Twice as many are a handful, if the table is far larger.
RARE_ROWS = 5
HANDFUL_SHARE = 0.02
MANY_PAIRS = 10


def name_of(subset: AttributeSet) -> str:
    return " + ".join(attribute.name for attribute in subset)


def _note(names: Sequence[str], text: str) -> list[str]:
    return [f"{listing(names, 5)}: {text}"] if names else []


def table_cautions(counts: Counts) -> list[str]:
    return [*bin_cautions(counts), *leak_notes(giveaways(counts), counts)]


def bin_cautions(counts: Counts) -> list[str]:
    crowded = []
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        sizes = block_sizes(cells)[cells.values != MISSING]
        if attribute.edges and sizes.max(initial=0) > CROWDED_BIN * counts.classes.n_rows:
            crowded.append(attribute.name)
    return _note(crowded, "one bin holds over 90% of the rows, so the bins say little.")


def giveaways(counts: Counts) -> list[str]:
    most = (1 - GIVES_AWAY) * prior_log_loss(counts.classes)
    return [
        name_of(subset)
        for subset, cells in zip(counts.subsets, counts.cells, strict=True)
        if EquivalenceClassCounts.of_cells(cells).leave_one_out_log_loss(counts.classes) <= most
    ]


def leak_notes(names: Sequence[str], counts: Counts) -> list[str]:
    of = "target" if counts.classes.bins else "class"
    return _note(names, f"alone, this nearly gives the {of} away. Is it known before the outcome?")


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
    notes += [*_resting_on_few_rows(counts, significance), *_counted_often(counts.subsets)]
    if (rows < n_rows).any():
        owed = 2 * score(present).table["significance"].to_numpy() < significance
        notes += _note(names[owed].tolist(), "the score comes mostly from which rows are missing.")
    return notes


def _counted_often(subsets: Sequence[AttributeSet]) -> list[str]:
    """A strong attribute lifts every pair that it is in."""
    ((name, count),) = Counter(each.name for subset in subsets for each in subset).most_common(1)
    if count < MANY_PAIRS or 2 * count <= len(subsets):
        return []
    return _note(
        [name],
        f"in {count:,} of the {len(subsets):,} selected pairs, so it counts that many times. To "
        "pair the leading attributes evenly, name them in fit's attributes.",
    )


def _resting_on_few_rows(counts: Counts, significance: Floats) -> list[str]:
    """Those that lose half of their score without a handful of rows of rare values."""
    handful = min(2 * RARE_ROWS, HANDFUL_SHARE * counts.classes.n_rows)
    names: dict[int, list[str]] = {}
    for index, cells in enumerate(counts.cells):
        is_rare = block_sizes(cells) <= RARE_ROWS
        if 0 < (rows := int(cells.counts[is_rare].sum())) <= handful:
            common = Cells(*(part[~is_rare] for part in cells))
            rest = replace(counts.only([index]), cells=[common])
            if 2 * score(rest).table["significance"].item() < significance[index]:
                names.setdefault(rows, []).append(name_of(counts.subsets[index]))
    text = "selected, but the score rests on {}. Importance allows for that."
    return [
        note
        for rows, each in sorted(names.items())
        for note in _note(each, text.format("one row" if rows == 1 else plural(rows, "row")))
    ]
