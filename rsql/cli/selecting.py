"""The commands that say which columns matter: analyze, importance, select, rank and reduct."""

from typing import Any

import click
from click import option

import rsql
from rsql._util.display import percent
from rsql.analysis.run import Options
from rsql.analysis.summary import Summary, public_fields, reduct_fields, selection_figures
from rsql.cli import options, printing, screens, writing
from rsql.cli.options import Flags, choice, take, take_for
from rsql.cli.printing import is_on_a_terminal, say
from rsql.errors import plural
from rsql.papers.roughsets.measures import COST_MEASURES
from rsql.papers.roughsets.umda import FITNESSES
from rsql.papers.roughsets.witnesses import PRESERVED

# Each method's call on a table.
METHODS = {
    "rsreduct": "reduct",
    "shortest": "shortest_reduct",
    "all": "all_reducts",
    "umda": "evolve_reducts",
    "approximate": "approximate_reduct",
    "core": "core",
}
PROOFS = {True: ", proven best", False: ", not proven best", None: ""}


@click.command(short_help="Rank the columns, find a few that are enough, and test them.")
@options.source
@options.labelled()
@options.rank_by
@options.folding
@option("--test", multiple=True, metavar="FILE", help="Judge on these rows, in place of folds.")
@option("--approximate", is_flag=True, help="Put the approximate reduct in the JSON too.")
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
        writing.check_page(html, options.inputs([*files, *flags["test"]], flags))
    with options.open_table(files, flags) as table:
        screen = screens.AnalysisScreen()
        show = screen.rankings if is_on_a_terminal() and not as_json else None
        found = table._analyze(Options(**take(flags, *flags), show=show))
    if html:
        found.to_html(html)
    if as_json:
        printing.emit_json(Summary(found).document())
    else:
        screen.finish(Summary(found))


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
            found = found if found["reading"].count() else found.drop("reading")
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
@options.sample_weight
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
        width = len({*table.attributes} - {given.get("sample_weight")})
        screens.selection(few, selection_figures(few, width))
        if few.attributes:
            printing.heading("What each explains together with those before it")
            path = [(name, *map(percent, shares)) for name, *shares in few.path.rows()]
            printing.table(["column", "explained", "standard error"], path, right=[1, 2])
        printing.notes(table.notes)


@click.command(short_help="Rank the columns by significance.")
@options.source
@options.labelled()
@options.rank_by
@options.missing
@options.pairs
@option("--top", type=click.IntRange(1), help="Print only the best N.")
@option(
    "--shortlist",
    type=int,
    metavar="K",
    help="Print the best K columns that do not repeat each other.",
)
@options.names("--keep", "Start the shortlist with these columns.")
@options.as_json
@options.reading
def rank(files: tuple[str, ...], as_json: bool, shortlist: int | None, **flags: Any) -> None:
    """Rank the columns by how strongly they go with the class, from 0 to 1.

    `adjusted` is the significance less what chance would give; prefer it when some columns have
    many values.

    \b
    Examples:
      rsql rank examples/churn.csv --target churned --rank-by adjusted
      rsql rank examples/churn.csv --target churned --shortlist 4
    """
    with options.open_table(files, flags) as table:
        if shortlist is None:
            scoring, top = take_for(table.significance, flags), flags.pop("top")
            options.refuse_unused(flags, "without --shortlist")
            key, result = "attributes", table.significance(**scoring).scores[:top]
        else:
            keep = take(flags, "keep")
            options.refuse_unused(flags, "with --shortlist")
            key, result = "shortlist", table.shortlist(top=shortlist, **keep)
        if as_json:
            printing.emit_json({"n_rows": table.n_rows, key: result, "notes": table.notes})
        else:
            printing.frame(result)
            printing.notes(table.notes)


