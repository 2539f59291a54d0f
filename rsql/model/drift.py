"""How far new rows have moved from the training rows. It needs no labels."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql._util.display import share, unused_name
from rsql.data.doubts import misspelt
from rsql.encoding.attribute import MISSING, Attribute, Codes
from rsql.encoding.columns import SINGLE, Kind
from rsql.encoding.identifiers import MOST_TEXT_VALUES
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing
from rsql.model.baseline import RARE_PERCENT, Baseline, are_small, pooled
from rsql.model.fitted import Fitted
from rsql.model.schema import bind, groups_in, rebound
from rsql.scoring.form import ScoreBins
from rsql.stats.stability import Stability

SHIFTED, CHANGED = 0.10, 0.25
VERDICTS = ("stable", "shifted", "changed")
# A share is far above training's if it is twice that and so much more, and no luck of few rows.
FAR_ABOVE = 0.05
# Labels are counted one by one while they, times the periods, are no more than this.
MOST_LABEL_CELLS = 1_000_000
_COLUMNS = {
    "attribute": pl.String,
    "psi": pl.Float64,
    "verdict": pl.String,
    **dict.fromkeys(("missing_share", "unseen_share", "outside_share"), pl.Float64),
    "rows": pl.Int64,
}


class Drift(NamedTuple):
    """`excess` is each line's PSI beyond chance. `counts` has each attribute's rows by group: in
    training, and in each period, in the frame's order."""

    frame: pl.DataFrame
    excess: pl.Series
    notes: list[str]
    counts: dict[Attribute, tuple[Codes, Codes]]


class _Counted(NamedTuple):
    """`now` is periods by groups. Of those rows, `outside` are below or above the training range:
    sides by periods by groups. Without a range, there are no sides."""

    now: Codes
    outside: Codes


def drift(fitted: Fitted, session: Session, by: object) -> Drift:
    baseline = fitted.baseline
    if baseline is None:
        raise RsqlError(
            "This model holds no training shares to compare with, because it was saved in format "
            "version 1. Fit it again, and measure drift with the new model."
        )
    form, weight = bind(fitted.form, session, exposed=False), fitted.schema.weight_in(session)
    period = None if by is None else groups_in(session, by)
    bins = ScoreBins.of(form, baseline.score_edges or ())
    scored = session.score_counts(bins, weight, period)
    sizes = np.bincount(scored.folds, scored.counts, period.size if period else 1)
    present = np.flatnonzero(sizes)
    present = present[np.argsort(present == MISSING, kind="stable")]
    if not len(present):
        raise RsqlError("The table has no rows, so there is no drift to measure. Give some rows.")
    watched = [
        pooled(attribute, trained)
        if attribute.size * len(sizes) > MOST_LABEL_CELLS
        else (attribute, trained)
        for attribute, trained in zip(baseline.attributes, baseline.rows, strict=True)
    ]
    tables = _counts(fitted, [each for each, _ in watched], baseline.ranges, session, period)
    lines, counts, notes = list[dict[str, Any]](), {}, list(session.source.notes)
    for (attribute, trained), (now, outside) in zip(watched, tables, strict=True):
        counts[attribute] = trained, now[present]
        lines += (_line(attribute, trained, now[x], outside[:, x]) | {"period": x} for x in present)
        if attribute.name in baseline.clocks and outside.any():
            notes.append(_past_the_horizon(attribute, baseline, outside.sum() / now.sum()))
    if baseline.score_rows is None:
        notes.append(
            "There is no row for the score, because rsql_fit stores the training shares of the "
            "attributes only. Fit from Python or the command line to have the score's too."
        )
    else:
        now = np.zeros((len(sizes), len(baseline.score_rows)), np.int64)
        np.add.at(now, (scored.folds, scored.values), scored.counts)
        for x in present:
            found = Stability.of(baseline.score_rows, now[x])
            lines.append(_judged(found, now[x]) | {"period": x})
    return Drift(*_frame(lines, period), notes, counts)


def _past_the_horizon(clock: Attribute, baseline: Baseline, part: float) -> str:
    low, high = map(clock.column.label, baseline.ranges[clock.name])
    return (
        f"{share(part)} of the rows are past the model's horizon, or before its training: it is "
        f"meant for {clock.name!r} from {low} to {high}. Fit it again on recent rows."
    )


