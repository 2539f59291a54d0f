"""The public tables, read in place from the folder `data` of RSQL_SHARED."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import rsql
from benchmarks.job import ROOT
from benchmarks.suite import Unavailable

FOLDER = Path(os.environ.get("RSQL_SHARED", ROOT.parent / "shared")) / "data"


def file(name: str) -> Path:
    if not (FOLDER / name).exists():
        raise Unavailable(f"no {name} in {FOLDER}; set RSQL_SHARED to the folder above it")
    return FOLDER / name


def catalogue() -> dict[str, dict[str, Any]]:
    return json.loads(file("datasets.json").read_text())


class Split(NamedTuple):
    """A real table's rows to learn from and to test on. The last column is `target`."""

    train: pl.DataFrame
    test: pl.DataFrame
    task: str


def real_names() -> list[str]:
    return list(json.loads(file("real/index.json").read_text()))


def ordinary_names() -> list[str]:
    """The real tables, and then six more on which the learner was not developed."""
    rich = json.loads(file("rich/index.json").read_text())
    return [*real_names(), *(name for name, entry in rich.items() if entry["kind"] == "ordinary")]


def _entry(name: str) -> tuple[Path, dict[str, Any]]:
    folder = "real" if name in real_names() else "rich"
    entry = json.loads(file(f"{folder}/index.json").read_text())[name]
    return file(f"{folder}/{entry['file']}"), entry


def path_and_task(name: str) -> tuple[Path, str]:
    path, entry = _entry(name)
    return path, entry["task"]


def _table(name: str) -> tuple[pl.DataFrame, dict[str, Any]]:
    path, entry = _entry(name)
    return pl.read_parquet(path), entry


def split(name: str) -> Split:
    """At most 60,000 shuffled rows, of which the last quarter is held out."""
    frame, entry = _table(name)
    frame = frame.drop(entry.get("weight_column", []))  # a sampling weight is no attribute
    frame = frame[np.random.default_rng(0).permutation(len(frame))[:60_000]]
    cut = len(frame) - len(frame) // 4
    return Split(frame[:cut], frame[cut:], entry["task"])


def rich_split(name: str) -> Split:
    """The last quarter is held out: in order of time if the table has one, and else shuffled."""
    frame, entry = _table(name)
    if time := entry.get("time_column"):
        frame = frame.sort(time, maintain_order=True)
    else:
        frame = frame[np.random.default_rng(0).permutation(len(frame))]
    cut = len(frame) - len(frame) // 4
    return Split(frame[:cut], frame[cut:], entry["task"])


def later_split(name: str, most: int = 40_000) -> tuple[Split, str]:
    """So many rows at most, in order of the table's time, which is second. The last quarter is
    held out."""
    frame, entry = _table(name)
    frame = frame[np.random.default_rng(0).permutation(len(frame))[:most]]
    frame, cut = frame.sort(entry["time_column"], maintain_order=True), len(frame) - len(frame) // 4
    return Split(frame[:cut], frame[cut:], entry["task"]), entry["time_column"]


def related_tables(name: str) -> dict[str, rsql.Related]:
    entry = json.loads(file("rich/index.json").read_text())[name]
    return {
        table: rsql.Related(file(f"rich/{own['file']}"), own["key"], own["time_column"])
        for table, own in entry["children"].items()
    }
