"""What a reader is told of an analysis. The screen, the page and JSON all show this one summary,
so they agree on every name, figure and format."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from rsql._util.display import amount, percent, share
from rsql.additive.selection import Selection
from rsql.analysis.run import Findings, Rankings
from rsql.errors import plural
from rsql.notes import NoteKind, of_kind
from rsql.papers.roughsets.searches import Reduct
from rsql.papers.significance.scores import Scores
from rsql.scoring.form import AdditiveForm
from rsql.validation.evaluation import Evaluation

MODEL_NAMES = {
    "additive": "additive model",
    "likelihood": "papers' classifier",
    "bayes": "naive Bayes",
}
# A longer reduct only tells rows apart.
LONGEST_REDUCT = 10
# With a class of under this share, always naming another errs little, and error says little.
RARE = 0.15
# The share of the rows that a reader could check by hand, likeliest first.
TOP_SHARE = 0.1
LONGEST_LABEL = 12


class Ranked(NamedTuple):
    attribute: str
    information: float
    direction: str


class Figures(NamedTuple):
    """A small table: the name of each line, and under each measure the lines' figures as text."""

    names: list[str]
    columns: dict[str, list[str]]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        return list(zip(self.names, *self.columns.values(), strict=True))


@dataclass(frozen=True)
class RankingSummary:
    found: Rankings

    @property
    def scored(self) -> Scores:
        return self.found.significance._scored

    @property
    def source(self) -> str:
        return self.found._source

    @property
    def width(self) -> int:
        return len(self.found.importance)

    @property
    def class_shares(self) -> list[tuple[str, float]]:
        """Largest first. A number has none."""
        if (classes := self.scored.counts.classes).bins:
            return []
        return [(classes.labels[t], classes.shares[t]) for t in classes.precedence]

    @cached_property
    def ranking(self) -> list[Ranked]:
        """The columns that do better than chance, best first."""
        removed = dict(self.found.importance.select("attribute", "information").rows())
        return [Ranked(name, removed[name], words) for name, words in self.found.directions.items()]

    @property
    def no_better_than_chance(self) -> list[str]:
        return [x for x in self.found.importance["attribute"] if x not in self.found.directions]

    @property
    def overlaps(self) -> list[tuple[str, str]]:
        return [pair for pair in self.found.overlaps if pair[0] in self.found.directions]


