"""CSV and its relatives. Every cell is read as text; types are decided later, from all of them.

Python's parser defines how a file reads, and Arrow's only speeds up large, plain files. Polars'
would silently fill a short row with nulls, and read no rows where lines end in a carriage return.
"""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rsql.encoding.spelling import as_read
from rsql.errors import RsqlError, listing, plural
from rsql.io.request import Request
from rsql.io.text.sheet import (
    Batch,
    Sheet,
    column_names,
    encoding_of,
    filled,
    find_header,
    holds_anchor,
    in_batches,
    open_bytes,
    open_text,
    tidied,
)

DELIMITERS = ("\t", ";", "|", ",")
ALIGNED = " "
HEAD_CHARACTERS = 1 << 16
HEAD_LINES = 60
SMALL_FILE_BYTES = 1 << 18
BLOCK_BYTES = 1 << 23

csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


@dataclass(frozen=True)
class Dialect:
    """`is_padded`: spaces follow closing quotes."""

    delimiter: str
    quote: str = '"'
    is_padded: bool = False

    def records(
        self, lines: Iterable[str], *, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record with the number of the line on which it ends."""
        if self.delimiter == ALIGNED:
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        elif self.is_padded:
            gap = re.compile(f"{re.escape(self.quote)} +(?={re.escape(self.delimiter)}|$)")
            lines = (gap.sub(self.quote, line) for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        return ((reader.line_num, record) for record in reader)


@dataclass(frozen=True)
class Layout:
    """The data starts after `skip` lines."""

    path: Path
    encoding: str
    dialect: Dialect
    skip: int
    names: Sequence[str]


def read_delimited(path: Path, request: Request, format_name: str) -> Sheet:
    options = request.options
    has_header = options.header if options.header is not None else format_name != "data"
    encoding = options.encoding or encoding_of(path)
    lines, skip = _head(path, encoding, options.skip or 0), options.skip or 0
    delimiter = options.delimiter
    if lines and (declared := re.match(r'"?sep=(.)"?\W*$', lines[0])):
        lines, skip, delimiter = lines[1:], skip + 1, delimiter or declared[1]
    first_line = skip
    dialect = _dialect(lines, delimiter, request, "\t" if format_name in ("tsv", "tab") else ",")
    records = list(dialect.records(lines, strict=False))
    rows = [record for _, record in records]
    if not any(map(filled, rows)):
        raise RsqlError(f"{path.name!r} is empty. Give a table with labelled rows.")
    sheet = Sheet(
        missing=("?",) if format_name == "data" else (),
        decimal=None if dialect.delimiter == ";" else ".",
        is_headerless=not has_header,
    )
    first = next(index for index, row in enumerate(rows) if filled(row))
    header = [""] * len(rows[first])
    if has_header:
        start = first if options.skip is not None else find_header(rows, request.anchors)
        if start > first:
            above = plural(records[start - 1][0], "line")
            sheet.notes.append(f"Skipped {above} above the header of {path.name!r}.")
        header, skip = rows[start], skip + records[start][0]
    names = column_names(header, request, sheet.notes)
    sheet.batches = batches(Layout(path, encoding, dialect, skip, names))
    if dialect.delimiter != ALIGNED:
        sheet.risks += _risks(
            lines[skip - first_line - 1 :] if has_header else ["", *lines], dialect, names
        )
    return sheet


def _risks(lines: list[str], dialect: Dialect, names: list[str]) -> Iterator[str]:
    """How a reader that keeps every space would differ. The header is the first of the lines."""
    (written,) = csv.reader(
        [lines[0].rstrip("\r\n").replace("\0", "")], delimiter=dialect.delimiter
    )
    if tidied_names := [
        n for n, own in zip(names, written, strict=False) if n != own and n == as_read(own)
    ]:
        yield (
            f"{listing(tidied_names)}: the header has spaces or loose accents, which other readers "
            "keep in a name. Where you deploy, rename the columns."
        )
    spaced = (
        re.escape(dialect.delimiter)
        + f" +{re.escape(dialect.quote)}[^{re.escape(dialect.delimiter)}\n]"
    )
    if dialect.quote and any(re.search(spaced, line) for line in lines):
        yield (
            "Quoted cells follow a space, so other readers keep their quotes. Where you deploy, "
            "tell the loader to skip spaces, as with skipinitialspace=True."
        )


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as text:
        for line in islice(text, skip, None):
            lines.append(line if lines else line.lstrip("\ufeff"))
            size += len(line)
            if (size > HEAD_CHARACTERS and len(lines) >= HEAD_LINES) or len(lines) > 4 * HEAD_LINES:
                break
    return lines


def _dialect(lines: list[str], delimiter: str | None, request: Request, usual: str) -> Dialect:
    quote = '"' if request.options.quote is None else request.options.quote
    if not delimiter:
        candidates = [each for each in (*DELIMITERS, ALIGNED) if each != quote]
        scores = {each: _fit(Dialect(each, quote), lines, request.anchors) for each in candidates}
        best = max(scores, key=scores.__getitem__)
        delimiter = best if any(scores[best]) else usual
    elif delimiter == quote:
        raise RsqlError(f"The delimiter and the quote are both {quote!r}. Change one of them.")
    padding = f"[^{re.escape(delimiter + quote)} ]{re.escape(quote)} +({re.escape(delimiter)}|$)"
    is_padded = bool(quote) and any(re.search(padding, line) for line in lines)
    return Dialect(delimiter, quote, is_padded)


def _fit(dialect: Dialect, lines: list[str], anchors: Collection[str]) -> tuple[bool, float]:
    """Whether a delimiter sets a wanted name apart, and how evenly it splits the rows below."""
    if not any(dialect.delimiter in line for line in lines):
        return False, 0
    rows = [row for _, row in dialect.records(lines, strict=False) if filled(row)]
    anchored = [i for i, row in enumerate(rows) if len(row) > 1 and holds_anchor(row, anchors)]
    widths = Counter(map(len, rows[anchored[0] if anchored else 0 :]))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    evenness = count / widths.total() if width > 1 else 0
    is_one_column = any(len(row) == 1 and holds_anchor(row, anchors) for row in rows[:1])
    if (dialect.delimiter == ALIGNED and evenness < 0.9) or (is_one_column and not anchored):
        return False, 0
    # Spaces also split text, so any other delimiter that does as well is likelier.
    return bool(anchored), evenness * (0.7 if dialect.delimiter == ALIGNED else 1)


def batches(layout: Layout) -> Iterator[Batch]:
    """Arrow reads plain records fast. From the first unusual one, the strict reader takes over."""
    done = 0
    is_plain = layout.dialect.delimiter != ALIGNED and layout.dialect.delimiter.isascii()
    if is_plain and layout.skip and layout.path.stat().st_size > SMALL_FILE_BYTES:
        with suppress(ValueError, EOFError):  # Arrow's errors and Unicode's are ValueErrors
            for batch in _plain_batches(layout):
                done += len(batch[layout.names[0]])
                yield batch
            if done:
                return
    skipped: set[str] = set()
    for batch in in_batches(_strict_rows(layout, done, skipped), layout.names):
        yield Batch(batch, batch.raw, "".join(skipped))


def _plain_batches(layout: Layout) -> Iterator[Batch]:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    aliases = [str(index) for index in range(len(layout.names))]
    delimiter, quote = layout.dialect.delimiter, layout.dialect.quote
    unusual = f"[\r\n]|^ +{re.escape(quote)}" if quote else "[\r\n]"
    reading = arrow_csv.ReadOptions(column_names=aliases, skip_rows=layout.skip, use_threads=False)
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter, quote_char=quote or False, newlines_in_values=True
    )
    as_text = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(aliases, pa.string()), null_values=[""], strings_can_be_null=True
    )
    with open_bytes(layout.path) as file:
        in_utf8 = (
            pa.transcoding_input_stream(pa.PythonFile(file, "r"), layout.encoding, "utf-8")
            if layout.encoding != "utf-8"
            else file
        )
        for lines in _whole_lines(in_utf8):
            if quote and not _are_quotes_plain(lines, layout.dialect):
                raise ValueError("Arrow would drop the quotes of a cell that goes on after them.")
            reading.block_size = len(lines) + 1
            block = arrow_csv.read_csv(pa.py_buffer(lines), reading, parsing, as_text)
            reading.skip_rows = 0
            batch = dict(zip(layout.names, pl.DataFrame(block), strict=True))
            arrays = zip(layout.names, block.columns, strict=True)
            untidy = {name: batch[name] for name, x in arrays if not all(map(_is_bare, x.chunks))}
            if any(cells.str.contains(unusual).any() for cells in untidy.values()):
                raise ValueError("Arrow would misread a quote that is left open or follows spaces.")
            if len(block):
                yield Batch(batch | tidied(untidy), untidy)


def _whole_lines(file: Any) -> Iterator[memoryview]:
    """Blocks that end in a line break, so that a quote left open holds one. Given the file itself,
    Arrow would read 32 blocks ahead."""
    data = file.read(BLOCK_BYTES)
    while following := file.read(BLOCK_BYTES):
        if not (end := (data.rfind(b"\n") + 1) or (data.rfind(b"\r") + 1)):
            raise ValueError("A line is longer than a block.")
        yield memoryview(data)[:end]
        data = data[end:] + following
    yield memoryview(data + b"\n")


def _are_quotes_plain(lines: memoryview, dialect: Dialect) -> bool:
    """Whether quotes only start and end cells, or are doubled. The block ends in a line break,
    which so also stands before its first character."""
    characters = np.frombuffer(lines, np.uint8)
    start = len(codecs.BOM_UTF8) if bytes(lines[:3]) == codecs.BOM_UTF8 else 0
    characters = characters[start:]
    quotes = np.flatnonzero(characters == ord(dialect.quote))
    outside = characters[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
    return bool(np.isin(outside, [*f"{dialect.delimiter}{dialect.quote}\r\n".encode()]).all())


def _is_bare(array: Any) -> bool:
    """Whether an Arrow column is all visible ASCII, and so needs no tidying."""
    characters = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    return bool(characters.min(initial=33) > 32 and characters.max(initial=33) < 127)


def _watched(lines: Iterable[str], dialect: Dialect, skipped: set[str]) -> Iterator[str]:
    """The same lines. If the parser will drop a space before a cell, it is added to `skipped`."""
    spaced, quote = dialect.delimiter + " ", dialect.quote or "\n"
    for line in lines:
        if not skipped and (spaced in line or line.startswith(" ")):
            unquoted = (dialect.delimiter + line).split(quote)[::2]
            skipped.update(" " for each in unquoted if spaced in each and spaced.strip(" "))
        yield line


def _strict_rows(layout: Layout, done: int, skipped: set[str]) -> Iterator[list[str]]:
    width, line = len(layout.names), 0
    with open_text(layout.path, layout.encoding) as text:
        lines = (each.lstrip("\ufeff").rstrip("\x1a") for each in islice(text, layout.skip, None))
        parsed = layout.dialect.records(_watched(lines, layout.dialect, skipped))
        records = (numbered for numbered in parsed if numbered[1])
        try:
            for index, (line, record) in enumerate(records):
                if index < done:
                    continue
                if len(record) == width:
                    yield record
                elif len(record) > width and not filled(record[width:]):
                    yield record[:width]
                elif filled(record):
                    raise _ragged(layout, line + layout.skip, record)
        except csv.Error as error:
            raise RsqlError(
                f"{layout.path.name!r} has a quote that is not closed properly, after line "
                f"{line + layout.skip:,}. Mend it or, if quotes are plain text in this file, set "
                "the read option quote (--quote) to ''."
            ) from error


def _ragged(layout: Layout, line: int, record: list[str]) -> RsqlError:
    shown = layout.dialect.delimiter.join(record)[:60]
    return RsqlError(
        f"Line {line:,} of {layout.path.name!r} has {plural(len(record), 'value')}, but the table "
        f"has {plural(len(layout.names), 'column')}: {shown!r}. Mend or remove that line. If the "
        f"delimiter is not {layout.dialect.delimiter!r}, set the read option delimiter "
        "(--delimiter); if the header is lower down, set skip (--skip)."
    )
