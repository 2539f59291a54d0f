"""The one splitter gives the same folds wherever the rows are."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import rsql
from rsql import limits
from rsql.data.folds import assign_folds
from tests.tables import messy


def folds_of(source, count=4, seed=0, group=None, order=None):
    """Each labelled row's fold, in the order of `id`, and the rule."""
    dataset = rsql.table(source, "class", numeric="id", weight="w")._dataset
    named = dataset.source.by_name
    rule = assign_folds(
        dataset.backend, count, seed, (named[group],) if group else (), named.get(order)
    )
    rows = dataset.backend.with_folds(rule).sample([named["id"]], 0, 10**6)
    return rows.folds[np.lexsort((rows.folds, rows.values(named["id"])))].tolist(), rule


@pytest.fixture
def frame():
    return messy(3, 200).with_columns(id=pl.int_range(200), w=pl.int_range(200) % 4)


@pytest.mark.parametrize("options", [{}, {"group": "count"}, {"group": "word"}, {"order": "level"}])
@pytest.mark.cases(quick=2)
def test_held_or_not_and_in_one_file_or_several(options, frame, tmp_path, monkeypatch):
    held, _ = folds_of(frame, seed=5, **options)
    assert len(set(held)) >= 4
    for index, part in enumerate(frame.iter_slices(70)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    monkeypatch.setattr(limits, "HELD_ROWS", 24)
    for source in (frame, frame.lazy(), tmp_path):
        assert folds_of(source, seed=5, **options)[0] == held


def test_stretches_follow_time_and_never_split_equal_times(either_size):
    times = np.random.default_rng(0).integers(0, 60, 600).tolist()
    rows = {"id": range(603), "time": [*times, None, None, None], "class": [0, 1, 1] * 201}
    folds, rule = folds_of(pl.DataFrame(rows).with_columns(w=1), order="time")
    by_time = sorted(set(zip(times, folds[:600], strict=True)))
    assert [time for time, _ in by_time] == list(range(60))
    assert [fold for _, fold in by_time] == sorted(fold for _, fold in by_time)
    assert list(Counter(folds[:600]).values()) == pytest.approx([120] * 5, abs=12)
    for held_out in rule.holdouts:
        trains = held_out.trains(np.array(folds))
        assert not trains[600:].any()
        assert trains[:600].tolist() == [fold < held_out.fold for fold in folds[:600]]
    assert [each.fold for each in rule.holdouts] == [1, 2, 3, 4]


def test_too_few_times(frame, refused):
    with refused("'flag2'", "too few distinct times", "at most 2 folds"):
        folds_of(frame.with_columns(flag2=pl.col("id") % 3), order="flag2")
