"""The main job: which columns matter, which few are enough, and how well they predict."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.workers import Workers
from rsql.additive.learner import AdditiveLearner
from rsql.additive.selection import Selection, Selector, goal_of, restated, select
from rsql.additive.settings import FIRST_LOOK
from rsql.analysis.importance import Importance, leak_cautions
from rsql.data.choices import AUTO
from rsql.data.dataset import Dataset
from rsql.data.folds import TooFewUnits, folded
from rsql.data.training import Fit, Learner
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing
from rsql.model.applying import evaluate_in, open_test
from rsql.model.fitted import CLASSIFIERS, Fitted
from rsql.model.record import record_of
from rsql.notes import Note, Noted, NoteKind, noted, of_kind
from rsql.papers.roughsets import searches
from rsql.papers.roughsets.greedy import overlaps
from rsql.papers.roughsets.searches import Reduct
from rsql.papers.significance.result import Significance, bin_cautions, significance_of
from rsql.papers.significance.scores import score
from rsql.stats.counts import Cells, describe_cells
from rsql.stats.folds import NO_HOLDOUT
from rsql.validation.cross_validation import CrossValidation
from rsql.validation.evaluation import Evaluation
from rsql.validation.subjects import judged

# A table of up to so many rows gets so many folds. More would not change the figures.
FOLDS = {20_000: 5, math.inf: 3}
# A row of more columns counts as that many times more.
USUAL_WIDTH = 50
# Stretches of time differ by more than chance, however many rows they hold.
FEWEST_STRETCHES = 5
# With more classes, the additive fits would take many minutes.
MOST_ADDITIVE_CLASSES = 100
# To explain these shares of the loss is next to nothing, and suspiciously much.
SLIGHT, NEARLY_ALL = 0.01, 0.98
# Counts and overlaps are given for this many of the best attributes.
LEADING = 10
NOTHING_FOUND = (
    "No signal: no column, alone or with others, predicts better than chance. The target may not "
    "depend on these columns, or the rows may be too few to show it."
)
_CURVE = {"classifier": pl.String, "n_attributes": pl.Int64, "error": pl.Float64}


@dataclass(frozen=True, eq=False, repr=False)
class Rankings:
    """What is known before any model is fitted. `rsql.Analysis` describes the public fields.
    `_source` is what a page calls the table, and `_leading` has the best reading of the first
    `directions`."""

    target: str
    n_rows: int
    classes: pl.DataFrame
    significance: Significance
    counts: pl.DataFrame
    overlaps: list[tuple[str, str]]
    importance: pl.DataFrame
    directions: dict[str, str]
    _warnings: Sequence[Note]
    _source: str
    _leading: list[tuple[Attribute, Cells]]

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that may void the rest."""
        return [str(note) for note in self._warnings]


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Rankings, Noted):
    reduct: Reduct
    approximate: Reduct | None
    why_approximate: str | None
    folds: int
    evaluations: dict[str, Evaluation]
    curve: pl.DataFrame
    selection: Selection | None
    order_by: str | None
    group_by: str | None
    _stretches: Attribute | None
    _fitted: dict[str, Fitted]
    _notes: Sequence[Note]


class Options(NamedTuple):
    """The options of `DecisionTable.analyze`. `show` gets the rankings as soon as they are
    known."""

    rank_by: str = "adjusted"
    folds: int | None = None
    seed: int = 0
    test: Any = None
    approximate: bool = False
    show: Callable[[Rankings], None] | None = None


class _Models(NamedTuple):
    fits: dict[str, Fit[Any]]
    evaluations: dict[str, Evaluation]
    selection: Selection | None
    subject: Column | None = None


def analyze(dataset: Dataset, options: Options) -> tuple[Dataset, Findings]:
    """The dataset comes back with its counts."""
    with dataset.source.workspace.workers() as workers:
        width, outputs = (
            len(dataset.choices.candidates),
            2 if dataset.target.is_number else len(dataset.classes) - 1,
        )
        rows = min(dataset.stored_rows, limits.VALIDATION_ROWS)
        if options.test is None and FIRST_LOOK.is_worth_a_process(width, outputs, rows):
            workers.add_one()  # It loads while the rows are counted.
        return _analyze(dataset, options, workers)


