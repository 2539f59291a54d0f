"""The pages of an analysis, a model, a scorecard and a drift."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import jinja2
import numpy as np
import polars as pl
from markupsafe import Markup

from rsql._util.atomic import replacing
from rsql._util.display import amount, brief, printable, share
from rsql.analysis.run import Findings
from rsql.analysis.summary import Summary
from rsql.encoding.attribute import Attribute, Codes
from rsql.encoding.columns import Column
from rsql.errors import plural
from rsql.model.drift import VERDICTS
from rsql.model.fitted import Fitted
from rsql.report import charts, profiles, values
from rsql.report.charts import PALETTE, Chart
from rsql.report.effects import Effects
from rsql.report.values import Label
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm
from rsql.scoring.ranges import LEVELS
from rsql.validation.evaluation import Evaluation

PROFILED, TERMS, RULED = 6, 12, 6
MODEL_TERMS = 24
LADDER_STEPS = 16
COMPARED = 12
_BREAK = re.compile(r"(?<=[^\s_/(]{2}[_/(])(?=\S{3})")


def write(path: str | os.PathLike[str], template: str, **context: Any) -> None:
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
        "breakable": _breakable,
        "meaning": values.meaning,
        "brief": lambda rows: brief(round(rows)) if rows >= 9999.5 else f"{rows:.0f}",
        "plural": lambda count, noun: plural(round(count), noun),
    }
    page = environment.get_template(template).render(today=date.today(), **context)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _breakable(name: object) -> Markup:
    """A long name may break between its words, and inside one only if that would not fit."""
    words = _BREAK.split(printable(str(name)))
    parts = (re.split(r"(?<=\S{9})(\S{10})(?=\S{3})", word) for word in words)
    return Markup("<wbr>").join(filter(None, chain.from_iterable(parts)))


def write_analysis(path: str | os.PathLike[str], summary: Summary) -> None:
    found, scored, form, judged = summary.found, summary.scored, summary.form, summary.judged
    classes, labels = scored.counts.classes, values.class_labels(scored.counts.classes)
    places = {subset[0].name: place for place, subset in enumerate(scored.counts.subsets)}
    colours = profiles.colours_of(scored, labels)
    ruled = [places[name] for name in found.directions if name in found.significance.selected]
    rules = zip(labels, classes.shares, profiles.rules(scored, ruled[:RULED]), strict=True)
    write(
        path,
        "analysis.html",
        found=found,
        judged=judged,
        summary=summary,
        notes=summary.notes,
        colours=colours,
        profiles={
            a.column: profiles.profile(a, own, colours) for a, own in found._leading[:PROFILED]
        },
        effects=Effects(form, TERMS),
        rules=list(rules),
        mistakes=[] if form.is_number else _mistakes(judged, form),
        periods=_periods(found, judged),
        charts=_Charts(found, judged, form),
    )


def _periods(found: Findings, judged: Evaluation) -> list[dict[str, Any]]:
    """The figures of each later stretch of time."""
    if found._stretches is None:
        return []
    stretches = values.for_reading(found._stretches)
    lines = judged.per_fold.to_dicts()
    return [{**x, "label": values.span(stretches, x["fold"] + 1, x["fold"] + 1)} for x in lines]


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

    def gain(self) -> Chart:
        """With a test table, the figure for all the columns is of other rows than the path."""
        few = self.found.selection
        assert few
        return charts.gain_curve(
            few.path["explained"].to_list(), few.explained_all if self.found.folds else None
        )

    def calibration(self) -> Chart:
        assert self.judged.calibration is not None
        points = self.judged.calibration.select("predicted", "actual").to_numpy().T
        if self.form.is_number:
            titles = "Predicted, on average", "Actual, on average"
            return charts.against_diagonal(points[0], points[1], titles, are_shares=False)
        is_first = (
            len(self.form.classes) == 2 and self.form.classes.told != self.form.classes.rising
        )
        said, happened = 1 - points if is_first else points
        titles = "The chance that it gave", "How often it happened"
        return charts.against_diagonal(said, happened, titles, are_shares=True)

    def gains(self) -> Chart:
        assert self.judged.thresholds is not None
        flagged, caught = ([0, *self.judged.thresholds[x]] for x in ("flagged_share", "recall"))
        titles = "Rows checked, likeliest first", "Cases caught"
        return charts.against_diagonal(flagged, caught, titles, are_shares=True)


def write_model(path: str | os.PathLike[str], fitted: Fitted) -> None:
    write(
        path,
        "model.html",
        effects=Effects(fitted.form, MODEL_TERMS),
        classifier=fitted.classifier,
        ranges=_ranges(fitted.form),
        record=fitted.record,
        notes=list(map(str, fitted.notes)),
    )


def _ranges(form: AdditiveForm) -> list[tuple[str, list[str]]]:
    """For each group of predictions, how far half and nine tenths of the actual values fell."""
    if (ranges := form.ranges) is None:
        return []
    bins = values.for_reading(Attribute(Column.of("", 0, pl.Float64()), ranges.edges))

    def written(end: float) -> str:
        return f"{end - 1:+z.0%}" if ranges.multiply else "+" * (end > 0) + amount(end)

    ends = ranges.ends[[LEVELS.index(0.5), LEVELS.index(0.9)]].transpose(2, 0, 1).tolist()
    return [
        (
            values.span(bins, code, code),
            [" to ".join(map(written, x)).replace("-", "−") for x in own],
        )
        for code, own in enumerate(ends, 1)
    ]


def write_scorecard(
    path: str | os.PathLike[str],
    fitted: Fitted,
    card: Card,
    cells: pl.DataFrame,
    good: int,
    scale: Sequence[float],
) -> None:
    """`cells` is the card's table, with each cell's `code`. No edge is rounded, and no value left
    out, since a person may score by it."""
    form = fitted.form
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
        ladder=_ladder(_deciles(fitted, cells, card.base, good, *scale), *scale),
        record=fitted.record,
        notes=list(map(str, fitted.notes)),
    )


def _deciles(
    fitted: Fitted, cells: pl.DataFrame, base: int, good: int, *scale: float
) -> list[float]:
    """Those of the training rows' scores. A model that lacks them gets the ends of its card."""
    points, odds, pdo = scale
    if fitted.baseline and (edges := fitted.baseline.score_edges):
        log_odds = np.array(edges) * (1 if good else -1)
        return sorted((points + pdo * (log_odds - math.log(odds)) / math.log(2)).tolist())
    ends = cells.group_by("attribute").agg(low=pl.min("points"), high=pl.max("points"))
    return [base + float(ends[end].sum()) for end in ("low", "high")]


