"""The doubles that `aggregate` sums, row by row."""

from collections.abc import Sequence

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.engine.queries.dialects import Dialect
from rsql.engine.queries.labelled import Labelled, key_names
from rsql.engine.queries.scoring import Store, over_source
from rsql.engine.queries.syntax import Node, Steps, cast, columns, double, fill, table
from rsql.engine.queries.values import canonical
from rsql.scoring.routes import Formula, Formulas, Planner
from rsql.stats.counts import Derivatives, Moment, Summand


def as_double(of: Column, dialect: Dialect) -> Node:
    return cast(canonical(of, dialect), "DOUBLE")


def coded_with(
    rows: Labelled, keys: Sequence[Attribute], sums: Sequence[Summand], store: Store
) -> tuple[Steps, list[Node]]:
    """Steps whose last has the keys, the strata and `weight`, and the summands over that step.
    There can be one `Derivatives` among them."""
    read = [c for s in sums for c in ([s.column] if isinstance(s, Moment) else s.form.columns)]
    read += filter(None, (summand.factor for summand in sums))
    carry = list(dict.fromkeys(c.alias for c in [*read, *([rows.target.column] if sums else [])]))
    steps, nodes = rows.coded(keys, carry=carry, unlabelled=rows.by_class), []
    for summand in sums:
        if isinstance(summand, Derivatives):
            kept = [*key_names(len(keys)), *rows.strata, "weight", *carry]
            own = _derivatives(rows, summand, store, steps, kept)
        else:
            x, centre = as_double(summand.column, rows.dialect), double(summand.centre)
            own = [fill(f"POWER($x - $centre, {summand.power})", x=x, centre=centre)]
        if summand.factor:
            factor = as_double(summand.factor, rows.dialect)
            own = [fill("($x) * $factor", x=each, factor=factor.copy()) for each in own]
        nodes += own
    return steps, nodes


def _derivatives(
    rows: Labelled, summand: Derivatives, store: Store, steps: Steps, kept: list[str]
) -> list[Node]:
    form, dialect, route = summand.form.relative(), rows.dialect, Planner()
    if form.is_number:
        given = [as_double(rows.target.column, dialect)]
    else:
        label, test = rows.target.column, "CASE WHEN $label = $symbol THEN 1e0 ELSE 0e0 END"
        symbols = (dialect.literal(form.classes.symbols[t]) for t in summand.columns)
        given = [fill(test, label=canonical(label, dialect), symbol=each) for each in symbols]
    outcomes = Formulas([Formula("given", each) for each in given])
    means = form.means(form.scores(route), route)[summand.columns]
    gradients, curvatures = summand.family.derivatives(outcomes, means)
    scoring = over_source(route.plan, dialect, store)
    steps |= scoring.steps_to_sum(table("coded"), columns(kept, "data"))
    return [scoring.sql(each) for each in (*gradients.each, *curvatures.each)]
