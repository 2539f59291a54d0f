import re
import shutil

import pytest

PHONE = 360


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield started
        started.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page, or a file, on a phone, and checks what must hold of every page."""
    pages = []

    def opening(result):
        path = result
        if hasattr(result, "to_html"):
            result.to_html(path := tmp_path / f"page{len(pages)}.html")
        page, requests, problems = (
            browser.new_page(viewport={"width": PHONE, "height": 800}),
            [],
            [],
        )
        pages.append(page)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        assert (requests, problems, page.locator("script, img").count()) == ([path.as_uri()], [], 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
        for labels in page.eval_on_selector_all(
            "svg .labels",
            "axes => axes.map(axis => [...axis.children].map(x => x.textContent))",
        ):
            assert len(set(labels)) == len(labels)
            assert not {"undefined", "NaN"} & set(labels)
        text = page.inner_text("body")
        assert not re.search(r"\b[a-z]{2,}\.[A-Z][a-z]", text)
        return page

    yield opening
    for page in pages:
        page.close()
