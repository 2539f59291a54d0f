"""Every file format, and files that do not agree with each other."""

import sys
import zipfile
from datetime import date

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rsql
from tests.io.test_text_files import CLEAN
from tests.tables import alternating


def workbook(frame, path, sheets=("data",), above=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in (
            [["About this file"]] if title == "notes" else [*above, frame.columns, *frame.rows()]
        ):
            sheet.append(row)
    book.save(path)


def database(frame, path):
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE rows AS FROM frame")


WRITERS = {
    "t.arrow": pl.DataFrame.write_ipc,
    "t.arrows": pl.DataFrame.write_ipc_stream,
    "t.jsonl": pl.DataFrame.write_ndjson,
    "t.json": pl.DataFrame.write_json,
    "t.xlsx": workbook,
    "titled.xlsx": lambda frame, path: workbook(frame, path, ("notes", "data"), [["Title"], []]),
    "t.duckdb": database,
    "t.tab": lambda frame, path: frame.write_csv(path, separator="\t"),
}


@pytest.mark.cases(longer=3)
@pytest.mark.parametrize("name", WRITERS)
def test_formats_agree(name, tmp_path, either_size_in_full):
    WRITERS[name](CLEAN, tmp_path / name)
    table, clean = rsql.table(tmp_path / name, "class"), rsql.table(CLEAN, "class")
    assert table.counts().equals(clean.counts())
    assert (
        table.fit(classifier="likelihood", selection="all")
        .predict(tmp_path / name)
        .pl()
        .equals(clean.fit(classifier="likelihood", selection="all").predict(CLEAN))
    )


def values(table):
    return {name: set(part["value"]) for (name,), part in table.counts().group_by("attribute")}


def test_arff_declares_its_kinds(tmp_path, refused):
    header = (
        "% A comment\n@RELATION 'the data'\n@ATTRIBUTE\t'the size'\tinteger\n@attribute code "
        "{007,7,'a, b'}\n"
        '@attribute day date "dd/MM/yyyy"\n@attribute class {no,yes}\n@data\n'
    )
    (tmp_path / "t.arff").write_text(
        header + "2.7,'a, b',01/02/2024,yes\n?,7,?,no\n{2 03/04/2024}\n"
    )
    assert values(rsql.table(tmp_path / "t.arff", "class")) == {
        "the size": {"2.7", "0", None},
        "code": {"a, b", "7", "007"},
        "day": {"2024-02-01 00:00:00", "2024-04-03 00:00:00", None},
    }
    (tmp_path / "t.arff").write_text(header + "1,7,?,no,{5}\n")
    with refused("row weights"):
        rsql.table(tmp_path / "t.arff", "class")


@pytest.mark.parametrize(
    "header", ["n\tgrade\tname\tclass\nc\td\ts\td\n\t\tmeta\n", "C#n\tD#grade\tmS#name\tcD#class\n"]
)
def test_orange_declares_kinds_and_ignored_columns(header, tmp_path):
    (tmp_path / "t.tab").write_text(
        header + "".join(f"{i if i else '?'}\t{i}\tn{i % 3}\t{i % 2}\n" for i in range(14))
    )
    table = rsql.table(tmp_path / "t.tab", "class")
    assert table.columns()[:, :4].rows() == [
        ("n", "binned", 10, 1),
        ("grade", "symbolic", 14, 0),
        ("name", "left_out", None, None),
    ]


@pytest.mark.parametrize("content", ["1.5, red, a\n?, ?, b\n\n", "  1.5  red\ta\n?    ?    b  \n"])
def test_uci_data_has_no_header(content, tmp_path):
    (tmp_path / "t.data").write_text(content)
    assert values(rsql.table(tmp_path / "t.data", "column3")) == {
        "column1": {"1.5", None},
        "column2": {"red", None},
    }


def test_json_keys_may_come_late_and_nested_ones_are_left_out(tmp_path):
    (tmp_path / "t.jsonl").write_text(
        '{"x": 1.234, "class": "a", "s": "1,5"}\n\n{"class": "b", "late": true, "tags": [1]}\n'
    )
    table = rsql.table(tmp_path / "t.jsonl", "class")
    assert values(table) == {"x": {"1.234", None}, "s": {"1,5", None}, "late": {"true", None}}
    assert "Left out 'tags' (nested or binary)." in table.notes


def test_json_reads_as_python_wrote_it(tmp_path, refused):
    lines = f'{{"x": NaN, "id": {10**42}, "class": "a"}}\n'
    lines += '{"x": 1, "x": 2, "id": 1, "class": "b"}\n'
    (tmp_path / "t.jsonl").write_text(lines)
    table = rsql.table(tmp_path / "t.jsonl", "class")
    assert values(table) == {"x": {"2", None}, "id": {str(10**42), "1"}}
    (tmp_path / "t.jsonl").write_text(lines + '{"x": }\n')
    with refused("Line 3", "not valid JSON"):
        rsql.table(tmp_path / "t.jsonl", "class")


def test_text_that_comes_late_in_a_workbook_is_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in [("x", "class"), *[(1, "a")] * 1500, ("2b", "b")]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert values(rsql.table(tmp_path / "t.xlsx", "class")) == {"x": {"1", "2b"}}


def test_choices_and_extras_are_asked_for(tmp_path, refused, monkeypatch):
    workbook(CLEAN, tmp_path / "t.xlsx", ("2023", "2024"))
    with refused("'2023', '2024'", "--sheet"):
        rsql.table(tmp_path / "t.xlsx", "class")
    assert rsql.table(tmp_path / "t.xlsx", "class", read_options={"sheet": 2024}).n_rows == 40
    with duckdb.connect(tmp_path / "t.db") as connection:
        connection.execute("CREATE TABLE a AS FROM CLEAN; CREATE TABLE b AS FROM CLEAN LIMIT 4")
    with refused("'a', 'b'", "--table"):
        rsql.table(tmp_path / "t.db", "class")
    assert rsql.table(tmp_path / "t.db", "class", read_options={"table": "b"}).n_rows == 4
    (tmp_path / "t.arff").touch()
    for module, name, extra in (("python_calamine", "t.xlsx", "excel"), ("arff", "t.arff", "arff")):
        monkeypatch.setitem(sys.modules, module, None)
        with refused(f"pip install '.[{extra}]'"):
            rsql.table(tmp_path / name, "class")


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.xlsx", "t.duckdb"])
def test_a_cut_file_is_named(name, tmp_path, refused):
    WRITERS.get(name, pl.DataFrame.write_parquet)(CLEAN, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with refused(name):
        rsql.table(tmp_path / name, "class")


def partitions(folder, *columns, write=pq.write_table, suffix="parquet"):
    for index, part in enumerate(columns):
        write(pa.table({**part, "class": ["ab"[index % 2]]}), folder / f"{index}.{suffix}")
    return folder


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
def test_partitions_with_other_types_and_columns(suffix, tmp_path):
    def write(table, path):
        getattr(pl.DataFrame(table), f"write_{suffix.replace('arrow', 'ipc')}")(path)

    table = rsql.table(
        partitions(
            tmp_path,
            {"x": [1], "old": ["p"]},
            {"new": [date(2024, 1, 1)], "x": [2.5]},
            write=write,
            suffix=suffix,
        ),
        "class",
    )
    assert values(table) == {"x": {"1", "2.5"}, "old": {"p", None}, "new": {"2024-01-01", None}}
    assert any("Some files lack 'old', 'new'" in note for note in table.notes)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (({"x": [1]}, {"x": ["one"]}), ["disagree on the type of 'x'"]),
        (({"x": [1]}, {"X": [2]}), ["differ only by case"]),
        (({"x": [2**24 + 1]}, {"x": pa.array([0.5], pa.float32())}), ["would be rounded"]),
    ],
)
def test_partitions_that_cannot_be_joined(parts, words, tmp_path, refused):
    with refused(*words):
        rsql.table(partitions(tmp_path, *parts), "class")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_folder_names_are_values_and_only_below_the_given_path(
    suffix, tmp_path, either_size_in_full
):
    for zip_code, year in (("007", 2023), ("7", 2024)):
        folder = tmp_path / "run=1" / f"zip={zip_code}" / f"year={year}"
        folder.mkdir(parents=True)
        getattr(alternating(x=[1] * 40), f"write_{suffix}")(folder / f"part.{suffix}")
    table = rsql.table(tmp_path / "run=1", "class")
    assert values(table) == {"x": {"1"}, "zip": {"007", "7"}, "year": {"2023", "2024"}}


