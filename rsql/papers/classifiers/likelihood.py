"""Ahmad and Dey's likelihood classifier (section 4)."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rsql.encoding.attribute import Floats
from rsql.encoding.target import Classes
from rsql.engine.rows import Rows
from rsql.papers.classifiers.costs import Penalty
from rsql.papers.classifiers.counting import Choice, CountingLearner, InnerFolds, empty_table
from rsql.papers.significance.scores import Scores
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Term
from rsql.stats.outcome import concordant_pairs

LONGEST_PREFIX = 100
TRIED_WITH_COSTS = frozenset(round(1.35**power) for power in range(16))
NEAR_AUC = 1e-3


class LikelihoodLearner(CountingLearner):
    def term(self, scored: Scores, subset: int) -> Term:
        """(θ(v) - 1) · P(t|v) + Δ(t), where t is in the value's support set (equation 4.1)."""
        value, t, probability, theta = scored.support_arrays(subset)
        values, rows = np.unique(value, return_inverse=True)
        adds = empty_table(len(values), scored.counts.classes)
        adds[rows, t] = (theta - 1) * probability + self.deltas[t]
        return Term(scored.counts.subsets[subset], values, adds)

    def constants(self, classes: Classes) -> Floats:
        return np.zeros(len(classes))

    def tuned(self, form: AdditiveForm, rows: Rows, penalty: Penalty) -> AdditiveForm:
        """Each class is shifted once or, where that does clearly better, gets the paper's Δ."""

        def changed(adds: Callable[[Floats], Floats]) -> AdditiveForm:
            terms = [replace(t, contributions=adds(t.contributions)) for t in form.terms]
            return replace(form, terms=terms)

        shifted, scores = super().tuned(form, rows, penalty), rows.scores(form)
        supports = rows.scores(changed(np.sign))
        deltas = penalty.tune(scores, supports)
        saving = penalty.losses(rows.scores(shifted)) - penalty.losses(scores + deltas * supports)
        if penalty.weights @ saving > penalty.noise(saving):
            return changed(lambda adds: adds + np.sign(adds) * deltas)
        return shifted

    def choose(self, scored: Scores, inner: InnerFolds, costs: Floats | None) -> Choice:
        """The best prefix of the adjusted order."""
        penalty = Penalty.of(inner.rows, scored.counts.classes, costs)
        curve, noise, auc = {}, {}, {}
        for length, scores in self._prefixes(inner, every_length=costs is None):
            shifts = 0 if costs is None else penalty.tune(scores, np.ones_like(scores))
            losses = penalty.losses(scores + shifts)
            curve[length], noise[length] = float(penalty.weights @ losses), penalty.noise(losses)
            if curve[length] <= min(curve.values()) + noise[length]:
                auc[length] = _auc(scores, penalty)
        best = min(curve, key=curve.__getitem__)
        near = [length for length in auc if curve[length] <= curve[best] + noise[best] / 2]
        length = next(k for k in near if auc[k] >= max(auc[each] for each in near) - NEAR_AUC)
        if costs is None:
            curve = {0: penalty.mean(np.zeros_like(scores)), **curve}
            if curve[best] > curve[0] + noise[best] / 2:
                length = 0
        return Choice(scored.order("adjusted")[:length], curve)

    def _prefixes(self, inner: InnerFolds, *, every_length: bool) -> Iterator[tuple[int, Floats]]:
        """Each length with its out-of-fold scores. Each fold has its own order, so noise gains
        nothing."""
        orders = [scored.order("adjusted")[:LONGEST_PREFIX] for scored in inner.scored]
        scores = np.zeros((len(inner.rows), len(inner.counts.classes)))
        for length, subsets in enumerate(zip(*orders, strict=True), 1):
            scores += inner.contributions(list(subsets), self.term)
            if every_length or length in TRIED_WITH_COSTS or length == len(orders[0]):
                yield length, scores


def _auc(scores: Floats, penalty: Penalty) -> float:
    """Each class's AUC against the best of the rest, averaged over the commonest classes."""
    areas, by_class = [], np.ascontiguousarray(scores.T)
    for t in penalty.classes.precedence[: 1 if len(penalty.classes) == 2 else 10]:
        inside = (penalty.labels == t).astype(np.int64)
        pairs = (penalty.weights @ inside) * (penalty.weights @ (1 - inside))
        rest = np.delete(by_class, t, axis=0).max(axis=0)
        if pairs > 0:
            both = np.column_stack([rest, scores[:, t]])
            areas.append(concordant_pairs(both, inside, penalty.weights) / pairs)
    return float(np.mean(areas)) if areas else 0.5
