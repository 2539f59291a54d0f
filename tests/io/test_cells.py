"""Cells that a reader could get wrong in silence."""

import json
from datetime import date, datetime, time, timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import rsql
from rsql.io.text import delimited
from tests import runners
from tests.integrations.test_macros import macro, same
from tests.tables import ROOT, SHARED, alternating, in_full, needs_shared

SORTED = ["a"] * 20 + ["b"] * 20
ALTERNATE = ["a", "b"] * 20


def frame_of(x, labels=SORTED):
    return pl.DataFrame({"x": x, "z": ["k"] * len(labels), "class": labels}, strict=False)


@pytest.fixture
def saved(tmp_path):
    """A frame or a text as a file."""

    def saving(content, suffix="csv", merged=()):
        path = tmp_path / f"t.{suffix}"
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif suffix == "xlsx":
            book = openpyxl.Workbook()
            for row in content if isinstance(content, list) else [content.columns, *content.rows()]:
                book.active.append(row)
            for cells in merged:
                book.active.merge_cells(cells)
            book.save(path)
        else:
            (content.write_ndjson if suffix == "jsonl" else content.write_csv)(path)
        return path

    return saving


def values(table, name="x"):
    return table.counts().filter(attribute=name)["value"].unique(maintain_order=True).to_list()


def kind(table, name="x"):
    return table.columns().filter(attribute=name)["kind"].item()


def says(table, *words):
    return any(all(word in note for word in words) for note in table.notes)


@pytest.mark.parametrize("codes", [["1.1", "1.10"], ["1e3", "1000"], ["+5", "5"]])
def test_case_18_codes_that_are_one_number(codes, saved, either_size):
    path = saved(frame_of(codes * 20, ALTERNATE))
    assert sorted(values(rsql.table(path, "class", categorical="x"))) == sorted(codes)
    assert says(rsql.table(path, "class"), "'x'", *map(repr, codes), "categorical")


def test_categorical_keeps_a_spelling_and_plain_numbers_their_type(saved):
    frame = frame_of(["1.50", "2.00"] * 20, ALTERNATE).with_columns(z=pl.int_range(40) % 12)
    table = rsql.table(saved(frame), "class", categorical=["x", "z"])
    assert (values(table), values(table, "z")) == (["1.50", "2.00"], list(map(str, range(12))))
    model = table.fit(classifier="likelihood", selection="all")
    assert model.predict(frame.cast({"x": pl.Float64}))["prediction"].to_list() == ALTERNATE


def test_prices_with_uneven_decimals_stay_numbers(saved):
    table = rsql.table(
        saved(frame_of([f"{i}{('', '.5', '.25', '.10')[i % 4]}" for i in range(2, 42)])), "class"
    )
    assert (kind(table), says(table, "one number")) == ("binned", False)


@pytest.mark.parametrize("shape", ["25/06/{}", "25-Jun-{}"])
def test_case_19_a_guessed_century(shape, saved):
    table = rsql.table(saved(frame_of([shape.format(year) for year in range(50, 90)])), "class")
    assert says(table, "'x'", "1969 to 2068", "four")
    assert table.edges["x"][-1] > pl.Series([date(2050, 1, 1)]).dt.epoch("us")[0]


@pytest.mark.parametrize("step", [1, 0.5])
def test_case_20_a_pandas_categorical(step, tmp_path):
    frame = pd.DataFrame({"x": pd.Categorical([*np.arange(1, 21) * step] * 2), "class": ALTERNATE})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        table = rsql.table(source, "class")
        assert (kind(table), len(values(table))) == ("symbolic", 20)
        assert table.significance().scores["significance"].item() == pytest.approx(0.76, abs=0.005)
    assert kind(rsql.table(frame, "class", numeric="x")) == "binned"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        *(([zero, "$1.50"], [0, 1.5]) for zero in ("$-", "$ -")),
        (["- €", "2.50 €"], [0, 2.5]),
        (["$(1.25)", "$1.25"], [-1.25, 1.25]),
        (["£ (1,200.50)", "(£3.00)"], [-1200.5, -3]),
    ],
)
def test_cases_21_and_30_accounts(cells, numbers, saved):
    table = rsql.table(saved(frame_of(cells * 20, ALTERNATE)), "class")
    assert list(map(float, values(table))) == numbers


