"""Running a model on new data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rsql.backends.scanner import Scanner
from rsql.encoding.attribute import join_codes
from rsql.encoding.columns import is_pandas_missing
from rsql.errors import RsqlError, first_line
from rsql.io.workspace import Workspace
from rsql.models.fitted import Fitted
from rsql.models.schema import bind, check_free
from rsql.scoring import expression
from rsql.scoring.form import Outputs
from rsql.stats.counts import describe_cells
from rsql.validation.metrics import Evaluation, evaluation_of


def _open(fitted: Fitted, data: Any, read_options: object, workspace: Workspace) -> Scanner:
    columns = [attribute.column for attribute in fitted.form.attributes]
    return fitted.schema.open(data, columns, read_options, workspace)


def predict(
    fitted: Fitted, data: Any, wanted: Outputs, read_options: object, workspace: Workspace
) -> Any:
    with _open(fitted, data, read_options, workspace) as scanner:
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
        _open(fitted, data, read_options, workspace) as scanner,
        workspace.progress.step("Scoring"),
    ):
        form = bind(fitted.form, scanner)
        folds = [
            (scanner.sql.outcome(form, fitted.schema.target_in(scanner)), len(form.attributes))
        ]
        return evaluation_of(folds, form.classes, fitted.costs, scanner.source.notes)


def explain(fitted: Fitted, row: Any) -> pl.DataFrame:
    if isinstance(row, Mapping) or (hasattr(row, "items") and not hasattr(row, "columns")):
        wanted = {attribute.name for attribute in fitted.form.attributes}
        cells = {
            str(name): [value if str(name) in wanted and not is_pandas_missing(value) else None]
            for name, value in row.items()
        }
        row = pl.DataFrame(cells or {"": [None]})
    with _open(fitted, row, None, Workspace()) as scanner:
        form = bind(fitted.form, scanner)
        columns = [attribute.column for attribute in form.attributes]
        values = scanner.first_rows(columns, 2) if columns else pl.DataFrame({"row": [0]})
    if len(values) != 1:
        raise RsqlError("explain takes exactly one row. Give a dict, or a frame such as frame[:1].")
    # Its own values, so that one unseen in training is shown too.
    shown = form.over(
        lambda a: (
            replace(a, symbols=values[a.column.value_alias].drop_nulls()) if a.edges is None else a
        )
    )
    classes, parts = form.classes, []
    for index, (term, twin) in enumerate(zip(form.terms, shown.terms, strict=True)):
        code, own = (
            join_codes(subset, [a.encode(values[a.column.value_alias]) for a in subset])
            for subset in (term.attributes, twin.attributes)
        )
        parts += [(index, int(own[0]), t, adds) for t, adds in enumerate(term.at(code)[0].tolist())]
    schema = pl.Schema(
        {**dict.fromkeys(("subset", "value", "class"), pl.Int64()), "contribution": pl.Float64()}
    )
    frame = describe_cells(
        [t.attributes for t in shown.terms], classes, pl.DataFrame(parts, schema, orient="row")
    )
    frame = frame.drop("low", "high", "second_low", "second_high", strict=False)
    if not np.any(form.constants) and parts:
        return frame
    constants = pl.DataFrame({"class": classes.values, "contribution": form.constants})
    return pl.concat([frame, constants], how="diagonal")
