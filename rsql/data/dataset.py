"""A source with the user's choices, and what follows from them: classes, attributes and counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.progress import Progress
from rsql.data.choices import SUBJECT, Choices, is_auto, named_column, order_column
from rsql.data.copies import Copies, find_copies
from rsql.data.derive.offers import Offers, Picks
from rsql.data.doubts import (
    mistyped_target,
    mistyped_text,
    near_twins,
    special_value_notes,
    suspects,
)
from rsql.data.outliers import Limited, limited_target, limited_weight
from rsql.data.timing import Timing, guess_timing
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, Codes
from rsql.encoding.columns import Column, Kind, sources_of
from rsql.encoding.edges import Binning
from rsql.encoding.target import (
    Classes,
    LooksLikeAMeasure,
    Target,
    check_exposure,
    check_sample_weights,
    check_weighted_classes,
    class_totals,
    weight_ranges,
)
from rsql.encoding.task import is_measure, may_be_measure
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, plural
from rsql.io.source import Source
from rsql.memory import Budget
from rsql.notes import Note
from rsql.stats.counts import Cells, Counts
from rsql.stats.folds import Holdout
from rsql.stats.tally import Tallies, Tally

CLASSES = 5
LARGEST = 1e100  # Sums of squares must stay finite.
_TOO_LOW, _NEGATIVE, _TOO_HIGH = 1, 2, 4


class _Opened(NamedTuple):
    backend: Backend
    target: Target
    has_negatives: bool
    fetched: list[Column]


class _Encoding(NamedTuple):
    counts: Counts
    identifiers: dict[str, str]


@dataclass(frozen=True, eq=False)
class Dataset:
    session: Session
    choices: Choices
    read_options: object = None
    # The dataset that this one narrows, and whose rows it shares.
    _wider: Dataset | None = None
    # The encoding, if counts by fold have given it.
    _summed: _Encoding | None = None

    @property
    def source(self) -> Source:
        return self.session.source

    @property
    def progress(self) -> Progress:
        return self.source.workspace.progress

    @property
    def budget(self) -> Budget:
        return self.source.workspace.budget

    @cached_property
    def room(self) -> Budget:
        """What the budget leaves beside the counts."""
        return self.budget.beside(self.counts) if self.budget.is_set else self.budget

    @cached_property
    def _opened(self) -> _Opened:
        choices, target, fetched = self.choices, self.choices.target, self._fetched
        if self._wider and self._wider.choices.target == target:
            opened = self._wider._opened
            if set(fetched) <= set(opened.fetched):
                return opened
            backend = self.session.backend(fetched, opened.target)
            return opened._replace(backend=backend, fetched=fetched)
        with self.progress.step("Counting the classes"):
            try:
                if choices.task != "regression":
                    backend = self.session.backend(fetched, target)
                    if target.is_categorical or not is_measure(backend.classes):
                        return _Opened(backend, target, False, fetched)
            except LooksLikeAMeasure:
                if not target.column.kind.is_amount:
                    raise
            if target.column.kind is Kind.DURATION:
                target = replace(target, column=replace(target.column, kind=Kind.FLOAT))
            target, has_negatives = cut_target(self.session, target)
            return _Opened(self.session.backend(fetched, target), target, has_negatives, fetched)

    @property
    def _fetched(self) -> list[Column]:
        """The other readings are computed from these."""
        choices = self.choices
        apart = filter(None, (choices.order, choices.group, choices.as_of, *self.keys))
        return list(dict.fromkeys([*choices.candidates, *choices.nested, *apart]))

    @property
    def keys(self) -> list[Column]:
        """The keys, of one column each, by which many related rows are summed up."""
        relations = self.source.relations
        tables = (
            relations.used_by(x for x in self.choices.candidates if x.is_aggregate)
            if relations
            else None
        )
        return [each.keys[0] for each in tables.tables if len(each.keys) == 1] if tables else []

    @property
    def backend(self) -> Backend:
        return self._opened.backend

    @property
    def target(self) -> Target:
        """Unlike the one in `choices`, it knows whether it is a number."""
        return self._opened.target

    @property
    def target_has_negatives(self) -> bool:
        return self._opened.has_negatives

    @cached_property
    def timing(self) -> Timing:
        if not self.choices.guesses_order:
            return Timing(self.choices.order)
        if self._wider:
            return self._wider.timing
        as_of, own = self.choices.as_of, self.choices.candidates
        dates = [each for each in own if each.kind.is_time and not each.summary]
        is_time = as_of and as_of.kind.is_ordered
        return guess_timing(
            self.backend, [as_of] if as_of and is_time else dates, self.choices.binning
        )

    @property
    def order(self) -> Column | None:
        """The time over which the rows run."""
        return self.timing.column

    @property
    def group(self) -> Column | None:
        """The subject of which there are several rows."""
        return self.choices.group

    def arranged(self, group_by: object, order_by: object) -> Dataset:
        """The same rows, with a call's own options in place of the table's."""
        choices, source, target = self.choices, self.source, self.choices.target.column
        if group_by is not None:
            group = self.column("group_by", group_by)
            # If nothing else is left, it stays, and is found to tell nothing of new subjects.
            others = self.without(group, SUBJECT) if choices.candidates != [group] else self
            choices = replace(others.choices, group=group)
        if not is_auto(order_by):
            order = order_column(source, order_by, target, self.choices.candidates)
            choices = replace(choices, order=order, guesses_order=False)
        is_same = choices is self.choices
        return self if is_same else Dataset(self.session, choices, self.read_options, self)

    def column(self, option: str, name: object) -> Column:
        if self._wider:
            return self._wider.column(option, name)
        choices = self.choices
        return named_column(self.source, option, name, choices.target.column, choices.candidates)

    def without(self, column: Column | None, role: str) -> Dataset:
        """The same rows, with a column that has another role as no attribute."""
        if column is None or column not in self.choices.candidates:
            return self
        others = [each for each in self.choices.candidates if each != column]
        left_out = self.choices.left_out | {column.name: role}
        choices = replace(self.choices, candidates=others, left_out=left_out)
        return Dataset(self.session, choices, self.read_options, self)

    def weighted_by(self, name: object) -> Dataset:
        """The same rows, with the column that `sample_weight` names as part of the target."""
        if name is None:
            return self
        column = self.column("sample_weight", name)
        choices = self.without(column, "the sample_weight").choices
        choices = replace(choices, target=choices.target.weighted_by(column))
        is_at_hand = column in self._opened.fetched
        backend = self.backend if is_at_hand else self.session.backend([column], self.target)
        (signs,) = backend.aggregate([(weight_ranges(column),)])
        check_sample_weights(column, signs.values)
        if not self.target.is_number:
            check_weighted_classes(column, signs.values, signs.classes, self.classes)
        return Dataset(self.session, choices, self.read_options, self)

    @property
    def classes(self) -> Classes:
        return self.backend.classes

    @property
    def stored_rows(self) -> int:
        """The labelled rows, each counted once whatever its weight."""
        return int(self.backend.stored.sum())

    @cached_property
    def copies(self) -> Copies | None:
        wider = self._wider
        if (
            wider
            and wider.backend is self.backend
            and wider.choices.candidates is self.choices.candidates
        ):
            return wider.copies
        with self.progress.step("Looking for copies"):
            return find_copies(self.backend, self.choices.candidates, self.choices.possible_ids)

    @property
    def copied_columns(self) -> tuple[Column, ...]:
        """Rows that agree on these are copies. There are none if the table has no copies."""
        return self.copies.columns if self.copies else ()

    @property
    def weighing_columns(self) -> list[Column]:
        """A sample needs these beside its attributes, to know how much each row counts."""
        own = self.target.sample_weight, self.target.exposure, self.order, self.group
        return [*filter(None, own), *self.copied_columns]

    @property
    def copy_notes(self) -> list[Note]:
        return [self.copies.note] if self.copies else []

    @cached_property
    def limited_target(self) -> Limited:
        if not self.target.is_number or self.target.exposure:  # A large exposure is no slip.
            return Limited(self.target.column)
        return limited_target(self.backend, self.target, self.attributes)

    @cached_property
    def limited_weight(self) -> Limited | None:
        column = self.target.sample_weight
        return limited_weight(self.backend, column) if column else None

    @property
    def evidence_notes(self) -> list[Note]:
        """They say where rows count for less than they seem to."""
        heavy = self.limited_weight.notes if self.limited_weight else ()
        return [*self.copy_notes, *self.limited_target.notes, *heavy]

    @cached_property
    def offers(self) -> Offers:
        return Offers.of(self.backend, self.choices, self.attributes, self.source.by_name)

    def picked(self, offers: Offers, rows: Rows, most: int = limits.MAX_WORDS) -> Picks:
        """Copies count once, or else they would make any word seem common."""
        once = rows.merged(self.copied_columns) if offers.picks and self.copies else None
        rows = rows if once is None else replace(once, weights=np.ones_like(once.weights))
        return offers.picked(rows, most)

    @cached_property
    def described(self) -> list[str]:
        """The columns that the additive model may read: first those of the `attributes`, in their
        places, and then those that only have readings."""
        own = (attribute.column for attribute in self.attributes)
        return [each.name for each in sources_of([*own, *self.offers.sources])]

    def places(self, option: str, names: object) -> list[int]:
        """Like `indices`, among the `described`."""
        given = checks.names(option, names, self.source.by_name)
        known = self.described if given else []
        self.indices(option, [name for name in given if name not in known])
        return list(map(known.index, given))

    @property
    def has_only_readings(self) -> bool:
        """Then one of them stands in as the only attribute."""
        may_lack = all(each.kind is Kind.TEXT for each in self.choices.candidates)
        may_lack |= "_encoding" in vars(self)
        return may_lack and self.attributes[0].column.reading is not None

    def check_own_columns(self) -> None:
        if self.has_only_readings:
            raise RsqlError(
                "No column is left to describe the rows: the papers' methods keep to plain "
                f"columns, and {listing(self.left_out)} had to be left out. Use importance, "
                "select_attributes or fit, which read them, or name some in include."
            )

    def training_set(self) -> TrainingSet:
        return TrainingSet(self.backend, self.counts)

    def tallied_by_fold(self, folded: Backend) -> tuple[Dataset, Tallies]:
        """Each column's tally on the rows in folds, and an equal dataset that needs no scan for its
        counts, since the folds add up to them."""
        tallies = self._tallies(folded)
        if self._summed or "_encoding" in vars(self):
            return self, tallies
        return replace(self, _wider=self, _summed=self._encoded(tallies)), tallies

    @cached_property
    def _encoding(self) -> _Encoding:
        return self._summed or self._encoded(self._tallies(self.backend))

    def _tallies(self, backend: Backend) -> Tallies:
        choices = self.choices
        with self.progress.step("Counting values"):
            tallies = backend.tally(choices.candidates, choices.binning, choices.possible_ids)
            if any(isinstance(each, Tally) for each in tallies):
                return tallies
            offers = Offers.of(self.backend, choices, (), self.source.by_name)
            return [*tallies, *backend.tally(offers.columns[:1], choices.binning, ())]

    def _encoded(self, tallies: Tallies) -> _Encoding:
        choices, identifiers, resolved, size = self.choices, {}, [], 0
        for place, each in enumerate(tallies):
            if isinstance(each, str):
                identifiers[choices.candidates[place].name] = each
            else:
                resolved.append(each.resolve(choices.binning, len(self.classes)))
                size += len(resolved[-1][1].counts)
                self.budget.for_cells(size)
        if not resolved:
            left_out = [*identifiers, *choices.left_out]
            raise RsqlError(
                "No column is left to describe the rows"
                + (f": {listing(left_out)} had to be left out" if left_out else "")
                + ". Add columns beside the target, or name some in include."
                + "".join(f" {note}" for note in self._doubts(identifiers))
            )
        counts = self._counts_of(resolved)
        self.budget.for_counts(counts)
        return _Encoding(counts, identifiers)

    def _doubts(self, names: Iterable[str]) -> list[str]:
        """What may explain why these columns were taken for identifiers."""
        own = filter(None, map(self.source.column_notes.get, names))
        return [*self.source.notes, *own, *self._mistyped_text][:4]

    def resolve(self, tallies: Tallies, held_out: Holdout) -> Counts:
        """The counts of the rows that train a fold, with edges of their own."""
        binning, n_classes = self.choices.binning, len(self.classes)
        usable = (each for each in tallies if isinstance(each, Tally))
        return self._counts_of([each.resolve(binning, n_classes, held_out) for each in usable])

    def _counts_of(self, resolved: Sequence[tuple[Attribute, Cells]]) -> Counts:
        cells = [each for _, each in resolved]
        totals = class_totals(cells[0].classes, cells[0].counts, len(self.classes))
        classes = replace(self.classes, counts=totals)
        return Counts([(a,) for a, _ in resolved], cells, classes).bounded()

    @property
    def counts(self) -> Counts:
        return self._encoding.counts

    @cached_property
    def attributes(self) -> AttributeSet:
        return tuple(attribute for (attribute,) in self.counts.subsets)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each attribute's place in `attributes`."""
        return {attribute.name: index for index, attribute in enumerate(self.attributes)}

    @cached_property
    def left_out(self) -> dict[str, str]:
        return self.choices.left_out | self._encoding.identifiers

    def indices(self, option: str, names: object) -> list[int]:
        """The places of the attributes that an option names, in the order given."""
        given = checks.names(option, names, self.source.by_name)
        for name in given:
            if name not in self.positions:
                reason = self.left_out.get(name, "the target or the weight")
                raise RsqlError(
                    f"{option}: {name!r} is not an attribute, because it is {reason}. "
                    "Leave it out here, or name it in the table's include."
                )
        return [self.positions[name] for name in given]

    def subset(self, names: object) -> AttributeSet:
        """The named attributes in column order, or all of them for None."""
        if names is None:
            return self.attributes
        return tuple(self.attributes[index] for index in sorted(self.indices("attributes", names)))

    @cached_property
    def notes(self) -> list[str]:
        """What was guessed, dropped or left out."""
        used = [self.choices.target.column.name, *self.positions, *self._encoding.identifiers]
        notes = [*self.source.notes, *filter(None, map(self.source.column_notes.get, used))]
        if self.backend.unlabelled:
            lacking = "target value" if self.target.is_number else "class"
            notes.append(f"Dropped {plural(self.backend.unlabelled, 'row')} with no {lacking}.")
        if exposure := self.target.exposure:
            notes.append(
                f"Models are of the rate of {self.target.column.name!r} for each unit of "
                f"{exposure.name!r}, and predict that rate times the exposure. They explain a "
                "share of the Poisson deviance."
            )
        elif self.target.is_number:
            unit = " of seconds" if self.target.column.is_in_seconds else ""
            notes.append(
                f"{self.target.column.name!r} is taken as a number{unit}. Models predict it, while "
                f"rankings and reducts tell apart {len(self.classes)} quantile classes of it. If "
                "its values are codes, use task='classification'."
            )
        elif self.choices.task == "auto" and may_be_measure(self.classes):
            notes.append(
                f"The {len(self.classes)} values of {self.target.column.name!r} are taken as "
                "classes, which have no order. If it is a rating or a count, use task='regression'."
            )
        reasons: dict[str, list[str]] = {}
        wordy = {each.name for each in sources_of(self.offers.texts)}
        for name in (*self.choices.unasked, *self._encoding.identifiers):
            but = ", but for any words that tell" if name in wordy else ""
            reasons.setdefault(f"({self.left_out[name]}){but}", []).append(name)
        notes += [f"Left out {listing(names)} {reason}." for reason, names in reasons.items()]
        notes += [*self.offers.notes, *map(str, self.timing.notes)]
        if self.target.column.kind is Kind.TEXT and self.choices.task == "auto":
            notes += mistyped_target(self.target.column.name, self.classes.symbols)
        notes += [*map(str, self.evidence_notes), *self._mistyped_text, *near_twins(self._labels())]
        notes += special_value_notes(self.counts, self.suspected_codes)
        if any(
            a.edges is not None and self.choices.binning.is_supervised(a.column)
            for a in self.attributes
        ):
            notes.append(
                "The mdl bins were chosen with the classes in view, so their scores are "
                "optimistic, and a column that matters only together with another may be left "
                "with one bin."
            )
        return notes

    def _labels(self) -> Iterator[tuple[str, pl.Series]]:
        own = ((each.column, each.symbols) for each in self.attributes)
        for column, labels in ((self.classes.column, self.classes.symbols), *own):
            if column.kind is Kind.TEXT:
                yield column.name, labels.cast(pl.String)

    @cached_property
    def _mistyped_text(self) -> list[str]:
        choices, head = self.choices, self.backend.head
        settled = {*choices.binning.categorical, *self.source.column_notes}
        texts = (c for c in choices.candidates if c.kind is Kind.TEXT and c.dtype != pl.Null)
        cells = {each.name: head.values(each) for each in texts if each.name not in settled}
        few = choices.binning.bins or limits.MAX_VALUES
        return mistyped_text(cells, few, is_file=self.source.is_text)

    @cached_property
    def suspected_codes(self) -> dict[Attribute, list[float]]:
        return suspects(
            tuple(x for x in self.attributes if not x.column.is_aggregate),
            self.backend.head,
            self.choices.binning,
        )

    def columns(self) -> pl.DataFrame:
        described = {
            a.name: _describe(a, cells.values, cells.counts, self.source.column_notes.get(a.name))
            for a, cells in zip(self.attributes, self.counts.cells, strict=True)
        }
        for name, reason in self.left_out.items():
            described[name] = (name, "left_out", None, None, None, reason)
        rows = [described[name] for name in self.source.by_name if name in described]
        return pl.DataFrame(rows, _COLUMNS, orient="row")


