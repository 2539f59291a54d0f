"""The additive model's options, and the order of its work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql import limits
from rsql._util import blas, checks
from rsql.backends.memory.backend import InMemoryBackend
from rsql.backends.protocol import Backend
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Floats
from rsql.encoding.classes import Measure
from rsql.errors import RsqlError, listing
from rsql.models.learners.additive.assembly import centred_form
from rsql.models.learners.additive.backfitting import Candidate
from rsql.models.learners.additive.design import axes_of, responses_of
from rsql.models.learners.additive.growth import MOST_INTERACTIONS, complete, fit_singles
from rsql.models.learners.additive.reducts import blocks_of, reduct_sets
from rsql.models.learners.additive.response import Response
from rsql.models.learners.additive.whole_table import WholeTable
from rsql.models.learners.costs import cost_matrix
from rsql.models.learners.counting import check_model_size
from rsql.scoring.form import AdditiveForm
from rsql.stats.folds import NO_HOLDOUT
from rsql.stats.outcome import Outcome
from rsql.stats.sums import Moment
from rsql.validation.learner import Fit

LINKS = ("auto", "identity", "log")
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
        with blas.one_thread():
            return self._fit(training)

    def _fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        progress, notes = self.dataset.progress, []
        if self.attributes is not None:
            training = replace(training, counts=training.counts.only(self._named), shared={})
        outputs = 1 if self.dataset.target.is_number else len(training.classes)
        check_model_size(outputs * sum(attribute.size for attribute in training.attributes))
        with progress.step("Taking a sample"):
            rows = training.sample(self.seed, self._sample_size(len(training.attributes), outputs))
        is_sample = rows.class_counts.sum() < training.classes.n_rows
        table = training if is_sample and self._passes_over(training) else None

        def blocks(indices: list[int]) -> Iterator[Candidate]:
            searched = tuple(training.attributes[index] for index in indices)
            return (blocks_of(s, rows, table) for s in reduct_sets(searched, rows, self.seed))

        with progress.step("Fitting each attribute"):
            axes = axes_of(training, rows, self.dataset.choices.binning)
            fit, chosen = fit_singles(axes, self._responses(training, rows))
        if len(chosen.columns):  # a fold may hold one class only
            with progress.step("Looking for interactions"):
                complete(fit, axes, blocks, self._room)
        if table and len(chosen.columns):
            whole = WholeTable(table, fit, chosen, progress)
            notes.append(self._refine(whole, len(rows)))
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

    def _sample_size(self, width: int, outputs: int) -> int | None:
        """A row takes its values, its cells, and a few doubles for each output."""
        size = limits.ADDITIVE_CELLS // (width + 4 * outputs)
        return min(max(size, limits.held_rows(width + outputs)), limits.ADDITIVE_ROWS)

    def _passes_over(self, training: TrainingSet) -> bool:
        """Whether passes over the whole table follow a fit on a sample."""
        return True

    def _refine(self, whole: WholeTable, sampled: int) -> str:
        """Make those passes, and say what they did."""
        names = [" + ".join(a.name for a in each.attributes) for each in whole.refine()]
        whole.step_constant()
        what = (
            f"The constant and the terms of {listing(names)} were" if names else "The constant was"
        )
        return f"The terms come from a sample of {sampled:,} rows. {what} then fitted on all rows."

    def _responses(self, training: TrainingSet, rows: InMemoryBackend) -> list[Response]:
        target, classes, measure = self.dataset.target, training.classes, None
        if target.is_number:
            summand = Moment(target.column)
            (sums,) = training.backend.aggregate([()], (), [summand], training.held_out)
            measure = Measure(target.column, sums.totals.item() / classes.n_rows, classes.n_rows)
        link = "identity" if self.dataset.target_has_negatives else self.link
        return responses_of(classes, measure, rows, link)


class QuickAdditiveLearner(AdditiveLearner):
    """For a first look at a large table. Its terms rest on the small sample that the other
    learners take."""

    def _sample_size(self, width: int, outputs: int) -> None:
        return None

    def _passes_over(self, training: TrainingSet) -> bool:
        return training.held_out == NO_HOLDOUT

    def _refine(self, whole: WholeTable, sampled: int) -> str:
        whole.step_constant()
        return (
            f"To be quick, its terms come from a sample of {sampled:,} rows. fit_additive takes "
            "more, and may do better."
        )
