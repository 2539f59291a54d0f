"""Dates and times as people write them. A format names the date; any time of day may follow it."""

import re

import polars as pl

ISO = "%Y-%m-%d"
TIME_OF_DAY = "%H:%M"
LIKE_ISO = r"^\d{4}-"
_NUMERIC = ("%d/%m/{}", "%m/%d/{}", "%d-%m-{}", "%m-%d-{}", "%d.%m.{}")
_NAMED = ("%d %B {}", "%d-%B-{}", "%d/%B/{}", "%B %d, {}", "%B %d {}", "%d%B{}")
FORMATS = (
    ISO,
    "%Y/%m/%d",
    "%Y.%m.%d",
    *(shape.format(year) for shape in (*_NUMERIC, *_NAMED) for year in ("%Y", "%y")),
)
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%B": "[A-Za-z]{3,9}"}
_SHAPES = {
    each: "^" + re.sub("%.", lambda code: _FIELDS[code[0]], each.replace(".", r"\.")) + "$"
    for each in FORMATS
}
_ZONE = r"Z|UTC|GMT|[+-]\d\d(?::?\d\d)?"
ZONED = rf":\d\d\S*\s?(?:{_ZONE})$"
# One pattern covers every spelling of a time, where Polars needs a format, and a pass, for each.
_CLOCK = (
    r"(?:T|:|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<part>\d+))?)?"
    rf"\s?(?P<half>[AaPp][Mm])?\s?(?P<zone>{_ZONE})?$"
)


def possible_formats(value: str) -> set[str]:
    """The formats that one value's shape allows. An ISO date may stand among those of any."""
    if len(value) > 45:  # It is too long for a date.
        return set()
    if re.match(_CLOCK, f" {value}") and not re.search(ZONED, value):
        return {TIME_OF_DAY}
    day = re.sub(_CLOCK, "", value)
    found = {each for each in FORMATS if re.match(_SHAPES[each], day)}
    return set(FORMATS) if ISO in found else found


def has_day(date_format: str) -> bool:
    return bool(re.search(r"%[-_0]?[^-_0HIMSfpPTRrXkl.:369z#%]", date_format))


def parse(values: pl.Series, date_format: str) -> pl.Series:
    """Timestamps, in UTC where a zone is given. Null where a value does not fit."""
    if date_format == TIME_OF_DAY:
        return parse("1970-01-01 " + values.set(values.str.contains(ZONED), None), ISO)
    if date_format not in FORMATS:  # The user's own format may have a time.
        whole = values.str.to_datetime(date_format, time_unit="us", strict=False)
        return whole.dt.replace_time_zone(None).fill_null(parse(values, ISO))
    day = pl.col("text").str.replace(_CLOCK, "")
    days = [
        pl.when(day.str.contains(_SHAPES[each])).then(day.str.to_date(each, strict=False))
        for each in dict.fromkeys([date_format, ISO])
    ]
    clock = pl.col("text").str.extract_groups(_CLOCK).struct
    fields = ("hour", "minute", "second")
    hour, minute, second = (clock[field].cast(pl.Int64).fill_null(0) for field in fields)
    half, zone = clock["half"].str.to_lowercase(), clock["zone"].str.replace(":", "")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    east = zone.str.pad_end(5, "0").cast(pl.Int64, strict=False).fill_null(0)
    offset = east.sign() * (east.abs() // 100 * 60 + east.abs() % 100)
    micros = clock["part"].str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    time = pl.duration(hours=hour, minutes=minute - offset, seconds=second, microseconds=micros)
    moment = pl.coalesce(days).cast(pl.Datetime("us")) + time
    return values.to_frame("text").select(moment.alias(values.name)).to_series()
