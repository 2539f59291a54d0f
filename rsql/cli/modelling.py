"""The commands that make and use a model: fit, predict, evaluate and sql."""

from functools import partial
from typing import Any

import click
from click import option

import rsql
from rsql.analysis.summary import MODEL_NAMES, public_fields
from rsql.api.integrations import script
from rsql.cli import options, printing, screens, writing
from rsql.cli.options import Flags, choice, take
from rsql.errors import RsqlError, plural
from rsql.model.applying import predict_in
from rsql.model.files import is_saved_as_table
from rsql.model.fitted import CLASSIFIERS, LEARNERS
from rsql.papers.classifiers.counting import SELECTIONS
from rsql.scoring.families import FOR_NUMBERS

WHICH_MODEL = "auto: additive, unless an option of the papers' classifier is set.  [default: auto]"

fitting = options.together(
    choice("--selection", SELECTIONS, "How to choose the columns.  [default: auto]"),
    option("--top", type=int, help="Use the best N columns instead."),
    options.names("--attributes", "Use these columns instead."),
    options.rank_by,
    options.missing,
    options.pairs,
    option(
        "--error-costs",
        multiple=True,
        metavar="ACTUAL:PREDICTED=COST",
        help="The cost of an error, or 'balanced'.",
    ),
    option("--bias", multiple=True, metavar="CLASS=AMOUNT", help="Favour a class."),
    option("--interactions", type=int, help="additive: the most terms of several columns."),
    option("--max-terms", type=int, help="additive: the most terms."),
    option("--max-bins", type=int, help="additive: the most cells of a column."),
    option(
        "--monotone",
        multiple=True,
        metavar="COL=1|-1",
        help="additive: an effect only rises or only falls; or 'auto'.",
    ),
    options.sample_weight,
    choice(
        "--link", ("auto", *FOR_NUMBERS), "additive: how a number's terms combine.  [default: auto]"
    ),
    option("--like", metavar="MODEL", help="additive: keep this model's terms and cells."),
    options.seed,
)
outputs = options.together(
    option("--column", default="prediction", show_default=True, help="The name of the new column."),
    option("--likelihoods", is_flag=True, help="Add each class's score."),
    option("--probabilities", is_flag=True, help="Add each class's probability."),
    option("--contributions", is_flag=True, help="Add what each column adds to the score."),
    option("--features", is_flag=True, help="Add each derived column that the model uses."),
    option("--interval", type=float, help="Add a number's range: 0.5, 0.8, 0.9 or 0.95."),
)


@click.command(short_help="Fit a model and save it.")
@options.source
@options.labelled()
@option(
    "--output", "-o", required=True, metavar="FILE", help="The model to write: .json or .parquet."
)
@choice("--classifier", ["auto", *CLASSIFIERS], WHICH_MODEL)
@fitting
@option("--intervals", is_flag=True, help="additive: store ranges for a number.")
@options.as_json
@options.reading
def fit(files: tuple[str, ...], output: str, as_json: bool, **flags: Any) -> None:
    """Fit a model, and save it as JSON or, for the SQL macros, as a table in Parquet.

    \b
    Example:
      rsql fit examples/churn.csv --target churned --output churn.json
    """
    writing.check_output(output, options.inputs(files, flags))
    is_saved_as_table(output)  # This refuses a misleading name before the work.
    with options.open_table(files, flags) as table:
        model = table.fit(**_fit_options(flags, table))
        model.save(output)
        if as_json:
            saved = {"n_rows": table.n_rows, "output": output, "attributes": model.attributes}
            printing.emit_json({**saved, "notes": table._notes_of_the_fit})
        else:
            kind, rows = MODEL_NAMES[model.classifier], plural(table.n_rows, "row")
            read = [column.name for column in model._fitted.form.sources]
            printing.say(f"Saved the {kind} of {model.target} to {output}.", "bold")
            printing.say(f"It was fitted on {rows}, and reads: {screens.some(read)}")
            printing.notes(table._notes_of_the_fit)


def _fit_options(flags: Flags, table: rsql.DecisionTable) -> Flags:
    given = take(flags, *flags)
    if "like" in given:
        given["like"] = writing.load(given["like"], None)
    if "bias" in given:
        given["bias"] = options.assignments("--bias", given["bias"], "fraud=0.3")
    if given.get("monotone") == ("auto",):
        given["monotone"] = "auto"
    elif "monotone" in given:
        items = options.split(given["monotone"])
        free = {each.removesuffix("=auto"): "auto" for each in items if each.endswith("=auto")}
        signed = [value for value in items if not value.endswith("=auto")]
        given["monotone"] = free | options.numbers_by_name("--monotone", signed, "income=-1")
    if given.get("error_costs") == ("balanced",):
        given["error_costs"] = "balanced"
    elif "error_costs" in given:
        costs = options.assignments("--error-costs", given["error_costs"], "bad:good=5")
        given["error_costs"] = {_class_pair(pair, table): cost for pair, cost in costs.items()}
    return given


