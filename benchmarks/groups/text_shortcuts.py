"""Each shortcut of the text readers, against the plain way to the same answer."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite

CSV_SHORTCUTS = {
    "arrow": "Arrow's CSV parser, against Python's alone",
    "bare_columns": "Leaving visible ASCII untrimmed, against trimming every cell",
    "early_types": "Typing each batch at once, against storing it and typing it last",
    "early_doubles": "Checking decimals by casting them, against matching patterns",
}
CLOCK_SHORTCUTS = {"clock_pattern": "One pattern for times of day, against a list of formats"}
# This one costs time. Polars refuses NaN and very long integers, takes the first of two equal
# keys, and names no line in its errors.
JSON_SHORTCUTS = {"standard_json": "Python's JSON parser, against Polars'"}


def run(suite: Suite) -> None:
    _compare(suite, CSV_SHORTCUTS, workloads.as_text, suite.rows(300_000))
    _compare(suite, CLOCK_SHORTCUTS, _as_times, suite.rows(300_000))
    _compare(suite, JSON_SHORTCUTS, _as_json_lines, suite.rows(100_000))


def _compare(suite: Suite, labels: dict[str, str], save: Callable[[Path], Path], rows: int) -> None:
    path, warm_up = save(workloads.mixed(rows)), save(workloads.mixed(workloads.WARM_UP_ROWS))
    ours = Job("text_shortcuts.read", path, warm_up=warm_up)
    ratios = []
    for shortcut, label in labels.items():
        plain = Job("text_shortcuts.read", path, {"without": shortcut}, warm_up)
        ratios.append(Ratio(f"{label}, {rows:,} rows", ours, plain, _same, faster=True))
    suite.compare(*ratios)


def _same(ours: object, theirs: object) -> None:
    answers.require(ours == theirs, theirs)


def _as_times(parquet: Path) -> Path:
    """A CSV of the class and three columns of timestamps."""
    path = parquet.with_suffix(".times.csv")
    if not path.exists():
        times = (pl.col("d0", "d1", "d2") * 1e15).cast(pl.Int64).cast(pl.Datetime("us"))
        frame = pl.read_parquet(parquet).select(times, workloads.TARGET)
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


def _as_json_lines(parquet: Path) -> Path:
    path = parquet.with_suffix(".jsonl")
    if not path.exists():
        pl.read_parquet(parquet).write_ndjson(path)
    return path
