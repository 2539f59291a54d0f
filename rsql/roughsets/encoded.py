"""What a search needs of a table."""

from typing import Protocol

from rsql.backends.protocol import Backend
from rsql.encoding.attribute import AttributeSet
from rsql.encoding.classes import Classes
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
