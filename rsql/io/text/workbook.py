"""Excel and OpenDocument workbooks, through calamine."""

from itertools import chain
from pathlib import Path
from typing import Any

from rsql.errors import RsqlError, first_line, listing, missing_extra, plural, suggestion
from rsql.io.request import Request
from rsql.io.text.sheet import (
    HEADER_ROWS,
    Sheet,
    cell_text,
    column_names,
    filled,
    find_header,
    holds_anchor,
    in_batches,
)


def read(path: Path, request: Request) -> Sheet:
    try:
        import python_calamine as calamine
    except ImportError as error:
        raise missing_extra("excel", "Reading a workbook") from error
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            title, notes = _choose(book, request, path.name)
            cells = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise RsqlError(
            f"{path.name!r} is cut short, protected by a password or no workbook: "
            f"{first_line(error)}. Save it again as .xlsx."
        ) from error
    options = request.options
    cells = cells[options.skip :]
    rows = [[cell_text(cell, options.decimal) or "" for cell in row] for row in cells]
    if not any(map(filled, rows)):
        raise RsqlError(f"The sheet {title!r} of {path.name!r} is empty. Give labelled rows.")
    if options.header is False:
        names = column_names([""] * len(rows[0]), request, notes)
        return Sheet(in_batches(rows, names), notes, is_headerless=True)
    start = 0 if options.skip is not None else find_header(rows, request.anchors)
    if any(map(filled, rows[:start])):
        notes.append(f"Skipped {plural(start, 'line')} above the header of {path.name!r}.")
    names = column_names(rows[start], request, notes)
    return Sheet(in_batches(rows[start + 1 :], names), notes)


def _choose(book: Any, request: Request, name: str) -> tuple[str, list[str]]:
    """The sheet that was asked for, the only one, or the only one that names a wanted column."""
    titles, asked = book.sheet_names, request.options.sheet
    if asked is not None and asked not in titles:
        raise RsqlError(f"{name!r} has no sheet {asked!r}. {suggestion(asked, titles)}")
    if asked is not None or len(titles) == 1:
        return asked or titles[0], []
    heads = {title: book.get_sheet_by_name(title).to_python(nrows=HEADER_ROWS) for title in titles}
    used = [title for title in titles if heads[title]]
    naming = [t for t in used if holds_anchor(map(str, chain(*heads[t])), request.anchors)]
    fitting = naming or used
    if len(fitting) != 1:
        raise RsqlError(
            f"{name!r} has the sheets {listing(fitting or titles)}. Choose one with the read "
            "option sheet (--sheet)."
        )
    return fitting[0], [f"Read the sheet {fitting[0]!r} of {name!r}."] if len(used) > 1 else []
