"""The two classifiers, each as additive terms made from counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rsql import limits
from rsql.encoding.attribute import Floats
from rsql.encoding.classes import Classes, class_totals
from rsql.errors import RsqlError
from rsql.scoring.form import AdditiveForm, Term
from rsql.significance.scores import Scores

# The log of a share of 0, for a class that a training fold lacks.
NEVER = -1e6


def likelihood_term(scored: Scores, subset: int, bias: Floats) -> Term:
    """(θ(v) - 1) · P(t|v) + Δ(t), where t is in the value's support set (equation 4.1)."""
    value, t, probability, power = scored.support_arrays(subset)
    values, rows = np.unique(value, return_inverse=True)
    adds = _table(len(values), scored.counts.classes)
    adds[rows, t] = (power - 1) * probability + bias[t]
    return Term(scored.counts.subsets[subset], values, adds)


def bayes_term(scored: Scores, subset: int) -> Term:
    """ln((M + 1) / (N + V)), with V the number of values."""
    cells, classes = scored.counts.cells[subset], scored.counts.classes
    values, rows = np.unique(cells.values, return_inverse=True)
    counts = _table(len(values), classes)
    counts[rows, cells.classes] = cells.counts
    totals = class_totals(cells.classes, cells.counts, len(classes))
    return Term(
        scored.counts.subsets[subset], values, np.log((counts + 1) / (totals + len(values)))
    )


def term(scored: Scores, subset: int, classifier: str, bias: Floats) -> Term:
    return (
        bayes_term(scored, subset)
        if classifier == "bayes"
        else likelihood_term(scored, subset, bias)
    )


def constants(classes: Classes, classifier: str, bias: Floats) -> Floats:
    """Bayes starts from ln(N/n), and takes its bias once."""
    if classifier != "bayes":
        return np.zeros(len(classes))
    shares = np.maximum(classes.counts, 1) / classes.n_rows
    return np.where(classes.counts > 0, np.log(shares), NEVER) + bias


def form(scored: Scores, chosen: Sequence[int], classifier: str, bias: Floats) -> AdditiveForm:
    classes, terms, size = scored.counts.classes, [], 0
    for subset in sorted(chosen):
        terms.append(term(scored, subset, classifier, bias))
        size += terms[-1].contributions.size
        _check_size(size)
    return AdditiveForm(classes, constants(classes, classifier, bias), terms)


def _table(values: int, classes: Classes) -> Floats:
    _check_size(values * len(classes))
    return np.zeros((values, len(classes)))


def _check_size(cells: int) -> None:
    if cells > limits.MAX_MODEL_CELLS:
        raise RsqlError(
            f"The model would have more than {limits.MAX_MODEL_CELLS:,} cells (values times "
            "classes), which is the limit. Exclude the columns with the most values."
        )
