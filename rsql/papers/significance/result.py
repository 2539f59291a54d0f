"""The result of `DecisionTable.significance`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql.notes import Note
from rsql.papers.significance import knowledge
from rsql.papers.significance.cautions import selection_cautions
from rsql.papers.significance.scores import Scores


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
        return knowledge.rules(self._scored, self._chosen)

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
        return knowledge.confusable_classes(self._scored, self._chosen, bar)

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
        return knowledge.similar_attributes(self._scored, self._chosen, bar)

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
