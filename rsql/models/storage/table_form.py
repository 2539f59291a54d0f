"""The model as one flat table, which the SQL macros write and read. See `docs/models.md`."""

import json
import math
from bisect import bisect_right
from typing import Any

import polars as pl

from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError
from rsql.models.storage.document import FORMAT, VERSION, Document
from rsql.models.storage.reading import check_version, damaged

_MEMBER = {
    "attribute": pl.String(),
    "value": pl.String(),
    "low": pl.Float64(),
    "high": pl.Float64(),
}
SCHEMA = pl.Schema(
    {
        "version": pl.Int32(),
        "role": pl.String(),
        **_MEMBER,
        **{f"second_{name}": dtype for name, dtype in _MEMBER.items()},
        "class": pl.String(),
        "contribution": pl.Float64(),
        "kind": pl.String(),
        "position": pl.Int64(),
        "n_rows": pl.Int64(),
        "edges": pl.List(pl.Float64),
        "details": pl.String(),
        "second_edges": pl.List(pl.Float64),
        "more": pl.List(pl.Struct({**_MEMBER, "edges": pl.List(pl.Float64)})),
    }
)
_NEW_IN_VERSION_2 = ("second_edges", "more")
_DETAILS: Document = {
    "classifier": "likelihood",
    "link": None,
    "weight": None,
    "headerless_width": None,
    "notes": [],
    "error_costs": None,
}
_USUAL_TYPES: dict[str, Document] = {
    Kind.TEXT: {"name": "String"},
    Kind.BOOLEAN: {"name": "Boolean"},
    Kind.INTEGER: {"name": "Int64"},
    Kind.FLOAT: {"name": "Float64"},
    Kind.DATE: {"name": "Date"},
    Kind.TIMESTAMP: {"name": "Datetime"},
    Kind.INSTANT: {"name": "Datetime", "time_zone": "UTC"},
    Kind.DURATION: {"name": "Duration"},
}


def frame_of(document: Document) -> pl.DataFrame:
    target, measure = document["target"], document["measure"]
    rows = [{"role": "model", **_column_row(target, {name: document[name] for name in _DETAILS})}]
    labeller, labels = Column("", 0, pl.Null(), Kind(target["kind"])), []
    for each in [measure] if measure else document["classes"]:
        value = str(each["mean" if measure else "value"])
        labels.append(None if measure else labeller.label(_value(target["kind"], value)))
        row: Document = {
            "role": "measure" if measure else "class",
            "class": labels[-1],
            "value": value,
        }
        rows.append({**row, "n_rows": each["rows"], "contribution": each["constant"]})
    first_edges: Document = {}
    for term in reversed(document["terms"]):
        first_edges |= zip(term["attributes"], term["edges"], strict=True)
    for position, entry in enumerate(document["attributes"], 1):
        row = {"role": "attribute", "position": position, "edges": first_edges[entry["name"]]}
        rows.append({**row, **_column_row(entry, {})})
    for position, term in enumerate(document["terms"], 1):
        members = list(zip(term["attributes"], term["edges"], strict=True))
        described = _spread([{"attribute": name, "edges": edges} for name, edges in members])
        rows.append({"role": "term", "position": position, **described})
        for cell in term["cells"]:
            row = _spread([_member(*m, v) for m, v in zip(members, cell["values"], strict=True)])
            row |= {"role": "cell", "n_rows": cell["rows"]}
            adding = [pair for pair in zip(labels, cell["adds"], strict=True) if pair[1]]
            rows += [
                {**row, "class": c, "contribution": x} for c, x in adding or [(labels[0], 0.0)]
            ]
    return pl.DataFrame(rows, SCHEMA).with_columns(version=pl.lit(VERSION, pl.Int32))


def _member(name: str, edges: list[float] | None, value: Any) -> Document:
    if value is None or edges is None:
        return {"attribute": name, "value": None if value is None else str(value)}
    low, high = [-math.inf, *edges, math.inf][value : value + 2]
    return {"attribute": name, "low": low, "high": high}


