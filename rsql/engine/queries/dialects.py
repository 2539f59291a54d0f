"""What each database needs: to compare text exactly, to count time in UTC microseconds, and to
hold a model's stages and tables.

Each is one class, which says only how it differs from standard SQL. Functions are written as bare
calls, so that sqlglot does not translate them.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from rsql._util import checks
from rsql.encoding.columns import DAY, Column, Kind
from rsql.engine.queries.syntax import (
    Node,
    Query,
    balanced,
    call,
    cast,
    double,
    fill,
    integer,
    text,
    written,
)
from rsql.errors import RsqlError

_START = "1970-01-01"
_UNLESS_NAN = "CASE WHEN NOT isnan($x) THEN $x + 0e0 END"
_NARROW_TYPES: dict[Any, str] = {
    pl.Int8: "TINYINT",
    pl.Int16: "SMALLINT",
    pl.Int32: "INT",
    pl.Float32: "FLOAT",
}


@dataclass(frozen=True)
class Dialect:
    """`name` is sqlglot's."""

    name: str

    # It ignores the case of a column's name, or the spaces at the end of a text.
    ignores_case: ClassVar[bool] = False
    ignores_padding: ClassVar[bool] = False
    has_infinity: ClassVar[bool] = True
    # This makes NaN null, and -0.0 zero.
    plain_double: ClassVar[str] = "NULLIF($x + 0e0, CAST('NaN' AS DOUBLE))"
    # This makes NaN and the infinities null.
    finite_double: ClassVar[str] = "CASE WHEN ABS($x) < 1e300 THEN $x END"
    collation: ClassVar[str | None] = None
    trim: ClassVar[str] = "TRIM"
    greatest: ClassVar[str] = "GREATEST"
    # These name the forms in which `statements.py` writes stages, and tables of constants.
    staging: ClassVar[str] = "laterals"
    listing: ClassVar[str] = "from_values"
    # A predicted class is cast to these types, and to a time if the dialect `casts_times`.
    class_types: ClassVar[Mapping[Any, str]] = {}
    casts_times: ClassVar[bool] = False
    timestamp_type: ClassVar[str] = "TIMESTAMP"
    # These are our own words for a list's item, counted from 1, and for a value's place in a list.
    item_form: ClassVar[str | None] = None
    place_form: ClassVar[str | None] = None
    # It compiles a query into code of bounded size, which many long CASEs would pass.
    prefers_lists: ClassVar[bool] = False
    # A search ends in a CASE of up to so many branches. SQL Server nests only ten deep.
    flat_branches: ClassVar[int] = 1
    # It takes a number with an exponent for a decimal.
    casts_doubles: ClassVar[bool] = False
    # A column's name may hold none of these.
    illegal_in_names: ClassVar[str | None] = None

    @property
    def most_bytes(self) -> float:
        """The longest statement that it takes, unless its settings are changed."""
        return _MOST_BYTES.get(self.name, math.inf)

    @property
    def is_tested(self) -> bool:
        return self.name in TESTED

    def render(self, query: Query, *, pretty: bool = False) -> str:
        return str(query.sql(dialect=self.name, pretty=pretty, copy=False))

    def literal(self, value: str | float | None) -> Node:
        if value is None:
            return exp.Null()
        if isinstance(value, str):
            return self.text(value)
        return self.double(value) if isinstance(value, float) else integer(value)

    def text(self, value: str) -> Node:
        return text(value)

    def double(self, value: float) -> Node:
        """Where there is no infinity, null stands for it, since no value equals that."""
        return double(value) if self.has_infinity or math.isfinite(value) else exp.Null()

    def boolean(self, value: bool) -> Node:
        return exp.Boolean(this=value)

    def listed(self, items: Sequence[Node]) -> Node:
        return exp.Array(expressions=list(items))

    def item_of(self, items: Sequence[Node], place: Node) -> Node | None:
        """`place` counts from 0."""
        following = exp.Add(this=place, expression=integer(1))
        return (
            written(self.item_form, x=self.listed(items), y=following) if self.item_form else None
        )

    def place_among(self, value: Node, items: Sequence[Node]) -> Node | None:
        """It counts from 1, and is null for a value that is not there."""
        return written(self.place_form, x=self.listed(items), y=value) if self.place_form else None

    def as_text(self, node: Node) -> Node:
        return cast(node, "TEXT")

    def floor(self, node: Node) -> Node:
        """It is a double, as its argument is."""
        return call("FLOOR", node)

    def nullable(self, node: Node) -> Node:
        """The same value, which an outer join that finds no row makes null."""
        return node

    def exact(self, node: Node) -> Node:
        """Text that equals only the same characters, whatever the column's or session's
        collation."""
        if self.ignores_padding:
            node = fill("CASE WHEN $x LIKE '% ' THEN $x || '(padded)' ELSE $x END", x=node)
        return node if self.collation is None else self._collated(node)

    def _collated(self, node: Node) -> Node:
        return exp.Paren(this=_followed(node, f"COLLATE {self.collation}"))

    def trimmed(self, node: Node, blanks: str) -> Node:
        """Strip these characters from both ends. Few databases can hold a NUL."""
        blanks = blanks if isinstance(self, DuckDB) else blanks.replace("\0", "")
        return self._trimmed(node, blanks) if blanks else node

    def _trimmed(self, node: Node, blanks: str) -> Node:
        return call(self.trim, node, self._spelt_out(blanks))

    def _spelt_out(self, blanks: str) -> Node:
        """Control characters go by their numbers, since a query is pasted and shown."""
        parts = [exp.Chr(expressions=[integer(ord(each))]) for each in blanks if each < " "]
        return balanced(exp.DPipe, [self.text("".join(x for x in blanks if x >= " ")), *parts])

    def with_all_digits(self, stored: Node, trimmed: Node) -> Node:
        """A number that may be stored as text. Some engines drop digits when they write one."""
        return trimmed if self.is_tested else stored

    def duration(self, microseconds: Node) -> Node:
        raise RsqlError(
            f"The model predicts a duration, and rsql knows no such type in {self.name}. Turn the "
            "target into a number of seconds, and fit again."
        )

    def microseconds(self, node: Node, source: Column) -> Node:
        if (found := self._microseconds(node, source)) is None:
            raise RsqlError(
                f"The model reads the {source.kind} {source.name!r}, and rsql knows no exact way "
                f"to do that in {self.name}. Turn the column into a number or exclude it, and fit "
                "again."
            )
        return found

    def _microseconds(self, node: Node, source: Column) -> Node | None:
        return self._since_1970(node, source.kind) if source.kind.is_time else None

    def _since_1970(self, node: Node, kind: Kind) -> Node | None:
        return None


