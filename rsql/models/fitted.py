"""Everything that a model holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Attribute, Floats
from rsql.encoding.columns import Kind
from rsql.errors import RsqlError
from rsql.models.schema import TrainingSchema
from rsql.scoring.form import AdditiveForm, Outputs
from rsql.validation.learner import Fit


@dataclass(frozen=True, eq=False)
class Fitted:
    form: AdditiveForm
    classifier: str
    schema: TrainingSchema
    costs: Floats | None
    notes: tuple[str, ...]

    @staticmethod
    def of(
        dataset: Dataset, classifier: str, costs: Floats | None, fit: Fit[AdditiveForm]
    ) -> Fitted:
        notes = (*fit.notes, *fit.cautions())
        return Fitted(fit.model, classifier, TrainingSchema.of(dataset), costs, notes)

    def outputs(
        self, name: object, *, likelihoods: object = False, probabilities: object = False
    ) -> Outputs:
        wanted = {
            "likelihood": checks.flag("likelihoods", likelihoods),
            "probability": checks.flag("probabilities", probabilities),
        }
        if probabilities and self.classifier != "bayes":
            raise RsqlError(
                "This model gives likelihoods, which are not probabilities. Ask for likelihoods, "
                "or fit with classifier='bayes'."
            )
        labels = self.form.classes.labels
        names = [f"{prefix}_{label}" for prefix in wanted if wanted[prefix] for label in labels]
        return Outputs([checks.text("output", name), *names], *wanted.values())

    @cached_property
    def portable(self) -> AdditiveForm:
        """For data whose types are unknown: whole numbers may come as floats, with NaN."""

        def widened(a: Attribute) -> Attribute:
            is_exact = a.column.kind is Kind.INTEGER and all(abs(s) < 2**53 for s in a.symbols)
            return replace(a, column=replace(a.column, kind=Kind.FLOAT)) if is_exact else a

        return self.form.over(widened)
