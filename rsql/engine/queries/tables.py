"""The first steps of every query: how an engine defines its tables, and the way from the source to
coded, labelled, weighted rows."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.encoding.target import Target
from rsql.engine.queries.dialects import DUCKDB, Dialect
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    call,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    select,
    text,
    where,
)
from rsql.engine.queries.values import (
    bin_key,
    binners,
    canonical,
    code_of,
    comparable,
    key_inputs,
    random_key,
)
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout

# Under this key, a query's `meta` says that it needs only so many of the first rows.
FIRST_ROWS = "first_rows"
_LISTS: dict[object, str] = {pl.String: "TEXT[]", pl.Int32: "INT[]", pl.Int64: "BIGINT[]"}


class Needs(NamedTuple):
    tables: set[str]
    positions: list[int]
    row_key: bool
    first_rows: int | None

    @property
    def names(self) -> list[str]:
        names = [f"c{position}" for position in self.positions]
        return [*names, "row_key"] if self.row_key else names


def needs(query: Query) -> Needs:
    """The tables, and the columns of `source`, that a query reads."""
    tables, names = set(), set()
    for node in query.walk():
        if isinstance(node, exp.Table):
            tables.add(node.name)
        elif isinstance(node, exp.Column):
            names.add(node.name)
    positions = sorted(int(name[1:]) for name in names if name[:1] == "c" and name[1:].isdigit())
    return Needs(tables, positions, "row_key" in names, query.meta.get(FIRST_ROWS))


def everything(origin: str | Node, row_key: str | None = None) -> Query:
    return select([exp.Star(), *([named(fill(row_key), "row_key")] if row_key else [])], origin)


def parquet(paths: Sequence[str], *, union: bool = False) -> Node:
    """DuckDB's own partitioning would read the folders above the given path too."""
    files = exp.Array(expressions=[text(glob.escape(path)) for path in paths])
    options = [fill(f"union_by_name = {union}"), fill("hive_partitioning = false")]
    return exp.Table(this=call("read_parquet", files, *options))


def parquet_source(
    table: Node, width: int, needed: Needs, folders: Mapping[int, pl.Series]
) -> Query:
    """`source`, over a table of Parquet files, with the columns that their `folders` name."""
    if needed.row_key or needed.first_rows or folders:
        table = _renamed(table, width - len(folders))
    key = "CAST(file_index AS BIGINT) * 1099511627776 + file_row_number"
    stored = [position for position in needed.positions if position not in folders]
    query = by_position(table, stored, key if needed.row_key else None)
    for position in folders.keys() & needed.positions:
        listed = exp.Array(expressions=[DUCKDB.literal(each) for each in folders[position]])
        values = cast(listed, _LISTS[folders[position].dtype.base_type()])
        own = call("LIST_EXTRACT", values, fill("CAST(file_index AS BIGINT) + 1"))
        query.append("expressions", named(own, f"c{position}"))
    # With a LIMIT alone, every thread would start on a row group.
    return query.where(f"file_row_number < {needed.first_rows}") if needed.first_rows else query


def strip(needed: Needs) -> Query:
    """Just these columns and rows of `source`."""
    query = select(columns(needed.names), "source")
    query.meta[FIRST_ROWS] = needed.first_rows
    return query.limit(integer(needed.first_rows), copy=False) if needed.first_rows else query


def positional_join(strips: Sequence[str], needed: Needs) -> Query:
    """`source`, over Parquet files that each have some of its columns for the same rows."""
    first, *others = (parquet([path]) for path in strips)
    query = select(columns(needed.names), first)
    query.set("joins", [exp.Join(this=each, method="POSITIONAL") for each in others])
    return query


def _renamed(table: Node, width: int) -> Node:
    """The table without the user's column names, which could hide the engine's own."""
    names = [exp.to_identifier(f"p{position}") for position in range(width)]
    table.set("alias", exp.TableAlias(this=exp.to_identifier("stored"), columns=names))
    return table


def by_position(origin: str | Node, positions: Sequence[int], row_key: str | None) -> Query:
    """`source`, over a table with the user's own column names. `row_key` is our own SQL."""
    picked = [named(exp.PositionalColumn(this=integer(p + 1)), f"c{p}") for p in positions]
    if row_key:
        picked.append(named(fill(row_key), "row_key"))
    return select(picked or [integer(1)], origin)


def beside(stored: str, name: str, kept: Mapping[str, str]) -> Query:
    """The `kept` columns of `source` in their order, with the stored table's `added` column."""
    picked = [named(column(alias, "source"), shown, quoted=True) for alias, shown in kept.items()]
    return fill(
        f"SELECT $picked FROM source JOIN {stored} AS stored ON source.row_key = stored.row_key"
        " ORDER BY source.row_key",
        picked=[*picked, named(column("added"), name, quoted=True)],
    )


def without_names(query: Query) -> Query:
    """The same query, with its outputs named by position."""
    outputs = [named(each.unalias(), f"output_{i}") for i, each in enumerate(query.expressions)]
    query.set("expressions", outputs)
    return query


