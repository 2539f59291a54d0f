"""rsql's jobs with one short cut turned off."""

from __future__ import annotations

from unittest.mock import patch

from benchmarks.jobs import ours
from rsql.backends.sql.aggregation import Aggregator


def without_packed_keys(path: str) -> dict[str, float]:
    with patch.object(Aggregator, "packs", False):
        return ours.significance(path)
