"""How a text file wrote a column, and what the reader did to its cells.

A model keeps this. It reads later files the same way, and every route repeats the cleaning on
cells that another program has loaded.
"""

import math
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field

BLANKS = " \t\r\n\v\f\0\u00a0\u2007\u2009\u200b\u202f\u3000"


@dataclass(frozen=True)
class Spelling:
    """`padding` has the blanks that were trimmed from a cell's ends. Of what is left, those in
    `missing` are gaps, and `others` pairs any other spelling of a label with that label."""

    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    padding: str = ""
    others: tuple[tuple[str, str], ...] = field(default=(), hash=False)

    @property
    def replacements(self) -> dict[str, str | None]:
        """For trimmed text."""
        return {**dict(self.others), **dict.fromkeys(self.missing)}

    @property
    def missing_numbers(self) -> list[float]:
        """The gaps that another program would load as numbers, such as -999."""
        return sorted({number for number in map(_number, self.missing) if number is not None})

    @property
    def hides_numbers(self) -> bool:
        """Whether another program may load a column of numbers as text."""
        return bool(self.padding) or any(_number(each) is None for each in self.missing)

    @property
    def has_truths(self) -> bool:
        """Whether it says which labels the booleans of another program stand for."""
        return any(spelt in ("0", "1") for spelt, _ in self.others)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    return None


def as_read(label: str) -> str:
    """What the reader makes of this cell."""
    return unicodedata.normalize("NFC", label.strip(BLANKS))