BODY = "".join(f"{label},{x}\n" for label, x in zip(SORTED, range(10, 50), strict=True))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (BODY + "Total,1180\n", "('Total', '1180')"),
        (BODY + ",1180\n", "('1180')"),
        (BODY + "Grand total,1180\n", "('Grand total'"),
        ("a,1\nb,2\na,4\nSubtotal,7\n" + BODY, "('Subtotal', '7')"),
    ],
    ids=range(4),
)
def test_case_22_a_total(body, words, saved):
    assert says(
        rsql.table(saved("class,x\n" + body), "class"), words, "Left out the line", "a total"
    )


def test_a_total_ends_a_large_file(saved, monkeypatch):
    monkeypatch.setattr("rsql.io.text.sheet.BATCH_CELLS", 60)
    table = rsql.table(saved("class,x\n" + BODY * 6 + "TOTAL,7080\n"), "class")
    assert says(table, "holds a total")


@pytest.mark.parametrize("rows", [[39], [3, 17, 39]])
def test_a_brand_called_total_stays_a_row(rows, saved):
    brands = ["Total" if i in rows else ("Shell", "Esso")[i % 2] for i in range(40)]
    table = rsql.table(saved(frame_of(range(10, 50)).with_columns(z=pl.Series(brands))), "class")
    assert (table.n_rows, says(table, "total")) == (40, False)


TIMES = [(datetime(2000, 1, 1, 2) + timedelta(minutes=30 * i)).time() for i in range(40)]


@pytest.mark.cases(quick=4)
@pytest.mark.parametrize("form", [None, "%H:%M:%S", "%H:%M", "%I:%M %p"])
@pytest.mark.parametrize("options", [{}, {"numeric": "x"}], ids=str)
def test_case_23_times_of_day(form, options, saved, either_size):
    frame = frame_of(TIMES)
    source = saved(frame_of([each.strftime(form) for each in TIMES])) if form else frame
    table = rsql.table(source, "class", **options)
    assert values(table)[:2] == ["[-inf, 03:57:00)", "[03:57:00, 05:54:00)"]
    assert table.fit(classifier="likelihood").predict(frame)["prediction"].to_list() == SORTED


@pytest.mark.parametrize(
    "run",
    [
        *(runners.in_polars, runners.from_a_file, runners.in_duckdb, runners.in_sqlite),
        *in_full(runners.by_rsql_query, runners.in_postgres, runners.in_mysql),
    ],
)
def test_times_of_day_are_exported(run, tmp_path):
    model = rsql.table(frame_of(TIMES), "class", edges={"x": [time(12)]}).fit(
        classifier="likelihood"
    )
    assert run(model, frame_of(TIMES), tmp_path) == SORTED


def test_a_model_that_has_times_of_day_as_text_still_predicts(tmp_path):
    frame = frame_of([time(9), time(17, 30)] * 20, ALTERNATE)
    rsql.table(frame.cast({"x": pl.String}), "class").fit(classifier="likelihood").save(
        tmp_path / "m.json"
    )
    document = json.loads((tmp_path / "m.json").read_text())
    document["attributes"][0]["type"] = {"name": "Time"}  # as format version 1 had it
    (tmp_path / "m.json").write_text(json.dumps(document))
    model = rsql.load(tmp_path / "m.json")
    for run in (runners.in_polars, runners.from_a_file, runners.in_duckdb):
        assert run(model, frame, tmp_path) == ALTERNATE
    connection = runners.with_macros().register("t", frame).register("m", model.to_frame())
    assert macro(connection, "predict", "t", "m")["prediction"].to_list() == ALTERNATE


@pytest.mark.parametrize("form", ["%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S +0000"])
def test_case_24_a_colon_before_the_hour(form, saved):
    moments = [datetime(2020, 1, 1, 10) + timedelta(i) for i in range(40)]
    table = rsql.table(saved(frame_of([each.strftime(form).upper() for each in moments])), "class")
    assert table.edges == rsql.table(frame_of(moments), "class").edges


