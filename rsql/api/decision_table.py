"""The front: a labelled table and what can be asked of it. It holds no mathematics."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown, printable
from rsql.api import analysis
from rsql.api.analysis import Analysis
from rsql.data.choices import choose
from rsql.data.dataset import Dataset
from rsql.errors import closed_table, machine_faults, plural
from rsql.io.opening import open_source
from rsql.io.request import ReadOptions, Request
from rsql.io.workspace import Workspace
from rsql.models.fitted import Fitted
from rsql.models.learners import CLASSIFIERS, learner_for
from rsql.models.learners.neighbors import NeighborLearner
from rsql.models.model import Model
from rsql.models.neighbor_model import NeighborModel
from rsql.models.schema import TrainingSchema
from rsql.roughsets import measures, regions, searches, shortlist
from rsql.roughsets.results import Reduct, Reducts
from rsql.roughsets.searches import ExactSearch
from rsql.roughsets.umda import Evolution
from rsql.significance.cautions import table_cautions
from rsql.significance.pairs import count_pairs
from rsql.significance.result import Significance, significance_of
from rsql.significance.scores import MISSING_RULES, RANKINGS, score
from rsql.validation.cross_validation import CrossValidation
from rsql.validation.metrics import Evaluation

Names = str | Sequence[str]
Result = TypeVar("Result", bound=Shown)


@machine_faults()
def table(
    source: Any,
    target: str,
    *,
    include: Names | None = None,
    exclude: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    weight: str | None = None,
    bins: int | None = 10,
    binning: str = "auto",
    edges: Mapping[str, Sequence[Any]] | None = None,
    read_options: Mapping[str, Any] | None = None,
    connection: Any = None,
    memory_limit: str | int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> DecisionTable:
    """A labelled table, whose column `target` holds the class.

    `source` is a path, glob, folder or list of files; a Polars, pandas, Arrow or Spark table; a
    DuckDB relation; or a table's name with `connection`. The attributes are the columns in
    `include`, or all but identifiers, less `exclude`. A number or time with more than `bins`
    values is cut into bins by `binning` or at given `edges`; `categorical` and `numeric` overrule.

    >>> import polars as pl, rsql
    >>> frame = pl.DataFrame({"x": ["red", "blue"] * 3, "z": [1] * 6, "y": ["a", "b"] * 3})
    >>> rsql.table(frame, "y").significance().scores.select("attribute", "significance").rows()
    [('x', 1.0), ('z', 0.0)]
    """
    workspace = Workspace(
        connection=connection, memory_limit=memory_limit, threads=threads, progress=progress
    )
    binned = frozenset(map(str, [*checks.several(numeric), *checks.several(edges)]))
    request = Request(ReadOptions.of(read_options), frozenset([str(target)]), numeric=binned)
    opened = open_source(source, request, workspace)
    try:
        choices = choose(
            opened,
            target,
            include=include,
            exclude=exclude,
            categorical=categorical,
            numeric=numeric,
            weight=weight,
            bins=bins,
            binning=binning,
            edges=edges,
        )
    except BaseException:
        workspace.close()
        raise
    return DecisionTable(Dataset(opened, choices))


class DecisionTable:
    """Made by `rsql.table`. It assumes that its source does not change, and keeps what it has
    counted.

    As a context manager, it frees its temporary files at the end of the block.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._result_notes: dict[str, None] = {}
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the engine and the temporary files. Lazy results stay valid."""
        self._is_closed = True
        self._dataset.scanner.close()

    def __repr__(self) -> str:
        choices = self._dataset.choices
        title = (
            f"DecisionTable of {plural(len(choices.candidates), 'column')}, with target "
            f"{choices.target.column.name!r}"
        )
        return f"{printable(title)}\nNext: .analyze(), .significance(), .reduct(), .fit()"

    @contextmanager
    def _working(self, label: str = "Counting") -> Iterator[Dataset]:
        if self._is_closed:
            raise closed_table()
        with machine_faults(), self._dataset.progress.step(label):
            yield self._dataset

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
        with self._working() as dataset:
            return dataset.classes.n_rows

    @property
    def classes(self) -> list[Any]:
        with self._working() as dataset:
            return dataset.classes.values.to_list()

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

    @cached_property
    def _own_notes(self) -> list[str]:
        with self._working() as dataset:
            return [*dataset.notes, *table_cautions(dataset.counts)]

    def columns(self) -> pl.DataFrame:
        """`attribute, kind, n_values, n_missing, edges, note`. A kind is `binned`, `symbolic` or
        `left_out`."""
        with self._working() as dataset:
            return dataset.columns()

    def counts(self) -> pl.DataFrame:
        """`attribute, value, low, high, class, count`. `value` is text, and null for missing."""
        with self._working() as dataset:
            return dataset.counts.describe(dataset.counts.frame)

    def significance(
        self, *, missing: str = "value", rank_by: str = "significance", pairs: bool = False
    ) -> Significance:
        """Ahmad and Dey's σ = (AE + CE) / 2 of each attribute, or pair of them, from 0 to 1.

        `rank_by="adjusted"` ranks by σ less what chance would give, which is fair to attributes
        with many values. `missing="ignore"` counts an attribute only where it is present.
        """
        checks.choice("rank_by", rank_by, RANKINGS)
        checks.choice("missing", missing, MISSING_RULES)
        notes: list[str] = []
        with self._working() as dataset:
            counts = dataset.counts
            if checks.flag("pairs", pairs):
                counts = count_pairs(counts, dataset.training_set().count, notes)
            scored = score(counts.without_missing() if missing == "ignore" else counts)
            return self._noted(significance_of(scored, rank_by, notes))

    def shortlist(self, *, top: int = 10, keep: Names = ()) -> pl.DataFrame:
        """The best attributes that do not repeat each other, starting with those in `keep`.

        `gain` is the bits a row that an attribute adds beside `overlaps_with`, the earlier pick
        that leaves it the least.
        """
        with self._working() as dataset:
            return shortlist.shortlist(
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
        """Caballero et al.'s R, H, Gain, G and C: `attribute, relevance, h, gain, gain_ratio,
        cost_gain`.

        H sums the dependency of each combination of `h_size` among the `h_attributes` most
        relevant. C is (2^Gain - 1) / (cost + 1)^`cost_weight` or, for `"schlimmer_tan"`, Gain² /
        cost.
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
        """|POS(B)| / n: the share of rows whose class these attributes settle. None means all.

        With `similarity=ε`, binned columns are alike within (1 - ε) of their range.
        """
        with self._working() as dataset:
            return searches.dependency(dataset, dataset.subset(attributes), similarity)

    def partition(self, attributes: Names | None = None) -> Any:
        """A row for each block of rows that agree: its values, `rows` and each `count_<class>`."""
        with self._working() as dataset:
            return regions.partition(dataset, dataset.subset(attributes))

    def positive_region(self, attributes: Names | None = None) -> Any:
        """The source's rows whose block holds one class."""
        with self._working() as dataset:
            return regions.positive_region(dataset, dataset.subset(attributes))

    def approximations(self, attributes: Names | None = None) -> pl.DataFrame:
        """`class, lower, upper, boundary`: the rows surely in a class, possibly in it, and
        between."""
        with self._working() as dataset:
            return regions.approximations(dataset, dataset.subset(attributes))

    def core(
        self, *, preserve: str = "positive_region", similarity: float | None = None
    ) -> list[str]:
        """The attributes that every reduct holds."""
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
        """One exact reduct, by RSReduct: the attributes in order of R + H (heuristic 1), H + G (2)
        or H + C (3), cut to the shortest prefix that is enough, then pruned from last to first.

        `preserve="pairs"` keeps apart every two rows of different classes that can be told apart.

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
        """The reduct with the fewest attributes, or the lowest cost. `optimal` says whether that
        was proven within `time_limit` seconds."""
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
        """Every reduct of up to `max_size` attributes. At a limit, those found, with `complete`
        false."""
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
        """The shortest reducts that UMDA meets. Each is exact, but shorter ones may exist."""
        evolution = Evolution(fitness, population, evaluations, elite, selected_share, seed)
        with self._working("Searching") as dataset:
            return self._noted(
                ExactSearch(dataset, preserve, similarity).evolved(evolution, time_limit)
            )

    def approximate_reduct(self, *, min_gain: float = 0.01, seed: int = 0) -> Reduct:
        """The few attributes that explain noisy data. Each is worth more than `min_gain` of the
        class's uncertainty, judged by how well the other rows of a block tell a row's class."""
        with self._working("Searching") as dataset:
            return self._noted(searches.approximate_reduct(dataset, min_gain, seed))

    def fit(
        self,
        *,
        classifier: str = "likelihood",
        selection: str = "auto",
        top: int | None = None,
        attributes: Names | None = None,
        rank_by: str = "significance",
        missing: str = "value",
        pairs: bool = False,
        error_costs: str | Mapping[tuple[Any, Any], float] | None = None,
        bias: Mapping[Any, float] | None = None,
        seed: int = 0,
    ) -> Model:
        """The paper's classifier, likelihood(t) = Σ (θ(v) - 1) · P(t|v) + Δ(t), or naive `"bayes"`.

        `selection` is `"auto"` (by validation), `"paper"` or `"all"`; `top` or `attributes`
        replaces it. `bias` sets Δ. `error_costs`, `"balanced"` or `{(actual, predicted): cost}`,
        tunes it.
        """
        with self._working("Fitting") as dataset:
            kind = CLASSIFIERS[checks.choice("classifier", classifier, CLASSIFIERS)]
            learner = kind(
                dataset,
                selection,
                top,
                attributes,
                rank_by,
                missing,
                pairs,
                error_costs,
                bias,
                seed,
            )
            fit = learner.fit(dataset.training_set())
            return self._noted(Model(Fitted.of(dataset, classifier, learner.costs, fit)))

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
        """k-nearest neighbours under sqrt(Σ (σ · (x - y))²), on up to 100,000 rows."""
        with self._working("Fitting") as dataset:
            learner = NeighborLearner(
                dataset, k, weighted, selection, top, attributes, rank_by, missing
            )
            return NeighborModel(
                learner.fit(dataset.training_set()).model, TrainingSchema.of(dataset)
            )

    def cross_validate(
        self, *, folds: int = 10, seed: int = 0, group_by: str | None = None, **fit_options: Any
    ) -> Evaluation:
        """The error on rows that a model has not seen, over stratified folds.

        Edges, selection and Δ are learnt inside each fold. Rows that share a `group_by` value stay
        together. It takes the options of `fit` or, with `classifier="neighbors"`, of
        `fit_neighbors`.
        """
        with self._working("Validating") as dataset:
            count, seed = checks.whole("folds", folds, 2, limits.MAX_FOLDS), checks.seed(seed)
            name = fit_options.pop("classifier", "likelihood")
            learner = learner_for(dataset, name, fit_options, seed)
            return self._noted(CrossValidation(dataset, count, seed, group_by).evaluate(learner)[0])

    def analyze(
        self,
        *,
        rank_by: str = "adjusted",
        folds: int | None = None,
        seed: int = 0,
        group_by: str | None = None,
    ) -> Analysis:
        """The ranking, a reduct, and both classifiers with their error over 10 folds, or
        `folds`."""
        checks.choice("rank_by", rank_by, RANKINGS)
        with self._working("Analysing") as dataset:
            return self._noted(analysis.analyze(dataset, rank_by, folds, seed, group_by))
