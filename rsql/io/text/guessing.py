"""Deciding a column's type from every one of its cells, and converting it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from rsql.encoding.columns import Kind
from rsql.encoding.spelling import Spelling
from rsql.io.text import dates, numbers

# Missing among numbers or dates. Among text they are labels like any other.
MARKERS = (
    *("?", "NA", "N/A", "n/a", "na", "N.A.", "n.a.", "NaN", "nan", "NAN", "NaT", "<NA>", "\\N"),
    *("null", "NULL", "Null", "None", "-", "--", "\u2013", "\u2014", "."),
    *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!", "#NAME?"),
)
_TRUE, _FALSE = ("true", "t", "yes", "1"), ("false", "f", "no", "0")
_TRUTHS = {word: word in _TRUE for word in (*_TRUE, *_FALSE)}
_DTYPES: dict[Kind, pl.DataType] = {
    Kind.TEXT: pl.String(),
    Kind.BOOLEAN: pl.Boolean(),
    Kind.INTEGER: pl.Int64(),
    Kind.FLOAT: pl.Float64(),
    Kind.DATE: pl.Date(),
    Kind.TIME: pl.Time(),
    Kind.TIMESTAMP: pl.Datetime("us"),
    Kind.INSTANT: pl.Datetime("us", "UTC"),
}


# With more, the numbers are measurements, and 1.1 beside 1.10 is no surprise.
MOST_SPELLINGS = 1000
FEW_TIMES = 10
# On so few, a call to Polars costs more than the work. A wide table has thousands of such columns.
FEW_CELLS = 500
_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")


def _are_plain_integers(values: pl.Series) -> bool:
    if len(values) <= FEW_CELLS:
        return all(map(_PLAIN_INTEGER.fullmatch, set(values.to_list())))
    return values.str.contains(f"^(?:{_PLAIN_INTEGER.pattern})$").all()


def century_note(name: str) -> str:
    return (
        f"In {name!r}, years have two digits, and are taken to run from 1969 to 2068. If some do "
        "not, write them with four."
    )


def _is_timed(kind: Kind) -> bool:
    return kind.is_time or kind is Kind.TIME


def _only(options: Collection[str]) -> str | None:
    return next(iter(options)) if len(options) == 1 else None


@dataclass(frozen=True)
class Reading:
    """A verdict on a column. With a `problem`, it stays text and must not be used."""

    kind: Kind = Kind.TEXT
    spelling: Spelling = Spelling()
    note: str | None = None
    problem: str | None = None
    gaps: Sequence[float] = ()  # In missing_values, -9 stands for -9.0 too.

    @property
    def dtype(self) -> pl.DataType:
        return _DTYPES[self.kind]

    def convert(self, values: pl.Series) -> pl.Series:
        typed = self._typed(values)
        if self.gaps and self.kind.is_number:
            return typed.set(typed.cast(pl.Float64).is_in(self.gaps), None)
        return typed

    def _typed(self, values: pl.Series) -> pl.Series:
        if values.dtype == self.dtype:
            return values
        if self.kind.is_number:
            return numbers.parse(values, self.spelling.decimal or ".", self.dtype)
        if self.kind.is_time or self.kind is Kind.TIME:
            return dates.parse(values, self.spelling.date_format or dates.ISO).cast(self.dtype)
        truths = values.str.to_lowercase()
        return truths.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)


@dataclass
class Evidence:
    """Which spellings of numbers and dates still fit all that a column has shown.

    `wanted` is the kind that a model or the file gives it. `is_numeric`: the user wants it binned.
    With `is_label` its cells are labels, and stay text if reading them would respell any.
    `spellings` are all its numbers as written, for as long as they are few.
    """

    name: str
    wanted: Kind | None
    marks: set[str]
    given_format: str | None
    is_numeric: bool = False
    is_label: bool = False
    is_target: bool = False
    formats: set[str] | None = None
    spellings: set[str] | None = field(default_factory=set)
    is_declared_text: bool = False
    first: str | None = None
    stray: str | None = None
    separated: str | None = None
    local_date: str | None = None
    markers: set[str] = field(default_factory=set)
    currencies: set[str] = field(default_factory=set)
    is_whole: bool = True
    is_code: bool = False
    is_long: bool = False
    was_mostly_typed: bool = False
    has_times: bool = False
    has_zones: bool = False

    def see(self, values: pl.Series) -> pl.Series:
        """Returns the values, as doubles where seeing them has already meant parsing them."""
        if self.spellings is not None or self.is_label or not self._is_plain_decimal:
            self._see(values)
            return values
        plain = values.cast(pl.Float64, strict=False)
        doubtful = numbers.doubtful(values, plain)
        self._see(doubtful)
        is_parsed = self._is_plain_decimal and plain.null_count() == values.null_count()
        return plain if is_parsed else values

    def declare_text(self, stray: str | None, may_be_iso: bool) -> None:
        """The file says that some cells are text. Only a model or the user may overrule that.
        `stray` is one of them, if most are not."""
        if self.wanted is None and not self.is_numeric and not self.is_declared_text:
            self.is_declared_text, self.marks = True, set()
            self.stray, self.was_mostly_typed = stray, stray is not None
            if not (may_be_iso or self.given_format):
                self.formats = set()

    @property
    def _is_plain_decimal(self) -> bool:
        """Whether the column is read as numbers with a decimal point, whatever the others show."""
        if self.marks != {"."} or self.is_whole or self.formats:
            return False
        return self.verdict((), None, ()).kind is Kind.FLOAT

    def _see(self, values: pl.Series) -> None:
        if self.wanted is Kind.TEXT or (not self.marks and self.formats == set()):
            return
        values = values.drop_nulls()
        if len(values) > 5000 and values.head(1000).n_unique() < 500:
            values = values.unique(maintain_order=True)
        may_have_gaps = len(values) > FEW_CELLS or not set(values.to_list()).isdisjoint(MARKERS)
        if may_have_gaps and (is_marker := values.is_in(MARKERS)).any():
            self.markers.update(values.filter(is_marker).unique())
            values = values.filter(~is_marker)
        if values.is_empty():
            return
        if self.wanted is Kind.BOOLEAN:
            self._fail(values.filter(~values.str.to_lowercase().is_in(list(_TRUTHS))), values)
            return
        if self.formats is None:
            may_be_date = self.wanted is None or _is_timed(self.wanted)
            self.formats = dates.possible_formats(values[0]) if may_be_date else set()
            if self.given_format and dates.parse(values.head(1), self.given_format)[0] is not None:
                self.formats, self.marks = {self.given_format}, set()
        if self.marks:
            self._see_numbers(values)
        if self.formats:
            self._see_dates(values)
        self.first = self.first or values[0]

    def _fail(self, misfits: pl.Series, values: pl.Series) -> None:
        if not misfits.is_empty():
            self.stray = misfits[0]
            self.was_mostly_typed = self.first is not None or 2 * len(misfits) < len(values)

    def _count_spellings(self, values: pl.Series) -> None:
        if self.spellings is not None:
            distinct = values.unique() if len(values) > FEW_CELLS else values
            self.spellings.update(distinct.head(MOST_SPELLINGS + 1).to_list())
            self.spellings = self.spellings if len(self.spellings) <= MOST_SPELLINGS else None

    def _see_numbers(self, values: pl.Series) -> None:
        self._count_spellings(values)
        if self.is_whole and _are_plain_integers(values):
            return
        if len(self.marks) > 1:  # A few values usually rule one out, which spares trying it on all.
            fitting = {mark for mark in self.marks if numbers.unlike(values[:50], mark).is_empty()}
            self.marks = fitting or self.marks
        misfits = {mark: numbers.unlike(values, mark) for mark in self.marks}
        self.marks = {mark for mark in self.marks if misfits[mark].is_empty()}
        if not self.marks:
            self._fail(min(misfits.values(), key=len), values)
            return
        self.is_code |= values.str.contains(numbers.PADDED).any()
        self.is_code |= self.is_label and not values.str.contains(numbers.AS_LABELLED).all()
        self.is_whole = self.is_whole and not values.str.contains(numbers.NOT_WHOLE).any()
        if self.is_whole:
            self.is_long |= values.cast(pl.Int64, strict=False).has_nulls()
        if len(self.marks) > 1 and not self.separated:
            self.separated = next(iter(values.filter(values.str.contains("[.,]"))), None)
        signed = values.filter(values.str.contains(numbers.CURRENCIES))
        self.currencies.update(signed.str.extract(f"({numbers.CURRENCIES})").unique())

    def _see_dates(self, values: pl.Series) -> None:
        assert self.formats is not None
        tried = self.formats
        if dates.TIME_OF_DAY in tried:
            self._count_spellings(values)
        if values.str.contains(dates.LIKE_ISO).all() and dates.TIME_OF_DAY not in tried:
            tried = {dates.ISO}
        elif self.local_date is None:
            local = (v for v in values if v[4:5] != "-" or not v[:4].isdigit())
            self.local_date = next(local, values[0])
            tried = self.formats & {*dates.possible_formats(self.local_date), self.given_format}
        misfits = {each: values.filter(dates.parse(values, each).is_null()) for each in tried}
        fitting = {each for each in tried if misfits[each].is_empty()}
        if not fitting and (self.wanted or tried != {dates.TIME_OF_DAY}):
            self._fail(min(misfits.values(), key=len, default=pl.Series([self.local_date])), values)
        if not fitting or tried != {dates.ISO}:
            self.formats = fitting
        self.has_times |= values.str.contains(":").any() or "%H" in (self.given_format or "")
        self.has_zones |= values.str.contains(dates.ZONED).any()

    @property
    def shown_mark(self) -> str | None:
        """The decimal mark, if this column alone settles it."""
        return _only(self.marks) if self.first else None

    @property
    def shown_format(self) -> str | None:
        return _only((self.formats or set()) - {dates.TIME_OF_DAY})

    def verdict(
        self, marks: Collection[str], usual_mark: str | None, formats: Collection[str]
    ) -> Reading:
        """`marks` and `formats` are what the other columns, or the training file, have shown."""
        wanted = self.wanted
        if self.first is None and self.stray is None:
            return Reading(wanted or Kind.TEXT)
        if self.marks and self.first and not (wanted and _is_timed(wanted)):
            return self._number(marks, usual_mark)
        is_kept = (self.is_label or self.is_declared_text) and not self.given_format
        if self.formats == {dates.TIME_OF_DAY} and not (wanted or self.is_numeric):
            # 1:10 may be a ratio or a slot, and as a label it does no harm unless there are many.
            is_few = self.spellings is not None and len(self.spellings) <= FEW_TIMES
            if is_few or self.is_target:
                return Reading()
        if self.formats and not (is_kept and self.local_date):
            return self._date(formats)
        stray = self.stray or self.first
        wanted = wanted or (Kind.FLOAT if self.is_numeric else None)
        if wanted:
            noun = "number" if wanted.is_number else "date" if wanted.is_time else "truth value"
            noun = "time of day" if wanted is Kind.TIME else noun
            return self._problem(
                f"holds {stray!r}, where a {noun} is expected. Mend that cell, or name it in the "
                "read option missing_values (--missing-values); for another spelling, set decimal "
                "(--decimal) or date_format (--date-format)."
            )
        if not self.was_mostly_typed or self.is_label:
            return Reading()
        return Reading(
            note=f"{self.name!r} is read as text, because it holds {stray!r} among its numbers or "
            "dates. If that means missing, name it in the read option missing_values."
            + " The file stores that cell as text: if it is a number, use numeric."
            * self.is_declared_text
        )

    def _number(self, shown: Collection[str], usual: str | None) -> Reading:
        is_label = self.is_code or (self.is_whole and self.is_long)
        if is_label and self.wanted is None and not self.is_numeric:
            return Reading()
        if len(self.currencies) > 1:
            return self._problem("mixes currencies. Convert it to one, or exclude it.")
        mark = _only(self.marks) or _only(shown)
        if mark is None and self.separated:
            if shown or usual != "." or "," in self.separated:
                return self._problem(
                    f"holds {self.separated!r}, where the mark may be a decimal or a thousands "
                    "separator. Set the read option decimal (--decimal) to '.' or ','."
                )
            mark = "."
        kind = Kind.INTEGER if self.is_whole and not self.is_long else Kind.FLOAT
        return Reading(kind, Spelling(decimal=None if self.is_whole else mark), self._marker_note())

    def merged_spellings(self, reading: Reading) -> str | None:
        """A note, if two ways of writing became one number."""
        if not (reading.kind.is_number and self.spellings) or self.wanted or self.is_numeric:
            return None
        with suppress(ValueError):  # Spellings that Python reads are read alike here.
            if reading.spelling.decimal != "," and len({*map(float, self.spellings)}) == len(
                self.spellings
            ):
                return None
        written = pl.Series("written", sorted(self.spellings))
        frame = written.to_frame().with_columns(number=reading.convert(written))
        twins = (
            frame.filter(pl.col("number").is_duplicated()).drop_nulls().sort("number", "written")
        )
        if twins.is_empty():
            return None
        return (
            f"In {self.name!r}, {twins[0, 0]!r} and {twins[1, 0]!r} are read as one number. If "
            "they are codes, name the column in categorical (--categorical)."
        )

    def _date(self, shown: Collection[str]) -> Reading:
        assert self.formats
        formats = self.formats if self.local_date else {dates.ISO}
        if len(formats) > 1:
            orders = {each[:2] for each in shown if "%B" not in each}
            formats = {each for each in formats if each[:2] in orders}
        if len(formats) != 1:
            choices = " or ".join(map(repr, sorted(self.formats)))
            return self._problem(
                f"holds dates such as {self.local_date!r}, where the day or the month may come "
                f"first. Set the read option date_format (--date-format) to {choices}."
            )
        kind = Kind.INSTANT if self.has_zones else Kind.TIMESTAMP if self.has_times else Kind.DATE
        (chosen,), notes = formats, [self._marker_note()]
        if "%y" in chosen and self.wanted is None:
            notes.append(century_note(self.name))
        kind = kind if dates.has_day(chosen) else Kind.TIME
        return Reading(kind, Spelling(date_format=chosen), " ".join(filter(None, notes)) or None)

    def _problem(self, description: str) -> Reading:
        return Reading(problem=f"The column {self.name!r} {description}")

    def _marker_note(self) -> str | None:
        spelt = ", ".join(map(repr, sorted(self.markers)))
        return f"In {self.name!r}, {spelt} is read as missing." if self.markers else None
