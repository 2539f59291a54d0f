"""The shortest or cheapest reduct, by branch and bound."""

from collections.abc import Sequence
from contextlib import suppress

from rsql.roughsets.covers import Clock, Covers, OutOfTime
from rsql.roughsets.masks import members
from rsql.roughsets.witnesses import Witnesses


def cheapest_reduct(witnesses: Witnesses, costs: Sequence[float], clock: Clock) -> tuple[int, bool]:
    """The reduct, and whether none is cheaper. Among equals, the one with the earliest columns."""
    search = _Search(witnesses, Covers(witnesses, costs, clock))
    try:
        search.lower_the_cost()
    except OutOfTime:
        return search.best, False
    with suppress(OutOfTime):
        search.prefer_early_columns()
    return search.best, True


class _Search:
    def __init__(self, witnesses: Witnesses, covers: Covers) -> None:
        self._witnesses, self._covers = witnesses, covers
        self.best = witnesses.any_reduct()

    def lower_the_cost(self) -> None:
        while True:
            candidate, cost = self.best, [self._covers.cost(self.best)]
            try:
                for candidate in self._covers.walk(lambda: cost[0] * (1 - 1e-12) - 1e-300):  # noqa: B023
                    cost[0] = self._covers.cost(candidate)
            except OutOfTime:
                self._accept(candidate)
                raise
            if self._accept(candidate) and not self._covers.is_stale:
                return

    def prefer_early_columns(self) -> None:
        budget, index = self._covers.cost(self.best) * (1 + 1e-12), 0
        while self.best >> index:
            bit = 1 << index
            start = self.best & bit - 1 | bit
            while not self.best & bit:
                covers = self._covers.walk(lambda: budget, start, allowed=-bit)
                self.best = next(filter(self._is_reduct, covers), self.best)
                if not self._covers.is_stale:
                    break
            index += 1

    def _is_reduct(self, cover: int) -> bool:
        """At the lowest cost, only a member that costs next to nothing can be needless."""
        witnesses, slight = self._witnesses, self._covers.cost(cover) * 1e-9
        free = (1 << index for index in members(cover) if self._covers.cost(1 << index) <= slight)
        needless = (witnesses.is_enough(cover & ~bit) for bit in free)
        return witnesses.confirm(cover) and not any(needless)

    def _accept(self, candidate: int) -> bool:
        is_enough = self._witnesses.confirm(candidate)
        if is_enough:
            self.best = candidate
        return is_enough
