"""The order in which a fit gains its terms, and the search for interactions: pairs, triples that
extend a pair, and the blocks of reducts. The learner and the selection both use it."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from rsql import limits
from rsql._util.progress import Progress
from rsql.additive import terms
from rsql.additive.axes import Axis
from rsql.additive.backfitting import Backfit, Estimate, log_prior_odds
from rsql.additive.curves import straightened
from rsql.additive.design import Design, Response
from rsql.additive.evidence import TINY
from rsql.additive.merging import merged
from rsql.additive.monotone import Trend, own_direction
from rsql.additive.settings import Settings
from rsql.additive.terms import Candidate, Sides, strongest_first
from rsql.additive.twins import twins_among
from rsql.additive.weak_interactions import add_weak_interactions
from rsql.additive.weighting import Weighting
from rsql.additive.whole_table import WholeTable, cell_counts
from rsql.encoding.attribute import Floats
from rsql.encoding.columns import Column


@dataclass(frozen=True, eq=False)
class Solver:
    """Attributes go by their places among the design's axes."""

    design: Design
    settings: Settings
    seed: int
    progress: Progress = field(default_factory=lambda: Progress(enabled=False))

    def fit(self, places: Iterable[int], own_trends: Collection[str] = ()) -> Backfit:
        """The attributes named in `own_trends` are held to the directions that they show."""
        axes, settings = [self.design.axes[place] for place in places], self.settings
        with self.progress.step("Fitting each attribute"):
            fit = self._best_singles(axes)
        if not len(fit.response.columns):  # A fold may hold one class only.
            return fit
        axes, twins = _offered(axes, fit), fit.twins
        contradicted = [x.attributes[0].name for x in fit.singles if _is_contradicted(fit, x)]
        if own_trends:
            axes = self._directed(fit, axes, own_trends)
        if settings.max_bins is not None:
            with self.progress.step("Merging bins"):
                axes = self._merged(fit, axes)
                fit = self._singles(axes, fit.response)
                axes = _offered(axes, fit)
        fit.twins, fit.contradicted = twins | fit.twins, contradicted
        with self.progress.step("Looking for interactions"):
            if settings.max_interactions and len(axes) > 1:
                # Or else an interaction would take up what its attributes have left unfitted.
                fit.converge(fit.terms)
                add_interactions(fit, axes, self.design, self.seed)
            fit.choose([*fit.singles, *fit.interactions], settings.choosing_rate)
            fit.converge(fit.terms)
            if settings.max_terms is None and settings.max_bins is None:
                add_weak_interactions(fit, self.design, self.seed, partial(_weak_round, axes=axes))
            if not fit.terms:  # Those that came and went must leave no trace in the constant.
                fit.reset_constant()
            fit.step_constant()
        if self.design.is_sample:
            self._finish_on_table(fit)
        elif settings.max_terms is not None and fit.prune(settings.max_terms):
            fit.converge(fit.terms)
            fit.step_constant()
        fit.axes = axes
        return fit

    def refit(self, singles: list[Candidate], interactions: list[Candidate]) -> Backfit:
        """Fit just these terms."""
        fit = Backfit(self.design.responses[0], self.settings, singles, interactions)
        if len(fit.response.columns):
            for candidate in (*singles, *interactions):
                fit.weigh(candidate)
            for rate in self.settings.first_rates:
                fit.choose(singles, rate)
            fit.converge(singles)
            for rate in self.settings.first_rates:
                fit.choose([*singles, *interactions], rate)
            fit.converge(fit.terms)
            fit.step_constant()
            if self.design.is_sample:
                self._finish_on_table(fit)
        return fit

    def add(self, start: Estimate, places: Sequence[int], fuller: Estimate) -> Backfit:
        """Far quicker than a new fit, since only terms of the added attributes are sought. Those of
        three or more attributes come from a `fuller` fit, which has searched for them."""
        fit, rate = start.resumed(), self.settings.choosing_rate
        earlier = [self._place_of[each.attributes[0].column] for each in fit.singles]
        present, axes = [*earlier, *places], self.design.axes
        singles = [terms.single(axes[place]) for place in places]
        fit.singles += singles
        self._begin(fit, singles, ())
        fit.choose(singles, rate)
        fit.enter_together()
        fit.sweep(fit.terms, rate)
        for term in fuller.interactions:
            own = set(self.places_of(term))
            if len(own) > 2 and own <= set(present) and not own.isdisjoint(places):
                offer(fit, replace(term, values=None, last=None), len(present))
        pairs = [
            (axes[other], axes[new])
            for count, new in enumerate(places, len(earlier))
            if not axes[new].is_picked
            for other in present[:count]
            if not axes[other].is_picked
        ]
        add_best(fit, pairs, self.settings.added_with_an_attribute)
        fit.choose(singles, 1)
        fit.sweep(fit.terms)
        return fit

    def drop(self, start: Estimate, places: set[int]) -> Backfit:
        """Drop some attributes' terms, and let the others take up what they can."""
        fit = start.resumed()
        gone = [x for x in (*fit.singles, *fit.interactions) if places & {*self.places_of(x)}]
        for term in gone:
            fit.drop(term)
        fit.singles = [each for each in fit.singles if each not in gone]
        fit.choose(fit.singles, self.settings.choosing_rate, reshape=False)
        fit.sweep(fit.terms)
        return fit

    def finish(self, start: Estimate, response: Response) -> Backfit:
        """Bring what `add` and `drop` have left close to a new fit, on the rows of a response."""
        fit = replace(start, response=response).resumed()
        fit.axes = [self.design.axes[self.places_of(each)[0]] for each in fit.singles]
        fit.choose([*fit.singles, *fit.interactions], self.settings.choosing_rate)
        room = self.settings.max_interactions - len(fit.interactions)
        add_best(fit, _pairs(fit, fit.axes), room)
        fit.converge(fit.terms)
        fit.step_constant()
        return fit

    def screening_scores(self, start: Estimate, places: Iterable[int]) -> Floats:
        """Each attribute's evidence on what a fit leaves, in its most flexible shape alone."""
        fit, axes, bins = start.resumed(), self.design.axes, self.settings.screening_bins
        singles = (terms.single(axes[place].coarse(bins)) for place in places)
        return np.array([fit.weigh(replace(x, bases=x.bases[-1:])).evidence for x in singles])

    def places_of(self, term: Candidate) -> tuple[int, ...]:
        return tuple(sorted(self._place_of[each.column] for each in term.attributes))

    @cached_property
    def _place_of(self) -> dict[Column, int]:
        return {axis.attribute.column: place for place, axis in enumerate(self.design.axes)}

    def _best_singles(self, axes: Sequence[Axis]) -> Backfit:
        fits = [self._singles(axes, each) for each in self.design.responses]
        if len(fits) == 1:
            return fits[0]
        errors = [round(math.log(fit.leave_one_out_error() + TINY), 6) for fit in fits]
        if 0 < errors[0] - errors[1] < self.settings.close_links:
            # In steps, both links can draw a line equally badly. In pieces only a sum can draw it.
            added = fits[0].resumed()
            added.axes = list(axes)
            straightened(added, self.design)
            if added.dispersion < fits[0].dispersion / 2:
                return fits[0]
        return fits[int(np.argmin(errors))]

    def _singles(self, axes: Sequence[Axis], response: Response) -> Backfit:
        fit = Backfit(response, self.settings, list(map(terms.single, axes)))
        if len(response.columns):
            evidence = np.array([fit.weigh(single).evidence for single in fit.singles])
            twins = twins_among(axes, evidence, self.settings)
            for place, carrier in twins.items():
                if axes[place].attribute.column.reading is None:  # No user misses a reading.
                    own = fit.twins.setdefault(axes[carrier].attribute.name, [])
                    own.append(axes[place].attribute.name)
            fit.singles = [each for place, each in enumerate(fit.singles) if place not in twins]
            # Trying every shape is most of a step's cost, so that waits for the last sweep.
            *early, last = self.settings.first_rates
            self._begin(fit, fit.singles, early)
            fit.choose(fit.singles, last)
            fit.enter_together()
        return _with_few_summaries(fit)

    def _begin(self, fit: Backfit, singles: Sequence[Candidate], rates: Sequence[float]) -> None:
        """The first sweeps. A clock could take up a season or the weather, which later rows would
        then lose. So it is a straight line until the others have had their turn. The time goes
        before the other clocks, which get only what it cannot tell."""
        clocks = [each for each in singles if each.attributes[0].column in self.design.clocks]
        time = self.design.timeline and self.design.timeline.time
        leading = [each for each in clocks if each.attributes[0].column == time] or clocks
        for clock in leading:
            clock.last = fit.weigh(replace(clock, bases=clock.bases[:1]))
            fit.choose([clock], 1, reshape=False)
        for rate in rates:
            fit.choose([x for x in singles if x in leading or x not in clocks], rate, reshape=False)
        if leading:
            fit.choose([each for each in singles if each not in clocks], 1)
            fit.choose(leading, self.settings.choosing_rate)

    def _directed(self, fit: Backfit, axes: Sequence[Axis], names: Collection[str]) -> list[Axis]:
        fit.converge(fit.terms)
        directed, most = list(axes), self.settings.max_monotone_cost
        for index, (axis, single) in enumerate(zip(axes, fit.singles, strict=True)):
            if axis.attribute.name in names:
                free = fit.weigh(single).values
                if direction := own_direction(axis.ordinary, free, single.precision, most):
                    directed[index] = replace(axis, direction=direction)
                    single.trend = Trend(direction, axis.ordinary)
                    if single.values is not None:
                        fit.step(single, fit.weigh(single))
        fit.step_constant()
        fit.choose(fit.singles, self.settings.choosing_rate)
        return directed

    def _merged(self, fit: Backfit, axes: Sequence[Axis]) -> list[Axis]:
        """The axes that may still get a term, each in at most `max_bins` cells."""
        design, settings = self.design, self.settings
        fit.converge(fit.terms)
        thin = (
            WholeTable(design, fit, self.progress).refine(fit.singles) if design.is_sample else []
        )
        is_full = settings.max_terms is not None and fit.prune(settings.max_terms, thin)
        kept = {
            single: axis
            for single, axis in zip(fit.singles, axes, strict=True)
            if single.values is not None or (settings.max_interactions and not is_full)
        }
        counts = cell_counts(
            design.table,
            [(x.attributes, x.codes) for x in kept],
            Weighting(None, design.table.classes),
        )
        pairs = zip(kept.items(), counts, strict=True)
        return [merged(axis, single, rows, settings) for (single, axis), (rows, _) in pairs]

    def _finish_on_table(self, fit: Backfit) -> None:
        whole, most = WholeTable(self.design, fit, self.progress), self.settings.max_terms
        if not self.settings.is_first_look:
            refined = whole.refine([*fit.singles, *fit.terms])
            if most is not None and fit.prune(most, refined):
                whole.refine(fit.terms)