@dataclass(frozen=True)
class Summary(RankingSummary):
    found: Findings

    @property
    def leading(self) -> str:
        """The key of the model whose figures and effects are shown first."""
        return "additive" if "additive" in self.found.evaluations else "bayes"

    @property
    def judged(self) -> Evaluation:
        return self.found.evaluations[self.leading]

    @property
    def form(self) -> AdditiveForm:
        return self.found._fitted[self.leading].form

    @property
    def is_void(self) -> bool:
        return bool(of_kind(NoteKind.NO_SIGNAL, self.found._warnings))

    @property
    def notes(self) -> list[str]:
        """It leaves out what is said elsewhere, and what is about a part that is not shown."""
        return [
            str(note)
            for note in self.found._notes
            if note not in self.found._warnings
            and note.kind is not NoteKind.FALLS_SHORT
            and note.about in (None, f"{self.leading} model")
            # Where nothing was found, advice on costs would only mislead.
            and not (self.is_void and note.kind is NoteKind.NEVER_PREDICTED)
        ]

    @property
    def enough(self) -> Figures | None:
        few = self.found.selection
        return selection_figures(few, self.width, is_rare=self._is_rare) if few else None

    @property
    def where_enough(self) -> str:
        """It says on which rows the figures of `enough` were measured."""
        if not (self.found.selection and self.found.folds):
            return "on the test table"
        return f"compared on {plural(self.found.selection.n_rows, 'row')} kept out of the choice"

    @property
    def loss(self) -> str:
        """What the few lose, in the measure that says whether they are enough."""
        few = self.found.selection
        assert few
        if few.explained >= few.explained_all or few.explained_all <= 0:
            return "They do as well as all the columns."
        part = share(max(few.explained, 0) / few.explained_all)
        kept = f"They keep {part} of what all the columns explain"
        if few.error is not None and few.error_all is not None and not self._is_rare:
            more = 1000 * (few.error - few.error_all)
            return (
                f"{kept}, and get {more:.0f} more rows in 1,000 wrong."
                if more >= 0.5
                else f"{kept}."
            )
        if few._r2 is None or few.explained_all >= 1:
            return f"{kept}."
        more = math.sqrt((1 - few.explained) / (1 - few.explained_all)) - 1
        return f"{kept}, and miss by about {share(more)} more."

    @property
    def falls_short(self) -> bool:
        return bool(of_kind(NoteKind.FALLS_SHORT, self.found._notes))

    @property
    def method(self) -> str:
        """How the figures of `quality` were measured."""
        found = self.found
        new = "" if found.group_by is None else f", for new values of {found.group_by}"
        if found.order_by is not None:
            return f"on later rows, in {found.folds} stretches of {found.order_by}{new}"
        if found.folds:
            return f"{found.folds}-fold cross-validation{new}"
        return f"on the test table's {plural(self.judged.n_rows, 'row')}"

    @property
    def caught(self) -> float | None:
        """If one of two classes is rare, the share of it that is in the likeliest tenth."""
        return _caught(self.judged) if self._is_rare else None

    @property
    def _is_rare(self) -> bool:
        classes = self.scored.counts.classes
        return len(self.class_shares) == 2 and classes.shares[classes.told] < RARE

    @cached_property
    def quality(self) -> Figures:
        """Each model's figures, and then those of guessing."""
        keys = [key for key in MODEL_NAMES if key in self.found.evaluations]
        judged = [self.found.evaluations[key] for key in keys]
        names = [MODEL_NAMES[key] for key in keys]
        if known := self.judged.known_subjects:
            judged.insert(1, known)
            names.insert(1, "the same, on known values")
        columns = _of_numbers(judged) if self.form.is_number else self._of_classes(judged)
        return Figures([*names, "guessing"], columns)

    def _of_classes(self, judged: list[Evaluation]) -> dict[str, list[str]]:
        first = judged[0]
        columns = {
            "explained": [*(percent(each.explained) for each in judged), percent(0)],
            "error": [*(percent(each.error) for each in judged), percent(first.baseline_error)],
        }
        if len(self.class_shares) > 2:
            assert first.per_class is not None
            guessing = 1 - 1 / len(first.per_class.filter(pl.col("rows") > 0))
            means = [*(percent(each.balanced_error) for each in judged), percent(guessing)]
            return columns | {"mean error of a class": means}
        if first.auc is None:
            return columns
        auc = {"AUC": [*(f"{each.auc:.3f}" for each in judged), "0.500"]}
        if self.caught is None:
            return columns | auc
        rare = self.class_shares[-1][0]
        name = f"{rare if len(rare) <= LONGEST_LABEL else 'rare class'} caught in top tenth"
        return auc | {name: [*map(percent, map(_caught, judged)), percent(TOP_SHARE)]} | columns

    @property
    def reduct(self) -> Reduct | None:
        """The exact reduct, unless it is long or nearly a key."""
        found = self.found
        is_short = len(found.reduct.attributes) <= min(LONGEST_REDUCT, self.width - 1)
        has_signal = bool(found.selection and found.selection.attributes)
        has_signal &= found.group_by not in found.reduct.attributes
        return found.reduct if is_short and has_signal and found.why_approximate is None else None

    def document(self) -> dict[str, Any]:
        """JSON has every figure in full."""
        found = self.found
        return {
            "target": found.target,
            "n_rows": found.n_rows,
            "classes": found.classes,
            "warnings": found.warnings,
            "importance": found.importance,
            "directions": found.directions,
            "selection": found.selection and public_fields(found.selection),
            "attributes": found.significance.scores,
            "overlaps": [{"attribute": name, "overlaps_with": x} for name, x in found.overlaps],
            "reduct": reduct_fields(found.reduct),
            "approximate_reduct": found.approximate and reduct_fields(found.approximate),
            "why_approximate": found.why_approximate,
            "folds": found.folds,
            "order_by": found.order_by,
            "group_by": found.group_by,
            "models": {
                name: {
                    "attributes": [column.name for column in fitted.form.sources],
                    **public_fields(found.evaluations[name]),
                }
                for name, fitted in found._fitted.items()
            },
            "notes": found.notes,
        }


def selection_figures(few: Selection, width: int, *, is_rare: bool = False) -> Figures:
    """Those of the few columns, beside those of all the `width` columns. With a rare class, the
    error would hide what they lose."""
    count = len(few.attributes)
    names = [{0: "none", 1: "this one"}.get(count, f"these {count:,}"), f"all {width:,}"]
    columns = {"explained": [percent(few.explained), percent(few.explained_all)]}
    if few._r2 is not None:
        columns = {"R²": [f"{each:z.3f}" for each in few._r2]} | columns
    if few.error is not None and not is_rare:
        columns["error"] = [percent(few.error), percent(few.error_all)]
    return Figures(names, columns)


def public_fields(result: Evaluation | Selection) -> dict[str, Any]:
    public = {name: value for name, value in vars(result).items() if not name.startswith("_")}
    return {
        name: public_fields(x) if isinstance(x, Evaluation) else x for name, x in public.items()
    }


def reduct_fields(reduct: Reduct) -> dict[str, Any]:
    proven = {} if reduct.optimal is None else {"optimal": reduct.optimal}
    return {"attributes": reduct.attributes, "dependency": reduct.dependency, **proven}


def _of_numbers(judged: list[Evaluation]) -> dict[str, list[str]]:
    """Guessing is the training rows' mean, which on later rows can be far from their own."""
    first = judged[0]
    left = 1 - (first.explained or 0)
    guessing = None if first.r2 is None or left < 1e-9 else 1 - (1 - first.r2) / left
    shares = [*(each.r2 for each in judged), guessing]
    r2 = {"R²": ["" if each is None else f"{each:z.3f}" for each in shares]}
    return {
        **({} if first.r2 is None else r2),
        "usual miss": [*(amount(each.mae) for each in judged), amount(first.baseline_mae)],
        "explained": [*(percent(each.explained) for each in judged), percent(0)],
    }


def _caught(judged: Evaluation) -> float | None:
    flagged = judged.thresholds
    return None if flagged is None else flagged.filter(flagged_share=TOP_SHARE)["recall"].item()
