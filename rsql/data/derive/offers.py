"""The readings that are offered beside a table's own columns, and their counts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from rsql import limits
from rsql.data.choices import Choices
from rsql.data.derive import picking
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Attribute, AttributeSet, as_doubles
from rsql.encoding.columns import DAY, Column, Kind, sources_of
from rsql.encoding.edges import Binning
from rsql.encoding.readings import (
    Code,
    DayOfMonth,
    DayOfYear,
    DaysBetween,
    Field,
    Items,
    Length,
    SecondsBetween,
    TimeOfDay,
    Weekday,
    Words,
)
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import listing
from rsql.stats.counts import Cells
from rsql.stats.tally import Tally

# In a shorter span, the day of the year would only be the time again.
SEASONS_SPAN = 700 * DAY
# Free text has so many different values, of which this share has several words.
FEWEST_TEXTS, WORDY_SHARE, LOOKED_AT = 30, 0.2, 2000
# In the size of a sample, a text's words count as so many columns.
WIDTH_OF_WORDS = 50
LONGEST_CODE = 1e15
_BINNING = Binning()


class Picks(NamedTuple):
    """The texts that are `cut` have more telling words than the limit allows."""

    columns: list[Column]
    cut: list[str]


@dataclass(frozen=True, eq=False)
class Offers:
    """The `columns` need no look at the target. Words are picked from the `texts`, and codes from
    the `numbers`. The notes say what a limit has cut off."""

    columns: Sequence[Column] = ()
    texts: Sequence[Column] = ()
    numbers: Sequence[Column] = ()
    notes: Sequence[str] = ()
    taken: Collection[str] = ()
    _tallies: WeakKeyDictionary[Backend, dict[Column, Tally | str]] = field(
        default_factory=WeakKeyDictionary
    )

    @staticmethod
    def of(backend: Backend, choices: Choices, own: AttributeSet, taken: Collection[str]) -> Offers:
        """`own` are the attributes. No reading has one of the `taken` names, and a column that
        the user has shaped has none."""
        if not choices.derive:
            return Offers()
        binning, head, notes = choices.binning, backend.head, [*choices.cut_off]
        shaped = {*binning.categorical, *binning.numeric, *binning.special, *binning.orders}
        shaped |= {each.name for each in choices.candidates if each.is_aggregate}
        fields = [each for each in choices.nested if isinstance(each.reading, Field)]
        plain = [each for each in (*choices.candidates, *fields) if each.name not in shaped]
        times = [each for each in plain if each.kind.is_time]
        lists = [each for each in choices.nested if isinstance(each.reading, Items)]
        known = {attribute.column: attribute for attribute in own}
        labels = (each for each in plain if each.kind is Kind.TEXT)
        wordy = [x for x in labels if _is_free_text(x, _some_texts(x, known.get(x), backend))]
        texts = [*(Words().of(each) for each in wordy), *lists]
        columns = [
            *(each for each in choices.nested if each not in lists),
            *_of_times(times, backend),
            *(Length().of(each) for each in wordy),
        ]
        if unpaired := [each.name for each in times[limits.MAX_PAIRED_TIMES :]]:
            notes.append(f"Past {limits.MAX_PAIRED_TIMES} times, {listing(unpaired)} join no pair.")
        if unread := [each.inputs[0].name for each in texts[limits.MAX_TEXTS :]]:
            notes.append(f"Past {limits.MAX_TEXTS} texts, no word of {listing(unread)} is read.")
        texts = texts[: limits.MAX_TEXTS]
        if long := _too_long(texts, backend):
            notes.append(
                f"Words are read from the first {limits.MAX_CHARACTERS:,} characters of "
                f"{listing(long)}."
            )
        numbers = [each for each in plain if _may_be_code(each, known.get(each), head)]
        return Offers([x for x in columns if x.name not in taken], texts, numbers, notes, taken)

    @property
    def picks(self) -> bool:
        return bool(self.texts or self.numbers)

    @property
    def width(self) -> int:
        """About how many attributes the picks will add."""
        return WIDTH_OF_WORDS * len(self.texts)

    @property
    def sources(self) -> list[Column]:
        """The table's own columns that are read."""
        return sources_of([*self.columns, *self.texts])

    def only(self, is_wanted: Callable[[str], bool]) -> Offers:
        """Those that read no other of the table's columns than the wanted."""

        def kept(columns: Sequence[Column]) -> list[Column]:
            return [each for each in columns if all(is_wanted(x.name) for x in each.sources)]

        return replace(
            self, columns=kept(self.columns), texts=kept(self.texts), numbers=kept(self.numbers)
        )

    def rows_to_pick_from(self, backend: Backend, extra: Sequence[Column]) -> Rows:
        """The first rows spare a scan, unless they may be sorted by the class or by a code."""
        head = backend.head.labelled

        def seems_sorted(column: Column) -> bool:
            return bool((np.diff(head.ranks(column)) == 0).mean() > 0.5)

        is_fair = len(head) >= LOOKED_AT and head.class_counts.all()
        if self.texts or (self.numbers and (not is_fair or any(map(seems_sorted, self.numbers)))):
            return backend.sample([*dict.fromkeys([*self.texts, *self.numbers, *extra])], 0)
        return head

    def counted(self, training: TrainingSet) -> TrainingSet:
        """The same rows, with those of the `columns` that vary and are no identifiers."""
        present = {each.name for each in training.attributes}
        return self._tallied(training, [each for each in self.columns if each.name not in present])

    def picked(self, rows: Rows, most: int) -> Picks:
        """Codes, and up to so many words of each text."""
        if not self.picks or not len(rows):
            return Picks([], [])
        outputs = picking.residuals(rows)
        words = {each: picking.telling_parts(each, rows, outputs, most) for each in self.texts}
        codes = [Code().of(x) for x in self.numbers if picking.is_code(x, rows, outputs)]
        picked = [*codes, *(flag for each in words.values() for flag in each.flags)]
        cut = [text.inputs[0].name for text, each in words.items() if each.is_cut]
        return Picks([each for each in picked if each.name not in self.taken], cut)

    def with_picked(
        self, training: TrainingSet, picked: Sequence[Column], counter: TrainingSet
    ) -> TrainingSet:
        """Words are counted on the `counter`, since a fit keeps few of them and may use a
        sample."""
        training = self._tallied(training, [x for x in picked if isinstance(x.reading, Code)])
        words = (each for each in picked if not isinstance(each.reading, Code))
        flags = [(Attribute(each, symbols=pl.Series([0, 1])),) for each in words]
        return _widened(training, flags, counter.count(flags) if flags else [])

    def _tallied(self, training: TrainingSet, columns: Sequence[Column]) -> TrainingSet:
        """A backend's tallies serve all its folds."""
        if not columns:
            return training
        known = self._tallies.setdefault(training.backend, {})
        if new := [each for each in columns if each not in known]:
            fields = [each.name for each in new if isinstance(each.reading, Field)]
            known |= zip(new, training.backend.tally(new, _BINNING, fields), strict=True)
        tallies = (tally for each in columns if isinstance(tally := known[each], Tally))
        found = (x.resolve(_BINNING, len(training.classes), training.held_out) for x in tallies)
        varying = [(a, cells) for a, cells in found if len(set(cells.values.tolist())) > 1]
        return _widened(training, [(a,) for a, _ in varying], [cells for _, cells in varying])


