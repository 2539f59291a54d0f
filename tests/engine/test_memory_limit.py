"""A limit moves rows to disk and narrows scans. It changes no answer, and refuses what cannot fit.
One peak is measured here, and the rest by the benchmarks."""

import json
import math
import pickle

import numpy as np
import polars as pl
import pytest
from pyarrow import feather

import rsql
from benchmarks import awkward, workloads
from benchmarks.job import Job
from rsql.io import workspace
from rsql.io.text import delimited
from rsql.memory import Budget
from tests.tables import messy

LIMIT = {"memory_limit": "300MB"}


@pytest.fixture
def shrink(monkeypatch):
    """Give a share of any limit so few bytes that a small table passes it."""

    def shrinking(**shares):
        for name, size in shares.items():
            share = property(lambda budget, size=size: size if budget.is_set else math.inf)
            monkeypatch.setattr(Budget, name, share)

    return shrinking


@pytest.fixture
def on_disk(monkeypatch):
    """The names of the columns that were kept on disk."""
    names, add = [], workspace.ColumnFile.add

    def adding(file, columns):
        columns = list(columns)
        names.extend(column.name for column in columns)
        add(file, columns)

    monkeypatch.setattr(workspace.ColumnFile, "add", adding)
    return names


def saved(frame, path):
    getattr(frame, "write_ndjson" if path.suffix == ".jsonl" else f"write_{path.suffix[1:]}")(path)
    return path


def answers(path, **options):
    with rsql.table(path, "class", **options) as table:
        model = table.fit(classifier="bayes")
        return {
            "columns": table.columns().rows(),
            "significance": table.significance().scores.rows(),
            "reduct": table.reduct().attributes,
            "models": (model, table.fit_additive(interactions=0)),
            "validation": table.cross_validate(
                classifier="likelihood", folds=2, top=2
            ).confusion.rows(),
            "predictions": model.predict(path, **options).pl()["prediction"].to_list(),
        }


@pytest.mark.cases(quick=1, longer=3)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_on_disk_change_no_answer(seed, suffix, either_size, shrink, on_disk, tmp_path):
    path = saved(messy(seed), tmp_path / f"rows.{suffix}")
    expected = answers(path)
    assert not on_disk
    shrink(rows=500, text=5e6)
    assert answers(path, **LIMIT) == expected
    assert on_disk


@pytest.mark.cases(quick=0, longer=2)
@pytest.mark.parametrize("files", [1, 3])
def test_strips_of_columns_change_no_answer(files, as_if_large, shrink, queries, tmp_path):
    frame = messy(5, 90)
    for index, part in enumerate(frame.iter_slices(90 // files)):
        part.write_parquet(tmp_path / f"{index}.parquet", row_group_size=40)
    expected = answers(tmp_path)
    assert not any("POSITIONAL" in query for query in queries())
    shrink(pages=1_000)
    assert answers(tmp_path, **LIMIT) == expected
    assert any("POSITIONAL" in query for query in queries())


def test_a_small_text_file_that_passes_its_share_is_spooled(shrink, monkeypatch, tmp_path):
    path = saved(messy(1), tmp_path / "rows.csv")
    expected = rsql.table(path, "class").counts()
    monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1_000)
    shrink(text=10_000)
    table = rsql.table(path, "class", **LIMIT)
    assert len(table._dataset.source.scan.paths) > 1
    assert table._dataset.backend.head.is_whole
    assert table.counts().equals(expected)


def test_results_that_rest_on_rows_on_disk_can_be_pickled(shrink, on_disk, tmp_path):
    frame = messy(3)
    shrink(rows=500)
    table = rsql.table(saved(frame, tmp_path / "rows.parquet"), "class", **LIMIT)
    copy = pickle.loads(pickle.dumps(table.fit_neighbors()))
    assert on_disk
    assert copy.predict(frame).equals(rsql.table(frame, "class").fit_neighbors().predict(frame))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["a,b", "a\nb", 'a"b'])
@pytest.mark.cases(quick=3)
def test_a_block_of_text_may_end_anywhere(line_end, odd, monkeypatch, tmp_path):
    frame = pl.DataFrame({"class": ["a", "b"] * 6, "x": ["é", "uv", odd, "w"] * 3})
    (path := tmp_path / "rows.csv").write_bytes(frame.write_csv(line_terminator=line_end).encode())
    expected = rsql.table(frame, "class").counts()
    monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
    for size in range(9, 20):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
        assert rsql.table(path, "class").counts().equals(expected)


@pytest.mark.parametrize(
    ("given", "limit"), [("300MB", 3e8), (" 1.5 gb", 1.5e9), ("1GiB", 2**30), (10**8, 1e8)]
)
def test_sizes(given, limit):
    assert Budget.of(given).limit == limit