@click.command(short_help="Find a few columns that are enough.")
@options.source
@options.labelled()
@choice("--method", METHODS, "The search.", default="rsreduct", show_default=True)
@choice("--preserve", PRESERVED, "Which rows must stay apart.  [default: positive_region]")
@option(
    "--similarity", type=float, metavar="E", help="Numbers are alike within 1 - E of their range."
)
@option("--heuristic", type=int, help="rsreduct: 1, 2 or 3; only 3 uses costs.  [default: 1]")
@option("--h-attributes", type=int, help="rsreduct: the attributes that H combines.  [default: 6]")
@option("--h-size", type=int, help="rsreduct: the size of H's combinations.  [default: 2]")
@option(
    "--attribute-costs",
    multiple=True,
    metavar="COL=COST|FILE",
    help="shortest, rsreduct: costs, or a JSON or CSV file of them.",
)
@choice("--cost-measure", COST_MEASURES, "rsreduct: how costs enter.  [default: nunez]")
@option("--cost-weight", type=float, help="rsreduct: the exponent of the cost.  [default: 0.1]")
@option("--time-limit", type=float, metavar="SECONDS", help="shortest, all (default 60), umda.")
@option("--max-size", type=int, help="all: the most columns in a reduct.")
@option("--max-reducts", type=int, help="all: the most reducts.  [default: 10000]")
@choice("--fitness", FITNESSES, "umda.  [default: f3]")
@option("--population", type=int, help="umda.  [default: 100]")
@option("--evaluations", type=int, help="umda.  [default: 3000]")
@option("--elite", type=int, help="umda.  [default: 50]")
@option("--selected-share", type=float, help="umda.  [default: 0.5]")
@option(
    "--min-gain",
    type=float,
    help="approximate: the least that a column must be worth.  [default: 0.01]",
)
@options.seed
@option(
    "--rules",
    type=click.IntRange(1),
    metavar="N",
    help="Also print the first reduct's N best rules.",
)
@options.as_json
@options.reading
def reduct(
    files: tuple[str, ...], method: str, rules: int | None, as_json: bool, **flags: Any
) -> None:
    """Find a reduct: a set of columns that tells the classes apart as well as all of them do.

    \b
    Examples:
      rsql reduct examples/churn.csv --target churned --method approximate --rules 5
      rsql reduct examples/churn.csv --target churned --method shortest --attribute-costs age=5
    """
    with options.open_table(files, flags) as table:
        search = getattr(table, METHODS[method])
        given = take_for(search, flags)
        if method == "rsreduct":
            given |= take_for(table.measures, flags)
        flags["rules"] = rules if method == "core" else None
        options.refuse_unused(flags, f"with --method {method}")
        if "attribute_costs" in given:
            given["attribute_costs"] = options.costs(given["attribute_costs"])
        found = search(**given)
        document: Flags = {"n_rows": table.n_rows, "method": method}
        if method == "core":
            document["core"] = found
        else:
            reducts = [found] if isinstance(found, rsql.Reduct) else found
            document["reducts"] = [reduct_fields(each) for each in reducts]
            if isinstance(found, rsql.Reducts):
                document |= {"complete": found.complete, "frequencies": found.frequencies}
            if rules and reducts:
                document["rules"] = reducts[0].rules(max_rules=rules)
        if as_json:
            printing.emit_json({**document, "notes": table.notes})
        else:
            _print_reducts(document, len(table.attributes))
            printing.notes(table.notes)


def _print_reducts(document: Flags, width: int) -> None:
    columns = plural(width, "column")
    if "core" in document:
        say(f"Core ({len(document['core'])} of {columns}), which every reduct holds:", "bold")
        say(screens.some(document["core"], width), indent=2)
    elif "complete" in document:
        sets = [each["attributes"] for each in document["reducts"]]
        doubt = "" if document["complete"] else ", maybe not all"
        say(f"{plural(len(sets), 'reduct')}{doubt}:", "bold")
        printing.table(["size", "columns"], [(len(s), screens.some(s, width)) for s in sets])
        printing.heading("How often each column is in them")
        printing.frame(document["frequencies"])
    else:
        (found,) = document["reducts"]
        proof = PROOFS[found.get("optimal")]
        say(f"Reduct ({len(found['attributes'])} of {columns}{proof}):", "bold")
        say(screens.some(found["attributes"], width), indent=2)
        say(f"It settles the class of {found['dependency']:.1%} of the rows.")
    if "rules" in document:
        printing.heading("Rules, best supported first")
        printing.frame(document["rules"])
