"""A record of what reading changed in a column's cells, for its `Spelling`."""

from dataclasses import dataclass, field, replace

import polars as pl

from rsql.encoding.columns import Kind
from rsql.encoding.spelling import BLANKS, Spelling

# With more labels a column is an identifier, which no model reads.
MOST_OTHERS = 100_000


@dataclass
class Cleaning:
    padding: set[str] = field(default_factory=set)
    composed: dict[str, str] = field(default_factory=dict)
    has_gaps: bool = False

    def see(self, raw: pl.Series | None, cells: pl.Series) -> None:
        """`cells` are tidied, and `raw` is None if that changed nothing."""
        self.has_gaps |= cells.has_nulls()
        if raw is None or not (is_changed := raw != cells.fill_null("")).any():
            return
        raw, cells = raw.filter(is_changed), cells.filter(is_changed)
        ends = raw.str.replace(f"(?s)[^{BLANKS}](?:.*[^{BLANKS}])?", "")
        self.padding.update(*ends.unique())
        if len(self.composed) <= MOST_OTHERS:
            pairs = pl.DataFrame({"spelt": raw.str.strip_chars(BLANKS), "label": cells})
            self.composed.update(pairs.filter(pl.col("spelt") != pl.col("label")).unique().rows())

    def recorded(self, spelling: Spelling, kind: Kind, missing: list[str]) -> Spelling:
        """An empty cell is a gap to any program, unless it is quoted among text, or padded."""
        is_text, padding = kind is Kind.TEXT, "".join(sorted(self.padding))
        empty = [""] if self.has_gaps and (is_text or padding) else []
        others = self.composed if is_text else {}
        gaps = tuple(dict.fromkeys([*missing, *empty]))
        return replace(
            spelling, missing=gaps, padding=padding, others=tuple(sorted(others.items()))
        )
