"""Each search, from its options to its result."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet
from rsql.roughsets import approximate, exhaustive, regions
from rsql.roughsets.core import core
from rsql.roughsets.covers import Clock
from rsql.roughsets.masks import members
from rsql.roughsets.measures import costs_of, heuristic_order
from rsql.roughsets.results import NO_POSITIVE_REGION, Reduct, Reducts, reduct_of
from rsql.roughsets.shortest import cheapest_reduct
from rsql.roughsets.umda import Evolution
from rsql.roughsets.witnesses import PRESERVED, EqualityWitnesses, Witnesses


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
        from rsql.roughsets.similarity import SimilarityWitnesses

        return SimilarityWitnesses(self.dataset, self.preserve, self.similarity)

    def core(self) -> list[str]:
        return [self.dataset.attributes[index].name for index in members(core(self._witnesses))]

    def rsreduct(self, heuristic: object, options: dict[str, Any]) -> Reduct:
        order = heuristic_order(self.dataset, heuristic, options)
        return self._result(self._witnesses.reduce(order))

    def shortest(self, attribute_costs: object, time_limit: object) -> Reduct:
        costs = costs_of(self.dataset, attribute_costs).tolist()
        clock = Clock(time_limit)
        best, is_optimal = cheapest_reduct(self._witnesses, costs, clock)
        notes = (
            []
            if is_optimal
            else [f"The search met time_limit={clock.seconds:g}, so a better reduct may exist."]
        )
        return self._result(best, notes, is_optimal)

    def every(self, max_size: object, max_reducts: object, time_limit: object) -> Reducts:
        size = math.inf if max_size is None else checks.whole("max_size", max_size, 0)
        most, clock = checks.whole("max_reducts", max_reducts, 1), Clock(time_limit)
        found, limit = exhaustive.all_reducts(self._witnesses, size, most, clock)
        notes = (
            [f"The search met {limit}, so there may be more reducts, and shorter ones."]
            if limit
            else []
        )
        return self._results(found, notes, complete=limit is None)

    def evolved(self, evolution: Evolution, time_limit: object) -> Reducts:
        clock = Clock(time_limit)
        return self._results(evolution.run(self._witnesses, clock), [], complete=False)

    @cached_property
    def _dependency(self) -> float:
        """Every reduct has the dependency of all attributes."""
        return self._witnesses.dependency(self._witnesses.any_reduct())

    def _notes(self) -> list[str]:
        return (
            [NO_POSITIVE_REGION]
            if not self._dependency and not self._witnesses.any_reduct()
            else []
        )

    def _result(
        self, mask: int, notes: Collection[str] = (), optimal: bool | None = None
    ) -> Reduct:
        return reduct_of(self.dataset, mask, self._dependency, [*self._notes(), *notes], optimal)

    def _results(self, masks: Collection[int], notes: list[str], *, complete: bool) -> Reducts:
        ordered = sorted(masks, key=lambda mask: (mask.bit_count(), members(mask)))
        reducts = [reduct_of(self.dataset, mask, self._dependency) for mask in ordered]
        return Reducts(reducts, complete, [*self._notes(), *notes])


def approximate_reduct(dataset: Dataset, min_gain: object, seed: object) -> Reduct:
    gain = checks.number("min_gain", min_gain, 0, 1)
    mask = approximate.approximate_reduct(dataset, gain, checks.seed(seed))
    attributes = tuple(dataset.attributes[index] for index in members(mask))
    notes = (
        []
        if mask
        else ["No attribute, and no pair of them, tells enough about the class to be kept."]
    )
    return reduct_of(dataset, mask, regions.dependency(dataset, attributes), notes)


def dependency(dataset: Dataset, attributes: AttributeSet, similarity: float | None) -> float:
    _check_similarity(similarity)
    if similarity is None or all(attribute.edges is None for attribute in attributes):
        return regions.dependency(dataset, attributes)
    from rsql.roughsets.similarity import Neighbourhoods

    return Neighbourhoods(dataset, similarity).dependency(
        [dataset.positions[a.name] for a in attributes]
    )


def _check_similarity(similarity: object) -> None:
    if similarity is not None:
        checks.number("similarity", similarity, 0, 1)
