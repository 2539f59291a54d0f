"""The additive model's options, its sample, and the model that comes of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rsql import limits, memory
from rsql._util import blas, checks
from rsql._util.workers import Workers, done
from rsql.additive.design import Design, design_of, floor_of, outputs_of
from rsql.additive.monotone import OWN_TREND, directions_of
from rsql.additive.problem import Choice, Problem, Solution
from rsql.additive.refitting import Refit
from rsql.additive.settings import DEFAULT, Settings
from rsql.additive.solver import Solver
from rsql.additive.stepwise import Goal
from rsql.additive.weighting import Weighting
from rsql.data.dataset import Dataset
from rsql.data.derive.offers import Offers
from rsql.data.training import Fit, TrainingSet
from rsql.encoding.attribute import Floats
from rsql.encoding.target import Classes, cost_matrix
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.protocols import Backend
from rsql.errors import RsqlError, listing
from rsql.notes import Note, NoteKind, noted
from rsql.scoring.families import FOR_NUMBERS
from rsql.scoring.form import AdditiveForm, check_model_size
from rsql.stats.folds import NO_HOLDOUT, Holdout
from rsql.stats.outcome import Outcome, concordant_pairs

NO_SIGNAL = (
    "No column tells enough about the target to be worth a term, so the model is a constant."
)
MORE_WORDS = "More words of {} seem to matter than the {} that are tried for each."


class Choosing(NamedTuple):
    """The fits that leave out one of these also choose a few attributes."""

    goal: Goal
    holdouts: frozenset[Holdout]


@dataclass(frozen=True)
class AdditiveFit(Fit[AdditiveForm]):
    choice: Choice | None = None


@dataclass(frozen=True, eq=False)
class AdditiveLearner:
    """But for the last two, the fields are the options of `DecisionTable.fit_additive`."""

    dataset: Dataset
    attributes: object = None
    interactions: int | str = "auto"
    max_terms: int | None = None
    max_bins: int | None = None
    monotone: object = None
    link: str = "auto"
    sample_weight: object = None  # The dataset has taken it into its target.
    error_costs: object = None
    seed: int = 0
    like: AdditiveForm | None = None  # It reads the dataset's own columns.
    defaults: Settings = field(default=DEFAULT, kw_only=True)
    choosing: Choosing | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checks.seed(self.seed)
        checks.choice("link", self.link, ("auto", *FOR_NUMBERS))
        if self.dataset.target.is_number and self.error_costs is not None:
            raise RsqlError(
                "error_costs are for classes, and the target is a number. Leave them out."
            )
        if not self.dataset.target.is_number and self.link != "auto":
            raise RsqlError(
                f"link={self.link!r} is for a numeric target, and this one holds classes. Leave it "
                "out, or open the table with task='regression'."
            )
        if (
            self.link != "auto"
            and FOR_NUMBERS[self.link].link.multiplies
            and self.dataset.target_has_negatives
        ):
            raise RsqlError(
                f"link={self.link!r} needs a target from 0 up, but "
                f"{self.dataset.target.column.name!r} has negative values. Use link='identity'."
            )
        if self.dataset.target.exposure and self.link == "identity":
            raise RsqlError(
                "With an exposure the model is of a rate, by the log link. Leave link out."
            )
        # Reading the other options refuses a bad one before the work.
        _ = self._settings, self._named, self._directions, self.costs

    @cached_property
    def costs(self) -> Floats | None:
        return cost_matrix(self.error_costs, self.dataset.classes)

    @cached_property
    def _settings(self) -> Settings:
        given: dict[str, Any] = {
            option: checks.whole(option, getattr(self, option), least)
            for option, least in (("max_terms", 1), ("max_bins", 2))
            if getattr(self, option) is not None
        }
        if not (isinstance(self.interactions, str) and self.interactions == "auto"):
            option = "interactions, unless it is 'auto',"
            given["max_interactions"] = checks.whole(option, self.interactions, 0)
            given["max_with_weak_interactions"] = 0
        return replace(self.defaults, **given)

    @cached_property
    def _named(self) -> list[int]:
        return sorted(self.dataset.places("attributes", self.attributes))

    @cached_property
    def _directions(self) -> dict[str, int]:
        return directions_of(self.monotone, self.dataset)

    def test(self, models: Mapping[int, AdditiveForm], backend: Backend) -> Outcome:
        return backend.scorer.outcome(models, self.dataset.target.sample_weight)

    def size_of(self, model: AdditiveForm) -> float:
        return memory.size_of_form(model)

    def fit(self, training: TrainingSet) -> AdditiveFit:
        return self.begun(training, Workers())()

    def begun(self, training: TrainingSet, workers: Workers) -> Callable[[], AdditiveFit]:
        """Returns a call that waits for the fit."""
        if self.attributes is not None:
            own = [place for place in self._named if place < len(training.attributes)]
            training = replace(training, counts=training.counts.only(own), shared={})
        with blas.one_thread():
            design, cut, refit = self._design(training)
        problem = self._problem(design, refit, training.held_out)
        solved = workers.submit(problem) if problem.is_worth_a_process else done(problem())
        if training.held_out != NO_HOLDOUT:
            return partial(self._bare, solved, training.classes)

        def result() -> AdditiveFit:
            solution, fit = solved(), self._bare(solved, training.classes)
            like = refit.notes(fit.model, training) if refit else []
            notes = self._notes(solution, design, like, cut)
            is_whole = design.rows.class_counts.sum() >= training.classes.n_rows
            spans = {x.name: (own.start, own.horizon) for x, own in solution.later.clocks.items()}
            every_row = design.rows if is_whole else None
            return replace(
                fit,
                notes=notes,
                every_row=every_row,
                spans=spans,
                training_auc=_auc(fit.model, design),
            )

        return result

    def _problem(self, design: Design, refit: Refit | None, held_out: Holdout) -> Problem:
        own_trends = [name for name, sign in self._directions.items() if sign == OWN_TREND]
        solver = Solver(design, self._settings, self.seed, self.dataset.progress)
        problem = Problem(solver, own_trends, refit, held_out == NO_HOLDOUT)
        if self.choosing is None or held_out not in self.choosing.holdouts:
            return problem
        outputs, attributes = outputs_of(self.dataset.classes), self.dataset.attributes
        self.dataset.room.for_selection(len(design.rows), outputs, attributes)
        places = {name: place for place, name in enumerate(self.dataset.described)}
        read = (axis.attribute.column.sources for axis in design.axes)
        needs = [frozenset(places[each.name] for each in own) for own in read]
        return replace(problem, goal=self.choosing.goal, needs=needs)

    def _bare(self, solved: Callable[[], Solution], classes: Classes) -> AdditiveFit:
        """A fold's fit needs no notes."""
        solution = solved()
        form = solution.later.form
        target = replace(form.target, column=self.dataset.target.column)  # It has no limits.
        costs, floor = cost_matrix(self.error_costs, classes), floor_of(self.dataset, form)
        form = replace(form, target=target, costs=costs, floor=floor)
        return AdditiveFit(form, choice=solution.choice)

    def _notes(
        self, solution: Solution, design: Design, like: list[str], cut: list[str]
    ) -> list[Note]:
        form = solution.later.form
        notes = noted(NoteKind.SAMPLED, self._on_the_sample(solution.refined, design))
        if not form.terms and self.attributes != []:
            notes.append(Note(NoteKind.NO_SIGNAL, NO_SIGNAL))
        cautions = [
            *solution.cautions,
            *like,
            *_on_twins(solution.twins, form),
            *self._against_the_rows(solution, form),
            *self._unused_edges(form),
            *([MORE_WORDS.format(listing(cut), limits.MAX_WORDS)] if cut else []),
            *solution.later.notes,
        ]
        return notes + noted(NoteKind.CAUTION, cautions)

    @cached_property
    def _offers(self) -> Offers:
        """A reading could turn the direction that its column is held to."""
        dataset, held = self.dataset, {x for x, sign in self._directions.items() if sign in (1, -1)}
        named = None if self.attributes is None else {dataset.described[x] for x in self._named}
        named = set() if self.like else named
        return dataset.offers.only(lambda x: x not in held and (named is None or x in named))

    def _design(self, training: TrainingSet) -> tuple[Design, list[str], Refit | None]:
        """Second are the texts that have more to tell than their words that are offered."""
        training, offers = self._offers.counted(training), self._offers
        dataset, target, outputs = self.dataset, self.dataset.target, outputs_of(training.classes)
        check_model_size(outputs * sum(attribute.size for attribute in training.attributes))
        with dataset.progress.step("Taking a sample"):
            size = limits.additive_rows(len(training.attributes) + offers.width, outputs)
            size_or_usual = None if self._settings.is_first_look else size
            extra = [
                *dataset.weighing_columns,
                *offers.texts,
                *(self.like.columns if self.like else ()),
            ]
            rows = training.sample(self.seed, size_or_usual, extra)
        picks, held = dataset.picked(offers, rows), replace(training, backend=MemoryBackend(rows))
        training = offers.with_picked(training, picks.columns, held)
        dataset.room.for_additive_model(len(rows), outputs, training.attributes)
        weighting, binning = Weighting.of(dataset, training, rows), dataset.choices.binning
        measure = weighting.measure(dataset, training) if target.is_number else None
        refit = (
            Refit(self.like, rows, binning, self._directions, self._settings) if self.like else None
        )
        options, axes = (
            (self._settings, self.link, self._directions),
            [*refit.axes.values()] if refit else None,
        )
        design = design_of(dataset, training, rows, weighting, measure, *options, axes=axes)
        is_folds_first_look = self._settings.is_first_look and training.held_out != NO_HOLDOUT
        if rows.class_counts.sum() < training.classes.n_rows and not is_folds_first_look:
            return replace(design, is_sample=True), picks.cut, refit
        return (
            replace(design, table=TrainingSet(MemoryBackend(rows), training.counts)),
            picks.cut,
            refit,
        )

    def _on_the_sample(self, names: list[str] | None, design: Design) -> list[str]:
        if not design.is_sample or names is None:
            return []
        sample = f"a sample of {len(design.rows):,} rows"
        if self._settings.is_first_look:
            advice = "fit_additive takes more, and may do better."
            return [f"To be quick, its terms come from {sample}. {advice}"]
        what = (
            f"The constant and the terms of {listing(names)} were" if names else "The constant was"
        )
        return [f"The terms come from {sample}. {what} then fitted on all rows."]

    def _against_the_rows(self, fit: Solution, form: AdditiveForm) -> list[str]:
        """A cell for missing values can keep a term whose trend is flat."""
        held = [name for name, sign in self._directions.items() if sign]
        idle = set(self._without_term(form, held)).difference(*fit.twins.values())
        flat = [name for name in fit.contradicted if name not in idle]
        of = (
            "the prediction"
            if form.is_number
            else f"the chance of {form.classes.labels[form.classes.rising]!r}"
        )
        said = [
            ([name for name in held if name in idle], "no term"),
            (flat, "next to no trend"),
        ]
        return [
            f"{listing(names)}: {lack}, though monotone gives a direction. If the rows go the "
            f"other way, check its sign: 1 means that {of} rises with the value."
            for names, lack in said
            if names
        ]

    def _unused_edges(self, form: AdditiveForm) -> list[str]:
        if idle := self._without_term(form, list(self.dataset.choices.binning.given)):
            return [f"{listing(idle)}: no term. With the edges given, too little is told apart."]
        return []

    def _without_term(self, form: AdditiveForm, names: list[str]) -> list[str]:
        known = self.dataset.described
        offered = known if self.attributes is None else [known[place] for place in self._named]
        idle = set(offered) - {column.name for column in form.columns}
        return [name for name in names if name in idle]


def _on_twins(twins: Mapping[str, list[str]], form: AdditiveForm) -> list[str]:
    used = {column.name for column in form.columns}
    return [
        f"{listing([name])} carries the effect of {listing(others)} too, which "
        f"{'say' if others[1:] else 'says'} the same."
        for name, others in twins.items()
        if name in used
    ]


def _auc(form: AdditiveForm, design: Design) -> float | None:
    rows = design.rows
    if form.is_number or len(form.classes) != 2 or not rows.class_counts.all():
        return None
    weights = rows.weights * design.weighting.given(rows)
    pairs = float(np.bincount(rows.labels, weights).prod())
    return round(concordant_pairs(rows.scores(form), rows.labels, weights) / pairs, 4)
