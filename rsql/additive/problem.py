"""One fit, from its design to its model. Unless its rows are a sample that the whole table must
finish, it needs no engine, and another process can take it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rsql._util import blas
from rsql.additive.backfitting import Backfit
from rsql.additive.centring import centred
from rsql.additive.curves import straightened
from rsql.additive.forecast import Forecast, forecast
from rsql.additive.purifying import purify
from rsql.additive.refitting import Refit
from rsql.additive.solver import Solver
from rsql.additive.stepwise import Goal, Stepwise
from rsql.additive.trials import Indices, Trials
from rsql.additive.whole_table import WholeTable
from rsql.scoring.form import AdditiveForm


class Choice(NamedTuple):
    """The few attributes that are enough, in the order chosen. In a fold, `forms` are the models
    of none of them, of the first, and so on up to all."""

    indices: Indices
    forms: list[AdditiveForm]


class Solution(NamedTuple):
    """Beside the model is what its notes need. `refined` are the terms that were fitted on the
    whole table, or None if the rows had a single class."""

    later: Forecast
    choice: Choice | None
    twins: dict[str, list[str]]
    contradicted: list[str]
    cautions: list[str]
    refined: list[str] | None


@dataclass(frozen=True, eq=False)
class Problem:
    """With a `goal` it also chooses a few attributes. `needs` is as in `Trials`."""

    solver: Solver
    own_trends: Sequence[str]
    refit: Refit | None
    is_final: bool
    goal: Goal | None = None
    needs: Sequence[frozenset[int]] = ()

    @property
    def is_worth_a_process(self) -> bool:
        design, settings = self.solver.design, self.solver.settings
        outputs = sum(len(each.columns) for each in design.responses)
        is_large = settings.is_worth_a_process(len(design.axes), outputs, len(design.rows))
        return is_large and not design.is_sample

    def __call__(self) -> Solution:
        solver, choice = self.solver, None
        with blas.one_thread():
            if self.refit:
                fit, later = self._refitted(self.refit)
            else:
                fit = solver.fit(range(len(solver.design.axes)), self.own_trends)
                choice = self._choice(fit, self.goal) if self.goal else None
                later = self._finished(fit)
        if choice and len(choice.forms) == len(choice.indices) > 0:
            choice.forms.append(later.form)
        refined = (term.attributes for term in fit.terms if term.is_fitted_on_table)
        names = [" + ".join(attribute.name for attribute in each) for each in refined]
        cautions, has_outputs = fit.response.cautions(fit.settings), len(fit.response.columns)
        return Solution(
            later, choice, fit.twins, fit.contradicted, cautions, names if has_outputs else None
        )

    def _refitted(self, refit: Refit) -> tuple[Backfit, Forecast]:
        design = self.solver.design
        fit = refit.fit(design, self.solver.progress)
        purify(fit, design, may_add=False)
        curves, cells = (
            straightened(fit, design, refit.pieces),
            [x.values for x in refit.like.terms],
        )
        form = centred(fit, design, curves, is_final=self.is_final, cells=cells)
        form = WholeTable(design, fit, self.solver.progress).with_its_constant(form)
        return fit, Forecast(form, design.timeline.clocks if design.timeline else {})

    def _finished(self, fit: Backfit) -> Forecast:
        design = self.solver.design
        purify(fit, design, may_add=fit.settings.max_terms is None)
        form = centred(fit, design, straightened(fit, design), is_final=self.is_final)
        form = WholeTable(design, fit, self.solver.progress).with_its_constant(form)
        return forecast(form, fit, design)

    def _choice(self, whole: Backfit, goal: Goal) -> Choice:
        """If every axis is chosen, its last form is left for the model of all to be."""
        nothing = whole.response.form(whole.loss.family.start(whole.loss.mean))
        if not len(whole.response.columns):
            return Choice((), [nothing])
        trials = Trials(self.solver, whole, self.needs, by_later_rows=goal.judges_by_later_rows)
        search = Stepwise(trials, goal, self.solver.progress)
        few = search.chosen()
        chosen = few.indices
        if self.is_final:
            return Choice(chosen, [])
        forms = [nothing, *(trials.form(step.fit) for step in search.steps(chosen))]
        if chosen and len(chosen) < len(goal.costs):
            forms.append(self._finished(self.solver.finish(few.fit, whole.response)).form)
        return Choice(chosen, forms)
