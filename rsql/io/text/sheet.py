"""What every text reader yields, and how a header is found among the first rows."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from rsql._util.checks import folded
from rsql.encoding.columns import Kind
from rsql.encoding.spelling import BLANKS, Spelling
from rsql.errors import RsqlError, first_line
from rsql.io.request import Request
from rsql.io.source import check_width
from rsql.io.text.guessing import MARKERS

BATCH_CELLS = 500_000
BATCH_CHARACTERS = 8_000_000
HEADER_ROWS = 50
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
ENCODING_BYTES = 1 << 22
# With more labels a column is an identifier, which no model reads.
MOST_OTHERS = 100_000


class Batch(dict[str, pl.Series]):
    """Column name to its `tidied` cells. `raw` has them as parsed, where they may differ, and
    `skipped` any blank that the parser itself dropped from some.

    A format with no header may bring new names in a later batch.
    """

    def __init__(
        self, cells: Mapping[str, pl.Series], raw: Mapping[str, pl.Series], skipped: str = ""
    ) -> None:
        super().__init__(cells)
        self.raw, self.skipped = raw, skipped

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.values())))

    def without(self, rows: Sequence[int]) -> "Batch":
        is_kept = ~pl.int_range(self.n_rows, eager=True).is_in(rows)
        cells, raw = ({k: v.filter(is_kept) for k, v in x.items()} for x in (self, self.raw))
        return Batch(cells, raw, self.skipped)


@dataclass
class Sheet:
    """One file's cells. `nominal`, `numeric`, `texts` and `ignored` (with a reason) are declared.

    `strings` have cells that are declared as text, in a format whose other cells have types; each
    with such a cell, if they are the fewer.
    `decimal` is the mark to assume where the numbers do not show it, or None if it is in doubt.
    """

    batches: Iterable[Batch] = ()
    notes: list[str] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)
    missing: tuple[str, ...] = ()
    nominal: set[str] = field(default_factory=set)
    numeric: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    strings: dict[str, str | None] = field(default_factory=dict)
    has_date_type: bool = True
    ignored: dict[str, str] = field(default_factory=dict)
    decimal: str | None = "."
    is_headerless: bool = False


def open_bytes(path: Path) -> IO[bytes]:
    suffix = path.suffix.lower()
    if suffix == ".zst":
        import pyarrow as pa

        return pa.input_stream(path, compression="zstd")  # type: ignore[no-any-return]
    opener: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}.get(suffix, open)
    return opener(path, "rb")  # type: ignore[no-any-return]


def encoding_of(path: Path) -> str:
    import chardet

    with _decoding(path, "text"), open_bytes(path) as file:
        start = file.read(ENCODING_BYTES)
    found = chardet.detect(start, include_encodings=ENCODINGS, max_bytes=len(start) + 1)["encoding"]
    if found is None:
        raise RsqlError(
            f"{path.name!r} does not look like text. Set the read option format (--format), or "
            "encoding (--encoding) if it is text."
        )
    return "utf-8" if found == "ascii" else found


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    encoding = encoding or encoding_of(path)
    with _decoding(path, encoding), io.TextIOWrapper(open_bytes(path), encoding) as text:
        yield text


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise RsqlError(
            f"{path.name!r} is not valid {encoding}. Set the read option encoding (--encoding), "
            "for example to 'cp1252' for a file saved on Windows."
        ) from error
    except (zlib.error, lzma.LZMAError, gzip.BadGzipFile, EOFError) as error:
        raise RsqlError(
            f"{path.name!r} is cut short or damaged: {first_line(error)}. Copy it again."
        ) from error


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _name(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def holds_anchor(row: Iterable[str], anchors: Collection[str]) -> bool:
    return not set(map(folded, anchors)).isdisjoint(map(folded, row))


def find_header(rows: Sequence[Sequence[str]], anchors: Collection[str]) -> int:
    """The header is the first row that names a wanted column, or else the first full row.

    A title above it has a single cell, or few.
    """
    usual = Counter(filter(None, map(filled, rows[:1000])))
    width = max(usual, key=lambda count: (usual[count], count), default=0)
    full = [i for i, row in enumerate(rows[:HEADER_ROWS]) if 2 * filled(row) > width]
    named = (i for i in full if holds_anchor(rows[i], anchors))
    return next(named, full[0] if full else 0)


def column_names(header: Sequence[str], request: Request, notes: list[str]) -> list[str]:
    """Blank names become `column3` and the like, and repeats get a number."""
    check_width(len(header))
    request.budget.for_columns(len(header))
    given = [_name(cell) for cell in header]
    names: dict[str, None] = {}
    reserved = set(given)
    request = request.among(reserved)
    for position, name in enumerate(given, 1):
        if name in names and (name in request.anchors or name in request.known):
            raise RsqlError(f"More than one column is named {name!r}. Rename or drop the repeats.")
        unique = name
        if not name or name in names:
            unique = f"{name}_{position}" if name else unnamed(position)
            while unique in reserved or unique in names:
                unique += "_"
            if name:
                notes.append(f"A second column named {name!r} is read as {unique!r}.")
        names[unique] = None
    return list(names)


def unnamed(position: int) -> str:
    return f"column{position}"


def tidied(raw: Mapping[str, pl.Series]) -> Batch:
    """Trimmed, with accents composed, and null where empty."""
    frame = pl.DataFrame({str(index): cells for index, cells in enumerate(raw.values())})
    frame = frame.select(pl.all().str.strip_chars(BLANKS).str.normalize("NFC").replace("", None))
    return Batch(dict(zip(raw, frame, strict=True)), raw)


def in_batches(rows: Iterable[Sequence[str | None]], names: Sequence[str]) -> Iterator[Batch]:
    """Rows of the right length, as columns. There is always a first batch, if an empty one."""
    rows, most = iter(rows), max(1, BATCH_CELLS // len(names))
    while True:
        chunk, characters = [], 0
        for row in islice(rows, most):
            chunk.append(row)
            if (characters := characters + sum(map(len, filter(None, row)))) > BATCH_CHARACTERS:
                break
        is_last = len(chunk) < most and characters <= BATCH_CHARACTERS
        columns = zip(*chunk, strict=True) if chunk else ([] for _ in names)
        raw = {
            name: pl.Series(cells, dtype=pl.String)
            for name, cells in zip(names, columns, strict=True)
        }
        chunk.clear()
        yield tidied(raw)
        if is_last:
            return


def strings_in(name: str, cells: Sequence[Any], request: Request) -> dict[str, str | None]:
    """For `Sheet.strings`, if typed cells have text among them that is no word for a gap."""
    gaps = {"", *MARKERS, *request.options.missing_values}
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip(BLANKS) not in gaps]
    if not texts:
        return {}
    typed = sum(not isinstance(cell, str | None) for cell in cells)
    return {name: texts[0] if typed > len(texts) else None}


def cell_text(cell: Any, decimal: str | None = None) -> str | None:
    """A typed cell as text that can be read only one way."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        digits = repr(cell).removesuffix(".0")
        if digits[-4:-3] == "." and "e" not in digits:
            digits += "0"  # 1.234 could be read as over a thousand, and 1.2340 cannot.
        return digits.replace(".", decimal or ".")
    return str(cell)


