"""Effects that only rise, or only fall."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rsql import limits
from rsql._util import checks
from rsql.additive.evidence import Posterior
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.columns import Column, Kind
from rsql.errors import RsqlError

# This stands for a direction that the rows are to give.
OWN_TREND = 0


class Trend(NamedTuple):
    """Along these `cells` of a term with one output, its values times `direction` never fall."""

    direction: int
    cells: Codes

    def nearest(self, values: Floats, precision: Floats) -> Floats:
        """Isotonic regression, by pooling adjacent violators."""
        pools: list[tuple[float, float, int]] = []
        own = (self.direction * values[0, self.cells]).tolist()
        for value, weight in zip(own, (precision[0, self.cells] + 1e-12).tolist(), strict=True):
            size = 1
            while pools and pools[-1][0] > value:
                earlier, held, count = pools.pop()
                value = (earlier * held + value * weight) / (held + weight)
                weight, size = weight + held, size + count
            pools.append((value, weight, size))
        pooled = values.copy()
        pooled[0, self.cells] = [self.direction * x for x, _, size in pools for _ in range(size)]
        return pooled

    def cost(self, free: Floats, precision: Floats) -> float:
        """The nats that a fitted effect would lose by being held to it."""
        moves = self.nearest(free, precision) - free
        return round(float(np.vdot(moves**2, precision)) / 2, 6)

    def imposed(self, free: Posterior, weighted: Floats, precision: Floats) -> Posterior:
        """The nearest monotone posterior. Its evidence falls by the likelihood that is lost."""
        values = self.nearest(free.values, precision)
        lost = np.vdot(free.values - values, weighted - precision * (free.values + values) / 2)
        return free._replace(values=values, evidence=free.evidence - max(float(lost), 0))

    def kept(self, values: Floats) -> Floats:
        """The same values, free of any turn that rounding has left."""
        kept, signed = values.copy(), self.direction * values[0, self.cells]
        kept[0, self.cells] = self.direction * np.maximum.accumulate(signed)
        return kept


def own_direction(cells: Codes, free: Floats, precision: Floats, max_cost: float) -> int:
    """The direction of a fitted effect, or 0 if either would cost it too many nats."""
    costs = {sign: Trend(sign, cells).cost(free, precision) for sign in (1, -1)}
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < max_cost else 0


def directions_of(given: object, dataset: Dataset) -> dict[str, int]:
    """Read the option `monotone`."""
    if given is None:
        return {}
    if not dataset.target.is_number and len(dataset.classes) > 2:
        raise RsqlError(
            f"monotone is for a number or two classes, and the target has {len(dataset.classes)} "
            "classes, with a score each. Leave it out, or join the classes into two."
        )
    binning = dataset.choices.binning

    def has_order(column: Column) -> bool:
        return binning.may_cut(column) or column.name in binning.orders

    if isinstance(given, str) and given == "auto":
        return {a.name: OWN_TREND for a in dataset.attributes if has_order(a.column)}
    asked: Mapping[object, object] = checks.mapping("monotone", given, "{'age': -1}, or 'auto'")
    directions = {}
    for name, value in asked.items():
        column = dataset.attributes[dataset.indices("monotone", [name])[0]].column
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        direction = checks.choice(f"monotone[{column.name!r}]", whole, (1, -1, 0, "auto"))
        if direction and not (has_order(column) or column.kind is Kind.BOOLEAN):
            cause = "holds text" if column.kind is Kind.TEXT else "is named in categorical"
            raise RsqlError(
                f"monotone needs values with an order, but {column.name!r} {cause}. Give it as a "
                f"number, or as an Enum or ordered Categorical of up to {limits.MAX_GRADES} "
                "grades, or leave it out of monotone."
            )
        if direction:
            sign = 1 if dataset.classes.rising else -1  # The score is the second class's.
            directions[column.name] = sign * direction if isinstance(direction, int) else OWN_TREND
    return directions
