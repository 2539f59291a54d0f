"""The commands that say which columns matter: analyze, importance and select."""

from typing import Any

import click
from click import option

from rsql._util.display import percent
from rsql.analysis.summary import Summary, public_fields, selection_figures
from rsql.cli import options, printing, screens, writing
from rsql.cli.options import take
from rsql.errors import plural


@click.command(short_help="Rank the columns, find a few that are enough, and test them.")
@options.source
@options.labelled()
@options.rank_by
@options.folding
@option("--test", multiple=True, metavar="FILE", help="Judge on these rows, in place of folds.")
@options.seed
@options.html
@options.as_json
@options.reading
def analyze(files: tuple[str, ...], html: str | None, as_json: bool, **flags: Any) -> None:
    """Show which columns matter, which few are enough, and how well they predict.

    \b
    Example:
      rsql analyze examples/churn.csv --target churned --html report.html
    """
    if html:
        writing.check_page(html, [*files, *flags["test"]])
    with options.open_table(files, flags) as table:
        found = table.analyze(**take(flags, *flags))
    if html:
        found.to_html(html)
    if as_json:
        printing.emit_json(Summary(found).document())
    else:
        screens.analysis(Summary(found))


@click.command(short_help="Rank the columns by how much each tells about the target.")
@options.source
@options.labelled()
@option("--top", type=click.IntRange(1), help="Print only the best N.")
@options.as_json
@options.reading
def importance(files: tuple[str, ...], top: int | None, as_json: bool, **flags: Any) -> None:
    """Rank the columns by the share of the uncertainty about the target that each removes alone.

    With two classes, `information_value` is the credit modellers' measure: under 0.02 is useless,
    to 0.1 weak, to 0.3 medium, to 0.5 strong, and more may be a leak.

    \b
    Example:
      rsql importance examples/churn.csv --target churned
    """
    with options.open_table(files, flags) as table:
        found = table.importance()[:top]
        if as_json:
            printing.emit_json({"n_rows": table.n_rows, "importance": found, "notes": table.notes})
        else:
            is_binary = not found["information_value"].has_nulls()
            printing.frame(found if is_binary else found.drop("information_value"))
            printing.notes(table.notes)


@click.command(short_help="Choose the few columns that predict about as well as all.")
@options.source
@options.labelled()
@option("--top", type=int, help="Choose this many, however little the last adds.")
@option(
    "--tolerance",
    type=float,
    help="The share of what all the columns explain that may be lost.  [default: 0.05]",
)
@options.names("--keep", "Start with these columns, and never drop them.")
@option(
    "--attribute-costs",
    multiple=True,
    metavar="COL=COST|FILE",
    help="Costs, or a JSON or CSV file of them.",
)
@options.splitting
@options.seed
@options.as_json
@options.reading
def select(files: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Choose a few columns, and measure on other rows what a model loses by using only those.

    \b
    Example:
      rsql select examples/churn.csv --target churned --attribute-costs survey_score=5
    """
    with options.open_table(files, flags) as table:
        given = take(flags, *flags)
        if "attribute_costs" in given:
            given["attribute_costs"] = options.costs(given["attribute_costs"])
        few = table.select_attributes(**given)
        if as_json:
            document = {"n_rows": table.n_rows, "selection": public_fields(few)}
            printing.emit_json({**document, "notes": table.notes})
            return
        rows = plural(few.n_rows, "row")
        printing.say(f"Enough, as measured on {rows} that took no part in the choice:", "bold")
        width = len(table.attributes) - (given.get("order_by") in table.attributes)
        screens.selection(few, selection_figures(few, width))
        if few.attributes:
            printing.heading("What each explains together with those before it")
            path = [(name, *map(percent, shares)) for name, *shares in few.path.rows()]
            printing.table(["column", "explained", "standard error"], path, right=[1, 2])
        printing.notes(table.notes)
