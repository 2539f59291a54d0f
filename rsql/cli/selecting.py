"""The commands that choose columns: analyze, rank and reduct."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import rsql
from rsql.api.analysis import report_page
from rsql.cli import options, printing, screens, writing
from rsql.cli.options import Flags, take
from rsql.errors import RsqlError, first_line, plural
from rsql.io.pairs import read_pairs
from rsql.roughsets.measures import COST_MEASURES
from rsql.roughsets.umda import FITNESSES
from rsql.roughsets.witnesses import PRESERVED

_EXACT = ("preserve", "similarity")
# Each method's call on a table, and the options that it takes.
METHODS = {
    "rsreduct": (
        "reduct",
        (
            *_EXACT,
            "heuristic",
            "attribute_costs",
            "h_attributes",
            "h_size",
            "cost_measure",
            "cost_weight",
        ),
    ),
    "shortest": ("shortest_reduct", (*_EXACT, "attribute_costs", "time_limit")),
    "all": ("all_reducts", (*_EXACT, "max_size", "max_reducts", "time_limit")),
    "umda": (
        "evolve_reducts",
        (
            *_EXACT,
            "fitness",
            "population",
            "evaluations",
            "elite",
            "selected_share",
            "seed",
            "time_limit",
        ),
    ),
    "approximate": ("approximate_reduct", ("min_gain", "seed")),
    "core": ("core", _EXACT),
}


@click.command(short_help="Rank the columns, find a few that are enough, and test them.")
@options.source
@options.labelled()
@options.rank_by
@options.folding
@options.seed
@click.option("--html", metavar="FILE", help="Also write a report, as one page that works offline.")
@options.as_json
@options.reading
def analyze(files: tuple[str, ...], html: str | None, as_json: bool, **flags: Any) -> None:
    """Show which columns matter, which few are enough, and how well they predict.

    \b
    Example:
      rsql analyze examples/churn.csv --target churned --html report.html
    """
    if html:
        writing.check_output(html, files)
        report_page()  # a missing extra is better known before the work
    with options.open_table(files, flags) as table:
        found = table.analyze(**take(flags, *flags))
    if html:
        found.to_html(html)
    if as_json:
        printing.emit_json(screens.analysis_json(found))
    else:
        screens.analysis(found)
        printing.notes(found.notes)


@click.command(short_help="Rank the columns by significance.")
@options.source
@options.labelled()
@options.rank_by
@options.missing
@options.pairs
@click.option("--top", type=click.IntRange(1), help="Print only the best N.")
@click.option(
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
            scoring, top = take(flags, "rank_by", "missing", "pairs"), flags.pop("top")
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
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default="rsreduct",
    show_default=True,
    help="The search.",
)
@click.option(
    "--preserve",
    type=click.Choice(PRESERVED),
    help="Which rows must stay apart.  [default: positive_region]",
)
@click.option(
    "--similarity", type=float, metavar="E", help="Numbers are alike within 1 - E of their range."
)
@click.option("--heuristic", type=int, help="rsreduct: 1, 2 or 3; only 3 uses costs.  [default: 1]")
@click.option(
    "--h-attributes", type=int, help="rsreduct: the attributes that H combines.  [default: 6]"
)
@click.option("--h-size", type=int, help="rsreduct: the size of H's combinations.  [default: 2]")
@click.option(
    "--attribute-costs",
    multiple=True,
    metavar="COL=COST|FILE",
    help="shortest, rsreduct: costs, or a JSON or CSV file of them.",
)
@click.option(
    "--cost-measure",
    type=click.Choice(COST_MEASURES),
    help="rsreduct: how costs enter.  [default: nunez]",
)
@click.option(
    "--cost-weight", type=float, help="rsreduct: the exponent of the cost.  [default: 0.1]"
)
@click.option(
    "--time-limit", type=float, metavar="SECONDS", help="shortest, all (default 60), umda."
)
@click.option("--max-size", type=int, help="all: the most columns in a reduct.")
@click.option("--max-reducts", type=int, help="all: the most reducts.  [default: 10000]")
@click.option("--fitness", type=click.Choice(FITNESSES), help="umda.  [default: f3]")
@click.option("--population", type=int, help="umda.  [default: 100]")
@click.option("--evaluations", type=int, help="umda.  [default: 3000]")
@click.option("--elite", type=int, help="umda.  [default: 50]")
@click.option("--selected-share", type=float, help="umda.  [default: 0.5]")
@click.option(
    "--min-gain",
    type=float,
    help="approximate: the least that a column must be worth.  [default: 0.01]",
)
@options.seed
@click.option(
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
    call, accepted = METHODS[method]
    with options.open_table(files, flags) as table:
        given = take(flags, *accepted)
        options.refuse_unused(
            {**flags, "rules": rules if method == "core" else None}, f"with --method {method}"
        )
        if "attribute_costs" in given:
            given["attribute_costs"] = _costs(given["attribute_costs"])
        found = getattr(table, call)(**given)
        document: Flags = {"n_rows": table.n_rows, "method": method}
        if method == "core":
            document["core"] = found
        else:
            reducts = [found] if isinstance(found, rsql.Reduct) else found
            document["reducts"] = [screens.reduct_json(each) for each in reducts]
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
    if "core" in document:
        printing.say(
            f"Core ({len(document['core'])} of {plural(width, 'column')}), which every reduct "
            "holds:",
            "bold",
        )
        printing.say(screens.some(document["core"], width), indent=2)
        return
    reducts = document["reducts"]
    if "complete" in document:
        printing.say(
            f"{plural(len(reducts), 'reduct')}{'' if document['complete'] else ', maybe not all'}:",
            "bold",
        )
        printing.table(
            ["size", "columns"],
            [(len(r["attributes"]), screens.some(r["attributes"], width)) for r in reducts],
        )
        printing.heading("How often each column is in them")
        printing.frame(document["frequencies"])
    else:
        proven = {True: ", proven best", False: ", not proven best", None: ""}[
            reducts[0].get("optimal")
        ]
        printing.say(
            f"Reduct ({len(reducts[0]['attributes'])} of {plural(width, 'column')}{proven}):",
            "bold",
        )
        printing.say(screens.some(reducts[0]["attributes"], width), indent=2)
        printing.say(f"It settles the class of {reducts[0]['dependency']:.1%} of the rows.")
    if "rules" in document:
        printing.heading("Rules, best supported first")
        printing.frame(document["rules"])


def _costs(values: Sequence[str]) -> dict[str, float]:
    costs: dict[str, float] = {}
    for value in values:
        costs |= (
            options.assignments("--attribute-costs", [value], "x_ray=40")
            if "=" in value and not Path(value).exists()
            else _cost_file(value)
        )
    return costs


def _cost_file(path: str) -> dict[str, float]:
    """A JSON object, or a table of two columns: name and cost."""
    remedy = "Give name=cost, a JSON object of costs, or a table of names and costs."
    if path.lower().endswith(".json"):
        try:
            return dict(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise RsqlError(
                f"The costs in {path!r} cannot be read: {first_line(error)}. {remedy}"
            ) from error
    return read_pairs(path, remedy)
