"""A model's related tables and summaries, as entries of its file. They are data, and never SQL."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rsql.encoding import summaries as kinds
from rsql.encoding.columns import Column, Kind, Summary
from rsql.encoding.summaries import Relations, Relationship
from rsql.errors import RsqlError

Entry = dict[str, Any]
Write = Callable[[Column], Entry]
Read = Callable[[Entry], Column]


def summary_entry(summary: Summary, write: Write) -> Entry:
    where = summary.where and {"column": write(summary.where[0]), "value": summary.where[1]}
    return {**vars(summary), "of": summary.of and write(summary.of), "where": where}


def relations_entry(relations: Relations, write: Write) -> Entry:
    def entry(own: Relationship) -> Entry:
        keys = {name: list(map(write, getattr(own, name))) for name in ("keys", "their_keys")}
        return {**vars(own), **keys, "time": own.time and write(own.time)}

    as_of = relations.as_of and write(relations.as_of)
    return {"as_of": as_of, "tables": list(map(entry, relations.tables))}


def relations_in(entry: Entry, read: Read) -> Relations:
    """Here and below, a ValueError says that the file is damaged."""

    def relationship(own: Entry) -> Relationship:
        keys, theirs = (tuple(map(read, own[name])) for name in ("keys", "their_keys"))
        found, patience = float(own["found"]), own["patience"] and float(own["patience"])
        is_sound = 0 <= found <= 1 and math.isfinite(patience or 0) and isinstance(own["name"], str)
        if not (is_sound and 0 < len(keys) == len(theirs)):
            raise ValueError("a related table is not whole")
        time = own["time"] and read(own["time"])
        return Relationship(own["name"], keys, theirs, time, found, patience)

    as_of = entry["as_of"] and read(entry["as_of"])
    return Relations(tuple(map(relationship, entry["tables"])), as_of)


def summary_in(entry: Entry, relations: Relations | None, read: Read) -> Summary:
    if entry["kind"] not in kinds.KINDS:
        raise RsqlError(f"The model sums rows by {entry['kind']!r}, which is new. Upgrade rsql.")
    where = entry["where"] and (read(entry["where"]["column"]), entry["where"]["value"])
    found = Summary(**{**entry, "of": entry["of"] and read(entry["of"]), "where": where})
    tables = relations.tables if relations else ()
    (time,) = (each.time for each in tables if each.name == found.table)
    is_of_a_number = bool(found.of and found.of.kind.is_number)
    rules = (
        all(
            x is None or (type(x) is int and 0 <= x <= 10**4) for x in (found.days, found.decimals)
        ),
        not found.days or (time and time.kind.is_time and found.kind in kinds.TOTALS),
        time or found.kind not in kinds.NEED_A_TIME,
        found.of
        if found.kind == kinds.LOOKUP
        else is_of_a_number == (found.kind in kinds.OF_NUMBERS),
        not where or type(where[1]) is (str if where[0].kind is Kind.TEXT else int),
    )
    if not all(rules):
        raise ValueError("a summary does not fit its table")
    return found


def changed(relations: Relations, change: Callable[[Column], Column]) -> Relations:
    def each(columns: Sequence[Column]) -> tuple[Column, ...]:
        return tuple(map(change, columns))

    tables = (
        replace(x, keys=each(x.keys), their_keys=each(x.their_keys), time=x.time and change(x.time))
        for x in relations.tables
    )
    return Relations(tuple(tables), relations.as_of and change(relations.as_of))
