"""The first steps of every query: from the source to coded, labelled, weighted rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.queries.syntax import (
    Node,
    Steps,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    select,
    table,
    where,
)
from rsql.queries.values import bin_code, canonical, comparable, grid_key, lot


@dataclass(frozen=True)
class FoldRule:
    """A row's fold is its lot's remainder, unless the stored table `dealt` lists that lot."""

    count: int
    seed: int
    group: Column | None = None
    dealt: str | None = None


@dataclass(frozen=True)
class Labelled:
    dialect: str
    target: Column
    weight: Column | None = None
    folds: FoldRule | None = None

    @property
    def rows(self) -> Node:
        """The aggregate that counts rows."""
        return fill("CAST(SUM(weight) AS BIGINT)" if self.weight else "COUNT(*)")

    @property
    def has_grid_keys(self) -> bool:
        """Whether `grid_key` works here. Spark's FLOOR gives integers, and so no key for NaN."""
        return self.dialect == "duckdb"

    @property
    def strata(self) -> list[str]:
        """What every count is split by."""
        return ["label", "fold"] if self.folds else ["label"]

    def lot(self, seed: int, group: Column | None = None) -> Node:
        unit = canonical(group, self.dialect) if group else column("row_key")
        return lot(unit, seed, self.dialect)

    def valued(self, values: Sequence[Node], *, unlabelled: bool = False) -> Steps:
        """The step `valued`: these expressions over the source, `label`, `weight` and any
        `fold`."""
        label = canonical(self.target, self.dialect)
        weight = cast(column(self.weight.alias), "BIGINT") if self.weight else integer(1)
        rows = select([*values, named(label, "label"), named(weight, "weight")], "source")
        if self.weight:
            where(rows, fill("$weight > 0", weight=weight.copy()))
        if not unlabelled:
            where(rows, fill("$label IS NOT NULL", label=label.copy()))
        if not self.folds:
            return {"valued": rows}
        rows.append("expressions", named(self.lot(self.folds.seed, self.folds.group), "fold_lot"))
        template = "SELECT drawn.*, fold_lot % $count AS fold FROM drawn"
        if self.folds.dealt:
            template = (
                "SELECT drawn.*, COALESCE(dealt.fold, fold_lot % $count) AS fold"
                f" FROM drawn LEFT JOIN {self.folds.dealt} AS dealt ON fold_lot = dealt.lot"
            )
        return {"drawn": rows, "valued": fill(template, count=integer(self.folds.count))}

    def coded(
        self,
        attributes: Sequence[Attribute],
        *,
        carry: Sequence[str] = (),
        unlabelled: bool = False,
    ) -> Steps:
        """The step `coded`: a key `k0`, `k1`, … for each attribute, and the source's `carry`."""
        steps = self.valued([*self.values(attributes), *columns(carry)], unlabelled=unlabelled)
        kept = columns([*self.strata, "weight", *carry])
        return {**steps, "coded": select([*self.keys(attributes), *kept], table("valued"))}

    def values(self, attributes: Sequence[Attribute]) -> list[Node]:
        return [named(comparable(a, self.dialect), f"v{i}") for i, a in enumerate(attributes)]

    def keys(self, attributes: Sequence[Attribute]) -> list[Node]:
        """Over `values`: a bin's code, or a symbol as it is."""
        keys = []
        for index, attribute in enumerate(attributes):
            key = column(f"v{index}")
            if attribute.grid:
                key = grid_key(key, attribute, self.dialect)
            elif attribute.edges is not None:
                key = bin_code(key, attribute.edges, self.dialect)
            keys.append(named(key, f"k{index}"))
        return keys


def key_names(count: int) -> list[str]:
    return [f"k{index}" for index in range(count)]
