"""A model's columns in new data: matching them by name, reading them as in training, and what
other readers may make of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.data.choices import check_usable
from rsql.data.dataset import Dataset
from rsql.data.nested import item_kind
from rsql.data.related.options import (
    Given,
    Related,
    about,
    as_of_in,
    check_fit,
    key_names,
    open_related,
)
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column, Kind, sources_of
from rsql.encoding.readings import Field
from rsql.encoding.spelling import BLANKS, Spelling, as_read
from rsql.encoding.summaries import Relations, Relationship, summary_column
from rsql.encoding.target import Target
from rsql.encoding.widths import for_any_width
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, suggestion
from rsql.io.opening import is_file_source, open_source
from rsql.io.request import ReadOptions, Request
from rsql.io.source import Source
from rsql.io.text.dates import ISO, TIME_OF_DAY
from rsql.io.workspace import Workspace
from rsql.scoring.form import AdditiveForm

_PANDAS_GAPS = (
    *("#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
_SINGLY_QUOTED, _HEX = "^'.*'$", "^0[xXbB][0-9a-fA-F]+$"
MOST_RESPELT = 250  # Each is a branch of a CASE.
_TRUTHS = "^(?i:true|false|t|f|yes|no|y|n)$"


@dataclass(frozen=True)
class TrainingSchema:
    """What a model remembers of its training table, beyond its attributes.

    `headerless_width` is the number of columns of a training file that had no header.
    """

    target: Column
    weight: str | None = None
    headerless_width: int | None = None
    relations: Relations | None = None

    @staticmethod
    def of(dataset: Dataset) -> TrainingSchema:
        source, weight = dataset.source, dataset.choices.target.weight
        width = len(source.own_columns) if source.is_headerless else None
        target = respelt(dataset.target.column, dataset.classes.symbols)
        return TrainingSchema(target, weight.name if weight else None, width, source.relations)

    def open(
        self,
        data: Any,
        columns: Sequence[Column],
        read_options: object,
        workspace: Workspace,
        given: Given | None,
    ) -> Session:
        """New rows, with the summaries among these columns. With nothing `given`, the rows must
        have those already."""
        used = None if given is None else self.needs(columns, given)
        if given is None or used is None:
            return self._open(data, columns, read_options, workspace)
        own = [*(each for each in columns if not each.summary), *used.columns]
        main = self._open(data, own, read_options, workspace)
        try:
            return _joined(main, used, [each for each in columns if each.summary], given)
        except BaseException:
            main.close()
            raise

    def needs(self, columns: Sequence[Column], given: Given) -> Relations | None:
        """What the summaries among these columns need, if there are any. It must all be given."""
        known = [each.name for each in self.relations.tables] if self.relations else []
        for name in set(given.tables).difference(known):
            raise RsqlError(f"The model has no related table {name!r}. {suggestion(name, known)}")
        if self.relations is None or not (used := self.relations.used_by(columns)).tables:
            return None
        if lacking := [each.name for each in used.tables if each.name not in given.tables]:
            raise RsqlError(
                f"The model sums up the related table {listing(lacking)}, which was not given. "
                f"Give related={{{lacking[0]!r}: ...}} (--related {lacking[0]}=...)."
            )
        timed = [each.name for each in used.tables if each.time]
        if timed and used.as_of is None and given.as_of is None:
            raise RsqlError(
                f"The model was fitted as of one fixed time, and sees only the rows of "
                f"{listing(timed)} before it. Give as_of (--as-of), the time of this prediction."
            )
        own = used.as_of.name if used.as_of else None
        if given.as_of not in (None, own) and own in [each.name for each in columns]:
            raise RsqlError(
                f"The model also reads {own!r} itself, so as_of cannot stand in for it. Put that "
                "time in the column, and leave as_of out."
            )
        return used if given.as_of in (None, own) else replace(used, as_of=None)

    def _open(
        self, data: Any, columns: Sequence[Column], read_options: object, workspace: Workspace
    ) -> Session:
        options = ReadOptions.of(read_options)
        if self.headerless_width and options.header is None and is_file_source(data):
            options = replace(options, header=False)
        known = {column.name: column for column in (*columns, self.target)}
        source = open_source(data, Request(options, frozenset(known), known), workspace)
        source.expect([*known, self.weight])
        width = self.headerless_width
        lacks_only_the_target = (
            self.target.name == f"column{len(source.columns) + 1}" == f"column{width}"
        )
        if (
            width
            and source.is_headerless
            and len(source.columns) != width
            and not lacks_only_the_target
        ):
            raise RsqlError(
                f"The file has {len(source.columns)} columns and no header, and the training "
                f"file had {width}, so they cannot be matched. Give it the same columns; the "
                "class may be left empty."
            )
        return Session(source)

    def target_in(self, session: Session, *, is_number: bool = False) -> Target:
        weight = self.weight_in(session)
        return Target(match(self.target, session), weight, edges=() if is_number else None)

    def weight_in(self, session: Session) -> Column | None:
        """The training table's weight counts, if it is there."""
        if self.weight is None or session.source.find(self.weight) is None:
            return None
        return match(Column.of(self.weight, 0, pl.Float64()), session)


