"""A labelled table with related ones. Summing up is the dear part, so each call gets only as much
of the joined table as it needs."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from rsql import limits
from rsql.data.dataset import Dataset
from rsql.data.related.offers import relative_of
from rsql.data.related.options import Given, Related, about
from rsql.encoding.columns import Column
from rsql.encoding.summaries import AsOf
from rsql.engine.joining import Joiner, Relative
from rsql.engine.queries import counting
from rsql.engine.session import Session
from rsql.errors import RsqlError


def joiner_of(main: Session, given: Given, as_of: AsOf) -> Joiner:
    relatives: list[Relative] = []
    main.engine.materialize()  # Its rows must keep their order from pass to pass.
    for name, related in given.tables.items():
        if not isinstance(related, Related):
            raise RsqlError(
                f"related[{name!r}] must say how the tables are tied. Give "
                "rsql.Related(source, on='customer_id', time='ordered_at')."
            )
        position = len(main.source.columns) + sum(len(each.summaries) for each in relatives)
        with about(name):
            relatives.append(relative_of(name, related, main, as_of, position))
    return Joiner(main, relatives, as_of)


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """`whole` has every summary of every row, and computes them when it is first read."""

    joiner: Joiner
    whole: Dataset
    _narrowed: dict[frozenset[str], Dataset] = field(default_factory=dict)

    @cached_property
    def labelled(self) -> Dataset:
        """The target alone, which needs no join."""
        choices = self.whole.choices
        bare = replace(choices, candidates=[], nested=[], order=None, group=None, as_of=None)
        return Dataset(self.joiner.main, bare)

    @property
    def is_large(self) -> bool:
        return self.labelled.stored_rows > limits.HELD_ROWS

    def sample(self, seed: int) -> Dataset:
        """Every summary, of about as many main rows as are held in memory."""
        labelled, main = self.labelled, self.joiner.main
        size = int(limits.held_rows(len(self.whole.source.columns)) * 0.95)
        chances = counting.class_chances(labelled.classes, labelled.backend.stored, size)
        rows = main.labelled(labelled.target)
        query = counting.stored_sample(rows, main.source.columns, seed, chances)
        task = "regression" if labelled.target.is_number else "classification"
        choices = self.whole.choices
        target = replace(choices.target, is_categorical=not labelled.target.is_number)
        session = self.joiner.for_training(self.joiner.summaries, query)
        return Dataset(session, replace(choices, task=task, target=target))

    def narrowed(self, names: Collection[str]) -> Dataset:
        """All the rows, with only these of the summaries."""
        choices = self.whole.choices
        apart = {x.name for x in (choices.order, choices.group) if x}
        kept = frozenset(x.name for x in self.joiner.summaries if x.name in {*names, *apart})

        def is_kept(column: Column) -> bool:
            return column.summary is None or column.name in kept

        if kept not in self._narrowed:
            candidates = [*filter(is_kept, choices.candidates)]
            if not any(each.summary for each in candidates):  # A table needs some column.
                candidates += [each for each in choices.candidates if each.summary][:1]
            wanted = [*candidates, *filter(is_kept, self.joiner.summaries)]
            session, own = self.joiner.for_training(wanted), replace(choices, candidates=candidates)
            self._narrowed[kept] = Dataset(session, own, self.whole.read_options)
        return self._narrowed[kept]
