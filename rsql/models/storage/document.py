"""The model file: readable JSON with a format version. `docs/models.md` describes it."""

import json
import math
import os
from dataclasses import asdict
from typing import Any

import polars as pl

from rsql._util.atomic import replacing
from rsql.encoding.attribute import MISSING, split_codes
from rsql.encoding.classes import Measure
from rsql.encoding.columns import Column
from rsql.models.fitted import Fitted
from rsql.scoring.form import Term

FORMAT = "rsql-model"
VERSION = 2
TYPE_OPTIONS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}

Document = dict[str, Any]


def document_of(fitted: Fitted) -> Document:
    form, target = fitted.form, fitted.form.target
    constants, classes, measure = form.constants.tolist(), [], None
    if isinstance(target, Measure):
        measure = {"mean": target.mean, "rows": target.n_rows, "constant": constants[0]}
    else:
        described = zip(target.symbols, target.counts.tolist(), constants, strict=True)
        classes = [{"value": _plain(v), "rows": rows, "constant": c} for v, rows, c in described]
    return {
        "format": FORMAT,
        "version": VERSION,
        "classifier": fitted.classifier,
        "link": form.link,
        "target": _column_entry(target.column),
        "weight": fitted.schema.weight,
        "headerless_width": fitted.schema.headerless_width,
        "notes": list(fitted.notes),
        "classes": classes,
        "measure": measure,
        "error_costs": None if fitted.costs is None else fitted.costs.tolist(),
        "attributes": [_column_entry(column) for column in form.columns],
        "terms": [_term_entry(term) for term in form.terms],
    }


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _column_entry(column: Column) -> Document:
    name = column.dtype.base_type().__name__
    options = {option: getattr(column.dtype, option) for option in TYPE_OPTIONS.get(name, ())}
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


def _term_entry(term: Term) -> Document:
    keys = []
    for attribute, codes in zip(
        term.attributes, split_codes(term.attributes, term.values), strict=True
    ):
        known = attribute.symbols.to_list() if attribute.edges is None else range(attribute.size)
        keys.append(
            [None if code == MISSING else _plain(known[code - 1]) for code in codes.tolist()]
        )
    counts = [None] * len(term.values) if term.rows is None else term.rows.tolist()
    cells = zip(zip(*keys, strict=True), term.contributions.tolist(), counts, strict=True)
    return {
        "attributes": [attribute.name for attribute in term.attributes],
        "edges": [None if a.edges is None else list(a.edges) for a in term.attributes],
        "cells": [{"values": list(v), "adds": adds, "rows": rows} for v, adds, rows in cells],
    }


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
