"""A file as people save it gives the clean file's answer, or a message that names the cause."""

import bz2
import gzip
import lzma
import random
import re
import unicodedata
from datetime import date, timedelta

import polars as pl
import pyarrow as pa
import pytest

import rsql
from rsql.io.text import delimited
from tests.tables import alternating

CLEAN = alternating(
    city=["Zürich", "Orléans, FR", "NA", "#1"] * 10,
    amount=[(i * 137.25 + 900 * (i % 2) - 500) for i in range(40)],
    visits=[None if i % 9 == 0 else i % 14 for i in range(40)],
    joined=[date(2023, 1, 1) + timedelta(days=9 * i) for i in range(40)],
    code=["007", "7", "010", "t"] * 10,
)
TEXT = CLEAN.write_csv()
HEADER, _, BODY = TEXT.partition("\n")


def amounts(spell, **options):
    return CLEAN.with_columns(pl.col("amount").map_elements(spell, pl.String)).write_csv(**options)


def padded(separator, template):
    rows = [CLEAN.columns, *CLEAN.cast(pl.String).fill_null("").rows()]
    return "\n".join(separator.join(template.format(cell) for cell in row) for row in rows)


SAVED = {
    **{f"separator {each!r}": CLEAN.write_csv(separator=each) for each in ";\t|"},
    **{f"line ending {each!r}": TEXT.replace("\n", each) for each in ("\r\n", "\r")},
    **{each: TEXT.encode(each) for each in ("utf-8-sig", "utf-16", "cp1252")},
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", TEXT),
    **{f"missing {each}": CLEAN.write_csv(null_value=each) for each in ("?", "NA", "#N/A", "-")},
    **{
        each: CLEAN.write_csv(date_format=each, quote_style="non_numeric")
        for each in ("%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d")
    },
    "decimal commas": CLEAN.write_csv(separator=";", decimal_comma=True),
    "thousands": amounts("{:,.2f}".format),
    "dotted thousands": amounts(
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")), separator=";"
    ),
    "accounts": amounts(lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})"),
    "percent": amounts(lambda x: f"{x * 100:.0f}%"),
    "title": f"Customers, 2023\nExported today\n\n{TEXT}",
    "padded title": f"Customers,,,,,\n,,,,,\n{TEXT}",
    "sep line": "sep=;\n" + CLEAN.write_csv(separator=";"),
    "empty rows": f"\n{HEADER}\n\n,,,,,\n{BODY}  \n\n",
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "spaces around quotes": padded(" , ", '"{}"'),
    "spaces around values": padded(";", "  {} "),
    "trailing delimiter": TEXT.replace("\n", ",\n"),
    "repeated header": TEXT + HEADER,
    "no last line ending": TEXT.rstrip(),
}


@pytest.fixture(params=["strict reader", pytest.param("fast reader", marks=pytest.mark.full)])
def save(request, tmp_path, monkeypatch):
    if request.param == "fast reader":
        monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)

    def saving(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saving


@pytest.mark.cases(quick=6, longer=35)
@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way(way, save):
    clean, path = rsql.table(CLEAN, "class"), save(SAVED[way])
    table = rsql.table(path, "class")
    assert table.counts().equals(clean.counts())
    wanted = clean.fit(classifier="likelihood", selection="all").predict(CLEAN)
    assert table.fit(classifier="likelihood", selection="all").predict(path).pl().equals(wanted)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(suffix, compress, save, refused):
    packed = compress(CLEAN.write_csv(separator="\t").encode())
    assert (
        rsql.table(save(packed, f"t.tsv.{suffix}"), "class")
        .counts()
        .equals(rsql.table(CLEAN, "class").counts())
    )
    with refused():
        rsql.table(save(packed[:-30], f"t.tsv.{suffix}"), "class")


@pytest.mark.parametrize(
    ("late", "values"),
    [("2.7", ["1", "2.7"]), ("007", ["007", "1"]), ('"two\nlines"', ["1", "two\nlines"])],
)
def test_a_late_value_is_not_misread(late, values, save):
    table = rsql.table(save("x,class\n" + "1,a\n" * 3000 + f"{late},b\n"), "class")
    assert (table.n_rows, table.counts()["value"].to_list()) == (3001, values)


def test_a_large_file_is_parsed_once(save, as_if_large, monkeypatch):
    table = rsql.table(path := save(TEXT), "class")
    path.unlink()
    assert table.analyze(folds=2).n_rows == 40


def test_headers_are_never_guessed_away(save, refused):
    assert rsql.table(save("1,2,3\n4,5,a\n6,7,b\n"), "3").attributes == ["1", "2"]
    path = save("red,a\nblue,b\n")
    assert rsql.table(path, "column2", read_options={"header": False}).n_rows == 2
    with refused("--no-header"):
        rsql.table(path, "column2")


def test_repeated_and_blank_names(save, refused):
    table = rsql.table(save(",x,x,X,class\n1,1,2,3,a\n2,2,2,4,b\n"), "class")
    assert table.attributes == ["column1", "x", "x_3", "X"]
    assert "second column named 'x'" in table.notes[0]
    with refused("More than one column is named 'class'"):
        rsql.table(save("x,class,class\n1,a,a\n2,b,b\n"), "class")


@pytest.mark.parametrize(
    ("content", "words", "options", "value"),
    [
        ("x;class\n1.234;a\n2.500;b\n", ["'1.234'", "--decimal"], {"decimal": ","}, "1234"),
        ('x,class\n"1,234",a\n"2,500",b\n', ["'1,234'", "--decimal"], {"decimal": ","}, "1.234"),
        (
            "x,class\n01/02/2024,a\n03/04/2024,b\n",
            ["'01/02/2024'", "--date-format"],
            {"date_format": "%d/%m/%Y"},
            "2024-02-01",
        ),
        ('x\tclass\n"5 inch\ta\n6 inch\tb\n', ["quote", "--quote"], {"quote": ""}, '"5 inch'),
        ("x~class\n1~a\n2~b\n", ["not a column"], {"delimiter": "~"}, "1"),
        (
            "x,class\nŁódź,a\nŻory,b\n".encode("utf-32"),
            ["--encoding"],
            {"encoding": "utf-32"},
            "Łódź",
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    content, words, options, value, save, refused
):
    with refused(*words):
        rsql.table(save(content), "class")
    assert rsql.table(save(content), "class", read_options=options).counts()["value"][0] == value


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT + "Total: 40\n", ["Line 42", "1 value", "Total"]),
        (TEXT + "a,1,2,2023-01-01,7,a,extra\n" + BODY, ["Line 42", "7 values"]),
        (
            TEXT + 'a,1,2,2023-01-01,7,"a\n' + "x,1,2,2023-01-01,7,b\n" * 3,
            ["not closed", "line 41"],
        ),
        ("x,class\n$1,a\n€2,b\n", ["mixes currencies"]),
        ("", ["is empty"]),
        (b"PK\x03\x04\0\0\1\2" * 50, ["not look like text"]),
    ],
    ids=range(6),
)
def test_damage_is_named(content, words, save, refused):
    with refused(*words):
        rsql.table(save(content), "class")


