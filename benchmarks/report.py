"""Prints each row as it is done, and keeps the JSON file up to date."""

from __future__ import annotations

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

VERDICTS = {True: "met", False: "MISSED", None: ""}


class Report:
    def __init__(self, json_path: Path | None = None) -> None:
        self._json_path = json_path
        self._rows: list[dict[str, Any]] = []
        self._group = ""

    def begin(self, group: str) -> None:
        self._group = group
        print(f"\n{group}", flush=True)

    def row(self, label: str, text: str, *, met: bool | None = None, **figures: Any) -> None:
        """`met` is None for a row with no target. `figures` go to the JSON file only."""
        met = None if met is None else bool(met)  # NumPy's is no JSON
        print(f"  {VERDICTS[met]:<7}{label}: {text}", flush=True)
        self._rows.append(
            {"group": self._group, "label": label, "text": text, "met": met, **figures}
        )
        if self._json_path:
            self._json_path.write_text(json.dumps(self._rows, indent=2) + "\n")


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, and the least and greatest."""
    return f"{statistics.median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"
