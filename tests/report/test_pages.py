"""The pages, as a reader sees them in Chromium."""

import re
from datetime import date
from functools import cache

import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import CHURN, ROOT, additive, data_path, loan_model, loan_table, needs_shared

pytestmark = pytest.mark.full
SCRIPT = "<script>document.title = 'run'</script>"
LONG = "the_share_of_all_the_calls_that_this_customer_made_in_the_month_of_"


def lines(within):
    """The texts of a table's cells, but for those that hold only a bar."""
    script = "rows => rows.map(row => [...row.cells].map(x => x.innerText.trim()).filter(x => x))"
    return within.locator("tbody tr").evaluate_all(script)


def figure(page, section, title):
    heading = page.get_by_role("heading", name=title, exact=True)
    return page.locator(f"#{section} figure", has=heading)


def widths(bars):
    return np.array(bars.evaluate_all("bars => bars.map(x => x.getBoundingClientRect().width)"))


@cache
def churn():
    return rsql.table(CHURN, "churned").analyze(folds=2)


@cache
def awkward():
    """Its columns and values are all that once broke a chart."""
    random, rows = np.random.default_rng(0), 1200
    words = np.array(["constructor", "__proto__", "(missing)", "missing", "", SCRIPT, None])
    word, shop, late, later = (random.integers(0, n, rows) for n in (7, 30, 2, 2))
    is_yes = random.logistic(size=rows) < word / 2 + shop % 2 * 2 + 2 * late + 2 * later - 5
    columns = {"<script>": words[word].tolist(), "shop": [f"shop {n}" for n in shop]}
    columns |= {LONG + "may": late, LONG + "june": later}
    frame = pl.DataFrame({**columns, f"</title>{SCRIPT}": np.where(is_yes, SCRIPT, "no")})
    return frame, rsql.table(frame, frame.columns[-1]).analyze(folds=2)


def test_a_report_says_what_it_is_of_in_plain_words(opened):
    page, judged = opened(churn()), churn().evaluations["additive"]
    about = page.inner_text("#about")
    assert "4,000 rows and 10 columns of churn.csv" in about
    assert str(date.today()) in about
    assert str(ROOT) not in page.content()
    figures = [f"{judged.explained:.1%}", f"{judged.error:.1%}", f"{judged.auc:.3f}"]
    assert lines(page.locator("#figures"))[0][1:] == figures
    assert "AUC" in page.inner_text("#figures")
    assert all(x in page.inner_text("#terms") for x in ("Explained", "papers’", "additive"))
    assert not re.search(r"<=|>=|inf\b|\[-?\d", page.inner_text("body"))
    headings = " ".join(page.locator("h1, h2, h3, .cards").all_inner_texts())
    assert not re.search("reduct|likelihood|significance|support set", headings)
    assert page.locator("#calibration svg circle").count() == 10
    assert page.locator("#gains svg circle").count() == 1 + len(judged.thresholds)
    scores = churn().importance["information"].to_numpy()[: len(churn().directions)]
    bars = widths(page.locator("#ranking .bar span"))
    assert bars / bars[0] == pytest.approx(scores / scores[0], abs=0.01)


@needs_shared
def test_what_is_enough_has_its_own_figures_and_a_curve(opened):
    found = rsql.table(data_path("german_credit.csv"), "class").analyze(folds=2)
    page, few = opened(found), found.selection
    kept = f"They keep {few.explained / few.explained_all:.0%} of"
    said = kept if few.explained < few.explained_all else "as well as all"
    assert said in page.inner_text("#enough-card")
    assert lines(page.locator("#figures"))[0][1] == f"{few.explained_all:.1%}"
    assert "Strength" in page.inner_text("#ranking thead")
    assert "Explained" in page.inner_text("#path thead")
    assert lines(page.locator("#enough table").first) == [
        [f"these {len(few.attributes)}", f"{few.explained:.1%}", f"{few.error:.1%}"],
        ["all 20", f"{few.explained_all:.1%}", f"{few.error_all:.1%}"],
    ]
    path = [(name, f"{explained:.1%}") for name, explained, _ in few.path.rows()]
    assert [(line[1], line[3]) for line in lines(page.locator("#path"))] == path
    points = page.locator("#enough circle").all()
    heights = np.array([points[0].bounding_box()["y"] - p.bounding_box()["y"] for p in points[1:]])
    explained = few.path["explained"].to_numpy()
    assert heights / heights[-1] == pytest.approx(explained / explained[-1], abs=0.02)


