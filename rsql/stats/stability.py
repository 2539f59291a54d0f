"""The population stability index (PSI), and how large it is by chance. `rsql_drift` is its twin."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsql.encoding.attribute import Codes, Floats

# A move is beyond chance from so many standard deviations, which chance passes about once in 100.
DEVIATIONS = 3
# From so many expected rows a group's part of the PSI goes as χ². Under it, these counts are
# summed.
MANY_ROWS, COUNTS = 20, np.arange(61)
# A small label is watched alone if it has so many rows on both sides together.
FEWEST_ALONE = 10


class Stability(NamedTuple):
    """`chance` and `spread` are the mean and the standard deviation of the `psi`, if both sides'
    rows were drawn alike."""

    psi: float
    chance: float
    spread: float

    @staticmethod
    def of(trained: Codes, now: Codes) -> Stability:
        """PSI = Σ (q - p) · ln(q / p). A group that is empty on both sides counts for nothing.

        By chance, a group's rows would fall to the smaller side as a binomial.
        """
        totals, sides = trained + now, (float(trained.sum()), float(now.sum()))
        psi = _parts(trained, now, *sides)[totals > 0].sum()
        few, many = sorted(sides)
        share, unit = few / (few + many), 1 / few + 1 / many
        n_large = int((totals * share >= MANY_ROWS).sum())
        sizes, repeats = np.unique(totals[totals * share < MANY_ROWS], return_counts=True)
        sizes, repeats = sizes[sizes > 0, None], repeats[sizes > 0]
        ratios = (sizes - COUNTS[:-1]).clip(0) / COUNTS[1:] * share / (1 - share)
        chances = np.hstack([np.exp(sizes * np.log1p(-share)), ratios]).cumprod(axis=1)
        parts = _parts(COUNTS, sizes - COUNTS, few, many)
        means, squares = ((chances * parts**power).sum(axis=1) for power in (1, 2))
        variance = 2 * n_large * unit**2 + repeats @ (squares - means**2).clip(0)
        return Stability(float(psi), float(n_large * unit + repeats @ means), float(variance**0.5))

    @staticmethod
    def of_labels(
        trained: Codes, now: Codes, is_small: NDArray[np.bool_], n_lone: int
    ) -> Stability:
        """The last group is the unseen labels. Small labels count one by one if they have moved
        beyond chance, and else as one group.

        By Good and Turing, unseen labels are as common as the `n_lone` that training saw once.
        """
        before, after = (np.append(x[~is_small], x[is_small].sum()) for x in (trained, now))
        before[-2:] += n_lone, -n_lone
        together = Stability.of(before, after)
        is_pooled = is_small & (trained + now < FEWEST_ALONE)
        is_pooled[-1] = True
        apart = Stability.of(
            *(np.append(x[~is_pooled], x[is_pooled].sum()) for x in (trained, now))
        )
        gain = (apart.psi - apart.chance) - (together.psi - together.chance)
        return apart if gain > DEVIATIONS * apart.spread else together

    @property
    def excess(self) -> float:
        """The PSI less what chance would give, or 0 if chance could give it all."""
        excess = self.psi - self.chance
        return excess if excess > DEVIATIONS * self.spread else 0.0


def _parts(first: Codes, second: Codes, n_first: float, n_second: float) -> Floats:
    """A group that is empty on one side counts as half a row there."""
    p, q = np.maximum(first, 0.5) / n_first, np.maximum(second, 0.5) / n_second
    return np.asarray((q - p) * np.log(q / p))
