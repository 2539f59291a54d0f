"""Numbers as people write them: either decimal mark, thousands, percent and currency signs."""

import polars as pl

MARKS = (".", ",")
CURRENCIES = "[$€£¥₹]"
# A code such as 007 is no number.
PADDED = r"^[+-]?0[0-9]"
# As a number's label would be written, so that reading it as one loses nothing.
AS_LABELLED = r"^(?:0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,7})\.[0-9]{0,6}[1-9])$"
NOT_WHOLE = r"[^0-9+-]"
_PLAIN = r"^[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?0*[0-9]{{1,3}})?$"
# The minus sign, and the full-width forms of Chinese and Japanese text.
_WIDE = {"\u2212": "-"} | {chr(ord(each) + 0xFEE0): each for each in "0123456789.,+-%"}
_GAPS = "[ \u00a0\u202f'\u2019]"


def unlike(values: pl.Series, mark: str) -> pl.Series:
    """The values that are no number with this decimal mark."""
    rest = values.filter(~values.str.contains(_PLAIN.format(f"[{mark}]")))
    if rest.is_empty() or not rest.head(1).str.contains(rf"\d|(?i:inf)|{CURRENCIES}")[0]:
        return rest
    return rest.filter(_tidy(rest, mark).is_null())


def doubtful(values: pl.Series, doubles: pl.Series) -> pl.Series:
    """The values that may be anything but plain numbers, given what casting made of them.

    This takes half the time of matching each with a pattern.
    """
    text, double = pl.col("text"), pl.col("double")
    is_padded = (text.is_between(pl.lit(f"{s}00"), pl.lit(f"{s}0:")) for s in ("", "-", "+"))
    is_odd = ~double.is_finite().fill_null(False) | (double == 0)
    frame = pl.DataFrame({"text": values, "double": doubles})
    return frame.select(
        text.filter(text.is_not_null() & pl.any_horizontal(is_odd, *is_padded))
    ).to_series()


def parse(values: pl.Series, mark: str, dtype: pl.DataType) -> pl.Series:
    """Null where a value is no number."""
    if mark != ".":
        return _tidy(values, mark).cast(dtype, strict=False)
    plain = values.cast(dtype, strict=False)
    if plain.null_count() == values.null_count():
        return plain
    failed = (plain.is_null() & values.is_not_null()).arg_true()
    return plain.scatter(failed, _tidy(values.gather(failed), mark).cast(dtype, strict=False))


def _tidy(values: pl.Series, mark: str) -> pl.Series:
    """Each number in its plain spelling, and null for anything else."""
    other = "," if mark == "." else "."
    text = (
        pl.first()
        .str.replace_many(list(_WIDE), list(_WIDE.values()))
        # Accounts write a negative so.
        .str.replace(rf"^{CURRENCIES}\s*-$|^-\s*{CURRENCIES}$", "0")
        .str.replace(rf"^({CURRENCIES}?)\s*\((.*)\)$", "-${1}${2}")
        .str.replace(rf"^([+-]?){CURRENCIES}\s*|\s*{CURRENCIES}$", "$1")
        .str.replace(r"^([^+-].*[0-9])-$", "-$1")
        .str.replace(r"([0-9])\s*%$", "${1}e-2")
    )
    tail = rf"(?:[{mark}][0-9]*)?(?:e-2)?$"
    is_grouped = pl.first().str.contains(
        rf"^[+-]?[1-9][0-9]{{0,2}}(?:(?:[{other}][0-9]{{3}})+|(?:{_GAPS}[0-9]{{3}})+"
        rf"|(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}}){tail}"
    )
    is_plain = pl.first().str.contains(_PLAIN.format(f"[{mark}]") + "|^[+-]?(?i:inf|infinity)$")
    digits = pl.first().str.replace_all(f"[{other}]|{_GAPS}", "").str.replace(",", ".")
    frame = values.to_frame("number").select(text)
    return frame.select(pl.when(is_plain | is_grouped).then(digits)).to_series().alias(values.name)
