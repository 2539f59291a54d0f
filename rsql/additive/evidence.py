"""One term's Newton step under a Gaussian prior, and the evidence for that prior.

A term's cells have summed gradients G and curvatures H. With its current values f, they estimate
z = f + G/H with precision H. The model of z is c + Bθ: a free constant, and a basis B whose
coefficients are independent with variance τ². The evidence is the log of z's marginal likelihood
over that with the constant alone: a log Bayes factor.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Floats

# Variances are tried in batches of about so many cells, which bounds the memory.
WORKING_CELLS = 1_000_000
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


def best_posterior(
    bases: Sequence[Floats], weighted: Floats, precision: Floats, variances: Floats
) -> Posterior:
    """Try each basis and variance for the most evidence. `weighted` is H·z, and `precision` is
    H, both outputs by cells. The outputs share the prior."""
    total = precision.sum(axis=1, keepdims=True) + TINY
    mean = weighted.sum(axis=1, keepdims=True) / total
    centred = weighted - mean * precision
    found = (_posterior(basis, centred, precision, total, variances) for basis in bases)
    shape, (_, worked_out) = max(enumerate(found), key=lambda each: round(each[1][0], 6))
    best = worked_out()
    return best._replace(values=best.values + mean, shape=shape)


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
    return spectrum.reshape(len(precision), -1).clip(0), axes


def _posterior(
    basis: Floats, weighted: Floats, precision: Floats, total: Floats, variances: Floats
) -> tuple[float, Callable[[], Posterior]]:
    """The evidence, and a function for the rest. In the eigenvectors of BᵀHB the coefficients are
    independent, so every variance is cheap."""
    outputs, (run, rank) = len(weighted), basis.shape
    spectrum, axes = _eigenvectors(basis, precision)
    signal, level = (
        (each.reshape(outputs, -1, 1, run) @ basis @ axes).reshape(outputs, -1)
        for each in (weighted, precision)
    )

    def solve(variance: Floats) -> tuple[Floats, Floats]:
        """The evidence and the constant under each variance."""
        inflation = 1 + variance[:, None, None] * spectrum
        spread = variance[:, None, None] / inflation
        left = np.maximum(total[:, 0] - np.vecdot(spread, level**2), 1e-12 * total[:, 0])
        constant = -np.vecdot(spread, signal * level) / left
        fit = np.vecdot(spread, signal**2) + constant**2 * left
        cost = np.log(inflation).sum(axis=2) + np.log(left / total[:, 0])
        return (fit - cost).sum(axis=1) / 2, constant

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
