"""The one exception that input can cause, and wording shared by its messages."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


class RsqlError(Exception):
    """Something about the data, an option or the machine stops the work.

    Parameters
    ----------
    message : str
        The cause and the remedy.
    sql : str, optional
        The query that an engine refused. By default there is none.

    Attributes
    ----------
    sql : str or None
        That query.
    """

    def __init__(self, message: str, *, sql: str | None = None) -> None:
        super().__init__(without_secrets(message))
        self.sql = sql


def without_secrets(text: str) -> str:
    """A URL's query may be a signature, and a password may stand before its host."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("://", text)) if "://" in text else text


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message, and cut a long list short."""
    shown = [repr(value[:80] if isinstance(value, str) else value) for value in values]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most:,} more"
    return ", ".join(shown)


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    choices = list(known)
    folded = {str(choice).casefold(): choice for choice in reversed(choices)}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from {listing(choices)}." if choices else "There are none."


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def missing_extra(extra: str, purpose: str) -> RsqlError:
    command = f"pip install '.[{extra}]'"
    return RsqlError(f"{purpose} needs the extra {extra!r}. In rsql's folder, run: {command}")


def closed_table() -> RsqlError:
    return RsqlError(
        "The table is closed. Make this call inside its `with` block, or open it again."
    )


def changed_source() -> RsqlError:
    return RsqlError(
        "The source has changed since the table first read it, so its counts no longer fit. Open "
        "the table again, or open a copy that stays the same."
    )


def out_of_memory(sql: str | None = None) -> RsqlError:
    return RsqlError(
        "There is too little memory for this work. Raise memory_limit (or set one below the "
        "machine's free memory, so that the work spills to disk), or use fewer threads or columns.",
        sql=sql,
    )


def disk_full(sql: str | None = None) -> RsqlError:
    return RsqlError(
        "The disk is full. Free some space, write the output elsewhere, or point TMPDIR at a "
        "larger disk for the temporary files.",
        sql=sql,
    )


def is_disk_full(error: BaseException) -> bool:
    # Arrow, Polars and DuckDB pass on the system's words, but not its error number.
    signs = ("No space left", "File too large", "quota exceeded", "not enough space")
    return any(sign in str(error) for sign in signs)


@contextmanager
def machine_faults() -> Iterator[None]:
    """Turn a lack of memory or of disk into an `RsqlError`."""
    try:
        yield
    except MemoryError as error:
        raise out_of_memory() from error
    except Exception as error:  # Polars reports a failed write as its own error.
        if is_disk_full(error) and not isinstance(error, RsqlError):
            raise disk_full() from error
        raise


def too_many_cells(most: int) -> RsqlError:
    return RsqlError(
        f"The counts need more than {most:,} cells (values times classes, over "
        "all attributes or pairs), which is the limit. Exclude the columns with the most "
        "values, bin the numeric ones, or use fewer classes."
    )
