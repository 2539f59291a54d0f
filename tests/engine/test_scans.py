"""How often each operation reads a large source, so that a regression shows without a clock."""

import re
import subprocess
import sys

import polars as pl
import pytest

import rsql
from benchmarks import workloads
from rsql.additive.settings import DEFAULT, FIRST_LOOK
from tests.tables import CHURN, in_full

WIDTH = 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    for name, options in (("mixed", {}), ("skewed", {"log_normal": True})):
        pl.DataFrame(next(workloads.mixed_chunks(120_000, **options))).write_parquet(
            folder / f"{name}.parquet"
        )
    return folder


@pytest.fixture(autouse=True)
def _little_arithmetic(monkeypatch):
    """The work on samples reads no source, and would take most of the time."""
    monkeypatch.setattr("rsql.limits.VALIDATION_ROWS", 2000)
    for settings in (DEFAULT, FIRST_LOOK):
        monkeypatch.setitem(vars(settings), "paired_attributes", 4)
        monkeypatch.setitem(vars(settings), "extending_attributes", 2)


def cost(queries):
    """The scans, and the attribute columns read in all. The first rows and the file's own minima
    and maxima are no scan."""
    scans = [
        q
        for q in queries
        if "source AS" in q and not re.search(r"FROM (source|valued)( LIMIT \d+)?$", q)
    ]
    columns = [set(re.findall(r" AS c(\d+)\b", query)) - {str(WIDTH)} for query in scans]
    return len(scans), sum(map(len, columns))


def test_significance_reads_each_column_once(folder, queries):
    table = rsql.table(folder / "mixed.parquet", "class")
    assert queries() == []
    table.significance()
    scans, columns = cost(queries())
    assert (scans <= 10, columns) == (True, WIDTH)
    table.significance(rank_by="adjusted", missing="ignore")
    assert (table.columns().height, len(table.counts()) > 0) == (WIDTH, True)
    assert cost(queries()) == (scans, WIDTH)
    model = table.fit(
        classifier="likelihood", selection="paper"
    )  # it reads only to count the scores, which drift needs
    assert cost(queries()) == (scans + 1, WIDTH + len(model.attributes))


def test_quantiles_take_one_more_pass(folder, queries):
    rsql.table(folder / "skewed.parquet", "class").significance()
    assert cost(queries())[1] <= WIDTH + 10


def test_only_the_included_columns_are_read(folder, queries):
    rsql.table(folder / "mixed.parquet", "class", include=["i3", "d0"]).significance()
    assert cost(queries()) == (2, 2)


def test_a_lazy_frame_is_run_twice(folder, queries):
    lazy = pl.scan_parquet(folder / "mixed.parquet").filter(pl.col("i2") >= 0)
    rsql.table(lazy, "class", include=["i3", "t4", "t20", "i20"]).significance()
    assert len(queries()) == 3  # the first rows, the classes, and all the counts


@pytest.mark.parametrize(
    ("call", "options", "most_scans", "most_columns"),
    [
        ("dependency", {"attributes": ["i3", "d0"]}, 1, 2),
        ("reduct", {}, 2, 11),
        ("shortest_reduct", {}, 1, 5),
        ("core", {}, 2, WIDTH),
        ("fit", {"classifier": "likelihood"}, 3, WIDTH + 10),
        ("cross_validate", {"selection": "paper"}, 15, 48),
        pytest.param("analyze", {}, 31, 195, marks=pytest.mark.full),
    ],
)
@pytest.mark.cases(quick=3)
def test_what_each_operation_adds(call, options, most_scans, most_columns, folder, queries):
    table = rsql.table(folder / "mixed.parquet", "class")
    table.significance()
    before = len(queries())
    getattr(table, call)(**options)
    scans, columns = cost(queries()[before:])
    assert 0 < scans <= most_scans
    assert columns <= most_columns


@pytest.mark.cases(longer=0)
@pytest.mark.parametrize("call", ["cross_validate", *in_full("analyze")])
@pytest.mark.full
def test_the_counts_by_fold_serve_the_ranking_too(call, folder, queries):
    table = rsql.table(folder / "mixed.parquet", "class")
    getattr(table, call)(folds=2)
    table.significance()
    counting = [query for query in queries() if " AS c19" in query and "COUNT(*)" in query]
    assert len(counting) == 1


def test_evaluating_is_one_scan_of_the_models_columns(folder, queries):
    model = rsql.table(folder / "mixed.parquet", "class").fit(classifier="likelihood", top=4)
    before = len(queries())
    model.evaluate(folder / "mixed.parquet")
    assert cost(queries()[before:]) == (1, 4)


@pytest.mark.full
def test_a_small_file_loads_no_heavy_package():
    program = (
        "import sys, rsql.cli; rsql.table(sys.argv[1], 'churned').analyze(folds=2);"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program, CHURN], capture_output=True, text=True, check=True
    )
    assert "polars" in loaded.stdout.split()
    assert not {"duckdb", "sqlglot", "pyarrow", "pandas", "sklearn", "jinja2", "rich"} & set(
        loaded.stdout.split()
    )
