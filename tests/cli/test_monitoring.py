import io
import json

import duckdb
import polars as pl
import pytest

import rsql
from tests.tables import LATE, loan_model, loan_table


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loan_model().save("m.json")
    for name, frame in zip(("old", "new"), loan_table(), strict=True):
        frame.write_parquet(f"{name}.parquet")


@pytest.mark.full
def test_the_options_reach_the_model(run):
    frame = loan_table()[0].with_columns(w=pl.col("age") / 40)
    frame.write_parquet("w.parquet")
    flags = "--classifier additive --max-bins 3 --max-terms 2 --interactions 0 --sample-weight w"
    flags += " --monotone income=-1,age=auto --special-values months_since_late=-9,-8"
    assert run("fit", "w.parquet", "-t", "defaulted", "-o", "w.json", *flags.split()).status == 0
    shape = {"max_bins": 3, "max_terms": 2, "monotone": {"income": -1, "age": "auto"}}
    table = rsql.table(frame, "defaulted", special_values=LATE)
    model = table.fit_additive(interactions=0, sample_weight="w", **shape)
    assert rsql.load("w.json") == model
    done = run("evaluate", "w.json", "w.parquet", "--sample-weight", "w", "--json")
    assert json.loads(done.out)["auc"] == pytest.approx(
        model.evaluate(frame, sample_weight="w").auc
    )


def test_scorecard(run):
    card, ask = (
        loan_model().scorecard("no", pdo=30),
        ("scorecard", "m.json", "--good", "no", "--pdo", 30),
    )
    shown = run(*ask).out
    assert f"a base of {card.base}" in shown
    assert all(value in shown for value in card.table["value"].fill_null("(missing)"))
    assert json.loads(run(*ask, "--json").out)["base"] == card.base
    run(*ask, "-o", "card.csv")
    assert pl.read_csv("card.csv")["points"].to_list() == [card.base, *card.table["points"]]
    wanted = card.score(loan_table()[1], reasons=2)[:, -3:]
    assert pl.read_csv(io.StringIO(run(*ask, "new.parquet", "--reasons", 2).out))[:, -3:].equals(
        wanted
    )
    run(*ask, "--table", "./new.parquet", "--reasons", 2, "-o", "card.sql")
    with open("card.sql") as file:
        assert duckdb.connect().sql(file.read()).pl()[:, -3:].equals(wanted)
    for flags, words in (
        (["--reasons", 2], "--reasons has no effect"),
        (["--sql", "new.parquet"], "not both"),
    ):
        done = run(*ask, *flags)
        assert (done.status, words in done.err) == (2, True)


@pytest.mark.full
def test_drift_has_a_status_of_its_own(run):
    calm, moved = (
        run("drift", "m.json", f"{x}.parquet", "--fail-above", 0.25) for x in ("old", "new")
    )
    assert (calm.status, calm.err, "(the score)" in calm.out) == (0, "", True)
    assert (moved.status, "income" in moved.err) == (3, True)
    done = run("drift", "m.json", "new.parquet", "--by", "issued")
    assert (
        done.status,
        "2026-12-01" in done.out,
        "what chance would give" in " ".join(done.out.split()),
    ) == (0, True, True)
    document = json.loads(run("drift", "m.json", "new.parquet", "--json").out)
    assert document["drift"] == loan_model().drift("new.parquet").to_dicts()


def test_predict_tells_of_unfamiliar_values(run):
    assert run("predict", "m.json", "old.parquet").err == ""
    loan_table()[1].with_columns(pl.col("purpose").replace("car", "Car")).write_csv("new.csv")
    said = run("predict", "m.json", "new.csv").err
    assert "'income' is missing in 2" in said
    assert "'purpose' has values that training never saw in 1" in said
