"""Two greedy choices of attributes (ours), for noisy data, where any near-key looks pure.

The approximate reduct judges a set by Q: how well each row's class is told by the other rows of
its block. The shortlist is Fleuret's conditional mutual information maximisation, with Q in place
of entropy so that many-valued columns gain nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from rsql import limits
from rsql._util.ordering import TIE, best_first
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet, Codes, n_codes, split_codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Classes
from rsql.papers.roughsets.pool import mask_of
from rsql.papers.roughsets.regions import Encoded
from rsql.stats.blocks import (
    EquivalenceClassCounts,
    block_numbers,
    leave_one_out_log_losses,
    prior_log_loss,
)
from rsql.stats.counts import Cells

SHORTLIST = 8

Indices = tuple[int, ...]
FIRST_BATCH = 6
BATCH_CELLS = 50_000
FEW_CELLS, MOST_CELLS = 50_000, 500_000
# An earlier pick overlaps with an attribute if it takes away this share of what that gains alone.
OVERLAP_SHARE = 0.2


def log_losses(dataset: Encoded, sets: Sequence[Indices]) -> list[float]:
    """Q of each set of attributes."""
    subsets = [tuple(dataset.attributes[index] for index in each) for each in sets]
    found = dataset.backend.partitioner.equivalence_classes(subsets)
    return [blocks.leave_one_out_log_loss(dataset.backend.classes) for blocks in found]


def approximate_reduct(dataset: Encoded, min_gain: float, seed: int) -> int:
    current = prior_log_loss(dataset.classes)
    bar = min_gain * current + TIE
    chosen: Indices = ()
    while others := [index for index in range(len(dataset.attributes)) if index not in chosen]:
        singles = _ranked(dataset, chosen, [(index,) for index in others], seed)
        best, value = _best(dataset, singles)
        if current - value <= bar and len(others) > 1:
            leading = sorted(each[-1] for each in singles[: limits.PAIRED_ATTRIBUTES])
            pairs = _ranked(dataset, chosen, list(combinations(leading, 2)), seed)
            best, value = _best(dataset, pairs)
        if current - value <= bar * (len(best) - len(chosen)):
            break
        chosen, current = best, value
    for index in reversed(chosen):
        without = tuple(other for other in chosen if other != index)
        (value,) = log_losses(dataset, [without])
        if value - current <= bar:
            chosen, current = without, value
    return mask_of(chosen)


def _ranked(dataset: Encoded, chosen: Indices, added: list[Indices], seed: int) -> list[Indices]:
    """The chosen with each of the added, best first by a sample: the whole of a small table."""
    attributes = dataset.attributes
    rows = dataset.backend.sample([attribute.column for attribute in attributes], seed)
    classes = rows.classes if rows.is_whole else replace(rows.classes, counts=rows.class_counts)
    _, blocks = np.unique(rows.blocks(tuple(attributes[x] for x in chosen)), return_inverse=True)

    def numbers(own: Indices) -> Codes:
        digits = ((rows.codes((attributes[x],)), attributes[x].size) for x in own)
        return block_numbers([(blocks, len(rows)), *digits], len(rows))

    step = max(BATCH_CELLS // max(len(rows), 1), 1)
    batches = (added[start : start + step] for start in range(0, len(added), step))
    values = [
        leave_one_out_log_losses(np.array([*map(numbers, x)]), rows.labels, rows.weights, classes)
        for x in batches
    ]
    return [(*chosen, *added[place]) for place in best_first(-np.concatenate(values))]


def _best(dataset: Encoded, ranked: list[Indices]) -> tuple[Indices, float]:
    """The best of the leading sets on the whole table."""
    leading = sorted(ranked[:SHORTLIST])
    values = log_losses(dataset, leading)
    place = best_first([-value for value in values])[0]
    return leading[place], values[place]


def shortlist(dataset: Dataset, top: int, keep: Sequence[int]) -> pl.DataFrame:
    """An attribute's gain is the least, over the chosen S, of Q({S}) - Q({S, A})."""
    alone = np.array([_log_loss(cells, dataset.classes) for cells in dataset.counts.cells])
    own_gains = prior_log_loss(dataset.classes) - alone
    width, names = len(alone), list(dataset.positions)
    gains, limiting, compared = np.full(width, np.inf), np.zeros(width, int), np.zeros(width, int)
    chosen = [keep[0] if keep else best_first(own_gains)[0]]
    rows: list[tuple[str, float, str | None]] = [(names[chosen[0]], own_gains[chosen[0]], None)]
    while len(chosen) < min(max(top, len(keep)), width):
        waiting = np.array(
            keep[len(chosen) : len(chosen) + 1] or np.setdiff1d(range(width), chosen)
        )
        # A gain can only fall, so an old one is a bound, and only the leaders need new counts.
        batch = FIRST_BATCH if compared[waiting].all() else width
        while True:
            order = waiting[best_first(np.minimum(gains[waiting], 1e9))]
            if compared[order[0]] == len(chosen):
                break
            pairs = [
                (earlier, a) for a in order[:batch].tolist() for earlier in chosen[compared[a] :]
            ]
            pairs.sort()
            for (earlier, index), joint in zip(pairs, log_losses(dataset, pairs), strict=True):
                if alone[earlier] - joint < gains[index] - TIE:
                    gains[index], limiting[index] = alone[earlier] - joint, earlier
                compared[index] = len(chosen)
            batch *= 4
        best = int(order[0])
        if gains[best] <= TIE and best not in keep:
            break
        chosen.append(best)
        taken, own = own_gains[best] - gains[best], own_gains[best]
        is_overlap = own > TIE and taken >= OVERLAP_SHARE * own - TIE
        rows.append((names[best], gains[best], names[limiting[best]] if is_overlap else None))
    schema = pl.Schema(
        {"attribute": pl.String(), "gain": pl.Float64(), "overlaps_with": pl.String()}
    )
    return pl.DataFrame(rows, schema, orient="row")


