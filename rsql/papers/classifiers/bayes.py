"""Naive Bayes (ours), from the same counts as the papers' classifier."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import Floats
from rsql.encoding.target import Classes, class_totals
from rsql.notes import Note, NoteKind
from rsql.papers.classifiers.costs import Penalty
from rsql.papers.classifiers.counting import FOLDS, Choice, CountingLearner, InnerFolds, empty_table
from rsql.papers.significance.scores import Scores
from rsql.scoring.families import SOFTMAX
from rsql.scoring.form import NEVER, AdditiveForm
from rsql.scoring.routes import Term

MOST_CANDIDATES = 200
CANDIDATE_CELLS = 20_000_000
LEAST_GAIN = 1e-3
TILTED = (
    "The costs or the bias tilt this model's probabilities, which are then no longer true rates. "
    "With classifier='additive', costs leave the probabilities as they are."
)


class BayesLearner(CountingLearner):
    link = SOFTMAX

    def fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        fit = super().fit(training)
        is_tilted = self.costs is not None or self.deltas.any()
        return (
            replace(fit, notes=[*fit.notes, Note(NoteKind.CAUTION, TILTED)]) if is_tilted else fit
        )

    def term(self, scored: Scores, subset: int) -> Term:
        """ln((M + 2π) / ((T + 2)·π)), with π = N/n. A value is taken to have two more rows, shared
        as the classes are, so that one seen rarely says little."""
        cells, classes = scored.counts.cells[subset], scored.counts.classes
        values, rows = np.unique(cells.values, return_inverse=True)
        counts = empty_table(len(values), classes)
        counts[rows, cells.classes] = cells.counts
        totals = class_totals(cells.classes, cells.counts, len(classes))
        shares = totals.clip(1) / max(totals.sum(), 1)
        adds = np.log((counts / shares + 2) / (counts.sum(axis=1, keepdims=True) + 2))
        return Term(scored.counts.subsets[subset], values, adds)

    def constants(self, classes: Classes) -> Floats:
        """ln(N/n), and the bias once."""
        shares = np.maximum(classes.counts, 1) / classes.n_rows
        return np.where(classes.counts > 0, np.log(shares), NEVER) + self.deltas

    def choose(self, scored: Scores, inner: InnerFolds, costs: Floats | None) -> Choice:
        """Add the attribute that lowers the log loss most, until the gain is slight."""
        penalty = Penalty.of(inner.rows, scored.counts.classes, None)
        current = np.tile(self.constants(inner.counts.classes), (len(inner.rows), 1)).T.copy()
        most = max(1, min(MOST_CANDIDATES, CANDIDATE_CELLS // current.size))
        candidates = scored.order("adjusted")[:most]
        rows = np.arange(len(penalty.labels))

        def adds(index: int) -> NDArray[np.float32]:
            found = inner.contributions([index] * FOLDS, self.term).T.astype(np.float32, "C")
            return np.asarray(found - found.max(axis=0))

        factors = np.empty((len(candidates), *current.shape), np.float32)
        own = np.empty(len(candidates))
        for place, found in enumerate(map(adds, candidates)):
            factors[place], own[place] = (
                np.exp(found),
                found[penalty.labels, rows] @ penalty.weights,
            )
        chosen: list[int] = []
        curve, least = {}, None
        while True:
            current -= current.max(axis=0)
            current -= np.log(np.exp(current).sum(axis=0))
            curve[len(chosen)] = penalty.mean(current.T)
            least = least or LEAST_GAIN * -float(current[penalty.labels, rows] @ penalty.weights)
            chances = np.exp(current).astype(np.float32)
            totals = (np.einsum("cr,cr->r", each, chances) for each in factors)
            gains = own - [np.log(np.maximum(each, 1e-30)) @ penalty.weights for each in totals]
            gains[chosen] = -np.inf
            best = int(np.argmax(gains))
            if gains[best] <= max(least, 1e-6):
                return Choice([candidates[place] for place in chosen], curve)
            chosen.append(best)
            current += adds(candidates[best])
