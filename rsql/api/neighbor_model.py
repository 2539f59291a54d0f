"""The result of `DecisionTable.fit_neighbors`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown
from rsql.data.related.options import Given
from rsql.encoding.attribute import Floats
from rsql.encoding.columns import Column
from rsql.encoding.target import weighed
from rsql.engine.session import Session
from rsql.errors import RsqlError, listing, machine_faults, plural
from rsql.io.workspace import Workspace
from rsql.model.applying import warning
from rsql.model.schema import TrainingSchema, check_free, match, respelt
from rsql.papers.classifiers.neighbors import Space
from rsql.scoring.form import winners
from rsql.stats.outcome import Outcome
from rsql.validation.evaluation import Evaluation, evaluation_of


@dataclass(frozen=True, eq=False, repr=False)
class NeighborModel(Shown):
    """k-nearest neighbours, from `DecisionTable.fit_neighbors`.

    It keeps its training rows, so it cannot be saved or exported.

    Attributes
    ----------
    attributes : list of str
        The columns that it reads.
    classes : list
        The classes that it can predict, sorted.
    notes : list of str
        What may mislead in the fit.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
    >>> rsql.table(frame, "y").fit_neighbors(k=3).predict(frame.head(1)).row(0)
    ('red', 1, 'a', 'a')
    """

    _space: Space = field(repr=False)
    _schema: TrainingSchema = field(repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def attributes(self) -> list[str]:
        """The columns that it reads."""
        return [attribute.name for attribute in self._space.attributes]

    @property
    def classes(self) -> list[Any]:
        """The classes that it can predict, sorted."""
        return self._space.classes.values.to_list()

    @machine_faults()
    def predict(
        self,
        source: Any,
        *,
        output: str = "prediction",
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Add to each row the class for which most of its neighbours vote.

        Parameters
        ----------
        source : path, frame, relation or table name
            Anything that `rsql.table` reads, except Spark. Columns are matched by name.
        output : str, default "prediction"
            The name of the added column, which must not be taken.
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

        Returns
        -------
        frame or relation
            The source's rows and the added columns, in the kind of frame that came in. Files and
            table names give a lazy DuckDB relation.
        """

        with warning(
            self._open(
                source,
                Workspace(connection=connection, storage_options=storage_options),
                read_options,
                Given(related, as_of),
            )
        ) as opened:
            check_free([checks.text("output", output)], opened.source)
            columns = [match(respelt(a.column, a.symbols), opened) for a in self._space.attributes]
            frame, classes = self._read(opened, columns, numbered=True), self._space.classes
            predicted = classes.values.gather(winners(self._votes(frame, columns), classes))
            return opened.beside(frame["row_key"], predicted.alias(output))

    @machine_faults()
    def evaluate(
        self,
        source: Any,
        *,
        related: Mapping[str, Any] | None = None,
        as_of: Any = None,
        connection: Any = None,
        read_options: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Evaluation:
        """Compare its predictions with the target.

        Parameters
        ----------
        source : path, frame, relation or table name
            Rows with the attributes and the target. For a fair error, not the training rows.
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

        Returns
        -------
        Evaluation
        """
        with self._open(
            source,
            Workspace(connection=connection, storage_options=storage_options),
            read_options,
            Given(related, as_of),
        ) as opened:
            columns = [match(respelt(a.column, a.symbols), opened) for a in self._space.attributes]
            target = self._schema.target_in(opened)
            frame, weights = weighed(self._read(opened, [*columns, *target.columns]), target.weight)
        values, space = [frame[column.value_alias] for column in columns], self._space
        outcome = Outcome.of([space.results(0, values, target.labels(frame), weights)])
        return evaluation_of(outcome, {0: space}, space.classes, None, [])

    def _open(self, data: Any, workspace: Workspace, read_options: object, given: Given) -> Session:
        columns = [attribute.column for attribute in self._space.attributes]
        opened = self._schema.open(
            data,
            columns,
            read_options,
            workspace,
            given,
        )
        opened.refuse_spark("Nearest neighbours are", "Use a model from fit.")
        return opened

    def _read(
        self, opened: Session, columns: Sequence[Column], *, numbered: bool = False
    ) -> pl.DataFrame:
        most = limits.MAX_NEIGHBOR_CELLS // max(len(columns), len(self._space.classes))
        frame = opened.first_rows(columns, most + 1, numbered=numbered)
        if len(frame) > most:
            raise RsqlError(
                f"These nearest neighbours take at most {most:,} rows at a time. Split the data."
            )
        return frame

    def _votes(self, frame: pl.DataFrame, columns: Sequence[Column]) -> Floats:
        return self._space.votes([frame[column.value_alias] for column in columns], len(frame))

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        space = self._space
        title = (
            f"{space.k} nearest neighbours among {plural(len(space.rows), 'row')}, on "
            f"[{listing(self.attributes, 20)}]"
        )
        return title, None, ".predict(data), .evaluate(data)"
