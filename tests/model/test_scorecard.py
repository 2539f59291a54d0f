"""A score is the sum of the printed table, wherever it is worked out."""

import math
import pickle
from fractions import Fraction
from functools import cache

import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.tables import additive, in_full, loan_model, loan_table, planted


def holds(line, value):
    if value is None or value != value:
        return line["value"] is None
    if line["low"] is None:
        return line["value"] is not None and str(value).lower() in line["value"].split(", ")
    return line["low"] <= value < line["high"] or value == line["high"] == math.inf


def by_hand(card, row, reasons):
    """The score and its reasons, from the printed table alone."""
    score, shortfalls = card.base, []
    for (name,), own in card.table.group_by("attribute", maintain_order=True):
        lines = own.to_dicts()
        special = [x for x in lines if x["low"] is not None and x["low"] == x["high"] == row[name]]
        points = sum(x["points"] for x in special or (x for x in lines if holds(x, row[name])))
        mean = Fraction(sum(x["points"] * x["rows"] for x in lines), sum(own["rows"]))
        score += points
        shortfalls += [(mean - points, name)] if points < mean else []
    names = [name for _, name in sorted(shortfalls, key=lambda each: -each[0])]
    return (score, *[*names, *[None] * reasons][:reasons])


@cache
def card_and_rows(kind):
    if kind == "loans":
        card = loan_model().scorecard("no")
        edges = card.table.filter(attribute="debt_ratio")["low"][1:]
        ratios = pl.Series([None, math.nan, math.inf, -math.inf, *runners.around(edges)])
        rows = loan_table()[1][:60]
        return card, rows.with_columns(debt_ratio=ratios.extend(rows["debt_ratio"])[:60])
    # Three attributes with the same table, so that reasons tie.
    bits = pl.DataFrame(
        [[i & 1, str(i >> 1 & 1), i > 3] for i in range(8)], ["c", "it's", "a"], orient="row"
    )
    risks = [40 + 50 * i.bit_count() for i in range(8)]
    bad = np.concatenate([np.arange(230) < risk for risk in risks])
    frame = bits[np.repeat(np.arange(8), 230)].with_columns(bad=bad)
    names = [] if kind == "constant" else None
    model = rsql.table(frame, "bad").fit_additive(interactions=0, attributes=names)
    return model.scorecard(False, pdo=5), bits


KINDS = ("loans", "ties", "constant")


def test_points_rates_and_weights_of_evidence():
    model, training = loan_model(), loan_table(12_000)[0]
    card, factor = model.scorecard("no", points=500, odds=20, pdo=40), 40 / math.log(2)
    adds = {(a, v): x for _, (a,), (v,), c, x, *_ in model.terms().rows() if c == "yes"}
    constant = model.explain(training[:1])["contribution"][-1]
    assert card.base == round(500 + factor * (-constant - math.log(20)))
    bads = (training["defaulted"] == "yes").to_numpy()
    for (name,), own in card.table.group_by("attribute"):
        values, extra = training[name].to_list(), 0.5 * len(own)
        for line in own.to_dicts():
            is_special = line["low"] is not None and line["low"] == line["high"]
            inside = np.array(
                [
                    v == line["low"] if is_special else v not in (-9, -8) and holds(line, v)
                    for v in values
                ]
            )
            bad, good = (inside & bads).sum(), (inside & ~bads).sum()
            shares = (good + 0.5) / ((~bads).sum() + extra), (bad + 0.5) / (bads.sum() + extra)
            assert line["points"] == round(-factor * adds[name, line["value"]])
            assert (line["rows"], line["bad_rate"], line["woe"]) == pytest.approx(
                (good + bad, bad / (good + bad), math.log(shares[0] / shares[1]))
            )
    chances = model.predict(training, probabilities=True)["probability_no"].to_numpy()
    exact = 500 + factor * np.log(chances / (1 - chances) / 20)
    assert np.abs(card.score(training)["score"] - exact).max() <= (len(model.attributes) + 1) / 2
    assert sorted(model.scorecard("yes", pdo=40).table["points"]) == sorted(-card.table["points"])


def test_rates_are_weighted():
    frame = pl.DataFrame({"x": list("aaaabbbb") * 200, "y": list("nnnynyyy") * 200})
    frame = frame.with_columns(w=(pl.col("y") == "n") * 2.0 + 1)
    table = rsql.table(frame, "y").fit_additive(sample_weight="w").scorecard("n").table
    assert table.select("value", "rows", "bad_rate").rows() == [("b", 800, 0.5), ("a", 800, 0.1)]


@pytest.mark.parametrize("kind", KINDS)
def test_frames_files_and_expressions(kind, tmp_path):
    card, rows = card_and_rows(kind)
    wanted = [by_hand(card, row, 4) for row in rows.to_dicts()]
    if kind == "ties":
        assert card.table["points"].n_unique() == 2
        assert wanted[-1][1:] == (*card.table["attribute"].unique(maintain_order=True), None)
    rows.write_parquet(tmp_path / "rows.parquet")
    for scored in (
        card.score(rows, reasons=4),
        pickle.loads(pickle.dumps(card)).score(rows.lazy(), reasons=4).collect(),
        card.score(tmp_path / "rows.parquet", reasons=4).pl(),
        rows.with_columns(card.to_polars(reasons=4)),
    ):
        assert scored.columns[-5:] == ["score", *(f"reason_{rank}" for rank in range(1, 5))]
        assert scored.dtypes[-5:] == [pl.Int64, *[pl.String] * 4]
        assert scored[:, rows.width :].rows() == wanted
    assert rows.select(card.to_polars(output="p"))["p"].to_list() == [each[0] for each in wanted]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "dialect",
    ["duckdb", "sqlite", *in_full("postgres", "mysql", "clickhouse", "trino", "bigquery")],
)
def test_sql(dialect, kind):
    card, rows = card_and_rows(kind)
    query = card.to_sql(runners.QUALIFIED, dialect=dialect, reasons=4)
    found = getattr(runners, f"{dialect}_rows")(query, rows)
    assert [row[-5:] for row in found] == [by_hand(card, row, 4) for row in rows.to_dicts()]


def test_a_saved_model_gives_the_same_card(tmp_path):
    loan_model().save(tmp_path / "m.json")
    shuffled = loan_model().to_frame().sample(fraction=1, shuffle=True, seed=0)
    for model in (rsql.load(tmp_path / "m.json"), rsql.Model.from_frame(shuffled)):
        assert model == loan_model()
        assert model.scorecard("no").table.equals(loan_model().scorecard("no").table)


def test_what_has_no_scorecard(refused):
    for model, words in (
        (additive("three"), ("3 classes", "two classes")),
        (additive("number"), ("a number", "two classes")),
        (additive("two"), ("interactions=0",)),
        (rsql.table(planted(0, 60), "class").fit(classifier="bayes"), ("bayes", "fit_additive")),
    ):
        with refused(*words):
            model.scorecard("no")
    with refused("good: there is no class 'paid'", "'no', 'yes'"):
        loan_model().scorecard("paid")
    with refused("pdo must be"):
        loan_model().scorecard("no", pdo=0)
    with refused("already a column 'score'", "output"):
        loan_model().scorecard("no").score(loan_table()[1].with_columns(score=1))
