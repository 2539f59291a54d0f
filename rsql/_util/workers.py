"""Sharing tasks between this process and a few others.

A fit is thousands of small steps, so threads would only queue for the interpreter. The other
processes start afresh, and never import the user's script, which so needs no `__main__` guard.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Self, TypeVar

T = TypeVar("T")

# So many tasks may wait for each process. Each holds its rows.
WAITING = 3
_ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(eq=False)
class _Task:
    function: Callable[[], Any]
    pickled: bytes
    # It has one value or, if a worker failed, none.
    found: Future[list[Any]] = field(default_factory=Future)


class Workers:
    """Up to `most` other processes, which end with the block. Whatever one fails at is done here
    instead, so an error is raised as it would be without them."""

    def __init__(self, most: int = 0) -> None:
        # In a program that embeds Python, the executable is that program.
        self._most = most if "python" in Path(sys.executable or "").name.lower() else 0
        self._waiting: SimpleQueue[_Task | None] = SimpleQueue()
        self._running: list[tuple[subprocess.Popen[bytes], Thread]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process, _feeder in self._running:
            process.kill()
            self._waiting.put(None)
        for _process, feeder in self._running:
            feeder.join()

    def add_one(self) -> None:
        """Start another, if there may be more. It takes a while to load, so the sooner the
        better."""
        if len(self._running) < self._most:
            with suppress(OSError):
                self._start()

    def submit(self, function: Callable[[], T]) -> Callable[[], T]:
        """Returns a call that waits for the result."""
        if self._waiting.qsize() >= len(self._running):
            self.add_one()
        if not self._running:
            return done(function())
        while self._waiting.qsize() >= WAITING * (len(self._running) + 1):
            self._help()
        self._waiting.put(task := _Task(function, pickle.dumps(function, -1)))

        def result() -> T:
            while not task.found.done() and self._help():
                pass
            (value,) = task.found.result() or [task.function()]
            return value  # type: ignore[no-any-return]

        return result

    def _help(self) -> bool:
        """Do a task that waits, and say whether there was one."""
        try:
            task = self._waiting.get_nowait()
        except Empty:
            return False
        assert task
        _finish(task, task.function())
        return True

    def _start(self) -> None:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        feeder = Thread(target=self._feed, args=(process,), daemon=True)
        self._running.append((process, feeder))
        feeder.start()

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        task = None
        with suppress(Exception), process:
            pickle.load(process.stdout)  # It takes no task until it has loaded.
            while task := self._waiting.get():
                process.stdin.write(task.pickled)
                process.stdin.flush()
                _finish(task, pickle.load(process.stdout))
        if task and not task.found.done():
            task.found.set_result([])


def done(value: T) -> Callable[[], T]:
    return lambda: value


def _finish(task: _Task, value: object) -> None:
    task.function, task.pickled = done(value), b""  # This frees its rows.
    task.found.set_result([value])


def serve() -> None:
    """A worker's whole life. It ends when its input does, so it cannot outlive its parent."""
    value = None
    while True:
        pickle.dump(value, sys.stdout.buffer, -1)
        sys.stdout.buffer.flush()
        value = pickle.load(sys.stdin.buffer)()
