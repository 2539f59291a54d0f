"""From a model's document back to the model. Nothing in it is trusted."""

import json
import os
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.encoding.attribute import (
    MISSING,
    Attribute,
    AttributeSet,
    join_codes,
    n_codes,
)
from rsql.encoding.classes import Classes, Measure
from rsql.encoding.columns import Column, Kind, Spelling
from rsql.errors import RsqlError, first_line
from rsql.models.fitted import Fitted
from rsql.models.schema import TrainingSchema
from rsql.models.storage.document import FORMAT, VERSION, Document
from rsql.scoring.form import AdditiveForm, Term

_LINKS: dict[str, list[str | None]] = {
    "likelihood": [None],
    "bayes": ["softmax"],
    "additive": ["softmax", "identity", "log"],
}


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
        return _fitted(_from_version_1(document) if document["version"] == 1 else document)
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
    if version not in (1, VERSION):
        raise RsqlError(
            f"{origin} has model format version {version!r}, and this rsql reads versions 1 "
            f"and {VERSION}. If it comes from a newer rsql, upgrade."
        )


def damaged(origin: str, error: Exception) -> RsqlError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
    return RsqlError(f"{origin} is a damaged model ({cause}). Restore it, or fit the model again.")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _from_version_1(document: Document) -> Document:
    """There an attribute had one set of edges, and the cells did not say how many rows they had."""
    edges = {entry["name"]: entry["edges"] for entry in document["attributes"]}
    terms = [
        {
            **term,
            "edges": [edges[name] for name in term["attributes"]],
            "cells": [{**cell, "rows": None} for cell in term["cells"]],
        }
        for term in document["terms"]
    ]
    link = {"likelihood": None, "bayes": "softmax"}[document["classifier"]]
    return {**document, "link": link, "measure": None, "terms": terms}


def _fitted(document: Document) -> Fitted:
    json.dumps(document, ensure_ascii=False).encode()  # refuses text that is not Unicode
    classifier, link = document["classifier"], document["link"]
    _require(link in _LINKS.get(classifier, ()), "the classifier or its link is unknown")
    column = _column(document["target"], -1)
    scored = [document["measure"]] if link in ("identity", "log") else document["classes"]
    counts = _counts([entry["rows"] for entry in scored])
    target: Classes | Measure
    if link in ("identity", "log"):
        _require(column.kind.is_number and not document["error_costs"], "the target is no number")
        target = Measure(column, _numbers([scored[0]["mean"]], 1).item(), counts.item())
    else:
        target = _classes(column, [entry["value"] for entry in scored], counts)
    constants = _numbers([entry["constant"] for entry in scored], len(scored))
    costs, weight, width = document["error_costs"], document["weight"], document["headerless_width"]
    costs = None if costs is None else _numbers(costs, len(scored), len(scored))
    _require(
        isinstance(weight, str | None) and isinstance(width, int | None),
        "an option has the wrong type",
    )
    # The other classifiers have their costs in their scores already.
    priced = costs if classifier == "additive" else None
    form = AdditiveForm(target, constants, _terms(document, len(scored)), link, priced)
    notes = tuple(map(str, document["notes"]))
    return Fitted(form, classifier, TrainingSchema(column, weight, width), costs, notes)


def _classes(column: Column, values: list[Any], counts: Any) -> Classes:
    symbols = _symbols(column, values)
    _require(2 <= len(symbols) <= limits.MAX_CLASSES, "too few or too many classes")
    _require(symbols.drop_nulls().unique().sort().equals(symbols), "the classes are not in order")
    classes = Classes(column, symbols, counts)
    _require(
        len(classes.values.to_list()) == len(classes.labels), "the classes do not fit their type"
    )
    return classes


def _terms(document: Document, width: int) -> list[Term]:
    """Terms that read a column in the same way share an attribute."""
    columns = {e["name"]: _column(e, place) for place, e in enumerate(document["attributes"])}
    _require(len(columns) == len(document["attributes"]), "an attribute is repeated")
    keys = []
    values: dict[Any, list[Any]] = defaultdict(list)
    for entry in document["terms"]:
        names = entry["attributes"]
        _require(0 < len(set(names)) == len(names), "a term has no attributes, or repeats one")
        edges = (None if each is None else tuple(each) for each in entry["edges"])
        keys.append(list(zip(names, edges, strict=True)))
        for place, key in enumerate(keys[-1]):
            values[key] += [cell["values"][place] for cell in entry["cells"]]
    _require(
        len({tuple(e["attributes"]) for e in document["terms"]}) == len(keys), "a term is repeated"
    )
    attributes = {key: _attribute(columns[key[0]], key[1], own) for key, own in values.items()}
    return [
        _term(entry["cells"], tuple(attributes[key] for key in own), width)
        for entry, own in zip(document["terms"], keys, strict=True)
    ]


def _counts(values: list[Any]) -> Any:
    counts = _numbers(values, len(values))
    _require(((counts >= 0) & (counts <= limits.MAX_ROWS)).all(), "a count of rows is impossible")
    return counts.astype(np.int64)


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


def _attribute(column: Column, given: tuple[Any, ...] | None, values: list[Any]) -> Attribute:
    if given is None:
        return Attribute(column, symbols=_symbols(column, values).drop_nulls().unique().sort())
    edges = _numbers(given, len(given))
    _require(column.kind.is_ordered and (np.diff(edges) > 0).all(), "edges are not in order")
    _require(all(v is None or v in range(len(edges) + 1) for v in values), "a bin does not exist")
    return Attribute(column, tuple(edges.tolist()))


def _term(cells: list[Document], subset: AttributeSet, width: int) -> Term:
    _require(n_codes(subset) < 2**53, "a term has too many cells")
    digits = []
    for place, attribute in enumerate(subset):
        values = [cell["values"][place] for cell in cells]
        if attribute.edges is None:
            digits.append(attribute.encode(_symbols(attribute.column, values)))
        else:
            digits.append(np.array([MISSING if v is None else v + 1 for v in values], np.int64))
    codes, order = np.unique(join_codes(subset, digits), return_index=True)
    _require(len(codes) == len(cells), "a value is repeated")
    adds, rows = (
        _numbers([cell["adds"] for cell in cells], len(codes), width),
        [cell["rows"] for cell in cells],
    )
    return Term(subset, codes, adds[order], None if None in rows else _counts(rows)[order])
