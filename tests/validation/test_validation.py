"""Cross-validation: stratified, seeded, and with nothing learnt from the test rows."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import rsql
from rsql.data.folds import folded
from tests.tables import alternating, messy


def folds_of(table, count, seed=0, group_by=None):
    """Each row's fold, by its `id`."""
    dataset = table._dataset
    backend, _ = folded(dataset.arranged(group_by, None), count, seed)
    id_column = dataset.source.by_name["id"]
    rows = backend.sample([id_column], 0, 10**6)
    return dict(zip(rows.values(id_column), rows.folds.tolist(), strict=True))


@pytest.mark.cases(quick=1, longer=4)
@pytest.mark.parametrize("binning", ["auto", "quantile", "mdl"])
@pytest.mark.parametrize("classifier", ["likelihood", "bayes"])
def test_each_fold_equals_a_fit_on_the_other_rows(classifier, binning, route):
    frame = messy(4, 150).drop_nulls("class").with_row_index("id")
    table = rsql.table(frame, "class", binning=binning, numeric="id")
    fold = pl.col("id").replace_strict(folds_of(table, 3))
    found = table.cross_validate(folds=3, selection="paper", classifier=classifier)
    for number, error in found.per_fold.select("fold", "error").rows():
        training = rsql.table(frame.filter(fold != number), "class", binning=binning, numeric="id")
        tested = training.fit(selection="paper", classifier=classifier).evaluate(
            frame.filter(fold == number)
        )
        assert error == tested.error
    assert len(found.per_fold) == 3


def test_folds_are_stratified_and_seeded(either_size):
    labels = ["common"] * 187 + ["rare"] * 10 + ["rarer"] * 3
    frame = pl.DataFrame({"id": range(200), "x": [1, 2] * 100, "class": labels})
    table = rsql.table(frame, "class", numeric="id")
    folds = folds_of(table, 5)
    spread = Counter((labels[row], fold) for row, fold in folds.items())
    assert {spread["rare", fold] for fold in range(5)} == {2}
    assert {spread["common", fold] for fold in range(5)} == {37, 38}
    assert (
        folds == folds_of(rsql.table(frame, "class", numeric="id"), 5) != folds_of(table, 5, seed=1)
    )
    assert any(
        "'rarer'" in note
        for note in table.cross_validate(classifier="likelihood", folds=5, selection="all").notes
    )


def test_groups_stay_together(either_size):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(120), 4)
    frame = pl.DataFrame(
        {
            "id": range(480),
            "patient": patient,
            "mark": patient.astype(str),
            "class": random.integers(0, 2, 120)[patient],
        }
    )
    table = rsql.table(frame, "class", include=["id", "mark"])
    folds = folds_of(table, 4, group_by="patient")
    assert all(len({folds[row] for row in range(4 * p, 4 * p + 4)}) == 1 for p in range(120))
    ungrouped = table.cross_validate(classifier="likelihood", folds=4, attributes="mark")
    assert ungrouped.known_subjects.error < 0.1
    assert (
        table.cross_validate(
            classifier="likelihood", folds=4, attributes="mark", group_by="patient"
        ).error
        > 0.4
    )


def test_a_weighted_row_is_shared_among_the_folds(either_size):
    frame = alternating(x=[f"v{i}" for i in range(40)], w=[50] * 40)
    found = rsql.table(frame, "class", weight="w").cross_validate(
        classifier="likelihood", folds=4, selection="all"
    )
    assert (found.n_rows, found.error) == (2000, 0)
    assert found.per_fold["rows"].to_list() == [500] * 4


@pytest.mark.cases(quick=0, longer=1)
@pytest.mark.parametrize(
    "options",
    [
        {"classifier": "likelihood"},
        *(
            pytest.param(each, marks=pytest.mark.full)
            for each in ({"classifier": "bayes"}, {"top": 20})
        ),
    ],
)
def test_nothing_leaks_from_2000_noise_columns(options):
    noise = np.random.default_rng(0).random((200, 2000))
    frame = pl.DataFrame(noise).with_columns(label=np.random.default_rng(1).permutation(200) % 2)
    table = rsql.table(frame, "label")
    assert table.fit(classifier="likelihood", top=20).evaluate(frame).error < 0.15
    assert table.cross_validate(folds=3, **options).error == pytest.approx(0.5, abs=0.1)


@pytest.mark.full
@pytest.mark.parametrize("joint_cells", [0, 10**9])
def test_auc_pools_the_pairs_within_each_fold(joint_cells, as_if_large, monkeypatch):
    monkeypatch.setattr("rsql.engine.in_sql.JOINT_CELLS", joint_cells)
    frame = (
        messy(1, 300).with_columns(pl.col("class") == "c0").drop_nulls("class").with_row_index("id")
    )
    table = rsql.table(frame, "class", numeric="id")
    fold, names = pl.col("id").replace_strict(folds_of(table, 2)), ["word", "level"]
    tested = [
        rsql.table(frame.filter(fold != f), "class")
        .fit(classifier="likelihood", attributes=names)
        .evaluate(frame.filter(fold == f))
        for f in range(2)
    ]
    pairs = [each.per_class["rows"].product() for each in tested]
    wanted = np.average([each.auc for each in tested], weights=pairs)
    assert table.cross_validate(
        classifier="likelihood", folds=2, attributes=names
    ).auc == pytest.approx(wanted)
