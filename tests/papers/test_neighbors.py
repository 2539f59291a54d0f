import math
from collections import Counter

import polars as pl
import pytest

import rsql
from tests import reference
from tests.tables import messy


def brute_force(train, rows, k, weights):
    wanted, frequency = reference.Table(train), Counter(train["class"])

    def difference(name, x, y):
        if reference.is_missing(x) or reference.is_missing(y):
            return reference.is_missing(x) != reference.is_missing(y)
        if wanted.edges[name] is None:
            return x != y
        present = [value for value in wanted.raw[name] if not reference.is_missing(value)]
        return (x - y) / (max(present) - min(present))

    for row in rows.to_dicts():
        distances = [
            math.hypot(
                *(weights[name] * difference(name, row[name], other[name]) for name in weights)
            )
            for other in train.to_dicts()
        ]
        reach = sorted(distances)[k - 1] + 1e-9
        votes = Counter(
            t for t, distance in zip(train["class"], distances, strict=True) if distance <= reach
        )
        yield min(votes, key=lambda t: (-votes[t], -frequency[t], t))


@pytest.mark.cases(quick=2)
@pytest.mark.parametrize(
    ("k", "weighted", "names"),
    [(5, True, ["word", "count", "level"]), (2, False, ["word", "flag"])],
)
@pytest.mark.full
def test_neighbours_equal_brute_force(k, weighted, names, either_size, tmp_path, monkeypatch):
    monkeypatch.setattr("rsql.papers.classifiers.neighbors.BLOCK_CELLS", 500)
    train, rows = (
        messy(1, 80).drop_nulls("class").select(*names, "class"),
        messy(2, 40).drop_nulls("class"),
    )
    table = rsql.table(train, "class")
    sigma = dict(table.significance().scores[:, :2].rows())
    wanted = list(brute_force(train, rows, k, sigma if weighted else dict.fromkeys(sigma, 1)))
    model = table.fit_neighbors(k=k, weighted=weighted)
    rows.write_parquet(tmp_path / "rows.parquet")
    assert model.predict(rows)["prediction"].to_list() == wanted
    assert model.predict(rows.lazy()).collect()["prediction"].to_list() == wanted
    assert pl.DataFrame(model.predict(tmp_path / "rows.parquet"))["prediction"].to_list() == wanted
    assert model.evaluate(rows).error == pytest.approx((rows["class"] != pl.Series(wanted)).mean())
    assert table.cross_validate(classifier="neighbors", k=k, folds=4).n_rows == len(train)


def test_weights_vote_as_repeated_rows():
    train = messy(1).drop_nulls("class").with_columns(w=pl.int_range(pl.len()) % 3 + 1)
    repeated = train.filter(pl.col("w") > 0)[
        [i for i, w in enumerate(train["w"]) for _ in range(w)]
    ].drop("w")
    models = [
        rsql.table(train, "class", weight="w").fit_neighbors(),
        rsql.table(repeated, "class").fit_neighbors(),
    ]
    assert models[0].predict(messy(2)).equals(models[1].predict(messy(2)))


def test_a_table_past_the_limit_is_refused(refused):
    frame = pl.DataFrame({"x": [0, 1, 2] * 40_000, "class": [0, 1] * 60_000})
    with refused("100,000 rows", "Use fit"):
        rsql.table(frame, "class").fit_neighbors()
