"""How far new rows have moved from the training rows. It needs no labels."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import unused_name
from rsql.data.choices import check_usable
from rsql.data.doubts import misspelt
from rsql.encoding.attribute import MISSING, Attribute, Codes, Floats
from rsql.encoding.columns import Kind
from rsql.encoding.identifiers import MOST_TEXT_VALUES
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, plural
from rsql.model.baseline import RARE_PERCENT, Baseline
from rsql.model.fitted import Fitted
from rsql.model.schema import bind, match, rebound
from rsql.scoring.form import ScoreBins

SHIFTED, CHANGED = 0.10, 0.25
# Ten groups of fewer rows pass `SHIFTED` by chance alone more than once in a hundred times.
FEWEST_ROWS = 220
# A share is far above training's if it is twice that and so much more, and no luck of few rows.
FAR_ABOVE = 0.05
_COLUMNS = {
    "attribute": pl.String,
    "psi": pl.Float64,
    "missing_share": pl.Float64,
    "unseen_share": pl.Float64,
}


class Drift(NamedTuple):
    """`sizes` are the periods' rows, in the frame's order. `counts` has each attribute's rows by
    group: in training, and in each of those periods."""

    frame: pl.DataFrame
    notes: list[str]
    sizes: Codes
    counts: dict[Attribute, tuple[Codes, Codes]]


def population_stability_index(trained: Codes, now: Codes) -> Floats:
    """PSI = Σ (q - p) · ln(q / p), for each row of `now`. A group that is empty on one side counts
    as half a row there, and one that is empty on both counts for nothing."""
    p, q = (np.maximum(x, 0.5) / x.sum(axis=-1, keepdims=True) for x in (trained, now))
    return np.asarray(((q - p) * np.log(q / p) * (trained + now > 0)).sum(axis=-1))


def drift(fitted: Fitted, session: Session, by: object) -> Drift:
    baseline = fitted.baseline
    if baseline is None:
        raise RsqlError(
            "This model holds no training shares to compare with, because it was saved in format "
            "version 1. Fit it again, and measure drift with the new model."
        )
    form, weight = bind(fitted.form, session), fitted.schema.weight_in(session)
    period = None if by is None else _period(fitted, session, by)
    bins = ScoreBins.of(form, baseline.score_edges or ())
    scored = session.score_counts(bins, weight, period)
    sizes = np.bincount(scored.folds, scored.counts, period.size if period else 1)
    present = np.flatnonzero(sizes)
    present = present[np.argsort(present == MISSING, kind="stable")]
    if not len(present):
        raise RsqlError("The table has no rows, so there is no drift to measure. Give some rows.")
    parts: list[list[object]] = []
    counts = {}
    tables = _counts(fitted, baseline, session, period)
    for attribute, trained, table in zip(baseline.attributes, baseline.rows, tables, strict=True):
        now = table[present]
        counts[attribute] = trained, now
        shares = (now[:, code] / sizes[present] for code in (MISSING, attribute.unseen))
        parts.append([attribute.name, population_stability_index(trained, now), *shares])
    if baseline.score_rows is not None:
        now = np.zeros((len(sizes), len(baseline.score_rows)), np.int64)
        np.add.at(now, (scored.folds, scored.values), scored.counts)
        psi = population_stability_index(baseline.score_rows, now[present])
        parts.append([None, psi, None, None])
    notes = [*session.source.notes, *_on_precision(fitted, session), *_on_few_rows(sizes, period)]
    if baseline.score_rows is None:
        notes.append(
            "There is no row for the score, because rsql_fit stores the training shares of the "
            "attributes only. Fit from Python or the command line to have the score's too."
        )
    return Drift(_frame(parts, present, period), notes, sizes[present], counts)


def _period(fitted: Fitted, session: Session, by: object) -> Attribute:
    source = session.source
    column = source.by_name[checks.name("by", by, source.by_name)]
    check_usable(column)
    source.check_readable([column.name])
    values = session.distinct(column, limits.MAX_PERIODS + 3)
    if len(values) > limits.MAX_PERIODS:
        raise RsqlError(
            f"by={column.name!r} has more than {limits.MAX_PERIODS:,} values, which is the limit. "
            "Name a coarser column, such as the month."
        )
    return Attribute(column, symbols=values)


def _counts(
    fitted: Fitted, baseline: Baseline, session: Session, period: Attribute | None
) -> list[Codes]:
    """For each attribute, periods by groups."""
    attributes, periods = rebound(baseline.attributes, session), (period,) if period else ()
    keys = [(*periods, each) for each in attributes]
    found = session.counts(keys, fitted.schema.weight_in(session))
    return [
        np.bincount(sums.values, sums.counts, (period.size if period else 1) * each.size)
        .astype(np.int64)
        .reshape(-1, each.size)
        for each, sums in zip(attributes, found, strict=True)
    ]


def _frame(parts: list[list[object]], periods: Codes, by: Attribute | None) -> pl.DataFrame:
    psi = pl.col("psi")
    stable = pl.when(psi < SHIFTED).then(pl.lit("stable"))
    verdict = stable.when(psi <= CHANGED).then(pl.lit("shifted")).otherwise(pl.lit("changed"))
    schema = {"period": pl.Int64, **_COLUMNS}
    frames = (pl.DataFrame(dict(zip(schema, [periods, *p], strict=True)), schema) for p in parts)
    frame = pl.concat([pl.DataFrame(schema=schema), *frames])
    frame = frame.sort(pl.col("period") == MISSING, "period", -psi.round(12), maintain_order=True)
    shown = frame.drop("period").insert_column(2, verdict.alias("verdict"))
    if by is None:
        return shown
    values = by.column.restore(by.symbols).extend_constant(None, 1).gather(frame["period"] - 1)
    return shown.insert_column(0, values.alias(unused_name(by.name, set(shown.columns))))


def _on_few_rows(sizes: Codes, period: Attribute | None) -> list[str]:
    few = np.flatnonzero((sizes > 0) & (sizes < FEWEST_ROWS)).tolist()
    if not few:
        return []
    which = f"With only {plural(int(sizes[0]), 'row')}"
    if period:
        labels = listing([period.labels[code] for code in few], 4)
        which = f"With under {FEWEST_ROWS} rows where {period.name!r} is {labels}"
    return [f"{which}, the PSI can pass {SHIFTED:.2f} by chance alone."]


def unfamiliar_values(fitted: Fitted, session: Session) -> list[str]:
    """Notes on the columns with far more missing or unseen values than in training."""
    baseline, notes = fitted.baseline, _on_precision(fitted, session)
    if baseline is None:
        return notes
    tables = _counts(fitted, baseline, session, None)
    for attribute, trained, (now,) in zip(baseline.attributes, baseline.rows, tables, strict=True):
        total, name = int(now.sum()), listing([attribute.name])
        usual = trained[MISSING] / trained.sum()
        if _is_far_above(now[MISSING], total, usual):
            notes.append(
                f"{name} is missing in {now[MISSING] / total:.0%} of the rows, against "
                f"{usual:.0%} in training. Check how the column is filled."
            )
        if _is_far_above(now[-1], total, _expected_unseen(attribute, trained)):
            notes.append(
                f"{name} has values that training never saw in {now[-1] / total:.0%} of the rows, "
                "and those add nothing to the score. Check their spelling, or fit again."
            )
        elif now[-1] and attribute.column.kind is Kind.TEXT:
            notes += _on_near_twins(attribute, session)
    return notes


def _on_near_twins(attribute: Attribute, session: Session) -> list[str]:
    (bound,) = rebound([attribute], session)
    found = session.distinct(bound.column, MOST_TEXT_VALUES)
    if not (twins := misspelt(found, attribute.symbols)):
        return []
    return [
        f"{listing([attribute.name])} has {listing(twins[:1])}, which adds nothing to the score, "
        f"since training spelt it {listing(twins[1:])}. Spell it alike."
    ]


def _on_precision(fitted: Fitted, session: Session) -> list[str]:
    pairs = ((column, match(column, session)) for column in fitted.form.columns)
    names = [old.name for old, new in pairs if {old.dtype, new.dtype} == {pl.Float32, pl.Float64}]
    if not names:
        return []
    return [
        f"{listing(names)}: single precision on one side of training and double on the other. A "
        "value such as 0.7 then differs, and can miss its bin or special value. Cast to the type "
        "of training."
    ]


def _expected_unseen(attribute: Attribute, trained: Codes) -> float:
    """By Good and Turing it is the share of the values seen once, which are among the rare."""
    if attribute.groups is None:
        return 0
    sizes, total = np.bincount(attribute.groups), trained.sum()
    is_rare = (sizes > 1) | (100 * trained[: len(sizes)] < RARE_PERCENT * total)
    return float((sizes**2 / trained[: len(sizes)].clip(1))[is_rare].sum() / total)


def _is_far_above(count: int, total: int, usual: float) -> bool:
    luck = 3 * math.sqrt(total * usual * (1 - usual))
    return bool(count and count >= total * usual + max(total * max(usual, FAR_ABOVE), luck))
