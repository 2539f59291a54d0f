"""rsql's jobs with one short cut turned off."""

from __future__ import annotations

from unittest.mock import patch

from benchmarks.jobs import ours
from rsql.encoding.grid import IntegerLookup
from rsql.engine.aggregation import Aggregator


def without_packed_keys(path: str) -> dict[str, float]:
    with patch.object(Aggregator, "packs", False):
        return ours.significance(path)


def predict_without_integer_lookups(path: str, model: str) -> dict[str, int]:
    with patch.object(IntegerLookup, "along", lambda edges: None):
        return ours.predict(path, model)