@dataclass(frozen=True)
class Labelled:
    """`assigned` names the stored table of the folds' `assigned` keys. Of the rows that agree on
    the class and on the columns in `once`, if there are any, only the first counts, as one."""

    dialect: Dialect
    target: Target
    folds: FoldRule | None = None
    assigned: str | None = None
    may_lack_class: bool = True
    by_class: bool = True
    once: tuple[Column, ...] = ()

    @property
    def weight(self) -> Column | None:
        return self.target.weight

    @property
    def rows(self) -> Node:
        """The aggregate that counts rows."""
        return fill("CAST(SUM(weight) AS BIGINT)" if self.weight else "COUNT(*)")

    @property
    def uses_every_row(self) -> bool:
        return not (self.may_lack_class or self.weight or self.target.sample_weight)

    @property
    def holdouts(self) -> list[Holdout]:
        """What may be held out: nothing, or any fold."""
        return [NO_HOLDOUT, *(self.folds.holdouts if self.folds else [])]

    @property
    def strata(self) -> list[str]:
        """What every count is split by."""
        return [name for name, splits in (("label", self.by_class), ("fold", self.folds)) if splits]

    def random_key(self, seed: int, group: Sequence[Column] = ()) -> Node:
        unit = [canonical(each, self.dialect) for each in group] or [column("row_key")]
        return random_key(unit, seed, self.dialect)

    def valued(self, values: Sequence[Node], *, unlabelled: bool = False) -> Steps:
        """The step `valued`: these expressions over the source, `label`, `weight` and any
        `fold`."""
        label = canonical(self.target.column, self.dialect)
        if cut := self.target.bins:
            code = code_of(cut, comparable(cut, self.dialect), self.dialect)
            label = fill("NULLIF($code, 0)", code=code)
        weight = cast(column(self.weight.alias), "BIGINT") if self.weight else integer(1)
        is_shared = self.assigned and self.folds and self.folds.shares_rows
        own = "whole_weight" if is_shared or self.once else "weight"
        rows = select([*values, named(label, "label"), named(weight, own)], "source")
        if factor := self.target.sample_weight:  # One that is missing is kept, to be refused.
            where(rows, fill("COALESCE($x, 1) <> 0", x=canonical(factor, self.dialect)))
        if self.weight:
            where(rows, fill("$weight > 0", weight=weight.copy()))
        if self.may_lack_class and not unlabelled:
            where(rows, fill("$label IS NOT NULL", label=label.copy()))
        if self.once:
            place = "ROW_NUMBER() OVER (PARTITION BY $key, $label ORDER BY row_key) AS place"
            rows.append(
                "expressions", fill(place, key=self.random_key(0, self.once), label=label.copy())
            )
            firsts = fill("SELECT *, CAST(1 AS BIGINT) AS weight FROM copies WHERE place = 1")
            return {"copies": rows, "valued": firsts}
        if not self.folds:
            return {"valued": rows}
        folds, fold, joined = self.folds, [], ""
        if order := folds.order:
            code = code_of(order, comparable(order, self.dialect), self.dialect)
            key = fill("$code + $last", code=code, last=folds.stretches - 1)
            rows.append("expressions", named(key, "stretch_key"))
            fold.append(f"stretch_key % {folds.stretches} * {folds.parts}")
        if folds.parts > 1:
            rows.append("expressions", named(self.random_key(folds.seed, folds.group), "fold_key"))
            part = f"fold_key % {folds.parts}"
            fold.append(f"COALESCE(assigned.fold, {part})" if self.assigned else part)
        if self.assigned:
            joined = f" LEFT JOIN {self.assigned} AS assigned ON fold_key = assigned.key"
        share = ", COALESCE(assigned.share, whole_weight) AS weight" if is_shared else ""
        valued = fill(f"SELECT drawn.*, {' + '.join(fold)} AS fold{share} FROM drawn{joined}")
        return {"drawn": rows, "valued": valued}

    def coded(
        self,
        attributes: Sequence[Attribute],
        *,
        carry: Sequence[str] = (),
        unlabelled: bool = False,
        as_digits: bool = False,
    ) -> Steps:
        """The step `coded`: a key `k0`, `k1`, … for each attribute, and the source's `carry`."""
        steps = self.valued([*self.values(attributes), *columns(carry)], unlabelled=unlabelled)
        kept = columns([*self.strata, "weight", *carry])
        steps["coded"] = select([*self.keys(attributes, as_digits=as_digits), *kept], "valued")
        return steps

    def values(self, attributes: Sequence[Attribute]) -> list[Node]:
        return [
            value
            for index, each in enumerate(binners(attributes, self.dialect))
            for value in key_inputs(attributes[index], each, self.dialect, f"v{index}")
        ]

    def keys(self, attributes: Sequence[Attribute], *, as_digits: bool = False) -> list[Node]:
        """Each reads `values`, and is a bin's or group's key or a symbol as it is.
        A key is an integer, unless it is only to serve in arithmetic."""
        keys = []
        for index, each in enumerate(binners(attributes, self.dialect)):
            key = column(f"v{index}")
            if not attributes[index].is_plain:
                key = bin_key(attributes[index], each, self.dialect, f"v{index}")
            keys.append(named(cast(key, "INT") if each and not as_digits else key, f"k{index}"))
        return keys


def key_names(count: int) -> list[str]:
    return [f"k{index}" for index in range(count)]
