"""The additive model's mathematics, against dense textbook forms and SciPy's optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal

from rsql.additive.backfitting import Backfit
from rsql.additive.design import Loss, Response
from rsql.additive.evidence import INDEPENDENT, Curvatures, best_posterior
from rsql.additive.settings import DEFAULT
from rsql.additive.terms import Candidate
from rsql.scoring.families import Binomial, Gaussian, Multinomial, Poisson


def full_basis(basis, cells):
    return np.kron(np.eye(cells // len(basis)), basis)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(1, 1), (12, 1), (12, 5), (4, 3)])
def test_the_evidence_is_the_marginal_likelihood(shape, seed):
    random = np.random.default_rng(seed)
    basis, precision = random.normal(size=shape), random.uniform(1, 30, (2, 12))
    design = full_basis(basis, 12)
    z = (design @ random.normal(size=(design.shape[1], 2))).T + random.normal(3, precision**-0.5)

    def covariance(variance, output):
        """A very wide prior stands for the free constant."""
        return 1e6 + variance * design @ design.T + np.diag(1 / precision[output])

    def likelihood(variance):
        return sum(multivariate_normal(cov=covariance(variance, k)).logpdf(z[k]) for k in (0, 1))

    best = max(DEFAULT.variances, key=likelihood)
    found = best_posterior({0: basis}, precision * z, Curvatures.of(precision), DEFAULT.variances)
    assert found.evidence == pytest.approx(likelihood(best) - likelihood(0), abs=1e-3)
    for k in (0, 1):
        wanted = z[k] - np.linalg.solve(covariance(best, k), z[k]) / precision[k]
        assert found.values[k] == pytest.approx(wanted, abs=1e-4)


def fit_of(family, outcomes, weights, terms):
    outputs = np.arange(len(outcomes))
    response = Response(None, Loss(family(), outcomes, weights), outputs, 0 * outputs)
    return Backfit(response, DEFAULT, terms)


LOSSES = {
    Binomial: (lambda s, y: np.logaddexp(0, s) - y * s, expit),
    Multinomial: (lambda s, y: logsumexp(s, axis=0) - (y * s).sum(axis=0), lambda s: softmax(s, 0)),
    Gaussian: (lambda s, y: (y - s) ** 2 / 2, lambda s: s),
    Poisson: (lambda s, y: np.exp(s) - y * s, np.exp),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_with_fixed_priors_it_finds_the_penalised_optimum(kind, monkeypatch):
    random, rows, outputs = np.random.default_rng(1), 400, 3 if kind is Multinomial else 1
    first = random.integers(0, 8, rows)
    cells = [first, (first + random.integers(0, 4, rows)) % 6, random.integers(0, 12, rows)]
    bases, sizes = [np.tri(8)[:, 1:], INDEPENDENT, random.normal(size=(4, 2))], (8, 6, 12)
    variances, weights = [0.2, 1.5, 0.4], random.integers(1, 4, rows).astype(float)
    truth = np.sin(first) + (cells[1] % 2) + random.normal(size=rows)
    outcomes = {
        Binomial: truth[None] > 0.5,
        Multinomial: np.digitize(truth, [0, 1]) == np.arange(3)[:, None],
        Gaussian: truth[None],
        Poisson: random.poisson(np.exp(truth / 2))[None],
    }[kind].astype(float)

    monkeypatch.setattr(kind, "has_dispersion", False)
    terms = [
        Candidate((), np.arange(size), own, [basis], np.array([variance]))
        for size, own, basis, variance in zip(sizes, cells, bases, variances, strict=True)
    ]
    fit = fit_of(kind, outcomes, weights, terms)
    for _ in range(300):
        fit.sweep(terms, 0.9)

    parts = zip(bases, sizes, cells, variances, strict=True)
    design = np.hstack(
        [np.ones((rows, 1)), *(full_basis(b, n)[c] * v**0.5 for b, n, c, v in parts)]
    )
    loss, mean = LOSSES[kind]

    def objective(flat):
        theta = flat.reshape(outputs, -1)
        scores, penalised = theta @ design.T, theta * (np.arange(design.shape[1]) > 0)
        slope = ((mean(scores) - outcomes) * weights) @ design + penalised
        return (loss(scores, outcomes) * weights).sum() + (penalised**2).sum() / 2, slope.ravel()

    optimum = minimize(objective, np.zeros(outputs * design.shape[1]), jac=True, tol=1e-9).x
    assert mean(fit.scores) == pytest.approx(
        mean(optimum.reshape(outputs, -1) @ design.T), abs=1e-5
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_estimate_resumes_where_its_fit_stopped_and_is_left_as_it_was(seed):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 6, (3, 500))
    outcomes = (cells.sum(axis=0) + random.integers(0, 4, 500)) // 7 == np.arange(3)[:, None]
    terms = [Candidate((), np.arange(6), own, [INDEPENDENT], DEFAULT.variances) for own in cells]
    fit = fit_of(Multinomial, outcomes.astype(float), random.uniform(1, 3, 500), terms)
    fit.sweep(terms, 0.9)
    fit.drop(terms[0])
    fit.step_constant()

    estimate = fit.estimate()
    for _ in range(2):
        resumed = estimate.resumed()
        assert resumed.scores == pytest.approx(fit.scores, abs=1e-12)
        assert resumed.gradients == pytest.approx(fit.gradients, abs=1e-12)
        resumed.sweep(resumed.singles, 1)
        assert np.abs(resumed.scores - fit.scores).max() > 0.1
