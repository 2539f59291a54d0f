"""A model's terms as frames that a person can read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rsql._util import checks
from rsql.encoding.attribute import Attribute, join_codes, split_codes
from rsql.encoding.columns import is_pandas_missing
from rsql.errors import RsqlError
from rsql.io.workspace import Workspace
from rsql.model.applying import open_data
from rsql.model.fitted import Fitted
from rsql.model.schema import bind
from rsql.scoring.form import AdditiveForm

_TEXTS = pl.List(pl.String)


def _by_class(form: AdditiveForm, cells: pl.DataFrame, adds: Any) -> pl.DataFrame:
    """Each cell with each class, which is null for a number, and what it adds to that."""
    classes = pl.Series("class", [None], pl.String) if form.is_number else form.classes.values
    crossed = cells.join(classes.to_frame(), how="cross", maintain_order="left_right")
    return crossed.with_columns(contribution=pl.Series(np.ravel(adds), dtype=pl.Float64))


def terms(form: AdditiveForm) -> pl.DataFrame:
    schema = {"term": pl.Int64(), "attributes": _TEXTS, "values": _TEXTS, "rows": pl.Int64()}
    parts = [pl.DataFrame(schema=schema)]
    for number, term in enumerate(form.terms, 1):
        codes = zip(term.attributes, split_codes(term.attributes, term.values), strict=True)
        labels = pl.DataFrame(
            {a.name: pl.Series(a.labels, dtype=pl.String).gather(c) for a, c in codes}
        )
        cells = labels.select(values=pl.concat_list(pl.all())).select(
            term=pl.lit(number, pl.Int64),
            attributes=pl.lit(labels.columns, _TEXTS),
            values="values",
            rows=pl.lit(None, pl.Int64) if term.rows is None else pl.Series(term.rows),
        )
        parts.append(cells)
    adds = np.vstack([np.empty((0, len(form.constants))), *(t.contributions for t in form.terms)])
    return _by_class(form, pl.concat(parts), adds).select(pl.exclude("rows"), "rows")


def summary(form: AdditiveForm) -> pl.DataFrame:
    """Each term, and how far it moves the average training row's score."""
    rows = []
    for term in form.terms:
        spread = np.abs(term.contributions).max(axis=1)
        name = " + ".join(attribute.name for attribute in term.attributes)
        mean = float(np.average(spread, weights=term.rows)) if len(spread) else 0.0
        rows.append((name, len(term.values), mean))
    return pl.DataFrame(rows, ["term", "cells", "mean effect"], orient="row")


def explain(fitted: Fitted, row: Any) -> pl.DataFrame:
    if isinstance(row, Mapping) or (hasattr(row, "items") and not hasattr(row, "columns")):
        wanted = checks.matches([c.name for c in fitted.form.columns], list(map(str, row.keys())))
        cells = {
            str(name): [
                value if str(name) in wanted.values() and not is_pandas_missing(value) else None
            ]
            for name, value in row.items()
        }
        row = pl.DataFrame(cells or {"": [None]})
    with open_data(fitted, row, None, Workspace()) as session:
        form = bind(fitted.form, session)
        values = session.first_rows(form.columns, 2) if form.terms else pl.DataFrame({"row": [0]})
    if len(values) != 1:
        raise RsqlError("explain takes exactly one row. Give a dict, or a frame such as frame[:1].")

    def label(attribute: Attribute) -> str | None:
        """Label the row's own value, so that one unseen in training is shown too."""
        own = values[attribute.column.value_alias]
        shown = replace(attribute, symbols=own.drop_nulls(), groups=None)
        return shown.labels[int(shown.encode(own)[0])]

    named: list[list[str | None]] = []
    adds = []
    for term in form.terms:
        first, *others = term.attributes
        names, labels = [each.name for each in others], [label(each) for each in others]
        second = labels[0] if len(labels) == 1 else ", ".join(each or "missing" for each in labels)
        named.append(
            [first.name, label(first), ", ".join(names) or None, second if others else None]
        )
        codes = [each.encode(values[each.column.value_alias]) for each in term.attributes]
        adds.append(term.at(join_codes(term.attributes, codes))[0])
    if form.constants.any() or not adds:
        named.append([None] * 4)
        adds.append(form.constants)
    schema = dict.fromkeys(["attribute", "value", "second_attribute", "second_value"], pl.String)
    frame = pl.DataFrame(named, schema, orient="row")
    has_interactions = any(len(term.attributes) > 1 for term in form.terms)
    return _by_class(form, frame if has_interactions else frame[:, :2], adds)
