"""A model on disk: its document as JSON, or its table as Parquet."""

import json
import os
from contextlib import suppress

import polars as pl

from rsql._util import checks
from rsql._util.atomic import replacing
from rsql.errors import RsqlError, first_line
from rsql.io.paths import format_of
from rsql.model import document, table_form
from rsql.model.fitted import Fitted


def is_saved_as_table(path: str | os.PathLike[str]) -> bool:
    """A name that promises some other format is refused."""
    promised = format_of(checks.path(path))
    if promised in ("csv", "tsv", "xlsx", "arrow", "duckdb") and not str(path).endswith(".txt"):
        raise RsqlError(
            f"A model cannot be saved as {os.fspath(path)!r}. End its name in .json, or in "
            ".parquet for the table that the SQL macros read."
        )
    return promised == "parquet"


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    is_table = is_saved_as_table(path)
    with replacing(path) as partial:
        if is_table:
            table_form.frame_of(document.document_of(fitted)).write_parquet(partial)
        else:
            partial.write_text(document.text_of(fitted), encoding="utf-8")


def first_bytes(path: str | os.PathLike[str]) -> bytes:
    """They say what a file is, whatever its name. A pipe must not lose any."""
    with suppress(OSError):
        if checks.path(path).is_file():
            with checks.path(path).open("rb") as file:
                return file.read(12)
    return b""


def load(path: str | os.PathLike[str]) -> Fitted:
    name = repr(str(path))
    try:
        if first_bytes(path).startswith(b"PAR1"):
            rows = pl.scan_parquet(checks.path(path), glob=False)
            is_model = {"version", "role"} <= set(rows.collect_schema())
            found = table_form.document_in(rows.collect() if is_model else pl.DataFrame())
        else:
            found = json.loads(checks.path(path).read_bytes())
    except OSError as error:
        raise RsqlError(
            f"The model file {name} cannot be read: {error.strerror}. Check the path."
        ) from error
    except pl.exceptions.PolarsError as error:
        raise RsqlError(f"{name} is damaged: {first_line(error)} Copy it again.") from error
    except (ValueError, RecursionError) as error:
        raise RsqlError(
            f"{name} is cut short, or is no model file: it is not valid JSON. Give a file written "
            "by `rsql fit` or Model.save, or to a command a model table in DuckDB."
        ) from error
    return document.fitted_from(found, name)
