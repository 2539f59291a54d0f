"""Running a model on new data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.engine.session import Session
from rsql.errors import RsqlError, first_line, listing
from rsql.io.opening import is_file_source
from rsql.io.workspace import Workspace
from rsql.model.fitted import Fitted
from rsql.model.schema import TrainingSchema, bind, check_free, match, rebound
from rsql.notes import NoteKind, noted
from rsql.scoring import in_polars
from rsql.scoring.card import Card
from rsql.scoring.form import Outputs
from rsql.scoring.routes import Plan
from rsql.validation.evaluation import Evaluation
from rsql.validation.metrics import evaluation_of


def open_data(fitted: Fitted, data: Any, read_options: object, workspace: Workspace) -> Session:
    return fitted.schema.open(data, fitted.form.columns, read_options, workspace)


def predict(
    fitted: Fitted, data: Any, wanted: Outputs, read_options: object, workspace: Workspace
) -> Any:
    with open_data(fitted, data, read_options, workspace) as session:
        return predict_in(fitted, session, data, wanted)


def predict_in(fitted: Fitted, session: Session, data: Any, wanted: Outputs) -> Any:
    form = bind(fitted.form if wanted.likelihoods else fitted.form.relative(), session)
    check_free(wanted.names, session.source)
    return _extended(session, data, form.plan(wanted), form.dtype, pl.Float64())


def score_in(card: Card, session: Session, data: Any, names: list[str]) -> Any:
    card = replace(card, attributes=rebound(card.attributes, session))
    check_free(names, session.source)
    return _extended(session, data, card.plan(names), pl.Int64(), pl.String())


def _extended(
    session: Session, data: Any, plan: Plan, first: pl.DataType, others: pl.DataType
) -> Any:
    """The rows with the plan's outputs: the `first` in one type, and the `others` in another."""
    free_name, *rest = plan.outputs
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        return session.extended(plan, [first, *(others for _ in rest)])
    try:
        added = data.with_columns(in_polars.outputs(plan).alias(free_name))
    except pl.exceptions.InvalidOperationError as error:
        raise RsqlError(
            f"A value cannot be read as in training: {first_line(error)} Mend it."
        ) from error
    return added.unnest(pl.selectors.by_name(free_name))


def evaluate_in(fitted: Fitted, session: Session, sample_weight: object = None) -> Evaluation:
    with session.source.workspace.progress.step("Scoring"):
        form = bind(fitted.form, session)
        target = fitted.schema.target_in(session, is_number=form.is_number)
        if sample_weight is not None:
            known = session.source.by_name
            column = known[checks.name("sample_weight", sample_weight, known)]
            session.source.check_readable([column.name])
            target = target.weighted_by(column)
        outcome = session.outcome(form, target)
        notes = noted(NoteKind.READING, session.source.notes)
        return evaluation_of(outcome, {0: form}, form.target, fitted.costs, notes)


@contextmanager
def open_test(dataset: Dataset, data: Any) -> Iterator[Session]:
    """Rows on which to judge any model of the dataset. A fault shows now, before any is fitted."""
    columns, schema = [each.column for each in dataset.attributes], TrainingSchema.of(dataset)
    options = dataset.read_options if is_file_source(data) else None
    with schema.open(data, columns, options, dataset.source.workspace.sibling()) as session:
        needed = [*columns, schema.target]
        if lacking := [each.name for each in needed if not session.source.find(each.name)]:
            remedy = "" if schema.target.name in lacking else ", or exclude it from the table"
            raise RsqlError(f"The test table lacks {listing(lacking)}. Add what it lacks{remedy}.")
        for column in needed:
            match(column, session)
        yield session
