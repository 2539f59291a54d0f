"""From any source to its reader. Paths, globs and folders become files of one format, and an
object is told apart without importing a library that it does not use."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from rsql.errors import RsqlError, first_line, is_disk_full, listing, suggestion
from rsql.io.request import FORMATS, ReadOptions, Request
from rsql.io.source import Source
from rsql.io.workspace import Workspace

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_WORKING = re.compile(r"_+(te?mp|staging|spark|impala|magic|delta_log|checkpoint)", re.IGNORECASE)

# What marks the folder of each. DuckLake keeps its catalogue elsewhere, and marks its files.
_TABLE_FORMATS = {
    **dict.fromkeys(("_delta_log/", "metadata/*.metadata.json"), "Delta or Iceberg"),
    ".hoodie/": "Hudi",
}
_SUFFIXES = {
    **{f".{name}": name for name in FORMATS},
    **dict.fromkeys((".pq", ".parq"), "parquet"),
    **dict.fromkeys((".ipc", ".feather", ".arrows"), "arrow"),
    **dict.fromkeys((".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsm", ".xls", ".xlsb", ".ods"), "xlsx"),
    **dict.fromkeys((".db", ".ddb", ".sqlite", ".sqlite3"), "duckdb"),
    **dict.fromkeys((".txt", ".psv"), "csv"),
    **dict.fromkeys((".dat", ".test"), "data"),
}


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
    parts = Path(first).parts or (".",)
    wild = next((place for place, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    name = "/".join(parts[max(wild - 1, 0) :])
    return f"{name} and {len(others):,} more" if others else name


def is_file_source(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _open(data: Any, request: Request, workspace: Workspace) -> Source:
    if isinstance(data, str) and workspace.connection is not None and not is_path(data):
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
        f"rsql cannot read a {type(data).__name__}. Give a path, glob, folder or list of files; a "
        "Polars, pandas, Arrow or Spark table; a DuckDB relation; or a table name with connection=."
    )


@dataclass(frozen=True)
class File:
    """`partition` holds the `key=value` folders between the path that the user gave and the
    file."""

    path: Path
    partition: dict[str, str | None]


def format_of(path: Path) -> str | None:
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in COMPRESSIONS]
    return _SUFFIXES.get(suffixes[-1]) if suffixes else None


def is_path(name: str) -> bool:
    """Beside a connection, a bare name is a table's; a path has a slash or a known ending."""
    return "/" in name or os.sep in name or bool(format_of(Path(name)) and _matches(name))


def find_files(patterns: Sequence[str | os.PathLike[str]]) -> list[File]:
    found: dict[Path, File] = {}
    for pattern in (os.fspath(each) for each in patterns):
        if "://" in pattern:
            raise RsqlError(
                f"{pattern!r} is a URL. Open it with DuckDB or Polars, where your credentials are, "
                "and pass the relation or LazyFrame."
            )
        files = _matches(pattern)
        if not files:
            raise _not_found(pattern)
        for file in files:
            found.setdefault(file.path, file)
    if not found:
        raise RsqlError("The list of files is empty. Give at least one path.")
    return list(found.values())


def _matches(pattern: str) -> list[File]:
    given = Path(os.path.expanduser(pattern))
    if os.path.exists(given) and not given.is_dir():
        return [File(given.absolute(), {})]
    if os.path.isdir(given) and pattern:
        base, matched = given, [given]
    else:
        fixed = next((i for i, part in enumerate(given.parts) if glob.has_magic(part)), 0)
        base = Path(*given.parts[:fixed])
        matched = [Path(path) for path in glob.glob(str(given), recursive=True) if pattern]
        matched = [path for path in matched if not _is_unfinished(path, base, given.parts)]
    paths = [path for match in matched for path in _inside(match)]
    return [
        File(path.absolute(), _partition(path.relative_to(base))) for path in sorted(set(paths))
    ]