@pytest.mark.parametrize("above", [0, 1])
def test_case_25_merged_cells(above, saved):
    rows = [["Title"]] * above + [
        ["x", "z", "class"],
        *frame_of(["north"] * 20 + ["south"] * 20).rows(),
    ]
    merged = [f"A{top + above}:A{top + above + 19}" for top in (2, 22)] + ["A1:C1"] * above
    table = rsql.table(saved(rows, "xlsx", merged), "class")
    assert (table.dependency("x"), values(table), says(table, "'x'", "merged")) == (
        1,
        ["north", "south"],
        True,
    )


@pytest.mark.parametrize(
    ("x", "codes"),
    [
        ([-9, -8, -7] * 4 + [*range(0, 280, 10)], "-9, -8, -7"),
        ([*range(20, 57), 999, 999, 999], "999"),
    ],
)
def test_case_26_codes(x, codes):
    assert says(rsql.table(frame_of(x), "class"), f"{codes} in 'x'", "special_values")


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ([f"{i // 2}.5" for i in range(40)], "numeric"),
        ([f"{i}.5" for i in range(40)], "numeric"),
        ([f"{i} kg" for i in range(40)], "units"),
        ([f"2024-01-{i // 2 + 1:02}" for i in range(40)], "dates"),
        ([f"{i // 2 + 1} March 2024" for i in range(40)], "dates"),
    ],
    ids=range(5),
)
def test_case_27_text_that_looks_like_numbers_or_dates(x, words, refused):
    assert says(rsql.table(frame_of(x), "class"), "'x': text that looks like", words)
    assert not says(rsql.table(frame_of(x), "class", categorical="x"), "looks like")
    if len(set(x)) == 40:
        with refused("No column is left", words):
            rsql.table(frame_of(x), "class", exclude="z").counts()


@pytest.mark.parametrize("twin", ["Card", "card.", "card\u00a0", "ｃａｒｄ", "ca rd"])
def test_case_28_near_twins(twin):
    table = rsql.table(frame_of(["card"] * 19 + [twin] + ["cash"] * 20), "class")
    assert (len(values(table)), says(table, "'x'", "'card'", repr(twin))) == (3, True)
    assert says(rsql.table(frame_of([1] * 40, ["card", twin] * 20), "class"), "in 'class'")


@pytest.mark.parametrize("labels", [["A", "A+", "A-", "<5"], ["C", "C#", "C++", "C.1"]])
def test_labels_that_differ_in_a_sign_are_no_twins(labels):
    assert not says(rsql.table(frame_of(labels * 10), "class"), "differ only")


@pytest.mark.parametrize("end", [date(9999, 12, 31), date(2999, 1, 1)])
def test_case_29_far_dates(end):
    days = [date(2020, 1, 1) + timedelta(i) for i in range(30)]
    assert values(rsql.table(frame_of(days + [end] * 10), "class"))[-1] == f"[{end}, inf)"


@pytest.mark.parametrize(("cell", "given"), [("-9.0", "-9"), ("-9", "-9.00"), ("99.90", "99.9")])
def test_case_31_missing_numbers(cell, given, saved):
    path = saved(frame_of([cell] * 10 + [f"{i}.5" for i in range(30)]))
    table = rsql.table(path, "class", read_options={"missing_values": [given, "unkown"]})
    assert table.columns()["n_missing"][0] == 10
    assert says(table, "No cell is 'unkown', of missing_values")


@pytest.mark.parametrize("unit", ["M", "Q"])
def test_case_32_periods(unit):
    frame = pd.DataFrame(
        {"x": pd.period_range("2020-01", periods=20, freq=unit).repeat(2), "class": SORTED}
    )
    table = rsql.table(frame, "class")
    assert table.edges == rsql.table(frame.assign(x=frame["x"].dt.start_time), "class").edges
    assert table.fit(classifier="likelihood").predict(frame)["prediction"].tolist() == SORTED
    as_text = rsql.table(frame.astype({"x": str}), "class").fit(classifier="likelihood")
    assert as_text.predict(frame)["prediction"].tolist() == SORTED


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_case_33_errors_use_the_users_names(convert, refused, either_size):
    frame = frame_of([*(f"{i}.5" for i in range(39)), "oops"])
    with refused("column 'x'", "oops"):
        rsql.table(convert(frame), "class", numeric="x").counts()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", None])
