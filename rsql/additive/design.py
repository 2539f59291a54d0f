"""A sample as the solver sees it: each attribute's cells, and the target as a loss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsql.additive import response
from rsql.additive.axes import Axis
from rsql.additive.response import Response, Weighting
from rsql.additive.settings import Settings
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats, as_doubles
from rsql.encoding.columns import Kind
from rsql.encoding.edges import Binning, even_edges, round_edges
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.scoring.families import FOR_NUMBERS

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Design:
    """`rows` are fitted, and `teaches` marks those that are learnt from.

    Cells are counted on the `table`. It is these same rows, unless they are a sample that passes
    over the whole table are to follow. The solver takes the one of the `responses` that predicts
    best.
    """

    rows: Rows
    teaches: Mask
    table: TrainingSet
    weighting: Weighting
    axes: Sequence[Axis]
    responses: Sequence[Response]
    is_sample: bool = False

    def only(self, trains: Mask) -> Design:
        responses = [each.only(trains) for each in self.responses]
        return replace(self, teaches=self.teaches & trains, responses=responses)


def outputs_of(classes: Classes) -> int:
    """How many scores a model gives a row."""
    return 1 if classes.bins else len(classes)


def design_of(
    dataset: Dataset,
    table: TrainingSet,
    rows: Rows,
    weighting: Weighting,
    measure: Measure | None,
    settings: Settings,
    link: str = "auto",
    directions: Mapping[str, int] | None = None,
) -> Design:
    factors = weighting.factors(rows)
    teaches = np.broadcast_to(np.greater(factors, 0), len(rows))
    # A row of no weight must not place an edge.
    counted = replace(rows, weights=rows.weights * teaches)
    axes = _axes(table, counted, dataset.choices.binning, directions or {}, settings)
    if measure is None:
        responses = [response.of_classes(weighting.classes, rows, factors)]
    else:
        # A multiplier cannot give a negative mean, nor fit a fold that holds only zeros.
        is_positive = (as_doubles(rows.values(measure.column)) * factors).any()
        families = [x for name, x in FOR_NUMBERS.items() if link in (name, "auto")]
        if dataset.target_has_negatives or not is_positive:
            families = [x for x in FOR_NUMBERS.values() if not x.link.multiplies]
        responses = [
            response.of_numbers(measure, each, weighting.classes, rows, factors)
            for each in families
        ]
    return Design(rows, teaches, table, weighting, axes, responses)


def _axes(
    table: TrainingSet,
    rows: Rows,
    binning: Binning,
    directions: Mapping[str, int],
    settings: Settings,
) -> list[Axis]:
    affordable = settings.bins_of_all_outputs // outputs_of(table.classes)
    bins = min(settings.most_bins, max(settings.fewest_bins, affordable))
    axes: list[Axis] = []
    for attribute, cells in zip(table.attributes, table.counts.cells, strict=True):
        # As a symbol, a number that training did not see could go against a direction.
        is_held = attribute.name in directions
        if binning.may_cut(attribute.column) and (is_held or not _stays_symbolic(attribute)):
            round_as = None if settings.max_bins is None else attribute.column.kind
            cut = partial(_edges, bins=bins, round_as=round_as)
            own = None if attribute.name in binning.given else cut
            axis = Axis.of_bins(attribute, cells.values[0] == MISSING, rows, own, settings)
        else:
            axis = Axis.of_symbols(attribute, np.unique(cells.values), rows, settings)
        direction, is_cached = directions.get(attribute.name, 0), len(axes) < settings.cached_bases
        axes.append(replace(axis, direction=direction, keeps_shapes=is_cached))
    return axes


def _edges(distinct: Floats, counts: Codes, bins: int, round_as: Kind | None) -> Edges:
    edges = even_edges(distinct, counts, bins)
    return round_edges(edges, distinct, counts, round_as) if round_as and edges else edges


def _stays_symbolic(attribute: Attribute) -> bool:
    """A flag has no use for bins, and long codes would merge as doubles."""
    symbols = attribute.symbols
    is_cuttable = len(symbols) > 2 and len(np.unique(as_doubles(symbols))) == len(symbols)
    return attribute.edges is None and not is_cuttable
