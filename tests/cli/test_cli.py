import json
import shutil
import sys
import time

import duckdb
import polars as pl
import pytest

import rsql
from rsql.cli import command
from rsql.validation.cross_validation import CrossValidation
from tests.tables import CHURN

ON = (CHURN, "--target", "churned")


@pytest.mark.full
def test_analyze_fits_one_screen(run):
    done = run("analyze", *ON, "--folds", 3)
    assert done.status == 0
    lines = done.out.splitlines()
    assert len(lines) < 35
    assert max(map(len, lines)) <= 80
    for words in ("support_calls", "3-fold cross-validation", "guessing"):
        assert words in done.out
    assert "Left out 'customer_id'" in done.err
    document = json.loads(run("analyze", *ON, "--folds", 3, "--json").out)
    wanted = rsql.table(CHURN, "churned").cross_validate(folds=3, classifier="bayes")
    assert document["models"]["bayes"]["error"] == wanted.error < wanted.baseline_error
    assert "nearly a key" in document["why_approximate"]


@pytest.mark.full
def test_analyze_says_which_columns_overlap(run, tmp_path):
    pl.read_csv(CHURN)[:400].with_columns(term=pl.col("contract").str.to_uppercase()).write_csv(
        tmp_path / "t.csv"
    )
    lines = run("analyze", tmp_path / "t.csv", "-t", "churned", "--folds", 2).out.splitlines()
    assert ("term", "contract") in [(w[0], w[-1]) for w in map(str.split, lines) if "overlaps" in w]


def test_rank(run):
    table = rsql.table(
        CHURN,
        "churned",
        exclude=["age", "plan"],
        bins=4,
        binning="quantile",
        edges={"data_gb": [1, 5]},
    )
    flags = (
        "--exclude",
        "age,plan",
        "--bins",
        4,
        "--binning",
        "quantile",
        "--edges",
        "data_gb=1,5",
    )
    assert json.loads(run("rank", *ON, *flags, "--json").out) == {
        "n_rows": 4000,
        "attributes": [pytest.approx(row) for row in table.significance().scores.to_dicts()],
        "notes": table.notes,
    }
    assert len(run("rank", *ON, "--top", 3, "--pairs").out.splitlines()) == 4
    listed = json.loads(run("rank", *ON, "--shortlist", 3, "--keep", "age", "--json").out)[
        "shortlist"
    ]
    assert [row["attribute"] for row in listed] == ["age", "support_calls", "contract"]


@pytest.mark.cases(quick=3)
@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("rsreduct", "reduct"),
        ("shortest", "shortest_reduct"),
        ("approximate", "approximate_reduct"),
        ("all", "all_reducts"),
        ("umda", "evolve_reducts"),
    ],
)
@pytest.mark.full
def test_reduct_methods(method, call, run):
    wanted = getattr(rsql.table(CHURN, "churned"), call)()
    wanted = [wanted] if isinstance(wanted, rsql.Reduct) else wanted
    document = json.loads(run("reduct", *ON, "--method", method, "--json").out)
    assert [(r["attributes"], r["dependency"]) for r in document["reducts"]] == [
        (r.attributes, r.dependency) for r in wanted
    ]
    assert "confidence" in run("reduct", *ON, "--method", method, "--rules", 2).out


