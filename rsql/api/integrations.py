"""rsql inside other tools: DuckDB's macros, and `frame.rsql` on Polars frames."""

from pathlib import Path
from typing import Any

import polars as pl

from rsql._util import checks
from rsql.api.model import Model
from rsql.api.neighbor_model import NeighborModel
from rsql.api.table import DecisionTable, table
from rsql.errors import RsqlError
from rsql.io.workspace import check_connection

_PACKAGE = Path(__file__).parents[1]


def script(*, permanent: bool = False) -> str:
    """Every macro, as one script for the DuckDB shell."""
    in_wheel = _PACKAGE / "_sql"
    folder = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "sql"
    text = "\n".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql")))
    return text.replace(" TEMP MACRO ", " MACRO ") if permanent else text


def register(connection: Any, *, permanent: bool = False) -> None:
    """Install the `rsql_*` SQL macros.

    Parameters
    ----------
    connection : duckdb.DuckDBPyConnection
        The connection that gets them.
    permanent : bool, default False
        Whether to store them in its database. By default they end with the connection, as
        those that call Python always do.

    Examples
    --------
    >>> import duckdb, rsql
    >>> connection = duckdb.connect()
    >>> rsql.register(connection)
    >>> _ = connection.sql("CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) AS v(x, y)")
    >>> connection.sql("FROM rsql_reduct('t', 'y')").fetchall()
    [('x',)]
    """
    from rsql.api import sql_calls
    from rsql.io.connection import execute

    check_connection(connection)
    execute(connection, script(permanent=checks.flag("permanent", permanent)))
    sql_calls.install(connection)


@pl.api.register_dataframe_namespace("rsql")
@pl.api.register_lazyframe_namespace("rsql")
class Namespace:
    """`frame.rsql`, which `import rsql` adds to Polars DataFrames and LazyFrames.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> frame = pl.LazyFrame({"x": ["red", "blue"] * 9, "y": ["a", "b"] * 9})
    >>> frame.rsql.predict(frame.rsql.table("y").fit()).head(1).collect().row(0)
    ('red', 'a', 'a')
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def table(self, target: str, **options: Any) -> DecisionTable:
        """Open this frame as a labelled table.

        Parameters
        ----------
        target : str
            The column that holds the class.
        **options
            The options of `rsql.table`.

        Returns
        -------
        DecisionTable
        """
        return table(self._frame, target, **options)

    def predict(self, model: Model | NeighborModel, **options: Any) -> Any:
        """Add a model's prediction to this frame.

        Parameters
        ----------
        model : Model or NeighborModel
            A fitted model.
        **options
            The options of the model's `predict`.

        Returns
        -------
        polars.DataFrame or polars.LazyFrame
            The same kind as this frame. With a `Model`, a LazyFrame is not computed yet.
        """
        if not isinstance(model, Model | NeighborModel):
            raise RsqlError(f"predict needs a model, not {model!r}. Get one from fit or rsql.load.")
        return model.predict(self._frame, **options)
