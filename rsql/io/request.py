"""What is asked of a reader: the user's options, and what is already known of the columns."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from rsql._util import checks
from rsql.encoding.columns import Column
from rsql.errors import RsqlError
from rsql.memory import Budget

FORMATS = ("parquet", "csv", "tsv", "arrow", "jsonl", "xlsx", "duckdb", "arff", "tab", "data")


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file decides. `docs/inputs.md` explains each."""

    format: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing_values: tuple[str, ...] = ()
    sheet: str | None = None
    table: str | None = None

    @staticmethod
    def of(given: object) -> ReadOptions:
        mapping = checks.mapping("read_options", given, "{'delimiter': ';'}")
        checks.keywords("read_options", mapping, [each.name for each in fields(ReadOptions)])
        return ReadOptions(**{k: _checked(k, v) for k, v in mapping.items() if v is not None})


def _checked(name: str, value: Any) -> Any:
    if name == "format":
        return checks.choice(name, value, FORMATS)
    if name == "decimal":
        return checks.choice(name, value, (".", ","))
    if name == "header":
        return checks.flag(name, value)
    if name == "skip":
        return checks.whole(name, value, 0)
    if name == "missing_values":
        return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
    value = "\t" if name == "delimiter" and value in ("\\t", "tab") else str(value)
    if name in ("delimiter", "quote") and (len(value) > 1 or value in ("\n", "\r", "\0")):
        raise RsqlError(f"{name} must be one character, such as ';' or '\"', not {value!r}.")
    if name == "encoding":
        try:
            codecs.lookup(value)
            "".encode(value)
        except (LookupError, ValueError) as error:
            raise RsqlError(f"encoding={value!r} is unknown. Try 'utf-8' or 'cp1252'.") from error
    return value


@dataclass(frozen=True)
class Request:
    """`anchors` are names that the header must hold. `known` are a model's columns, to be read as
    they were in training; `numeric` are those that the user wants binned, and `categorical` those
    that hold labels. Each may differ in letter case from the file's name for it."""

    options: ReadOptions = ReadOptions()
    anchors: frozenset[str] = frozenset()
    known: Mapping[str, Column] = field(default_factory=dict)
    numeric: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    budget: Budget = Budget()

    def among(self, names: Collection[str]) -> Request:
        """The same, under a file's own names."""

        def own(wanted: frozenset[str]) -> frozenset[str]:
            return frozenset(checks.matches(wanted, names).values())

        known = {
            found: self.known[name] for name, found in checks.matches(self.known, names).items()
        }
        numeric, categorical = own(self.numeric), own(self.categorical)
        return Request(self.options, own(self.anchors), known, numeric, categorical, self.budget)
