"""URLs, globs and folders in a store, by the same rules as local ones."""

import re
from collections.abc import Sequence
from functools import partial
from glob import has_magic
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from polars.io._expand_paths import _expand_paths  # No public call lists a store without reading.

from rsql.errors import RsqlError, listing, without_secrets
from rsql.io import paths, typed_files
from rsql.io.paths import File
from rsql.io.remote.faults import guarded
from rsql.io.remote.fetching import Copy, open_copy
from rsql.io.source import Source
from rsql.io.workspace import Workspace

WEB, STORES = ("http", "https"), ("s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss")
_FILE = "__rsql_file"


class Found(NamedTuple):
    """Each file by its URL. If they are a Delta table's, or Iceberg's metadata, `table` says so."""

    files: dict[str, File]
    table: str | None = None


def find_objects(patterns: Sequence[str], workspace: Workspace) -> Found:
    found: dict[str, File] = {}
    for pattern in patterns:
        own = _matches(pattern, workspace)
        if own.table and len(patterns) > 1:
            raise paths.not_plain_files(pattern, own.table)
        if own.table:
            return own
        if not own.files:
            raise RsqlError(f"No file matches {pattern!r}. Check the path, and the region.")
        found |= own.files
    return Found(found)


def _listed(pattern: str, workspace: Workspace) -> list[str]:
    def work() -> list[str]:
        found = _expand_paths(pattern, storage_options=workspace.storage_options)
        return sorted(found.collect().to_series())

    return guarded(pattern.removesuffix("/**/*"), work)


def _matches(pattern: str, workspace: Workspace) -> Found:
    scheme, _, rest = pattern.partition("://")
    if scheme not in (*WEB, *STORES):
        raise RsqlError(
            f"rsql cannot read {scheme}:// paths. Use one of {listing([*STORES, *WEB], 20)}."
        )
    given = Path(without_secrets(pattern).partition("://")[2] if scheme in WEB else rest)
    if scheme in WEB or (
        paths.format_of(given) and not has_magic(rest) and _is_plain(given, pattern)
    ):
        return Found({pattern: File(given, {})})
    fixed = next((i for i, part in enumerate(given.parts) if has_magic(part)), len(given.parts))
    base = Path(*given.parts[:fixed])
    listed = _listed(f"{scheme}://{base}/**/*", workspace)
    inside = {Path(url.partition("://")[2]).relative_to(base): url for url in listed}
    if table := _table_format(inside, f"{scheme}://{base}", is_whole=base == given):
        return table
    for parent in base.parents[:-1]:
        _check_no_table(f"{scheme}://{parent}", workspace)
    if not inside and base == given:  # It is no folder, so it may be a file of any name.
        return Found({} if pattern.endswith("/") else {pattern: File(given, {})})
    chosen = inside.values() if base == given else _globbed(f"{scheme}://{given}", workspace)
    own = set(chosen)
    return Found(
        {
            url: File(base / path, paths.partition_of(path))
            for path, url in sorted(inside.items())
            if url in own and paths.is_data(path, given.parts)
        }
    )


def _is_plain(given: Path, pattern: str) -> bool:
    """Spark gives a folder the name of a Parquet file."""
    return paths.format_of(given) != "parquet" and not pattern.endswith("/")


def _globbed(pattern: str, workspace: Workspace) -> list[str]:
    """A wildcard may match a folder, whose files then count."""
    return [*_listed(pattern, workspace), *_listed(f"{pattern}/**/*", workspace)]


def _table_format(inside: dict[Path, str], folder: str, *, is_whole: bool) -> Found | None:
    versions = [x for x in inside if x.match("metadata/*.metadata.json")]
    if is_whole and any(each.parts[0] == "_delta_log" for each in inside):
        return Found({folder: File(Path(folder), {})}, "Delta")
    if is_whole and (own := [x for x in versions if len(x.parts) == 2]):
        return Found({inside[x]: File(x, {}) for x in own}, "Iceberg")
    for path in inside:
        marks = {"_delta_log", ".hoodie"} & set(path.parts)
        if marks or path in versions or path.match("ducklake-*.parquet"):
            raise paths.not_plain_files(folder, "Delta, Iceberg, Hudi or DuckLake")
    return None


def _check_no_table(folder: str, workspace: Workspace) -> None:
    """A key may be allowed to list only its own part of a bucket."""
    for marker, name in (
        ("_delta_log/*", "Delta"),
        ("metadata/*.metadata.json", "Iceberg"),
        (".hoodie/*", "Hudi"),
    ):
        try:
            is_table = bool(_listed(f"{folder}/{marker}", workspace))
        except RsqlError:
            return
        if is_table:
            raise paths.not_plain_files(folder, name)


def open_objects(format_name: str, files: dict[str, File], workspace: Workspace) -> Source:
    """Parquet or Arrow files. The first says which columns there are."""
    urls, options = list(files), workspace.storage_options
    name = without_secrets(urls[0] if len(urls) == 1 else urls[0].rpartition("/")[0])
    shared: dict[str, Any] = {"storage_options": options, "glob": False, "hive_partitioning": False}
    scan: Any = (
        partial(pl.scan_parquet, missing_columns="insert")
        if format_name == "parquet"
        else pl.scan_ipc
    )
    rows = scan(urls, include_file_paths=_FILE, **shared)
    stored = guarded(name, rows.collect_schema)
    keys = typed_files.folder_columns([each.partition for each in files.values()], stored)
    named = (pl.col(_FILE).replace_strict(urls, each).alias(each.name) for each in keys)
    first = rows if len(urls) == 1 else scan(urls[0], **shared)
    copy = Copy(
        name,
        rows.with_columns(named).drop(_FILE),
        lambda: first.select(pl.len()).collect().item() * len(urls),
        workspace,
    )
    if format_name != "parquet":
        return open_copy(copy)
    described = partial(pl.read_parquet_metadata, urls[0], storage_options=options)
    return open_copy(copy, guarded(name, described))


def downloaded(files: dict[str, File], workspace: Workspace) -> list[File]:
    """Text is copied line by line, and then read as a local file is."""
    copies = []
    for number, (url, file) in enumerate(files.items()):
        name = re.sub(f"(?i)({'|'.join(map(re.escape, paths.COMPRESSIONS))})$", "", file.path.name)
        path = workspace.folder / f"download-{number}" / name
        lines = pl.scan_lines(url, glob=False, storage_options=workspace.storage_options)
        write = partial(lines.sink_csv, path, include_header=False, quote_style="never", mkdir=True)
        with workspace.progress.step("Fetching"):
            guarded(without_secrets(url), write)
        copies.append(File(path, file.partition))
    return copies
