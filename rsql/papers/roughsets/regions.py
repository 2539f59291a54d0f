"""What a search needs of a table."""

from typing import Any, Protocol

import polars as pl

from rsql._util.display import unused_name
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet
from rsql.encoding.target import Classes
from rsql.engine.protocols import Backend
from rsql.stats.counts import Counts


class Encoded(Protocol):
    """A `Dataset`, or a `TrainingSet` that holds nothing out."""

    @property
    def backend(self) -> Backend: ...

    @property
    def counts(self) -> Counts: ...

    @property
    def classes(self) -> Classes: ...

    @property
    def attributes(self) -> AttributeSet: ...


def dependency(dataset: Encoded, attributes: AttributeSet) -> float:
    (blocks,) = dataset.backend.partitioner.equivalence_classes([attributes], mixed_only=True)
    return blocks.dependency(dataset.classes)


def approximations(dataset: Dataset, attributes: AttributeSet) -> pl.DataFrame:
    (blocks,) = dataset.backend.partitioner.equivalence_classes([attributes], mixed_only=True)
    lower, upper = blocks.approximations(dataset.classes)
    return pl.DataFrame(
        {"class": dataset.classes.values, "lower": lower, "upper": upper, "boundary": upper - lower}
    )


def partition(dataset: Dataset, attributes: AttributeSet) -> Any:
    names = [attribute.name for attribute in attributes]
    for name in ("rows", *(f"count_{label}" for label in dataset.classes.labels)):
        names.append(unused_name(name, set(names)))
    return dataset.session.partition(dataset.target, dataset.classes, attributes, names)


def positive_region(dataset: Dataset, attributes: AttributeSet) -> Any:
    return dataset.session.positive_region(dataset.target, dataset.classes, attributes)
