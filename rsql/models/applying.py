"""Running a model on new data."""

from typing import Any

import polars as pl

from rsql.backends.scanner import Scanner
from rsql.errors import RsqlError, first_line
from rsql.io.workspace import Workspace
from rsql.models.fitted import Fitted
from rsql.models.schema import bind, check_free
from rsql.scoring import expression
from rsql.scoring.form import Outputs
from rsql.validation.evaluation import Evaluation
from rsql.validation.metrics import evaluation_of


def open_data(fitted: Fitted, data: Any, read_options: object, workspace: Workspace) -> Scanner:
    return fitted.schema.open(data, fitted.form.columns, read_options, workspace)


def predict(
    fitted: Fitted, data: Any, wanted: Outputs, read_options: object, workspace: Workspace
) -> Any:
    with open_data(fitted, data, read_options, workspace) as scanner:
        whole = fitted.form
        form = bind(whole if wanted.likelihoods else whole.relative(), scanner)
        check_free(wanted.names, scanner.source)
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            name = wanted.names[0]
            try:
                added = data.with_columns(expression.outputs(form, wanted).alias(name))
            except pl.exceptions.InvalidOperationError as error:
                raise RsqlError(
                    f"A value cannot be read as in training: {first_line(error)} Mend it."
                ) from error
            return added.unnest(pl.selectors.by_name(name))
        return scanner.sql.predict(form, wanted)


def evaluate(fitted: Fitted, data: Any, read_options: object, workspace: Workspace) -> Evaluation:
    with (
        open_data(fitted, data, read_options, workspace) as scanner,
        workspace.progress.step("Scoring"),
    ):
        form = bind(fitted.form, scanner)
        target = fitted.schema.target_in(scanner, is_number=form.is_number)
        outcome = scanner.sql.outcome(form, target)
        return evaluation_of(outcome, {0: form}, form.target, fitted.costs, scanner.source.notes)