def test_case_34_names_in_another_case(suffix, saved, refused):
    frame = alternating(x=["007", "010"] * 20, other=["p", "q"] * 20)
    loud = frame.rename({"x": "X", "class": "CLASS", "other": " Other "})
    source = saved(loud, suffix) if suffix else loud
    table = rsql.table(source, "class", exclude="x")
    assert [each.strip() for each in table.attributes] == ["Other"]
    assert table.dependency("OTHER") == 1
    model = rsql.table(frame, "class").fit(classifier="likelihood", attributes="x")
    assert pl.DataFrame(model.predict(source))["prediction"].to_list() == ALTERNATE
    assert (model.evaluate(source).error, model.explain({"X": "007"})["value"][0]) == (0, "007")


def test_a_name_that_fits_two_columns_or_is_taken_is_not_matched(refused):
    frame = alternating(Ab=[1, 2] * 20, AB=[1, 1, 2, 2] * 10)
    with refused("no column 'ab'"):
        rsql.table(frame, "class", exclude="ab")
    with refused("the column 'AB'", "lacks"):
        rsql.table(frame, "class").fit(classifier="likelihood", selection="all").predict(
            frame.drop("AB")
        )


@pytest.mark.full
def test_the_macros_match_names_and_read_times():
    moments = pl.Series([datetime(2024, 1, 1) + timedelta(hours=i) for i in range(40)])
    zoned = moments.cast(pl.Datetime("ns")).dt.replace_time_zone("UTC")
    frame = frame_of(TIMES).with_columns(zoned=zoned, __index_level_0__=pl.int_range(40) ** 2)
    connection, table = (
        runners.with_macros().register("t", frame),
        rsql.table(frame, "class", exclude="z"),
    )
    same(macro(connection, "columns", "t", "CLASS", exclude="Z"), table.columns())
    same(macro(connection, "counts", "t", "CLASS", exclude="Z"), table.counts())
    model = rsql.Model.from_frame(macro(connection, "fit", "t", "CLASS", attributes="X"))
    assert (model.target, model.predict(frame)["prediction"].to_list()) == ("class", SORTED)


@pytest.mark.parametrize("units", ["years,-,-", "[kg],,", "Age in years,Zone,Outcome"])
def test_case_35_a_line_of_units(units, saved):
    header, _, body = frame_of(range(10, 50)).write_csv().partition("\n")
    table = rsql.table(saved(f"{header}\n{units}\n{body}"), "class")
    assert says(table, "under the header", repr(units.split(",")[0]), "Left out")


@pytest.mark.parametrize("width", [1, 3])
def test_columns_of_decimal_commas_beside_units_and_a_total(width, saved):
    header = ";".join(["class", "zone", *"xyz"[:width]]) + "\n"
    body = "".join(f"{label};k{f';{i},5' * width}\n" for i, label in enumerate(SORTED))
    clean = rsql.table(saved(header + body), "class", bins=None)
    assert (values(clean), clean.notes) == ([str(i + 0.5) for i in range(40)], [])
    units, total = f"kind;-{';kg' * width}\n", f"Summe;{';800,0' * width}\n"
    assert says(rsql.table(saved(header + units + body), "class"), "under the header")
    assert says(rsql.table(saved(header + body + total), "class"), "holds a total")


