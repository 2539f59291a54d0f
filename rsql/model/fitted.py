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
from rsql.encoding.attribute import Attribute, Floats
from rsql.errors import RsqlError, listing
from rsql.model.baseline import Baseline
from rsql.model.schema import TrainingSchema, deployment_notes, respelt
from rsql.papers.classifiers.bayes import BayesLearner
from rsql.papers.classifiers.likelihood import LikelihoodLearner
from rsql.papers.classifiers.neighbors import NeighborLearner
from rsql.scoring.form import AdditiveForm, Outputs

# The models of these have the additive form.
CLASSIFIERS: dict[str, Any] = {
    "likelihood": LikelihoodLearner,
    "bayes": BayesLearner,
    "additive": AdditiveLearner,
}
LEARNERS = {**CLASSIFIERS, "neighbors": NeighborLearner}


def _options(kind: Any) -> dict[str, Any]:
    return {each.name: each.default for each in fields(kind)[1:] if not each.kw_only}


_DEFAULTS = {name: x for kind in LEARNERS.values() for name, x in _options(kind).items()}


def learner_name(dataset: Dataset, name: str) -> str:
    """For a number, the default classifier means the additive model."""
    if not dataset.target.is_number or name == "additive":
        return name
    if name != "likelihood":
        raise RsqlError(
            f"The classifier {name!r} predicts classes, and {dataset.target.column.name!r} is "
            "taken as a number. Use the additive model, or open the table with "
            "task='classification'."
        )
    return "additive"


def learner_for(dataset: Dataset, name: str, options: Mapping[str, Any], seed: int) -> Learner[Any]:
    """Another learner's option is refused, unless it is left as `fit` has it."""
    kind = LEARNERS[name]
    own = _options(kind)
    checks.keywords(
        "cross_validate", options, [*_DEFAULTS, "classifier", "folds", "group_by", "order_by"]
    )
    for option, value in options.items():
        usual = "auto" if option == "selection" else _DEFAULTS[option]
        if option not in own and not (type(value) is type(usual) and value == usual):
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

    @staticmethod
    def of(
        dataset: Dataset, classifier: str, costs: Floats | None, fit: Fit[AdditiveForm]
    ) -> Fitted:
        notes = (*map(str, fit.notes), *fit.cautions(), *deployment_notes(dataset, fit.model))
        schema = TrainingSchema.of(dataset)
        baseline = Baseline.of(dataset, fit.model, fit.every_row)
        form, attributes = fit.model, {each.name: each for each in dataset.attributes}
        columns = {each: respelt(each, attributes[each.name].symbols) for each in form.columns}

        def listed(attribute: Attribute) -> Attribute:
            return replace(attribute, column=columns[attribute.column])

        form = replace(form.over(listed), target=replace(form.target, column=schema.target))
        baseline = replace(baseline, attributes=list(map(listed, baseline.attributes)))
        return Fitted(form, classifier, schema, costs, notes, baseline)

    def outputs(
        self,
        name: object,
        likelihoods: object = False,
        probabilities: object = False,
        contributions: object = False,
    ) -> Outputs:
        form, names = self.form, [checks.text("output", name)]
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
            names += [f"contribution_{column.name}" for column in form.columns]
        return Outputs(names, wanted["likelihood"], wanted["probability"], bool(contributions))
