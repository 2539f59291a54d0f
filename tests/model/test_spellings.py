"""A model fitted on a text file predicts the same when another program has loaded that file."""

import unicodedata

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests import runners
from tests.integrations.test_macros import macro, same
from tests.tables import alternating, in_full

LOADERS = {
    "polars": pl.read_csv,
    "pandas": lambda path: pl.from_pandas(pd.read_csv(path)),
    "duckdb": lambda path: duckdb.read_csv(str(path)).pl(),
}


def by_predict(model, frame, _):
    return model.predict(frame)["prediction"].to_list()


def in_the_engine(model, frame, _):
    return model.predict(duckdb.from_arrow(frame.to_arrow())).pl()["prediction"].to_list()


def by_rsql_predict(model, frame, _):
    connection = runners.with_macros().register("t", frame.to_arrow())
    connection.register("m", model.to_frame().to_arrow())
    return macro(connection, "predict", "t", "m")["prediction"].to_list()


NEAR = [by_predict, in_the_engine, runners.in_polars, runners.in_duckdb, runners.in_sqlite]
MACROS = [by_rsql_predict, runners.by_rsql_query]
SERVERS = [runners.in_postgres, runners.in_mysql, runners.in_clickhouse]


def written(folder, text):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return folder / "t.csv"


def deploys(model, path, routes):
    wanted = model.predict(path).pl()["prediction"].to_list()
    for name, load in LOADERS.items():
        for route in routes:
            assert route(model, load(path), path.parent) == wanted, (name, route.__name__)
    return wanted


@pytest.mark.cases(quick=4)
@pytest.mark.parametrize(
    ("first", "second", "missing"),
    [
        pytest.param(" red", " blue", [], id="case 14"),
        pytest.param("red", '""', [], id="case 15, quoted"),
        pytest.param("red", "unknown", ["unknown"], id="case 15, named"),
        pytest.param("FALSE", "TRUE", [], id="case 17"),
        pytest.param("no", "yes", [], id="yes and no"),
        pytest.param("cafe\u0301", "the\u0301", [], id="accents"),
        pytest.param("1.5", "-999", ["-999"], id="a number for a gap"),
        pytest.param("1.5", "?", [], id="a word among numbers"),
        pytest.param("1.5", "-999.0", ["-999"], id="a number for a gap, with a fraction"),
        pytest.param("yes", "no", ["no"], id="a truth value for a gap"),
        pytest.param("T", "F", ["0"], id="a gap that is also false"),
        pytest.param("007", "010", [], id="codes"),
        pytest.param("10:00", "11:30", [], id="times of day"),
    ],
)
@pytest.mark.full
def test_what_the_reader_did_is_repeated(first, second, missing, tmp_path):
    path = written(tmp_path, "class,x\n" + f"a,{first}\nb,{second}\n" * 20)
    model = rsql.table(path, "class", read_options={"missing_values": missing}).fit(
        classifier="likelihood"
    )
    assert not any("deploy" in note for note in model.notes)
    assert deploys(model, path, NEAR) == ["a", "b"] * 20


def test_a_date_for_a_gap(tmp_path):
    path = written(tmp_path, "class,x\n" + "a,2024-01-01\nb,9999-12-31\n" * 20)
    model = rsql.table(path, "class", read_options={"missing_values": "9999-12-31"}).fit(
        classifier="likelihood"
    )
    for route in NEAR + MACROS:
        assert route(model, LOADERS["duckdb"](path), tmp_path) == ["a", "b"] * 20


