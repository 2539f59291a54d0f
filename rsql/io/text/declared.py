"""The formats of Weka and Orange, whose headers declare each column's type."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from rsql.errors import RsqlError, first_line, missing_extra
from rsql.io.request import Request
from rsql.io.source import check_names
from rsql.io.text.delimited import Dialect, Layout, batches, read_delimited
from rsql.io.text.guessing import century_note
from rsql.io.text.sheet import (
    Batch,
    Sheet,
    cell_text,
    column_names,
    encoding_of,
    filled,
    in_batches,
    open_text,
)

_DECLARATION = re.compile(r"""\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(.*?)\s*$""", re.IGNORECASE)
# Runs of one letter in Java's SimpleDateFormat.
_JAVA_FIELDS = {
    "y{3,}|y": "%Y",
    "yy": "%y",
    "M{4,}": "%B",
    "MMM": "%b",
    "MM?": "%m",
    "d+": "%d",
    "E{4,}": "%A",
    "E+": "%a",
    "H+": "%H",
    "h+": "%I",
    "a+": "%p",
    "m+": "%M",
    "s+": "%S",
    "SSS": "%f",
    "Z+|X+": "%z",
}
_NUMERIC = ("c", "continuous", "numeric", "n")
_NOMINAL = ("d", "discrete", "categorical")
_TEXT = ("s", "string", "text")
_KINDS = (*_NUMERIC, *_NOMINAL, *_TEXT, "t", "time", "")
_ROLE = re.compile(r"class|meta|ignore|weight|[cmiw]|\S+=\S*")
_PREFIX = re.compile(r"(?!#)([cmiw]?)([CDST]?)([cmiw]?)#(.+)")


def read_arff(path: Path, request: Request) -> Sheet:
    """Dense or sparse, through liac-arff."""
    sheet = Sheet()
    sheet.batches = _batches(path, request, sheet)
    return sheet


def _batches(path: Path, request: Request, sheet: Sheet) -> Iterator[Batch]:
    try:
        import arff
    except ImportError as error:
        raise missing_extra("arff", "Reading ARFF") from error
    date_formats: list[str | None] = []
    with open_text(path, request.options.encoding) as text:
        try:
            data = arff.load(_adapted(text, date_formats), return_type=arff.DENSE_GEN)
            names = [name for name, _ in data["attributes"]]
            check_names(names)
            for (name, kind), date_format in zip(data["attributes"], date_formats, strict=True):
                if isinstance(kind, list):
                    sheet.nominal.add(name)
                elif kind == "NUMERIC":
                    sheet.numeric.add(name)
                elif date_format is None:
                    sheet.texts.add(name)
                elif "%y" in date_format:
                    sheet.notes.append(century_note(name))
            rows = ([*map(_text, row, date_formats)] for row in data["data"])
            yield from in_batches(rows, names)
        except UnicodeError:
            raise
        except (arff.ArffException, ValueError, LookupError, TypeError, re.error) as error:
            raise RsqlError(
                f"{path.name!r} is not valid ARFF: {_describe(error)} Mend it. Relational "
                "attributes and row weights in braces are not read: make the weight a column."
            ) from error


def _describe(error: Exception) -> str:
    try:
        return first_line(error)
    except (TypeError, ValueError):  # liac-arff uses the bad text as a format string.
        return f"{type(error).__name__}."


def _adapted(lines: Iterable[str], date_formats: list[str | None]) -> Iterator[str]:
    """liac-arff knows no dates, and would cut 2.7 to 2 in an `integer`, which Weka does not."""
    for line in lines:
        declared = _DECLARATION.match(line)
        if not declared:
            yield line.strip().replace("\t", " ", 1) if line.lstrip().startswith("@") else line
            continue
        name, kind = declared.groups()
        word, _, pattern = kind.replace("\t", " ").partition(" ")
        is_date = word.lower() == "date"
        date_formats.append(_date_format(name, pattern) if is_date else None)
        is_number = word.lower() in ("integer", "real", "numeric")
        yield f"@attribute {name} {'STRING' if is_date else 'NUMERIC' if is_number else kind}"


def _date_format(name: str, pattern: str) -> str:
    """Empty for the default, which is ISO."""
    pattern = pattern.strip()
    if pattern[:1] in ("'", '"') and pattern.endswith(pattern[0]):
        pattern = pattern[1:-1].replace("\\'", "'")

    def translated(part: re.Match[str]) -> str:
        if part[0].startswith(("'", "%")):
            return (part[0].strip("'") or "'").replace("%", "%%")
        for run, field in _JAVA_FIELDS.items():
            if re.fullmatch(run, part[0]):
                return field
        raise RsqlError(
            f"The date pattern {pattern!r} of {name!r} is not supported, because of {part[0]!r}. "
            "Write those dates as yyyy-MM-dd'T'HH:mm:ss."
        )

    return re.sub(r"'[^']*'|%|([A-Za-z])\1*", translated, pattern)


def _text(cell: Any, date_format: str | None) -> str | None:
    if cell is None or not date_format:
        return cell_text(cell)
    return cell_text(datetime.strptime(cell, date_format))


def read_orange(path: Path, request: Request) -> Sheet:
    """Tab-separated, with kinds and roles in two more header lines, or in prefixes."""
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
