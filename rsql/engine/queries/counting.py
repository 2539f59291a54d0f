"""Queries that count and sum by values and classes, close in on exact quantiles, or bring a
bounded number of rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import Attribute, Codes, Specials
from rsql.encoding.columns import Column, Kind, sources_of
from rsql.encoding.target import Classes
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.scoring import Store, over_source
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    call,
    case,
    cast,
    column,
    columns,
    double,
    fill,
    integer,
    named,
    number_of,
    pipeline,
    select,
    table,
    total,
    where,
)
from rsql.engine.queries.tables import FIRST_ROWS, Labelled, key_names
from rsql.engine.queries.values import (
    RANDOM_KEYS,
    canonical,
    codes_by_key,
    fingerprint,
    ordinary,
    position,
    rough,
    search,
)
from rsql.scoring.routes import Formula, Formulas, Planner
from rsql.stats.counts import Derivatives, Moment, Summand
from rsql.stats.folds import FoldRule

# A row is drawn if its random key is below that of its class.
Chances = dict[str | float, int]

ARRAY_SLOTS = 2**16


def _to_fetch(source: Sequence[Column], dialect: Dialect) -> list[Node]:
    """Canonical values, but for NaN and -0.0: on a wide table Polars mends those far faster."""
    picked = [rough(each, dialect) for each in source]
    for index, each in enumerate(source):
        if each.kind is Kind.FLOAT and each.dtype != pl.Float64:
            picked[index] = cast(picked[index], "DOUBLE")
    return [named(node, each.value_alias) for node, each in zip(picked, source, strict=True)]


def first_rows(source: Sequence[Column], dialect: Dialect, limit: int, *, numbered: bool) -> Query:
    picked = [*_to_fetch(source, dialect), *columns(["row_key"] if numbered else [])]
    query = limited(select(picked, "source"), limit)
    query.meta[FIRST_ROWS] = limit
    return query


def every_row(rows: Labelled, source: Sequence[Column]) -> Query:
    steps = rows.valued(_to_fetch(source, rows.dialect))
    picked = columns([*(each.value_alias for each in source), *rows.strata, "weight"])
    return pipeline(steps, select(picked, "valued"))


def summary(source: Sequence[Column]) -> Query:
    """In DuckDB, doubles that change with the rows, but not with their order: their number, a hash
    of the exact columns, and each other column's sum."""
    floats = [each for each in source if each.dtype.is_float()]
    exact = fingerprint(columns(each.alias for each in source if each not in floats), DUCKDB)
    sums = [fill("SUM(CASE WHEN isfinite($x) THEN ABS($x) END)", x=column(f.alias)) for f in floats]
    parts = [fill("COUNT(*)"), fill("SUM($hash) % 4503599627370496", hash=exact), *sums]
    return select([named(cast(x, "DOUBLE"), f"part_{i}") for i, x in enumerate(parts)], "source")


def any_value(of: Column, dialect: Dialect) -> Query:
    return fill(
        "SELECT 1 FROM source WHERE $value IS NOT NULL LIMIT 1", value=canonical(of, dialect)
    )


def bad_weight(weight: Column, dialect: Dialect) -> Query:
    return fill(
        "SELECT w FROM (SELECT $weight AS w FROM source) AS weights"
        " WHERE CASE WHEN w BETWEEN 0 AND 9e15 THEN w <> FLOOR(w) ELSE TRUE END LIMIT 1",
        weight=cast(canonical(weight, dialect), "DOUBLE"),
    )


def class_counts(rows: Labelled, limit: int) -> Query:
    last = fill(
        "SELECT label, $n AS n, COUNT(*) AS stored FROM valued GROUP BY label LIMIT $limit",
        # As doubles, so that weights that add up to too much can be refused.
        n=fill("SUM(CAST(weight AS DOUBLE))") if rows.weight else rows.rows,
        limit=limit,
    )
    return pipeline(rows.valued([], unlabelled=True), last)


def distinct_count(
    rows: Labelled, of: Column, *, unlabelled: bool = True, within: int | None = None
) -> Query:
    """Count over all rows, or over the first `within`."""
    steps = rows.valued([named(canonical(of, rows.dialect), "v")], unlabelled=unlabelled)
    steps["looked"] = fill(f"SELECT v FROM valued{f' LIMIT {within}' if within else ''}")
    last = "SELECT COUNT(*) AS n FROM (SELECT v FROM looked WHERE v IS NOT NULL GROUP BY v) AS seen"
    return pipeline(steps, fill(last))


