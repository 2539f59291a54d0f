"""The univariate marginal distribution algorithm (Caballero et al., section 2).

The paper does not state its fitness functions, so these are our reconstruction. With L a set's
size and g the number of attributes:

- f1: (g - L)/g, plus the share of the known distinction rows met, plus a bonus for all of them.
- f2: 1/L of the reduct left by deleting attributes one at a time, first those whose bit is 0.
- f3: 1/L of the reduct made from the 1 bits by adding greedily, then pruning.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from rsql._util import checks
from rsql.encoding.attribute import Floats
from rsql.papers.roughsets.covers import Clock, OutOfTime
from rsql.papers.roughsets.pool import Bits, bits_of, masks_of
from rsql.papers.roughsets.witnesses import Witnesses

FITNESSES = ("f1", "f2", "f3")
BONUS = 0.5


@dataclass
class Evolution:
    fitness: str
    population: int
    evaluations: int
    elite: int
    selected_share: float
    seed: int
    shortest: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        checks.choice("fitness", self.fitness, FITNESSES)
        checks.whole("population", self.population, 2, 100_000)
        checks.whole("evaluations", self.evaluations, self.population)
        checks.whole("elite", self.elite, 0, self.population - 1)
        checks.number("selected_share", self.selected_share, 1 / self.population, 1)
        self._random = np.random.default_rng(checks.seed(self.seed))
        self._survivors: set[int] = set()

    def run(self, witnesses: Witnesses, clock: Clock) -> set[int]:
        """Every distinct reduct of the shortest length met."""
        fallback = witnesses.any_reduct()
        with suppress(OutOfTime):
            self._evolve(witnesses, clock)
        return self.shortest or {fallback}

    def _evolve(self, witnesses: Witnesses, clock: Clock) -> None:
        people, scores = np.empty((0, witnesses.width), bool), np.empty(0)
        frequencies, left = np.full(witnesses.width, 0.5), self.evaluations
        while left:
            born = min(self.population - len(people), left)
            drawn = self._random.random((born, witnesses.width)) < frequencies
            people = np.vstack([people, drawn])
            scores = np.append(scores, self._judge(drawn, self.fitness, witnesses, clock))
            order = np.argsort(-scores, kind="stable")
            frequencies = people[order[: round(self.selected_share * self.population)]].mean(axis=0)
            fittest = people[order[:1]]
            people, scores = people[order[: self.elite]], scores[order[: self.elite]]
            left -= born
        if not self.shortest:  # f1 may never have met every row.
            self._judge(fittest, "f3", witnesses, clock)

    def _judge(self, people: Bits, fitness: str, witnesses: Witnesses, clock: Clock) -> Floats:
        """Each one's fitness. One whose reduct fails its check is judged again on the new
        witnesses."""
        scores, waiting = np.empty(len(people)), np.arange(len(people))
        while len(waiting):
            rows, bits = bits_of(witnesses.masks, witnesses.width), people[waiting]
            turns = self._random.random(bits.shape)
            if fitness == "f1":
                met = (_meetings(bits, rows) > 0).mean(axis=1) if len(rows) else np.ones(len(bits))
                scores[waiting] = 1 - bits.mean(axis=1) + met + BONUS * (met == 1)
                waiting, reducts = waiting[met == 1], _prune(bits[met == 1], rows, turns[met == 1])
            else:
                start = np.ones_like(bits) if fitness == "f2" else _complete(bits, rows, turns)
                reducts = _prune(start, rows, turns + bits if fitness == "f2" else turns - bits)
                scores[waiting] = 1 / np.maximum(reducts.sum(axis=1), 0.5)
            passed = np.ones(len(waiting), bool)
            masks = masks_of(reducts)
            for place in np.argsort(reducts.sum(axis=1), kind="stable"):
                clock.check()
                passed[place] = self._passes(masks[place], witnesses, witnesses.masks[len(rows) :])
            waiting = waiting[~passed]
        return scores

    def _passes(self, reduct: int, witnesses: Witnesses, newest: list[int]) -> bool:
        """Only a set that could be returned is checked on the whole table."""
        if not all(mask & reduct for mask in newest):
            return False
        if reduct not in self._survivors and not witnesses.survives(reduct):
            return False
        self._survivors.add(reduct)
        length = next(iter(self.shortest)).bit_count() if self.shortest else witnesses.width
        if reduct.bit_count() > length:
            return True
        if not witnesses.confirm(reduct):
            return False
        if reduct.bit_count() < length:
            self.shortest.clear()
        self.shortest.add(reduct)
        return True


def _meetings(sets: Bits, rows: Bits) -> Floats:
    """How many attributes each set shares with each distinction row."""
    return np.asarray(sets.astype(np.float32) @ rows.T.astype(np.float32))


def _complete(sets: Bits, rows: Bits, turns: Floats) -> Bits:
    """Add the attribute that meets most unmet rows, until none is left."""
    sets, table = sets.copy(), rows.astype(np.float32)
    while (unmet := _meetings(sets, rows) == 0).any():
        short = np.flatnonzero(unmet.any(axis=1))
        meets = unmet[short].astype(np.float32) @ table
        sets[short, (meets + turns[short] / 2).argmax(axis=1)] = True
    return sets


def _prune(sets: Bits, rows: Bits, turns: Floats) -> Bits:
    """Drop each needless attribute, in the order of its turn."""
    sets, columns, everyone = sets.copy(), np.ascontiguousarray(rows.T), np.arange(len(sets))
    meetings = _meetings(sets, rows).astype(np.int32)
    order = np.argsort(np.where(sets, turns, np.inf), axis=1)[:, : sets.sum(axis=1).max(initial=0)]
    for attributes in order.T:
        met = columns[attributes]
        needless = sets[everyone, attributes] & ~(met & (meetings == 1)).any(axis=1)
        sets[everyone[needless], attributes[needless]] = False
        meetings -= met & needless[:, None]
    return sets
