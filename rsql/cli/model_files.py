"""The MODEL of a command: a model file, or a model table in a Parquet or DuckDB file."""

from typing import Any

import polars as pl
from click import option

import rsql
from rsql._util import checks
from rsql.errors import RsqlError, first_line, listing, suggestion

model_table = option(
    "--model-table", metavar="NAME", help="Which table is the model, if MODEL is a DuckDB file."
)


def load(path: str, table: str | None) -> rsql.Model:
    """A file's first bytes say which it is."""
    start = b""
    if checks.path(path).is_file():
        with checks.path(path).open("rb") as file:
            start = file.read(12)
    if start[8:] == b"DUCK":
        return rsql.Model.from_frame(_in_database(path, table))
    if table is not None:
        raise RsqlError(f"--model-table is for a DuckDB file, and {path!r} is none. Leave it out.")
    if not start.startswith(b"PAR1"):
        return rsql.load(path)
    try:
        rows = pl.scan_parquet(checks.path(path), glob=False)
        is_model = {"version", "role"} <= set(rows.collect_schema())
        return rsql.Model.from_frame(rows.collect() if is_model else pl.DataFrame())
    except pl.exceptions.PolarsError as error:
        raise RsqlError(f"{path!r} is damaged: {first_line(error)} Copy it again.") from error


def _in_database(path: str, name: str | None) -> pl.DataFrame:
    import duckdb

    from rsql.io.connection import explain

    try:
        with duckdb.connect(checks.path(path), read_only=True) as connection:
            models = _model_tables(connection)
            if name is None and len(models) == 1:
                (name,) = models
            name = name and checks.matches([name], models).get(name, name)
            if name not in models:
                raise _no_such_model(path, name, list(models))
            return pl.DataFrame(connection.table(models[name]).to_arrow_table())
    except duckdb.Error as error:
        raise explain(error) from error


def _model_tables(connection: Any) -> dict[str, str]:
    """The quoted name of each, by the name that a user would give."""
    found = connection.execute(
        "SELECT table_schema, table_name FROM information_schema.columns"
        " WHERE column_name IN ('version', 'role', 'contribution')"
        " GROUP BY ALL HAVING count(*) = 3 ORDER BY ALL"
    ).fetchall()
    return {
        ".".join(parts).removeprefix("main."): ".".join(
            '"' + part.replace('"', '""') + '"' for part in parts
        )
        for parts in found
    }


def _no_such_model(path: str, name: str | None, models: list[str]) -> RsqlError:
    if not models:
        return RsqlError(f"{path!r} holds no model table. Make one with rsql_fit or to_frame.")
    if name is None:
        return RsqlError(f"{path!r} holds the models {listing(models)}. Name one in --model-table.")
    return RsqlError(f"{path!r} holds no model {name!r}. {suggestion(name, models)}")
