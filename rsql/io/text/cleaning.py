"""A record of what reading changed in a column's cells, for its `Spelling`."""

from dataclasses import dataclass, field, replace

import polars as pl

from rsql.encoding.columns import Kind
from rsql.encoding.spelling import BLANKS, Spelling

# With more labels a column is an identifier, which no model reads.
MOST_OTHERS = 100_000
# The words that DuckDB, Polars or pandas load as booleans, and how engines write those as text.
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y"), ("true", "1")),
    **dict.fromkeys(("false", "f", "no", "n"), ("false", "0")),
}


@dataclass
class Cleaning:
    """`truths` are the column's labels, for as long as all of them are words for true or false."""

    padding: set[str] = field(default_factory=set)
    composed: dict[str, str] = field(default_factory=dict)
    truths: set[str] | None = field(default_factory=set)
    has_gaps: bool = False

    def see(self, raw: pl.Series | None, cells: pl.Series) -> None:
        """`cells` are tidied, and `raw` is None if that changed nothing."""
        self.has_gaps |= cells.has_nulls()
        for labels in (cells.head(20), cells):
            if self.truths is not None:
                self.truths.update(labels.drop_nulls().unique())
                if any(each.lower() not in _TRUTHS for each in self.truths):
                    self.truths = None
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
        others = self.composed | self._other_truths() if is_text else {}
        gaps = tuple(dict.fromkeys([*missing, *empty]))
        return replace(
            spelling, missing=gaps, padding=padding, others=tuple(sorted(others.items()))
        )

    def _other_truths(self) -> dict[str, str]:
        labels = self.truths or set()
        others = {spelt: label for label in labels for spelt in _TRUTHS[label.lower()]}
        is_one_to_one = len(others) == 2 * len(labels)
        return {k: label for k, label in others.items() if k != label} if is_one_to_one else {}
