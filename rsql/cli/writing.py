"""The files of a command: the model that it reads, and the rows that it streams to Parquet, CSV or
the terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import polars as pl
from click import option

import rsql
from rsql._util import checks
from rsql._util.atomic import replacing
from rsql._util.progress import Progress
from rsql.cli import options, printing
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, suggestion
from rsql.io.paths import files_of, is_url
from rsql.model.drift import unfamiliar_values
from rsql.model.files import first_bytes
from rsql.model.fitted import Fitted

model_table = option(
    "--model-table", metavar="NAME", help="Which table is the model, if MODEL is a DuckDB file."
)
SEPARATORS = {".csv": ",", ".tsv": "\t"}
READ_ROWS = 2048
# Text takes several times the memory of its batch, and Parquet packs a large one better.
TEXT_BYTES, ROW_GROUP_BYTES = 4_000_000, 24_000_000
PREVIEW_ROWS = 20
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9.,]*([eE][+-]?[0-9]+)?%?$"


def load(path: str, table: str | None) -> rsql.Model:
    if first_bytes(path)[8:] == b"DUCK":
        return rsql.Model.from_frame(_in_database(path, table))
    if table is not None:
        raise RsqlError(f"--model-table is for a DuckDB file, and {path!r} is none. Leave it out.")
    return rsql.load(path)


def _in_database(path: str, name: str | None) -> pl.DataFrame:
    import duckdb

    from rsql.io.connection import explain

    try:
        with duckdb.connect(checks.path(path), read_only=True) as connection:
            models = _model_tables(connection)
            if name is None and len(models) == 1:
                (name,) = models
            name = name and checks.matches([name], models).get(name, name)
            if name not in models:
                raise _no_such_model(path, name, list(models))
            return pl.DataFrame(connection.table(models[name]).to_arrow_table())
    except duckdb.Error as error:
        raise explain(error) from error


def _model_tables(connection: Any) -> dict[str, str]:
    """The quoted name of each, by the name that a user would give."""
    found = connection.execute(
        "SELECT table_schema, table_name FROM information_schema.columns"
        " WHERE column_name IN ('version', 'role', 'contribution')"
        " GROUP BY ALL HAVING count(*) = 3 ORDER BY ALL"
    ).fetchall()
    return {
        ".".join(parts).removeprefix("main."): ".".join(
            '"' + part.replace('"', '""') + '"' for part in parts
        )
        for parts in found
    }


def _no_such_model(path: str, name: str | None, models: list[str]) -> RsqlError:
    if not models:
        return RsqlError(f"{path!r} holds no model table. Make one with rsql_fit or to_frame.")
    if name is None:
        return RsqlError(f"{path!r} holds the models {listing(models)}. Name one in --model-table.")
    return RsqlError(f"{path!r} holds no model {name!r}. {suggestion(name, models)}")


def check_output(output: str, inputs: Sequence[str], *, tables_only: bool = False) -> None:
    """Refuse early, before the work, what could not or must not be written."""
    path = checks.path(output)
    if is_url(output):
        raise RsqlError("rsql writes only local files. Give a path, and upload the file.")
    local = [each for each in inputs if not is_url(each)]
    if path.exists() and any(path.samefile(x.path) for each in local for x in files_of(each)):
        raise RsqlError(
            f"The output {output!r} is also an input, and would replace it. Choose another name."
        )
    if tables_only and path.suffix.lower() not in (".parquet", *SEPARATORS):
        raise RsqlError(f"The output {output!r} has no known ending. Use .parquet, .csv or .tsv.")
    if not path.absolute().parent.is_dir():
        raise RsqlError(
            f"The folder of {output!r} does not exist. Create it, or choose another path."
        )


def check_page(output: str, inputs: Sequence[str]) -> None:
    check_output(output, inputs)
    import_module("rsql.report")  # A missing extra is better known before the work.


def write_scored(
    fitted: Fitted,
    files: Sequence[str],
    reading: dict[str, Any],
    add: Callable[[Session, Any], Any],
    output: str | None,
    is_raw: bool,
) -> None:
    """The files' rows with what `add` gives them, then notes on values that the model hardly
    knows."""
    with options.open_rows(fitted, files, reading) as session:
        session.expect_all()
        rows = add(session, files)
        notes = [*session.source.notes, *unfamiliar_values(fitted, session)]
    _write_rows(rows, output, is_raw=is_raw)
    printing.notes(notes)


def write_frame(frame: pl.DataFrame, output: str, *, is_raw: bool) -> None:
    import duckdb

    with duckdb.connect() as connection:
        _write_rows(connection.from_arrow(frame.to_arrow()), output, is_raw=is_raw)


def _write_rows(relation: Any, output: str | None, *, is_raw: bool) -> None:
    if output is None and sys.stdout.isatty():
        _preview(relation)
    elif output is None:
        _write_text(relation, sys.stdout.buffer, ",", is_raw=is_raw)
    else:
        with replacing(output) as path, path.open("wb") as file, Progress().step("Predicting"):
            if separator := SEPARATORS.get(Path(output).suffix.lower()):
                _write_text(relation, file, separator, is_raw=is_raw)
            else:
                _write_parquet(relation, file)


def _batches(relation: Any, most_bytes: int) -> Iterator[Any]:
    """Arrow tables, of which the first is empty. Each is bounded in bytes, since a row may hold
    long text."""
    import duckdb
    import pyarrow as pa

    from rsql.io.connection import explain

    def table(batches: list[Any]) -> Any:
        return pa.Table.from_batches(batches, reader.schema).rename_columns(relation.columns)

    try:
        reader, held, size = relation.to_arrow_reader(READ_ROWS), [], 0
        yield table([])
        for batch in reader:
            held.append(batch)
            if (size := size + batch.nbytes) > most_bytes:
                yield table(held)
                held, size = [], 0
        if held:
            yield table(held)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise explain(error) from error


def _write_parquet(relation: Any, file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    batches = _batches(relation, ROW_GROUP_BYTES)
    with pq.ParquetWriter(file, next(batches).schema) as writer:
        for batch in batches:
            writer.write_table(batch)


def _write_text(relation: Any, file: IO[bytes], separator: str, *, is_raw: bool) -> None:
    for place, batch in enumerate(_batches(relation, TEXT_BYTES)):
        try:
            frame = pl.DataFrame(batch).with_columns(pl.selectors.categorical().cast(pl.String))
            if place == 0:
                frame.write_csv()  # Fail on nested columns before anything is written.
                frame = pl.DataFrame([frame.columns], orient="row")  # Defuse the header too.
            frame = frame if is_raw else _defused(frame)
            text = frame.write_csv(separator=separator, include_header=False)
        except pl.exceptions.PolarsError as error:
            raise RsqlError(
                "A column is nested, binary or a duration, which CSV cannot hold. Write to a "
                ".parquet file."
            ) from error
        file.write(text.encode())


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return frame.with_columns(pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text))


def _preview(relation: Any) -> None:
    head = relation.limit(PREVIEW_ROWS + 1).to_arrow_table()
    cells = zip(*(column.to_pylist()[:PREVIEW_ROWS] for column in head.columns), strict=True)
    texts = [[None if cell is None else str(cell) for cell in row] for row in cells]
    printing.table(relation.columns, texts)
    if len(head) > PREVIEW_ROWS:
        note = f"These are the first {PREVIEW_ROWS} rows. Use --output, or a pipe, for all."
        printing.notes([note])
