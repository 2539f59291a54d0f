"""The model as one flat table, which the SQL macros write and read. See `docs/models.md`."""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import polars as pl

from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError
from rsql.model.document import FORMAT, VERSION, Document, check_version, damaged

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
        "weights": pl.List(pl.Float64),
    }
)
_NEW_IN_VERSION_2 = ("second_edges", "more", "weights")
_DETAILS: Document = {
    "classifier": "likelihood",
    "link": None,
    "floor": None,
    "weight": None,
    "headerless_width": None,
    "notes": [],
    "error_costs": None,
}
_OF_SOME_MODELS = ("related", "fitted", "positive", "exposure", "ranges")
_OF_SOME_COLUMNS = ("recipe", "summary")
_OF_ATTRIBUTES: Document = {"special_values": [], "width": None, "snapped": []}
_USUAL_TYPES: dict[str, Document] = {
    Kind.TEXT: {"name": "String"},
    Kind.BOOLEAN: {"name": "Boolean"},
    Kind.INTEGER: {"name": "Int64"},
    Kind.FLOAT: {"name": "Float64"},
    Kind.DATE: {"name": "Date"},
    Kind.TIMESTAMP: {"name": "Datetime"},
    Kind.INSTANT: {"name": "Datetime", "time_zone": "UTC"},
    Kind.TIME: {"name": "Time"},
    Kind.DURATION: {"name": "Duration"},
}


def frame_of(document: Document) -> pl.DataFrame:
    target, measure = document["target"], document["measure"]
    details = {name: document[name] for name in _DETAILS} | _optional(document, _OF_SOME_MODELS)
    rows = [{"role": "model", **_column_row(target, details)}]
    labeller, labels = Column("", 0, pl.Null(), Kind(target["kind"])), []
    for each in [measure] if measure else document["classes"]:
        value = str(each["mean" if measure else "value"])
        labels.append(None if measure else labeller.label(_value(target["kind"], value)))
        row: Document = {
            "role": "measure" if measure else "class",
            "class": labels[-1],
            "value": value,
        }
        row |= {"weights": [each["weight"]]} if "weight" in each else {}
        rows.append({**row, "n_rows": each["rows"], "contribution": each["constant"]})
    first_edges: Document = {}
    for term in reversed(document["terms"]):
        first_edges |= zip(term["attributes"], term["edges"], strict=True)
    for position, entry in enumerate(document["attributes"], 1):
        row = {"role": "attribute", "position": position, "edges": first_edges[entry["name"]]}
        rows.append({**row, **_column_row(entry, {name: entry[name] for name in _OF_ATTRIBUTES})})
    rows += ({"role": "source", **_column_row(entry, {})} for entry in document.get("sources", ()))
    for position, term in enumerate(document["terms"], 1):
        rows += _term_rows(term, position, labels)
    specials = {entry["name"]: entry["special_values"] for entry in document["attributes"]}
    for entry in document["baseline"] or ():
        rows += _share_rows(entry, specials.get(entry["attribute"], []), labels)
        if ends := entry["range"]:
            row = {
                "role": "range",
                "attribute": entry["attribute"],
                "low": ends[0],
                "high": ends[1],
            }
            rows.append({**row, "kind": "clock" if entry.get("clock") else None})
    return pl.DataFrame(rows, SCHEMA).with_columns(version=pl.lit(VERSION, pl.Int32))


def _term_rows(term: Document, position: int, labels: list[str | None]) -> Iterator[Document]:
    members = list(zip(term["attributes"], term["edges"], term["groups"], strict=True))
    described = _spread([{"attribute": name, "edges": edges} for name, edges, _ in members])
    details = _optional(term, ("groups", "steps") if any(term["groups"]) else ("steps",))
    yield {"role": "term", "position": position, "details": _json(details), **described}
    for cell in term["cells"]:
        shared = {"role": "cell", "n_rows": cell["rows"], "weights": cell.get("weights")}
        slopes = cell.get("slope", [0.0] * len(labels))
        own = _optional(cell, ("standard_error",))
        adding = [x for x in zip(labels, cell["adds"], slopes, strict=True) if x[1] or x[2]]
        for each in product(*(_held(*m, v) for m, v in zip(members, cell["values"], strict=True))):
            for label, adds, slope in adding or [(labels[0], 0.0, 0.0)]:
                row = {**_spread(list(each)), **shared, "class": label, "contribution": adds}
                yield {**row, "details": _json(own | ({"slope": slope} if slope else {}))}


def _json(details: Document) -> str | None:
    return json.dumps(details) if details else None


def _share_rows(entry: Document, specials: list[Any], labels: list[str | None]) -> list[Document]:
    name, edges, groups = entry["attribute"], entry["edges"], entry["groups"]
    if edges is None and groups is None:
        held = [[{"class": label}] for label in labels]
    else:
        values: list[Any] = [*range(len(groups) if edges is None else len(edges) + 1)]
        values += [{"special": each} for each in specials if edges is not None]
        held = [
            _held(name, edges, groups, v) for v in (values if name is None else [None, *values])
        ]
    return [
        {"role": "share", "position": position, "n_rows": rows, **member}
        for position, (members, rows) in enumerate(zip(held, entry["rows"], strict=True))
        for member in members
    ]


