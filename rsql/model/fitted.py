"""Everything that a model holds, and the learners that make one. A learner's fields are its
options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from rsql._util import checks
from rsql.additive.learner import AdditiveLearner
from rsql.data.dataset import Dataset
from rsql.data.training import Fit, Learner
from rsql.encoding.attribute import Attribute, Floats, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.readings import Code
from rsql.encoding.widths import of_any_width
from rsql.errors import RsqlError, listing
from rsql.model.baseline import Baseline
from rsql.model.record import Record
from rsql.model.schema import TrainingSchema, deployment_notes, respelt
from rsql.notes import Note, NoteKind
from rsql.papers.classifiers.bayes import BayesLearner
from rsql.papers.classifiers.likelihood import LikelihoodLearner
from rsql.papers.classifiers.neighbors import NeighborLearner
from rsql.scoring.form import AdditiveForm, Outputs
from rsql.scoring.ranges import LEVELS

# The models of these have the additive form.
CLASSIFIERS: dict[str, Any] = {
    "likelihood": LikelihoodLearner,
    "bayes": BayesLearner,
    "additive": AdditiveLearner,
}
LEARNERS = {**CLASSIFIERS, "neighbors": NeighborLearner}

_PAPERS_OPTIONS = ("selection", "top", "rank_by", "missing", "pairs", "bias")


def _options(kind: Any) -> dict[str, Any]:
    return {each.name: each.default for each in fields(kind)[1:] if not each.kw_only}


_DEFAULTS = {name: x for kind in LEARNERS.values() for name, x in _options(kind).items()}


def is_given(option: str, value: object) -> bool:
    """Whether it is other than `fit` has it."""
    usual = "auto" if option == "selection" else _DEFAULTS.get(option)
    return not (type(value) is type(usual) and value == usual)


def _asking(options: Mapping[str, Any]) -> list[str]:
    return [x for x in _PAPERS_OPTIONS if x in options and is_given(x, options[x])]


def is_additive(name: str, options: Mapping[str, Any]) -> bool:
    """The name "auto" is the additive model, unless an option asks for the papers' classifier."""
    return name == "additive" or (name == "auto" and not _asking(options))


def learner_name(dataset: Dataset, name: str, options: Mapping[str, Any]) -> tuple[str, list[Note]]:
    if is_additive(name, options):
        return "additive", []
    asking = _asking(options)
    dataset.check_own_columns()
    if dataset.target.is_number:
        asked = f"The classifier {name!r}" if name != "auto" else f"The classifier of {asking[0]!r}"
        raise RsqlError(
            f"{asked} predicts classes, and {dataset.target.column.name!r} is taken as a number. "
            "Leave it out to have the additive model, or open the table with "
            "task='classification'."
        )
    if name != "auto":
        return name, []
    text = (
        f"This is the papers' classifier, since the additive model has no option "
        f"{listing(asking)}. That model usually predicts better."
    )
    return "likelihood", [Note(NoteKind.CAUTION, text)]


def learner_for(dataset: Dataset, name: str, options: Mapping[str, Any], seed: int) -> Learner[Any]:
    """Another learner's option is refused, unless it is left as `fit` has it."""
    kind = LEARNERS[name]
    own = _options(kind)
    checks.keywords(
        "cross_validate", options, [*_DEFAULTS, "classifier", "folds", "group_by", "order_by"]
    )
    for option, value in options.items():
        if option not in own and is_given(option, value):
            raise RsqlError(
                f"The {name} model has no option {option!r}. Leave it out, and choose from "
                f"{listing(own, 10)}."
            )
    given = {option: value for option, value in {**options, "seed": seed}.items() if option in own}
    learner: Learner[Any] = kind(dataset, **given)
    return learner


