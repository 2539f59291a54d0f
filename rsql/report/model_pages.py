"""The pages of a model and of its scorecard."""

import math
import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from rsql.report import rendering, values
from rsql.report.effects import Effects
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm

MOST_TERMS = 200
LADDER_STEPS = 10


def write_model(
    path: str | os.PathLike[str], form: AdditiveForm, classifier: str, notes: Sequence[str]
) -> None:
    effects = Effects(form, MOST_TERMS)
    rendering.write(path, "model.html", effects=effects, classifier=classifier, notes=notes)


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
    rendering.write(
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
