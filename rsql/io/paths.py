"""Which files a path, glob or folder stands for, and what format each is in."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from rsql.errors import RsqlError, suggestion
from rsql.io.request import FORMATS

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_WORKING = re.compile(r"_+(te?mp|staging|spark|impala|magic|delta_log|checkpoint)", re.IGNORECASE)

ICEBERG_METADATA = "metadata/*.metadata.json"
# What marks the folder of each. DuckLake keeps its catalogue elsewhere, and marks its files.
_TABLE_FORMATS = {
    "_delta_log/": "Delta",
    ICEBERG_METADATA: "Iceberg",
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


@dataclass(frozen=True)
class File:
    """`partition` holds the `key=value` folders between the path that the user gave and the
    file."""

    path: Path
    partition: dict[str, str | None]


def format_of(path: Path) -> str | None:
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in COMPRESSIONS]
    return _SUFFIXES.get(suffixes[-1]) if suffixes else None


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(re.match(r"\w+://", path))


def is_path(name: str) -> bool:
    """Beside a connection, a bare name is a table's; a path has a slash or a known ending."""
    return "/" in name or os.sep in name or bool(format_of(Path(name)) and files_of(name))


def find_files(patterns: Sequence[str | os.PathLike[str]]) -> list[File]:
    found: dict[Path, File] = {}
    for pattern in (os.fspath(each) for each in patterns):
        files = files_of(pattern)
        if not files:
            raise _not_found(pattern)
        for file in files:
            found.setdefault(file.path, file)
    if not found:
        raise RsqlError("The list of files is empty. Give at least one path.")
    return list(found.values())


def files_of(pattern: str) -> list[File]:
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
        File(path.absolute(), partition_of(path.relative_to(base))) for path in sorted(set(paths))
    ]


def _is_hidden(name: str) -> bool:
    return name[0] in "._" and "=" not in name


def _is_unfinished(path: Path, base: Path, typed: Sequence[str]) -> bool:
    """Whether a wildcard has led into a writer's working folder, or to one of its markers."""
    parts = path.relative_to(base).parts
    is_marker = _is_hidden(path.name or "-") and not (format_of(path) or path.is_dir())
    folders = parts if path.is_dir() else parts[:-1]
    return is_marker or any(_WORKING.match(part) and part not in typed for part in folders)


def check_no_table_format(folders: Iterable[Path]) -> None:
    """Each folder and those above it."""
    for folder in sorted({each for own in folders for each in (own, *own.parents)}):
        for marker, name in _TABLE_FORMATS.items():
            if glob.glob(marker, root_dir=folder):
                raise not_plain_files(folder, name)


def not_plain_files(folder: Path | str, name: str) -> RsqlError:
    article = "an" if name == "Iceberg" else "a"
    return RsqlError(
        f"{str(folder)!r} belongs to {article} {name} table, whose files also hold deleted rows. "
        "Of Delta or Iceberg, give the table's own folder alone. Open any other with Polars, "
        "DuckDB or Spark, and pass that frame."
    )


def is_data(relative: Path, typed: Sequence[str] = ()) -> bool:
    """Writers leave other files, such as _SUCCESS, beside the data."""
    is_hidden = any(_is_hidden(part) and part not in typed for part in relative.parts)
    return bool(format_of(relative)) and not is_hidden


def _inside(path: Path) -> list[Path]:
    """A file, or a folder's data files."""
    if not path.is_dir():
        return [path]
    return [x for x in path.rglob("*") if x.is_file() and is_data(x.relative_to(path))]


def partition_of(relative: Path) -> dict[str, str | None]:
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
