"""The SQL macros, whose source is the project's `sql/` folder."""

from pathlib import Path
from typing import Any

from rsql._util import checks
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
        Whether to store them in its database. By default they end with the connection.

    Examples
    --------
    >>> import duckdb, rsql
    >>> connection = duckdb.connect()
    >>> rsql.register(connection)
    >>> _ = connection.sql("CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) AS v(x, y)")
    >>> connection.sql("FROM rsql_reduct('t', 'y')").fetchall()
    [('x',)]
    """
    from rsql.io.connection import execute

    check_connection(connection)
    execute(connection, script(permanent=checks.flag("permanent", permanent)))
