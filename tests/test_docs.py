"""The manual's examples, and those in examples/, run."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from rsql.scoring.families import FOR_NUMBERS
from tests.tables import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def succeeds(*command, **options):
    done = subprocess.run(*command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.mark.full
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|sql|sh)")], ids=lambda page: page.name
)
def test_a_page_runs(page, folder, run):
    if blocks(page, "python"):
        succeeds([sys.executable, "-c", "\n".join(blocks(page, "python"))])
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("rsql "):
            done = run(*shlex.split(line.partition(" > ")[0])[1:])
            assert done.status == 0, f"{line}\n{done.err}"
    with duckdb.connect() as connection:
        rsql.register(connection)
        for statement in duckdb.extract_statements("".join(blocks(page, "sql"))):
            connection.execute(statement).fetchall()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [each for each in targets if not (page.parent / each).exists()] == []


def test_the_method_links_each_equation_to_its_function():
    page = ROOT / "docs" / "method.md"
    links = re.findall(r"\[`(\w+)`\]\(([^)]+\.py)\)", page.read_text())
    for name, file in links:
        nodes = ast.walk(ast.parse((page.parent / file).read_text()))
        assert name in {node.name for node in nodes if isinstance(node, ast.FunctionDef)}, file
    of_ahmad_and_dey = {"discriminating_power", "separability", "significance"}
    of_caballero = {"positive_region", "relevance", "h", "gain_ratio", "cost_gain"}
    assert of_ahmad_and_dey | of_caballero <= set(dict(links))


@pytest.mark.full
def test_the_readme_shows_real_output(run, folder):
    shown = blocks(ROOT / "README.md", "text")[0]
    assert run("analyze", "examples/churn.csv", "--target", "churned").out == shown


@pytest.mark.cases(spark=0)
@pytest.mark.parametrize(
    "script",
    [
        pytest.param(
            path.name, marks=pytest.mark.spark if "spark" in path.name else pytest.mark.full
        )
        for path in sorted((ROOT / "examples").glob("*.py"))
    ],
)
def test_an_example_runs(script, folder):
    printed = succeeds([sys.executable, f"examples/{script}"])
    assert printed or script.startswith("make_")
    assert (folder / "examples/churn.csv").read_bytes() == (
        ROOT / "examples/churn.csv"
    ).read_bytes()


def test_the_architectures_new_family_needs_no_other_change(as_if_large, monkeypatch):
    (example,) = blocks(ROOT / "docs" / "architecture.md", "python")
    exec(example, names := {})
    monkeypatch.setitem(FOR_NUMBERS, "gamma", names["Gamma"]())
    monkeypatch.setattr(rsql.limits, "ADDITIVE_ROWS", 1000)
    random = np.random.default_rng(0)
    shop = random.integers(0, 20, 8000)
    frame = pl.DataFrame({"shop": shop.astype(str), "y": random.gamma(9, (1 + shop) / 9)})
    model = rsql.table(frame, "y").fit_additive(link="gamma")
    assert "'shop' were then fitted on all rows" in model.notes[0]
    assert model.predict(frame)["prediction"].to_numpy() == pytest.approx(1 + shop, rel=0.06)
