"""The witness store that every exact search shares.

One pair of rows proves that a set of attributes is not enough; only "enough" needs the whole
table. So a search runs on the few distinction rows known so far, and each answer is then checked.
A failed check brings new witnesses. The distinction table itself is never built.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from rsql import limits
from rsql._util.ordering import best_first
from rsql.papers.roughsets.measures import information
from rsql.papers.roughsets.pool import RowPool, mask_of, members
from rsql.papers.roughsets.regions import Encoded, dependency

PRESERVED = ("positive_region", "pairs")


class Witnesses(ABC):
    """`masks` are the known distinction rows: a reduct must meet each of them."""

    def __init__(self, dataset: Encoded, preserve: str) -> None:
        self.dataset = dataset
        self.preserve = preserve
        self.width = len(dataset.attributes)
        self.masks: list[int] = []
        self._confirmed: set[int] = set()
        self._reduct: int | None = None

    @abstractmethod
    def _missed(self, chosen: int) -> list[int]:
        """Distinction rows that the set does not meet, among the rows in memory."""

    @abstractmethod
    def _holds_everywhere(self, chosen: int) -> bool:
        """Check the whole table. On failure, bring witnesses into memory."""

    @abstractmethod
    def dependency(self, reduct: int) -> float: ...

    def survives(self, chosen: int) -> bool:
        """Whether the rows in memory let the set pass. If not, `masks` has grown."""
        found = [] if chosen in self._confirmed else self._missed(chosen)
        self.masks += found
        return not found

    def seems_enough(self, chosen: int) -> bool:
        return all(mask & chosen for mask in self.masks) and self.survives(chosen)

    def confirm(self, chosen: int) -> bool:
        """Whether a set that has survived is enough for the whole table."""
        if chosen in self._confirmed or self._holds_everywhere(chosen):
            self._confirmed.add(chosen)
            return True
        self.survives(chosen)
        return False

    def is_enough(self, chosen: int) -> bool:
        return self.seems_enough(chosen) and self.confirm(chosen)

    def reduce(self, order: Sequence[int]) -> int:
        """The reduct left by dropping needless attributes from the end of `order` to its start.

        That equals taking the shortest sufficient prefix and pruning it from last to first.
        """
        while not self.confirm(reduct := self._eliminate(order)):
            pass
        self._reduct = reduct
        return reduct

    def any_reduct(self) -> int:
        """One reduct. Every search starts here, since `masks` are sure only once one is
        confirmed."""
        if self._reduct is None:
            return self.reduce(best_first(information(self.dataset.counts)["gain"]))
        return self._reduct

    def _eliminate(self, order: Sequence[int]) -> int:
        kept, stop = 0, len(order)
        while True:
            # The last attribute of the shortest prefix that completes `kept` cannot be dropped.
            def is_complete(length: int, kept: int = kept) -> bool:
                return self.seems_enough(kept | mask_of(order[:length]))

            reach = 1
            while reach < stop and not is_complete(reach):
                reach *= 2
            stop = bisect_left(range(min(reach, stop)), True, reach // 2, key=is_complete) - 1
            if stop < 0:
                return kept
            kept |= 1 << order[stop]


class EqualityWitnesses(Witnesses):
    """Rows are alike when their codes are equal."""

    def __init__(self, dataset: Encoded, preserve: str) -> None:
        super().__init__(dataset, preserve)
        self._fetched: RowPool | None = None
        self._seed_pool(verified=False)

    def _seed_pool(self, *, verified: bool) -> None:
        rows = self.dataset.backend.partitioner.witness_rows(
            self.dataset.attributes, verified=verified
        )
        self._seed, self._is_whole = RowPool(*rows[:2], self.preserve), rows.is_whole
        self._is_presumed = not rows.is_verified and self.preserve == "positive_region"

    def _missed(self, chosen: int) -> list[int]:
        indices = members(chosen)
        return (self._fetched and self._fetched.missed(indices)) or self._seed.missed(indices)

    def _holds_everywhere(self, chosen: int) -> bool:
        if self._is_whole:
            return True
        found = self.dataset.backend.partitioner.conflicts(
            self.dataset.attributes, members(chosen), self.preserve
        )
        if found:
            codes, verdicts = found[:2]
            if self._fetched:
                room = min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // self.width)
                step = 1 + len(self._fetched.verdicts) // max(room, 1)
                codes = np.hstack([codes, self._fetched.codes[:, ::step]])
                verdicts = np.append(verdicts, self._fetched.verdicts[::step])
            self._fetched = RowPool(codes, verdicts, self.preserve)
            return False
        if self._is_presumed and self.dependency(chosen) < 1:
            self._confirmed.add(chosen)
            self.masks.clear()
            self._seed_pool(verified=True)
            return False
        self._is_presumed = False
        return True

    def dependency(self, reduct: int) -> float:
        return dependency(self.dataset, tuple(self.dataset.attributes[i] for i in members(reduct)))
