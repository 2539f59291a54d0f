"""The approximate reduct (ours), for noisy data, where any near-key looks pure.

A set is judged by Q: how well each row's class is told by the other rows of its block.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from rsql import limits
from rsql._util.ordering import TIE, best_first
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.protocols import Backend
from rsql.papers.roughsets.pool import mask_of
from rsql.papers.roughsets.regions import Encoded
from rsql.stats.blocks import prior_log_loss

SHORTLIST = 8

Indices = tuple[int, ...]


def log_losses(
    dataset: Encoded, sets: Sequence[Indices], backend: Backend | None = None
) -> list[float]:
    """Q of each set of attributes."""
    backend = backend or dataset.backend
    subsets = [tuple(dataset.attributes[index] for index in each) for each in sets]
    found = backend.partitioner.equivalence_classes(subsets)
    return [blocks.leave_one_out_log_loss(backend.classes) for blocks in found]


def approximate_reduct(dataset: Encoded, min_gain: float, seed: int) -> int:
    current = prior_log_loss(dataset.classes)
    bar = min_gain * current + TIE
    chosen: Indices = ()
    while others := [index for index in range(len(dataset.attributes)) if index not in chosen]:
        singles = _ranked(dataset, [(*chosen, index) for index in others], seed)
        best, value = _best(dataset, singles)
        if current - value <= bar and len(others) > 1:
            leading = sorted(each[-1] for each in singles[: limits.PAIRED_ATTRIBUTES])
            pairs = [(*chosen, *pair) for pair in combinations(leading, 2)]
            best, value = _best(dataset, _ranked(dataset, pairs, seed))
        if current - value <= bar * (len(best) - len(chosen)):
            break
        chosen, current = best, value
    for index in reversed(chosen):
        without = tuple(other for other in chosen if other != index)
        (value,) = log_losses(dataset, [without])
        if value - current <= bar:
            chosen, current = without, value
    return mask_of(chosen)


def _ranked(dataset: Encoded, sets: list[Indices], seed: int) -> list[Indices]:
    """Best first, by a sample, which is the whole of a small table."""
    sample = dataset.backend.sample([attribute.column for attribute in dataset.attributes], seed)
    if not sample.is_whole:
        sample = replace(sample, classes=replace(sample.classes, counts=sample.class_counts))
    values = [log_losses(dataset, [each], MemoryBackend(sample))[0] for each in sets]
    return [sets[place] for place in best_first([-value for value in values])]


def _best(dataset: Encoded, ranked: list[Indices]) -> tuple[Indices, float]:
    """The best of the leading sets on the whole table."""
    leading = sorted(ranked[:SHORTLIST])
    values = log_losses(dataset, leading)
    place = best_first([-value for value in values])[0]
    return leading[place], values[place]
