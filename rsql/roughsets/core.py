"""The core: the attributes that every reduct holds."""

from rsql.roughsets.masks import mask_of, members
from rsql.roughsets.witnesses import Witnesses


def core(witnesses: Witnesses) -> int:
    """Only one reduct's members can be in it. They are tried in groups, since one check that the
    table can do without a whole group clears them all."""
    everything, found = (1 << witnesses.width) - 1, 0
    groups = [members(witnesses.any_reduct())]
    while groups:
        group = groups.pop()
        if not group or witnesses.is_enough(everything & ~mask_of(group)):
            continue
        if len(group) == 1:
            found |= mask_of(group)
        else:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return found