def _class_pair(text: str, table: rsql.DecisionTable) -> tuple[str, str]:
    """Split at the colon that follows a class, since a class may hold colons too."""
    splits = [(text[:place], text[place + 1 :]) for place, each in enumerate(text) if each == ":"]
    if not splits:
        raise RsqlError(f"--error-costs {text!r} must name two classes. Write it like bad:good=5.")
    labels = set(map(str, table.classes))
    return next((pair for pair in splits if labels.issuperset(pair)), splits[0])


@click.command(short_help="Add a model's predictions to a table.")
@click.argument("model")
@options.source
@option(
    "--output",
    "-o",
    metavar="FILE",
    help="A .parquet, .csv or .tsv file. Without it, CSV goes to stdout.",
)
@writing.model_table
@outputs
@options.beside
@options.raw
@options.reading
def predict(
    model: str, files: tuple[str, ...], output: str | None, column: str, raw: bool, **flags: Any
) -> None:
    """Write the rows of FILE with the class or number that MODEL predicts.

    \b
    Example:
      rsql predict churn.json examples/churn.csv --probabilities --output scored.parquet
    """
    fitted = writing.load(model, flags.pop("model_table"))._fitted
    reading = options.read_arguments(flags)
    if output:
        writing.check_output(output, options.inputs([model, *files], reading), tables_only=True)
    add = partial(predict_in, fitted, wanted=fitted.outputs(column, **flags))
    writing.write_scored(fitted, files, reading, add, output, raw)


@click.command(short_help="Measure a saved model's error, or cross-validate.")
@click.argument("files", nargs=-1, required=True, metavar="[MODEL] FILE...")
@options.labelled(required=False)
@choice("--classifier", ["auto", *LEARNERS], WHICH_MODEL)
@fitting
@option("--k", type=int, help="neighbors: how many vote.  [default: 5]")
@option("--weighted/--no-weighted", default=None, help="neighbors: weigh columns by significance.")
@options.folding
@option("--by", metavar="COL", help="With a MODEL: also measure each value of this column.")
@writing.model_table
@options.as_json
@options.reading
def evaluate(files: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Measure the error of a saved MODEL on FILE or, with --target, cross-validate on FILE.

    \b
    Examples:
      rsql evaluate churn.json examples/churn.csv
      rsql evaluate examples/churn.csv --target churned --error-costs balanced
    """
    stored = {"model_table": flags.pop("model_table")}
    if flags["target"] is not None:
        options.refuse_unused(stored | take(flags, "by"), "with --target")
        with options.open_table(files, flags) as table:
            found = table.cross_validate(**_fit_options(flags, table))
            notes = table.notes
    elif len(files) > 1:
        reading, bins = options.read_arguments(flags), flags.pop("bins")
        reading |= take(flags, "sample_weight", "by")
        flags["bins"] = None if bins == 10 else str(bins)
        options.refuse_unused(flags, "on a saved model")
        found = writing.load(files[0], stored["model_table"]).evaluate(list(files[1:]), **reading)
        notes = found.notes
    else:
        raise RsqlError(
            "Give a model and a file to evaluate it on, or a file and --target to cross-validate."
        )
    if as_json:
        printing.emit_json({**public_fields(found), "notes": notes})
    else:
        screens.evaluation(found)
        if found.per_group is not None:
            printing.say()
            screens.groups(found.per_group)
        printing.notes(notes)


@click.command(short_help="Print a model as a SQL query, or print the SQL macros.")
@click.argument("model", required=False)
@option("--table", default="data", show_default=True, help="The table that the query reads.")
@option(
    "--dialect",
    default="duckdb",
    show_default=True,
    help="duckdb, spark, postgres, sqlite, mysql, clickhouse, or another of sqlglot's.",
)
@writing.model_table
@outputs
@options.related("NAME=TABLE", "The name in the database of a related table.")
@option("--macros", is_flag=True, help="Print the macros, for `.read` in the DuckDB shell.")
@option("--permanent", is_flag=True, help="With --macros: store them in the database.")
def sql(
    model: str | None, table: str, column: str, macros: bool, permanent: bool, **flags: Any
) -> None:
    """Print the query that applies MODEL to a table, or the SQL macros.

    \b
    Examples:
      rsql sql churn.json --table customers --dialect postgres
      rsql sql --macros > rsql.sql
    """
    if macros == (model is not None) or (permanent and not macros):
        raise RsqlError("Give a model file, or else --macros (and, if you like, --permanent).")
    if model:
        loaded = writing.load(model, flags.pop("model_table"))
        related = options.table_names(flags)
        query = loaded.to_sql(table, output=column, **related, **flags) + ";"
    else:
        query = script(permanent=permanent)
    printing.emit_sql(query)