def test_one_word_in_the_first_row_is_no_line_of_units(saved):
    table = rsql.table(saved(frame_of(["unknown", *map(str, range(39))])), "class")
    assert (says(table, "units"), says(table, "'unknown' among")) == (False, True)


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx"])
@pytest.mark.parametrize("cells", [["1.1", "1.10"], ["01/02/2024", "1/2/2024"]])
def test_case_48_declared_text(cells, suffix, saved, either_size):
    table = rsql.table(saved(frame_of(cells * 20, ALTERNATE), suffix), "class")
    assert (values(table), table.dependency("x")) == (cells, 1)


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx"])
def test_declared_text_is_read_as_numbers_when_asked(suffix, saved):
    numbers = frame_of([i + 0.5 for i in range(40)])
    path = saved(numbers.cast({"x": pl.String}), suffix)
    assert says(rsql.table(path, "class"), "'x'", "numeric")
    assert rsql.table(path, "class", numeric="x").edges == rsql.table(numbers, "class").edges
    assert (
        rsql.table(numbers, "class")
        .fit(classifier="likelihood")
        .predict(path)
        .pl()["prediction"]
        .to_list()
        == SORTED
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("last", ['3,"ye', '3,"'])
def test_case_49_a_file_cut_inside_a_quote(last, encoding, tmp_path, refused):
    rows = "".join(f'{i % 7},"{("no", "yes")[i % 2]}"\n' for i in range(40_000))
    (path := tmp_path / "t.csv").write_text(f"x,y\n{rows}{last}", encoding)
    assert path.stat().st_size > delimited.SMALL_FILE_BYTES
    with refused("quote that is not closed"):
        rsql.table(path, "y")
    path.write_text(f'x,y\n{rows}3,"yes"', encoding)
    assert rsql.table(path, "y").n_rows == 40_001


@pytest.mark.cases(quick=1, longer=1)
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_case_50_zoned_nanoseconds(zone, tmp_path, either_size_in_full):
    def hours(unit):
        return pd.DataFrame(
            {
                "x": pd.date_range("2024-01-01", periods=40, freq="h", tz=zone, unit=unit),
                "class": SORTED,
            }
        )

    frame, wanted = pl.from_pandas(hours("ns")), rsql.table(hours("us"), "class").edges
    hours("ns").to_parquet(path := tmp_path / "t.parquet")
    for source in (
        hours("ns"),
        frame.to_arrow(),
        frame.lazy(),
        path,
        duckdb.read_parquet(str(path)),
    ):
        table = rsql.table(source, "class")
        assert (table.edges, table.fit(classifier="likelihood").evaluate(source).error) == (
            wanted,
            0,
        )
    assert runners.in_duckdb(table.fit(classifier="likelihood"), frame, tmp_path) == SORTED


@pytest.mark.parametrize(
    ("pattern", "form"),
    [
        ("M/d/yyyy", "%-m/%-d/%Y"),
        ("dd MMMM yyyy", "%d %B %Y"),
        ("yyyy-MM-dd hh:mm a", "%Y-%m-%d %I:%M %p"),
        ("yyyy-MM-dd'T'HH:mm:ssZ", "%Y-%m-%dT%H:%M:%S+0000"),
        ("EEE, d MMM yyyy 'at' H", "%a, %-d %b %Y at %-H"),
        ("yyyy-ww", None),
    ],
)
def test_case_55_dates_in_arff(pattern, form, saved, refused):
    days = [datetime(2024, 1, 1) + timedelta(i) for i in range(40)]
    rows = "".join(
        f'"{day.strftime(form or "")}",{y}\n' for day, y in zip(days, SORTED, strict=True)
    )
    path = saved(
        f'@relation r\n@attribute x date "{pattern}"\n@attribute class {{a,b}}\n@data\n{rows}',
        "arff",
    )
    if form:
        assert rsql.table(path, "class").edges == rsql.table(frame_of(days), "class").edges
    else:
        with refused("not supported", "'ww'"):
            rsql.table(path, "class")


def test_cases_56_and_57_flags_of_orange(saved, refused):
    def flagged(flag):
        return rsql.table(
            saved(f"x\tz\ty\nd\td\td\n\t{flag}\tclass\n" + "p\tk\ta\nq\t?\tb\n" * 20, "tab"), "y"
        )

    assert (flagged("-dc ?").n_rows, flagged("-dc ?").classes) == (40, ["a", "b"])
    for flag in ("class", "c"):
        assert says(flagged(flag), "Left out 'z' (the file marks it as a class)")
    for flag in ("-dc k", "basket"):
        with refused("'z' has the flag", "not supported"):
            flagged(flag)


@needs_shared
@pytest.mark.full
def test_clean_files_gain_no_notes(tmp_path):
    files = [ROOT / "examples/churn.csv", *sorted((SHARED / "data").glob("*.csv"))]
    doubts = ("looks like", "differ only", "one number", "two digits", "an index")
    for path in files:
        table = rsql.table(path, "churned" if path.stem == "churn" else "class")
        assert [note for note in table.notes if any(word in note for word in doubts)] == [], path


def test_full_width_digits(saved):
    table = rsql.table(saved(frame_of(["７１３．５", "－２"] * 20)), "class")
    assert values(table) == ["-2", "713.5"]


def test_predict_points_at_a_total_and_at_a_near_twin(saved, run, tmp_path):
    frame = frame_of(range(10, 50)).with_columns(z=pl.Series(["New York", "Paris"] * 20))
    rsql.table(frame, "class").fit(classifier="likelihood", selection="all").save(
        tmp_path / "m.json"
    )
    text = frame.write_csv().replace("New York", "new york", 1) + "1180,,Total\n"
    said = run("predict", tmp_path / "m.json", saved(text)).err
    assert "holds a total" in said
    assert "'z' has 'new york', which adds nothing to the score" in said


def test_truth_values_may_change_their_case(saved):
    model = rsql.table(saved(frame_of([True, False] * 20, ALTERNATE)), "class").fit(
        classifier="likelihood"
    )
    path = saved(frame_of(["TRUE", "FALSE"] * 20, ALTERNATE))
    assert model.predict(path).pl()["prediction"].to_list() == ALTERNATE


def test_a_missing_number_removes_no_other_label(saved):
    path, reading = saved(frame_of(["1.1", "1.10", "2.0", "2.0"] * 10)), {"missing_values": "1.1"}
    table = rsql.table(path, "class", categorical="x", read_options=reading)
    assert values(table) == [None, "1.10", "2.0"]


def test_few_times_and_a_target_keep_their_spelling(saved):
    table = rsql.table(saved(frame_of(["1:10", "24:00"] * 20, ["09:00", "14:00"] * 20)), "class")
    assert (values(table), table.classes) == (["1:10", "24:00"], ["09:00", "14:00"])
    assert not says(table, "read as text")


@pytest.mark.parametrize(("suffix", "form"), [("jsonl", "%H:%M:%S"), ("csv", "%H.%M")])
def test_a_date_format_with_no_day_gives_times_of_day(suffix, form, saved):
    path = saved(frame_of([each.strftime(form) for each in TIMES]), suffix)
    table = rsql.table(path, "class", read_options={"date_format": form})
    assert values(table)[0] == "[-inf, 03:57:00)"


def test_small_counts_beside_a_brand_called_total_are_no_total(saved):
    for seed in range(10):
        cells = np.random.default_rng(seed).choice([0, 0, 1, 1, 2, 3, 5], (40, 5))
        brands = pl.Series(["Total" if i == 30 else "Esso" for i in range(40)])
        frame = pl.DataFrame(cells).with_columns(brand=brands, label=pl.Series(ALTERNATE))
        assert not says(rsql.table(saved(frame), "label"), "total")


def test_one_text_cell_among_numbers_is_named(saved):
    rows = [["x", "z", "class"], *frame_of(range(40)).rows(), ["4.5", "k", "a"]]
    assert says(rsql.table(saved(rows, "xlsx"), "class"), "'x'", "'4.5'", "numeric")


def test_periods_in_parquet_and_a_target_of_numbers_as_text_get_notes(tmp_path):
    months = pd.period_range("2020-01", periods=60, freq="M")
    frame = pd.DataFrame({"x": months, "y": [str(i / 2) for i in range(60)]})
    frame.to_parquet(tmp_path / "t.parquet")
    table = rsql.table(tmp_path / "t.parquet", "y")
    assert (says(table, "'x'", "to_timestamp"), says(table, "'y'", "regression")) == (True, True)
