"""Other processes share the fits of a job, and change nothing but its time."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import rsql
from rsql._util import workers
from rsql._util.workers import Workers
from rsql.additive.settings import FIRST_LOOK
from tests.tables import planted


def test_a_worker_takes_tasks_and_its_failure_is_raised_here():
    with Workers(1) as pool:
        first, second = pool.submit(os.getpid), pool.submit(partial(int, "x"))
        while not pool._waiting.empty():
            time.sleep(0.01)
        assert first() != os.getpid()
        with pytest.raises(ValueError, match="invalid literal"):
            second()
        assert pool.submit(os.getpid)() == os.getpid()
    assert [process.poll() is None for process, _ in pool._running] == [False]


@pytest.fixture
def shared(monkeypatch):
    """Every fit is worth a process, and this one takes none that a worker could."""
    monkeypatch.setitem(vars(FIRST_LOOK), "work_of_a_process", 0)
    monkeypatch.setattr(Workers, "_help", lambda _: time.sleep(0.01))
    monkeypatch.setattr("polars.thread_pool_size", lambda: 2)
    finished, finish = [], workers._finish
    monkeypatch.setattr(workers, "_finish", lambda *x: (finished.append(1), finish(*x)))
    return finished


@pytest.mark.full
@pytest.mark.parametrize("target", ["three", "count"])
@pytest.mark.parametrize("order_by", [None, "row"])
def test_the_answers_are_the_same(target, order_by, shared):
    frame = planted(1, 800, target).drop("truth").with_row_index("row")
    alone = rsql.table(frame, "class", order_by=order_by, threads=1).analyze(folds=3)
    assert not shared
    found = rsql.table(frame, "class", order_by=order_by).analyze(folds=3)
    assert len(shared) >= 4
    assert found.models == alone.models
    assert found.selection.path.equals(alone.selection.path)
    assert found.evaluations["additive"].per_fold.equals(alone.evaluations["additive"].per_fold)


def test_a_memory_limit_starts_none(shared):
    rsql.table(planted(1, 200, "two"), "class", memory_limit="1GB").analyze(folds=2)
    assert not shared


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_script_needs_no_guard_and_leaves_no_worker(number, tmp_path):
    import psutil

    (script := tmp_path / "job.py").write_text(
        "import numpy, polars, rsql\n"
        "print('started', flush=True)\n"
        "x = numpy.random.default_rng(0).normal(size=(15_000, 40))\n"
        "rsql.table(polars.DataFrame(x).with_columns(y=x.sum(axis=1)), 'y').analyze(folds=50)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, script], env={**os.environ, "POLARS_MAX_THREADS": "2"}, **pipes
    ) as job:
        while not (others := psutil.Process(job.pid).children()):
            assert job.poll() is None
            time.sleep(0.05)
        time.sleep(2)
        job.send_signal(number)
        out, err = job.communicate(timeout=60)
    assert (out, "KeyboardInterrupt" in err) == ("started\n", number == signal.SIGINT)
    _, alive = psutil.wait_procs(others, timeout=30)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
