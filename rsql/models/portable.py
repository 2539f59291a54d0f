"""A model as it is exported: for data whose types are unknown."""

from dataclasses import replace

import polars as pl

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, Kind
from rsql.models.fitted import Fitted
from rsql.models.storage.document import document_of
from rsql.models.storage.reading import fitted_from
from rsql.scoring.form import AdditiveForm


def portable(fitted: Fitted) -> AdditiveForm:
    """It holds only what a saved model does, so that equal models export alike."""
    form = fitted_from(document_of(fitted), "The model").form
    huge = {
        a.column
        for a in form.attributes
        if a.column.kind is Kind.INTEGER and any(abs(s) >= 2**53 for s in a.symbols)
    }

    def loosened(attribute: Attribute) -> Attribute:
        return replace(attribute, column=_loosened(attribute.column, attribute.column in huge))

    return form.over(loosened)


def _loosened(column: Column, is_huge: bool) -> Column:
    """Whole numbers may come as floats, with NaN; and times of day, or padded or marked numbers,
    as text."""
    spelling = column.spelling
    is_hidden = column.kind.is_number and spelling and spelling.hides_numbers
    may_be_text = is_hidden or (column.kind is Kind.TIME and spelling)
    return replace(
        column,
        kind=Kind.FLOAT if column.kind is Kind.INTEGER and not is_huge else column.kind,
        dtype=pl.String() if may_be_text else column.dtype,
        cleaning=spelling,
    )