def distinct_hashes(rows: Labelled, of: Column, step: int) -> Query:
    """For about one in `step` of the values: their `hashes`, and the rows `n` that hold them."""
    steps = rows.valued([named(canonical(of, rows.dialect), "v")], unlabelled=True)
    steps["hashed"] = fill(
        "SELECT $hash AS h, weight FROM valued WHERE v IS NOT NULL",
        hash=fingerprint([column("v")], rows.dialect),
    )
    last = "SELECT COUNT(DISTINCT h) AS hashes, $n AS n FROM hashed WHERE h % $step = 0"
    return pipeline(steps, fill(last, n=rows.rows, step=step))


def distinct_values(rows: Labelled, of: Column, limit: int) -> Query:
    steps = rows.valued([named(canonical(of, rows.dialect), "v")])
    return pipeline(steps, limited(fill("SELECT DISTINCT v FROM valued"), limit))


def span(rows: Labelled, of: Column) -> Query:
    """A number's extremes, the rows that have it, and how many of those are not whole."""
    value = named(cast(canonical(of, rows.dialect), "DOUBLE"), "v")
    last = fill(
        "SELECT MIN(v) AS low, MAX(v) AS high, $n AS n,"
        " COUNT(CASE WHEN v <> FLOOR(v) THEN 1 END) AS fractions FROM valued WHERE v IS NOT NULL",
        n=rows.rows,
    )
    return pipeline(rows.valued([value], unlabelled=True), last)


def grouped(
    rows: Labelled,
    keys: Sequence[Attribute],
    sets: Sequence[Sequence[int]],
    sums: Sequence[Summand],
    store: Store,
) -> Query:
    """Count and sum by each set of keys in one scan. `absent` has a bit for each key outside a
    row's set."""
    names = key_names(len(keys))
    picked = columns([*names, *rows.strata])
    if len(sets) == 1:
        absent, group = integer(0), exp.Group(expressions=columns([*names, *rows.strata]))
    else:
        bits = [
            exp.Mul(this=cast(call("GROUPING", column(name)), "BIGINT"), expression=integer(1 << i))
            for i, name in enumerate(names)
        ]
        tuples = [columns([*(names[i] for i in members), *rows.strata]) for members in sets]
        grouping = exp.GroupingSets(expressions=[exp.Tuple(expressions=each) for each in tuples])
        absent, group = total(bits), exp.Group(expressions=[grouping])
    steps, summands = coded_with(rows, keys, sums, store)
    totals = [
        named(fill("COALESCE(SUM(weight * ($x)), 0e0)", x=each), f"s{index}")
        for index, each in enumerate(summands)
    ]
    last = select(
        [*picked, named(absent, "absent"), named(rows.rows, "n"), *totals], list(steps)[-1]
    )
    last.set("group", group if picked else None)
    return pipeline(steps, last)


def packed(rows: Labelled, keys: Sequence[Attribute], classes: Classes) -> Query:
    """Count binned attributes by one `number`, which is null for a row with no class. Where it
    fits 16 bits, the engine counts into an array and hashes nothing."""
    bases = packed_bases(rows, keys, classes)
    label = position(column("label"), classes.symbols)
    others = columns([*(["fold"] if rows.folds else []), *key_names(len(keys))])
    number = number_of([label, *others], bases, in_doubles=True)
    number = cast(number, "USMALLINT") if math.prod(bases) <= ARRAY_SLOTS else number
    last = fill(
        "SELECT $number AS number, $rows AS n FROM coded GROUP BY 1", number=number, rows=rows.rows
    )
    return pipeline(rows.coded(keys, unlabelled=True, as_digits=True), last)


def packed_bases(rows: Labelled, keys: Sequence[Attribute], classes: Classes) -> list[int]:
    """The bases of a packed number's digits: the class from 1, any fold, and each key."""
    folds = [rows.folds.size] if rows.folds else []
    return [len(classes) + 1, *folds, *(len(codes_by_key(key)) for key in keys)]


def limited(query: Query, limit: int) -> Query:
    return query.limit(integer(limit), copy=False)


def stored_extremes(source: Sequence[Column]) -> Query:
    """Plain minima and maxima, which Parquet statistics answer without a scan."""
    ends = [
        named(cast(call(function, column(each.alias)), "DOUBLE"), f"{end}{each.position}")
        for each in source
        for function, end in (("MIN", "low"), ("MAX", "high"))
    ]
    return select(ends, "source")


