"""A model of two classes as a printed table of whole points."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown
from rsql.data.related.options import Given
from rsql.encoding.attribute import MISSING
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, machine_faults, plural
from rsql.io.workspace import Workspace
from rsql.model import applying, document, exporting
from rsql.model.document import portable
from rsql.model.fitted import Fitted
from rsql.scoring import in_polars
from rsql.scoring.card import Card, in_steps
from rsql.scoring.form import Outputs

_TABLE = {
    **dict.fromkeys(("attribute", "value"), pl.String),
    **dict.fromkeys(("low", "high"), pl.Float64),
    **dict.fromkeys(("points", "rows"), pl.Int64),
    **dict.fromkeys(("bad_rate", "woe"), pl.Float64),
    "code": pl.Int64,
}


class Scorecard(Shown):
    """A row's score is `base`, plus the points of its line for each attribute in `table`.

    Get one from `Model.scorecard`. A value that has no line gets 0 points.

    Attributes
    ----------
    base : int
        The points with which every row starts.
    table : polars.DataFrame
        `attribute, value, low, high, points, rows, bad_rate, woe`, with a row for each cell.
        `value` is null for missing. A bin holds `low` and not `high`, and a special value is both.
    notes : list of str
        What may mislead in the fit.
    """

    def __init__(self, fitted: Fitted, good: Any, points: float, odds: float, pdo: float) -> None:
        _check_model(fitted)
        self._good = fitted.form.classes.index("good", good)
        self._scale = (
            checks.number("points", points, -limits.MAX_POINTS, limits.MAX_POINTS),
            checks.number("odds", odds, 1e-9, 1e9),
            checks.number("pdo", pdo, 1, limits.MAX_POINTS),
        )
        self._fitted = fitted = replace(fitted, form=in_steps(fitted.form, self._scale[2]))
        self._card = Card.of(fitted.form, self._good, *self._scale)

    @property
    def base(self) -> int:
        """The points with which every row starts."""
        return self._card.base

    @property
    def notes(self) -> list[str]:
        """What may mislead in the fit."""
        return list(self._fitted.notes)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each cell, with its points and what it held in training."""
        return self._cells().drop("code")

    def _cells(self) -> pl.DataFrame:
        parts = [pl.DataFrame(schema=_TABLE)]
        for term, points in zip(self._fitted.form.terms, self._card.points, strict=True):
            assert term.rows is not None
            assert term.by_class is not None
            (attribute,), codes = term.attributes, term.values
            good, bad = term.by_class[:, self._good], term.by_class[:, 1 - self._good]
            good_shares, bad_shares = ((each + 0.5) / (each + 0.5).sum() for each in (good, bad))
            cells = [
                [attribute.name] * len(codes),
                [attribute.labels[code] for code in codes],
                *(each[codes] for each in (*attribute.bounds, points)),
                term.rows,
                bad / np.where(good + bad > 0, good + bad, np.nan),
                np.log(good_shares / bad_shares),
                codes,
            ]
            ranks = points[codes] if attribute.edges is None else codes  # Bins keep their order.
            order = np.lexsort((ranks, ~attribute.is_ordinary[codes], codes == MISSING))
            parts.append(pl.DataFrame(cells, _TABLE, orient="col").fill_nan(None)[order])
        return pl.concat(parts)

    @machine_faults()
    def score(
        self,
        source: Any,
        *,
        reasons: int = 0,
        output: str = "score",
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> Any:
        """Add each row's score, and its reasons.

        Parameters
        ----------
        source : path, frame, relation or table name
            Anything that `rsql.table` reads. Columns are matched by name.
        reasons : int, default 0
            How many columns `reason_1`, `reason_2`, … to add. Each names an attribute whose points
            fall below its mean in training, furthest first, and is null when no more do.
        output : str, default "score"
            The name of the score's column, which must not be taken.
        related : dict, optional
            `{name: source}`, for each related table that the model sums up.
        as_of : time or number, optional
            The time of the prediction. By default it is in the same column as in training.
        connection : duckdb.DuckDBPyConnection, optional
            Your connection, in which a table's name is looked up. By default rsql opens its own.
        read_options : dict, optional
            How to read files, as for `rsql.table`. By default this is detected.
        storage_options : dict, optional
            How to reach an object store, as in Polars. By default it is read from the environment.
        memory_limit : str or int, optional
            Such as "2GB". The process then stays within 300 MB above it, and no answer changes. By
            default there is none. Not allowed with a connection, a relation or Spark.
        threads : int, optional
            The most threads for DuckDB, by default one for each core. Not allowed with a
            connection, a relation or Spark.

        Returns
        -------
        frame or relation
            The source's rows and the added columns, as from `Model.predict`.
        """
        workspace = Workspace(
            connection=connection,
            storage_options=storage_options,
            memory_limit=memory_limit,
            threads=threads,
        )
        given = Given(related, as_of)
        session = applying.open_data(self._fitted, source, read_options, workspace, given)
        return applying.added(
            session, source, partial(self._scored, output=output, reasons=reasons)
        )

    def _scored(self, session: Session, source: Any, output: str, reasons: int = 0) -> Any:
        return applying.score_in(self._card, session, source, _names(output, reasons))

    def to_sql(
        self,
        table: str,
        *,
        dialect: str = "duckdb",
        reasons: int = 0,
        output: str = "score",
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
    ) -> str:
        """Write the card as a query, which needs no rsql where it runs.

        Parameters
        ----------
        table : str
            The table that the query reads, or `schema.table`.
        dialect : str, default "duckdb"
            As for `Model.to_sql`.
        reasons : int, default 0
            How many columns `reason_1`, `reason_2`, … to add. Each names an attribute whose points
            fall below its mean in training, furthest first, and is null when no more do.
        output : str, default "score"
            The name of the score's column, which must not be taken.
        related : dict, optional
            `{name: the name of its table}`, for each related table that the model sums up.
        as_of : time or number, optional
            The time of the prediction. By default it is in the same column as in training.

        Returns
        -------
        str
            A SELECT that gives the table's rows with the score added.
        """
        wanted, given = Outputs(_names(output, reasons)), Given(related, as_of)
        return exporting.query(
            self._fitted, self._portable, str(table), str(dialect), wanted, given
        )

    def to_polars(self, *, reasons: int = 0, output: str = "score") -> pl.Expr:
        """Write the card as a Polars expression.

        Parameters
        ----------
        reasons : int, default 0
            How many columns `reason_1`, `reason_2`, … to add. Each names an attribute whose points
            fall below its mean in training, furthest first, and is null when no more do.
        output : str, default "score"
            The name of the score's column, which must not be taken.

        Returns
        -------
        polars.Expr
            For `with_columns`, in which it gives the score and each reason as a column.
        """
        exporting.check_alone(
            self._fitted, "An expression", "Use score, which keeps a LazyFrame lazy."
        )
        names = _names(output, reasons)
        struct = in_polars.outputs(self._portable.plan(names)).struct
        return struct.unnest() if reasons else struct.field(names[0])

    @machine_faults()
    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the card as one page to read or print. It needs the extra `report`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all.
        """
        from rsql.report.pages import write_scorecard

        write_scorecard(path, self._fitted, self._card, self._cells(), self._good, self._scale)

    @property
    def _portable(self) -> Card:
        return Card.of(portable(self._fitted), self._good, *self._scale)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scorecard._restored, (document.document_of(self._fitted), self._good, *self._scale)

    @staticmethod
    def _restored(saved: document.Document, good: int, *scale: float) -> Scorecard:
        fitted = document.fitted_from(saved, "The pickle")
        return Scorecard(fitted, fitted.form.classes.values[good], *scale)

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        form, (points, odds, pdo) = self._fitted.form, self._scale
        title = (
            f"Scorecard of {plural(len(form.terms), 'attribute')}, from a base of {self.base}. "
            f"{points:g} points are odds of {odds:g} to 1 that {form.target.column.name!r} is "
            f"{form.classes.labels[self._good]!r}, and {pdo:g} more double them"
        )
        then = ".table, .score(data, reasons=4), .to_sql(table), .to_polars(), .to_html(path)"
        return title, self.table.drop("low", "high"), then


Scorecard.__module__ = "rsql"  # A pickle finds it under this name.


def _names(output: object, reasons: object) -> list[str]:
    ranks = range(1, checks.whole("reasons", reasons, 0, limits.MAX_REASONS) + 1)
    return [checks.text("output", output), *(f"reason_{rank}" for rank in ranks)]


def _check_model(fitted: Fitted) -> None:
    form, refit = fitted.form, "fit_additive(interactions=0, max_bins=6)"
    if form.is_number or len(form.classes) > 2:
        kind = "a number" if form.is_number else f"{len(form.classes)} classes"
        raise RsqlError(
            f"A scorecard is for two classes, good and bad, and this model predicts {kind}. Make "
            "a target of two classes and fit again, or read this model's tables with terms()."
        )
    if fitted.classifier != "additive" or any(term.by_class is None for term in form.terms):
        raise RsqlError(
            f"A scorecard needs an additive model, and this is a {fitted.classifier} model. Fit "
            f"one with {refit}, or --interactions 0 --max-bins 6."
        )
    if joint := [" + ".join(a.name for a in t.attributes) for t in form.terms if t.attributes[1:]]:
        raise RsqlError(
            f"A scorecard has one table for each attribute, and this model has the interactions "
            f"{listing(joint, 3)}. Fit it again with interactions=0 (--interactions 0)."
        )