def test_noise_gives_no_findings(opened):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 3, (400, 9)))
    page = opened(rsql.table(frame, "column_8").analyze(folds=2))
    assert page.inner_text("body").startswith("Nothing was found.")
    assert page.locator("svg, table, .cards").count() == 0
    assert "costs" not in page.inner_text("body")


def test_a_leak_is_the_first_thing_on_the_page(opened):
    frame = pl.read_csv(CHURN)[:400].with_columns(closed=pl.col("churned") == "yes")
    first = opened(rsql.table(frame, "churned").analyze(folds=2)).locator("body > *").first
    assert "'closed': alone, this nearly gives the class away" in first.inner_text()


@needs_shared
def test_every_mistake_among_many_classes_is_shown(opened):
    leading = pl.read_csv(data_path("soybean.csv")).select(pl.nth(range(5)), "class")
    found = rsql.table(leading, "class").analyze(folds=2)
    page, confusion = opened(found), found.evaluations["additive"].confusion
    wrong = confusion.filter(pl.col("actual") != pl.col("predicted")).rows()
    listed = lines(page.locator("#every-mistake"))
    assert len(listed) == 19
    shown = [(line[0], each) for line in listed if line[3:] for each in line[3].split(", ")]
    assert sorted(shown) == sorted((actual, f"{other} ({n})") for actual, other, n in wrong)
    first, most = page.locator("#commonest li").first.inner_text(), max(n for *_, n in wrong)
    assert any(f"“{a}” was taken for “{b}” in {most} of" in first for a, b, n in wrong if n == most)
    assert "other classes" in page.locator("#profiles .legend").first.inner_text()


def test_users_text_stays_text_and_whole(opened):
    frame, found = awkward()
    page = opened(found)
    assert page.title() == f"What predicts </title>{SCRIPT}"
    assert set(page.locator("#ranking .tag").all_inner_texts()) >= set(frame.columns[:-1])
    is_cut = "cells => cells.some(x => x.scrollWidth > x.clientWidth + 1)"
    assert not page.locator("th, h3").evaluate_all(is_cut)
    words = figure(page, "profiles", "<script>")
    counts = dict(frame["<script>"].value_counts().rows())
    ours = {None: "missing", "": "empty"}
    shown = sorted((line[0], int(line[-1])) for line in lines(words))
    assert shown == sorted((ours.get(word, word), rows) for word, rows in counts.items())
    assert sorted(words.locator("tbody em").all_inner_texts()) == ["empty", "missing"]
    for bar in page.locator("#profiles .bar").all():
        assert widths(bar.locator("span")).sum() == pytest.approx(widths(bar)[0], abs=0.5)


def test_the_strongest_values_are_shown_and_the_rest_are_in_a_fold(opened):
    random = np.random.default_rng(0)
    area = np.append(random.integers(0, 30, 1500), [30] * 15)
    columns = {f"x{n}": random.normal(size=len(area)) for n in range(18)}
    price = np.exp(12 + (area == 30) + area % 2 / 5 + sum(columns.values()) / 20)
    frame = pl.DataFrame({"area": [f"area {n}" for n in area], **columns, "price": price})
    page = opened(rsql.table(frame, "price").analyze(folds=2))
    assert f"price is {price.mean():,.0f} on average" in page.inner_text("#about")
    assert "and guessing by" in page.inner_text("#quality-card")
    for section in ("profiles", "effects"):
        shown, folded = figure(page, section, "area").locator("table").all()
        assert (lines(shown)[0][0], len(lines(shown)), folded.locator("tbody tr").count()) == (
            "area 30",
            12,
            19,
        )
    assert re.fullmatch(r"\+[\d,]{7}", lines(shown)[0][1])
    page.locator("details").evaluate_all("folds => folds.forEach(x => x.open = true)")
    assert set(page.locator("#ranking .tag").all_inner_texts()) >= set(frame.columns[:-1])
    assert set(page.locator(".effect h3").all_inner_texts()) >= set(frame.columns[:-1])


def test_no_name_breaks_inside_a_word(opened):
    broken = """names => names.flatMap(name => [...name.childNodes]).filter(part => {
        const range = document.createRange();
        range.selectNodeContents(part);
        return /^\\w+$/.test(part.textContent) && range.getClientRects().length > 1;
    }).map(part => part.textContent)"""
    assert opened(churn()).locator("bdi").evaluate_all(broken) == []