def test_a_delta_folder_is_not_read_as_plain_files(tmp_path, refused):
    (partitions(tmp_path, {"x": [1]}, {"x": [2]}) / "_delta_log").mkdir()
    with pytest.raises(rsql.RsqlError, match=r"cannot be read|extra 'delta'"):
        rsql.table(tmp_path, "class")
    with refused("Delta", "deleted rows"):
        rsql.table(tmp_path / "*", "class")


def test_nested_binary_and_repeated_columns(tmp_path, refused, either_size_in_full):
    frame = alternating(x=[1, 2] * 20, tags=[[1]] * 40, blob=[b"\0"] * 40, point=[{"a": 1}] * 40)
    frame.write_parquet(tmp_path / "t.parquet")
    for source in (frame, frame.to_arrow(), frame.to_pandas(), tmp_path / "t.parquet"):
        assert "Left out 'blob' (nested or binary)." in rsql.table(source, "class").notes
        table = rsql.table(source, "class", derive=False)
        assert "Left out 'tags', 'blob', 'point' (nested or binary)." in table.notes
        assert len(pl.DataFrame(table.fit(classifier="likelihood").predict(source)).columns) == 6
        with refused("'tags' is nested", "Flatten"):
            rsql.table(source, "class", include=["tags"], derive=False)
    twins = pa.table([[1, 2], [3, 4], ["a", "b"]], names=["x", "x", "class"])
    pq.write_table(twins, tmp_path / "twins.parquet")
    for source in (twins, twins.to_pandas(), tmp_path / "twins.parquet"):
        with refused("More than one column is named 'x'"):
            rsql.table(source, "class")


def test_a_merged_cell_of_an_opendocument_sheet_counts_in_each_of_its_rows(tmp_path):
    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    tall, covered = ' table:number-rows-spanned="3"', "<table:covered-table-cell/>"
    lines = [cell.format("", "class") + cell.format("", "x")]
    for label, colour in (("a", "red"), ("b", "blue")):
        lines += [cell.format("", label) + x for x in (cell.format(tall, colour), covered, covered)]
    rows = "".join(f"<table:table-row>{each}</table:table-row>" for each in lines)
    spaces = (
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"'
        for x in ("table", "office", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml", f'<table:table {" ".join(spaces)} table:name="s">{rows}</table:table>'
        )
    table = rsql.table(tmp_path / "t.ods", "class")
    assert table.counts().select("value", "count").rows() == [("blue", 3), ("red", 3)]
    assert any("cells are merged" in note for note in table.notes)