def _spread(members: list[Document]) -> Document:
    """The first two attributes have columns of their own, and any others are listed in `more`."""
    second = {f"second_{key}": value for each in members[1:2] for key, value in each.items()}
    blank = dict.fromkeys([*_MEMBER, "edges"])
    return {**members[0], **second, "more": [blank | each for each in members[2:]] or None}


def _members(row: Document) -> list[Document]:
    second = {key: row[f"second_{key}"] for key in (*_MEMBER, "edges")}
    return [row, *([second] if second["attribute"] is not None else []), *(row["more"] or [])]


def _column_row(entry: Document, details: Document) -> Document:
    details = {**details, "type": entry["type"], "spelling": entry["spelling"]}
    return {"attribute": entry["name"], "kind": entry["kind"], "details": json.dumps(details)}


def _value(kind: str, text: str | None) -> Any:
    if text is None or kind == Kind.TEXT:
        return text
    return float(text) if kind == Kind.FLOAT else int(text)


def document_in(table: Any) -> Document:
    try:
        frame = table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        frame = pl.DataFrame()
    if "role" in frame.columns and "version" in frame.columns and len(frame):
        check_version(frame["version"][0], "The table")
        if frame["version"][0] == 1:
            frame = frame.with_columns(**dict.fromkeys(_NEW_IN_VERSION_2))
    if set(SCHEMA) - set(frame.columns) or frame.is_empty():
        raise RsqlError(
            "The table is not an rsql model. Give one made by rsql_fit or Model.to_frame."
        )
    try:
        return _document(frame.select(*SCHEMA).cast(SCHEMA))
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise damaged("The table", error) from error


def _document(frame: pl.DataFrame) -> Document:
    def rows(role: str) -> list[Document]:
        return frame.filter(role=role).sort("position", maintain_order=True).to_dicts()

    (model,) = rows("model")
    classes = sorted(rows("class"), key=lambda row: _value(model["kind"], row["value"]))
    places = {row["class"]: place for place, row in enumerate(classes)} or {None: 0}
    attributes = {
        row["attribute"]: {**_column_entry(row), "edges": row["edges"]} for row in rows("attribute")
    }
    edges, cells = {}, {}
    for row in rows("term"):
        own = [attributes[m["attribute"]] if model["version"] == 1 else m for m in _members(row)]
        edges[_names(row)], cells[_names(row)] = (
            [each["edges"] for each in own],
            dict[Any, Document](),
        )
    for row in rows("cell"):
        names = _names(row)
        pairs = zip(_members(row), edges[names], strict=True)
        values = [_key(m, attributes[m["attribute"]]["kind"], cuts) for m, cuts in pairs]
        empty = {"values": values, "adds": [0.0] * len(places), "rows": row["n_rows"]}
        cells[names].setdefault(tuple(values), empty)["adds"][places[row["class"]]] += row[
            "contribution"
        ]
    details = json.loads(model["details"] or "{}")
    measures = [{"mean": float(row["value"]), **_constant(row)} for row in rows("measure")]
    return {
        "format": FORMAT,
        "version": model["version"],
        **{name: details.get(name, usual) for name, usual in _DETAILS.items()},
        "target": _column_entry(model),
        "classes": [{"value": _value(model["kind"], r["value"]), **_constant(r)} for r in classes],
        "measure": next(iter(measures), None),
        "attributes": list(attributes.values()),
        "terms": [
            {"attributes": list(names), "edges": edges[names], "cells": list(own.values())}
            for names, own in cells.items()
        ],
    }


def _constant(row: Document) -> Document:
    return {"rows": row["n_rows"], "constant": row["contribution"]}


def _names(row: Document) -> tuple[str, ...]:
    return tuple(member["attribute"] for member in _members(row))


def _key(member: Document, kind: str, edges: list[float] | None) -> Any:
    if edges is None:
        return _value(kind, member["value"])
    return None if member["low"] is None else bisect_right(edges, member["low"])


def _column_entry(row: Document) -> Document:
    details = json.loads(row["details"] or "{}")
    dtype = details.get("type") or _USUAL_TYPES[row["kind"]]
    return {
        "name": row["attribute"],
        "kind": row["kind"],
        "type": dtype,
        "spelling": details.get("spelling"),
    }
