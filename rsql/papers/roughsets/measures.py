"""The measures by which RSReduct orders attributes (Caballero et al., section 3).

Of n rows, T have the value v, and M have that value and a given class.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from rsql._util import checks
from rsql._util.ordering import best_first
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Floats
from rsql.encoding.target import Classes
from rsql.errors import RsqlError
from rsql.stats.counts import Counts

COST_MEASURES = ("nunez", "schlimmer_tan")
HEURISTICS = {1: "relevance", 2: "gain_ratio", 3: "cost_gain"}
MOST_COMBINATIONS = 5_000

M, T = pl.col("count").cast(pl.Float64), pl.col("T")
VARIES = pl.len() > 1


def relevance(n: int) -> pl.Expr:
    """R(A) = Σ_v T/n · e^(1 - C(v)), where C(v) classes occur with v (section 3, equation 1)."""
    return (T / n * (1 - pl.col("classes")).exp()).sum()


def gain(classes: Classes) -> pl.Expr:
    """Gain(A) = Entropy(S) - Σ_v T/n · Entropy(S_v), in bits (section 3, equations 9 and 10)."""
    shares = classes.counts / classes.n_rows
    entropy, remaining = -(shares @ np.log2(shares)), pl.col("bits").sum() / classes.n_rows
    return pl.when(VARIES).then((entropy - remaining).clip(0)).otherwise(0.0)


def gain_ratio(gains: pl.Expr, n: int) -> pl.Expr:
    """G(A) = Gain(A) / SplitInformation(A), or 0 for one value (section 3, equations 7 and 8)."""
    split_information = (T / n * (n / T).log(2)).sum()
    return pl.when(VARIES).then(gains / split_information).otherwise(0.0)


def h(dataset: Dataset, combined: list[tuple[int, ...]]) -> Floats:
    """H(A) = Σ dependency(B), over the combinations B that hold A (section 3, equation 6)."""
    sets = [tuple(dataset.attributes[index] for index in each) for each in combined]
    sums = np.zeros(len(dataset.attributes))
    for each, blocks in zip(
        combined,
        dataset.backend.partitioner.equivalence_classes(sets, mixed_only=True),
        strict=True,
    ):
        sums[list(each)] += blocks.dependency(dataset.classes)
    return sums


def cost_gain(gains: Floats, costs: Floats, measure: str, w: float) -> Floats:
    """C(A) = (2^Gain - 1) / (Cost + 1)^w by Núñez, or Gain² / Cost by Schlimmer and Tan (section 3,
    equations 12 and 11)."""
    return (2**gains - 1) / (costs + 1) ** w if measure == "nunez" else gains**2 / costs


def information(counts: Counts) -> pl.DataFrame:
    """R, Gain and G of each attribute. A value's `bits` are T · Entropy(S_v)."""
    n, gains = counts.classes.n_rows, gain(counts.classes)
    by_value = (
        counts.to_frame()
        .group_by("subset", "value", maintain_order=True)
        .agg(T=M.sum(), classes=pl.len().cast(pl.Float64), bits=(M * (M.sum() / M).log(2)).sum())
    )
    by_attribute = by_value.group_by("subset", maintain_order=True)
    return by_attribute.agg(relevance=relevance(n), gain=gains, gain_ratio=gain_ratio(gains, n))


def costs_of(dataset: Dataset, given: object, names: Sequence[str] = ()) -> Floats:
    """The cost of each of these columns, or else of each attribute: 1, unless given."""
    places = {name: place for place, name in enumerate(names)} or dataset.positions
    costs = np.ones(len(places))
    for name, cost in checks.mapping("attribute_costs", given, "{'x_ray': 40}").items():
        known = checks.name("attribute_costs", name, dataset.source.by_name)
        amount = checks.number(f"The cost of {known!r}", cost, 0)
        if known in places:
            costs[places[known]] = amount
    return costs


def measures(
    dataset: Dataset,
    *,
    h_attributes: int = 6,
    h_size: int = 2,
    attribute_costs: object = None,
    cost_measure: str = "nunez",
    cost_weight: float = 0.1,
) -> pl.DataFrame:
    leading = checks.whole("h_attributes", h_attributes, 1)
    size = checks.whole("h_size", h_size, 1)
    measure = checks.choice("cost_measure", cost_measure, COST_MEASURES)
    weight = checks.number("cost_weight", cost_weight, 0, 1)
    costs, table = costs_of(dataset, attribute_costs), information(dataset.counts)
    if measure == "schlimmer_tan" and not costs.all():
        raise RsqlError(
            "cost_measure='schlimmer_tan' divides by the cost, so every cost must be above 0. "
            "Raise the zeros, or use 'nunez'."
        )
    combined = _combinations(sorted(best_first(table["relevance"])[:leading]), size)
    return table.select(
        attribute=pl.Series(list(dataset.positions)),
        relevance="relevance",
        h=pl.Series(h(dataset, combined)),
        gain="gain",
        gain_ratio="gain_ratio",
        cost_gain=pl.Series(cost_gain(table["gain"].to_numpy(), costs, measure, weight)),
    )


def _combinations(leading: list[int], size: int) -> list[tuple[int, ...]]:
    size = min(size, len(leading))
    if math.comb(len(leading), size) > MOST_COMBINATIONS:
        raise RsqlError(
            f"h_attributes={len(leading)} and h_size={size} make more than {MOST_COMBINATIONS:,} "
            "combinations, which is the limit. Lower one of them."
        )
    return list(combinations(leading, size))


def heuristic_order(dataset: Dataset, heuristic: object, options: dict[str, Any]) -> list[int]:
    """Order by RG = H + R (heuristic 1), H + G (2) or H + C (3), highest first."""
    number = checks.choice("heuristic", heuristic, HEURISTICS)
    known = [*(measures.__kwdefaults__ or {}), "heuristic", "preserve", "similarity"]
    checks.keywords("reduct", options, known)
    if number != 3 and options.get("attribute_costs") is not None:
        raise RsqlError(
            f"Heuristic {number} ignores costs. Use heuristic=3, or shortest_reduct for the "
            "cheapest reduct."
        )
    table = measures(dataset, **options)
    return best_first(table["h"] + table[HEURISTICS[number]])
