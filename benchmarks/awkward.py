"""Seeded tables whose shape, and not their size, makes them dear."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.jobs import TARGET
from benchmarks.workloads import cached, labels


def many_values(rows: int, values: int) -> Path:
    """Five text columns that each draw from so many values, and a random class."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        columns = {f"t{i}": labels("v", random.integers(0, values, rows), values) for i in range(5)}
        yield pa.table({**columns, TARGET: labels("c", random.integers(0, 2, rows), 2)})

    return cached(f"values-{values}-{rows}", chunks)


def normal(rows: int, columns: int) -> Path:
    """Standard normal columns. The class is the sign of the first plus standard normal noise.
    A shorter table is the start of a longer one."""

    def chunks() -> Iterator[pa.Table]:
        noise, *values = np.random.default_rng(0).normal(size=(rows, columns + 1)).T.copy()
        classes = labels("c", (values[0] + noise > 0).astype(np.int64), 2)
        yield pa.table({**{f"x{i}": each for i, each in enumerate(values)}, TARGET: classes})

    return cached(f"normal-{columns}-{rows}", chunks)


def in_files(parquet: Path, rows: int) -> Path:
    """The same table as a folder of files with so many rows each."""
    folder, partial = parquet.with_suffix(f".by-{rows}"), parquet.with_suffix(".partial-files")
    if not folder.exists():
        partial.mkdir(exist_ok=True)
        table = pq.read_table(parquet)
        for start in range(0, len(table), rows):
            pq.write_table(table.slice(start, rows), partial / f"{start:09}.parquet")
        partial.rename(folder)
    return folder


def digits(rows: int, columns: int) -> Path:
    """Random digits, and a random class."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        table = {f"x{i}": each for i, each in enumerate(random.integers(0, 10, (columns, rows)))}
        yield pa.table({**table, TARGET: labels("c", random.integers(0, 2, rows), 2)})

    return cached(f"digits-{columns}-{rows}", chunks)


def long_text(rows: int, repeats: int) -> Path:
    """`x` is the row's number modulo 7, and `t` that number in five digits, so many times over."""

    def chunks() -> Iterator[pa.Table]:
        for start in range(0, rows, 1_000):
            numbers = np.arange(start, min(start + 1_000, rows))
            texts = [f"{number:05}" * repeats for number in numbers]
            yield pa.table({"x": numbers % 7, "t": texts, TARGET: labels("c", numbers % 2, 2)})

    return cached(f"long-{repeats}-{rows}", chunks, group_rows=1_000)


def long_labels(rows: int, values: int, repeats: int) -> Path:
    """`t` is one of so many numbers in five digits, so many times over. It tells the class."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        for start in range(0, rows, 1_000):
            numbers, others = random.integers(0, values, (2, min(1_000, rows - start)))
            texts = [f"{number:05}" * repeats for number in numbers]
            yield pa.table({"x": others % 7, "t": texts, TARGET: labels("c", numbers % 2, 2)})

    return cached(f"labels-{values}-{repeats}-{rows}", chunks, group_rows=1_000)


def many_classes(rows: int, classes: int) -> Path:
    """Twenty standard normal columns. The class is a quantile of the first plus as much noise."""

    def chunks() -> Iterator[pa.Table]:
        noise, *values = np.random.default_rng(0).normal(size=(21, rows))
        ranks = (values[0] + noise).argsort().argsort() * classes // rows
        columns = {f"x{i}": each for i, each in enumerate(values)}
        yield pa.table({**columns, TARGET: labels("c", ranks, classes)})

    return cached(f"classes-{classes}-{rows}", chunks)