class DuckDB(Dialect):
    ignores_case = casts_times = True
    # Trusting Parquet statistics, which leave NaN out, DuckDB folds isnan() and comparisons away.
    plain_double = "CASE WHEN isfinite($x) OR isinf($x) THEN $x + 0e0 END"
    finite_double = "CASE WHEN isfinite($x) THEN $x END"
    collation, staging, listing = "C", "steps", "values"
    item_form, place_form = "$x[$y]", "LIST_POSITION($x, $y)"
    class_types = _NARROW_TYPES | {
        pl.UInt8: "UTINYINT",
        pl.UInt16: "USMALLINT",
        pl.UInt32: "UINTEGER",
        pl.UInt64: "UBIGINT",
        pl.Int128: "HUGEINT",
    }

    def render(self, query: Query, *, pretty: bool = False) -> str:
        # DuckDB would keep a step that is read twice in memory, and ours can be the whole table.
        for step in query.ctes:
            step.set("materialized", False)
        return super().render(query, pretty=pretty)

    def duration(self, microseconds: Node) -> Node:
        return call("TO_MICROSECONDS", microseconds)

    def _microseconds(self, node: Node, source: Column) -> Node:
        if source.kind is Kind.INSTANT and getattr(source.dtype, "time_unit", None) == "ns":
            return fill("($x // 1000)", x=call("EPOCH_NS", node))
        return call("EPOCH_US", cast(node, "TIME") if source.kind is Kind.TIME else node)


