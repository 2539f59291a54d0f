"""From any source to its reader. An object is told apart without importing a library that it does
not use."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from rsql.errors import RsqlError, first_line, is_disk_full, listing, without_secrets
from rsql.io import paths
from rsql.io.paths import File
from rsql.io.request import FORMATS, ReadOptions, Request
from rsql.io.source import Source
from rsql.io.workspace import Workspace


def open_source(data: Any, request: Request, workspace: Workspace) -> Source:
    try:
        with workspace.progress.step("Reading"):
            source = _open(data, request, workspace)
        workspace.budget.for_columns(len(source.columns))
    except BaseException:
        workspace.close()
        raise
    source.name = _name_of(data)
    return source


def _name_of(data: Any) -> str:
    """A page is handed on, so it names no folder above a file, or above a wildcard's own."""
    if not is_file_source(data):
        return f"a {type(data).__name__}"
    first, *others = data if isinstance(data, list | tuple) else [data]
    parts = Path(without_secrets(os.fspath(first))).parts or (".",)
    wild = next((place for place, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    name = "/".join(parts[max(wild - 1, 0) :])
    return f"{name} and {len(others):,} more" if others else name


def is_file_source(data: Any) -> bool:
    given = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in given)


def _open(data: Any, request: Request, workspace: Workspace) -> Source:
    if isinstance(data, str) and workspace.connection is not None and not paths.is_path(data):
        from rsql.io import connection

        return connection.open_table(data, workspace.connection, workspace)
    if is_file_source(data):
        return open_files(data if isinstance(data, list | tuple) else [data], request, workspace)
    if request.options != ReadOptions():
        raise RsqlError("read_options are for files, and this source is none. Leave them out.")
    libraries = {base.__module__.partition(".")[0].lstrip("_") for base in type(data).__mro__}
    if "duckdb" in libraries and hasattr(data, "sql_query"):
        from rsql.io import connection

        workspace.refuse_limits("a DuckDB relation")
        return connection.open_relation(data, workspace)
    if "pyspark" in libraries and hasattr(type(data), "sparkSession"):
        from rsql.io import connection

        return connection.open_spark(data, workspace)
    if libraries & {"deltalake", "pyiceberg"} and hasattr(data, "history"):
        from rsql.io.remote import lakehouse

        return (lakehouse.open_delta if "deltalake" in libraries else lakehouse.open_iceberg)(
            data, workspace
        )
    from rsql.io import frames

    if isinstance(data, pl.LazyFrame):
        from rsql.io import typed_files

        return typed_files.open_lazy_frame(data, workspace)
    if isinstance(data, pl.DataFrame):
        return frames.open_polars(data, workspace)
    if "pandas" in libraries and hasattr(data, "columns"):
        return frames.open_pandas(data, request, workspace)
    if "pyarrow" in libraries and hasattr(data, "files"):
        from rsql.io import typed_files

        return typed_files.open_dataset(data, workspace)
    if hasattr(data, "__arrow_c_stream__") or ("pyarrow" in libraries and hasattr(data, "scanner")):
        return frames.open_arrow(data, workspace)
    raise RsqlError(
        f"rsql cannot read a {type(data).__name__}. Give a path, URL, glob, folder or list of "
        "files; a Polars, pandas, Arrow, Spark, Delta or Iceberg table; a DuckDB relation; or a "
        "table name with connection=."
    )


def open_files(
    patterns: Sequence[str | os.PathLike[str]], request: Request, workspace: Workspace
) -> Source:
    given = [os.fspath(each) for each in patterns]
    if len(given) == 1 and (table := _open_lakehouse(given[0], workspace)):
        return table
    if any(map(paths.is_url, given)):
        return _open_remote(given, request, workspace)
    paths.check_no_table_format(
        Path(each).expanduser().absolute() for each in given if each and os.path.isdir(each)
    )
    files = paths.find_files(given)
    paths.check_no_table_format(folder.resolve() for folder in {file.path.parent for file in files})
    for file in files:
        if file.path.match("ducklake-*.parquet"):
            raise paths.not_plain_files(file.path.parent, "DuckLake")
    format_name = _format_of(files, request)
    for file in files:
        if not file.path.is_file():
            raise RsqlError(f"{str(file.path)!r} is a pipe or device. Save the data to a file.")
    try:
        return _read(format_name, files, request, workspace)
    except (OSError, EOFError) as error:
        if is_disk_full(error):
            raise
        raise RsqlError(
            f"A file cannot be read: {first_line(error)}. Check its permissions, and that it "
            "is whole."
        ) from error


def _open_lakehouse(given: str, workspace: Workspace) -> Source | None:
    """It takes a local table's folder, or an Iceberg table's metadata wherever that is."""
    place = given if paths.is_url(given) else os.path.abspath(os.path.expanduser(given))
    versions = [place] if place.endswith(".metadata.json") else []
    is_delta = False
    if given and not paths.is_url(given):
        versions += glob.glob(os.path.join(glob.escape(place), paths.ICEBERG_METADATA))
        is_delta = os.path.isdir(os.path.join(place, "_delta_log"))
    if not (is_delta or versions):
        return None
    from rsql.io.remote import lakehouse

    if is_delta:
        return lakehouse.open_delta(place, workspace)
    return lakehouse.open_iceberg(lakehouse.newest_metadata(versions), workspace)


def _open_remote(urls: list[str], request: Request, workspace: Workspace) -> Source:
    from rsql.io.remote import lakehouse, objects

    if not all(map(paths.is_url, urls)):
        raise RsqlError("The list mixes URLs with local files. Give only one kind.")
    files, table = objects.find_objects(urls, workspace)
    if table == "Delta":
        return lakehouse.open_delta(next(iter(files)), workspace)
    if table:
        return lakehouse.open_iceberg(lakehouse.newest_metadata(list(files)), workspace)
    format_name = _format_of(list(files.values()), request)
    if format_name in ("xlsx", "duckdb"):
        raise RsqlError(f"A {format_name} file cannot be read from a URL. Download it first.")
    if format_name in ("parquet", "arrow"):
        return objects.open_objects(format_name, files, workspace)
    return _read(format_name, objects.downloaded(files, workspace), request, workspace)


def _format_of(files: Sequence[File], request: Request) -> str:
    formats = {request.options.format or paths.format_of(file.path) for file in files}
    if None in formats:
        unknown = next(file.path.name for file in files if not paths.format_of(file.path))
        raise RsqlError(
            f"The format of {unknown!r} is not clear from its name. Check the path, or set the "
            f"read option format (--format) to one of {listing(FORMATS, 20)}."
        )
    if len(formats) > 1:
        raise RsqlError(
            f"The files have several formats: {listing(sorted(map(str, formats)))}. "
            "Use a glob that picks one, such as '*.parquet'."
        )
    return str(formats.pop())


def _read(format_name: str, files: list[File], request: Request, workspace: Workspace) -> Source:
    if format_name in ("parquet", "arrow", "duckdb"):
        from rsql.io import typed_files

        own, partitions = [file.path for file in files], [file.partition for file in files]
        return typed_files.open_typed(format_name, own, partitions, request.options, workspace)
    from rsql.io.text import loading

    request = replace(request, budget=workspace.budget)
    reads_ahead = workspace.threads != 1 and workspace.budget.is_roomy
    return loading.load(
        lambda: (
            loading.read_sheet(format_name, file.path, request, file.partition, reads_ahead)
            for file in files
        ),
        request,
        workspace,
    )
