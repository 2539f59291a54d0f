"""The model file: readable JSON with a format version. `docs/models.md` describes it."""

import json
import math
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.atomic import replacing
from rsql.encoding.attribute import MISSING, Attribute, join_codes, split_codes
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Column, Kind, Spelling
from rsql.errors import RsqlError, first_line
from rsql.models.fitted import Fitted
from rsql.models.schema import TrainingSchema
from rsql.scoring.form import AdditiveForm, Term

FORMAT = "rsql-model"
VERSION = 1
_TYPE_OPTIONS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}

Document = dict[str, Any]


def document_of(fitted: Fitted) -> Document:
    form, classes = fitted.form, fitted.form.classes
    return {
        "format": FORMAT,
        "version": VERSION,
        "classifier": fitted.classifier,
        "target": _column_entry(classes.column),
        "weight": fitted.schema.weight,
        "headerless_width": fitted.schema.headerless_width,
        "notes": list(fitted.notes),
        "classes": [
            {"value": _plain(value), "rows": rows, "constant": constant}
            for value, rows, constant in zip(
                classes.symbols, classes.counts.tolist(), form.constants.tolist(), strict=True
            )
        ],
        "error_costs": None if fitted.costs is None else fitted.costs.tolist(),
        "attributes": [
            {**_column_entry(a.column), "edges": None if a.edges is None else list(a.edges)}
            for a in form.attributes
        ],
        "terms": [
            {"attributes": [a.name for a in t.attributes], "cells": _cells(t)} for t in form.terms
        ],
    }


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _column_entry(column: Column) -> Document:
    name = column.dtype.base_type().__name__
    options = {option: getattr(column.dtype, option) for option in _TYPE_OPTIONS.get(name, ())}
    if isinstance(column.dtype, pl.Enum):
        options = {"categories": column.dtype.categories.to_list()}
    spelling = column.spelling and {
        **asdict(column.spelling),
        "missing": list(column.spelling.missing),
    }
    return {
        "name": column.name,
        "kind": str(column.kind),
        "type": {"name": name, **options},
        "spelling": spelling,
    }


def _cells(term: Term) -> list[Document]:
    keys = []
    for attribute, codes in zip(
        term.attributes, split_codes(term.attributes, term.values), strict=True
    ):
        known = attribute.symbols.to_list() if attribute.edges is None else range(attribute.size)
        keys.append(
            [None if code == MISSING else _plain(known[code - 1]) for code in codes.tolist()]
        )
    rows = zip(zip(*keys, strict=True), term.contributions.tolist(), strict=True)
    return [{"values": list(values), "adds": adds} for values, adds in rows]


def text_of(fitted: Fitted) -> str:
    return _layout(document_of(fitted)) + "\n"


def _layout(value: Any, indent: str = "") -> str:
    """JSON with a line for each class, attribute and cell."""
    inner = indent + "  "
    if isinstance(value, dict) and ("terms" in value or "cells" in value):
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        partial.write_text(text_of(fitted), encoding="utf-8")


def load(path: str | os.PathLike[str]) -> Fitted:
    name = repr(str(path))
    try:
        document = json.loads(checks.path(path).read_bytes())
    except OSError as error:
        raise RsqlError(
            f"The model file {name} cannot be read: {error.strerror}. Check the path."
        ) from error
    except (ValueError, RecursionError) as error:
        raise RsqlError(
            f"{name} is cut short, or is no model file: it is not valid JSON. Give a file written "
            "by `rsql fit` or Model.save."
        ) from error
    return fitted_from(document, name)


def fitted_from(document: Any, origin: str) -> Fitted:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RsqlError(
            f"{origin} is not an rsql model. Give one written by `rsql fit` or Model.save."
        )
    check_version(document.get("version"), origin)
    try:
        return _fitted(document)
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        pl.exceptions.PolarsError,
    ) as error:
        raise damaged(origin, error) from error


def check_version(version: object, origin: str) -> None:
    if version != VERSION:
        raise RsqlError(
            f"{origin} has model format version {version!r}, and this rsql reads version "
            f"{VERSION}. If it comes from a newer rsql, upgrade."
        )


