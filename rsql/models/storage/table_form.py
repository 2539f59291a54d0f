"""The model as one flat table, which the SQL macros write and read. See `docs/models.md`."""

import json
import math
from bisect import bisect_right
from typing import Any

import polars as pl

from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError
from rsql.models.storage.document import FORMAT, VERSION, Document, check_version, damaged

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
    }
)
_PREFIXES = ("", "second_")
_DETAILS: Document = {
    "classifier": "likelihood",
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
    target, attributes = (
        document["target"],
        {entry["name"]: entry for entry in document["attributes"]},
    )
    labeller = Column("", 0, pl.Null(), Kind(target["kind"]))
    labels = [
        labeller.label(_value(target["kind"], str(each["value"]))) for each in document["classes"]
    ]
    details = {name: document[name] for name in _DETAILS}
    rows = [{"role": "model", **_column_row(target, details)}]
    rows += [
        {
            "role": "class",
            "class": label,
            "value": str(each["value"]),
            "n_rows": each["rows"],
            "contribution": each["constant"],
        }
        for label, each in zip(labels, document["classes"], strict=True)
    ]
    rows += [
        {
            "role": "attribute",
            "position": position,
            "edges": entry["edges"],
            **_column_row(entry, {}),
        }
        for position, entry in enumerate(attributes.values(), 1)
    ]
    for position, term in enumerate(document["terms"], 1):
        names = {
            f"{prefix}attribute": name
            for prefix, name in zip(_PREFIXES, term["attributes"], strict=False)
        }
        rows.append({"role": "term", "position": position, **names})
        for cell in term["cells"]:
            row = {"role": "cell", **names}
            for prefix, name, value in zip(
                _PREFIXES, term["attributes"], cell["values"], strict=False
            ):
                if value is not None and (edges := attributes[name]["edges"]) is not None:
                    row[f"{prefix}low"], row[f"{prefix}high"] = [-math.inf, *edges, math.inf][
                        value : value + 2
                    ]
                elif value is not None:
                    row[f"{prefix}value"] = str(value)
            adding = [pair for pair in zip(labels, cell["adds"], strict=True) if pair[1]] or [
                (labels[0], 0.0)
            ]
            rows += [{**row, "class": label, "contribution": adds} for label, adds in adding]
    return pl.DataFrame(rows, SCHEMA).with_columns(version=pl.lit(VERSION, pl.Int32))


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
    places = {row["class"]: place for place, row in enumerate(classes)}
    attributes = {
        row["attribute"]: {**_column_entry(row), "edges": row["edges"]} for row in rows("attribute")
    }
    terms: dict[tuple[str, ...], dict[tuple[Any, ...], list[float]]] = {
        _names(row): {} for row in rows("term")
    }
    for row in rows("cell"):
        values = tuple(
            _key(row, prefix, attributes[name])
            for prefix, name in zip(_PREFIXES, _names(row), strict=False)
        )
        terms[_names(row)].setdefault(values, [0.0] * len(classes))[places[row["class"]]] += row[
            "contribution"
        ]
    details = json.loads(model["details"] or "{}")
    return {
        "format": FORMAT,
        "version": VERSION,
        **{name: details.get(name, usual) for name, usual in _DETAILS.items()},
        "target": _column_entry(model),
        "classes": [
            {
                "value": _value(model["kind"], row["value"]),
                "rows": row["n_rows"],
                "constant": row["contribution"],
            }
            for row in classes
        ],
        "attributes": list(attributes.values()),
        "terms": [
            {
                "attributes": list(names),
                "cells": [{"values": list(k), "adds": adds} for k, adds in cells.items()],
            }
            for names, cells in terms.items()
        ],
    }


def _names(row: Document) -> tuple[str, ...]:
    return tuple(name for name in (row["attribute"], row["second_attribute"]) if name is not None)


def _key(row: Document, prefix: str, attribute: Document) -> Any:
    if attribute["edges"] is None:
        return _value(attribute["kind"], row[f"{prefix}value"])
    low = row[f"{prefix}low"]
    return None if low is None else bisect_right(attribute["edges"], low)


def _column_entry(row: Document) -> Document:
    details = json.loads(row["details"] or "{}")
    dtype = details.get("type") or _USUAL_TYPES[row["kind"]]
    return {
        "name": row["attribute"],
        "kind": row["kind"],
        "type": dtype,
        "spelling": details.get("spelling"),
    }
