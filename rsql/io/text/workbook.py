"""Excel and OpenDocument workbooks, through calamine."""

import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from rsql.errors import RsqlError, first_line, listing, missing_extra, plural, suggestion
from rsql.io.request import Request
from rsql.io.text.odd_rows import odd_lines
from rsql.io.text.sheet import (
    HEADER_ROWS,
    Sheet,
    cell_text,
    column_names,
    filled,
    find_header,
    holds_anchor,
    in_batches,
    strings_in,
    tidied,
)

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, request: Request) -> Sheet:
    try:
        import python_calamine as calamine
    except ImportError as error:
        raise missing_extra("excel", "Reading a workbook") from error
    request.budget.for_workbook(path.name, path.stat().st_size)
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            title, notes = _choose(book, request, path.name)
            try:
                page = book.get_sheet_by_name(title, load_merged_cells=True)
                merged = page.merged_cell_ranges
            except calamine.MergedCellsNotSupported:
                page = book.get_sheet_by_name(title, load_merged_cells=False)
                merged = list(_merged_in_open_document(path, title))
            cells = page.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise RsqlError(
            f"{path.name!r} is cut short, protected by a password or no workbook: "
            f"{first_line(error)}. Save it again as .xlsx."
        ) from error
    options, skip = request.options, request.options.skip or 0

    def as_text(part: list[list[Any]]) -> Iterator[list[str]]:
        return ([cell_text(cell, options.decimal) or "" for cell in row] for row in part)

    head = list(as_text(cells[skip : skip + 1000]))
    if not any(cell != "" for row in cells[skip:] for cell in row):
        raise RsqlError(f"The sheet {title!r} of {path.name!r} is empty. Give labelled rows.")
    header = [""] * len(head[0])
    if options.header is not False:
        start = 0 if options.skip is not None else find_header(head, request.anchors)
        if any(map(filled, head[:start])):
            notes.append(f"Skipped {plural(start, 'line')} above the header of {path.name!r}.")
        header, skip = head[start], skip + start + 1
    names = column_names(header, request, notes)
    if spread := [names[place] for place in _fill_down(cells, merged, skip)]:
        notes.append(
            f"In {listing(spread)}, cells are merged. Such a cell's value counts in each of its "
            "rows, but only in the first of its columns."
        )
    rows = cells[skip:]
    text = pl.DataFrame(
        as_text(rows), [(str(i), pl.String) for i in range(len(names))], orient="row"
    )
    odd = set(odd_lines(pl.DataFrame(tidied(text.to_dict())), notes))
    rows = [row for place, row in enumerate(rows) if place not in odd]
    body = [row for row in rows if row != header]
    columns = zip(names, zip(*body, strict=True), strict=False)
    strings = {k: v for name, own in columns for k, v in strings_in(name, own, request).items()}
    batches = in_batches(as_text(rows), names)
    return Sheet(batches, notes, strings=strings, is_headerless=options.header is False)


def _merged_in_open_document(path: Path, title: str) -> Iterator[Any]:
    """calamine cannot list these. Each is its first and its last cell, as row and column."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
    if b"-spanned" not in content:
        return

    def count(node: Any, what: str) -> int:
        return int(node.get(f"{_TABLE}number-{what}", 1))

    sheets = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    top = 0
    for row in next(x for x in sheets if x.get(f"{_TABLE}name") == title).iter(
        f"{_TABLE}table-row"
    ):
        left = 0
        for cell in row:
            rows, columns = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if rows * columns > 1:
                yield (top, left), (top + rows - 1, left + columns - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")


def _fill_down(cells: list[list[Any]], merged: list[Any], first_row: int) -> list[int]:
    """Give a merged cell's value to each of its rows, and say in which columns. A sheet stores it
    in the first row only."""
    places: set[int] = set()
    for (top, left), (bottom, right) in merged:
        if first_row <= top < len(cells) and left < len(cells[top]):
            places.update(range(left, min(right + 1, len(cells[top]))))
            for row in cells[top + 1 : bottom + 1]:
                row[left] = cells[top][left]
    return sorted(places)


def _choose(book: Any, request: Request, name: str) -> tuple[str, list[str]]:
    """The sheet that was asked for, the only one, or the only one that names a wanted column."""
    titles, asked = book.sheet_names, request.options.sheet
    if asked is not None and asked not in titles:
        raise RsqlError(f"{name!r} has no sheet {asked!r}. {suggestion(asked, titles)}")
    if asked is not None or len(titles) == 1:
        return asked or titles[0], []
    pages = ((title, book.get_sheet_by_name(title, load_merged_cells=False)) for title in titles)
    heads = {title: page.to_python(nrows=HEADER_ROWS) for title, page in pages}
    used = [title for title in titles if heads[title]]
    naming = [t for t in used if holds_anchor(map(str, chain(*heads[t])), request.anchors)]
    fitting = naming or used
    if len(fitting) != 1:
        raise RsqlError(
            f"{name!r} has the sheets {listing(fitting or titles)}. Choose one with the read "
            "option sheet (--sheet)."
        )
    return fitting[0], [f"Read the sheet {fitting[0]!r} of {name!r}."] if len(used) > 1 else []
