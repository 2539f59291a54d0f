"""Seeded synthetic tables for the benchmarks, written to Parquet in chunks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.jobs import TARGET, events_of

PLANTED = ["i3", "i5", "t4", "t5", "d0"]
NARROW_PLANTED = ["i2", "i3", "i5", "t4", "t5"]
EVENTS_PLANTED = [
    "count(events, 30 days)",
    "sum(events.amount, 90 days)",
    "days_since_last(events)",
]
VOCABULARY = [
    "".join(letters) for letters in islice(product("bdfgklmnprstvz", "aeiou", repeat=3), 20_000)
]
NOTES_PLANTED = VOCABULARY[10:160:5]
CARDINALITIES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
CHUNK_ROWS = 500_000
SHOPS = 40_000
# More than rsql holds in memory, so that warming up imports all that the job will use.
WARM_UP_ROWS = 25_000
FOLDER = Path(os.environ.get("RSQL_WORKLOADS", Path(tempfile.gettempdir()) / "rsql-workloads"))


def mixed(rows: int) -> Path:
    """Ten integer, ten text and ten uniform columns; the class is a function of `PLANTED`.

    It is 2 where none of the five is at its lowest, and otherwise says whether their sum is high.
    """
    return cached(f"mixed-{rows}", lambda: mixed_chunks(rows))


def summed(rows: int, noise: float = 0) -> Path:
    """`mixed` with the class saying whether the sum of `PLANTED` is low, middling or high.

    No single value rules a class out, so RSReduct's first heuristic sees no signal.
    """
    name = f"summed-{rows}" + (f"-{round(100 * noise)}" if noise else "")
    return cached(name, lambda: mixed_chunks(rows, noise=noise, by_sum=True))


def narrow(rows: int) -> Path:
    """`mixed` without the doubles, so that a billion rows fit a disk. `NARROW_PLANTED` decide."""
    return cached(f"narrow-{rows}", lambda: mixed_chunks(rows, has_doubles=False))


def spread(rows: int, seed: int = 0) -> Path:
    """`mixed`'s columns, and two classes whose log-odds all thirty of them move."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(seed + 1)
        for table in mixed_chunks(rows, seed=3 * seed):
            columns = pl.DataFrame(table).drop(TARGET)
            numbers = columns.with_columns(pl.col(pl.String).str.slice(1).cast(pl.Int64))
            total = numbers.select(pl.all() / pl.all().max() - 0.5).sum_horizontal().to_numpy()
            classes = (random.logistic(size=len(table)) < total).astype(np.int64)
            yield table.drop_columns(TARGET).append_column(TARGET, labels("c", classes, 2))

    return cached(f"spread-{rows}-{seed}", chunks)


def noisy(rows: int) -> Path:
    """`mixed` with 5% of the classes redrawn, so that its exact reduct is nearly a key."""
    return cached(f"noisy-{rows}", lambda: mixed_chunks(rows, noise=0.05))


def skewed(rows: int) -> Path:
    """`mixed` with log-normal doubles, which `binning="auto"` cuts by quantiles."""
    return cached(f"skewed-{rows}", lambda: mixed_chunks(rows, log_normal=True))


