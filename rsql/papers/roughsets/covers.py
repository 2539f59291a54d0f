"""The exact searches: the core, the cheapest reduct, and every reduct.

The last two walk the minimal sets that meet every known distinction row, by Murakami and Uno's
MMCS.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rsql._util import checks
from rsql.papers.roughsets.pool import bits_of, mask_of, masks_of, members
from rsql.papers.roughsets.witnesses import Witnesses

BRANCHES_COMPARED = 6


class OutOfTime(Exception):
    """A search has met its time limit."""


class Clock:
    def __init__(self, time_limit: object) -> None:
        is_endless = time_limit in (None, math.inf)
        self.seconds = math.inf if is_endless else checks.number("time_limit", time_limit, 0)
        self._end = time.monotonic() + self.seconds

    def check(self) -> None:
        if time.monotonic() >= self._end:
            raise OutOfTime


class StepBudget(Clock):
    """A limit that is met at the same point on every machine, unless the time is up first."""

    def __init__(self, steps: int, time_limit: float | None = None) -> None:
        super().__init__(time_limit)
        self._left = steps

    def check(self) -> None:
        super().check()
        self._left -= 1
        if self._left < 0:
            raise OutOfTime


class Covers:
    """`hits[a]` has a bit for each distinction row that attribute a meets.

    A walk prunes by the rows known when it passes, so it has seen every cover only if `is_stale`
    is false at its end. Otherwise walk again.
    """

    def __init__(self, witnesses: Witnesses, costs: Sequence[float], clock: Clock) -> None:
        self._witnesses, self._costs, self._clock = witnesses, costs, clock
        self._cheapest = min(costs)
        self._masks: list[int] = []
        self._hits = [0] * witnesses.width
        self._seen = self._sorted = -1

    @property
    def is_stale(self) -> bool:
        return self._sorted != len(self._witnesses.masks)

    def cost(self, chosen: int) -> float:
        return math.fsum(self._costs[index] for index in members(chosen))

    def walk(self, budget: Callable[[], float], start: int = 0, allowed: int = -1) -> Iterator[int]:
        """The covers within the budget that hold `start`, and otherwise only `allowed` attributes.

        Each is enough for the rows in memory, and needs every member outside `start`.
        """
        if self.is_stale:
            self._sort()
        hits, costs, fixed = self._hits, self._costs, start.bit_count()
        stack = [(tuple(members(start)), self.cost(start), allowed & ~start)]
        while stack:
            self._clock.check()
            chosen, spent, candidates = stack.pop()
            once = twice = 0
            for index in chosen:
                twice |= once & hits[index]
                once |= hits[index]
            if spent > budget() or not all(hits[index] & ~twice for index in chosen[fixed:]):
                continue  # It is too dear, or a member is needless.
            unmet = ~once & (1 << len(self._masks)) - 1
            if not unmet:
                if self._witnesses.survives(mask_of(chosen)):
                    yield mask_of(chosen)
                if self._take_new():
                    stack.append((chosen, spent, candidates))
                continue
            room = budget() - spent
            branch = self._branch(unmet, candidates, room)
            for index in reversed(members(branch)):
                cost = costs[index]
                if cost + self._cheapest <= room or (cost <= room and not unmet & ~hits[index]):
                    later = candidates & ~(branch & (2 << index) - 1)
                    stack.append(((*chosen, index), spent + cost, later))

    def _branch(self, unmet: int, candidates: int, room: float) -> int:
        """The candidates of an unmet row that has few, or none if the rows cannot be met in `room`.

        Rows that share no candidate each need an attribute of their own, which bounds the cost.
        """
        fewest, apart, rest = -1, unmet, unmet
        for _ in range(BRANCHES_COMPARED):
            options = self._masks[(rest & -rest).bit_length() - 1] & candidates
            if fewest < 0 or options.bit_count() < fewest.bit_count():
                fewest = options
            rest &= rest - 1
            if not rest:
                break
        while apart and fewest and room < math.inf:
            indices = members(self._masks[(apart & -apart).bit_length() - 1] & candidates)
            room -= min((self._costs[index] for index in indices), default=math.inf)
            if room < 0:
                return 0
            for index in indices:
                apart &= ~self._hits[index]
        return fewest

    def _sort(self) -> None:
        """Start from the minimal rows, smallest first."""
        masks = sorted(set(self._witnesses.masks), key=lambda mask: (mask.bit_count(), mask))
        hits, needless = self._index(masks), 0
        for place, mask in enumerate(masks):
            if not needless >> place & 1:
                supersets = -1
                for index in members(mask):
                    supersets &= hits[index]
                needless |= supersets & ~(1 << place)
        self._masks = [mask for place, mask in enumerate(masks) if not needless >> place & 1]
        self._witnesses.masks[:] = self._masks
        self._hits = self._index(self._masks)
        self._seen = self._sorted = len(self._masks)

    def _index(self, masks: Sequence[int]) -> list[int]:
        return masks_of(bits_of(masks, self._witnesses.width).T)

    def _take_new(self) -> bool:
        new = self._witnesses.masks[self._seen :]
        if new:
            for index, hits in enumerate(self._index(new)):
                self._hits[index] |= hits << len(self._masks)
            self._masks += new
            self._seen += len(new)
        return bool(new)


def core(witnesses: Witnesses) -> int:
    """Only one reduct's members can be in it. They are tried in groups, since one check that the
    table can do without a whole group clears them all."""
    everything, found = (1 << witnesses.width) - 1, 0
    groups = [members(witnesses.any_reduct())]
    while groups:
        group = groups.pop()
        if not group or witnesses.is_enough(everything & ~mask_of(group)):
            continue
        if len(group) == 1:
            found |= mask_of(group)
        else:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return found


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


def all_reducts(
    witnesses: Witnesses, max_size: float, most: int, clock: Clock
) -> tuple[set[int], str | None]:
    """The reducts, and the limit that cut the search short, if one did."""
    first = witnesses.any_reduct()
    found = {first} if first.bit_count() <= max_size else set()
    covers = Covers(witnesses, [1.0] * witnesses.width, clock)
    try:
        while True:
            for cover in covers.walk(lambda: max_size):
                if cover not in found and witnesses.confirm(cover):
                    if len(found) == most:
                        return found, f"max_reducts={most:,}"
                    found.add(cover)
            if not covers.is_stale:
                return found, None
    except OutOfTime:
        return found, f"time_limit={clock.seconds:g}"
