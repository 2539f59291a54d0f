"""Each search, from its options to its result."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown, unused_name
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet
from rsql.errors import RsqlError, listing, plural
from rsql.papers.roughsets import covers, greedy, regions
from rsql.papers.roughsets.covers import Clock, StepBudget, cheapest_reduct, core
from rsql.papers.roughsets.measures import costs_of, heuristic_order
from rsql.papers.roughsets.pool import members
from rsql.papers.roughsets.umda import Evolution
from rsql.papers.roughsets.witnesses import PRESERVED, EqualityWitnesses, Witnesses

NO_POSITIVE_REGION = (
    "No row's class is certain, even with every attribute, so the exact reduct is empty. "
    "Use the approximate reduct, which is made for noisy data."
)
BRIEF_STEPS, BRIEF_SECONDS = 20_000, 5
NEARLY_A_KEY = 0.5


@dataclass(frozen=True, repr=False)
class Reduct(Shown):
    """A set of attributes that is enough, and from which none can be dropped.

    Attributes
    ----------
    attributes : list of str
        Their names, in column order.
    dependency : float
        The share of rows whose class they settle.
    optimal : bool or None
        Whether `shortest_reduct` proved it the best; None for other searches.
    notes : list of str
        What limited the search, and what may mislead.
    """

    attributes: list[str]
    dependency: float
    optimal: bool | None = None
    notes: list[str] = field(default_factory=list, compare=False)
    _dataset: Dataset | None = field(default=None, compare=False)

    def rules(self, *, max_rules: int = 1000) -> pl.DataFrame:
        """List the decision rules. The table must still be open.

        Parameters
        ----------
        max_rules : int, default 1000
            The most rules to return.

        Returns
        -------
        polars.DataFrame
            A row for each block and class, best supported first: the block's values, the `class`,
            the `support` in rows, and the `confidence`, which is 1 for a certain rule.

        Examples
        --------
        >>> import polars as pl, rsql
        >>> frame = pl.DataFrame({"x": ["red", "red", "blue"], "y": ["a", "a", "b"]})
        >>> rsql.table(frame, "y").reduct().rules().rows()
        [('red', 'a', 2, 1.0), ('blue', 'b', 1, 1.0)]
        """
        if self._dataset is None:
            raise RsqlError(
                "This reduct was pickled, and no longer has its table. Call rules() before "
                "pickling, or use partition(reduct.attributes) on the table."
            )
        limit = checks.whole(
            "max_rules", max_rules, 1, limits.MAX_CELLS // (len(self.attributes) + 1)
        )
        attributes = self._dataset.subset(self.attributes)
        with self._dataset.session.in_use(needs_source=False):
            codes, cells = self._dataset.backend.partitioner.leading_cells(attributes, limit)
        columns = [
            pl.Series(a.name, a.labels, pl.String).gather(each)
            for a, each in zip(attributes, codes, strict=True)
        ]
        for name, values in (
            ("class", self._dataset.classes.values.gather(cells.classes)),
            ("support", cells.counts),
            ("confidence", cells.counts / cells.values),
        ):
            columns.append(pl.Series(unused_name(name, set(self.attributes)), values))
        return pl.DataFrame(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reduct, (self.attributes, self.dependency, self.optimal, self.notes)

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        title = (
            f"Reduct of {plural(len(self.attributes), 'attribute')}: "
            f"[{listing(self.attributes, 40)}]"
        )
        names = pl.DataFrame({"attribute": self.attributes}) if self.attributes else None
        return f"{title}, dependency {self.dependency:.3f}", names, ".attributes, .rules()"


@dataclass(frozen=True, repr=False)
class Reducts(Shown, Sequence[Reduct]):
    """A sequence of `Reduct`, shortest first.

    Attributes
    ----------
    complete : bool
        Whether they are known to be all that were asked for.
    frequencies : polars.DataFrame
        `attribute, count, share`: how many of them hold each attribute.
    notes : list of str
        What limited the search, and what may mislead.
    """

    _reducts: list[Reduct]
    complete: bool
    notes: list[str] = field(default_factory=list, compare=False)

    @overload
    def __getitem__(self, index: int) -> Reduct: ...

    @overload
    def __getitem__(self, index: slice) -> list[Reduct]: ...

    def __getitem__(self, index: int | slice) -> Reduct | list[Reduct]:
        return self._reducts[index]

    def __len__(self) -> int:
        return len(self._reducts)

    @property
    def frequencies(self) -> pl.DataFrame:
        """Each `attribute`, with the `count` and `share` of these reducts that hold it."""
        counts = Counter(name for reduct in self for name in reduct.attributes).most_common()
        schema = pl.Schema({"attribute": pl.String(), "count": pl.Int64()})
        frame = pl.DataFrame(counts, schema, orient="row")
        return frame.with_columns(share=pl.col("count") / len(self))

    def _shown(self) -> tuple[str, pl.DataFrame | None, str]:
        rows = [(len(reduct.attributes), ", ".join(reduct.attributes)) for reduct in self]
        frame = pl.DataFrame(rows, ["size", "attributes"], orient="row")
        title = f"{plural(len(self), 'reduct')}{'' if self.complete else ', maybe not all'}"
        return title, frame, "[0].attributes, .frequencies"


def reduct_of(
    dataset: Dataset,
    mask: int,
    dependency: float,
    notes: Iterable[str] = (),
    optimal: bool | None = None,
) -> Reduct:
    names = [dataset.attributes[index].name for index in members(mask)]
    return Reduct(names, dependency, optimal, list(notes), dataset)


@dataclass(frozen=True)
class ExactSearch:
    dataset: Dataset
    preserve: str
    similarity: float | None

    def __post_init__(self) -> None:
        checks.choice("preserve", self.preserve, PRESERVED)
        _check_similarity(self.similarity)

    @cached_property
    def _witnesses(self) -> Witnesses:
        if self.similarity is None:
            return EqualityWitnesses(self.dataset, self.preserve)
        from rsql.papers.roughsets.similarity import SimilarityWitnesses

        return SimilarityWitnesses(self.dataset, self.preserve, self.similarity)

    def core(self) -> list[str]:
        return [self.dataset.attributes[index].name for index in members(core(self._witnesses))]

    def rsreduct(self, heuristic: object, options: dict[str, Any]) -> Reduct:
        order = heuristic_order(self.dataset, heuristic, options)
        reduct = self._witnesses.reduce(order)
        return reduct_of(self.dataset, reduct, self._dependency, self._notes())

    def shortest(self, attribute_costs: object, time_limit: object) -> Reduct:
        costs = costs_of(self.dataset, attribute_costs).tolist()
        clock = Clock(time_limit)
        best, is_optimal = cheapest_reduct(self._witnesses, costs, clock)
        note = f"The search met time_limit={clock.seconds:g}, so a better reduct may exist."
        notes = self._notes() if is_optimal else [*self._notes(), note]
        return reduct_of(self.dataset, best, self._dependency, notes, is_optimal)

    def briefly(self) -> Reduct:
        """The shortest that is found in a few steps or, on a large table, seconds."""
        budget = StepBudget(BRIEF_STEPS, BRIEF_SECONDS)
        costs = [1.0] * len(self.dataset.attributes)
        best, is_optimal = cheapest_reduct(self._witnesses, costs, budget)
        return reduct_of(self.dataset, best, self._dependency, self._notes(), is_optimal)

    def every(self, max_size: object, max_reducts: object, time_limit: object) -> Reducts:
        size = math.inf if max_size is None else checks.whole("max_size", max_size, 0)
        most, clock = checks.whole("max_reducts", max_reducts, 1), Clock(time_limit)
        found, limit = covers.all_reducts(self._witnesses, size, most, clock)
        note = f"The search met {limit}, so there may be more reducts, and shorter ones."
        return self._results(found, [note] if limit else [], complete=limit is None)

    def evolved(self, evolution: Evolution, time_limit: object) -> Reducts:
        clock = Clock(time_limit)
        return self._results(evolution.run(self._witnesses, clock), [], complete=False)

    @cached_property
    def _dependency(self) -> float:
        """Every reduct has the dependency of all attributes."""
        return self._witnesses.dependency(self._witnesses.any_reduct())

    def _notes(self) -> list[str]:
        is_empty = not self._dependency and not self._witnesses.any_reduct()
        return [NO_POSITIVE_REGION] if is_empty else []

    def _results(self, masks: Collection[int], notes: list[str], *, complete: bool) -> Reducts:
        ordered = sorted(masks, key=lambda mask: (mask.bit_count(), members(mask)))
        reducts = [reduct_of(self.dataset, mask, self._dependency) for mask in ordered]
        return Reducts(reducts, complete, [*self._notes(), *notes])


def approximate_reduct(dataset: Dataset, min_gain: object, seed: object) -> Reduct:
    gain = checks.number("min_gain", min_gain, 0, 1)
    mask = greedy.approximate_reduct(dataset, gain, checks.seed(seed))
    attributes = tuple(dataset.attributes[index] for index in members(mask))
    note = "No attribute, and no pair of them, tells enough about the class to be kept."
    return reduct_of(dataset, mask, regions.dependency(dataset, attributes), [] if mask else [note])


def why_it_misleads(dataset: Dataset, exact: Reduct) -> str | None:
    if not exact.attributes:
        return "The exact reduct is empty: rows that agree on every column never all share a class."
    blocks = dataset.backend.partitioner.equivalence_classes([dataset.subset(exact.attributes)])[
        0
    ].n_blocks
    if blocks <= NEARLY_A_KEY * dataset.classes.n_rows:
        return None
    return (
        f"The exact reduct is nearly a key: it cuts {dataset.classes.n_rows:,} rows into "
        f"{blocks:,} groups, so it memorises rows more than it explains them."
    )


def dependency(dataset: Dataset, attributes: AttributeSet, similarity: float | None) -> float:
    _check_similarity(similarity)
    if similarity is None or all(attribute.edges is None for attribute in attributes):
        return regions.dependency(dataset, attributes)
    from rsql.papers.roughsets.similarity import neighbourhoods

    chosen = [dataset.positions[attribute.name] for attribute in attributes]
    return neighbourhoods(dataset, similarity).pure_rows(chosen) / dataset.classes.n_rows


def _check_similarity(similarity: object) -> None:
    if similarity is not None:
        checks.number("similarity", similarity, 0, 1)
