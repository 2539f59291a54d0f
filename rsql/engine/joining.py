"""A main table with summaries of related ones, as one source.

Each table has an engine of its own, since they may lie in different connections. The main one hands
its keys to the related one, and takes back their summaries, both as stored tables.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import polars as pl

from rsql._util.display import share
from rsql.encoding.columns import Column, Kind
from rsql.encoding.summaries import LOOKUP, AsOf, Relations, Relationship
from rsql.engine.queries import joining
from rsql.engine.queries.summaries import Summing
from rsql.engine.queries.syntax import Query
from rsql.engine.runner import Engine
from rsql.engine.session import Session, start_engine
from rsql.errors import RsqlError, listing, plural
from rsql.io.frames import stored_duration
from rsql.io.source import ArrowScan, Source

# With a greater share of rows that have no time, the summaries are far too low.
MOST_TIMELESS = 0.1


class Probes(NamedTuple):
    """They are stored under this `name` in the related table's engine. No key has more than
    `most`."""

    name: str
    most: int = 1
    latest: float | None = None


class Coverage(NamedTuple):
    """Of a related table's `rows`, those with no time, and the first and last time in view."""

    timeless: int = 0
    first: float | None = None
    last: float | None = None
    rows: int = 0


@dataclass(frozen=True, eq=False)
class Relative:
    """A related table, open. The `summaries` are columns of the joined source. In training, its
    `coverage` is known already."""

    relationship: Relationship
    session: Session
    summaries: Sequence[Column] = ()
    coverage: Coverage | None = None

    def summing(self, wanted: Sequence[Column], as_of: AsOf) -> Summing:
        dialect = self.session.engine.dialect
        return Summing(self.relationship, wanted, as_of, dialect, counts_rows=True)

    def probes(self, main: Engine, rows: str, as_of: AsOf) -> Probes:
        engine, summing = self.session.engine, self.summing((), as_of)
        name = engine.adopt(main, main.store(joining.probes(summing, rows)))
        if self.relationship.time is None:
            return Probes(name)
        most, latest = engine.fetch(joining.probes_per_key(summing, name)).row(0)
        return Probes(name, most or 0, latest)

    def gaps(self, coverage: Coverage, probes: Probes) -> list[str]:
        """What is lacking counts as nothing bought or done, and so must be told."""
        name, read = self.relationship.name, self.summing(self.summaries, None).inputs
        if blank := [each.name for each in read if self.session.is_blank(each)]:
            return [f"{name!r} has no values in {listing(blank)}. Check that it is whole."]
        if coverage.timeless > MOST_TIMELESS * coverage.rows:
            part = share(coverage.timeless / coverage.rows)
            return [f"{part} of the rows of {name!r} have no time, and are left out. Fill it."]
        if probes.latest is not None and coverage.last is None:
            return [f"{name!r} has no row from before any as_of. Check that it is whole."]
        return []

    def covered(self, probes: Probes) -> Coverage:
        time, engine = self.relationship.time, self.session.engine
        if self.coverage or time is None or probes.latest is None:
            return self.coverage or Coverage()
        return Coverage(*engine.fetch(joining.coverage(time, probes.latest, engine.dialect)).row(0))


@dataclass(frozen=True, eq=False)
class Joiner:
    main: Session
    relatives: Sequence[Relative]
    as_of: AsOf

    @property
    def summaries(self) -> list[Column]:
        return [column for each in self.relatives for column in each.summaries]

    def _source(self, columns: Sequence[Column]) -> Source:
        main, others = self.main.source, [each.session.source for each in self.relatives]
        if taken := [each.name for each in self.summaries if each.name in main.by_name]:
            raise RsqlError(
                f"The main table has a column {taken[0]!r}, which is the name of a summary. "
                "Rename or drop it."
            )
        as_of = self.as_of if isinstance(self.as_of, Column) else None
        return replace(
            main,
            columns=list(columns),
            frame=None,
            notes=[*main.notes],
            alarms=[],
            stamps={path: x for each in (main, *others) for path, x in each.stamps.items()},
            relations=Relations(tuple(each.relationship for each in self.relatives), as_of),
        )

    @property
    def _parts(self) -> list[Session]:
        return [self.main, *(each.session for each in self.relatives)]

    def for_scoring(self) -> Session:
        """The summaries are stored, and each query joins them to the main rows as those lie."""
        source = self._source([*self.main.source.columns, *self.summaries])
        return Session(source, lambda: self._joined(source, self.summaries, "source"), self._parts)

    def for_training(self, wanted: Collection[Column], sample: Query | None = None) -> Session:
        """The joined rows are stored too, for many passes: all, or a sample of the main ones. A
        summary that is not `wanted` keeps its place, and is empty."""
        columns = [*self.main.source.columns, *self.summaries]
        source = self._source([*map(self._as_stored, columns)])

        def start() -> Engine:
            rows = "source" if sample is None else self.main.engine.store(sample)
            joined = self._joined(source, wanted, rows, is_training=True)
            with source.workspace.progress.step("Joining the summaries"):
                source.scan = joined.snapshot(joining.in_order(columns, source.columns))
            return start_engine(source)

        return Session(source, start, self._parts)

    def _as_stored(self, column: Column) -> Column:
        """Parquet would cut an interval to milliseconds."""
        is_at_hand = isinstance(self.main.source.scan, ArrowScan) and not column.tick
        is_interval = column.kind is Kind.DURATION and is_at_hand
        return stored_duration(column, "us") if is_interval else column

    def _joined(
        self, source: Source, wanted: Collection[Column], rows: str, *, is_training: bool = False
    ) -> Engine:
        main, names = self.main.engine, {each.name for each in wanted}
        joined = Joined(main, rows, self.main.source.columns)
        for relative in self.relatives:
            name, engine = relative.relationship.name, relative.session.engine
            summing = relative.summing(
                [x for x in relative.summaries if x.name in names], self.as_of
            )
            with source.workspace.progress.step(f"Summing up {name}"):
                probes = relative.probes(main, rows, self.as_of)
                is_busy = probes.most > joining.MOST_PAIRED
                query = joining.summaries(summing, probes.name, has_busy_keys=is_busy)
                stored = main.adopt(engine, engine.store(query))
                coverage, patience = relative.covered(probes), relative.relationship.patience
                is_known = coverage.last is not None and patience is not None
                end = cast(float, coverage.last) + cast(float, patience) if is_known else None
                found = Matches(*main.fetch(joining.matches(summing, rows, stored, end)).row(0))
            joined.summed[stored] = summing
            found.check(summing, is_whole_training=is_training and rows == "source")
            alarms = found.alarms(summing, coverage)
            alarms += [] if is_training else relative.gaps(coverage, probes)
            notes = [*found.notes(name, coverage), *alarms]
            source.alarms += alarms
            source.notes += notes + [f"{name}: {each}" for each in relative.session.source.notes]
        source.notes, source.alarms = ([*dict.fromkeys(x)] for x in (source.notes, source.alarms))
        return cast(Engine, joined)


