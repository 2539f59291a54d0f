"""Seeded property tests of counting and significance, against the reference."""

import math
from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.papers.significance.scores import mean_deviation
from tests import reference
from tests.tables import alternating, messy, one_odd_row


@pytest.mark.cases(quick=6, longer=10)
@pytest.mark.parametrize("binning", ["auto", "width", "quantile"])
@pytest.mark.parametrize("seed", range(4))
def test_edges_counts_and_scores(seed, binning, route):
    frame, bins = messy(seed), (10, 3, 7, 12)[seed]
    table = rsql.table(frame, "class", binning=binning, bins=bins)
    wanted = reference.Table(frame, binning=binning, bins=bins)
    assert table.n_rows == len(wanted.labels)
    assert table.edges == {name: edges for name, edges in wanted.edges.items() if edges is not None}
    counts = table.counts()
    for missing in ("value", "ignore"):
        for name, *scores in table.significance(missing=missing).scores[:, :4].rows():
            cells = list(zip(wanted.columns[name], wanted.labels, strict=True))
            assert sorted(counts.filter(attribute=name)["count"]) == sorted(Counter(cells).values())
            kept = [cell for cell in cells if missing == "value" or cell[0] is not None]
            assert scores == pytest.approx(
                reference.significance(*zip(*kept, strict=True)), abs=1e-12
            )


@pytest.mark.cases(quick=2, longer=2)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.full
def test_weights_equal_repeated_rows(seed, route):
    frame = messy(seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(frame))
    weighted = rsql.table(frame.with_columns(w=weights), "class", weight="w")
    repeated = rsql.table(frame[np.repeat(np.arange(len(frame)), weights)], "class")
    assert weighted.counts().equals(repeated.counts())
    assert weighted.reduct() == repeated.reduct()
    assert weighted.approximations(["word"]).equals(repeated.approximations(["word"]))
    assert weighted.notes == repeated.notes


def test_adjusted_subtracts_the_mean_over_all_shuffles():
    values, labels = list("xxxyyzz"), list("aaabbca")
    shuffles = [reference.significance(values, each)[0] for each in set(permutations(labels))]
    mean, actual = sum(shuffles) / len(shuffles), reference.significance(values, labels)[0]
    scores = rsql.table(pl.DataFrame({"v": values, "class": labels}), "class").significance().scores
    assert scores["adjusted"][0] == pytest.approx((actual - mean) / (1 - mean), abs=1e-12)


@pytest.mark.parametrize(
    ("n", "t", "c"), [(200, 70, 90), (10**9, 40, 3 * 10**8), (10**12, 7, 10**11)]
)
def test_chance_keeps_its_digits_on_huge_tables(n, t, c):
    centre = Fraction(t * c, n)
    exact = sum(
        abs(m - centre) * math.comb(c, m) * math.comb(n - c, t - m) for m in range(t + 1)
    ) / math.comb(n, t)
    m = math.floor(centre) + 1
    found = mean_deviation(*(np.array([float(each)]) for each in (n, t, c, m, m - centre)))
    assert found[0] == pytest.approx(float(exact), rel=1e-12)


def test_support_sets_compare_exactly_past_64_bits():
    big = 10**15
    frame = pl.DataFrame({"x": list("ppqq"), "class": list("abab"), "w": [big + 1, big, big, big]})
    found = rsql.table(frame, "class", weight="w").significance().support_sets
    assert found.select("value", "class").rows() == [("p", "a"), ("q", "b")]


def test_ties_go_to_the_earlier_column_and_the_top_is_always_selected():
    column = [0, 0, 1, 1] * 10
    found = rsql.table(alternating(z=column, a=column), "class").significance()
    assert found.scores["attribute"].to_list() == ["z", "a"]
    assert found.selected == ["z"]


def test_adjusted_puts_signal_above_a_random_postcode():
    random = np.random.default_rng(0)
    frame = alternating(
        400,
        postcode=random.integers(0, 200, 400).astype(str),
        signal=(np.arange(400) % 2) ^ (random.random(400) < 0.38),
    )
    table = rsql.table(frame, "class")
    assert table.significance().scores["attribute"][0] == "postcode"
    assert any("'postcode'" in note and "chance" in note for note in table.notes)
    assert table.significance(rank_by="adjusted").selected == ["signal"]


@pytest.mark.parametrize("seed", range(2))
def test_a_pair_scores_as_its_combined_labels(seed, route):
    frame = messy(seed)
    wanted = reference.Table(frame)
    scores = rsql.table(frame, "class").significance(pairs=True).scores
    assert len(scores) == math.comb(len(wanted.names), 2)
    for first, second, score in scores[:, :3].rows():
        joined = list(zip(wanted.columns[first], wanted.columns[second], strict=True))
        assert score == pytest.approx(reference.significance(joined, wanted.labels)[0], abs=1e-12)


def test_wide_tables_pair_only_their_leading_attributes(monkeypatch):
    monkeypatch.setattr("rsql.limits.PAIRED_ATTRIBUTES", 3)
    found = rsql.table(messy(0), "class").significance(pairs=True)
    assert len(found.scores) == 3
    assert "3 leading attributes of 8" in found.notes[0]


def test_knowledge():
    labels = ["low"] * 20 + ["twin", "other twin"] * 20 + ["high"] * 20
    size = [*range(20), *np.repeat(range(40, 60), 2), *range(81, 101)]
    colour = ["red"] * 20 + ["green"] * 40 + ["blue"] * 20
    found = rsql.table(
        pl.DataFrame({"size": size, "colour": colour, "class": labels}), "class"
    ).significance(rank_by="adjusted")
    everything = rsql.table(pl.DataFrame({"size": size, "class": labels}), "class").significance()
    assert dict(everything.rules()[:, :2].rows())["twin"] == "40 <= size < 60"
    assert dict(everything.rules()[:, :2].rows())["low"] == "size < 20"
    assert "colour is red" in dict(found.rules()[:, :2].rows())["low"]
    assert found.confusable_classes().rows() == [("other twin", "twin", 1.0)]
    twins = pl.DataFrame({"a": colour, "b": [name.upper() for name in colour], "class": labels})
    assert rsql.table(twins, "class").significance().similar_attributes().rows() == [
        ("a", "b", 1.0)
    ]


def test_a_score_that_rests_on_one_row_is_pointed_at():
    notes = rsql.table(one_odd_row(), "class").significance(rank_by="adjusted").notes
    assert [note[:6] for note in notes if "rests on one row" in note] == ["'rare'"]
    assert rsql.table(one_odd_row(), "class", exclude="rare").significance().notes == []
