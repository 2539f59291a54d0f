import shutil
import sys

import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import CHURN

SCRIPT = "<script>document.title = 'run'</script>"


def hostile():
    frame = pl.read_csv(CHURN)[:600].rename(
        {"contract": "<script>", "churned": f"</title>{SCRIPT}"}
    )
    return frame.with_columns(
        pl.col("<script>").replace("monthly", '"><img src=x onerror=alert(1)>'),
        pl.last().replace("yes", SCRIPT),
    )


@pytest.mark.full
def test_the_report_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    frame, path = hostile(), tmp_path / "report.html"
    found = rsql.table(frame, frame.columns[-1]).analyze(folds=3)
    found.to_html(path)
    requests, problems = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 380, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        assert (requests, problems, page.locator("script, img").count()) == ([path.as_uri()], [], 0)
        assert page.title() == f"What predicts </title>{SCRIPT}"
        charts = page.locator("svg").all()
        assert len(charts) == 8
        assert all(chart.locator(".role-mark path").count() >= 2 for chart in charts)
        assert "<script>" in charts[0].text_content()
        bars = [bar.bounding_box()["width"] for bar in charts[0].locator(".mark-rect path").all()]
        scores = found.importance["information"].to_numpy()
        assert np.array(bars) / bars[0] == pytest.approx(scores / scores[0], abs=0.01)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        browser.close()


@pytest.mark.full
def test_the_command_writes_the_report(run, tmp_path):
    frame = pl.read_csv(CHURN)[:300].with_columns(pl.col("age") % 14)
    frame.write_csv(tmp_path / "t.csv")
    assert (
        run(
            "analyze", tmp_path / "t.csv", "-t", "age", "--folds", 2, "--html", tmp_path / "r.html"
        ).status
        == 0
    )
    page = (tmp_path / "r.html").read_text()
    for words in ("Rules", "Columns kept", "other classes", "12 largest classes", "customer_id"):
        assert words in page
    assert (
        "also an input"
        in run("analyze", tmp_path / "t.csv", "-t", "age", "--html", tmp_path / "t.csv").err
    )


def test_a_missing_extra_gives_the_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "rsql.report", None)
    assert (
        "pip install '.[report]'" in run("analyze", CHURN, "-t", "churned", "--html", "r.html").err
    )


@pytest.mark.full
def test_results_show_in_a_notebook_as_text():
    frame = hostile()
    table = rsql.table(frame, frame.columns[-1])
    found = table.analyze(folds=2)
    for result in (
        found,
        found.significance,
        table.reduct(),
        table.all_reducts(),
        found.models["bayes"],
        found.evaluations["bayes"],
        table.fit_neighbors(),
    ):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
        assert "Next: ." in repr(result) or "Next: [0]" in repr(result)
