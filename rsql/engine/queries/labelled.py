"""The first steps of every query: from the source to coded, labelled, weighted rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.encoding.target import Target
from rsql.engine.queries import bins
from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.syntax import (
    Node,
    Steps,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    select,
    where,
)
from rsql.engine.queries.values import canonical, code_of, comparable, random_key
from rsql.stats.folds import NO_HOLDOUT, FoldRule, Holdout


@dataclass(frozen=True)
class Labelled:
    """`assigned` names the stored table of the folds' `assigned` keys."""

    dialect: Dialect
    target: Target
    folds: FoldRule | None = None
    assigned: str | None = None
    may_lack_class: bool = True
    by_class: bool = True

    @property
    def weight(self) -> Column | None:
        return self.target.weight

    @property
    def rows(self) -> Node:
        """The aggregate that counts rows."""
        return fill("CAST(SUM(weight) AS BIGINT)" if self.weight else "COUNT(*)")

    @property
    def uses_every_row(self) -> bool:
        return not (self.may_lack_class or self.weight)

    @property
    def holdouts(self) -> list[Holdout]:
        """What may be held out: nothing, or any fold."""
        return [NO_HOLDOUT, *(self.folds.holdouts if self.folds else [])]

    @property
    def strata(self) -> list[str]:
        """What every count is split by."""
        return [name for name, splits in (("label", self.by_class), ("fold", self.folds)) if splits]

    def random_key(self, seed: int, group: Column | None = None) -> Node:
        unit = canonical(group, self.dialect) if group else column("row_key")
        return random_key(unit, seed, self.dialect)

    def valued(self, values: Sequence[Node], *, unlabelled: bool = False) -> Steps:
        """The step `valued`: these expressions over the source, `label`, `weight` and any
        `fold`."""
        label = canonical(self.target.column, self.dialect)
        if cut := self.target.bins:
            code = code_of(cut, comparable(cut, self.dialect), self.dialect)
            label = fill("NULLIF($code, 0)", code=code)
        weight = cast(column(self.weight.alias), "BIGINT") if self.weight else integer(1)
        rows = select([*values, named(label, "label"), named(weight, "weight")], "source")
        if self.weight:
            where(rows, fill("$weight > 0", weight=weight.copy()))
        if self.may_lack_class and not unlabelled:
            where(rows, fill("$label IS NOT NULL", label=label.copy()))
        if not self.folds:
            return {"valued": rows}
        if order := self.folds.order:
            code = code_of(order, comparable(order, self.dialect), self.dialect)
            key = fill("$code + $last", code=code, last=self.folds.size - 1)
        else:
            key = self.random_key(self.folds.seed, self.folds.group)
        rows.append("expressions", named(key, "fold_key"))
        template = "SELECT drawn.*, fold_key % $count AS fold FROM drawn"
        if self.assigned:
            template = (
                "SELECT drawn.*, COALESCE(assigned.fold, fold_key % $count) AS fold"
                f" FROM drawn LEFT JOIN {self.assigned} AS assigned ON fold_key = assigned.key"
            )
        return {"drawn": rows, "valued": fill(template, count=self.folds.size)}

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
            for index, each in enumerate(bins.binners(attributes, self.dialect))
            for value in bins.values(attributes[index], each, self.dialect, f"v{index}")
        ]

    def keys(self, attributes: Sequence[Attribute], *, as_digits: bool = False) -> list[Node]:
        """Each reads `values`, and is a bin's or group's key or a symbol as it is.
        A key is an integer, unless it is only to serve in arithmetic."""
        keys = []
        for index, each in enumerate(bins.binners(attributes, self.dialect)):
            key = column(f"v{index}")
            if not attributes[index].is_plain:
                key = bins.key(attributes[index], each, self.dialect, f"v{index}")
            keys.append(named(cast(key, "INT") if each and not as_digits else key, f"k{index}"))
        return keys


def key_names(count: int) -> list[str]:
    return [f"k{index}" for index in range(count)]
