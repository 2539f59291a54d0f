"""DuckDB reads the files of a dataset or a LazyFrame only where that gives the same rows."""

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import rsql
from rsql.io.source import ParquetScan

ROWS = pa.table(
    {
        "x": [n % 7 for n in range(60)],
        "class": ["a" if n % 7 < 3 or n % 11 == 0 else "b" for n in range(60)],
        "year": pa.array([2020 + n % 3 for n in range(60)], pa.int32()),
        "code": [("007", "7", None)[n % 4 % 3] for n in range(60)],
    }
)


def one_file(folder, rows=ROWS):
    pq.write_table(rows, folder / "rows.parquet", row_group_size=20)
    return ds.dataset(folder / "rows.parquet")


def partitioned(folder, flavor):
    scheme = ds.partitioning(
        ROWS.select(["year", "code"][: 1 + bool(flavor)]).schema, flavor=flavor
    )
    ds.write_dataset(ROWS, folder / "set", format="parquet", partitioning=scheme)
    return ds.dataset(folder / "set", partitioning=scheme)


def some_row_groups(folder):
    whole = one_file(folder)
    fragments = next(whole.get_fragments()).split_by_row_group()[1:]
    return ds.FileSystemDataset(fragments, whole.schema, whole.format, whole.filesystem)


DATASETS = {
    "one file": (one_file, True),
    "hive folders": (lambda d: partitioned(d, "hive"), True),
    "plain folders": (lambda d: partitioned(d, None), True),
    "a filter": (lambda d: one_file(d).filter(ds.field("x") > 1), False),
    "some row groups": (some_row_groups, False),
    "some columns": (lambda d: ds.dataset(one_file(d).files, ROWS.select([3, 1]).schema), False),
    "a cast": (
        lambda d: ds.dataset(one_file(d).files, ROWS.schema.set(0, pa.field("x", pa.string()))),
        False,
    ),
    "durations": (
        lambda d: one_file(d, ROWS.append_column("wait", ROWS["x"].cast(pa.duration("s")))),
        False,
    ),
}


@pytest.mark.parametrize("kind", DATASETS)
@pytest.mark.cases(quick=3)
def test_a_dataset_gives_the_rows_that_arrow_reads(kind, tmp_path):
    make, is_read_as_files = DATASETS[kind]
    dataset = make(tmp_path)
    table, plain = rsql.table(dataset, "class"), rsql.table(dataset.to_table(), "class")
    assert isinstance(table._dataset.source.scan, ParquetScan) == is_read_as_files
    assert table.counts().equals(plain.counts())
    model = plain.fit(classifier="likelihood", selection="all")
    found, wanted = model.predict(dataset).read_all(), model.predict(dataset.to_table())
    kept = [name for name in wanted.column_names if name != "wait"]
    found, wanted = (pl.DataFrame(each.select(kept)).sort(kept) for each in (found, wanted))
    assert found.schema == wanted.schema
    assert found.equals(wanted)


SCANS = {
    "plain": (pl.scan_parquet, True),
    "some rows": (lambda path: pl.scan_parquet(path, n_rows=40), False),
    "a row index": (
        lambda path: pl.scan_parquet(path, row_index_name="n", row_index_offset=500),
        False,
    ),
    "twice": (lambda path: pl.scan_parquet([path, path]), False),
    "a filter": (lambda path: pl.scan_parquet(path).filter(pl.col("x") > 1), False),
    "a new value": (lambda path: pl.scan_parquet(path).with_columns(pl.col("x") // 2), False),
}


@pytest.mark.parametrize("kind", SCANS)
def test_a_lazy_frame_gives_the_rows_that_polars_reads(kind, tmp_path):
    scan, is_read_as_files = SCANS[kind]
    lazy = scan(one_file(tmp_path).files[0])
    table, plain = rsql.table(lazy, "class"), rsql.table(lazy.collect(), "class")
    assert isinstance(table._dataset.source.scan, ParquetScan) == is_read_as_files
    assert table.counts().equals(plain.counts())
    model = plain.fit(classifier="likelihood", selection="all")
    assert model.predict(lazy).collect().equals(model.predict(lazy.collect()))