def _ladder(deciles: list[float], *scale: float) -> list[tuple[float, float]]:
    """Round scores across those that rows get, each with its chance of the bad class."""
    points, odds, pdo = scale
    spare = (deciles[-1] - deciles[0]) / 4
    # Further out than odds of 10,000 to 1, every chance reads alike.
    even = points - pdo * math.log2(odds)
    low, high = np.clip([deciles[0] - spare, deciles[-1] + spare], even - 13 * pdo, even + 13 * pdo)
    step = charts.round_step(max((high - low) / LADDER_STEPS, 1))
    scores = (k * step for k in range(math.floor(low / step), math.ceil(high / step) + 1))
    return [(score, 1 / (1 + odds * 2 ** ((score - points) / pdo))) for score in scores]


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
    labels = [_label(own[0][by]) if by else None for own in lines]
    moved = _moved(lines)
    compared = {}
    for move in [each for each in moved if each.attribute in attributes][:COMPARED]:
        attribute = attributes[move.attribute or ""]
        trained, now = counts[attribute]
        compared[attribute.name] = labels[move.worst], _shares(attribute, trained, now[move.worst])
    write(
        path,
        "drift.html",
        periods=[
            {"label": label, "rows": own[0]["rows"], "lines": own}
            for label, own in zip(labels, lines, strict=True)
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


class _Move(NamedTuple):
    """`periods` are the places of those in which an attribute, or the score, had this verdict."""

    attribute: str | None
    verdict: str
    periods: list[int]
    worst: int


def _moved(lines: list[list[dict[str, Any]]]) -> list[_Move]:
    """Whatever moved in any period, by its worst verdict, and the largest move first."""
    moves: dict[str | None, list[tuple[int, float, int]]] = {}
    for place, own in enumerate(lines):
        for line in own:
            if rank := VERDICTS.index(line["verdict"]):
                moves.setdefault(line["attribute"], []).append((rank, line["psi"], place))
    found = []
    for name, seen in sorted(moves.items(), key=lambda each: max(each[1]), reverse=True):
        worst, _, when = max(seen)
        found.append(
            _Move(name, VERDICTS[worst], [x for rank, _, x in seen if rank == worst], when)
        )
    return found


def _label(period: object) -> Label:
    return Label("missing", is_ours=True) if period is None else Label(str(period))


def _shares(attribute: Attribute, trained: Codes, now: Codes) -> list[tuple[Label, float, float]]:
    shares = [rows / rows.sum() for rows in (trained, now)]
    slots = values.slots(attribute, np.maximum(*shares), COMPARED)
    before, after = (np.bincount(slots.of_code + 1, each)[1:] for each in shares)
    return list(zip(slots.labels, before, after, strict=True))