def _with_few_summaries(fit: Backfit) -> Backfit:
    """Summaries are near copies, and each keeps a share of one effect. So each is dropped in turn,
    the weakest first, if the others make up for it by Akaike's criterion."""

    def is_summary(term: Candidate) -> bool:
        return term.attributes[0].column.is_aggregate and not term.trend

    def dof(own: Backfit) -> float:
        return sum(term.last.effective_dof for term in own.terms if term.last)

    _, *weaker = [x.attributes for x in strongest_first(fit.terms) if is_summary(x)] or [()]
    if weaker:
        fit.converge(fit.terms)
    for attributes in reversed(weaker):
        fewer = fit.estimate().resumed()
        (term,) = (each for each in fewer.singles if each.attributes == attributes)
        fewer.drop(term)
        fewer.singles.remove(term)
        fewer.converge(fewer.terms)
        lost = (fewer.loss.total(fewer.scores) - fit.loss.total(fit.scores)) / fit.dispersion
        if lost / fit.discount(term) < dof(fit) - dof(fewer) + fit.settings.min_log_bayes_factor:
            fewer.twins, fit = fit.twins, fewer
    return fit


def _offered(axes: Sequence[Axis], fit: Backfit) -> list[Axis]:
    """Those of the axes that the fit has not set aside as twins."""
    offered = {single.attributes[0] for single in fit.singles}
    return [axis for axis in axes if axis.attribute in offered]


