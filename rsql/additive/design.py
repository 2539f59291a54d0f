"""A sample as the solver sees it: each attribute's cells, and the target as a loss, with the way
back from that loss's scores to a model's."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.discounts import Discounts
from rsql.additive.evidence import TINY
from rsql.additive.jumps import Jumps
from rsql.additive.settings import Settings
from rsql.additive.timeline import Timeline
from rsql.additive.weighting import Weighting
from rsql.data.dataset import Dataset
from rsql.data.dependence import Dependence
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import MISSING, Attribute, Codes, Edges, Floats, Mask, as_doubles
from rsql.encoding.columns import Column, Kind
from rsql.encoding.edges import Binning, even_edges, halfway, round_edges
from rsql.encoding.target import Classes, Measure
from rsql.engine.rows import Rows
from rsql.errors import RsqlError, plural
from rsql.scoring.families import FOR_NUMBERS, Binomial, Family, Multinomial
from rsql.scoring.form import NEVER, AdditiveForm
from rsql.scoring.routes import Term

# A row of this weight is scored as the fit goes, and teaches it nothing.
VANISHING = 1e-12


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

    `scale` is what the target was divided by. The `discounts` are for rows that hang together.
    """

    target: Classes | Measure
    loss: Loss
    columns: Codes
    offsets: Floats
    scale: float = 1.0
    discounts: Discounts = field(default_factory=Discounts)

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

    def only(self, trains: Mask) -> Response:
        """The same response, of which only these rows are learnt from."""
        weights = self.loss.weights * np.where(trains, 1, VANISHING)
        loss = replace(self.loss, weights=weights)
        return replace(self, loss=loss, discounts=self.discounts.weighted(weights))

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


def of_classes(classes: Classes, rows: Rows, factors: Floats) -> Response:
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
    measure: Measure, family: Family, classes: Classes, rows: Rows, factors: Floats
) -> Response:
    """Rows are weighted back to the table's `classes`, then scaled so that the evidence counts the
    sample's rows and not the table's. A rate weighs by its exposure, over the mean exposure."""
    rates = (classes.counts / rows.class_counts.clip(1))[rows.labels]
    weights = rows.weights * rates * (rows.weights @ rates) / (rows.weights @ rates**2)
    weights *= np.maximum(factors, VANISHING)
    exposures = rows.exposures(measure.exposure)
    values, usual = as_doubles(rows.values(measure.column)) / exposures, 1.0
    if measure.exposure:
        weights *= exposures / (usual := float(np.average(exposures, weights=weights)))
    mean = float(np.average(values, weights=weights))
    first = np.zeros(1, np.int64)
    offsets = family.link.score(np.array([mean]))
    if family.link.multiplies:
        loss = Loss(family, values[None] / mean, weights)
        return Response(measure, loss, first, offsets, mean * usual)
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) or 1.0
    loss = Loss(family, (values[None] - mean) / spread, weights)
    return Response(measure, loss, first, offsets, spread)


@dataclass(frozen=True, eq=False)
class Design:
    """`rows` are fitted, and `teaches` marks those that are learnt from.

    Cells are counted on the `table`. It is these same rows, unless they are a sample that passes
    over the whole table are to follow. The solver takes the one of the `responses` that predicts
    best. Rows that run over time have a `timeline`. Rows of one subject, or copies, share one of
    the `units`.
    """

    rows: Rows
    teaches: Mask
    table: TrainingSet
    weighting: Weighting
    axes: Sequence[Axis]
    responses: Sequence[Response]
    timeline: Timeline | None = None
    units: Codes | None = None
    is_sample: bool = False

    @property
    def clocks(self) -> Collection[Column]:
        return self.timeline.directions if self.timeline else ()

    def held_out(self, share: float, seed: int) -> Mask:
        """About this share of the rows that teach: the latest, or else random subjects or rows."""
        units = np.arange(len(self.rows)) if self.units is None else self.units
        places = np.random.default_rng(seed).random(units.max(initial=0) + 1)[units]
        if self.timeline:
            places = np.nan_to_num(self.timeline.dependence.times, nan=-1e300)
        return np.asarray(self.teaches & (places > np.quantile(places[self.teaches], 1 - share)))

    def only(self, trains: Mask) -> Design:
        responses = [each.only(trains) for each in self.responses]
        timeline = self.timeline and self.timeline.only(trains)
        return replace(self, teaches=self.teaches & trains, responses=responses, timeline=timeline)


def outputs_of(classes: Classes) -> int:
    """How many scores a model gives a row."""
    return 1 if classes.bins else len(classes)


