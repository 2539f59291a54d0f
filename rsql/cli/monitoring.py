"""The commands for a model in use: scorecard and drift."""

import sys
from functools import partial
from typing import Any

import click
import polars as pl
from click import option

import rsql
from rsql._util import checks
from rsql._util.atomic import replacing
from rsql._util.display import percent
from rsql.cli import options, printing, screens, writing
from rsql.cli.options import take
from rsql.errors import RsqlError
from rsql.model import drift as drifting

DRIFTED_STATUS = 3
WIDEST_NAME, WIDEST_VALUE = 30, 44


@click.command(short_help="Print a model as whole points, or score rows with it.")
@click.argument("model")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@option("--good", required=True, metavar="CLASS", help="The class that a high score stands for.")
@option("--points", type=float, help="The score at --odds.  [default: 600]")
@option("--odds", type=float, help="So many good rows to one bad.  [default: 50]")
@option("--pdo", type=float, help="The points that double the odds.  [default: 20]")
@option("--reasons", type=int, help="How many reasons to give with each score.")
@option("--column", help="The name of the score's column.  [default: score]")
@option("--sql", "as_sql", is_flag=True, help="Give the query that scores the rows of --table.")
@option("--dialect", help="Of the query.  [default: duckdb]")
@option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .parquet, .sql or .html file.")
@writing.model_table
@options.beside
@options.raw
@options.as_json
@options.reading
def scorecard(model: str, files: tuple[str, ...], output: str | None, **flags: Any) -> None:
    """Print the scorecard of MODEL, write it as a table, a page or SQL, or score the rows of FILE.

    MODEL is an additive model of two classes with no interactions.

    \b
    Examples:
      rsql scorecard loans.json --good no
      rsql scorecard loans.json --good no --output card.csv
      rsql scorecard loans.json --good no --sql --table applications --reasons 4
      rsql scorecard loans.json new.parquet --good no --reasons 4 --output scored.parquet
    """
    loaded = writing.load(model, flags.pop("model_table"))
    card = loaded.scorecard(**take(flags, "good", "points", "odds", "pdo"))
    as_sql = flags.pop("as_sql") or (output or "").lower().endswith(".sql")
    if as_sql and files:
        raise RsqlError("Give rows to score, or ask for SQL, but not both.")
    if output:
        is_page = _is_page(output) and not files
        read = options.inputs([model, *files], flags if files else {})
        writing.check_output(output, read, tables_only=not (as_sql or is_page))
    flags = {
        name: None if value is False and name != "header" else value
        for name, value in flags.items()
    }
    if not (as_sql or files):
        _write_card(card, output, flags)
        return
    wanted: options.Flags = take(flags, "reasons") | {"output": flags.pop("column") or "score"}
    if as_sql:
        wanted |= {"table": "data"} | take(flags, "table", "dialect") | options.table_names(flags)
        options.refuse_unused(flags, "on SQL")
        _write_query(card.to_sql(**wanted) + ";", output)
    else:
        is_raw, reading = bool(flags.pop("raw")), options.read_arguments(flags)
        options.refuse_unused(flags, "on scored rows")
        fitted = card._fitted
        writing.write_scored(
            fitted, files, reading, partial(card._scored, **wanted), output, is_raw
        )


def _is_page(output: str) -> bool:
    return output.lower().endswith(".html")


def _write_query(query: str, output: str | None) -> None:
    if output is None:
        printing.emit_sql(query)
        return
    with replacing(output) as path:
        path.write_text(query + "\n", encoding="utf-8")