def test_a_rare_class_is_not_judged_by_its_error(opened):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pl.DataFrame({"a": a, "b": b, "y": a + b / 4 + noise > 2.6})
    page = opened(rsql.table(frame, "y").analyze(folds=2))
    assert "error" not in page.inner_text("#few") + page.inner_text("#enough-card")


def test_a_table_that_runs_over_time_has_its_quality_by_period(opened):
    found = rsql.table(loan_table(3000)[0], "defaulted").analyze(folds=3)
    shown, folds = lines(opened(found).locator("#periods")), found.evaluations["additive"].per_fold
    assert [x[1:] for x in shown] == [
        [f"{rows:,}", f"{explained:.1%}", f"{auc:.3f}"]
        for rows, explained, auc in folds.select("rows", "explained", "auc").rows()
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d or later", shown[-1][0])


def test_a_model_shows_its_ranges(opened):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    page = opened(rsql.table(pl.DataFrame({"x": x, "y": x + noise}), "y").fit(intervals=True))
    for *_, nine_in_ten in lines(page.locator("#ranges")):
        ends = [float(x) for x in nine_in_ten.replace("−", "-").split(" to ")]
        assert ends == pytest.approx([-1.645, 1.645], abs=0.4)


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1e-3), (0, 1e-7)])
def test_a_number_in_a_narrow_range(shift, scale, opened):
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    frame = pl.DataFrame({"x": 5 + x / 1000, "y": shift + scale * (x + noise)})
    page = opened(rsql.table(frame, "y").analyze(folds=2))
    assert "Predicted against actual" in page.inner_text("#calibration")
    assert page.locator("#calibration .labels text").count() >= 4
    assert page.locator("#effects .labels text").count() >= 5
    assert page.locator("#profiles .legend span.key").count() == 5


def printed(page):
    """Its sheets and their lines. None ends with a title."""
    import pypdfium2

    titles = set(page.locator("h2, h3").all_inner_texts())
    sheets = list(pypdfium2.PdfDocument(page.pdf(format="A4", print_background=False)))
    texts = [sheet.get_textpage().get_text_range().strip().splitlines() for sheet in sheets]
    assert not titles & {text[-1].strip() for text in texts}
    return sheets, texts


def test_a_printed_report_keeps_its_colour_key(opened):
    sheets, texts = printed(opened(churn()))
    assert len(sheets) > 2
    keyed = [sheet for sheet, text in zip(sheets, texts, strict=True) if "no yes" in text]
    assert keyed
    for sheet in keyed:
        words = sheet.get_textpage()
        left, bottom, _, top = words.get_charbox(words.search("no yes").get_next()[0])
        pixels = sheet.render(rev_byteorder=True).to_numpy()
        beside = pixels[round(sheet.get_height() - (bottom + top) / 2), round(left - 7), :3]
        assert beside.tolist() == [0x2B, 0x6C, 0xB0]


@pytest.mark.parametrize("target", ["two", "three", "number", "count"])
def test_a_saved_model_has_a_picture_for_each_term(target, opened, tmp_path):
    additive(target).save(tmp_path / "model.json")
    page, terms = opened(rsql.load(tmp_path / "model.json")), additive(target).terms()
    titles = [sorted(each.split(" with ")) for each in page.locator(".effect h3").all_inner_texts()]
    assert sorted(titles) == sorted(map(sorted, terms.unique("term")["attributes"].to_list()))
    curve = figure(page, "effects", "x")
    assert curve.locator("svg rect").count() > 8
    assert lines(curve)[0][0] == "missing"
    assert "also acts together with" in figure(page, "effects", "v").inner_text()
    assert printed(page)[1][0][0] == "How the model predicts class"
    heat = page.locator(".effect", has=page.locator(".heat")).first
    assert sum(map(int, heat.locator("small").all_text_contents())) == 1500


@pytest.mark.parametrize("name", ["bayes", "likelihood", "pairs"])
def test_a_model_of_the_first_format_has_a_page(name, opened):
    model = rsql.load(ROOT / "tests" / "model" / f"v1-{name}.json")
    assert opened(model).locator(".effect").count() == model.terms()["term"].n_unique()


