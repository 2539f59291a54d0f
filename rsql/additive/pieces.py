"""A few straight pieces in place of many steps.

Knots and jumps are added one at a time and then pruned, as in Friedman's (1991) MARS. They must
match each bin's fitted value, and the slope that the rows show inside that bin.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rsql.additive.settings import Settings
from rsql.encoding.attribute import Floats, Mask


class Profile(NamedTuple):
    """Bin i runs from `ends[i]` to `ends[i + 1]`, and its rows have a mean and a spread there.
    `targets` has each bin's value, and then its rise over one spread. Those and their `weights` are
    outputs by twice the bins."""

    ends: Floats
    means: Floats
    spreads: Floats
    targets: Floats
    weights: Floats


class Pieces(NamedTuple):
    """Piece i runs from `ends[i]` to `ends[i + 1]`. It may be `sloped`, and may start with a jump.
    The first jump is the constant. Each jump and each slope has a coefficient: how far it rises."""

    ends: Floats
    sloped: Mask
    jumps: Mask

    @property
    def _ramps(self) -> tuple[Floats, Floats]:
        return self.ends[:-1][self.sloped], np.diff(self.ends)[self.sloped]

    def values(self, x: Floats) -> Floats:
        """The basis at each x."""
        (lows, widths), starts = self._ramps, np.append(-np.inf, self.ends[1:-1])[self.jumps]
        return np.hstack([x[:, None] >= starts, ((x[:, None] - lows) / widths).clip(0, 1)])

    def slopes(self, x: Floats) -> Floats:
        """The basis's slope just after each x."""
        (lows, widths), highs = self._ramps, self.ends[1:][self.sloped]
        is_inside = (x[:, None] >= lows) & (x[:, None] < highs)
        return np.hstack([np.zeros((len(x), self.jumps.sum())), is_inside / widths])

    def basis(self, profile: Profile) -> Floats:
        """It has a row for each of the profile's targets."""
        rises = self.slopes(profile.means) * profile.spreads[:, None]
        return np.vstack([self.values(profile.means), rises])

    @property
    def edges(self) -> Floats:
        """Beyond a sloped end there is one more cell, where the effect stays flat."""
        return self.ends[int(not self.sloped[0]) : len(self.ends) - (not self.sloped[-1])]

    def fitted(self, profile: Profile, direction: int) -> Floats:
        """The coefficients, outputs by basis. One that goes against a direction is held at 0."""
        basis = self.basis(profile)
        is_free, found = (
            np.ones(basis.shape[1], bool),
            np.zeros((len(profile.targets), basis.shape[1])),
        )
        while True:
            found[:] = 0
            found[:, is_free] = _least_squares(basis[:, is_free], profile)[0]
            against = direction * found[0, 1:]
            if not (against < 0).any():
                return found
            is_free[1 + against.argmin()] = False


def _least_squares(basis: Floats, profile: Profile) -> tuple[Floats, Floats]:
    """The coefficients, and the nats that are lost without each. One that no row tells is 0."""
    gram = (basis.T * profile.weights[:, None]) @ basis
    sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2)) + 1e-100
    gram = gram / sizes[:, None] / sizes[..., None] + 1e-11 * np.eye(basis.shape[1])
    inverse, sums = np.linalg.inv(gram), profile.weights * profile.targets @ basis / sizes
    scaled = (inverse @ sums[..., None])[..., 0]
    return scaled / sizes, (scaled**2 / np.diagonal(inverse, axis1=1, axis2=2)).sum(axis=0) / 2


def best_pieces(profile: Profile, settings: Settings) -> Pieces:
    count, ends = len(profile.means), profile.ends
    is_past = np.arange(count)[:, None] >= np.arange(count)
    beyond, rises = profile.means[:, None] - ends[:-1], profile.spreads[:, None]
    # From each bin's start there is a jump, a line that starts, and a line that ends.
    offered = np.block(
        [
            [is_past, beyond * is_past, beyond * ~is_past],
            [np.zeros((count, count)), rises * is_past, rises * ~is_past],
        ]
    )
    offered /= np.abs(offered).max(axis=0) + 1e-300
    prices = np.repeat([settings.jump_price, 1.0, 1.0], count)
    prices[count] = settings.line_price
    chosen, cost = _forward(offered, prices, profile, settings)
    while len(chosen) > 2:
        worth = _least_squares(offered[:, chosen], profile)[1][1:] / prices[chosen[1:]]
        if worth.min() >= cost:
            break
        del chosen[1 + int(worth.round(6).argmin())]
    kinds, places = np.divmod(chosen, count)
    starts = np.unique(places)
    own = ends[[*starts, count]]
    is_sloped = (starts >= places[kinds == 1].min(initial=count)) | (
        starts < places[kinds == 2].max(initial=0)
    )
    return Pieces(own, is_sloped & (np.diff(own) > 0), np.isin(starts, places[kinds == 0]))


def _forward(
    offered: Floats, prices: Floats, profile: Profile, settings: Settings
) -> tuple[list[int], float]:
    """The columns that bring most, by Gram and Schmidt, and the nats that one must be worth."""
    roots = np.sqrt(profile.weights)
    left, columns = profile.targets * roots, offered * roots[..., None]
    least, chosen, best, cost = 1e-10 * (columns**2).sum(axis=1) + 1e-200, list[int](), 0, 0.0
    while len(chosen) <= settings.most_knots:
        chosen.append(best)
        unit = columns[..., best] / (np.linalg.norm(columns[..., best], axis=1)[:, None] + 1e-100)
        left -= unit * np.vecdot(unit, left)[:, None]
        columns -= unit[..., None] * (unit[:, None] @ columns)
        cost = cost or max(settings.knot_cost, settings.knot_share * np.vdot(left, left) / 2)
        sizes = np.einsum("opc,opc->oc", columns, columns)
        gains = ((left[:, None] @ columns)[:, 0] ** 2 / (sizes + least) * (sizes > least)).sum(
            axis=0
        ) / 2
        net = gains - cost * (prices - 1)
        best = int((net / (gains.max() or 1)).round(7).argmax())
        # A bend may pay only beside another, so the search goes a little further than pays.
        if not gains[best] or (len(chosen) > 1 and gains[best] < cost * settings.knot_lookahead):
            break
    return chosen, cost
