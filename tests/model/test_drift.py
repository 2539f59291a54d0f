import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests.tables import ROOT, additive, in_full, loan_model, loan_table, planted


def psi(before, after):
    """Of two lists of groups."""
    old, new = Counter(before), Counter(after)
    shares = [((old[g] or 0.5) / len(before), (new[g] or 0.5) / len(after)) for g in old | new]
    return sum((q - p) * math.log(q / p) for p, q in shares)


def test_each_index_by_hand():
    random = np.random.default_rng(0)
    x = np.append(random.permutation(np.arange(1000) % 20), [-9] * 100)
    word = random.permutation(["p"] * 600 + ["q"] * 490 + ["r"] * 5 + ["s"] * 5)
    y = (x > 9) * 2 + (word == "p") * 2 + random.logistic(size=1100) > 2
    frame = pl.DataFrame({"x": x, "word": word, "y": y})
    model = rsql.table(frame, "y", special_values={"x": -9}).fit_additive(interactions=0)
    later = pl.DataFrame({"x": [None, -9, 3, 4, 25] * 40, "word": ["p", "r", "s", "new"] * 50})

    def groups(rows):
        """25 is above the range. The rare words have moved alike, and so count together."""
        numbers = [x if x in (None, -9, 25) else x // 2 for x in rows["x"]]
        return numbers, [{"r": "rare", "s": "rare"}.get(word, word) for word in rows["word"]]

    wanted = dict(zip(("x", "word"), map(psi, groups(frame), groups(later)), strict=True))
    cuts = model.to_frame().filter(pl.col("attribute").is_null(), role="share")["low"][1:]
    scores = [model.predict(f, likelihoods=True)[:, -1].to_numpy() for f in (frame, later)]
    deciles = [np.searchsorted(cuts, each).tolist() for each in scores]
    assert 5 <= len(set(deciles[0])) <= 10
    found = model.drift(later)
    assert dict(found.select("attribute", "psi").rows()) == pytest.approx(
        wanted | {None: psi(*deciles)}
    )
    assert found["psi"].is_sorted(descending=True)
    assert found.drop("psi").sort("attribute").rows() == [
        (None, "changed", None, None, None, 200),
        ("word", "changed", 0, 0.25, None, 200),
        ("x", "changed", 0.2, 0, 0.2, 200),
    ]


@pytest.mark.cases(quick=2)
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {"interactions": 1}),
        ("three", {"classifier": "bayes", "top": 2}),
        *in_full(("two", {"top": 3}), ("two", {"pairs": True, "top": 2})),
        *in_full(("three", {"classifier": "additive", "max_bins": 3, "error_costs": "balanced"})),
    ],
)
def test_the_training_rows_have_not_drifted(target, options, either_size):
    frame = planted(0, 500, target).with_columns(w=pl.int_range(500) % 3)
    model = rsql.table(frame, "class", exclude="truth", weight="w").fit(**options)
    found = rsql.Model.from_frame(model.to_frame()).drift(frame.drop("class"))
    assert found["attribute"].to_list() == [*model.attributes, None]
    assert (found["psi"].max(), set(found["verdict"])) == (0, {"stable"})


def test_with_many_classes_the_scores_groups_are_the_predictions():
    model, old, new = additive("three"), planted(0, 1500, "three"), planted(1, 300, "three")
    new = new.with_columns(pl.col("x").abs())
    wanted = psi(*(model.predict(each)["prediction"].to_list() for each in (old, new)))
    assert model.drift(new).filter(pl.col("attribute").is_null())["psi"].item() == pytest.approx(
        wanted
    )


def test_by_period_finds_the_planted_drift():
    model, rows = loan_model(), pl.concat(loan_table(24_000))
    rows = rows.with_columns(pl.when(pl.col("issued").dt.month() > 1).then("issued"))
    found = model.drift(rows, by="issued")
    assert found["issued"].is_sorted(nulls_last=True)
    moved = found.filter(pl.col("verdict") == "changed")
    assert str(moved["issued"].min()) == "2026-07-01"
    assert {"income", "debt_ratio"} <= set(moved["attribute"]) - {"age", "purpose"}
    for period in (None, moved["issued"][0]):
        is_own = pl.col("issued").eq_missing(period)
        assert_frame_equal(found.filter(is_own).drop("issued"), model.drift(rows.filter(is_own)))


def test_a_constant_model_has_only_a_score():
    model = rsql.table(planted(0, 60), "class").fit_additive(attributes=[])
    assert model.drift(planted(1, 9)).rows() == [(None, 0, "stable", None, None, None, 9)]


def test_what_cannot_be_measured(refused):
    old = rsql.load(ROOT / "tests/model/v1-bayes.json")
    with refused("version 1", "Fit it again"):
        old.drift(pl.DataFrame({name: [None] for name in old.attributes}))
    rows = loan_table()[0]
    with refused("no rows"):
        loan_model().drift(rows.clear())
    with refused("by='income'", "more than 1,000", "coarser"):
        loan_model().drift(rows, by="income")
    with refused("needs the column 'income'"):
        loan_model().drift(rows.drop("income"))


@pytest.mark.parametrize("options", [{"top": 1}, {"top": 3, "classifier": "bayes"}])
def test_the_training_shares_are_the_same_in_the_engine(options, request):
    def shares():
        model = rsql.table(planted(0, 500, "two").lazy(), "class", exclude="truth").fit(**options)
        return model.to_frame().filter(role="share")

    held = shares()
    request.getfixturevalue("as_if_large")
    assert_frame_equal(shares(), held)


@pytest.mark.parametrize("classifier", ["likelihood", "additive"])
def test_many_given_bins_that_training_left_empty_are_one_group(classifier):
    frame = pl.DataFrame({"x": [-1.0, -2.0] * 20, "class": [0, 1] * 20})
    options = {"special_values": {"x": [-1, -2]}, "edges": {"x": list(range(15))}}
    model = rsql.table(frame, "class", **options).fit(classifier=classifier)
    assert model.drift(frame)["psi"].to_list() == [0, 0]
    moved = model.drift(pl.DataFrame({"x": np.arange(40.0)})).filter(attribute="x")
    # All 40 rows enter one group that had half a row, and leave two groups of 20.
    entered, left = (1 - 1 / 80) * np.log(80), (1 / 2 - 1 / 80) * np.log(40)
    assert moved["psi"].item() == pytest.approx(entered + 2 * left)
