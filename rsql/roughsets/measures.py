"""The measures by which RSReduct orders attributes (Caballero et al., equations 1 to 12)."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from rsql._util import checks
from rsql._util.ordering import best_first
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Floats
from rsql.errors import RsqlError
from rsql.stats.counts import Counts

COST_MEASURES = ("nunez", "schlimmer_tan")
HEURISTICS = {1: "relevance", 2: "gain_ratio", 3: "cost_gain"}
MOST_COMBINATIONS = 5_000


def information(counts: Counts) -> pl.DataFrame:
    """R(A) = Σ T/n · e^(1 - C(v)), Gain(A) in bits, and G(A) = Gain / the entropy of A's values."""
    rows, shares = counts.classes.n_rows, counts.classes.counts / counts.classes.n_rows
    m, t = pl.col("count").cast(pl.Float64), pl.col("T").cast(pl.Float64)
    by_value = counts.frame.group_by("subset", "value", maintain_order=True).agg(
        T=m.sum(), classes=pl.len().cast(pl.Float64), spread=(m * (m.sum() / m).log(2)).sum()
    )
    by_feature = by_value.group_by("subset", maintain_order=True).agg(
        relevance=(t / rows * (1 - pl.col("classes")).exp()).sum(),
        gain=(-(shares @ np.log2(shares)) - pl.col("spread").sum() / rows).clip(0),
        split=(t / rows * (rows / t).log(2)).sum(),
        varies=pl.len() > 1,
    )
    return by_feature.select(
        "relevance",
        gain=pl.when("varies").then("gain").otherwise(0.0),
        gain_ratio=pl.when("varies").then(pl.col("gain") / pl.col("split")).otherwise(0.0),
    )


def costs_of(dataset: Dataset, given: object) -> Floats:
    """Each attribute's cost: 1, unless given."""
    costs = np.ones(len(dataset.attributes))
    for name, cost in checks.mapping("attribute_costs", given, "{'x_ray': 40}").items():
        known = checks.name("attribute_costs", name, dataset.source.by_name)
        amount = checks.number(f"The cost of {known!r}", cost, 0)
        if known in dataset.positions:
            costs[dataset.positions[known]] = amount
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
    gain = table["gain"].to_numpy()
    if measure == "schlimmer_tan" and not costs.all():
        raise RsqlError(
            "cost_measure='schlimmer_tan' divides by the cost, so every cost must be above 0. "
            "Raise the zeros, or use 'nunez'."
        )
    return table.select(
        attribute=pl.Series(list(dataset.positions)),
        relevance="relevance",
        h=pl.Series(_h(dataset, sorted(best_first(table["relevance"])[:leading]), size)),
        gain="gain",
        gain_ratio="gain_ratio",
        cost_gain=pl.Series(
            (2**gain - 1) / (costs + 1) ** weight if measure == "nunez" else gain**2 / costs
        ),
    )


def _h(dataset: Dataset, leading: list[int], size: int) -> Floats:
    """H(A): the summed dependency of the combinations that contain A."""
    size = min(size, len(leading))
    if math.comb(len(leading), size) > MOST_COMBINATIONS:
        raise RsqlError(
            f"h_attributes={len(leading)} and h_size={size} make more than {MOST_COMBINATIONS:,} "
            "combinations, which is the limit. Lower one of them."
        )
    chosen = list(combinations(leading, size))
    sets = [tuple(dataset.attributes[index] for index in each) for each in chosen]
    h = np.zeros(len(dataset.attributes))
    for each, blocks in zip(
        chosen, dataset.backend.equivalence_classes(sets, mixed_only=True), strict=True
    ):
        h[list(each)] += blocks.dependency(dataset.classes)
    return h


def heuristic_order(dataset: Dataset, heuristic: object, options: dict[str, Any]) -> list[int]:
    """By RG = H + R (heuristic 1), H + G (2) or H + C (3), highest first."""
    number = checks.choice("heuristic", heuristic, HEURISTICS)
    checks.keywords(
        "reduct", options, [*(measures.__kwdefaults__ or {}), "heuristic", "preserve", "similarity"]
    )
    if number != 3 and options.get("attribute_costs") is not None:
        raise RsqlError(
            f"Heuristic {number} ignores costs. Use heuristic=3, or shortest_reduct for the "
            "cheapest reduct."
        )
    table = measures(dataset, **options)
    return best_first(table["h"] + table[HEURISTICS[number]])