def _joined(main: Session, used: Relations, wanted: Sequence[Column], given: Given) -> Session:
    from rsql.engine.joining import Joiner, Relative

    as_of = match(used.as_of, main) if used.as_of else as_of_in(main.source, given.as_of)
    relatives, places = [], count(len(main.source.columns))
    for own in used.tables:
        summaries = [(x, x.summary) for x in wanted if x.summary and x.summary.table == own.name]
        read = [*own.their_keys, *filter(None, [own.time])]
        read += (each for _, summary in summaries for each in summary.reads)
        keys = tuple(match(each, main) for each in own.keys)
        with about(own.name):
            session = open_related(
                given.tables[own.name], read, [x.name for x in read], main.source
            )
            _check_same(own, given.tables[own.name])
            wheres = [summary.where for _, summary in summaries if summary.where]
            bound = partial(_related_column, session=session, wheres=wheres)
            theirs, time = tuple(map(bound, own.their_keys)), own.time and bound(own.time)
            relationship = replace(own, keys=keys, their_keys=theirs, time=time)
            check_fit(relationship, as_of)
            made = (
                replace(summary_column(summary.over(bound), time, next(places)), name=column.name)
                for column, summary in summaries
            )
            relatives.append(Relative(relationship, session, list(made)))
    return Joiner(main, relatives, as_of).for_scoring()


def _check_same(trained: Relationship, given: object) -> None:
    if not isinstance(given, Related):
        return
    keys = {x.name: y.name for x, y in zip(trained.keys, trained.their_keys, strict=True)}
    time = trained.time.name if trained.time else False
    if (given.on and key_names(given.on) != keys) or given.time not in (None, time):
        raise RsqlError(
            f"It was tied by on={keys} and time={time!r} in training, and a model keeps to those. "
            "Give just its source, with the columns named as they were."
        )


def _related_column(
    wanted: Column, session: Session, wheres: Sequence[tuple[Column, str | int]]
) -> Column:
    found = match(wanted, session)
    labels = {value for column, value in wheres if column == wanted and isinstance(value, str)}
    is_tidied = session.source.is_text and labels and wanted.spelling is None
    return replace(found, cleaning=_undoing_the_reader(labels)) if is_tidied else found


def match(wanted: Column, session: Session) -> Column:
    """The source's column of that name, if its meaning is plainly the same."""
    source = session.source
    if wanted.reading:
        return _derived(wanted, session)
    found = source.find(wanted.name)
    if found is None:
        hint = suggestion(wanted.name, (each.name for each in source.own_columns))
        raise RsqlError(
            f"The model needs the column {wanted.name!r}, which the data lacks. "
            f"{hint.replace('Choose from', 'It has')} Add or rename it."
        )
    source.check_readable([found.name])
    if wanted.kind is Kind.UNUSABLE:
        return _nested(wanted, found, session)
    return _as_trained(wanted, found, session)


def _derived(wanted: Column, session: Session) -> Column:
    """A field that the struct lacks is missing."""
    inputs = tuple(match(each, session) for each in wanted.inputs)
    found = replace(wanted, inputs=inputs, position=max(each.position for each in inputs))
    if not isinstance(wanted.reading, Field):
        return found
    if (dtype := wanted.reading.type_in(inputs[0].dtype)) in (None, pl.Null):
        return found
    found = replace(found, dtype=dtype, kind=Kind.of(dtype))
    return (_nested if wanted.kind is Kind.UNUSABLE else _as_trained)(wanted, found, session)


