"""Bins of a model's score, by which its drift is told."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsql.encoding.attribute import Codes, Edges, Floats
from rsql.scoring.form import AdditiveForm

GRID_CELLS = 2**16
# Scores are often round, and must not lie on a line, where engines could round them apart.
GRID_SHIFT = 0.381966011250105


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """The score is a number's, or the second of two classes' over the first's. It is cut at
    `edges` or, with none, on a fine grid. Of more classes, each predicted class is a bin."""

    form: AdditiveForm
    edges: Edges | None = None

    @staticmethod
    def of(form: AdditiveForm, edges: Edges | None = None) -> ScoreBins:
        return ScoreBins(form.relative(), edges)

    @property
    def are_classes(self) -> bool:
        return len(self.form.constants) > 2

    @cached_property
    def grid(self) -> tuple[float, float]:
        """Where its first cell starts, and a cell's width."""
        adds = [term.contributions[:, -1] for term in self.form.terms]
        low = self.form.constants[-1] + sum(each.min(initial=0) for each in adds)
        span = sum(each.max(initial=0) - each.min(initial=0) for each in adds)
        step = max(span / GRID_CELLS, abs(low) * 1e-9) or 1.0
        return float(low - GRID_SHIFT * step), float(step)

    def encode(self, scores: Floats) -> Codes:
        """From 0, for rows by the form's scores."""
        if self.are_classes:
            return self.form.choose(scores)
        if self.edges is not None:
            return np.searchsorted(self.edges, scores[:, -1], side="right")
        low, step = self.grid
        return np.asarray((scores[:, -1] - low) / step).astype(np.int64)