def extremes(
    rows: Labelled, source: Sequence[Column], special: Mapping[str, Specials], *, finite: bool
) -> Query:
    """Each column's least and greatest value and largest size, in each fold's labelled rows.

    Skipping what is not `finite` takes half as long again; without it, the size is left null.
    """
    values, ends = [], []
    for each in source:
        name = each.value_alias
        value = canonical(each, rows.dialect) if finite else rough(each, rows.dialect)
        values.append(named(ordinary(cast(value, "DOUBLE"), special.get(each.name, ())), name))
        kept = (
            f"CASE WHEN ABS({name}) <= 1.7976931348623157e308 THEN {name} END" if finite else name
        )
        reach = f"MAX(ABS({name}))" if finite else "CAST(NULL AS DOUBLE)"
        ends += [
            fill(f"MIN({kept}) AS low_{name}"),
            fill(f"MAX({kept}) AS high_{name}"),
            fill(f"{reach} AS reach_{name}"),
        ]
    last = select([*ends, column("fold") if rows.folds else named(integer(0), "fold")], "valued")
    return pipeline(rows.valued(values), last.group_by("fold", copy=False) if rows.folds else last)


def sample(rows: Labelled, source: Sequence[Column], seed: int, chances: Chances) -> Query:
    """The rows whose random key is below their class's chance, in the order of those keys."""
    values = _to_fetch(source, rows.dialect)
    steps = rows.valued([*values, named(rows.random_key(seed), "random_key")])
    names = [*(each.value_alias for each in source), *rows.strata, "weight", "random_key"]
    return _drawn(steps, names, chances, rows.dialect)


def stored_sample(rows: Labelled, own: Sequence[Column], seed: int, chances: Chances) -> Query:
    """The same rows, as the source stores them."""
    names = [*(each.alias for each in own), "row_key"]
    steps = rows.valued([*columns(names), named(rows.random_key(seed), "random_key")])
    return _drawn(steps, names, chances, rows.dialect)


def class_chances(classes: Classes, stored: Codes, size: int) -> Chances:
    """A rare class gets a quarter of an equal share, or all its rows."""
    shares = np.maximum(size * stored / stored.sum(), size / 4 / len(classes)) / stored
    keys = (np.minimum(shares, 1).round(12) * RANDOM_KEYS).astype(np.int64).tolist()
    return dict(zip(classes.symbols, keys, strict=True))


def _drawn(steps: Steps, names: Sequence[str], chances: Chances, dialect: Dialect) -> Query:
    usual = min(chances.values())
    unusual = [(label, chance) for label, chance in chances.items() if chance != usual]
    branches = [(dialect.literal(label), integer(chance)) for label, chance in unusual]
    picked = columns(names)
    last = fill(
        "SELECT $picked FROM valued WHERE random_key < $chance ORDER BY random_key",
        picked=picked,
        chance=case(branches, integer(usual), column("label")),
    )
    return pipeline(steps, last)


def fold_units(rows: Labelled, rule: FoldRule, labels: Sequence[str | float] | None) -> Query:
    """The random `key` of each row or group, by class. None means all classes."""
    unit = canonical(rule.group[0], rows.dialect) if len(rule.group) == 1 else column("row_key")
    key = rows.random_key(rule.seed, rule.group)
    steps = rows.valued([named(key, "key"), named(unit, "unit")])
    last = fill(
        "SELECT key, MIN(unit) AS unit, label, $n AS n FROM valued GROUP BY key, label", n=rows.rows
    )
    if labels is not None:
        wanted = [rows.dialect.literal(label) for label in labels]
        where(last, exp.In(this=column("label"), expressions=wanted))
    if rows.weight and not rule.group:
        last.set("order", fill("SELECT 1 ORDER BY n DESC, key").args["order"])
    return pipeline(steps, last)


def merged_rows(rows: Labelled, source: Sequence[Column], chance: int) -> Query:
    """Rows that agree on these columns and on the class, as one with the weight of them all. A
    row is drawn by its values, so that its equals come with it."""
    values = [named(canonical(each, rows.dialect), each.value_alias) for each in source]
    steps = rows.valued([*values, named(rows.random_key(0, source), "random_key")])
    last = fill(
        "SELECT $keys, $n AS weight FROM valued WHERE random_key < $chance GROUP BY $keys"
        " ORDER BY random_key, label",
        keys=columns([*(each.value_alias for each in source), "label", "random_key"]),
        n=rows.rows,
        chance=chance,
    )
    return pipeline(steps, last)


def as_double(of: Column, dialect: Dialect) -> Node:
    value = cast(canonical(of, dialect), "DOUBLE")
    if of.limits is None:
        return value
    return fill("LEAST(GREATEST($x, $low), $high)", x=value, low=of.limits[0], high=of.limits[1])