class Databricks(Dialect):
    ignores_case, trim, staging, collation = True, "BTRIM", "steps", "UTF8_BINARY"
    item_form = "ELEMENT_AT($x, $y)"

    def text(self, value: str) -> Node:
        """Spark would substitute ${name} even inside a string, and a setting says what a backslash
        means there. So whatever would need one goes by its number."""
        parts = [each for each in re.split(r"([\\'\0-\x1f]|(?<=\$)\{)", value) if each]
        spelt = [
            call("CHR", integer(ord(x))) if x in ("\\", "'", "{") or x < " " else text(x)
            for x in parts
        ]
        if len(spelt) > 1:  # A view's default collation would reach the literals, but not CHR.
            return self._collated(call("CONCAT", *spelt))
        return spelt[0] if spelt else text(value)

    def _spelt_out(self, blanks: str) -> Node:
        return self.text(blanks)

    def floor(self, node: Node) -> Node:
        """Spark's own gives an integer, whose sum could overflow."""
        return fill("(($x) - PMOD($x, 1e0))", x=node)

    def duration(self, microseconds: Node) -> Node:
        return exp.Mul(this=microseconds, expression=exp.var("INTERVAL '0.000001' SECOND"))

    def _microseconds(self, node: Node, source: Column) -> Node | None:
        if source.kind is Kind.TIME:
            return None
        if source.kind is Kind.INSTANT:
            return call("UNIX_MICROS", node)
        if source.kind is Kind.DURATION:  # A cast to a number counts in the type's last field.
            node = call("CAST", _followed(node, "AS INTERVAL DAY TO SECOND"))
        else:  # TIMESTAMPDIFF would move a time that the session's zone skips in spring.
            ends = [call("TO_TIMESTAMP_NTZ", end) for end in (node, text(_START))]
            node = exp.Sub(this=ends[0], expression=ends[1])
        return fill("CAST(CAST($x AS DECIMAL(24, 6)) * 1000000 AS BIGINT)", x=node)


class Spark(Databricks):
    listing, class_types = "values", _NARROW_TYPES
    casts_times, timestamp_type = True, "TIMESTAMPNTZ"


class Postgres(Dialect):
    collation, trim, staging, listing = '"C"', "BTRIM", "one_lateral", "values"
    class_types, casts_times = _NARROW_TYPES, True
    item_form = "(CAST($x AS FLOAT8[]))[$y]"

    def duration(self, microseconds: Node) -> Node:
        return exp.Mul(this=microseconds, expression=exp.var("INTERVAL '1 microsecond'"))

    def _microseconds(self, node: Node, source: Column) -> Node:
        node = cast(node, "TIME") if source.kind is Kind.TIME else node
        seconds = exp.Extract(this=exp.var("EPOCH"), expression=node)
        return fill("CAST($seconds * 1000000 AS BIGINT)", seconds=seconds)


class SQLite(Dialect):
    ignores_case, plain_double, collation, greatest = True, "($x)", "BINARY", "MAX"
    staging, listing, class_types = "subquery", "short_values", _NARROW_TYPES

    def double(self, value: float) -> Node:
        if math.isfinite(value):
            return double(value)
        return exp.Literal(this="-9e999" if value < 0 else "9e999", is_string=False)

    def with_all_digits(self, stored: Node, trimmed: Node) -> Node:
        test = "CASE WHEN TYPEOF($x) = 'text' THEN $trimmed ELSE $x END"
        return fill(test, x=stored.copy(), trimmed=trimmed.copy())

    def _microseconds(self, node: Node, source: Column) -> Node | None:
        """Times are text here. SQLite rounds them to milliseconds, so the fraction is read
        apart."""
        if source.kind is Kind.DURATION:
            return None
        node = self.trimmed(node, source.cleaning.padding) if source.cleaning else node
        node = _on_the_first_day(node) if source.kind is Kind.TIME else node
        whole = fill("SUBSTRING($x, 1, 19) || LTRIM(SUBSTRING($x, 20), '.0123456789')", x=node)
        fraction = "CAST(ROUND(CAST('0' || SUBSTRING($x, 20) AS DOUBLE) * 1000000) AS BIGINT)"
        seconds = call("STRFTIME", text("%s"), whole)
        return fill(f"(CAST($s AS BIGINT) * 1000000 + {fraction})", s=seconds, x=node.copy())


