"""The reference answers for paper 1 and for our binning."""

import pytest

import rsql
from tests.tables import data, data_path, expected


@pytest.mark.cases(quick=3, longer=14)
@pytest.mark.parametrize("case", expected("significance"))
def test_scores_selection_and_model(case, either_size_in_full):
    table = rsql.table(data_path(case["file"]), "class", binning="width")
    found = table.significance(missing=case["missing"])
    rows = {
        row["attribute"]: row for row in found.scores.join(table.measures(), "attribute").to_dicts()
    }
    assert rows.keys() == case["attributes"].keys()
    for name, facts in case["attributes"].items():
        for fact, value in facts.items():
            actual = table.edges[name] if fact == "edges" else rows[name][fact]
            assert actual == pytest.approx(value, abs=1e-6 if fact == "adjusted" else 1e-9), (
                name,
                fact,
            )
    if case["missing"] == "value":
        assert set(table.edges) == {
            n for n, facts in case["attributes"].items() if "edges" in facts
        }
    assert found.selected == case["selected"]

    model = table.fit(classifier="likelihood", selection="paper", missing=case["missing"])
    assert (
        round(model.evaluate(data_path(case["file"])).error * table.n_rows)
        == case["training_errors"]
    )
    first = model.predict(data(case["file"])[:1], likelihoods=True).row(0, named=True)
    for label, likelihood in case["first_row_likelihoods"].items():
        assert first[f"likelihood_{label}"] == pytest.approx(likelihood, abs=1e-8)


@pytest.mark.cases(quick=1, longer=7)
@pytest.mark.parametrize("case", expected("extensions"))
@pytest.mark.full
def test_extensions(case, either_size_in_full):
    path = data_path(case["file"])
    table = rsql.table(path, "class")
    for found, wanted in (
        (table.edges, case["edges"]),
        (rsql.table(path, "class", binning="quantile").edges, case["quantile_edges"]),
    ):
        assert found == {name: pytest.approx(edges, abs=1e-9) for name, edges in wanted.items()}
    scores = dict(table.significance().scores.select("attribute", "significance").rows())
    assert scores == pytest.approx(case["significance"], abs=1e-9)
    wanted = case["shortlist"][: case["shortlist_length"]]
    assert table.shortlist(top=5)["attribute"].to_list() == wanted
    bayes = table.fit(classifier="bayes", selection="all")
    assert round(bayes.evaluate(path).error * table.n_rows) == case["shrunk_bayes_training_errors"]
