"""Every reduct."""

from rsql.roughsets.covers import Clock, Covers, OutOfTime
from rsql.roughsets.witnesses import Witnesses


def all_reducts(
    witnesses: Witnesses, max_size: float, most: int, clock: Clock
) -> tuple[set[int], str | None]:
    """The reducts, and the limit that cut the search short, if one did."""
    first = witnesses.any_reduct()
    found = {first} if first.bit_count() <= max_size else set()
    covers = Covers(witnesses, [1.0] * witnesses.width, clock)
    try:
        while True:
            for cover in covers.walk(lambda: max_size):
                if cover not in found and witnesses.confirm(cover):
                    if len(found) == most:
                        return found, f"max_reducts={most:,}"
                    found.add(cover)
            if not covers.is_stale:
                return found, None
    except OutOfTime:
        return found, f"time_limit={clock.seconds:g}"