def test_a_card_can_be_scored_from_its_page(opened, run, tmp_path):
    loan_model().save(model := tmp_path / "loans.json")
    assert run("scorecard", model, "--good", "no", "-o", tmp_path / "card.html").status == 0
    page, card = opened(tmp_path / "card.html"), loan_model().scorecard(good="no")
    assert page.inner_text("#base") == str(card.base)
    shown = lines(page.locator("#points"))
    assert [int(line[1].replace("−", "-")) for line in shown] == card.table["points"].to_list()
    assert [line[2] for line in shown] == [f"{rows:,}" for rows in card.table["rows"]]
    assert {"the code -9", "the code -8"} <= {line[0] for line in shown}
    ladder = {int(score): chance for score, chance in lines(page.locator("#ladder"))}
    assert ladder[600] == f"{1 / 51:.1%}"
    rows = loan_table()[0]
    low, high = np.quantile(card.score(rows)["score"], [0.1, 0.9])
    assert sum(low <= score <= high for score in ladder) >= 4
    assert min(ladder) < low < high < max(ladder)
    assert f"AUC of {loan_model().record['training_auc']:.3f}" in page.inner_text("#training-auc")
    assert "max_bins: " in page.inner_text("#record")
    paper = "".join(line for text in printed(page)[1] for line in text).replace(" ", "")
    assert all("".join(line).replace(" ", "") in paper for line in shown)


def test_the_page_of_drift(opened, run, tmp_path):
    loan_model().save(model := tmp_path / "loans.json")
    old, new = loan_table(12_000)

    def page_of(rows, *flags):
        rows.write_parquet(path := tmp_path / "rows.parquet")
        assert run("drift", model, path, "--html", tmp_path / "drift.html", *flags).status == 0
        return opened(tmp_path / "drift.html")

    assert page_of(old).inner_text(".verdict").startswith("Yes.")
    era = pl.when(pl.col("issued") < date(2026, 7, 1)).then(pl.lit(SCRIPT)).alias("era")
    page, moved = (
        page_of(pl.concat([old, new]).with_columns(era), "--by", "era"),
        loan_model().drift(new),
    )
    worst = moved.drop_nulls("attribute").row(0, named=True)
    assert "where era is missing" in page.inner_text(".verdict")
    assert worst["attribute"] in page.inner_text(".verdict")
    periods = [line[:2] for line in lines(page.locator("#periods"))]
    assert periods == [[SCRIPT, f"{len(old):,}"], ["missing", f"{len(new):,}"]]
    assert [line[2] for line in lines(page.locator("#moves"))] == [f"{x:.3f}" for x in moved["psi"]]
    shares = lines(figure(page, "compared", worst["attribute"]))
    then, now = np.array([[float(x[:-1]) / 100 for x in line[1:]] for line in shares]).T
    assert worst["attribute"] == "channel"
    assert printed(page)[1][0][0].startswith("Do the new rows")
    for shown, rows in ((then, old), (now, new)):
        shares = rows["channel"].value_counts(normalize=True)["proportion"]
        assert sorted(shown[shown > 0]) == pytest.approx(sorted(shares), abs=6e-4)


def test_drift_names_every_column_that_changed_and_when(opened, run, tmp_path):
    def rows(month, a=0, b=0):
        x = np.random.default_rng(month).normal(size=(3, 1000))
        return pl.DataFrame({"a": x[0] + a, "b": x[1] + b, "y": x.sum(axis=0)}).with_columns(
            month=month
        )

    rsql.table(rows(0), "y", exclude="month").fit().save(model := tmp_path / "m.json")
    pl.concat([rows(1), rows(2, a=1), rows(3, b=2)]).write_parquet(new := tmp_path / "new.parquet")
    assert run("drift", model, new, "--by", "month", "--html", tmp_path / "d.html").status == 0
    verdict = opened(tmp_path / "d.html").inner_text(".verdict")
    assert ("a where month is 2" in verdict, "b where month is 3" in verdict) == (True, True)


def test_results_are_tables_in_a_notebook(opened, tmp_path):
    frame, found = awkward()
    table = rsql.table(frame, frame.columns[-1])
    card = table.fit_additive(interactions=0).scorecard(good="no")
    tables = [found, found.selection, found.significance, card, table.reduct(), table.all_reducts()]
    tables += [*found.models.values(), found.evaluations["bayes"]]
    results = [*tables, table.fit_neighbors()]
    (path := tmp_path / "cells.html").write_text(
        "<meta charset='utf-8'><style>div { overflow: auto }</style>"
        + "".join(result._repr_html_() for result in results)
    )
    cells = opened(path).locator(".tex2jax_ignore").all()
    assert [cell.locator("table").count() for cell in cells[:-1]] == [1] * len(tables)
    assert all("<script>" in cell.inner_text() for cell in cells)
    assert "None" not in cells[3].inner_text()
    assert all("Next: ." in repr(result) or "Next: [0]" in repr(result) for result in results)
