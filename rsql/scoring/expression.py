"""A form as a Polars expression, which streams."""

import polars as pl

from rsql.encoding.attribute import MISSING, Attribute
from rsql.encoding.columns import Kind
from rsql.scoring.form import TIE, AdditiveForm, Outputs, Term


def outputs(form: AdditiveForm, wanted: Outputs) -> pl.Expr:
    """A struct with a field for each output.

    Each stage is a struct, so that no part is computed twice.
    """
    classes = form.classes
    # Without terms, any column gives the expression its length.
    terms = [_adds(term) for term in form.terms if len(term.values)]
    nothing = pl.first().is_null().cast(pl.Float64) * 0
    totals = _total(terms) if terms else pl.concat_arr([nothing] * len(classes))
    sums = [
        pl.field("totals").arr.get(t) + constant
        for t, constant in enumerate(form.constants.tolist())
    ]
    scores = [pl.field(f"score_{t}") for t in range(len(classes))]
    best = pl.field("best")
    *contenders, last = classes.precedence
    chosen = pl.coalesce(*(pl.when(scores[t] >= best - TIE).then(t) for t in contenders), last)
    results = [
        chosen.replace_strict(
            range(len(classes)), classes.values, return_dtype=classes.column.dtype
        )
    ]
    if wanted.likelihoods:
        results += scores
    if wanted.probabilities:
        results += [(each - best).exp() / pl.field("odds") for each in scores]
    stage = pl.struct(totals=totals).struct.with_fields(
        each.alias(f"score_{t}") for t, each in enumerate(sums)
    )
    stage = stage.struct.with_fields(best=pl.max_horizontal(scores))
    if wanted.probabilities:
        stage = stage.struct.with_fields(
            odds=pl.sum_horizontal((each - best).exp() for each in scores)
        )
    named = pl.struct(each.alias(name) for each, name in zip(results, wanted.names, strict=True))
    return stage.struct.with_fields(outputs=named).struct.field("outputs")


def _code(attribute: Attribute) -> pl.Expr:
    column = attribute.column
    values = column.canonical(pl.selectors.by_name(column.name).as_expr())
    if attribute.edges is not None:
        numbers = values.cast(pl.Float64)
        bins = (
            numbers.bin_intervals(attribute.edges, labels=False)
            if attribute.edges
            else numbers.is_nan()
        )
        return (bins.cast(pl.Int64) + 1).fill_null(MISSING)
    symbols = attribute.symbols
    if column.kind is Kind.FLOAT or symbols.dtype == pl.Float64:
        symbols, values = symbols.cast(pl.Float64), values.cast(pl.Float64)
    keys = symbols.extend_constant(None, 1)
    codes = pl.Series([*range(1, len(symbols) + 1), MISSING]).filter(keys.is_first_distinct())
    return values.replace_strict(keys.unique(maintain_order=True), codes, default=attribute.unseen)


def _adds(term: Term) -> pl.Expr:
    """An array with a contribution for each class."""
    code = _code(term.attributes[0])
    for attribute in term.attributes[1:]:
        code = code * attribute.size + _code(attribute)
    adds = pl.Series(term.contributions)
    zeros = pl.lit([0.0] * term.contributions.shape[1], adds.dtype)
    return code.replace_strict(pl.Series(term.values), adds, default=zeros, return_dtype=adds.dtype)


def _total(terms: list[pl.Expr]) -> pl.Expr:
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]
