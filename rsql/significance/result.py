"""The result of `DecisionTable.significance`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql.significance import knowledge
from rsql.significance.cautions import selection_cautions
from rsql.significance.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Significance(Shown):
    """How strongly each attribute goes with the class.

    `scores` has a row for each attribute, best first. `selected` names those that pass the paper's
    rule, in column order; with pairs, each is a tuple of two names.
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
        """For each `class`, the values of the selected attributes that favour it: as one readable
        `rule`, and as a list of its `conditions`."""
        return knowledge.rules(self._scored, self._chosen)

    def confusable_classes(self, *, min_similarity: float = 0.7) -> pl.DataFrame:
        """Pairs of classes whose support sets (nearly) coincide, and which will be confused.

        `similarity` is the share of the values that support either class which support both,
        averaged over the selected attributes.
        """
        bar = checks.number("min_similarity", min_similarity, 0, 1)
        return knowledge.confusable_classes(self._scored, self._chosen, bar)

    def similar_attributes(self, *, min_similarity: float = 0.7) -> pl.DataFrame:
        """Pairs of selected attributes whose support sets split the classes alike.

        `similarity` is the share of the two attributes' support sets, as sets of classes, that
        both have. With two classes all attributes split alike: use `shortlist` to find overlap.
        """
        bar = checks.number("min_similarity", min_similarity, 0, 1)
        return knowledge.similar_attributes(self._scored, self._chosen, bar)

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = f"Significance: {len(self.selected):,} of {len(self.scores):,} selected"
        return title, self.scores, ".selected, .support_sets, .rules()"


def significance_of(scored: Scores, rank_by: str, notes: Sequence[str] = ()) -> Significance:
    order, chosen = scored.order(rank_by), scored.selected(rank_by)
    table = scored.table.with_columns(
        subset=pl.int_range(pl.len()), selected=pl.int_range(pl.len()).is_in(chosen)
    )
    names = [tuple(a.name for a in scored.counts.subsets[index]) for index in chosen]
    return Significance(
        scored.counts.describe(table[order]),
        [each if len(each) > 1 else each[0] for each in names],
        [*notes, *selection_cautions(scored, chosen)],
        scored,
        table[order].filter("selected")["subset"].to_list(),
    )
