"""One term's Newton step under a Gaussian prior, and the evidence for that prior.

A term's cells have summed gradients G and curvatures H. With its current values f, they estimate
z = f + G/H with precision H. The model of z is c + Bθ: a free constant, and a basis B whose
coefficients are independent with variance τ². The evidence is the log of z's marginal likelihood
over that with the constant alone: a log Bayes factor.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Floats

# Variances are tried in batches of about so many cells, which bounds the memory.
WORKING_CELLS = 1_000_000
# Curvatures stand while no cell's has moved by more than this share of itself, plus this share of
# the average cell's. Eigenvectors of up to so many numbers are kept.
STALE_SHARE, STALE_FLOOR, KEPT_CELLS = 0.15, 0.02, 50_000
# It keeps a sum of curvatures from being 0.
TINY = 1e-300

# A basis has a row for each cell of a run. The term's cells are runs of that length, each with
# coefficients of its own, so a run of one cell makes them all independent.
INDEPENDENT = np.ones((1, 1))


class Posterior(NamedTuple):
    """`values` is outputs by cells, with the constant. `shape` is the place of its basis, and
    `effective_dof` is the effective number of values."""

    evidence: float
    values: Floats
    shape: int
    variance: float
    effective_dof: float


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of BᵀHB, and H's own place in them."""

    values: Floats
    axes: Floats
    level: Floats

    @staticmethod
    def of(basis: Floats, precision: Floats) -> "Spectrum":
        values, axes = _eigenvectors(basis, precision)
        return Spectrum(values, axes, _rotated(precision, basis, axes))


class Curvatures(NamedTuple):
    """Each output's H is its `total` times its `shares`. Eigenvectors depend on the shares alone,
    so `spectra` keeps those that were found, by the place of their basis."""

    total: Floats
    shares: Floats
    spectra: dict[int, Spectrum]

    @staticmethod
    def of(precision: Floats, earlier: "Curvatures | None" = None) -> "Curvatures":
        """If the shares have barely moved, the earlier ones stand. A Newton step with about the
        right curvatures leads to the same place, and most of its cost is in the eigenvectors."""
        total = precision.sum(axis=1, keepdims=True) + TINY
        shares = precision / total
        if earlier and earlier.spectra:
            allowed = STALE_SHARE * shares + STALE_FLOOR / shares.shape[1]
            if (np.abs(shares - earlier.shares) <= allowed).all():
                return earlier._replace(total=total)
        return Curvatures(total, shares, {})

    @property
    def precision(self) -> Floats:
        return self.total * self.shares


def best_posterior(
    bases: Mapping[int, Floats], weighted: Floats, curvatures: Curvatures, variances: Floats
) -> Posterior:
    """Try each basis and variance for the most evidence. `weighted` is H·z, outputs by cells. The
    outputs share the prior."""
    total, shares, spectra = curvatures
    sums = weighted.sum(axis=1, keepdims=True)
    centred, found = weighted - sums * shares, {}
    for shape, basis in bases.items():
        own = spectra.get(shape) or Spectrum.of(basis, shares)
        if basis.shape[1] > 1 and own.axes.size <= KEPT_CELLS:
            spectra[shape] = own
        found[shape] = _posterior(basis, centred, own, total, variances)
    shape = max(found, key=lambda each: round(found[each][0], 6))
    best = found[shape][1]()
    return best._replace(values=best.values + sums / total, shape=shape)


def posterior_variances(basis: Floats, precision: Floats, variance: float) -> Floats:
    """The posterior variance of each value."""
    spectrum, axes = _eigenvectors(basis, precision)
    spread = (variance / (1 + variance * spectrum)).reshape(len(precision), -1, basis.shape[1], 1)
    return np.asarray((basis @ axes) ** 2 @ spread).reshape(len(precision), -1)


def variances_about_the_mean(
    basis: Floats, precision: Floats, variance: float, shares: Floats
) -> Floats:
    """The same, of each value less the mean of all by these `shares`, where the constant is not
    known either."""
    outputs, (run, rank) = len(precision), basis.shape
    spectrum, axes = _eigenvectors(basis, precision)
    spread = (variance / (1 + variance * spectrum)).reshape(outputs, -1, 1, rank)
    columns = basis @ axes
    mean, level = (
        each.reshape(len(each), -1, 1, run) @ columns for each in (shares[None], precision)
    )

    def whole(amounts: Floats) -> Floats:
        return np.asarray(amounts.sum(axis=(1, 2, 3)))[:, None, None]

    total = precision.sum(axis=1)[:, None, None] + TINY
    left = np.maximum(total - whole(spread * level**2), 1e-12 * total)
    given = (columns * (columns - 2 * mean) * spread).sum(axis=3) + whole(mean**2 * spread)
    pulled = (columns * spread * level).sum(axis=3) - whole(mean * spread * level)
    return np.asarray((given + pulled**2 / left).clip(0).reshape(outputs, -1))


def _eigenvectors(basis: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of BᵀHB, for each output and run."""
    run, rank = basis.shape
    gram = (basis.T * precision.reshape(len(precision), -1, 1, run)) @ basis
    spectrum, axes = np.linalg.eigh(gram) if rank > 1 else (gram, np.ones_like(gram))
    return np.maximum(spectrum.reshape(len(precision), -1), 0), axes


def _rotated(by_cell: Floats, basis: Floats, axes: Floats) -> Floats:
    along = by_cell.reshape(len(by_cell), -1, 1, len(basis)) @ basis
    return np.asarray(along @ axes if basis.shape[1] > 1 else along).reshape(len(by_cell), -1)


def _posterior(
    basis: Floats, weighted: Floats, own: Spectrum, total: Floats, variances: Floats
) -> tuple[float, Callable[[], Posterior]]:
    """The evidence, and a function for the rest. In the eigenvectors of BᵀHB the coefficients are
    independent, so every variance is cheap."""
    outputs, rank, axes, whole = len(weighted), basis.shape[1], own.axes, total[:, 0]
    spectrum, level, signal = own.values * total, own.level * total, _rotated(weighted, basis, axes)
    products = np.empty((*level.shape, 3))
    products[..., 0], products[..., 1], products[..., 2] = level**2, signal * level, signal**2

    def solve(variance: Floats) -> tuple[Floats, Floats]:
        """The evidence and the constant under each variance."""
        inflation = variance[:, None] * spectrum[:, None]
        inflation += 1
        taken, pull, fit = (variance[:, None] / inflation @ products).T
        left = np.maximum(whole - taken, 1e-12 * whole)
        constant = pull / -left
        cost = np.log(inflation, out=inflation).sum(axis=2).T + np.log(left / whole)
        return (fit - constant * pull - cost).sum(axis=1) / 2, constant

    step = max(1, WORKING_CELLS // spectrum.size)
    solved = [solve(variances[start : start + step]) for start in range(0, len(variances), step)]
    evidence, constants = (
        solved[0] if len(solved) == 1 else map(np.concatenate, zip(*solved, strict=True))
    )
    best = int(np.argmax(evidence.round(6)))

    def worked_out() -> Posterior:
        variance, constant = float(variances[best]), constants[best][:, None]
        spread = variance / (1 + variance * spectrum)
        coefficients = (spread * (signal - constant * level)).reshape(outputs, -1, rank, 1)
        values = ((axes @ coefficients)[..., 0] @ basis.T).reshape(outputs, -1) + constant
        effective_dof = float((spread * spectrum).sum())
        return Posterior(float(evidence[best]), values, 0, variance, effective_dof)

    return float(evidence[best]), worked_out
