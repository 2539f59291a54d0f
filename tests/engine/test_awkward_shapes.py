"""Long text, many files and many columns take other routes to the same answers."""

import numpy as np
import polars as pl
import pytest

import rsql
from rsql import limits
from rsql.engine.queries import counting
from rsql.papers.significance import scores
from tests import runners
from tests.tables import messy


@pytest.fixture
def long_text(monkeypatch):
    monkeypatch.setattr(limits, "HELD_TEXT_BYTES", 300_000)
    numbers = range(5_001)
    return pl.DataFrame(
        {
            "essay": [f"{n:05}" * 100 for n in numbers],
            "form": [f"form {n % 3}" * 50 for n in numbers],
            "class": [n % 3 > 0 for n in numbers],
        }
    )


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_long_text_stays_in_the_engine(suffix, long_text, tmp_path):
    getattr(long_text, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    table, held = rsql.table(path, "class"), rsql.table(long_text, "class")
    assert table.columns().equals(held.columns())
    assert table.significance().scores["significance"].to_list() == pytest.approx([5 / 6])
    backend, (form,) = table._dataset.backend, table._dataset.attributes
    assert len(backend.head) < 5_000
    assert 800 < len(backend.sample([form.column], 0)) < 1_200


def test_colliding_hashes_do_not_hide_an_identifier(as_if_large, monkeypatch):
    monkeypatch.setattr(counting, "fingerprint", lambda *_: counting.integer(7))
    frame = pl.DataFrame(
        {"id": [f"n{n}" for n in range(90)], "x": [0, 1] * 45, "class": [0, 1] * 45}
    )
    assert rsql.table(frame, "class").columns()["kind"].to_list() == ["left_out", "symbolic"]


def test_many_small_files_are_read_as_one(as_if_large, tmp_path, queries):
    frame = messy(2, 180)
    for index, part in enumerate(frame.iter_slices(3)):
        (tmp_path / f"part={index:03}").mkdir()
        part.write_parquet(tmp_path / f"part={index:03}" / "rows.parquet")
    counts = rsql.table(tmp_path, "class").counts()
    assert sum("part=059" in query for query in queries()) == 2  # the first rows, and the copy
    parts = pl.Series("part", [f"{n // 3:03}" for n in range(180)])
    assert counts.equals(rsql.table(frame.with_columns(parts), "class").counts())


@pytest.mark.parametrize("binning", ["auto", "quantile", "mdl"])
@pytest.mark.full
def test_a_wide_table_is_cut_as_if_it_were_held(binning, request, monkeypatch, queries):
    values = np.random.default_rng(0).lognormal(size=(4, 120))
    values[0, ::9], values[1, ::7], values[2, 3] = np.nan, -9, np.inf
    frame = pl.DataFrame(values.T).with_columns(y=pl.Series((values[3] > 1) * 1).scatter(4, None))
    options = {"binning": binning, "special_values": {"column_1": [-9]}}
    held = rsql.table(frame, "y", **options)
    wanted = (
        held.counts(),
        held.cross_validate(classifier="likelihood", folds=3, selection="all").error,
    )
    request.getfixturevalue("as_if_large")
    monkeypatch.setattr(limits, "NARROW", 2)
    monkeypatch.setattr("rsql.engine.encoder.FEW_VALUES", 3)
    table = rsql.table(frame, "y", bins=10, **options)
    assert table.counts().equals(wanted[0])
    assert not any("MIN(" in query for query in queries())
    assert (
        table.cross_validate(classifier="likelihood", folds=3, selection="all").error == wanted[1]
    )


def test_scoring_in_batches_changes_nothing(monkeypatch):
    def results():
        table = rsql.table(messy(4), "class")
        ranked = table.significance()
        return ranked.scores, ranked.support_sets, table.fit(classifier="likelihood").terms()

    wanted = results()
    monkeypatch.setattr(scores, "BATCH_CELLS", 20)
    assert all(map(pl.DataFrame.equals, results(), wanted))


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize(
    "symbol",
    [lambda k: "Éé'\"\\\0"[k % 6] + str(k // 6), lambda k: 2**62 + k, lambda k: k / 7 or np.inf],
    ids=["text", "integer", "float"],
)
def test_long_groups_of_symbols_are_hashed_and_keep_the_rows_order(symbol, queries, tmp_path):
    random = np.random.default_rng(0)
    shops = random.integers(0, 600, 12_000)
    bad = random.random(len(shops)) < 0.1 + 0.8 * (shops % 2)
    frame = pl.DataFrame({"shop": list(map(symbol, shops.tolist())), "bad": bad})
    model = rsql.table(frame, "bad", categorical="shop").fit_additive(max_bins=2)
    rows = pl.DataFrame({"shop": [None, *map(symbol, range(699))]})
    rows.write_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    card, connection = model.scorecard(False), runners.unusual_connection()
    scores = rows.select(card.to_polars())["score"]
    assert scores.n_unique() == 3
    assert card.score(path).pl()["score"].equals(scores)
    assert "IN (SELECT" in queries()[-1]
    assert "ORDER BY row_key" in queries()[-1]
    expected = runners.in_polars(model, rows, tmp_path)
    assert runners.from_a_file(model, rows, tmp_path) == expected
    assert runners.in_duckdb(model, rows, tmp_path) == expected
    connection.from_parquet(str(path)).create("later")
    model.register(connection, "risk")
    found = dict(connection.sql("SELECT shop, prediction FROM risk('later')").fetchall())
    assert [found[shop] for shop in rows["shop"]] == expected
    drift = model.drift("later", connection=connection).filter(attribute="shop")
    assert drift.select("missing_share", "unseen_share").row(0) == (1 / 700, 99 / 700)
