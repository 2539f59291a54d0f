"""Terminal output, in which users' text is never markup or an escape code."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl

from rsql._util.display import printable

if TYPE_CHECKING:
    from rich.console import Console


@cache
def _console(stream: Any) -> "Console":
    from rich.console import Console

    class Passing(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else 100
    return Passing(file=stream, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str | None = None, indent: int = 0) -> None:
    _wrap(_console(sys.stdout), text, style, " " * indent, " " * indent)


def heading(text: str, aside: str = "") -> None:
    say()
    say(f"{text} ({aside})" if aside else text, "bold")


@contextmanager
def at_most(width: int) -> Iterator[None]:
    """Wrap text no wider than this."""
    consoles = {each: each.width for each in map(_console, (sys.stdout, sys.stderr))}
    for console, before in consoles.items():
        console.width = min(before, width)
    try:
        yield
    finally:
        for console, before in consoles.items():
            console.width = before


def width_of(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Cut in the middle, since long names often differ at the end."""
    text = shown = printable(text)
    half = width // 2
    while width_of(shown) > width:
        half -= 1
        shown = f"{text[:half]}..{text[-half:]}"
    return shown


def notes(texts: Iterable[str]) -> None:
    sys.stdout.flush()
    for text in texts:
        _wrap(_console(sys.stderr), text, "yellow", "Note: ", "      ")


def _wrap(console: "Console", text: str, style: str | None, first: str, later: str) -> None:
    import textwrap

    lines = textwrap.wrap(
        printable(text),
        console.width,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )
    console.print("\n".join(lines), style=style, soft_wrap=True)


def table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()
) -> None:
    """Numbers, and the columns in `right`, are aligned to the right."""
    rows = list(rows)
    texts = [[_cell(value) for value in row] for row in ([header] if header else []) + rows]
    widths = [max(map(width_of, column)) for column in zip(*texts, strict=True)]
    numeric = (i for row in rows[:50] for i, cell in enumerate(row) if type(cell) in (int, float))
    to_right = {*right, *numeric}
    lines = []
    for row in texts:
        gaps = [" " * (width - width_of(text)) for text, width in zip(row, widths, strict=True)]
        cells = (gaps[i] + text if i in to_right else text + gaps[i] for i, text in enumerate(row))
        lines.append(f"  {'  '.join(cells)}".rstrip())
    console = _console(sys.stdout)
    if header:
        console.print(lines.pop(0), style="dim", soft_wrap=True)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def frame(rows: pl.DataFrame) -> None:
    table(rows.columns, rows.rows())


def _cell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, float):
        return f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def emit_sql(query: str) -> None:
    lines = map(printable, query.split("\n")) if sys.stdout.isatty() else [query]
    sys.stdout.buffer.write(("\n".join(lines) + "\n").encode())


def emit_json(document: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(_plain(document), indent=2, default=str) + "\n")


def _plain(value: Any) -> Any:
    """JSON has no infinities, so they become text."""
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def is_on_a_terminal() -> bool:
    return sys.stdout.isatty()
