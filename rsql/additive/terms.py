"""The kinds of term. Each gives the rows their cells, and says which priors those may have."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce

import numpy as np

from rsql.additive.axes import Axis
from rsql.additive.design import Design
from rsql.additive.evidence import INDEPENDENT, Curvatures, Posterior, best_posterior
from rsql.additive.monotone import Trend
from rsql.additive.settings import GridSize, Settings
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import AttributeSet, Codes, Floats, join_codes, n_codes
from rsql.engine.in_memory import MemoryBackend
from rsql.engine.rows import Rows
from rsql.papers.roughsets.covers import StepBudget, cheapest_reduct
from rsql.papers.roughsets.greedy import approximate_reduct
from rsql.papers.roughsets.pool import members
from rsql.papers.roughsets.witnesses import EqualityWitnesses
from rsql.stats.counts import Cells, Counts

# The joint code must fit every database's plain integer.
MOST_CODES = 2**31 - 1

Sides = tuple[Axis, ...]


@dataclass(eq=False)
class Candidate:
    """A possible term. `codes` are its cells' joint codes, sorted, and `cells` gives each row's.

    While it is in the model it has `values`, outputs by cells. `precision` is their curvatures
    when it was last weighed. If it `needs_table`, a sample cannot settle it. One that
    `is_required` stays whatever its evidence, and held-out rows may have vouched for a weak one.
    """

    attributes: AttributeSet
    codes: Codes
    cells: Codes
    bases: Sequence[Floats]
    variances: Floats
    trend: Trend | None = None
    needs_table: bool = False
    is_fitted_on_table: bool = False
    is_required: bool = False
    is_vouched_for: bool = False
    values: Floats | None = None
    precision: Floats = field(default_factory=lambda: np.empty(0))
    last: Posterior | None = None
    _curvatures: tuple[object, Curvatures | None] = None, None

    @property
    def evidence(self) -> float:
        return self.last.evidence if self.last else -math.inf

    @cached_property
    def rivals(self) -> int:
        """How many were tried in order to find it, if it is a word."""
        return sum(a.column.reading.rivals for a in self.attributes if a.column.reading)

    @property
    def basis(self) -> Floats:
        """The basis that it last chose."""
        assert self.last
        return self.bases[self.last.shape]

    def weigh(self, gradients: Floats, curvatures: Floats, *, reshape: bool = True) -> Posterior:
        """Find the posterior from its cells' sums. Without `reshape`, it keeps its basis."""
        earlier = self._curvatures[1] if self._curvatures[0] is self.bases else None
        own = Curvatures.of(curvatures, earlier)
        curvatures, shapes = own.precision, [self.last.shape] if self.last and not reshape else ()
        weighted = gradients if self.values is None else gradients + self.values * curvatures
        bases = {shape: self.bases[shape] for shape in shapes or range(len(self.bases))}
        free = best_posterior(bases, weighted, own, self.variances)
        if isinstance(self.bases, list):  # Bases that are built anew each time are too many.
            self._curvatures = self.bases, own
        self.last = self.trend.imposed(free, weighted, curvatures) if self.trend else free
        self.precision = curvatures
        return self.last


def strongest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The evidence is rounded, so that the order of summing does not decide between equals."""
    return sorted(candidates, key=lambda each: -round(max(each.evidence, -1e9), 5))


def single(axis: Axis) -> Candidate:
    trend = Trend(axis.direction, axis.ordinary) if axis.direction else None
    is_shrunk = axis.shrinkage is not None
    variances = np.array([axis.shrinkage]) if is_shrunk else axis.settings.variances
    cells = axis.codes, axis.cells
    return Candidate((axis.attribute,), *cells, axis.shapes, variances, trend, is_shrunk)


def n_product_cells(sides: Sides, grid: GridSize) -> int:
    return math.prod(len(side.coarse(grid.bins)) for side in sides)


def product(sides: Sides, grid: GridSize, settings: Settings) -> Candidate:
    """An interaction. It is smooth along each side that has an order, or has independent cells."""
    axes = sorted((side.coarse(grid.bins) for side in sides), key=lambda axis: axis.is_ordered)
    bases = [INDEPENDENT]
    if ordered := [axis.side for axis in axes if axis.is_ordered]:
        rank = grid.rank // (1 if len(ordered) == len(axes) else settings.rank_divisor_with_symbols)
        bases.insert(0, reduce(partial(_surface, rank=rank), ordered)[:, :rank])
    attributes = tuple(axis.attribute for axis in axes)
    cells = axes[0].cells.astype(np.min_scalar_type(settings.most_interaction_cells))
    for axis in axes[1:]:
        cells = cells * len(axis) + axis.cells
    codes = join_codes(attributes, list(np.ix_(*(axis.codes for axis in axes))))
    return Candidate(attributes, codes.ravel(), cells, bases, settings.variances)


def _surface(first: Floats, second: Floats, rank: int) -> Floats:
    """The broadest of the products of the two sides' columns."""
    sizes = np.outer((first**2).sum(axis=0), (second**2).sum(axis=0))
    broadest = np.argsort(-sizes.round(9), axis=None, kind="stable")[:rank]
    rows, columns = np.unravel_index(broadest, sizes.shape)
    return (first[:, None, rows] * second[None, :, columns]).reshape(-1, len(broadest))


def reduct_blocks(
    attributes: AttributeSet, design: Design, settings: Settings, seed: int
) -> Iterator[Candidate]:
    """A term for the shortest exact reduct and one for the approximate, with a cell for each block.

    Pairs cannot see that three or more columns decide only together.
    """
    if len(attributes) < 2:
        return
    taught = design.rows.take(design.teaches)
    drawn = np.random.default_rng(seed).permutation(len(taught)) < settings.reduct_rows
    searched = _as_table(attributes, taught.take(drawn))
    witnesses, steps = EqualityWitnesses(searched, "positive_region"), settings.reduct_steps
    shortest, _ = cheapest_reduct(witnesses, [1.0] * len(attributes), StepBudget(steps))
    approximate = approximate_reduct(searched, settings.reduct_min_gain, seed)
    for mask in dict.fromkeys([shortest, approximate]):
        subset = tuple(attributes[index] for index in members(mask))
        if len(subset) < 2 or n_codes(subset) > MOST_CODES:
            continue
        n_blocks = len(np.unique(taught.codes(subset)))
        if n_blocks * settings.fewest_rows_in_a_block <= design.responses[0].loss.weights.sum():
            own = design.rows.codes(subset)
            codes = np.unique(design.table.count([subset])[0].values if design.is_sample else own)
            cells = np.searchsorted(codes, own)
            yield Candidate(subset, codes, cells, [INDEPENDENT], settings.variances)


def _as_table(attributes: AttributeSet, rows: Rows) -> TrainingSet:
    """The rows as a table of their own, with only the classes that they hold."""
    present, labels = np.unique(rows.labels, return_inverse=True)
    counts = rows.class_counts[present]
    classes = replace(rows.classes, symbols=rows.classes.symbols.gather(present), counts=counts)
    rows = replace(rows, classes=classes, labels=labels)
    subsets = [(attribute,) for attribute in attributes]
    backend = MemoryBackend(rows)
    cells = list(map(Cells.of_sums, backend.aggregate(subsets)))
    return TrainingSet(backend, Counts(subsets, cells, classes))
