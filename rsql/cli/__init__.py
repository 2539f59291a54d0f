"""The `rsql` command. Results go to stdout; notes, progress and errors go to stderr."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click
from click.exceptions import Exit

import rsql
from rsql._util.display import printable
from rsql.cli import modelling, monitoring, selecting
from rsql.errors import RsqlError, machine_faults, without_secrets

SECTIONS = {
    "Which columns matter, and which few are enough": [
        selecting.analyze,
        selecting.importance,
        selecting.select,
    ],
    "Predicting": [modelling.fit, modelling.predict, modelling.evaluate, modelling.sql],
    "A model in use": [monitoring.scorecard, monitoring.drift],
    "The papers' methods (Ahmad and Dey; Caballero et al.)": [selecting.rank, selecting.reduct],
}


class _Sections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{x.name:10}", x.get_short_help_str(100)) for x in commands])


@click.group(
    cls=_Sections,
    commands=[each for commands in SECTIONS.values() for each in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(rsql.__version__, prog_name="rsql")
def command() -> None:
    """Which columns of a labelled table matter, which few are enough, and how to predict from them.

    \b
    Example:
      rsql analyze examples/churn.csv --target churned
    """


def main(arguments: list[str] | None = None) -> NoReturn:
    if arguments is None:
        gc.freeze()  # Searching the imports for garbage takes a tenth of a short run.
    # A signal raises an exception, so that temporary and half-written files are removed.
    for number in (getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(number, lambda received, _: _stop("Stopped.", 128 + received))
    try:
        with machine_faults():
            _run(sys.argv[1:] if arguments is None else arguments)
            sys.stdout.flush()
    except RsqlError as error:
        _stop(f"Error: {printable(str(error))}", 2)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "rsql"
        message = printable(without_secrets(" ".join(error.format_message().split())))
        _stop(f"Error: {message} See `{path} --help`.", 2)
    except KeyboardInterrupt:
        _stop("Interrupted.", 130)
    except BrokenPipeError:
        _stop("Stopped, because the output was closed.", 141)
    sys.exit(0)


def _run(arguments: list[str]) -> None:
    """Click's own `main` would handle Ctrl-C and a closed pipe in its own way."""
    with suppress(Exit), command.make_context("rsql", arguments or ["--help"]) as context:
        command.invoke(context)


def _stop(message: str, status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with suppress(OSError):  # The terminal may be gone.
        click.echo(message, err=True)
    sys.exit(status)
