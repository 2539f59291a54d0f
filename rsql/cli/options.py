"""Flags that several commands share, and their translation into Python's options."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any

import click
import polars as pl
from click import option

import rsql
from rsql.data.choices import TASKS
from rsql.data.related.options import Given
from rsql.encoding.edges import METHODS
from rsql.engine.session import Session
from rsql.errors import RsqlError, first_line
from rsql.io.paths import find_files
from rsql.io.request import FORMATS, ReadOptions, Request
from rsql.io.text import numbers
from rsql.io.text.delimited import read_delimited
from rsql.io.workspace import Workspace
from rsql.model.applying import open_data
from rsql.model.fitted import Fitted
from rsql.papers.significance.scores import MISSING_RULES, RANKINGS

Flags = dict[str, Any]
Decorator = Callable[[Any], Any]
_OF_THE_WORKSPACE = ("memory_limit", "threads", "storage_options")


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def split(values: Iterable[str]) -> list[str]:
    """Items separated by commas. One that holds a comma goes in double quotes."""
    rows = (row for value in values for row in csv.reader([value], skipinitialspace=True))
    return [item for row in rows for item in row]


def _items(_context: object, _parameter: object, values: tuple[str, ...]) -> list[str] | None:
    return split(values) or None


def names(flag: str, help_text: str, metavar: str = "COLS") -> Decorator:
    return option(flag, multiple=True, metavar=metavar, help=help_text, callback=_items)


def choice(flag: str, choices: Iterable[str], help_text: str, **settings: Any) -> Decorator:
    return option(flag, type=click.Choice(list(choices)), help=help_text, **settings)


def assignments(flag: str, values: Iterable[str], example: str) -> dict[str, float]:
    return numbers_by_name(flag, split(values), example)


def numbers_by_name(flag: str, items: Iterable[str], example: str) -> dict[str, float]:
    """Read `name=number` items."""
    found = {}
    for item in items:
        name, _, number = item.rpartition("=")
        if not name:
            raise RsqlError(f"{flag} {item!r} has no name. Write it like {example}.")
        found[name] = number_in(flag, number, example)
    return found


def number_in(flag: str, text: str, example: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise RsqlError(f"{flag}: {text!r} is not a number. Write it like {example}.") from error


def costs(values: Sequence[str]) -> dict[str, float]:
    """Read `--attribute-costs`."""
    found: dict[str, float] = {}
    for value in values:
        if "=" in value and not Path(value).exists():
            found |= assignments("--attribute-costs", [value], "x_ray=40")
        else:
            found |= _cost_file(value)
    return found


def _cost_file(path: str) -> dict[str, float]:
    """A JSON object, or a table of two columns: name and cost."""
    remedy = "Give name=cost, a JSON object of costs, or a table of names and costs."
    if path.lower().endswith(".json"):
        try:
            return dict(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            cause = f"The costs in {path!r} cannot be read: {first_line(error)}"
            raise RsqlError(f"{cause}. {remedy}") from error
    return read_pairs(path, remedy)


def _bins(_context: object, _parameter: object, value: str) -> int | None:
    if value.lower() != "none" and not value.isdecimal():
        raise RsqlError(
            f"--bins {value!r} is not a count. Give one such as 10, or 'none' for no bins."
        )
    return int(value) if value.isdecimal() else None


def _edges(_context: object, _parameter: object, values: tuple[str, ...]) -> dict[str, list[float]]:
    pairs = (value.rpartition("=")[::2] for value in values)
    return {
        name: [number_in("--edges", each, "age=18,65") for each in cuts.split(",")]
        for name, cuts in pairs
    }


def _special(_context: object, _parameter: object, values: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for value in values:
        name, _, codes = value.rpartition("=")
        if not name or not codes:
            raise RsqlError(f"--special-values {value!r} is not whole. Write it like age=-9,999.")
        found.setdefault(name, []).extend(split([codes]))
    return found


def _groups(_context: object, _parameter: object, values: tuple[str, ...]) -> Flags:
    found: Flags = {}
    for value in values:
        name, _, members = value.partition("=")
        if not name or not members:
            raise RsqlError(
                f"--value-groups {value!r} is not whole. Write it like home=owner,rent."
            )
        found.setdefault(name, []).append(split([members]))
    return found


def _storage(_context: object, _parameter: object, values: tuple[str, ...]) -> dict[str, Any]:
    if not all("=" in each for each in values):  # It is not shown, as it may be a secret.
        raise RsqlError("--storage-options needs a name. Write it like aws_region=eu-west-1.")
    pairs = (each.split("=", 1) for each in values)
    return {key: int(x) if key == "max_retries" and x.isdecimal() else x for key, x in pairs}


def _related(_context: object, _parameter: object, values: tuple[str, ...]) -> Flags:
    """Read `NAME=PATH,on=KEY,time=COL`, whose further items are options of `Related` or of
    reading."""
    found: Flags = {}
    for value in values:
        (name, _, path), *items = (each.partition("=") for each in split([value]) or [""])
        if not path or not all(mark for _, mark, _ in items) or name in found:
            raise RsqlError(
                f"--related {value!r} is not whole, or repeats a name. Write it like "
                "orders=orders.parquet,on=customer_id,time=ordered_at."
            )
        listed = {x: [z for y, _, z in items if y == x] for x in ("on", "include", "exclude")}
        others: Flags = {key.replace("-", "_"): text for key, _, text in items if key not in listed}
        others = {key: _typed(key, text) for key, text in others.items()}
        keys = (each.partition(":") for each in listed["on"])
        found[name] = rsql.Related(
            path,
            {own: theirs or own for own, _, theirs in keys},
            others.pop("time", None),
            include=listed["include"] or None,
            exclude=listed["exclude"],
            read_options=others,
        )
    return found


def _typed(key: str, text: str) -> object:
    if key in ("time", "header") and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if key == "skip" and text.isdecimal() else text


def related(metavar: str, help_text: str) -> Decorator:
    return together(
        option("--related", multiple=True, callback=_related, metavar=metavar, help=help_text),
        option(
            "--as-of",
            metavar="TIME",
            help="A column or one time. Only related rows from before it count.",
        ),
    )


def given(flags: Flags) -> Given:
    return Given(**take(flags, "related", "as_of"))


def inputs(files: Iterable[str], flags: Flags) -> list[str]:
    """The files, and those of the related tables."""
    return [*files, *(each.source for each in flags.get("related", {}).values())]


def table_names(flags: Flags) -> Flags:
    """The options of `to_sql` on related tables."""
    found = given(flags)
    return {"related": {x: y.source for x, y in found.tables.items()}, "as_of": found.as_of}


beside = related("NAME=PATH", "A related table that the model sums up.")
raw = option(
    "--raw",
    is_flag=True,
    help="In CSV, do not put ' before text that a spreadsheet would run as a formula.",
)
source = click.argument("files", nargs=-1, required=True, metavar="FILE...")
html = option("--html", metavar="FILE", help="Also write it as one page that works offline.")
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
sample_weight = option(
    "--sample-weight", metavar="COL", help="The column that says how much a row matters."
)
seed = option("--seed", type=int, help="Seed of every random choice.  [default: 0]")
missing = choice(
    "--missing", MISSING_RULES, "Count missing as a value (the default), or ignore it."
)
pairs = option("--pairs", is_flag=True, default=None, help="Use pairs of columns.")
rank_by = choice("--rank-by", RANKINGS, "The score that orders the columns.")
folding = option(
    "--folds",
    type=int,
    help="Folds of the cross-validation.  [default: 10, or fewer to analyze a large table]",
)
reading = together(
    choice(
        "--format", FORMATS, f"If the name does not show it: {', '.join(FORMATS)}.", metavar="NAME"
    ),
    option(
        "--header/--no-header",
        default=None,
        help="Without a header, the columns are column1, column2, ...",
    ),
    option("--delimiter", metavar="CHAR", help="What separates the cells."),
    option("--quote", metavar="CHAR", help="What quotes a cell; '' for nothing."),
    option("--skip", type=int, help="Lines above the header."),
    option("--encoding", help="Such as utf-8 or cp1252."),
    choice("--decimal", [".", ","], "The decimal mark."),
    option("--date-format", help="Such as %d/%m/%Y."),
    names("--missing-values", "Cells that mean missing, in any column.", "TEXTS"),
    option("--sheet", help="The sheet of a workbook."),
    option("--table", help="The table in a DuckDB file."),
    option(
        "--storage-options",
        multiple=True,
        callback=_storage,
        metavar="KEY=VALUE",
        help="How to reach an object store, as in Polars. Keys are safer in the environment.",
    ),
    option("--memory-limit", metavar="SIZE", help="Such as 2GB. Larger work spills to disk."),
    option("--threads", type=int, help="The most threads that DuckDB may use."),
)


def labelled(*, required: bool = True) -> Decorator:
    return together(
        option(
            "--target",
            "-t",
            required=required,
            metavar="COL",
            help="The column that holds the class, or the number to predict.",
        ),
        choice(
            "--task", TASKS, "Whether a numeric target is classes or a number.  [default: auto]"
        ),
        names("--include", "Use only these columns, separated by commas."),
        names("--exclude", "Leave these columns out."),
        names("--categorical", "Never bin these columns."),
        names("--numeric", "Always bin these columns."),
        option(
            "--derive/--no-derive",
            default=None,
            help="Whether to read weekdays, words, fields and so on.  [default: derive]",
        ),
        option(
            "--order-by",
            metavar="COL",
            help="The time over which the rows run, or 'none'.  [default: a date, if there is one]",
        ),
        option("--group-by", metavar="COL", help="The subject of which there are several rows."),
        related("NAME=PATH,on=KEY,time=COL", "A table to sum up for each row."),
        option("--weight", metavar="COL", help="The column that says how often each row occurred."),
        option(
            "--bins",
            default="10",
            show_default=True,
            callback=_bins,
            metavar="N",
            help="Bins for a number, or 'none'.",
        ),
        choice("--binning", METHODS, "How to place the edges.  [default: auto]"),
        option(
            "--edges",
            multiple=True,
            callback=_edges,
            metavar="COL=A,B",
            help="A column's own edges.",
        ),
        option(
            "--special-values",
            multiple=True,
            callback=_special,
            metavar="COL=A,B",
            help="A column's codes, which stay outside its bins.",
        ),
        option(
            "--value-groups",
            multiple=True,
            callback=_groups,
            metavar="COL=A,B",
            help="Labels that count as one. Repeat it for each group.",
        ),
        option(
            "--exposure", metavar="COL", help="The time or size over which the target is a count."
        ),
        option("--positive", metavar="CLASS", help="The one of two classes that results speak of."),
        option(
            "--progress/--no-progress",
            default=None,
            help="A progress bar; by default only on a terminal.",
        ),
    )


def take(flags: Flags, *wanted: str) -> Flags:
    """Remove these options from the flags, and return the ones that were given."""
    taken = {name: flags.pop(name, None) for name in wanted}
    return {name: value for name, value in taken.items() if value not in (None, (), {})}


def take_for(call: Callable[..., Any], flags: Flags) -> Flags:
    """`take` the options for which this call has a parameter."""
    return take(flags, *signature(call).parameters)


def read_arguments(flags: Flags) -> Flags:
    read_options = take(flags, *(field.name for field in fields(ReadOptions)))
    return {"read_options": read_options, **take(flags, *_OF_THE_WORKSPACE, *Given._fields)}


def open_table(files: Iterable[str], flags: Flags) -> rsql.DecisionTable:
    bins, reading = flags.pop("bins"), read_arguments(flags)  # Here None means no bins.
    facts = take_for(rsql.table, flags)
    if facts.get("order_by", "").lower() == "none":
        facts["order_by"] = None
    return rsql.table(list(files), bins=bins, **reading, **facts)


def open_rows(fitted: Fitted, files: Iterable[str], reading: Flags) -> Session:
    """New rows for a model. `reading` is from `read_arguments`."""
    workspace = Workspace(**take({**reading}, *_OF_THE_WORKSPACE))
    return open_data(fitted, list(files), reading["read_options"], workspace, given({**reading}))


def refuse_unused(flags: Flags, context: str) -> None:
    """A flag that would be ignored is an error."""
    for name in take(flags, *flags):
        flag = name.removeprefix("as_").replace("_", "-")
        raise RsqlError(f"--{flag} has no effect {context}. Leave it out.")


def read_pairs(path: str, remedy: str) -> dict[str, float]:
    """A first line whose second cell is no number is the header."""
    sheet = read_delimited(find_files([path])[0].path, Request(ReadOptions(header=False)), "csv")
    found: dict[str, float] = {}
    for batch in sheet.batches:
        if len(batch) != 2:
            raise RsqlError(f"{path!r} has {len(batch)} columns, not two. {remedy}")
        names, cells = batch.values()
        mark = "." if sheet.decimal or not cells.str.contains(",").any() else ","
        amounts = numbers.parse(cells, mark, pl.Float64())
        for line, (name, cell, amount) in enumerate(zip(names, cells, amounts, strict=True)):
            if amount is not None:
                found[name] = amount
            elif line and (name or cell):
                raise RsqlError(f"In {path!r}, {cell!r} for {name!r} is not a number. {remedy}")
    return found