def coded_with(
    rows: Labelled, keys: Sequence[Attribute], sums: Sequence[Summand], store: Store
) -> tuple[Steps, list[Node]]:
    """Steps whose last has the keys, the strata and `weight`, and the summands over that step.
    There can be one `Derivatives` among them."""
    read = [c for s in sums for c in ([s.column] if isinstance(s, Moment) else s.form.inputs)]
    read += filter(None, (summand.factor for summand in sums))
    carry = list(
        dict.fromkeys(c.alias for c in sources_of([*read, *([rows.target.column] if sums else [])]))
    )
    steps, nodes = rows.coded(keys, carry=carry, unlabelled=rows.by_class), []
    for summand in sums:
        if isinstance(summand, Derivatives):
            kept = [*key_names(len(keys)), *rows.strata, "weight", *carry]
            own = _derivatives(rows, summand, store, steps, kept)
        else:
            x, centre = as_double(summand.column, rows.dialect), double(summand.centre)
            own = [fill(f"POWER($x - $centre, {summand.power})", x=x, centre=centre)]
        if summand.factor:
            factor = as_double(summand.factor, rows.dialect)
            own = [fill("($x) * $factor", x=each, factor=factor.copy()) for each in own]
        nodes += own
    return steps, nodes


def _derivatives(
    rows: Labelled, summand: Derivatives, store: Store, steps: Steps, kept: list[str]
) -> list[Node]:
    form, dialect, route = summand.form.relative(), rows.dialect, Planner()
    if form.is_number:
        given = [as_double(form.target.column, dialect)]
    else:
        label, test = rows.target.column, "CASE WHEN $label = $symbol THEN 1e0 ELSE 0e0 END"
        symbols = (dialect.literal(form.classes.symbols[t]) for t in summand.columns)
        given = [fill(test, label=canonical(label, dialect), symbol=each) for each in symbols]
    outcomes = Formulas([Formula("given", each) for each in given])
    means = form.expected(form.scores(route), route)[summand.columns]
    gradients, curvatures = summand.family.derivatives(outcomes, means)
    scoring = over_source(route.plan, dialect, store)
    steps |= scoring.steps_to_sum(table("coded"), columns(kept, "data"))
    return [scoring.sql(each) for each in (*gradients.each, *curvatures.each)]


class Span(NamedTuple):
    """A closed range of values, to be split into at most `parts + 1` cells of equal width."""

    low: float
    high: float
    parts: int


@dataclass(frozen=True)
class Histograms:
    """Each gives the `low` and `high` value and the count `n` of each `cell`, by any `fold`,
    and by any `label`. `whole` spans the finite values. The `specials` count as missing."""

    rows: Labelled
    of: Column
    whole: Span
    specials: Specials

    def first(self) -> Query:
        """Count every labelled row. A value that is not finite is its own cell."""
        return self._counted(_cell(self.whole, 0, otherwise="v"))

    def finer(self, spans: Sequence[Span], within: Sequence[float]) -> Query:
        """Split the sorted `spans`, which lie `within` these cells of the first histogram.

        Arithmetic discards most rows, in a third of the time that a search would take.
        """
        offsets = list(accumulate((span.parts + 1 for span in spans), initial=0))
        edges, dialect = [span.low for span in spans[1:]], self.rows.dialect
        cell = search(column("v"), edges, lambda i: _cell(spans[i], offsets[i]), dialect)
        wanted = fill("$own IN ($cells)", own=_cell(self.whole, 0), cells=list(map(double, within)))
        return self._counted(cell, wanted)

    def _counted(self, cell: Node, wanted: Node = None) -> Query:
        rows = self.rows
        value = ordinary(cast(rough(self.of, rows.dialect), "DOUBLE"), self.specials)
        steps = rows.valued([named(value, "v")])
        steps["placed"] = fill("SELECT *, $cell AS cell FROM valued", cell=cell)
        if wanted:
            where(steps["placed"], wanted)
        last = fill(
            "SELECT $keys, MIN(v) AS low, MAX(v) AS high, $rows AS n FROM placed GROUP BY $keys",
            keys=columns(["cell", *rows.strata]),
            rows=rows.rows,
        )
        return pipeline(steps, last)


def _cell(span: Span, offset: int, otherwise: str = "NULL") -> Node:
    """NaN falls in no span or, where the engine trusts a file's statistics, in a cell NaN."""
    low, high, parts = span
    shrink = 1.0 if math.isfinite(high - low) else 0.5
    place = f"FLOOR(({'v' if shrink == 1 else 'v * 0.5e0'} - $start) / $width * $parts)"
    place += " + $offset" if offset else ""
    test = f"CASE WHEN v >= $low AND v <= $high THEN {place} ELSE {otherwise} END"
    scale = {"start": low * shrink, "width": high * shrink - low * shrink or 1.0}
    return fill(test, low=low, high=high, parts=float(parts), offset=float(offset), **scale)