def _analyze(dataset: Dataset, options: Options, workers: Workers) -> tuple[Dataset, Findings]:
    rank_by, folds, seed, test, *_ = options
    if test is not None and folds is not None:
        raise RsqlError("A test table takes the place of the folds. Give test or folds, not both.")
    # The counts by fold come first, since they serve the rest too.
    validation = _validation(dataset, folds, seed) if test is None else None
    dataset, notes = validation.dataset if validation else dataset, list[Note]()
    learners = _learners(dataset, seed, notes)
    # A bad test table is refused before the work.
    with nullcontext() if test is None else open_test(dataset, test) as tested:
        importance = Importance(dataset)
        ranked = cache(partial(_rankings, importance, rank_by))
        if options.show:
            rankings = ranked()
            with dataset.progress.hidden():
                options.show(rankings)
        if validation:
            finish = _validated(validation, learners, workers, seed, notes)
        else:
            assert tested
            finish = partial(_on_a_test_table, dataset, learners, tested, seed, notes)
        rankings = ranked()
        with dataset.progress.step("Searching for a reduct"):
            reduct = searches.ExactSearch(dataset, "positive_region", None).briefly()
            why = searches.why_it_misleads(dataset, reduct)
            is_wanted = why and options.approximate
            approximate = searches.approximate_reduct(dataset, 0.01, seed) if is_wanted else None
        fits, evaluations, selection, subject = finish()
    if fit := fits.get("additive"):
        fits["additive"] = replace(fit, notes=[*dataset.timing.notes, *fit.notes])
    warnings = _warnings(importance, evaluations.get("additive"), selection)
    said = {name: [*fit.notes, *evaluations[name]._notes] for name, fit in fits.items()}
    said = {name: [x for x in own if x.kind is not NoteKind.TIME] for name, own in said.items()}
    notes = [
        *noted(
            NoteKind.READING, [x for x in dataset.notes if x not in map(str, dataset.timing.notes)]
        ),
        *dataset.timing.notes,
        *noted(NoteKind.CAUTION, bin_cautions(dataset.counts)),
        *notes,
        *importance.notes,
        *(selection._notes if selection else ()),
        *_by_model(said),
        *noted(NoteKind.CAUTION, rankings.significance.notes, "significance"),
    ]
    # A warning says that there is no signal, or why it cannot be trusted.
    notes = [*warnings, *(x for x in notes if not warnings or x.kind is not NoteKind.NO_SIGNAL)]
    if subject and subject.name in rankings.directions:
        rankings.directions[subject.name] = "looks like a subject; no help for new ones"
    points = [(name, *point) for name, fit in fits.items() for point in fit.curve.items()]
    order = validation.rule.order if validation else None
    return dataset, Findings(
        **vars(replace(rankings, _warnings=warnings)),
        reduct=reduct,
        approximate=approximate,
        why_approximate=why,
        folds=validation.n_folds if validation else 0,
        _fitted={
            name: replace(
                Fitted.of(dataset, name, None, fit),
                record=record_of(dataset, {"seed": seed} if seed else {}, fit),
            )
            for name, fit in fits.items()
        },
        evaluations=evaluations,
        curve=pl.DataFrame(points, _CURVE, orient="row"),
        _notes=list(dict.fromkeys(notes)),
        selection=selection,
        _stretches=order,
        order_by=order.name if order else None,
        group_by=by.name if (by := subject or dataset.group) and validation else None,
    )


def _rankings(importance: Importance, rank_by: str) -> Rankings:
    dataset, scored = importance.dataset, score(importance.dataset.counts)
    leading = importance.plain_order[:LEADING]
    return Rankings(
        target=dataset.choices.target.column.name,
        n_rows=dataset.classes.n_rows,
        classes=pl.DataFrame({"class": dataset.classes.values, "rows": dataset.classes.counts}),
        significance=significance_of(scored, rank_by),
        counts=_counts(dataset, [*scored.order(rank_by)[:LEADING], *leading]),
        overlaps=overlaps(dataset, leading),
        importance=importance.frame(),
        directions=importance.directions(importance.beyond_chance),
        _warnings=noted(NoteKind.LEAK, leak_cautions(importance)),
        _source=dataset.source.name,
        _leading=list(map(importance.counted, importance.beyond_chance[:LEADING])),
    )


def _validated(
    validation: CrossValidation,
    learners: Mapping[str, Learner[Any]],
    workers: Workers,
    seed: int,
    notes: list[Note],
) -> Callable[[], _Models]:
    """Begin the fits, and return a call that finishes them. The additive model's also choose the
    few attributes. They come first, so that other processes have work while this does the rest."""
    dataset, selector = validation.dataset, Selector(validation, seed, goal_of(validation.dataset))
    counting = {name: each for name, each in learners.items() if name != "additive"}
    additive = {"additive": selector.learner(selector.goal)} if "additive" in learners else {}
    every = additive | counting
    training = dataset.training_set()
    # A fit that needs the engine stays in this process, so the folds' must be under way first.
    early = additive if dataset.stored_rows <= limits.HELD_ROWS else {}
    final = {name: each.begun(training, workers) for name, each in early.items()}
    begun = dict(zip(every, validation.begun(workers, list(every.values())), strict=True))
    with training:
        final = final or {name: each.begun(training, workers) for name, each in additive.items()}
        fits = {name: each.fit(training) for name, each in counting.items()}

    def finish() -> _Models:
        models = [validation.models(begun[name]) for name in learners]
        fits.update({name: result() for name, result in final.items()})
        found, subject = judged(validation, list(learners.values()), models)
        evaluations, few = dict(zip(learners, found, strict=True)), None
        if additive and subject and not subject.reading:
            few = _selection(dataset.arranged(subject.name, AUTO), seed, notes)
        elif additive:
            by_fold = begun["additive"] | {NO_HOLDOUT.fold: final["additive"]}
            few = selector.selection({fold: result() for fold, result in by_fold.items()}, workers)
        return _Models(fits, evaluations, few and restated(few, evaluations["additive"]), subject)

    return finish


