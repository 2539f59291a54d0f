"""The blocks of a reduct as a term. Pairs cannot see that three or more columns decide together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import AttributeSet, n_codes
from rsql.models.learners.additive.backfitting import Candidate
from rsql.models.learners.additive.evidence import INDEPENDENT
from rsql.roughsets.approximate import approximate_reduct
from rsql.roughsets.covers import StepBudget
from rsql.roughsets.masks import members
from rsql.roughsets.shortest import cheapest_reduct
from rsql.roughsets.witnesses import EqualityWitnesses
from rsql.stats.counts import Cells, Counts

SEARCHED_ROWS = 5_000
# Steps and not seconds, so that fits repeat.
SEARCH_STEPS = 1_000
# With fewer rows in the average block, a set names rows more than it explains them.
FEWEST_ROWS_IN_A_BLOCK = 4
# The joint code must fit every database's plain integer.
MOST_CODES = 2**31 - 1


def blocks_of(
    subset: AttributeSet, rows: InMemoryBackend, table: TrainingSet | None = None
) -> Candidate:
    """With a cell for each block of the rows or, if it is given, of their whole table."""
    own = rows.codes(subset)
    codes = np.unique(table.count([subset])[0].values if table else own)
    return Candidate(subset, codes, np.searchsorted(codes, own), [INDEPENDENT])


def reduct_sets(
    attributes: AttributeSet, rows: InMemoryBackend, seed: int
) -> Iterator[AttributeSet]:
    """The approximate reduct and the shortest exact one, in the table's own bins."""
    searched = _searched(attributes, rows, seed)
    witnesses = EqualityWitnesses(searched, "positive_region")
    shortest, _ = cheapest_reduct(witnesses, [1.0] * len(attributes), StepBudget(SEARCH_STEPS))
    for mask in dict.fromkeys([shortest, approximate_reduct(searched, 0.01, seed)]):
        subset = tuple(attributes[index] for index in members(mask))
        if len(subset) < 2 or n_codes(subset) > MOST_CODES:
            continue
        if len(np.unique(rows.codes(subset))) * FEWEST_ROWS_IN_A_BLOCK <= rows.weights.sum():
            yield subset


def _searched(attributes: AttributeSet, rows: InMemoryBackend, seed: int) -> TrainingSet:
    """Some of the rows as a table of their own, with only the classes that they hold."""
    rows = rows.take(np.random.default_rng(seed).permutation(len(rows)) < SEARCHED_ROWS)
    present, labels = np.unique(rows.labels, return_inverse=True)
    counts = rows.class_counts[present]
    classes = replace(rows.classes, symbols=rows.classes.symbols.gather(present), counts=counts)
    rows = replace(rows, classes=classes, labels=labels)
    subsets = [(attribute,) for attribute in attributes]
    return TrainingSet(
        rows, Counts(subsets, list(map(Cells.of_sums, rows.aggregate(subsets))), classes)
    )