@dataclass
class Cleaning:
    """A record of what reading changed in a column's cells, for its `Spelling`."""

    padding: set[str] = field(default_factory=set)
    composed: dict[str, str] = field(default_factory=dict)
    has_gaps: bool = False

    def see(self, raw: pl.Series | None, cells: pl.Series) -> None:
        """`cells` are tidied, and `raw` is None if that changed nothing."""
        self.has_gaps |= cells.has_nulls()
        if raw is None or not (is_changed := raw != cells.fill_null("")).any():
            return
        raw, cells = raw.filter(is_changed), cells.filter(is_changed)
        ends = raw.str.replace(f"(?s)[^{BLANKS}](?:.*[^{BLANKS}])?", "")
        self.padding.update(*ends.unique())
        if len(self.composed) <= MOST_OTHERS:
            pairs = pl.DataFrame({"spelt": raw.str.strip_chars(BLANKS), "label": cells})
            self.composed.update(pairs.filter(pl.col("spelt") != pl.col("label")).unique().rows())

    def recorded(self, spelling: Spelling, kind: Kind, missing: list[str]) -> Spelling:
        """Labels are trimmed on every route, since tomorrow's file may be padded where this one is
        not. An empty cell is a gap to any program, unless it is quoted among text, or padded."""
        is_text = kind is Kind.TEXT
        padding = "".join(sorted(BLANKS if is_text else self.padding))
        empty = [""] if is_text or (self.has_gaps and padding) else []
        others = self.composed if is_text else {}
        gaps = tuple(dict.fromkeys([*missing, *empty]))
        return replace(
            spelling, missing=gaps, padding=padding, others=tuple(sorted(others.items()))
        )
