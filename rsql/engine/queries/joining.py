"""The engine's own queries on related tables: what they hold, and the main rows beside them."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from rsql.encoding.columns import Column
from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.summaries import (
    AS_OF,
    N_ROWS,
    Summing,
    as_of_value,
    by_alias,
    key_value,
)
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    aliased,
    call,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    pipeline,
    select,
    table,
    where,
)
from rsql.engine.queries.tables import needs
from rsql.engine.queries.values import canonical, random_key

# A key with more probes gets running totals, which cost as much as pairing each row so often.
MOST_PAIRED = 32
_MAIN, _RELATED = by_alias("main"), by_alias("related")


def probes(summing: Summing, rows: str) -> Query:
    return summing.probes(table(rows), by_alias)


def probes_per_key(summing: Summing, stored: str) -> Query:
    """The most that any key has, and the latest `as_of`."""
    each = fill(
        f"SELECT COUNT(*) AS n, MAX({AS_OF}) AS latest FROM probes GROUP BY $keys",
        keys=columns(summing.keys),
    )
    steps = {"probes": summing.stored_probes(stored), "by_key": each}
    return pipeline(steps, fill("SELECT MAX(n) AS n, MAX(latest) AS latest FROM by_key"))


def _last_probes(summing: Summing, origin: str) -> Query:
    """One for each key."""
    latest = [fill(f"MAX({AS_OF}) AS {AS_OF}")] if summing.relationship.time else []
    query = select([*columns(summing.keys), *latest], origin)
    return query.group_by(*columns(summing.keys), copy=False)


def _pairs(summing: Summing, probes: str) -> Query:
    return summing.pairs(table(probes), table("source"), _RELATED)


def summaries(summing: Summing, stored: str, *, has_busy_keys: bool) -> Query:
    steps: Steps = {"probes": summing.stored_probes(stored)}
    if not has_busy_keys:
        return pipeline(steps | {"pairs": _pairs(summing, "probes")}, summing.grouped("pairs"))
    counted = "SELECT *, COUNT(*) OVER (PARTITION BY $keys) AS n FROM probes"
    steps |= {
        "counted": fill(counted, keys=columns(summing.keys)),
        "quiet": fill("SELECT * FROM counted WHERE n <= $most", most=MOST_PAIRED),
        "busy": fill("SELECT * FROM counted WHERE n > $most", most=MOST_PAIRED),
        "last_busy": _last_probes(summing, "busy"),
        "pairs": _pairs(summing, "quiet"),
        "busy_rows": _pairs(summing, "last_busy"),
        "paired": summing.grouped("pairs"),
        "running": summing.running("busy_rows", "busy"),
    }
    both = "SELECT * FROM (SELECT * FROM paired UNION ALL SELECT * FROM running) AS both_ways"
    return pipeline(steps, fill(both))


def some_keys(summing: Summing, stored: str, most: int) -> Query:
    """The last probes of up to so many keys, drawn at random."""
    steps = {"probes": summing.stored_probes(stored), "last": _last_probes(summing, "probes")}
    keys = columns(summing.keys)
    drawn = fill(
        "SELECT * FROM last ORDER BY $order LIMIT $most",
        order=[random_key([each.copy() for each in keys], 0, summing.dialect), *keys],
        most=most,
    )
    return pipeline(steps, drawn)


def visible_rows(summing: Summing, stored: str) -> Query:
    return pipeline({"probes": summing.stored_probes(stored)}, _pairs(summing, "probes"))


def row_count(stored: str) -> Query:
    return fill(f"SELECT COUNT(*) AS n FROM {stored}")


def _n_keys(summing: Summing) -> Node:
    key = random_key(columns(summing.keys), 0, summing.dialect)
    return fill("COUNT(DISTINCT $key)", key=key)


def magnitudes(summing: Summing, rows: str, numbers: Sequence[Column]) -> Query:
    """The keys that have rows, and each number's mean power of ten. It sums whole numbers, so
    that no order of the rows changes it."""
    power = "AVG(CAST(FLOOR(LOG10(ABS(NULLIF($x, 0)))) AS BIGINT))"
    found = [_n_keys(summing), *(fill(power, x=column(summing.inputs[x])) for x in numbers)]
    return select([named(each, f"found_{place}") for place, each in enumerate(found)], rows)


def commonest(summing: Summing, rows: str, symbol: Column, most: int) -> Query:
    """Its commonest values, each with its rows and keys, and the rows of all the values."""
    value = column(summing.inputs[symbol])
    return fill(
        "SELECT $x AS value, COUNT(*) AS n, $keys AS n_keys,"
        f" CAST(SUM(COUNT(*)) OVER () AS BIGINT) AS total FROM {rows}"
        " WHERE $x IS NOT NULL GROUP BY $x ORDER BY n DESC, value LIMIT $most",
        x=value if symbol.kind.canonical.is_numeric() else summing.dialect.exact(value),
        keys=_n_keys(summing),
        most=most,
    )


def repeated_key(keys: Sequence[Column], dialect: Dialect) -> Query:
    values = [key_value(each, dialect, lambda x: column(x.alias)) for each in keys]
    query = fill(
        "SELECT 1 AS found FROM source GROUP BY $keys HAVING COUNT(*) > 1 LIMIT 1", keys=values
    )
    for each in values:
        where(query, fill("$key IS NOT NULL", key=each.copy()))
    return query


def coverage(time: Column, latest: float, dialect: Dialect) -> Query:
    """The rows with no time, the first and last times before the latest `as_of`, and all rows."""
    earlier = "CASE WHEN t < $latest THEN t END"
    last = fill(
        f"SELECT COUNT(*) - COUNT(t) AS timeless, MIN({earlier}) AS low, MAX({earlier}) AS high,"
        " COUNT(*) AS n FROM timed",
        latest=dialect.literal(latest),
    )
    return pipeline({"timed": select([named(canonical(time, dialect), "t")], "source")}, last)


def matches(summing: Summing, rows: str, summed: str, stale_after: float | None) -> Query:
    """The main rows; those with related rows; the most that any has; those with an `as_of`; and
    those whose `as_of` is past a time."""
    dialect, is_timed = summing.dialect, summing.relationship.time
    as_of = as_of_value(summing.as_of, dialect, _MAIN) if is_timed else integer(0)
    query = fill(
        f"SELECT COUNT(*) AS n, COUNT(CASE WHEN {N_ROWS} > 0 THEN 1 END) AS found,"
        f" MAX({N_ROWS}) AS most, COUNT($t) AS timed,"
        f" COUNT(CASE WHEN $t > $stale THEN 1 END) AS late FROM {rows} AS main",
        t=as_of,
        stale=dialect.literal(stale_after),
    )
    query.set("joins", [summing.join(table(summed), "summed", _MAIN)])
    return query


def over_joined(
    query: Query, rows: str, own: Sequence[Column], summed: Mapping[str, Summing]
) -> Query:
    """The query, with a `source` that has the summaries after the main table's `own` columns. Each
    table's summaries are stored under its key in `summed`."""
    needed, values, joins = needs(query), dict[str, Node](), []
    if "source" not in needed.tables:
        return query
    for stored, summing in summed.items():
        found = summing.values(f"of_{stored}", _MAIN)
        wanted = [each for each in summing.wanted if each.position in needed.positions]
        values |= {each.alias: found[each.name] for each in wanted}
        joins += [summing.join(table(stored), f"of_{stored}", _MAIN)] if wanted else []
    for name in {*needed.names} - {*values, "row_key", *(each.alias for each in own)}:
        values[name] = cast(exp.Null(), "DOUBLE")  # Nothing has asked for this summary.
    picked = [named(values.get(x) or column(x, "main"), x) for x in needed.names]
    joined = select(picked or [integer(1)], aliased(table(rows), "main"))
    joined.set("joins", joins)
    for each in [x for x in query.find_all(exp.Table) if x.name == "source"]:
        each.replace(aliased(table("joined"), each.alias or "source"))
    return pipeline({"joined": joined}, query)


def in_order(every: Sequence[Column], stored: Sequence[Column]) -> Query:
    """All the rows of `source`. A column that is `stored` with a tick becomes a number of those."""
    picked = [
        named(call("EPOCH_US", column(x.alias)) if x.tick != y.tick else column(x.alias), x.alias)
        for x, y in zip(every, stored, strict=True)
    ]
    return fill("SELECT $picked FROM source ORDER BY row_key", picked=picked)
