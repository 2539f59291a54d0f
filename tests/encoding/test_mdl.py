"""`binning="mdl"` against the plain reference."""

import numpy as np
import polars as pl
import pytest

import rsql
from tests.encoding.mdl_reference import mdl_edges
from tests.tables import messy


def edges_of(frame, **options):
    return rsql.table(frame, "class", binning="mdl", **options).edges


def banded(seed, rows):
    """The class changes at several points of `x`, under some noise."""
    random = np.random.default_rng(seed)
    x, classes = random.random(rows), 2 + seed % 3
    bands = np.searchsorted(np.sort(random.random(6)), x) % classes
    labels = np.where(random.random(rows) < 0.15, random.integers(0, classes, rows), bands)
    return pl.DataFrame({"x": x.round(2 + seed % 2), "class": labels})


@pytest.mark.parametrize("seed", range(8))
def test_cuts_of_messy_columns(seed):
    frame = messy(seed)
    names = ("count", "level", "skewed", "spiky")
    assert edges_of(frame) == {name: mdl_edges(frame[name], frame["class"]) for name in names}


@pytest.mark.parametrize("seed", range(6))
def test_cuts_within_cuts(seed):
    frame = banded(seed, 500)
    expected = mdl_edges(frame["x"], frame["class"])
    assert len(expected) > 1
    assert edges_of(frame) == {"x": expected}


def test_cuts_that_barely_pay_or_barely_fail():
    """On so few rows, each term of the description's length decides some columns."""
    random = np.random.default_rng(5)
    labels = np.arange(24) % 3
    columns = {f"x{j}": labels + random.normal(0, 0.9, 24) for j in range(150)}
    expected = {name: mdl_edges(x.tolist(), labels.tolist()) for name, x in columns.items()}
    assert {0, 1, 2} <= set(map(len, expected.values()))
    assert edges_of(pl.DataFrame({**columns, "class": labels})) == expected


def test_a_weight_counts_as_repeats():
    frame = banded(1, 120).with_columns(times=np.random.default_rng(1).integers(0, 5, 120))
    repeated = frame[np.repeat(np.arange(120), frame["times"]).tolist()]
    assert edges_of(frame, weight="times") == {"x": mdl_edges(repeated["x"], repeated["class"])}
