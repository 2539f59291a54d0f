"""The result of the main job."""

import os
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from rsql._util.display import Shown
from rsql.analysis.run import LEADING, Findings
from rsql.analysis.summary import Ranked, Summary
from rsql.api.model import Model
from rsql.errors import listing, machine_faults, plural


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings, Shown):
    """The result of `DecisionTable.analyze`, which `rsql analyze` prints.

    Attributes
    ----------
    target : str
        The target's name.
    n_rows : int
        The labelled rows.
    classes : polars.DataFrame
        `class, rows`. For a number, the quantile classes that the ranking and reducts use.
    significance : Significance
        The papers' ranking.
    counts : polars.DataFrame
        As `DecisionTable.counts`, for the ten leading attributes of each ranking.
    overlaps : list of (str, str)
        A leading attribute, and a better one that it repeats.
    reduct : Reduct
        An exact reduct: the shortest that a brief search finds.
    approximate : Reduct or None
        The approximate reduct, if it was asked for and the exact one misleads.
    why_approximate : str or None
        How the exact one misleads.
    folds : int
        The folds of the cross-validation, or 0 if a test table took their place.
    models : dict of Model
        Fitted on all rows, under the key "additive" and, for classes, "likelihood" and "bayes".
    evaluations : dict of Evaluation
        Cross-validated or from the test table, under the same keys.
    curve : polars.DataFrame
        `classifier, n_attributes, error`: the validation that chose each model's attributes.
    notes : list of str
        What was dropped or guessed, and what may mislead.
    importance : polars.DataFrame
        As `DecisionTable.importance`.
    directions : dict of str
        For each attribute that does better than chance, best first, which way it moves the target.
    selection : Selection or None
        As `DecisionTable.select_attributes`, with the figures of `evaluations` for all the
        attributes. None if a note says why there can be none.
    warnings : list of str
        Those of the notes that may void the rest: a likely leak, or no signal.
    order_by : str or None
        The column in whose order the models were validated.
    group_by : str or None
        The column of which the models were validated on new values.
    """

    @cached_property
    def models(self) -> dict[str, Model]:
        """Each model, fitted on all the rows."""
        return {name: Model(each) for name, each in self._fitted.items()}

    @machine_faults()
    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write a report as one page that works offline. It needs the extra `report`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all.
        """
        from rsql.report.pages import write_analysis

        write_analysis(path, Summary(self))

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        summary = Summary(self)
        parts = [f"Analysis of {self.target!r}, {plural(self.n_rows, 'row')}.", *self.warnings]
        if summary.form.is_number:
            parts.append(f"{summary.judged._miss}.")
        if few := self.selection:
            parts.append(
                f"Enough: [{listing(few.attributes)}], which explain {few.explained:z.1%} where "
                f"all explain {few.explained_all:z.1%}."
            )
        if errors := summary.quality.columns.get("error"):
            pairs = zip(summary.quality.names, errors, strict=True)
            parts.append(f"Error: {', '.join(map(' '.join, pairs))}.")
        frame = pl.DataFrame(summary.ranking[:LEADING], Ranked._fields, orient="row")
        then = f".to_html(path), .models[{summary.leading!r}]"
        return " ".join(parts), frame if len(frame) else None, then
