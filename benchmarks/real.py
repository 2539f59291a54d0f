"""The public tables, read in place from the folder `data` of RSQL_SHARED."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from benchmarks.job import ROOT
from benchmarks.suite import Unavailable

FOLDER = Path(os.environ.get("RSQL_SHARED", ROOT.parent / "shared")) / "data"


def file(name: str) -> Path:
    if not (FOLDER / name).exists():
        raise Unavailable(f"no {name} in {FOLDER}; set RSQL_SHARED to the folder above it")
    return FOLDER / name


def catalogue() -> dict[str, dict[str, Any]]:
    return json.loads(file("datasets.json").read_text())
