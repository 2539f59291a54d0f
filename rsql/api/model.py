"""A fitted classifier: an immutable value that needs no connection."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from rsql._util import checks
from rsql._util.display import Shown
from rsql.api.scorecard import Scorecard
from rsql.data.related.options import Given
from rsql.engine.session import Session
from rsql.errors import listing, machine_faults, plural
from rsql.io.workspace import Workspace, check_connection
from rsql.model import applying, document, drift, exporting, files, table_form
from rsql.model.document import portable
from rsql.model.fitted import Fitted
from rsql.scoring import in_polars
from rsql.validation.evaluation import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Model(Shown):
    """A constant plus a table of contributions for each term: a score for each class, or a number.

    Get one from `DecisionTable.fit` or `fit_additive`, `rsql.load` or `Model.from_frame`.

    Attributes
    ----------
    attributes : list of str
        The columns that it reads.
    classes : list
        The classes that it can predict, sorted. There are none for a number.
    classifier : str
        "likelihood", "bayes" or "additive".
    target : str
        The name of the column that it predicts.
    notes : list of str
        What may mislead in the fit.
    record : dict or None
        How it was fitted: `release`, `rows`, the span of `time`, the `options` that were given, and
        the `training_auc` of an additive model of two classes.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
    >>> model = rsql.table(frame, "y").fit(selection="all")
    >>> model.predict(pl.DataFrame({"x": ["blue"]}), likelihoods=True).row(0)
    ('blue', 'b', 0.0, 1.0)
    """

    _fitted: Fitted = field(repr=False)

    @property
    def attributes(self) -> list[str]:
        """The main table's columns that it reads, in the training table's order."""
        return self._fitted.own_columns

    @property
    def classes(self) -> list[Any]:
        """The classes that it can predict, sorted."""
        form = self._fitted.form
        return [] if form.is_number else form.classes.values.to_list()

    @property
    def classifier(self) -> str:
        """`"likelihood"`, `"bayes"` or `"additive"`."""
        return self._fitted.classifier

    @property
    def target(self) -> str:
        """The name of the column that it predicts."""
        return self._fitted.schema.target.name

    @property
    def notes(self) -> list[str]:
        """What may mislead in the fit."""
        return list(self._fitted.notes)

    @property
    def record(self) -> dict[str, Any] | None:
        """How it was fitted. A model from `rsql_fit` or an earlier release has no record."""
        return deepcopy(self._fitted.record)

    @machine_faults()
    def predict(
        self,
        source: Any,
        *,
        output: str = "prediction",
        likelihoods: bool = False,
        probabilities: bool = False,
        contributions: bool = False,
        features: bool = False,
        interval: float | None = None,
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> Any:
        """Add the predicted class or number to each row. A value unseen in training contributes 0.

        Parameters
        ----------
        source : path, frame, relation or table name
            Anything that `rsql.table` reads. Columns are matched by name.
        output : str, default "prediction"
            The name of the added column, which must not be taken.
        likelihoods : bool, default False
            Whether to add each class's score, as `likelihood_<class>`. Scores are not
            probabilities.
        probabilities : bool, default False
            Whether to add `probability_<class>`. The likelihood classifier has none.
        contributions : bool, default False
            Whether to add `contribution_<attribute>`: what each adds to a number's score, or to the
            `positive` or second of two classes' over the other's. An interaction is shared equally.
        features : bool, default False
            Whether to add each derived column that the model uses, such as `weekday(ordered_at)`.
        interval : {0.5, 0.8, 0.9, 0.95}, optional
            Add `<output>_low` and `<output>_high`, between which this share of the numbers should
            fall. The model must have been fitted with `intervals=True`. By default there is none.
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
            The source's rows and the added columns, in the kind of frame that came in. Files and
            table names give a lazy DuckDB relation.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> model = rsql.table(frame, "y").fit(classifier="bayes")
        >>> model.predict(pl.DataFrame({"x": ["red"]}), probabilities=True).columns
        ['x', 'prediction', 'probability_a', 'probability_b']
        """
        workspace = Workspace(
            connection=connection,
            storage_options=storage_options,
            memory_limit=memory_limit,
            threads=threads,
        )
        wanted = self._fitted.outputs(
            output, likelihoods, probabilities, contributions, features, interval
        )
        session = self._open(source, read_options, workspace, Given(related, as_of))
        add = partial(applying.predict_in, self._fitted, wanted=wanted)
        return applying.added(session, source, add)

    def _open(self, data: Any, read_options: object, workspace: Workspace, given: Given) -> Session:
        return applying.open_data(self._fitted, data, read_options, workspace, given)

    @machine_faults()
    def evaluate(
        self,
        source: Any,
        *,
        by: str | None = None,
        sample_weight: str | None = None,
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> Evaluation:
        """Compare its predictions with the target.

        The training table's weight column counts, if the source has it.

        Parameters
        ----------
        source : path, frame, relation or table name
            Rows with the attributes and the target. For a fair error, not the training rows.
        by : str, optional
            A column, such as the region or the month, for each value of which `per_group` has the
            measures. By default there are no groups.
        sample_weight : str, optional
            A column of numbers from 0 up: how much each row counts in every measure. By default
            all count alike.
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
        Evaluation
        """
        workspace = Workspace(
            connection=connection,
            storage_options=storage_options,
            memory_limit=memory_limit,
            threads=threads,
        )
        with self._open(source, read_options, workspace, Given(related, as_of)) as session:
            return applying.evaluate_in(self._fitted, session, sample_weight, by)

    @machine_faults()
    def drift(
        self,
        source: Any,
        *,
        by: str | None = None,
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        memory_limit: str | int | None = None,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """Measure how far each attribute, and the score, have moved from the training rows.

        Parameters
        ----------
        source : path, frame, relation or table name
            Rows with the model's attributes. They need no target.
        by : str, optional
            A column, such as the month, for each value of which to measure. By default, all rows.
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
        polars.DataFrame
            Worst first: `attribute, psi, verdict, missing_share, unseen_share, outside_share,
            rows`, after the column `by` if there is one. The row whose `attribute` is null is the
            score's, which a model from `rsql_fit` lacks. The verdict is of the population stability
            index less what chance would give: under 0.10 is "stable", to 0.25 "shifted", and above
            that "changed".

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 50, "y": ["a", "b"] * 50})
        >>> later = pl.DataFrame({"x": ["red", "blue", "green", "green"] * 25})
        >>> rsql.table(frame, "y").fit().drift(later).drop("psi").row(0)
        ('x', 'changed', 0.0, 0.5, None, 100)
        """
        workspace = Workspace(
            connection=connection,
            storage_options=storage_options,
            memory_limit=memory_limit,
            threads=threads,
        )
        session = self._open(source, read_options, workspace, Given(related, as_of))
        with applying.warning(session):
            return drift.drift(self._fitted, session, by).frame

    def scorecard(
        self, good: Any, *, points: float = 600, odds: float = 50, pdo: float = 20
    ) -> Scorecard:
        """Turn an additive model of two classes, with no interactions, into whole points.

        Parameters
        ----------
        good : class
            The class that a high score stands for.
        points : float, default 600
            The score at `odds`.
        odds : float, default 50
            So many good rows to one bad.
        pdo : float, default 20
            The points that double the odds.

        Returns
        -------
        Scorecard

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": list("aaaaabbbbb") * 50, "bad": list("nnnnynnyyy") * 50})
        >>> card = rsql.table(frame, "bad").fit_additive().scorecard(good="n")
        >>> card.base, card.table.select("value", "points", "bad_rate").rows()
        (499, [('b', -23, 0.6), ('a', 28, 0.2)])
        """
        return Scorecard(self._fitted, good, points, odds, pdo)

    def explain(self, row: Any) -> pl.DataFrame:
        """Show what each attribute adds to each class, for one row.

        Parameters
        ----------
        row : dict or frame of one row
            The values of the model's attributes.

        Returns
        -------
        polars.DataFrame
            `attribute, value, class, contribution`; if a term has several attributes, also
            `second_attribute, second_value`, which list all but its first. A class's contributions
            sum to its score. Its constant, if it has one, is the row whose `attribute` is null. For
            a number `class` is null, and the score is the prediction or its logarithm.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> rsql.table(frame, "y").fit(classifier="likelihood").explain({"x": "red"}).row(0)
        ('x', 'red', 'a', 1.0)
        """
        return applying.explain(self._fitted, row)

    def terms(self) -> pl.DataFrame:
        """List the model's tables: all that it knows, but for the constant that `explain` shows.

        Returns
        -------
        polars.DataFrame
            `term, attributes, values, class, contribution, rows, low, high, slope,
            standard_error`, with a row for each term, cell and class. `term` counts from 1,
            `attributes` and `values` are lists of text, and `rows` are the cell's in training. For
            a number, `class` is null. A bin of a term of one number runs from `low` to under
            `high`, and adds `contribution + slope * (x - low)`. Times are in UTC microseconds. The
            standard error is that of the contribution, against its term's mean.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "y": ["a", "b"] * 3})
        >>> rsql.table(frame, "y").fit(classifier="likelihood").terms().row(1)
        (1, ['x'], ['blue'], 'b', 1.0, 3, None, None, 0.0, None)
        """
        return applying.terms(self._fitted.form)

    def to_sql(
        self,
        table: str,
        *,
        dialect: str = "duckdb",
        output: str = "prediction",
        likelihoods: bool = False,
        probabilities: bool = False,
        contributions: bool = False,
        features: bool = False,
        interval: float | None = None,
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
    ) -> str:
        """Write the model as a query, which needs no rsql where it runs.

        Parameters
        ----------
        table : str
            The table that the query reads, or `schema.table`. Its columns must have the types used
            in training.
        dialect : str, default "duckdb"
            "duckdb", "spark", "postgres", "sqlite", "mysql" and "clickhouse" are tested. For any
            other dialect of sqlglot, a comment at the top says that it is untested.
        output : str, default "prediction"
            The name of the added column, which must not be taken.
        likelihoods : bool, default False
            Whether to add each class's score, as `likelihood_<class>`. Scores are not
            probabilities.
        probabilities : bool, default False
            Whether to add `probability_<class>`. The likelihood classifier has none.
        contributions : bool, default False
            Whether to add `contribution_<attribute>`: what each adds to a number's score, or to the
            `positive` or second of two classes' over the other's. An interaction is shared equally.
        features : bool, default False
            Whether to add each derived column that the model uses, such as `weekday(ordered_at)`.
        interval : {0.5, 0.8, 0.9, 0.95}, optional
            Add `<output>_low` and `<output>_high`, between which this share of the numbers should
            fall. The model must have been fitted with `intervals=True`. By default there is none.
        related : dict, optional
            `{name: the name of its table}`, for each related table that the model sums up.
        as_of : time or number, optional
            The time of the prediction. By default it is in the same column as in training.

        Returns
        -------
        str
            A SELECT that gives the table's rows with the prediction added.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 9, "z": [1] * 18, "y": ["a", "b"] * 9})
        >>> query = rsql.table(frame, "y").fit().to_sql("customers")
        >>> import duckdb
        >>> connection = duckdb.connect().execute("CREATE TABLE customers AS SELECT 'red' AS x")
        >>> connection.sql(query).fetchall()
        [('red', 'a')]
        """
        fitted, given = self._fitted, Given(related, as_of)
        wanted = fitted.outputs(
            output, likelihoods, probabilities, contributions, features, interval
        )
        return exporting.query(fitted, portable(fitted), str(table), str(dialect), wanted, given)

    def to_polars(self) -> pl.Expr:
        """Write the model as a Polars expression.

        Returns
        -------
        polars.Expr
            Named `prediction`, for `with_columns` on a DataFrame or LazyFrame whose columns have
            the types used in training.
        """
        exporting.check_alone(
            self._fitted, "An expression", "Use predict, which keeps a LazyFrame lazy."
        )
        wanted = self._fitted.outputs("prediction")
        return in_polars.outputs(portable(self._fitted).plan(wanted)).struct.field("prediction")

    @machine_faults()
    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Draw each term's effect, as one page that works offline. It needs the extra `report`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all.
        """
        from rsql.report.pages import write_model

        write_model(path, self._fitted)

    def register(self, connection: Any, name: str) -> None:
        """Make `FROM name('table')` predict, as a temporary table macro.

        Parameters
        ----------
        connection : duckdb.DuckDBPyConnection
            The connection that gets the macro.
        name : str
            The macro's name.
        """
        from rsql.engine.queries import export
        from rsql.io.connection import execute

        check_connection(connection)
        exporting.check_alone(self._fitted, "The macro", "Use to_sql, and make that query a view.")
        checks.text("The macro's name", name)
        execute(
            connection,
            export.macro(portable(self._fitted), name, self._fitted.outputs("prediction")),
        )

    def to_frame(self) -> pl.DataFrame:
        """Write the model as the table that `rsql_predict` and `rsql_evaluate` read.

        Returns
        -------
        polars.DataFrame
            The model table, which `Model.from_frame` reads back.
        """
        return table_form.frame_of(document.document_of(self._fitted))

    @staticmethod
    def from_frame(frame: Any) -> Model:
        """Read a model from its table.

        Parameters
        ----------
        frame : frame or DuckDB relation
            A table from `to_frame`, or from the macro `rsql_fit`.

        Returns
        -------
        Model
        """
        return Model(document.fitted_from(table_form.document_in(frame), "The table"))

    @machine_faults()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write readable, versioned JSON, which `rsql.load` opens in every later release.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced whole or not at all. One that ends in `.parquet` gets the
            model table of `to_frame`.
        """
        files.save(self._fitted, path)

    def __getstate__(self) -> document.Document:
        """Its file form, so that a pickle names no private module and survives their moving."""
        return document.document_of(self._fitted)

    def __setstate__(self, state: document.Document) -> None:
        object.__setattr__(self, "_fitted", document.fitted_from(state, "The pickle"))

    def __eq__(self, other: object) -> bool:
        """Models are equal if they predict alike for the same reasons, whatever their records."""
        if not isinstance(other, Model):
            return False
        ours, theirs = (document.text_of(replace(x._fitted, record=None)) for x in (self, other))
        return ours == theirs

    def __hash__(self) -> int:
        return hash((self.target, *self.attributes))

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        names = [column.name for column in self._fitted.form.sources]
        used = f"{plural(len(names), 'attribute')}: [{listing(names, 20)}]"
        form, then = (
            self._fitted.form,
            ".terms(), .predict(data), .explain(row), .to_sql(table), .to_html(path), .save(path)",
        )
        kind = self.classifier + (
            f", {form.link.name} link" if form.link and form.is_number else ""
        )
        summary = applying.summary(form)
        summary = summary if self.classifier == "additive" else summary.drop("mean effect")
        return (
            f"Model ({kind}) of {self.target!r} from {used}",
            summary if form.terms else None,
            then,
        )


Model.__module__ = "rsql"  # A pickle finds it under this name.


def load(path: str | os.PathLike[str]) -> Model:
    """Read a saved model. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file written by `Model.save` or `rsql fit`.

    Returns
    -------
    Model
    """
    return Model(files.load(path))
