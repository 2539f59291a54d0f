"""The engine's short cuts (grids, packed keys, histograms by class) change no count."""

import math
from collections import Counter

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import rsql
from rsql.data.folds import folded
from rsql.engine import quantiles
from rsql.validation.cross_validation import CrossValidation
from tests import reference, runners
from tests.tables import planted

ROWS = 400


def awkward(seed):
    """Numbers on and beside their edges, far from zero, tied, absent, and in narrow types."""
    random = np.random.default_rng(seed)
    columns = {}
    for index, (low, width) in enumerate([(0, 1), (-3.7, 11.3), (1e9, 0.37), (1e-12, 7e-13)]):
        values = (low + width * random.random(ROWS)).tolist()
        near = runners.around(reference.width_edges(values, 10))
        gaps = [None, math.nan, *([math.inf, -math.inf] * (seed % 3 == index))]
        inner = np.argsort(values)[1:-1]
        for place, value in zip(random.permutation(inner), near + gaps, strict=False):
            values[place] = value
        columns[f"even{index}"] = values

    def pick(values, dtype):
        return pl.Series(values, dtype=dtype).sample(ROWS, with_replacement=True, seed=seed)

    skewed = np.exp(2 * random.normal(size=ROWS)).round(seed % 4 + 1)
    return pl.DataFrame(
        {
            **columns,
            "single": pl.Series(random.random(ROWS), dtype=pl.Float32),
            "whole": random.integers(0, 101, ROWS),
            "top": pick([124, 125, 127, None], pl.Int8),
            "few": pick([1, 2, 4, None], pl.UInt8).shuffle(seed + 2),
            "bottom": pick([-128, -127, -125], pl.Int8).shuffle(seed + 1),
            "late": np.where(np.arange(ROWS) < 100, 3, random.integers(2, 5, ROWS)),
            "huge": random.integers(0, 3, ROWS) + 2**62,
            "skewed": np.where(random.random(ROWS) < 0.2, 0.5, skewed),
            "class": random.integers(0, (3, 2, 9)[seed % 3], ROWS),
        }
    )


def saved(frame, folder):
    """Arrow's statistics leave NaN out, which tempts the engine to do so too."""
    pq.write_table(frame.to_arrow(), folder / "rows.parquet", row_group_size=150)
    return folder / "rows.parquet"


def tallied(counts):
    """For each attribute, the (bin or value, class) counts."""
    found = {}
    for (attribute,), cells in zip(counts.subsets, counts.cells, strict=True):
        labels = counts.classes.values.gather(cells.classes)
        found[attribute.name] = (
            attribute.edges,
            sorted(zip(cells.values, labels, cells.counts, strict=True)),
        )
    return found


