"""What each database needs, to compare text exactly and to count time in UTC microseconds.

Functions are written as bare calls, so that sqlglot does not translate them.
"""

from sqlglot import exp

from rsql.encoding.columns import DAY, Column, Kind
from rsql.engine.queries.syntax import Node, call, cast, fill, integer, text
from rsql.errors import RsqlError

TESTED = ("duckdb", "spark", "postgres", "sqlite", "mysql", "clickhouse")
# Their `=` ignores spaces at the end.
PADDING = ("tsql", "redshift")
_COLLATIONS = {
    "duckdb": "C",
    "postgres": '"C"',
    "sqlite": "BINARY",
    "tsql": "Latin1_General_100_BIN2",
}
_COLLATE_ARGUMENTS = {"bigquery": "", "snowflake": "utf8", "redshift": "case_sensitive"}


def as_text(node: Node, dialect: str) -> Node:
    if dialect == "mysql":
        return call("CAST", _followed(node, "AS CHAR CHARACTER SET utf8mb4"))
    if dialect == "tsql":
        return call("CAST", _followed(node, "AS NVARCHAR(MAX)"))
    return cast(node, "TEXT")


def exact(node: Node, dialect: str) -> Node:
    """Text that equals only the same characters, whatever the column's or session's collation."""
    if dialect == "mysql":
        return call("CAST", _followed(node, "AS BINARY"))
    if dialect in PADDING:
        node = fill("CASE WHEN $x LIKE '% ' THEN $x || '(padded)' ELSE $x END", x=node)
    if dialect in _COLLATIONS:
        return exp.Paren(this=_followed(node, f"COLLATE {_COLLATIONS[dialect]}"))
    if dialect in _COLLATE_ARGUMENTS:
        return call("COLLATE", node, text(_COLLATE_ARGUMENTS[dialect]))
    return node


def _followed(node: Node, words: str) -> Node:
    """A node, and then our own words as they are."""
    return exp.Introducer(this=node, expression=exp.Var(this=words))


def trimmed(node: Node, blanks: str, dialect: str) -> Node:
    """Without any of these characters at either end."""
    blanks = blanks if dialect == "duckdb" else blanks.replace("\0", "")  # few can hold it
    if not blanks:
        return node
    if dialect in ("mysql", "clickhouse") and blanks != " ":  # their TRIM takes no set
        function = "REGEXP_REPLACE" if dialect == "mysql" else "replaceRegexpAll"
        return call(function, node, text(f"^[{blanks}]+|[{blanks}]+$", dialect), text(""))
    if blanks == " " and dialect in ("mysql", "clickhouse"):
        return call("TRIM", node)
    if dialect == "tsql":
        return exp.Trim(this=node, expression=text(blanks, dialect))
    function = "BTRIM" if dialect in ("postgres", "redshift", "spark", "databricks") else "TRIM"
    return call(function, node, text(blanks, dialect))


def microseconds(node: Node, source: Column, dialect: str) -> Node:
    kind = source.kind
    if kind is Kind.TIME and dialect in ("duckdb", "postgres"):
        node = cast(node, "TIME")
    if dialect == "duckdb":
        is_fine = kind is Kind.INSTANT and getattr(source.dtype, "time_unit", None) == "ns"
        return fill("($x // 1000)", x=call("EPOCH_NS", node)) if is_fine else call("EPOCH_US", node)
    if dialect == "postgres":
        seconds = exp.Extract(this=exp.var("EPOCH"), expression=node)
        return fill("CAST($seconds * 1000000 AS BIGINT)", seconds=seconds)
    if dialect in ("spark", "databricks") and kind is not Kind.TIME:
        return _in_spark(node, kind)
    if dialect == "sqlite" and source.cleaning:  # where times are text
        node = trimmed(node, source.cleaning.padding, dialect)
    if kind is Kind.TIME and dialect in ("sqlite", "mysql"):
        node, kind = fill("('1970-01-01 ' || $x)", x=node), Kind.TIMESTAMP
    found = _since_1970(node, kind, dialect) if kind.is_time else None
    if found is None:
        raise RsqlError(
            f"The model reads the {kind} {source.name!r}, and rsql knows no exact way to do that "
            f"in {dialect}. Turn the column into a number or exclude it, and fit again."
        )
    return found


def _in_spark(node: Node, kind: Kind) -> Node:
    if kind is Kind.INSTANT:
        return call("UNIX_MICROS", node)
    if kind is Kind.DURATION:  # a cast to a number counts in the type's last field
        node = call("CAST", _followed(node, "AS INTERVAL DAY TO SECOND"))
    else:  # TIMESTAMPDIFF would move a time that the session's zone skips in spring
        ends = [call("TO_TIMESTAMP_NTZ", end) for end in (node, text("1970-01-01"))]
        node = exp.Sub(this=ends[0], expression=ends[1])
    return fill("CAST(CAST($x AS DECIMAL(24, 6)) * 1000000 AS BIGINT)", x=node)


def _since_1970(node: Node, kind: Kind, dialect: str) -> Node | None:
    is_zoned, start, unit = kind is Kind.INSTANT, text("1970-01-01"), exp.var("MICROSECOND")
    match dialect:
        case "sqlite":  # it rounds times to milliseconds, so the fraction is read apart
            whole = fill("SUBSTRING($x, 1, 19) || LTRIM(SUBSTRING($x, 20), '.0123456789')", x=node)
            fraction = "ROUND(CAST('0' || SUBSTRING($x, 20) AS DOUBLE) * 1000000)"
            seconds = call("STRFTIME", text("%s"), whole)
            return fill(f"(CAST($s AS BIGINT) * 1000000 + {fraction})", s=seconds, x=node.copy())
        case "mysql" if is_zoned:
            return fill("CAST($x * 1000000 AS BIGINT)", x=call("UNIX_TIMESTAMP", node))
        case "mysql":
            return call("TIMESTAMPDIFF", unit, start, node)
        case "clickhouse":  # a time with no zone means what its clock shows
            shown = node if is_zoned else call("toString", node)
            return call(
                "toUnixTimestamp64Micro", call("toDateTime64", shown, integer(6), text("UTC"))
            )
        case "bigquery":
            return call("UNIX_MICROS", node if is_zoned else call("TIMESTAMP", node, text("UTC")))
        case "snowflake":
            moment = node if is_zoned else call("TO_TIMESTAMP_NTZ", node)
            return call("DATE_PART", exp.var("EPOCH_MICROSECOND"), moment)
        case "redshift":
            moment = _followed(node, "AT TIME ZONE 'UTC'") if is_zoned else cast(node, "TIMESTAMP")
            return call("DATEDIFF", unit, cast(start, "TIMESTAMP"), moment)
        case "tsql":
            moment = call("SWITCHOFFSET", node, text("+00:00")) if is_zoned else node
            ends = (call("CAST", _followed(each, "AS DATETIME2")) for each in (start, moment))
            return call("DATEDIFF_BIG", unit, *ends)
        case "trino" | "presto" | "athena" if kind is Kind.DATE:  # they have no finer unit
            days = call("DATE_DIFF", text("day"), cast(start, "DATE"), node)
            return fill("($days * $day)", days=days, day=DAY)
    return None
