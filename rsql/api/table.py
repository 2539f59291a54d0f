"""The front: a labelled table and what can be asked of it. It holds no mathematics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown, printable
from rsql.additive.selection import Selection, select
from rsql.additive.shortlist import CHOSEN_ON_A_SAMPLE, narrowed_for_fit
from rsql.analysis.importance import Importance
from rsql.analysis.run import Options, analyze
from rsql.api.analysis import Analysis
from rsql.api.model import Model
from rsql.api.neighbor_model import NeighborModel
from rsql.data.choices import choose, in_use
from rsql.data.dataset import Dataset
from rsql.data.folds import folded
from rsql.data.related.options import Given, Related, as_of_in
from rsql.engine.session import Session
from rsql.errors import RsqlError, machine_faults, plural
from rsql.io.opening import is_file_source, open_source
from rsql.io.request import ReadOptions, Request
from rsql.io.workspace import Workspace
from rsql.model import fitting
from rsql.model.fitted import CLASSIFIERS, LEARNERS, Fitted, is_additive, learner_for, learner_name
from rsql.model.record import options_given
from rsql.model.schema import TrainingSchema
from rsql.notes import Note
from rsql.papers.classifiers.neighbors import NeighborLearner
from rsql.papers.roughsets import greedy, measures, regions, searches
from rsql.papers.roughsets.searches import ExactSearch, Reduct, Reducts
from rsql.papers.roughsets.umda import Evolution
from rsql.papers.significance.result import Significance, significance_of, table_cautions
from rsql.papers.significance.scores import MISSING_RULES, RANKINGS, count_pairs, score
from rsql.validation.cross_validation import CrossValidation, unlike_the_fit
from rsql.validation.evaluation import Evaluation
from rsql.validation.subjects import judged

if TYPE_CHECKING:
    from rsql.data.joined import JoinedTable

Names = str | Sequence[str]
Result = TypeVar("Result", bound=Shown)


@machine_faults()
def table(
    source: Any,
    target: str,
    *,
    task: str = "auto",
    include: Names | None = None,
    exclude: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    weight: str | None = None,
    bins: int | None = 10,
    binning: str = "auto",
    edges: Mapping[str, Sequence[Any]] | None = None,
    special_values: Mapping[str, Any] | None = None,
    value_groups: Mapping[str, Sequence[Sequence[Any]]] | None = None,
    exposure: str | None = None,
    positive: Any = None,
    derive: bool = True,
    order_by: str | None = "auto",
    group_by: str | None = None,
    related: Mapping[str, Related] | None = None,
    as_of: Any = None,
    read_options: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    connection: Any = None,
    memory_limit: str | int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> DecisionTable:
    """Open a labelled table, to rank its columns, find reducts and fit models.

    Parameters
    ----------
    source : path, list of paths, frame, relation or table name
        A file, glob, folder or list of files, local or in an object store; a Polars, pandas, Arrow,
        Spark, Delta or Iceberg table; a DuckDB relation; or the name of a table in `connection`.
    target : str
        The column that holds the class, or the number to predict. Rows without one are dropped.
    task : {"auto", "classification", "regression"}, default "auto"
        Whether the target holds classes or a number. "auto" takes a numeric target for a number
        if its values are many, have fractions, or are spread as counts and amounts are.
    include : str or list of str, optional
        The only columns to use. By default, all but the target, the weight and identifiers.
    exclude : str or list of str, default ()
        Columns to leave out.
    categorical : str or list of str, default ()
        Columns never to bin.
    numeric : str or list of str, default ()
        Columns to bin, however few values they have.
    weight : str, optional
        A column of whole numbers: how often each row occurred. By default, once.
    bins : int or None, default 10
        A column of numbers or times with more distinct values is cut into bins. From 2 to 1,000;
        None turns this off.
    binning : {"auto", "width", "quantile", "mdl"}, default "auto"
        Where the edges go. "auto" is equal width, or quantiles if one bin would hold over half of
        the values. "mdl" is Fayyad and Irani's cuts, which see the class.
    edges : dict, optional
        Your own inner edges, such as `{"age": [18, 65]}`. Other columns follow `binning`.
    special_values : dict, optional
        Codes that are no measurements, such as `{"months_late": [-9, -8]}`. Each is a value of its
        own, outside the bins. By default there are none.
    value_groups : dict, optional
        Labels that count as one, such as `{"home": [["owner", "rent"], ["other", "parents"]]}`. Any
        other label stays alone, as all do by default.
    exposure : str, optional
        A column of numbers above 0, such as policy years. The target is then a count or amount,
        models are of its rate, and their measure is the Poisson deviance. By default there is none.
    positive : class, optional
        The one of two classes that `monotone`, `calibration`, `thresholds`, contributions,
        directions and effects speak of. By default each names its own.
    derive : bool, default True
        Whether columns get readings, such as a date's weekday or a text's words. The papers'
        methods never use them.
    order_by : str or None, default "auto"
        The time or number over which the rows run. Models are then made for later rows, and judged
        on those. "auto" takes a date that can be the rows' own time, if there is one. None
        shuffles.
    group_by : str, optional
        The subject of which there are several rows. It is then no attribute, evidence counts
        subjects, and models are judged on new ones. By default each row stands alone.
    related : dict, optional
        `{name: rsql.Related(...)}`: tables beside this one. Their summaries, such as
        `sum(orders.amount, 30 days)`, are attributes for every method. By default there are none.
    as_of : str, time or number, optional
        The column that says when each row is to be predicted, or one time for all. A summary sees
        only the related rows from strictly before it. A related table with a `time` needs it.
    read_options : dict, optional
        How to read files: `format`, `delimiter`, `quote`, `header`, `skip`, `encoding`, `decimal`,
        `date_format`, `missing_values`, `sheet`, `table`. By default this is detected.
    storage_options : dict, optional
        How to reach an object store, as in Polars. By default it is read from the environment.
    connection : duckdb.DuckDBPyConnection, optional
        Your connection, in which a table's name is looked up. By default rsql opens its own.
    memory_limit : str or int, optional
        Such as "2GB". The process then stays within 300 MB above it, and no answer changes. By
        default there is none. Not allowed with a connection, a relation or Spark.
    threads : int, optional
        The most threads for DuckDB, by default one for each core. Not allowed with a connection, a
        relation or Spark.
    progress : bool, optional
        Whether to show a bar on stderr. By default, only on a terminal.

    Returns
    -------
    DecisionTable

    Raises
    ------
    RsqlError
        If the source cannot be read, or an option does not fit it.

    Examples
    --------
    >>> import polars as pl, rsql
    >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
    >>> rsql.table(frame, "y").significance().scores.select("attribute", "significance").rows()
    [('x', 1.0), ('z', 0.0)]
    """
    workspace = Workspace(
        connection=connection,
        storage_options=storage_options,
        memory_limit=memory_limit,
        threads=threads,
        progress=progress,
    )
    binned = frozenset(map(str, [*checks.several(numeric), *checks.several(edges)]))
    binned |= {str(target)} if task == "regression" or exposure else set()
    labels = frozenset(map(str, checks.several(categorical)))
    request = Request(ReadOptions.of(read_options), frozenset([str(target)]), {}, binned, labels)
    options: dict[str, Any] = {
        **{"task": task, "include": include, "exclude": exclude, "categorical": categorical},
        **{"numeric": numeric, "weight": weight, "bins": bins, "binning": binning, "edges": edges},
        **{"special_values": special_values, "value_groups": value_groups, "exposure": exposure},
        **{"positive": positive, "derive": derive, "order_by": order_by, "group_by": group_by},
    }
    session, given = Session(open_source(source, request, workspace)), Given(related, as_of)
    try:
        session.source.expect(in_use(session.source, target, options, given))
        if given.tables:
            from rsql.data import joined

            joiner = joined.joiner_of(session, given, as_of_in(session.source, as_of))
            session = joiner.for_training(joiner.summaries)
        choices = choose(session.source, target, **options, related=given)
        choices = replace(choices, options=options_given(table, {**options, "as_of": as_of}))
    except BaseException:
        session.close()
        raise
    dataset = Dataset(session, choices, read_options if is_file_source(source) else None)
    return DecisionTable(dataset, joined.JoinedTable(joiner, dataset) if given.tables else None)


def _fitted_of(like: object) -> Fitted | None:
    if like is not None and not isinstance(like, Model):
        raise RsqlError(f"like must be a Model, not {like!r}. Open a saved one with rsql.load.")
    return like._fitted if like else None


class DecisionTable:
    """A labelled table, made by `rsql.table`.

    It keeps what it has counted, so its source must not change. As a context manager, it frees its
    temporary files at the end of the block.

    Attributes
    ----------
    attributes : list of str
        The columns in use.
    classes : list
        The target's values, sorted. For a number, the quantile classes that rankings use.
    task : str
        "classification" or "regression".
    n_rows : int
        The labelled rows, each counted by its weight.
    edges : dict
        Each binned attribute's inner edges.
    notes : list of str
        What was dropped or guessed, and what may mislead.
    """

    def __init__(self, dataset: Dataset, joined: JoinedTable | None = None) -> None:
        self._dataset = self._fitted_on = dataset
        self._joined = joined
        self._result_notes: dict[str, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the engine and the temporary files. Lazy results stay valid."""
        self._dataset.session.close()

    def __reduce__(self) -> NoReturn:
        raise RsqlError(
            "A table cannot be pickled, since it holds a connection and files. Pass its source, "
            "and open the table in the other process. Its results can be pickled."
        )

    def __repr__(self) -> str:
        choices = self._dataset.choices
        title = (
            f"DecisionTable of {plural(len(choices.candidates), 'column')}, with target "
            f"{choices.target.column.name!r}"
        )
        return f"{printable(title)}\nNext: .analyze(), .importance(), .reduct(), .fit()"

    @contextmanager
    def _working(self, label: str = "Counting", *, reads: bool = False) -> Iterator[Dataset]:
        with machine_faults(), self._dataset.session.in_use(), self._dataset.progress.step(label):
            if not reads:  # Then readings cannot make up for a lack of plain columns.
                self._dataset.check_own_columns()
            yield self._dataset

    @contextmanager
    def _labelled(self) -> Iterator[Dataset]:
        """It serves for questions on the target alone."""
        with self._working(reads=True) as dataset:
            yield self._joined.labelled if self._joined else dataset

    def _to_fit(self, classifier: str, options: Mapping[str, Any], seed: int) -> Dataset:
        """An additive fit to a large table has only the summaries that a sample shows to tell."""
        if self._joined is None or not is_additive(classifier, options):
            return self._dataset
        if like := options["like"]:
            return self._joined.narrowed([each.name for each in like.form.sources])
        return narrowed_for_fit(self._joined, options, seed)

    def _keep_counts(self, counted: Dataset) -> None:
        """Spare later calls a scan, unless the counts are of fewer columns than the table's."""
        if counted.choices is self._dataset.choices:
            self._dataset = counted

    def _noted(self, result: Result) -> Result:
        self._result_notes.update(dict.fromkeys(result.notes))
        return result

    @property
    def attributes(self) -> list[str]:
        """The columns in use, in their order."""
        with self._working() as dataset:
            return list(dataset.positions)

    @property
    def n_rows(self) -> int:
        """The labelled rows, each counted by its weight."""
        with self._labelled() as dataset:
            return dataset.classes.n_rows

    @property
    def classes(self) -> list[Any]:
        """The target's values, sorted."""
        with self._labelled() as dataset:
            return dataset.classes.values.to_list()

    @property
    def task(self) -> str:
        """`"classification"`, or `"regression"` if the target is taken as a number."""
        with self._labelled() as dataset:
            return "regression" if dataset.target.is_number else "classification"

    @property
    def edges(self) -> dict[str, list[float]]:
        """Each binned attribute's inner edges. Times are in UTC microseconds."""
        with self._working() as dataset:
            return {a.name: list(a.edges) for a in dataset.attributes if a.edges is not None}

    @property
    def notes(self) -> list[str]:
        """What was dropped, left out or guessed, and what may mislead, in the table and in its
        results so far."""
        return list(dict.fromkeys([*self._own_notes, *self._result_notes]))

    @property
    def _notes_of_the_fit(self) -> list[str]:
        """Unlike `notes`, they need no summary that the last fit did without."""
        own = DecisionTable(self._fitted_on)._own_notes
        return list(dict.fromkeys([*own, *self._result_notes]))

    @cached_property
    def _own_notes(self) -> list[str]:
        with self._working(reads=True) as dataset:
            return [*dataset.notes, *table_cautions(dataset.counts)]

    def columns(self) -> pl.DataFrame:
        """Describe how each column is used.

        Returns
        -------
        polars.DataFrame
            `attribute, kind, n_values, n_missing, edges, note`. A kind is `binned`, `symbolic` or
            `left_out`.
        """
        with self._working(reads=True) as dataset:
            return dataset.columns()

    def counts(self) -> pl.DataFrame:
        """Count how often each value of each attribute occurs with each class.

        Returns
        -------
        polars.DataFrame
            `attribute, value, low, high, class, count`. `value` is text, and null for missing;
            `low` and `high` bound a bin.
        """
        with self._working() as dataset:
            return dataset.counts.describe(dataset.counts.to_frame())

    def importance(self) -> pl.DataFrame:
        """Rank the attributes by the share of the uncertainty that each removes alone.

        Each row is predicted from the other rows that have its value, so rare values and columns
        with many values gain nothing by chance. Rows of its own subject or stretch of time are
        left out of those.

        Returns
        -------
        polars.DataFrame
            Best first: `attribute, information, information_value, missing_share`. `information`
            is a share of the log loss, or of a number's variance. `information_value` is the credit
            modellers' measure, and null unless there are two classes.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 50, "z": [1] * 100, "y": ["a", "b"] * 50})
        >>> found = rsql.table(frame, "y").importance()
        >>> found["attribute"].to_list(), found["information"].round(2).to_list()
        (['x', 'z'], [0.99, 0.0])
        """
        with self._working(reads=True):
            self._result_notes.update(dict.fromkeys(map(str, self._importance.notes)))
            return self._importance.frame()

    @cached_property
    def _importance(self) -> Importance:
        return Importance(self._dataset)

    def select_attributes(
        self,
        *,
        top: int | None = None,
        tolerance: float = 0.05,
        keep: Names = (),
        attribute_costs: Mapping[str, float] | None = None,
        sample_weight: str | None = None,
        group_by: str | None = None,
        order_by: str | None = "auto",
        seed: int = 0,
    ) -> Selection:
        """Find the few attributes from which the additive model predicts about as well as from all.

        They are measured on rows that took no part in the choice.

        Parameters
        ----------
        top : int, optional
            Choose this many, however little the last adds. By default `tolerance` decides.
        tolerance : float, default 0.05
            The share of what all the attributes explain that may be lost. Nor may all of them
            remove over four times this share of the loss that the few leave.
        keep : str or list of str, default ()
            Attributes that are chosen first, and never dropped.
        attribute_costs : dict, optional
            `{name: cost}`. Each pick is then the best for its cost. An attribute that is not named
            costs 1.
        sample_weight : str, optional
            A column of numbers from 0 up: how much each row matters. It is then no attribute. By
            default all matter alike.
        group_by : str, optional
            The subject of several rows, in place of the table's. It is then no attribute.
        order_by : str or None, default "auto"
            The time or number over which the rows run. "auto" is the table's, and None shuffles.
        seed : int, default 0
            Fixes the folds and any sample.

        Returns
        -------
        Selection

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"a": [0, 0, 1, 1] * 30, "b": [0, 1] * 60, "c": [0, 1, 2] * 40})
        >>> t = rsql.table(frame.with_columns(y=pl.col("a") ^ pl.col("b")), "y")
        >>> few = t.select_attributes()
        >>> few.attributes, few.error
        (['a', 'b'], 0.0)
        """
        with self._working("Selecting", reads=True) as dataset:
            dataset = dataset.arranged(group_by, order_by).weighted_by(sample_weight)
            options = top, tolerance, keep, attribute_costs
            return self._noted(select(dataset, checks.seed(seed), *options))

    def significance(
        self, *, missing: str = "value", rank_by: str = "significance", pairs: bool = False
    ) -> Significance:
        """Rank the attributes by Ahmad and Dey's σ = (AE + CE) / 2, from 0 to 1.

        Parameters
        ----------
        missing : {"value", "ignore"}, default "value"
            Whether missing is a value like any other, or each attribute is counted only where it is
            present.
        rank_by : {"significance", "adjusted"}, default "significance"
            The score that orders and selects. "adjusted" allows for what chance would give, which
            is fair to attributes with few values.
        pairs : bool, default False
            Whether to score pairs of attributes in place of single ones.

        Returns
        -------
        Significance

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> rsql.table(frame, "y").significance().selected
        ['x']
        """
        checks.choice("rank_by", rank_by, RANKINGS)
        checks.choice("missing", missing, MISSING_RULES)
        notes: list[Note] = []
        with self._working() as dataset:
            counts = dataset.counts
            if checks.flag("pairs", pairs):
                counts = count_pairs(counts, dataset.training_set().count, notes)
            scored = score(counts.without_missing() if missing == "ignore" else counts)
            return self._noted(significance_of(scored, rank_by, notes))

    def shortlist(self, *, top: int = 10, keep: Names = ()) -> pl.DataFrame:
        """List the best attributes that do not repeat each other.

        Parameters
        ----------
        top : int, default 10
            The most to list. The list ends sooner if no attribute adds anything. All of `keep` are
            listed in any case.
        keep : str or list of str, default ()
            The first picks. By default the list starts with the best single attribute.

        Returns
        -------
        polars.DataFrame
            `attribute, gain, overlaps_with`, in order of choice. `gain` is the bits a row that an
            attribute adds beside the earlier pick that leaves it the least. `overlaps_with` names
            that pick, if it takes away at least a fifth of what the attribute gains alone.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> rsql.table(frame, "y").shortlist(top=1)["attribute"].to_list()
        ['x']
        """
        with self._working() as dataset:
            return greedy.shortlist(
                dataset, checks.whole("top", top, 1), dataset.indices("keep", keep)
            )

    def measures(
        self,
        *,
        h_attributes: int = 6,
        h_size: int = 2,
        attribute_costs: Mapping[str, float] | None = None,
        cost_measure: str = "nunez",
        cost_weight: float = 0.1,
    ) -> pl.DataFrame:
        """Compute Caballero et al.'s R, H, Gain, G and C, by which `reduct` orders attributes.

        Parameters
        ----------
        h_attributes : int, default 6
            H combines this many attributes, those with the highest R.
        h_size : int, default 2
            The size of the combinations whose dependency H sums.
        attribute_costs : dict, optional
            `{name: cost}`, for C. An attribute that is not named costs 1.
        cost_measure : {"nunez", "schlimmer_tan"}, default "nunez"
            C is (2^Gain - 1) / (cost + 1)^`cost_weight`, or Gain² / cost.
        cost_weight : float, default 0.1
            How much the cost matters to "nunez", from 0 to 1.

        Returns
        -------
        polars.DataFrame
            `attribute, relevance, h, gain, gain_ratio, cost_gain`, in column order.
        """
        with self._working() as dataset:
            return measures.measures(
                dataset,
                h_attributes=h_attributes,
                h_size=h_size,
                attribute_costs=attribute_costs,
                cost_measure=cost_measure,
                cost_weight=cost_weight,
            )

    def dependency(
        self, attributes: Names | None = None, *, similarity: float | None = None
    ) -> float:
        """Compute |POS(B)| / n: the share of rows whose class some attributes settle.

        Parameters
        ----------
        attributes : str or list of str, optional
            The attributes that form the blocks. By default all of them; `[]` means none.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": [5, 6, 7, 8]})
        >>> t = rsql.table(frame.with_columns(y=pl.col("a") ^ pl.col("b")), "y")
        >>> t.dependency("a"), t.dependency(["a", "b"])
        (0.0, 1.0)
        """
        with self._working() as dataset:
            return searches.dependency(dataset, dataset.subset(attributes), similarity)

    def partition(self, attributes: Names | None = None) -> Any:
        """Group the rows into blocks that agree on some attributes.

        Parameters
        ----------
        attributes : str or list of str, optional
            The attributes that form the blocks. By default all of them; `[]` means none.

        Returns
        -------
        frame or relation
            A row for each block: its values, `rows` and each `count_<class>`. It is the kind of
            frame that came in, or a lazy DuckDB relation for files and table names.
        """
        with self._working() as dataset:
            return regions.partition(dataset, dataset.subset(attributes))

    def positive_region(self, attributes: Names | None = None) -> Any:
        """Keep the source's rows whose block holds one class.

        Parameters
        ----------
        attributes : str or list of str, optional
            The attributes that form the blocks. By default all of them; `[]` means none.

        Returns
        -------
        frame or relation
            The kind of frame that came in, or a lazy DuckDB relation for files and table names.
        """
        with self._working() as dataset:
            return regions.positive_region(dataset, dataset.subset(attributes))

    def approximations(self, attributes: Names | None = None) -> pl.DataFrame:
        """Count the rows that are surely in each class, possibly in it, and between.

        Parameters
        ----------
        attributes : str or list of str, optional
            The attributes that form the blocks. By default all of them; `[]` means none.

        Returns
        -------
        polars.DataFrame
            `class, lower, upper, boundary`.
        """
        with self._working() as dataset:
            return regions.approximations(dataset, dataset.subset(attributes))

    def core(
        self, *, preserve: str = "positive_region", similarity: float | None = None
    ) -> list[str]:
        """Find the attributes that every reduct holds.

        Parameters
        ----------
        preserve : {"positive_region", "pairs"}, default "positive_region"
            Which rows of different classes must stay apart: those of which one is in the positive
            region of all the attributes, or all that some attribute separates.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.

        Returns
        -------
        list of str
            Their names, in column order.
        """
        with self._working("Searching") as dataset:
            return ExactSearch(dataset, preserve, similarity).core()

    def reduct(
        self,
        *,
        heuristic: int = 1,
        preserve: str = "positive_region",
        similarity: float | None = None,
        **measures_options: Any,
    ) -> Reduct:
        """Find one exact reduct by RSReduct, which is quick but may miss the shortest.

        The attributes are ordered, cut to the shortest prefix that is enough, and then pruned from
        last to first.

        Parameters
        ----------
        heuristic : {1, 2, 3}, default 1
            The order of the attributes: by R + H, H + G or H + C. Only 3 takes costs.
        preserve : {"positive_region", "pairs"}, default "positive_region"
            Which rows of different classes must stay apart: those of which one is in the positive
            region of all the attributes, or all that some attribute separates.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.
        **measures_options
            The options of `measures`, with the same defaults.

        Returns
        -------
        Reduct

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": [1] * 4})
        >>> rsql.table(frame.with_columns(y=pl.col("a") ^ pl.col("b")), "y").reduct().attributes
        ['a', 'b']
        """
        with self._working("Searching") as dataset:
            return self._noted(
                ExactSearch(dataset, preserve, similarity).rsreduct(heuristic, measures_options)
            )

    def shortest_reduct(
        self,
        *,
        attribute_costs: Mapping[str, float] | None = None,
        time_limit: float | None = 60,
        preserve: str = "positive_region",
        similarity: float | None = None,
    ) -> Reduct:
        """Find the reduct with the fewest attributes, or the lowest cost.

        Parameters
        ----------
        attribute_costs : dict, optional
            `{name: cost}`. An attribute that is not named costs 1.
        time_limit : float or None, default 60
            Seconds after which the search returns what it has. None sets no limit.
        preserve : {"positive_region", "pairs"}, default "positive_region"
            Which rows of different classes must stay apart: those of which one is in the positive
            region of all the attributes, or all that some attribute separates.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.

        Returns
        -------
        Reduct
            Its `optimal` says whether it was proven the best in time.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": [5, 6, 7, 8]})
        >>> t = rsql.table(frame.with_columns(y=pl.col("a") ^ pl.col("b")), "y")
        >>> t.shortest_reduct().attributes, t.shortest_reduct(attribute_costs={"c": 5}).attributes
        (['c'], ['a', 'b'])
        """
        with self._working("Searching") as dataset:
            return self._noted(
                ExactSearch(dataset, preserve, similarity).shortest(attribute_costs, time_limit)
            )

    def all_reducts(
        self,
        *,
        max_size: int | None = None,
        max_reducts: int = 10_000,
        time_limit: float | None = 60,
        preserve: str = "positive_region",
        similarity: float | None = None,
    ) -> Reducts:
        """Find every reduct.

        Parameters
        ----------
        max_size : int, optional
            The most attributes in a reduct. By default, any number.
        max_reducts : int, default 10000
            The most reducts to return.
        time_limit : float or None, default 60
            Seconds after which the search returns what it has. None sets no limit.
        preserve : {"positive_region", "pairs"}, default "positive_region"
            Which rows of different classes must stay apart: those of which one is in the positive
            region of all the attributes, or all that some attribute separates.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.

        Returns
        -------
        Reducts
            Its `complete` is false if `max_reducts` or `time_limit` cut the search short.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": [5, 6, 7, 8]})
        >>> t = rsql.table(frame.with_columns(y=pl.col("a") ^ pl.col("b")), "y")
        >>> [reduct.attributes for reduct in t.all_reducts()]
        [['c'], ['a', 'b']]
        """
        with self._working("Searching") as dataset:
            return self._noted(
                ExactSearch(dataset, preserve, similarity).every(max_size, max_reducts, time_limit)
            )

    def evolve_reducts(
        self,
        *,
        fitness: str = "f3",
        population: int = 100,
        evaluations: int = 3000,
        elite: int = 50,
        selected_share: float = 0.5,
        seed: int = 0,
        time_limit: float | None = None,
        preserve: str = "positive_region",
        similarity: float | None = None,
    ) -> Reducts:
        """Search for short reducts by UMDA. Each is exact, but shorter ones may exist.

        Parameters
        ----------
        fitness : {"f1", "f2", "f3"}, default "f3"
            How a set is judged: by its size and the pairs of rows that it separates; by the reduct
            left when all attributes are pruned, its own last; or by the reduct made by completing
            and pruning it.
        population : int, default 100
            The sets in a generation.
        evaluations : int, default 3000
            The sets judged in all; at least `population`.
        elite : int, default 50
            The fittest sets, which pass to the next generation; below `population`.
        selected_share : float, default 0.5
            The fittest share of a generation, from whose frequencies new sets are drawn.
        seed : int, default 0
            Fixes the draws.
        time_limit : float, optional
            Seconds after which the search returns what it has. By default there is no limit.
        preserve : {"positive_region", "pairs"}, default "positive_region"
            Which rows of different classes must stay apart: those of which one is in the positive
            region of all the attributes, or all that some attribute separates.
        similarity : float, optional
            From 0 to 1. Binned columns are compared by value, and match within 1 - `similarity` of
            their range. By default their bins are compared.

        Returns
        -------
        Reducts
            The shortest that were met. Its `complete` is always false.
        """
        evolution = Evolution(fitness, population, evaluations, elite, selected_share, seed)
        with self._working("Searching") as dataset:
            return self._noted(
                ExactSearch(dataset, preserve, similarity).evolved(evolution, time_limit)
            )

    def approximate_reduct(self, *, min_gain: float = 0.01, seed: int = 0) -> Reduct:
        """Find the few attributes that explain noisy data.

        A set is judged by how well the other rows of a block tell a row's class, so attributes that
        merely single rows out gain nothing.

        Parameters
        ----------
        min_gain : float, default 0.01
            The share of the class's uncertainty that an attribute must remove to be kept.
        seed : int, default 0
            Fixes the sample that nominates candidates on a large table.

        Returns
        -------
        Reduct
        """
        with self._working("Searching") as dataset:
            return self._noted(searches.approximate_reduct(dataset, min_gain, seed))

    def fit(
        self,
        *,
        classifier: str = "auto",
        selection: str = "auto",
        top: int | None = None,
        attributes: Names | None = None,
        rank_by: str = "significance",
        missing: str = "value",
        pairs: bool = False,
        error_costs: str | Mapping[tuple[Any, Any], float] | None = None,
        bias: Mapping[Any, float] | None = None,
        interactions: int | str = "auto",
        max_terms: int | None = None,
        max_bins: int | None = None,
        monotone: str | Mapping[str, int | str] | None = None,
        sample_weight: str | None = None,
        link: str = "auto",
        like: Model | None = None,
        intervals: bool = False,
        seed: int = 0,
    ) -> Model:
        """Fit the additive model or, if asked, a classifier of counts.

        Parameters
        ----------
        classifier : {"auto", "additive", "likelihood", "bayes"}, default "auto"
            The model of `fit_additive`; Ahmad and Dey's classifier; or naive Bayes. "auto" is the
            additive model, unless `selection`, `top`, `rank_by`, `missing`, `pairs` or `bias` is
            set, which asks for Ahmad and Dey's.
        selection : {"auto", "paper", "all"}, default "auto"
            Choose the attributes by validation inside the training rows, by the paper's bar, or
            keep them all.
        top : int, optional
            Use this many of the best attributes. By default `selection` decides.
        attributes : str or list of str, optional
            Use exactly these. By default `selection` decides. Not allowed with `top`.
        rank_by : {"significance", "adjusted"}, default "significance"
            The score by which `top` and `selection="paper"` choose.
        missing : {"value", "ignore"}, default "value"
            Whether missing is a value like any other, or each attribute is counted only where it is
            present.
        pairs : bool, default False
            Whether the terms are pairs of attributes. `top` then counts pairs.
        error_costs : dict or "balanced", optional
            `{(actual, predicted): cost}`, where other errors cost 1; "balanced" gives each class
            the same total weight. The scores are tuned to lower the mean cost. By default nothing
            is tuned.
        bias : dict, optional
            `{class: Δ}`, which favours a class; 0 by default. Not allowed with `error_costs`.
        interactions : int or "auto", default "auto"
            The most terms of two or more attributes in the additive model. "auto" allows 30, and
            up to 150 if held-out rows show that they help.
        max_terms : int, optional
            The most terms in the additive model, of which the strongest are kept. By default, all
            that the evidence supports.
        max_bins : int, optional
            The most cells of an attribute in the additive model, but for missing and special
            values. Each holds 2% of the rows, or strong evidence. Your own `edges` are kept. By
            default a number's effect is a few straight pieces, and each symbol has a cell.
        monotone : dict or "auto", optional
            `{attribute: 1 or -1}`: as its value rises, the additive model's number, or chance of
            the `positive` or second class, never falls or never rises. "auto" takes a number's own
            trend, if it has one. Such an attribute joins no interaction. By default effects are
            free.
        sample_weight : str, optional
            A column of numbers from 0 up: how much each row matters to the additive model. It is
            then no attribute. By default all matter alike.
        link : {"auto", "identity", "log"}, default "auto"
            Whether a number's terms add up to it, or to its logarithm, which makes each a
            multiplier. "auto" takes the log if no value is negative and it explains more.
        like : Model, optional
            An additive model whose terms and cells are kept, so that only their values are fitted.
            A note counts the new values that have no cell. By default the evidence chooses them.
        intervals : bool, default False
            Whether to store ranges for a number, from more fits and their held-out misses.
        seed : int, default 0
            Fixes the inner folds and any sample.

        Returns
        -------
        Model

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 9, "z": [1] * 18, "y": ["a", "b"] * 9})
        >>> model = rsql.table(frame, "y").fit()
        >>> model.attributes, model.predict(frame.head(2))["prediction"].to_list()
        (['x'], ['a', 'b'])
        """
        chosen = {"selection": selection, "top": top, "attributes": attributes, "rank_by": rank_by}
        counted = {"missing": missing, "pairs": pairs, "error_costs": error_costs, "bias": bias}
        shaped = {"interactions": interactions, "max_terms": max_terms, "max_bins": max_bins}
        additive = {**shaped, "monotone": monotone, "sample_weight": sample_weight, "link": link}
        options = {**chosen, **counted, **additive, "like": _fitted_of(like)}
        asked = checks.choice("classifier", classifier, ("auto", *CLASSIFIERS))
        given = {**options, "like": like and True, "intervals": intervals, "seed": seed}
        with self._working("Fitting", reads=True):
            self._fitted_on = self._to_fit(asked, options, checks.seed(seed))
            notes = (
                [CHOSEN_ON_A_SAMPLE] if self._fitted_on is not self._dataset and not like else []
            )
            dataset = self._fitted_on.weighted_by(sample_weight)
            wanted = checks.flag("intervals", intervals), options_given(self.fit, given)
            return self._noted(Model(fitting.fitted(dataset, asked, options, seed, notes, *wanted)))

    def fit_additive(
        self,
        *,
        attributes: Names | None = None,
        interactions: int | str = "auto",
        max_terms: int | None = None,
        max_bins: int | None = None,
        monotone: str | Mapping[str, int | str] | None = None,
        sample_weight: str | None = None,
        link: str = "auto",
        error_costs: str | Mapping[tuple[Any, Any], float] | None = None,
        like: Model | None = None,
        intervals: bool = False,
        seed: int = 0,
    ) -> Model:
        """Fit a constant plus a table for each term, to predict probabilities or a number.

        The evidence chooses the terms and how smooth each is, so there is nothing to tune.

        Parameters
        ----------
        attributes : str or list of str, optional
            The only ones that terms may use. By default, all.
        interactions : int or "auto", default "auto"
            The most terms of two or more attributes in the additive model. "auto" allows 30, and
            up to 150 if held-out rows show that they help.
        max_terms : int, optional
            The most terms in the additive model, of which the strongest are kept. By default, all
            that the evidence supports.
        max_bins : int, optional
            The most cells of an attribute in the additive model, but for missing and special
            values. Each holds 2% of the rows, or strong evidence. Your own `edges` are kept. By
            default a number's effect is a few straight pieces, and each symbol has a cell.
        monotone : dict or "auto", optional
            `{attribute: 1 or -1}`: as its value rises, the additive model's number, or chance of
            the `positive` or second class, never falls or never rises. "auto" takes a number's own
            trend, if it has one. Such an attribute joins no interaction. By default effects are
            free.
        sample_weight : str, optional
            A column of numbers from 0 up: how much each row matters to the additive model. It is
            then no attribute. By default all matter alike.
        link : {"auto", "identity", "log"}, default "auto"
            Whether a number's terms add up to it, or to its logarithm, which makes each a
            multiplier. "auto" takes the log if no value is negative and it explains more.
        error_costs : dict or "balanced", optional
            `{(actual, predicted): cost}`, where other errors cost 1. The class of least expected
            cost is then predicted, and the probabilities stay as they are.
        like : Model, optional
            An additive model whose terms and cells are kept, so that only their values are fitted.
            A note counts the new values that have no cell. By default the evidence chooses them.
        intervals : bool, default False
            Whether to store ranges for a number, from more fits and their held-out misses.
        seed : int, default 0
            Fixes the samples that are taken of a large table.

        Returns
        -------
        Model

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": range(5, 205), "z": ["a"] * 200, "y": range(0, 600, 3)})
        >>> model = rsql.table(frame, "y").fit_additive(link="identity")
        >>> model.attributes, round(model.evaluate(frame).explained, 2)
        (['x'], 1.0)
        """
        return self.fit(
            classifier="additive",
            attributes=attributes,
            interactions=interactions,
            max_terms=max_terms,
            max_bins=max_bins,
            monotone=monotone,
            sample_weight=sample_weight,
            link=link,
            error_costs=error_costs,
            like=like,
            intervals=intervals,
            seed=seed,
        )

    def fit_neighbors(
        self,
        *,
        k: int = 5,
        weighted: bool = True,
        selection: str = "all",
        top: int | None = None,
        attributes: Names | None = None,
        rank_by: str = "significance",
        missing: str = "value",
    ) -> NeighborModel:
        """Fit k-nearest neighbours under sqrt(Σ (σ · (x - y))²), on up to 100,000 rows.

        Parameters
        ----------
        k : int, default 5
            How many rows vote. Rows that tie with the k-th vote too.
        weighted : bool, default True
            Whether each attribute's difference is multiplied by its significance σ.
        selection : {"all", "paper"}, default "all"
            Keep all the attributes, or those that pass the paper's bar.
        top : int, optional
            Use this many of the best attributes. By default `selection` decides.
        attributes : str or list of str, optional
            Use exactly these. By default `selection` decides. Not allowed with `top`.
        rank_by : {"significance", "adjusted"}, default "significance"
            The score by which `top` and `selection="paper"` choose.
        missing : {"value", "ignore"}, default "value"
            Whether missing is a value like any other, or each attribute is counted only where it is
            present.

        Returns
        -------
        NeighborModel
        """
        with self._working("Fitting") as dataset:
            learner_name(dataset, "neighbors", {})
            learner = NeighborLearner(
                dataset, k, weighted, selection, top, attributes, rank_by, missing
            )
            return NeighborModel(
                learner.fit(dataset.training_set()).model, TrainingSchema.of(dataset)
            )

    def cross_validate(
        self,
        *,
        folds: int = 10,
        seed: int = 0,
        group_by: str | None = None,
        order_by: str | None = "auto",
        **fit_options: Any,
    ) -> Evaluation:
        """Measure the error on rows that a model has not seen, over stratified or ordered folds.

        Edges, selection and Δ are learnt again for each fold.

        Parameters
        ----------
        folds : int, default 10
            From 2 up, and no more than there are rows.
        seed : int, default 0
            Fixes the folds, and each fit.
        group_by : str, optional
            The subject of several rows, in place of the table's. It is then no attribute.
        order_by : str or None, default "auto"
            The time or number over which the rows run. "auto" is the table's, and None shuffles.
        **fit_options
            The options of `fit` or, with `classifier="neighbors"`, of `fit_neighbors`. A
            `sample_weight` counts in the measures too.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> result = rsql.table(frame, "y").cross_validate(folds=3, classifier="bayes")
        >>> result.error, result.baseline_error
        (0.0, 0.5)
        """
        with self._working("Validating", reads=True) as dataset:
            count, seed = checks.whole("folds", folds, 2, limits.MAX_FOLDS), checks.seed(seed)
            asked = fit_options.pop("classifier", "auto")
            name = checks.choice("classifier", asked, ("auto", *LEARNERS))
            dataset = dataset.arranged(group_by, order_by)
            unlike = unlike_the_fit(dataset, self._dataset)
            dataset = dataset.weighted_by(fit_options.get("sample_weight"))
            name, notes = learner_name(dataset, name, fit_options)
            fit_options["like"] = _fitted_of(fit_options.get("like"))
            fit_options = fitting.resolved(dataset, name, fit_options)
            # This refuses a bad option before any work.
            learner_for(dataset, name, fit_options, seed)
            validation = CrossValidation(dataset, *folded(dataset, count, seed))
            self._keep_counts(validation.dataset)
            learner = learner_for(validation.dataset, name, fit_options, seed)
            (found,) = judged(validation, [learner]).evaluations
            return self._noted(replace(found, _notes=[*notes, *unlike, *found._notes]))

    def analyze(
        self,
        *,
        rank_by: str = "adjusted",
        folds: int | None = None,
        seed: int = 0,
        group_by: str | None = None,
        order_by: str | None = "auto",
        test: Any = None,
        approximate: bool = False,
    ) -> Analysis:
        """Find which attributes matter, which few are enough, and how well they predict.

        The models are the additive one and, for classes, the papers' classifier and Bayes.

        Parameters
        ----------
        rank_by : {"adjusted", "significance"}, default "adjusted"
            The score that orders the papers' ranking.
        folds : int, optional
            By default 5; 3 past 20,000 rows, unless in order of time; and no more
            than the rows, groups or times allow. Past 50 columns, a row counts for more in
            proportion.
        seed : int, default 0
            Fixes the folds and any sample.
        group_by : str, optional
            The subject of several rows, in place of the table's. It is then no attribute.
        order_by : str or None, default "auto"
            The time or number over which the rows run. "auto" is the table's, and None shuffles.
        test : path, list of paths, frame, relation or table name, optional
            Rows on which to judge the models, in place of folds. Files take the table's
            `read_options`.
        approximate : bool, default False
            Whether to find the approximate reduct too, if the exact one misleads.

        Returns
        -------
        Analysis

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
        >>> found = rsql.table(frame, "y").analyze(folds=3)
        >>> found.reduct.attributes, found.evaluations["bayes"].error
        (['x'], 0.0)
        """
        return self._analyze(Options(rank_by, folds, seed, test, approximate), group_by, order_by)

    def _analyze(
        self, options: Options, group_by: str | None = None, order_by: str | None = "auto"
    ) -> Analysis:
        checks.choice("rank_by", options.rank_by, RANKINGS)
        checks.flag("approximate", options.approximate)
        options = options._replace(seed=checks.seed(options.seed))
        with self._working("Analysing", reads=True) as dataset:
            counted, found = analyze(dataset.arranged(group_by, order_by), options)
            self._keep_counts(counted)
            return self._noted(Analysis(**vars(found)))
