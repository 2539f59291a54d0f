"""The additive model's options, and the order of its work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from rsql import limits
from rsql._util import blas, checks
from rsql.additive.axes import Axis
from rsql.additive.design import axes_of, outputs_of, require_room, responses_of
from rsql.additive.merging import merged
from rsql.additive.monotone import OWN_TREND, directions_of
from rsql.additive.response import Response, Weighting
from rsql.additive.search import MOST_INTERACTIONS, complete, fit_singles, follow_trends, prune
from rsql.additive.solver import Backfit, Candidate
from rsql.additive.terms import blocks_of, reduct_sets
from rsql.additive.whole_table import WholeTable, cell_counts, centred_form
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import Floats
from rsql.encoding.target import cost_matrix
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import RsqlError, listing
from rsql.scoring.form import AdditiveForm, check_model_size
from rsql.stats.folds import NO_HOLDOUT
from rsql.stats.outcome import Outcome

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
    max_terms: int | None = None
    max_bins: int | None = None
    monotone: object = None
    link: str = "auto"
    sample_weight: object = None  # the dataset has taken it into its target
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
        for option, least in (("max_terms", 1), ("max_bins", 2)):
            if getattr(self, option) is not None:
                checks.whole(option, getattr(self, option), least)
        # So that a bad one is refused before the work.
        _ = self._room, self._named, self._directions, self.costs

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

    @cached_property
    def _directions(self) -> dict[str, int]:
        return directions_of(self.monotone, self.dataset)

    def test(self, models: Mapping[int, AdditiveForm], backend: Backend) -> Outcome:
        return backend.scorer.outcome(models, self.dataset.target.sample_weight)

    def fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        with blas.one_thread():
            return self._fit(training)

    def _fit(self, training: TrainingSet) -> Fit[AdditiveForm]:
        progress, notes = self.dataset.progress, []
        if self.attributes is not None:
            training = replace(training, counts=training.counts.only(self._named), shared={})
        outputs = outputs_of(training.classes)
        check_model_size(outputs * sum(attribute.size for attribute in training.attributes))
        weighting = Weighting.of(self.dataset.target.sample_weight, training)
        with progress.step("Taking a sample"):
            size = self._sample_size(len(training.attributes), outputs)
            rows = training.sample(self.seed, size, weighting.column)
        require_room(self.dataset, len(rows), training.attributes)
        is_sample = rows.class_counts.sum() < training.classes.n_rows
        at_hand = TrainingSet(MemoryBackend(rows), training.counts)
        table = training if is_sample and self._passes_over(training) else None
        # Rows of no weight must not place an edge, or stand against a reduct.
        counted = replace(rows, weights=rows.weights * (weighting.factors(rows) > 0))
        with progress.step("Fitting each attribute"):
            binning, is_card = self.dataset.choices.binning, self.max_bins is not None
            axes = axes_of(training, counted, binning, self._directions, are_round=is_card)
            fit, chosen = fit_singles(axes, self._responses(training, rows, weighting))
        whole = WholeTable(table, fit, chosen, weighting, progress) if table else None
        if len(chosen.columns):  # a fold may hold one class only
            if free := [name for name, sign in self._directions.items() if sign == OWN_TREND]:
                axes = follow_trends(fit, axes, free)
            if self.max_bins is not None:
                with progress.step("Merging bins"):
                    axes = self._merged(training if is_sample else at_hand, axes, fit, whole)
                    fit, _ = fit_singles(axes, [chosen])
                    whole = whole and replace(whole, fit=fit)
            with progress.step("Looking for interactions"):
                searched = counted.take(counted.weights > 0)
                blocks = partial(self._blocks, training, axes, searched, rows, table)
                complete(fit, axes, blocks, self._room)
            if whole:
                notes.append(self._refine(whole, len(rows)))
            elif self.max_terms is not None and prune(fit, self.max_terms):
                fit.converge(fit.terms)
                fit.step_constant()
        form = centred_form(fit, chosen, cell_counts(table or at_hand, fit.terms, weighting))
        if not fit.terms and self.attributes != []:
            notes.append(NO_SIGNAL)
        notes += [*chosen.cautions(), *self._against_the_rows(form), *self._unused_edges(form)]
        form = replace(form, costs=cost_matrix(self.error_costs, training.classes))
        return Fit(form, notes, every_row=None if is_sample else rows)

    def _blocks(
        self,
        training: TrainingSet,
        axes: list[Axis],
        searched: Rows,
        rows: Rows,
        table: TrainingSet | None,
        indices: list[int],
    ) -> Iterator[Candidate]:
        """In the table's own bins, unless there are to be fewer."""
        own = training.attributes if self.max_bins is None else [axis.attribute for axis in axes]
        subsets = reduct_sets(tuple(own[index] for index in indices), searched, self.seed)
        return (blocks_of(subset, rows, table) for subset in subsets)

    def _merged(
        self, training: TrainingSet, axes: list[Axis], fit: Backfit, whole: WholeTable | None
    ) -> list[Axis]:
        """Only the attributes that may still get a term."""
        assert self.max_bins is not None
        fit.converge(fit.terms)
        thin = whole.refine(fit.singles) if whole else []
        is_full = self.max_terms is not None and prune(fit, self.max_terms, thin)
        kept = {
            single: axis
            for single, axis in zip(fit.singles, axes, strict=True)
            if single.values is not None or (self._room and not is_full)
        }
        counts = cell_counts(training, list(kept), Weighting(None, training.classes))
        return [
            merged(axis, single, rows, self.max_bins)
            for (single, axis), (rows, _) in zip(kept.items(), counts, strict=True)
        ]

    def _against_the_rows(self, form: AdditiveForm) -> list[str]:
        idle = self._without_term(form, [name for name, sign in self._directions.items() if sign])
        if not idle:
            return []
        of = "the prediction" if form.is_number else f"the chance of {form.classes.labels[-1]!r}"
        return [
            f"{listing(idle)}: no term, though monotone gives a direction. If the rows go the "
            f"other way, check its sign: 1 means that {of} rises with the value."
        ]

    def _unused_edges(self, form: AdditiveForm) -> list[str]:
        if idle := self._without_term(form, list(self.dataset.choices.binning.given)):
            return [f"{listing(idle)}: no term. With the edges given, too little is told apart."]
        return []

    def _without_term(self, form: AdditiveForm, names: list[str]) -> list[str]:
        places = range(len(self.dataset.attributes)) if self.attributes is None else self._named
        idle = {self.dataset.attributes[i].name for i in places} - {c.name for c in form.columns}
        return [name for name in names if name in idle]

    def _sample_size(self, width: int, outputs: int) -> int | None:
        """A row takes its values, its cells, and a few doubles for each output."""
        size = limits.ADDITIVE_CELLS // (width + 4 * outputs)
        return min(max(size, limits.held_rows(width + outputs)), limits.ADDITIVE_ROWS)

    def _passes_over(self, training: TrainingSet) -> bool:
        """Whether passes over the whole table follow a fit on a sample."""
        return True

    def _refine(self, whole: WholeTable, sampled: int) -> str:
        """Make those passes, and say what they did."""
        fit = whole.fit
        refined = whole.refine([*fit.singles, *fit.terms])
        if self.max_terms is not None and prune(fit, self.max_terms, refined):
            refined = whole.refine(fit.terms)
        whole.step_constant()
        names = [" + ".join(a.name for a in each.attributes) for each in refined]
        what = (
            f"The constant and the terms of {listing(names)} were" if names else "The constant was"
        )
        return f"The terms come from a sample of {sampled:,} rows. {what} then fitted on all rows."

    def _responses(self, training: TrainingSet, rows: Rows, weighting: Weighting) -> list[Response]:
        target = self.dataset.target
        measure = weighting.measure(target.column, training) if target.is_number else None
        link = "identity" if self.dataset.target_has_negatives else self.link
        return responses_of(weighting.classes, measure, rows, link, weighting.factors(rows))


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
