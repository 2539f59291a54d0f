"""A piece of work to time, and what its runs measured."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.worker import job_function

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Job:
    """`function(path, **options)`, from `benchmarks.jobs`, run after a call on `warm_up`.

    `warm_up` defaults to a tiny mixed table. A `slow` job is timed only once.
    """

    function: str
    path: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    warm_up: Path | None = None
    slow: bool = False
    python: str = sys.executable
    variables: Mapping[str, str] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.function, self.path))

    def answer(self) -> Any:
        """Run here, untimed."""
        return job_function(self.function)(str(self.path), **self.options)

    def timed(self) -> dict[str, Any]:
        """Run in a new process, so that the peak memory is the job's own."""
        request = {
            "function": self.function,
            "path": str(self.path.absolute()),
            "options": self.options,
            "warm_up": str((self.warm_up or workloads.mixed(workloads.WARM_UP_ROWS)).absolute()),
        }
        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder) / "job.json"
            exchange.write_text(json.dumps(request))
            command = [self.python, "-m", "benchmarks.worker", exchange]
            subprocess.run(command, cwd=ROOT, env={**os.environ, **self.variables}, check=True)
            return json.loads(exchange.read_text())


@dataclass
class Runs:
    """A job's answer, the wall time of each repeat, and the highest RSS in bytes."""

    answer: Any = None
    seconds: list[float] = field(default_factory=list)
    peak: int = 0

    def add(self, answer: Any, seconds: float, peak: int) -> None:
        self.answer, self.peak = answer, max(self.peak, peak)
        self.seconds.append(seconds)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def ratios(self, other: Runs) -> list[float]:
        """Repeat by repeat; a job that ran once stands against each of the other's repeats."""
        if len(self.seconds) == len(other.seconds):
            return [a / b for a, b in zip(self.seconds, other.seconds, strict=True)]
        return [a / b for a in self.seconds for b in other.seconds]

    def figures(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "peak_bytes": self.peak}

    def __str__(self) -> str:
        return f"{self.median:.2f} s, {self.peak / 1e6:,.0f} MB"
