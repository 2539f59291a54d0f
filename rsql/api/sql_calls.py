"""What the macros of `sql/15_python.sql` call. Options come in, and rows go out, as JSON."""

import json
import uuid
import weakref
from collections.abc import Mapping
from inspect import signature
from typing import Any

import duckdb
import polars as pl

from rsql.api.model import Model
from rsql.api.table import DecisionTable, table
from rsql.errors import RsqlError
from rsql.io.connection import execute

_SEEN = (
    "SELECT [count(*)::VARCHAR, coalesce(sum(hash(*COLUMNS(*))), 0)::VARCHAR] FROM query_table(?)"
)
_MEASURES = (
    "n_rows",
    "error",
    "baseline_error",
    "balanced_error",
    "auc",
    "penalty",
    "explained",
    "log_loss",
    "ks",
    "rmse",
    "mae",
    "r2",
    "bias",
    "baseline_mae",
)


def install(connection: Any) -> None:
    """A function belongs to the whole database, so each connection's has a name of its own."""
    owner, name = weakref.ref(connection), f"_rsql_python_{uuid.uuid4().hex}"

    def call(job: str, source: str, target: str, seen: list[str], options: str) -> str:
        with owner().cursor() as cursor:  # type: ignore[union-attr]
            _check_seen(cursor, source, seen)
            return json.dumps(_rows(cursor, job, source, target, json.loads(options)), default=str)

    text, types = duckdb.sqltype("VARCHAR"), ["VARCHAR"] * 3 + ["VARCHAR[]", "VARCHAR"]
    connection.create_function(name, call, [*map(duckdb.sqltype, types)], text, side_effects=True)
    arguments = "job, source, target, seen, options"
    execute(
        connection,
        f"CREATE OR REPLACE TEMP MACRO _rsql_python({arguments}) AS {name}({arguments}::VARCHAR)",
    )


def _check_seen(cursor: Any, source: str, seen: list[str]) -> None:
    cursor.execute("USE " + ".".join('"' + each.replace('"', '""') + '"' for each in seen[:2]))
    try:
        is_same = cursor.execute(_SEEN, [source]).fetchall() == [(seen[2:],)]
    except (duckdb.CatalogException, duckdb.BinderException):
        is_same = False
    if not is_same:
        raise RsqlError(
            f"Python cannot see {source!r} as this query does. It reads through a second cursor, "
            "which sees no temporary table, WITH step or registered frame, and nothing that is not "
            "committed. Store the rows with CREATE TABLE, and commit."
        )


def _rows(cursor: Any, job: str, source: str, target: str, given: Mapping[str, Any]) -> list[Any]:
    """NULL leaves an option as it is, but for the two of which None is a choice."""
    options = {k: x for k, x in given.items() if x is not None or k in ("bins", "order_by")}
    facts = {name: options.pop(name) for name in signature(table).parameters if name in options}
    if like := options.pop("like_model", None):
        options["like"] = Model.from_frame(cursor.sql("FROM query_table(?)", params=[like]).pl())
    if isinstance(costs := options.get("error_costs"), Mapping):
        if not all(isinstance(each, Mapping) for each in costs.values()):
            raise RsqlError("Give error_costs by actual and predicted class: {'bad': {'good': 5}}.")
        options["error_costs"] = {(a, b): x for a, own in costs.items() for b, x in own.items()}
    with table(source, target, connection=cursor, progress=False, **facts) as opened:
        return _JOBS[job](opened, options)


def _fit(opened: DecisionTable, options: Mapping[str, Any]) -> list[Any]:
    return opened.fit_additive(**options).to_frame().to_dicts()


def _select(opened: DecisionTable, options: Mapping[str, Any]) -> list[Any]:
    few = opened.select_attributes(**options)
    return [
        x | {"explained_all": few.explained_all, "notes": few.notes} for x in few.path.to_dicts()
    ]


def _evaluate(opened: DecisionTable, options: Mapping[str, Any]) -> list[Any]:
    found = opened.cross_validate(**options)
    figures = {k: x for k, x in vars(found).items() if k in _MEASURES}
    pairs = found.confusion
    confusion = (
        None
        if pairs is None
        else pairs.cast({"actual": pl.String, "predicted": pl.String}).to_dicts()
    )
    return [figures | {"confusion": confusion, "notes": found.notes}]


_JOBS = {"fit": _fit, "select": _select, "evaluate": _evaluate}
