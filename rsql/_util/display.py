"""How results show themselves at a prompt and in a notebook."""

import html
import re

import polars as pl

SHOWN_ROWS = 20
# Control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with escape codes spelt out, so that none takes effect in a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def amount(value: float | None) -> str:
    """With about four digits, and with no exponent at everyday sizes."""
    return f"{value:,.0f}" if value and 1000 <= abs(value) < 1e15 else f"{value:.4g}"


class Shown:
    """A result that shows a title, a frame, its notes, and what to call next."""

    notes: list[str]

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
        parts = [f"<p><strong>{html.escape(title)}</strong></p>"]
        if frame is not None:
            rows = [_html_row("th", frame.columns)]
            rows += [_html_row("td", row) for row in frame.head(SHOWN_ROWS).rows()]
            parts.append(f"<table>{''.join(rows)}</table>{_more(frame)}")
        parts += [f"<p><em>Note:</em> {html.escape(note)}</p>" for note in self.notes]
        return "".join([*parts, f"<p>Next: <code>{html.escape(then)}</code></p>"])


def _more(frame: pl.DataFrame) -> str:
    return f"\n… and {len(frame) - SHOWN_ROWS:,} more rows" if len(frame) > SHOWN_ROWS else ""


def _html_row(tag: str, cells: tuple[object, ...] | list[str]) -> str:
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"


def unused_name(name: str, taken: set[str]) -> str:
    """A name for a column of ours beside the user's. SQL engines ignore case."""
    while name.lower() in {each.lower() for each in taken}:
        name += "_"
    return name
