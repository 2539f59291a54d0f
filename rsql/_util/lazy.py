"""Sequences whose items are made only when they are wanted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def one_ahead(items: Iterable[T]) -> Iterator[T]:
    """No item may be None."""
    rest = iter(items)

    def following() -> T | None:
        return next(rest, None)

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(following)
        while (item := coming.result()) is not None:
            coming = pool.submit(following)
            yield item
