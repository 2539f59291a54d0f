"""How a text file wrote a column, and what the reader did to its cells.

A model keeps this. It reads later files the same way, and every route repeats the cleaning on
cells that another program has loaded.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

BLANKS = " \t\r\n\v\f\0\u00a0\u2007\u2009\u200b\u202f\u3000"
# The words that DuckDB, Polars or pandas load as booleans, and how engines write those as text.
TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y"), ("true", "1")),
    **dict.fromkeys(("false", "f", "no", "n"), ("false", "0")),
}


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
        """What each trimmed text stands for."""
        return {**dict.fromkeys(self.missing), **dict(self.others)}

    @property
    def missing_numbers(self) -> list[float]:
        """The gaps that another program would load as numbers, such as -999."""
        return sorted({number for number in map(_number, self.missing) if number is not None})

    @property
    def hides_numbers(self) -> bool:
        """Whether another program may load a column of numbers as text."""
        return bool(self.padding) or any(_number(each) is None for each in self.missing)

    @property
    def may_be_retyped(self) -> bool:
        """Whether it says which labels the booleans or numbers of another program stand for."""
        return any(_number(spelt) is not None for spelt, _ in self.others)

    def with_truths(self, labels: Sequence[str]) -> "Spelling":
        """If another program may load some rows of this column as booleans, with how it would write
        those. Among other labels, a single letter is no truth value."""
        words = [each for each in labels if each.lower() in TRUTHS]
        if len(words) < len(labels):
            words = [each for each in words if len(each) > 1]
        gaps = [each for each in self.missing if each.lower() in TRUTHS]
        meant = {spelt: word for word in (*words, *gaps) for spelt in TRUTHS[word.lower()]}
        if len(meant) != 2 * len(words + gaps) or not (len(meant) == 4 or words == list(labels)):
            return self
        cased = (str.lower, str.upper, str.title)  # as a spreadsheet saves them again
        meant |= {change(word): word for word in words for change in cased}
        meant = {spelt: word for spelt, word in meant.items() if spelt not in labels}
        missing = dict.fromkeys([*self.missing, *(k for k, v in meant.items() if v in gaps)])
        others = {spelt: word for spelt, word in meant.items() if word not in gaps}
        return replace(self, missing=tuple(missing))._with(others)

    def with_times(self, labels: Sequence[str]) -> "Spelling":
        """The same for times of day, which gain seconds and a leading 0."""
        clocks = [re.fullmatch(r"(\d\d?)(:\d\d)(:\d\d)?", label) for label in labels]
        meant = {f"{x[1]:0>2}{x[2]}{x[3] or ':00'}": x[0] for x in clocks if x}
        others = {text: label for text, label in meant.items() if text != label}
        return self._with(others) if len(meant) == len(labels) else self

    def with_loose_accents(self, labels: Sequence[str]) -> "Spelling":
        loose = {unicodedata.normalize("NFD", label): label for label in labels}
        return self._with({text: label for text, label in loose.items() if text != label})

    def _with(self, others: dict[str, str]) -> "Spelling":
        return replace(self, others=tuple(sorted((dict(self.others) | others).items())))

    def with_numbers(self, labels: Sequence[str]) -> "Spelling":
        """If another program may load these labels as numbers, with how it would write those."""
        meant = {_number(label): label for label in labels}
        if len(meant) != len(labels) or any(x is None or not _is_plain(x) for x in meant):
            return self
        written = {text: label for x, label in meant.items() for text in (repr(x), f"{x:.15g}")}
        return self._with({text: label for text, label in written.items() if text != label})


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    return None


def _is_plain(number: float) -> bool:
    """Whether every engine writes it with the same digits, and no exponent."""
    return not number or (1e-3 <= abs(number) < 1e7 and float(f"{number:.15g}") == number)


def as_read(label: str) -> str:
    """What the reader makes of this cell."""
    return unicodedata.normalize("NFC", label.strip(BLANKS))
