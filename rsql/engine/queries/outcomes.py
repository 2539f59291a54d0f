"""How a model does on the rows: the SQL twin of `rsql.stats.outcome`."""

from collections.abc import Sequence

from sqlglot import exp

from rsql.encoding.attribute import Attribute
from rsql.encoding.columns import Column
from rsql.encoding.target import Measure
from rsql.engine.queries.counting import as_double
from rsql.engine.queries.scoring import Store, over_source
from rsql.engine.queries.syntax import (
    Node,
    Query,
    case,
    column,
    columns,
    double,
    fill,
    integer,
    named,
    pipeline,
    select,
    table,
    where,
)
from rsql.engine.queries.tables import Labelled
from rsql.engine.queries.values import canonical, code_of, search, symbol_code
from rsql.scoring.form import AdditiveForm, ScoreBins
from rsql.scoring.routes import Planner
from rsql.stats.outcome import LEAST_CHANCE, LEAST_MEAN, SUMMED


def results(
    rows: Labelled, form: AdditiveForm, store: Store, fold: int, by: Attribute | None = None
) -> Query:
    """The results of one fold's rows or, if there are no folds, of all. The codes of `by` stand in
    the place of the fold's number."""
    read = [*(each.alias for each in form.inputs), rows.target.column.alias]
    part = code_of(by, canonical(by.column, rows.dialect), rows.dialect) if by else integer(fold)
    factor = rows.target.sample_weight
    mass = fill("COALESCE($w, 0e0)", w=as_double(factor, rows.dialect)) if factor else integer(1)
    steps = rows.valued(
        [*columns(read), named(mass, "factor"), named(part, "part")], unlabelled=True
    )
    steps["tested"] = fill("SELECT * FROM valued")
    if rows.folds:
        where(steps["tested"], fill("fold = $fold", fold=integer(fold)))
    carried = ["label", "weight", "factor", "part"]
    route = Planner()
    scores = form.scores(route)
    means = form.expected(scores, route).each if form.link else []
    chosen = None if form.is_number else form.choose(scores, route)
    scoring = over_source(route.plan, rows.dialect, store)
    steps |= scoring.steps_to_sum(table("tested"), columns([*carried, read[-1]], "data"))
    if isinstance(form.target, Measure):
        known = fill("label IS NOT NULL")
        y = as_double(rows.target.column, rows.dialect)
        parts = _of_numbers(scoring.sql(means[0]), y, form.target)
    else:
        code = symbol_code(column("label"), form.classes.symbols, rows.dialect)
        steps["classed"] = fill(
            f"SELECT *, $code - 1 AS own, $chosen AS chosen FROM {list(steps)[-1]}",
            code=code,
            chosen=scoring.sql(chosen),
        )
        known = fill(f"own BETWEEN 0 AND {len(form.classes) - 1}")
        parts = _of_classes(len(form.classes), [*map(scoring.sql, means)])
    picked = [named(node, name) for name, node in {**parts, "is_known": known}.items()]
    steps["rated"] = select([*columns(carried), *picked], list(steps)[-1])
    sums = [
        fill(f"SUM(CASE WHEN is_known THEN weight * factor * {name} ELSE 0e0 END) AS {name}")
        if name in parts
        else fill(f"0e0 AS {name}")
        for name in SUMMED
    ]
    last = fill(
        "SELECT part AS fold, label, chosen, score, $rows AS n_rows, $n AS n, $sums FROM rated"
        " GROUP BY part, label, chosen, score",
        rows=rows.rows,
        n=fill("SUM(weight * factor)") if factor else rows.rows,
        sums=sums,
    )
    return pipeline(steps, last)


def _of_numbers(predicted: Node, y: Node, target: Measure) -> dict[str, Node]:
    guessed, loss = double(target.mean), "POWER($y - $x, 2)"
    if target.exposure:
        guessed = fill("($mean * rsql_exposure)", mean=guessed)
        logs = f"CASE WHEN $y > 0 THEN $y * LN($y / GREATEST($x, {LEAST_MEAN})) ELSE 0e0 END"
        loss = f"2 * ({logs} - $y + $x)"

    def of(template: str, x: Node) -> Node:
        return fill(template, y=y.copy(), x=exp.Paren(this=x.copy()))

    return {
        "chosen": integer(0),
        "score": predicted.copy(),
        "known": double(1),
        "predicted": predicted.copy(),
        "actual": y.copy(),
        "loss": of(loss, predicted),
        "absolute": of("ABS($y - $x)", predicted),
        "baseline": of(loss, guessed),
        "guessing": of("ABS($y - $x)", guessed),
        "squared": of("POWER($y - $x, 2)", predicted),
    }


