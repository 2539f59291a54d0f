"""Orange's .tab: tab-separated, with kinds and roles in two more header lines, or in prefixes."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

from rsql.errors import RsqlError
from rsql.io.request import Request
from rsql.io.text.delimited import Dialect, Layout, batches, read_delimited
from rsql.io.text.sheet import Sheet, column_names, encoding_of, open_text

_KINDS = {
    "continuous": "c",
    "numeric": "c",
    "n": "c",
    "discrete": "d",
    "categorical": "d",
    "string": "s",
    "text": "s",
    "time": "t",
}
_ROLE = re.compile(r"class|meta|ignore|weight|[cmiw]|\S+=\S*")
_PREFIX = re.compile(r"([cmiw]?)([CDST]?)([cmiw]?)#(.+)")


def read(path: Path, request: Request) -> Sheet:
    encoding, dialect = encoding_of(path, request.options.encoding), Dialect("\t")
    with open_text(path, encoding) as text:
        head = [row for _, row in dialect.records(islice(text, 3), strict=False)]
    if len(head) == 3 and _declares(head[1], head[2]):
        declared = list(zip_longest(*head, fillvalue=""))
    elif head and any(_PREFIX.fullmatch(name) and not name.startswith("#") for name in head[0]):
        declared, head = [_from_prefix(name) for name in head[0]], head[:1]
    else:
        return read_delimited(path, request, "tab")
    if not declared:
        raise RsqlError(f"{path.name!r} is empty. Give a table with labelled rows.")
    sheet = Sheet(path.name, [], missing=("?", "~"))
    names = column_names([name for name, _, _ in declared], request, sheet.notes)
    for name, (_, kind, roles) in zip(names, declared, strict=True):
        letter = (
            "d" if " " in kind.strip() else _KINDS.get(kind.strip().lower(), kind.strip().lower())
        )
        {"c": sheet.numeric, "d": sheet.nominal, "s": sheet.texts}.get(letter, set()).add(name)
        if {"meta", "ignore", "weight", "m", "i", "w"} & set(roles.split()):
            sheet.ignored[name] = "the file marks it as no attribute"
    return replace(sheet, batches=batches(Layout(path, encoding, dialect, len(head), names)))


def _declares(kinds: list[str], roles: list[str]) -> bool:
    known = {"", *_KINDS, *_KINDS.values()}
    are_kinds = all(kind.strip().lower() in known or " " in kind.strip() for kind in kinds)
    are_roles = all(
        _ROLE.fullmatch(word) for role in roles for word in role.replace("\\ ", "_").split()
    )
    return are_kinds and are_roles and any(cell.strip() for cell in (*kinds, *roles))


def _from_prefix(cell: str) -> tuple[str, str, str]:
    found = _PREFIX.fullmatch(cell)
    if not found or cell.startswith("#"):
        return cell, "", ""
    return found[4], found[2], found[1] or found[3]
