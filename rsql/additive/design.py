"""A sample as the solver sees it: each attribute's cells, and the target as a loss, with the way
back from that loss's scores to a model's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from rsql.additive.axes import Axis
from rsql.additive.evidence import TINY
from rsql.additive.settings import Settings
from rsql.data.dataset import Dataset
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import Binning, even_edges, round_edges
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.errors import RsqlError, plural
from rsql.scoring.families import FOR_NUMBERS, Binomial, Family, Multinomial
from rsql.scoring.form import NEVER, AdditiveForm
from rsql.scoring.routes import Term
from rsql.stats.counts import Moment

# A row of this weight is scored as the fit goes, and teaches it nothing.
VANISHING = 1e-12
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Loss:
    """`outcomes` is outputs by rows: 1 or 0 for a class, or a number of about unit size. Scores,
    gradients and curvatures have that shape too."""

    family: Family
    outcomes: Floats
    weights: Floats

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.outcomes @ self.weights / self.weights.sum())

    def total(self, scores: Floats) -> float:
        return float(self.family.loss(self.outcomes, scores) @ self.weights)

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted gradient, downhill, and its curvature."""
        gradients, curvatures = self.family.derivatives(self.outcomes, self.family.means(scores))
        if not self._is_unweighted:
            gradients *= self.weights
            curvatures *= self.weights
        if (stiffness := self.family.stiffness(len(scores))) != 1:
            curvatures *= stiffness
        return gradients, curvatures

    @cached_property
    def _is_unweighted(self) -> bool:
        return bool((self.weights == 1).all())

    def dispersion(self, gradients: Floats, curvatures: Floats, residual_share: float) -> float:
        """Pearson's estimate. The fit has left that share of the degrees of freedom."""
        squares = (gradients**2 / self.weights).sum()
        return max(float(squares / curvatures.sum() / residual_share), 1e-8)

    def dispersion_along(self, moves: Floats, gradients: Floats, curvatures: Floats) -> float:
        """The same, with each row counted by the square of its move: a sandwich estimate."""
        squares = np.vdot(moves**2, gradients**2 / self.weights)
        return float(squares / (np.vdot(moves**2, curvatures) + TINY))


@dataclass(frozen=True, eq=False)
class Response:
    """A model's score is its `offsets`, plus, in its `columns`, the loss's outputs times `unit`.

    `scale` is what the target was divided by.
    """

    target: Classes | Measure
    loss: Loss
    columns: Codes
    offsets: Floats
    scale: float = 1.0

    @property
    def unit(self) -> float:
        return 1.0 if self.loss.family.link.multiplies else self.scale

    def form(self, constant: Floats, terms: Sequence[Term] = ()) -> AdditiveForm:
        constants = self.offsets + self.as_contributions(constant[:, None])[0]
        return AdditiveForm(self.target, constants, terms, self.loss.family.link)

    def as_contributions(self, values: Floats) -> Floats:
        """Outputs by cells become cells by the model's columns."""
        table = np.zeros((values.shape[1], len(self.offsets)))
        table[:, self.columns] = values.T * self.unit
        return table

    def only(self, trains: NDArray[np.bool_]) -> Response:
        """The same response, of which only these rows are learnt from."""
        weights = self.loss.weights * np.where(trains, 1, VANISHING)
        return replace(self, loss=replace(self.loss, weights=weights))

    def cautions(self, settings: Settings) -> list[str]:
        weights = self.loss.weights
        if isinstance(self.target, Classes) or len(weights) < settings.fewest_rows_for_outliers:
            return []
        held = np.cumsum(np.sort(weights * (self.loss.outcomes[0] - self.loss.mean) ** 2)[::-1])
        count = int(np.searchsorted(held, held[-1] / 2)) + 1
        if not held[-1] or count > max(1, settings.outlying_share * len(weights)):
            return []
        return [
            f"{held[count - 1] / held[-1]:.0%} of the variance of {self.target.column.name!r} "
            f"comes from {plural(count, 'row')} in {len(weights):,}, which can hide what tells the "
            "rest. Check its extreme values, or predict its logarithm."
        ]


