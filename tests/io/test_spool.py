"""A text file that is typed batch by batch reads as it would if it were seen whole."""

import polars as pl
import pytest

import rsql
from rsql import limits
from rsql.io.text import delimited, loading

ROWS = 300
COLUMNS = {
    "whole": [str(i % 17 - 3) for i in range(ROWS)],
    "decimal": [f"{i % 31 / 4 - 2}" for i in range(ROWS)],
    "thousands": [f"{i % 9 + 1}.125" for i in range(ROWS)],
    "date": [f"0{i % 9 + 1}/03/2024" for i in range(ROWS)],
    "empty": [""] * ROWS,
}
LATE = [
    *("2.5", "007", "-01.5", "+00", "NA", "nan", "inf", "1e3", "1e-1234", "1e1234", "1e0002", "0"),
    *("$5.5", "12%", "(3.5)", "1 000.5", "2,5", "1_0", "0x1f", "word", "03/25/2024", "9" * 25),
]


@pytest.fixture
def in_small_batches(monkeypatch):
    def start(size=600):
        monkeypatch.setattr(limits, "HELD_ROWS", 100)
        monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", size)

    return start


@pytest.fixture
def batches_read(monkeypatch):
    read, batches = [], delimited.batches

    def counted(layout):
        read.append(0)
        for batch in batches(layout):
            read[-1] += 1
            yield batch

    monkeypatch.setattr(delimited, "batches", counted)
    return read


def written(folder, **columns):
    frame = pl.DataFrame({**columns, "class": ["a", "b"] * (ROWS // 2)})
    frame.write_csv(folder / "rows.tsv", separator="\t", quote_style="never")
    return folder / "rows.tsv"


def as_read(path):
    """Every cell, and all that is said about the columns."""
    table = rsql.table(path, "class", include="key", categorical="key")
    source, rows = table._dataset.source, table.positive_region().pl()
    assert len(rows) == ROWS
    rows = rows.with_columns(pl.col(pl.Float64).fill_nan(None)).sort("key")
    return rows.schema, rows.rows(), source.columns, source.column_notes, source.problems


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_late_cell_counts_as_it_would_in_a_small_file(kind, tmp_path, in_small_batches):
    columns = {
        f"x{index}": [*COLUMNS[kind][:250], late, *COLUMNS[kind][251:]]
        for index, late in enumerate(LATE)
    }
    path = written(tmp_path, key=range(ROWS), **columns)
    whole = as_read(path)
    in_small_batches(path.stat().st_size // 4)
    assert as_read(path) == whole


def test_only_the_batches_before_a_change_are_read_again(tmp_path, in_small_batches, batches_read):
    in_small_batches()
    rsql.table(written(tmp_path, x=COLUMNS["decimal"], y=COLUMNS["whole"]), "class").counts()
    (batches,) = batches_read
    changing = [*COLUMNS["whole"][:180], *COLUMNS["decimal"][180:]]
    rsql.table(written(tmp_path, x=COLUMNS["decimal"], y=changing), "class").counts()
    assert 0 < batches_read[2] < batches <= batches_read[1]


def test_a_file_that_changes_between_the_readings(tmp_path, in_small_batches, monkeypatch, refused):
    in_small_batches()
    path, finish = written(tmp_path, x=[*COLUMNS["whole"][1:], "word"]), loading._Loader.finish

    def after_a_change(loader, sheets):
        path.write_text("x\tclass\n1\ta\n")
        return finish(loader, sheets)

    monkeypatch.setattr(loading._Loader, "finish", after_a_change)
    with refused("changed while", "Try again"):
        rsql.table(path, "class")


def test_decimals_where_a_model_expects_dates(tmp_path, in_small_batches, refused):
    days = [f"2024-03-{i % 20 + 10}" for i in range(ROWS)]
    model = rsql.table(written(tmp_path, x=days), "class").fit(
        classifier="likelihood", selection="all"
    )
    in_small_batches()
    with refused("'x'", "where a date is expected"):
        model.predict(written(tmp_path, x=COLUMNS["decimal"]))
