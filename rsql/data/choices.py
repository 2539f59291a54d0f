"""The user's choice of target, weight, columns and binning, checked against a source."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql.data.nested import Nested, nested_readings
from rsql.data.related.options import Given, as_of_in, columns_left
from rsql.encoding.attribute import Edges, Specials
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import METHODS, Binning
from rsql.encoding.target import Target
from rsql.errors import RsqlError, listing, suggestion
from rsql.io.source import Source

TASKS = ("auto", "classification", "regression")
AUTO = "auto"
SUBJECT = "the subject of group_by"
NESTED = "nested, so that only its readings are used"


@dataclass(frozen=True)
class Choices:
    """`candidates` become attributes, unless they are `possible_ids` that prove to be identifiers.

    `left_out` gives the reason for each other column, and `unasked` those that the user did not
    leave out. If it is to `derive`, `nested` has the readings of lists and structs, and `cut_off`
    says where limits stopped those. The rows run over `order`, which may be left to a guess, and
    those of one `group` are one subject's. `given` has the options on related tables, and `options`
    the others as a model records them.
    """

    target: Target
    task: str
    candidates: list[Column]
    possible_ids: set[str]
    left_out: dict[str, str]
    unasked: list[str]
    binning: Binning
    derive: bool
    nested: list[Column]
    cut_off: list[str]
    order: Column | None
    guesses_order: bool
    group: Column | None
    as_of: Column | None
    given: Given
    options: Mapping[str, Any] = field(default_factory=dict)


def choose(
    source: Source,
    target: object,
    *,
    task: object,
    include: object,
    exclude: object,
    categorical: object,
    numeric: object,
    weight: object,
    bins: object,
    binning: object,
    edges: object,
    special_values: object,
    derive: object,
    order_by: object,
    group_by: object,
    exposure: object,
    positive: object,
    value_groups: object,
    related: Given,
) -> Choices:
    known = source.by_name
    target_column = _target(source, str(target))
    weight_column = None if weight is None else _weight(source, weight, target_column)
    group = None if group_by is None else named_column(source, "group_by", group_by, target_column)
    exposed = None if exposure is None else _exposure(source, exposure, target_column, task)
    groups = _value_groups(value_groups, source, target_column)
    task = "regression" if exposed else task
    included = set(checks.names("include", include, known))
    excluded = set(checks.names("exclude", exclude, known))
    tables = source.relations.tables if source.relations else ()
    keys = {x.name: f"the key of {each.name!r}" for each in tables for x in each.keys}
    summaries = {column.name for column in source.columns if column.summary}
    # A list of the main table's columns says nothing of the related ones.
    allowed = included | (set() if included & summaries else summaries)
    symbolic = frozenset(checks.names("categorical", categorical, known)).union(groups)
    given = {
        checks.name("edges", name, known): _edges(str(name), values)
        for name, values in checks.mapping("edges", edges, "{'age': [18, 65]}").items()
    }
    binned = frozenset(checks.names("numeric", numeric, known)).union(given)
    asked = binned | ({target_column.name} if task == "regression" else set())
    declared = source.nominal - asked
    if symbolic & binned:
        raise RsqlError(
            f"{listing(sorted(symbolic & binned))} cannot be categorical and binned too. "
            "Name each column in categorical or value_groups, or else in numeric or edges."
        )
    named = included | symbolic | binned
    symbolic |= declared
    task = _task(task, target_column, target_column.name in symbolic, positive)
    unusable = (column.name for column in source.columns if column.kind is Kind.UNUSABLE)
    unfit = source.ignored | dict.fromkeys(unusable, "nested or binary")
    candidates, left_out, unasked, nested, cut_off = [], {}, [], [], []
    is_derived = checks.flag("derive", derive)
    for column in source.columns:
        if column in (target_column, weight_column):
            continue
        if column == exposed:
            left_out[column.name] = "the exposure"
        elif column == group:
            left_out[column.name] = SUBJECT
        elif column.name in keys and column.name not in included:
            left_out[column.name] = keys[column.name]
        elif column.name in excluded or (include is not None and column.name not in allowed):
            left_out[column.name] = "excluded"
        elif (
            is_derived and column.name not in symbolic | binned and (own := _nested(column, known))
        ):
            left_out[column.name] = NESTED
            nested += own.readings
            cut_off += own.notes
        elif column.name not in named and (reason := unfit.get(column.name)):
            left_out[column.name] = reason
            unasked.append(column.name)
        else:
            check_usable(column)
            candidates.append(_as_number(column) if column.name in binned else column)
    source.check_readable(column.name for column in candidates)
    order = order_column(source, order_by, target_column, candidates)
    if isinstance(as_of := as_of_in(source, related.as_of), Column):
        as_of = named_column(source, "as_of", as_of.name, target_column, candidates)
    return Choices(
        Target(
            target_column,
            weight_column,
            task == "classification",
            exposure=exposed,
            positive=positive,
        ),
        task,
        candidates,
        {column.name for column in candidates if not column.is_aggregate} - named - declared,
        left_out,
        unasked,
        Binning(
            None if bins is None else checks.whole("bins", bins, 2, limits.MAX_BINS),
            checks.choice("binning", binning, METHODS),
            symbolic,
            binned,
            given,
            _special(special_values, source, candidates, left_out),
            _orders(source, (each for each in candidates if each.name not in binned)),
            groups,
        ),
        is_derived,
        nested,
        cut_off,
        order,
        is_auto(order_by),
        group,
        as_of if isinstance(as_of, Column) else None,
        related,
    )


def in_use(
    source: Source, target: object, options: Mapping[str, Any], given: Given
) -> list[object]:
    """The names of the columns that these options leave in use, before they are checked."""
    roles = [options[role] for role in ("weight", "exposure", "order_by", "group_by")]
    keys = (checks.several(getattr(each, "on", None)) for each in given.tables.values())
    described = columns_left(source, options["include"], options["exclude"])
    return [target, *roles, given.as_of, *chain(*keys), *described]


def is_auto(option: object) -> bool:
    return isinstance(option, str) and option == AUTO


def named_column(
    source: Source, option: str, name: object, target: Column, candidates: Iterable[Column] = ()
) -> Column:
    """The one that an option names, as the table reads it. It may be no attribute."""
    column = source.by_name[checks.name(option, name, source.by_name)]
    if column == target:
        raise RsqlError(f"{option} cannot be the target. Name another column.")
    check_usable(column)
    source.check_readable([column.name])
    return next((each for each in candidates if each.name == column.name), column)


def order_column(
    source: Source, name: object, target: Column, candidates: Iterable[Column]
) -> Column | None:
    if name is None or is_auto(name):
        return None
    order = named_column(source, "order_by", name, target, candidates)
    if not order.kind.is_ordered:
        raise RsqlError(
            f"order_by needs times or numbers, but {order.name!r} holds {order.kind}. Cast it "
            "or, for a text file, give its date_format."
        )
    return order


def _nested(column: Column, taken: Collection[str]) -> Nested | None:
    if not column.dtype.is_nested():
        return None
    readings, notes = nested_readings(column)
    free = {each.name: each for each in readings if each.name not in taken}
    return Nested(list(free.values()), notes) if free else None


def check_usable(column: Column) -> None:
    if column.kind is Kind.UNUSABLE:
        raise RsqlError(
            f"The column {column.name!r} is nested or binary, so its values cannot be counted. "
            "Flatten it or turn it into text first."
        )


def _target(source: Source, name: str) -> Column:
    name = checks.matches([name], source.by_name).get(name, name)
    if name not in source.by_name:
        hint = suggestion(name, source.by_name)
        if source.is_text and not source.is_headerless and not hint.startswith("Did"):
            hint += (
                " If the file has no header, set the read option header to False (--no-header), "
                f"and its columns are column1 to column{len(source.columns)}."
            )
        raise RsqlError(f"The target {name!r} is not a column. {hint}")
    source.check_readable([name])
    check_usable(source.by_name[name])
    if source.by_name[name].summary:
        raise RsqlError(f"The target {name!r} is a summary. Name a column of the main table.")
    return source.by_name[name]


def _task(given: object, target: Column, is_categorical: bool, positive: object) -> str:
    task = checks.choice("task", given, TASKS)
    if task == "regression" and positive is not None:
        raise RsqlError("positive names a class, and the target is a number. Leave it out.")
    if task == "regression" and (is_categorical or not target.kind.is_amount):
        cause = "is named in categorical" if is_categorical else f"holds {target.kind}"
        raise RsqlError(
            f"task='regression' needs a target of numbers, but {target.name!r} {cause}. Give it "
            "as a number, or leave task out."
        )
    return "classification" if is_categorical or positive is not None else task


def _weight(source: Source, name: object, target: Column) -> Column:
    column = source.by_name[checks.name("weight", name, source.by_name)]
    source.check_readable([column.name])
    if column == target or not column.kind.is_number:
        raise RsqlError(
            f"The weight {column.name!r} must be a column of whole numbers other than the target: "
            "how often each row occurred."
        )
    return column


def _exposure(source: Source, name: object, target: Column, task: object) -> Column:
    column = named_column(source, "exposure", name, target)
    for each, role in ((column, "exposure"), (target, "target")):
        if not each.kind.is_number or each.summary:
            raise RsqlError(
                f"A rate is a number over a number, both of the main table, and the {role} "
                f"{each.name!r} is none. Cast it, or leave exposure out."
            )
    if task == "classification":
        raise RsqlError("With an exposure the target is a number. Leave task out.")
    return column


def _value_groups(given: object, source: Source, target: Column) -> dict[str, list[pl.Series]]:
    example, found = "{'home': [['owner', 'rent'], ['other', 'parents']]}", {}
    for name, groups in checks.mapping("value_groups", given, example).items():
        column, listed = named_column(source, "value_groups", name, target), checks.several(groups)
        if not all(isinstance(each, Collection) and not isinstance(each, str) for each in listed):
            raise RsqlError(f"value_groups needs a list of lists for each column, like {example}.")
        members = [{_value(column, x, "value_groups") for x in checks.several(g)} for g in listed]
        if twice := [x for x, count in Counter(chain(*members)).items() if count > 1]:
            raise RsqlError(
                f"The value_groups of {column.name!r} overlap: {listing(map(column.label, twice))} "
                "is in more than one. List each value in one group only."
            )
        dtype = column.kind.canonical
        found[column.name] = [pl.Series([*each], strict=False).cast(dtype) for each in members]
    return found


def _orders(source: Source, columns: Iterable[Column]) -> dict[str, pl.Series]:
    """An Enum of very many labels only saves memory."""
    declared = ((each, source.orders[each.name]) for each in columns if each.name in source.orders)
    return {
        column.name: order.to_frame().select(column.canonical(pl.first())).to_series().drop_nulls()
        for column, order in declared
        if len(order) <= limits.MAX_GRADES
    }


def _as_number(column: Column) -> Column:
    return column if column.kind.is_ordered else replace(column, kind=Kind.FLOAT)


def _edges(name: str, values: Any) -> Edges:
    option = f"Each of the edges of {name!r}"
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise RsqlError(f"The edges of {name!r} must be a list, such as [18, 65], not {values!r}.")
    edges = {_point(option, each) for each in values}
    checks.whole(f"The number of edges of {name!r}", len(edges), 0, limits.MAX_BINS)
    return tuple(sorted(edges))


def _point(option: str, value: object) -> float:
    """A number, or a time or duration in microseconds."""
    if isinstance(value, date):
        value = pl.Series([value]).dt.epoch("us")[0]
    elif isinstance(value, time):
        value = pl.Series([value]).cast(pl.Int64)[0] // 1000
    elif isinstance(value, timedelta):
        value = value // timedelta(microseconds=1)
    return checks.number(option, value) + 0.0


def _special(
    given: object, source: Source, candidates: list[Column], left_out: Mapping[str, str]
) -> dict[str, Specials]:
    columns, special = {column.name: column for column in candidates}, {}
    for key, codes in checks.mapping("special_values", given, "{'age': [-9, 999]}").items():
        name = checks.name("special_values", key, source.by_name)
        if name in columns:
            values = {
                _value(columns[name], each, "special_values") for each in checks.several(codes)
            }
            option = f"The number of special values of {name!r}"
            checks.whole(option, len(values), 0, limits.MAX_SPECIAL_VALUES)
            special[name] = tuple(sorted(values))
        elif name not in left_out:
            raise RsqlError(
                f"special_values are for attributes, and {name!r} is the target or the weight. "
                "Drop the rows with those codes, or make those cells missing."
            )
    return special


def _value(column: Column, value: object, listed_in: str) -> str | float:
    """Text is read as the column's kind, since the command line gives nothing else."""
    option = f"Each of the {listed_in} of {column.name!r}, which holds {column.kind},"
    if value is None or column.kind is Kind.BOOLEAN:
        what = "Missing is" if value is None else "Each of true and false is"
        raise RsqlError(
            f"{what} always a value of its own. Drop it from the {listed_in} of {column.name!r}."
        )
    if column.kind is Kind.TEXT:
        return str(value)
    if isinstance(value, str):
        with suppress(ValueError):
            read = time.fromisoformat if column.kind is Kind.TIME else float
            value = datetime.fromisoformat(value) if column.kind.is_time else read(value)
    if column.kind.is_time != isinstance(value, date):
        raise RsqlError(f"{option} must be one of its values, not {value!r}. Mend or drop it.")
    point = _point(option, value)
    return pl.Series([point], dtype=pl.Float32).item() if column.dtype == pl.Float32 else point
