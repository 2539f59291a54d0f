"""Trino, and ZetaSQL, which is Google's analyser and evaluator for BigQuery's SQL. In both, tables
are steps that come before the query, and the session's time zone is not UTC."""

import math
import os
from functools import cache
from unittest.mock import patch

import polars as pl
import pytest

TRINO_TYPES = {
    pl.String: "VARCHAR",
    pl.Float64: "DOUBLE",
    pl.Float32: "REAL",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Time: "TIME(6)",
}
ZETA_TYPES = {
    pl.String: "STRING",
    pl.Float64: "FLOAT64",
    pl.Float32: "FLOAT64",
    pl.Boolean: "BOOL",
    pl.Date: "DATE",
    pl.Time: "TIME",
}


def trino_type(dtype):
    if isinstance(dtype, pl.Datetime):
        return "TIMESTAMP(6)" + " WITH TIME ZONE" * bool(dtype.time_zone)
    if isinstance(dtype, pl.List):
        return f"ARRAY({trino_type(dtype.inner)})"
    if isinstance(dtype, pl.Struct):
        return f"ROW({', '.join(f'{quoted(x.name)} {trino_type(x.dtype)}' for x in dtype.fields)})"
    return "BIGINT" if dtype.is_integer() else TRINO_TYPES.get(dtype.base_type(), "VARCHAR")


def zeta_type(dtype):
    if isinstance(dtype, pl.Datetime):
        return "TIMESTAMP" if dtype.time_zone else "DATETIME"
    if isinstance(dtype, pl.List):
        return f"ARRAY<{zeta_type(dtype.inner)}>"
    if isinstance(dtype, pl.Struct):
        return (
            f"STRUCT<{', '.join(f'{ticked(x.name)} {zeta_type(x.dtype)}' for x in dtype.fields)}>"
        )
    return "INT64" if dtype.is_integer() else ZETA_TYPES.get(dtype.base_type(), "STRING")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def escaped(text):
    return "".join(x if x.isalnum() else f"\\U{ord(x):08x}" for x in text)


def ticked(name):
    return f"`{escaped(name)}`"


def literal(value, dtype, is_trino):
    own = (trino_type if is_trino else zeta_type)(dtype)
    if value is None:
        spelt = "NULL"
    elif isinstance(value, list):
        spelt = f"ARRAY[{', '.join(literal(x, dtype.inner, is_trino) for x in value)}]"
    elif isinstance(value, dict):
        cells = ", ".join(literal(value[x.name], x.dtype, is_trino) for x in dtype.fields)
        spelt = f"{'ROW' if is_trino else 'STRUCT'}({cells})"
    elif isinstance(value, str):
        spelt = "'" + (value.replace("'", "''") if is_trino else escaped(value)) + "'"
    elif isinstance(value, float) and not math.isfinite(value):
        spelt = "'NaN'" if math.isnan(value) else f"'{'-' * (value < 0)}Infinity'"
    else:
        spelt = f"'{value}'"
    return f"CAST({spelt} AS {own})"


def cells(row, frame, is_trino):
    return [literal(x, dtype, is_trino) for x, dtype in zip(row, frame.dtypes, strict=True)]


def with_steps(steps, query):
    return f"WITH {', '.join(steps)}{', ' + query[4:] if query.startswith('WITH') else ' ' + query}"


def on_trino(query, tables):
    """The tables are stored, since Trino would fold a query of constants without compiling it."""
    address = os.environ.get("RSQL_TRINO")
    if not address:
        assert not os.environ.get("CI"), "CI must start Trino"
        pytest.skip("set RSQL_TRINO to host:port")
    import trino

    (host, port), schema = address.split(":"), f"worker_{os.getpid()}"
    with trino.dbapi.connect(
        host, int(port), "tests", catalog="memory", schema=schema, timezone="Asia/Tokyo"
    ) as connection:
        run = connection.cursor().execute
        run(f"CREATE SCHEMA IF NOT EXISTS {schema}").fetchall()
        for name, frame in tables:
            rows = ", ".join(f"ROW({', '.join(cells(row, frame, True))})" for row in frame.rows())
            run(f"DROP TABLE IF EXISTS {quoted(name)}").fetchall()
            names = ", ".join(map(quoted, frame.columns))
            run(f"CREATE TABLE {quoted(name)} ({names}) AS VALUES {rows}").fetchall()
        return list(map(tuple, run(query).fetchall()))


@cache
def zetasql():
    """Compiling it takes half a minute, so wasmtime is asked to keep what it has compiled."""
    import wasmtime
    from zetasql import types
    from zetasql.api import CatalogBuilder
    from zetasql.core import ZetaSqlLocalService

    config = wasmtime.Config()
    config.cache = True
    with patch("zetasql.core.wasm_client.Config", lambda: config):
        ZetaSqlLocalService.get_instance()

    language = types.LanguageOptions.maximum_features()
    language.enabled_language_features.append(types.LanguageFeature.FEATURE_COLLATION_SUPPORT)
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    options = types.AnalyzerOptions(language_options=language, default_timezone="Asia/Tokyo")
    return options, CatalogBuilder("tests").with_builtin_functions(functions).build()


def on_zetasql(query, tables):
    from zetasql.api import PreparedQuery

    steps = []
    for name, frame in tables:
        rows = ", ".join(f"STRUCT({', '.join(cells(row, frame, False))})" for row in frame.rows())
        shape = zeta_type(pl.Struct(frame.schema))
        steps.append(f"{ticked(name)} AS (SELECT * FROM UNNEST(ARRAY<{shape}>[{rows}]))")
    options, catalog = zetasql()
    builder = PreparedQuery.builder().set_sql(with_steps(steps, query))
    with builder.set_analyzer_options(options).set_catalog(catalog).prepare() as prepared:
        found = prepared.execute().content.table_data
    return [tuple(map(_plain, row.cell)) for row in (found.row if found else ())]


def _plain(cell):
    """Only the types of a row's number and of the outputs are read."""
    kinds = ("int64", "double", "string", "bool")
    return next((x for kind in kinds if (x := getattr(cell, f"{kind}_value")) is not None), None)
