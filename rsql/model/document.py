"""The model file: readable JSON with a format version. `docs/models.md` describes it."""

import json
import math
import os
from typing import Any

import polars as pl

from rsql._util.atomic import replacing
from rsql._util.lazy import LazyList
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, split_codes
from rsql.encoding.columns import Column
from rsql.encoding.target import Measure
from rsql.model.baseline import Baseline
from rsql.model.fitted import Fitted
from rsql.scoring.routes import Term

FORMAT = "rsql-model"
VERSION = 2
TYPE_OPTIONS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}

Document = dict[str, Any]


def document_of(fitted: Fitted) -> Document:
    document = _with_lazy_terms(fitted)
    return document | {"terms": list(document["terms"])}


def _with_lazy_terms(fitted: Fitted) -> Document:
    """A term's entry takes twenty times the memory of the term."""
    form, target = fitted.form, fitted.form.target
    constants, classes, measure = form.constants.tolist(), [], None
    if isinstance(target, Measure):
        measure = {"mean": target.mean, "rows": target.n_rows, "constant": constants[0]}
    else:
        described = zip(target.symbols, target.counts.tolist(), constants, strict=True)
        classes = [{"value": _plain(v), "rows": rows, "constant": c} for v, rows, c in described]
        for place, weight in enumerate([] if target.weights is None else target.weights.tolist()):
            classes[place]["weight"] = weight
    specials = {attribute.column: attribute.specials for attribute in form.attributes}
    return {
        "format": FORMAT,
        "version": VERSION,
        "classifier": fitted.classifier,
        "link": form.link and form.link.name,
        "target": _column_entry(target.column),
        "weight": fitted.schema.weight,
        "headerless_width": fitted.schema.headerless_width,
        "notes": list(fitted.notes),
        "classes": classes,
        "measure": measure,
        "error_costs": None if fitted.costs is None else fitted.costs.tolist(),
        "attributes": [
            {**_column_entry(column), "special_values": list(map(_plain, specials[column]))}
            for column in form.columns
        ],
        "terms": LazyList(_term_entry, form.terms),
        "baseline": fitted.baseline and _baseline_entries(fitted.baseline),
    }


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _column_entry(column: Column) -> Document:
    name = column.dtype.base_type().__name__
    options = {option: getattr(column.dtype, option) for option in TYPE_OPTIONS.get(name, ())}
    if isinstance(column.dtype, pl.Enum):
        options = {"categories": column.dtype.categories.to_list()}
    spelling = column.spelling and {
        **vars(column.spelling),
        "missing": list(column.spelling.missing),
        "others": dict(column.spelling.others),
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
        known = attribute.symbols.to_list() if attribute.is_plain else [*range(attribute.size)]
        for special, code in attribute.special_codes.items() if attribute.edges is not None else ():
            known[code - 1] = {"special": special}
        keys.append(
            [None if code == MISSING else _plain(known[code - 1]) for code in codes.tolist()]
        )
    counts = [None] * len(term.values) if term.rows is None else term.rows.tolist()
    cells = zip(zip(*keys, strict=True), term.contributions.tolist(), counts, strict=True)
    entries = [{"values": list(v), "adds": adds, "rows": rows} for v, adds, rows in cells]
    if term.by_class is not None:
        entries = [
            {**e, "weights": w} for e, w in zip(entries, term.by_class.tolist(), strict=True)
        ]
    return {
        "attributes": [attribute.name for attribute in term.attributes],
        "edges": [None if a.edges is None else list(a.edges) for a in term.attributes],
        "groups": [_groups(attribute) for attribute in term.attributes],
        "cells": entries,
    }


def _groups(attribute: Attribute) -> list[list[Any]] | None:
    if attribute.groups is None:
        return None
    return [list(map(_plain, symbols)) for symbols in attribute.members]


def _baseline_entries(baseline: Baseline) -> list[Document]:
    """An attribute's `rows` are those of missing, then of each bin or group, then of each special
    value that is apart from the bins."""

    def entry(name: str | None, edges: Edges | None, groups: object, rows: Codes) -> Document:
        cuts = None if edges is None else list(edges)
        return {"attribute": name, "edges": cuts, "groups": groups, "rows": rows.tolist()}

    pairs = zip(baseline.attributes, baseline.rows, strict=True)
    entries = [entry(a.name, a.edges, _groups(a), rows[:-1]) for a, rows in pairs]
    if baseline.score_rows is not None:
        entries.append(entry(None, baseline.score_edges, None, baseline.score_rows))
    return entries


def text_of(fitted: Fitted) -> str:
    return _layout(_with_lazy_terms(fitted)) + "\n"


def _layout(value: Any, indent: str = "") -> str:
    """JSON with a line for each class, attribute and cell."""
    inner = indent + "  "
    if isinstance(value, dict) and ("terms" in value or "cells" in value):
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    is_lazy = isinstance(value, LazyList)
    if is_lazy and not value:
        return "[]"
    if is_lazy or (isinstance(value, list) and value and isinstance(value[0], dict | list)):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        partial.write_text(text_of(fitted), encoding="utf-8")
