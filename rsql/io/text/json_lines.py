"""JSON Lines: an object on each line. One JSON array of objects is read too.

Python's parser is used because those of Polars and Arrow refuse NaN and very long integers, and
Polars takes the first of two equal keys.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from rsql.errors import RsqlError
from rsql.io.request import Request
from rsql.io.source import check_width
from rsql.io.text.sheet import (
    BATCH_CELLS,
    BATCH_CHARACTERS,
    Batch,
    Sheet,
    cell_text,
    open_text,
    strings_in,
    tidied,
)
from rsql.memory import Budget


def read_json_lines(path: Path, request: Request) -> Sheet:
    sheet = Sheet(has_date_type=False)
    sheet.batches = _batches(path, request, sheet)
    return sheet


def _batches(path: Path, request: Request, sheet: Sheet) -> Iterator[Batch]:
    """Objects need not share their keys, so a batch is bounded by its rows times its columns."""
    with open_text(path, request.options.encoding) as text:
        records: list[dict[str, Any]] = []
        names: dict[str, Any] = {}
        characters = 0
        for record, size in chain(_records(text, path.name, request.budget), [(None, 0)]):
            characters += size
            if record:
                records.append(record)
                names.update(record)
                check_width(len(names))
            is_full = len(records) * len(names) >= BATCH_CELLS or characters > BATCH_CHARACTERS
            if records and (record is None or is_full):
                yield tidied({name: _column(name, records, request, sheet) for name in names})
                records, names, characters = [], {}, 0


def _column(name: str, records: list[dict[str, Any]], request: Request, sheet: Sheet) -> pl.Series:
    cells = [record.get(name) for record in records]
    if name not in sheet.strings:
        sheet.strings |= strings_in(name, cells, request)
    if any(isinstance(cell, dict | list) for cell in cells):
        sheet.ignored[name] = "nested or binary"
        cells = [json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in cells]
    name.encode()  # JSON can spell half of a character, which is no text
    return pl.Series([cell_text(cell, request.options.decimal) for cell in cells], dtype=pl.String)


def _records(text: IO[str], name: str, budget: Budget) -> Iterator[tuple[dict[str, Any], int]]:
    """Each with its share of the characters."""
    most = budget.document_characters + 1 if budget.document_characters else -1
    for number, line in enumerate(iter(partial(text.readline, most), ""), 1):
        content = line.strip(" \t\n\ufeff\x1a\x1e")
        is_array = content.startswith("[")
        document = content + text.read(most) if is_array else content or "{}"
        if 0 < most <= max(len(line), len(document)):
            raise budget.refusal(f"parsing {name!r} whole", "save it with an object on each line")
        try:
            parsed = json.loads(document)
        except (ValueError, RecursionError) as error:
            raise _not_records(name, number, "is not valid JSON") from error
        records = parsed if is_array else [parsed]
        for record in records:
            if not isinstance(record, dict):
                raise _not_records(name, number, "holds something other than objects")
            yield record, len(document) // len(records)


def _not_records(name: str, line: int, problem: str) -> RsqlError:
    return RsqlError(
        f"Line {line:,} of {name!r} {problem}. Give one whole object on each line, or one array "
        "of objects."
    )