def _write_card(card: rsql.Scorecard, output: str | None, flags: dict[str, Any]) -> None:
    is_raw, as_json = (flags.pop("raw"), None) if output else (None, flags.pop("as_json"))
    options.refuse_unused(flags, "on the card itself")
    if output and _is_page(output):
        card.to_html(output)
    elif output:
        base = pl.DataFrame({"value": ["base"], "points": [card.base]})
        table = pl.concat([card.table.clear(), base, card.table], how="diagonal")
        writing.write_frame(table, output, is_raw=bool(is_raw))
    elif as_json:
        printing.emit_json({"base": card.base, "table": card.table, "notes": card.notes})
    else:
        printing.say(card._shown()[0] + ".", "bold")
        printing.say()
        rows = [
            (
                printing.shortened(name, WIDEST_NAME) if place == 0 else "",
                printing.shortened("(missing)" if value is None else value, WIDEST_VALUE),
                f"{points:+d}" if points else "0",
                count,
                percent(bad_rate),
                woe,
            )
            for (name,), cells in card.table.group_by("attribute", maintain_order=True)
            for place, (_, value, _, _, points, count, bad_rate, woe) in enumerate(cells.rows())
        ]
        header = ["attribute", "value", "points", "rows", "bad rate", "woe"]
        printing.table(header, rows, right=[2, 4])
        printing.say()
        printing.say("A value that is not listed gets 0 points.")
        printing.notes(card.notes)


@click.command(short_help="Measure how far new rows have moved from the training rows.")
@click.argument("model")
@options.source
@option("--by", metavar="COL", help="Measure for each value of this column, such as the month.")
@option(
    "--fail-above",
    type=float,
    metavar="PSI",
    help=f"Exit with status {DRIFTED_STATUS} if any PSI is above this, beyond chance.",
)
@writing.model_table
@options.beside
@options.html
@options.as_json
@options.reading
def drift(
    model: str,
    files: tuple[str, ...],
    by: str | None,
    fail_above: float | None,
    html: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare the rows of FILE with those that MODEL was fitted on. They need no target.

    \b
    Example:
      rsql drift loans.json new.parquet --by month --fail-above 0.25
    """
    limit = None if fail_above is None else checks.number("--fail-above", fail_above, 0)
    fitted = writing.load(model, flags.pop("model_table"))._fitted
    if html:
        writing.check_page(html, options.inputs([model, *files], flags))
    with options.open_rows(fitted, files, options.read_arguments(flags)) as session:
        frame, excess, notes, counts = drifting.drift(fitted, session, by)
    if html:
        from rsql.report.pages import write_drift

        about = {"source": session.source.name, "target": fitted.schema.target.name}
        write_drift(html, frame, counts, notes, by=by and frame.columns[0], **about)
    if as_json:
        printing.emit_json({"drift": frame, "notes": notes})
    else:
        (_drift_by_period if by else _drift)(frame)
        printing.say()
        printing.say(
            "A verdict is of the PSI less what chance would give: under 0.10 is stable, to 0.25 "
            "shifted, and above that changed."
        )
        printing.notes(notes)
    if limit is not None and len(past := frame.filter(excess > limit)):
        names = screens.some(list(map(_name, past["attribute"].unique(maintain_order=True))))
        sys.stdout.flush()
        click.echo(f"The PSI is above {limit:g} for: {names}", err=True)
        sys.exit(DRIFTED_STATUS)


def _name(attribute: str | None) -> str:
    return "(the score)" if attribute is None else printing.shortened(attribute, WIDEST_NAME)


def _drift(frame: pl.DataFrame) -> None:
    rows = [(_name(a), psi, verdict, *map(percent, s)) for a, psi, verdict, *s, _ in frame.rows()]
    header = ["attribute", "psi", "verdict", "missing", "unseen", "outside"]
    printing.table(header, rows, right=[3, 4, 5])


def _drift_by_period(frame: pl.DataFrame) -> None:
    """A line for each period: its score, and the attributes that have moved."""
    rows, by = [], frame.columns[0]
    for (period,), own in frame.group_by(by, maintain_order=True):
        score = own.filter(pl.col("attribute").is_null()).select("psi", "verdict").rows()
        moved = own.drop_nulls("attribute").filter(pl.col("verdict") != "stable")
        names = [
            f"{_name(name)} {psi:.2f}" for name, psi in moved.select("attribute", "psi").rows()
        ]
        label = "(missing)" if period is None else str(period)
        said = *(score or [(None, None)])[0], screens.some(names, 4) if names else ""
        rows.append((label, own["rows"][0], *said))
    printing.table([by, "rows", "score's psi", "verdict", "attributes that moved"], rows)