def damaged(origin: str, error: Exception) -> RsqlError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
    return RsqlError(f"{origin} is a damaged model ({cause}). Restore it, or fit the model again.")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _fitted(document: Document) -> Fitted:
    json.dumps(document, ensure_ascii=False).encode()  # refuses text that is not Unicode
    target = _column(document["target"], -1)
    symbols = _symbols(target, [entry["value"] for entry in document["classes"]])
    _require(2 <= len(symbols) <= limits.MAX_CLASSES, "too few or too many classes")
    _require(symbols.drop_nulls().unique().sort().equals(symbols), "the classes are not in order")
    counts = _numbers([entry["rows"] for entry in document["classes"]], len(symbols))
    _require(((counts >= 0) & (counts <= limits.MAX_ROWS)).all(), "a class has impossible rows")
    classes = Classes(target, symbols, counts.astype(np.int64))
    _require(
        len(classes.values.to_list()) == len(classes.labels), "the classes do not fit their type"
    )
    found: dict[str, list[Any]] = {entry["name"]: [] for entry in document["attributes"]}
    _require(len(found) == len(document["attributes"]), "an attribute is repeated")
    for entry in document["terms"]:
        _require(len(entry["attributes"]) in (1, 2), "a term has no attributes, or too many")
        for place, name in enumerate(entry["attributes"]):
            found[name] += [cell["values"][place] for cell in entry["cells"]]
    attributes = {
        entry["name"]: _attribute(entry, position, found[entry["name"]])
        for position, entry in enumerate(document["attributes"])
    }
    terms = [_term(entry, attributes, len(classes)) for entry in document["terms"]]
    constants = _numbers([entry["constant"] for entry in document["classes"]], len(classes))
    costs, weight, width = document["error_costs"], document["weight"], document["headerless_width"]
    _require(document["classifier"] in ("likelihood", "bayes"), "the classifier is unknown")
    _require(
        isinstance(weight, str | None) and isinstance(width, int | None),
        "an option has the wrong type",
    )
    return Fitted(
        AdditiveForm(classes, constants, terms),
        document["classifier"],
        TrainingSchema(target, weight, width),
        None if costs is None else _numbers(costs, len(classes), len(classes)),
        tuple(map(str, document["notes"])),
    )


def _numbers(values: Any, *shape: int) -> Any:
    numbers = np.array(values, np.float64)
    _require(
        numbers.shape == shape or not (numbers.size or shape[0]), "a list has the wrong length"
    )
    _require(np.isfinite(numbers).all(), "a number is not finite")
    return numbers.reshape(shape)


def _column(entry: Document, position: int) -> Column:
    options = dict(entry["type"])
    dtype = getattr(pl.datatypes, options.pop("name"))
    _require(isinstance(dtype, type) and issubclass(dtype, pl.DataType), "a type is unknown")
    spelling = entry["spelling"] and Spelling(
        **{**entry["spelling"], "missing": tuple(map(str, entry["spelling"]["missing"]))}
    )
    _require(
        not spelling
        or (spelling.decimal in (None, ".", ",") and isinstance(spelling.date_format, str | None)),
        "a spelling is unknown",
    )
    column = Column(
        entry["name"], position, dtype(**options), Kind(entry["kind"]), spelling or None
    )
    _require(isinstance(column.name, str), "a name is no text")
    _require(Kind.UNUSABLE not in (column.kind, Kind.of(column.dtype)), "a type cannot be counted")
    _require(column.kind in (Kind.of(column.dtype), Kind.FLOAT), "a kind does not fit its type")
    return column


def _symbols(column: Column, values: list[Any]) -> pl.Series:
    if column.kind is Kind.FLOAT:
        values = [value if value is None else float(value) + 0.0 for value in values]
        _require(all(value == value for value in values), "a value is NaN")
    _require(
        all(isinstance(value, str | int | float | None) for value in values), "a value is nested"
    )
    return pl.Series(values, dtype=column.kind.canonical)


def _attribute(entry: Document, position: int, values: list[Any]) -> Attribute:
    column = _column(entry, position)
    if entry["edges"] is None:
        return Attribute(column, symbols=_symbols(column, values).drop_nulls().unique().sort())
    edges = _numbers(entry["edges"], len(entry["edges"])) if entry["edges"] != [] else np.empty(0)
    _require(column.kind.is_ordered and (np.diff(edges) > 0).all(), "edges are not in order")
    _require(all(v is None or v in range(len(edges) + 1) for v in values), "a bin does not exist")
    return Attribute(column, tuple(edges.tolist()))


def _term(entry: Document, attributes: dict[str, Attribute], n_classes: int) -> Term:
    subset, digits = tuple(attributes[name] for name in entry["attributes"]), []
    for place, attribute in enumerate(subset):
        values = [cell["values"][place] for cell in entry["cells"]]
        if attribute.edges is None:
            digits.append(attribute.encode(_symbols(attribute.column, values)))
        else:
            digits.append(np.array([MISSING if v is None else v + 1 for v in values], np.int64))
    codes, order = np.unique(join_codes(subset, digits), return_index=True)
    _require(len(codes) == len(entry["cells"]), "a value is repeated")
    adds = _numbers([cell["adds"] for cell in entry["cells"]], len(codes), n_classes)
    return Term(subset, codes, adds[order])