def _widened(
    training: TrainingSet, subsets: Sequence[tuple[Attribute]], cells: Sequence[Cells]
) -> TrainingSet:
    own = training.counts
    counts = replace(own, subsets=[*own.subsets, *subsets], cells=[*own.cells, *cells])
    return replace(training, counts=counts) if subsets else training


def _of_times(times: Sequence[Column], backend: Backend) -> Iterator[Column]:
    ranges = backend.ranges(times, {}) if times else {}
    for column in times:
        zone = getattr(column.dtype, "time_zone", None)
        zone = None if zone == "UTC" else zone
        yield from (Weekday(zone).of(column), DayOfMonth(zone).of(column))
        if column.kind is not Kind.DATE:
            yield TimeOfDay(zone).of(column)
        low, high = ranges.get(column, (0, 0))
        if high - low >= SEASONS_SPAN:
            yield DayOfYear(zone).of(column)
    for first, second in combinations(times[: limits.MAX_PAIRED_TIMES], 2):
        are_days = Kind.DATE in (first.kind, second.kind)
        yield (DaysBetween() if are_days else SecondsBetween()).of(first, second)


def _some_texts(column: Column, attribute: Attribute | None, backend: Backend) -> pl.Series:
    """Different ones. The first rows may all be blank, as where a column came later."""
    if attribute is not None:
        return attribute.symbols
    if (first := backend.head.values(column)).n_unique() <= FEWEST_TEXTS:
        first = backend.sample([column], 0, LOOKED_AT).values(column)
    return first.drop_nulls().unique(maintain_order=True)


def _is_free_text(column: Column, texts: pl.Series) -> bool:
    """Some words recur, and do not only make up a few labels."""
    if len(texts) < FEWEST_TEXTS:
        return False
    words, looked_at = Words().of(column), texts.gather_every(-(-len(texts) // LOOKED_AT))
    different = looked_at.to_frame().select(words.derived(lambda _: pl.first())).to_series()
    parts = picking.parts_of(words, different)
    wordy = parts["row"].filter(parts["row"].is_duplicated()).n_unique()
    uses = parts["part"].unique_counts()
    has_shared = uses.is_between(3, len(different) - 3).any()
    return wordy >= WORDY_SHARE * len(different) and has_shared


def _too_long(texts: Sequence[Column], backend: Backend) -> list[str]:
    wholes = (each.inputs[0] if isinstance(each.reading, Words) else each for each in texts)
    names = {Length().of(x): each.inputs[0].name for x, each in zip(wholes, texts, strict=True)}
    found = backend.ranges(list(names), {}) if names else {}
    return [names[each] for each, (_, most) in found.items() if most >= limits.MAX_CHARACTERS]


def _may_be_code(column: Column, attribute: Attribute | None, head: Rows) -> bool:
    """pandas turns integers into floats to hold a gap. As doubles, long codes would merge."""
    is_field = attribute is None and column.reading
    edges = (0, picking.FEWEST_CODES) if is_field else attribute and attribute.edges
    if not (column.kind.is_number and edges) or max(-edges[0], edges[-1]) >= LONGEST_CODE:
        return False
    if (
        column.kind is Kind.FLOAT
        and (np.nan_to_num(as_doubles(head.values(column)[:LOOKED_AT])) % 1).any()
    ):
        return False
    return 2 * (edges[-1] - edges[0]) >= picking.FEWEST_CODES
