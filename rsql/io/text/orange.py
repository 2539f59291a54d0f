"""Orange's .tab: tab-separated, with kinds and roles in two more header lines, or in prefixes."""

import re
from itertools import islice, zip_longest
from pathlib import Path

from rsql.errors import RsqlError
from rsql.io.request import Request
from rsql.io.text.delimited import Dialect, Layout, batches, read_delimited
from rsql.io.text.sheet import Sheet, column_names, encoding_of, filled, open_text

_NUMERIC = ("c", "continuous", "numeric", "n")
_NOMINAL = ("d", "discrete", "categorical")
_TEXT = ("s", "string", "text")
_KINDS = (*_NUMERIC, *_NOMINAL, *_TEXT, "t", "time", "")
_ROLE = re.compile(r"class|meta|ignore|weight|[cmiw]|\S+=\S*")
_PREFIX = re.compile(r"(?!#)([cmiw]?)([CDST]?)([cmiw]?)#(.+)")


def read(path: Path, request: Request) -> Sheet:
    encoding, dialect = request.options.encoding or encoding_of(path), Dialect("\t")
    with open_text(path, encoding) as text:
        head = [row for _, row in dialect.records(islice(text, 3), strict=False)]
    if len(head) == 3 and _declares(head[1], head[2]):
        declared = list(zip_longest(*head, fillvalue=""))
    elif head and any(map(_PREFIX.fullmatch, head[0])):
        declared, head = [_from_prefix(name) for name in head[0]], head[:1]
    else:
        return read_delimited(path, request, "tab")
    sheet = Sheet(missing=("?", "~"))
    names = column_names([name for name, _, _ in declared], request, sheet.notes)
    for name, (_, kind, roles) in zip(names, declared, strict=True):
        kind = kind.strip().lower()
        if kind in _NUMERIC:
            sheet.numeric.add(name)
        elif kind in _NOMINAL or " " in kind:  # It lists the values.
            sheet.nominal.add(name)
        elif kind in _TEXT:
            sheet.texts.add(name)
        if unknown := [flag for flag in _flags(roles) if not _ROLE.fullmatch(flag)]:
            raise RsqlError(
                f"In {path.name!r}, {name!r} has the flag {unknown[0]!r}, which is not supported. "
                "Remove it from the third line or, if that line is data, set the read option "
                "format (--format) to 'tsv'."
            )
        if {"meta", "ignore", "weight", "m", "i", "w"} & set(_flags(roles)):
            sheet.ignored[name] = "the file marks it as no attribute"
        elif {"class", "c"} & set(_flags(roles)):
            sheet.ignored[name] = "the file marks it as a class"
    sheet.batches = batches(Layout(path, encoding, dialect, len(head), names))
    return sheet


def _declares(kinds: list[str], roles: list[str]) -> bool:
    are_kinds = all(kind.strip().lower() in _KINDS or " " in kind.strip() for kind in kinds)
    flags = [flag for role in roles for flag in _flags(role)]
    are_roles = all(map(_ROLE.fullmatch, flags)) or {"class", "meta", "-dc"} & set(flags)
    return bool(are_kinds and are_roles and filled(kinds + roles))


def _flags(cell: str) -> list[str]:
    """`-dc ?` says that ? is missing, which it always is."""
    return re.sub(r"-dc +[?~](?!\S)", "", cell).replace("\\ ", "_").split()


def _from_prefix(cell: str) -> tuple[str, str, str]:
    found = _PREFIX.fullmatch(cell)
    return (found[4], found[2], found[1] or found[3]) if found else (cell, "", "")
