"""The reference answers for paper 2."""

import pytest

import rsql
from tests import reference
from tests.tables import data, expected


def rows_of(case):
    frame = data(case["file"])[: case.get("first_rows")]
    return frame.drop_nulls() if case.get("complete_rows_only") else frame


def check_searches(table, case, **options):
    assert table.dependency(similarity=options.get("similarity")) == pytest.approx(
        case["dependency"], abs=1e-9
    )
    assert table.core(**options) == case["core"]
    shortest = table.shortest_reduct(**options)
    assert (len(shortest.attributes), shortest.optimal) == (case["shortest_size"], True)
    assert shortest.dependency == pytest.approx(case["dependency"], abs=1e-9)
    short = table.all_reducts(max_size=case["shortest_size"], **options)
    assert (len(short), short.complete) == (case["shortest_count"], True)
    assert short[0].attributes == shortest.attributes
    if "shortest" in case:
        assert sorted(each.attributes for each in short) == sorted(case["shortest"])
    if "reduct_count" in case:
        every = table.all_reducts(**options)
        assert (len(every), every.complete) == (case["reduct_count"], True)
    return shortest


@pytest.mark.cases(longer=6)
@pytest.mark.parametrize("size", ["held", pytest.param("as_if_large", marks=pytest.mark.full)])
@pytest.mark.parametrize("case", expected("reducts"))
def test_rsreduct_h_and_dependency(case, size, request):
    if size != "held":
        request.getfixturevalue(size)
    table = rsql.table(rows_of(case), "class", bins=case["bins"], binning="width")
    assert table.dependency() == pytest.approx(case["dependency"], abs=1e-9)
    for heuristic, attributes in case.get("rsreduct", {}).items():
        found = table.reduct(heuristic=int(heuristic), preserve=case["preserve"])
        assert found.attributes == attributes
        assert found.dependency == pytest.approx(case["dependency"], abs=1e-9)
    if "h" in case:
        h = {
            name: value for name, value in table.measures().select("attribute", "h").rows() if value
        }
        assert h == pytest.approx(case["h"], abs=1e-9)


@pytest.mark.cases(quick=7)
@pytest.mark.parametrize("case", expected("reducts"))
def test_core_shortest_and_all(case):
    table = rsql.table(rows_of(case), "class", bins=case["bins"], binning="width")
    shortest = check_searches(table, case, preserve=case["preserve"])
    checker = reference.Table(rows_of(case), bins=case["bins"], binning="width")
    assert checker.is_reduct(shortest.attributes, case["preserve"])


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("case", expected("similarity"))
def test_similarity(case):
    table = rsql.table(rows_of(case), "class", binning="width")
    check_searches(table, case, similarity=case["similarity"])
