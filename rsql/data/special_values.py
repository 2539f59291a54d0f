"""Notes on special values: those that may be lacking, and those that match nothing."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from rsql.backends.memory.backend import InMemoryBackend
from rsql.encoding.attribute import Attribute, as_doubles
from rsql.encoding.edges import Binning
from rsql.encoding.sentinels import suspected_codes
from rsql.errors import listing
from rsql.stats.counts import Counts

MOST_NAMED = 10


def suspects(
    attributes: Sequence[Attribute], first_rows: InMemoryBackend, binning: Binning
) -> dict[Attribute, list[float]]:
    """The numbers that look like codes, but are not named as special."""
    found = {}
    for attribute in attributes:
        if attribute.column.kind.is_number and binning.may_cut(attribute.column):
            values = as_doubles(first_rows.values(attribute.column))
            is_ordinary = ~np.isin(values, attribute.specials)
            if codes := suspected_codes(values[is_ordinary], first_rows.weights[is_ordinary]):
                found[attribute] = codes
    return found


def special_value_notes(counts: Counts, codes: Mapping[Attribute, list[float]]) -> list[str]:
    suspected, unmatched = [_named(*each) for each in codes.items()], []
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        found = attribute.special_codes
        if absent := [s for s in attribute.specials if found.get(s, -1) not in cells.values]:
            unmatched.append(_named(attribute, absent))
    notes = []
    if suspected:
        notes.append(
            f"Frequent values lie far outside the rest: {_some(suspected)}. If they are codes, "
            "name them in special_values (--special-values), so that they share no bin with real "
            "values."
        )
    if unmatched:
        notes.append(f"No row has these special_values: {_some(unmatched)}.")
    return notes


def _named(attribute: Attribute, values: list[float]) -> str:
    if attribute.column.dtype == pl.Float32:  # as a user would type them
        values = [float(str(np.float32(each))) for each in values]
    return f"{', '.join(map(attribute.column.label, values))} in {listing([attribute.name])}"


def _some(texts: list[str]) -> str:
    more = [f"and {len(texts) - MOST_NAMED:,} more"] if len(texts) > MOST_NAMED else []
    return "; ".join([*texts[:MOST_NAMED], *more])