def _nested(wanted: Column, found: Column, session: Session) -> Column:
    """A list's items must still be text, or whole numbers."""
    is_alike = found.dtype.base_type() == wanted.dtype.base_type()
    if is_alike and (item_kind(wanted.dtype) in (None, item_kind(found.dtype))):
        return found
    if found.dtype == pl.List(pl.Null) and isinstance(wanted.dtype, pl.List):
        return found
    if found.dtype == pl.Null or (found.kind is not Kind.UNUSABLE and session.is_blank(found)):
        return replace(found, dtype=pl.Null(), kind=Kind.UNUSABLE)
    items = f" of {item_kind(wanted.dtype)}" if item_kind(wanted.dtype) else ""
    raise RsqlError(
        f"The column {wanted.name!r} held a {wanted.dtype.base_type().__name__.lower()}{items} in "
        f"training, but here it holds {found.dtype}. Cast it to the type that it had."
    )


def _as_trained(wanted: Column, found: Column, session: Session) -> Column:
    source, cleaning = session.source, wanted.spelling
    if cleaning and source.is_text:  # The reader has trimmed the cells.
        cleaning = replace(cleaning, padding="")
    found, spelling = replace(found, cleaning=cleaning), wanted.spelling or Spelling()
    found = (
        replace(found, snapped=wanted.snapped) if found.kind in (Kind.FLOAT, Kind.TEXT) else found
    )
    if wanted.is_in_seconds:
        return replace(match(replace(wanted, kind=Kind.DURATION), session), kind=Kind.FLOAT)
    if _family(found.kind) == _family(wanted.kind) and found.dtype != pl.Null:
        return found
    is_retyped = spelling.may_be_retyped and _family(found.kind) == "number"
    if wanted.kind is Kind.TEXT and (is_retyped or found.kind is Kind.TIME):
        return replace(
            found, kind=Kind.TEXT, dtype=found.dtype if wanted.spelling else wanted.dtype
        )
    if wanted.kind is Kind.TIME and wanted.spelling and found.kind is Kind.TEXT:
        return replace(found, kind=Kind.TIME, dtype=pl.String())
    may_be_text = wanted.dtype == pl.String or spelling.hides_numbers
    if wanted.kind.is_number and may_be_text and found.kind is Kind.TEXT:
        return replace(found, kind=Kind.FLOAT, dtype=pl.String())
    if source.is_text and wanted.kind is Kind.DURATION:
        raise RsqlError(
            f"The column {wanted.name!r} holds durations, which text cannot. Use Parquet."
        )
    # pandas, for one, calls a column with no values a column of floats.
    if found.dtype == pl.Null or (found.kind is not Kind.UNUSABLE and session.is_blank(found)):
        return replace(found, dtype=pl.Null(), kind=wanted.kind)
    raise RsqlError(
        f"The column {wanted.name!r} held {wanted.kind} in training, but here it holds "
        f"{found.kind}. Cast it to the type that it had."
    )


def _family(kind: Kind) -> object:
    return "number" if kind.is_number or kind is Kind.BOOLEAN else "time" if kind.is_time else kind


def bind(form: AdditiveForm, session: Session, *, exposed: bool = True) -> AdditiveForm:
    """The same form over the columns of another source. Scores alone need no exposure."""
    found = dict(zip(form.attributes, rebound(form.attributes, session), strict=True))
    form = form.exposed(partial(match, session=session)) if exposed else form
    return form.over(found.__getitem__)


def groups_in(session: Session, by: object) -> Attribute:
    """The option `by`, as an attribute of its values."""
    source = session.source
    column = source.by_name[checks.name("by", by, source.by_name)]
    check_usable(column)
    source.check_readable([column.name])
    source.expect([column.name])
    values = session.distinct(column, limits.MAX_PERIODS + 3)
    if len(values) > limits.MAX_PERIODS:
        raise RsqlError(
            f"by={column.name!r} has more than {limits.MAX_PERIODS:,} values, which is the limit. "
            "Name a coarser column, such as the month."
        )
    return Attribute(column, symbols=values)


def rebound(attributes: Sequence[Attribute], session: Session) -> list[Attribute]:
    columns = dict.fromkeys(attribute.column for attribute in attributes)
    needed = [each.name for each in sources_of(columns)]
    names = checks.matches(needed, session.source.by_name)
    uses = Counter(names.values())
    lacking = [name for name in needed if uses[names.get(name, "")] != 1]
    if len(lacking) > 1 or (lacking and session.source.find(lacking[0])):
        raise RsqlError(
            f"The model needs {'the columns' if len(lacking) > 1 else 'the column'} "
            f"{listing(lacking)}, which the data lacks. Add or rename what it lacks."
        )
    found = {column: match(column, session) for column in columns}
    for column in columns:
        if session.source.is_text and column.kind is Kind.TEXT and column.spelling is None:
            labels = {s for a in attributes if a.column == column for s in a.symbols.to_list()}
            found[column] = replace(found[column], cleaning=_undoing_the_reader(labels))
    return [replace(for_any_width(each), column=found[each.column]) for each in attributes]


