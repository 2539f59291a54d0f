"""Adding the attribute that lowers the held-out loss most, then dropping the needless."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql._util.ordering import best_first
from rsql._util.progress import Progress
from rsql.encoding.attribute import Floats
from rsql.models.selection.trials import Bench, Indices, Trial

# At each step, so many attributes are fitted for what they promise beside the chosen ones; and so
# many attributes or groups for what they give in the model of all the attributes.
PROMISING = 3
PROVEN = 2
MOST_CANDIDATES = 200
# The search gives up after so many steps in a row that gain nothing.
PATIENCE = 2


@dataclass(frozen=True)
class Search:
    bench: Bench
    keep: Indices
    costs: Floats
    tolerance: float
    top: int | None
    progress: Progress

    def run(self) -> Indices:
        """In the order chosen."""
        bench = self.bench
        best = trial = bench.with_more(bench.nothing, self.keep) if self.keep else bench.nothing
        failures = 0
        while len(trial.indices) < min(self.top or len(self.costs), len(self.costs)):
            if self.top is None and (failures == PATIENCE or self._is_enough(trial)):
                break
            with self.progress.step(f"Choosing column {len(trial.indices) + 1}"):
                trial = self._extended(trial)
            failures += 1
            if bench.mean(trial.losses) < bench.mean(best.losses):
                best, failures = trial, 0
        return trial.indices if self.top else self._pruned(best).indices

    def _is_enough(self, trial: Trial) -> bool:
        return self._shortfall(trial) <= 0

    def _shortfall(self, trial: Trial) -> float:
        """How much more it loses than the tolerance, or one standard error, allows."""
        bench, whole = self.bench, self.bench.everything.losses
        allowed = self.tolerance * bench.mean(bench.nothing.losses - whole)
        lost = trial.losses - whole
        return bench.mean(lost) - max(allowed, bench.standard_error(lost)) * (1 + 1e-9)

    @cached_property
    def _evidence(self) -> dict[Indices, float]:
        """Of the terms of the models of all the attributes, by their attributes."""
        found: Counter[Indices] = Counter()
        for fit in self.bench.everything.fits:
            for term in fit.terms:
                found.update({self.bench.indices_of(term.attributes): term.evidence})
        return dict(found)

    @cached_property
    def _candidates(self) -> list[int]:
        everyone = range(len(self.costs))
        alone = best_first(self.bench.promise(self.bench.nothing, everyone).round(5))
        leading = alone[: max(MOST_CANDIDATES, self.top or 0)]
        return sorted({*leading, *(index for each in self._evidence for index in each)})

    def _extended(self, trial: Trial) -> Trial:
        bench, offers = self.bench, self._offers(trial)
        trials = [bench.with_more(trial, each) for each in offers]
        scale = bench.mean(bench.nothing.losses) or 1
        gains = [round(bench.mean(trial.losses - each.losses) / scale, 9) for each in trials]
        return trials[self._best_value(gains, offers)[0]]

    def _offers(self, trial: Trial) -> list[Indices]:
        """Fitting every attribute at every step would take too long, so evidence nominates a few.
        A group comes from a pair or a reduct, whose members may tell nothing apart."""
        others = [index for index in self._candidates if index not in trial.indices]
        singles: list[Indices] = [(index,) for index in others]
        promises = self.bench.promise(trial, others).round(5).tolist()
        lacking: Counter[Indices] = Counter()
        for term, evidence in self._evidence.items():
            group = tuple(index for index in term if index not in trial.indices)
            if 0 < len(group) <= (self.top or len(self.costs)) - len(trial.indices):
                lacking.update({group: round(evidence, 5)})
        groups = sorted(lacking)
        promising = [singles[place] for place in self._best_value(promises, singles)]
        proven = [groups[place] for place in self._best_value([lacking[g] for g in groups], groups)]
        return sorted({*promising[:PROMISING], *proven[:PROVEN]})

    def _best_value(self, gains: list[float], offers: list[Indices]) -> list[int]:
        """Places by gain for the cost, best first. A loss is not excused by a high cost."""
        least = 1e-6 * self.costs.max() or 1
        costs = np.array([max(self.costs[list(each)].sum(), least) for each in offers])
        return best_first(np.where(np.array(gains) > 0, gains / costs * least * 1e6, gains))

    def _pruned(self, trial: Trial) -> Trial:
        """The dearest and earliest go first, if the rest are enough or lose nothing."""
        for index in sorted(trial.indices, key=lambda index: -self.costs[index]):
            if index not in self.keep:
                fewer = self.bench.without(trial, index)
                if self._is_enough(fewer) or self.bench.mean(fewer.losses - trial.losses) <= 0:
                    trial = fewer
        return trial