def of_classes(classes: Classes, rows: Rows, factors: Floats | float) -> Response:
    """Taking more of a rare class moves only the constants of a softmax, by the log of its rate."""
    present = np.flatnonzero(rows.class_counts)
    offsets = np.full(len(classes), NEVER)
    rates = np.log(classes.counts[present] / rows.class_counts[present])
    offsets[present] = rates - rates[0]
    columns = present[1:] if len(present) <= 2 else present
    outcomes = (rows.labels == columns[:, None]).astype(np.float64)
    weights = rows.weights.astype(np.float64) * np.maximum(factors, VANISHING)
    family = Binomial() if len(present) <= 2 else Multinomial()
    return Response(classes, Loss(family, outcomes, weights), columns, offsets)


def of_numbers(
    measure: Measure, family: Family, classes: Classes, rows: Rows, factors: Floats | float
) -> Response:
    """Rows are weighted back to the table's `classes`, then scaled so that the evidence counts the
    sample's rows and not the table's."""
    rates = (classes.counts / rows.class_counts.clip(1))[rows.labels]
    weights = rows.weights * rates * (rows.weights @ rates) / (rows.weights @ rates**2)
    weights *= np.maximum(factors, VANISHING)
    values = as_doubles(rows.values(measure.column))
    mean = float(np.average(values, weights=weights))
    first = np.zeros(1, np.int64)
    offsets = family.link.score(np.array([mean]))
    if family.link.multiplies:
        return Response(measure, Loss(family, values[None] / mean, weights), first, offsets, mean)
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) or 1.0
    loss = Loss(family, (values[None] - mean) / spread, weights)
    return Response(measure, loss, first, offsets, spread)


@dataclass(frozen=True)
class Weighting:
    """A sample weight, as the fit uses it.

    `classes` have their weights. Times `scale`, which is Σw/Σw², the weights add up to Kish's
    effective number of rows, so that the evidence does not grow with their unit.
    """

    column: Column | None
    classes: Classes
    scale: float = 1.0
    mean: float = 1.0

    @staticmethod
    def of(column: Column | None, training: TrainingSet) -> Weighting:
        classes = training.classes
        if column is None:
            return Weighting(None, classes)
        moments = [Moment(column), Moment(column, 2)]
        (sums,) = training.aggregate([()], ["class"], moments)
        total, squares = sums.totals.sum(axis=0).tolist()
        by_class = np.bincount(sums.classes, sums.totals[:, 0], len(classes))
        if not squares or not (classes.bins or by_class[classes.counts > 0].all()):
            lacking = f" of the class {classes.labels[by_class.argmin()]!r}" if squares else ""
            raise RsqlError(
                f"Every training row{lacking} has a {column.name!r} of 0, so nothing can be learnt "
                "from them. Give some of them a sample_weight above 0, or drop them."
            )
        mean = total / classes.n_rows
        return Weighting(column, replace(classes, weights=by_class / mean), total / squares, mean)

    def factors(self, rows: Rows) -> Floats | float:
        return as_doubles(rows.values(self.column)) * self.scale if self.column else 1.0

    def measure(self, target: Column, training: TrainingSet) -> Measure:
        summand, n_rows = Moment(target, factor=self.column), self.classes.n_rows
        (sums,) = training.aggregate([()], (), [summand])
        return Measure(target, sums.totals.item() / self.mean / n_rows, n_rows)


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
        responses = [of_classes(weighting.classes, rows, factors)]
    else:
        # A multiplier cannot give a negative mean, nor fit a fold that holds only zeros.
        is_positive = (as_doubles(rows.values(measure.column)) * factors).any()
        families = [x for name, x in FOR_NUMBERS.items() if link in (name, "auto")]
        if dataset.target_has_negatives or not is_positive:
            families = [x for x in FOR_NUMBERS.values() if not x.link.multiplies]
        responses = [
            of_numbers(measure, each, weighting.classes, rows, factors) for each in families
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
