"""What the commands print for a person: an evaluation, a selection and an analysis."""

import sys

import polars as pl

from rsql import Evaluation, Selection
from rsql._util.display import amount, percent, share
from rsql.analysis.run import Rankings
from rsql.analysis.summary import Figures, RankingSummary, Summary
from rsql.cli import printing
from rsql.cli.printing import heading, say, shortened
from rsql.errors import plural

MOST_CLASSES = 12
WIDTH = 80
SHOWN, OVERLAPS = 8, 2
BAR, NAME_WIDTH = 10, 24


def some(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "(none)"


def evaluation(found: Evaluation) -> None:
    if found.per_class is None or found.confusion is None:
        _number_evaluation(found)
        return
    error = f"Error {found.error:.1%} on {plural(found.n_rows, 'row')}"
    say(f"{error}; the baseline errs {found.baseline_error:.1%}.", "bold")
    figures = [f"Balanced error {found.balanced_error:.1%}"]
    figures += [f"AUC {found.auc:.3f}"] if found.auc is not None else []
    if found.explained is not None:
        figures.append(f"log loss {found.log_loss:.3f} ({found.explained:.1%} explained)")
    if abs((found.penalty or 0) - (found.error or 0)) > 1e-12:
        figures.append(f"penalty {found.penalty:.3f} a row")
    say(", ".join(figures) + ".")
    say()
    printing.frame(found.per_class.with_columns(pl.col("class").cast(pl.String)))
    counts = {(str(actual), str(predicted)): n for actual, predicted, n in found.confusion.rows()}
    labels = list(dict.fromkeys([*(pair[0] for pair in counts), *(pair[1] for pair in counts)]))
    if len(labels) <= MOST_CLASSES:
        say()
        rows = [(actual, *(counts.get((actual, each), 0) for each in labels)) for actual in labels]
        printing.table(["actual \\ predicted", *labels], rows)


def _number_evaluation(found: Evaluation) -> None:
    say(f"{found._miss}.", "bold")
    explained = "" if found.explained is None else f", explained {found.explained:.1%}"
    say(f"RMSE {amount(found.rmse)}, bias {amount(found.bias)}{explained}.")
    say()
    assert found.calibration is not None
    means = enumerate(found.calibration.select("predicted", "actual").rows(), 1)
    rows = [(tenth, amount(predicted), amount(actual)) for tenth, (predicted, actual) in means]
    printing.table(["tenth", "mean predicted", "mean actual"], rows, right=[1, 2])


def groups(lines: pl.DataFrame) -> None:
    """A measure that applies to no group is left out."""
    name, *others = lines.columns
    shown = [each for each in others if lines[each].count()]
    values = ["(missing)" if each is None else str(each) for each in lines[name]]
    printing.table(
        [name, *shown], [(x, *row) for x, row in zip(values, lines[shown].rows(), strict=True)]
    )


def selection(few: Selection, figures: Figures) -> None:
    if few.attributes:
        say(some(few.attributes), "cyan", 2)
    _figures(figures)


def _figures(figures: Figures) -> None:
    printing.table(["", *figures.columns], figures.lines, right=range(1, len(figures.columns) + 1))


class AnalysisScreen:
    """The parts come in the order in which a reader needs them. If the rankings are shown as soon
    as they are known, a warning that only the models can give comes after them."""

    def __init__(self) -> None:
        self._shown: Rankings | None = None

    def rankings(self, found: Rankings) -> None:
        summary, self._shown = RankingSummary(found), found
        with printing.at_most(WIDTH):
            shares = [f"{label} {share(part)}" for label, part in summary.class_shares]
            size = f"{plural(found.n_rows, 'row')}, {plural(summary.width, 'column')}"
            say(f"{size}. Target: {found.target} ({some(shares, 4) if shares else 'a number'})")
            _warnings(found.warnings)
            _columns_that_matter(summary)

    def finish(self, summary: Summary) -> None:
        found, shown = summary.found, self._shown
        if shown is None:
            self.rankings(found)
        with printing.at_most(WIDTH):
            _warnings([each for each in found.warnings if shown and each not in shown.warnings])
            if found.selection and summary.enough:
                heading("Which few are enough", summary.where_enough)
                selection(found.selection, summary.enough)
                if found.selection.attributes:
                    say(summary.loss, indent=2)
                if summary.falls_short:
                    remedy = "For more, use `rsql select --top`."
                    say(f"Not enough: these fall clearly short. {remedy}", indent=2)
            heading("How well all the columns predict", summary.method)
            _figures(summary.quality)
            if exact := summary.reduct:
                settled = f"{exact.dependency:.1%} of these rows, as all columns do"
                heading("Exact reduct", f"settles the class of {settled}")
                say(some(exact.attributes), "cyan", 2)
            printing.notes(summary.notes)


def _warnings(warnings: list[str]) -> None:
    for warning in warnings:
        say()
        say(f"Warning: {warning}", "bold red")


def _columns_that_matter(summary: RankingSummary) -> None:
    if not (leading := summary.ranking[:SHOWN]):
        heading("Which columns matter")
        say("Alone, none does better than chance.", indent=2)
        return
    heading("Which columns matter", "the share of the uncertainty that each removes alone")
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    names = [shortened(each.attribute, NAME_WIDTH) for each in leading]
    room = WIDTH - max(map(printing.width_of, names)) - BAR - len("    100.0%    ")
    most = leading[0].information
    rows = [
        (name, percent(removed), block * round(BAR * removed / most), shortened(direction, room))
        for name, (_, removed, direction) in zip(names, leading, strict=True)
    ]
    printing.table(None, rows, right=[1])
    repeats: dict[str, list[str]] = {}
    for name, better in summary.overlaps:
        if any(name == each.attribute for each in leading):
            repeats.setdefault(better, []).append(name)
    for better, own in list(repeats.items())[:OVERLAPS]:
        say(f"{some(own, 3)} {'overlap' if own[1:] else 'overlaps'} with {better}", "dim", 2)
    rest = []
    if unshown := len(summary.ranking) - len(leading):
        rest.append(f"{unshown:,} more: see `rsql importance`.")
    if idle := len(summary.no_better_than_chance):
        rest.append(f"No better than chance: {plural(idle, 'column')}.")
    if rest:
        say(" ".join(rest), "dim", 2)
