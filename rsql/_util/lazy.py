"""A list whose items are too large to keep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class LazyList(Sequence[T]):
    """Each item is made from its key whenever it is read."""

    make: Callable[[Any], T]
    keys: Sequence[Any]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        picked = self.keys[index]
        return LazyList(self.make, picked) if isinstance(index, slice) else self.make(picked)

    def __iter__(self) -> Any:
        return map(self.make, self.keys)
