"""Every search against brute force, on tables that are often inconsistent."""

import _thread
import math
import threading
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import rsql
from benchmarks import workloads
from tests import reference
from tests.tables import data_path, messy, needs_shared, tiny

PRESERVED = ["positive_region", "pairs"]


def check_searches(table, wanted, seed, **options):
    reducts = wanted.reducts(**options)
    every = table.all_reducts(**options)
    assert ([each.attributes for each in every], every.complete) == (reducts, True)
    assert table.core(**options) == [n for n in wanted.names if all(n in each for each in reducts)]
    assert table.shortest_reduct(**options).attributes == reducts[0]
    costs = dict(
        zip(wanted.names, np.random.default_rng(seed).integers(0, 4, 9).tolist(), strict=False)
    )
    cheapest = min(
        reducts, key=lambda r: (sum(map(costs.get, r)), list(map(wanted.names.index, r)))
    )
    assert table.shortest_reduct(attribute_costs=costs, **options).attributes == cheapest
    assert table.reduct(heuristic=seed % 3 + 1, **options).attributes in reducts
    fitness = f"f{seed % 3 + 1}"
    evolved = table.evolve_reducts(
        fitness=fitness, population=12, elite=4, evaluations=40, **options
    )
    assert len({len(each.attributes) for each in evolved}) == 1
    assert all(each.attributes in reducts for each in evolved)


@pytest.mark.cases(quick=25)
@pytest.mark.parametrize("preserve", PRESERVED)
@pytest.mark.parametrize("seed", range(60))
def test_searches_in_memory(seed, preserve):
    check_searches(
        rsql.table(tiny(seed), "class"), reference.Table(tiny(seed)), seed, preserve=preserve
    )


@pytest.mark.cases(quick=1, longer=3)
@pytest.mark.parametrize("preserve", PRESERVED)
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.full) for s in range(3, 30))]
)
@pytest.mark.full
def test_searches_by_checking_and_refining(seed, preserve, in_engine_only, queries):
    check_searches(
        rsql.table(tiny(seed), "class"), reference.Table(tiny(seed)), seed, preserve=preserve
    )
    assert any("compared" in query for query in queries())


@pytest.mark.cases(quick=1, longer=4)
@pytest.mark.parametrize("preserve", PRESERVED)
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.full) for s in range(2, 8))]
)
@pytest.mark.full
def test_searches_with_similarity(seed, preserve, route):
    frame = messy(seed, 45).select("count", "level", "skewed", "spiky", "flag", "class")
    table, wanted = rsql.table(frame, "class"), reference.Table(frame)
    similarity = (0.8, 0.5, 0.95, 1, 0, 0.7, 0.9, 0.6)[seed]
    check_searches(table, wanted, seed, preserve=preserve, similarity=similarity)
    opposed = wanted.opposed(similarity)
    for names in (["level"], ["count", "skewed", "flag"], wanted.names):
        unsure = {row for pair, apart in opposed.items() if apart.isdisjoint(names) for row in pair}
        assert table.dependency(names, similarity=similarity) == pytest.approx(
            1 - len(unsure) / table.n_rows
        )


@pytest.mark.full
def test_similarity_joins_on_a_grid_and_agrees_with_all_pairs(queries):
    points = np.random.default_rng(0).random((3000, 3)).round(2)
    labels = points.sum(axis=1) > 1.5
    table = rsql.table(pl.DataFrame(points).with_columns(label=labels), "label")
    alike = (np.abs(points[:, None] - points) <= 0.05 + 1e-9).all(axis=2)
    assert (
        table.dependency(similarity=0.95)
        == 1 - (alike & (labels[:, None] != labels)).any(axis=1).mean()
    )
    assert "RANGE(0, 27)" in queries()[-1]


