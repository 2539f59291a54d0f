"""The first steps of every query: from the source to coded, labelled, weighted rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rsql.backends.sql.queries import bins
from rsql.backends.sql.queries.syntax import (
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
from rsql.backends.sql.queries.values import canonical, random_key
from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column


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
    may_lack_class: bool = True

    @property
    def rows(self) -> Node:
        """The aggregate that counts rows."""
        return fill("CAST(SUM(weight) AS BIGINT)" if self.weight else "COUNT(*)")

    @property
    def uses_every_row(self) -> bool:
        return not (self.may_lack_class or self.weight)

    @property
    def fold_count(self) -> int:
        return self.folds.count if self.folds else 1

    @property
    def strata(self) -> list[str]:
        """What every count is split by."""
        return ["label", "fold"] if self.folds else ["label"]

    def random_key(self, seed: int, group: Column | None = None) -> Node:
        unit = canonical(group, self.dialect) if group else column("row_key")
        return random_key(unit, seed, self.dialect)

    def valued(self, values: Sequence[Node], *, unlabelled: bool = False) -> Steps:
        """The step `valued`: these expressions over the source, `label`, `weight` and any
        `fold`."""
        label = canonical(self.target, self.dialect)
        weight = cast(column(self.weight.alias), "BIGINT") if self.weight else integer(1)
        rows = select([*values, named(label, "label"), named(weight, "weight")], "source")
        if self.weight:
            where(rows, fill("$weight > 0", weight=weight.copy()))
        if self.may_lack_class and not unlabelled:
            where(rows, fill("$label IS NOT NULL", label=label.copy()))
        if not self.folds:
            return {"valued": rows}
        rows.append(
            "expressions", named(self.random_key(self.folds.seed, self.folds.group), "fold_lot")
        )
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
        as_digits: bool = False,
    ) -> Steps:
        """The step `coded`: a key `k0`, `k1`, … for each attribute, and the source's `carry`."""
        steps = self.valued([*self.values(attributes), *columns(carry)], unlabelled=unlabelled)
        kept = columns([*self.strata, "weight", *carry])
        return {
            **steps,
            "coded": select([*self.keys(attributes, as_digits=as_digits), *kept], table("valued")),
        }

    def values(self, attributes: Sequence[Attribute]) -> list[Node]:
        return [
            value
            for index, each in enumerate(bins.grids(attributes, self.dialect))
            for value in bins.values(attributes[index], each, self.dialect, f"v{index}")
        ]

    def keys(self, attributes: Sequence[Attribute], *, as_digits: bool = False) -> list[Node]:
        """Over `values`: a bin's key (see `bins.codes_by_key`), or a symbol as it is. A key is an
        integer, unless it is only to serve in arithmetic."""
        keys = []
        for index, each in enumerate(bins.grids(attributes, self.dialect)):
            key = column(f"v{index}")
            if attributes[index].edges is not None:
                key = bins.key(attributes[index], each, self.dialect, f"v{index}")
            keys.append(named(cast(key, "INT") if each and not as_digits else key, f"k{index}"))
        return keys


def key_names(count: int) -> list[str]:
    return [f"k{index}" for index in range(count)]