class Matches(NamedTuple):
    """Of the main `rows`, so many `found` related ones, are `timed` by an `as_of`, and are too
    `late` for the related table. No row found more than `most`."""

    rows: int
    found: int
    most: int | None
    timed: int
    late: int

    def check(self, summing: Summing, *, is_whole_training: bool) -> None:
        own, as_of = summing.relationship, summing.as_of
        keys, theirs = (listing(x.name for x in each) for each in (own.keys, own.their_keys))
        if as_of and self.rows and not self.timed:
            raise RsqlError(
                f"as_of is {as_of.name!r}, which has no values, so no row of {own.name!r} can be "
                "known to come before it. Fill it, or give one fixed time."
            )
        if is_whole_training and self.rows and not self.found:
            early = f", and that as_of is later than its {own.time.name!r}" if own.time else ""
            raise RsqlError(
                f"No row finds any row of {own.name!r}. Check that {keys} and its {theirs} hold "
                f"the same keys, written alike{early}."
            )
        is_lookup = any(x.summary and x.summary.kind == LOOKUP for x in summing.wanted)
        if is_lookup and (self.most or 0) > 1:
            raise RsqlError(
                f"{own.name!r} had one row for each {theirs} in training, and now has up to "
                f"{self.most:,}. Keep one row for each."
            )

    def notes(self, name: str, coverage: Coverage) -> list[str]:
        notes = [f"{share(self.found / max(self.rows, 1))} of the rows found rows of {name!r}."]
        if coverage.timeless:
            notes.append(
                f"Left out {plural(coverage.timeless, 'row')} of {name!r} with no time. Give them "
                "one to have them counted."
            )
        return notes

    def alarms(self, summing: Summing, coverage: Coverage) -> list[str]:
        own, alarms = summing.relationship, []
        if summing.as_of and (untimed := self.rows - self.timed):
            alarms.append(
                f"{summing.as_of.name!r} is missing in {plural(untimed, 'row')}, whose summaries "
                f"of {own.name!r} are missing too. Give each row its as_of."
            )
        expected = own.found * self.timed
        if self.found < min(expected / 2, expected - 3 * math.sqrt(expected * (1 - own.found)) - 2):
            alarms.append(
                f"Far fewer rows found rows of {own.name!r} than the {share(own.found)} of the "
                "keys in training. Check that it is whole, and that its keys are written alike."
            )
        if self.late and own.time:
            alarms.append(
                f"{own.name!r} ends at {own.time.label(coverage.last)}, long before the as_of of "
                f"{share(self.late / self.rows)} of the rows. Stale data looks like subjects who "
                "have left: bring it up to date."
            )
        return alarms


@dataclass(frozen=True, eq=False)
class Joined:
    """The `main` engine, with a `source` that joins its table `rows` to stored summaries."""

    main: Engine
    rows: str
    own: Sequence[Column]
    summed: dict[str, Summing] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.main, name)

    def _over(self, query: Query) -> Query:
        return joining.over_joined(query, self.rows, self.own, self.summed)

    def fetch(self, query: Query) -> pl.DataFrame:
        return self.main.fetch(self._over(query))

    def fetch_rows(self, query: Query, most_bytes: int | None = None) -> Any:
        return self.main.fetch_rows(self._over(query), most_bytes)

    def store(self, rows: Query | pl.DataFrame) -> str:
        return self.main.store(rows if isinstance(rows, pl.DataFrame) else self._over(rows))

    def snapshot(self, query: Query) -> Any:
        return self.main.snapshot(self._over(query))

    def lazy(self, query: Query, names: Sequence[str]) -> Any:
        return self.main.lazy(self._over(query), names)
