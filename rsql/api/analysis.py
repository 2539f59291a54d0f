"""The main job: which columns matter, which few are enough, and how well they predict."""

import os
from dataclasses import dataclass, replace
from types import ModuleType

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.atomic import replacing
from rsql._util.display import Shown
from rsql.data.dataset import Dataset
from rsql.errors import listing, machine_faults, missing_extra, plural
from rsql.models.fitted import Fitted
from rsql.models.learners import CLASSIFIERS
from rsql.models.model import Model
from rsql.roughsets import searches
from rsql.roughsets.results import NO_POSITIVE_REGION, Reduct
from rsql.roughsets.shortlist import overlaps
from rsql.significance.cautions import table_cautions
from rsql.significance.result import Significance, significance_of
from rsql.significance.scores import score
from rsql.validation.cross_validation import CrossValidation
from rsql.validation.evaluation import Evaluation

LEADING = 10
NEARLY_A_KEY = 0.5
_CURVE = {"classifier": pl.String, "n_attributes": pl.Int64, "error": pl.Float64}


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
        The ranking.
    counts : polars.DataFrame
        As `DecisionTable.counts`, for the ten leading attributes.
    overlaps : list of (str, str)
        A leading attribute, and a better one that it repeats.
    reduct : Reduct
        The exact reduct.
    approximate : Reduct or None
        The approximate reduct, if the exact one misleads.
    why_approximate : str or None
        How the exact one misleads.
    folds : int
        The folds of the cross-validation.
    models : dict of Model
        Fitted on all rows, under the keys "likelihood" and "bayes" or, for a number, "additive".
    evaluations : dict of Evaluation
        Cross-validated, under the same keys.
    curve : polars.DataFrame
        `classifier, n_attributes, error`: the validation that chose each model's attributes.
    notes : list of str
        What was dropped or guessed, and what may mislead.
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

    @machine_faults()
    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write a report as one page that works offline. It needs the extra `report`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all.
        """
        page = report_page()
        with replacing(path) as partial:
            partial.write_text(page.render(self), encoding="utf-8")

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        name, first = next(iter(self.evaluations.items()))
        if first.error is None:
            verdict = f"Explained: {first.explained:.1%}"
        else:
            errors = (f"{name} {each.error:.1%}" for name, each in self.evaluations.items())
            verdict = f"Error: {', '.join(errors)}, baseline {first.baseline_error:.1%}"
        title = (
            f"Analysis of {self.target!r}, {plural(self.n_rows, 'row')}. "
            f"Enough: [{listing((self.approximate or self.reduct).attributes)}]. {verdict}"
        )
        return title, self.significance.scores.head(LEADING), f".to_html(path), .models[{name!r}]"


def report_page() -> ModuleType:
    try:
        from rsql.report import page
    except ImportError as error:
        raise missing_extra("report", "The HTML report") from error
    return page


def analyze(
    dataset: Dataset, rank_by: str, folds: int | None, seed: int, group_by: object
) -> Analysis:
    names = ["additive"] if dataset.target.is_number else ["likelihood", "bayes"]
    learners = {name: CLASSIFIERS[name](dataset, seed=seed) for name in names}
    count = min(10, dataset.stored_rows) if folds is None else folds
    count = checks.whole("folds", count, 2, limits.MAX_FOLDS)
    validation = CrossValidation(dataset, count, seed, group_by)  # its counts serve the rest too
    scored = score(dataset.counts)
    significance, leading = significance_of(scored, rank_by), scored.order(rank_by)[:LEADING]
    with dataset.progress.step("Searching for a reduct"):
        reduct = searches.ExactSearch(dataset, "positive_region", None).rsreduct(1, {})
        why = _why_approximate(dataset, reduct)
        approximate = searches.approximate_reduct(dataset, 0.01, seed) if why else None
    evaluations = dict(zip(learners, validation.evaluate(*learners.values()), strict=True))
    training = dataset.training_set()
    fits = {name: learner.fit(training) for name, learner in learners.items()}
    notes = [*dataset.notes, *table_cautions(dataset.counts), *significance.notes]
    notes += [note for note in reduct.notes if note != NO_POSITIVE_REGION]
    said = {name: [*fit.notes, *evaluations[name].notes] for name, fit in fits.items()}
    for name, own in said.items():
        notes += [n if all(n in s for s in said.values()) else f"{name} model: {n}" for n in own]
    points = [(name, *point) for name, fit in fits.items() for point in fit.curve.items()]
    shown = dataset.counts.only(leading)
    rounded = replace(shown, subsets=[(attribute.rounded(),) for (attribute,) in shown.subsets])
    return Analysis(
        target=dataset.choices.target.column.name,
        n_rows=dataset.classes.n_rows,
        classes=pl.DataFrame({"class": dataset.classes.values, "rows": dataset.classes.counts}),
        significance=significance,
        counts=shown.describe(shown.frame).with_columns(rounded.describe(shown.frame)["value"]),
        overlaps=overlaps(dataset, leading),
        reduct=reduct,
        approximate=approximate,
        why_approximate=why,
        folds=count,
        models={name: Model(Fitted.of(dataset, name, None, fit)) for name, fit in fits.items()},
        evaluations=evaluations,
        curve=pl.DataFrame(points, _CURVE, orient="row"),
        notes=list(dict.fromkeys(notes)),
    )


def _why_approximate(dataset: Dataset, reduct: Reduct) -> str | None:
    if not reduct.attributes:
        return "The exact reduct is empty: rows that agree on every column never all share a class."
    blocks = dataset.backend.equivalence_classes([dataset.subset(reduct.attributes)])[0].n_blocks
    if blocks <= NEARLY_A_KEY * dataset.classes.n_rows:
        return None
    return (
        f"The exact reduct is nearly a key: it cuts {dataset.classes.n_rows:,} rows into "
        f"{blocks:,} groups, so it memorises rows more than it explains them."
    )
