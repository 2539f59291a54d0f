"""Everything that a model holds."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.data.training import Fit
from rsql.encoding.attribute import Attribute, Floats
from rsql.errors import RsqlError
from rsql.model.baseline import Baseline
from rsql.model.readers import deployment_notes, respelt
from rsql.model.schema import TrainingSchema
from rsql.scoring.form import AdditiveForm, Outputs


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