class MySQL(Dialect):
    ignores_case, has_infinity, plain_double = True, False, "($x)"
    staging, listing = "json_tables", "json_table"

    def text(self, value: str) -> Node:
        """Other text's meaning would hang on the session's character set, or on its SQL mode."""
        is_readable = value.isprintable() and "\\" not in value
        if is_readable and value.isascii():
            return text(value)
        spelt = exp.Literal.string(value) if is_readable else exp.var(f"X'{value.encode().hex()}'")
        return exp.Introducer(this=exp.var("_utf8mb4"), expression=spelt)

    def as_text(self, node: Node) -> Node:
        return call("CAST", _followed(node, "AS CHAR CHARACTER SET utf8mb4"))

    def exact(self, node: Node) -> Node:
        return call("CAST", _followed(node, "AS BINARY"))

    def _trimmed(self, node: Node, blanks: str) -> Node:
        return _trimmed_by_pattern(self, "REGEXP_REPLACE", node, blanks)

    def _microseconds(self, node: Node, source: Column) -> Node | None:
        if source.kind is Kind.DURATION:
            return None
        if source.kind is Kind.INSTANT:
            return fill("CAST($x * 1000000 AS BIGINT)", x=call("UNIX_TIMESTAMP", node))
        node = _on_the_first_day(node) if source.kind is Kind.TIME else node
        return call("TIMESTAMPDIFF", exp.var("MICROSECOND"), text(_START), node)


class ClickHouse(Dialect):
    plain_double, staging, listing = _UNLESS_NAN, "steps", "arrays"
    item_form = "$x[$y]"

    def nullable(self, node: Node) -> Node:
        return call("toNullable", node)

    def _trimmed(self, node: Node, blanks: str) -> Node:
        return _trimmed_by_pattern(self, "replaceRegexpAll", node, blanks)

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        """A time with no zone means what its clock shows."""
        shown = node if kind is Kind.INSTANT else call("toString", node)
        return call("toUnixTimestamp64Micro", call("toDateTime64", shown, integer(6), text("UTC")))


class _CollatingByCall(Dialect):
    staging = "steps"

    def _collated(self, node: Node) -> Node:
        return call("COLLATE", node, text(self.collation or ""))


class BigQuery(_CollatingByCall):
    ignores_case, plain_double, collation = True, _UNLESS_NAN, ""
    item_form, illegal_in_names = "$x[ORDINAL($y)]", r"[!\"$()*,./;?@\[\\\]^`{}~\0-\x1f]"

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        """A time with no zone is a DATETIME or, if it was loaded from Parquet, a TIMESTAMP. JSON
        writes both alike in any session, where a cast would use the session's zone."""
        if kind is Kind.TIMESTAMP:
            node = call("RTRIM", call("JSON_VALUE", call("TO_JSON_STRING", node)), text("Z"))
        moment = node if kind is Kind.INSTANT else call("TIMESTAMP", node, text("UTC"))
        return call("UNIX_MICROS", moment)


class Snowflake(_CollatingByCall):
    collation, casts_doubles = "utf8", True

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        moment = node if kind is Kind.INSTANT else call("TO_TIMESTAMP_NTZ", node)
        return call("DATE_PART", exp.var("EPOCH_MICROSECOND"), moment)


class Redshift(_CollatingByCall):
    ignores_case = ignores_padding = True
    collation, trim = "case_sensitive", "BTRIM"

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        is_zoned = kind is Kind.INSTANT
        moment = _followed(node, "AT TIME ZONE 'UTC'") if is_zoned else cast(node, "TIMESTAMP")
        return call("DATEDIFF", exp.var("MICROSECOND"), cast(text(_START), "TIMESTAMP"), moment)