_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("attribute", "kind"), pl.String),
    **dict.fromkeys(("n_values", "n_missing"), pl.Int64),
    "edges": pl.List(pl.Float64),
    "note": pl.String,
}


def _describe(
    attribute: Attribute, values: Codes, counts: Codes, note: str | None
) -> tuple[object, ...]:
    is_missing = values == MISSING
    kind, edges = (
        ("symbolic", None) if attribute.edges is None else ("binned", list(attribute.edges))
    )
    n_values = len(set(values[~is_missing].tolist()))
    return attribute.name, kind, n_values, int(counts[is_missing].sum()), edges, note


def cut_target(session: Session, target: Target) -> tuple[Target, bool]:
    """The target with its quantile edges, and whether any of its values is negative."""
    column, rate = target.column, target.rate
    exposure = target.exposure
    backend = session.backend([*filter(None, [exposure])], replace(target, edges=(), exposure=None))
    if exposure:  # No rate is taken before this is known to be sound.
        check_exposure(exposure, backend.aggregate([(weight_ranges(exposure),)])[0].values)
    (signs,) = backend.aggregate([(Attribute(column, (-LARGEST, 0.0, LARGEST)),)])
    if {_TOO_LOW, _TOO_HIGH} & set(signs.values.tolist()):
        raise RsqlError(
            f"The target {column.name!r} holds an infinite value, or one past {LARGEST:g}, which "
            "no mean can take in. Drop those rows, or make those cells missing."
        )
    if exposure and _NEGATIVE in signs.values:
        raise RsqlError(
            f"With an exposure the target is a count or an amount, but {column.name!r} has "
            "negative values. Mend or drop those rows, or leave exposure out."
        )
    binning = Binning(CLASSES, "quantile", numeric=frozenset([rate.name]))
    (tally,) = backend.tally([rate], binning, ())
    assert isinstance(tally, Tally)
    edges = tally.resolve(binning, 1)[0].edges
    if not edges:
        fault = "has one sample" if backend.classes.n_rows == 1 else "is constant"
        raise RsqlError(
            f"The target {column.name!r} {fault}, so there is nothing to predict. Choose another "
            "target, or add rows with other values."
        )
    return replace(target, edges=edges), _NEGATIVE in signs.values
