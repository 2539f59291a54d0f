"""How the training rows were spread, which drift is measured against."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rsql.data.dataset import Dataset
from rsql.data.training import Fit
from rsql.encoding.attribute import Attribute, Codes, Edges, split_codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import coarser, even_edges
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.protocols import Backend
from rsql.scoring.form import AdditiveForm, ScoreBins

GROUPS = 10
RARE_PERCENT = 1
# With more terms times classes, scoring a large table would cost more than fitting did.
MOST_LOOKUPS = 1_000


@dataclass(frozen=True, eq=False)
class Baseline:
    """For each of a model's columns, an attribute whose codes are its groups, and their `rows`.
    A binned attribute has its least and greatest value in `ranges`. The score's groups are those of
    `ScoreBins`; a model that was fitted in SQL may lack them.

    New rows are meant to be later than training. So each of the `clocks` has one bin, and its range
    runs on to its horizon.
    """

    attributes: Sequence[Attribute]
    rows: Sequence[Codes]
    ranges: Mapping[str, tuple[float, float]]
    score_edges: Edges | None
    score_rows: Codes | None
    clocks: Collection[str] = ()

    @staticmethod
    def of(dataset: Dataset, fit: Fit[AdditiveForm]) -> Baseline:
        form, every_row = fit.model, fit.every_row
        grouped = [
            _groups(*_finest(dataset, form, column), 1 if column.name in fit.spans else GROUPS)
            for column in form.columns
        ]
        with dataset.progress.step("Counting the scores"):
            backend = dataset.backend if every_row is None else MemoryBackend(every_row)
            score = _score_groups(backend, ScoreBins.of(form))
            binned = [each.column for each, _ in grouped if each.edges is not None]
            found = backend.ranges(binned, dataset.choices.binning.special)
        ranges = {column.name: ends for column, ends in found.items()}
        for name, span in fit.spans.items():
            (low, high), own = sorted(span), ranges.get(name, span)
            ranges[name] = (
                (min(low, own[0]), high) if span[0] < span[1] else (low, max(high, own[1]))
            )
        attributes, rows = [each for each, _ in grouped], [rows for _, rows in grouped]
        return Baseline(attributes, rows, ranges, *score, list(fit.spans))


def _finest(dataset: Dataset, form: AdditiveForm, column: Column) -> tuple[Attribute, Codes]:
    """The column as the model reads it, with the rows of each code."""
    place, is_counted = dataset.positions.get(column.name, 0), column.name in dataset.positions
    terms = (term.stepped for term in form.terms_of(column))
    uses = [(a, t) for t in terms for a in t.attributes if a.column == column]
    attribute, term = max(uses, key=lambda use: (use[0].edges is not None, use[0].size))
    is_counted &= not column.reading and (
        dataset.attributes[place].edges is None or attribute is dataset.attributes[place]
    )
    if is_counted and (attribute.edges is None or attribute is dataset.attributes[place]):
        attribute, (codes, _, counts) = dataset.attributes[place], dataset.counts.cells[place]
    else:
        assert term.rows is not None
        codes = split_codes(term.attributes, term.values)[term.attributes.index(attribute)]
        counts = term.rows
    return attribute, np.bincount(codes, counts, attribute.size).astype(np.int64)


def _groups(fine: Attribute, rows: Codes, most: int) -> tuple[Attribute, Codes]:
    if fine.edges is None:
        return _joined(fine, rows, fine)
    joined = coarser(fine, rows[fine.is_ordinary], most) if most > 1 else replace(fine, edges=())
    return _joined(fine, rows, joined)


def are_small(attribute: Attribute, rows: Codes) -> NDArray[np.bool_]:
    """For each code, whether it is a label that has too few training rows to be watched alone."""
    is_rare = (100 * rows < RARE_PERCENT * rows.sum()) & attribute.is_ordinary
    return np.asarray(is_rare & (attribute.edges is None))


def pooled(attribute: Attribute, rows: Codes) -> tuple[Attribute, Codes]:
    """The small labels become one group."""
    if not attribute.is_plain:
        return attribute, rows
    labels = np.where(are_small(attribute, rows), 0, np.arange(attribute.size))
    return _joined(attribute, rows, attribute.grouped(labels[1:-1]))


def _joined(fine: Attribute, rows: Codes, grouped: Attribute) -> tuple[Attribute, Codes]:
    return grouped, np.bincount(fine.codes_in(grouped), rows, grouped.size).astype(np.int64)


def _score_groups(backend: Backend, bins: ScoreBins) -> tuple[Edges | None, Codes]:
    form = bins.form
    if len(form.terms) * len(form.constants) > MOST_LOOKUPS:
        sample = backend.sample(form.columns, 0)
        weights = np.rint(sample.weights * sample.sampling_rates).astype(np.int64)
        backend = MemoryBackend(replace(sample, weights=weights))
    found = backend.scorer.score_counts(bins)
    if bins.are_classes:
        return None, np.bincount(found.values, found.counts, len(form.constants)).astype(np.int64)
    starts, (low, step) = even_edges(found.values.astype(float), found.counts, GROUPS), bins.grid
    rows = np.bincount(np.searchsorted(starts, found.values, side="right"), found.counts)
    return tuple(low + start * step for start in starts), rows.astype(np.int64)