@dataclass(frozen=True, eq=False)
class Fitted:
    form: AdditiveForm
    classifier: str
    schema: TrainingSchema
    costs: Floats | None
    notes: tuple[str, ...]
    baseline: Baseline | None
    record: Record | None = None

    @staticmethod
    def of(
        dataset: Dataset, classifier: str, costs: Floats | None, fit: Fit[AdditiveForm]
    ) -> Fitted:
        notes = (*map(str, fit.notes), *fit.cautions(), *deployment_notes(dataset, fit.model))
        schema = TrainingSchema.of(dataset)
        baseline = Baseline.of(dataset, fit)
        form, attributes = fit.model, {each.name: each for each in dataset.attributes}
        columns = {}
        for column in form.columns:
            uses = [
                each for each in (*form.attributes, *baseline.attributes) if each.column == column
            ]
            labels = attributes.get(column.name, uses[0]).symbols
            spelt = column if column.reading else respelt(column, labels)
            if column.kind is Kind.FLOAT and not isinstance(column.reading, Code):
                seen = as_doubles(dataset.backend.head.labelled.values(column))
                spelt = of_any_width(spelt, uses, seen)
            columns[column.name] = spelt

        def as_saved(column: Column) -> Column:
            return replace(
                columns.get(column.name, column), inputs=(*map(as_saved, column.inputs),)
            )

        def listed(attribute: Attribute) -> Attribute:
            return replace(attribute, column=as_saved(attribute.column))

        form = replace(form.over(listed), target=replace(form.target, column=schema.target))
        baseline = replace(baseline, attributes=list(map(listed, baseline.attributes)))
        return Fitted(form, classifier, schema, costs, notes, baseline)

    @property
    def own_columns(self) -> list[str]:
        """The names of the main table's columns that it reads. Keys and `as_of` come last."""
        read, relations = self.form.inputs, self.schema.relations
        ties = relations.used_by(read).columns if relations else []
        return list(dict.fromkeys(each.name for each in (*read, *ties) if not each.summary))

    def outputs(
        self,
        name: object,
        likelihoods: object = False,
        probabilities: object = False,
        contributions: object = False,
        features: object = False,
        interval: object = None,
    ) -> Outputs:
        form, names = self.form, [checks.text("output", name)]
        level = None if interval is None else self._level(interval)
        names += [f"{name}_{end}" for end in ("low", "high") if level]
        wanted = {
            "likelihood": checks.flag("likelihoods", likelihoods),
            "probability": checks.flag("probabilities", probabilities),
        }
        if form.is_number and any(wanted.values()):
            raise RsqlError(
                "This model predicts a number, which has no probabilities or likelihoods. Leave "
                "them out, or fit on a table opened with task='classification'."
            )
        if probabilities and form.link is None:
            raise RsqlError(
                "This model gives likelihoods, which are not probabilities. Ask for likelihoods, "
                "or fit with classifier='additive' or classifier='bayes'."
            )
        for prefix in filter(wanted.__getitem__, wanted):
            names += [f"{prefix}_{label}" for label in form.classes.labels]
        if checks.flag("contributions", contributions):
            if len(form.constants) > 2:
                raise RsqlError(
                    f"contributions are for a number or two classes, and this model has "
                    f"{len(form.constants)} classes. Use explain, which gives them by class."
                )
            names += [f"contribution_{column.name}" for column in form.sources]
        if checks.flag("features", features):
            names += [column.name for column in form.features]
        return Outputs(
            names, *map(bool, (likelihoods, probabilities, contributions, features))
        )._replace(interval=level)

    def _level(self, interval: object) -> float:
        if not self.form.is_number:
            raise RsqlError(
                "interval is for a number, and this model predicts classes. Ask for probabilities."
            )
        if (level := checks.number("interval", interval)) not in LEVELS:
            raise RsqlError(f"interval={interval!r} is not stored. Use one of {listing(LEVELS)}.")
        if self.form.ranges is None:
            raise RsqlError(
                "This model stored no ranges. Fit it again with intervals=True (--intervals)."
            )
        return level
