"""Writing a file so that it is replaced whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rsql._util import checks
from rsql.errors import RsqlError, disk_full, is_disk_full


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file beside `path`, which takes its place if the block succeeds."""
    final = checks.path(path).resolve()
    if final.exists() and not final.is_file():
        raise RsqlError(f"{os.fspath(path)!r} is a folder or a device. Give a file's name.")
    partial = final.with_name(f".rsql-{secrets.token_hex(6)}{''.join(final.suffixes[-2:])}")
    try:
        partial.touch()
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if final.exists():
                shutil.copymode(final, partial)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        if is_disk_full(error):
            raise disk_full() from error
        raise RsqlError(
            f"{os.fspath(path)!r} cannot be written: {error.strerror or error}. Check that its "
            "folder exists and is writable."
        ) from error