def test_a_refusal_names_a_limit_that_is_enough(refused):
    with refused("too little memory for this", "'1000MB' or more", "or do less"):
        Budget.of("900MB").require(1001e6, "this", "do less")
    Budget.of("1000MB").require(1001e6, "this", "do less")


def test_what_is_kept_must_leave_the_engine_its_share(refused):
    Budget.of("1GB").require(400e6, "this", "do less")
    with refused("'1100MB' or more"):
        Budget.of("1GB").require(0, "this", "do less", kept=399e6)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda table: table.fit(classifier="likelihood"), "choosing the attributes"),
        (
            lambda table: table.fit(classifier="likelihood", top=1, error_costs="balanced"),
            "tuning to the costs",
        ),
        (lambda table: table.fit_additive(), "the additive model"),
        (lambda table: table.select_attributes(), "the additive model"),
        (lambda table: table.fit_neighbors(), "nearest neighbours"),
    ],
    ids=range(5),
)
@pytest.mark.cases(quick=2)
def test_scores_for_very_many_classes_are_refused(job, words, refused):
    frame = pl.DataFrame({"x": np.arange(20_000) % 7, "class": np.arange(20_000) % 1_000})
    table = rsql.table(frame, "class", task="classification", memory_limit="100MB")
    assert table.fit(classifier="likelihood", top=1).attributes == ["x"]
    with refused("too little memory for " + words, "Raise memory_limit to"):
        job(table)


def test_too_many_cells_to_fetch(as_if_large, shrink, refused):
    table = rsql.table(messy(0), "class", **LIMIT)
    table.significance()
    shrink(spare=16_000)
    with refused("over 100 cells of counts", "Raise memory_limit"):
        table.significance(pairs=True)


def test_validation_is_refused_after_its_first_fold(monkeypatch, refused):
    folds = []
    monkeypatch.setattr("rsql.memory.size_of_form", lambda _: folds.append(1) or 20e6)
    table = rsql.table(messy(0), "class", **LIMIT)
    with refused("too little memory for validation", "fewer folds"):
        table.cross_validate(classifier="likelihood", folds=10, top=1)
    assert len(folds) == 1
    assert table.cross_validate(classifier="likelihood", folds=3, top=1).n_rows == table.n_rows


def test_long_labels_are_refused_before_they_are_fetched(as_if_large, refused):
    labels, rows = pl.Series([f"{k:02}" * 50_000 for k in range(21)]), np.arange(840)
    frame = pl.DataFrame({"t": labels.cast(pl.Categorical)[rows % 21], "class": rows % 40})
    with refused("the text of 't'", "exclude it"):
        rsql.table(frame, "class", memory_limit="100MB").significance()


def test_an_arrow_file_is_read_a_batch_at_a_time(refused, tmp_path):
    rows = pl.select(x=pl.int_range(8_000_000) % 2).with_columns(pl.col("x").alias("class"))
    path = tmp_path / "rows.arrow"
    feather.write_feather(rows.to_arrow(), path, "lz4", chunksize=len(rows))
    with refused("a batch of 'rows.arrow'", "'200MB' or more") as caught:
        rsql.table(path, "class", memory_limit="100MB")
    assert str(caught.value).endswith("or save it as Parquet.")
    feather.write_feather(messy(0).to_arrow(), path, "lz4", chunksize=16)
    assert rsql.table(path, "class", **LIMIT).counts().equals(rsql.table(path, "class").counts())


def test_a_query_that_is_too_large_to_plan(monkeypatch, refused):
    model = rsql.table(messy(0), "class").fit(classifier="likelihood", selection="all")
    monkeypatch.setattr("rsql.memory.NODE_BYTES", 1e6)
    with refused("so large a query", "fewer attributes or classes"):
        model.evaluate(messy(0), **LIMIT)


def test_too_many_columns(refused, tmp_path):
    (path := tmp_path / "wide.csv").write_text(f"class{',x' * 15_000}\na{',1' * 15_000}\n")
    with refused("15,001 columns", "'200MB' or more", "several tables"):
        rsql.table(path, "class", memory_limit="100MB")


def test_a_document_that_is_too_large_to_parse_whole(shrink, refused, tmp_path):
    frame = messy(0).select("word", "class")
    (tmp_path / "rows.json").write_text(json.dumps(frame.to_dicts()))
    shrink(spare=10_000)
    with refused("too little memory", "'rows.json'", "an object on each line"):
        rsql.table(tmp_path / "rows.json", "class", **LIMIT)
    lines = rsql.table(saved(frame, tmp_path / "rows.jsonl"), "class", **LIMIT)
    assert lines.n_rows == frame["class"].count()


@pytest.mark.full
def test_the_peak_stays_within_300_mb_of_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "FOLDER", tmp_path)
    path = awkward.normal(19_000, 1_000)
    free, limited = (Job("ours.fit", path, options).timed() for options in ({}, LIMIT))
    assert limited["answer"] == free["answer"]
    assert limited["peak"] <= 600e6 < free["peak"]