def test_costs_from_flags_or_a_file(run, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n1,1,p\n2,2,q\n")
    (tmp_path / "costs.csv").write_text("column;cost\na;2,5\nb;2\n")
    (tmp_path / "costs.json").write_text('{"a": 3}')
    for costs in ("a=2,b=1.5", tmp_path / "costs.csv", tmp_path / "costs.json"):
        done = run(
            "reduct",
            tmp_path / "t.csv",
            "-t",
            "y",
            "--method",
            "shortest",
            "--attribute-costs",
            costs,
            "--json",
        )
        assert json.loads(done.out)["reducts"] == [
            {"attributes": ["b"], "dependency": 1, "optimal": True}
        ]
    assert (
        json.loads(run("reduct", tmp_path / "t.csv", "-t", "y", "--method", "core", "--json").out)[
            "core"
        ]
        == []
    )


def test_fit_predict_evaluate_and_sql(run, tmp_path):
    model = tmp_path / "model.json"
    assert (
        run(
            "fit",
            *ON,
            "-o",
            model,
            "--classifier",
            "bayes",
            "--top",
            4,
            "--error-costs",
            "yes:no=3",
        ).status
        == 0
    )
    assert rsql.load(model) == rsql.table(CHURN, "churned").fit(
        classifier="bayes", top=4, error_costs={("yes", "no"): 3}
    )
    wanted = rsql.load(model).predict(pl.read_csv(CHURN))
    for name, read in (("out.parquet", pl.read_parquet), ("out.csv", pl.read_csv)):
        assert run("predict", model, CHURN, "-o", tmp_path / name).status == 0
        assert read(tmp_path / name).equals(wanted)
    assert pl.read_csv(run("predict", model, CHURN).out.encode()).equals(wanted)
    assert (
        duckdb.connect()
        .sql(run("sql", model, "--table", tmp_path / "out.parquet", "--column", "again").out)
        .pl()["again"]
        .to_list()
        == wanted["prediction"].to_list()
    )
    error = (wanted["prediction"] != wanted["churned"]).mean()
    assert json.loads(run("evaluate", model, CHURN, "--json").out)["error"] == pytest.approx(error)
    assert (
        "actual \\ predicted"
        in run("evaluate", *ON, "--folds", 2, "--classifier", "neighbors", "--top", 2).out
    )


def test_an_output_never_replaces_an_input(run, tmp_path):
    rows, model = shutil.copy(CHURN, tmp_path), tmp_path / "model.json"
    run("fit", *ON, "--top", 1, "-o", model)
    (tmp_path / "link.csv").symlink_to(rows)
    for arguments in (
        ("fit", rows, "-t", "churned", "-o", rows),
        ("predict", model, rows, "-o", tmp_path / "link.csv"),
        ("predict", model, tmp_path / "*.csv", "-o", rows),
        ("predict", model, rows, "-o", model),
    ):
        done = run(*arguments)
        assert (done.status, "also an input" in done.err) == (2, True)
    assert (tmp_path / "churn.csv").read_bytes() == CHURN.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("rank", "absent.csv", "-t", "y"), "No file matches"),
        (("rank", CHURN, "-t", "churn"), "Did you mean 'churned'"),
        (("rank", CHURN, "-t", "customer_id"), "limit is 1,000"),
        (("rank", CHURN), "Missing option"),
        (("rank", *ON, "--binning", "equal"), "'equal' is not one of"),
        (("rank", *ON, "--bins", "few"), "--bins 'few'"),
        (("rank", *ON, "--keep", "age"), "--keep has no effect"),
        (("reduct", *ON, "--max-size", 2), "--max-size has no effect"),
        (("reduct", *ON, "--similarity", 2), "from 0 to 1"),
        (("reduct", *ON, "--method", "shortest", "--attribute-costs", "age=x"), "not a number"),
        (("evaluate", CHURN), "Give a model"),
        (("predict", CHURN, CHURN), "no model file"),
        (("analyse",), "No such command"),
    ],
)
def test_bad_input_exits_2_with_one_message(arguments, words, run):
    done = run(*arguments)
    assert (done.status, done.out, done.err.count("Error:")) == (2, "", 1)
    assert words in done.err


@pytest.mark.parametrize("name", command.commands)
def test_help_shows_an_example(name, run):
    done = run(name, "--help")
    assert (done.status, f"  rsql {name} " in done.out.split("Example")[1]) == (0, True)


@pytest.mark.parametrize(
    ("flags", "quiet_seconds", "shown"),
    [(["--progress"], 0, True), (["--progress"], 3600, False), ([], 0, False)],
)
@pytest.mark.full
def test_progress_shows_only_on_long_work_and_on_request(
    flags, quiet_seconds, shown, run, monkeypatch
):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rsql._util.progress.QUIET_SECONDS", quiet_seconds)
    label, training_sets = "Validating", CrossValidation.training_sets

    def once_drawn(*given):
        """The bar skips a step that is over between two of its frames."""
        give_up = time.monotonic() + 60
        while shown and label not in sys.stderr.getvalue() and time.monotonic() < give_up:
            time.sleep(0.01)
        return training_sets(*given)

    monkeypatch.setattr(CrossValidation, "training_sets", once_drawn)
    done = run("evaluate", *ON, "--folds", 2, *flags)
    assert (done.status, label in done.err, "━" in done.err) == (0, shown, shown)
