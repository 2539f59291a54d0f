"""Cached virtual environments for the peers that cannot share ours."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from benchmarks.suite import Unavailable
from benchmarks.workloads import FOLDER


def scikit_rough() -> Path:
    return _built("scikit-rough", "scikit-rough==0.1.3", "scikit-learn==1.6.1", "pyarrow==17.0.0")


def khiops() -> Path:
    return _built("khiops", "khiops==11.*")


def _built(name: str, *pins: str) -> Path:
    prefix = FOLDER.absolute() / f"env-{name}"
    ready = prefix / ".ready"
    if ready.exists():
        return prefix
    create = [sys.executable, "-m", "venv", "--clear", prefix]
    install = [prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *pins]
    for command in (create, install):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"it could not be installed: {done.stderr.strip()[-500:]}")
    ready.touch()
    return prefix