def _is_contradicted(fit: Backfit, single: Candidate) -> bool:
    """Whether the direction that it is held to fits clearly worse than the opposite would."""
    if single.trend is None:
        return False
    free = replace(single, trend=None)
    values, opposite = (
        fit.weigh(free).values,
        single.trend._replace(direction=-single.trend.direction),
    )
    held, turned = (each.cost(values, free.precision) for each in (single.trend, opposite))
    return held > turned + fit.settings.max_monotone_cost


def add_interactions(fit: Backfit, axes: Sequence[Axis], design: Design, seed: int) -> None:
    """`axes` are those of the fit's single terms."""
    settings, room = fit.settings, fit.settings.max_interactions
    if len(leading := _leading(fit, axes, limits.PAIRED_ATTRIBUTES)) > 1:
        # A reduct is sought in the table's own bins, unless there are to be fewer.
        own = {a.column: a for a in design.table.attributes} if settings.max_bins is None else {}
        searched = tuple(own.get(axis.attribute.column, axis.attribute) for axis in leading)
        # Later rows would be in none of the blocks of a clock.
        searched = tuple(each for each in searched if each.column not in design.clocks)
        for candidate in terms.reduct_blocks(searched, design, settings, seed):
            if len(fit.interactions) < room:
                offer(fit, candidate, len(searched))
    exhausted = set()  # These kinds have failed on the residuals as they now are.
    for kind in (_pairs, _pairs, _triples, _pairs):
        fit.interactions = [each for each in fit.interactions if each.values is not None]
        left = room - len(fit.interactions)
        if not left or kind in exhausted or not add_best(fit, kind(fit, axes), left):
            exhausted.add(kind)
            continue
        exhausted.clear()
        fit.choose([*fit.singles, *fit.interactions], settings.choosing_rate)
        fit.sweep(fit.terms)


