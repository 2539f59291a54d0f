"""Faults and limits: one message, no traceback, no stray file and no damaged output."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import rsql
from benchmarks import workloads
from tests.tables import CHURN, alternating

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
full = pytest.mark.full


def start(*arguments, caps=()):
    """The command in a process of its own, under resource limits."""
    setup = "".join(
        f"resource.setrlimit(resource.RLIMIT_{name}, ({cap}, {cap}));" for name, cap in caps
    )
    program = f"import resource; from rsql.cli import main; {setup} main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], **pipes)


def ends(process, status, words, scratch):
    _, message = process.communicate(timeout=120)
    assert (process.returncode, len(message.splitlines())) == (status, 1), message
    assert words in message
    assert not list(scratch.iterdir())


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "rows.parquet"
    pl.DataFrame(next(workloads.mixed_chunks(300_000, noise=0.05))).write_parquet(path)
    rsql.table(path, "class").fit(classifier="likelihood", top=2).save(path.with_suffix(".json"))
    return path


@pytest.mark.full
@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [(signal.SIGINT, 130, "Interrupted"), (signal.SIGTERM, 143, "Stopped")],
)
def test_a_signal_during_a_search(sent, status, words, large, scratch):
    process = start("reduct", large, "-t", "class", "--method", "all", "--time-limit", 600)
    while process.poll() is None and not list(scratch.glob("*/*.parquet")):
        time.sleep(0.05)
    process.send_signal(sent)
    ends(process, status, words, scratch)


@pytest.mark.full
def test_ctrl_c_while_writing_keeps_the_old_output(large, scratch, tmp_path):
    (output := tmp_path / "out.csv").write_text("old")
    process = start("predict", large.with_suffix(".json"), large, "-o", output)
    while process.poll() is None and not any(
        path.stat().st_size for path in tmp_path.glob(".rsql-*")
    ):
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    ends(process, 130, "Interrupted", scratch)
    assert (output.read_text(), list(tmp_path.glob(".*"))) == ("old", [])


@pytest.mark.cases(quick=0)
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_while_writing(name, large, scratch, tmp_path):
    (output := tmp_path / name).write_text("old")
    ends(
        start(
            "predict", large.with_suffix(".json"), large, "-o", output, caps=[("FSIZE", 100_000)]
        ),
        2,
        "disk is full",
        scratch,
    )
    assert (output.read_text(), list(tmp_path.glob(".*"))) == ("old", [])


@pytest.mark.full
def test_a_full_disk_while_reading_a_large_csv(large, scratch, tmp_path):
    pl.read_parquet(large)[:30_000].write_csv(tmp_path / "t.csv")
    ends(
        start("rank", tmp_path / "t.csv", "-t", "class", caps=[("FSIZE", 100_000)]),
        2,
        "disk is full",
        scratch,
    )


@pytest.mark.full
def test_too_little_memory(scratch, tmp_path):
    long_texts = pl.select(
        (pl.int_range(120).cast(pl.String).str.pad_end(1_000_000, "x")).alias("x")
    )
    alternating(120, x=long_texts["x"]).write_parquet(tmp_path / "t.parquet", data_page_size=10**9)
    ends(
        start("rank", tmp_path / "t.parquet", "-t", "class", "--memory-limit", "100MB"),
        2,
        "too little memory",
        scratch,
    )


@pytest.mark.full
def test_a_damaged_page_found_while_writing(large, scratch, tmp_path):
    content = bytearray(large.read_bytes())
    content[len(content) * 3 // 4 : len(content) * 9 // 10] = bytes(
        len(content) * 9 // 10 - len(content) * 3 // 4
    )
    (tmp_path / "t.parquet").write_bytes(content)
    ends(
        start(
            "predict",
            large.with_suffix(".json"),
            tmp_path / "t.parquet",
            "-o",
            tmp_path / "out.csv",
        ),
        2,
        "could not be read",
        scratch,
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scratch", "t.parquet"]


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("command", ["predict", "rank"])
@pytest.mark.full
def test_a_closed_pipe(command, large, scratch):
    arguments = (
        (large.with_suffix(".json"), large) if command == "predict" else (CHURN, "-t", "churned")
    )
    process = start(command, *arguments)
    process.stdout.close()
    process.stdout = None
    ends(process, 141, "output was closed", scratch)


def too_wide(path):
    path.write_text(",".join(["class", *map(str, range(100_000))]) + "\n")


def too_many_values(path):
    alternating(2_100_000, x=np.arange(2_100_000) / 2).write_parquet(path)


def too_many_cells(path):
    rows = np.arange(12_000_000, dtype=np.int32)
    pl.DataFrame({"x": rows // 1000, "class": rows % 1000}).write_parquet(path)


def too_many_pair_cells(path):
    pl.DataFrame(np.random.default_rng(0).integers(0, 300, (15_000, 65))).rename(
        {"column_0": "class"}
    ).write_parquet(path)


@full
@pytest.mark.parametrize(
    ("write", "name", "flags", "words"),
    [
        (too_wide, "t.csv", [], "limit is 100,000"),
        (too_many_values, "t.parquet", ["--bins", "none"], "2,000,000 distinct values"),
        (
            too_many_cells,
            "t.parquet",
            ["--bins", "none", "--categorical", "class"],
            "10,000,000 cells",
        ),
        (
            too_many_pair_cells,
            "t.parquet",
            ["--bins", "none", "--categorical", "class", "--pairs"],
            "10,000,000 cells",
        ),
    ],
)
def test_past_a_limit_the_refusal_fits_a_cap_on_memory_and_time(
    write, name, flags, words, scratch, tmp_path
):
    write(tmp_path / name)
    caps = [("DATA", 4 * 10**9), ("CPU", 60)]
    ends(
        start("rank", tmp_path / name, "-t", "class", "--memory-limit", "1GB", *flags, caps=caps),
        2,
        words,
        scratch,
    )


@pytest.mark.cases(longer=0)
@full
def test_50000_columns_and_5_million_cells_are_within_the_limits():
    cells = np.random.default_rng(0).integers(0, 3, (30, 50_001))
    assert len(rsql.table(pl.DataFrame(cells), "column_0").significance().scores) == 50_000
    rows = np.arange(5_000_000)
    frame = pl.DataFrame({"x": rows // 50, "class": rows % 1000})
    assert (
        len(rsql.table(frame, "class", categorical=["x", "class"]).significance().support_sets)
        == 5_000_000
    )


HOSTILE = ["[bold red]x[/]", "\x1b[2J\x1b]0;title\x07", ":smile:", "\u202eevil"]


@pytest.mark.cases(quick=2)
@pytest.mark.parametrize(
    "command",
    [
        ("analyze",),
        ("rank",),
        ("reduct", "--rules", 3),
        ("evaluate",),
        ("rank", "--exclude", "\x1b[1m"),
    ],
)
@pytest.mark.full
def test_no_markup_or_escape_code_reaches_the_terminal(command, run, tmp_path):
    frame = pl.DataFrame(dict.fromkeys([*HOSTILE, "class"], HOSTILE * 10))
    frame.write_parquet(tmp_path / "t.parquet")
    done = run(command[0], tmp_path / "t.parquet", "-t", "class", *command[1:])
    shown = done.out + done.err + repr(rsql.table(frame, "class").significance())
    assert not {"\x1b", "\x07", "\u202e", "😄"} & set(shown)
    assert "[bold red]x[/]" in done.out + done.err


def test_csv_output_holds_no_formula(run, tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-5", "plain"]
    pl.DataFrame({"=name": texts, "n": [-1] * 6, "class": ["=a", "b"] * 3}).write_parquet(
        tmp_path / "t.parquet"
    )
    run(
        "fit",
        tmp_path / "t.parquet",
        "-t",
        "class",
        "--selection",
        "all",
        "-o",
        tmp_path / "m.json",
    )
    safe, raw = (
        pl.read_csv(
            run("predict", tmp_path / "m.json", tmp_path / "t.parquet", *flags).out.encode()
        )
        for flags in ([], ["--raw"])
    )
    assert safe["'=name"].to_list() == [*(f"'{text}" for text in texts[:4]), "-5", "plain"]
    assert (safe["prediction"][0], safe["n"][0], raw["=name"].to_list()) == ("'=a", -1, texts)
