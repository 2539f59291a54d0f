"""Notes on text that is probably not what its writer meant."""

from collections.abc import Iterable, Mapping

import polars as pl

from rsql import limits
from rsql.errors import listing

MOSTLY = 0.8
LOOKED_AT = 1000
MOST_NAMED = 5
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


def mistyped_text(columns: Mapping[str, pl.Series], few: int, *, is_file: bool) -> list[str]:
    """On the columns whose cells mostly look like numbers or times. With only a `few` values it
    would make no difference."""
    numbers, times = [], []
    for name, cells in columns.items():
        cells = cells.head(LOOKED_AT).drop_nulls().str.strip_chars()
        if cells.n_unique() <= few or not cells.head(20).str.contains(r"\d").any():
            continue
        if cells.str.contains(_DATE).sum() >= MOSTLY * len(cells):
            times.append(name)
        elif cells.str.contains(_NUMBER).sum() >= MOSTLY * len(cells):
            numbers += [name] * (not cells.str.contains(_CODE).any())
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
    """On labels that differ only in case, spacing, the width of letters or a last full stop."""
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
    more = f"; and {len(shown) - MOST_NAMED:,} more" if len(shown) > MOST_NAMED else ""
    return [
        f"Labels differ only in case, spacing or a full stop, and count as different: "
        f"{'; '.join(shown[:MOST_NAMED])}{more}. If they mean the same, spell them alike."
    ]