class SqlServer(Dialect):
    ignores_case = ignores_padding = True
    has_infinity, plain_double = False, "($x)"
    collation, staging = "Latin1_General_100_BIN2", "applies"
    flat_branches = 128

    def text(self, value: str) -> Node:
        return text(value) if "\0" in value else exp.National(this=value)

    def boolean(self, value: bool) -> Node:
        return call("CAST", _followed(integer(int(value)), "AS BIT"))

    def as_text(self, node: Node) -> Node:
        return call("CAST", _followed(node, "AS NVARCHAR(MAX)"))

    def _trimmed(self, node: Node, blanks: str) -> Node:
        return exp.Trim(this=node, expression=self._spelt_out(blanks))

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        moment = call("SWITCHOFFSET", node, text("+00:00")) if kind is Kind.INSTANT else node
        ends = (call("CAST", _followed(each, "AS DATETIME2")) for each in (text(_START), moment))
        return call("DATEDIFF_BIG", exp.var("MICROSECOND"), *ends)


class Trino(Dialect):
    ignores_case, plain_double, prefers_lists = True, _UNLESS_NAN, True
    item_form, place_form = "$x[$y]", "NULLIF(ARRAY_POSITION($x, $y), 0)"
    class_types, casts_times = _NARROW_TYPES, True

    def listed(self, items: Sequence[Node]) -> Node:
        """An ARRAY takes at most 254 items."""
        parts = [exp.Array(expressions=items[x : x + 250]) for x in range(0, len(items), 250)]
        return call("CONCAT", *parts) if parts[1:] else parts[0]

    def _trimmed(self, node: Node, blanks: str) -> Node:
        return _trimmed_by_pattern(self, "REGEXP_REPLACE", node, blanks)

    def _since_1970(self, node: Node, kind: Kind) -> Node:
        """Its differences have no unit as fine as a microsecond, so the fraction is read apart."""
        if kind is Kind.DATE:
            days = call("DATE_DIFF", text("day"), cast(text(_START), "DATE"), node)
            return fill("($days * $day)", days=days, day=DAY)
        start = f"TIMESTAMP '{_START} 00:00:00{' UTC' * (kind is Kind.INSTANT)}'"
        seconds = f"DATE_DIFF('second', {start}, DATE_TRUNC('second', $x))"
        fraction = "TRY_CAST(FORMAT('%tN', $x) AS BIGINT) / 1000"
        return exp.Paren(this=written(f"{seconds} * 1000000 + {fraction}", x=node))


TESTED = ("duckdb", "spark", "postgres", "sqlite", "mysql", "clickhouse", "trino", "bigquery")
_MOST_BYTES = {
    **dict.fromkeys(("trino", "presto", "snowflake"), 1_000_000),
    "athena": 262_144,
    "bigquery": 1_024_000,
    **dict.fromkeys(("redshift", "databricks", "mysql"), 16 * 2**20),
    "tsql": 2**27,  # It takes 256 MiB of UTF-16.
    **dict.fromkeys(("sqlite", "postgres"), 10**9),
}
_CLASSES: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "spark": Spark,
    "databricks": Databricks,
    "postgres": Postgres,
    "sqlite": SQLite,
    "mysql": MySQL,
    "clickhouse": ClickHouse,
    "bigquery": BigQuery,
    "snowflake": Snowflake,
    "redshift": Redshift,
    "tsql": SqlServer,
    **dict.fromkeys(("trino", "presto", "athena"), Trino),
}
DUCKDB, SPARK = DuckDB("duckdb"), Spark("spark")


def dialect_named(name: str) -> Dialect:
    """One of sqlglot's that has no class here gets standard SQL."""
    known = [each.value for each in Dialects if each.value]
    name = checks.choice("dialect", {"postgresql": "postgres"}.get(name, name), known)
    return _CLASSES.get(name, Dialect)(name)


def _followed(node: Node, words: str) -> Node:
    """A node, and then our own words as they are."""
    return exp.Introducer(this=node, expression=exp.Var(this=words))


def _on_the_first_day(time: Node) -> Node:
    return fill(f"('{_START} ' || $x)", x=time)


def _trimmed_by_pattern(dialect: Dialect, function: str, node: Node, blanks: str) -> Node:
    """Some databases' TRIM takes no set of characters."""
    if blanks == " ":
        return call("TRIM", node)
    return call(function, node, dialect.text(f"^[{blanks}]+|[{blanks}]+$"), text(""))
