"""Notes on the cells that another reader would change in a way that no model can undo."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Kind
from rsql.encoding.spelling import BLANKS, as_read
from rsql.errors import listing
from rsql.scoring.form import AdditiveForm

_PANDAS_GAPS = (
    *("#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
_TRUTHS = "^(?i:true|false|t|f|yes|no|y|n)$"
_DAY_OR_MONTH_FIRST = ("%d", "%m")


def deployment_notes(dataset: Dataset, form: AdditiveForm) -> list[str]:
    attributes = (dataset.attributes[dataset.positions[each.name]] for each in form.columns)
    names: dict[str, list[str]] = {}
    for attribute in attributes:
        for risk in _risks(attribute):
            names.setdefault(risk, []).append(attribute.name)
    return [f"{listing(own)}: {risk}" for risk, own in names.items()]


def _risks(attribute: Attribute) -> Iterator[str]:
    spelling, labels = attribute.column.spelling, attribute.symbols
    if spelling and spelling.decimal == ",":
        yield "the decimal mark is a comma. Where you deploy, tell the loader so."
    if spelling and (spelling.date_format or "").startswith(_DAY_OR_MONTH_FIRST):
        yield f"dates are written {spelling.date_format}. Where you deploy, tell the loader so."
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
    if len(rest) and rest.str.contains(_TRUTHS).all() and not spelling.has_truths:
        yield "other readers may load its labels as booleans. Where you deploy, load them as text."
    if len(rest) and not rest.cast(pl.Float64, strict=False).has_nulls():
        yield "other readers may load its labels as numbers. Where you deploy, load them as text."


def _risks_of_our_reader(labels: pl.Series) -> Iterator[str]:
    if (labels.str.strip_chars(BLANKS).str.normalize("NFC") != labels).any() or "" in labels:
        read = Counter(map(as_read, labels))
        if lost := [each for each in labels if read[as_read(each)] > 1 or not as_read(each)]:
            yield (
                f"in a text file rsql cannot tell {listing(lost)} from another label or from a "
                "gap, since it trims spaces. Predict on frames or Parquet, or clean the labels."
            )
