"""A saved model for the jobs that predict, and what it should answer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rsql
from benchmarks import answers, workloads
from benchmarks.job import Job


class Prediction:
    """The default model of a table, or its additive model of so many `terms`."""

    def __init__(self, training: Path, terms: int | None = None) -> None:
        with rsql.table(training, workloads.TARGET) as table:
            self.model = table.fit_additive(max_terms=terms) if terms else table.fit()
        answers.require(terms in (None, self.model.terms()["term"].n_unique()), self.model)
        self._file = training.with_suffix(".model.json").absolute()
        self.model.save(self._file)

    def job(self, path: Path, function: str = "predict", **options: Any) -> Job:
        return Job(f"ours.{function}", path, {"model": str(self._file), **options})

    def check(self, path: Path, predicted: Mapping[str, int]) -> None:
        """The classes are predicted as often as `evaluate` finds."""
        per_class = self.model.evaluate(path).per_class.select("class", "predicted")
        answers.require(predicted == {name: n for name, n in per_class.rows() if n}, predicted)