def test_an_ambiguous_column_that_is_not_used_does_no_harm(save):
    path = save("day,x,class\n01/02/2024,1,a\n03/04/2024,2,b\n")
    model = rsql.table(path, "class", exclude="day").fit(classifier="likelihood", selection="all")
    assert model.predict(path).fetchall()[0] == ("01/02/2024", 1, "a", "a")


def test_times_of_day_and_zones(save):
    spellings = [
        "2024-03-01T13:05:00Z",
        "2024-03-01 14:05:00.000+01:00",
        "2024-03-01 8:05 AM -0500",
        "2024-03-01 1:05 PM",
    ]
    content = "x,class\n" + "".join(f"{each},a\n" for each in spellings) + "2024-03-02,b\n"
    counts = rsql.table(save(content), "class").counts()
    assert counts.select("value", "count").rows() == [
        ("2024-03-01 13:05:00+00:00", 4),
        ("2024-03-02 00:00:00+00:00", 1),
    ]


def test_tomorrows_file_is_read_as_training_was(save, tmp_path, refused):
    training = "n;day;word;class\n1,5;31/01/2024;none;a\n1.250;01/02/2024;x;b\n"
    rsql.table(save(training), "class", read_options={"missing_values": ["none"]}).fit(
        classifier="likelihood", selection="all"
    ).save(tmp_path / "m.json")
    model = rsql.load(tmp_path / "m.json")
    assert model.predict(save("n;day;word\n1.250;01/02/2024;none\n")).fetchall() == [
        (1250, date(2024, 2, 1), None, "b")
    ]
    with refused("'n'", "'lots'", "number is expected"):
        model.predict(save("n;day;word\nlots;01/02/2024;x\n"))


def test_a_model_from_a_headerless_file(save, refused):
    model = rsql.table(save("a,1,p\nb,2,q\n"), "column1", read_options={"header": False}).fit(
        classifier="likelihood", selection="all"
    )
    assert model.predict(save(",2,q\n,1,p\n")).pl()["prediction"].to_list() == ["b", "a"]
    with refused("2 columns", "had 3"):
        model.predict(save("2,q\n"))


SEEDS = {
    "csv": TEXT,
    "jsonl": CLEAN.write_ndjson(),
    "data": "1  2.5 a\n2 ?  b\n" * 9,
    "tab": "x\ty\tclass\nc\tp q\td\n\tmeta\tclass\n" + "1\tp\ta\n2\tq\tb\n" * 5,
    "arff": "@relation r\n@attribute x integer\n@attribute d date 'dd/MM/yyyy'\n@attribute "
    "class {a,b}\n@data\n" + "1,01/02/2024,a\n{0 2, 1 ?, 2 b}\n" * 4,
}


@pytest.mark.cases(quick=0, longer=3)
@pytest.mark.parametrize("suffix", SEEDS)
def test_any_bytes_give_a_result_or_an_error(suffix, save):
    chance, outcomes = random.Random(suffix), set()
    junk = [
        *"\"',;\t\r\n\0 {}[]%@?\\-.:",
        "\ufeff",
        "\\ud800",
        "1e999",
        "9" * 30,
        "31/02/2024",
        "2024-01-01 25:00",
        "class",
        "٣",
        'sep="',
    ]
    for _ in range(120):
        pieces = re.findall(r"\w+|\W", SEEDS[suffix])[:150]
        for _ in range(chance.randint(0, 3)):
            place = chance.randrange(len(pieces))
            pieces[place : place + chance.randint(0, 2)] = [chance.choice(junk)]
        text = "".join(pieces)
        content = text[: text.rfind("\n") + 1].encode(chance.choice(["utf-8", "utf-8", "utf-16"]))
        try:
            path = save(content[: len(content) - (chance.random() < 0.1)], f"t.{suffix}")
            outcomes.add(
                len(rsql.table(path, "column3" if suffix == "data" else "class").counts()) > 0
            )
        except rsql.RsqlError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
