"""From fitted terms to the additive form."""

from collections.abc import Sequence

import numpy as np

from rsql.encoding.attribute import Codes, Floats
from rsql.models.learners.additive.backfitting import Backfit
from rsql.models.learners.additive.evidence import INDEPENDENT
from rsql.models.learners.additive.response import Response
from rsql.scoring.form import AdditiveForm, Term


def raw_form(fit: Backfit, response: Response) -> AdditiveForm:
    terms = [
        Term(term.attributes, term.codes, response.widened(term.values))
        for term in fit.terms
        if term.values is not None
    ]
    constants = response.offsets + response.widened(fit.constant[:, None])[0]
    return AdditiveForm(response.target, constants, terms, response.link)


def centred_form(
    fit: Backfit, response: Response, counted: Sequence[tuple[Codes, Floats | None]]
) -> AdditiveForm:
    """Each term averages 0 over its cells' training rows, and those that move the score most
    come first. A cell with no rows is kept only if its neighbours tell its value."""
    form = raw_form(fit, response)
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
        return round(float(mean / response.unit), 6)

    terms.sort(key=lambda term: (len(term.attributes) > 1, -movement(term)))
    return AdditiveForm(form.target, constants, terms, form.link)