def _line(attribute: Attribute, trained: Codes, now: Codes, outside: Codes) -> dict[str, Any]:
    """Values below the training range are a group of their own, and so are those above it."""
    if attribute.edges is None:
        is_small = are_small(attribute, trained)
        found = Stability.of_labels(trained, now, is_small, int((trained[is_small] == 1).sum()))
    else:
        beyond = outside.sum(axis=1)
        found = Stability.of(
            np.append(trained, 0 * beyond), np.append(now - outside.sum(axis=0), beyond)
        )
    return _judged(found, now) | {
        "attribute": attribute.name,
        "missing_share": now[MISSING] / now.sum(),
        "unseen_share": now[attribute.unseen] / now.sum(),
        "outside_share": outside.sum() / now.sum() if len(outside) else None,
    }


def _judged(found: Stability, now: Codes) -> dict[str, Any]:
    verdict = VERDICTS[(found.excess >= SHIFTED) + (found.excess > CHANGED)]
    return {"psi": found.psi, "verdict": verdict, "rows": now.sum(), "excess": found.excess}


def _counts(
    fitted: Fitted,
    attributes: Sequence[Attribute],
    ranges: Mapping[str, tuple[float, float]],
    session: Session,
    period: Attribute | None,
) -> Iterator[_Counted]:
    bound, ends = rebound(attributes, session), [_ends(each, ranges) for each in attributes]
    finer = [
        replace(each, edges=tuple(sorted({*(each.edges or ()), *own}))) if own else each
        for each, own in zip(bound, ends, strict=True)
    ]
    keys = [(period, each) if period else (each,) for each in finer]
    found = session.counts(keys, fitted.schema.weight_in(session))
    for attribute, fine, own, sums in zip(bound, finer, ends, found, strict=True):
        periods, codes = np.divmod(sums.values, fine.size)
        lows, highs = fine.bounds
        is_bin = fine.is_ordinary
        sides = [is_bin & (highs <= own[0]), is_bin & (lows >= own[1])] if own else []
        groups = fine.codes_in(attribute)[codes] if own else codes
        tables = np.zeros((1 + len(sides), period.size if period else 1, attribute.size), np.int64)
        for table, is_counted in zip(tables, [np.ones(fine.size, bool), *sides], strict=True):
            np.add.at(table, (periods, groups), sums.counts * is_counted[codes])
        yield _Counted(tables[0], tables[1:])


def _ends(attribute: Attribute, ranges: Mapping[str, tuple[float, float]]) -> list[float]:
    """The edges of the bin that holds the training range, with room for another width of float."""
    if attribute.name not in ranges:
        return []
    (low, high), room = ranges[attribute.name], SINGLE * (attribute.column.kind is Kind.FLOAT)
    ends = low - room * abs(low), math.nextafter(high + room * abs(high), math.inf)
    return [min(max(each, -sys.float_info.max), sys.float_info.max) for each in ends]


def _frame(lines: list[dict[str, Any]], by: Attribute | None) -> tuple[pl.DataFrame, pl.Series]:
    frame = pl.DataFrame(lines, {"period": pl.Int64, **_COLUMNS, "excess": pl.Float64})
    worst = -pl.col("verdict").replace_strict(VERDICTS, range(3)), -pl.col("psi").round(12)
    frame = frame.sort(pl.col("period") == MISSING, "period", *worst, maintain_order=True)
    shown = frame.select(*_COLUMNS)
    if by:
        values = by.column.restore(by.symbols).extend_constant(None, 1).gather(frame["period"] - 1)
        shown.insert_column(0, values.alias(unused_name(by.name, set(shown.columns))))
    return shown, frame["excess"]


def unfamiliar_values(fitted: Fitted, session: Session) -> list[str]:
    """Notes on the columns with far more missing or unseen values than in training."""
    baseline, notes = fitted.baseline, list[str]()
    if baseline is None:
        return notes
    watched = list(map(pooled, baseline.attributes, baseline.rows))
    spans = {name: baseline.ranges[name] for name in baseline.clocks}
    tables = _counts(fitted, [each for each, _ in watched], spans, session, None)
    for (attribute, trained), ((now,), outside) in zip(watched, tables, strict=True):
        total, name = int(now.sum()), listing([attribute.name])
        if outside.any():
            notes.append(_past_the_horizon(attribute, baseline, outside.sum() / total))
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
