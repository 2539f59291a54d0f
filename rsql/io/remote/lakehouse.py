"""Delta and Iceberg tables, each held to the snapshot that it had when it was opened."""

import copy
import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import polars as pl

from rsql.errors import RsqlError, listing, missing_extra, without_secrets
from rsql.io.remote.faults import guarded
from rsql.io.remote.fetching import Copy, open_copy
from rsql.io.source import Source
from rsql.io.workspace import Workspace

# Iceberg's reader has names of its own for the options that list a folder.
_ICEBERG_OPTIONS = {
    "endpoint_url": "s3.endpoint",
    "access_key_id": "s3.access-key-id",
    "secret_access_key": "s3.secret-access-key",
    "session_token": "s3.session-token",
    "region": "s3.region",
}


def open_delta(table: Any, workspace: Workspace) -> Source:
    """`table` is a path or a `DeltaTable`."""
    if find_spec("deltalake") is None:
        raise missing_extra("delta", "A Delta table")
    from deltalake import DeltaTable

    place, options, version = table, workspace.storage_options, None
    if isinstance(table, DeltaTable):  # The user may update theirs while the job runs.
        place, version = table.table_uri, table.version()
        options = {**(getattr(table, "_storage_options", None) or {}), **(options or {})} or None
    texts = options and {key: str(value) for key, value in options.items()}
    return _opened(place, lambda: pl.scan_delta(DeltaTable(place, version, texts)), workspace)


def open_iceberg(table: Any, workspace: Workspace) -> Source:
    """`table` is the path of a metadata file, or a `pyiceberg.table.Table`."""
    if find_spec("pyiceberg") is None:
        raise missing_extra("iceberg", "An Iceberg table")
    from pyiceberg.table import StaticTable

    given = workspace.storage_options or {}
    options = {
        _ICEBERG_OPTIONS.get(key.lower().removeprefix("aws_"), key): x for key, x in given.items()
    }

    def scan() -> pl.LazyFrame:
        own = (
            StaticTable.from_metadata(table, options)
            if isinstance(table, str)
            else copy.copy(table)
        )
        return pl.scan_iceberg(own, storage_options=options or None)

    return _opened(table if isinstance(table, str) else table.location(), scan, workspace)


def newest_metadata(paths: Sequence[str]) -> str:
    """Without its catalogue, an Iceberg table is taken to be at its highest version."""
    versions = {
        path: int((re.findall(r"\d+", path.rpartition("/")[2]) or [0])[0]) for path in paths
    }
    newest, *rivals = (path for path in paths if versions[path] == max(versions.values()))
    if rivals:
        raise RsqlError(
            f"The Iceberg table has several newest versions: {listing([newest, *rivals])}. Give "
            "the one that its catalogue names, or the table from that catalogue."
        )
    return newest


def _opened(place: str, scan: Callable[[], pl.LazyFrame], workspace: Workspace) -> Source:
    name = without_secrets(place)
    rows = guarded(name, scan)
    return open_copy(Copy(name, rows, lambda: rows.select(pl.len()).collect().item(), workspace))
