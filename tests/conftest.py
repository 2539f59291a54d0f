import logging
import sys
import tempfile
from types import SimpleNamespace

import pytest

import rsql
from rsql import cli, limits
from rsql.engine import encoder, in_sql, quantiles
from rsql.engine.queries import blocks


@pytest.fixture
def in_engine_only(monkeypatch):
    """Bounds so small that a tiny table is treated as a huge one: it is counted by SQL, cut by
    histograms, and searched by checking and refining."""
    monkeypatch.setattr(limits, "HELD_ROWS", 3)
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 4)
    monkeypatch.setattr(limits, "FETCHED_ROWS", 0)
    monkeypatch.setattr(limits, "WITNESS_ROWS", 6)
    monkeypatch.setattr(in_sql, "SEARCHED_ROWS", 4)
    monkeypatch.setattr(blocks, "WORD", 2**8)
    monkeypatch.setattr(blocks, "MOST_SYMBOLS", 3)
    monkeypatch.setattr(in_sql, "JOINT_CELLS", 0)
    monkeypatch.setattr(encoder, "MANY_VALUES", 12)
    monkeypatch.setattr(encoder, "TRIAL_ROWS", 40)
    monkeypatch.setattr(quantiles, "ROUND_CELLS", 32)


@pytest.fixture
def as_if_large(monkeypatch):
    """The usual plan for a large table, with a first look of 25 rows."""
    monkeypatch.setattr(limits, "HELD_ROWS", 24)
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(limits, "FETCHED_ROWS", 0)
    monkeypatch.setattr(encoder, "FEW_VALUES", 10)


@pytest.fixture(
    params=["held", "as_if_large", pytest.param("in_engine_only", marks=pytest.mark.full)]
)
def route(request):
    if request.param != "held":
        request.getfixturevalue(request.param)


@pytest.fixture(params=["held", "as_if_large"])
def either_size(request):
    if request.param != "held":
        request.getfixturevalue(request.param)


@pytest.fixture(params=["held", pytest.param("as_if_large", marks=pytest.mark.full)])
def either_size_in_full(request):
    """For tests that are too slow in the engine to be among the quick ones."""
    if request.param != "held":
        request.getfixturevalue(request.param)


@pytest.fixture
def queries(caplog):
    """A function that gives the SQL run so far."""
    caplog.set_level(logging.DEBUG, "rsql.sql")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "rsql.sql"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder in which rsql makes its temporary files."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def running(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main([str(argument) for argument in arguments])
        sys.stdout.flush()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=" ".join(err.split()))

    return running


@pytest.fixture
def refused():
    """`with refused("cause", "remedy"):` expects an RsqlError that says each of them."""
    return lambda *words: pytest.raises(
        rsql.RsqlError, check=lambda error: all(word in str(error) for word in words)
    )
