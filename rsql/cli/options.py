"""Flags that several commands share, and their translation into Python's options."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any

import click

import rsql
from rsql.encoding.edges import METHODS
from rsql.errors import RsqlError
from rsql.io.request import FORMATS, ReadOptions
from rsql.significance.scores import MISSING_RULES, RANKINGS

Flags = dict[str, Any]
Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def split(values: Iterable[str]) -> list[str]:
    """Items separated by commas. One that holds a comma goes in double quotes."""
    return [
        item
        for value in values
        for row in csv.reader([value], skipinitialspace=True)
        for item in row
    ]


def names(flag: str, help_text: str) -> Decorator:
    return click.option(
        flag,
        multiple=True,
        metavar="COLS",
        help=help_text,
        callback=lambda _c, _p, value: split(value) or None,
    )


def assignments(flag: str, values: Iterable[str], example: str) -> dict[str, float]:
    """`name=number` items."""
    found = {}
    for item in split(values):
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


source = click.argument("files", nargs=-1, required=True, metavar="FILE...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option("--seed", type=int, help="Seed of every random choice.  [default: 0]")
missing = click.option(
    "--missing",
    type=click.Choice(MISSING_RULES),
    help="Count missing as a value (the default), or ignore it.",
)
pairs = click.option("--pairs", is_flag=True, default=None, help="Use pairs of columns.")
rank_by = click.option(
    "--rank-by", type=click.Choice(RANKINGS), help="The score that orders the columns."
)
folding = together(
    click.option("--folds", type=int, help="Folds of the cross-validation.  [default: 10]"),
    click.option(
        "--group-by", metavar="COL", help="Keep rows that share this column's value in one fold."
    ),
)
reading = together(
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        metavar="NAME",
        help=f"If the name does not show it: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Without a header, the columns are column1, column2, ...",
    ),
    click.option("--delimiter", metavar="CHAR", help="What separates the cells."),
    click.option("--quote", metavar="CHAR", help="What quotes a cell; '' for nothing."),
    click.option("--skip", type=int, help="Lines above the header."),
    click.option("--encoding", help="Such as utf-8 or cp1252."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-format", help="Such as %d/%m/%Y."),
    click.option(
        "--missing-values",
        multiple=True,
        metavar="TEXTS",
        callback=lambda _c, _p, value: split(value) or None,
        help="Cells that mean missing, in any column.",
    ),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--table", help="The table in a DuckDB file."),
    click.option("--memory-limit", metavar="SIZE", help="Such as 2GB. Larger work spills to disk."),
    click.option("--threads", type=int, help="The most threads that DuckDB may use."),
)


def labelled(*, required: bool = True) -> Decorator:
    return together(
        click.option(
            "--target",
            "-t",
            required=required,
            metavar="COL",
            help="The column that holds the class.",
        ),
        names("--include", "Use only these columns, separated by commas."),
        names("--exclude", "Leave these columns out."),
        names("--categorical", "Never bin these columns."),
        names("--numeric", "Always bin these columns."),
        click.option(
            "--weight", metavar="COL", help="The column that says how often each row occurred."
        ),
        click.option(
            "--bins",
            default="10",
            show_default=True,
            callback=_bins,
            metavar="N",
            help="Bins for a number, or 'none'.",
        ),
        click.option(
            "--binning", type=click.Choice(METHODS), help="How to place the edges.  [default: auto]"
        ),
        click.option(
            "--edges",
            multiple=True,
            callback=_edges,
            metavar="COL=A,B",
            help="A column's own edges.",
        ),
        click.option(
            "--progress/--no-progress",
            default=None,
            help="A progress bar; by default only on a terminal.",
        ),
    )


def take(flags: Flags, *options: str) -> Flags:
    """Remove these options from the flags, and return the ones that were given."""
    taken = {option: flags.pop(option, None) for option in options}
    return {option: value for option, value in taken.items() if value not in (None, (), {})}


def read_arguments(flags: Flags) -> Flags:
    read_options = take(flags, *(field.name for field in fields(ReadOptions)))
    return {"read_options": read_options, **take(flags, "memory_limit", "threads")}


def open_table(files: Iterable[str], flags: Flags) -> rsql.DecisionTable:
    chosen = take(
        flags,
        "include",
        "exclude",
        "categorical",
        "numeric",
        "weight",
        "binning",
        "edges",
        "progress",
    )
    return rsql.table(
        list(files), flags.pop("target"), bins=flags.pop("bins"), **chosen, **read_arguments(flags)
    )


def refuse_unused(flags: Flags, context: str) -> None:
    """A flag that would be ignored is an error."""
    for option in take(flags, *flags):
        raise RsqlError(f"--{option.replace('_', '-')} has no effect {context}. Leave it out.")
