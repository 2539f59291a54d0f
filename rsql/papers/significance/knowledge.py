"""What the support sets say about the classes (Ahmad and Dey, section 3.3)."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, groupby

import numpy as np
import polars as pl

from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, Codes, split_codes
from rsql.papers.significance.cautions import name_of
from rsql.papers.significance.scores import Scores

MOST_VALUES = 8
MOST_COMPARED = 500


def rules(scored: Scores, chosen: Sequence[int]) -> pl.DataFrame:
    classes = scored.counts.classes
    conditions: list[list[str]] = [[] for _ in range(len(classes))]
    for index in chosen:
        subset = tuple(attribute.rounded() for attribute in scored.counts.subsets[index])
        occurring = np.unique(scored.counts.cells[index].values)
        by_class = scored.support_of(index).group_by("class", maintain_order=True).agg("value")
        for t, values in by_class.rows():
            conditions[t].append(_condition(subset, np.array(values), occurring))
    texts = [" and ".join(each) or None for each in conditions]
    listed = pl.Series("conditions", conditions, pl.List(pl.String))
    return pl.DataFrame([classes.values, pl.Series("rule", texts, pl.String), listed])


def _condition(subset: AttributeSet, values: Codes, occurring: Codes) -> str:
    if len(subset) > 1:
        members = zip(*(codes.tolist() for codes in split_codes(subset, values)), strict=True)
        shown = [f"({', '.join(map(_label, subset, codes))})" for codes in members]
        return f"({', '.join(a.name for a in subset)}) in {_braces(shown)}"
    (attribute,) = subset
    name = attribute.name
    if attribute.edges is None:
        shown = [_label(attribute, code) for code in values.tolist()]
        return f"{name} is {shown[0]}" if len(shown) == 1 else f"{name} in {_braces(shown)}"
    apart = values[~attribute.is_ordinary[values]].tolist()
    parts = [f"{name} is {_label(attribute, code)}" for code in apart]
    # A bin that no training row fell into does not break a range.
    bins = occurring[attribute.is_ordinary[occurring]].tolist()
    for is_inside, run in groupby(bins, set(values.tolist()).__contains__):
        if is_inside:
            codes = list(run)
            parts.append(_range(attribute, codes[0], codes[-1]))
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


def _range(attribute: Attribute, first: int, last: int) -> str:
    name, label = attribute.name, attribute.column.label
    low, high = float(attribute.bounds[0][first]), float(attribute.bounds[1][last])
    if low == -np.inf:
        return f"{name} is present" if high == np.inf else f"{name} < {label(high)}"
    if high == np.inf:
        return f"{name} >= {label(low)}"
    return f"{label(low)} <= {name} < {label(high)}"


def _label(attribute: Attribute, code: int) -> str:
    return "missing" if code == MISSING else str(attribute.labels[code])


def _braces(shown: list[str]) -> str:
    more = [f"{len(shown) - MOST_VALUES:,} more"] if len(shown) > MOST_VALUES else []
    return "{" + ", ".join([*shown[:MOST_VALUES], *more]) + "}"


def confusable_classes(scored: Scores, chosen: Sequence[int], bar: float) -> pl.DataFrame:
    classes = scored.counts.classes
    similarity = np.zeros((len(classes), len(classes)))
    for index in chosen:
        support = scored.support_of(index)
        _, values = np.unique(support["value"].to_numpy(), return_inverse=True)
        member = np.zeros((values.max(initial=0) + 1, len(classes)), np.float32)
        member[values, support["class"].to_numpy()] = 1
        both = (member.T @ member).astype(np.float64)
        either = both.diagonal()[:, None] + both.diagonal() - both
        similarity += np.where(either > 0, both / np.maximum(either, 1), 1) / len(chosen)
    first, second = np.triu_indices(len(classes), 1)
    pairs = {
        "class": classes.values.gather(first),
        "second_class": classes.values.gather(second),
        "similarity": similarity[first, second],
    }
    return _nearest(pl.DataFrame(pairs), bar)


def similar_attributes(scored: Scores, chosen: Sequence[int], bar: float) -> pl.DataFrame:
    splits = {}
    for index in sorted(chosen[:MOST_COMPARED]):
        by_value = defaultdict(list)
        for value, t in scored.support_of(index).select("value", "class").rows():
            by_value[value].append(t)
        splits[name_of(scored.counts.subsets[index])] = set(map(frozenset, by_value.values()))
    pairs = [
        (first, second, len(own & other) / max(len(own | other), 1))
        for (first, own), (second, other) in combinations(splits.items(), 2)
    ]
    schema = {"attribute": pl.String(), "second_attribute": pl.String(), "similarity": pl.Float64()}
    return _nearest(pl.DataFrame(pairs, pl.Schema(schema), orient="row"), bar)


def _nearest(pairs: pl.DataFrame, bar: float) -> pl.DataFrame:
    near = pairs.filter(pl.col("similarity") >= bar - 1e-12)
    return near.sort(pl.col("similarity").round(12), descending=True, maintain_order=True)
