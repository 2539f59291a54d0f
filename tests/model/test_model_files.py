import io
import json
import pickle
import random
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests.tables import additive, in_full, messy, planted, with_triple

# Kept for ever: every later release must read them. Never regenerate these files.
FROZEN = Path(__file__).parent


def test_version_1_files_still_predict_the_same():
    rows = pl.read_parquet(FROZEN / "v1-rows.parquet")
    for name in ("likelihood", "bayes", "pairs"):
        table = pl.read_parquet(FROZEN / f"v1-{name}.parquet")
        for model in (rsql.load(FROZEN / f"v1-{name}.json"), rsql.Model.from_frame(table)):
            found = model.predict(rows, likelihoods=True)
            assert found["prediction"].to_list() == rows[name].to_list()
            assert found["likelihood_c0"].to_list() == pytest.approx(rows[f"{name} c0"].to_list())


@pytest.mark.parametrize("name", ["two", "three", "number", "count", "bayes", "pairs"])
def test_version_2_files_open_whole_and_predict_the_same(name):
    """Between them they use every field: a term of three attributes, groups, special values,
    weights, costs, each link, dates and a spelling."""
    rows = pl.read_parquet(FROZEN / "v2-rows.parquet")
    table, expected = pl.read_parquet(FROZEN / f"v2-{name}.parquet"), rows[name].struct.unnest()
    asked = {
        "probabilities": "probability_" in expected.columns[-1],
        "likelihoods": "likelihood_" in expected.columns[-1],
    }
    for model in (rsql.load(FROZEN / f"v2-{name}.json"), rsql.Model.from_frame(table)):
        found = model.predict(rows.select(model.attributes), **asked)
        assert_frame_equal(found.select(expected.columns), expected, rel_tol=1e-9)
        kept, saved = table.drop("version", "details"), model.to_frame()
        assert_frame_equal(saved.select(kept.columns), kept, check_exact=True)
        for old, new in zip(table["details"], saved["details"], strict=True):
            assert json.loads(old or "{}").items() <= json.loads(new or "{}").items()


@pytest.mark.filterwarnings("ignore:.orders. ends at")
@pytest.mark.parametrize("name", ["two", "three", "rate", "later", "related"])
def test_version_3_files_open_whole_and_predict_the_same(name):
    """Between them they use all that version 3 adds: readings, summaries, lines, standard errors,
    a trend, a floor, ranges, an exposure, a positive class and a record."""
    rows, file = pl.read_parquet(FROZEN / "v3-rows.parquet"), FROZEN / f"v3-{name}.json"
    table, expected = pl.read_parquet(file.with_suffix(".parquet")), rows[name].struct.unnest()
    asked = {
        "two": {"probabilities": True},
        "three": {"probabilities": True},
        "rate": {"interval": 0.9},
        "related": {"related": {"orders": FROZEN / "v3-orders.parquet"}},
    }.get(name, {})
    for model in (rsql.load(file), rsql.Model.from_frame(table)):
        found = model.predict(rows.select(model.attributes), **asked)
        assert_frame_equal(found.select(expected.columns), expected, rel_tol=1e-9)
        assert model.record == json.loads(file.read_text())["fitted"]
        assert_frame_equal(
            model.to_frame().drop("version"), table.drop("version"), check_exact=True
        )


@pytest.mark.cases(quick=5)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classifier": "likelihood"},
        {"classifier": "bayes"},
        {"pairs": True, "error_costs": "balanced"},
        {"missing": "ignore", "attributes": "skewed"},
    ],
)
@pytest.mark.parametrize("bins", [10, None])
def test_a_model_survives_a_file_a_table_and_a_pickle(options, bins, tmp_path):
    model = rsql.table(messy(2), "class", bins=bins).fit(**options)
    model.save(tmp_path / "model.json")
    frame = model.to_frame()
    copies = [
        rsql.load(tmp_path / "model.json"),
        rsql.Model.from_frame(frame.sample(fraction=1, shuffle=True, seed=0)),
        rsql.Model.from_frame(duckdb.connect().sql("FROM frame")),
        pickle.loads(pickle.dumps(model)),
    ]
    for copy in copies:
        assert copy == model
        assert copy.predict(messy(2), likelihoods=True).equals(
            model.predict(messy(2), likelihoods=True)
        )
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 3


def test_a_pickle_names_only_the_public_class():
    model = rsql.load(FROZEN / "v1-pairs.json")
    named = []

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.append(f"{module}.{name}")
            return super().find_class(module, name)

    assert Watching(io.BytesIO(pickle.dumps(model))).load() == model
    assert named == ["rsql.Model"]


def test_files_that_are_no_model(tmp_path, refused):
    text, path = (FROZEN / "v1-bayes.json").read_text(), tmp_path / "model.json"
    for content, words in (
        (text.replace('"version": 1', '"version": 4'), ["version 4", "upgrade"]),
        (text.replace('"adds"', '"slope": [1, 1], "adds"'), ["damaged"]),
        (text[: len(text) // 2], ["cut short"]),
        ('{"model": "xgboost"}', ["not an rsql model"]),
        ("[" * 100_000, ["no model file"]),
        (text.replace('"adds"', '"sums"'), ["damaged", "'adds' is missing"]),
    ):
        path.write_text(content)
        with refused(*words):
            rsql.load(path)
    with refused("cannot be read", "path"):
        rsql.load(tmp_path / "absent.json")
    with refused("not an rsql model"):
        rsql.Model.from_frame(messy(0))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch, refused):
    model = rsql.load(FROZEN / "v1-bayes.json")
    (tmp_path / "model.json").write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with refused("disk is full"):
        model.save(tmp_path / "model.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.json", "old")]


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.cases(quick=0, longer=1)
@pytest.mark.parametrize("name", ["likelihood", "pairs", *in_full("two", "count")])
def test_any_damage_gives_a_model_or_an_error(name, tmp_path):
    chance, refusals, path, rows = random.Random(0), 0, FROZEN / f"v1-{name}.json", messy(0, 40)
    if name in ("two", "count"):
        path, rows = tmp_path / "whole.json", with_triple(planted(0, 10))
        additive(name, interactions=2 * (name == "two")).save(path)
    text = path.read_text()
    junk = [
        None,
        True,
        -1,
        10**30,
        0.5,
        float("nan"),
        "",
        "Date",
        "List",
        "float",
        "\ud800",
        [],
        {},
        [[]],
        [None],
        {"name": 1},
    ]
    for _ in range(400):
        document = json.loads(text)
        node, key = chance.choice(list(places(document)))
        if chance.random() < 0.2:
            del node[key]
        else:
            node[key] = chance.choice(junk)
        (tmp_path / "model.json").write_text(json.dumps(document))
        try:
            model = rsql.load(tmp_path / "model.json")
            assert model.predict(rows)["prediction"].null_count() == 0
            model.save(tmp_path / "again.json")
        except rsql.RsqlError:
            refusals += 1
    assert 200 < refusals < 400
