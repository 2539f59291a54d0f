"""Weka's ARFF, dense or sparse, through liac-arff."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rsql.errors import RsqlError, first_line, missing_extra
from rsql.io.request import Request
from rsql.io.source import check_names
from rsql.io.text.guessing import century_note
from rsql.io.text.sheet import Batch, Sheet, cell_text, in_batches, open_text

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


def read(path: Path, request: Request) -> Sheet:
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