def _is_hidden(name: str) -> bool:
    return name[0] in "._" and "=" not in name


def _is_unfinished(path: Path, base: Path, typed: Sequence[str]) -> bool:
    """Whether a wildcard has led into a writer's working folder, or to one of its markers."""
    parts = path.relative_to(base).parts
    is_marker = _is_hidden(path.name or "-") and not (format_of(path) or path.is_dir())
    folders = parts if path.is_dir() else parts[:-1]
    return is_marker or any(_WORKING.match(part) and part not in typed for part in folders)


def _check_no_table_format(folders: Iterable[Path]) -> None:
    """Each folder and those above it."""
    for folder in sorted({each for own in folders for each in (own, *own.parents)}):
        for marker, name in _TABLE_FORMATS.items():
            if glob.glob(marker, root_dir=folder):
                raise _not_plain_files(folder, name)


def _not_plain_files(folder: Path, name: str) -> RsqlError:
    return RsqlError(
        f"{str(folder)!r} belongs to a {name} table, whose files also hold deleted rows. Open it "
        "with Polars, DuckDB or Spark, and pass that frame."
    )


def _inside(path: Path) -> list[Path]:
    """A file, or a folder's data files. Writers leave others, such as _SUCCESS, beside them."""
    if not path.is_dir():
        return [path]
    _check_no_table_format([path.absolute()])
    return [
        each
        for each in path.rglob("*")
        if each.is_file()
        and format_of(each)
        and not any(map(_is_hidden, each.relative_to(path).parts))
    ]


def _partition(relative: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in relative.parts[:-1] if "=" in part)
    nulls = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
    return {unquote(key): None if value in nulls else unquote(value) for key, value in pairs}


def _not_found(pattern: str) -> RsqlError:
    path = Path(pattern)
    if os.path.isdir(path) and pattern:
        return RsqlError(f"The folder {pattern!r} holds no data files. Name a file or a glob.")
    nearby = [each.name for each in path.parent.glob("*.*") if format_of(each)]
    hint = suggestion(path.name, sorted(nearby)) if nearby else "Check the path."
    if not path.suffix and "/" not in pattern:
        hint += " For a DuckDB table, pass connection= too."
    return RsqlError(f"No file matches {pattern!r}. {hint}")


def open_files(
    patterns: Sequence[str | os.PathLike[str]], request: Request, workspace: Workspace
) -> Source:
    files = find_files(patterns)
    _check_no_table_format(folder.resolve() for folder in {file.path.parent for file in files})
    for file in files:
        if file.path.match("ducklake-*.parquet"):
            raise _not_plain_files(file.path.parent, "DuckLake")
    formats = {request.options.format or format_of(file.path) for file in files}
    if None in formats:
        unknown = next(file.path.name for file in files if not format_of(file.path))
        raise RsqlError(
            f"The format of {unknown!r} is not clear from its name. Set the read option format "
            f"(--format) to one of {listing(FORMATS, 20)}."
        )
    if len(formats) > 1:
        raise RsqlError(
            f"The files have several formats: {listing(sorted(map(str, formats)))}. "
            "Use a glob that picks one, such as '*.parquet'."
        )
    for file in files:
        if not file.path.is_file():
            raise RsqlError(f"{str(file.path)!r} is a pipe or device. Save the data to a file.")
    try:
        return _read(str(formats.pop()), files, request, workspace)
    except (OSError, EOFError) as error:
        if is_disk_full(error):
            raise
        raise RsqlError(
            f"A file cannot be read: {first_line(error)}. Check its permissions, and that it "
            "is whole."
        ) from error


def _read(format_name: str, files: list[File], request: Request, workspace: Workspace) -> Source:
    if format_name in ("parquet", "arrow", "duckdb"):
        from rsql.io import typed_files

        paths, partitions = [file.path for file in files], [file.partition for file in files]
        return typed_files.open_typed(format_name, paths, partitions, request.options, workspace)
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
