"""Each search, from its options to its result."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet
from rsql.papers.roughsets import approximate, covers, regions
from rsql.papers.roughsets.covers import Clock, StepBudget, cheapest_reduct, core
from rsql.papers.roughsets.measures import costs_of, heuristic_order
from rsql.papers.roughsets.pool import members
from rsql.papers.roughsets.results import NO_POSITIVE_REGION, Reduct, Reducts, reduct_of
from rsql.papers.roughsets.umda import Evolution
from rsql.papers.roughsets.witnesses import PRESERVED, EqualityWitnesses, Witnesses

BRIEF_STEPS, BRIEF_SECONDS = 20_000, 5
NEARLY_A_KEY = 0.5


@dataclass(frozen=True)
class ExactSearch:
    dataset: Dataset
    preserve: str
    similarity: float | None

    def __post_init__(self) -> None:
        checks.choice("preserve", self.preserve, PRESERVED)
        _check_similarity(self.similarity)

    @cached_property
    def _witnesses(self) -> Witnesses:
        if self.similarity is None:
            return EqualityWitnesses(self.dataset, self.preserve)
        from rsql.papers.roughsets.similarity import SimilarityWitnesses

        return SimilarityWitnesses(self.dataset, self.preserve, self.similarity)

    def core(self) -> list[str]:
        return [self.dataset.attributes[index].name for index in members(core(self._witnesses))]

    def rsreduct(self, heuristic: object, options: dict[str, Any]) -> Reduct:
        order = heuristic_order(self.dataset, heuristic, options)
        reduct = self._witnesses.reduce(order)
        return reduct_of(self.dataset, reduct, self._dependency, self._notes())

    def shortest(self, attribute_costs: object, time_limit: object) -> Reduct:
        costs = costs_of(self.dataset, attribute_costs).tolist()
        clock = Clock(time_limit)
        best, is_optimal = cheapest_reduct(self._witnesses, costs, clock)
        note = f"The search met time_limit={clock.seconds:g}, so a better reduct may exist."
        notes = self._notes() if is_optimal else [*self._notes(), note]
        return reduct_of(self.dataset, best, self._dependency, notes, is_optimal)

    def briefly(self) -> Reduct:
        """The shortest that is found in a few steps or, on a large table, seconds."""
        budget = StepBudget(BRIEF_STEPS, BRIEF_SECONDS)
        costs = [1.0] * len(self.dataset.attributes)
        best, is_optimal = cheapest_reduct(self._witnesses, costs, budget)
        return reduct_of(self.dataset, best, self._dependency, self._notes(), is_optimal)

    def every(self, max_size: object, max_reducts: object, time_limit: object) -> Reducts:
        size = math.inf if max_size is None else checks.whole("max_size", max_size, 0)
        most, clock = checks.whole("max_reducts", max_reducts, 1), Clock(time_limit)
        found, limit = covers.all_reducts(self._witnesses, size, most, clock)
        note = f"The search met {limit}, so there may be more reducts, and shorter ones."
        return self._results(found, [note] if limit else [], complete=limit is None)

    def evolved(self, evolution: Evolution, time_limit: object) -> Reducts:
        clock = Clock(time_limit)
        return self._results(evolution.run(self._witnesses, clock), [], complete=False)

    @cached_property
    def _dependency(self) -> float:
        """Every reduct has the dependency of all attributes."""
        return self._witnesses.dependency(self._witnesses.any_reduct())

    def _notes(self) -> list[str]:
        is_empty = not self._dependency and not self._witnesses.any_reduct()
        return [NO_POSITIVE_REGION] if is_empty else []

    def _results(self, masks: Collection[int], notes: list[str], *, complete: bool) -> Reducts:
        ordered = sorted(masks, key=lambda mask: (mask.bit_count(), members(mask)))
        reducts = [reduct_of(self.dataset, mask, self._dependency) for mask in ordered]
        return Reducts(reducts, complete, [*self._notes(), *notes])


def approximate_reduct(dataset: Dataset, min_gain: object, seed: object) -> Reduct:
    gain = checks.number("min_gain", min_gain, 0, 1)
    mask = approximate.approximate_reduct(dataset, gain, checks.seed(seed))
    attributes = tuple(dataset.attributes[index] for index in members(mask))
    note = "No attribute, and no pair of them, tells enough about the class to be kept."
    return reduct_of(dataset, mask, regions.dependency(dataset, attributes), [] if mask else [note])


def why_it_misleads(dataset: Dataset, exact: Reduct) -> str | None:
    if not exact.attributes:
        return "The exact reduct is empty: rows that agree on every column never all share a class."
    blocks = dataset.backend.partitioner.equivalence_classes([dataset.subset(exact.attributes)])[
        0
    ].n_blocks
    if blocks <= NEARLY_A_KEY * dataset.classes.n_rows:
        return None
    return (
        f"The exact reduct is nearly a key: it cuts {dataset.classes.n_rows:,} rows into "
        f"{blocks:,} groups, so it memorises rows more than it explains them."
    )


def dependency(dataset: Dataset, attributes: AttributeSet, similarity: float | None) -> float:
    _check_similarity(similarity)
    if similarity is None or all(attribute.edges is None for attribute in attributes):
        return regions.dependency(dataset, attributes)
    from rsql.papers.roughsets.similarity import neighbourhoods

    chosen = [dataset.positions[attribute.name] for attribute in attributes]
    return neighbourhoods(dataset, similarity).pure_rows(chosen) / dataset.classes.n_rows


def _check_similarity(similarity: object) -> None:
    if similarity is not None:
        checks.number("similarity", similarity, 0, 1)
