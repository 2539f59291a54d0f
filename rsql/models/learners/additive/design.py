"""A sample as the additive model sees it: each attribute's cells, and the target as a loss."""

import numpy as np

from rsql.backends.memory.backend import InMemoryBackend
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, as_doubles
from rsql.encoding.classes import Classes, Measure
from rsql.encoding.edges import Binning
from rsql.models.learners.additive import response
from rsql.models.learners.additive.axes import Axis
from rsql.models.learners.additive.response import Response

MOST_BINS = 64


def axes_of(training: TrainingSet, rows: InMemoryBackend, binning: Binning) -> list[Axis]:
    outputs, axes = 1 if training.classes.bins else len(training.classes), []
    bins = min(MOST_BINS, max(8, 8 * MOST_BINS // outputs))  # each output has its own solve
    for attribute, cells in zip(training.attributes, training.counts.cells, strict=True):
        if binning.may_cut(attribute.column) and not _stays_symbolic(attribute):
            own = None if attribute.name in binning.given else bins
            axes.append(Axis.of_bins(attribute, cells.values[0] == MISSING, rows, own))
        else:
            axes.append(Axis.of_symbols(attribute, np.unique(cells.values), rows))
    return axes


def _stays_symbolic(attribute: Attribute) -> bool:
    """A flag, or long codes that would merge as doubles."""
    symbols = attribute.symbols
    is_cuttable = len(symbols) > 2 and len(np.unique(as_doubles(symbols))) == len(symbols)
    return attribute.edges is None and not is_cuttable


def responses_of(
    classes: Classes, measure: Measure | None, rows: InMemoryBackend, link: str
) -> list[Response]:
    """One for classes, and for a number one for each link that is to be tried."""
    if measure is None:
        return [response.of_classes(classes, rows)]
    links = ["identity", "log"] if link == "auto" else [link]
    if not as_doubles(rows.values(measure.column)).any():  # a fold may hold only zeros
        links = ["identity"]
    return [response.of_numbers(measure, each, classes, rows) for each in links]
