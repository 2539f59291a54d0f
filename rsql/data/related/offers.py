"""The summaries that a related table offers. They follow only from rows that some main row can
see, so that nothing from the future shapes them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.data.doubts import mistyped_text
from rsql.data.related.options import Related, check_fit, column_in, key_names, open_related
from rsql.encoding import summaries as kinds
from rsql.encoding.columns import DAY, Column, Kind, Summary
from rsql.encoding.summaries import AsOf, Relationship, summary_column
from rsql.engine.joining import Coverage, Probes, Relative
from rsql.engine.queries import joining
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing
from rsql.io.source import Source

WINDOWS = (7, 30, 90, 365)
# The commonest values, and the sizes of numbers, are those in the rows of so many keys.
PROFILED_KEYS = 20_000
# A value needs this share of the rows, and so many keys that it is no one subject's name.
MOST_VALUES, LEAST_SHARE, FEWEST_KEYS = 12, 0.005, 10
# With up to so many numbers, each has a mean for each of those values.
FEW_NUMBERS = 2
# A sum keeps so many digits of a usual value, which leaves a double room for 100,000 of them.
DIGITS, MOST_DECIMALS = 10, 200
# A table is stale if it ends so many times longer before an as_of than it did in training, and by
# this share of its span, and by so many days. In training itself the bars are the second ones.
GAP_RATIO, SPAN_SHARES, STALE_DAYS = 3, (0.02, 0.1), (7, 30)
LOOKED_AT, _DATE = 200, r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
_IDENTIFIER = re.compile(r"(?i:(?:^|[\W_])(?:id|key|uuid))$|[a-z](?:Id|ID)$")


def relative_of(name: str, given: Related, main: Session, as_of: AsOf, position: int) -> Relative:
    """Its summaries take the places from `position` on."""
    names = key_names(given.on)
    keys = tuple(column_in(main.source, "on, in the main table", each) for each in names)
    texts = (replace(x, name=y) for x, y in zip(keys, names.values(), strict=True))
    time = given.time or None
    anchors = [*names.values(), *([] if time is None else [checks.text("time", time)])]
    session = open_related(given, [x for x in texts if x.kind is Kind.TEXT], anchors, main.source)
    source = session.source
    theirs = tuple(column_in(source, "on", each) for each in names.values())
    relationship = Relationship(
        name, keys, theirs, column_in(source, "time", time) if time else None
    )
    try:
        check_fit(relationship, as_of)
    except RsqlError as error:
        doubts = _doubts(session, [relationship.time] if relationship.time else [])
        raise RsqlError(" ".join([str(error), *doubts])) from error
    columns = _in_use(source, given, relationship)
    is_lookup = not time and not session.has_repeats(theirs)
    if given.time is None and not is_lookup:
        _check_timeless(session, columns, as_of)
    source.notes += _doubts(session, columns)
    with main.source.workspace.progress.step(f"Looking at {name}"):
        relative = Relative(relationship, session)
        probes = relative.probes(main.engine, "source", as_of)
        found, offered = _profiled(relative, probes, as_of, [] if is_lookup else columns)
        coverage = relative.covered(probes)
    if is_lookup and columns:
        offered = [Summary(name, kinds.LOOKUP, each) for each in columns]
    if len(offered) > limits.MAX_SUMMARIES:
        raise RsqlError(
            f"It would give {len(offered):,} summaries, and the limit is "
            f"{limits.MAX_SUMMARIES:,}. Name fewer of its columns in include."
        )
    patience = _patience(relationship.time, probes, coverage, source)
    relationship = replace(relationship, found=found, patience=patience)
    made = (summary_column(x, relationship.time, k) for k, x in enumerate(offered, position))
    return Relative(relationship, session, list(made), coverage)


def _in_use(source: Source, given: Related, relationship: Relationship) -> list[Column]:
    included = checks.names("include", given.include, source.by_name)
    apart = {*checks.names("exclude", given.exclude, source.by_name)}
    apart |= {x.name for x in (*relationship.their_keys, relationship.time) if x}

    def is_usual(column: Column) -> bool:
        is_id = column.kind.is_number and _IDENTIFIER.search(column.name)
        return not (is_id or column.kind is Kind.UNUSABLE or column.name in source.ignored)

    usual = [each.name for each in source.columns if is_usual(each) and each.dtype != pl.Null]
    names = (x for x in (usual if given.include is None else included) if x not in apart)
    return sorted((column_in(source, "include", each) for each in names), key=lambda x: x.position)


def _check_timeless(session: Session, columns: Sequence[Column], as_of: AsOf) -> None:
    """One bad cell makes a column of dates text, and must not lift the check."""
    texts = [each for each in columns if each.kind is Kind.TEXT]
    first = session.first_rows(texts, LOOKED_AT) if texts else pl.DataFrame()
    are_dates = first.select(pl.all().str.contains(_DATE).mean().fill_null(0) > 0.5)
    dates = [x for x in columns if x.kind.is_time or (x in texts and are_dates[x.value_alias][0])]
    if dates:
        raise RsqlError(
            f"It has many rows to a key, and the date {listing(x.name for x in dates)}, but no "
            "time, so rows from the future could leak in. Name its time, or give time=False if "
            "all its rows are known beforehand."
        )
    if as_of:
        session.source.notes.append(
            "It has no time, so all its rows count, whatever the as_of. Name its time, or give "
            "time=False if they are all known beforehand."
        )


def _doubts(session: Session, columns: Sequence[Column]) -> list[str]:
    """One stray word makes a column of numbers text, which has no sums."""
    source = session.source
    texts = [x for x in columns if x.kind is Kind.TEXT and x.name not in source.column_notes]
    first = session.first_rows(texts, limits.held_rows(len(texts))) if texts else pl.DataFrame()
    cells = {each.name: first[each.value_alias] for each in texts}
    own = filter(None, (source.column_notes.get(each.name) for each in columns))
    return [*own, *mistyped_text(cells, MOST_VALUES, is_file=source.is_text)]


def _profiled(
    relative: Relative, probes: Probes, as_of: AsOf, columns: Sequence[Column]
) -> tuple[float, list[Summary]]:
    """The share of the keys that have rows, and the summaries. Other dates than the table's time
    are not read, since they may have been filled in later."""
    engine, own = relative.session.engine, relative.relationship
    amounts = (each for each in columns if each.kind.is_amount)
    numbers = [x if x.kind.is_number else replace(x, kind=Kind.FLOAT) for x in amounts]
    symbols = [each for each in columns if each.kind in (Kind.TEXT, Kind.BOOLEAN)]
    reading = [Summary(own.name, kinds.MAX, each) for each in (*numbers, *symbols)]
    summing = relative.summing([summary_column(each, None, 0) for each in reading], as_of)
    keys = engine.store(joining.some_keys(summing, probes.name, PROFILED_KEYS))
    rows = engine.store(joining.visible_rows(summing, keys))
    n_found, *powers = engine.fetch(joining.magnitudes(summing, rows, numbers)).row(0)
    values = {}
    for symbol in symbols:
        found = engine.fetch(joining.commonest(summing, rows, symbol, MOST_VALUES))
        is_usual = (pl.col("n") >= LEAST_SHARE * pl.col("total")) & (pl.col("n") < pl.col("total"))
        values[symbol] = found.filter(is_usual, pl.col("n_keys") >= FEWEST_KEYS)["value"].to_list()
    decimals = {x: _decimals(x, power) for x, power in zip(numbers, powers, strict=True)}
    n_keys = engine.fetch(joining.row_count(keys)).item()
    return n_found / max(n_keys, 1), list(_offered(own, decimals, values))


def _decimals(number: Column, power: float | None) -> int | None:
    if number.kind is Kind.INTEGER:
        return None
    return min(max(DIGITS - 1 - math.floor(power or 0), 0), MOST_DECIMALS)


def _offered(
    own: Relationship,
    decimals: Mapping[Column, int | None],
    values: Mapping[Column, Sequence[str | int]],
) -> Iterator[Summary]:
    """The simplest come first."""

    def of(kind: str, number: Column) -> Summary:
        is_added = kind in (kinds.SUM, kinds.MEAN)
        return Summary(own.name, kind, number, decimals=decimals[number] if is_added else None)

    count = Summary(own.name, kinds.COUNT)
    plain = [count, *(Summary(own.name, x) for x in (kinds.SINCE_LAST, kinds.SINCE_FIRST))]
    plain += (of(kind, number) for number in decimals for kind in kinds.OF_NUMBERS)
    yield from (each for each in plain if own.time or each.kind not in kinds.NEED_A_TIME)
    for total in (count, *(of(kinds.SUM, number) for number in decimals)):
        windows = WINDOWS if own.time and own.time.kind.is_time else ()
        yield from (replace(total, days=days) for days in windows)
    means = [of(kinds.MEAN, number) for number in decimals if len(decimals) <= FEW_NUMBERS]
    for symbol, commonest in values.items():
        yield from (replace(x, where=(symbol, y)) for x in (count, *means) for y in commonest)


def _patience(
    time: Column | None, probes: Probes, coverage: Coverage, source: Source
) -> float | None:
    """If the table ends long before the latest `as_of` of training, it gains a note too."""
    if time is None or probes.latest is None or coverage.first is None or coverage.last is None:
        return None
    gap, span = probes.latest - coverage.last, coverage.last - coverage.first
    usual, wide = (
        max(part * span, days * DAY * time.kind.is_time)
        for part, days in zip(SPAN_SHARES, STALE_DAYS, strict=True)
    )
    if gap > wide and span:
        source.notes.append(
            f"It ends at {time.label(coverage.last)}, long before the latest as_of. Stale data "
            "looks like subjects who have left: check that it is whole."
        )
    patience = float(max(GAP_RATIO * gap, usual))
    return patience if math.isfinite(patience) else None
