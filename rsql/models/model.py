"""A fitted classifier: an immutable value that needs no connection."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql.errors import listing, machine_faults, plural
from rsql.io.workspace import Workspace, check_connection
from rsql.models import applying
from rsql.models.fitted import Fitted
from rsql.models.storage import document, table_form
from rsql.scoring import expression
from rsql.validation.metrics import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Model(Shown):
    """A constant for each class, plus a contribution for each attribute, value and class.

    The highest total wins. Get one from `DecisionTable.fit`, `rsql.load` or `Model.from_frame`.

    >>> import polars as pl, rsql
    >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
    >>> model = rsql.table(frame, "y").fit(selection="all")
    >>> model.predict(pl.DataFrame({"x": ["blue"]}), likelihoods=True).row(0)
    ('blue', 'b', 0.0, 1.0)
    """

    _fitted: Fitted = field(repr=False)

    @property
    def attributes(self) -> list[str]:
        """The columns that it reads, in the training table's order."""
        return [attribute.name for attribute in self._fitted.form.attributes]

    @property
    def classes(self) -> list[Any]:
        return self._fitted.form.classes.values.to_list()

    @property
    def classifier(self) -> str:
        """`"likelihood"` or `"bayes"`."""
        return self._fitted.classifier

    @property
    def target(self) -> str:
        return self._fitted.schema.target.name

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return list(self._fitted.notes)

    @machine_faults()
    def predict(
        self,
        source: Any,
        *,
        output: str = "prediction",
        likelihoods: bool = False,
        probabilities: bool = False,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> Any:
        """The source's rows with the predicted class added, as the kind of frame that came in.

        Files and table names give a lazy DuckDB relation. `likelihoods` adds `likelihood_<class>`,
        which are scores and no probabilities; `probabilities` adds `probability_<class>` for Bayes.
        """
        workspace = Workspace(connection=connection, memory_limit=memory_limit, threads=threads)
        wanted = self._fitted.outputs(output, likelihoods=likelihoods, probabilities=probabilities)
        return applying.predict(self._fitted, source, wanted, read_options, workspace)

    @machine_faults()
    def evaluate(
        self,
        source: Any,
        *,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> Evaluation:
        """Compare its predictions with the target. The training table's weight counts, if
        present."""
        workspace = Workspace(connection=connection, memory_limit=memory_limit, threads=threads)
        return applying.evaluate(self._fitted, source, read_options, workspace)

    def explain(self, row: Any) -> pl.DataFrame:
        """What each attribute adds to each class for one row: a dict, or a frame of one row.

        The columns are `attribute, value, class, contribution`, and a class's contributions sum to
        its likelihood. Its constant, if it has one, is the row whose `attribute` is null.
        """
        return applying.explain(self._fitted, row)

    def to_sql(
        self,
        table: str,
        *,
        dialect: str = "duckdb",
        output: str = "prediction",
        likelihoods: bool = False,
        probabilities: bool = False,
    ) -> str:
        """A SELECT that gives the rows of `table` (or `schema.table`) with the prediction added.

        Tested on `duckdb`, `spark`, `postgres` and `sqlite`. For any other dialect of sqlglot, a
        comment at the top says that it is untested.
        """
        from rsql.backends.sql.queries import export

        wanted = self._fitted.outputs(output, likelihoods=likelihoods, probabilities=probabilities)
        return export.select_statement(self._fitted.portable, str(table), str(dialect), wanted)

    def to_polars(self) -> pl.Expr:
        """An expression named `prediction`, for `with_columns` on a DataFrame or LazyFrame."""
        wanted = self._fitted.outputs("prediction")
        return expression.outputs(self._fitted.portable, wanted).struct.field("prediction")

    def register(self, connection: Any, name: str) -> None:
        """Make `FROM name('table')` predict on this DuckDB connection, as a temporary table
        macro."""
        from rsql.backends.sql.queries import export
        from rsql.io.connection import execute

        check_connection(connection)
        checks.text("The macro's name", name)
        execute(
            connection,
            export.macro(self._fitted.portable, name, self._fitted.outputs("prediction")),
        )

    def to_frame(self) -> pl.DataFrame:
        """The model as the table that the macros `rsql_predict` and `rsql_evaluate` read."""
        return table_form.frame_of(document.document_of(self._fitted))

    @staticmethod
    def from_frame(frame: Any) -> Model:
        """The model in a table from `to_frame` or `rsql_fit`: a frame, or a DuckDB relation."""
        return Model(document.fitted_from(table_form.document_in(frame), "The table"))

    @machine_faults()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write readable, versioned JSON. The file is replaced whole or not at all."""
        document.save(self._fitted, path)

    def __getstate__(self) -> document.Document:
        """Its file form, so that a pickle names no private module and survives their moving."""
        return document.document_of(self._fitted)

    def __setstate__(self, state: document.Document) -> None:
        object.__setattr__(self, "_fitted", document.fitted_from(state, "The pickle"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and document.text_of(self._fitted) == document.text_of(
            other._fitted
        )

    def __hash__(self) -> int:
        return hash((self.target, *self.attributes))

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        used = f"{plural(len(self.attributes), 'attribute')}: [{listing(self.attributes, 20)}]"
        title = f"Model ({self.classifier}) of {self.target!r} from {used}"
        return (
            title,
            None,
            ".predict(data), .evaluate(data), .explain(row), .to_sql(table), .save(path)",
        )


Model.__module__ = "rsql"  # the name under which a pickle finds it


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a file written by `Model.save`."""
    return Model(document.load(path))
