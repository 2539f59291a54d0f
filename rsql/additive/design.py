"""A sample as the additive model sees it: each attribute's cells, and the target as a loss."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rsql.additive import response
from rsql.additive.axes import Axis
from rsql.additive.response import Response
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import (
    MISSING,
    Attribute,
    AttributeSet,
    Codes,
    Edges,
    Floats,
    as_doubles,
)
from rsql.encoding.columns import Kind
from rsql.encoding.edges import Binning, even_edges, round_edges
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.memory import FEWER_VALUES

MOST_BINS = 64
# Of so many attributes. The shapes of one take 100 kB.
KEPT_SHAPES = 100


def outputs_of(classes: Classes) -> int:
    """The scores that a model gives a row."""
    return 1 if classes.bins else len(classes)


def require_room(dataset: Dataset, rows: int, attributes: AttributeSet, fits: int = 1) -> None:
    """For one fit under way, and the terms of so many that are kept."""
    outputs = outputs_of(dataset.classes)
    cells = outputs * sum(attribute.size for attribute in attributes)
    size = 56 * rows * outputs + (64 + 16 * fits) * cells
    dataset.require_room(size, "the additive model", f"use fewer classes, or {FEWER_VALUES}")


def axes_of(
    training: TrainingSet,
    rows: Rows,
    binning: Binning,
    directions: Mapping[str, int] | None = None,
    *,
    are_round: bool = False,
) -> list[Axis]:
    axes: list[Axis] = []
    outputs = outputs_of(training.classes)
    bins = min(MOST_BINS, max(8, 8 * MOST_BINS // outputs))  # each output has its own solve
    for attribute, cells in zip(training.attributes, training.counts.cells, strict=True):
        direction = (directions or {}).get(attribute.name)
        # As a symbol, a number that training did not see could go against a direction.
        is_held = direction is not None
        if binning.may_cut(attribute.column) and (is_held or not _stays_symbolic(attribute)):
            cut = partial(_edges, bins=bins, round_as=attribute.column.kind if are_round else None)
            own = None if attribute.name in binning.given else cut
            axis = Axis.of_bins(attribute, cells.values[0] == MISSING, rows, own)
        else:
            axis = Axis.of_symbols(attribute, np.unique(cells.values), rows)
        axes.append(replace(axis, direction=direction or 0, keeps_shapes=len(axes) < KEPT_SHAPES))
    return axes


def _edges(distinct: Floats, counts: Codes, bins: int, round_as: Kind | None) -> Edges:
    edges = even_edges(distinct, counts, bins)
    return round_edges(edges, distinct, counts, round_as) if round_as and edges else edges


def _stays_symbolic(attribute: Attribute) -> bool:
    """A flag, or long codes that would merge as doubles."""
    symbols = attribute.symbols
    is_cuttable = len(symbols) > 2 and len(np.unique(as_doubles(symbols))) == len(symbols)
    return attribute.edges is None and not is_cuttable


def responses_of(
    classes: Classes,
    measure: Measure | None,
    rows: Rows,
    link: str,
    factors: Floats | float = 1,
) -> list[Response]:
    """One for classes, and for a number one for each link that is to be tried. `factors` are
    the rows' sample weights."""
    if measure is None:
        return [response.of_classes(classes, rows, factors)]
    links = ["identity", "log"] if link == "auto" else [link]
    if not (as_doubles(rows.values(measure.column)) * factors).any():  # a fold may hold only zeros
        links = ["identity"]
    return [response.of_numbers(measure, each, classes, rows, factors) for each in links]
