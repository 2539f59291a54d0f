"""The pages of an analysis, a model, a scorecard and a drift."""

import math
import os
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

import jinja2
import numpy as np
import polars as pl

from rsql._util.atomic import replacing
from rsql._util.display import amount, brief, printable, share
from rsql.analysis.run import Findings
from rsql.analysis.summary import Summary
from rsql.encoding.attribute import Attribute, Codes
from rsql.errors import plural
from rsql.model.drift import VERDICTS
from rsql.papers.significance.scores import Scores
from rsql.report import effects, values
from rsql.report.effects import MOST_VALUES, PALETTE, Effects
from rsql.report.values import Label
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm
from rsql.stats.counts import Cells
from rsql.validation.evaluation import Evaluation

PROFILED, TERMS, RULED = 6, 12, 6
# These run from a number's lowest fifth to its highest.
SHADES = ["#cfe1f2", "#93c3df", "#4b97c9", "#1864aa", "#08306b"]
MOST_TERMS = 200
LADDER_STEPS = 10
COMPARED = 12


def write(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsql.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": PALETTE, "zip": zip}
    environment.filters |= {
        "percent": "{:z.1%}".format,
        "grouped": "{:,.0f}".format,
        "amount": amount,
        "share": share,
        "brief": lambda rows: brief(round(rows)) if rows >= 9999.5 else f"{rows:.0f}",
        "plural": lambda count, noun: plural(round(count), noun),
    }
    page = environment.get_template(template).render(today=date.today(), **values)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


class Colour(NamedTuple):
    label: Label
    code: str
    classes: list[int]


def write_analysis(path: str | os.PathLike[str], summary: Summary) -> None:
    found, scored, form, judged = summary.found, summary.scored, summary.form, summary.judged
    counts, labels = scored.counts, values.class_labels(scored.counts.classes)
    places = {subset[0].name: place for place, subset in enumerate(counts.subsets)}
    colours = _colours(scored, labels)
    profiles = {a.column.title: _profile(a, own, colours) for a, own in found._leading[:PROFILED]}
    ruled = [places[name] for name in found.directions if name in found.significance.selected]
    write(
        path,
        "analysis.html",
        found=found,
        judged=judged,
        summary=summary,
        notes=summary.notes,
        colours=colours,
        profiles=profiles,
        effects=Effects(form, TERMS),
        rules=_rules(scored, ruled[:RULED], labels),
        n_ruled=len(ruled),
        mistakes=[] if form.is_number else _mistakes(judged, form),
        charts=_Charts(found, judged, form),
    )


def _colours(scored: Scores, labels: list[str]) -> list[Colour]:
    classes = scored.counts.classes
    if classes.bins:
        shades = np.linspace(0, len(SHADES) - 1, len(labels)).round().astype(int)
        return [Colour(Label(x), SHADES[shades[t]], [t]) for t, x in enumerate(labels)]
    order, (*palette, grey) = classes.precedence, effects.PALETTE
    colours = [Colour(Label(labels[t]), code, [t]) for t, code in zip(order, palette, strict=False)]
    rest = order[len(palette) :]
    return [*colours, Colour(Label("other classes", is_ours=True), grey, rest)] if rest else colours


def _profile(
    attribute: Attribute, cells: Cells, colours: list[Colour]
) -> list[tuple[Label, list[float], float]]:
    """Each value with the colours' shares of its rows, and those rows."""
    rows = np.bincount(cells.values, cells.counts, attribute.size)
    slots = values.slots(attribute, rows, MOST_VALUES)
    parts = (cells.counts * np.isin(cells.classes, colour.classes) for colour in colours)
    table = np.column_stack([np.bincount(slots.of_code[cells.values], part) for part in parts])
    return [
        (label, (own / own.sum()).tolist(), own.sum())
        for label, own in zip(slots.labels, table, strict=True)
    ]


def _rules(
    scored: Scores, subsets: list[int], labels: list[str]
) -> dict[str, dict[str, list[Label]]]:
    """The support sets: by class and attribute, the values that make the class likelier."""
    rules: dict[str, dict[str, list[Label]]] = {label: {} for label in labels}
    for subset in subsets:
        attribute = values.for_reading(scored.counts.subsets[subset][0])
        occurring = np.unique(scored.counts.cells[subset].values)
        for t, codes in scored.support_of(subset).group_by("class").agg("value").rows():
            rules[labels[t]][attribute.name] = _condition(attribute, set(codes), occurring)
    return rules


def _condition(attribute: Attribute, codes: set[int], occurring: Codes) -> list[Label]:
    in_order = attribute.is_ordinary[occurring] & values.is_in_order(attribute, MOST_VALUES)
    runs = [list(run) for kept, run in groupby(occurring[in_order], codes.__contains__) if kept]
    apart = sorted(
        codes.intersection(occurring[~in_order].tolist()), key=lambda code: (not code, code)
    )
    listed = [Label(values.span(attribute, run[0], run[-1])) for run in runs]
    listed += [values.label(attribute, code) for code in apart[:MOST_VALUES]]
    more = len(apart) - MOST_VALUES
    return [*listed, Label(f"{more:,} other values", is_ours=True)] if more > 0 else listed


def _mistakes(judged: Evaluation, form: AdditiveForm) -> list[dict[str, Any]]:
    """For each class that was tested, largest first: its rows, and whatever they were taken for."""
    assert judged.confusion is not None
    names = dict(zip(form.classes.values, form.classes.labels, strict=True))
    cells = judged.confusion.filter(pl.col("count") > 0)
    found = []
    for (actual,), own in cells.group_by("actual", maintain_order=True):
        wrong = own.filter(pl.col("predicted") != pl.col("actual"))
        ranked = wrong.sort("count", descending=True, maintain_order=True).rows()
        taken_for = [
            (names.get(predicted, str(predicted)), count) for _, predicted, count in ranked
        ]
        rows, label = own["count"].sum(), names.get(actual, str(actual))
        right = own.filter(predicted=actual)["count"].sum()
        found.append({"label": label, "rows": rows, "right": right, "taken_for": taken_for})
    return sorted(found, key=lambda each: -each["rows"])


class _Charts(NamedTuple):
    """Each is drawn only if the page asks for it."""

    found: Findings
    judged: Evaluation
    form: AdditiveForm

    def gain(self) -> str:
        """With a test table, the figure for all the columns is of other rows than the path."""
        few = self.found.selection
        assert few
        return effects.gain_curve(
            few.path["explained"].to_list(), few.explained_all if self.found.folds else None
        )

    def calibration(self) -> str:
        assert self.judged.calibration is not None
        points = self.judged.calibration.select("predicted", "actual").to_numpy().T
        if self.form.is_number:
            titles = "Predicted, on average", "Actual, on average"
            return effects.against_diagonal(points[0], points[1], titles, are_shares=False)
        is_first = len(self.form.classes) == 2 and self.form.classes.precedence[1] == 0
        said, happened = 1 - points if is_first else points
        titles = "The chance that it gave", "How often it happened"
        return effects.against_diagonal(said, happened, titles, are_shares=True)

    def gains(self) -> str:
        assert self.judged.thresholds is not None
        flagged, caught = ([0, *self.judged.thresholds[x]] for x in ("flagged_share", "recall"))
        titles = "Rows checked, likeliest first", "Cases caught"
        return effects.against_diagonal(flagged, caught, titles, are_shares=True)


def write_model(
    path: str | os.PathLike[str], form: AdditiveForm, classifier: str, notes: Sequence[str]
) -> None:
    effects = Effects(form, MOST_TERMS)
    write(path, "model.html", effects=effects, classifier=classifier, notes=notes)


def write_scorecard(
    path: str | os.PathLike[str],
    form: AdditiveForm,
    card: Card,
    cells: pl.DataFrame,
    good: int,
    scale: Sequence[float],
    notes: Sequence[str],
) -> None:
    """`cells` is the card's table, with each cell's `code`. No edge is rounded, and no value left
    out, since a person may score by it."""
    tables = {
        attribute.name: [
            {**cell, "label": values.label(attribute, cell["code"])}
            for cell in cells.filter(attribute=attribute.name).to_dicts()
        ]
        for attribute in card.attributes
    }
    write(
        path,
        "scorecard.html",
        form=form,
        base=card.base,
        tables=tables,
        limit=max((int(np.abs(points).max()) for points in card.points), default=0) or 1,
        good=form.classes.labels[good],
        bad=form.classes.labels[1 - good],
        scale=scale,
        ladder=_ladder(cells, card.base, *scale),
        notes=notes,
    )


def _ladder(cells: pl.DataFrame, base: int, *scale: float) -> list[tuple[float, float]]:
    """Some scores that the card can give, each with its chance of the bad class."""
    points, odds, pdo = scale
    ends = cells.group_by("attribute").agg(low=pl.min("points"), high=pl.max("points"))
    low, high = (base + ends[end].sum() for end in ("low", "high"))
    # Further out than odds of 10,000 to 1, every chance reads alike.
    even = points - pdo * math.log2(odds)
    low, high = np.clip([low, high], even - 13 * pdo, even + 13 * pdo)
    step = pdo * max(math.ceil((high - low) / pdo / LADDER_STEPS), 1)
    steps = range(math.floor((low - points) / step), math.ceil((high - points) / step) + 1)
    return [(points + k * step, 1 / (1 + odds * 2 ** (k * step / pdo))) for k in steps]


def write_drift(
    path: str | os.PathLike[str],
    frame: pl.DataFrame,
    counts: Mapping[Attribute, tuple[Codes, Codes]],
    notes: Sequence[str],
    **details: str | None,
) -> None:
    """`frame` has a block of lines for each period. `counts` gives an attribute's rows by group:
    in training, and in each period."""
    by = details["by"]
    periods = frame.partition_by(by) if by else [frame][: len(frame)]
    lines = [period.to_dicts() for period in periods]
    moves = [(VERDICTS.index(own[0]["verdict"]), own[0]["psi"]) for own in lines]
    worst = moves.index(max(moves)) if moves else 0
    attributes = {attribute.name: attribute for attribute in counts}
    moved = [x for x in (lines[worst] if lines else []) if x["verdict"] != "stable"]
    compared = {}
    for line in [each for each in moved if each["attribute"] is not None][:COMPARED]:
        attribute = attributes[line["attribute"]]
        trained, now = counts[attribute]
        compared[attribute.name] = _shares(attribute, trained, now[worst])
    write(
        path,
        "drift.html",
        periods=[
            {"label": _label(own[0][by]) if by else None, "rows": own[0]["rows"], "lines": own}
            for own in lines
        ],
        n_rows=sum(own[0]["rows"] for own in lines),
        worst=worst,
        moved=moved,
        compared=compared,
        limit=max([0.3, *frame["psi"].clip(upper_bound=1)]),
        cautions=notes,  # They bear on the verdict, and stand beside it.
        notes=[],
        **details,
    )


def _label(period: object) -> Label:
    return Label("missing", is_ours=True) if period is None else Label(str(period))


def _shares(attribute: Attribute, trained: Codes, now: Codes) -> list[tuple[Label, float, float]]:
    shares = [rows / rows.sum() for rows in (trained, now)]
    slots = values.slots(attribute, np.maximum(*shares), COMPARED)
    before, after = (np.bincount(slots.of_code + 1, each)[1:] for each in shares)
    return list(zip(slots.labels, before, after, strict=True))
