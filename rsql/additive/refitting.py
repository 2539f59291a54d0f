"""`like=`: another model's terms and cells, with values from these rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsql._util.progress import Progress
from rsql.additive import terms
from rsql.additive.axes import Axis
from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.evidence import INDEPENDENT
from rsql.additive.pieces import Pieces
from rsql.additive.settings import Settings
from rsql.additive.solver import Solver
from rsql.additive.terms import Candidate
from rsql.data.training import TrainingSet
from rsql.encoding.attribute import Attribute, Floats, as_doubles, n_codes
from rsql.encoding.columns import Column
from rsql.encoding.edges import Binning, even_edges
from rsql.engine.rows import Rows
from rsql.errors import listing, plural
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Term


@dataclass(frozen=True, eq=False)
class Refit:
    """`like` reads the columns of these `rows`. A value with no cell is fitted as one more, so that
    it bends no other, and is then left out."""

    like: AdditiveForm
    rows: Rows
    binning: Binning
    directions: Mapping[str, int]
    settings: Settings

    @cached_property
    def axes(self) -> dict[Attribute, Axis]:
        singles = {term.attributes[0]: term for term in self.like.terms if not term.attributes[1:]}
        return {each: self._axis(each, singles.get(each)) for each in self.like.attributes}

    @cached_property
    def pieces(self) -> dict[Column, Pieces]:
        """Those of each line whose column has any values here."""
        lines = {term.attributes[0].column: term for term in self.like.terms if term.lines}
        unit = max((float(np.ptp(x.contributions)) for x in self.like.terms), default=0)
        return {x: _pieces(term, unit) for x, term in lines.items() if len(self._values(x))}

    def _values(self, column: Column) -> Floats:
        values = as_doubles(self.rows.values(column))
        return values[np.isfinite(values) & ~np.isin(values, self.binning.specials(column))]

    def _axis(self, attribute: Attribute, own: Term | None) -> Axis:
        rows, settings, column = self.rows, self.settings, attribute.column
        if own and column in self.pieces:  # Lines are fitted to fine bins, which no edge is inside.
            even = even_edges(
                *np.unique(self._values(column), return_counts=True), settings.most_bins
            )
            uses = (each.edges or () for each in self.like.attributes if each.column == column)
            attribute = replace(attribute, edges=tuple(sorted(set(even).union(*uses))))
        if attribute.edges is not None:
            axis = Axis.of_bins(attribute, True, rows, None, settings)
        else:
            axis = Axis.of_symbols(attribute, np.arange(attribute.size), rows, settings)
            order = self.binning.orders.get(attribute.name)
            axis = axis if order is None else axis.graded(order, rows)
        return replace(axis, direction=self._direction(own) if own else 0)

    def _direction(self, term: Term) -> int:
        """A term that was left to its own trend keeps any that it has."""
        (attribute,) = term.attributes
        if (given := self.directions.get(attribute.name)) is None or given:
            return given or 0
        heights = np.column_stack([term.contributions[:, -1], term.ends[:, -1]])
        rises = np.diff(heights[attribute.is_ordinary[term.values]].ravel()).round(9)
        return int((rises >= 0).all()) - int((rises <= 0).all())

    def _candidate(self, term: Term) -> Candidate:
        sides, settings = tuple(self.axes[each] for each in term.attributes), self.settings
        is_in_order = [x.is_ordered for x in sides] == sorted(x.is_ordered for x in sides)
        if len(sides) == 1:
            return terms.single(sides[0])
        # A side may share its attribute with a line, whose axis is finer.
        sides = tuple(map(self._axis, term.attributes, [None] * len(sides)))
        if is_in_order and n_codes(term.attributes) <= settings.most_interaction_cells:
            return terms.product(sides, settings.grids[2][-1], settings)
        own = self.rows.codes(term.attributes)
        codes = np.union1d(own, term.values)
        cells = np.searchsorted(codes, own)
        return Candidate(term.attributes, codes, cells, [INDEPENDENT], settings.variances)

    def fit(self, design: Design, progress: Progress) -> Backfit:
        found = [replace(self._candidate(term), is_required=True) for term in self.like.terms]
        solver = Solver(design, self.settings, 0, progress)
        fit = solver.refit(
            [x for x in found if not x.attributes[1:]], [x for x in found if x.attributes[1:]]
        )
        fit.axes = list(self.axes.values())
        return fit

    def notes(self, form: AdditiveForm, training: TrainingSet) -> list[str]:
        """`form` is the new model, whose cells have their rows."""
        counted, notes = {each.column: each for each in training.attributes}, {}
        for term in form.terms:
            assert term.rows is not None
            lacking = training.classes.n_rows - int(term.rows.sum())
            if lacking and not term.attributes[1:]:
                (own,) = term.attributes
                seen = counted.get(own.column, own)
                values = self.rows.values(own.column).unique()
                if seen.edges is None and seen is not own:
                    values = values.append(seen.symbols).unique()
                new = values.filter(~np.isin(own.encode(values), term.values)).sort()
                labels = ["missing" if x is None else own.column.label(x) for x in new.head(4)]
                notes[own.name] = (
                    f"{own.name!r} has {plural(max(len(new), 1), 'new value')} with no cell, in "
                    f"{plural(lacking, 'row')}: {listing(labels)}{' and more' * (len(new) > 4)}. "
                    "Such a value adds nothing. To give it a cell, fit without like."
                )
        return list(notes.values())


def _pieces(term: Term, unit: float) -> Pieces:
    """It jumps only where the term does by more than its rounding, in that `unit`."""
    assert term.lines
    (attribute,) = term.attributes
    is_bin = attribute.is_ordinary[term.values]
    starts, ends = term.contributions[is_bin], term.ends[is_bin]
    jumps = (np.abs(starts[1:] - ends[:-1]) > 1e-5 * unit).any(axis=1)
    edges = np.array([-np.inf, *(attribute.edges or ()), np.inf])
    return Pieces(edges, np.asarray(term.lines.slopes[is_bin].any(axis=1)), np.append(True, jumps))
