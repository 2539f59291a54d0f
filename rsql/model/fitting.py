"""One fit of a whole table, from the options of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rsql.data.dataset import Dataset
from rsql.errors import RsqlError
from rsql.model.fitted import Fitted, learner_for, learner_name
from rsql.model.record import Record, record_of
from rsql.model.template import options_like
from rsql.notes import Note
from rsql.validation.ranges import held_out_ranges


def resolved(dataset: Dataset, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as a learner takes them."""
    is_refit = name == "additive" and options["like"]
    return options_like(options["like"], dataset, options) if is_refit else dict(options)


def fitted(
    dataset: Dataset,
    asked: str,
    options: Mapping[str, Any],
    seed: int,
    notes: Sequence[Note],
    intervals: bool,
    given: Record,
) -> Fitted:
    """The options that were `given` go in its record."""
    if intervals and not dataset.target.is_number:
        raise RsqlError(
            "intervals are for a number, and the target holds classes. Leave them out, or open the "
            "table with task='regression'."
        )
    name, chosen = learner_name(dataset, asked, options)
    options = resolved(dataset, name, options)
    learner = learner_for(dataset, name, options, seed)
    fit = learner.fit(dataset.training_set())
    if intervals:
        link = fit.model.link
        again = partial(learner_for, name=name, options={**options, "link": link.name}, seed=seed)
        ranges = held_out_ranges(dataset, again, seed, multiply=link.multiplies)
        fit = replace(fit, model=replace(fit.model, ranges=ranges))
    evidence = [*dataset.timing.notes, *dataset.evidence_notes] if name == "additive" else []
    fit = replace(fit, notes=[*chosen, *notes, *evidence, *fit.notes])
    return replace(
        Fitted.of(dataset, name, learner.costs, fit), record=record_of(dataset, given, fit)
    )