def messy_file(seed, folder):
    """Each column is spelt in its own untidy way, and each has a say in the class."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, 3, (5, 300))
    truths = [("yes", "no"), ("TRUE", "FALSE"), ("True", "False"), ("t", "f")][seed % 4]
    columns = {
        "word": ["red", "Red", str(random.choice(['""', "unknown", ""]))],
        "accent": [unicodedata.normalize("NFD", "crème"), "brûlée", "crème"],
        "truth": [*truths, ""],
        "count": ["3", "40", str(random.choice(["?", "-999", "n/a", ""]))],
        "level": ["0.1", "0.7", "1e3"],
    }
    cells = []
    for spellings, own in zip(columns.values(), codes, strict=True):
        blanks = [[""], [" "], ["", " ", "  "], ["", "\t", "\u00a0"]][random.integers(4)]
        pad = random.choice([""] if '""' in spellings else blanks, (2, 300)).tolist()
        cells.append([a + spellings[code] + b for code, a, b in zip(own, *pad, strict=True)])
    effects = sum(random.permutation([-1.0, 0, 1])[own] for own in codes)
    labels = np.where(effects + random.normal(0, 0.3, 300) > 0, " high", " low")
    lines = [[*columns, "class"], *zip(*cells, labels, strict=True)]
    return written(folder, "".join(",".join(line) + "\n" for line in lines))


@pytest.mark.cases(quick=1, longer=6)
@pytest.mark.parametrize(
    "routes",
    [NEAR, *in_full(MACROS, SERVERS, [runners.in_trino], [runners.in_bigquery])],
    ids=["near", "macros", "servers", "trino", "bigquery"],
)
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.full
def test_messy_files_on_every_route(seed, routes, either_size, tmp_path):
    path, reading = messy_file(seed, tmp_path), {"missing_values": ["unknown", "-999"]}
    table = rsql.table(path, "class", read_options=reading)
    model = table.fit(
        classifier=("likelihood", "bayes", "additive")[seed % 3], attributes=table.attributes
    )
    model = rsql.Model.from_frame(model.to_frame()) if seed % 2 else model
    assert set(deploys(model, path, routes)) == {"high", "low"}
    frame = pl.read_csv(path)
    assert model.evaluate(frame).error == model.evaluate(path).error < 0.3
    assert model.drift(frame)["psi"].max() == 0
    if routes is MACROS:
        connection = runners.with_macros().register("t", frame.to_arrow())
        assert macro(connection, "evaluate", "t", "m")["error"].item() == model.evaluate(path).error
        same(macro(connection, "drift", "t", "m"), model.drift(path))


def test_a_scorecard_and_neighbours_clean_too(tmp_path):
    path = messy_file(1, tmp_path)
    table, frame = rsql.table(path, "class"), pl.read_csv(path)
    card, near = table.fit_additive(interactions=0).scorecard("high"), table.fit_neighbors()
    wanted = card.score(path).pl()["score"].to_list()
    assert frame.select(card.to_polars())["score"].to_list() == wanted
    rows = runners.sqlite_rows(card.to_sql(runners.QUALIFIED, dialect="sqlite"), frame)
    assert [row[-1] for row in rows] == wanted
    assert_frame_equal(near.predict(frame)[:, -1:], near.predict(path).pl()[:, -1:])


def test_case_14_a_model_of_a_padded_frame_predicts_the_file(tmp_path):
    path = written(tmp_path, "class,x\n" + "a, red\nb, blue\n" * 20)
    model = rsql.table(pl.read_csv(path), "class").fit(classifier="likelihood")
    assert (model.predict(path).pl()["prediction"].to_list(), model.notes) == (["a", "b"] * 20, [])
    (note,) = (
        rsql.table(alternating(x=["red", " red"] * 20), "class").fit(classifier="likelihood").notes
    )
    assert note.startswith("'x': in a text file rsql cannot tell ' red', 'red'")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        pytest.param(
            ("EU", "NA"), "'NA' for missing. Where you deploy, load it as text", id="case 16"
        ),
        (("007", "7"), "as numbers"),
        (("0x1A", "0x2B"), "as numbers"),
        (("'red'", "'blue'"), "single quotes"),
        (("9007199254740993", "9007199254740992"), "pandas rounds"),
        (("2024/01/01", "2024/06/01"), "%Y/%m/%d"),
        (("yes", "YES"), "as booleans"),
        (('"1,5"', '"1.234,5"'), "decimal mark is a comma"),
        (("01/02/2024", "13/02/2024"), "%d/%m/%Y"),
    ],
)
def test_where_no_route_can_know_fitting_gives_a_note(cells, words, run, tmp_path):
    path = written(tmp_path, "class,x\n" + "a,{}\nb,{}\n".format(*cells) * 20)
    (note,) = rsql.table(path, "class").fit(classifier="likelihood").notes
    assert (note.startswith("'x': "), words in note) == (True, True)
    done = run("fit", path, "--target", "class", "--output", tmp_path / "m.json")
    assert words in " ".join(done.out.split()) + done.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("class, x\n" + "a, red\nb, blue\n" * 20, "'x': the header has spaces"),
        ("class,x\n" + 'a, "red"\nb, "blue"\n' * 20, "other readers keep their quotes"),
    ],
    ids=["header", "quotes"],
)
def test_what_other_parsers_keep_gets_a_note(text, words, tmp_path):
    (note,) = rsql.table(written(tmp_path, text), "class").fit(classifier="likelihood").notes
    assert words in note


@pytest.mark.full
def test_a_batch_may_be_loaded_as_booleans_though_training_had_more_labels(tmp_path):
    model = rsql.table(written(tmp_path, "class,x\n" + "a,yes\nb,no\na,maybe\n" * 20), "class").fit(
        classifier="likelihood"
    )
    path = written(tmp_path, "class,x\na,yes\nb,no\n")
    assert deploys(model, path, NEAR + MACROS) == ["a", "b"]


def test_clean_numbers_export_no_cleaning(tmp_path):
    frame = alternating(x=[3, 4] * 20, n=[1.5, None] * 20)
    frame.write_csv(tmp_path / "t.csv")
    queries = {
        rsql.table(s, "class").fit(classifier="likelihood", top=2).to_sql("t")
        for s in (frame, tmp_path / "t.csv")
    }
    assert len(queries) == 1
