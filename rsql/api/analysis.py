"""The result of the main job."""

import os
from dataclasses import dataclass, field

import polars as pl

from rsql._util.display import Shown
from rsql.additive.selection import FALLS_SHORT, Selection
from rsql.api.model import Model
from rsql.errors import listing, machine_faults, plural
from rsql.papers.roughsets.results import Reduct
from rsql.papers.significance.result import Significance
from rsql.validation.evaluation import Evaluation

LEADING = 10
LONGEST_REDUCT = 10
# With a class of under this share, always naming another errs little, and error says little.
RARE = 0.15
NOTHING_FOUND = (
    "No signal: no column, alone or with others, predicts better than chance. The target may not "
    "depend on these columns, or the rows may be too few to show it."
)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Shown):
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
        The approximate reduct, if the exact one misleads.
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
        As `DecisionTable.select_attributes`. None if a note says why there can be none.
    warnings : list of str
        Those of the notes that may void the rest: a likely leak, or no signal.
    order_by : str or None
        The column in whose order the models were validated.
    """

    target: str
    n_rows: int
    classes: pl.DataFrame
    significance: Significance
    counts: pl.DataFrame
    overlaps: list[tuple[str, str]]
    reduct: Reduct
    approximate: Reduct | None
    why_approximate: str | None
    folds: int
    models: dict[str, Model]
    evaluations: dict[str, Evaluation]
    curve: pl.DataFrame
    notes: list[str]
    importance: pl.DataFrame = field(default_factory=pl.DataFrame)
    directions: dict[str, str] = field(default_factory=dict)
    selection: Selection | None = None
    warnings: list[str] = field(default_factory=list)
    order_by: str | None = None
    _source: str = "a table"

    @machine_faults()
    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write a report as one page that works offline. It needs the extra `report`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all.
        """
        from rsql.report.analysis_page import write_analysis

        write_analysis(
            path,
            self,
            self.significance._scored,
            self.models[self._leading]._fitted.form,
            leading=self._leading,
            source=self._source,
            notes=self._main_notes,
            is_void=NOTHING_FOUND in self.warnings,
            is_rare=self._has_rare_class,
            falls_short=FALLS_SHORT in self.notes,
            shows_reduct=self._has_telling_reduct,
        )

    @property
    def _leading(self) -> str:
        return "additive" if "additive" in self.models else "bayes"

    @property
    def _main_notes(self) -> list[str]:
        """The screen and the page show neither the papers' scores nor the lesser models."""
        unshown = ("significance: ", *(f"{x} model: " for x in self.models if x != self._leading))
        said = (*self.warnings, FALLS_SHORT)
        return [note for note in self.notes if note not in said and not note.startswith(unshown)]

    @property
    def _has_rare_class(self) -> bool:
        return bool((self.classes["rows"] < RARE * self.n_rows).any())

    @property
    def _has_telling_reduct(self) -> bool:
        """A long one, or a near-key, only tells rows apart."""
        is_short = len(self.reduct.attributes) <= min(LONGEST_REDUCT, len(self.importance) - 1)
        has_signal = bool(self.selection and self.selection.attributes)
        return is_short and has_signal and self.why_approximate is None

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        name, last = list(self.evaluations.items())[-1]
        parts = [f"Analysis of {self.target!r}, {plural(self.n_rows, 'row')}.", *self.warnings]
        if few := self.selection:
            parts.append(
                f"Enough: [{listing(few.attributes)}], which explain {few.explained:z.1%} where "
                f"all explain {few.explained_all:z.1%}."
            )
        if last.error is not None:
            errors = (f"{name} {each.error:.1%}" for name, each in self.evaluations.items())
            parts.append(f"Error: {', '.join(errors)}, baseline {last.baseline_error:.1%}.")
        mattering = self.importance.head(min(LEADING, len(self.directions)))
        frame = mattering.select("attribute", "information").with_columns(
            direction=pl.Series(list(self.directions.values())[:LEADING], dtype=pl.String)
        )
        return " ".join(parts), frame if len(frame) else None, f".to_html(path), .models[{name!r}]"
