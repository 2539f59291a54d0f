"""Reading text with all of rsql's shortcuts, or with one of them replaced by the plain way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

import rsql
from benchmarks.jobs import TARGET
from rsql.io.text import dates, delimited, json_lines, loading
from rsql.io.text.guessing import Evidence
from rsql.io.text.loading import Readings, Spool, typed
from rsql.io.text.sheet import Batch, tidied

_CLOCKS = ("%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S%.f %p")


def read(path: str, without: str | None = None) -> dict[str, Any]:
    """The columns' kinds, and the counts of their values by class."""
    plain_way = patch.object(*_PLAIN_WAYS[without]) if without else nullcontext()
    with plain_way, rsql.table(path, TARGET) as table:
        return {"columns": table.columns().write_json(), "counts": table.counts().write_json()}


class _TextSpool(Spool):
    """Stores every batch as it comes, and types it once the whole file has been seen."""

    def add(self, text: pl.DataFrame, readings: Readings) -> None:
        self.paths.append(self.workspace.new_path())
        text.write_ipc(self.paths[-1])

    def finish(self, readings: Readings, again: Iterator[pl.DataFrame]) -> None:
        for index, path in enumerate(self.paths):
            self.paths[index] = self.workspace.new_path()
            typed(pl.read_ipc(path), readings).write_parquet(self.paths[index], compression="lz4")


def _see_as_text(evidence: Evidence, values: pl.Series) -> pl.Series:
    evidence._see(values)
    return values


def _parse_by_formats(values: pl.Series, date_format: str) -> pl.Series:
    """Covers fewer spellings than the pattern does, which favours this side."""
    times = ("", *map("".join, product(("T", " "), _CLOCKS, ("", " %#z"))))
    attempts = (
        pl.first().str.to_datetime(date_format + time, time_unit="us", strict=False)
        for time in times
    )
    first_fit = pl.coalesce(each.dt.replace_time_zone(None) for each in attempts)
    return values.to_frame().select(first_fit).to_series()


def _json_by_polars(path: Path, *_: object) -> Iterator[Batch]:
    names = pl.scan_ndjson(path, infer_schema_length=None).collect_schema().names()
    yield tidied(pl.read_ndjson(path, schema=dict.fromkeys(names, pl.String)).to_dict())


_PLAIN_WAYS: dict[str, tuple[Any, str, Any]] = {
    "arrow": (delimited, "SMALL_FILE_BYTES", float("inf")),
    "bare_columns": (delimited, "_is_bare", lambda array: False),
    "early_types": (loading, "Spool", _TextSpool),
    "early_doubles": (Evidence, "see", _see_as_text),
    "clock_pattern": (dates, "parse", _parse_by_formats),
    "standard_json": (json_lines, "_batches", _json_by_polars),
}
