"""A set of files is read as its writer meant it."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rsql
from tests.io.test_cells import SORTED, says, values
from tests.tables import alternating

ROWS = alternating(x=["p", "q"] * 20)
WRITERS = {
    "parquet": "write_parquet",
    "csv": "write_csv",
    "arrow": "write_ipc",
    "arrows": "write_ipc_stream",
}


def write(path, frame=ROWS):
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(frame, WRITERS[path.suffix[1:]])(path)


@pytest.mark.parametrize("path", ["t/*.parquet", "t/new.parquet", "t/k=1", "**/*.parquet", "."])
@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_case_40_any_path_into_a_table_format(log, path, tmp_path, refused):
    for name in ("old", "new", "k=1/part"):
        write(tmp_path / "t" / f"{name}.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).touch()
    with refused("Delta or Iceberg", "deleted rows"):
        rsql.table(str(tmp_path / path), "class")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("pattern", ["u", "u/*", "u/**/*.{}", "*/**/part-*"])
def test_case_41_unfinished_output(pattern, suffix, tmp_path):
    write(tmp_path / "u" / f"part-0.{suffix}")
    write(tmp_path / "u" / "_temporary" / "0" / f"part-0.{suffix}")
    (tmp_path / "u" / "_committed_1").touch()
    assert rsql.table(str(tmp_path / pattern.format(suffix)), "class").n_rows == 40


def test_what_the_user_names_is_not_skipped(tmp_path):
    write(tmp_path / "a" / "_raw" / "_2024.csv")
    assert rsql.table(str(tmp_path / "*" / "_raw" / "*.csv"), "class").n_rows == 40
    assert rsql.table(str(tmp_path / "a" / "*" / "*.csv"), "class").n_rows == 40


@pytest.mark.parametrize("name", [None, "id"])
def test_case_44_the_index_of_pandas(name, tmp_path):
    index = pd.Index([i * i for i in range(40)], name=name)
    frame = pd.DataFrame({"x": list("pqrs") * 10, "class": SORTED}, index)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.rename_axis(None).to_csv(tmp_path / "t.csv")
    for source in (tmp_path / "t.parquet", pa.Table.from_pandas(frame), tmp_path / "t.csv"):
        table = rsql.table(source, "class")
        assert (table.attributes, says(table, "Left out", "index")) == (["x"], True)
        assert len(table.fit(classifier="likelihood").predict(frame)) == 40
    assert rsql.table(tmp_path / "t.parquet", "class", include=name or "x").attributes == [
        name or "x"
    ]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("above", ["x=old", "k=9"])
def test_case_45_folders_above_the_path(above, suffix, tmp_path, either_size_in_full):
    for k in (1, 2):
        write(tmp_path / above / "t" / f"k={k}" / f"f.{suffix}")
    table = rsql.table(tmp_path / above / "t", "class")
    assert (values(table), values(table, "k"), table.dependency("x")) == (["p", "q"], ["1", "2"], 1)
    predicted = table.fit(classifier="likelihood", top=1).predict(tmp_path / above / "t").pl()
    assert predicted["k"].to_list() == [1] * 40 + [2] * 40


@pytest.mark.parametrize(
    "suffixes", [("arrows", "arrows"), ("arrow", "arrows"), ("arrow", "arrow")]
)
def test_case_46_columns_match_by_name(suffixes, tmp_path):
    frame = alternating(20, p=["u", "v"] * 10, q=["k"] * 20)
    write(tmp_path / f"0.{suffixes[0]}", frame)
    write(tmp_path / f"1.{suffixes[1]}", frame.select("q", "p", "class", late=pl.lit(1)))
    table = rsql.table(tmp_path, "class")
    assert [values(table, each) for each in ("p", "q", "late")] == [["u", "v"], ["k"], [None, "1"]]
