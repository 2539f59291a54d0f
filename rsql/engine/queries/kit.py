"""The operations from which readings are made, in each dialect: see `encoding/kit.py`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import polars as pl
from sqlglot import exp

from rsql.encoding.columns import Column, Kind
from rsql.encoding.kit import ITEM_MARK, LETTERS, THEIR_LOWER_CASES, UNLIKE_CASES, letters
from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.syntax import Node, call, case, cast, integer, written
from rsql.errors import RsqlError
from rsql.limits import MAX_CHARACTERS

_SPARK = "spark databricks"
_TRINO = "trino presto athena"
_DUCKDB_DATE = "DATE '1970-01-01' + CAST($x AS INTEGER)"
# For each operation, its SQL in the dialects that are named. Any other is refused.
_FORMS = {
    "quotient": {
        "duckdb": "$x // $y",
        f"{_SPARK} mysql": "$x DIV $y",
        "clickhouse": "intDiv($x, $y)",
        "bigquery": "DIV($x, $y)",
        "postgres sqlite": "CAST($x AS BIGINT) / $y",
        "snowflake": "($x - MOD($x, $y)) / $y",
        f"redshift tsql {_TRINO}": "$x / $y",
    },
    "zone": {
        "duckdb": "EPOCH_MS(TIMEZONE($y, MAKE_TIMESTAMPTZ($x * 1000000))) // 1000",
        _SPARK: "UNIX_SECONDS(FROM_UTC_TIMESTAMP(TIMESTAMP_SECONDS($x), $y))",
        "postgres": "CAST(EXTRACT(EPOCH FROM TO_TIMESTAMP($x) AT TIME ZONE $y) AS BIGINT)",
        _TRINO: "DATE_DIFF('second', TIMESTAMP '1970-01-01 00:00:00',"
        " CAST(FROM_UNIXTIME($x, $y) AS TIMESTAMP))",
        "bigquery": "UNIX_SECONDS(TIMESTAMP(DATETIME(TIMESTAMP_SECONDS($x), $y), 'UTC'))",
    },
    "month": {
        "duckdb": f"DAYOFMONTH({_DUCKDB_DATE})",
        _SPARK: "DAYOFMONTH(DATE_FROM_UNIX_DATE(CAST($x AS INT)))",
        "postgres": f"EXTRACT(DAY FROM {_DUCKDB_DATE})",
        "sqlite": "STRFTIME('%d', $x * 86400, 'unixepoch')",
        "mysql": "DAYOFMONTH(FROM_DAYS($x + 719528))",
        "clickhouse": "toDayOfMonth(addDays(toDate32('1970-01-01'), $x))",
        "bigquery": "EXTRACT(DAY FROM DATE_FROM_UNIX_DATE($x))",
        "snowflake redshift": "DATE_PART(day, DATEADD(day, $x, CAST('1970-01-01' AS DATE)))",
        "tsql": "DATEPART(day, DATEADD(day, $x, CAST('1970-01-01' AS DATE)))",
        _TRINO: "DAY_OF_MONTH(DATE_ADD('day', $x, DATE '1970-01-01'))",
    },
    "year": {
        "duckdb": f"DAYOFYEAR({_DUCKDB_DATE})",
        _SPARK: "DAYOFYEAR(DATE_FROM_UNIX_DATE(CAST($x AS INT)))",
        "postgres": f"EXTRACT(DOY FROM {_DUCKDB_DATE})",
        "sqlite": "STRFTIME('%j', $x * 86400, 'unixepoch')",
        "mysql": "DAYOFYEAR(FROM_DAYS($x + 719528))",
        "clickhouse": "toDayOfYear(addDays(toDate32('1970-01-01'), $x))",
        "bigquery": "EXTRACT(DAYOFYEAR FROM DATE_FROM_UNIX_DATE($x))",
        "snowflake redshift": "DATE_PART(doy, DATEADD(day, $x, CAST('1970-01-01' AS DATE)))",
        "tsql": "DATEPART(dayofyear, DATEADD(day, $x, CAST('1970-01-01' AS DATE)))",
        _TRINO: "DAY_OF_YEAR(DATE_ADD('day', $x, DATE '1970-01-01'))",
    },
    "length": {
        f"duckdb {_SPARK} postgres sqlite bigquery snowflake {_TRINO}": "LENGTH($x)",
        "mysql": "CHAR_LENGTH(CONVERT($x USING utf8mb4))",
        "clickhouse": "lengthUTF8($x)",
    },
    "start": {
        f"duckdb {_SPARK} postgres sqlite bigquery {_TRINO}": "SUBSTR($x, 1, $y)",
        "mysql": "LEFT(CONVERT($x USING utf8mb4), $y)",
        "clickhouse": "substringUTF8($x, 1, $y)",
    },
    # These can put any script in lower case. The others match each letter's cases instead.
    "spaced": {
        "duckdb": "REGEXP_REPLACE($x, $y, ' ', 'g')",
        f"{_SPARK} bigquery {_TRINO}": "REGEXP_REPLACE($x, $y, ' ')",
    },
    # DuckDB splits a text once for all its words, which is twice as fast as searching it for each.
    "listed": {"duckdb": "LIST_CONTAINS(STRING_SPLIT($x, ' '), $y)"},
    "contains": {
        f"duckdb {_SPARK}": "CONTAINS($x, $y)",
        f"bigquery {_TRINO}": "STRPOS($x, $y) > 0",
    },
    "matches": {
        "postgres": "$x ~ $y",
        "sqlite": "(' ' || $x || ' ') GLOB $y",
        "mysql": "$x REGEXP $y",
        "clickhouse": "match($x, $y)",
    },
    "size": {
        "duckdb": "LEN($x)",
        _SPARK: "ARRAY_SIZE($x)",
        _TRINO: "CARDINALITY($x)",
        "bigquery": "ARRAY_LENGTH($x)",
    },
    "joined": {
        "duckdb": "ARRAY_TO_STRING(CAST($x AS TEXT[]), CHR(31))",
        _SPARK: "ARRAY_JOIN(CAST($x AS ARRAY<STRING>), CHR(31))",
        _TRINO: "ARRAY_JOIN(CAST($x AS ARRAY(VARCHAR)), CHR(31))",
        "bigquery": "IF($x IS NULL, NULL, ARRAY_TO_STRING("
        "ARRAY(SELECT CAST(item AS STRING) FROM UNNEST($x) AS item), CHR(31)))",
    },
    "field": {"duckdb": "STRUCT_EXTRACT($x, $y)", _SPARK: "$x[$y]", f"bigquery {_TRINO}": "$x.$y"},
}
_TYPES = {
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.DURATION: "INTERVAL",
    Kind.UNUSABLE: "TEXT[]",
}


@dataclass(frozen=True)
class SqlKit:
    """It is for one `column`, which a refusal names."""

    dialect: Dialect
    column: Column

    def _form(self, operation: str) -> str | None:
        forms = _FORMS[operation].items()
        return next((form for names, form in forms if self.dialect.name in names.split()), None)

    def _written(self, operation: str, x: Node, y: Node = None) -> Node:
        if (form := self._form(operation)) is None:
            raise RsqlError(
                f"The model reads {self.column.name}, and rsql knows no exact way to do that in "
                f"{self.dialect.name}. Fit again with derive=False or without that column, or give "
                "the table a plain column that holds what matters in it."
            )
        x = exp.Paren(this=x) if isinstance(x, exp.Binary) else x
        return exp.Paren(this=written(form, x=x, y=y))

    def quotient(self, number: Node, divisor: int) -> Node:
        return self._written("quotient", number, integer(divisor))

    def on_the_clock(self, seconds: Node, zone: str) -> Node:
        return self._written("zone", seconds, self.dialect.text(zone))

    def day_of(self, period: str, days: Node) -> Node:
        return cast(self._written(period, days), "BIGINT")

    def length(self, text: Node) -> Node:
        return cast(self._written("length", text), "BIGINT")

    def words(self, text: Node) -> Node:
        start, literal = self._written("start", text, integer(MAX_CHARACTERS)), self.dialect.text
        if self._form("spaced") is None:
            return start
        # Spark's text is safest with no backslash.
        inside = letters("{:c}") if self.dialect.name in _SPARK.split() else letters()
        spaced = self._written("spaced", start, literal(f"[^ {inside}]+"))
        for unlike, lower in zip(UNLIKE_CASES, THEIR_LOWER_CASES, strict=True):
            spaced = call("REPLACE", spaced, literal(unlike), literal(lower))
        return _between(literal(" "), call("LOWER", spaced))

    def has_word(self, words: Node, word: str) -> Node:
        if self._form("listed"):
            return self._has(words, self.dialect.text(word), "listed")
        if self._form("spaced"):
            return self._has(words, self.dialect.text(f" {word} "))
        spelt = "".join(f"[{letter}{_other_cases()[letter]}]" for letter in word)
        if self.dialect.name == "sqlite":
            gap = f"[^{''.join(f'{chr(first)}-{chr(last)}' for first, last in LETTERS)}]"
            pattern = f"*{gap}{spelt}{gap}*"
        else:
            gap = letters(r"\U{:08X}") if self.dialect.name == "postgres" else letters()
            pattern = f"{'(?-i)' * (self.dialect.name == 'mysql')}(^|[^{gap}]){spelt}([^{gap}]|$)"
        matches = self._written("matches", words, self.dialect.text(pattern))
        return case([(matches, integer(1))], integer(0))

    def _has(self, text: Node, part: Node, form: str = "contains") -> Node:
        """With a CASE, DuckDB would find a text's words again for each word."""
        found = self._written(form, text, self.dialect.exact(part))
        return call("COALESCE", cast(found, "BIGINT"), integer(0))

    def size(self, items: Node) -> Node:
        return cast(self._written("size", items), "BIGINT")

    def joined(self, items: Node) -> Node:
        whole = _between(call("CHR", integer(ord(ITEM_MARK))), self._written("joined", items))
        return self._written("start", whole, integer(MAX_CHARACTERS))

    def has_item(self, joined: Node, item: str) -> Node:
        mark = call("CHR", integer(ord(ITEM_MARK)))
        return self._has(joined, _between(mark, self.dialect.text(item)))

    def field(self, struct: Node, path: Sequence[str], or_blank: pl.DataType | None) -> Node:
        is_dotted = self._form("field") == "$x.$y"
        names = (
            exp.to_identifier(x, quoted=True) if is_dotted else self.dialect.text(x) for x in path
        )
        if or_blank is None or self.dialect.name != "duckdb":
            return reduce(lambda outer, name: self._written("field", outer, name), names, struct)
        loose = call("CAST", exp.Introducer(this=struct, expression=exp.Var(this="AS VARIANT")))
        found = reduce(lambda outer, name: call("VARIANT_EXTRACT", outer, name), names, loose)
        return _typed(found, or_blank)

    def blank(self, beside: Node, dtype: pl.DataType) -> Node:
        return _typed(exp.Null(), dtype)

    def double(self, number: Node) -> Node:
        return cast(number, "DOUBLE")


def _typed(node: Node, dtype: pl.DataType) -> Node:
    kind = Kind.of(dtype)
    return cast(node, _TYPES.get(kind, kind.upper()))


def _between(mark: Node, text: Node) -> Node:
    return exp.Paren(
        this=exp.DPipe(this=exp.DPipe(this=mark, expression=text), expression=mark.copy())
    )


@cache
def _other_cases() -> dict[str, str]:
    """For a letter in lower case, the others that become it."""
    found, unlike = (
        defaultdict[str, str](str),
        dict(zip(UNLIKE_CASES, THEIR_LOWER_CASES, strict=True)),
    )
    for letter in (chr(x) for first, last in LETTERS[:9] for x in range(first, last + 1)):
        if (lower := unlike.get(letter, letter.lower())) != letter:
            found[lower] += letter
    return found