@pytest.mark.cases(quick=4, longer=4)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.full
def test_regions_and_rules(seed, route):
    frame = tiny(seed)
    table, wanted = rsql.table(frame, "class"), reference.Table(frame)
    for names in ([], wanted.names[:2], wanted.names):
        blocks = wanted.blocks(names).values()
        assert table.dependency(names) == wanted.dependency(names)
        assert sorted(table.partition(names)["rows"]) == sorted(map(len, blocks))
        assert reference.Table(frame).dependency(names) * len(frame) == pytest.approx(
            len(table.positive_region(names))
        )
        for label, lower, upper, boundary in table.approximations(names).rows():
            assert lower == sum(len(block) for block in blocks if set(block) == {label})
            assert (
                upper == sum(len(block) for block in blocks if label in block) == lower + boundary
            )
    reduct = table.reduct()
    rules = reduct.rules()
    cells = [
        (*(None if value is None else str(value) for value in key), label, m, m / len(block))
        for key, block in wanted.blocks(reduct.attributes).items()
        for label, m in Counter(block).items()
    ]
    assert Counter(rules.rows()) == Counter(cells)
    assert rules["support"].is_sorted(descending=True)
    assert reduct.rules(max_rules=2).equals(rules[:2])


def test_costs_steer_heuristic_3():
    frame = pl.DataFrame({"dear": [0, 1] * 5, "cheap": [0, 1] * 5, "class": [0, 1] * 5})
    table = rsql.table(frame, "class")
    assert table.reduct(heuristic=3).attributes == ["dear"]
    assert table.reduct(heuristic=3, attribute_costs={"dear": 9}).attributes == ["cheap"]
    assert table.measures(attribute_costs={"dear": 9})["cost_gain"].to_list() == pytest.approx(
        [10**-0.1, 2**-0.1]
    )
    assert table.measures(attribute_costs={"dear": 4}, cost_measure="schlimmer_tan")[
        "cost_gain"
    ].to_list() == [0.25, 1]


@pytest.mark.full
def test_an_empty_positive_region_points_to_the_approximate_reduct(route):
    frame = pl.DataFrame({"x": [0] * 20 + [1] * 20, "class": [0] * 18 + [1] * 20 + [0] * 2})
    table = rsql.table(frame, "class")
    assert table.reduct().attributes == []
    assert "approximate reduct" in table.reduct().notes[0]
    assert table.analyze(folds=2).approximate is None
    found = table.analyze(folds=2, approximate=True)
    assert (found.approximate.attributes, "is empty" in found.why_approximate) == (["x"], True)


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("place", [0, 1_234_567, 1_999_999])
def test_one_row_among_millions_makes_an_attribute_necessary(place, tmp_path):
    random = np.random.default_rng(0)
    a, b, noise = random.integers(0, 4, (3, 2_000_000), np.int8)
    rare = np.zeros_like(a)
    rare[place] = 1
    pl.DataFrame(
        {"a": a, "noise": noise, "rare": rare, "b": b, "class": (a + b + rare) % 2}
    ).write_parquet(tmp_path / "t.parquet")
    table = rsql.table(tmp_path / "t.parquet", "class")
    assert (
        table.reduct().attributes
        == table.core()
        == table.shortest_reduct().attributes
        == ["a", "rare", "b"]
    )


def hard_table():
    cells = np.random.default_rng(0).integers(0, 3, (1500, 61))
    return rsql.table(pl.DataFrame(cells), "column_60")


@pytest.mark.full
def test_limits_return_what_was_found():
    table = hard_table()
    checker = reference.Table(
        pl.DataFrame(np.random.default_rng(0).integers(0, 3, (1500, 61))), "column_60"
    )
    capped, hurried = table.all_reducts(max_reducts=3), table.all_reducts(time_limit=0)
    assert (len(capped), capped.complete, hurried.complete) == (3, False, False)
    assert "max_reducts=3" in capped.notes[0]
    shortest = table.shortest_reduct(time_limit=0.2)
    assert shortest.optimal is False
    assert all(checker.is_reduct(each.attributes) for each in (*capped, *hurried, shortest))
    assert capped.frequencies["count"].sum() == sum(len(each.attributes) for each in capped)


def test_exactly_max_reducts_is_still_complete():
    count = len(reference.Table(tiny(7)).reducts())
    assert rsql.table(tiny(7), "class").all_reducts(max_reducts=count).complete


def test_countless_ties_do_not_stop_the_proof():
    twins = np.repeat(np.eye(31, 30, dtype=int), 2, axis=1)
    found = rsql.table(
        pl.DataFrame(twins).with_columns(label=np.arange(31) == 30), "label"
    ).shortest_reduct()
    assert (found.attributes, found.optimal) == ([f"column_{2 * i}" for i in range(30)], True)


