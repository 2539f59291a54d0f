"""A table under threads, forks, pickles and a source that changes."""

import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest

import rsql
from tests.tables import alternating, in_full


def cycle(rows):
    return alternating(rows, x=np.arange(rows) % 3, level=np.arange(rows) / 7)


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT"])
def test_case_43_a_target_with_a_collation(collation, as_if_large):
    labels = ["a", "b", "A" if collation == "NOCASE" else "á"]
    frame = pl.DataFrame({"x": ["p", "q"] * 21, "y": labels * 14})
    with duckdb.connect() as connection:
        connection.execute(
            f"CREATE TABLE t (x TEXT, y TEXT COLLATE {collation}); INSERT INTO t FROM frame"
        )
        assert rsql.table("t", "y", connection=connection).classes == sorted(set(frame["y"]))


@pytest.mark.parametrize("opened", [str, pl.scan_parquet, ds.dataset, duckdb.read_parquet])
@pytest.mark.parametrize("call", ["dependency", *in_full("reduct", "cross_validate")])
def test_case_51_a_file_that_is_written_again(call, opened, tmp_path, as_if_large, refused):
    cycle(300).write_parquet(path := str(tmp_path / "t.parquet"))
    table = rsql.table(opened(path), "class")
    table.significance()
    cycle(400).write_parquet(path)
    for _ in range(2):
        with refused("source", "changed"):
            getattr(table, call)()


@pytest.mark.parametrize("change", ["x = 0 WHERE x = 1", "level = level + 1 WHERE x = 1", None])
def test_a_table_that_is_updated(change, as_if_large, refused):
    with duckdb.connect() as connection:
        connection.from_arrow(cycle(300).to_arrow()).create("t")
        table = rsql.table("t", "class", connection=connection)
        before = table.dependency("x")
        if change is None:
            connection.execute("CREATE OR REPLACE TABLE t AS FROM t ORDER BY level DESC")
            assert table.dependency("x") == before
        else:
            connection.execute(f"UPDATE t SET {change}")
            with refused("source has changed"):
                table.dependency("x")


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 changes a shared array in place")
def test_a_pandas_frame_is_taken_as_it_was(as_if_large):
    frame = alternating(x=[1, 2] * 20).to_pandas()
    table = rsql.table(frame, "class")
    table.counts()
    frame.loc[:, "x"] = 1
    assert table.dependency() == 1


@pytest.mark.parametrize("call", ["dependency", *in_full("approximations")])
@pytest.mark.full
def test_case_66_threads_share_a_table(call, either_size):
    cells = np.random.default_rng(0).integers(0, 10, (3000, 7))
    frame = pl.DataFrame(cells).with_columns(label=pl.col("column_6") % 2).drop("column_6")
    sets = list(combinations(frame.columns[:6], 4))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(getattr(rsql.table(frame, "label"), call), sets))
    assert repr(found) == repr(list(map(getattr(rsql.table(frame, "label"), call), sets)))


def test_case_67_results_can_be_pickled(either_size_in_full, refused):
    table = rsql.table(alternating(x=["red", "blue"] * 20), "class")
    for result in (
        table.reduct(),
        table.all_reducts(),
        table.analyze(folds=2),
        table.significance(),
        table.cross_validate(classifier="likelihood", folds=2),
        table.select_attributes(),
        table.fit_neighbors(),
        table.fit_additive().scorecard("a"),
    ):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    with refused("pickled", "partition"):
        pickle.loads(pickle.dumps(table.reduct())).rules()
    with refused("cannot be pickled", "source"):
        pickle.dumps(table)


@pytest.mark.full
def test_a_forked_child_is_refused_and_leaves_the_files_alone():
    program = """if True:
        import os, sys, polars as pl, rsql
        frame = pl.select(x=pl.int_range(30_000) % 3, y=pl.int_range(30_000) % 2).lazy()
        table = rsql.table(frame, "y")
        table.cross_validate(folds=2)
        if os.fork() == 0:
            for call in (table.dependency, lambda: rsql.table(frame, "y")):
                try:
                    call()
                except rsql.RsqlError as error:
                    print("spawn" in str(error), flush=True)
            table._dataset.source.workspace.close()
            os._exit(0)
        os.wait()
        print(table.dependency())
    """
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert done.stdout.split() == ["True", "True", "0.0"], done.stderr


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_case_68_a_signal_leaves_no_files(number, tmp_path, scratch):
    cycle(300_000).write_csv(tmp_path / "t.csv")
    command = [
        sys.executable,
        "-c",
        "import rsql.cli; rsql.cli.main()",
        "analyze",
        tmp_path / "t.csv",
    ]
    usual = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}  # even under nohup
    with subprocess.Popen([*command, "-t", "class"], **usual) as process:
        while process.poll() is None and not list(scratch.rglob("*.parquet")):
            time.sleep(0.02)
        process.send_signal(number)
    assert (process.returncode, os.listdir(scratch)) == (128 + number, [])
