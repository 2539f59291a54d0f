"""Measures that follow the rows in order of score.

Where a cut falls among rows of equal score, each side takes its share of them. So no figure depends
on the order of the rows.
"""

import numpy as np
import polars as pl

from rsql.encoding.attribute import Floats
from rsql.scoring.form import TIE
from rsql.stats.outcome import Outcome

GROUPS = 10
FLAGGED_PERCENTS = np.array([1, 2, 5, *range(10, 101, 10)])


def _sums_below(curve: pl.DataFrame, name: str, rows: Floats) -> Floats:
    """A column's sum over so many of the lowest-scoring rows."""

    def ends(of: str) -> Floats:
        return np.column_stack([curve[f"{of}_so_far"] - curve[of], curve[f"{of}_so_far"]]).ravel()

    return np.asarray(np.interp(rows, ends("known"), ends(name)))


def calibration(curve: pl.DataFrame) -> pl.DataFrame:
    total = curve["known_so_far"][-1]
    cuts, size = np.arange(GROUPS + 1) * total / GROUPS, total / GROUPS
    means = {
        name: np.diff(_sums_below(curve, name, cuts)) / size for name in ("predicted", "actual")
    }
    return pl.DataFrame({"rows": np.full(GROUPS, size), **means})


def thresholds(outcome: Outcome, flagged_class: int, *, as_chance: bool) -> pl.DataFrame | None:
    curve = outcome.curve
    total, seconds = curve["known_so_far"][-1], curve["actual_so_far"][-1]
    flagged = FLAGGED_PERCENTS * total / 100
    if flagged_class:
        cuts = (100 - FLAGGED_PERCENTS) * total / 100
        members, hits = seconds, seconds - _sums_below(curve, "actual", cuts)
        last = np.searchsorted(curve["known_so_far"].to_numpy(), cuts, side="right")
    else:
        members, hits = total - seconds, flagged - _sums_below(curve, "actual", flagged)
        last = np.searchsorted(curve["known_so_far"].to_numpy(), flagged)
    if not members:
        return None
    leads = curve["score"].to_numpy().take(last, mode="clip") * (TIE if flagged_class else -TIE)
    scores = np.exp(-np.logaddexp(0, -leads)) if as_chance else leads
    return pl.DataFrame(
        {
            "flagged_share": FLAGGED_PERCENTS / 100,
            "score": np.full(len(scores), np.nan) if outcome.by_rank else scores,
            "precision": hits / flagged,
            "recall": hits / members,
            "lift": hits / flagged / (members / total),
        },
        nan_to_null=True,
    )
