"""Forward selection of attributes, and then backward elimination."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rsql._util.ordering import best_first
from rsql._util.progress import Progress
from rsql.additive.settings import Settings
from rsql.additive.trials import Indices, Trial, Trials
from rsql.encoding.attribute import Floats


@dataclass(frozen=True, eq=False)
class Goal:
    """The options of `select_attributes`, with attributes by their places. The last
    field matters only over time."""

    costs: Floats
    tolerance: float
    top: int | None = None
    keep: Indices = ()
    judges_by_later_rows: bool = True

    def allowance(self, guessing: float, whole: float, settings: Settings) -> float:
        """How much may be lost against the `whole` loss of all the attributes. Where they leave
        little, a small share of what they explain would multiply the errors."""
        gain, kept = abs(guessing - whole), 1 - settings.remaining_tolerance * self.tolerance
        left = whole / kept - whole if kept > 0 else gain
        return min(
            self.tolerance * gain, max(left, self.tolerance * settings.least_tolerance * gain)
        )


@dataclass(eq=False)
class Stepwise:
    trials: Trials
    goal: Goal
    progress: Progress
    # Each attribute's latest screening score.
    _scores: dict[int, float] = field(default_factory=dict)
    _tried: dict[Indices, Trial] = field(default_factory=dict)

    def chosen(self) -> Trial:
        """Its attributes are in the order chosen."""
        trials, goal, width = self.trials, self.goal, len(self.goal.costs)
        best = trial = trials.with_more(trials.nothing, goal.keep) if goal.keep else trials.nothing
        failures = 0
        while len(trial.indices) < min(goal.top or width, width):
            is_stuck = failures == trials.settings.patience
            if goal.top is None and (is_stuck or self._is_enough(trial)):
                break
            with self.progress.step(f"Choosing column {len(trial.indices) + 1}"):
                trial = self._extended(trial)
            self._tried[trial.indices] = trial
            failures += 1
            if trial.loss < best.loss * (1 - 1e-9):
                best, failures = trial, 0
        return trial if goal.top else self._pruned(best)

    def steps(self, chosen: Indices) -> list[Trial]:
        """The models of the first attribute, of the first two, and so on to all but the last."""
        steps = [self.trials.nothing]
        for count, index in enumerate(chosen[:-1], 1):
            steps.append(
                self._tried.get(chosen[:count]) or self.trials.with_more(steps[-1], (index,))
            )
        return steps[1:]

    def _is_enough(self, trial: Trial) -> bool:
        trials, whole = self.trials, self.trials.everything
        allowed = self.goal.allowance(trials.nothing.loss, whole.loss, trials.settings)
        return trial.loss - whole.loss <= allowed * (1 + 1e-9)

    def _extended(self, trial: Trial) -> Trial:
        offers, scale = self._offers(trial), self.trials.nothing.loss or 1
        tried = [self.trials.with_more(trial, each) for each in offers]
        gains = [round((trial.loss - each.loss) / scale, 9) for each in tried]
        return tried[self._best_value(gains, offers)[0]]

    def _offers(self, trial: Trial) -> list[Indices]:
        """The few attributes or groups that are worth fitting next.

        A group comes from a pair or a reduct, whose members may tell nothing apart.
        """
        settings, room = self.trials.settings, self.goal.top or len(self.goal.costs)
        lacking: Counter[Indices] = Counter()
        for term, evidence in self.trials.evidence.items():
            group = tuple(index for index in term if index not in trial.indices)
            if 0 < len(group) <= room - len(trial.indices):
                lacking.update({group: round(evidence, 5)})
        groups = sorted(lacking)
        proven = [groups[place] for place in self._best_value([lacking[g] for g in groups], groups)]
        screened = self._screened(trial)[: settings.screened_offers]
        return sorted({*((index,) for index in screened), *proven[: settings.proven_offers]})

    def _screened(self, trial: Trial) -> list[int]:
        """The other attributes, best first. A score seldom rises as others join, so only the
        leading ones are taken again, until the best is a fresh one (Minoux, 1978)."""
        others = [x for x in range(len(self.goal.costs)) if x not in trial.indices]
        singles, fresh = [(index,) for index in others], set[int]()
        batch = self.trials.settings.screened_again if self._scores else len(others)
        while True:
            scores = [self._scores.get(index, 0) for index in others]
            ranked = [others[place] for place in self._best_value(scores, singles)]
            if ranked[0] in fresh:
                return ranked
            stale = [index for index in ranked if index not in fresh][:batch]
            self._scores |= self.trials.screening_scores(trial, stale)
            fresh.update(stale)

    def _best_value(self, gains: Sequence[float], offers: Sequence[Indices]) -> list[int]:
        """Places by gain for the cost, best first. A loss is not excused by a high cost."""
        least = 1e-6 * self.goal.costs.max() or 1
        costs = np.array([max(self.goal.costs[list(each)].sum(), least) for each in offers])
        return best_first(np.where(np.array(gains) > 0, gains / costs * least * 1e6, gains))

    def _pruned(self, trial: Trial) -> Trial:
        """The dearest and earliest go first, if the rest are enough or lose nothing."""
        for index in sorted(trial.indices, key=lambda index: -self.goal.costs[index]):
            if index not in self.goal.keep:
                fewer = self.trials.without(trial, index)
                if self._is_enough(fewer) or fewer.loss <= trial.loss:
                    trial = fewer
        return trial
