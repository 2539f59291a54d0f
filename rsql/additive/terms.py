"""Terms of two attributes, and of three where one of the pairs has been found."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.evidence import INDEPENDENT, VARIANCES
from rsql.additive.solver import Backfit, Candidate, prior_odds_bar, strongest_first
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import AttributeSet, Floats, join_codes, n_codes
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.rows import Rows
from rsql.papers.roughsets.approximate import approximate_reduct
from rsql.papers.roughsets.covers import StepBudget, cheapest_reduct
from rsql.papers.roughsets.pool import members
from rsql.papers.roughsets.witnesses import EqualityWitnesses
from rsql.stats.counts import Cells, Counts

LEADING = 24
EXTENDED_PAIRS = 8
ADDED_IN_A_ROUND = 10
# By the number of attributes: the bins on each side, and the most basis columns of a smooth
# surface. The first grid screens, and the evidence chooses among the others.
GRIDS = {2: ((16, 24), (6, 36), (12, 100), (32, 200)), 3: ((5, 36), (5, 100), (10, 200))}
MOST_CELLS = 8192
# A finer grid is harder to read, so it must bring this many more nats.
FINER_BAR = 2.0
# Half decades, over the effects that a pair can have, lose a fraction of a nat.
SCREENING_VARIANCES = VARIANCES[8::2]

Sides = tuple[Axis, ...]
SEARCHED_ROWS = 5_000
# Steps and not seconds, so that fits repeat.
SEARCH_STEPS = 1_000
# With fewer rows in the average block, a set names rows more than it explains them.
FEWEST_ROWS_IN_A_BLOCK = 4
# The joint code must fit every database's plain integer.
MOST_CODES = 2**31 - 1


def pairs(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    return list(combinations(_leading(fit, axes, LEADING), 2))


def triples(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    """The strongest pairs, each with one more attribute."""
    found = [term for term in strongest_first(fit.terms) if len(term.attributes) == 2]
    columns = [{attribute.column for attribute in term.attributes} for term in found]
    extended = (
        tuple(axis for axis in axes if axis is third or axis.attribute.column in pair)
        for pair in columns[:EXTENDED_PAIRS]
        for third in _leading(fit, axes, LEADING // 2)
    )
    return [sides for sides in dict.fromkeys(extended) if len(sides) == 3]


def _leading(fit: Backfit, axes: Sequence[Axis], count: int) -> list[Axis]:
    varied = {
        single: axis for single, axis in zip(fit.singles, axes, strict=True) if axis.interacts
    }
    leading = strongest_first(list(varied))[:count]
    return [axis for single, axis in varied.items() if single in leading]


def add_best(fit: Backfit, offered: Sequence[Sides], room: int) -> int:
    """Add the best few that the model lacks, and say how many."""
    taken = [{attribute.column for attribute in term.attributes} for term in fit.interactions]

    def screened(sides: Sides) -> float:
        bins, rank = GRIDS[len(sides)][0]
        if {side.attribute.column for side in sides} in taken or _size(sides, bins) > MOST_CELLS:
            return -math.inf
        candidate = replace(_product(sides, bins, rank), variances=SCREENING_VARIANCES)
        return round(fit.weigh(candidate).evidence, 5)

    evidence, added = {sides: screened(sides) for sides in offered}, 0
    for sides in sorted(offered, key=lambda each: -evidence[each])[: 3 * ADDED_IN_A_ROUND]:
        bar = fit.entry_bar(prior_odds_bar(len(offered), len(taken) + added))
        if added >= min(room, ADDED_IN_A_ROUND) or evidence[sides] < bar - 1:
            break
        if added and screened(sides) < max(bar - 1, evidence[sides] / 3):
            continue  # those added since have told most of it
        best = _on_best_grid(fit, sides)
        if best.last and fit.support(best) >= bar:
            fit.interactions.append(best)
            fit.step(best, best.last, 0.7)
            added += 1
    return added


def _on_best_grid(fit: Backfit, sides: Sides) -> Candidate:
    _, coarsest, *finer = GRIDS[len(sides)]
    best = _product(sides, *coarsest)
    fit.weigh(best)
    for bins, rank in finer:
        if len(best.codes) < _size(sides, bins) <= MOST_CELLS:
            other = _product(sides, bins, rank)
            best = other if fit.weigh(other).evidence > best.evidence + FINER_BAR else best
    return best


def _size(sides: Sides, bins: int) -> int:
    return math.prod(len(side.coarse(bins)) for side in sides)


def _product(sides: Sides, bins: int, rank: int) -> Candidate:
    """Smooth along each side that has an order, or else with independent cells."""
    axes = sorted((side.coarse(bins) for side in sides), key=lambda axis: axis.is_ordered)
    bases = [INDEPENDENT]
    if ordered := [axis.side for axis in axes if axis.is_ordered]:
        rank = rank if len(ordered) == len(axes) else rank // 3  # each symbol has its own solve
        bases.insert(0, reduce(partial(_surface, rank=rank), ordered)[:, :rank])
    attributes = tuple(axis.attribute for axis in axes)
    cells = axes[0].cells.astype(np.min_scalar_type(MOST_CELLS))
    for axis in axes[1:]:
        cells = cells * len(axis) + axis.cells
    codes = join_codes(attributes, list(np.ix_(*(axis.codes for axis in axes))))
    return Candidate(attributes, codes.ravel(), cells, bases)


def _surface(first: Floats, second: Floats, rank: int) -> Floats:
    """The broadest of the products of the two sides' columns."""
    sizes = np.outer((first**2).sum(axis=0), (second**2).sum(axis=0))
    broadest = np.argsort(-sizes.round(9), axis=None, kind="stable")[:rank]
    rows, columns = np.unravel_index(broadest, sizes.shape)
    return (first[:, None, rows] * second[None, :, columns]).reshape(-1, len(broadest))


def blocks_of(subset: AttributeSet, rows: Rows, table: TrainingSet | None = None) -> Candidate:
    """With a cell for each block of the rows or, if it is given, of their whole table."""
    own = rows.codes(subset)
    codes = np.unique(table.count([subset])[0].values if table else own)
    return Candidate(subset, codes, np.searchsorted(codes, own), [INDEPENDENT])


def reduct_sets(attributes: AttributeSet, rows: Rows, seed: int) -> Iterator[AttributeSet]:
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


def _searched(attributes: AttributeSet, rows: Rows, seed: int) -> TrainingSet:
    """Some of the rows as a table of their own, with only the classes that they hold."""
    rows = rows.take(np.random.default_rng(seed).permutation(len(rows)) < SEARCHED_ROWS)
    present, labels = np.unique(rows.labels, return_inverse=True)
    counts = rows.class_counts[present]
    classes = replace(rows.classes, symbols=rows.classes.symbols.gather(present), counts=counts)
    rows = replace(rows, classes=classes, labels=labels)
    subsets = [(attribute,) for attribute in attributes]
    backend = MemoryBackend(rows)
    cells = list(map(Cells.of_sums, backend.aggregate(subsets)))
    return TrainingSet(backend, Counts(subsets, cells, classes))
