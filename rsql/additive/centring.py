"""From a fit to a model whose terms are centred, so that a value which adds 0 is an average one."""

from dataclasses import replace

import numpy as np

from rsql.additive.backfitting import Backfit
from rsql.additive.design import Design
from rsql.additive.evidence import INDEPENDENT, TINY
from rsql.additive.settings import Settings
from rsql.additive.whole_table import cell_counts
from rsql.scoring.form import AdditiveForm
from rsql.scoring.routes import Term


def centred(fit: Backfit, design: Design) -> AdditiveForm:
    """The terms that move the score most come first. A cell with no rows is kept only if its
    neighbours tell its value."""
    form, counted = fit.form(), cell_counts(design.table, fit.terms, design.weighting)
    constants, terms = form.constants.copy(), []
    for term, candidate, (counts, by_class) in zip(form.terms, fit.terms, counted, strict=True):
        mean = counts @ term.contributions / counts.sum()
        constants += mean
        is_smooth = bool(candidate.last and candidate.basis is not INDEPENDENT)
        is_bin = term.attributes[0].is_ordinary[term.values] if len(term.attributes) == 1 else True
        kept = (counts > 0) | (is_smooth & is_bin)
        split = None if by_class is None else by_class[kept]
        adds = (term.contributions - mean)[kept]
        terms.append(Term(term.attributes, term.values[kept], adds, counts[kept], split))

    def movement(term: Term) -> float:
        mean = np.average(np.abs(term.contributions), 0, term.rows).sum()
        return round(float(mean / fit.response.unit), 6)

    terms.sort(key=lambda term: (len(term.attributes) > 1, -movement(term)))
    form = AdditiveForm(form.target, constants, terms, form.link)
    is_curved = form.link is not None and form.link.multiplies
    return _keeping_the_mean(form, design, fit.settings) if is_curved and terms else form


def _keeping_the_mean(form: AdditiveForm, design: Design, settings: Settings) -> AdditiveForm:
    """Through a link, the average score gives less than the average prediction: far less, of an
    amount or a rare class. So each term is shifted until the mean prediction stays the same when
    its attribute is unknown. The constant takes up the shift, and no known row's score changes."""
    rows = design.rows
    rates = rows.weights * rows.sampling_rates * design.weighting.given(rows)
    picked = np.arange(
        0, len(rows), -(-len(rows) * len(form.constants) // settings.centring_scores)
    )
    rows, rates = rows.gather(picked), rates[picked]
    scores, terms, constants = rows.scores(form), list(form.terms), form.constants.copy()
    mean = rates @ form.means(scores) + TINY
    # Interactions come first, since an unknown attribute blanks them along with its own term.
    for place, term in reversed(list(enumerate(terms))):
        together = form.terms_of(term.attributes[0].column) if len(term.attributes) == 1 else [term]
        blanked = (terms[form.terms.index(each)] for each in together)
        without = scores - sum(each.of(rows) for each in blanked)
        shift = np.zeros_like(constants)
        for _ in range(settings.most_centring_steps):
            step = np.log(mean / (rates @ form.means(without + shift) + TINY))
            shift += step if form.is_number else step - step[0]
            if np.abs(step).max() < 1e-3:
                break
        shift = shift.clip(term.contributions.min(axis=0), term.contributions.max(axis=0))
        terms[place] = replace(term, contributions=term.contributions - shift)
        constants += shift
    return replace(form, constants=constants, terms=terms)