@pytest.mark.parametrize("seed", range(6))
def test_counts_equal_the_reference(seed, tmp_path, as_if_large):
    frame, binning = awkward(seed), ("quantile", "auto", "width")[seed // 2]
    if seed % 2:  # a row with no class holds the extremes
        stray = {"even0": 5.0, "even1": -40.0, "late": 6}
        frame = pl.concat([frame, pl.DataFrame([stray])], how="diagonal_relaxed")
    table = rsql.table(saved(frame, tmp_path), "class", binning=binning)
    frame = frame.drop_nulls("class")
    counts = table.counts().rows_by_key("attribute", named=True)
    for column in frame.drop("class"):
        values = column.to_list()
        edges = reference.edges_of(values, binning=binning)
        assert table.edges.get(column.name) == edges

        def key(cell, edges=edges):
            if cell["value"] is None:
                return None
            return int(cell["value"]) if edges is None else [-math.inf, *edges].index(cell["low"])

        found = {(key(cell), cell["class"]): cell["count"] for cell in counts[column.name]}
        assert found == Counter(zip(reference.encode(values, edges), frame["class"], strict=True))


@pytest.mark.cases(quick=2, longer=2)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("binning", ["auto", "quantile"])
def test_each_folds_counts_are_those_of_the_other_rows(seed, binning, tmp_path, monkeypatch):
    frame = awkward(seed).with_row_index("id")
    with monkeypatch.context() as patch:
        patch.setattr("rsql.limits.HELD_ROWS", 150)
        patch.setattr("rsql.engine.encoder.FEW_VALUES", 10)
        patch.setattr(quantiles, "ROUND_CELLS", 2 ** (7 + 3 * seed))
        dataset = rsql.table(saved(frame, tmp_path), "class", binning=binning)._dataset
        validation = CrossValidation(dataset, *folded(dataset, 3, seed))
        found = [tallied(each.counts) for each in (validation.dataset, *validation.training_sets())]
        rows = validation.backend.sample([dataset.source.by_name["id"]], 0, 10**6)
    folds = rows.folds[rows.values(dataset.source.by_name["id"]).arg_sort()]
    for fold, counts in enumerate(found, -1):
        others = rsql.table(frame.filter(folds != fold).drop("id"), "class", binning=binning)
        assert counts == tallied(others._dataset.counts)


@pytest.mark.parametrize("values", [[0.25, 0.25], [0.22, 0.28], [-5.0, 7.05], [0.3, math.inf]])
def test_nan_is_missing_when_even_edges_meet_other_rows(values, tmp_path, as_if_large):
    x = np.append(np.linspace(0, 1, 101), [math.nan] * 9)
    labels = np.where(np.isnan(x), "gap", np.where(x < 0.3, "low", "high"))
    model = rsql.table(pl.DataFrame({"x": x, "class": labels}), "class").fit(
        classifier="likelihood", selection="all"
    )
    wanted = ["low" if value < 0.3 else "high" for value in values] + ["gap"]
    path = saved(pl.DataFrame({"x": [*values, math.nan] * 10, "class": wanted * 10}), tmp_path)
    assert pl.DataFrame(model.predict(path))["prediction"].to_list() == wanted * 10
    given = rsql.table(path, "class", edges={"x": [0.1, 0.2, 0.3, 0.4]})
    assert (given.columns()["n_missing"].item(), given.dependency()) == (10, 1)


@pytest.mark.parametrize("runner", [runners.from_a_file, runners.in_duckdb])
def test_a_fraction_between_trained_integers_is_unseen(runner, tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3, 3, 3, 3] * 5, "class": list("abcccc") * 5})
    model = rsql.table(frame, "class").fit(classifier="likelihood", selection="all")
    assert runner(model, pl.DataFrame({"x": [1.0, 1.2, 1.9, 2.0]}), tmp_path) == list("accb")
    narrow = pl.DataFrame({"x": pl.Series([-128, 0, 1, 2, 127, None], dtype=pl.Int8)})
    assert runner(model, narrow, tmp_path) == list("ccabcc")


@pytest.mark.cases(quick=1)
def test_validating_first_changes_nothing(either_size):
    frame = awkward(0).with_columns(
        pl.when(pl.col("whole") > 5).then("class").alias("class"),
        id=pl.int_range(ROWS),
        name=pl.int_range(ROWS).cast(pl.String),
    )
    counted, fresh = (rsql.table(frame, "class") for _ in range(2))
    counted.counts()
    after, before = (
        each.cross_validate(classifier="likelihood", folds=3).confusion for each in (counted, fresh)
    )
    assert after.equals(before)
    assert fresh.counts().equals(counted.counts())
    assert fresh.columns().equals(counted.columns())
    assert fresh.columns().filter(kind="left_out")["attribute"].to_list() == ["id", "name"]


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (-1e9, 1e-3), (0, 1e-200), (1e15, 8)])
def test_a_cell_lookup_bins_as_a_search_does(shift, scale, as_if_large, tmp_path, queries):
    edges = np.unique(shift + scale * np.random.default_rng(0).uniform(1, 9, 20).cumsum())
    beside = [np.nextafter(edges, side) for side in (-np.inf, np.inf)]
    for name, odd in (("inside", [np.nan]), ("beyond", [np.inf, -np.inf, 1e308, -1e308])):
        values = pl.Series("x", np.hstack([edges, *beside, odd])).extend_constant(None, 1)
        frame = values.to_frame().with_columns(y=pl.int_range(pl.len()) % 2)
        frame.write_parquet(path := tmp_path / f"{name}.parquet")
        counts = rsql.table(path, "y", edges={"x": edges.tolist()}).counts()
        lows = np.append(-np.inf, edges)[
            np.searchsorted(edges, values.drop_nans().drop_nulls(), "right")
        ]
        wanted = dict(zip(*np.unique(lows, return_counts=True), strict=True))
        found = dict(counts.group_by("low").agg(pl.sum("count")).rows())
        assert found == wanted | {None: len(values) - len(lows)}
    assert any("GREATEST" in query for query in queries())


