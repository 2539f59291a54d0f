"""The results of the searches."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import polars as pl

from rsql import limits
from rsql._util import checks
from rsql._util.display import Shown, unused_name
from rsql.data.dataset import Dataset
from rsql.errors import RsqlError, listing, plural
from rsql.papers.roughsets.pool import members

NO_POSITIVE_REGION = (
    "No row's class is certain, even with every attribute, so the exact reduct is empty. "
    "Use the approximate reduct, which is made for noisy data."
)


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