def shops(rows: int) -> Path:
    """A text column of 40,000 shops and three normal numbers. `log_odds` is the truth: their
    effects' sum, from which the class is drawn."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        effects = random.normal(0, 0.7, SHOPS)
        for start in range(0, rows, CHUNK_ROWS):
            size = min(CHUNK_ROWS, rows - start)
            shop, numbers = random.integers(0, SHOPS, size), random.normal(size=(3, size))
            log_odds = effects[shop] + numbers.sum(axis=0)
            classes = (random.logistic(size=size) < log_odds).astype(np.int64)
            columns = {
                "shop": labels("s", shop, SHOPS),
                **{f"x{i}": x for i, x in enumerate(numbers)},
            }
            yield pa.table({**columns, "log_odds": log_odds, TARGET: labels("c", classes, 2)})

    return cached(f"shops-{rows}", chunks)


def events(rows: int) -> Path:
    """Each row has a key, an `as_of` in one of 12 months, and 50 rows in `events_of` it: over two
    years, in no order. The class follows `EVENTS_PLANTED`."""
    first, each = np.datetime64("2024-01-01", "us"), 50
    day, path = np.timedelta64(1, "D"), FOLDER / f"events-{rows}.parquet"
    mains: list[pa.Table] = []

    def related() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        for start in range(0, rows, CHUNK_ROWS // each):
            size = min(CHUNK_ROWS // each, rows - start)
            months = np.datetime64("2025-01") + random.integers(0, 12, size)
            as_of, seconds = (
                months.astype("datetime64[us]"),
                random.integers(0, 730 * 86_400, (size, each)),
            )
            times = first + seconds.astype("timedelta64[s]")
            amounts, ages = (
                random.lognormal(3, 1, times.shape).round(2),
                (as_of[:, None] - times) / day,
            )
            ages[ages <= 0] = np.inf
            count, spent = (ages <= 30).sum(axis=1), (amounts * (ages <= 90)).sum(axis=1)
            log_odds = (
                0.5 * count + 0.006 * spent.clip(0, 600) - 0.05 * ages.min(axis=1).clip(0, 60)
            )
            classes = (random.logistic(size=size) < log_odds - 1.5).astype(np.int64)
            keys, order = np.arange(start, start + size), random.permutation(size * each)
            own = {"key": keys, "as_of": as_of.astype("datetime64[D]")}
            mains.append(pa.table({**own, TARGET: labels("c", classes, 2)}))
            yield pa.table(
                {
                    "key": np.repeat(keys, each)[order],
                    "at": times.ravel()[order],
                    "amount": amounts.ravel()[order],
                    "items": random.integers(1, 10, len(order)),
                    "score": random.normal(size=len(order)).round(3),
                    "channel": labels("v", random.integers(0, 4, len(order)), 4),
                    "kind": labels("v", random.integers(0, 20, len(order)), 20),
                }
            )

    if not path.exists():
        events_of(path).unlink(missing_ok=True)
        cached(events_of(path).stem, related)
    return cached(path.stem, lambda: iter([pa.concat_tables(mains)]))


def notes(rows: int) -> Path:
    """A time, and a text of 5 to 40 words by Zipf's law. `NOTES_PLANTED` and the hour move the
    class."""

    def chunks() -> Iterator[pa.Table]:
        random, words = np.random.default_rng(0), pl.Series(VOCABULARY)
        shares, effects = 1 / np.arange(1, len(words) + 1), np.resize([1.0, -1.0], 30)
        for start in range(0, rows, CHUNK_ROWS):
            size = min(CHUNK_ROWS, rows - start)
            owners = np.repeat(np.arange(size), random.integers(5, 41, size))
            drawn = random.choice(len(words), len(owners), p=shares / shares.sum())
            listed = pl.DataFrame({"row": owners, "note": words.gather(drawn)})
            listed = listed.group_by("row", maintain_order=True).agg("note")["note"]
            seconds = random.integers(0, 365 * 86_400, size)
            log_odds = np.sin(seconds // 3600 % 24 * np.pi / 12) + sum(
                effect * listed.list.contains(word).to_numpy()
                for word, effect in zip(NOTES_PLANTED, effects, strict=True)
            )
            classes = (random.logistic(size=size) < log_odds).astype(np.int64)
            at = np.datetime64("2025-01-01", "us") + seconds.astype("timedelta64[s]")
            note = listed.list.join(" ").to_arrow().cast(pa.string())
            yield pa.table({"at": at, "note": note, TARGET: labels("c", classes, 2)})

    return cached(f"notes-{rows}", chunks)


def wide(columns: int = 5_000, rows: int = 2_000) -> Path:
    """Uniform doubles; the class depends on the first three."""

    def chunks() -> Iterator[pa.Table]:
        random = np.random.default_rng(0)
        step = max(1, 50_000_000 // columns)
        for start in range(0, rows, step):
            values = random.random((columns, min(step, rows - start)))
            table = {f"x{index}": column for index, column in enumerate(values)}
            classes = values[:3].sum(axis=0).astype(np.int64)
            yield pa.table({**table, TARGET: labels("c", classes, 3)})

    return cached(f"wide-{columns}-{rows}", chunks)


def as_text(parquet: Path, suffix: str = ".csv") -> Path:
    """The same rows as `.csv` or `.tsv`."""
    path, partial = parquet.with_suffix(suffix), parquet.with_suffix(".partial")
    if not path.exists():
        options = csv.WriteOptions(delimiter={".csv": ",", ".tsv": "\t"}[suffix])
        source = pq.ParquetFile(parquet)
        with csv.CSVWriter(partial, source.schema_arrow, write_options=options) as writer:
            for batch in source.iter_batches():
                writer.write(batch)
        partial.rename(path)
    return path


def mixed_chunks(
    rows: int,
    *,
    noise: float = 0,
    log_normal: bool = False,
    by_sum: bool = False,
    has_doubles: bool = True,
    seed: int = 0,
) -> Iterator[pa.Table]:
    random = np.random.default_rng(seed)
    for start in range(0, rows, CHUNK_ROWS):
        size = min(CHUNK_ROWS, rows - start)
        integers = {f"i{k}": random.integers(0, k, size) for k in CARDINALITIES}
        texts = {k: random.integers(0, k, size) for k in CARDINALITIES}
        doubles = random.random((10 * has_doubles, size))
        # Fixed extremes put an equal-width edge at 0.5, so that the bins decide the class.
        doubles[:, :2] = [0, 1]
        fifth = doubles[0] >= 0.5 if has_doubles else integers["i2"]
        planted = [integers["i3"], integers["i5"], texts[4], texts[5], 2 * fifth]
        total = np.sum(planted, axis=0)
        if by_sum:
            # The sum runs from 0 to 15, and one value moves either end by 4 at most.
            classes = np.digitize(total, [7, 9])
        else:
            classes = np.where(np.all(planted, axis=0), 2, total >= 7)
        redrawn = random.random(size) < noise
        classes[redrawn] = random.integers(0, 3, redrawn.sum())
        if log_normal:
            doubles[1:] = random.lognormal(0, 1, (9, size))
            doubles[0] = np.exp(np.abs(random.normal(0, 1, size)) * np.sign(doubles[0] - 0.5))
        yield pa.table(
            {
                **integers,
                **{f"t{k}": labels("v", codes, k) for k, codes in texts.items()},
                **{f"d{index}": column for index, column in enumerate(doubles)},
                TARGET: labels("c", classes, 3),
            }
        )


def labels(prefix: str, codes: np.ndarray, count: int) -> pa.Array:
    return pa.array([f"{prefix}{code}" for code in range(count)]).take(codes)


def cached(name: str, chunks: Callable[[], Iterator[pa.Table]], group_rows: int = 125_000) -> Path:
    path = FOLDER / f"{name}.parquet"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        tables = chunks()
        first = next(tables)
        with pq.ParquetWriter(partial, first.schema) as writer:
            writer.write_table(first, row_group_size=group_rows)
            for table in tables:
                writer.write_table(table, row_group_size=group_rows)
        partial.rename(path)
    return path
