"""A column of very many values, with few rows each, may be a customer or a shop. New customers
will come, and new shops will not. So a model that leans on one is judged both ways."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rsql.data.dataset import Dataset
from rsql.data.folds import TooFewUnits, folded
from rsql.data.training import Learner
from rsql.encoding.columns import Column
from rsql.notes import Note, NoteKind
from rsql.scoring.form import AdditiveForm
from rsql.validation.cross_validation import CrossValidation
from rsql.validation.evaluation import Evaluation

FEWEST_SUBJECTS, MOST_ROWS_EACH = 50, 25
# A model leans on a column if it loses this share of what it explains without it, and this much.
LEANING_SHARE, LEAST_LOSS = 0.05, 0.01
# A key is judged by other folds, whose figures differ by luck too.
KEY_SHARE, KEY_LOSS = 0.25, 0.05


class Judged(NamedTuple):
    """If the models lean on a `subject`, the evaluations are for new ones."""

    evaluations: list[Evaluation]
    subject: Column | None = None


def likely_subjects(dataset: Dataset) -> list[Column]:
    """The labels with many values and few rows each, unless the user has named a subject."""
    labels = (each for each in dataset.attributes if each.edges is None and not dataset.group)
    return [each.column for each in labels if _are_subjects(len(each.symbols), dataset)]


def _are_subjects(n_values: int, dataset: Dataset) -> bool:
    return n_values >= max(FEWEST_SUBJECTS, dataset.classes.n_rows / MOST_ROWS_EACH)


def judged(
    validation: CrossValidation,
    learners: Sequence[Learner[Any]],
    models: Sequence[dict[int, Any]] = (),
) -> Judged:
    """The last learner is the one whose figures lead. `models` are theirs, if already fitted."""
    models = models or validation.fitted(*learners)
    known = list(map(validation.evaluation, learners, models))
    subject = _leant_on(validation, learners[-1], models[-1], known[-1])
    is_key = subject is None
    if (subject := subject or _repeated_key(validation.dataset)) is None:
        return Judged(known)
    dataset, rule = validation.dataset, validation.rule
    try:
        anew = CrossValidation(dataset, *folded(dataset, rule.count, rule.seed, by=subject))
    except TooFewUnits:
        return Judged(known)
    new = list(map(anew.evaluation, learners, anew.fitted(*learners)))
    if is_key and _merit(known[-1]) - _merit(new[-1]) < max(
        KEY_SHARE * _merit(known[-1]), KEY_LOSS
    ):
        return Judged(known)
    text = (
        f"{subject.name!r} looks like a subject with several rows, and the model leans on it. So "
        f"the figures are for new subjects: {_brief(new[-1])}, against {_brief(known[-1])} for "
        "known ones. To fit for new subjects, name it in group_by (--group-by)."
    )
    note, pairs = Note(NoteKind.SUBJECT, text), zip(new, known, strict=True)
    both = [replace(x, _notes=[note, *x._notes], known_subjects=other) for x, other in pairs]
    return Judged(both, subject)


def _repeated_key(dataset: Dataset) -> Column | None:
    """A key is no attribute, but its summaries can tell its subjects apart as well as it would."""
    keys = () if dataset.group else dict.fromkeys(dataset.keys)
    many = (x for x in keys if dataset.backend.sample([x], 0).ranks(x).max() >= FEWEST_SUBJECTS)
    return next((each for each in many if dataset.session.has_repeats([each])), None)


def _leant_on(
    validation: CrossValidation, learner: Learner[Any], models: dict[int, Any], whole: Evaluation
) -> Column | None:
    """A new subject adds nothing to a score, so the same models are tried without its terms."""
    forms = [each for each in models.values() if isinstance(each, AdditiveForm)]
    if validation.dataset.group or not forms:
        return None
    labels = (a for form in forms for a in form.attributes if a.edges is None)
    many = (a for a in labels if _are_subjects(len(a.symbols) * 10 // 9, validation.dataset))
    losses = {}
    for column in dict.fromkeys(each.column for each in many):
        blanked = {
            fold: replace(form, terms=[x for x in form.terms if x not in form.terms_of(column)])
            for fold, form in models.items()
        }
        losses[column] = _merit(whole) - _merit(validation.evaluation(learner, blanked))
    worst = max(losses, key=losses.__getitem__, default=None)
    if worst is None or losses[worst] < max(LEANING_SHARE * _merit(whole), LEAST_LOSS):
        return None
    return worst.inputs[0] if worst.reading and worst.reading.is_picked else worst


def _merit(found: Evaluation) -> float:
    """The papers' likelihoods explain nothing, but remove a share of the errors."""
    if found.explained is not None or not found.baseline_error:
        return found.explained or 0.0
    return 1 - (found.error or 0) / found.baseline_error


def _brief(found: Evaluation) -> str:
    if found.auc is not None:
        return f"an AUC of {found.auc:.2f}"
    return f"R² {found.r2 or 0:z.2f}" if found.error is None else f"an error of {found.error:.1%}"