@pytest.mark.cases(quick=2)
@pytest.mark.parametrize(
    ("search", "options"),
    [
        ("all_reducts", {"max_reducts": 10**9, "time_limit": None}),
        ("shortest_reduct", {"time_limit": None}),
        ("evolve_reducts", {"evaluations": 10**9}),
    ],
)
@pytest.mark.full
def test_ctrl_c_stops_an_endless_search_and_the_table_stays_usable(search, options, either_size):
    table = hard_table()
    before = table.significance().selected
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(table, search)(**options)
    assert table.significance().selected == before
    assert table.dependency() == 1


@needs_shared
@pytest.mark.parametrize("fitness", ["f1", "f2", "f3"])
def test_umda_is_seeded_and_reaches_the_shortest(fitness):
    table = rsql.table(data_path("heart.csv"), "class", bins=None)
    found = table.evolve_reducts(fitness=fitness, preserve="pairs", seed=1)
    assert found == table.evolve_reducts(fitness=fitness, preserve="pairs", seed=1)
    assert all(each in list(table.all_reducts(max_size=3, preserve="pairs")) for each in found[:3])


@needs_shared
@pytest.mark.parametrize(
    ("file", "wanted"),
    [
        ("led24.csv", [f"segment_{i}" for i in range(1, 8)]),
        ("m_of_n.csv", [f"a{i:02}" for i in range(1, 12, 2)]),
    ],
)
@pytest.mark.full
def test_approximate_reduct_finds_the_true_attributes(file, wanted, either_size):
    assert rsql.table(data_path(file), "class").approximate_reduct().attributes == wanted


@pytest.mark.cases(quick=0, longer=1)
@pytest.mark.parametrize("rows", [100_000, pytest.param(2_000_000, marks=pytest.mark.full)])
def test_approximate_reduct_finds_the_planted_columns(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "FOLDER", tmp_path)
    assert (
        rsql.table(workloads.noisy(rows), "class").approximate_reduct().attributes
        == workloads.PLANTED
    )


def test_approximate_reduct_finds_a_pair_that_matters_only_together(either_size):
    cells = np.random.default_rng(0).integers(0, 2, (2000, 6))
    frame = pl.DataFrame(cells).with_columns(
        label=cells[:, 1] ^ cells[:, 4] ^ (np.arange(2000) % 20 == 0)
    )
    assert rsql.table(frame, "label").approximate_reduct().attributes == ["column_1", "column_4"]


@pytest.mark.cases(quick=5)
@pytest.mark.parametrize("keep", [[], ["flag", "word"]])
@pytest.mark.parametrize("seed", range(3))
def test_shortlist(seed, keep, either_size):
    wanted = reference.Table(messy(seed))
    q = {s: wanted.surprise(s) for size in (1, 2) for s in combinations(wanted.names, size)}
    q |= {pair[::-1]: value for pair, value in q.items()}
    chosen, gains = keep[:1] or [min(wanted.names, key=lambda name: q[name,])], []
    while len(chosen) < 6:
        gain = {a: min(q[s,] - q[s, a] for s in chosen) for a in wanted.names if a not in chosen}
        if len(chosen) >= len(keep) and max(gain.values()) <= 1e-12:
            break
        chosen.append(keep[len(chosen)] if len(chosen) < len(keep) else max(gain, key=gain.get))
        gains.append(gain[chosen[-1]])
    found = rsql.table(messy(seed), "class").shortlist(top=6, keep=keep)
    assert found["attribute"].to_list() == chosen
    assert found["gain"][1:].to_list() == pytest.approx(gains)
    for name, gain, other in found[1:].rows():
        alone = wanted.surprise(()) - q[name,]
        assert (other is not None) == (alone > 0 and gain <= 0.8 * alone)
        assert other is None or math.isclose(q[other,] - q[other, name], gain, abs_tol=1e-9)


def test_a_shortlist_stops_and_independent_columns_do_not_overlap():
    i = np.arange(400)
    frame = pl.DataFrame({"p": i % 2, "q": i // 2 % 2, "n": i // 4 % 5, "y": i % 4 == 3})
    found = rsql.table(frame, "y").shortlist().select("attribute", "overlaps_with")
    assert found.rows() == [("p", None), ("q", None)]
