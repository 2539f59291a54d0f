"""Whole programs, from their start to their exit."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.jobs import TARGET


def rank(path: str) -> str:
    return _output(Path(sysconfig.get_path("scripts")) / "rsql", "rank", path, "--target", TARGET)


def import_engines(_path: str) -> str:
    return _output(sys.executable, "-c", "import duckdb, polars")


def _output(*command: str | Path) -> str:
    # Without cached bytecode, every start would time the compiler.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.check_output(command, env=variables, text=True)
