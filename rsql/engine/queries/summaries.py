"""Summaries of a related table, in any dialect.

A *probe* is a key and an `as_of` of the main table. Each is paired with its related rows from
strictly before that time, and those pairs are grouped. A key with many probes would make too many
pairs, and so gets running totals along its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from sqlglot import exp

from rsql.encoding import summaries as kinds
from rsql.encoding.columns import DAY, Column, Kind, Summary
from rsql.encoding.summaries import AsOf, Relationship
from rsql.engine.queries.dialects import DUCKDB, SPARK, Dialect
from rsql.engine.queries.syntax import (
    Node,
    Query,
    aliased,
    call,
    case,
    cast,
    column,
    columns,
    double,
    every,
    fill,
    integer,
    named,
    select,
    slug,
    table,
    where,
)
from rsql.engine.queries.values import Read, canonical, rough

AS_OF, TIME, N_ROWS = "rsql_as_of", "rsql_time", "rsql_rows"
# It turns an aggregate of all of a probe's rows into one of those in so many last days.
Total = Callable[[str, Node, int | None], Node]


def by_alias(owner: str) -> Read:
    return lambda source: column(source.alias, owner)


def key_value(key: Column, dialect: Dialect, read: Read) -> Node:
    """Whole numbers and decimals are compared as they are stored, since doubles would merge long
    ones."""
    is_exact = key.kind.is_number and (key.dtype.is_integer() or key.dtype.is_decimal())
    return read(key) if is_exact else canonical(key, dialect, read(key))


def as_of_value(as_of: AsOf, dialect: Dialect, read: Read) -> Node:
    assert as_of
    if isinstance(as_of, Column):
        return canonical(as_of, dialect, read(as_of))
    return dialect.literal(as_of.value)


@dataclass(frozen=True)
class Summing:
    """The steps that give the `wanted` summaries of one table, and the join that brings them to the
    main rows. If it `counts_rows`, each probe has their number too."""

    relationship: Relationship
    wanted: Sequence[Column]
    as_of: AsOf
    dialect: Dialect
    counts_rows: bool = False

    @cached_property
    def keys(self) -> list[str]:
        return [f"rsql_key_{index}" for index in range(len(self.relationship.keys))]

    @property
    def probed(self) -> list[str]:
        """The columns of a probe."""
        return [*self.keys, AS_OF] if self.relationship.time else self.keys

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        """Each is under its name in the steps."""
        found: dict[str, Summary] = {}
        for each in self.wanted:
            assert each.summary
            found[slug(each.name, found)] = each.summary
        return found

    @cached_property
    def inputs(self) -> dict[Column, str]:
        """The name of each of the related table's columns among the pairs."""
        stems: dict[Column, str] = {}
        for each in (x for summary in self._summaries.values() for x in summary.reads):
            stems.setdefault(each, slug(each.name, stems.values()))
        return {each: f"{stem}_value" for each, stem in stems.items()}

    def _probe(self, read: Read) -> list[Node]:
        values = [key_value(each, self.dialect, read) for each in self.relationship.keys]
        if self.relationship.time:
            values.append(as_of_value(self.as_of, self.dialect, read))
        return values

    def probes(self, origin: Node, read: Callable[[str], Read]) -> Query:
        picked = list(map(named, self._probe(read("main")), self.probed))
        return select(picked, aliased(origin, "main")).distinct(copy=False)

    def pairs(self, probes: Node | None, origin: Node, read: Read) -> Query:
        """`read` gives the columns of `related`. Without `probes`, all keys have one `as_of`."""
        dialect, time = self.dialect, self.relationship.time
        keys = [key_value(each, dialect, read) for each in self.relationship.their_keys]
        picked = [named(key.copy(), name) for key, name in zip(keys, self.keys, strict=True)]
        query = select([], aliased(origin, "related"))
        if probes is not None:
            query.set(
                "joins", [exp.Join(this=aliased(probes, "probe"), on=self._on(keys, "probe"))]
            )
        if time:
            moment = canonical(time, dialect, read(time))
            as_of = as_of_value(self.as_of, dialect, read) if probes is None else None
            as_of = as_of or column(AS_OF, "probe")
            picked += [named(as_of.copy(), AS_OF), named(moment.copy(), TIME)]
            where(query, exp.LT(this=moment, expression=as_of))
        values = {name: self._input(each, read) for each, name in self.inputs.items()}
        picked += (named(value, name) for name, value in values.items())
        for each in () if self._has_structs else self._latest_of:
            last = "MAX(CASE WHEN $x IS NOT NULL THEN $t END) OVER (PARTITION BY $probe)"
            probe = [node.this.copy() for node in picked[: len(self.probed)]]
            probe = probe if isinstance(self.as_of, Column) else probe[:-1]
            found = fill(last, x=values[each].copy(), t=moment.copy(), probe=probe)
            picked.append(named(found, f"{each}_time"))
        query.set("expressions", picked)
        return query

    def _on(self, values: Sequence[Node], owner: str) -> Node:
        pairs = zip(values, self.probed, strict=False)
        return every([exp.EQ(this=value, expression=column(name, owner)) for value, name in pairs])

    def _input(self, source: Column, read: Read) -> Node:
        dialect, stored = self.dialect, read(source)
        if any(each.kind == kinds.LOOKUP for each in self._summaries.values()):
            # Not every database finds the least of some booleans, or of some UUIDs.
            if source.kind is Kind.BOOLEAN:
                return cast(stored, "INT")
            return dialect.as_text(stored) if source.dtype == pl.String else stored
        if not source.kind.is_number:
            return canonical(source, dialect, stored)
        number = cast(rough(source, dialect, stored), "DOUBLE")
        return fill(dialect.finite_double, x=number) if source.kind is Kind.FLOAT else number

    @property
    def _has_structs(self) -> bool:
        """The greatest of some structs finds a latest value with no sort."""
        return self.dialect in (DUCKDB, SPARK)

    @property
    def _latest_of(self) -> list[str]:
        latest = (each.of for each in self._summaries.values() if each.kind == kinds.LATEST)
        return [self.inputs[each] for each in latest if each]

    def grouped(self, pairs: str) -> Query:
        def total(function: str, value: Node, days: int | None) -> Node:
            if days:
                recent = f"{TIME} >= {AS_OF} - $days * $day"
                value = case([(fill(recent, days=days, day=DAY), value)], None)
            return call(function, value)

        query = select([*columns(self.probed), *self._outputs(total, integer(1))], pairs)
        return query.group_by(*columns(self.probed), copy=False)

    def running(self, pairs: str, probes: str) -> Query:
        """Each of a key's related rows is in `pairs` once. A probe sorts before the rows of its own
        time, and a window's total is the difference of two that have no start."""

        def over(aggregate: Node, order: str) -> Node:
            template = f"COUNT(*) OVER (PARTITION BY $keys ORDER BY {order})"
            window = fill(template, keys=columns(self.keys))
            window.set("this", aggregate)
            return window

        def total(function: str, value: Node, days: int | None) -> Node:
            whole, start = call(function, value), "BETWEEN UNBOUNDED PRECEDING AND"
            so_far = over(whole, f"{TIME}, is_related ROWS {start} CURRENT ROW")
            if not days:
                return so_far
            older = over(whole.copy(), f"{TIME} RANGE {start} {days * DAY + 1} PRECEDING")
            return fill("($all - COALESCE($older, 0))", all=so_far, older=older)

        own, blanks = columns(self.inputs.values()), [exp.Null() for _ in self.inputs]
        rows = [*columns([*self.keys, TIME]), named(integer(1), "is_related"), *own]
        asked = [*columns(self.probed), integer(0), *blanks]
        both = exp.union(select(rows, pairs), select(asked, probes), distinct=False, copy=False)
        timed = [*columns(self.keys), named(column(TIME), AS_OF), column("is_related")]
        outputs = self._outputs(total, fill("NULLIF(is_related, 0)"))
        totals = select([*timed, *outputs], both.subquery("in_order", copy=False))
        kept = columns([*self.probed, *(each.alias for each in outputs)])
        return where(select(kept, totals.subquery("totals", copy=False)), fill("is_related = 0"))

    def _outputs(self, total: Total, one: Node) -> list[Node]:
        """`one` is 1 in each related row, and null in any other."""
        found = {N_ROWS: total("COUNT", one.copy(), None)} if self.counts_rows else {}
        for name, summary in self._summaries.items():
            found[name] = self.dialect.nullable(self._aggregate(summary, total, one.copy()))
        return [named(node, name) for name, node in found.items()]

    def _aggregate(self, summary: Summary, total: Total, one: Node) -> Node:
        kind, time = summary.kind, self.relationship.time
        name = self.inputs[summary.of] if summary.of else ""

        def of(function: str, value: Node) -> Node:
            if summary.where:
                symbol, wanted = column(self.inputs[summary.where[0]]), summary.where[1]
                test = exp.EQ(this=symbol, expression=self.dialect.literal(wanted))
                value = case([(test, value)], None)
            return total(function, value, summary.days)

        if kind == kinds.COUNT:
            return of("COUNT", one)
        if kind in (kinds.SINCE_FIRST, kinds.SINCE_LAST):
            is_running = not isinstance(one, exp.Literal)
            moment = fill("$t * $one", t=column(TIME), one=one) if is_running else column(TIME)
            end = of("MIN" if kind == kinds.SINCE_FIRST else "MAX", moment)
            span = fill(
                "CAST($now - $end AS DOUBLE)", now=column(TIME if is_running else AS_OF), end=end
            )
            return _divided(span, float(DAY)) if time and time.kind.is_time else span
        if kind == kinds.LATEST and self._has_structs:
            pair = f"CASE WHEN {name} IS NOT NULL THEN STRUCT_PACK(t := {TIME}, x := {name}) END"
            last = exp.Paren(this=of("MAX", fill(pair)))
            return exp.Dot(this=last, expression=exp.to_identifier("x"))
        if kind == kinds.LATEST:
            return of("MAX", fill(f"CASE WHEN {TIME} = {name}_time THEN {name} END"))
        if kind not in (kinds.SUM, kinds.MEAN):
            return of("MAX" if kind == kinds.MAX else "MIN", column(name))
        scale, units = float(10 ** (summary.decimals or 0)), column(name)
        if summary.decimals is not None:
            units = self.dialect.floor(fill("$x * $scale + 0.5e0", x=units, scale=scale))
        added = of("SUM", units)
        if kind == kinds.MEAN:
            added = _divided(added, fill("NULLIF($n, 0)", n=of("COUNT", column(name))))
        return _divided(added, scale) if summary.decimals else added

    def join(self, summed: Node, alias: str, read: Read) -> Node:
        """It gives each main row one row of the summaries, at most."""
        values = self._probe(read)
        values = values if isinstance(self.as_of, Column) else values[: len(self.keys)]
        return exp.Join(this=aliased(summed, alias), side="LEFT", on=self._on(values, alias))

    def values(self, alias: str, read: Read) -> dict[str, Node]:
        """Each wanted summary after the join, by its name. With no `as_of`, none is known."""
        found = {}
        for wanted, (name, summary) in zip(self.wanted, self._summaries.items(), strict=True):
            value = column(name, alias)
            if summary.kind in kinds.TOTALS:
                value = call("COALESCE", value, integer(0))
                if self.relationship.time and isinstance(self.as_of, Column):
                    as_of = as_of_value(self.as_of, self.dialect, read)
                    value = fill("CASE WHEN $t IS NOT NULL THEN $x END", t=as_of, x=value)
            found[wanted.name] = value
        return found

    def stored_probes(self, name: str) -> Query:
        """A file keeps no collation, so text is made exact again."""
        picked = columns(self.probed)
        for place, key in enumerate(self.relationship.keys):
            if key.kind is Kind.TEXT:
                picked[place] = named(self.dialect.exact(picked[place]), self.keys[place])
        return select(picked, table(name))


def _divided(dividend: Node, divisor: Node | float) -> Node:
    """The dividend is a double, so no dialect needs a cast."""
    right = double(divisor) if isinstance(divisor, float) else divisor
    return exp.Div(this=dividend, expression=right, typed=True)