def overlaps(dataset: Dataset, leading: Sequence[int]) -> list[tuple[str, str]]:
    """Each leading attribute that repeats a better one, with that one.

    It repeats it when the better one tells much of its value, and leaves it under half its gain.
    """
    classes, attributes = dataset.classes, dataset.attributes
    prior = prior_log_loss(classes)
    alone = {i: _log_loss(dataset.counts.cells[i], classes) for i in leading}
    pairs = list(combinations([i for i in leading if prior - alone[i] > 0.01 * prior], 2))
    subsets = [(attributes[better], attributes[other]) for better, other in pairs]
    found: dict[str, tuple[float, str]] = {}
    for (better, other), subset, cells in zip(
        pairs, subsets, _joint_cells(dataset, subsets), strict=True
    ):
        if cells is None:
            continue
        left = (alone[better] - _log_loss(cells, classes)) / (prior - alone[other])
        told = _share_told(subset, cells)
        if left < 0.5 and told > max(0.25, found.get(subset[1].name, (0, ""))[0]):
            found[subset[1].name] = told, subset[0].name
    return [(name, better) for name, (_, better) in found.items()]


def _joint_cells(dataset: Dataset, pairs: Sequence[AttributeSet]) -> Iterator[Cells | None]:
    """Large pairs are counted one at a time. None for one whose values combine so freely that its
    cells are too many to fetch."""
    training, n_classes = dataset.training_set(), len(dataset.classes)
    small = [p for p in pairs if min(n_codes(p) * n_classes, dataset.stored_rows) <= FEW_CELLS]
    counted = dict(zip(small, training.count(small), strict=True))
    for pair in pairs:
        if pair in counted:
            yield counted[pair]
        else:
            (sizes,) = dataset.backend.partitioner.equivalence_classes([pair])
            yield training.count([pair])[0] if sizes.blocks.sum() <= MOST_CELLS else None


def _share_told(pair: AttributeSet, cells: Cells) -> float:
    """1 - Q(told | teller) / Q(told), with the second attribute's values standing as classes."""
    teller, told = split_codes(pair, cells.values)
    _, values = np.unique(told, return_inverse=True)
    counts = np.bincount(values, cells.counts).astype(np.int64)
    stand_ins = Classes(Column.of("", 0, pl.Int64()), pl.Series(range(len(counts))), counts)
    joint = Cells.add_up(teller, values, cells.counts, len(counts))
    return 1 - _log_loss(joint, stand_ins) / prior_log_loss(stand_ins)


def _log_loss(cells: Cells, classes: Classes) -> float:
    return EquivalenceClassCounts.of_cells(cells).leave_one_out_log_loss(classes)