@pytest.mark.parametrize(
    ("dtype", "edges", "is_looked_up"),
    [
        (pl.Int8, [-128, -100.5, -100.25, -99, -40], True),
        (pl.UInt8, [-3, 0, 0.5, 7], True),
        (pl.Int8, [100, 126, 127, 130.5], True),
        (pl.Int64, [-2, -1, 0, 1, 2], True),
        (pl.UInt32, [-1.5, 2, 3], True),
        (pl.UInt64, [-1.5, 2, 3], False),
        (pl.Int64, [2**52 - 9, 2**52 - 8, 2**52 - 1], True),
        (pl.Int64, [2**60, 2**60 + 256, 2**60 + 512], False),
    ],
)
def test_an_integer_lookup_bins_as_a_search_does(dtype, edges, is_looked_up, tmp_path, queries):
    least, most = pl.select(a=dtype.min(), b=dtype.max()).row(0)
    near = [math.floor(edge) + step for edge in edges for step in (-2, -1, 0, 1, 2)]
    numbers = [least, most, *(each for each in near if least <= each <= most)]
    bins = np.searchsorted(np.array(edges, float), np.array(numbers, float), "right")
    classes = [*map("bin {}".format, bins), "missing"]
    frame = pl.DataFrame({"x": pl.Series([*numbers, None], dtype=dtype), "y": classes})
    frame.write_parquet(path := tmp_path / "whole.parquet")
    table = rsql.table(pl.concat([frame] * 30), "y", edges={"x": edges})
    model = table.fit(classifier="bayes", selection="all")
    assert model.predict(path).pl()["prediction"].to_list() == classes
    assert any("LEAST(GREATEST(rsql_value_0," in query for query in queries()) == is_looked_up


@pytest.mark.cases(quick=2, longer=2)
@pytest.mark.parametrize("target", ["two", "number"])
@pytest.mark.parametrize("kind", ["relation", "query", "frame"])
@pytest.mark.full
def test_no_order_of_calls_changes_an_answer(kind, target, as_if_large, monkeypatch):
    monkeypatch.setattr("rsql.limits.ADDITIVE_ROWS", 300)
    frame, connection = planted(2, 900, target).select("x", "shop", "class"), duckdb.connect()
    source = {
        "relation": connection.from_arrow(frame.to_arrow()),
        "query": frame.lazy().filter(pl.col("shop") != ""),
        "frame": frame,
    }[kind]
    calls = [
        lambda table: table.fit_additive().terms()["contribution"].to_list(),
        lambda table: table.importance()["information"].to_list(),
        lambda table: [table.cross_validate(classifier="additive", folds=2).explained],
    ]
    forwards, backwards = (rsql.table(source, "class") for _ in range(2))
    found = [call(backwards) for call in reversed(calls)]
    for call, wanted in zip(calls, reversed(found), strict=True):
        assert call(forwards) == pytest.approx(wanted, abs=1e-7)
