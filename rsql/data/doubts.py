"""Notes on cells that are probably not what their writer meant: mistyped text, labels that are
nearly twins, and numbers that are codes."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rsql import limits
from rsql.encoding.attribute import Attribute, Codes, Floats, as_doubles
from rsql.encoding.edges import Binning
from rsql.engine.rows import Rows
from rsql.errors import listing
from rsql.stats.counts import Counts

MOSTLY = 0.8
LOOKED_AT = 1000
MOST_TWINS_NAMED = 5
# With a sign, a currency or a unit, but no letters straight before, as a code has.
_NUMBER = r"^(?:[A-Z]{3} )?[^\w<>]{0,3}\d[\d.,'\s]*(?:[eE][+-]?\d+)?\s?(?:\W{1,2}|[^\d]{0,6})$"
_CODE = r"^0\d|^\d+[A-Z]$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR = r"(?:19|20)\d\d"
_DATE = "|".join(
    [
        rf"^{_YEAR}(?:[-/.]\d\d?(?:\D|$)|[- ]?[QW]\d)",
        rf"^\d\d?[-/.](?:\d\d?[-/.](?:{_YEAR}|\d\d)|{_YEAR})(?:[ T,]|$)",
        rf"\d\W*(?:st|nd|rd|th|of|\s)*{_MONTH}[a-z]*\W*\d\d|\b{_MONTH}[a-z]*\W+\d",
        r"^\d+:\d\d",
    ]
)
MOST_CODES = 4
# A code is frequent: it has this many rows, and this share of them.
FEWEST_ROWS, LEAST_SHARE = 3, 0.002
# With fewer other values, such as a loan's 12, 24 and 120 months, any gap is plausible.
FEWEST_OTHERS = 10
_NINES = re.compile(r"-9|-?9+[5-9]")
MOST_CODES_NAMED = 10


def mistyped_text(columns: Mapping[str, pl.Series], few: int, *, is_file: bool) -> list[str]:
    """Note the columns whose cells mostly look like numbers or times. With only a `few` values it
    would make no difference."""
    numbers, times = [], []
    for name, cells in columns.items():
        cells = cells.head(LOOKED_AT).drop_nulls().str.strip_chars()
        if cells.n_unique() <= few or not cells.head(20).str.contains(r"\d").any():
            continue
        if cells.str.contains(_DATE).sum() >= MOSTLY * len(cells):
            times.append(name)
        elif cells.str.contains(_NUMBER).sum() >= MOSTLY * len(cells):
            numbers += [] if cells.str.contains(_CODE).any() else [name]
    convert = (
        "set the read option date_format (--date-format)" if is_file else "convert it to times"
    )
    advice = [
        (numbers, "numbers. To bin it, remove any units, and name it in numeric (--numeric)"),
        (times, f"dates or times. To bin it, {convert}"),
    ]
    return [f"{listing(names)}: text that looks like {words}." for names, words in advice if names]


def mistyped_target(name: str, classes: pl.Series) -> list[str]:
    if len(classes) <= limits.MAX_NUMERIC_CLASSES or not classes.str.contains(_NUMBER).all():
        return []
    return [
        f"The classes of {name!r} are text that looks like numbers. To predict a number, cast the "
        "column or, for a file, use task='regression'."
    ]


def _gist(labels: pl.Expr) -> pl.Expr:
    plain = labels.str.normalize("NFKC").str.to_lowercase()
    return plain.str.replace_all(r"[\s\u200b\ufeff]", "").str.replace(r"(.)\.$", "$1")


def misspelt(found: pl.Series, known: pl.Series) -> tuple[str, str] | None:
    """An unknown label and the known one that it is a near twin of, if there are such."""
    new, old = (
        each.to_frame("label").with_columns(key=_gist(pl.col("label")))
        for each in (found.filter(~found.is_in(known.implode())), known)
    )
    twins = new.join(old, on="key").sort("label", "label_right")
    return (twins["label"][0], twins["label_right"][0]) if len(twins) else None


def near_twins(columns: Iterable[tuple[str, pl.Series]]) -> list[str]:
    """Note labels that differ only in case, spacing, the width of letters or a last full stop."""
    frames = [pl.DataFrame({"label": labels}).with_columns(name=pl.lit(n)) for n, labels in columns]
    if not frames:
        return []
    key = _gist(pl.col("label")).alias("key")
    labels = pl.concat(frames).group_by("name", key, maintain_order=True).agg("label")
    twins = labels.filter(pl.col("label").list.len() > 1).unique(
        "name", keep="first", maintain_order=True
    )
    shown = [f"{listing(pair[:2])} in {listing([name])}" for name, _, pair in twins.rows()]
    if not shown:
        return []
    more = f"; and {len(shown) - MOST_TWINS_NAMED:,} more" if len(shown) > MOST_TWINS_NAMED else ""
    return [
        f"Labels differ only in case, spacing or a full stop, and count as different: "
        f"{'; '.join(shown[:MOST_TWINS_NAMED])}{more}. If they mean the same, spell them alike."
    ]


def suspected_codes(values: Floats, weights: Codes) -> list[float]:
    """Frequent values at either end that lie far outside the rest."""
    is_counted = np.isfinite(values) & (weights > 0)
    distinct, places = np.unique(values[is_counted], return_inverse=True)
    counts = np.bincount(places, weights[is_counted]).astype(np.int64)
    is_frequent = counts >= max(FEWEST_ROWS, LEAST_SHARE * counts.sum())
    low = _leading(distinct, is_frequent) or _negatives(distinct, counts, is_frequent)
    high = len(distinct) - _leading(distinct[low:][::-1], is_frequent[low:][::-1])
    low = low or _leading(distinct[:high], is_frequent)  # The highest may have hidden the gap.
    return [*distinct[:low].tolist(), *distinct[high:].tolist()]


def _leading(distinct: Floats, is_frequent: NDArray[np.bool_]) -> int:
    """How many of the first values are farther from the rest than the rest is wide."""
    for count in range(min(MOST_CODES, len(distinct) - 3), 0, -1):
        first, rest = distinct[:count], distinct[count:] / 2
        gap, span = abs(rest[0] - first[-1] / 2), abs(rest[-1] - rest[0])
        are_nines = all(_NINES.fullmatch(f"{each:.15g}") for each in first)
        is_far = gap > span / 2 if are_nines else gap / 2 > span and len(rest) >= FEWEST_OTHERS
        if is_far and is_frequent[:count].all():
            return count
    return 0


def _negatives(distinct: Floats, counts: Codes, is_frequent: NDArray[np.bool_]) -> int:
    """How many values are below 0, if they are a few whole numbers that do not go on as the rest
    do: they stand apart from them, or are far more frequent."""
    count = int(np.searchsorted(distinct, 0))
    if not 0 < count <= min(MOST_CODES, len(distinct) - FEWEST_OTHERS):
        return 0
    near = slice(count, count + FEWEST_OTHERS)
    is_apart = distinct[count] - distinct[count - 1] > 3 * np.median(np.diff(distinct[near]))
    stands_out = counts[:count].min() >= 3 * np.median(counts[near])
    are_codes = is_frequent[:count].all() and (distinct[:count] % 1 == 0).all()
    return count if are_codes and (is_apart or stands_out) else 0


def suspects(
    attributes: Sequence[Attribute], first_rows: Rows, binning: Binning
) -> dict[Attribute, list[float]]:
    """The numbers that look like codes, but are not named as special."""
    found = {}
    for attribute in attributes:
        if attribute.column.kind.is_number and binning.may_cut(attribute.column):
            values = as_doubles(first_rows.values(attribute.column))
            is_ordinary = ~np.isin(values, attribute.specials)
            if codes := suspected_codes(values[is_ordinary], first_rows.weights[is_ordinary]):
                found[attribute] = codes
    return found


def special_value_notes(counts: Counts, codes: Mapping[Attribute, list[float]]) -> list[str]:
    suspected, unmatched = [_named(*each) for each in codes.items()], []
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        found = attribute.special_codes
        if absent := [s for s in attribute.specials if found.get(s, -1) not in cells.values]:
            unmatched.append(_named(attribute, absent))
    notes = []
    if suspected:
        notes.append(
            f"Frequent values lie far outside the rest: {_some(suspected)}. If they are codes, "
            "name them in special_values (--special-values), so that they share no bin with real "
            "values."
        )
    if unmatched:
        notes.append(f"No row has these special_values: {_some(unmatched)}.")
    return notes


def _named(attribute: Attribute, values: list[float]) -> str:
    if attribute.column.dtype == pl.Float32:  # Write them as a user would type them.
        values = [float(str(np.float32(each))) for each in values]
    return f"{', '.join(map(attribute.column.label, values))} in {listing([attribute.name])}"


def _some(texts: list[str]) -> str:
    more = [f"and {len(texts) - MOST_CODES_NAMED:,} more"] if len(texts) > MOST_CODES_NAMED else []
    return "; ".join([*texts[:MOST_CODES_NAMED], *more])
