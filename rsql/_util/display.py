"""How results show themselves at a prompt and in a notebook."""

import html
import re
from typing import TYPE_CHECKING

import polars as pl

SHOWN_ROWS, NOTEBOOK_ROWS = 20, 100
# Control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with escape codes spelt out, so that none takes effect in a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def amount(value: float | None) -> str:
    """Write it with about four digits, and with no exponent at everyday sizes."""
    return f"{value:,.0f}" if value and 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def in_full(value: float) -> str:
    """Write every digit, with no exponent at everyday sizes. A year or a short code gets no
    comma."""
    text = f"{value:,}" if 10_000 <= abs(value) < 1e16 else repr(value)
    return text.removesuffix(".0")


def brief(size: float) -> str:
    """Write it with two digits, for where there is little room."""
    size = float(f"{size:.2g}")
    unit = next((power for power in (3, 2, 1) if 1e3**power <= size < 1e12), 0)
    return f"{size / 1e3**unit:g}{['', 'k', 'M', 'G'][unit]}"


def percent(part: float | None) -> str:
    return "" if part is None else f"{part:z.1%}"


def share(part: float, digits: int = 0) -> str:
    """Write it as a percentage that is never rounded to none or all."""
    enough = (d for d in range(digits, 8) if 1 <= round(part * 10 ** (d + 2)) < 10 ** (d + 2))
    return f"{part:.{next(enough, digits)}%}"


class Shown:
    """A result that shows a title, a frame, its `notes`, and what to call next."""

    if TYPE_CHECKING:  # It is a field of some results, and a property of others.

        @property
        def notes(self) -> list[str]: ...

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, frame, then = self._shown()
        lines = [printable(title)]
        if frame is not None:
            head = frame.head(SHOWN_ROWS).with_columns(
                pl.col(pl.String).map_elements(printable, pl.String)
            )
            head.columns = [printable(name) for name in head.columns]
            with pl.Config(
                tbl_rows=SHOWN_ROWS,
                tbl_hide_dataframe_shape=True,
                tbl_hide_column_data_types=True,
                float_precision=3,
                fmt_str_lengths=60,
            ):
                lines.append(str(head) + _more(frame))
        lines += [f"Note: {printable(note)}" for note in self.notes]
        return "\n".join([*lines, f"Next: {then}"])

    def _repr_html_(self) -> str:
        title, frame, then = self._shown()
        parts = [f"<p><strong>{_as_html(title)}</strong></p>"]
        if frame is not None:
            rows = [_html_row("th", frame.columns)]
            rows += [_html_row("td", row) for row in frame.head(NOTEBOOK_ROWS).rows()]
            parts.append(f"<table>{''.join(rows)}</table>{_more(frame, NOTEBOOK_ROWS)}")
        parts += [f"<p><em>Note:</em> {_as_html(note)}</p>" for note in self.notes]
        parts.append(f"<p>Next: <code>{_as_html(then)}</code></p>")
        # Or else Jupyter sets whatever lies between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _more(frame: pl.DataFrame, shown: int = SHOWN_ROWS) -> str:
    return f"\n… and {len(frame) - shown:,} more rows" if len(frame) > shown else ""


def _as_html(value: object) -> str:
    if value is None:
        return "<em>null</em>"
    return html.escape(printable(f"{value:z.3f}" if isinstance(value, float) else str(value)))


def _html_row(tag: str, cells: tuple[object, ...] | list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_as_html(cell)}</{tag}>" for cell in cells) + "</tr>"


def unused_name(name: str, taken: set[str]) -> str:
    """A name for a column of ours beside the user's. SQL engines ignore case."""
    while name.lower() in {each.lower() for each in taken}:
        name += "_"
    return name
