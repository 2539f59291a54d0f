"""The summaries that are worth computing for all the rows of a large table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rsql._util import checks
from rsql.additive.learner import AdditiveLearner
from rsql.data.dataset import Dataset
from rsql.notes import Note, NoteKind

if TYPE_CHECKING:
    from rsql.data.joined import JoinedTable

CHOSEN_ON_A_SAMPLE = Note(
    NoteKind.SAMPLED, "The summaries were chosen on a sample, and then computed for all the rows."
)


def narrowed_for_fit(joined: JoinedTable, options: Mapping[str, Any], seed: int) -> Dataset:
    """A summary that an option names is kept in any case."""
    if not joined.is_large:
        return joined.whole
    known, choices = joined.whole.source.by_name, joined.whole.choices
    monotone = options["monotone"] if isinstance(options["monotone"], Mapping) else ()
    named = [
        *checks.names("attributes", options["attributes"], known),
        *checks.names("monotone", monotone, known),
        *checks.names("sample_weight", options["sample_weight"], known),
        *choices.binning.given,
        *(each.name for each in choices.candidates if each.summary and not each.is_aggregate),
    ]
    if options["attributes"] is None:
        sample = joined.sample(seed).weighted_by(options["sample_weight"])
        learner = AdditiveLearner(
            sample, link=options["link"], seed=seed, interactions=options["interactions"]
        )
        named += (each.name for each in learner.fit(sample.training_set()).model.sources)
    return joined.narrowed(named)