def _on_a_test_table(
    dataset: Dataset,
    learners: Mapping[str, Learner[Any]],
    tested: Session,
    seed: int,
    notes: list[Note],
) -> _Models:
    with dataset.training_set() as training:
        fits = {name: learner.fit(training) for name, learner in learners.items()}
    evaluations = {
        name: evaluate_in(Fitted.of(dataset, name, None, fit), tested) for name, fit in fits.items()
    }
    few = _selection(dataset, seed, notes) if "additive" in fits else None
    few = few and _on_test(few, dataset, seed, tested, evaluations["additive"])
    return _Models(fits, evaluations, few)


def _learners(dataset: Dataset, seed: int, notes: list[Note]) -> dict[str, Learner[Any]]:
    names = [] if dataset.target.is_number or dataset.has_only_readings else ["likelihood", "bayes"]
    learners = {name: CLASSIFIERS[name](dataset, seed=seed) for name in names}
    if len(dataset.classes) <= MOST_ADDITIVE_CLASSES:
        return learners | {"additive": AdditiveLearner(dataset, seed=seed, defaults=FIRST_LOOK)}
    text = (
        f"With over {MOST_ADDITIVE_CLASSES} classes, the additive model and the choice of a few "
        "columns take long, and are left out. Ask for them by fit_additive and select_attributes."
    )
    notes.append(Note(NoteKind.LEFT_UNDONE, text))
    return learners


def _validation(dataset: Dataset, folds: int | None, seed: int) -> CrossValidation:
    if folds is not None:
        count = checks.whole("folds", folds, 2, limits.MAX_FOLDS)
        return CrossValidation(dataset, *folded(dataset, count, seed))
    size = dataset.stored_rows * max(1, len(dataset.choices.candidates) / USUAL_WIDTH)
    count = next(count for rows, count in FOLDS.items() if size <= rows)
    count = max(count, FEWEST_STRETCHES) if dataset.order else count
    return CrossValidation(dataset, *folded(dataset, count, seed, fewest=2))


def _selection(dataset: Dataset, seed: int, notes: list[Note]) -> Selection | None:
    try:
        return select(dataset, seed)
    except TooFewUnits as error:
        notes.append(Note(NoteKind.LEFT_UNDONE, str(error)))
        return None


def _on_test(
    chosen: Selection, dataset: Dataset, seed: int, tested: Session, whole: Evaluation
) -> Selection:
    learner = AdditiveLearner(dataset, chosen.attributes, seed=seed, defaults=FIRST_LOOK)
    fit = learner.fit(dataset.training_set())
    few = evaluate_in(Fitted.of(dataset, "additive", None, fit), tested)
    return replace(
        chosen,
        explained=few.explained or 0.0,
        error=few.error,
        explained_all=whole.explained or 0.0,
        error_all=whole.error,
        n_rows=whole.n_rows,
        _r2=None if few.r2 is None or whole.r2 is None else (few.r2, whole.r2),
    )


def _warnings(
    importance: Importance, quality: Evaluation | None, few: Selection | None
) -> list[Note]:
    leaks = noted(NoteKind.LEAK, leak_cautions(importance))
    explained = quality.explained if quality else None
    if quality and (leaning := of_kind(NoteKind.SUBJECT, quality._notes)):
        return [*leaning, *leaks]
    if quality and (single := of_kind(NoteKind.SINGLE_CLASS, quality._notes)):
        return [*leaks, *single]
    if not importance.beyond_chance and (explained or 0) < SLIGHT:
        return [Note(NoteKind.NO_SIGNAL, NOTHING_FOUND)]
    if explained is not None and explained <= 0:
        text = (
            "The additive model does no better than guessing on the rows that it was tested on, so "
            "what these columns show may not carry over to new rows."
        )
        return [*leaks, Note(NoteKind.NO_BETTER_THAN_GUESSING, text)]
    told = explained if quality is None or quality.r2 is None else quality.r2
    if not leaks and few and few.attributes and (told or 0) >= NEARLY_ALL and not importance.clocks:
        text = (
            f"{listing(few.attributes, 5)}: together, these nearly give the target away. Are they "
            "all known before the outcome?"
        )
        return [Note(NoteKind.LEAK, text)]
    return leaks


def _by_model(said: Mapping[str, list[Note]]) -> list[Note]:
    """A note that is not every model's names its model."""
    return [
        note if all(note in x for x in said.values()) else replace(note, about=f"{name} model")
        for name, own in said.items()
        for note in own
    ]


def _counts(dataset: Dataset, indices: list[int]) -> pl.DataFrame:
    """The counts of these attributes, with rounded edges in the labels."""
    shown = dataset.counts.only(list(dict.fromkeys(indices)))
    return describe_cells(shown.subsets, shown.classes, shown.to_frame(), rounded=True)
