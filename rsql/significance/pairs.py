"""Pairs of attributes, each scored as one attribute (Ahmad and Dey, section 5.2)."""

from collections.abc import Callable, Sequence
from itertools import combinations

from rsql import limits
from rsql.encoding.attribute import AttributeSet
from rsql.errors import RsqlError
from rsql.significance.scores import score
from rsql.stats.counts import Cells, Counts


def count_pairs(
    singles: Counts, count: Callable[[Sequence[AttributeSet]], list[Cells]], notes: list[str]
) -> Counts:
    attributes = [attribute for (attribute,) in singles.subsets]
    if len(attributes) < 2:
        raise RsqlError("pairs=True needs at least two attributes. Leave it out, or add columns.")
    if len(attributes) > limits.PAIRED_ATTRIBUTES:
        leading = sorted(score(singles).order("adjusted")[: limits.PAIRED_ATTRIBUTES])
        notes.append(
            f"Only the {len(leading)} leading attributes of {len(attributes):,} were paired, "
            "by adjusted significance."
        )
        attributes = [attributes[index] for index in leading]
    pairs = list(combinations(attributes, 2))
    return Counts(pairs, count(pairs), singles.classes).bounded()
