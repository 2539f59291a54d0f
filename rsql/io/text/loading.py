"""From sheets of text to a typed source: in memory when small, else in temporary Parquet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from rsql import limits
from rsql._util.lazy import one_ahead
from rsql.encoding.columns import Column, Kind
from rsql.encoding.identifiers import FEWEST_ROWS
from rsql.encoding.spelling import Spelling
from rsql.errors import RsqlError, first_line, is_disk_full, listing, plural
from rsql.io.frames import polars_scan
from rsql.io.request import Request
from rsql.io.source import ParquetScan, Scan, Source, check_width
from rsql.io.text import numbers
from rsql.io.text.declared import read_arff, read_orange
from rsql.io.text.delimited import read_delimited
from rsql.io.text.guessing import Evidence, Reading
from rsql.io.text.json_lines import read_json_lines
from rsql.io.text.odd_rows import without_odd_rows
from rsql.io.text.sheet import Batch, Cleaning, Sheet, unnamed
from rsql.io.text.workbook import read_workbook
from rsql.io.workspace import Frame, Workspace, gathered
from rsql.memory import size_of_text

# How to read each of a batch's columns, in the order of the typed table.
Readings = Mapping[str, Reading]
_READERS = {"jsonl": read_json_lines, "xlsx": read_workbook, "arff": read_arff, "tab": read_orange}


def typed(text: pl.DataFrame, readings: Readings) -> pl.DataFrame:
    found = text.to_dict()
    nothing = pl.repeat(None, len(text), dtype=pl.String, eager=True)
    columns = (each.convert(found.get(key, nothing)) for key, each in readings.items())
    return pl.DataFrame({f"c{position}": values for position, values in enumerate(columns)})


@dataclass
class Spool:
    workspace: Workspace
    paths: list[str] = field(default_factory=list)
    _lengths: list[int] = field(default_factory=list)
    _types: list[object] = field(default_factory=list)

    def add(self, text: pl.DataFrame, readings: Readings) -> None:
        self.paths.append(self.workspace.new_path())
        self._lengths.append(len(text))
        types = _types(readings)
        # Shared where equal, since a wide table has many parts and many columns.
        self._types.append(self._types[-1] if self._types[-1:] == [types] else types)
        self._write(-1, text, readings)

    def finish(self, readings: Readings, again: Iterator[pl.DataFrame]) -> None:
        """Give every part these types. `again` yields the same batches from the start."""
        final = _types(readings)
        stale = {index for index, types in enumerate(self._types) if types != final}
        for index in range(max(stale, default=-1) + 1):
            text = next(again, None)
            if text is None or len(text) != self._lengths[index]:
                raise RsqlError("A file changed while it was being read. Try again, or use a copy.")
            if index in stale:
                self._write(index, text, readings)

    def parts(self) -> Iterator[pl.DataFrame]:
        return (pl.read_parquet(path, glob=False, hive_partitioning=False) for path in self.paths)

    def _write(self, index: int, text: pl.DataFrame, readings: Readings) -> None:
        typed(text, readings).write_parquet(self.paths[index], compression="lz4")


def _types(readings: Readings) -> object:
    return [(key, each.kind, each.spelling) for key, each in readings.items()]


def read_sheet(
    format_name: str,
    path: Path,
    request: Request,
    partition: Mapping[str, str | None],
    reads_ahead: bool,
) -> Sheet:
    if format_name in _READERS:
        sheet = _READERS[format_name](path, request)
    else:
        sheet = read_delimited(path, request, format_name)
        sheet.batches = without_odd_rows(sheet.batches, sheet.notes)
        if reads_ahead:  # The other readers add to their sheets as they go.
            sheet.batches = one_ahead(sheet.batches)
    if partition:
        sheet.batches = (_with_partition(batch, partition) for batch in sheet.batches)
    return sheet


def _with_partition(batch: Batch, partition: Mapping[str, str | None]) -> Batch:
    keys = {
        k: pl.repeat(v, batch.n_rows, dtype=pl.String, eager=True) for k, v in partition.items()
    }
    return Batch(batch | keys | batch, batch.raw, batch.skipped)


def load(sheets: Callable[[], Iterable[Sheet]], request: Request, workspace: Workspace) -> Source:
    """`sheets` opens the files afresh each time."""
    loader = _Loader(request, Spool(workspace))
    try:
        for sheet in sheets():
            loader.add(sheet)
        return loader.finish(sheets)
    except pl.exceptions.PolarsError as error:
        if request.options.date_format is None or is_disk_full(error):
            raise
        raise RsqlError(
            f"date_format={request.options.date_format!r} cannot be used: {first_line(error)} "
            "Write it like '%d/%m/%Y'."
        ) from error


def _numbers_among(texts: Iterable[str]) -> list[float]:
    return Spelling(missing=tuple(texts)).missing_numbers


@dataclass
class _Loader:
    """A batch's columns are keyed by their place in `evidence`."""

    request: Request
    spool: Spool
    own: Request = Request()  # These go by the file's own names.
    matched: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    evidence: dict[str, Evidence] = field(default_factory=dict)
    cleanings: dict[str, Cleaning] = field(default_factory=lambda: defaultdict(Cleaning))
    sheets: list[Sheet] = field(default_factory=list)
    names_seen: set[frozenset[str]] = field(default_factory=set)
    held: list[pl.DataFrame] = field(default_factory=list)
    occupied: set[str] = field(default_factory=set)
    rows: int = 0
    text_bytes: float = 0
    repeated_headers: int = 0

    def add(self, sheet: Sheet) -> None:
        self.sheets.append(sheet)
        names: set[str] = set()
        earlier_rows = self.rows
        for batch in sheet.batches:
            names.update(batch)
            if not self.evidence.keys() >= batch.keys():
                self.own = self.request.among([*dict.fromkeys([*self.evidence, *batch])])
            for name, cells in batch.items():
                if name not in self.evidence:
                    self.evidence[name] = self._evidence(name, sheet)
                if name in sheet.strings:
                    self.evidence[name].declare_text(sheet.strings[name], not sheet.has_date_type)
                self.cleanings[name].see(batch.raw.get(name), cells)
                self.cleanings[name].padding.update(batch.skipped)
            check_width(len(self.evidence))
            text, echoes = self._clean(batch, sheet)
            if len(text) and self.rows == earlier_rows:
                self._find_index(sheet, text.to_series())
            self.rows += len(text)
            self.text_bytes += text.estimated_size()
            self.repeated_headers += echoes
            self._take(list(batch), text)
        self.names_seen.add(frozenset(names))

    def _find_index(self, sheet: Sheet, cells: pl.Series) -> None:
        """`cells` are the first of the first column."""
        name = next(iter(self.evidence))
        is_unnamed = name in (unnamed(1), "Unnamed: 0") and not sheet.is_headerless
        is_distinct = is_unnamed and cells.n_unique() == len(cells) >= FEWEST_ROWS
        if is_distinct and cells.str.contains(r"^\d+$").all(ignore_nulls=False):
            sheet.ignored[name] = "an index: it has no name, and no value twice"

    def _take(self, names: Sequence[str], text: pl.DataFrame) -> None:
        """Hold a batch while the table is small, and from then on spool it."""
        seen = []
        for name, values in zip(names, text, strict=True):
            seen.append(self.evidence[name].see(values))
            if values.null_count() < len(values):
                self.occupied.add(name)
        if self._is_small and self._fits_in_memory:
            self.held.append(text)
            return
        self.request.budget.for_columns(len(self.evidence), spooled=True)
        readings = self._readings()
        for part in (*self.held, pl.DataFrame(seen)):
            self.spool.add(part, readings)
        self.held.clear()

    def _evidence(self, name: str, sheet: Sheet) -> Evidence:
        options, known = self.request.options, self.own.known.get(name)
        wanted, is_numeric = None, name in self.own.numeric
        if known:
            wanted = Kind.FLOAT if known.kind is Kind.DURATION else known.kind
        elif name in sheet.numeric:
            wanted = Kind.FLOAT
        elif (name in sheet.nominal or name in sheet.texts) and not is_numeric:
            wanted = Kind.TEXT
        is_target = name in self.own.anchors and not known
        is_label = name in self.own.categorical and wanted is None
        marks = {options.decimal} if options.decimal else set(numbers.MARKS)
        return Evidence(name, wanted, marks, options.date_format, is_numeric, is_label, is_target)

    def _missing(self, name: str) -> tuple[str, ...]:
        known = self.own.known.get(name)
        stored = known.spelling.missing if known and known.spelling else ()
        return tuple(dict.fromkeys([*self.request.options.missing_values, *filter(None, stored)]))

    def _clean(self, batch: Batch, sheet: Sheet) -> tuple[pl.DataFrame, int]:
        """Blank the missing values, and drop rows that are empty or repeat the header. Also says
        how many do repeat it."""
        positions = {name: str(index) for index, name in enumerate(self.evidence)}
        frame = pl.DataFrame({positions[name]: cells for name, cells in batch.items()})
        repeats = 0
        if all(cells.has_nulls() for cells in frame):
            frame = frame.filter(~pl.all_horizontal(pl.all().is_null()))
        if len(batch) > 1 and (frame.to_series() == next(iter(batch))).any():
            echoes = pl.all_horizontal(pl.col(positions[name]).eq_missing(name) for name in batch)
            repeats = frame.select(echoes.sum()).item()
            frame = frame.filter(~echoes)
        blanked = []
        for name, cells in zip(batch, frame, strict=True):
            if markers := (*sheet.missing, *self._missing(name)):
                is_gap = is_alike = cells.is_in(markers)
                if gaps := _numbers_among(markers):
                    is_alike = is_gap | cells.cast(pl.Float64, strict=False).is_in(gaps)
                self.matched[name].update(cells.filter(is_alike).unique())
                blanked.append(cells.set(is_gap, None))
        return frame.with_columns(blanked), repeats

    @property
    def _is_small(self) -> bool:
        cells = self.rows * len(self.evidence)
        is_short = self.text_bytes <= size_of_text(limits.HELD_TEXT_BYTES, cells)
        return is_short and self.rows <= limits.HELD_ROWS and cells <= limits.HELD_CELLS // 2

    @property
    def _fits_in_memory(self) -> bool:
        size = size_of_text(self.text_bytes, self.rows * len(self.evidence))
        return size <= self.request.budget.text and not self.spool.paths

    def finish(self, sheets: Callable[[], Iterable[Sheet]]) -> Source:
        readings, workspace, names = self._readings(), self.spool.workspace, list(self.evidence)
        by_name = {names[int(key)]: each for key, each in readings.items()}
        columns = [
            Column(name, position, each.dtype, each.kind, self._spelling(name, each))
            for position, (name, each) in enumerate(by_name.items())
        ]
        check_width(len(columns))
        frame: Frame | None = None
        if self.spool.paths:
            again = (self._clean(b, sheet)[0] for sheet in sheets() for b in sheet.batches)
            self.spool.finish(readings, again)
            scan: Scan = ParquetScan(self.spool.paths)
            if self._is_small:
                frame = gathered(self.spool.parts(), workspace.budget.rows)
        else:
            frame = pl.concat([typed(text, readings) for text in self.held])
            scan = polars_scan(frame, columns)
        return Source(
            columns,
            workspace,
            scan,
            frame,
            notes=self._notes(by_name),
            column_notes=self._column_notes(by_name),
            risks=[*dict.fromkeys(risk for sheet in self.sheets for risk in sheet.risks)],
            nominal={name for sheet in self.sheets for name in sheet.nominal},
            ignored={name: why for sheet in self.sheets for name, why in sheet.ignored.items()},
            problems={name: each.problem for name, each in by_name.items() if each.problem},
            is_text=True,
            is_headerless=any(sheet.is_headerless for sheet in self.sheets),
        )

    def _column_notes(self, readings: Mapping[str, Reading]) -> dict[str, str]:
        said = {n: [r.note, self.evidence[n].merged_spellings(r)] for n, r in readings.items()}
        return {name: " ".join(filter(None, notes)) for name, notes in said.items() if any(notes)}

    def _spelling(self, name: str, reading: Reading) -> Spelling:
        declared = [marker for sheet in self.sheets for marker in sheet.missing]
        markers = [] if reading.kind is Kind.TEXT else sorted(self.evidence[name].markers)
        missing = [*self._missing(name), *declared, *markers]
        return self.cleanings[name].recorded(reading.spelling, reading.kind, missing)

    def _readings(self) -> Readings:
        marks = {each.shown_mark for each in self.evidence.values() if each.shown_mark}
        formats = {each.shown_format for each in self.evidence.values() if each.shown_format}
        usual = "." if all(sheet.decimal for sheet in self.sheets) else None
        readings = {}
        for index, (name, evidence) in enumerate(self.evidence.items()):
            known = self.own.known.get(name)
            # A delimiter at the end of each line makes a column with no name and no values.
            if name == unnamed(index + 1) and name not in self.occupied and not known:
                continue
            spelling = known.spelling if known else None
            stored_marks = [spelling.decimal] if spelling and spelling.decimal else []
            stored_formats = [spelling.date_format] if spelling and spelling.date_format else []
            reading = evidence.verdict({*marks, *stored_marks}, usual, {*formats, *stored_formats})
            readings[str(index)] = replace(reading, gaps=_numbers_among(self._missing(name)))
        return readings

    def _notes(self, readings: Mapping[str, Reading]) -> list[str]:
        notes = [note for sheet in self.sheets for note in sheet.notes]
        everywhere = frozenset(self.evidence).intersection(*self.names_seen)
        absent = [name for name in self.evidence if name not in everywhere]
        if absent:
            notes.append(f"Some files lack {listing(absent)}; there the values count as missing.")
        idle = set(filter(None, self.request.options.missing_values))
        for name, reading in readings.items():
            found = self.matched[name]
            alike = set(_numbers_among(found) if reading.kind.is_number else ())
            idle -= {x for x in idle if x in found or alike & {*_numbers_among([x])}}
        if idle and not self.request.known:
            notes.append(
                f"No cell is {listing(sorted(idle))}, of missing_values. Check the spelling."
            )
        if self.repeated_headers:
            notes.append(f"Skipped {plural(self.repeated_headers, 'line')} repeating the header.")
        return list(dict.fromkeys(notes))