def _held(name: str, edges: list[float] | None, groups: Any, value: Any) -> list[Document]:
    """What a cell's value stands for. A group is listed symbol by symbol, so that SQL can join."""
    if value is None:
        return [{"attribute": name}]
    if edges is None:
        return [
            {"attribute": name, "value": str(x)} for x in (groups[value] if groups else [value])
        ]
    if isinstance(value, dict):
        return [{"attribute": name, "low": value["special"], "high": value["special"]}]
    low, high = [-math.inf, *edges, math.inf][value : value + 2]
    return [{"attribute": name, "low": low, "high": high}]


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
    details |= _optional(entry, _OF_SOME_COLUMNS)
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
        row["attribute"]: {
            **_column_entry(row),
            "edges": row["edges"],
            **{name: _details(row).get(name, usual) for name, usual in _OF_ATTRIBUTES.items()},
        }
        for row in rows("attribute")
    }
    cells: dict[tuple[str, ...], list[Document]] = {_names(row): [] for row in rows("term")}
    for row in rows("cell"):
        cells[_names(row)].append(row)
    shares: dict[str | None, list[Document]] = defaultdict(list)
    for row in rows("share"):
        shares[row["attribute"]].append(row)
    details = _details(model)
    ranges = {
        row["attribute"]: {"range": [row["low"], row["high"]], "clock": row["kind"] == "clock"}
        for row in rows("range")
    }
    baseline = [
        _baseline(x, attributes) | ranges.get(k, {"range": None}) for k, x in shares.items()
    ]
    measures = [{"mean": float(row["value"]), **_constant(row)} for row in rows("measure")]
    return {
        "format": FORMAT,
        "version": model["version"],
        **{name: details.get(name, usual) for name, usual in _DETAILS.items()},
        **_optional(details, _OF_SOME_MODELS),
        "target": _column_entry(model),
        "classes": [{"value": _value(model["kind"], r["value"]), **_constant(r)} for r in classes],
        "measure": next(iter(measures), None),
        "attributes": list(attributes.values()),
        "sources": list(map(_column_entry, rows("source"))),
        "terms": [_term(row, cells[_names(row)], attributes, places) for row in rows("term")],
        "baseline": baseline or None,
    }


def _term(term: Document, rows: list[Document], attributes: Document, places: Any) -> Document:
    names, cells = _names(term), dict[str, Document]()
    own = [attributes[m["attribute"]] if term["version"] == 1 else m for m in _members(term)]
    edges, kinds = [each["edges"] for each in own], [attributes[name]["kind"] for name in names]
    for row in rows:
        values = list(map(_key, _members(row), kinds, edges))
        empty = {"values": values, "adds": [0.0] * len(places), "rows": row["n_rows"]}
        empty |= {"weights": row["weights"]} if row["weights"] else {}
        cell, place = cells.setdefault(repr(values), empty), places[row["class"]]
        cell["adds"][place] += row["contribution"]
        cell |= _optional(details := _details(row), ("standard_error",))
        if slope := details.get("slope"):
            cell.setdefault("slope", [0.0] * len(places))[place] = slope
    groups = _details(term).get("groups") or [None] * len(names)
    merged = _by_group(list(cells.values()), groups, kinds) if any(groups) else [*cells.values()]
    entry = {"attributes": list(names), "edges": edges, "groups": groups, "cells": merged}
    return entry | _optional(_details(term), ("steps",))


def _by_group(cells: list[Document], groups: list[Any], kinds: list[str]) -> list[Document]:
    numbers = [
        own and {_value(kind, str(x)): number for number, each in enumerate(own) for x in each}
        for own, kind in zip(groups, kinds, strict=True)
    ]
    merged: dict[str, Document] = {}
    for cell in cells:
        pairs = zip(cell["values"], numbers, strict=True)
        cell["values"] = [
            own[value] if own and value is not None else value for value, own in pairs
        ]
        if merged.setdefault(repr(cell["values"]), cell) != cell:
            raise ValueError("the values of a group differ in what they add")
    return list(merged.values())


def _baseline(rows: list[Document], attributes: Document) -> Document:
    name, symbols = rows[0]["attribute"], defaultdict(list)
    for row in rows:
        if row["value"] is not None:
            symbols[row["position"]].append(_value(attributes[name]["kind"], row["value"]))
    lows = [row["low"] for row in rows if row["low"] != row["high"]]
    return {
        "attribute": name,
        "edges": lows[1:] if lows else None,
        "groups": None if lows else list(symbols.values()),
        "rows": list({row["position"]: row["n_rows"] for row in rows}.values()),
    }


def _details(row: Document) -> Any:
    return json.loads(row["details"] or "{}")


def _constant(row: Document) -> Document:
    weight = {"weight": row["weights"][0]} if row["weights"] else {}
    return {"rows": row["n_rows"], "constant": row["contribution"], **weight}


def _names(row: Document) -> tuple[str, ...]:
    return tuple(member["attribute"] for member in _members(row))


def _key(member: Document, kind: str, edges: list[float] | None) -> Any:
    if edges is None:
        return _value(kind, member["value"])
    low = member["low"]
    if low is None:
        return None
    return {"special": low} if low == member["high"] else bisect_right(edges, low)


def _column_entry(row: Document) -> Document:
    details = _details(row)
    dtype = details.get("type") or _USUAL_TYPES[row["kind"]]
    return {
        "name": row["attribute"],
        "kind": row["kind"],
        "type": dtype,
        "spelling": details.get("spelling"),
        **_optional(details, _OF_SOME_COLUMNS),
    }


def _optional(entry: Document, names: tuple[str, ...]) -> Document:
    return {name: entry[name] for name in names if name in entry}