def _undoing_the_reader(labels: set[str]) -> Spelling:
    """Labels from a frame, such as " red", would be tidied when read from a text file."""
    read = Counter(map(as_read, labels))
    pairs = ((as_read(label), label) for label in sorted(labels))
    return Spelling(others=tuple(p for p in pairs if p[0] != p[1] and read[p[0]] == 1))


def check_free(names: Sequence[str], source: Source) -> None:
    taken = {column.name.lower() for column in source.own_columns}
    clashing = [name for name in names if name.lower() in taken or names.count(name) > 1]
    if clashing:
        remedy = (
            "Choose another name with output" if clashing[0] == names[0] else "Rename or drop it"
        )
        raise RsqlError(
            f"There is already a column {clashing[0]!r}, and it is never overwritten. {remedy}."
        )


def deployment_notes(dataset: Dataset, form: AdditiveForm) -> list[str]:
    places = (dataset.positions.get(each.name) for each in form.sources)
    attributes = (dataset.attributes[place] for place in places if place is not None)
    names: dict[str, list[str]] = {}
    for attribute in attributes:
        for risk in _risks(attribute):
            names.setdefault(risk, []).append(attribute.name)
    return [*dataset.source.risks, *(f"{listing(own)}: {risk}" for risk, own in names.items())]


def respelt(column: Column, labels: pl.Series) -> Column:
    """Add the spellings that its labels would get, if loaded as booleans, numbers or times, or
    saved with their accents apart."""
    if column.spelling is None or column.kind is not Kind.TEXT or len(labels) > MOST_RESPELT:
        return column
    known = labels.to_list()
    spelling = column.spelling.with_truths(known).with_numbers(known).with_times(known)
    return replace(column, spelling=spelling.with_loose_accents(known))


def _risks(attribute: Attribute) -> Iterator[str]:
    labels = attribute.symbols
    spelling = respelt(attribute.column, labels).spelling
    if spelling and spelling.decimal == ",":
        yield "the decimal mark is a comma. Where you deploy, tell the loader so."
    if spelling and spelling.date_format not in (None, ISO, TIME_OF_DAY):
        yield f"dates are written {spelling.date_format}. Where you deploy, tell the loader so."
    if spelling and attribute.column.kind is Kind.INTEGER and any(abs(x) > 2**53 for x in labels):
        yield "pandas rounds such long numbers if one is missing. Where you deploy, load integers."
    if attribute.column.kind is not Kind.TEXT or labels.is_empty():
        return
    if spelling is None:
        yield from _risks_of_our_reader(labels)
        return
    if gaps := labels.filter(labels.is_in(_PANDAS_GAPS)).to_list():
        yield (
            f"pandas and some other readers take the label {listing(gaps)} for missing. Where you "
            "deploy, load it as text, as with keep_default_na=False."
        )
    rest = labels.filter(~labels.is_in(_PANDAS_GAPS))
    if len(rest) and rest.str.contains(_TRUTHS).all() and not spelling.may_be_retyped:
        yield "other readers may load its labels as booleans. Where you deploy, load them as text."
    if len(rest) and rest.str.contains(_SINGLY_QUOTED).all():
        yield "DuckDB may take its single quotes for quoting. Where you deploy, set the quote."
    are_numbers = rest.cast(pl.Float64, strict=False).is_not_null() | rest.str.contains(_HEX)
    if len(rest) and are_numbers.all() and not spelling.may_be_retyped:
        yield "other readers may load its labels as numbers. Where you deploy, load them as text."


def _risks_of_our_reader(labels: pl.Series) -> Iterator[str]:
    if (labels.str.strip_chars(BLANKS).str.normalize("NFC") != labels).any() or "" in labels:
        read = Counter(map(as_read, labels))
        if lost := [each for each in labels if read[as_read(each)] > 1 or not as_read(each)]:
            yield (
                f"in a text file rsql cannot tell {listing(lost)} from another label or from a "
                "gap, since it trims spaces. Predict on frames or Parquet, or clean the labels."
            )
