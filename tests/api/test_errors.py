"""Bad input gives one RsqlError that names the cause and the remedy."""

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import CHURN, alternating, messy

FRAME = messy(0)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (CHURN.with_name("chrun.csv"), {}, ["No file matches", "Did you mean 'churn.csv'"]),
        ([], {}, ["empty"]),
        (42, {}, ["cannot read a int", "Give a path"]),
        (FRAME, {"target": "clas"}, ["'clas' is not a column", "Did you mean 'class'"]),
        (FRAME, {"target": "same"}, ["only one class", "another target"]),
        (FRAME.clear(), {}, ["empty", "labelled rows"]),
        (pl.DataFrame(), {}, ["empty", "labelled rows"]),
        (FRAME.select("class"), {}, ["No column is left", "include"]),
        (
            alternating(120, y=pl.int_range(120, eager=True).cast(pl.Date)),
            {"target": "y"},
            ["'y' has more than 50 distinct times", "categorical"],
        ),
        (
            alternating(2400, y=[f"{i % 1200}" for i in range(2400)]),
            {"target": "y"},
            ["'y' has 1,200", "1,000"],
        ),
        (alternating(x=pl.Series([2**63 + 1, 2**63] * 20, dtype=pl.UInt64)), {}, ["'x'", "Cast"]),
        (FRAME, {"bins": 1}, ["bins", "from 2"]),
        (FRAME, {"binning": "equal"}, ["binning='equal'", "'width'"]),
        (FRAME, {"exclude": ["wrod"]}, ["exclude", "Did you mean 'word'"]),
        (FRAME, {"numeric": "count", "categorical": "count"}, ["'count' cannot be"]),
        (FRAME, {"numeric": "word"}, ["w"]),
        (FRAME, {"edges": {"count": [float("nan")]}}, ["edges of 'count'", "finite"]),
        (FRAME, {"weight": "word"}, ["weight 'word'", "whole numbers"]),
        (alternating(x=[1, 2] * 20, w=[1] * 39 + [-1]), {"weight": "w"}, ["-1", "from 0 up"]),
        (alternating(x=[1, 2] * 20, w=[1.0] * 39 + [0.5]), {"weight": "w"}, ["0.5", "round"]),
        (
            alternating(x=[1, 2] * 20, w=[1] * 39 + [None]),
            {"weight": "w"},
            ["missing value", "fill"],
        ),
        (FRAME, {"memory_limit": "lots"}, ["memory_limit", "'4GB'"]),
        (FRAME, {"threads": 2, "connection": duckdb.connect()}, ["threads", "Set them there"]),
        ("evnts", {"connection": duckdb.connect()}, ["no table", "'evnts'"]),
        (CHURN, {"read_options": {"delimeter": ";"}}, ["Did you mean 'delimiter'"]),
        (FRAME, {"read_options": {"delimiter": ";"}}, ["for files"]),
    ],
)
def test_bad_tables(source, options, words, refused, either_size):
    with refused(*words):
        rsql.table(source, **{"target": "class", **options}).significance()


def test_many_numeric_classes_can_be_declared():
    frame = alternating(120, y=[i % 60 for i in range(120)])
    assert len(rsql.table(frame, "y", categorical="y").classes) == 60


@pytest.mark.parametrize(
    ("call", "options", "words"),
    [
        ("significance", {"missing": "drop"}, ["missing='drop'", "'ignore'"]),
        ("dependency", {"attributes": ["class"]}, ["not an attribute", "target"]),
        ("dependency", {"similarity": 1.5}, ["similarity", "from 0 to 1"]),
        ("reduct", {"similarity": -0.1}, ["similarity", "from 0 to 1"]),
        ("reduct", {"heuristic": 4}, ["heuristic=4", "1, 2, 3"]),
        ("reduct", {"preserve": "all"}, ["preserve", "'pairs'"]),
        ("reduct", {"h_sise": 2}, ["Did you mean 'h_size'"]),
        ("reduct", {"attribute_costs": {"word": 2}}, ["ignores costs", "heuristic=3"]),
        (
            "measures",
            {"attribute_costs": {"word": 0}, "cost_measure": "schlimmer_tan"},
            ["above 0"],
        ),
        ("shortest_reduct", {"attribute_costs": {"word": -1}}, ["'word'", "from 0 up"]),
        ("shortest_reduct", {"attribute_costs": {"wrod": 1}}, ["Did you mean 'word'"]),
        ("all_reducts", {"time_limit": -1}, ["time_limit"]),
        ("evolve_reducts", {"elite": 100}, ["elite", "0 to 99"]),
        ("approximate_reduct", {"min_gain": 2}, ["min_gain"]),
        ("shortlist", {"keep": ["nope"]}, ["keep", "'nope'"]),
        ("fit", {"top": 2, "attributes": ["word"]}, ["only one"]),
        ("fit", {"bias": {"c9": 1}}, ["no class 'c9'"]),
        ("fit", {"error_costs": {"c0": 5}}, ["(actual, predicted)"]),
        ("fit", {"error_costs": {("c0", "c1"): -5}}, ["from 0 up"]),
        ("fit", {"error_costs": np.eye(2)}, ["'balanced'"]),
        ("fit", {"bias": {"c0": 10**400}}, ["finite"]),
        ("fit_neighbors", {"k": 0}, ["k must"]),
        ("cross_validate", {"folds": 1}, ["folds"]),
        ("cross_validate", {"clasifier": "bayes"}, ["Did you mean 'classifier'"]),
        ("cross_validate", {"group_by": "flag"}, ["3 groups", "fewer folds"]),
    ],
)
def test_bad_options(call, options, words, refused):
    with refused(*words):
        getattr(rsql.table(FRAME, "class"), call)(**options)
