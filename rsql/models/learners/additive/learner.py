"""The additive model's options, and the order of its work."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql import limits
from rsql._util import checks
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, Floats, as_doubles
from rsql.encoding.classes import Measure
from rsql.errors import RsqlError, listing
from rsql.models.learners.additive import response
from rsql.models.learners.additive.assembly import centred_form
from rsql.models.learners.additive.axes import Axis
from rsql.models.learners.additive.backfitting import Backfit, Candidate, strongest_first
from rsql.models.learners.additive.interactions import add_best, pairs, triples
from rsql.models.learners.additive.reducts import reduct_candidates
from rsql.models.learners.additive.response import Response
from rsql.models.learners.additive.whole_table import WholeTable
from rsql.models.learners.costs import cost_matrix
from rsql.models.learners.counting import check_model_size
from rsql.scoring.form import AdditiveForm
from rsql.stats.outcome import Outcome
from rsql.stats.sums import Moment
from rsql.validation.learner import Fit

LINKS = ("auto", "identity", "log")
MOST_BINS = 64
MOST_INTERACTIONS = 30
ROUNDS = (pairs, pairs, triples, pairs)
# Half steps at first let correlated attributes share what they tell.
FIRST_RATES = (0.5, 0.5, 0.9)
NO_SIGNAL = (
    "No column tells enough about the target to be worth a term, so the model is a constant."
)


@dataclass(frozen=True, eq=False)
class AdditiveLearner:
    """The fields are the options of `DecisionTable.fit_additive`."""

    dataset: Dataset
    attributes: object = None
    interactions: int | str = "auto"
    link: str = "auto"
    error_costs: object = None
    seed: int = 0

    def __post_init__(self) -> None:
        checks.seed(self.seed)
        checks.choice("link", self.link, LINKS)
        if self.dataset.target.is_number and self.error_costs is not None:
            raise RsqlError(
                "error_costs are for classes, and the target is a number. Leave them out."
            )
        if not self.dataset.target.is_number and self.link != "auto":
            raise RsqlError(
                f"link={self.link!r} is for a numeric target, and this one holds classes. Leave it "
                "out, or open the table with task='regression'."
            )
        if self.link == "log" and self.dataset.target_has_negatives:
            raise RsqlError(
                f"link='log' needs a target from 0 up, but {self.dataset.target.column.name!r} "
                "has negative values. Use link='identity'."
            )
        _ = self._room, self._named, self.costs  # so that a bad one is refused before the work

    @cached_property
    def costs(self) -> Floats | None:
        return cost_matrix(self.error_costs, self.dataset.classes)

    @cached_property
    def _room(self) -> int:
        if isinstance(self.interactions, str) and self.interactions == "auto":
            return MOST_INTERACTIONS
        return checks.whole("interactions, unless it is 'auto',", self.interactions, 0)

    @cached_property
    def _named(self) -> list[int]:
        return sorted(self.dataset.indices("attributes", self.attributes))

    def test(self, models: Mapping[int, AdditiveForm], backend: Backend) -> Outcome:
        return backend.outcome(models)

    def fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        progress, notes = self.dataset.progress, []
        if self.attributes is not None:
            training = replace(training, counts=training.counts.only(self._named), shared={})
        outputs = 1 if self.dataset.target.is_number else len(training.classes)
        check_model_size(outputs * sum(attribute.size for attribute in training.attributes))
        with progress.step("Taking a sample"):
            rows = training.sample(self.seed, self._sample_size(len(training.attributes), outputs))
        with progress.step("Fitting each attribute"):
            axes = self._axes(training, rows, outputs)
            fits = [(_singles(axes, each), each) for each in self._responses(training, rows)]
            fit, chosen = fits[0] if len(fits) == 1 else min(fits, key=lambda f: _risk(*f))
        if len(chosen.columns):  # a fold may hold one class only
            with progress.step("Looking for interactions"):
                self._add_interactions(fit, axes, training, rows)
                fit.sweep([*fit.singles, *fit.interactions], 0.9, choose=True)
                fit.converge(fit.terms)
                fit.step_constant()
        if rows.class_counts.sum() < training.classes.n_rows and len(chosen.columns):
            whole = WholeTable(training, fit, chosen, progress)
            notes.append(_sample_note(len(rows), whole.refine()))
            counts = whole.rows()
        else:
            counts = [
                np.bincount(t.cells, rows.weights, len(t.codes)).astype(np.int64) for t in fit.terms
            ]
        if not fit.terms and self.attributes != []:
            notes.append(NO_SIGNAL)
        notes += chosen.cautions()
        costs = cost_matrix(self.error_costs, training.classes)
        return Fit(replace(centred_form(fit, chosen, counts), costs=costs), notes)

    def _sample_size(self, width: int, outputs: int) -> int:
        """A row takes its values, its cells, and a few doubles for each output."""
        size = limits.ADDITIVE_CELLS // (width + 4 * outputs)
        return min(max(size, limits.held_rows(width + outputs)), limits.ADDITIVE_ROWS)

    def _axes(self, training: TrainingSet, rows: InMemoryBackend, outputs: int) -> list[Axis]:
        binning, axes = self.dataset.choices.binning, []
        bins = min(MOST_BINS, max(8, 8 * MOST_BINS // outputs))  # each output has its own solve
        for attribute, cells in zip(training.attributes, training.counts.cells, strict=True):
            if binning.may_cut(attribute.column) and not _stays_symbolic(attribute):
                own = None if attribute.name in binning.given else bins
                axes.append(Axis.of_bins(attribute, cells.values[0] == MISSING, rows, own))
            else:
                axes.append(Axis.of_symbols(attribute, np.unique(cells.values), rows))
        return axes

    def _responses(self, training: TrainingSet, rows: InMemoryBackend) -> list[Response]:
        target, classes = self.dataset.target, training.classes
        if not target.is_number:
            return [response.of_classes(classes, rows)]
        (sums,) = training.backend.aggregate([()], (), [Moment(target.column)], training.held_out)
        measure = Measure(target.column, sums.totals.item() / classes.n_rows, classes.n_rows)
        links = [self.link]
        if self.link == "auto":
            links = ["identity"] if self.dataset.target_has_negatives else ["identity", "log"]
        if not as_doubles(rows.values(target.column)).any():  # a fold may hold only zeros
            links = ["identity"]
        return [response.of_numbers(measure, link, classes, rows) for link in links]

    def _add_interactions(
        self, fit: Backfit, axes: Sequence[Axis], training: TrainingSet, rows: InMemoryBackend
    ) -> None:
        if not self._room or len(axes) < 2:
            return
        fit.converge(fit.terms)  # or an interaction would take up what its attributes have left
        leading = set(strongest_first(fit.singles)[: limits.PAIRED_ATTRIBUTES])
        both = zip(training.attributes, fit.singles, strict=True)
        searched = tuple(attribute for attribute, single in both if single in leading)
        for candidate in reduct_candidates(training, searched, rows, self.seed):
            bar = fit.entry_bar(math.log(math.comb(len(searched), len(candidate.attributes))))
            fit.weigh(candidate)
            if len(fit.interactions) < self._room and fit.support(candidate) >= bar:
                fit.interactions.append(candidate)
                for _ in range(2):
                    fit.sweep([candidate], 0.9, choose=False)
        for offered in ROUNDS:
            fit.interactions = [each for each in fit.interactions if each.values is not None]
            room = self._room - len(fit.interactions)
            if not room or not add_best(fit, offered(fit, axes), room):
                continue
            fit.sweep([*fit.singles, *fit.interactions], 0.9, choose=True)
            fit.sweep(fit.terms, 1, choose=False)


def _stays_symbolic(attribute: Attribute) -> bool:
    """A flag, or long codes that would merge as doubles."""
    symbols = attribute.symbols
    is_cuttable = len(symbols) > 2 and len(np.unique(as_doubles(symbols))) == len(symbols)
    return attribute.edges is None and not is_cuttable


def _singles(axes: Sequence[Axis], of: Response) -> Backfit:
    singles = [Candidate((a.attribute,), a.codes, a.cells, a.shapes) for a in axes]
    fit = Backfit(of.loss, singles)
    for single in singles if len(of.columns) else ():
        fit.weigh(single)
    for rate in FIRST_RATES if len(of.columns) else ():
        fit.sweep(singles, rate, choose=True)
    return fit


def _risk(fit: Backfit, of: Response) -> float:
    """The log of the squared error, with each row's own pull on its prediction taken out."""
    variances = sum(t.last.uncertainty()[0, t.cells] for t in fit.terms if t.last)
    weights = fit.loss.weights
    leverage = np.minimum(variances * fit.curvatures[0] / weights / fit.dispersion, 0.9)
    residuals = fit.gradients[0] / weights / (1 - leverage) * of.scale
    return round(math.log(weights @ residuals**2 + 1e-300), 6)


def _sample_note(size: int, refined: Sequence[Candidate]) -> str:
    names = [" + ".join(attribute.name for attribute in each.attributes) for each in refined]
    whole = f"The constant and the terms of {listing(names)} were" if names else "The constant was"
    return f"The terms come from a sample of {size:,} rows. {whole} then fitted on all rows."
