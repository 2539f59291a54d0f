"""What the user says of related tables, checked against their columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql._util import checks
from rsql.encoding.columns import Column, Kind
from rsql.encoding.summaries import AsOf, FixedTime, Relationship
from rsql.engine.session import Session
from rsql.errors import RsqlError, suggestion
from rsql.io.opening import open_source
from rsql.io.request import ReadOptions, Request
from rsql.io.source import Source, SparkScan

Names = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Related:
    """A table beside the main one, whose rows are summed up for each main row.

    Parameters
    ----------
    source : path, list of paths, frame, relation or table name
        Anything that `rsql.table` reads. Beside a Spark table, it is one too.
    on : str, list of str or dict
        The key's columns, or a dict from the main table's names for them to this table's.
    time : str or False, optional
        When each row became known. A main row sees only those from strictly before its `as_of`.
        False says that a table with dates has no such time.
    include : str or list of str, optional
        The only columns to sum up. By default, all but those that are named as identifiers are.
    exclude : str or list of str, default ()
        Columns to leave out.
    read_options : dict, optional
        How to read files, as for `rsql.table`. By default this is detected.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> shops = pl.DataFrame({"shop": range(40), "is_busy": [False, True] * 20})
    >>> visits = pl.DataFrame({"shop": list(range(1, 40, 2)) * 3})
    >>> related = {"visits": rsql.Related(visits, on="shop")}
    >>> rsql.table(shops, "is_busy", related=related).attributes
    ['count(visits)']
    """

    source: Any
    on: Names | Mapping[str, str]
    time: str | bool | None = None
    _: KW_ONLY
    include: Names | None = None
    exclude: Names = ()
    read_options: Mapping[str, Any] | None = None


class Given(NamedTuple):
    """The options `related` and `as_of`, as the user gave them."""

    related: Any = None
    as_of: Any = None

    @property
    def tables(self) -> Mapping[str, Any]:
        given = checks.mapping("related", self.related, "{'orders': ...}")
        return {checks.text("Each key of related", name): each for name, each in given.items()}


@contextmanager
def about(name: str) -> Iterator[None]:
    """An error then names the table."""
    try:
        yield
    except RsqlError as error:
        raise RsqlError(f"The related table {name!r}: {error}", sql=error.sql) from error


def open_related(
    given: Any, known: Sequence[Column], anchors: Sequence[str], main: Source
) -> Session:
    """`given` is a `Related`, or a bare source. A text file's `known` columns get those types."""
    data, options = (
        (given.source, given.read_options) if isinstance(given, Related) else (given, None)
    )
    request = Request(ReadOptions.of(options), frozenset(anchors), {x.name: x for x in known})
    source = open_source(data, request, main.workspace.sibling())
    if isinstance(source.scan, SparkScan) != isinstance(main.scan, SparkScan):
        raise RsqlError(
            "It must be in Spark if the main table is, and only then. Load both in Spark, or write "
            "the one in Spark to Parquet."
        )
    is_fitting = isinstance(given, Related) and not known
    source.expect(
        [*anchors, *(columns_left(source, given.include, given.exclude) if is_fitting else ())]
    )
    return Session(source)


def columns_left(source: Source, include: object, exclude: object) -> list[str]:
    """Those that two such options leave. A name that is no column is passed over."""
    included, excluded = (
        checks.matches([*map(str, checks.several(each))], source.by_name).values()
        for each in (include, exclude)
    )
    return [x for x in (source.by_name if include is None else included) if x not in excluded]


def key_names(on: Any) -> dict[str, str]:
    """From the main table's names to the related one's."""
    pairs = on.items() if isinstance(on, Mapping) else ((x, x) for x in checks.several(on))
    if not (names := {checks.text("on", own): checks.text("on", other) for own, other in pairs}):
        raise RsqlError("on names no key. Give the column that both tables have.")
    return names


def column_in(source: Source, option: str, name: object) -> Column:
    column = source.by_name[checks.name(option, name, source.by_name)]
    source.check_readable([column.name])
    if column.kind is Kind.UNUSABLE:
        raise RsqlError(f"{option}: {column.name!r} is nested or binary. Turn it into text first.")
    return column


def as_of_in(source: Source, given: Any) -> AsOf:
    if isinstance(given, str) and (found := source.find(given)):
        return column_in(source, "as_of", found.name)
    if given is None or (fixed := fixed_time(given)):
        return None if given is None else fixed
    hint = f" {suggestion(given, source.by_name)}" if isinstance(given, str) else ""
    raise RsqlError(
        f"as_of={given!r} is no column, time or finite number. Give one of those, such as "
        f"'2025-01-31'.{hint}"
    )


def fixed_time(given: Any) -> FixedTime | None:
    """Text is read as a number or an ISO time, since the command line gives nothing else."""
    value = given.astype("datetime64[us]").item() if isinstance(given, np.datetime64) else given
    for read in (int, float, datetime.fromisoformat):
        with suppress(ValueError):
            value = read(value) if isinstance(value, str) else value
    if isinstance(value, date) and value == value:
        return FixedTime(str(given), Kind.TIMESTAMP, pl.Series([value]).dt.epoch("us").item())
    if isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < 2**63:
        number = int(value) if isinstance(value, Integral) else float(value)
        return FixedTime(str(given), Kind.FLOAT, number)
    return None


def check_fit(relationship: Relationship, as_of: AsOf) -> None:
    """The two tables' keys must compare, and so must their times."""
    for own, other in zip(relationship.keys, relationship.their_keys, strict=True):
        if _family(own.kind) != _family(other.kind) and pl.Null not in (own.dtype, other.dtype):
            raise RsqlError(
                f"Its key {other.name!r} holds {other.kind}, and the main table's {own.name!r} "
                f"holds {own.kind}. Cast one to the other's type or, if the main table is a text "
                "file, name its key in categorical."
            )
    if (time := relationship.time) is None:
        return
    if _family(time.kind) not in ("time", "number"):
        raise RsqlError(
            f"Its time {time.name!r} holds {time.kind}. Cast it to a date, a timestamp or a number "
            "or, for a text file, give its date_format."
        )
    if as_of is None:
        raise RsqlError(
            f"It has the time {time.name!r}, so as_of must say when each main row is to be "
            "predicted. Give a column of the main table, or one fixed time."
        )
    is_blank = isinstance(as_of, Column) and as_of.dtype == pl.Null
    if _family(as_of.kind) != _family(time.kind) and not is_blank:
        raise RsqlError(
            f"Its time {time.name!r} holds {time.kind}, but as_of, {as_of.name!r}, is a "
            f"{_family(as_of.kind)}. Give both as times, or both as numbers."
        )


def _family(kind: Kind) -> str:
    return "number" if kind.is_number else "time" if kind.is_time else str(kind)
