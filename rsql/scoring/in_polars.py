"""A plan as a Polars expression, which streams."""

import operator

import numpy as np
import polars as pl

from rsql.encoding.attribute import MISSING, Attribute, Floats
from rsql.encoding.columns import Column, Kind
from rsql.scoring.routes import Formula, Plan, Term

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "<": operator.lt,
    ">=": operator.ge,
}


def outputs(plan: Plan) -> pl.Expr:
    """A struct with a field for each output. Each stage adds fields to one struct, so that no part
    is computed twice."""
    fields = {}
    for index, (_, terms) in enumerate(plan.lookups):
        if added := [_adds(term) for term in terms if len(term.values)]:
            fields[f"lookup_{index}"] = _total(added)
    for index, attribute in enumerate(plan.pointed):
        fields[f"code_{index}"] = _code(attribute)
    for index, column in enumerate(plan.features):
        fields[f"feature_{index}"] = column.stored(_by_name)
    if exposure := plan.exposure:
        fields["exposure"] = exposure.canonical(_by_name(exposure)).cast(pl.Float64)
    # If the plan reads nothing, any column gives the expression its length.
    fields = fields or {"nothing": pl.first().is_null()}
    stage = pl.struct(each.alias(name) for name, each in fields.items())

    def named(formulas: dict[str, Formula]) -> list[pl.Expr]:
        return [_translated(each, plan).alias(name) for name, each in formulas.items()]

    for formulas in filter(None, plan.stages.values()):
        stage = stage.struct.with_fields(named(formulas))
    return stage.struct.with_fields(outputs=pl.struct(named(plan.outputs))).struct.field("outputs")


def _translated(formula: Formula | float | None, plan: Plan) -> pl.Expr:
    if not isinstance(formula, Formula):
        return pl.lit(formula)

    def of(operand: Formula | float | None) -> pl.Expr:
        return _translated(operand, plan)

    match formula.parts:
        case "read", name:
            return pl.field(name)
        case "lookup", index, output:
            constants, terms = plan.lookups[index]
            constant, added = pl.lit(float(constants[output])), pl.field(f"lookup_{index}")
            if not any(len(term.values) for term in terms):
                return constant
            return (added.arr.get(output) if len(constants) > 1 else added) + constant
        case "points", attribute, table:
            code = pl.field(f"code_{plan.pointed.index(attribute)}")
            return code.replace_strict(range(attribute.size), table, return_dtype=pl.Int64)
        case "step", x, edges, values:
            group = of(x).bin_intervals(edges, labels=False) if edges else of(x).is_nan()
            return group.cast(pl.Int64).replace_strict(range(len(values)), values, default=None)
        case "exp", x:
            return of(x).exp()
        case "duration", x:
            return of(x).round().cast(pl.Int64).cast(pl.Duration("us"))
        case "whole", x:
            return of(x).cast(pl.Int64)
        case "sum", *parts:
            return _total([*map(of, parts or [0.0])])
        case "greatest", *parts:
            return pl.max_horizontal(map(of, parts))
        case "all", *tests:
            return pl.all_horizontal(map(of, tests))
        case "if", test, then, otherwise:
            return pl.when(of(test)).then(of(then)).otherwise(of(otherwise))
        case "first", tests, (*contenders, last):
            passed = (pl.when(of(test)).then(t) for test, t in zip(tests, contenders, strict=True))
            return pl.coalesce(*passed, last)
        case "class", chosen, classes:
            numbers, dtype = range(len(classes)), classes.column.dtype
            return of(chosen).replace_strict(numbers, classes.values, return_dtype=dtype)
        case "text", x, texts:
            return of(x).replace_strict(texts, default=None, return_dtype=pl.String)
        case ("no_text",):
            return pl.lit(None, pl.String)
    sign, left, right = formula.parts
    combined: pl.Expr = _OPERATORS[sign](of(left), of(right))
    return combined


def _by_name(column: Column) -> pl.Expr:
    return pl.selectors.by_name(column.name).as_expr()


def _code(attribute: Attribute) -> pl.Expr:
    column = attribute.column
    values = column.canonical(column.stored(_by_name))
    if attribute.edges is not None:
        numbers = values.cast(pl.Float64)
        bins = (
            numbers.bin_intervals(attribute.edges, labels=False)
            if attribute.edges
            else numbers.is_nan()
        )
        code = bins.cast(pl.Int64) + 1
        if attribute.twins:
            code += numbers.is_in(attribute.twins).cast(pl.Int64)
        code = code.fill_null(MISSING)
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


def _adds(term: Term) -> pl.Expr:
    """What the term adds in a row's cell: a number, or an array with one for each class."""
    code = _code(term.attributes[0])
    for attribute in term.attributes[1:]:
        code = code * attribute.size + _code(attribute)

    def looked_up(table: Floats) -> pl.Expr:
        cells = pl.Series(table if table.shape[1] > 1 else table[:, 0])
        zeros = pl.lit(np.zeros(table.shape[1]).squeeze().tolist(), cells.dtype)
        keys = pl.Series(term.values)
        return code.replace_strict(keys, cells, default=zeros, return_dtype=cells.dtype)

    if term.lines is None:
        return looked_up(term.contributions)
    column, is_sloped = (
        term.attributes[0].column,
        code.is_in(term.values[term.lines.sloped].tolist()),
    )
    run = column.canonical(column.stored(_by_name)) - looked_up(term.lines.lows[:, None])
    rise = looked_up(term.lines.slopes) * pl.when(is_sloped).then(run).otherwise(0.0)
    return looked_up(term.contributions) + rise


def _total(terms: list[pl.Expr]) -> pl.Expr:
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]
