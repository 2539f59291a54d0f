"""How sure each cell's value is, against the mean of its term.

A term's own posterior takes the other terms as known. Correlated attributes can stand in for each
other, so each variance is then inflated by the ratio that their joint posterior shows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rsql.additive.backfitting import Backfit
from rsql.additive.curves import Curve
from rsql.additive.evidence import INDEPENDENT, variances_about_the_mean
from rsql.additive.terms import Candidate
from rsql.encoding.attribute import Codes, Floats, Mask

BATCH_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A single term as a regression. `starts` is its basis at the start of each of the fit's cells,
    and `slopes` how that runs on. `shown` is the basis of each of the model's cells, less its mean.
    `prior` has each coefficient's precision."""

    cells: Codes
    offsets: Floats
    starts: Floats
    slopes: Floats
    shown: Floats
    prior: Floats

    @staticmethod
    def of_steps(term: Candidate, shares: Floats) -> "Coefficients":
        basis = np.eye(len(term.codes)) if term.basis is INDEPENDENT else term.basis
        assert term.last
        prior, flat = np.full(basis.shape[1], 1 / term.last.variance), np.zeros(len(term.cells))
        return Coefficients(term.cells, flat, basis, 0 * basis, basis - shares @ basis, prior)

    @staticmethod
    def of_curve(curve: Curve, shares: Floats, widest: float) -> "Coefficients":
        """The pieces' constant is left to the model's. Each other cell has a coefficient. All
        have the `widest` prior, or a piece where the classes are all but certain would have
        none."""
        axis, pieces = curve.span.axis, curve.pieces
        is_bin = np.isin(np.arange(len(axis)), axis.ordinary)

        def spread(bins: Floats, among: Mask, others: float) -> Floats:
            table = np.zeros((len(among), bins.shape[1] - 1))
            table[among] = bins[:, 1:]
            return np.hstack([table, others * np.eye(len(among))[:, ~among]])

        lows = curve.span.ends[:-1]
        mean = shares @ spread(pieces.values(curve.profile.means), is_bin, 1)
        shown = spread(pieces.values(curve.lows), curve.is_bin, 1) - mean
        starts, slopes = (
            spread(pieces.values(lows), is_bin, 1),
            spread(pieces.slopes(lows), is_bin, 0),
        )
        prior = np.full(starts.shape[1], 1 / widest)
        return Coefficients(axis.cells, curve.span.offsets, starts, slopes, shown, prior)

    def at(self, rows: Codes) -> Floats:
        cells = self.cells[rows]
        return np.asarray(self.starts[cells] + self.slopes[cells] * self.offsets[rows, None])

    def variances(self, covariance: Floats) -> Floats:
        return np.asarray(np.vecdot(self.shown @ covariance, self.shown))


def standard_errors(
    fit: Backfit, curves: Mapping[Candidate, Curve], weights: Floats
) -> list[Floats]:
    """For each term, outputs by cells. Each row stands for its `weights` in the means."""
    settings, variances, regressions = fit.settings, {}, {}
    for term in fit.terms:
        assert term.last
        shares = np.bincount(term.cells, weights, len(term.codes)) / weights.sum()
        if curve := curves.get(term):
            regressions[term] = Coefficients.of_curve(curve, shares, settings.variances[-1])
            variances[term] = _of_a_curve(fit, term, regressions[term])
            continue
        precision = term.precision if term.is_fitted_on_table else _precision(fit, term)
        variances[term] = variances_about_the_mean(
            term.basis, precision, term.last.variance, shares
        )
        if len(term.attributes) == 1 and len(term.codes) <= settings.widest_overlapping_term:
            regressions[term] = Coefficients.of_steps(term, shares)
    sizes = np.cumsum([len(each.prior) for each in regressions.values()])
    joint = list(regressions)[: np.searchsorted(sizes, settings.overlap_coefficients)]
    for term, ratio in zip(joint, _inflation(fit, [regressions[x] for x in joint]), strict=True):
        variances[term] = variances[term] * ratio
    return [np.sqrt(each) for each in variances.values()]


def _precision(fit: Backfit, term: Candidate, factor: Floats | float = 1.0) -> Floats:
    sums = [np.bincount(term.cells, each * factor, len(term.codes)) for each in fit.curvatures]
    return np.array(sums) / fit.dispersion / fit.discount(term)


def _of_a_curve(fit: Backfit, term: Candidate, own: Coefficients) -> Floats:
    sums = [_precision(fit, term, own.offsets**power) for power in range(3)]
    if term.is_fitted_on_table:
        sums = [term.precision, *(each * term.precision / (sums[0] + 1e-100) for each in sums[1:])]
    starts = np.column_stack([np.ones(len(own.starts)), own.starts])
    slopes = np.column_stack([np.zeros(len(own.starts)), own.slopes])
    crossed = (starts.T * sums[1][:, None]) @ slopes
    gram = (starts.T * sums[0][:, None]) @ starts + (slopes.T * sums[2][:, None]) @ slopes
    gram += crossed + crossed.mT + np.diag([1e-9, *own.prior])
    return np.array(
        [own.variances(each[1:, 1:]) for each in np.linalg.pinv(gram, hermitian=True)]
    ).clip(0)


def _inflation(fit: Backfit, terms: Sequence[Coefficients]) -> list[Floats | float]:
    """Each cell's variance when all the terms are fitted together, over that of its term alone."""
    if len(terms) < 2:
        return [1.0] * len(terms)
    step = -(-fit.scores.shape[1] // fit.settings.overlap_rows)
    rows = np.arange(0, fit.scores.shape[1], step)
    roots = np.sqrt(fit.curvatures.mean(axis=0) * step / fit.dispersion)
    gram = np.diag(np.concatenate([[1e-9], *(each.prior for each in terms)]))
    for batch in np.array_split(rows, -(-len(rows) // BATCH_ROWS)):
        columns = np.hstack([np.ones((len(batch), 1)), *(each.at(batch) for each in terms)])
        columns *= roots[batch, None]
        gram += columns.T @ columns
    gram += np.diag(1e-10 * np.diag(gram))
    joint, ratios, start = np.linalg.inv(gram), list[Floats | float](), 1
    for term in terms:
        own = np.arange(start, start := start + len(term.prior))
        alone = np.linalg.inv(gram[np.ix_([0, *own], [0, *own])])[1:, 1:]
        ratios.append(
            (term.variances(joint[np.ix_(own, own)]) / (term.variances(alone) + 1e-100)).clip(1)
        )
    return ratios