def floor_of(dataset: Dataset, form: AdditiveForm) -> float | None:
    """A sum of terms can fall under 0, where no target does."""
    can_fall = form.link is not None and not form.link.multiplies
    return 0.0 if can_fall and not dataset.target_has_negatives else None


def design_of(
    dataset: Dataset,
    table: TrainingSet,
    rows: Rows,
    weighting: Weighting,
    measure: Measure | None,
    settings: Settings,
    link: str = "auto",
    directions: Mapping[str, int] | None = None,
    axes: Sequence[Axis] | None = None,
) -> Design:
    """Unless `axes` are given, each of the table's attributes gets one."""
    factors = weighting.factors(rows)
    if axes is None:
        jumps = Jumps.of(rows.labels, rows.weights * factors, settings)
        axes = _axes(table, rows, dataset.choices.binning, directions or {}, jumps, settings)
    if measure is None:
        responses = [of_classes(weighting.classes, rows, factors)]
    else:
        # A multiplier cannot give a negative mean, nor fit a fold that holds only zeros.
        is_positive = (as_doubles(rows.values(measure.column)) * factors).any()
        families = [x for name, x in FOR_NUMBERS.items() if link in (name, "auto")]
        if measure.exposure:
            families = [FOR_NUMBERS["log"]]
            if not is_positive:
                raise RsqlError(
                    f"{measure.column.name!r} is 0 in all the rows that train some model, so no "
                    "rate can be fitted. Use more rows, or fewer folds."
                )
        elif dataset.target_has_negatives or not is_positive:
            families = [x for x in FOR_NUMBERS.values() if not x.link.multiplies]
        responses = [
            of_numbers(measure, each, weighting.classes, rows, factors) for each in families
        ]
    dependence = Dependence.of(dataset, rows)
    timeline = Timeline.of(dependence, axes, settings) if dataset.order else None
    clocks = timeline.directions if timeline else {}
    by_column = {axis.attribute.column: axis for axis in axes}
    discounts = Discounts(dependence.clusters(responses[0].loss.weights), by_column, clocks)
    responses = [replace(each, discounts=discounts) for each in responses]
    units = dependence.subjects
    if units is None and weighting.copied:
        units = np.unique(rows.equals(weighting.copied), return_inverse=True)[1]
    return Design(
        rows, np.ones(len(rows), bool), table, weighting, axes, responses, timeline, units
    )


def _axes(
    table: TrainingSet,
    rows: Rows,
    binning: Binning,
    directions: Mapping[str, int],
    jumps: Jumps,
    settings: Settings,
) -> list[Axis]:
    affordable = settings.bins_of_all_outputs // outputs_of(table.classes)
    most = settings.most_bins if table.classes.bins else settings.most_bins_for_classes
    bins = min(most, max(settings.fewest_bins, affordable))
    axes: list[Axis] = []
    for attribute, cells in zip(table.attributes, table.counts.cells, strict=True):
        # As a symbol, a number that training did not see could go against a direction.
        is_held = attribute.name in directions
        if binning.may_cut(attribute.column) and (is_held or not _stays_symbolic(attribute)):
            is_card = settings.max_bins is not None
            cut = partial(_edges, bins=bins, kind=attribute.column.kind, is_card=is_card)
            own = None if attribute.name in binning.given else (cut, jumps)
            axis = Axis.of_bins(attribute, cells.values[0] == MISSING, rows, own, settings)
        elif (order := binning.orders.get(attribute.name)) is not None:
            has_missing = cells.values[0] == MISSING
            axis = Axis.of_grades(attribute, order, has_missing, rows, settings)
        else:
            axis = Axis.of_symbols(attribute, np.unique(cells.values), rows, settings)
        direction, is_cached = directions.get(attribute.name, 0), len(axes) < settings.cached_bases
        axes.append(replace(axis, direction=direction, keeps_shapes=is_cached))
    return axes


def _edges(distinct: Floats, counts: Codes, bins: int, kind: Kind, *, is_card: bool) -> Edges:
    """Among a few scattered values, a new one takes the effect of the nearest."""
    edges = even_edges(distinct, counts, bins)
    if is_card and edges:
        return round_edges(edges, distinct, counts, kind)
    if len(distinct) > bins or counts.sum() >= 2 * len(distinct):
        return edges
    return tuple(halfway(low, high, kind) for low, high in pairwise(distinct.tolist()))


def _stays_symbolic(attribute: Attribute) -> bool:
    """A flag has no use for bins, and long codes would merge as doubles."""
    symbols = attribute.symbols
    is_cuttable = len(symbols) > 2 and len(np.unique(as_doubles(symbols))) == len(symbols)
    return attribute.edges is None and not is_cuttable
