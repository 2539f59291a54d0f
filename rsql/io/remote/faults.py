"""A store's failures in the user's terms. Its own words are not repeated, since they may hold a key
or a signature."""

import re
from collections.abc import Callable
from typing import TypeVar

import polars as pl

from rsql.errors import RsqlError, first_line, is_disk_full

T = TypeVar("T")
_AGAIN = "Nothing was computed from the part that came. Try again"
# The first whose pattern is in the failure's type or text applies.
_CAUSES = {
    r"timed out|timeout error|Timeout was reached|operation.{0,9}timeout": (
        f"did not answer in time. {_AGAIN}, or raise 'timeout' in storage_options."
    ),
    r"PermissionError|Unauthenticated|code: 40[13]|AccessDenied|ACCESS_DENIED|credential": (
        "refused access. Check the key in storage_options or in the environment, and that a signed "
        "link has not expired."
    ),
    r"TableNotFound": "cannot be read as a table, since its log is empty. Check that it is whole.",
    r"NotFound|code: 404|NoSuchBucket": "does not exist. Check the path, and any region.",
    r"body error|reading a body|connection (reset|closed)|end of file before": (
        f"was cut off part way. {_AGAIN}."
    ),
    r"sending request|code: 5\d\d|dns error|NETWORK_CONNECTION|bad scheme|BadScheme": (
        "cannot be reached. Check the address and the network, and any endpoint in storage_options."
    ),
    r"invalid utf8": "is not text in UTF-8. Save it as that, or download it and give the file.",
}


def guarded(name: str, work: Callable[[], T]) -> T:
    """The error is raised outside the handler, so that it does not carry the store's along."""
    try:
        return work()
    except (RsqlError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # Each library has types of its own.
        if is_disk_full(error):
            raise
        said = f"{type(error).__name__}: {error}"
        causes = (text for sign, text in _CAUSES.items() if re.search(sign, said, re.IGNORECASE))
        is_of_the_store = re.search(
            r"object.store|://|\?|Error performing", first_line(error), re.IGNORECASE
        )
        detail = "" if is_of_the_store else f" ({first_line(error)})"
        cause = next(causes, None) or (
            f"cannot be read{detail}. Check that it is whole, that its files have the same "
            "columns, and the storage_options."
        )
    raise RsqlError(f"{name!r} {cause}")