def offer(fit: Backfit, candidate: Candidate, width: int) -> None:
    """Add an interaction that was found among so many attributes, if it beats the odds of that."""
    fit.weigh(candidate)
    odds = math.log(math.comb(width, len(candidate.attributes)))
    if fit.robust_evidence(candidate) >= fit.entry_threshold(odds):
        fit.interactions.append(candidate)
        for _ in range(2):  # Its first step may be cut short.
            fit.sweep([candidate], fit.settings.choosing_rate)


def _weak_round(trial: Backfit, number: int, axes: Sequence[Axis]) -> int:
    room = trial.settings.max_with_weak_interactions - len(trial.interactions)
    return add_best(trial, (_pairs, _triples)[number % 2](trial, axes), room)


def _pairs(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    return list(combinations(_leading(fit, axes, fit.settings.paired_attributes), 2))


def _triples(fit: Backfit, axes: Sequence[Axis]) -> list[Sides]:
    """The strongest pairs, each with one more attribute."""
    found = [term for term in strongest_first(fit.terms) if len(term.attributes) == 2]
    columns = [{attribute.column for attribute in term.attributes} for term in found]
    extended = (
        tuple(axis for axis in axes if axis is third or axis.attribute.column in pair)
        for pair in columns[: fit.settings.extended_pairs]
        for third in _leading(fit, axes, fit.settings.extending_attributes)
    )
    return [sides for sides in dict.fromkeys(extended) if len(sides) == 3]


def _leading(fit: Backfit, axes: Sequence[Axis], count: int) -> list[Axis]:
    free = {single: axis for single, axis in zip(fit.singles, axes, strict=True) if axis.interacts}
    leading = set(strongest_first(list(free))[:count])
    return [axis for single, axis in free.items() if single in leading]


def add_best(fit: Backfit, offered: Sequence[Sides], room: int) -> int:
    """Add the best few products that the model lacks, and say how many."""
    settings = fit.settings
    if room <= 0:
        return 0
    taken = [{attribute.column for attribute in term.attributes} for term in fit.interactions]

    def screened(sides: Sides) -> float:
        grid = settings.grids[len(sides)][0]
        is_taken = {side.attribute.column for side in sides} in taken
        n_clocks = sum(side.attribute.column in fit.response.discounts.clocks for side in sides)
        if (
            is_taken
            or n_clocks > 1
            or terms.n_product_cells(sides, grid) > settings.most_interaction_cells
        ):
            return -math.inf
        candidate = terms.product(sides, grid, settings)
        candidate.variances = settings.screening_variances
        return round(fit.weigh(candidate).evidence, 5)

    # Those that showed next to nothing before are the bulk, and seldom gain as others join.
    known = sorted((x for x in offered if x in fit.screened), key=lambda x: -fit.screened[x])
    hopeless = set(known[settings.screened_again_of_pairs :])
    evidence, added = {x: -math.inf if x in hopeless else screened(x) for x in offered}, 0
    fit.screened |= {sides: own for sides, own in evidence.items() if sides not in hopeless}
    for sides in sorted(offered, key=lambda each: -evidence[each])[: settings.tried_in_a_round]:
        threshold = fit.entry_threshold(log_prior_odds(len(offered), len(taken) + added))
        least = threshold - settings.screening_slack
        if added >= min(room, settings.added_in_a_round) or evidence[sides] < least:
            break
        if added and screened(sides) < max(least, evidence[sides] * settings.least_kept_evidence):
            continue  # Those added since have told most of it.
        best = _on_best_grid(fit, sides)
        if best.last and fit.robust_evidence(best) >= threshold:
            fit.interactions.append(best)
            fit.step(best, best.last, settings.entry_rate)
            added += 1
    return added


def _on_best_grid(fit: Backfit, sides: Sides) -> Candidate:
    settings = fit.settings
    _, coarsest, *finer = settings.grids[len(sides)]
    best = terms.product(sides, coarsest, settings)
    fit.weigh(best)
    for grid in finer:
        if len(best.codes) < terms.n_product_cells(sides, grid) <= settings.most_interaction_cells:
            other = terms.product(sides, grid, settings)
            if fit.weigh(other).evidence > best.evidence + settings.finer_grid_margin:
                best = other
    return best
