"""What another reader may make of a model's columns: spellings to list, and notes where no list
can help."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, Kind
from rsql.encoding.spelling import BLANKS, as_read
from rsql.errors import listing
from rsql.io.text.dates import ISO, TIME_OF_DAY
from rsql.scoring.form import AdditiveForm

_PANDAS_GAPS = (
    *("#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
_SINGLY_QUOTED, _HEX = "^'.*'$", "^0[xXbB][0-9a-fA-F]+$"
MOST_RESPELT = 250  # Each is a branch of a CASE.
_TRUTHS = "^(?i:true|false|t|f|yes|no|y|n)$"


def deployment_notes(dataset: Dataset, form: AdditiveForm) -> list[str]:
    attributes = (dataset.attributes[dataset.positions[each.name]] for each in form.columns)
    names: dict[str, list[str]] = {}
    for attribute in attributes:
        for risk in _risks(attribute):
            names.setdefault(risk, []).append(attribute.name)
    return [*dataset.source.risks, *(f"{listing(own)}: {risk}" for risk, own in names.items())]


def respelt(column: Column, labels: pl.Series) -> Column:
    """Add the spellings that its labels would get, if loaded as booleans, numbers or times."""
    if column.spelling is None or column.kind is not Kind.TEXT or len(labels) > MOST_RESPELT:
        return column
    known = labels.to_list()
    spelling = column.spelling.with_truths(known).with_numbers(known).with_times(known)
    return replace(column, spelling=spelling)


def _risks(attribute: Attribute) -> Iterator[str]:
    labels = attribute.symbols
    spelling = respelt(attribute.column, labels).spelling
    if spelling and spelling.decimal == ",":
        yield "the decimal mark is a comma. Where you deploy, tell the loader so."
    if spelling and spelling.date_format not in (None, ISO, TIME_OF_DAY):
        yield f"dates are written {spelling.date_format}. Where you deploy, tell the loader so."
    if spelling and attribute.column.kind is Kind.INTEGER and any(abs(x) > 2**53 for x in labels):
        yield "pandas rounds such long numbers if one is missing. Where you deploy, load integers."
    if attribute.column.kind is not Kind.TEXT or labels.is_empty():
        return
    if spelling is None:
        yield from _risks_of_our_reader(labels)
        return
    if gaps := labels.filter(labels.is_in(_PANDAS_GAPS)).to_list():
        yield (
            f"pandas and some other readers take the label {listing(gaps)} for missing. Where you "
            "deploy, load it as text, as with keep_default_na=False."
        )
    rest = labels.filter(~labels.is_in(_PANDAS_GAPS))
    if len(rest) and rest.str.contains(_TRUTHS).all() and not spelling.may_be_retyped:
        yield "other readers may load its labels as booleans. Where you deploy, load them as text."
    if len(rest) and rest.str.contains(_SINGLY_QUOTED).all():
        yield "DuckDB may take its single quotes for quoting. Where you deploy, set the quote."
    are_numbers = rest.cast(pl.Float64, strict=False).is_not_null() | rest.str.contains(_HEX)
    if len(rest) and are_numbers.all() and not spelling.may_be_retyped:
        yield "other readers may load its labels as numbers. Where you deploy, load them as text."


def _risks_of_our_reader(labels: pl.Series) -> Iterator[str]:
    if (labels.str.strip_chars(BLANKS).str.normalize("NFC") != labels).any() or "" in labels:
        read = Counter(map(as_read, labels))
        if lost := [each for each in labels if read[as_read(each)] > 1 or not as_read(each)]:
            yield (
                f"in a text file rsql cannot tell {listing(lost)} from another label or from a "
                "gap, since it trims spaces. Predict on frames or Parquet, or clean the labels."
            )
