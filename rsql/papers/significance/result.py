"""The result of `significance`: the scores, the support sets, the knowledge that they hold, and
what may mislead in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, groupby
from typing import Any

import numpy as np
import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql.encoding.attribute import MISSING, Attribute, AttributeSet, Codes, Floats, split_codes
from rsql.errors import listing, plural
from rsql.notes import Note
from rsql.papers.significance.scores import Scores, score
from rsql.stats.blocks import EquivalenceClassCounts, block_sizes, prior_log_loss
from rsql.stats.counts import Cells, Counts

NEAR_CHANCE = 0.1
CROWDED_BIN = 0.9
GIVES_AWAY = 0.8
# A value is rare with up to so many rows. Twice as many are a handful, if the table is far larger.
RARE_ROWS = 5
HANDFUL_SHARE = 0.02
MANY_PAIRS = 10
MOST_VALUES = 8
MOST_COMPARED = 500


def name_of(subset: AttributeSet) -> str:
    return " + ".join(attribute.name for attribute in subset)


def _note(names: Sequence[str], text: str) -> list[str]:
    return [f"{listing(names, 5)}: {text}"] if names else []


def table_cautions(counts: Counts) -> list[str]:
    return [*bin_cautions(counts), *leak_notes(giveaways(counts), counts)]


def bin_cautions(counts: Counts) -> list[str]:
    crowded = []
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        sizes = block_sizes(cells)[cells.values != MISSING]
        if attribute.edges and sizes.max(initial=0) > CROWDED_BIN * counts.classes.n_rows:
            crowded.append(attribute.name)
    return _note(crowded, "one bin holds over 90% of the rows, so the bins say little.")


def giveaways(counts: Counts) -> list[str]:
    most = (1 - GIVES_AWAY) * prior_log_loss(counts.classes)
    return [
        name_of(subset)
        for subset, cells in zip(counts.subsets, counts.cells, strict=True)
        if EquivalenceClassCounts.of_cells(cells).leave_one_out_log_loss(counts.classes) <= most
    ]


def leak_notes(names: Sequence[str], counts: Counts) -> list[str]:
    of = "target" if counts.classes.bins else "class"
    return _note(names, f"alone, this nearly gives the {of} away. Is it known before the outcome?")


def selection_cautions(scores: Scores, selected: Sequence[int]) -> list[str]:
    if not selected:
        return []
    counts = scores.counts.only(selected)
    names = np.array([name_of(subset) for subset in counts.subsets], object)
    table = scores.table[list(selected)]
    significance = table["significance"].to_numpy()
    is_lucky = table["adjusted"].to_numpy() < NEAR_CHANCE * significance + 1e-12
    present = counts.without_missing()
    rows, n_rows = np.array([cells.counts.sum() for cells in present.cells]), counts.classes.n_rows
    notes = _note(names[is_lucky].tolist(), "selected, but scores little above chance.")
    notes += _note(names[2 * rows < n_rows].tolist(), "selected, but mostly missing.")
    notes += [*_resting_on_few_rows(counts, significance), *_counted_often(counts.subsets)]
    if (rows < n_rows).any():
        owed = 2 * score(present).table["significance"].to_numpy() < significance
        notes += _note(names[owed].tolist(), "the score comes mostly from which rows are missing.")
    return notes


def _counted_often(subsets: Sequence[AttributeSet]) -> list[str]:
    """A strong attribute lifts every pair that it is in."""
    ((name, count),) = Counter(each.name for subset in subsets for each in subset).most_common(1)
    if count < MANY_PAIRS or 2 * count <= len(subsets):
        return []
    return _note(
        [name],
        f"in {count:,} of the {len(subsets):,} selected pairs, so it counts that many times. To "
        "pair the leading attributes evenly, name them in fit's attributes.",
    )


def _resting_on_few_rows(counts: Counts, significance: Floats) -> list[str]:
    """Those that lose half of their score without a handful of rows of rare values."""
    handful = min(2 * RARE_ROWS, HANDFUL_SHARE * counts.classes.n_rows)
    names: dict[int, list[str]] = {}
    for index, cells in enumerate(counts.cells):
        is_rare = block_sizes(cells) <= RARE_ROWS
        if 0 < (rows := int(cells.counts[is_rare].sum())) <= handful:
            common = Cells(*(part[~is_rare] for part in cells))
            rest = replace(counts.only([index]), cells=[common])
            if 2 * score(rest).table["significance"].item() < significance[index]:
                names.setdefault(rows, []).append(name_of(counts.subsets[index]))
    text = "selected, but the score rests on {}. Importance allows for that."
    return [
        note
        for rows, each in sorted(names.items())
        for note in _note(each, text.format("one row" if rows == 1 else plural(rows, "row")))
    ]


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


@dataclass(frozen=True, eq=False, repr=False)
class Significance(Shown):
    """How strongly each attribute goes with the class.

    With `pairs=True`, both frames gain `second_attribute`, and `support_sets` also `second_value`,
    `second_low` and `second_high`.

    Attributes
    ----------
    scores : polars.DataFrame
        Best first: `attribute, significance, attribute_to_class, class_to_attribute, adjusted,
        selected`.
    selected : list
        The names that pass the paper's bar, in column order. With pairs, tuples of two names.
    support_sets : polars.DataFrame
        `attribute, value, low, high, class, probability, discriminating_power`, for each value and
        each class that it makes likelier.
    notes : list of str
        What may mislead in the scores.
    """

    scores: pl.DataFrame
    selected: list[Any]
    notes: list[str]
    _scored: Scores = field(repr=False)
    _chosen: Sequence[int] = field(repr=False)

    @cached_property
    def support_sets(self) -> pl.DataFrame:
        """A row for each value and each class that it makes likelier: P(t|v) > P(t|¬v)."""
        return self._scored.counts.describe(self._scored.support)

    def rules(self) -> pl.DataFrame:
        """Say which values of the selected attributes favour each class.

        Returns
        -------
        polars.DataFrame
            `class`, one readable `rule`, and the list of its `conditions`. Edges are rounded.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
        >>> rsql.table(frame, "y").significance().rules().select("class", "rule").rows()
        [('a', 'x is red'), ('b', 'x is blue')]
        """
        return rules(self._scored, self._chosen)

    def confusable_classes(self, *, min_similarity: float = 0.7) -> pl.DataFrame:
        """Find the classes whose support sets (nearly) coincide, and which will be confused.

        Parameters
        ----------
        min_similarity : float, default 0.7
            The least similarity listed, from 0 to 1.

        Returns
        -------
        polars.DataFrame
            `class, second_class, similarity`, nearest first. `similarity` is the share of the
            values that support either class which support both, averaged over the selected
            attributes.
        """
        bar = checks.number("min_similarity", min_similarity, 0, 1)
        return confusable_classes(self._scored, self._chosen, bar)

    def similar_attributes(self, *, min_similarity: float = 0.7) -> pl.DataFrame:
        """Find the selected attributes whose support sets split the classes alike.

        With two classes all attributes split alike: use `shortlist` to find overlap.

        Parameters
        ----------
        min_similarity : float, default 0.7
            The least similarity listed, from 0 to 1.

        Returns
        -------
        polars.DataFrame
            `attribute, second_attribute, similarity`, nearest first. `similarity` is the share of
            the two attributes' support sets, as sets of classes, that both have.
        """
        bar = checks.number("min_similarity", min_similarity, 0, 1)
        return similar_attributes(self._scored, self._chosen, bar)

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = f"Significance: {len(self.selected):,} of {len(self.scores):,} selected"
        return title, self.scores, ".selected, .support_sets, .rules()"


def significance_of(scored: Scores, rank_by: str, notes: Sequence[Note] = ()) -> Significance:
    order, chosen = scored.order(rank_by), scored.selected(rank_by)
    subset = pl.int_range(pl.len())
    table = scored.table.with_columns(subset=subset, selected=subset.is_in(chosen))[order]
    names = [tuple(a.name for a in scored.counts.subsets[index]) for index in chosen]
    return Significance(
        scored.counts.describe(table),
        [each if len(each) > 1 else each[0] for each in names],
        [*map(str, notes), *selection_cautions(scored, chosen)],
        scored,
        table.filter("selected")["subset"].to_list(),
    )
