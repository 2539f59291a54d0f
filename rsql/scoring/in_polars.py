"""A form or a scorecard as a Polars expression, which streams."""

import numpy as np
import polars as pl

from rsql.encoding.attribute import MISSING, Attribute, Floats
from rsql.encoding.columns import Kind
from rsql.scoring.card import Card
from rsql.scoring.form import TIE, AdditiveForm, Outputs, Term


def outputs(form: AdditiveForm, wanted: Outputs) -> pl.Expr:
    """A struct with a field for each output.

    Each stage is a struct, so that no part is computed twice.
    """
    terms = [term for term in form.terms if len(term.values)]
    # Without terms, any column gives the expression its length.
    nothing = pl.first().is_null().cast(pl.Float64) * 0
    added = [_adds(term, term.contributions) for term in terms]
    fields = {"totals": _total(added or [pl.concat_arr([nothing] * len(form.constants))])}
    for index, column in enumerate(form.columns if wanted.contributions else ()):
        own = [_adds(t, form.share(t)) for t in form.terms_of(column) if t in terms]
        fields[f"share_{index}"] = _total(own or [nothing])
    stage = pl.struct(each.alias(name) for name, each in fields.items()).struct.with_fields(
        (pl.field("totals").arr.get(t) + constant).alias(f"score_{t}")
        for t, constant in enumerate(form.constants.tolist())
    )
    if form.is_number:
        results = [pl.field("score_0").exp() if form.link == "log" else pl.field("score_0")]
    else:
        stage, results = _classified(form, wanted, stage)
    results += [pl.field(name) for name in fields if name != "totals"]
    return _named(stage, results, wanted.names)


def card_outputs(card: Card, names: list[str]) -> pl.Expr:
    """A struct of the score and each reason: see `Card.offsets`."""
    tables = zip(card.attributes, card.points, strict=True)
    points = [_code(a).replace_strict(range(a.size), p, return_dtype=pl.Int64) for a, p in tables]
    fields = [f"points_{index}" for index in range(len(points))]
    nothing = pl.first().is_null().cast(pl.Int64) * 0
    stage = pl.struct([*map(pl.Expr.alias, points, fields)] or [nothing.alias("nothing")])
    results = [_total([*map(pl.field, fields or ["nothing"])]) + card.base]
    claims = left = [
        o - card.stride * pl.field(f) for o, f in zip(card.offsets, fields, strict=True)
    ]
    for rank in range(1, len(names)):
        stage = stage.struct.with_fields(pl.max_horizontal(0, *left).alias(f"reason_{rank}"))
        claim = pl.field(f"reason_{rank}")
        left = [pl.when(each < claim).then(each).otherwise(0) for each in claims]
        name = (claim % card.stride).replace_strict(
            card.names_by_remainder, default=None, return_dtype=pl.String
        )
        results.append(pl.when(claim >= card.stride).then(name))
    return _named(stage, results, names)


def _named(stage: pl.Expr, results: list[pl.Expr], names: list[str]) -> pl.Expr:
    named = pl.struct(each.alias(name) for each, name in zip(results, names, strict=True))
    return stage.struct.with_fields(outputs=named).struct.field("outputs")


def _classified(
    form: AdditiveForm, wanted: Outputs, stage: pl.Expr
) -> tuple[pl.Expr, list[pl.Expr]]:
    classes = form.classes

    def fields(name: str) -> list[pl.Expr]:
        return [pl.field(f"{name}_{t}") for t in range(len(classes))]

    def adding(stage: pl.Expr, name: str, values: list[pl.Expr]) -> pl.Expr:
        return stage.struct.with_fields(each.alias(f"{name}_{t}") for t, each in enumerate(values))

    merits = scores = fields("score")
    stage, best = stage.struct.with_fields(best=pl.max_horizontal(scores)), pl.field("best")
    if wanted.probabilities or form.savings is not None:
        stage = stage.struct.with_fields(odds=pl.sum_horizontal((s - best).exp() for s in scores))
        stage = adding(stage, "chance", [(s - best).exp() / pl.field("odds") for s in scores])
    if form.savings is not None:
        chances, merits = fields("chance"), fields("merit")
        expected = [
            pl.sum_horizontal(0.0, *(p * s for p, s in zip(chances, column, strict=True) if s))
            for column in form.savings.T.tolist()
        ]
        stage = adding(stage, "merit", expected).struct.with_fields(best=pl.max_horizontal(merits))
    *contenders, last = classes.precedence
    chosen = pl.coalesce(*(pl.when(merits[t] >= best - TIE).then(t) for t in contenders), last)
    label = chosen.replace_strict(range(len(classes)), classes.values, return_dtype=form.dtype)
    return stage, [label, *scores * wanted.likelihoods, *fields("chance") * wanted.probabilities]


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
        code = (bins.cast(pl.Int64) + 1).fill_null(MISSING)
        for special, own in attribute.special_codes.items():
            code = pl.when(numbers == special).then(own).otherwise(code)
        return code
    symbols = attribute.symbols
    if column.kind is Kind.FLOAT or symbols.dtype == pl.Float64:
        symbols, values = symbols.cast(pl.Float64), values.cast(pl.Float64)
    keys = symbols.extend_constant(None, 1)
    known = np.arange(1, len(symbols) + 1) if attribute.groups is None else attribute.groups
    codes = pl.Series(np.append(known, MISSING)).filter(keys.is_first_distinct())
    return values.replace_strict(keys.unique(maintain_order=True), codes, default=attribute.unseen)


def _adds(term: Term, table: Floats) -> pl.Expr:
    """The table's row for the term's cell: a number, or an array with one for each class."""
    code = _code(term.attributes[0])
    for attribute in term.attributes[1:]:
        code = code * attribute.size + _code(attribute)
    adds = pl.Series(table)
    zeros = pl.lit(np.zeros(table.shape[1:]).tolist(), adds.dtype)
    return code.replace_strict(pl.Series(term.values), adds, default=zeros, return_dtype=adds.dtype)


def _total(terms: list[pl.Expr]) -> pl.Expr:
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]