def _of_classes(count: int, chances: list[Node]) -> dict[str, Node]:
    """The papers' likelihoods have no `chances`."""

    def chance(of: str) -> Node:
        return case([(integer(t), x.copy()) for t, x in enumerate(chances)], double(0), column(of))

    actual = fill(f"CASE WHEN own = {1 if count == 2 else 'chosen'} THEN 1e0 ELSE 0e0 END")
    parts = {"chosen": column("chosen"), "known": double(1), "actual": actual}
    margin = fill("rsql_score_1 - rsql_score_0" if count == 2 else "0e0")
    if chances:
        parts["predicted"] = chances[1].copy() if count == 2 else chance("chosen")
        parts["loss"] = fill(
            "-LN(GREATEST($p, $least))", p=chance("own"), least=double(LEAST_CHANCE)
        )
        margin = margin if count == 2 else chance("chosen")
    return {**parts, "score": fill("FLOOR(($margin) / 1e-9 + 0.5e0)", margin=margin)}


def cells(stored: Sequence[str], *, is_binary: bool, is_weighted: bool) -> Query:
    """`Outcome.cells`, from each fold's stored `results`."""
    outranked = (
        "SUM(known - actual) OVER (PARTITION BY fold ORDER BY score)"
        " - 0.5e0 * SUM(known - actual) OVER (PARTITION BY fold, score)"
    )
    ranked = fill(f"SELECT *, {outranked if is_binary else '0e0'} AS outranked FROM results")
    last = fill(
        'SELECT fold, label, chosen, CAST(SUM(n_rows) AS BIGINT) AS "rows",'
        f" CAST(SUM(n) AS {'DOUBLE' if is_weighted else 'BIGINT'}) AS n,"
        f" {', '.join(f'SUM({name}) AS {name}' for name in SUMMED[1:])},"
        " SUM(actual * outranked) AS concordant FROM ranked GROUP BY fold, label, chosen"
    )
    return pipeline({"results": _united(stored), "ranked": ranked}, last)


def curve(stored: Sequence[str], *, by_rank: bool) -> Query:
    """`Outcome.curve`, with only the scores at which the rows so far pass a whole percent."""
    sums = ("known", "actual", "predicted")
    rank = (
        "FLOOR((SUM(known) OVER (PARTITION BY fold ORDER BY score)"
        " - 0.5e0 * SUM(known) OVER (PARTITION BY fold, score))"
        " / SUM(known) OVER (PARTITION BY fold) / 1e-9 + 0.5e0)"
    )
    steps = {
        "results": _united(stored),
        "placed": fill(
            f"SELECT {rank if by_rank else 'score'} AS place, {', '.join(sums)} FROM results"
            " WHERE known > 0"
        ),
        "points": fill(
            f"SELECT place AS score, {', '.join(f'SUM({s}) AS {s}' for s in sums)} FROM placed"
            " GROUP BY place"
        ),
        "running": fill(
            f"SELECT *, {', '.join(f'SUM({s}) OVER (ORDER BY score) AS {s}_so_far' for s in sums)},"
            " SUM(known) OVER () AS all_known, SUM(actual) OVER () AS all_actual FROM points"
        ),
        "gaps": fill(
            "SELECT *, MAX(ABS(actual_so_far / NULLIF(all_actual, 0) - (known_so_far -"
            " actual_so_far) / NULLIF(all_known - all_actual, 0))) OVER () AS ks FROM running"
        ),
    }
    last = fill(
        "SELECT * FROM gaps WHERE FLOOR(100 * known_so_far / all_known)"
        " >= CEIL(100 * (known_so_far - known) / all_known)"
    )
    return pipeline(steps, last)


def _united(stored: Sequence[str]) -> Query:
    """Unite them in a shallow tree, since there may be a thousand folds."""
    if len(stored) == 1:
        return select([exp.Star()], stored[0])
    halves = (_united(half).subquery(copy=False) for half in (stored[::2], stored[1::2]))
    return exp.Union(this=next(halves), expression=next(halves), distinct=False)


def score_counts(rows: Labelled, bins: ScoreBins, store: Store, by: Column | None) -> Query:
    """The rows `n` in each `bin`, and for each `period`, which is a value of `by`."""
    period = canonical(by, rows.dialect) if by else integer(0)
    read = columns(each.alias for each in bins.form.sources)
    steps = rows.valued([*read, named(period, "period")])
    route = Planner()
    scores = bins.form.scores(route)
    chosen = bins.form.choose(scores, route) if bins.are_classes else None
    scoring = over_source(route.plan, rows.dialect, store)
    steps |= scoring.steps_to_sum(table("valued"), columns(["period", "weight"], "data"))
    score = scoring.sql(scores.each[-1])
    if bins.are_classes:
        key = scoring.sql(chosen)
    elif bins.edges is not None:
        key = search(score, bins.edges, integer, rows.dialect)
    else:
        low, step = bins.grid
        key = fill("CAST(FLOOR(($x - $low) / $step) AS INT)", x=score, low=low, step=step)
    steps["binned"] = select([named(key, "bin"), *columns(["period", "weight"])], list(steps)[-1])
    last = fill("SELECT period, bin, $n AS n FROM binned GROUP BY period, bin", n=rows.rows)
    return pipeline(steps, last)
