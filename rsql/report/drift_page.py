"""The page of `rsql drift`."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, Codes
from rsql.report import rendering, values
from rsql.report.values import Label

COMPARED = 12


def write_drift(
    path: str | os.PathLike[str],
    frame: pl.DataFrame,
    sizes: Codes,
    counts: Mapping[Attribute, tuple[Codes, Codes]],
    notes: Sequence[str],
    **details: str | None,
) -> None:
    """`frame` has a block of lines for each period, whose rows are in `sizes`. `counts` gives an
    attribute's rows by group: in training, and in each period."""
    periods = list(frame.iter_slices(len(frame) // len(sizes))) if len(frame) else []
    by = details["by"]
    names = ["attribute", "psi", "verdict", "missing_share", "unseen_share"]
    worst = int(np.argmax([period["psi"][0] for period in periods] or [0]))
    lines = [period.select(names).to_dicts() for period in periods]
    attributes = {attribute.name: attribute for attribute in counts}
    moved = [x for x in (lines[worst] if lines else []) if x["verdict"] != "stable"]
    compared = {}
    for line in [each for each in moved if each["attribute"] is not None][:COMPARED]:
        attribute = attributes[line["attribute"]]
        trained, now = counts[attribute]
        compared[attribute.name] = _shares(attribute, trained, now[worst])
    rendering.write(
        path,
        "drift.html",
        periods=[
            {"label": _label(period[0, 0]) if by else None, "rows": int(size), "lines": own}
            for period, size, own in zip(periods, sizes, lines, strict=False)
        ],
        n_rows=int(sizes.sum()),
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
